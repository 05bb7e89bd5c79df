"""A classifier of the BERT family as a packed graph.

All that it needs is read from the bundle's fp32 graph, so a bundle from an earlier release can
gain one without transformers.
"""

from collections import Counter
from dataclasses import dataclass
from typing import Any

from onnx import ModelProto, helper, numpy_helper

from glyphgate_export.graphs.builder import MICROSOFT
from glyphgate_export.graphs.kernel_head import Pool, classify_features, recorded_pools
from glyphgate_export.graphs.packed import Branch, Heads, NotPackable, PackedBuilder
from glyphgate_export.graphs.weights import WeightFiles

_WORDS = ".embeddings.word_embeddings.weight"


@dataclass(frozen=True)
class _Family:
    """What transformers calls the parts of an architecture. The defaults are BERT's."""

    query_key_value: str = "attention.self.query attention.self.key attention.self.value"
    attention_output: str = "attention.output.dense"
    attention_norm: str = "attention.output.LayerNorm"
    expand: str = "intermediate.dense"
    contract: str = "output.dense"
    last_norm: str = "output.LayerNorm"
    widening: str = "embeddings_project"
    """Stands between narrow embeddings and the first block, where a model has those."""
    pooler: str = "{base}.pooler.dense"
    pooler_activation: str = "Tanh"


_FAMILIES = dict.fromkeys(("bert", "ernie", "roberta", "xlm-roberta"), _Family()) | {
    "electra": _Family(pooler_activation="Erf"),
    "albert": _Family(
        query_key_value="attention.query attention.key attention.value",
        attention_output="attention.dense",
        attention_norm="attention.LayerNorm",
        expand="ffn",
        contract="ffn_output",
        last_norm="full_layer_layer_norm",
        widening="encoder.embedding_hidden_mapping_in",
        pooler="{base}.pooler",
    ),
    "distilbert": _Family(
        query_key_value="attention.q_lin attention.k_lin attention.v_lin",
        attention_output="attention.out_lin",
        attention_norm="sa_layer_norm",
        expand="ffn.lin1",
        contract="ffn.lin2",
        last_norm="output_layer_norm",
        pooler="model.pre_classifier",
        pooler_activation="Relu",
    ),
}


def build_packed_bert(
    fp32: ModelProto, architecture: str, blocks: int, activation: str
) -> ModelProto:
    weights = WeightFiles.of(fp32)
    names = weights.references
    for node in fp32.graph.node:  # the tracer stores weights of equal value under one name
        if node.op_type == "Identity" and node.input[0] in names:
            names[node.output[0]] = names[node.input[0]]
    if not (family := _FAMILIES.get(architecture)):
        raise NotPackable(f"the architecture {architecture}")
    layers, pools = _layers(fp32, family), recorded_pools(fp32)
    layer_activation = _layer_activation(fp32, family, blocks)
    base = next(name.removesuffix(_WORDS) for name in names if name.endswith(_WORDS))
    count = _attribute(fp32, "MultiHeadAttention", "num_heads")
    size = names[f"{layers[0]}.{family.attention_output}.bias"].dims[0] // count
    epsilon = _attribute(fp32, "LayerNormalization", "epsilon")
    graph = PackedBuilder(weights, Heads(count, size, size**-0.5), epsilon)

    op, positions = graph.op, graph.weight(f"{base}.embeddings.position_embeddings.weight")
    for name in names:
        if name.endswith("_type_embeddings.weight"):  # every token has type 0, and task 0 in ERNIE
            positions = op("Add", positions, op("Gather", graph.weight(name), 0))
    words = Branch(graph.by_id(graph.weight(base + _WORDS)), bias="")
    hidden = graph.add_and_norm(words, graph.by_position(positions), f"{base}.embeddings.LayerNorm")
    if f"{base}.{family.widening}.weight" in names:
        hidden = op("Add", *graph.linear(hidden, f"{base}.{family.widening}"))

    states = [hidden]
    for number, layer in enumerate(layers, 1):
        is_last = number == len(layers) and not pools
        projections = [f"{layer}.{name}" for name in family.query_key_value.split()]
        branch = graph.attend(hidden, projections, f"{layer}.{family.attention_output}", is_last)
        hidden = graph.first_rows(hidden) if is_last else hidden
        hidden = graph.add_and_norm(branch, hidden, f"{layer}.{family.attention_norm}")
        branch = graph.linear(hidden, f"{layer}.{family.expand}")
        expanded = _activate(graph, branch, layer_activation)
        branch = graph.linear(expanded, f"{layer}.{family.contract}")
        hidden = graph.add_and_norm(branch, hidden, f"{layer}.{family.last_norm}")
        states.append(hidden)

    if pools:
        parts = [graph.single(_pooled(graph, states[pool.layer], pool)) for pool in pools]
        classify_features(graph, op("Concat", *parts, axis=1), activation, weights)
        return graph.model("packed")

    square, output = family.pooler.format(base=base), "model.classifier"
    if f"{square}.weight" not in names:
        square, output = f"{output}.dense", f"{output}.out_proj"
    pooled = _activate(graph, graph.linear(hidden, square), family.pooler_activation)
    graph.classify(pooled, output, activation)
    return graph.model("packed")


def _layers(fp32: ModelProto, family: _Family) -> list[str]:
    """In the order in which they run. ALBERT runs each of its own several times."""
    norms = [node.input[1] for node in fp32.graph.node if node.op_type == "LayerNormalization"]
    suffix = f".{family.attention_norm}.weight"
    return [name.removesuffix(suffix) for name in norms if name.endswith(suffix)]


def _layer_activation(fp32: ModelProto, family: _Family, blocks: int) -> str:
    """The operator that gives it away: `Erf` for GELU, and `Pow` for GELU by tanh."""
    kinds = Counter(node.op_type for node in fp32.graph.node)
    kinds[family.pooler_activation] -= not recorded_pools(fp32)
    kind = max(("Erf", "Pow", "Relu"), key=kinds.__getitem__)
    if kinds[kind] < blocks:
        raise NotPackable("an activation other than GELU and ReLU")
    return kind


def _activate(graph: PackedBuilder, branch: Branch, kind: str) -> str:
    if kind == "Erf":
        return graph.gelu(branch)
    if kind == "Pow":
        return graph.op("FastGelu", *branch, domain=MICROSOFT)
    return graph.op(kind, graph.op("Add", *branch))


def _pooled(graph: PackedBuilder, rows: str, pool: Pool) -> str:
    if pool.mode == "max":
        raise NotPackable("max pooling")
    return graph.first_rows(rows) if pool.mode == "cls" else graph.mean_rows(rows)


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
