"""The three precisions of a traced graph, and the weight files that they share."""

from collections.abc import Iterator, Mapping
from copy import deepcopy
from pathlib import Path
from typing import Any, NamedTuple

import numpy as np
from numpy.typing import NDArray
from onnx import GraphProto, ModelProto, NodeProto, helper, numpy_helper
from onnxruntime.transformers.float16 import convert_float_to_float16
from onnxruntime.transformers.onnx_model import OnnxModel

from glyphgate_export.graphs.attention_mask import with_row_starts
from glyphgate_export.graphs.builder import IR_VERSION, MICROSOFT, Builder
from glyphgate_export.graphs.kernel_head import classify_features, head_weights
from glyphgate_export.graphs.weights import INT8_FILE, INT8_LIMIT, WeightFiles
from glyphgate_export.pretrained.kernel_head import KernelHead
from glyphgate_export.pretrained.tracing import INPUTS, LOGITS

SHARED_FILE, FP32_FILE = "weights.shared.safetensors", "weights.fp32.safetensors"
_CONSTANTS = {
    "int8.one": np.float32(1),
    "int8.step": np.float32(1 / 127),
    "int8.least": np.float32(1e-12),
    "int8.zero": np.uint8(128),
}

Arrays = Mapping[str, NDArray[Any]]


class Inputs(NamedTuple):
    """What a linear layer gets on the sample, for each channel."""

    mean: NDArray[Any]
    largest: NDArray[Any]


def write_graphs(
    traced: ModelProto,
    weights: Arrays,
    inputs: Mapping[str, Inputs],
    folder: Path,
    activation: str,
    head: KernelHead | None = None,
) -> tuple[dict[str, ModelProto], WeightFiles]:
    """The graph of each precision. With `head`, the traced one ends in that head's features."""
    layers = _linear_layers(traced)
    rounded: dict[str, NDArray[Any]] = {}
    for layer in layers.values():
        rounded |= _round(layer, weights, inputs[layer])
    used = [value.name for value in traced.graph.input if value.name not in INPUTS]
    replaced = {f"{layer}.{part}" for layer in layers.values() for part in ("weight", "bias")}
    files = WeightFiles.store(
        folder,
        {
            SHARED_FILE: {name: weights[name] for name in used if name not in replaced}
            | (head_weights(head) if head else {}),
            FP32_FILE: {name: weights[name] for name in used if name in replaced},
            INT8_FILE: rounded,
        },
    )
    graphs = {"fp32": deepcopy(traced), "fp16": _fp16(traced), "int8": _int8(traced, layers)}
    ending = Builder(files)
    if head:
        classify_features(ending, LOGITS, activation, files)
    else:
        ending.output("probabilities", ending.op(activation, LOGITS), ["batch", "labels"])
    for model in graphs.values():
        _finish(model, files, ending.model("ending").graph)
    return graphs, files


def _linear_layers(traced: ModelProto) -> dict[str, str]:
    """By the value that a MatMul takes as its matrix. The head's are Gemms, and stay in fp32."""
    return {
        node.output[0]: node.input[0].removesuffix(".weight")
        for node in traced.graph.node
        if node.op_type == "Transpose" and node.input[0].endswith(".weight")
    }


def _round(layer: str, weights: Arrays, inputs: Inputs) -> Arrays:
    # A few channels are far larger than the rest, and would leave those few of the 256 steps. So
    # they are damped, and their weights grow to match (SmoothQuant, by Xiao and others).
    damping = np.sqrt(np.maximum(inputs.largest, 1e-3))
    damping = np.maximum(damping / np.median(damping), 1).astype(np.float32)
    matrix, mean = weights[f"{layer}.weight"].T * damping[:, None], inputs.mean / damping
    scale = np.maximum(np.abs(matrix).max(axis=0), 1e-8) / np.float32(INT8_LIMIT)
    steps = np.rint(matrix / scale)
    # Inputs are far from zero on average, so much of the rounding's effect is a constant.
    bias = weights[f"{layer}.bias"] + mean @ (matrix - steps * scale)
    return {
        f"{layer}.int8": steps.astype(np.int8, order="C"),
        f"{layer}.damping": 1 / damping,
        f"{layer}.scale": scale.astype(np.float32),
        f"{layer}.int8.bias": bias.astype(np.float32),
    }


def _fp16(traced: ModelProto) -> ModelProto:
    """The weights are inputs, so each gets a Cast, which ONNX Runtime folds as it loads."""
    model = OnnxModel(convert_float_to_float16(with_row_starts(traced), keep_io_types=True))
    model.topological_sort(is_deterministic=True)
    return model.model  # type: ignore[no-any-return]


def _int8(traced: ModelProto, layers: dict[str, str]) -> ModelProto:
    model = deepcopy(traced)
    biases = {f"{layer}.bias": f"{layer}.int8.bias" for layer in layers.values()}
    nodes: dict[str, NodeProto] = {}  # by output, so that query, key and value share their input
    for node in model.graph.node:
        node.input[:] = [biases.get(name, name) for name in node.input]
        if node.op_type == "MatMul" and node.input[1] in layers:
            steps = _multiply(node.input[0], layers[node.input[1]], node.output[0])
            nodes |= {step.output[0]: step for step in steps}
        elif node.output[0] not in layers:
            nodes[node.output[0]] = deepcopy(node)
    del model.graph.node[:]
    model.graph.node.extend(nodes.values())
    model.graph.initializer.extend(
        numpy_helper.from_array(np.array(value), name) for name, value in _CONSTANTS.items()
    )
    return model


def _multiply(value: str, layer: str, product: str) -> Iterator[NodeProto]:
    """Each token has its own scale. ONNX Runtime's dynamic int8 takes one for the whole batch,
    which is coarser, and makes an answer depend on its neighbours."""
    damped, size, top, floored, scale, scaled, steps = (f"{value}.int8.{n}" for n in range(7))
    yield helper.make_node("Mul", [value, f"{layer}.damping"], [damped])
    yield helper.make_node("Abs", [damped], [size])
    yield helper.make_node("ReduceMax", [size], [top], axes=[-1])
    yield helper.make_node("Max", [top, "int8.least"], [floored])
    yield helper.make_node("Mul", [floored, "int8.step"], [scale])
    yield helper.make_node("Div", [damped, scale], [scaled])
    yield helper.make_node("QuantizeLinear", [scaled, "int8.one", "int8.zero"], [steps])
    inputs = [steps, f"{layer}.int8", "int8.one", f"{layer}.scale", "int8.zero"]
    yield helper.make_node("MatMulIntegerToFloat", inputs, [f"{product}.int8"], domain=MICROSOFT)
    yield helper.make_node("Mul", [f"{product}.int8", scale], [product])


def _finish(model: ModelProto, files: WeightFiles, ending: GraphProto) -> None:
    """Points the weights into their files, and ends in probabilities, which are always fp32."""
    graph, model.ir_version = model.graph, IR_VERSION
    del graph.input[len(INPUTS) :]
    read = {name for node in graph.node for name in node.input}
    graph.initializer.extend(tensor for name, tensor in files.references.items() if name in read)
    graph.initializer.extend(ending.initializer)
    graph.node.extend(ending.node)
    del graph.output[:]
    graph.output.extend(ending.output)
