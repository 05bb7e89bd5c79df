"""The items of a JSON file, one at a time: each line's, or those of one array of any size."""

import json
import re
from collections.abc import Iterator
from itertools import chain, count

from glyphgate.errors import DataError
from glyphgate.files.encoding import LONGEST_LINE, too_long
from glyphgate.files.table import Unreadable
from glyphgate.text.display import excerpt

_SPACE = re.compile(r"[ \t\r\n]*")
_LONGEST_TOKEN = 32  # nearer than this to the buffer's end, a number or a word may be cut in two


def _without_repeats(pairs: list[tuple[str, object]]) -> dict[str, object]:
    fields: dict[str, object] = {}
    for key, value in pairs:
        if fields.setdefault(key, value) is not value and fields[key] != value:
            raise ValueError(f'the key "{excerpt(key)}" has two values')
    return fields


_DECODER = json.JSONDecoder(object_pairs_hook=_without_repeats, strict=False)


def json_items(lines: Iterator[str]) -> Iterator[tuple[str, object]]:
    """Each with its place. An overlong line comes in pieces, since it may be a whole array."""
    is_first = True
    for number, line in enumerate(lines, 1):
        if is_first and (line.strip() == "{" or line.lstrip().startswith("[")):
            items = _Document(chain([line], lines), number).items()
            yield from zip(map("item {}".format, count(1)), items, strict=False)
        elif len(line) >= LONGEST_LINE:
            raise too_long(f"line {number}")
        elif line.strip():
            is_first = False
            yield f"line {number}", _parse(line)


def _parse(line: str) -> object:
    try:
        return _DECODER.decode(line.rstrip())
    except json.JSONDecodeError as error:
        cause = f"not valid JSON at column {error.colno}: {error.msg.removesuffix(' at')}"
    except (ValueError, RecursionError) as error:
        cause = f"not usable JSON: {error}"
    return Unreadable(line.strip(), cause)


class _Document:
    def __init__(self, pieces: Iterator[str], line: int) -> None:
        self._pieces, self._text, self._at = pieces, "", 0
        self._line, self._column = line, 1  # where `_text` starts

    def items(self) -> Iterator[object]:
        if not self._take("["):
            yield self._value()
        elif not self._take("]"):
            yield self._value()
            while not self._take("]"):
                if not self._take(","):
                    raise self._invalid("Expecting ',' delimiter", self._at)
                yield self._value()
        if self._peek():
            raise self._invalid("Extra data", self._at)

    def _peek(self) -> str:
        while True:
            space = _SPACE.match(self._text, self._at)
            assert space
            if space.end() < len(self._text) or not self._extend():
                self._at = space.end()
                return self._text[self._at : self._at + 1]

    def _take(self, mark: str) -> bool:
        is_next = self._peek() == mark
        self._at += is_next
        return is_next

    def _value(self) -> object:
        self._peek()
        while True:
            near_end = len(self._text) - _LONGEST_TOKEN
            try:
                value, end = _DECODER.raw_decode(self._text, self._at)
            except json.JSONDecodeError as error:
                may_go_on = error.pos > near_end or error.msg.startswith("Unterminated")
                if not (may_go_on and self._extend()):
                    raise self._invalid(error.msg.removesuffix(" at"), error.pos) from error
            except (ValueError, RecursionError) as error:
                raise DataError(f"not usable JSON at {self._place(self._at)}: {error}") from error
            else:
                if end < near_end or not self._extend():
                    self._at = end
                    return value

    def _extend(self) -> bool:
        """Drops what has been parsed, and at least doubles the rest. False at the file's end."""
        rest, more, size = self._text[self._at :], [], 0
        if len(rest) >= LONGEST_LINE:
            raise too_long(f"the item at {self._place(self._at)}")
        while size <= max(len(rest), 1 << 16) and (piece := next(self._pieces, "")):
            more.append(piece)
            size += len(piece)
        if more:
            self._line, self._column = self._position(self._at)
            self._text, self._at = "".join([rest, *more]), 0
        return bool(more)

    def _position(self, at: int) -> tuple[int, int]:
        breaks = self._text.count("\n", 0, at)
        column = at - self._text.rfind("\n", 0, at) if breaks else self._column + at
        return self._line + breaks, column

    def _place(self, at: int) -> str:
        return "line {}, column {}".format(*self._position(at))

    def _invalid(self, cause: str, at: int) -> DataError:
        place = self._place(min(at, len(self._text.rstrip())))
        return DataError(
            f"not valid JSON at {place}: {cause}; write one array of objects, or one object a line"
        )
