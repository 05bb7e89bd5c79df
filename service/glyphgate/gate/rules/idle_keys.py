"""Names the keys of a rule that load, but can change nothing."""

from collections.abc import Iterator

from glyphgate.gate.editable import quoted
from glyphgate.gate.rules.folding import fold
from glyphgate.gate.rules.gaps import without_fillers
from glyphgate.gate.rules.rule import Rule
from glyphgate.gate.rules.sounds import has_sound


def idle_keys(rule: Rule, version: int) -> Iterator[str]:
    phrases = [*rule.any, *rule.listed, *rule.all]
    keys = rule.style.keys_on
    if rule.numerals and not rule.regex:
        spelt = fold("".join(phrases), rule.simplified, plain=True, numerals=True)
        if phrases and not any(map(str.isdigit, spelt)):
            yield "numerals does nothing, since no phrase has a digit or a Chinese numeral"
    if rule.regex and not (phrases or rule.any_file):
        if version > 1 and "whole_words" in rule.model_fields_set and not (rule.unless or rule.but):
            keys.append("whole_words")
        for key in keys:
            yield f"{key} does nothing for regex; it applies to the phrases of any and all"
    elif phrases:
        for key in keys:
            if lack := _lack(key, [*phrases, *rule.unless] if key == "homophones" else phrases):
                yield f"{key} does nothing, since no phrase has {lack}"
        if rule.but and not (rule.regex or rule.style.by_sound):
            characters = set(fold("".join(phrases), rule.simplified, plain=True)).union(*phrases)
            for one in filter(characters.isdisjoint, rule.but):
                yield (
                    f"except {quoted(one)} does nothing, since it overlaps no phrase; to spare "
                    "every text that holds it, put it under unless"
                )


def _lack(key: str, phrases: list[str]) -> str:
    """What the key needs in a phrase, if none has it."""
    if key == "gaps":
        has_room = any(len(one) > 1 and without_fillers(one) for one in phrases)
        return "" if has_room else "a letter and a second character"
    if key == "repeats":
        has_letter = any(max(one) > "9" for one in phrases)
        return "" if has_letter else "a letter"
    if key == "near_sounds":
        has_word = any(len(one) > 1 and has_sound(one) for one in phrases)
        return "" if has_word else "a Chinese character and a second one"
    return "" if any(map(has_sound, phrases)) else "a Chinese character"
