"""The form of mask with which CUDA fuses a padded graph's attention on every GPU.

With plain lengths, only cuDNN's kernel is fused on an H100, and the server leaves that one out. The
memory-efficient kernel takes the lengths followed by where each row's queries and keys start.
"""

from copy import deepcopy

from onnx import ModelProto, TensorProto, helper

_ATTENTION, _MASK_INPUT = "MultiHeadAttention", 4
_MASK = "mask"
_HEAD_ALIGNMENT = 8  # that kernel takes no other heads, and the unfused one misreads this mask


def with_row_starts(traced: ModelProto) -> ModelProto:
    """A copy of a traced graph, whose inputs are `ids`, `lengths` and the weights."""
    model = deepcopy(traced)
    if _head_size(model) % _HEAD_ALIGNMENT:
        return model
    ids, lengths = (value.name for value in model.graph.input[:2])
    for node in model.graph.node:
        if node.op_type == _ATTENTION:
            node.input[_MASK_INPUT] = _MASK
    zero, one, shape, width, cells, stop, starts, short = (f"{_MASK}.{n}" for n in range(8))
    nodes = [
        helper.make_node("Constant", [], [zero], value_int=0),
        helper.make_node("Constant", [], [one], value_int=1),
        helper.make_node("Shape", [ids], [shape]),
        helper.make_node("Gather", [shape, one], [width]),
        helper.make_node("Size", [ids], [cells]),
        helper.make_node("Add", [cells, one], [stop]),
        helper.make_node("Range", [zero, stop, width], [starts]),
        helper.make_node("Cast", [starts], [short], to=TensorProto.INT32),
        helper.make_node("Concat", [lengths, short, short], [_MASK], axis=0),
    ]
    for node in reversed(nodes):
        model.graph.node.insert(0, node)
    return model


def _head_size(model: ModelProto) -> int:
    """The first weight after attention is its output layer's, as wide as all of its heads."""
    nodes = iter(model.graph.node)
    attention = next(node for node in nodes if node.op_type == _ATTENTION)
    inputs = {value.name: value.type.tensor_type.shape for value in model.graph.input[2:]}
    shape = next(inputs[name] for node in nodes for name in node.input if name in inputs)
    return int(shape.dim[0].dim_value // helper.get_node_attr_value(attention, "num_heads"))
