"""The parts of a packed graph: fp16, on CUDA, over the tokens of all windows end to end."""

from collections.abc import Sequence
from dataclasses import dataclass
from typing import NamedTuple

from onnx import TensorProto

from glyphgate_export.graphs.builder import MICROSOFT, Builder
from glyphgate_export.graphs.weights import WeightFiles

ATTENTION = "PackedMultiHeadAttention"
# Flash attention has kernels for multiples of this, and matrix products are aligned at it.
_HEAD_ALIGNMENT = 32


class NotPackable(Exception):
    """Names what a model has that a packed graph cannot express."""


class Branch(NamedTuple):
    """A linear layer's product, and the bias that the next fused node is to add."""

    product: str
    bias: str


@dataclass(frozen=True)
class Heads:
    count: int
    size: int
    scale: float
    """Multiplies the scores."""

    @property
    def aligned_size(self) -> int:
        return self.size + -self.size % _HEAD_ALIGNMENT


class PackedBuilder(Builder):
    """Every value becomes fp16 through `half`, so that the CPU twin can undo that in one place."""

    def __init__(self, weights: WeightFiles, heads: Heads, epsilon: float) -> None:
        super().__init__(weights)
        self.heads, self._epsilon = heads, epsilon
        self._ids = self.input("ids", TensorProto.INT32, ["tokens"])
        self._positions = self.input("positions", TensorProto.INT32, ["tokens"])
        self._starts = self.input("starts", TensorProto.INT32, ["batch + 1"])
        self._token_offset = self.input("token_offset", TensorProto.INT32, ["batch", "longest"])

    def half(self, value: str) -> str:
        return self.op("Cast", value, to=TensorProto.FLOAT16)

    def single(self, value: str) -> str:
        return self.op("Cast", value, to=TensorProto.FLOAT)

    def by_id(self, table: str) -> str:
        return self.op("Gather", self.half(table), self._ids)

    def by_position(self, table: str) -> str:
        return self.op("Gather", self.half(table), self._positions)

    def first_rows(self, rows: str) -> str:
        return self.op("Gather", rows, self.slice(self._starts, 0, -1, axis=0))

    def mean_rows(self, rows: str) -> str:
        """Each window's mean, as a product with a matrix of the tokens' shares in the windows."""
        op, bounds = self.op, self.op("Unsqueeze", self.single(self._starts), [1])
        tokens = self.single(op("Range", 0, op("Gather", op("Shape", self._ids), 0), 1))
        begins = self.slice(bounds, 0, -1, axis=0)
        ends = self.slice(bounds, 1, op("Shape", self._starts), axis=0)
        inside = op("And", op("GreaterOrEqual", tokens, begins), op("Less", tokens, ends))
        shares = op("Div", self.half(inside), self.half(op("Sub", ends, begins)))
        return op("MatMul", shares, rows)

    def product(self, rows: str, matrix: str) -> str:
        """`matrix` is in fp32 and in PyTorch's layout, `[output, input]`."""
        return self.op("MatMul", rows, self.half(self.op("Transpose", matrix)))

    def linear(self, rows: str, layer: str) -> Branch:
        matrix, bias = self.parameters(layer)
        return Branch(self.product(rows, matrix), self.half(bias))

    def parameters(self, layer: str) -> tuple[str, str]:
        return self.weight(f"{layer}.weight"), self.weight(f"{layer}.bias")

    def aligned(self, weight: str) -> str:
        """From `[head × channel, …]` to `[head, channel, …]`, with zeros in the added channels."""
        heads = self.heads
        split = self.op("Reshape", weight, [heads.count, heads.size, -1])
        return self.op("Pad", split, [0, 0, 0, 0, heads.aligned_size - heads.size, 0])

    def attend(self, rows: str, parts: Sequence[str], output: str, first_only: bool) -> Branch:
        """Attention with the layers `parts` for query, key and value, then the layer `output`."""
        op, heads = self.op, self.heads
        # The operator takes its input as [head, part, channel], and its bias as [part, head, …].
        matrix = op("Concat", *(self.aligned(self.weight(f"{p}.weight")) for p in parts), axis=1)
        query_bias, value_bias = (self.aligned(self.weight(f"{p}.bias")) for p in parts[::2])
        key_bias = op("Mul", query_bias, 0.0)  # softmax cancels any other
        bias = op("Reshape", op("Concat", query_bias, key_bias, value_bias, axis=0), [-1])
        projected = self.product(rows, op("Flatten", matrix, axis=2))
        mixed = op(
            ATTENTION,
            op("Reshape", projected, [0, heads.count, 3, heads.aligned_size]),
            "",
            "",
            self.half(bias),
            self._token_offset,
            self._starts,
            num_heads=heads.count,
            scale=heads.scale,
            domain=MICROSOFT,
        )
        matrix, bias = self.parameters(output)
        matrix = self.half(op("Flatten", self.aligned(op("Transpose", matrix)), axis=2))
        mixed = self.first_rows(mixed) if first_only else mixed
        return Branch(op("MatMul", mixed, matrix), self.half(bias))

    def gelu(self, branch: Branch) -> str:
        return self.op("BiasGelu", *branch, domain=MICROSOFT)

    def add_and_norm(self, branch: Branch, residual: str, layer: str) -> str:
        return self.op(
            "SkipLayerNormalization",
            branch.product,
            residual,
            *map(self.half, self.parameters(layer)),
            branch.bias,
            epsilon=self._epsilon,
            domain=MICROSOFT,
        )

    def sum_before(self, normed: str) -> str:
        """The sum that `add_and_norm` normalized."""
        return self.optional_output(normed, 3)

    def classify(self, rows: str, layer: str, activation: str) -> None:
        logits = self.op("Gemm", self.single(rows), *self.parameters(layer), transB=1)
        self.output("probabilities", self.op(activation, logits), ["batch", "labels"])
