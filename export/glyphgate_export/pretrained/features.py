"""What a frozen encoder makes of a text: the pooled states of several of its layers."""

import hashlib
import json
from collections.abc import Sequence
from pathlib import Path
from typing import Any, Literal

import numpy as np
import torch
from numpy.typing import NDArray
from torch import Tensor

from glyphgate.errors import BundleError
from glyphgate.text.normalize import LATEST, TextBatch
from glyphgate_export.graphs.kernel_head import Pool
from glyphgate_export.pretrained.kernel_head import Features
from glyphgate_export.pretrained.loading import Pretrained, file_of
from glyphgate_export.training.hardware import autocast, fastest_precision, pick_device
from glyphgate_export.training.kept import compute_once
from glyphgate_export.training.progress import Display

_BATCH_TOKENS = {"cpu": 1024, "cuda": 16_384}


def own_pooling(source: str | Path) -> Literal["mean", "cls", "max"] | None:
    """That of a sentence-transformers model. Its rarer modes are all kinds of mean."""
    if not (modules := file_of(source, "modules.json")):
        return None
    try:
        paths = [m["path"] for m in json.loads(modules.read_bytes()) if "Pooling" in m["type"]]
        if not (paths and (file := file_of(source, f"{paths[0]}/config.json"))):
            return None
        config = json.loads(file.read_bytes())
        modes = str([config.get("pooling_mode"), *(key for key in config if config[key] is True)])
    except (ValueError, LookupError, TypeError, AttributeError) as error:
        raise BundleError(f"{source}: its modules.json or its pooling is damaged") from error
    return "cls" if "cls" in modes else "max" if "max" in modes else "mean"


def pools_for(source: str | Path, layers: int) -> list[Pool]:
    """The early layers know the words, and the last one what they mean together."""
    last = dict.fromkeys([Pool(layers, own_pooling(source) or "mean"), Pool(layers, "cls")])
    return [*(Pool(layer, "mean") for layer in sorted({0, layers // 2})), *last]


def encode(
    model: Any, pools: Sequence[Pool], ids: Tensor, lengths: Tensor, /, **inputs: Any
) -> Tensor:
    """`inputs` tell the model's attention where the padding is."""
    states = model.base_model(input_ids=ids.long(), output_hidden_states=True, **inputs)
    is_real = torch.arange(ids.shape[1], device=ids.device) < lengths[:, None]
    parts = []
    for pool in pools:
        own = states.hidden_states[pool.layer]
        if pool.mode == "cls":
            parts.append(own[:, 0])
        elif pool.mode == "max":
            parts.append(torch.where(is_real[:, :, None], own, own[:, :1]).amax(1))
        else:
            parts.append(((is_real.float() / lengths[:, None].float())[:, None] @ own)[:, 0])
    return torch.cat(parts, dim=1)


def read_features(
    loaded: Pretrained, pools: Sequence[Pool], texts: Sequence[str], kept: Path, display: Display
) -> Features:
    """Of each text's first window. They are kept in the file `kept`, for a later run."""
    device, tokenizer = pick_device("auto"), loaded.subwords(LATEST)
    precision, room = fastest_precision(device), tokenizer.specials.room(loaded.max_length)
    maker = hashlib.sha256(f"{pools} {room}".encode() + loaded.tokenizer_definition)
    for weight in (
        *loaded.model.base_model.embeddings.parameters(),
        *loaded.blocks[-1].parameters(),
    ):
        maker.update(weight.detach().numpy().tobytes())

    def compute(rows: NDArray[np.intp]) -> Features:
        found = tokenizer.tokenize(TextBatch([texts[row] for row in rows], LATEST)).ids
        windows, parts = [found[row][:room] for row in range(len(rows))], []
        step = max(_BATCH_TOKENS[device.type] // (max(map(len, windows)) + 2), 1)
        for start in range(0, len(windows), step):
            padded = tokenizer.specials.pad_batch(windows[start : start + step])
            ids, lengths = (torch.from_numpy(part).to(device) for part in padded)
            mask = (torch.arange(ids.shape[1], device=device) < lengths[:, None]).long()
            with torch.inference_mode(), autocast(device, precision):
                parts.append(encode(loaded.model, pools, ids, lengths, attention_mask=mask).float())
        return torch.cat(parts).cpu().numpy()

    loaded.model.to(device)
    try:
        return compute_once(texts, compute, kept, maker.hexdigest(), display)
    finally:
        loaded.model.cpu()
