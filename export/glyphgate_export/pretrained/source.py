"""A transformers classifier as a source of a bundle."""

from collections.abc import Sequence
from contextlib import ExitStack
from functools import partial
from importlib.metadata import version
from pathlib import Path
from typing import Any

import numpy as np
import torch

from glyphgate.bundle.manifest import ModelParts, PretrainedParts, Stage
from glyphgate.bundle.task import Task
from glyphgate.errors import BundleError, SettingsError
from glyphgate.text.normalize import LATEST
from glyphgate.text.tokenizer import TokenIds
from glyphgate_export.exporting.reference import Answers
from glyphgate_export.exporting.source import PRETRAINED_SAMPLE, Source, Written
from glyphgate_export.pretrained.graphs import Inputs, write_graphs
from glyphgate_export.pretrained.loading import MULTI_LABEL, load_classifier
from glyphgate_export.pretrained.tracing import PREFIX, trace

TOKENIZER_FILE = "tokenizer.json"


class PretrainedSource(Source):
    sample_size = PRETRAINED_SAMPLE

    def __init__(
        self, source: str | Path, training: dict[str, Any], labels: list[str] | None = None
    ) -> None:
        loaded = load_classifier(source)
        self._model, config = loaded.model, loaded.model.config
        if config.num_labels < 2 or config.problem_type == "regression":
            raise BundleError(f"{source}: its task is regression; glyphgate gives a text labels")
        names, self.training = labels or loaded.labels, training
        self.task = Task.of(names, config.problem_type == MULTI_LABEL)
        if len(names) != config.num_labels or len(set(names) - {""}) != len(names):
            raise SettingsError(
                f"--labels: give {config.num_labels} different names, in the order of {source}'s "
                f"outputs, which its config calls {', '.join(loaded.labels)[:300]}"
            )
        self._definition = loaded.tokenizer_definition
        self.tokenizer = loaded.subwords(training.get("options", {}).get("normalization") or LATEST)
        self.vocabulary_size, self.max_length = config.vocab_size, loaded.max_length

    def write(self, folder: Path, sample: Sequence[list[TokenIds]]) -> Written:
        config, (expected, inputs) = self._model.config, self._run(sample)
        weights = {PREFIX + name: value.numpy() for name, value in self._model.state_dict().items()}
        models, files = write_graphs(
            trace(self._model), weights, inputs, folder, self.task.activation
        )
        graphs = {precision: f"model.{precision}.onnx" for precision in models}
        for precision, model in models.items():
            (folder / graphs[precision]).write_bytes(model.SerializeToString())
        (folder / TOKENIZER_FILE).write_bytes(self._definition)
        tensors = {
            graphs[precision]: [t.name for t in model.graph.initializer if t.external_data]
            for precision, model in models.items()
        }
        layers = self._model.base_model.encoder.parameters()
        parts = ModelParts(
            blocks=config.num_hidden_layers,
            graphs=graphs,
            stages=[Stage(graph=graphs["int8"], block=config.num_hidden_layers)],
            weights=files.holding(list(files.references)),
            tensors=tensors,
            graph_weights={graph: files.holding(names) for graph, names in tensors.items()},
            libraries={name: version(name) for name in ("torch", "onnx", "transformers")},
            pretrained=PretrainedParts(
                architecture=config.model_type,
                layer_weights=sum(weight.numel() for weight in layers),
                vocabulary_size=self.vocabulary_size,
                tokenizer=TOKENIZER_FILE,
                specials=self.tokenizer.specials,
            ),
        )
        return Written(parts, {config.num_hidden_layers: expected}, "transformers")

    def _run(self, sample: Sequence[list[TokenIds]]) -> tuple[Answers, dict[str, Inputs]]:
        """The answers of the model as transformers runs it, and each linear layer's inputs."""
        sums: dict[str, torch.Tensor] = {}
        largest: dict[str, torch.Tensor] = {}
        last = self._model.base_model.encoder.layer[-1]
        # Of the last layer, only the keys and values of tokens after the first reach the head.
        first_only = set(last.modules()) - {last.attention.self.key, last.attention.self.value}

        def watch(name: str, layer: torch.nn.Module, inputs: tuple[torch.Tensor]) -> None:
            if inputs[0].dim() == 3:
                shares = mask[:, :1] if layer in first_only else mask / mask.sum(1, keepdim=True)
                tokens = inputs[0][:, : shares.shape[1]]
                sums[name] = sums.get(name, 0) + torch.einsum("bt,btw->w", shares, tokens)
                # Over all tokens, so that query, key and value are damped alike and share the work.
                own = inputs[0][mask.bool()].abs().amax(0)
                largest[name] = torch.maximum(largest.get(name, own), own)

        parts = []
        with torch.no_grad(), ExitStack() as hooks:
            for name, layer in self._model.named_modules():
                if isinstance(layer, torch.nn.Linear):
                    hooks.enter_context(layer.register_forward_pre_hook(partial(watch, name)))
            for batch in sample:
                ids, lengths = map(torch.from_numpy, self.tokenizer.specials.pad_batch(batch))
                mask = (torch.arange(ids.shape[1]) < lengths[:, None]).float()
                found = self._model(ids.long(), attention_mask=mask.long(), return_dict=True)
                parts.append(self.task.activate(found.logits.numpy()).astype(np.float32))
        probabilities = np.concatenate(parts)
        seen = {
            PREFIX + name: Inputs(total.numpy() / len(probabilities), largest[name].numpy())
            for name, total in sums.items()
        }
        return Answers(probabilities, np.zeros(len(probabilities), np.float32)), seen
