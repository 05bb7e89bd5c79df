"""Collects the nodes of one graph. A value is known by its name."""

from collections.abc import Sequence
from typing import Any

import numpy as np
from numpy.typing import NDArray
from onnx import ModelProto, NodeProto, TensorProto, ValueInfoProto, helper, numpy_helper

from glyphgate_export.graphs.weights import WeightFiles

# Pinned: a new onnx package defaults to versions that ONNX Runtime does not know yet.
OPSET, IR_VERSION = 17, 8
MICROSOFT = "com.microsoft"

Operand = str | int | float | Sequence[int] | NDArray[Any]
"""A value's name, or a constant: a float is fp32, whole numbers are int64."""
Shape = Sequence[int | str]


class Builder:
    """Asking twice for the same node or constant gives the same value.

    What is computed from weights and constants alone costs nothing at run time, as ONNX Runtime
    folds it when the graph loads. That is how the graphs share weights in PyTorch's layout.
    """

    def __init__(self, weights: WeightFiles) -> None:
        self._weights = weights
        self._inputs: list[ValueInfoProto] = []
        self._outputs: list[ValueInfoProto] = []
        self._output_names: dict[str, str] = {}
        self._nodes: dict[bytes, NodeProto] = {}
        self._constants: dict[bytes, TensorProto] = {}
        self._stored: dict[str, TensorProto] = {}

    def input(self, name: str, kind: int, shape: Shape) -> str:
        self._inputs.append(helper.make_tensor_value_info(name, kind, shape))
        return name

    def output(self, name: str, value: str, shape: Shape, kind: int = TensorProto.FLOAT) -> None:
        self._outputs.append(helper.make_tensor_value_info(name, kind, shape))
        self._output_names[value] = name  # an Identity node would copy it

    def stored(self, name: str) -> str:
        tensor = self._weights.references[name]
        self._stored[tensor.name] = tensor
        return str(tensor.name)

    def weight(self, name: str) -> str:
        """A tensor of the `state_dict`, in fp32."""
        return self.op("Cast", self.stored(name), to=TensorProto.FLOAT)

    def op(self, kind: str, *operands: Operand, **attributes: Any) -> str:
        inputs = [value if isinstance(value, str) else self._constant(value) for value in operands]
        node = helper.make_node(kind, inputs, [], **attributes)
        key = node.SerializeToString()
        node.name = f"{kind}_{len(self._nodes)}"
        node.output.append(node.name)
        return str(self._nodes.setdefault(key, node).name)

    def optional_output(self, value: str, index: int) -> str:
        """Has the node that gives `value` also give its output at `index`."""
        node = next(node for node in self._nodes.values() if node.name == value)
        node.output[1:] = [""] * (index - 1) + [f"{value}.{index}"]
        return str(node.output[index])

    def slice(self, value: str, start: int, end: int | str, axis: int) -> str:
        return self.op("Slice", value, [start], end if isinstance(end, str) else [end], [axis])

    def model(self, name: str) -> ModelProto:
        tensors = [*self._stored.values(), *self._constants.values()]
        nodes = list(self._nodes.values())
        for values in (side for node in nodes for side in (node.input, node.output)):
            values[:] = [self._output_names.get(value, value) for value in values]
        graph = helper.make_graph(nodes, name, self._inputs, self._outputs, tensors)
        opsets = [helper.make_opsetid("", OPSET)]
        if any(node.domain == MICROSOFT for node in nodes):
            opsets.append(helper.make_opsetid(MICROSOFT, 1))
        return helper.make_model(
            graph, opset_imports=opsets, ir_version=IR_VERSION, producer_name="glyphgate"
        )

    def _constant(self, value: Operand) -> str:
        if not isinstance(value, np.ndarray):
            value = np.array(value, dtype=np.float32 if isinstance(value, float) else np.int64)
        tensor = numpy_helper.from_array(value)
        key = tensor.SerializeToString()
        tensor.name = f"constant_{len(self._constants)}"
        return str(self._constants.setdefault(key, tensor).name)
