"""A bundle's two weight files, and where each tensor stands in them."""

import json
from dataclasses import dataclass
from pathlib import Path
from typing import Any

import numpy as np
from numpy.typing import NDArray
from onnx import ModelProto, TensorProto
from safetensors.numpy import save
from torch import nn

from glyphgate.errors import ExportError
from glyphgate_export.model.encoder import Encoder

FP16_FILE, INT8_FILE = "weights.fp16.safetensors", "weights.int8.safetensors"
# Seven bits: with eight, the products saturate on x86 without VNNI, and a bundle moves around.
INT8_LIMIT = 63
_TYPES = {"F16": TensorProto.FLOAT16, "F32": TensorProto.FLOAT, "I8": TensorProto.INT8}


@dataclass(frozen=True)
class WeightFiles:
    references: dict[str, TensorProto]
    """For each tensor, an initializer that points into its file as ONNX external data."""

    @classmethod
    def write(cls, encoder: Encoder, folder: Path) -> "WeightFiles":
        """The same weights always give the same bytes, so a new graph or gate leaves them be."""
        halves = {name: value.half().numpy() for name, value in encoder.state_dict().items()}
        for name, value in halves.items():
            if not np.isfinite(value).all():
                raise ExportError(f"{name} is not finite in fp16: training diverged; train again")
        matrices: dict[str, NDArray[Any]] = {}
        for name in quantized_layers(encoder):
            matrix = halves[f"{name}.weight"].astype(np.float32).T
            scale = np.maximum(np.abs(matrix).max(axis=0), 1e-8) / np.float32(INT8_LIMIT)
            matrices[f"{name}.int8"] = np.rint(matrix / scale).astype(np.int8, order="C")
            matrices[f"{name}.scale"] = scale.astype(np.float32)
        return cls.store(folder, {FP16_FILE: halves, INT8_FILE: matrices})

    @classmethod
    def store(cls, folder: Path, files: dict[str, dict[str, NDArray[Any]]]) -> "WeightFiles":
        references: dict[str, TensorProto] = {}
        for file, tensors in files.items():
            content = save(tensors)
            (folder / file).write_bytes(content)
            references |= _locate(file, content)
        return cls(references)

    @classmethod
    def of(cls, model: ModelProto) -> "WeightFiles":
        """The stored tensors that a graph points to."""
        return cls({t.name: t for t in model.graph.initializer if t.external_data})

    def holding(self, names: list[str]) -> list[str]:
        """The files that these tensors are in."""
        return sorted({self.references[name].external_data[0].value for name in names})


def quantized_layers(encoder: Encoder) -> dict[str, nn.Module]:
    """Every linear layer but the classifiers, which are tiny."""
    return {
        name: module
        for name, module in encoder.named_modules()
        if isinstance(module, nn.Linear) and not name.startswith("exits.")
    }


def _locate(file: str, content: bytes) -> dict[str, TensorProto]:
    # A safetensors file is the length of its header, that header as JSON, then the tensors.
    data_start = 8 + int.from_bytes(content[:8], "little")
    references = {}
    for name, entry in json.loads(content[8:data_start]).items():
        start, end = entry["data_offsets"]
        tensor = TensorProto(name=name, dims=entry["shape"], data_type=_TYPES[entry["dtype"]])
        tensor.data_location = TensorProto.EXTERNAL
        place = {"location": file, "offset": data_start + start, "length": end - start}
        for key, value in place.items():
            tensor.external_data.add(key=key, value=str(value))
        references[name] = tensor
    return references
