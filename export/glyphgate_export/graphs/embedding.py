"""`model/embedding.py` in ONNX."""

import numpy as np

from glyphgate.text.vocabulary import FIRST_CHARACTER, PUNCTUATION
from glyphgate_export.graphs.builder import Builder
from glyphgate_export.graphs.precision import Fp32
from glyphgate_export.model.config import EncoderConfig
from glyphgate_export.model.embedding import CONTEXT_SCALE

_GATE_ORDER = [0, 3, 1, 2]  # PyTorch stacks input, forget, cell, output; ONNX wants i, o, f, c


def embed(graph: Builder, config: EncoderConfig, precision: Fp32, ids: str, lengths: str) -> str:
    """`[batch, token, width]`, before positions are added."""
    op, characters = graph.op, character_table(graph, config)
    by_token = op("Transpose", ids)  # the LSTM wants tokens on the first axis
    both_ways = [
        _lstm(graph, config, f"embedding.{name}", direction, characters, by_token, lengths)
        for name, direction in (("rightward", "forward"), ("leftward", "reverse"))
    ]
    states = op("Squeeze", op("Concat", *both_ways, axis=-1), [1])
    states = precision.lower(graph, op("Transpose", states, perm=[1, 0, 2]))
    context = precision.linear(graph, states, "embedding.context", gain=CONTEXT_SCALE)
    return op("Add", op("Gather", characters, ids), precision.restore(graph, context))


def character_table(graph: Builder, config: EncoderConfig) -> str:
    op, after = graph.op, config.vocabulary_size - FIRST_CHARACTER - len(PUNCTUATION)
    bias = op("Pad", graph.weight("embedding.punctuation"), [FIRST_CHARACTER, 0, after, 0])
    scaled = op("Mul", graph.weight("embedding.characters.weight"), float(config.width**0.5))
    return op("Add", scaled, bias)


def _lstm(
    graph: Builder,
    config: EncoderConfig,
    layer: str,
    direction: str,
    characters: str,
    ids: str,
    lengths: str,
) -> str:
    """`[token, 1, batch, state]`. Told the lengths, it keeps padding out."""
    op, size = graph.op, config.lstm_size
    order = np.arange(4 * size, dtype=np.int32).reshape(4, size)[_GATE_ORDER].reshape(1, -1)
    projection, recurrence, *biases = (
        op("Gather", graph.weight(f"{layer}.{name}_l0"), order)
        for name in ("weight_ih", "weight_hh", "bias_ih", "bias_hh")
    )
    # The input depends on the character alone, so its products are made when the graph loads.
    if config.lstm_input:
        characters = op("MatMul", characters, graph.weight("embedding.narrowing"))
    elif config.width > 4 * size:
        # The operator insists on multiplying, but an identity is smaller than the real matrix.
        matrix = op("Transpose", op("Squeeze", projection, [0]))
        characters = op("MatMul", characters, matrix)
        square = op("ConstantOfShape", [4 * size, 4 * size])
        projection = op("Unsqueeze", op("EyeLike", square), [0])
    return op(
        "LSTM",
        op("Gather", characters, ids),
        projection,
        recurrence,
        op("Concat", *biases, axis=1),
        lengths,
        hidden_size=size,
        direction=direction,
    )
