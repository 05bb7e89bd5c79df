"""A teacher or an expert: any source, as a bundle that our own pipeline can run."""

import tempfile
from collections.abc import Iterator, Sequence
from contextlib import contextmanager
from dataclasses import replace
from pathlib import Path

from glyphgate.bundle.loading import MANIFEST_FILE, Bundle
from glyphgate.bundle.task import Task
from glyphgate.errors import SettingsError
from glyphgate.gate.parameters import GateParameters
from glyphgate_export.exporting.model_files import (
    Report,
    write_empty_lexicon,
    write_manifest,
    write_model,
)
from glyphgate_export.exporting.packing import with_packed_graph
from glyphgate_export.exporting.probing import with_text_probes
from glyphgate_export.exporting.sources import open_source
from glyphgate_export.training.data.corpus import listed

_SAMPLE = 1000


@contextmanager
def as_bundle(
    path: Path, task: Task, texts: Sequence[str], flag: str, report: Report
) -> Iterator[Bundle]:
    """A source that is no bundle yet is exported to a temporary folder, and checked on `texts`."""
    if (path / MANIFEST_FILE).exists():
        bundle = Bundle.open(path)
        _check_task(bundle.manifest.task, task, f"{flag} {path}")
        yield bundle
        return
    source = open_source(path, task_labels=lambda: task.labels)
    _check_task(source.task, task, f"{flag} {path}")
    with tempfile.TemporaryDirectory() as folder:
        draft = write_model(source, texts[:_SAMPLE], Path(folder), path.name, "mean", report).bundle
        del source
        write_manifest(draft.folder, draft.manifest)
        yield draft


def label_order(bundle: Bundle, task: Task) -> list[int]:
    """For each of the task's labels, its column in the bundle's output."""
    return [bundle.manifest.labels.index(label) for label in task.labels]


def copy_as_expert(bundle: Bundle, folder: Path, report: Report) -> str:
    """Only the model: the outer bundle's gate, lexicon and rules count. Gives its checksum."""
    folder.mkdir()
    for name in bundle.manifest.files:
        (folder / name).write_bytes(bundle.read(name))
    write_empty_lexicon(folder, bundle.tokenizer.normalization)
    if not bundle.manifest.packed:  # it may be from an earlier release
        bundle = with_packed_graph(replace(bundle, folder=folder), report)
    windows = bundle.manifest.windows.model_copy(update={"aggregation": "mean"})
    bare = {"gate": GateParameters(), "expert": None, "windows": windows}
    copy = Bundle.of(folder, bundle.manifest.model_copy(update=bare))
    return write_manifest(folder, with_text_probes(copy).manifest)


def _check_task(found: Task, wanted: Task, name: str) -> None:
    if set(found.labels) != set(wanted.labels):
        raise SettingsError(
            f"{name}: its labels are {listed(found.labels)}, where they must be "
            f"{listed(wanted.labels)}; train both on the same labels, or export it with "
            "--labels first"
        )
    if found.multi_label != wanted.multi_label:
        gives = "several labels" if found.multi_label else "one label"
        raise SettingsError(f"{name}: it gives a text {gives}, and this model does not")
