"""An explanation, laid out over its text for the terminal and the page."""

from collections.abc import Iterable
from dataclasses import dataclass
from typing import NamedTuple

from rich.color import Color, blend_rgb
from rich.color_triplet import ColorTriplet
from rich.console import Console, Group, RenderableType
from rich.style import Style
from rich.table import Table
from rich.text import Text

from glyphgate.prediction import Explanation, GateStep, ReviewReason
from glyphgate.report.grid import Grid
from glyphgate.report.terminal import heading, table
from glyphgate.text.display import excerpt, label_list, visible

STEP_NAMES = {
    GateStep.ALWAYS_RULE: "A rule marked always",
    GateStep.ACCEPTED: "The model, accepted",
    GateStep.RULE: "A rule",
    GateStep.LEXICON: "The lexicon and the model",
    GateStep.UNDECIDED: "The model, in doubt",
    GateStep.EXPERT: "The expert and the model",
    GateStep.CORRECTION: "A correction",
}
_WHITE = ColorTriplet(255, 255, 255)
_FOR, _AGAINST = ColorTriplet(90, 160, 255), ColorTriplet(255, 140, 50)
_MOST_TELLING = 6
_FAINTEST_SCALE = 0.5  # log-odds; where nothing matters more, noise must not look strong


class Piece(NamedTuple):
    text: str
    """Safe to show."""
    weight: float


class Strip(NamedTuple):
    """The explained window, in pieces. A weight of `largest` gets the strongest colour."""

    pieces: list[Piece]
    largest: float


@dataclass(frozen=True)
class Story:
    text: str
    found: Explanation

    @property
    def influence(self) -> Strip:
        spans = [(one.start, one.end, one.weight) for one in self.found.influences]
        return self._strip(spans, _FAINTEST_SCALE)

    @property
    def heads(self) -> list[tuple[float, Strip]]:
        """Each head's reliability and attention."""
        starts = self.found.offsets
        ends = [start + 1 for start in starts]
        return [
            (head.reliability, self._strip(zip(starts, ends, head.attention, strict=True), 0.0))
            for head in self.found.heads
        ]

    @property
    def telling(self) -> list[Piece]:
        ranked = sorted(self.found.influences, key=lambda one: -abs(one.weight))[:_MOST_TELLING]
        return [Piece(excerpt(self.text[one.start : one.end]), one.weight) for one in ranked]

    @property
    def scores(self) -> list[tuple[str, float]]:
        """The five likeliest labels."""
        ranked = sorted(self.found.prediction.scores.items(), key=lambda entry: -entry[1])
        return [(visible(label), score) for label, score in ranked[:5]]

    @property
    def answer(self) -> str:
        return label_list(self.found.prediction.labels)

    @property
    def matches(self) -> Grid:
        rows = []
        for one in self.found.matches:
            origin = f"rule {one.rule_id}" if one.rule_id else "lexicon"
            weight = "" if one.rule_id else f"{one.weight:.2f}"
            rows.append([excerpt(one.text), one.label, origin, f"{one.start}–{one.end}", weight])
        return Grid("Matches", ["Text", "Label", "From", "Span", "Weight"], rows, left=3)

    @property
    def windows(self) -> Grid:
        """Empty for a text of one window."""
        rows = []
        for at, one in enumerate(self.found.prediction.windows):
            mark = f"{at + 1}{'*' if at == self.found.window else ''}"
            opening = excerpt(self.text[one.start : one.end], 20)
            rows.append([mark, f"{one.start}–{one.end}", one.label, opening])
        header = ["", "Span", "Label", "Starts with"]
        return Grid("Windows; * is the one shown", header, rows if len(rows) > 1 else [], left=4)

    @property
    def reason(self) -> str:
        """Which step of the gate decided, and why."""
        step, answer = self.found.step, self.found.prediction
        rule = f'"{visible(answer.rule_id)}"'
        if step is GateStep.CORRECTION:
            return "The file of corrections has this text, and gave its label."
        if step is GateStep.ALWAYS_RULE:
            return f"The rule {rule} is marked always, so it decided before the gate."
        if self.found.gate == "off":
            return "The gate is off, so the model decided."
        name, score = "chance of a right answer", self.found.gate_score
        if self.found.gate == "attention":
            name, score = "attention score", answer.attention_reliability
        measure, threshold = f"The {name}, {score:.3f},", f"{self.found.threshold:.3f}"
        if step is GateStep.EXPERT:
            outcome = "is still too low, so it needs review" if answer.needs_review else "is enough"
            return f"The model was in doubt, so the expert read the text too. {measure} {outcome}."
        if step is GateStep.ACCEPTED:
            return f"{measure} reaches the threshold of {threshold}, so the model decided."
        if step is GateStep.LEXICON and not answer.needs_review:
            enough = f"{measure} reaches the threshold of {threshold}"
            return f"The lexicon overturned the model's label. {enough}."
        doubt = f"{measure} is under the threshold of {threshold}"
        if self.found.threshold > 1:
            doubt = "This model makes no promise and accepts no answer"
        if answer.review_reason is ReviewReason.UNFAMILIAR:
            doubt = "The text is unlike those that the model learnt from"
        if answer.review_reason is ReviewReason.TIGHTENED:
            doubt = f"Audits have raised the threshold. {measure} is under it"
        if self.found.gate_score == 0:
            doubt = "The model cannot read this text"
        if step is GateStep.RULE and answer.needs_review:
            return f"{doubt}. The rule {rule} gave its label, for review."
        if step is GateStep.RULE:
            return f"{doubt}, so the rule {rule} decided."
        if step is GateStep.UNDECIDED:
            return f"{doubt}. No rule or phrase matched, so the model's label stands, for review."
        outcome = "kept" if answer.label == answer.model_label else "overturned"
        return f"{doubt}. No rule matched. The lexicon {outcome} the model's label, for review."

    def _strip(self, spans: Iterable[tuple[int, int, float]], least: float) -> Strip:
        window = self.found.prediction.windows[self.found.window]
        pieces, reached = [Piece("…" if window.start else "", 0.0)], window.start
        for start, end, weight in spans:
            pieces.append(Piece(excerpt(self.text[reached:start]), 0.0))  # the model never saw it
            pieces.append(Piece(excerpt(self.text[start:end]), weight))
            reached = end
        pieces.append(Piece(excerpt(self.text[reached : window.end]), 0.0))
        pieces.append(Piece("…" if window.end < len(self.text) else "", 0.0))
        largest = max(least, *(abs(piece.weight) for piece in pieces))
        return Strip([piece for piece in pieces if piece.text], largest)


