"""A uniform sample of files of any size, in bounded memory."""

import random
from collections.abc import Callable, Iterable, Iterator, Sequence
from pathlib import Path

from glyphgate.errors import DataError
from glyphgate.files import FileOptions, open_table
from glyphgate.files.faults import Faults, text_problem
from glyphgate.files.formats import source_name
from glyphgate.files.table import warn
from glyphgate.labelling.repeats import gist

_MOST_CHARACTERS = 20_000_000


def stream_texts(paths: Sequence[Path], options: FileOptions) -> Iterator[str]:
    """Logs are never clean, and a sample needs no row in particular, so bad rows are skipped."""
    for path in paths:
        name, bad, good = source_name(path), Faults(), 0
        with open_table(path, options) as table:
            for warning in table.warnings:
                warn(warning)
            for row in table.rows:
                if problem := text_problem(row):
                    bad.add(row, problem)
                else:
                    good += 1
                    yield row.text
        if not good:
            raise DataError(f"{name}: {bad.refusal() if bad.total else 'has no rows of data'}")
        if bad.total:
            warn(f"{name}: {bad.report(good)}")


def draw_pool(
    texts: Iterable[str], size: int, fewest: int, seed: str, is_wanted: Callable[[str], bool]
) -> tuple[list[str], int]:
    """Up to `size` different texts in the order of a lottery, and how many texts were read.

    Each row draws a lot, so a text that is common in the traffic tends to come early. Where texts
    are long, the pool shrinks as far as `fewest`.
    """
    lots: dict[str, tuple[float, str]] = {}
    draw, last_lot, characters, count = random.Random(seed).random, 1.0, 0, 0
    for text in texts:
        count += 1
        if (lot := draw()) >= last_lot or not is_wanted(text):
            continue
        if (own := gist(text)) not in lots:
            characters += len(text)
        lots[own] = min((lot, text), lots.get(own, (1.0, "")))
        if len(lots) >= 2 * size or (characters > _MOST_CHARACTERS and len(lots) >= 2 * fewest):
            kept = sorted(lots.items(), key=lambda entry: entry[1])[: len(lots) // 2]
            lots, last_lot = dict(kept), kept[-1][1][0]
            characters = sum(len(text) for _, text in lots.values())
    return [text for _, text in sorted(lots.values())[:size]], count
