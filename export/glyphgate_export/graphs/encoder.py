"""`model/encoder.py` in ONNX, whole or from one exit to the next."""

import math

import numpy as np
from onnx import ModelProto, TensorProto

from glyphgate.bundle.task import Task
from glyphgate_export.graphs.builder import Builder
from glyphgate_export.graphs.embedding import embed
from glyphgate_export.graphs.positions import Positions, position_table
from glyphgate_export.graphs.precision import Fp32
from glyphgate_export.graphs.weights import WeightFiles
from glyphgate_export.model.config import NORM_EPSILON, EncoderConfig


def build_graph(
    config: EncoderConfig, weights: WeightFiles, precision: Fp32, after: int, to: int
) -> ModelProto:
    """From the exit after block `after`, or from token ids if that is 0, to the exit after `to`.

    A classifier reads the `[CLS]` row alone, so block `to` computes no other. Its input goes out
    as `hidden`, and the next stage takes that as `state` and computes the other rows.
    """
    graph = Builder(weights)
    states: list[str | int] = ["batch", "tokens", config.width]
    if after:
        first = graph.input("state", TensorProto.FLOAT, states)
    else:
        first = graph.input("ids", TensorProto.INT32, states[:2])
    lengths = graph.input("lengths", TensorProto.INT32, ["batch"])
    positions, hidden = Positions(graph, config, first, lengths), first
    if not after:
        hidden = embed(graph, config, precision, first, lengths)
        if table := position_table(graph, config):
            hidden = graph.op("Add", hidden, positions.rows(table))
    for block in range(max(after, 1), to):
        hidden = _Block(graph, config, precision, positions, block).every_row(hidden)
    cls_row, attention = _Block(graph, config, precision, positions, to).cls_row(hidden)
    logits = Fp32().linear(
        graph, _norm(graph, cls_row, f"exits.{to}.norm"), f"exits.{to}.classifier"
    )
    activation = Task.of((), config.multi_label).activation
    graph.output("probabilities", graph.op(activation, logits), ["batch", config.label_count])
    attention_outputs(graph, config, attention, lengths)
    if to < config.blocks:
        graph.output("hidden", hidden, states)
    return graph.model(f"exit_{after}_to_{to}")