def print_explanation(story: Story, screen: Console) -> None:
    """It reads without colour too."""
    found, answer = story.found, story.found.prediction
    model_label = visible(found.explained_label)
    parts: list[RenderableType] = [
        Text.assemble(
            (story.answer, "bold"),
            f"  confidence {answer.confidence:.3f}",
            ("  needs review" if answer.needs_review else "", "yellow"),
        ),
        Text(story.reason),
        Text("Model: " + ", ".join(f"{label} {score:.3f}" for label, score in story.scores), "dim"),
        heading("What mattered to the model"),
        Text.assemble((f" for {model_label} ", _shade(1)), " ", (" against ", _shade(-1))),
        _coloured(story.influence),
        Text("  ".join(f"{piece.text} {piece.weight:+.2f}" for piece in story.telling), "dim"),
        story.matches,
        story.windows,
    ]
    if found.heads:
        score = f"{answer.attention_reliability:.3f}"
        parts += [heading(f"Attention in block {found.block}, score {score}"), _heads(story)]
    screen.print(Group(*parts))


def _shade(strength: float) -> Style:
    """Black on a tint of white, which reads on light and dark terminals alike."""
    tint = blend_rgb(_WHITE, _FOR if strength >= 0 else _AGAINST, abs(strength))
    return Style(color="#000000", bgcolor=Color.from_triplet(tint))


def _coloured(strip: Strip) -> Text:
    scale = strip.largest or 1
    return Text.assemble(*((piece.text, _shade(piece.weight / scale)) for piece in strip.pieces))


def _heads(story: Story) -> Table:
    grid = table("Head", "Reliability", "Most on", "Attention", left=4)
    for column in grid.columns[:3]:
        column.no_wrap = True
    for number, (reliability, strip) in enumerate(story.heads, 1):
        peak = max(strip.pieces, key=lambda piece: piece.weight)
        most = f"{peak.text} {peak.weight:.0%}"
        grid.add_row(str(number), f"{reliability:.3f}", most, _coloured(_near_peak(strip)))
    return grid


def _near_peak(strip: Strip, length: int = 48) -> Strip:
    """Two lines at most; the page has room for the whole window."""
    peak = max(range(len(strip.pieces)), key=lambda at: strip.pieces[at].weight)
    start = max(min(peak - length // 2, len(strip.pieces) - length), 0)
    end = start + length
    cut = [Piece("…", 0.0)]
    pieces = cut * (start > 0) + strip.pieces[start:end] + cut * (end < len(strip.pieces))
    return Strip(pieces, strip.largest)
