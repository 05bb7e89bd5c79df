"""How many cloaked insults the rules find again, and on how many harmless rows they fire.

    python -m loadtest.rules.cloaked_abuse data/offensive/dev.jsonl.gz insults.txt

The insults are the list's words of two or more Chinese characters, wherever the rows with `--label`
hold one. Each is cloaked in a copy of its row, and counts as found only if a match overlaps it. It
exits with 1 if the new keys find under 90% of a way, or add over 2 points on the harmless rows.
"""

import re
from collections.abc import Sequence
from pathlib import Path

import typer

from glyphgate.files import read_examples
from glyphgate.gate.rules.rule import Rule
from glyphgate.gate.rules.rule_set import RuleSet
from glyphgate.gate.rules.word_list import read_word_list
from glyphgate.text.windows import Span
from loadtest.rules.cloaking import Cloaker

_LEAST_FOUND, _MOST_ADDED = 0.9, 0.02
_NEW = ("repeats", "near_sounds", "pinyin")
_KEYS = {
    "gaps": ("gaps",),
    "gaps, new keys": ("gaps", *_NEW),
    "homophones, gaps": ("homophones", "gaps"),
    "all keys": ("homophones", "gaps", *_NEW),
}
_CHINESE_WORD = re.compile(r"[\u4e00-\u9fff]{2,}")


def _rules(words: list[str], keys: Sequence[str] = ()) -> RuleSet:
    fields = {"id": "list", "label": "", "any": words, **dict.fromkeys(keys, True)}
    return RuleSet([Rule.model_validate(fields)])


def _share_found(rules: RuleSet, cases: list[tuple[str, Span]]) -> float:
    found = rules.fallback([text for text, _ in cases])
    return sum(
        row in found and any(first < end and start < last for first, last in found[row][0].spans())
        for row, (_, (start, end)) in enumerate(cases)
    ) / len(cases)


def cloaked_cases(
    abusive: list[str], words: list[str], cloaker: Cloaker
) -> dict[str, list[tuple[str, Span]]]:
    """By way, a text for each insult that the way can cloak, and where the insult then stands."""
    cases: dict[str, list[tuple[str, Span]]] = {way: [] for way in cloaker.ways}
    for row, [match] in _rules(words).fallback(abusive).items():
        text = abusive[row]
        for start, end in match.spans():
            for way, cloak in cloaker.ways.items():
                word = text[start:end]
                if _CHINESE_WORD.fullmatch(word) and (cloaked := cloak(word)) != word:
                    span = start, start + len(cloaked)
                    cases[way].append((text[:start] + text[start:].replace(word, cloaked), span))
    return {way: own for way, own in cases.items() if own}


def main(data: Path, word_list: Path, label: str = "offensive", seed: int = 0) -> None:
    words = list(filter(_CHINESE_WORD.fullmatch, read_word_list(word_list, print)))
    rows = read_examples([data])
    abusive = [row.text for row in rows if row.label == label]
    harmless = [row.text for row in rows if row.label != label]
    cases = cloaked_cases(abusive, words, Cloaker((row.text for row in rows), seed))
    rules = [_rules(words, keys) for keys in _KEYS.values()]
    print(f"{f'{len(words):,} words':22}", *(f"{name:>17}" for name in _KEYS))

    def show(name: str, count: int, shares: list[float]) -> list[float]:
        print(f"{name:14} {count:7,}", *(f"{share:17.1%}" for share in shares))
        return shares

    found = [
        show(way, len(own), [_share_found(one, own) for one in rules]) for way, own in cases.items()
    ]
    shares = [len(one.fallback(harmless)) / len(harmless) for one in rules]
    fired = show("harmless rows", len(harmless), shares)
    least = min(min(shares[1::2]) for shares in found)
    added = max(fired[1] - fired[0], fired[3] - fired[2])
    raise typer.Exit(int(least < _LEAST_FOUND or added > _MOST_ADDED))


if __name__ == "__main__":
    typer.run(main)
