"""From texts to the windows that the model reads, and from their outputs to readings."""

from collections.abc import Sequence
from dataclasses import dataclass, replace
from itertools import pairwise
from typing import NamedTuple

import numpy as np
from numpy.typing import NDArray

from glyphgate.backends.backend import Output
from glyphgate.bundle.manifest import Windows
from glyphgate.bundle.task import Task
from glyphgate.engine.runner import Outcome
from glyphgate.errors import GlyphgateError, InvalidInput
from glyphgate.gate.editable import MAX_PHRASE
from glyphgate.gate.gate import Gate
from glyphgate.gate.reading import Readings, Unmarked
from glyphgate.pipeline.interleaving import Interleaving
from glyphgate.prediction import Evidence, Window
from glyphgate.settings import MAX_CHARACTERS
from glyphgate.text.marks import own_words
from glyphgate.text.normalize import TextBatch
from glyphgate.text.ragged import Indexes, Ragged, starts_of
from glyphgate.text.sentences import breaks
from glyphgate.text.tokenizer import Tokenizer, Tokens
from glyphgate.text.windows import (
    SHORT_TEXT,
    Span,
    added_lengths,
    cut_fragments,
    cut_passages,
    cut_windows,
    window_of,
)


@dataclass(slots=True)
class Cuts:
    """The spans of tokens in which one long text is read."""

    windows: list[Span]
    sentences: list[Span]
    """Under `any:LABEL`, these are read as well, alone and in pairs."""
    fragments: list[Span]
    """So are these, which find a sentence that no full stop sets apart."""

    @property
    def parts(self) -> list[Span]:
        return self.windows + self.sentences + self.fragments


@dataclass(slots=True)
class Passages:
    """A batch of texts, ready for the model."""

    texts: TextBatch
    tokens: Tokens
    windows: Ragged
    """All that the model reads, with its special tokens."""
    offsets: Indexes
    """Text `i` has the windows from `offsets[i]` up to `offsets[i + 1]`."""
    cuts: dict[int, Cuts]
    """By row, for the texts that have several windows."""
    errors: dict[int, GlyphgateError]
    """By row, for the texts that could not be read, and so have no window."""
    any_label: int | None
    marked: "_Marked | None" = None

    def characters(self, row: int, spans: Sequence[Span]) -> tuple[Indexes, Indexes]:
        """Where non-empty spans of a text's tokens lie in `texts.points.values`."""
        starts, ends = np.array(spans).T + self.tokens.ids.starts[row]
        find = self.texts.origins.searchsorted
        return find(self.tokens.begins[starts]), find(self.tokens.ends[ends - 1])


class _Marked(NamedTuple):
    """A batch in which some texts have marks, and are read both with them and without."""

    as_sent: Passages
    unmarked: Passages
    rows: Indexes
    """The texts that `unmarked` stands for."""
    wordless: Indexes
    """The texts with marks that leave no words to go by."""
    interleaving: Interleaving


def parse_aggregation(aggregation: str, task: Task) -> int | None:
    """The label that one passage suffices for, or None where the task aggregates the windows."""
    kind, _, label = aggregation.partition(":")
    labels = task.labels
    if aggregation == "mean" or (task.multi_label and aggregation == "any"):
        return None
    if kind != "any" or label not in labels:
        raise InvalidInput(
            f'aggregation must be "mean" or "any:LABEL", with one of {", ".join(labels)[:1000]}'
        )
    return None if task.multi_label else labels.index(label)


def length_error(text: str) -> InvalidInput | None:
    if len(text) <= MAX_CHARACTERS:
        return None
    return InvalidInput(
        f"the text has {len(text):,} characters, over the limit of {MAX_CHARACTERS:,}"
    )


