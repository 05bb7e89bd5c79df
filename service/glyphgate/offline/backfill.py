"""Parquet in, Parquet out: every column as it was, then the answers."""

from collections import Counter
from collections.abc import Callable, Iterator, Sequence
from concurrent.futures import Future, ThreadPoolExecutor
from contextlib import closing
from itertools import groupby
from pathlib import Path, PurePosixPath

import pyarrow as pa

from glyphgate.batching.offload import ahead
from glyphgate.classifier import Classifier
from glyphgate.engine.engine import MAX_BATCH_SIZE
from glyphgate.errors import DataError
from glyphgate.files import FileOptions
from glyphgate.files.output import check_target
from glyphgate.offline.parts import Location, Part, find_parts
from glyphgate.offline.repeats import Repeats
from glyphgate.offline.resume import FOOTER_KEY, Folder, Record, answer_settings
from glyphgate.offline.texts import joined_texts
from glyphgate.offline.writing import conformed, open_parquet, with_partitions
from glyphgate.pipeline.arrow import answer_schema
from glyphgate.pipeline.columns import free_names
from glyphgate.report.tally import Tally
from glyphgate.report.terminal import console, progress_bar
from glyphgate.settings import Settings

_COUNTED = "predicted_labels", "needs_review", "error"
_BATCHES_AHEAD = 2  # so the model works while a batch is written and the next part is opened
_Read = tuple[Part, pa.RecordBatch]
_Answered = Iterator[tuple[_Read, pa.RecordBatch]]


class Backfill:
    def __init__(
        self,
        sources: Sequence[str],
        options: FileOptions,
        out: str,
        is_folder: bool,
        columns: Sequence[str],
    ) -> None:
        """Refuses what cannot work, before a model is loaded."""
        self.out, self._columns, self._parts = Location.of(out), list(columns), list[Part]()
        for source in (places := list(map(Location.of, sources))):
            if source.holds(self.out) or self.out.holds(source):
                raise DataError(
                    f"{self.out.shown}: is also the input, or holds it, or lies in it; name "
                    "another place to write"
                )
            prefix = f"{PurePosixPath(source.path).name}/" if len(sources) > 1 else ""
            self._parts += find_parts(source, options, prefix)
        taken = {name for part in self._parts for name in (*part.schema.names, *part.partition)}
        self._folder = Folder(self.out, places, self._parts) if is_folder else None
        names = free_names(columns, taken)
        if self._folder:
            names = self._folder.column_names(columns, names)
        else:
            if self.out.is_local:
                check_target(Path(self.out.path))
            self._schema = with_partitions(self._parts)
        self._added = list(map(pa.Field.with_name, answer_schema(columns), names))

    def run(self, model: Path | None, settings: Settings, aggregation: str) -> Tally:
        """The tally is of all the parts, also those of earlier runs."""
        # A ceiling that starts at its highest gives a resumed run the batches of an unbroken one.
        steady = settings.model_copy(update={"batch_size": MAX_BATCH_SIZE["cpu"]})
        with Classifier.open(model, steady) as classifier:
            return self._run(classifier, aggregation)

    def _run(self, classifier: Classifier, aggregation: str) -> Tally:
        classifier.reader.any_label(aggregation)
        made_with = answer_settings(classifier, aggregation) | {
            "text column": ", ".join(sorted({",".join(one.text_columns) for one in self._parts})),
            "columns": ", ".join(own.name for own in self._added),
        }
        done = self._folder.resume(made_with) if self._folder else {}
        parts, messages = [one for one in self._parts if one.name not in done], console(stderr=True)
        if done:
            messages.print(f"{len(done):,} of {len(self._parts):,} parts are done already")
        columns, pool = [*self._columns, *_COUNTED], ThreadPoolExecutor(_BATCHES_AHEAD)
        repeats = Repeats(
            pool, lambda texts: classifier.classify_arrow(texts, columns, aggregation)
        )

        def start(read: _Read) -> Future[pa.RecordBatch]:
            part, batch = read
            return repeats.start(part.name, joined_texts(batch, part.text_columns))

        batches = ((part, batch) for part in parts for batch in part.batches())
        with (
            progress_bar("Classifying", sum(part.rows for part in parts), messages) as advance,
            closing(ahead(start, batches, _BATCHES_AHEAD)) as answered,
        ):
            try:
                if not self._folder:
                    return self._write_file(answered, advance)
                total = sum(done.values(), Tally())
                for part, own in groupby(answered, lambda found: found[0][0]):
                    total += self._write_part(self._folder, part, own, made_with, advance)
            finally:
                pool.shutdown(wait=False)
        self._folder.finish()
        return total

    def _write_part(
        self,
        folder: Folder,
        part: Part,
        answered: _Answered,
        made_with: dict[str, str],
        advance: Callable[[int], None],
    ) -> Tally:
        tally, digest = Tally(), part.digest()
        with open_parquet(folder.target(part), [*part.schema, *self._added], part) as writer:
            for (_, batch), answers in answered:
                writer.write(batch.columns + answers.select(self._columns).columns)
                tally += _tally(answers)
                advance(len(batch))
            folder.check_unclaimed(part)
            record = Record(
                made_with=made_with,
                source=part.stamp,
                address=part.location.address,
                digest=digest,
                tally=tally,
            )
            writer.add_to_footer(FOOTER_KEY, record.model_dump_json())
        return tally

    def _write_file(self, answered: _Answered, advance: Callable[[int], None]) -> Tally:
        tally, parts, schema = Tally(), self._parts, self._schema
        like = parts[0] if all(part.schema == parts[0].schema for part in parts) else None
        with open_parquet(self.out, [*schema, *self._added], like) as writer:
            for (part, batch), answers in answered:
                writer.write(conformed(batch, part, schema) + answers.select(self._columns).columns)
                tally += _tally(answers)
                advance(len(batch))
        return tally


def _tally(answers: pa.RecordBatch) -> Tally:
    labels, review, errors = answers.select(_COUNTED).columns
    failed, counts = len(errors) - errors.null_count, labels.flatten().value_counts().to_pylist()
    by_label = Counter({one["values"]: one["counts"] for one in counts})
    return Tally(errors.null_count, review.true_count - failed, failed, by_label)
