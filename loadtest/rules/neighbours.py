"""Counts the table of expected neighbours that rules use, and prints it.

    python -m loadtest.rules.neighbours DATA... --skip-label offensive

The head of service/glyphgate/gate/rules/neighbours.txt names the data that it was counted on.
"""

import re
from collections import Counter, defaultdict
from pathlib import Path

import typer

from glyphgate.files import read_examples
from glyphgate.gate.rules.folding import fold

_PAIR = re.compile(r"(?=([\u4e00-\u9fff]{2}))")


def main(
    data: list[Path], skip_label: str = "", least_texts: int = 3, least_share: float = 0.005
) -> None:
    pairs: Counter[str] = Counter()
    for path in data:
        for row in read_examples([path]):
            if skip_label not in row.labels:
                pairs.update(set(_PAIR.findall(fold(row.text, simplified=True))))
    sides: dict[str, Counter[str]] = defaultdict(Counter)
    for pair, count in pairs.items():
        sides[pair[0] + ">"][pair[1]] = sides[pair[1] + "<"][pair[0]] = count
    for side, counts in sorted(sides.items()):
        least = max(least_texts, least_share * counts.total())
        if expected := sorted(one for one, count in counts.items() if count >= least):
            print(side + "".join(expected))


if __name__ == "__main__":
    typer.run(main)
