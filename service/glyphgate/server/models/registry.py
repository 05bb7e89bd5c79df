"""The models that a front end serves, by name, each with its versions."""

import asyncio
import zlib
from collections.abc import Sequence
from contextlib import suppress
from dataclasses import dataclass

from glyphgate.batching.group import Options
from glyphgate.errors import GlyphgateError, InvalidInput, UnknownModel
from glyphgate.pipeline.answers import Answers
from glyphgate.pipeline.delivery import Observer
from glyphgate.pipeline.model import Model, Render, T
from glyphgate.pipeline.pipeline import Pipeline
from glyphgate.review.standing import BranchesOf, Standings
from glyphgate.server.models.shadow import Shadow
from glyphgate.server.settings import Role
from glyphgate.server.telemetry.counting import CallCounts
from glyphgate.text.ragged import Indexes


@dataclass(frozen=True)
class ModelUpdate:
    slot: int
    """The position of its `--model` flag. A canary or a shadow has that of its live model."""
    names: tuple[str, ...]
    """A reload may bring a new name. The old ones stay, as callers are still using them."""
    model: Model
    role: Role = "live"
    share: float = 1.0
    """The share of the texts that a canary or a shadow gets."""


class ServedModel(Observer):
    """A model's live, canary and shadow versions. A call ends on the version it began with."""

    def __init__(self, live: Model, observers: Sequence[Observer], counts: CallCounts) -> None:
        self._observers, self._counts = observers, counts
        self.canary: Pipeline | None = None
        self.canary_share = 0.0
        self.shadow: Shadow | None = None
        self.live = self._pipeline(live)

    def update(self, update: ModelUpdate) -> None:
        if update.role == "shadow":
            self.shadow = Shadow(update.model, update.share, self._counts)
        elif update.role == "canary":
            self.canary, self.canary_share = self._pipeline(update.model), update.share
        else:
            self.live = self._pipeline(update.model)

    @property
    def model(self) -> Model:
        return self.live.model

    @property
    def answering(self) -> list[Pipeline]:
        return [self.live, self.canary] if self.canary else [self.live]

    def answered(self, answers: Answers, rows: Indexes) -> None:
        if self.shadow:
            self.shadow.follow(answers, rows)

    def pipeline_for(self, text: str, aggregation: str) -> Pipeline:
        """Chooses by the text's checksum, so that every replica picks the same version."""
        if self.canary and zlib.crc32(text.encode()) < self.canary_share * 2**32:
            with suppress(InvalidInput):  # the canary may lack the label of any:LABEL
                self.canary.model.reader.any_label(aggregation)
                return self.canary
        return self.live

    async def classify(
        self, texts: Sequence[str], render: Render[T], options: Options
    ) -> list[T | GlyphgateError]:
        if not (self.canary and texts):
            return await self.live.classify(texts, render, options)
        chosen = [self.pipeline_for(text, options.aggregation) for text in texts]
        parts: dict[Pipeline, list[str]] = {}
        for pipeline, text in zip(chosen, texts, strict=True):
            parts.setdefault(pipeline, []).append(text)
        tasks = [asyncio.create_task(one.classify(parts[one], render, options)) for one in parts]
        try:
            found = dict(zip(parts, map(iter, await asyncio.gather(*tasks)), strict=True))
        finally:
            for task in tasks:
                task.cancel()
        return [next(found[one]) for one in chosen]

    def _pipeline(self, model: Model) -> Pipeline:
        self._counts.expect_model(model)
        return Pipeline(model, [*self._observers, self])


class Models:
    def __init__(self, counts: CallCounts, observers: Sequence[Observer] = ()) -> None:
        self._counts, self._observers = counts, [counts, *observers]
        self._served: dict[int, ServedModel] = {}
        self.slots = {"": 0}
        """Each model's slot, under every name that it has had."""
        self.standings = Standings()

    @property
    def served(self) -> list[ServedModel]:
        return [self._served[slot] for slot in sorted(self._served)]

    def find(self, name: str) -> ServedModel:
        if name not in self.slots:
            names = ", ".join(served.model.name for served in self.served)
            raise UnknownModel(f"no such model; the loaded ones are: {names}")
        return self._served[self.slots[name]]

    def update(self, update: ModelUpdate) -> None:
        if update.slot in self._served:
            self._served[update.slot].update(update)
        else:
            self._served[update.slot] = ServedModel(update.model, self._observers, self._counts)
        self.slots |= dict.fromkeys(update.names, update.slot)
        self.follow(self.standings)

    def follow(self, standings: Standings) -> None:
        """Tightens the gates that the ledger says to."""
        self.standings = standings
        for served in self._served.values():
            for model in (one.model for one in (*served.answering, served.shadow) if one):
                model.gate.raised_threshold = standings.raised_threshold(model.bundle)
                model.gate.raised_branch_threshold = standings.raised_threshold(
                    BranchesOf(model.bundle)
                )
