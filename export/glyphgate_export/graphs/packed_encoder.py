"""`model/encoder.py` as a packed graph, and the graph that looks up the LSTM kernel's inputs."""

import numpy as np
from onnx import ModelProto, TensorProto

from glyphgate.bundle.task import Task
from glyphgate_export.graphs.builder import Builder
from glyphgate_export.graphs.embedding import character_table
from glyphgate_export.graphs.encoder import attention_outputs
from glyphgate_export.graphs.packed import Branch, Heads, NotPackable, PackedBuilder
from glyphgate_export.graphs.positions import position_table
from glyphgate_export.graphs.weights import WeightFiles
from glyphgate_export.model.config import MASKED_SCORE, NORM_EPSILON, EncoderConfig
from glyphgate_export.model.embedding import CONTEXT_SCALE

_WIDEST_LSTM = 128  # the kernel keeps this many weights in each thread's registers


def build_packed_encoder(config: EncoderConfig, weights: WeightFiles) -> ModelProto:
    heads, size = Heads(config.heads, config.head_size, config.score_scale), config.lstm_size
    graph = PackedBuilder(weights, heads, NORM_EPSILON)
    if not (positions := position_table(graph, config)):
        raise NotPackable(f"{config.positions} positions")
    if config.attention_window is not None:
        raise NotPackable("a local attention window")
    if size > _WIDEST_LSTM:
        raise NotPackable(f"an LSTM that is wider than {_WIDEST_LSTM}")
    op, gates = graph.op, graph.input("gates", TensorProto.FLOAT, ["tokens", 8 * size])
    states = graph.half(graph.slice(gates, 0, 2 * size, axis=1))
    matrix, bias = (op("Mul", p, CONTEXT_SCALE) for p in graph.parameters("embedding.context"))
    branch = Branch(graph.product(states, matrix), graph.half(bias))
    hidden = op("Add", graph.by_id(character_table(graph, config)), graph.by_position(positions))
    for number in range(config.blocks):
        block, is_last = f"blocks.{number}", number == config.blocks - 1
        normed = graph.add_and_norm(branch, hidden, f"{block}.attention_norm")
        hidden = graph.sum_before(normed)
        parts = [f"{block}.{part}" for part in ("query", "key", "value")]
        branch = graph.attend(normed, parts, f"{block}.output", first_only=is_last)
        if is_last:
            hidden = graph.first_rows(hidden)
            lengths = graph.input("lengths", TensorProto.INT32, ["batch"])
            attention_outputs(graph, config, _first_attention(graph, normed, block), lengths)
        normed = graph.add_and_norm(branch, hidden, f"{block}.feed_forward_norm")
        hidden = graph.sum_before(normed)
        expanded = graph.gelu(graph.linear(normed, f"{block}.expand"))
        branch = graph.linear(expanded, f"{block}.contract")
    normed = graph.add_and_norm(branch, hidden, f"exits.{config.blocks}.norm")
    activation = Task.of((), config.multi_label).activation
    graph.classify(normed, f"exits.{config.blocks}.classifier", activation)
    return graph.model("packed")


def _first_attention(graph: PackedBuilder, normed: str, block: str) -> str:
    """`[batch, head, longest]`. Fused attention returns no weights, so those of each window's first
    token are computed again. Only their scores are ever padded."""
    op, heads = graph.op, graph.heads

    def flat(name: str, gain: float = 1.0) -> str:
        weight = op("Mul", graph.aligned(graph.weight(f"{block}.{name}")), gain)
        return op("Flatten", weight, axis=2)

    bias = graph.half(op("Reshape", flat("query.bias", heads.scale), [-1]))
    queries = graph.product(graph.first_rows(normed), flat("query.weight", heads.scale))
    owners = graph.input("owners", TensorProto.INT32, ["tokens"])
    queries = op("Gather", op("Add", queries, bias), owners)
    products = op("Mul", graph.product(normed, flat("key.weight")), queries)
    own_channels = np.eye(heads.count, dtype=np.float32).repeat(heads.aligned_size, axis=1)
    scores = graph.single(graph.product(products, op("Identity", own_channels)))
    scores = op("Pad", scores, [0, 0, 1, 0], MASKED_SCORE)  # row -1, past a window's end
    rows = graph.input("rows", TensorProto.INT32, ["batch", "longest"])
    return op("Softmax", op("Transpose", op("Gather", scores, rows), perm=[0, 2, 1]))


def build_lstm_inputs(config: EncoderConfig, weights: WeightFiles) -> ModelProto:
    """Its outputs are the arguments of `lstm.cu`, which describes them."""
    graph, size = Builder(weights), config.lstm_size
    op, characters = graph.op, character_table(graph, config)

    def both_ways(name: str) -> str:
        """`[input, gate × direction × unit]`"""
        halves = (
            op("Reshape", graph.weight(f"embedding.{side}.{name}_l0"), [4, size, -1])
            for side in ("rightward", "leftward")
        )
        return op("Transpose", op("Flatten", op("Concat", *halves, axis=1), axis=2))

    if config.lstm_input:
        characters = op("MatMul", characters, graph.weight("embedding.narrowing"))
    products = op("MatMul", characters, both_ways("weight_ih"))
    table = op("Add", products, op("Add", both_ways("bias_ih"), both_ways("bias_hh")))
    ids = graph.input("ids", TensorProto.INT32, ["tokens"])
    starts = graph.input("starts", TensorProto.INT32, ["batch + 1"])
    graph.output("gates", op("Gather", table, ids), ["tokens", 8 * size])
    graph.output("recurrence", both_ways("weight_hh"), [size, 8 * size])
    graph.output("device_starts", op("Identity", starts), ["batch + 1"], TensorProto.INT32)
    return graph.model("lstm_inputs")
