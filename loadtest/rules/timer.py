"""Prints the CPU seconds of a rule file on each of some loads, as JSON.

It runs as a script, under this release or an earlier one, so it imports nothing from `loadtest`.
"""

import gc
import importlib
import json
import sys
import time
from itertools import islice
from pathlib import Path

_RUNS, _MOST_SPANS = 3, 32


def main(rule_file: Path, loads: dict[str, list[list[str]]]) -> None:
    # The gate has this name in every release, though its own module has moved.
    rule_set = importlib.import_module("glyphgate.gate.gate").RuleSet
    start = time.process_time()
    rules = rule_set.load(rule_file, ["label"])
    seconds = {"loading": time.process_time() - start}
    gc.collect()
    gc.freeze()  # or a collection would walk the word list in one run and not in another

    def run(calls: list[list[str]]) -> float:
        start = time.process_time()
        for texts in calls:
            for [match] in rules.fallback(texts).values():
                list(islice(match.spans(), _MOST_SPANS))
        return time.process_time() - start

    seconds |= {name: min(run(calls) for _ in range(_RUNS)) for name, calls in loads.items()}
    print(json.dumps(seconds))


if __name__ == "__main__":
    main(Path(sys.argv[1]), json.load(sys.stdin))
