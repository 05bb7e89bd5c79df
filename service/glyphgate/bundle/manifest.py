"""`manifest.json`: all that a bundle says about itself."""

from typing import Annotated, Any

from pydantic import BaseModel, ConfigDict, Field, model_validator

from glyphgate.bundle.task import Task
from glyphgate.bundle.text_probes import TextProbes
from glyphgate.gate.parameters import GateParameters
from glyphgate.text.tokenizer import SpecialTokens

FORMAT_VERSION = 4

FileName = Annotated[str, Field(pattern=r"^\w[\w.-]*$")]


class _Part(BaseModel):
    model_config = ConfigDict(frozen=True, allow_inf_nan=False)


class Windows(_Part):
    length: int = Field(ge=2)
    """Tokens, special ones such as `[CLS]` included."""
    overlap: int = Field(ge=0)
    aggregation: str = "mean"

    @model_validator(mode="after")
    def _windows_advance(self) -> "Windows":
        if self.overlap >= self.length - 1:
            raise ValueError("the overlap must be shorter than the window")
        return self


class Stage(_Part):
    """A graph that ends at a classifier, and goes on from the stage before it."""

    graph: FileName
    block: int
    threshold: float = 0.0
    """The top probability at which a window leaves here. Above 1, none does."""


class Probe(_Part):
    """A synthetic window, and the probabilities that each graph gave it at export."""

    ids: list[int]
    expected: dict[FileName, list[float]]
    attention: float = 0.0
    """The attention reliability that the packed graph must give."""


class Packed(_Part):
    """The graph that CUDA runs without padding."""

    graph: FileName
    lstm_inputs: FileName | None = None
    """For our encoder, the graph that comes before the LSTM kernel."""
    padding_id: int | None = None
    """For RoBERTa, the token from whose id positions are counted."""


class PretrainedParts(_Part):
    architecture: str
    layer_weights: int = Field(gt=0)
    """Each is one multiplication for each token, so this tells the model's cost."""
    vocabulary_size: int
    tokenizer: FileName
    specials: SpecialTokens


class ModelParts(_Part):
    """What differs between kinds of model. Export checks and calibrates them all alike."""

    blocks: int
    graphs: dict[str, FileName]
    """The full-depth graph for each of `fp32`, `fp16` and `int8`."""
    stages: list[Stage]
    """The int8 graph cut at its exits."""
    weights: list[FileName]
    tensors: dict[FileName, list[str]]
    """What each graph takes from the weight files."""
    graph_weights: dict[FileName, list[FileName]] = {}
    """The weight files that a graph takes from, where it needs only some."""
    libraries: dict[str, str]
    encoder: dict[str, Any] = {}
    vocabulary: str = ""
    pretrained: PretrainedParts | None = None
    """In place of `encoder` and `vocabulary`, which describe our own encoder."""

    @property
    def files(self) -> list[str]:
        tokenizer = [self.pretrained.tokenizer] if self.pretrained else []
        return [*self.weights, *self.tensors, *tokenizer]


class Manifest(ModelParts):
    format_version: int = FORMAT_VERSION
    name: str = Field(min_length=1)
    labels: list[str] = Field(min_length=2)
    multi_label: bool = False
    fields: list[str] = []
    """The columns whose texts a caller joins with a line break, if there are several."""
    level_separator: str = ""
    """What parts the levels of a label; empty where labels have none."""
    normalization: int
    windows: Windows
    gate: GateParameters
    checksums: dict[FileName, str]
    """SHA-256 of the model's files. The lexicon and the rules are there to be edited."""
    training: dict[str, Any]
    probes: list[Probe] = Field(min_length=1)
    text_probes: TextProbes | None = None
    packed: Packed | None = None
    expert: str | None = None
    """SHA-256 of the manifest in the folder `expert`, which is a bundle of its own."""

    @property
    def task(self) -> Task:
        return Task.of(self.labels, self.multi_label)
