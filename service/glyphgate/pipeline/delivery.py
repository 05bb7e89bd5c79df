"""Where the answers of each rung go: to the calls of a group, or into a list."""

from collections import Counter
from collections.abc import Sequence
from typing import Any

import numpy as np

from glyphgate.batching.group import Group, refusal_among
from glyphgate.pipeline.answers import Answers
from glyphgate.pipeline.model import Render
from glyphgate.text.ragged import Indexes


class Observer:
    """Sees each batch of answers, on the event loop. This one does nothing."""

    def answered(self, answers: Answers, rows: Indexes) -> None:
        """These rows are final, and their callers get them."""

    def escalated(self, model: str, results: Counter[str], seconds: float) -> None: ...


class Collection:
    """Keeps the answers as columns."""

    def __init__(self) -> None:
        self.answers: list[Answers] = []

    def add(self, answers: Answers) -> None:
        """May run beside the event loop."""
        self.answers.append(answers)

    def settle(self, answers: Answers) -> bool:
        """The whole group has been through this rung. Gives whether any text climbs on."""
        return bool(np.count_nonzero(answers.decisions.climbing))

    def consulted(self, call: int, model: str, results: Counter[str], seconds: float) -> None:
        """The expert is done with a call."""


class Delivery(Collection):
    """Answers each call once none of its texts climbs on.

    Observers see an answer only then, so none is counted or audited that no caller got.
    """

    def __init__(self, group: Group, render: Render[Any], observers: Sequence[Observer]) -> None:
        self._group, self._render, self._observers = group, render, observers
        self._results: list[Any] = [None] * len(group.texts)
        self._unseen: list[tuple[Answers, Indexes]] = []
        self._has_errors = False

    def add(self, answers: Answers) -> None:
        readings, results = answers.readings, self._results
        if len(rows := answers.decisions.leaving):
            self._unseen.append((answers, rows))
            rendered = self._render(answers)
            if len(rendered) == len(results) and not len(readings.unmarked):
                self._results = results = rendered  # a higher rung replaces the rows that climb
            else:
                for owner, row in zip(readings.owners[rows].tolist(), rows.tolist(), strict=True):
                    results[owner] = rendered[row]
        for row, error in readings.errors.items():
            self._has_errors, results[readings.owners[row]] = True, error

    def settle(self, answers: Answers) -> bool:
        group, waiting = self._group, answers.readings.owners[answers.decisions.climbing].tolist()
        is_unary = len(group.texts) == len(group.replies)
        calls = set(waiting if is_unary or not waiting else group.calls_of(waiting).tolist())
        done = [call for call in range(len(group.replies)) if call not in calls]
        self._deliver(done, has_all=is_unary or not waiting)
        return bool(waiting)

    def consulted(self, call: int, model: str, results: Counter[str], seconds: float) -> None:
        for observer in self._observers:
            observer.escalated(model, results, seconds)
        self._deliver([call])

    def _deliver(self, calls: list[int], has_all: bool = False) -> None:
        """With `has_all`, every answer so far belongs to one of these calls."""
        if has_all and not (self._group.gone or self._has_errors):
            unseen, self._unseen = self._unseen, []
            for answers, rows in unseen:
                for observer in self._observers:
                    observer.answered(answers, rows)
        elif calls and self._observers:
            self._show(calls)
        self._group.deliver(self._results, calls, self._has_errors)

    def _show(self, calls: list[int]) -> None:
        group, offsets = self._group, self._group.offsets
        if group.gone or self._has_errors:
            calls = [
                call
                for call in calls
                if group.replies[call]
                and not refusal_among(self._results[offsets[call] : offsets[call + 1]])
            ]
        is_shown = np.zeros(len(group.replies), np.bool_)
        is_shown[calls] = True
        for at, (answers, rows) in enumerate([*self._unseen]):
            is_own = is_shown.take(group.calls_of(answers.readings.owners.take(rows)))
            self._unseen[at] = answers, rows[~is_own]
            if len(shown := rows[is_own]):
                for observer in self._observers:
                    observer.answered(answers, shown)
