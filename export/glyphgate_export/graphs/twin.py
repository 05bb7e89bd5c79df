"""A packed graph's CPU twin: the same nodes, with a plain attention and a plain LSTM."""

from collections.abc import Mapping
from dataclasses import dataclass
from itertools import pairwise
from typing import Any

import numpy as np
import onnx
import onnx.parser
from numpy.typing import NDArray

from glyphgate.backends.lstm_kernel import ARGUMENTS
from glyphgate.backends.packed_backend import Lstm, PackedBackend
from glyphgate.bundle.loading import Bundle
from glyphgate.bundle.task import logistic
from glyphgate.settings import Settings
from glyphgate_export.graphs.builder import OPSET
from glyphgate_export.graphs.packed import ATTENTION

_DOMAIN = "twin"
# What the CUDA operator computes. A token sees the tokens that follow the same number of starts.
_ATTENTION = f"""
<domain: "{_DOMAIN}", opset_import: ["": {OPSET}]>
{ATTENTION} <num_heads, scale> (packed, bias, token_offset, starts) => (output) {{
    zero = Constant <value_int = 0> ()
    one = Constant <value_int = 1> ()
    three = Constant <value_ints = [3]> ()
    second_axis = Constant <value_ints = [1]> ()
    flat = Constant <value_ints = [0, -1]> ()
    hidden = Constant <value_float = -1e30> ()
    gain = Constant <value_float: float = @scale> ()

    parts = Transpose <perm = [2, 1, 0, 3]> (packed)
    heads = Shape <start = 1, end = 2> (packed)
    size = Shape <start = 3> (packed)
    bias_shape = Concat <axis = 0> (three, heads, second_axis, size)
    biases = Reshape(bias, bias_shape)
    biased = Add(parts, biases)
    query, key, value = Split(biased)

    shape = Shape(packed)
    count = Gather(shape, zero)
    tokens = Range(zero, count, one)
    column = Unsqueeze(tokens, second_axis)
    long_starts = Cast <to = 7> (starts)
    follows = GreaterOrEqual(column, long_starts)
    follows_count = Cast <to = 7> (follows)
    window = ReduceSum(follows_count, second_axis)
    other_window = Transpose(window)
    sees = Equal(window, other_window)

    keys = Transpose <perm = [0, 1, 3, 2]> (key)
    products = MatMul(query, keys)
    scores = Mul(products, gain)
    masked = Where(sees, scores, hidden)
    weights = Softmax(masked)
    mixed = MatMul(weights, value)
    by_token = Transpose <perm = [2, 1, 0, 3]> (mixed)
    output = Reshape(by_token, flat)
}}
"""


def twin_graph(packed: bytes) -> bytes:
    """It computes in fp32, so that it shows a fault in the wiring that rounding would hide."""
    model = onnx.load_from_string(packed)
    for node in model.graph.node:
        if node.op_type == "Cast":
            node.attribute[0].i = onnx.TensorProto.FLOAT
        elif node.op_type == ATTENTION:
            node.domain, node.input[:] = _DOMAIN, [name for name in node.input if name]
    model.functions.append(onnx.parser.parse_function(_ATTENTION))
    model.opset_import.append(onnx.helper.make_opsetid(_DOMAIN, 1))
    return bytes(model.SerializeToString())


def plain_lstm(values: Mapping[str, Any]) -> NDArray[np.float32]:
    """What `lstm.cu` computes."""
    gates, recurrence, starts = (np.array(values[name].numpy()) for name in ARGUMENTS)
    size = len(recurrence)
    by_gate, recurrence = gates.reshape(-1, 4, 2, size), recurrence.reshape(size, 4, 2, size)
    for side, step in enumerate((1, -1)):
        matrix = recurrence[:, :, side].reshape(size, -1)
        for start, end in pairwise(starts):
            state = cell = np.zeros(size)
            for row in by_gate[start:end, :, side][::step]:
                sums = row + (state @ matrix).reshape(4, size)
                opening, forgetting, _, showing = logistic(sums)
                cell = forgetting * cell + opening * np.tanh(sums[2])
                row[0] = state = showing * np.tanh(cell)
    return gates


@dataclass(frozen=True)
class _TwinBundle(Bundle):
    def read(self, name: str) -> bytes:
        content, packed = super().read(name), self.manifest.packed
        return twin_graph(content) if packed and name == packed.graph else content


def open_twin(bundle: Bundle, lstm: Lstm = plain_lstm) -> PackedBackend:
    return PackedBackend(_TwinBundle(**vars(bundle)), "cpu", Settings(device="cpu"), lstm)
