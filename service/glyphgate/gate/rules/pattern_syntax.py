"""Rewrites a pattern as people write it into the RE2 that matches folded text."""

import re
from typing import NamedTuple

from glyphgate.gate.rules.folding import fold

_CHARACTER = r"""(?:
    \\u[dD][89abAB][0-9a-fA-F]{2}\\u[dD][c-fC-F][0-9a-fA-F]{2}
  | \\[xu]\{[0-9a-fA-F]{1,6}\} | \\x[0-9a-fA-F]{2} | \\u[0-9a-fA-F]{4} | \\U[0-9a-fA-F]{8}
  | \\. | .
)"""
_NAMED = r"\\[pP]\{[^}]*\} | \\[pP]. | \\[dDsSwW]"
_FLAGS = re.VERBOSE | re.DOTALL
_MEMBER = re.compile(rf"(\[:\^?[a-z]+:\] | {_NAMED}) | ({_CHARACTER}) (?:-({_CHARACTER}))?", _FLAGS)
_TOKEN = re.compile(
    rf"""\\Q(?P<quoted>.*?)(?:\\E|\Z)
      | (?P<opening>\[\^?) (?P<members>\]?(?:\[:\^?[a-z]+:\] | \\. | [^\]\\])*) (?P<closing>\]?)
      | {_NAMED} | \\r\\n | {_CHARACTER}""",
    _FLAGS,
)
_CONTROLS = {r"\t": "\t", r"\r": "\r", r"\f": "\f", r"\v": "\v", r"\r\n": "\n"}
_BOUNDARY_AT_HAN = re.compile(r"(?<!\\)\\b[\u4e00-\u9fff]|[\u4e00-\u9fff]\\b")
# Digits, and the letters of Latin, Greek, Cyrillic, kana, Han and Hangul. All of \pL would make
# each \w fifty times as large.
_WORD = (
    *((0x30, 0x39), (0x41, 0x5A), (0x5F, 0x5F), (0x61, 0x7A), (0xC0, 0xD6), (0xD8, 0xF6)),
    *((0xF8, 0x24F), (0x370, 0x52F), (0x1E00, 0x1FFF), (0x3041, 0x30FA), (0x3400, 0x9FFF)),
    *((0xAC00, 0xD7A3), (0x20000, 0x3FFFF)),
)
_WORD_MEMBERS = "".join(rf"\x{{{first:x}}}-\x{{{last:x}}}" for first, last in _WORD)
_OTHER_MEMBERS = "".join(
    rf"\x{{{before[1] + 1:x}}}-\x{{{after[0] - 1:x}}}"
    for before, after in zip(((0, -1), *_WORD), (*_WORD, (0x110000, 0)), strict=True)
)
_ASCII_WORD = (
    r"\w and \W take no Chinese character for a letter; for one, write \p{Han} or [\w\p{Han}], "
    r'or set "version: 2"; for ASCII alone, write [a-z0-9_]'
)
_ASCII_BOUNDARY = r"\b stands only beside a Latin letter or a digit; delete it beside Chinese"
_UNSEEN = "an invisible character never matches, since rules do not see those; delete it"


class Translation(NamedTuple):
    pattern: str
    hints: list[str]
    """What to write instead of the parts that will not do what they seem to."""


def translated(pattern: str, version: int) -> Translation:
    translator = _Translator(version)
    if _BOUNDARY_AT_HAN.search(pattern):
        translator.hints.add(_ASCII_BOUNDARY)
    return Translation(_TOKEN.sub(translator.token, pattern), sorted(translator.hints))


class _Translator:
    def __init__(self, version: int) -> None:
        self._is_first_version = version == 1
        self.hints: set[str] = set()

    def token(self, found: re.Match[str]) -> str:
        if found["quoted"] is not None:
            return _escaped(fold(found["quoted"], not self._is_first_version))
        if found["opening"]:
            members = _MEMBER.sub(self._member, found["members"])
            return found["opening"] + members + found["closing"]
        members = self._word_members(found[0])
        return f"[{members}]" if members else self._single(found[0])

    def _member(self, found: re.Match[str]) -> str:
        named, first, last = found.groups()
        if named:
            return self._word_members(named) or named
        return self._range(first, last) if last else self._single(first)

    def _word_members(self, token: str) -> str:
        """Version 1 keeps RE2's meaning, on which a stored 微信\\w{6,} relies."""
        if token not in (r"\w", r"\W"):
            return ""
        if self._is_first_version:
            self.hints.add(_ASCII_WORD)
            return ""
        return _WORD_MEMBERS if token == r"\w" else _OTHER_MEMBERS

    def _single(self, token: str) -> str:
        if not (character := _meant(token)):
            return token
        folded = fold(character, not self._is_first_version)
        if not folded and token.isascii():
            self.hints.add(_UNSEEN)
            return _escaped(character)
        return _escaped(folded)

    def _range(self, *tokens: str) -> str:
        """Ａ-Ｚ becomes a-z. A range whose ends do not move together, as 一-龥, stays."""
        ends = [_meant(token) or token[-1] for token in tokens]
        if any(token[0] == "\\" and token[-1].isalnum() and not _meant(token) for token in tokens):
            first, last = (_escaped(_meant(token)) or token for token in tokens)
            return f"{first}-{last}"
        low, high = map(fold, ends)
        are_typed = not "".join(tokens).isascii()
        if low and high and low <= high:
            moves_whole = ord(high) - ord(low) == ord(ends[1]) - ord(ends[0])
            if not ends[1].isascii() and (moves_whole or (are_typed and high != ends[1])):
                ends = [low, high]
        return "-".join(map(_escaped, ends))


def _meant(token: str) -> str:
    """The character that a token spells, or "" for plain ASCII and RE2's own syntax."""
    if not token.isascii():
        return token[-1] if len(token) <= 2 else ""
    if len(token) > 2 and token[1] in "xuU":
        points = [int(digits, 16) for digits in re.findall("[0-9a-fA-F]+", token)]
        if len(points) == 2:
            return chr(0x10000 + ((points[0] & 0x3FF) << 10 | points[1] & 0x3FF))
        return chr(points[0]) if points[0] < 0x110000 else ""
    return _CONTROLS.get(token, "")


def _escaped(text: str) -> str:
    return "".join(rf"\x{{{ord(character):x}}}" for character in text)
