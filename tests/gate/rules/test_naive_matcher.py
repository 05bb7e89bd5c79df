"""The matcher against one that tries every rule at every place, with Python's own `re`."""

import random
import re

import pytest

from glyphgate.gate.rules.rule_set import RuleSet
from tests.gate.rules.written import rule

SAME = {"貨": "货", "Ａ": "a", "\r": "\n", "\t": " "}
SOUNDS = str.maketrans("推或貨", "退货货")
UNSEEN = "\u3164\u200b"
IN_PHRASES = "退退货货推貨aa1+"
IN_TEXTS = [*IN_PHRASES, *"或Ａ1. 😀\t\n", *UNSEEN, "\r\n", "...."]
PATTERNS = ["退.货", "货a+", "[1+]退"]


def plain(text, version):
    """The characters that rules see, and where each stood."""
    kept = [at for at, c in enumerate(text) if c not in UNSEEN and text[at : at + 2] != "\r\n"]
    same = {a: b for a, b in SAME.items() if version == 2 or a != "貨"}
    return "".join(same.get(text[at], text[at]) for at in kept), kept


def places(pattern, text):
    whole, size = re.compile(pattern).fullmatch, len(text)
    return [(a, b) for a in range(size) for b in range(a + 1, size + 1) if whole(text, a, b)]


def phrase_places(phrase, text, fields, by_sound, gaps):
    phrase = plain(phrase, fields["version"])[0]
    if by_sound:
        phrase, text = phrase.translate(SOUNDS), text.translate(SOUNDS)
    gap = "[+. 😀]{0,4}" if gaps and phrase.strip("+") else ""
    found = places(gap.join(map(re.escape, phrase)), text)
    if not fields.get("whole_words"):
        return found
    cuts = {at for at in range(1, len(text)) if text[at - 1 : at + 1] in ("aa", "11")}
    return [span for span in found if cuts.isdisjoint(span)]


def naive(fields, sent):
    """Every span as sent that could be evidence, or None if the rule does not hold."""
    text, kept = plain(sent, fields["version"])
    has_gaps = fields.get("gaps")

    def of(phrases, by_sound=fields["homophones"], gaps=has_gaps):
        return [
            span for one in phrases for span in phrase_places(one, text, fields, by_sound, gaps)
        ]

    groups = [of(group) for group in (fields["any"], *zip(fields["all"])) if group]
    groups += [places(pattern, text) for pattern in fields["regex"]]
    spared = of(fields.get("except", []), by_sound=False, gaps=False)
    groups = [
        [(a, b) for a, b in group if not any(a < d and c < b for c, d in spared)]
        for group in groups
    ]
    if of(fields["unless"], gaps=False) or not all(groups):
        return None
    return {(kept[a], kept[b - 1] + 1) for group in groups for a, b in group}


def random_fields(rng, name, version):
    def phrases(*counts, shortest=1):
        sizes = [rng.randint(shortest, 3) for _ in range(rng.choice(counts))]
        return ["".join(rng.choices(IN_PHRASES, k=size)) for size in sizes]

    fields = {"id": name, "version": version, "homophones": rng.random() < 0.3}
    fields |= {"any": phrases(0, 2, 4), "all": phrases(0, 0, 0, 1, 2), "unless": phrases(0, 0, 1)}
    fields["regex"] = rng.sample(PATTERNS, rng.random() < 0.3)
    if fields["version"] == 2:
        fields |= {key: rng.random() < 0.5 for key in ("gaps", "whole_words")}
        fields["except"] = phrases(0, 2, 4, shortest=2)
    return fields


@pytest.mark.parametrize("seed", range(8))
def test_the_matcher_agrees_with_a_naive_one(seed):
    rng, specs, rules = random.Random(seed), [], []
    while len(rules) < 25:
        fields = random_fields(rng, str(len(rules)), 2 if seed % 3 else 1)
        try:
            rules.append(rule(**fields))
        except ValueError:  # it has nothing to match, or rules itself out
            continue
        specs.append(fields)
    texts = ["".join(rng.choices(IN_TEXTS, k=rng.randint(0, 16))) for _ in range(40)]
    ruleset, firsts = RuleSet(rules), {}
    for row, text in enumerate(texts):
        expected = {one["id"]: spans for one in specs if (spans := naive(one, text))}
        found = {match.rule.id: set(match.spans()) for match in ruleset.matches(text)}
        assert list(found) == list(expected), text
        assert all(spans and spans <= expected[name] for name, spans in found.items()), text
        if found:
            firsts[row] = next(iter(found.items()))
    assert len(firsts) > 10
    batch = ruleset.fallback(texts)
    assert {row: (one.rule.id, set(one.spans())) for row, [one] in batch.items()} == firsts
