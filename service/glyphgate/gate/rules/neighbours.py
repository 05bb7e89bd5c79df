"""Which Chinese characters are expected beside which, in harmless text."""

from functools import cache
from pathlib import Path

import numpy as np
from numpy.typing import NDArray

from glyphgate.text.normalize import code_points

_TABLE = Path(__file__).with_name("neighbours.txt")
_POINT_BITS = 21


@cache
def _expected() -> dict[str, str]:
    """Under "甲>" the characters that are expected after 甲, and under "甲<" those before it."""
    lines = _TABLE.read_text(encoding="utf-8").splitlines()
    return {line[:2]: line[2:] for line in lines if not line.startswith("#")}


@cache
def _pairs() -> tuple[NDArray[np.int64], NDArray[np.bool_], NDArray[np.bool_]]:
    """The pairs' sorted codes, and whether the first, and the second, of each is expected there."""
    rows = _expected().items()
    lefts = "".join(one + key[0] for key, own in rows if key[1] == "<" for one in own)
    rights = "".join(key[0] + one for key, own in rows if key[1] == ">" for one in own)
    sides = [_pair_codes(code_points(side))[::2] for side in (lefts, rights)]
    codes = np.union1d(*sides)
    return codes, np.isin(codes, sides[0]), np.isin(codes, sides[1])


def _pair_codes(points: NDArray[np.uint32]) -> NDArray[np.int64]:
    return (points[:-1].astype(np.int64) << _POINT_BITS) | points[1:]


def go_together(first: str, second: str) -> bool:
    return second in _expected().get(first + ">", "") or first in _expected().get(second + "<", "")


def is_expected(points: NDArray[np.uint32]) -> NDArray[np.bool_]:
    """For each character, whether it is expected beside either of its neighbours."""
    codes, (known, lefts, rights) = _pair_codes(points), _pairs()
    places = known[:-1].searchsorted(codes)
    is_known, expected = known.take(places) == codes, np.zeros(len(points), np.bool_)
    expected[:-1] = is_known & lefts.take(places)
    expected[1:] |= is_known & rights.take(places)
    return expected
