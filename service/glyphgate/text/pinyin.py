"""How characters sound, for homophone rules and augmentation."""

from functools import cache


@cache
def readings(character: str) -> tuple[str, ...]:
    """Toneless pinyin of a character, the commonest reading first; empty if it has none."""
    # Imported late: its tables take 50 MB that a server without homophone rules never needs.
    from pypinyin import Style, pinyin

    found = pinyin(character, style=Style.NORMAL, heteronym=True, errors="ignore")
    return tuple(found[0]) if found else ()
