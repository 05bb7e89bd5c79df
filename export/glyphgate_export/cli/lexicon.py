"""`glyphgate lexicon`"""

import shutil
from pathlib import Path
from typing import Annotated

import typer

from glyphgate.cli.file_options import also_read, reads_files
from glyphgate.errors import DataError
from glyphgate.files import FileOptions, read_examples
from glyphgate.text.normalize import LATEST, Normalization
from glyphgate_export.cli.gate_options import MultiLabel
from glyphgate_export.cli.normalization_option import normalization_option


@reads_files
def lexicon(
    data: Annotated[
        list[Path], typer.Argument(help="Labelled files: the training rows, never the dev rows.")
    ],
    out: Annotated[Path, typer.Option(help="The file to write, such as lexicon.tsv.")],
    normalization: Annotated[int, normalization_option("2")] = LATEST.value,
    multi_label: MultiLabel = False,
    *,
    reading: FileOptions,
) -> None:
    """Learn the weighted phrases that the gate consults, without training the model again."""
    from glyphgate.bundle.fingerprints import beside, fingerprint, write_fingerprints
    from glyphgate.bundle.loading import MANIFEST_FILE
    from glyphgate.files.output import check_target, drafting
    from glyphgate_export.calibration.lexicon import write_lexicon
    from glyphgate_export.folders import previous
    from glyphgate_export.training.data.corpus import task_of

    check_target(out, [*data, *also_read(reading)])
    examples = read_examples(data, reading, multi_label=multi_label or None)
    if len((task := task_of(examples)).labels) < 2:
        raise DataError(f"{data[0]}: a lexicon tells labels apart, so it needs rows of two or more")
    if out.is_file() and (out.parent / MANIFEST_FILE).exists():
        with drafting(kept := previous(out)) as draft:  # it may have been edited by hand
            shutil.copyfile(out, draft)
        print(f"The bundle's earlier lexicon is kept as {kept}.")
    count = write_lexicon(examples, task, out, Normalization(normalization))
    if out.is_file():
        write_fingerprints(out.parent, {fingerprint(row.text) for row in examples}, beside(out))
    print(
        f"Wrote {count:,} phrases from {len(examples):,} rows to {out}. Fit the gate to them with: "
        f"glyphgate export SOURCE --lexicon {out} --dev DATA --out DIR"
    )
