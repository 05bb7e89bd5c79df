"""What a caller gets back: the same types in this process as from a server's client."""

from glyphgate_client.results import (
    Evidence,
    Explanation,
    GateStep,
    Head,
    Influence,
    LabelProbability,
    Prediction,
    ReviewReason,
    Source,
    Window,
)

__all__ = [
    "Evidence",
    "Explanation",
    "GateStep",
    "Head",
    "Influence",
    "LabelProbability",
    "Prediction",
    "ReviewReason",
    "Source",
    "Window",
]
