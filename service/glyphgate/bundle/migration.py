"""Reads the manifest of an earlier format as one of today's that gives the same answers."""

import math
from typing import Any

from glyphgate.bundle.manifest import FORMAT_VERSION

_LAST_WITHOUT_RUNGS = 3


def migrated(fields: Any) -> Any:
    """A damaged manifest is left as it is, so that its validation names the field."""
    try:
        if fields["format_version"] > _LAST_WITHOUT_RUNGS:
            return fields
        return fields | {"format_version": FORMAT_VERSION, "gate": _with_rungs(fields["gate"])}
    except (AttributeError, KeyError, TypeError, ValueError):
        return fields


def _with_rungs(gate: dict[str, Any]) -> dict[str, Any]:
    """Formats 1 to 3 have no lexicon's rung, and send the expert only some of their doubts."""
    by_label = gate.get("by_label", {})
    model = {
        "blend": gate.get("blend", {}),
        "threshold": gate["threshold"],
        "by_label": {label: own["threshold"] for label, own in by_label.items()},
        "expected": gate.get("expected") or {"doubtful": gate.get("expected_doubtful", 0.0)},
    }
    rungs, escalation = {"model": model}, {}
    if old := gate.get("escalation"):
        escalation = {"below": old["below"], "plain_only": True}
        rungs["expert"] = {
            "blend": old["blend"],
            "threshold": _first(old.get("threshold"), gate["threshold"]),
            "by_label": {
                label: _first(own.get("expert_threshold"), own["threshold"])
                for label, own in by_label.items()
            },
            "expected": old.get("expected") or model["expected"],
        }
    passages = {label: _with_fragment(bar) for label, bar in gate.get("passages", {}).items()}
    return gate | {"rungs": rungs, "escalation": escalation, "passages": passages}


def _with_fragment(bar: dict[str, float]) -> dict[str, float]:
    """Their bar for a fragment lies midway between the other two, in odds."""
    odds = math.sqrt(bar["review"] * bar["accept"])
    rest = math.sqrt((1 - bar["review"]) * (1 - bar["accept"]))
    return bar | {"fragment": odds / (odds + rest or 1)}


def _first(value: float | None, default: float) -> float:
    return default if value is None else value
