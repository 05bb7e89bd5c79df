"""From texts to the windows that the model reads, and from their outputs to an opinion."""

from collections.abc import Sequence
from dataclasses import dataclass, field
from itertools import pairwise

import numpy as np
from numpy.typing import NDArray

from glyphgate.backends.backend import Output
from glyphgate.bundle.manifest import Windows
from glyphgate.bundle.task import Task
from glyphgate.engine.runner import Outcome
from glyphgate.errors import GlyphgateError, InvalidInput
from glyphgate.gate.editable import MAX_PHRASE
from glyphgate.gate.gate import Gate
from glyphgate.gate.reading import Opinion, Passage, focus
from glyphgate.prediction import Evidence, Window
from glyphgate.text.normalize import TextBatch
from glyphgate.text.ragged import Indexes, Ragged, starts_of
from glyphgate.text.sentences import breaks
from glyphgate.text.tokenizer import Tokenizer, Tokens
from glyphgate.text.windows import (
    Span,
    added_lengths,
    cut_edges,
    cut_fragments,
    cut_passages,
    cut_windows,
    whole_length,
    window_of,
)


@dataclass(slots=True)
class Cuts:
    """The spans of tokens in which one long text is read."""

    windows: list[Span]
    sentences: list[Span] = field(default_factory=list)
    """Under `any:LABEL`, these are read as well, alone and in pairs."""
    edges: list[Span] = field(default_factory=list)
    """So are some starts and ends of sentences, where a remark may have a stop on one side only."""
    fragments: list[Span] = field(default_factory=list)
    """So are these, which find a remark that has a stop on neither side."""

    @property
    def parts(self) -> list[Span]:
        return self.windows + self.sentences + self.edges + self.fragments

    @property
    def whole(self) -> int:
        """How many of the parts come before the edges and fragments."""
        return len(self.windows) + len(self.sentences)


@dataclass(slots=True)
class Tokenized:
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

    def characters(self, row: int, spans: Sequence[Span]) -> tuple[Indexes, Indexes]:
        return _characters(self.texts, self.tokens, row, spans)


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


