"""Answers as JSON values, under the field names of the message `Prediction`."""

from collections.abc import Iterable
from itertools import repeat
from operator import attrgetter
from typing import Any

import numpy as np
import orjson
from numpy.typing import ArrayLike

from glyphgate.pipeline.answers import Answers
from glyphgate.pipeline.fields import FIELDS, Style, columns

Json = dict[str, Any]


def json_answers(answers: Answers, top_scores: int = 0, only: Iterable[str] = ()) -> list[Json]:
    """An object for each text, with every field or `only` some."""
    names = tuple(only) or FIELDS
    values = zip(*columns(answers, names, _JSON, top_scores), strict=True)
    return list(map(dict, map(zip, repeat(names), values)))


def _floats(values: ArrayLike) -> Any:
    """With the fewest digits that give the same 32-bit float, as in protobuf's JSON."""
    singles = np.ascontiguousarray(values, np.float32)
    return orjson.loads(orjson.dumps(singles, option=orjson.OPT_SERIALIZE_NUMPY))


def _evidence(start: int, end: int, text: str, label: str, weight: float, rule_id: str) -> Json:
    return {
        "start": start,
        "end": end,
        "text": text,
        "label": label,
        "weight": weight,
        "rule_id": rule_id,
    }


_JSON = Style(
    floats=_floats,
    enum=attrgetter("_value_"),
    evidence=_evidence,
    window=lambda start, end, label: {"start": start, "end": end, "label": label},
    rank=lambda label, probability: {"label": label, "probability": probability},
    sorts_scores=True,
)
