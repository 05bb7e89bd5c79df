"""A transformers classifier as a source of a bundle."""

from collections import Counter
from collections.abc import Callable, Collection, Sequence
from contextlib import ExitStack
from functools import partial
from importlib.metadata import version
from pathlib import Path
from typing import Any

import numpy as np
import torch

from glyphgate.bundle.manifest import ModelParts, PretrainedParts, Stage
from glyphgate.bundle.task import Scores, Task
from glyphgate.errors import BundleError, SettingsError
from glyphgate.text.normalize import LATEST
from glyphgate.text.tokenizer import TokenIds
from glyphgate_export.exporting.reference import Answers
from glyphgate_export.exporting.source import PRETRAINED_SAMPLE, Source, Written
from glyphgate_export.graphs.kernel_head import Pool, record_pools
from glyphgate_export.pretrained.features import encode
from glyphgate_export.pretrained.graphs import Inputs, write_graphs
from glyphgate_export.pretrained.head import Head
from glyphgate_export.pretrained.kernel_head import KernelHead
from glyphgate_export.pretrained.loading import MULTI_LABEL, Pretrained, load_classifier
from glyphgate_export.pretrained.tokenizing import TOKENIZER_FILE
from glyphgate_export.pretrained.tracing import PREFIX, shortened_block, trace


class PretrainedSource(Source):
    sample_size = PRETRAINED_SAMPLE

    def __init__(
        self,
        loaded: Pretrained,
        task: Task,
        training: dict[str, Any],
        head: KernelHead | None = None,
        pools: Sequence[Pool] = (),
    ) -> None:
        """`head` reads the features of `pools`, in place of the classifier's own head."""
        self._model, self._blocks, self._head, self._pools = (
            loaded.model,
            loaded.blocks,
            head,
            pools,
        )
        self.task, self.training = task, training
        self._definition = loaded.tokenizer_definition
        self.tokenizer = loaded.subwords(training.get("options", {}).get("normalization") or LATEST)
        self.vocabulary_size, self.max_length = loaded.model.config.vocab_size, loaded.max_length

    def write(self, folder: Path, sample: Sequence[list[TokenIds]]) -> Written:
        config, (expected, inputs) = self._model.config, self._run(sample)
        weights = {PREFIX + name: value.numpy() for name, value in self._model.state_dict().items()}
        traced, activation = trace(self._model, self._pools), self.task.activation
        if self._head:
            record_pools(traced, list(self._pools))
        models, files = write_graphs(traced, weights, inputs, folder, activation, self._head)
        graphs = {precision: f"model.{precision}.onnx" for precision in models}
        for precision, model in models.items():
            (folder / graphs[precision]).write_bytes(model.SerializeToString())
        (folder / TOKENIZER_FILE).write_bytes(self._definition)
        tensors = {
            graphs[precision]: [t.name for t in model.graph.initializer if t.external_data]
            for precision, model in models.items()
        }
        block_weights = sum(weight.numel() for weight in self._blocks[0].parameters())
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
                layer_weights=block_weights * config.num_hidden_layers,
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
        windows: Counter[str] = Counter()  # ALBERT's shared layers see each one several times
        first_only = set()
        if not self._head and (last := shortened_block(self._model)):
            first_only = set(last.modules()) - {last.attention.self.key, last.attention.self.value}

        def watch(name: str, layer: torch.nn.Module, inputs: tuple[torch.Tensor]) -> None:
            if inputs[0].dim() == 3:
                shares = mask[:, :1] if layer in first_only else mask / mask.sum(1, keepdim=True)
                tokens = inputs[0][:, : shares.shape[1]]
                sums[name] = sums.get(name, 0) + torch.einsum("bt,btw->w", shares, tokens)
                windows[name] += len(tokens)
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
                parts.append(self._answer(ids, lengths, mask.long()).astype(np.float32))
        probabilities = np.concatenate(parts)
        seen = {
            PREFIX + name: Inputs(total.numpy() / windows[name], largest[name].numpy())
            for name, total in sums.items()
        }
        return Answers(probabilities, np.zeros(len(probabilities), np.float32)), seen

    def _answer(self, ids: torch.Tensor, lengths: torch.Tensor, mask: torch.Tensor) -> Scores:
        if self._head:
            features = encode(self._model, self._pools, ids, lengths, attention_mask=mask)
            return self._head.probabilities(self._head.scores(features.numpy()))
        found = self._model(ids.long(), attention_mask=mask, return_dict=True)
        return self.task.activate(found.logits.numpy())


def open_classifier(
    source: str | Path,
    training: dict[str, Any],
    labels: list[str] | None = None,
    task_labels: Callable[[], Collection[str]] = tuple,
    multi_label: bool = False,
) -> PretrainedSource:
    """`task_labels` is called only to name the two labels of a model with one logit.

    `multi_label` says that the logits go through a sigmoid, where the config does not.
    """
    loaded = load_classifier(source)
    config = loaded.model.config
    if config.problem_type == "regression":
        raise BundleError(f"{source}: its task is regression; glyphgate gives a text labels")
    if multi_label and not config.problem_type:
        config.problem_type = MULTI_LABEL
    if config.num_labels == 1:
        labels = _two_labels(source, loaded.labels[0], labels, task_labels)
        Head.of(loaded.model).add_zero_logit()
        config.id2label, config.problem_type = dict(enumerate(labels)), None
    names = labels or loaded.labels
    if len(names) != config.num_labels or len(set(names) - {""}) != len(names):
        raise SettingsError(
            f"--labels: give {config.num_labels} different names, in the order of {source}'s "
            f"outputs, which its config calls {', '.join(loaded.labels)[:300]}"
        )
    return PretrainedSource(loaded, Task.of(names, config.problem_type == MULTI_LABEL), training)


def _two_labels(
    source: str | Path,
    name: str,
    given: list[str] | None,
    task_labels: Callable[[], Collection[str]],
) -> list[str]:
    """For a model with one logit, which its config calls `name`: the low label, then the high."""
    if given and len(given) == 2:
        return given
    if not given and len(known := set(task_labels())) == 2:
        for high in (name, "1"):
            if high in known:
                return [*known - {high}, high]
    raise SettingsError(
        f"{source}: it has one logit, so name two labels, the one for a high logit last: "
        "--labels negative,positive"
    )
