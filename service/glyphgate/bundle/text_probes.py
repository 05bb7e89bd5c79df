"""The self-test's made-up texts, with what each step made of them at export."""

from pydantic import BaseModel, ConfigDict


class _Stored(BaseModel):
    model_config = ConfigDict(frozen=True)


class RungAnswer(_Stored):
    """What the gate says at one rung, with no rules."""

    scores: dict[str, float]
    """Of the few most probable labels."""
    confidence: float
    review_reason: str


class TextProbe(_Stored):
    text: str
    normalized: str
    ids: list[int]
    """As many as one window holds."""
    offsets: list[int]
    """Where each of those tokens begins in the text."""
    probabilities: list[float]
    """The fp32 graph's for that window, which hold for the other float graphs too."""
    int8: dict[str, list[float]]
    """Each int8 graph's."""
    answers: dict[str, RungAnswer] = {}
    """By rung. The gate was given `probabilities`, so these hold on any device."""


class TextProbes(_Stored):
    texts: list[TextProbe]
    answered_with: str
    """SHA-256 of the lexicon's file and the gate. After an edit, `answers` no longer hold."""
