"""The nodes of a kernel head, which end the graph of a frozen encoder.

They are in fp32 at every precision, since their sum has large terms that nearly cancel.
"""

from dataclasses import dataclass
from typing import Any, Literal

import numpy as np
from numpy.typing import NDArray
from onnx import ModelProto, helper
from pydantic import TypeAdapter

from glyphgate_export.graphs.builder import Builder
from glyphgate_export.graphs.weights import WeightFiles
from glyphgate_export.pretrained.kernel_head import LEAST_BENT_SCORE, KernelHead

_POOLING_KEY = "pooling"


@dataclass(frozen=True)
class Pool:
    """One part of a text's features: the states after a layer, where 0 is the embedding."""

    layer: int
    mode: Literal["mean", "cls", "max"]


_POOLS = TypeAdapter(list[Pool])


def record_pools(model: ModelProto, pools: list[Pool]) -> None:
    helper.set_model_props(model, {_POOLING_KEY: _POOLS.dump_json(pools).decode()})


def recorded_pools(model: ModelProto) -> list[Pool]:
    """Empty for a model with a classifier's own head."""
    recorded = {entry.key: entry.value for entry in model.metadata_props}
    return _POOLS.validate_json(recorded.get(_POOLING_KEY, "[]"))


def head_weights(head: KernelHead) -> dict[str, NDArray[Any]]:
    floats: dict[str, Any] = {
        "mean": head.mean,
        "spread": head.spread,
        "coefficients": head.coefficients,
        "intercepts": head.intercepts,
        "slope": [head.link.slope],
        "shift": [head.link.shift],
    }
    if head.link.softness:
        floats["softness"] = [head.link.softness]
    if new := head.novelty:
        floats |= {"new.scales": new.scales, "new.slope": [new.slope], "new.shift": [new.shift]}
    weights = {f"head.{name}": np.ascontiguousarray(v, np.float32) for name, v in floats.items()}
    return {**weights, "head.rows": np.ascontiguousarray(head.rows.T)}


def classify_features(graph: Builder, features: str, activation: str, weights: WeightFiles) -> None:
    op = graph.op

    def weight(name: str) -> str:
        return graph.weight(f"head.{name}")

    def line(values: str, name: str) -> str:
        return op("Add", op("Mul", values, weight(f"{name}slope")), weight(f"{name}shift"))

    standard = op("Div", op("Sub", features, weight("mean")), weight("spread"))
    length = op("Sqrt", op("ReduceSum", op("Mul", standard, standard), [1]))
    cosines = op("MatMul", op("Div", standard, op("Max", length, 1e-6)), weight("rows"))
    scores = op("Gemm", op("Exp", cosines), weight("coefficients"), weight("intercepts"))
    bent = scores
    if "head.softness" in weights.references:
        positive = op("Softplus", op("Div", scores, weight("softness")))
        bent = op("Log", op("Add", positive, LEAST_BENT_SCORE))
    probabilities = op(activation, line(bent, ""))
    if "head.new.scales" in weights.references:
        fit = op("ReduceMax", op("Mul", scores, weight("new.scales")), axes=[1])
        even = op("ReduceMean", probabilities, axes=[1])
        change = op("Mul", op("Sigmoid", line(fit, "new.")), op("Sub", even, probabilities))
        probabilities = op("Add", probabilities, change)
    graph.output("probabilities", probabilities, ["batch", "labels"])
