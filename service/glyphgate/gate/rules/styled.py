"""Styled characters, such as ⓢ, 𝐬, ① and the radical ⼝, and the plain ones that they look like."""

import re
import unicodedata
from collections.abc import Iterator
from itertools import chain

MARKS = (
    *(*range(0x300, 0x370), *range(0x483, 0x48A), *range(0x1AB0, 0x1B00)),
    *(*range(0x1DC0, 0x1E00), *range(0x20D0, 0x2100), *range(0xFE20, 0xFE30)),
)
"""What combines with the character before it: an accent, a stroke, or the keycap of 1️⃣."""

_BLOCKS = (
    *((0xA0, 0x3400), (0xA700, 0xA800), (0xF900, 0xFB00), (0x1D400, 0x1D800)),
    *((0x1F100, 0x1F300), (0x1FBF0, 0x1FC00), (0x2F800, 0x2FA20)),
)
# Unicode gives these no decomposition, but their names tell the letter.
_NAMED = re.compile(r"(?:(?:CIRCLED|SQUARED) LATIN \w+ LETTER|LATIN LETTER SMALL CAPITAL) (\w)$")
_PLAIN = re.compile(r"[(〔]?([0-9A-Za-z\u3400-\u9fff])[)〕.,\u0300-\u036f]*")
# Radicals that are whole characters too, and that do not decompose to those.
_RADICALS = (
    "⼾户 ⺎兀 ⺒巳 ⺓幺 ⺛旡 ⺜日 ⺝月 ⺠民 ⺩王 ⺫目 ⺸羊 ⺼月 ⺽臼 ⻁虎 ⻃西 ⻄西 ⻅见 ⻆角 "
    "⻉贝 ⻊足 ⻋车 ⻑長 ⻒长 ⻓长 ⻔门 ⻗雨 ⻘青 ⻙韦 ⻚页 ⻛风 ⻜飞 ⻝食 ⻡首 ⻢马 ⻣骨 ⻤鬼 "
    "⻥鱼 ⻦鸟 ⻧卤 ⻨麦 ⻩黄 ⻪黾 ⻫齐 ⻬齐 ⻭齿 ⻮齿 ⻯龙 ⻰龙 ⻱龟 ⻲龟"
)
_NUMERALS = (
    *("〇零○◯", "一壹幺弌壱〡", "二贰两弍弐〢", "三叁叄参弎〣", "四肆〤"),
    *("五伍〥", "六陆〦", "七柒〧", "八捌〨", "九玖〩"),
)
AS_DIGITS = {ord(one): ord(str(digit)) for digit, own in enumerate(_NUMERALS) for one in own}
"""For plain, simplified characters. 十 and 百 are missing, since they are no single digit."""


def plain_forms() -> Iterator[tuple[int, int]]:
    """Pairs of code points, of which a later one overrides an earlier. 0 drops a character."""
    for point in chain.from_iterable(range(*block) for block in _BLOCKS):
        character = chr(point)
        if found := _PLAIN.fullmatch(unicodedata.normalize("NFKD", character)) or _NAMED.search(
            unicodedata.name(character, "")
        ):
            yield point, ord(found[1])
        elif character.isdigit():
            yield point, ord("0") + unicodedata.digit(character)
    yield from ((ord(pair[0]), ord(pair[1])) for pair in _RADICALS.split())
    yield from ((mark, 0) for mark in MARKS)
