"""What `train` can be told."""

from typing import Any, Literal

from pydantic import BaseModel, ConfigDict, Field


class TrainingOptions(BaseModel):
    model_config = ConfigDict(frozen=True, extra="forbid", allow_inf_nan=False)

    preset: Literal["base", "small", "tiny"] = "base"
    # Fields of `EncoderConfig` that differ from the preset's.
    encoder: dict[str, Any] = {}
    epochs: int = Field(default=3, ge=1)
    batch_size: int = Field(default=32, ge=1)
    learning_rate: float = Field(default=3e-4, gt=0)
    # Share of samples in which some characters are swapped for homophones.
    augment: float = Field(default=0.15, ge=0, le=1)
    # Share of batches that run every block. The rest stop at the first exit, at a tenth of the cost.
    deep_share: float = Field(default=1.0, gt=0, le=1)
    seed: int = Field(default=0, ge=0)
    device: Literal["auto", "cpu", "cuda"] = "auto"
