"""A folder of answers. Each part's footer says what made it, so the folder needs no other state."""

import operator
from collections import Counter
from collections.abc import Iterator, Sequence
from concurrent.futures import ThreadPoolExecutor
from contextlib import suppress
from dataclasses import replace
from pathlib import PurePosixPath
from typing import Literal

import pyarrow as pa
from pydantic import BaseModel, ValidationError

from glyphgate.errors import DataError
from glyphgate.files.table import listed, warn
from glyphgate.offline.parts import FOOTER_THREADS, Location, Part, is_data
from glyphgate.offline.texts import joined_texts
from glyphgate.offline.writing import DRAFT
from glyphgate.pipeline.model import Model
from glyphgate.report.tally import Tally
from glyphgate.text.display import excerpt

FOOTER_KEY = "glyphgate"
_SUCCESS = "_SUCCESS"
_WAY_OUT = "name another --out folder, or empty this one"


class Record(BaseModel):
    format_version: Literal[1, 2] = 2
    made_with: dict[str, str]
    """All that decides the answers, such as the model's version."""
    source: str
    """The `stamp` of the part that was read."""
    address: str = ""
    """Where that part lay. Version 1 has neither this nor `digest`."""
    digest: str = ""
    tally: Tally


def answer_settings(model: Model, aggregation: str) -> dict[str, str]:
    """The device is not among them, so that a job may move to another machine."""
    settings = model.settings
    threshold = f" {settings.attention_threshold}" if settings.gate == "attention" else ""
    return {
        "model": model.bundle.version,
        "rules": model.rules.version,
        "corrections": model.corrections.version if model.corrections else "",
        "aggregation": aggregation or model.bundle.manifest.windows.aggregation,
        "gate": settings.gate + threshold,
        "expert": "on" if model.expert else "off",
        "early exit": "on" if settings.early_exit else "off",
    }


class Folder:
    def __init__(
        self, location: Location, sources: Sequence[Location], parts: Sequence[Part]
    ) -> None:
        self._sources = tuple(f"{source.address}/" for source in sources)
        self._location, self._parts = location, {part.name: part for part in parts}
        if location.info().is_file:
            raise DataError(f"{location.shown}: is a file; name a folder to write")
        if len(self._parts) < len(parts):
            [(name, _)] = Counter(part.name for part in parts).most_common(1)
            raise DataError(f'two of the inputs would both be written as "{excerpt(name, 80)}"')
        if hidden := next((name for name in self._parts if not is_data(name)), ""):
            raise DataError(
                f'an input would be written as "{excerpt(hidden, 80)}", which readers pass over; '
                "rename it so that it starts with no dot or underscore"
            )
        self._listing = location.listing()
        names = list(filter(is_data, self._listing))
        with ThreadPoolExecutor(FOOTER_THREADS) as pool:
            self._records = dict(zip(names, pool.map(self._record, names), strict=True))

    def column_names(self, columns: Sequence[str], free: list[str]) -> list[str]:
        """Parts of version 1 may have a number on every name, and a folder needs one schema."""
        for record in self._records.values():
            names = record.made_with.get("columns", "").split(", ")
            plain = [name.rstrip("0123456789").removesuffix("_") for name in names]
            if record.format_version == 1 and plain == list(columns) != names:
                return names
        return free

    def resume(self, made_with: dict[str, str]) -> dict[str, Tally]:
        """The parts that are done, by name. One whose source has changed since is not."""
        location, records = self._location, self._records
        for name, record in records.items():
            for key in made_with | record.made_with:
                if (then := record.made_with.get(key, "")) != (now := made_with.get(key, "")):
                    raise DataError(
                        f"{(location / name).shown}: was made with the {key} "
                        f'"{excerpt(then, 200)}", not "{excerpt(now, 200)}"; {_WAY_OUT}'
                    )
        with ThreadPoolExecutor(FOOTER_THREADS) as pool:
            found = zip(records, pool.map(self._is_done, records, records.values()), strict=True)
            done = {name: records[name].tally for name, is_done in found if is_done}
        if changed := [name for name in records if name not in done]:
            warn(f"{location.shown}: parts whose input has changed are redone: {listed(changed)}")
        with location.blaming():
            for name in self._listing:
                if DRAFT.fullmatch(name) or (name == _SUCCESS and len(done) < len(self._parts)):
                    location.files.delete_file((location / name).path)
        return done

    def _is_done(self, name: str, record: Record) -> bool:
        """Refuses answers that are not for this input, since nothing else may hold them."""
        answers = self._location / name
        if part := self._parts.get(name):
            is_same_place = record.address == part.location.address
            if record.format_version == 1:
                if _same_texts(part, answers):
                    return record.source == part.stamp
            # Only an object store's times are its own. A file keeps its time in a copy.
            elif is_same_place and record.source == part.stamp and part.location.is_object:
                return True
            elif (is_done := record.digest == part.digest()) or is_same_place:
                return is_done
        elif not record.address or record.address.startswith(self._sources):
            raise DataError(  # after a compaction, its rows would be there twice
                f"{answers.shown}: the input has no such part; name another --out folder or, if "
                "its rows are now in other parts, delete it"
            )
        raise DataError(
            f"{answers.shown}: holds the answers for {record.address or 'other texts'}, which is "
            "not this input; name another --out folder, outside this one"
        )

    def check_unclaimed(self, part: Part) -> None:
        target = self._location / part.name
        if part.name not in self._records and target.info().is_file:
            raise DataError(
                f"{target.shown}: another command has written it meanwhile; give each its own "
                "--out folder"
            )

    def target(self, part: Part) -> Location:
        target = self._location / part.name
        if target.files.type_name != "s3":  # which has no folders
            with target.blaming():
                target.files.create_dir(str(PurePosixPath(target.path).parent))
        return target

    def finish(self) -> None:
        marker = self._location / _SUCCESS
        with marker.blaming():
            marker.files.open_output_stream(marker.path).close()

    def _record(self, name: str) -> Record:
        location = self._location / name
        with suppress(ValidationError), location.parquet() as file:
            footer = file.metadata.metadata or {}
            return Record.model_validate_json(footer.get(FOOTER_KEY.encode(), b""))
        raise DataError(f"{location.shown}: is not a part that this command wrote; {_WAY_OUT}")


def _same_texts(part: Part, answers: Location) -> bool:
    def texts(one: Part) -> Iterator[bytes | None]:
        for batch in one.batches():
            yield from joined_texts(batch, part.text_columns).cast(pa.large_binary()).to_pylist()

    with answers.parquet() as file:
        is_alike = file.schema_arrow.names[: len(part.schema)] == part.schema.names
        if not is_alike or file.metadata.num_rows != part.rows:
            return False
    return all(map(operator.eq, texts(part), texts(replace(part, location=answers))))