class _Block:
    def __init__(
        self,
        graph: Builder,
        config: EncoderConfig,
        precision: Fp32,
        positions: Positions,
        number: int,
    ) -> None:
        self._graph, self._op, self._config = graph, graph.op, config
        self._precision, self._positions = precision, positions
        self._name = f"blocks.{number - 1}"

    def every_row(self, hidden: str) -> str:
        op, normed = self._op, self._normed(hidden, "attention_norm")
        queries = self._rotate(self._split(self._queries(normed)))
        scores = op("MatMul", queries, self._keys(normed))
        attention = op("Softmax", op("Add", scores, self._lower(self._positions.score_bias())))
        heads = op("MatMul", attention, self._split(self._linear(normed, "value")))
        joined = op("Reshape", op("Transpose", heads, perm=[0, 2, 1, 3]), [0, 0, -1])
        return self._finish(hidden, joined)

    def cls_row(self, hidden: str) -> tuple[str, str]:
        """`[batch, width]`, and its attention as `[batch, head, key]`.

        With one query, keys and values need not be computed for each token: `q·(Wx)` is `(qW)·x`,
        and the weighted sum of `Wx` is `W` times the weighted sum of `x`. Each head takes a row
        of one product with the whole of `W`, and only its own part counts. That is quicker than
        a small product for each head, and rounds the same for one window as for several.
        """
        op, config, normed = self._op, self._config, self._normed(hidden, "attention_norm")
        heads, size = config.heads, config.head_size
        query = self._queries(op("Gather", normed, [0], axis=1))
        if config.positions == "rope":  # the rotation stands between W and q
            scores = op("Squeeze", op("MatMul", self._split(query), self._keys(normed)), [2])
        else:
            own = np.eye(heads, dtype=np.float32).repeat(size, axis=1)
            probes = self._precision.transposed(self._graph, query, f"{self._name}.key", own)
            scores = op("MatMul", probes, op("Transpose", normed, perm=[0, 2, 1]))
        scores = op("Add", self._precision.restore(self._graph, scores), self._positions.padding())
        attention = op("Softmax", scores)
        values = self._linear(op("MatMul", self._lower(attention), normed), "value")
        diagonal = [head * (heads + 1) for head in range(heads)]
        values = op("Gather", op("Reshape", values, [0, heads * heads, size]), diagonal, axis=1)
        return self._finish(op("Gather", hidden, 0, axis=1), op("Flatten", values)), attention

    def _finish(self, hidden: str, heads: str) -> str:
        op = self._op
        hidden = self._add(hidden, self._linear(heads, "output"))
        expanded = self._linear(self._normed(hidden, "feed_forward_norm"), "expand")
        # GELU, in the order in which ONNX Runtime recognizes and fuses it.
        half, one, root_two = (self._lower(op("Identity", x)) for x in (0.5, 1.0, math.sqrt(2)))
        gate = op("Add", op("Erf", op("Div", expanded, root_two)), one)
        activated = op("Mul", op("Mul", expanded, gate), half)
        return self._add(hidden, self._linear(activated, "contract"))

    def _queries(self, normed: str) -> str:
        layer, scale = f"{self._name}.query", self._config.score_scale
        return self._precision.linear(self._graph, normed, layer, gain=scale)

    def _keys(self, normed: str) -> str:
        """`[batch, head, channel, key]`"""
        keys = self._rotate(self._split(self._linear(normed, "key")))
        return self._op("Transpose", keys, perm=[0, 1, 3, 2])

    def _rotate(self, heads: str) -> str:
        if self._config.positions != "rope":
            return heads
        op, (cosines, sines, partners) = self._op, self._positions.rotation()
        turned = op("Mul", op("Gather", heads, partners, axis=3), self._lower(sines))
        return op("Add", op("Mul", heads, self._lower(cosines)), turned)

    def _split(self, projected: str) -> str:
        shape = [0, 0, self._config.heads, self._config.head_size]
        return self._op("Transpose", self._op("Reshape", projected, shape), perm=[0, 2, 1, 3])

    def _linear(self, value: str, layer: str) -> str:
        return self._precision.linear(self._graph, value, f"{self._name}.{layer}", layer != "key")

    def _normed(self, hidden: str, layer: str) -> str:
        return self._lower(_norm(self._graph, hidden, f"{self._name}.{layer}"))

    def _add(self, hidden: str, branch: str) -> str:
        return self._op("Add", hidden, self._precision.restore(self._graph, branch))

    def _lower(self, value: str) -> str:
        return self._precision.lower(self._graph, value)


def _norm(graph: Builder, value: str, layer: str) -> str:
    scale, bias = graph.weight(f"{layer}.weight"), graph.weight(f"{layer}.bias")
    return graph.op("LayerNormalization", value, scale, bias, epsilon=NORM_EPSILON)


def attention_outputs(graph: Builder, config: EncoderConfig, attention: str, lengths: str) -> None:
    """The `[CLS]` row's attention, and its reliability: `1 - entropy / log(length)`, averaged over
    heads. `[CLS]` alone counts as two tokens."""
    op = graph.op
    terms = op("Mul", attention, op("Log", op("Max", attention, 1e-12)))
    negative_entropy = op("ReduceSum", terms, [1, 2], keepdims=0)
    counts = op("Max", op("Range", 0.0, config.max_length + 1.0, 1.0), 2.0)
    most = op("Gather", op("Mul", op("Log", counts), float(config.heads)), lengths)
    reliability = op("Relu", op("Add", op("Div", negative_entropy, most), 1.0))
    graph.output("attention_reliability", reliability, ["batch"])
    graph.output("attention", attention, ["batch", config.heads, "longest"])
