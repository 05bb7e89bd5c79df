"""Runs a bundle on ONNX Runtime, stage by stage."""

from dataclasses import replace
from itertools import pairwise

import numpy as np

from glyphgate.backends.backend import Costs, Output
from glyphgate.backends.heap import return_freed_memory
from glyphgate.backends.sessions import Arrays, Session, open_sessions
from glyphgate.bundle.loading import Bundle
from glyphgate.bundle.manifest import Manifest, Stage
from glyphgate.bundle.task import Task
from glyphgate.settings import Settings
from glyphgate.text.ragged import Ragged
from glyphgate.text.tokenizer import padded

COSTS = {
    "cpu": Costs(efficient_tokens=1024, overhead_tokens=32),
    "cuda": Costs(efficient_tokens=65_536, overhead_tokens=2048),
}
# For a model of BERT-base's size. Its batches are kept short, as other models wait behind them.
PRETRAINED_COSTS = {
    "cpu": Costs(efficient_tokens=256, overhead_tokens=8, seconds_per_token=4e-4),
    "cuda": Costs(efficient_tokens=16_384, overhead_tokens=512, seconds_per_token=1e-5),
}
_BASE_WEIGHTS = 85e6


class OnnxBackend:
    """A window leaves at the first stage that is confident enough. Full depth is one stage."""

    def __init__(
        self, task: Task, stages: list[Stage], sessions: list[Session], costs: Costs
    ) -> None:
        self._task, self._stages, self._sessions, self.costs = task, stages, sessions, costs
        self.exits = {stage.block: stage.graph for stage in stages}

    @classmethod
    def open(
        cls, bundle: Bundle, device: str, settings: Settings, precision: str | None = None
    ) -> "OnnxBackend":
        manifest = bundle.manifest
        precision = precision or ("fp16" if device == "cuda" else "int8")
        stages = [Stage(graph=manifest.graphs[precision], block=manifest.blocks)]
        if precision == "int8" and settings.early_exit:
            stages = manifest.stages
        sessions = open_sessions(bundle, [stage.graph for stage in stages], device, settings)
        return cls(manifest.task, stages, sessions, costs_of(manifest, device))

    def run(self, windows: Ragged, shrink: bool = False, block: int | None = None) -> Output:
        ids, lengths = padded(windows)
        skip = "attention" if block is None else ""
        found = self._sessions[0].run({"ids": ids, "lengths": lengths}, shrink, skip)
        probabilities = found["probabilities"]
        # A pretrained model has no attention score.
        attention = found.get("attention_reliability", np.zeros(len(ids), np.float32))
        blocks, rows = np.full(len(ids), self._stages[0].block), np.arange(len(ids))
        for number, (before, stage) in enumerate(pairwise(self._stages), 1):
            if block is None:
                going = self._task.top_probability(found["probabilities"]) < before.threshold
            else:
                going = np.full(len(rows), before.block < block)
            if not any(going.tolist()):
                break
            rows, lengths = rows[going], lengths[going]
            inputs: Arrays = {"state": found["hidden"][going, : lengths.max()], "lengths": lengths}
            found = self._sessions[number].run(inputs, shrink, skip)
            probabilities[rows] = found["probabilities"]
            attention[rows] = found["attention_reliability"]
            blocks[rows] = stage.block
        if shrink:
            return_freed_memory()
        return Output(probabilities, attention, blocks, found.get("attention"))


def costs_of(manifest: Manifest, device: str) -> Costs:
    if not manifest.pretrained:
        return replace(COSTS[device])
    base, size = PRETRAINED_COSTS[device], manifest.pretrained.layer_weights / _BASE_WEIGHTS
    return replace(base, seconds_per_token=base.seconds_per_token * size)
