"""Makes a task of homophone slips out of correct sentences.

A row is made by first drawing a swap, then a sentence that can take it. Each swap is as likely as
its reverse, so `clean` and `typo` rows hold each character equally often, and only the context
tells them apart.
"""

import math
import random
import zlib
from collections import Counter, defaultdict
from collections.abc import Iterator, Sequence
from dataclasses import dataclass
from itertools import permutations

from glyphgate.errors import DataError
from glyphgate.files import Example
from glyphgate.text.normalize import normalize

GROUPS = ("在再", "的地得")
CHARACTERS = "".join(GROUPS)
SWAPS = [swap for group in GROUPS for swap in permutations(group, 2)]
# Of every ten sentences.
SPLIT_BY_BUCKET = ["train"] * 8 + ["dev", "test"]
# How far an excerpt reaches to each side of the character in question.
EXCERPT_REACH = (3, 10)


@dataclass(frozen=True)
class SlipTask:
    splits: dict[str, list[Example]]
    counting_accuracy: float
    """What the test split gives away to one who only counts the five characters."""


def build_task(sentences: Sequence[str], rounds: int, excerpts: float, seed: int) -> SlipTask:
    chance = random.Random(seed)
    pools = _split(sentences)
    dev, test, whole = (list(_round(pools[name], chance)) for name in ("dev", "test", "train"))
    if any(len({row.label for row in rows}) < 2 for rows in (dev, test, whole)):
        raise DataError(
            f"{sum(map(len, pools.values())):,} different sentences hold one of {CHARACTERS}: too "
            "few for three splits; give some hundreds, with two of 在再 or of 的地得 among them"
        )
    train = [row for _ in range(rounds) for row in _round(pools["train"], chance, excerpts)]
    return SlipTask({"train": train, "dev": dev, "test": test}, counting_accuracy(whole, test))


def counting_accuracy(known: Sequence[Example], unseen: Sequence[Example]) -> float:
    """Answers with the commonest label of the known rows that have the same five counts."""

    def counts(row: Example) -> tuple[int, ...]:
        return tuple(min(row.text.count(character), 3) for character in CHARACTERS)

    lead: Counter[tuple[int, ...]] = Counter()
    for row in known:
        lead[counts(row)] += 1 if row.label == "typo" else -1
    return sum((lead[counts(row)] > 0) == (row.label == "typo") for row in unseen) / len(unseen)


def _split(sentences: Sequence[str]) -> dict[str, list[str]]:
    """By a hash that no seed, slip or punctuation changes, so files of any seeds can be mixed."""
    pools: dict[str, dict[str, str]] = defaultdict(dict)
    for sentence in sentences:
        if any(character in sentence for character in CHARACTERS):
            key = "".join(c for c in normalize(sentence) if c.isalnum() and c not in CHARACTERS)
            bucket = zlib.crc32(key.encode()) % len(SPLIT_BY_BUCKET)
            pools[SPLIT_BY_BUCKET[bucket]].setdefault(key, sentence)
    return {name: list(pools[name].values()) for name in SPLIT_BY_BUCKET}


def _round(pool: list[str], chance: random.Random, excerpts: float = 0.0) -> Iterator[Example]:
    """Uses each sentence once at most, and ends when a character has none left."""
    holders = {character: [s for s in pool if character in s] for character in CHARACTERS}
    # The geometric mean gives a rare character its turn without letting it end the round early.
    weights = [math.sqrt(len(holders[right]) * len(holders[wrong])) for right, wrong in SWAPS]
    unread = {c: iter(chance.sample(found, len(found))) for c, found in holders.items()}
    used: set[str] = set()
    while any(weights):
        [(right, wrong)] = chance.choices(SWAPS, weights)
        sentence = next((found for found in unread[right] if found not in used), None)
        if sentence is None:
            return
        used.add(sentence)
        at = chance.choice([index for index, c in enumerate(sentence) if c == right])
        before, after = sentence[:at], sentence[at + 1 :]
        if chance.random() < excerpts:
            before = before[-chance.randint(*EXCERPT_REACH) :]
            after = after[: chance.randint(*EXCERPT_REACH)]
        character, label = chance.choice([(right, "clean"), (wrong, "typo")])
        yield Example(before + character + after, label)
