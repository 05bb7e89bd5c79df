"""One run of `classify`: rows in, answers out in the same order, a chunk at a time."""

import re
import sys
from collections import Counter
from collections.abc import Callable, Iterator, Sequence
from contextlib import AbstractContextManager, ExitStack, nullcontext
from pathlib import Path

import grpc

from glyphgate.errors import DataError, GlyphgateError, InvalidInput
from glyphgate.files import STANDARD_INPUT, FileOptions, Row, Table, open_table
from glyphgate.files.faults import Faults, text_problem
from glyphgate.files.table import MOST_ROWS, chunks
from glyphgate.report.answers import Answer, Failure, Prediction, answer_fields, answer_line
from glyphgate.report.spreadsheet import check_spreadsheet, open_spreadsheet
from glyphgate.report.terminal import console, print_json, progress_bar
from glyphgate.text.display import visible
from glyphgate_client import ClientError

Ask = Callable[[list[str]], Sequence[Prediction | GlyphgateError | ClientError]]
"""The `classify_many` of a classifier or of a client."""
_SURROGATE = re.compile(r"[\ud800-\udfff]")


class Job:
    def __init__(self, source: list[str] | Path, options: FileOptions, out: Path | None) -> None:
        """Reads a file through once, so that its faults show before the model spends time."""
        self._source, self._options, self._out = source, options, out
        self._screen, self._messages = console(), console(stderr=True)
        self._is_file = isinstance(source, Path) and source != STANDARD_INPUT
        self._name = f"{source}: " if self._is_file else ""
        self._total: int | None = None
        self._columns: list[str] = []
        if out:
            check_spreadsheet(out, [source] if isinstance(source, Path) else [])
        if isinstance(source, Path) and self._is_file and not source.is_fifo():
            with self._open() as table:
                self._total, self._columns = sum(1 for _ in table.rows), table.columns
            if not self._total:
                raise DataError(f"{source}: has no rows of data")

    def run(self, ask: Ask, as_json: bool) -> int:
        """How many rows got no answer."""
        typed = self._source == STANDARD_INPUT and sys.stdin.isatty()
        if typed:
            self._say("Type one text a line; end with Ctrl-D.")
        prints = as_json or not self._out
        shows_bar = self._is_file and not (prints and self._screen.is_terminal)
        tally: Counter[str] = Counter()
        skipped = Faults()
        with self._open() as table, ExitStack() as stack:
            for warning in table.warnings:
                self._say(f"warning: {warning}")
            columns, write = self._columns or table.columns, None
            if self._out:
                write = stack.enter_context(open_spreadsheet(self._out, columns, table.delimiter))
            bar = progress_bar("Classifying", self._total, self._messages, shows_bar)
            advance = stack.enter_context(bar)
            for rows in chunks(self._kept(table, skipped), 1 if typed else MOST_ROWS):
                for row, answer in zip(rows, _answers(rows, ask), strict=True):
                    self._note(row, answer, tally)
                    if write:
                        write(row, answer)
                    if as_json:
                        print_json({"place": row.place, **answer_fields(answer)})
                    elif prints and not isinstance(answer, Failure):
                        self._screen.print(answer_line(answer, row.text), soft_wrap=True)
                advance(len(rows))
            if skipped.total and not tally:
                raise DataError(f"{self._name}{skipped.refusal()}")
            if self._out and not tally["answered"]:
                raise DataError(f"{self._out}: not written, since no row got an answer")
        if skipped.total:
            self._say(f"warning: {self._name}{skipped.report(tally['answered'] + tally['failed'])}")
        if self._out or (self._is_file and tally["failed"]):
            self._say(
                f"{tally['answered']:,} answered, {tally['review']:,} of them for review; "
                f"{tally['failed']:,} failed" + (f". Wrote {self._out}" if self._out else "")
            )
        return tally["failed"]

    def _open(self) -> AbstractContextManager[Table]:
        if isinstance(self._source, Path):
            return open_table(self._source, self._options)
        rows = (Row(f"text {at}", [text], text) for at, text in enumerate(self._source, 1))
        return nullcontext(Table(["text"], rows))

    def _kept(self, table: Table, skipped: Faults) -> Iterator[Row]:
        for row in table.rows:
            if self._options.skip_bad_rows and (problem := text_problem(row)):
                skipped.add(row, problem)
            else:
                yield row

    def _note(self, row: Row, answer: Answer, tally: Counter[str]) -> None:
        if isinstance(answer, Failure):
            tally["failed"] += 1
            self._say(f"error: {self._name}{row.place}: {answer.message}")
        else:
            tally.update(answered=1, review=answer.needs_review)

    def _say(self, message: str) -> None:
        self._messages.print(visible(message), soft_wrap=True)


def _answers(rows: Sequence[Row], ask: Ask) -> Iterator[Answer]:
    # The model reads half a surrogate pair as U+FFFD, and gRPC cannot carry it.
    outcomes = iter(ask([_SURROGATE.sub("\ufffd", row.text) for row in rows if not row.problem]))
    for row in rows:
        found = InvalidInput(row.problem) if row.problem else next(outcomes)
        if isinstance(found, GlyphgateError | ClientError):
            code = found.code if isinstance(found, ClientError) else grpc.StatusCode[found.status]
            yield Failure(code.value[0], str(found))
        else:
            yield found