class Reader:
    def __init__(self, tokenizer: Tokenizer, windows: Windows, gate: Gate) -> None:
        """The gate scores the passages of a long text."""
        self._tokenizer, self._task, self._windows = tokenizer, gate.task, windows
        self._gate, self._room = gate, tokenizer.specials.room(windows.length)
        self._readability = gate.vetoes.readability

    def any_label(self, aggregation: str) -> int | None:
        return parse_aggregation(aggregation or self._windows.aggregation, self._task)

    def preprocess(
        self, texts: TextBatch, errors: dict[int, GlyphgateError], any_label: int | None = None
    ) -> Tokenized:
        """A text that has an error gets no window."""
        tokens = self._tokenizer.tokenize(texts)
        spans, offsets = tokens.ids, np.arange(len(texts) + 1)
        whole = whole_length(self._room, any_label is not None)
        cuts = {
            row: self._cut(texts, tokens, row, any_label)
            for row, (start, end) in enumerate(pairwise(spans.starts.tolist()))
            if end - start > whole and row not in errors
        }
        if cuts or errors:
            spans, offsets = _parts_of(spans, cuts, list(errors))
        windows = self._tokenizer.specials.frame(spans)
        return Tokenized(texts, tokens, windows, offsets, cuts, errors, any_label)

    def postprocess(self, batch: Tokenized, outcome: Outcome) -> Opinion:
        """A text of one window has that window's output; a longer one's are aggregated."""
        errors, texts = dict(batch.errors), batch.texts
        if outcome.errors:
            failed = sorted(outcome.errors)
            rows = batch.offsets.searchsorted(failed, side="right") - 1
            for row, window in zip(rows.tolist(), failed, strict=True):
                errors.setdefault(row, outcome.errors[window])
        first = output = outcome.output or self._filler()
        if batch.cuts or errors or not outcome.output:
            first = output.take(batch.offsets[:-1].clip(max=len(output.blocks) - 1))
        probabilities = first.probabilities.astype(np.float64)
        aggregated = batch.cuts.keys() - errors.keys() if outcome.output else ()
        opinion = Opinion(
            probabilities=probabilities,
            labels=self._task.choose(probabilities),
            readable=np.empty(0, np.bool_),
            attention=first.attention.astype(np.float64),
            disagreement=np.zeros(len(probabilities)),
            errors=errors,
        )
        weighed = self._weigh(batch, output) if aggregated else None
        for row in aggregated:
            own = slice(*batch.offsets[row : row + 2])
            reliability = None if weighed is None else weighed[own]
            self._aggregate(opinion, batch, row, output.take(own), reliability)
        spans = focus(texts, opinion.passages)
        opinion.readable = self._readability.readable(texts, batch.tokens.unknown, *spans)
        return opinion

    def _cut(self, texts: TextBatch, tokens: Tokens, row: int, any_label: int | None) -> Cuts:
        first, end = tokens.ids.starts[row : row + 2].tolist()
        cuts = Cuts(cut_windows(end - first, self._room, self._windows.overlap))
        if any_label is not None:
            begins = tokens.begins[first:end] - texts.sent_starts[row]
            stops, pauses = breaks(texts.originals[row], begins)
            cuts.sentences = cut_passages(end - first, self._room, stops, pauses)
            bar = self._gate.passage_bar(any_label)
            if bar.edge < 1 and (edges := cut_edges(end - first, self._room, stops)):
                cuts.edges = self._likeliest(texts, tokens, row, edges, any_label)
            if bar.accept < 1:  # else no fragment could count
                cuts.fragments = cut_fragments(end - first, self._room)
        return cuts

    def _likeliest(
        self, texts: TextBatch, tokens: Tokens, row: int, groups: list[list[Span]], label: int
    ) -> list[Span]:
        """Of each group, the span whose phrases weigh most for the label, if they do at all.

        The lexicon costs a fortieth of the model, so it can try them all.
        """
        spans = [span for group in groups for span in group]
        starts, ends = _characters(texts, tokens, row, spans)
        phrases = self._gate.lexicon.find(Ragged.cut(texts.points.values, starts, ends - starts))
        weights = self._task.lead(phrases.scores, np.full(len(spans), label)) * phrases.norms
        bounds = starts_of(np.array([len(group) for group in groups])).tolist()
        best = (first + int(weights[first:end].argmax()) for first, end in pairwise(bounds))
        return [spans[at] for at in best if weights[at] > 0]

    def _filler(self) -> Output:
        zeros = np.zeros((1, len(self._task.labels)), np.float32)
        return Output(zeros, zeros[:, 0], np.zeros(1, np.int64))

    def _weigh(self, batch: Tokenized, output: Output) -> NDArray[np.float64] | None:
        """Under `any:LABEL`, the reliability of each long text's parts that have the label.

        Every other part gets -1. Words out of context often mislead, so an edge or a fragment
        counts only above a higher bar, and only in a text where no sentence was found.
        """
        if batch.any_label is None or not batch.cuts:
            return None
        texts, unknown = batch.texts, batch.tokens.unknown
        starts, ends = np.zeros((2, len(batch.windows)), np.intp)
        is_partial = np.zeros(len(batch.windows), np.bool_)
        for row, cuts in batch.cuts.items():
            own = slice(*batch.offsets[row : row + 2])
            starts[own], ends[own] = batch.characters(row, cuts.parts)
            is_partial[own][cuts.whole :] = True
        chosen = self._task.choose(output.probabilities)
        enough = self._readability.may_decide(texts, unknown, starts, ends)
        found = (enough & (chosen == batch.any_label)).nonzero()[0]
        parts = Opinion(
            probabilities=output.probabilities[found].astype(np.float64),
            labels=chosen[found],
            readable=enough[found],
            attention=output.attention[found].astype(np.float64),
            disagreement=np.zeros(len(found)),
        )
        spans = Ragged.cut(texts.points.values, starts[found], (ends - starts)[found])
        reliability = np.full(len(chosen), -1.0)
        bar = self._gate.passage_bar(batch.any_label)
        reliability[found] = self._gate.reliability(spans, parts, bar, is_partial[found])
        for row, cuts in batch.cuts.items():
            scores = reliability[slice(*batch.offsets[row : row + 2])]
            whole, partial = np.split(scores, [cuts.whole])
            needed = np.repeat([bar.edge, bar.fragment], [len(cuts.edges), len(cuts.fragments)])
            partial[(partial < needed) | (whole.max() >= bar.review)] = -1
        return reliability

    def _aggregate(
        self,
        opinion: Opinion,
        batch: Tokenized,
        row: int,
        output: Output,
        reliability: NDArray[np.float64] | None,
    ) -> None:
        task, cuts, label = self._task, batch.cuts[row], batch.any_label
        parts, chosen = cuts.parts, task.choose(output.probabilities)
        shown = task.top(chosen, output.probabilities)[: len(cuts.windows)].tolist()
        shares = np.zeros(len(parts))
        shares[: len(shown)] = np.divide(added_lengths(cuts.windows), cuts.windows[-1][1])
        hardest = _cover(
            batch, row, parts[task.top_probability(output.probabilities[: len(shown)]).argmin()]
        )
        if (
            label is not None
            and reliability is not None
            and reliability.max() >= (bar := self._gate.passage_bar(label)).review
        ):
            for part in (reliability >= bar.review).nonzero()[0].tolist():
                shown[window_of(cuts.windows, parts[part])] = label
            # A window that is reliable only for one sentence's sake should not hide that sentence.
            needed = bar.accept_at(len(batch.texts.points[row]))
            clear = (reliability[len(shown) :] >= needed).any()
            decisive = int(reliability[len(shown) * clear :].argmax()) + len(shown) * int(clear)
            is_discounted = bar.typical and reliability[decisive] < needed
            if is_discounted or decisive >= cuts.whole:
                needed = 1.0  # such a passage, like part of a sentence, can only ask for review
            shares = np.eye(1, len(parts), decisive)[0]
            [first], [last] = batch.characters(row, [parts[decisive]])
            before = batch.texts.points.starts[row]
            hardest = start, end = _cover(batch, row, parts[decisive])
            quote = batch.texts.originals[row][start:end][:MAX_PHRASE]
            passage = Evidence(start, end, quote, task.labels[label], float(reliability[decisive]))
            opinion.passages[row] = Passage(passage, needed, (first - before, last - before))
        opinion.hardest[row] = hardest
        opinion.windows[row] = [
            Window(*_cover(batch, row, span), task.labels[top] if top >= 0 else "")
            for span, top in zip(cuts.windows, shown, strict=True)
        ]
        opinion.probabilities[row] = task.aggregate(output.probabilities, shares)
        opinion.attention[row] = shares @ output.attention
        [opinion.labels[row]] = task.choose(opinion.probabilities[row : row + 1])
        opinion.disagreement[row] = shares @ ~task.right(chosen, opinion.labels[row : row + 1])


def _characters(
    texts: TextBatch, tokens: Tokens, row: int, spans: Sequence[Span]
) -> tuple[Indexes, Indexes]:
    """Where non-empty spans of a text's tokens lie in `texts.points.values`."""
    starts, ends = np.array(spans).T + tokens.ids.starts[row]
    find = texts.origins.searchsorted
    return find(tokens.begins[starts]), find(tokens.ends[ends - 1])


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


def _cover(batch: Tokenized, row: int, span: Span) -> Span:
    """A span of tokens in the text as sent, with what lies between tokens, so no gap is left."""
    first, last = batch.tokens.ids.starts[row : row + 2]
    before, after = batch.texts.sent_starts[row : row + 2]
    start, end = first + span[0], first + span[1]
    begins = batch.tokens.begins
    return (
        int(begins[start] - before) if start > first else 0,
        int((begins[end] if end < last else after) - before),
    )