class Reader:
    def __init__(self, tokenizer: Tokenizer, windows: Windows, gate: Gate) -> None:
        """The gate scores the passages of a long text."""
        self._tokenizer, self._task, self._windows = tokenizer, gate.task, windows
        self._gate, self._room = gate, tokenizer.specials.room(windows.length)

    def any_label(self, aggregation: str) -> int | None:
        return parse_aggregation(aggregation or self._windows.aggregation, self._task)

    def preprocess(self, originals: Sequence[str], any_label: int | None = None) -> Passages:
        passages, usual = self._to_windows(originals, any_label), self._gate.usual_marks
        if usual is None or not (found := own_words(passages.texts.originals, usual)):
            return passages
        normalize = self._tokenizer.normalization.apply
        worded = {
            row: text for row, text in found.items() if any(map(str.isalnum, normalize(text)))
        }
        rows, wordless = (np.fromiter(own, np.intp) for own in (worded, found.keys() - worded))
        unmarked = self._to_windows(list(worded.values()), any_label)
        both = Interleaving(
            passages.windows, passages.offsets, unmarked.windows, unmarked.offsets, rows
        )
        marked = _Marked(passages, unmarked, rows, wordless, both)
        return replace(passages, windows=both.windows, offsets=both.offsets, marked=marked)

    def _to_windows(self, originals: Sequence[str], any_label: int | None) -> Passages:
        errors: dict[int, GlyphgateError] = {}
        if max(map(len, originals), default=0) > MAX_CHARACTERS:
            errors = {row: e for row, text in enumerate(originals) if (e := length_error(text))}
            originals = ["" if row in errors else text for row, text in enumerate(originals)]
        texts = TextBatch(originals, self._tokenizer.normalization)
        for row in texts.blank_rows():
            cause = "the text is empty, or only spaces and invisible characters"
            errors.setdefault(row, InvalidInput(cause))
        tokens = self._tokenizer.tokenize(texts)
        spans, offsets = tokens.ids, np.arange(len(texts) + 1)
        whole = self._room if any_label is None else min(self._room, SHORT_TEXT)
        cuts = {
            row: self._cut(texts, tokens, row, any_label)
            for row, (start, end) in enumerate(pairwise(spans.starts.tolist()))
            if end - start > whole and row not in errors
        }
        if cuts or errors:
            spans, offsets = _parts_of(spans, cuts, list(errors))
        windows = self._tokenizer.specials.frame(spans)
        return Passages(texts, tokens, windows, offsets, cuts, errors, any_label)

    def postprocess(self, passages: Passages, outcome: Outcome) -> Readings:
        """A text of one window has that window's output; a longer one's are aggregated."""
        if marked := passages.marked:
            as_sent, unmarked = marked.interleaving.split(outcome)
            readings = self.postprocess(marked.as_sent, as_sent)
            has_run = len(marked.rows) and outcome.output  # or else each text has its error
            second = self.postprocess(marked.unmarked, unmarked) if has_run else None
            readings.unmarked = Unmarked(marked.rows, second, marked.wordless)
            return readings
        errors, starts = dict(passages.errors), passages.texts.points.starts
        if outcome.errors:
            failed = sorted(outcome.errors)
            rows = passages.offsets.searchsorted(failed, side="right") - 1
            for row, window in zip(rows.tolist(), failed, strict=True):
                errors.setdefault(row, outcome.errors[window])
        first = output = outcome.output or self._filler()
        if passages.cuts or errors or not outcome.output:
            first = output.take(passages.offsets[:-1].clip(max=len(output.blocks) - 1))
        probabilities = first.probabilities.astype(np.float64)
        readings = Readings(
            texts=passages.texts,
            unknown=passages.tokens.unknown,
            probabilities=probabilities,
            labels=self._task.choose(probabilities),
            attention=first.attention.astype(np.float64),
            disagreement=np.zeros(len(probabilities)),
            focus_starts=starts[:-1].copy(),
            focus_ends=starts[1:].copy(),
            windows={},
            errors=errors,
            any_label=passages.any_label,
        )
        weighed = self.weigh(passages, output) if outcome.output else None
        for row in passages.cuts.keys() - errors.keys():
            own = slice(*passages.offsets[row : row + 2])
            reliability = None if weighed is None else weighed[own]
            self._aggregate(readings, passages, row, output.take(own), reliability)
        return readings

    def _cut(self, texts: TextBatch, tokens: Tokens, row: int, any_label: int | None) -> Cuts:
        first, end = tokens.ids.starts[row : row + 2].tolist()
        cuts = Cuts(cut_windows(end - first, self._room, self._windows.overlap), [], [])
        if any_label is not None:
            marks = breaks(texts.originals[row], tokens.begins[first:end] - texts.sent_starts[row])
            cuts.sentences = cut_passages(end - first, self._room, *marks)
            if self._gate.passage_bar(any_label).accept < 1:  # else no fragment could count
                cuts.fragments = cut_fragments(end - first, self._room)
        return cuts

    def _filler(self) -> Output:
        zeros = np.zeros((1, len(self._task.labels)), np.float32)
        return Output(zeros, zeros[:, 0], np.zeros(1, np.int64))

    def weigh(self, passages: Passages, output: Output) -> NDArray[np.float64] | None:
        """Under `any:LABEL`, the reliability of each long text's parts that have the label.

        Every other part gets -1. Words out of context often mislead, so a fragment counts only
        above a higher bar, and only in a text where no sentence was found.
        """
        if passages.any_label is None or not passages.cuts:
            return None
        texts, unknown = passages.texts, passages.tokens.unknown
        starts, ends = np.zeros((2, len(passages.windows)), np.intp)
        for row, cuts in passages.cuts.items():
            own = slice(*passages.offsets[row : row + 2])
            starts[own], ends[own] = passages.characters(row, cuts.parts)
        chosen = self._task.choose(output.probabilities)
        enough = self._gate.readability.say_enough(texts, unknown, starts, ends)
        found = (enough & (chosen == passages.any_label)).nonzero()[0]
        parts = Readings(
            texts=texts,
            unknown=unknown,
            probabilities=output.probabilities[found].astype(np.float64),
            labels=chosen[found],
            attention=output.attention[found].astype(np.float64),
            disagreement=np.zeros(len(found)),
            focus_starts=starts[found],
            focus_ends=ends[found],
            windows={},
            is_parts=True,
            errors={},
        )
        reliability = np.full(len(chosen), -1.0)
        reliability[found] = self._gate.reliability(parts)
        bar = self._gate.passage_bar(passages.any_label)
        for row, cuts in passages.cuts.items():
            scores = reliability[slice(*passages.offsets[row : row + 2])]
            whole, fragments = np.split(scores, [len(scores) - len(cuts.fragments)])
            fragments[(fragments < bar.fragment) | (whole.max() >= bar.review)] = -1
        return reliability

    def _aggregate(
        self,
        readings: Readings,
        passages: Passages,
        row: int,
        output: Output,
        reliability: NDArray[np.float64] | None,
    ) -> None:
        task, cuts, label = self._task, passages.cuts[row], passages.any_label
        parts, chosen = cuts.parts, task.choose(output.probabilities)
        shown = task.top(chosen, output.probabilities)[: len(cuts.windows)].tolist()
        shares = np.zeros(len(parts))
        shares[: len(shown)] = np.divide(added_lengths(cuts.windows), cuts.windows[-1][1])
        hardest = _cover(
            passages, row, parts[task.top_probability(output.probabilities[: len(shown)]).argmin()]
        )
        if (
            label is not None
            and reliability is not None
            and reliability.max() >= (bar := self._gate.passage_bar(label)).review
        ):
            for part in (reliability >= bar.review).nonzero()[0].tolist():
                shown[window_of(cuts.windows, parts[part])] = label
            # A window that is reliable only for one sentence's sake should not hide that sentence.
            needed = bar.accept_at(len(passages.texts.points[row]))
            clear = (reliability[len(shown) :] >= needed).any()
            decisive = int(reliability[len(shown) * clear :].argmax()) + len(shown) * int(clear)
            if decisive >= len(parts) - len(cuts.fragments):
                needed = 1.0  # a fragment can only send a text to review
            shares = np.eye(1, len(parts), decisive)[0]
            [readings.focus_starts[row]], [readings.focus_ends[row]] = passages.characters(
                row, [parts[decisive]]
            )
            hardest = start, end = _cover(passages, row, parts[decisive])
            quote = passages.texts.originals[row][start:end][:MAX_PHRASE]
            passage = Evidence(start, end, quote, task.labels[label], float(reliability[decisive]))
            readings.passages[row] = passage, needed
        readings.hardest[row] = hardest
        readings.windows[row] = [
            Window(*_cover(passages, row, span), task.labels[top] if top >= 0 else "")
            for span, top in zip(cuts.windows, shown, strict=True)
        ]
        readings.probabilities[row] = task.aggregate(output.probabilities, shares)
        readings.attention[row] = shares @ output.attention
        [readings.labels[row]] = task.choose(readings.probabilities[row : row + 1])
        readings.disagreement[row] = shares @ ~task.right(chosen, readings.labels[row : row + 1])


def _parts_of(ids: Ragged, cuts: dict[int, Cuts], bad: list[int]) -> tuple[Ragged, Indexes]:
    """All texts' spans of tokens, and the first of each text's."""
    counts = np.ones(len(ids), np.intp)
    counts[bad], counts[list(cuts)] = 0, [len(own.parts) for own in cuts.values()]
    offsets = starts_of(counts)
    starts, lengths = ids.starts[:-1].repeat(counts), ids.lengths.repeat(counts)
    for row, own in cuts.items():
        begins, ends = np.array(own.parts).T
        starts[offsets[row] : offsets[row + 1]] += begins
        lengths[offsets[row] : offsets[row + 1]] = ends - begins
    return Ragged.cut(ids.values, starts, lengths), offsets


def _cover(passages: Passages, row: int, span: Span) -> Span:
    """A span of tokens in the text as sent, with what lies between tokens, so no gap is left."""
    first, last = passages.tokens.ids.starts[row : row + 2]
    before, after = passages.texts.sent_starts[row : row + 2]
    start, end = first + span[0], first + span[1]
    begins = passages.tokens.begins
    return (
        int(begins[start] - before) if start > first else 0,
        int((begins[end] if end < last else after) - before),
    )
