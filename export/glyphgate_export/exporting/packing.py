"""Adds the packed graph, which CUDA runs, to a bundle that has its other graphs."""

import hashlib
from collections.abc import Callable
from dataclasses import replace

import numpy as np
import onnx

from glyphgate.backends.onnx_backend import OnnxBackend
from glyphgate.bundle.loading import Bundle
from glyphgate.bundle.manifest import FORMAT_VERSION, Packed
from glyphgate.errors import ExportError
from glyphgate.settings import Settings
from glyphgate_export.exporting.parity import check_parity, run_backend
from glyphgate_export.graphs.packed import NotPackable
from glyphgate_export.graphs.packed_bert import build_packed_bert, padding_id
from glyphgate_export.graphs.packed_encoder import build_lstm_inputs, build_packed_encoder
from glyphgate_export.graphs.twin import open_twin
from glyphgate_export.graphs.weights import WeightFiles
from glyphgate_export.model.config import EncoderConfig

PACKED_FILE, LSTM_INPUTS_FILE = "model.packed.onnx", "lstm-inputs.onnx"


def with_packed_graph(bundle: Bundle, report: Callable[[str], None]) -> Bundle:
    """Writes the graphs into the bundle's folder, but leaves the new manifest to the caller."""
    try:
        return _checked(_written(bundle))
    except NotPackable as feature:
        cause = f"A packed graph cannot express {feature}"
    except (KeyError, ExportError):  # it has weights or steps that its architecture usually lacks
        cause = "The packed graph does not give this model's answers"
    report(f"{cause}, so a GPU will run the padded graph.")
    for file in {PACKED_FILE, LSTM_INPUTS_FILE} - bundle.manifest.tensors.keys():
        (bundle.folder / file).unlink(missing_ok=True)
    return bundle


def _written(bundle: Bundle) -> Bundle:
    packed, models = build_graphs(bundle)
    manifest = bundle.manifest.model_copy(
        update={"packed": packed, "format_version": FORMAT_VERSION}, deep=True
    )
    for file, model in models.items():
        (bundle.folder / file).write_bytes(content := model.SerializeToString())
        manifest.checksums[file] = hashlib.sha256(content).hexdigest()
        manifest.tensors[file] = list((weights := WeightFiles.of(model)).references)
        manifest.graph_weights[file] = weights.holding(manifest.tensors[file])
    return replace(bundle, manifest=manifest)


def build_graphs(bundle: Bundle) -> tuple[Packed, dict[str, onnx.ModelProto]]:
    manifest = bundle.manifest
    fp32 = onnx.load_from_string(bundle.read(manifest.graphs["fp32"]))
    if manifest.pretrained:
        kind = manifest.pretrained.architecture
        model = build_packed_bert(fp32, kind, manifest.blocks, manifest.task.activation)
        return Packed(graph=PACKED_FILE, padding_id=padding_id(fp32, kind)), {PACKED_FILE: model}
    config, weights = EncoderConfig(**manifest.encoder), WeightFiles.of(fp32)
    return Packed(graph=PACKED_FILE, lstm_inputs=LSTM_INPUTS_FILE), {
        PACKED_FILE: build_packed_encoder(config, weights),
        LSTM_INPUTS_FILE: build_lstm_inputs(config, weights),
    }


def _checked(bundle: Bundle) -> Bundle:
    """Holds the twin to the fp32 graph, whose answers then become the packed graph's self-test."""
    manifest, specials = bundle.manifest, bundle.tokenizer.specials
    windows = [np.array(probe.ids, np.int32) for probe in manifest.probes]
    fp32 = OnnxBackend.open(bundle, "cpu", Settings(device="cpu"), "fp32")
    expected = run_backend(fp32, specials, [[window] for window in windows], manifest.blocks)
    del fp32
    found = run_backend(open_twin(bundle), specials, [windows], manifest.blocks)
    check_parity(PACKED_FILE, "fp32", found, expected, "the fp32 graph", manifest.task)
    probes = [
        probe.model_copy(
            update={
                "expected": probe.expected | {PACKED_FILE: probe.expected[manifest.graphs["fp32"]]},
                "attention": round(attention, 6),
            }
        )
        for probe, attention in zip(manifest.probes, expected.attention.tolist(), strict=True)
    ]
    return replace(bundle, manifest=manifest.model_copy(update={"probes": probes}))
