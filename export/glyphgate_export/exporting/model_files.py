"""Writes a model's graphs and checks them: a bundle that runs, but has no gate yet."""

import hashlib
from collections.abc import Callable, Sequence
from dataclasses import dataclass, replace
from pathlib import Path

import numpy as np
import onnxruntime

from glyphgate import __version__
from glyphgate.backends.onnx_backend import OnnxBackend
from glyphgate.bundle.loading import LEXICON_FILE, MANIFEST_FILE, Bundle
from glyphgate.bundle.manifest import Manifest, ModelParts, Probe, Windows
from glyphgate.files import RowFormat
from glyphgate.gate.lexicon.lexicon_file import format_entries
from glyphgate.gate.parameters import GateParameters
from glyphgate.settings import Settings
from glyphgate.text.normalize import Normalization, TextBatch
from glyphgate.text.tokenizer import TokenIds
from glyphgate.text.windows import cut_windows
from glyphgate_export.exporting.exits import ExitPlan, plan_exits, texts_for_exits
from glyphgate_export.exporting.packing import with_packed_graph
from glyphgate_export.exporting.parity import Parity, check_parity, run_backend, synthetic_batches
from glyphgate_export.exporting.reference import batched
from glyphgate_export.exporting.source import Source, Written

_EARLY, FULL = Settings(device="cpu"), Settings(device="cpu", early_exit=False)

Report = Callable[[str], None]


@dataclass(frozen=True)
class CheckedModel:
    bundle: Bundle
    """Its manifest is not on disk yet."""
    reference: str
    parities: list[Parity]
    exits: ExitPlan | None


