"""A pretrained model's bundle as a source: its files are copied, so no transformers is needed."""

from collections.abc import Sequence
from pathlib import Path

from glyphgate.backends.onnx_backend import OnnxBackend
from glyphgate.bundle.loading import Bundle
from glyphgate.bundle.manifest import ModelParts, PretrainedParts
from glyphgate.settings import Settings
from glyphgate.text.tokenizer import TokenIds
from glyphgate_export.exporting.parity import run_backend
from glyphgate_export.exporting.source import PRETRAINED_SAMPLE, Source, Written


class BundleSource(Source):
    sample_size = PRETRAINED_SAMPLE

    def __init__(self, bundle: Bundle, pretrained: PretrainedParts) -> None:
        self._bundle, manifest = bundle, bundle.manifest
        self.task, self.training = manifest.task, dict(manifest.training)
        self.tokenizer, self.vocabulary_size = bundle.tokenizer, pretrained.vocabulary_size
        self.max_length = manifest.windows.length

    def write(self, folder: Path, sample: Sequence[list[TokenIds]]) -> Written:
        manifest = self._bundle.manifest
        for name in manifest.files:
            (folder / name).write_bytes(self._bundle.read(name))
        backend = OnnxBackend.open(self._bundle, "cpu", Settings(device="cpu"), "fp32")
        expected = run_backend(backend, self.tokenizer.specials, sample, manifest.blocks)
        parts = ModelParts(**manifest.model_dump(include=set(ModelParts.model_fields)))
        return Written(parts, {manifest.blocks: expected}, "the fp32 graph")
