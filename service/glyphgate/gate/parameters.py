"""What export fits for the gate, and the manifest keeps."""

from pydantic import BaseModel, ConfigDict, Field

DEFAULT_TARGET_ERROR = 0.03


class _Fitted(BaseModel):
    model_config = ConfigDict(frozen=True, allow_inf_nan=False)


class Blend(_Fitted):
    """How the model's log-probabilities and the lexicon's scores add up to one score a label."""

    model: float = 1.0
    lexicon: float = 1.0
    biases: tuple[float, ...] = ()
    """For each label; empty for none."""


class Coefficients(_Fitted):
    """The log-odds that the model is right is `bias` plus the `Signals`, each times its own."""

    bias: float = 0.0
    margin: float = 1.0
    agreement: float = 0.0
    attention: float = 0.0
    length: float = 0.0
    disagreement: float = 0.0


class GateParameters(_Fitted):
    """The defaults are an unfitted gate, whose reliability is the model's top probability."""

    threshold: float = Field(default=0.8, ge=0, le=1)
    promise: str = "This gate was not calibrated, and makes no promise."
    target_error: float = Field(default=DEFAULT_TARGET_ERROR, gt=0, lt=1)
    """What export was asked for."""
    promised_error: float | None = Field(default=None, ge=0, le=1)
    """The bound on the error among accepted answers; None where the dev data supported none."""
    expected_doubtful: float = Field(default=0.0, ge=0, le=1)
    """The share of dev answers under the threshold."""
    scripts: tuple[str, ...] = ("han",)
    """What the dev texts were written in."""
    coefficients: Coefficients = Coefficients()
    blend: Blend = Blend()
