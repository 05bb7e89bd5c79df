"""What `classify` says of each text, as JSON or as a line to read."""

from collections.abc import Sequence
from dataclasses import asdict, dataclass
from enum import Enum
from typing import Any

import numpy as np
from rich.cells import cell_len
from rich.text import Text

from glyphgate.pipeline.columns import RANKED_LABELS
from glyphgate.prediction import Explanation, Prediction
from glyphgate.text.display import excerpt, label_list, visible


@dataclass
class Failure:
    code: int
    """A gRPC status code, as in the API's `Error`."""
    message: str


Answer = Prediction | Failure


def answer_fields(answer: Answer | Explanation) -> Any:
    """The same whether the answer was made here or came over the wire."""
    return {"error": asdict(answer)} if isinstance(answer, Failure) else _as_sent(asdict(answer))


def answer_values(answer: Answer, columns: Sequence[str]) -> list[Any]:
    """For a table's columns, as `arrow_answers` has them: None stands where there is no value."""
    if isinstance(answer, Failure):
        return list(map({"needs_review": True, "error": answer.message}.get, columns))
    known = {
        "predicted_label": answer.label,
        "predicted_labels": answer.labels,
        "source": source_name(answer),
        "review_reason": answer.review_reason.name.lower() if answer.needs_review else None,
        "error": None,
        "ranking": [
            {"label": one.label, "probability": one.probability}
            for one in answer.ranking[:RANKED_LABELS]
        ],
    }
    values = (known[name] if name in known else getattr(answer, name) for name in columns)
    return [None if value == "" else _as_sent(value) for value in values]


def _as_sent(value: Any, name: str = "") -> Any:
    if isinstance(value, dict):
        if name == "scores":  # a protobuf map has no order
            return {label: _as_sent(value[label]) for label in sorted(value)}
        return {key: _as_sent(inner, key) for key, inner in value.items()}
    if isinstance(value, list | tuple):
        return [_as_sent(inner) for inner in value]
    if isinstance(value, float):
        return float(str(np.float32(value)))
    return value.value if isinstance(value, Enum) else value


def source_name(found: Prediction) -> str:
    return found.source.name.lower()


def answer_line(found: Prediction, text: str) -> Text:
    label = Text(label_list(found.labels), "bold")
    label.align("left", max(label.cell_len, *(cell_len(visible(name)) for name in found.scores)))
    source = f"rule {visible(found.rule_id)}" if found.rule_id else source_name(found)
    source = "expert" if found.escalated else source
    if found.needs_review:
        source += f", review within {visible(found.branch)}" if found.branch else ", review"
    colour = "yellow" if found.needs_review else "green"
    return Text("  ").join(
        [label, Text(f"{found.confidence:.3f}"), Text(f"{source:15}", colour), Text(excerpt(text))]
    )
