"""From a text to the windows that the model reads, and from their results to one reading."""

from collections.abc import Sequence
from dataclasses import dataclass

from glyphgate.engine.backend import WindowResult
from glyphgate.errors import InvalidInput
from glyphgate.gate.reading import Reading
from glyphgate.gate.scripts import Readability
from glyphgate.manifest import Windows
from glyphgate.prediction import Window
from glyphgate.settings import MAX_CHARACTERS
from glyphgate.text.normalize import NormalizedText
from glyphgate.text.vocabulary import TokenIds, Vocabulary
from glyphgate.text.windows import Span, added_lengths, cut_excerpts, cut_windows, holder


@dataclass(slots=True)
class Passage:
    text: NormalizedText
    ids: TokenIds
    spans: list[Span]
    """Its windows."""
    excerpts: list[Span]
    """Under `any:LABEL`, shorter spans that are read as well."""

    @property
    def parts(self) -> list[Span]:
        """All that the model reads, in the order of its results."""
        return self.spans + self.excerpts

    @property
    def windows(self) -> list[TokenIds]:
        return [self.ids[start:end] for start, end in self.parts]


def parse_aggregation(aggregation: str, labels: Sequence[str]) -> int | None:
    """The label that one window suffices for, or None for the mean."""
    if aggregation == "mean":
        return None
    kind, _, label = aggregation.partition(":")
    if kind != "any" or label not in labels:
        raise InvalidInput(
            f'aggregation must be "mean" or "any:LABEL", with one of {", ".join(labels)[:1000]}'
        )
    return labels.index(label)


def check_length(text: str) -> None:
    if len(text) > MAX_CHARACTERS:
        raise InvalidInput(
            f"the text has {len(text):,} characters, over the limit of {MAX_CHARACTERS:,}"
        )


class Reader:
    def __init__(
        self,
        vocabulary: Vocabulary,
        labels: Sequence[str],
        windows: Windows,
        readability: Readability | None = None,
    ) -> None:
        self._vocabulary, self._labels, self._windows = vocabulary, labels, windows
        self._readability = readability

    def sought(self, aggregation: str) -> int | None:
        return parse_aggregation(aggregation or self._windows.aggregation, self._labels)

    def prepare(self, text: str, sought: int | None = None) -> Passage:
        check_length(text)
        normalized = NormalizedText(text)
        if normalized.is_blank:
            raise InvalidInput("the text is empty, or only spaces and invisible characters")
        ids = self._vocabulary.encode(normalized.points)
        room = self._windows.length - 1
        excerpts = [] if sought is None else cut_excerpts(len(ids), room)
        return Passage(
            normalized, ids, cut_windows(len(ids), room, self._windows.overlap), excerpts
        )

    def merge(
        self, passage: Passage, results: Sequence[WindowResult], sought: int | None
    ) -> Reading:
        text, ids, spans = passage.text, passage.ids, passage.spans
        tops = [_top(result.probabilities) for result in results]
        shown = tops[: len(spans)]
        found = [] if sought is None else self._parts_with(sought, passage, tops)
        for index in found:
            if index >= len(spans):
                shown[holder(spans, passage.excerpts[index - len(spans)])] = tops[index]
        windows = [
            Window(*text.cover(*span), self._labels[top])
            for span, top in zip(spans, shown, strict=True)
        ]
        if sought is not None and found:
            decisive = max(found, key=lambda index: results[index].probabilities[sought])
        elif len(spans) == 1:
            decisive = 0
        else:
            return _mean(passage, results[: len(spans)], shown, windows)
        probabilities, attention, blocks, _ = results[decisive]
        label, focus = tops[decisive], passage.parts[decisive]
        return Reading(text, probabilities, label, attention, windows, 0.0, focus, ids, blocks)

    def _parts_with(self, label: int, passage: Passage, tops: list[int]) -> list[int]:
        check = self._readability
        return [
            index
            for index, (span, top) in enumerate(zip(passage.parts, tops, strict=True))
            if top == label and (not check or check.says_enough(passage.text, passage.ids, span))
        ]


def _mean(
    passage: Passage, results: Sequence[WindowResult], tops: list[int], windows: list[Window]
) -> Reading:
    length = len(passage.ids)
    shares = [added / length for added in added_lengths(passage.spans)]

    def weighted(values: Sequence[float]) -> float:
        return sum(share * value for share, value in zip(shares, values, strict=True))

    by_label = zip(*(result.probabilities for result in results), strict=True)
    probabilities = [weighted(column) for column in by_label]
    label = _top(probabilities)
    return Reading(
        text=passage.text,
        probabilities=probabilities,
        label=label,
        attention=weighted([result.attention for result in results]),
        windows=windows,
        disagreement=weighted([top != label for top in tops]),
        focus=(0, length),
        ids=passage.ids,
        blocks=max(result.blocks for result in results),
    )


def _top(probabilities: Sequence[float]) -> int:
    return probabilities.index(max(probabilities))
