"""Our own encoder as a source of a bundle."""

from collections.abc import Sequence
from pathlib import Path

import onnx
import torch

from glyphgate.bundle.manifest import ModelParts, Stage
from glyphgate.text.tokenizer import TokenIds
from glyphgate_export.checkpoint import Checkpoint
from glyphgate_export.exporting.reference import run_encoder
from glyphgate_export.exporting.source import Source, Written
from glyphgate_export.graphs.encoder import build_graph
from glyphgate_export.graphs.precision import Fp16, Fp32, Int8
from glyphgate_export.graphs.weights import FP16_FILE, INT8_FILE, WeightFiles


class EncoderSource(Source):
    """Rounds the checkpoint's encoder to the fp16 that the bundle stores."""

    sample_size = 1000  # these windows also set the int8 ranges

    def __init__(self, checkpoint: Checkpoint) -> None:
        self._checkpoint = checkpoint
        self.task, self.training = checkpoint.task, checkpoint.training
        self.tokenizer, self.vocabulary_size = checkpoint.vocabulary, len(checkpoint.vocabulary)
        self.max_length = checkpoint.encoder.config.max_length

    def write(self, folder: Path, sample: Sequence[list[TokenIds]]) -> Written:
        encoder = self._checkpoint.encoder.cpu().half().float().eval()
        config, weights = encoder.config, WeightFiles.write(encoder, folder)
        expected, ranges = run_encoder(encoder, self.task, sample)
        precisions = {"fp32": Fp32(), "fp16": Fp16(), "int8": Int8(ranges)}
        graphs = {name: f"model.{name}.onnx" for name in precisions}
        stages = [Stage(graph=f"stage{block}.int8.onnx", block=block) for block in config.exits]
        models = {
            graphs[name]: build_graph(config, weights, precision, 0, config.blocks)
            for name, precision in precisions.items()
        }
        int8 = precisions["int8"]
        for after, stage in zip([0, *config.exits], stages, strict=False):
            models[stage.graph] = build_graph(config, weights, int8, after, stage.block)
        for file, model in models.items():
            (folder / file).write_bytes(model.SerializeToString())
        parts = ModelParts(
            blocks=config.blocks,
            graphs=graphs,
            stages=stages,
            weights=[FP16_FILE, INT8_FILE],
            tensors={
                file: [t.name for t in model.graph.initializer if t.name in weights.references]
                for file, model in models.items()
            },
            libraries={library.__name__: str(library.__version__) for library in (torch, onnx)},
            encoder=config.model_dump(),
            vocabulary=self._checkpoint.vocabulary.characters,
        )
        return Written(parts, expected)
