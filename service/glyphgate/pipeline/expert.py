"""A larger model that gives a second opinion on the most doubtful texts."""

from collections.abc import Sequence

from glyphgate.bundle.loading import Bundle
from glyphgate.bundle.task import Scores
from glyphgate.engine.runner import Outcome, Request, Runner, size_class
from glyphgate.errors import GlyphgateError
from glyphgate.gate.gate import Gate
from glyphgate.gate.reading import Readings
from glyphgate.gate.rules.rule_set import RuleSet
from glyphgate.pipeline.reader import Passages, Reader
from glyphgate.text.ragged import Indexes


class Expert:
    def __init__(self, bundle: Bundle, runner: Runner, labels: Sequence[str]) -> None:
        """It answers in the order of `labels`, whatever its own."""
        manifest, self.runner = bundle.manifest, runner
        gate = Gate(manifest.task, manifest.gate, bundle.lexicon, RuleSet())
        self._reader = Reader(bundle.tokenizer, manifest.windows, gate)
        self._order = [manifest.labels.index(label) for label in labels]

    def prepare(self, texts: Sequence[str]) -> Passages:
        return self._reader.preprocess(texts)

    def request(
        self, passages: Passages, patience: float, deadline: float | None = None
    ) -> Request:
        windows = passages.windows
        deadlines = None if deadline is None else [deadline] * len(windows)
        return Request(windows, size_class(len(windows.values)), deadlines, patience=patience)

    def opinion(
        self, passages: Passages, outcome: Outcome
    ) -> tuple[Scores, dict[int, GlyphgateError]]:
        """Probabilities for each text, and by row the errors of those that hold filler."""
        readings = self._reader.postprocess(passages, outcome)
        return readings.probabilities[:, self._order], readings.errors


def hardest_parts(readings: Readings, rows: Indexes) -> list[str]:
    """A short text whole, and of a long one the window or passage that the answer hangs on."""
    texts, spans = readings.texts.originals, readings.hardest
    return [texts[row][slice(*spans[row])] if row in spans else texts[row] for row in rows.tolist()]
