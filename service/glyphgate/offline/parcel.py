"""A model with its rules and settings in a form that pickles, for Spark's and Ray's workers."""

import tempfile
from collections.abc import Iterator, Sequence
from contextlib import contextmanager
from pathlib import Path
from typing import TypeVar

import pyarrow as pa

from glyphgate.bundle.loading import EXAMPLE_BUNDLE, Bundle
from glyphgate.classifier import Classifier
from glyphgate.errors import DataError
from glyphgate.files import FileOptions
from glyphgate.files.columns import ColumnFinder
from glyphgate.gate.rules.rule_set import RuleSet
from glyphgate.offline.texts import find_texts, joined_texts
from glyphgate.pipeline.arrow import answer_schema
from glyphgate.pipeline.columns import checked_columns, free_names, usual_columns
from glyphgate.pipeline.model import load_corrections, load_rules
from glyphgate.pipeline.reader import parse_aggregation
from glyphgate.settings import Settings

Rows = TypeVar("Rows", pa.RecordBatch, pa.Table)


class Parcel:
    def __init__(
        self,
        model: Path | str | None,
        settings: Settings | None,
        text_column: str | Sequence[str] | None,
        columns: Sequence[str] | None,
        aggregation: str,
    ) -> None:
        """Reads the files where the job is written, so that most faults show before it starts."""
        bundle, self._settings = Bundle.open(model or EXAMPLE_BUNDLE), settings or Settings()
        parse_aggregation(aggregation or "mean", bundle.manifest.task)
        if not (text_column is None or isinstance(text_column, str)):
            text_column = ",".join(text_column)
        self._reading = FileOptions(text_column).like(bundle.manifest)
        self._aggregation = aggregation
        usual = usual_columns(bundle.manifest.level_separator)
        self._columns = checked_columns(usual if columns is None else columns)
        self._rules = load_rules(bundle, self._settings).rules
        self._files = _contents(bundle.folder, "bundle")
        if load_corrections(bundle, self._settings) and (path := self._settings.corrections):
            self._files |= _contents(path, f"corrections/{path.name}")

    def open(self, threads: int, gpu: int | None) -> Classifier:
        """On what the engine gave the worker, unless the settings say otherwise."""
        given = self._settings.model_dump(exclude_defaults=True)
        device = {"device": "cpu"} if gpu is None else {"device": "cuda", "device_id": gpu}
        with tempfile.TemporaryDirectory() as folder:  # a loaded model needs its files no longer
            for name, content in self._files.items():
                Path(folder, name).parent.mkdir(parents=True, exist_ok=True)
                Path(folder, name).write_bytes(content)
            if path := self._settings.corrections:
                given["corrections"] = Path(folder, "corrections", path.name)
            settings = Settings.model_validate({"threads": threads, **device, **given})
            return Classifier.open(Path(folder, "bundle"), settings, RuleSet(self._rules))

    def added(self, names: Sequence[str]) -> list[pa.Field]:
        """The columns that a table with these names gets."""
        finder = ColumnFinder(self._reading, labelled=False)
        with _as_argument():
            finder.look_over(names, [names])  # no row is at hand, so each column counts as filled
            finder.find(names)
        pairs = zip(answer_schema(self._columns), free_names(self._columns, names), strict=True)
        return [own.with_name(name) for own, name in pairs]

    def label(self, classifier: Classifier, rows: Rows) -> Rows:
        added = self.added(rows.schema.names)
        with _as_argument():
            names = find_texts(rows.schema, ColumnFinder(self._reading, labelled=False))
        texts = joined_texts(rows, names)
        answers = classifier.classify_arrow(texts, self._columns, self._aggregation)
        for own, column in zip(added, answers.columns, strict=True):
            rows = rows.append_column(own, column)
        return rows


@contextmanager
def _as_argument() -> Iterator[None]:
    """A message names the flag, where a job has an argument."""
    try:
        yield
    except DataError as error:
        raise DataError(str(error).replace("--text-column", "text_column")) from error


def _contents(path: Path, name: str) -> dict[str, bytes]:
    """Of a file or a folder. Hidden files, such as a repository's, are left out."""
    if not path.is_dir():
        return {name: path.read_bytes()}
    inner = [entry for entry in path.iterdir() if entry.exists() and entry.name[0] != "."]
    return dict(item for one in inner for item in _contents(one, f"{name}/{one.name}").items())
