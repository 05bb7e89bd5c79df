"""A classifier of the BERT family as a packed graph.

All that it needs is read from the bundle's fp32 graph, so a bundle from an earlier release can
gain one without transformers.
"""

from collections import Counter
from typing import Any

from onnx import ModelProto, helper, numpy_helper

from glyphgate_export.graphs.packed import Branch, Heads, NotPackable, PackedBuilder
from glyphgate_export.graphs.weights import WeightFiles

_ARCHITECTURES = ("bert", "electra", "ernie", "roberta", "xlm-roberta")
_WORDS = ".embeddings.word_embeddings.weight"


def build_packed_bert(
    fp32: ModelProto, architecture: str, blocks: int, activation: str
) -> ModelProto:
    weights = WeightFiles.of(fp32)
    names = weights.references
    for node in fp32.graph.node:  # the tracer stores weights of equal value under one name
        if node.op_type == "Identity" and node.input[0] in names:
            names[node.output[0]] = names[node.input[0]]
    if architecture not in _ARCHITECTURES:
        raise NotPackable(f"the architecture {architecture}")
    kinds = Counter(node.op_type for node in fp32.graph.node)
    if max(kinds["Erf"], kinds["Relu"]) < blocks:
        raise NotPackable("an activation other than GELU and ReLU")
    base = next(name.removesuffix(_WORDS) for name in names if name.endswith(_WORDS))
    count = _attribute(fp32, "MultiHeadAttention", "num_heads")
    size = names[f"{base}.encoder.layer.0.attention.self.query.bias"].dims[0] // count
    epsilon = _attribute(fp32, "LayerNormalization", "epsilon")
    graph = PackedBuilder(weights, Heads(count, size, size**-0.5), epsilon)

    op, positions = graph.op, graph.weight(f"{base}.embeddings.position_embeddings.weight")
    for name in names:
        if name.endswith("_type_embeddings.weight"):  # every token has type 0, and task 0 in ERNIE
            positions = op("Add", positions, op("Gather", graph.weight(name), 0))
    words = Branch(graph.by_id(graph.weight(base + _WORDS)), bias="")
    hidden = graph.add_and_norm(words, graph.by_position(positions), f"{base}.embeddings.LayerNorm")
    if f"{base}.embeddings_project.weight" in names:
        hidden = op("Add", *graph.linear(hidden, f"{base}.embeddings_project"))

    for number in range(blocks):
        layer, is_last = f"{base}.encoder.layer.{number}", number == blocks - 1
        attention = f"{layer}.attention"
        branch = graph.attend(hidden, f"{attention}.self", f"{attention}.output.dense", is_last)
        hidden = graph.first_rows(hidden) if is_last else hidden
        hidden = graph.add_and_norm(branch, hidden, f"{attention}.output.LayerNorm")
        branch = graph.linear(hidden, f"{layer}.intermediate.dense")
        expanded = op("Relu", op("Add", *branch)) if kinds["Relu"] else graph.gelu(branch)
        branch = graph.linear(expanded, f"{layer}.output.dense")
        hidden = graph.add_and_norm(branch, hidden, f"{layer}.output.LayerNorm")

    square, output = f"{base}.pooler.dense", "model.classifier"
    if f"{square}.weight" not in names:
        square, output = f"{output}.dense", f"{output}.out_proj"
    branch = graph.linear(hidden, square)
    pooled = graph.gelu(branch) if architecture == "electra" else op("Tanh", op("Add", *branch))
    graph.classify(pooled, output, activation)
    return graph.model("packed")


def padding_id(fp32: ModelProto, architecture: str) -> int | None:
    """RoBERTa's graph begins by comparing the ids with its padding token's."""
    if not architecture.endswith("roberta"):
        return None
    constant = next(node for node in fp32.graph.node if node.op_type == "Equal").input[1]
    source = next(node for node in fp32.graph.node if constant in node.output)
    return int(numpy_helper.to_array(source.attribute[0].t).item())


def _attribute(model: ModelProto, kind: str, name: str) -> Any:
    node = next(node for node in model.graph.node if node.op_type == kind)
    return helper.get_node_attr_value(node, name)
