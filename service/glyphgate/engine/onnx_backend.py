"""Runs a bundle on ONNX Runtime, stage by stage."""

from dataclasses import dataclass, replace

import numpy as np

from glyphgate.bundle import Bundle
from glyphgate.engine.backend import Output
from glyphgate.engine.memory import return_freed_memory
from glyphgate.engine.sessions import Arrays, Session, open_sessions
from glyphgate.manifest import Stage
from glyphgate.settings import Settings
from glyphgate.text.vocabulary import TokenIds

NEVER = 2.0


@dataclass(frozen=True, eq=False)
class OnnxBackend:
    """A window leaves at the first stage that is sure enough. At full depth there is one stage."""

    stages: list[Stage]
    sessions: list[Session]
    with_heads: bool = False

    @classmethod
    def open(
        cls, bundle: Bundle, device: str, settings: Settings, precision: str | None = None
    ) -> "OnnxBackend":
        manifest = bundle.manifest
        precision = precision or ("fp16" if device == "cuda" else "int8")
        stages = [Stage(graph=manifest.graphs[precision], block=manifest.blocks)]
        if precision == "int8" and settings.early_exit:
            stages = manifest.stages
        graphs = [stage.graph for stage in stages]
        return cls(stages, open_sessions(bundle, graphs, device, settings))

    def up_to(self, block: int) -> "OnnxBackend":
        """The same sessions, with every window leaving after `block` and showing its heads."""
        stages = [
            stage.model_copy(update={"threshold": NEVER})
            for stage in self.stages
            if stage.block <= block
        ]
        return replace(self, stages=stages, sessions=self.sessions[: len(stages)], with_heads=True)

    def run(self, ids: TokenIds, lengths: TokenIds, shrink: bool) -> Output:
        skip = "" if self.with_heads else "attention"
        found = self.sessions[0].run({"ids": ids, "lengths": lengths}, shrink, skip)
        probabilities, attention = found["probabilities"], found["attention_reliability"]
        blocks = np.full(len(ids), self.stages[0].block)
        rows = np.arange(len(ids))
        for before, stage, session in zip(
            self.stages, self.stages[1:], self.sessions[1:], strict=False
        ):
            tops = map(max, found["probabilities"].tolist())
            unsure = [row for row, top in enumerate(tops) if top < before.threshold]
            if not unsure:
                break
            rows, lengths = rows[unsure], lengths[unsure]
            inputs: Arrays = {"state": found["hidden"][unsure, : lengths.max()], "lengths": lengths}
            found = session.run(inputs, shrink, skip)
            probabilities[rows] = found["probabilities"]
            attention[rows] = found["attention_reliability"]
            blocks[rows] = stage.block
        if shrink:
            return_freed_memory()
        return Output(probabilities, attention, blocks, found.get("attention"))