def write_model(
    source: Source,
    texts: Sequence[str],
    folder: Path,
    name: str,
    aggregation: str,
    report: Report,
    unlabelled: Sequence[str] = (),
) -> CheckedModel:
    """The graphs are checked on `texts`. The exits are fitted on those and on `unlabelled`."""
    if not (folder / LEXICON_FILE).exists():
        write_empty_lexicon(folder, source.tokenizer.normalization)
    length = source.max_length
    shape = Windows(length=length, overlap=length // 4, aggregation=aggregation)
    room, windows = source.tokenizer.specials.room(length), _windows(source, texts, shape)
    chosen = np.random.default_rng(0).permutation(len(windows))[: source.sample_size]
    synthetic = synthetic_batches(source.vocabulary_size, room)
    sample = [*synthetic, *batched([windows[index] for index in chosen])]

    report("writing the graphs")
    written = source.write(folder, sample)
    bundle = Bundle.of(folder, _draft(source, written.parts, folder, shape, name))

    report(f"checking each graph against {written.reference}")
    probes = [*synthetic[0], *synthetic[1], synthetic[2][1]]
    parities, bundle = _check_graphs(bundle, sample, written, probes)
    bundle = with_packed_graph(bundle, report)

    exits = None
    if len(bundle.manifest.stages) > 1:
        report("fitting the early exits")
        exits, bundle = _fit_exits(bundle, texts_for_exits([*texts, *unlabelled], room))
        if all(threshold > 1 for threshold in list(exits.thresholds.values())[:-1]):
            report(
                "warning: no early exit agrees often enough with full depth, so every block runs; "
                "more texts, as --unlabelled, may show that one does"
            )

    return CheckedModel(bundle, written.reference, parities, exits)


def write_empty_lexicon(folder: Path, normalization: Normalization) -> None:
    (folder / LEXICON_FILE).write_text(format_entries([], [], normalization), encoding="utf-8")


def write_manifest(folder: Path, manifest: Manifest) -> str:
    """Gives its checksum."""
    content = f"{manifest.model_dump_json(indent=1)}\n".encode()
    (folder / MANIFEST_FILE).write_bytes(content)
    return hashlib.sha256(content).hexdigest()


def revised(bundle: Bundle, **changes: object) -> Bundle:
    return replace(bundle, manifest=bundle.manifest.model_copy(update=changes))


def _windows(source: Source, texts: Sequence[str], shape: Windows) -> list[TokenIds]:
    ids = source.tokenizer.tokenize(TextBatch(texts, source.tokenizer.normalization)).ids
    room = source.tokenizer.specials.room(shape.length)
    return [
        ids[row][start:end]
        for row in range(len(ids))
        for start, end in cut_windows(len(ids[row]), room, shape.overlap)
    ]


def _draft(source: Source, parts: ModelParts, folder: Path, shape: Windows, name: str) -> Manifest:
    """Enough to run the graphs, whose answers then give the probes, the exits and the gate."""
    versions = {"glyphgate": __version__, "onnxruntime": onnxruntime.__version__}
    fields, separator = RowFormat.recorded_in(source.training)
    return Manifest(
        **parts.model_dump(exclude={"libraries"}),
        libraries=parts.libraries | versions,
        name=name,
        labels=list(source.task.labels),
        multi_label=source.task.multi_label,
        fields=list(fields),
        level_separator=separator if any(separator in one for one in source.task.labels) else "",
        normalization=source.tokenizer.normalization,
        windows=shape,
        gate=GateParameters(),
        checksums={f: hashlib.sha256((folder / f).read_bytes()).hexdigest() for f in parts.files},
        training=source.training,
        probes=[Probe(ids=[], expected={})],
    )


def _check_graphs(
    bundle: Bundle, sample: list[list[TokenIds]], written: Written, probes: list[TokenIds]
) -> tuple[list[Parity], Bundle]:
    """Once a graph has passed, its answers to the probes become the bundle's self-test."""
    parities, by_graph, specials = [], {}, bundle.tokenizer.specials
    for precision, settings in [("fp32", FULL), ("fp16", FULL), *int8_ways(bundle).values()]:
        backend = OnnxBackend.open(bundle, "cpu", settings, precision)
        for block, graph in backend.exits.items():
            found, expected = run_backend(backend, specials, sample, block), written.expected[block]
            parities.append(
                check_parity(
                    graph, precision, found, expected, written.reference, bundle.manifest.task
                )
            )
            by_graph[graph] = run_backend(backend, specials, [probes], block).probabilities.tolist()
    stored = [
        Probe(
            ids=ids.tolist(),
            expected={graph: [round(p, 6) for p in rows[row]] for graph, rows in by_graph.items()},
        )
        for row, ids in enumerate(probes)
    ]
    return parities, revised(bundle, probes=stored)


def _fit_exits(bundle: Bundle, texts: list[str]) -> tuple[ExitPlan, Bundle]:
    tokenizer, stages = bundle.tokenizer, bundle.manifest.stages
    # In the order of their batches, so that the lexicon's scores line up with the answers.
    texts = sorted(texts, key=lambda text: len(tokenizer.normalization.apply(text)))
    batch = TextBatch(texts, tokenizer.normalization)
    ids, staged = tokenizer.tokenize(batch).ids, OnnxBackend.open(bundle, "cpu", _EARLY)
    batches = list(batched([ids[row] for row in range(len(ids))]))
    exits = plan_exits(
        {s.block: run_backend(staged, tokenizer.specials, batches, s.block) for s in stages},
        bundle.manifest.task,
        bundle.lexicon.find(batch.points).scores,
    )
    stages = [s.model_copy(update={"threshold": exits.thresholds[s.block]}) for s in stages]
    return exits, revised(bundle, stages=stages)


def int8_ways(bundle: Bundle) -> dict[str, tuple[str, Settings]]:
    """How a CPU can serve it, the default first."""
    if bundle.manifest.stages[0].graph == bundle.manifest.graphs["int8"]:
        return {"int8": ("int8", FULL)}
    return {"int8, early exit": ("int8", _EARLY), "int8, full depth": ("int8", FULL)}
