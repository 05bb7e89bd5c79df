"""A folder of answers. Each part's footer says what made it, so the folder needs no other state."""

from collections import Counter
from collections.abc import Sequence
from concurrent.futures import ThreadPoolExecutor
from contextlib import suppress
from pathlib import PurePosixPath
from typing import Literal

from pydantic import BaseModel, ValidationError

from glyphgate.errors import DataError
from glyphgate.offline.parts import FOOTER_THREADS, Location, Part, is_data
from glyphgate.offline.writing import DRAFT
from glyphgate.pipeline.model import Model
from glyphgate.report.tally import Tally
from glyphgate.text.display import excerpt

FOOTER_KEY = "glyphgate"
_SUCCESS = "_SUCCESS"
_WAY_OUT = "name another --out folder, or empty this one"


class Record(BaseModel):
    format_version: Literal[1] = 1
    made_with: dict[str, str]
    """All that decides the answers, such as the model's version."""
    source: str
    """The `stamp` of the part that was read."""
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
    def __init__(self, location: Location, parts: Sequence[Part]) -> None:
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

    def resume(self, made_with: dict[str, str]) -> dict[str, Tally]:
        """The parts that are done, by name. One whose source has changed since is not."""
        location, listing = self._location, self._location.listing()
        names = list(filter(is_data, listing))
        with ThreadPoolExecutor(FOOTER_THREADS) as pool:
            records = dict(zip(names, pool.map(self._record, names), strict=True))
        for name, record in records.items():
            for key in made_with | record.made_with:
                if (then := record.made_with.get(key, "")) != (now := made_with.get(key, "")):
                    raise DataError(
                        f"{(location / name).shown}: was made with the {key} "
                        f'"{excerpt(then, 200)}", not "{excerpt(now, 200)}"; {_WAY_OUT}'
                    )
            if name not in self._parts:  # after a compaction, its rows would be there twice
                raise DataError(
                    f"{(location / name).shown}: the input has no such part; delete it, or name "
                    "another --out folder"
                )
        done = {
            name: record.tally
            for name, record in records.items()
            if record.source == self._parts[name].stamp
        }
        with location.blaming():
            for name in listing:
                if DRAFT.fullmatch(name) or (name == _SUCCESS and len(done) < len(self._parts)):
                    location.files.delete_file((location / name).path)
        return done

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
