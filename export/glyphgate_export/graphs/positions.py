"""`model/positions.py` in ONNX. The tables are computed in the graph, which keeps it small."""

import numpy as np
from onnx import TensorProto

from glyphgate_export.graphs.builder import Builder
from glyphgate_export.model import positions
from glyphgate_export.model.config import MASKED_SCORE, NORM_EPSILON, EncoderConfig
from glyphgate_export.model.embedding import POSITION_SCALE


def position_table(graph: Builder, config: EncoderConfig) -> str | None:
    """`[position, width]` to add to the input, or None where positions act in the attention."""
    op, at = graph.op, positions.coordinates(config, config.max_length).numpy()
    if config.positions == "sinusoidal":
        angles = op("Mul", at[:, None], positions.frequencies(config.width // 2).numpy())
        table = op("Concat", op("Sin", angles), op("Cos", angles), axis=-1)
    elif config.positions == "learnt":
        at = np.minimum(at, config.position_count - 1)
        below, above = (
            op("Gather", graph.weight("embedding.positions"), rows.astype(np.int32))
            for rows in (np.floor(at), np.ceil(at))
        )
        share = (at - np.floor(at)).astype(np.float32)[:, None]
        table = op("Add", below, op("Mul", op("Sub", above, below), share))
    else:
        return None
    scale = np.full(config.width, POSITION_SCALE, dtype=np.float32)
    return op("LayerNormalization", table, scale, epsilon=NORM_EPSILON)


class Positions:
    def __init__(self, graph: Builder, config: EncoderConfig, batch: str, lengths: str) -> None:
        """`batch` is any input whose second axis counts the tokens."""
        self._graph, self._config, self._lengths = graph, config, lengths
        self._length = graph.op("Shape", batch, start=1, end=2)
        self._at = positions.coordinates(config, config.max_length).numpy()[:, None]

    def rotation(self) -> tuple[str, str, list[int]]:
        """RoPE is `x * cosines + x[partners] * sines` over a head's channels."""
        op, size = self._graph.op, self._config.head_size
        pairs = size // 2
        rates = positions.frequencies(pairs).numpy()
        angles = op("Mul", self._at, np.concatenate([-rates, rates, np.zeros(size % 2, "f4")]))
        partners = [*range(pairs, 2 * pairs), *range(pairs), *range(2 * pairs, size)]
        return self.rows(op("Cos", angles)), self.rows(op("Sin", angles)), partners

    def padding(self) -> str:
        """`[batch, 1, key]` to add to the `[CLS]` row's scores, which need nothing else."""
        op = self._graph.op
        lengths = op("Reshape", op("Cast", self._lengths, to=TensorProto.FLOAT), [-1, 1, 1])
        return op("Where", op("Less", self._index(), lengths), 0.0, MASKED_SCORE)

    def score_bias(self) -> str:
        """What is added to `[batch, head, query, key]`: padding, the local window and ALiBi."""
        op, config = self._graph.op, self._config
        bias = op("Unsqueeze", self.padding(), [1])
        if config.attention_window is not None:
            is_far = op("Greater", self._distance(), float(config.attention_window))
            bias = op("Add", bias, op("Where", is_far, MASKED_SCORE, 0.0))
        if config.positions == "alibi":
            slopes = positions.alibi_slopes(config).numpy()[:, None, None]
            bias = op("Sub", bias, op("Mul", self._distance(), slopes))
        return bias

    def _distance(self) -> str:
        op, keys = self._graph.op, self._index()
        queries = op("Unsqueeze", keys, [1])
        neither_is_cls = op("Min", op("Mul", queries, keys), 1.0)
        return op("Mul", op("Abs", op("Sub", queries, keys)), neither_is_cls)

    def _index(self) -> str:
        return self.rows(self._graph.op("Range", 0.0, float(self._config.max_length), 1.0))

    def rows(self, table: str) -> str:
        """A table's rows for as many positions as the batch has."""
        return self._graph.slice(table, 0, self._length, axis=0)
