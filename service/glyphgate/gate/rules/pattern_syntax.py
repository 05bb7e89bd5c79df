"""Rewrites a pattern as people write it into the RE2 that matches folded text."""

import re
from collections.abc import Iterator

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
_WORD_CLASSES = {r"\w": _WORD_MEMBERS, r"\W": _OTHER_MEMBERS}
_ASCII_WORDS = {r"\w": "[:word:]", r"\W": "[:^word:]"}
_ASCII_BOUNDARY = r"\b stands only beside a Latin letter or a digit; delete it beside Chinese"
_UNSEEN = "an invisible character never matches, since rules do not see those; delete it"


def translated(pattern: str, simplified: bool, numerals: bool = False) -> str:
    def single(token: str) -> str:
        character = _meant(token)
        folded = fold(character, simplified, numerals, numerals) or (
            character if token.isascii() else ""
        )
        return _escaped(folded) if character else token

    def member(found: re.Match[str]) -> str:
        named, first, last = found.groups()
        if named:
            return _WORD_CLASSES.get(named, named)
        return _range(first, last) if last else single(first)

    def token(found: re.Match[str]) -> str:
        if found["quoted"] is not None:
            return _escaped(fold(found["quoted"], simplified, numerals, numerals))
        if found["opening"]:
            return found["opening"] + _MEMBER.sub(member, found["members"]) + found["closing"]
        return f"[{_WORD_CLASSES[found[0]]}]" if found[0] in _WORD_CLASSES else single(found[0])

    return _TOKEN.sub(token, pattern)


def hints(pattern: str) -> Iterator[str]:
    """What to write instead of the parts that will not do what they seem to."""
    if _BOUNDARY_AT_HAN.search(pattern):
        yield _ASCII_BOUNDARY
    escapes = (one for _, one, last in _MEMBER.findall(pattern) if one.isascii() and not last)
    if any(_meant(one) and not fold(_meant(one)) for one in escapes):
        yield _UNSEEN


def with_ascii_words(pattern: str) -> str:
    """Spells \\w and \\W as the classes that hold no Chinese character."""

    def token(found: re.Match[str]) -> str:
        if found["opening"]:
            return re.sub(r"\\.", lambda one: _ASCII_WORDS.get(one[0], one[0]), found[0])
        return f"[{_ASCII_WORDS[found[0]]}]" if found[0] in _ASCII_WORDS else found[0]

    return _TOKEN.sub(token, pattern)


def _range(*tokens: str) -> str:
    """Ａ-Ｚ becomes a-z. A range whose ends do not move together, as 一-龥, stays."""
    if any(token[0] == "\\" and token[-1].isalnum() and not _meant(token) for token in tokens):
        return "-".join(_escaped(_meant(token)) or token for token in tokens)
    ends = [_meant(token) or token[-1] for token in tokens]
    low, high = map(fold, ends)
    if low and high and low <= high and not ends[1].isascii():
        moves_whole = ord(high) - ord(low) == ord(ends[1]) - ord(ends[0])
        if moves_whole or (not "".join(tokens).isascii() and high != ends[1]):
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
