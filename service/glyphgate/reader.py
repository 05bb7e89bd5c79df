"""From a text to the windows that the model reads, and from their results to one reading."""

from collections.abc import Sequence
from dataclasses import dataclass

from glyphgate.engine.backend import WindowResult
from glyphgate.errors import InvalidInput
from glyphgate.gate.reading import Reading
from glyphgate.manifest import Windows
from glyphgate.prediction import Window
from glyphgate.settings import MAX_CHARACTERS
from glyphgate.text.normalize import NormalizedText
from glyphgate.text.vocabulary import TokenIds, Vocabulary
from glyphgate.text.windows import Span, added_lengths, cut_windows


@dataclass(slots=True)
class Passage:
    text: NormalizedText
    ids: TokenIds
    spans: list[Span]

    @property
    def windows(self) -> list[TokenIds]:
        return [self.ids[start:end] for start, end in self.spans]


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
    def __init__(self, vocabulary: Vocabulary, labels: Sequence[str], windows: Windows) -> None:
        self._vocabulary, self._labels, self._windows = vocabulary, labels, windows

    def sought(self, aggregation: str) -> int | None:
        return parse_aggregation(aggregation or self._windows.aggregation, self._labels)

    def prepare(self, text: str) -> Passage:
        check_length(text)
        normalized = NormalizedText(text)
        if normalized.is_blank:
            raise InvalidInput("the text is empty, or only spaces and invisible characters")
        ids = self._vocabulary.encode(normalized.points)
        spans = cut_windows(len(ids), self._windows.length - 1, self._windows.overlap)
        return Passage(normalized, ids, spans)

    def merge(
        self, passage: Passage, results: Sequence[WindowResult], sought: int | None
    ) -> Reading:
        text, ids, spans = passage.text, passage.ids, passage.spans
        tops = [_top(result.probabilities) for result in results]
        windows = [
            Window(*text.cover(*span), self._labels[top])
            for span, top in zip(spans, tops, strict=True)
        ]
        if len(results) == 1:
            decisive = 0
        elif sought is not None and sought in tops:
            found = (index for index, top in enumerate(tops) if top == sought)
            decisive = max(found, key=lambda index: results[index].probabilities[sought])
        else:
            return _mean(passage, results, tops, windows)
        probabilities, attention, blocks, _ = results[decisive]
        label, focus = tops[decisive], spans[decisive]
        return Reading(text, probabilities, label, attention, windows, 0.0, focus, ids, blocks)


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
