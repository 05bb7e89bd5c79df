"""One run of `classify`: rows in, answers out in the same order, a chunk at a time."""

import re
import sys
from collections.abc import Callable, Iterator, Sequence
from contextlib import AbstractContextManager, ExitStack, nullcontext
from pathlib import Path
from typing import TYPE_CHECKING, TypeAlias

import grpc

from glyphgate.errors import DataError, GlyphgateError, InvalidInput
from glyphgate.files import STANDARD_INPUT, FileOptions, Row, Table, open_table
from glyphgate.files.faults import Faults, text_problem
from glyphgate.files.table import MOST_ROWS, chunks
from glyphgate.prediction import Prediction
from glyphgate.report.answers import Answer, Failure, answer_fields, answer_line
from glyphgate.report.spreadsheet import AddRow, check_spreadsheet, joined_columns, open_spreadsheet
from glyphgate.report.tally import Tally
from glyphgate.report.terminal import console, print_json, progress_bar
from glyphgate.text.display import visible
from glyphgate_client import ClientError

if TYPE_CHECKING:
    from glyphgate.offline.parts import Dataset

ClassifyMany = Callable[[list[str]], Sequence[Prediction | GlyphgateError | ClientError]]
"""The `classify_many` of a classifier or of a client."""
_SURROGATE = re.compile(r"[\ud800-\udfff]")
Source: TypeAlias = "Path | Dataset | list[str]"
"""A file, a folder of Parquet parts, or the texts of the command line."""


class ClassifyRun:
    def __init__(
        self,
        sources: Sequence[Source],
        options: FileOptions,
        out: Path | None,
        added: Sequence[str],
    ) -> None:
        """Reads files through once, so that their faults show before the model spends time."""
        self._sources, self._options, self._out, self._added = sources, options, out, added
        self._screen, self._messages = console(), console(stderr=True)
        self._files = [
            one for one in sources if not isinstance(one, list) and one != STANDARD_INPUT
        ]
        self._columns: list[str] = []
        self._tally = Tally()
        if out:
            check_spreadsheet(out, [one for one in self._files if isinstance(one, Path)])
        stored = [one for one in self._files if not (isinstance(one, Path) and one.is_fifo())]
        counts = list(map(self._count_rows, stored))
        self._total = sum(counts) if len(counts) == len(sources) else None
        if out:
            check_spreadsheet(out, [], self._total)

    def run(self, ask: ClassifyMany, as_json: bool) -> Tally:
        tally, prints = self._tally, as_json or not self._out
        shows_bar = bool(self._files) and not (prints and self._screen.is_terminal)
        with ExitStack() as stack:
            bar = progress_bar("Classifying", self._total, self._messages, shows_bar)
            advance = stack.enter_context(bar)
            write: AddRow | None = None
            for source in self._sources:
                with self._open(source) as table:
                    if self._out and not write:
                        columns = joined_columns(self._columns, table.columns)
                        sheet = open_spreadsheet(self._out, columns, self._added, table.delimiter)
                        write = stack.enter_context(sheet)
                    for row, answer in self._answered(source, table, ask, advance):
                        if write:
                            write(table.columns, row, answer)
                        if as_json:
                            print_json({"place": row.place, **answer_fields(answer)})
                        elif prints and not isinstance(answer, Failure):
                            self._screen.print(answer_line(answer, row.text), soft_wrap=True)
            if self._out and not tally.answered:
                raise DataError(f"{self._out}: not written, since no row got an answer")
        if self._out or (self._files and tally.failed):
            tally.report(self._out)
        return tally

    def _count_rows(self, source: Source) -> int:
        with self._open(source) as table:
            if not (count := sum(1 for _ in table.rows)):
                raise DataError(f"{source}: has no rows of data")
            self._columns = joined_columns(self._columns, table.columns)
        return count

    def _open(self, source: Source) -> AbstractContextManager[Table]:
        if isinstance(source, Path):
            return open_table(source, self._options)
        if not isinstance(source, list):
            return nullcontext(source.table())
        rows = (Row(f"text {at}", [text], text) for at, text in enumerate(source, 1))
        return nullcontext(Table(["text"], rows))

    def _answered(
        self, source: Source, table: Table, ask: ClassifyMany, advance: Callable[[int], None]
    ) -> Iterator[tuple[Row, Answer]]:
        """Also counts the answers, and reports the rows that get none."""
        name, skipped, kept = f"{source}: " if source in self._files else "", Faults(), 0
        if typed := source == STANDARD_INPUT and sys.stdin.isatty():
            self._say("Type one text a line; end with Ctrl-D.")
        for warning in table.warnings:
            self._say(f"warning: {warning}")
        for rows in chunks(self._kept(table, skipped), 1 if typed else MOST_ROWS):
            for row, answer in zip(rows, _answers(rows, ask), strict=True):
                if isinstance(answer, Failure):
                    self._tally.failed += 1
                    self._say(f"error: {name}{row.place}: {answer.message}")
                else:
                    self._tally.answered += 1
                    self._tally.review += answer.needs_review
                    self._tally.labels.update(answer.labels)
                if len(self._sources) > 1:
                    row.place = f"{name}{row.place}"
                yield row, answer
            kept += len(rows)
            advance(len(rows))
        if skipped.total and self._tally == Tally() and source is self._sources[-1]:
            raise DataError(f"{name}{skipped.refusal()}")
        if skipped.total:
            self._say(f"warning: {name}{skipped.report(kept)}")

    def _kept(self, table: Table, skipped: Faults) -> Iterator[Row]:
        for row in table.rows:
            if self._options.skip_bad_rows and (problem := text_problem(row)):
                skipped.add(row, problem)
            else:
                yield row

    def _say(self, message: str) -> None:
        self._messages.print(visible(message), soft_wrap=True)


def _answers(rows: Sequence[Row], ask: ClassifyMany) -> Iterator[Answer]:
    # The model reads half a surrogate pair as U+FFFD, and gRPC cannot carry it.
    outcomes = iter(ask([_SURROGATE.sub("\ufffd", row.text) for row in rows if not row.problem]))
    for row in rows:
        found = InvalidInput(row.problem) if row.problem else next(outcomes)
        if isinstance(found, GlyphgateError | ClientError):
            code = found.code if isinstance(found, ClientError) else grpc.StatusCode[found.status]
            yield Failure(code.value[0], str(found))
        else:
            yield found
