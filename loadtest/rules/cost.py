"""The CPU time of many rules on the longest text, against the model's on the same text.

    python -m loadtest.rules.cost data/reviews/test.jsonl.gz

Half of the rules and of the list's phrases are cut from the text, so thousands match; the others
are its characters at random. It exits with 1 if the rules cost more than the model there, or if the
list costs a fifth of it or takes 3 s to load. The last row shows patterns at their worst.
"""

import gc
import random
import re
import tempfile
import time
from collections.abc import Callable, Sequence
from functools import partial
from itertools import islice
from pathlib import Path

import typer

from glyphgate.classifier import Classifier
from glyphgate.files import read_texts
from glyphgate.gate.rules.rule import Rule
from glyphgate.gate.rules.rule_set import RuleSet
from glyphgate.settings import MAX_CHARACTERS, Settings

_LIST_SHARE, _LIST_SECONDS = 0.2, 3.0
_WIDE_PATTERNS, _TEXTS_A_CALL, _MOST_SPANS = 1000, 250, 32
_KINDS = ("any", "all", "homophones", "regex")
_MIXES = {**{kind: (kind,) for kind in _KINDS}, "mixed": _KINDS}


def make_rules(text: str, kinds: tuple[str, ...], count: int, label: str) -> list[Rule]:
    rng, words = random.Random(0), re.findall(r"[\u4e00-\u9fff]{3}", text)
    rules = []
    for number in range(count):
        one, two = rng.choices(words, k=2)
        if rng.random() < 0.5:
            one = "".join(rng.choice(words)[0] for _ in range(3))
        by_kind: dict[str, dict[str, object]] = {
            "any": {"any": [one, one[::-1]], "unless": [two + one]},
            "all": {"all": [one, two]},
            "homophones": {"any": [one], "homophones": True},
            "regex": {"regex": f"{one[:2]}.{{0,3}}({one[2]}|{two[:2]})"},
        }
        fields = by_kind[kinds[number % len(kinds)]]
        rules.append(Rule.model_validate({"id": str(number), "label": label, **fields}))
    return rules


def wide_patterns(text: str, label: str) -> list[Rule]:
    """A common character and a wide gap leave RE2 a new state to build at almost every step."""
    rng, pairs = random.Random(0), re.findall(r"[\u4e00-\u9fff]{2}", text)
    patterns = (
        f"{rng.choice(pairs)[0]}.{{0,20}}{rng.choice(pairs)}" for _ in range(_WIDE_PATTERNS)
    )
    return [Rule(id=str(n), label=label, regex=[one]) for n, one in enumerate(patterns)]


def made_up_phrases(text: str, count: int) -> list[str]:
    rng, letters = random.Random(0), "".join(re.findall(r"[\u4e00-\u9fff]", text))
    phrases: dict[str, None] = {}
    while len(phrases) < count:
        size, at = rng.randint(2, 6), rng.randrange(len(letters))
        cut = letters[at : at + size]
        phrases[cut if rng.random() < 0.5 else "".join(rng.choices(letters, k=size))] = None
    return list(phrases)


def write_list(text: str, count: int, label: str, folder: Path) -> Path:
    (folder / "list.txt").write_text("\n".join(made_up_phrases(text, count)), encoding="utf-8")
    rule = f"{{id: list, label: {label}, any_file: list.txt, gaps: true}}"
    (folder / "rules.yaml").write_text(f"version: 2\nrules: [{rule}]", encoding="utf-8")
    return folder / "rules.yaml"


def cpu_seconds(work: Callable[[Sequence[str]], object], texts: Sequence[str]) -> float:
    gc.collect()  # or this would pay for the rules that were built before it
    start = time.process_time()
    for at in range(0, len(texts), _TEXTS_A_CALL):
        work(texts[at : at + _TEXTS_A_CALL])
    return time.process_time() - start


def decide(rules: RuleSet, texts: Sequence[str]) -> None:
    """What the gate asks of the rules when it doubts every text."""
    for [match] in rules.fallback(texts).values():
        list(islice(match.spans(), _MOST_SPANS))


def main(
    data: Path, rules: int = 10_000, phrases: int = 100_000, model: Path | None = None
) -> None:
    rows = read_texts([data])
    corpus = "".join(rows)
    whole = (corpus * (MAX_CHARACTERS // len(corpus) + 1))[:MAX_CHARACTERS]
    loads = [whole[: MAX_CHARACTERS // 10]], [whole], rows
    with Classifier.open(model, Settings(device="cpu", threads=1)) as classifier:
        label = classifier.labels[0]
        model_costs = [cpu_seconds(classifier.read, texts) for texts in loads]
    print(f"CPU ms       {len(loads[0][0]):9,} {len(whole):9,}   growth  of model  rows, of model")

    def share(name: str, costs: list[float]) -> tuple[float, float]:
        long, short = (costs[at] / model_costs[at] for at in (1, 2))
        times = f"{costs[0] * 1000:9.1f} {costs[1] * 1000:9.1f} {costs[1] / costs[0]:7.1f}x"
        print(f"{name:12} {times} {long:9.1%} {short:15.1%}")
        return long, short

    def measure(name: str, made: Sequence[Rule]) -> tuple[float, float]:
        # Built anew, or RE2 would know the text from the run before.
        return share(name, [cpu_seconds(partial(decide, RuleSet(made)), texts) for texts in loads])

    share("model", model_costs)
    with tempfile.TemporaryDirectory() as folder:
        path, start = write_list(whole, phrases, label, Path(folder)), time.process_time()
        listed = RuleSet.load(path, [label])
        load_seconds = time.process_time() - start
    list_share = max(measure("list", listed.rules))
    slowest = max(
        measure(name, make_rules(whole, kinds, rules, label))[0] for name, kinds in _MIXES.items()
    )
    measure("X.{0,20}YY", wide_patterns(whole, label))
    print(f"The list of {phrases:,} phrases loaded in {load_seconds:.2f} s of CPU time.")
    raise typer.Exit(int(slowest > 1 or list_share > _LIST_SHARE or load_seconds > _LIST_SECONDS))


if __name__ == "__main__":
    typer.run(main)
