"""Rows that cannot be used: finds them, counts them, and says where they are."""

from collections import Counter, defaultdict

from glyphgate.files.table import Row
from glyphgate.settings import MAX_CHARACTERS
from glyphgate.text.normalize import normalize

_MOST_NAMED = 5


def text_problem(row: Row) -> str:
    if row.problem:
        return row.problem
    if len(row.text) > MAX_CHARACTERS:
        return f"the text has {len(row.text):,} characters, over the limit of {MAX_CHARACTERS:,}"
    if not normalize(row.text).strip():
        return "the text is empty, or only spaces and invisible characters; fill or delete the row"
    return ""


class Faults:
    """The rows of one file that were left out."""

    def __init__(self) -> None:
        self.total = 0
        self._first: list[tuple[str, str]] = []
        self._counts: Counter[str] = Counter()
        self._places: defaultdict[str, list[str]] = defaultdict(list)

    def add(self, row: Row, problem: str) -> None:
        self.total += 1
        if self.total <= _MOST_NAMED:
            self._first.append((row.place, problem))
        cause = problem.partition(";")[0]  # without the remedy that follows it
        if cause not in self._counts and len(self._counts) >= _MOST_NAMED:
            cause = "other faults"
        self._counts[cause] += 1
        if self._counts[cause] <= _MOST_NAMED:
            self._places[cause].append(row.place)

    def refusal(self) -> str:
        (place, problem), *others = self._first
        if not others:
            return f"{place}: {problem}"
        places = _some([place for place, _ in others], self.total - 1)
        return f"{place}: {problem} ({self.total:,} bad rows in all; the next: {places})"

    def report(self, kept: int) -> str:
        causes = "; ".join(
            f"{cause} ({count:,}: {_some(self._places[cause], count)})"
            for cause, count in self._counts.items()
        )
        return f"skipped {self.total:,} of {self.total + kept:,} rows: {causes}"


def _some(places: list[str], total: int) -> str:
    return ", ".join(places) + (", …" if total > len(places) else "")
