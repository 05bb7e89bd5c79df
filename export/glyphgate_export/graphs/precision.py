"""How a graph multiplies by a weight matrix. All else is the same in the three precisions."""

from collections.abc import Mapping

import numpy as np
from onnx import TensorProto

from glyphgate_export.graphs.builder import MICROSOFT, Builder

Ranges = Mapping[str, tuple[float, float]]
"""For each linear layer, the lowest and the highest input to expect."""


class Fp32:
    def lower(self, graph: Builder, value: str) -> str:
        """From fp32 to the type in which matrices are multiplied."""
        return value

    def restore(self, graph: Builder, value: str) -> str:
        """Back to fp32, in which the residual stream, its norms and the outputs always are."""
        return value

    def linear(self, graph: Builder, value: str, layer: str, bias: bool = True) -> str:
        matrix = graph.op("Transpose", graph.weight(f"{layer}.weight"))
        product = graph.op("MatMul", value, self.lower(graph, matrix))
        if not bias:
            return product
        return graph.op("Add", product, self.lower(graph, graph.weight(f"{layer}.bias")))


class Fp16(Fp32):
    def lower(self, graph: Builder, value: str) -> str:
        return graph.op("Cast", value, to=TensorProto.FLOAT16)

    def restore(self, graph: Builder, value: str) -> str:
        return graph.op("Cast", value, to=TensorProto.FLOAT)


class Int8(Fp32):
    """Static: a range taken from the batch would make an answer depend on its neighbours."""

    def __init__(self, ranges: Ranges) -> None:
        self._ranges = ranges

    def linear(self, graph: Builder, value: str, layer: str, bias: bool = True) -> str:
        lowest, highest = self._ranges[layer]
        step = max(highest - lowest, 1e-6) / 255
        zero = np.array(round(-lowest / step), dtype=np.uint8)
        return graph.op(
            "MatMulIntegerToFloat",
            graph.op("QuantizeLinear", value, step, zero),
            graph.stored(f"{layer}.int8"),
            step,
            graph.stored(f"{layer}.scale"),
            zero,
            *(["", graph.weight(f"{layer}.bias")] if bias else []),
            domain=MICROSOFT,
        )
