"""A teacher's replies on disk, so that no text is paid for twice. The file holds no text."""

import hashlib
import json
from contextlib import suppress
from pathlib import Path

from pydantic import BaseModel, ValidationError

from glyphgate.errors import DataError
from glyphgate.files.output import blaming
from glyphgate.labelling.prompt import Labels

FORMAT_VERSION = 1


class _Versioned(BaseModel):
    format_version: int


class _Reply(_Versioned):
    request: str
    """A hash of the model's name, the instructions and the text."""
    labels: tuple[str, ...] | None


class Replies:
    def __init__(self, path: Path, model: str, instructions: str) -> None:
        self.path, self._asked = path, (model, instructions)
        self._known: dict[str, Labels] = {}
        self._append("")  # a folder that cannot be written must fail before anything is paid for
        for line in path.read_bytes().splitlines():
            with suppress(ValidationError):  # a line that a kill cut short
                if _Versioned.model_validate_json(line).format_version > FORMAT_VERSION:
                    raise DataError(f"{path}: written by a later release; upgrade glyphgate")
                reply = _Reply.model_validate_json(line)
                self._known[reply.request] = reply.labels

    def __contains__(self, text: str) -> bool:
        return self._request(text) in self._known

    def get(self, text: str) -> Labels:
        return self._known.get(self._request(text))

    def keep(self, text: str, labels: Labels) -> None:
        reply = _Reply(format_version=FORMAT_VERSION, request=self._request(text), labels=labels)
        self._known[reply.request] = labels
        self._append(f"\n{reply.model_dump_json()}")  # the break also ends a line that was cut

    def _append(self, content: str) -> None:
        with blaming(self.path), self.path.open("a", encoding="utf-8") as file:
            file.write(content)

    def _request(self, text: str) -> str:
        return hashlib.sha256(json.dumps([*self._asked, text]).encode()).hexdigest()[:32]
