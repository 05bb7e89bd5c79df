"""A classifier's settings. The server adds its own, and offers them all as flags."""

from pathlib import Path
from typing import Literal

from pydantic import BaseModel, ByteSize, ConfigDict, Field, model_validator

MAX_CHARACTERS = 100_000
MAX_TEXTS = 1024

# A GPU needs large batches from the start, since launching its kernels costs the same for any size.
_CUDA_DEFAULTS = {"batch_size": 256, "batch_size_step": 128}

GateMode = Literal["calibrated", "attention", "off"]


class Settings(BaseModel):
    model_config = ConfigDict(frozen=True, extra="forbid", allow_inf_nan=False)

    device: Literal["auto", "cpu", "cuda"] = Field(
        default="auto", description="auto takes CUDA where it works."
    )
    device_id: int = Field(default=0, ge=0, description="Which of the visible GPUs to use.")
    threads: int | None = Field(
        default=None, ge=1, le=256, description="CPU threads; by default, the cgroup's quota."
    )
    threads_per_batch: int = Field(
        default=1, ge=1, description="Threads that share one batch; the rest run other batches."
    )
    early_exit: bool = Field(
        default=True, description="On CPU, let a text leave at the lexicon or an early exit."
    )
    packed: bool = Field(
        default=True, description="On CUDA, run the graph without padding if its self-test passes."
    )

    rules: Path | None = Field(default=None, description="YAML rules, in place of the bundle's.")
    corrections: Path | None = Field(
        default=None, description="A data file of whole texts, which get the labels that it gives."
    )
    gate: GateMode = Field(default="calibrated", description="The score that accepts an answer.")
    attention_threshold: float = Field(
        default=0.3, ge=0, le=1, description="The threshold of the attention gate."
    )
    expert: bool = Field(
        default=True, description="Send doubtful texts to the bundle's expert, if any."
    )
    expert_wait: float = Field(
        default=1.0,
        ge=0,
        description="Seconds of work in the expert's queue past which it is skipped.",
    )
    audit_share: float = Field(
        default=0.0, ge=0, le=1, description="The share of accepted answers to mark for checking."
    )
    cache_size: int = Field(
        default=10_000, ge=0, description="Outputs kept for each model; 0 turns the cache off."
    )

    queue_tokens: int = Field(default=500_000, ge=1024, description="Tokens that may wait.")
    batch_size: int = Field(
        default=32, ge=1, description="The governor's usual ceiling; on CUDA, by default 256."
    )
    max_batch_size: int | None = Field(
        default=None, ge=1, description="Its highest ceiling; by default 48 on CPU, 512 on CUDA."
    )
    batch_size_step: int = Field(
        default=16,
        ge=1,
        description="How much the ceiling grows past the usual one; on CUDA, by default 128.",
    )
    tokens_per_slot: int = Field(
        default=128, ge=1, description="Padded tokens in a batch for each unit of the ceiling."
    )
    calm_batches: int = Field(
        default=5, ge=1, description="Batches in a row under a mark before the ceiling rises."
    )
    memory_high: float = Field(
        default=0.8, gt=0, le=1, description="Share of memory over which the ceiling halves."
    )
    memory_low: float = Field(
        default=0.4, ge=0, le=1, description="Share under which it grows past the usual one."
    )
    memory_limit: ByteSize | None = Field(
        default=None,
        gt=0,
        description="On CPU, what the shares refer to, such as 2GiB; by default the cgroup's "
        "limit or the machine's memory.",
    )
    arena_limit: ByteSize | None = Field(
        default=None, gt=0, description="A hard cap on ONNX Runtime's memory arena."
    )

    def on(self, device: str) -> "Settings":
        """With the device's own defaults for what the user has not set."""
        defaults = _CUDA_DEFAULTS if device == "cuda" else {}
        unset = defaults.keys() - self.model_fields_set
        return self.model_copy(update={name: defaults[name] for name in unset})

    @model_validator(mode="after")
    def _marks_are_in_order(self) -> "Settings":
        if self.memory_low > self.memory_high:
            raise ValueError("memory_low must not be above memory_high")
        return self
