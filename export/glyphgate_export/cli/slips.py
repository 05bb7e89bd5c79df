"""`glyphgate slips`"""

from contextlib import suppress
from pathlib import Path
from typing import Annotated

import typer

from glyphgate.cli.file_options import also_read, reads_files
from glyphgate.errors import DataError
from glyphgate.files import FileOptions, open_table, read_texts
from glyphgate.files.output import check_target


@reads_files
def slips(
    sentences: Annotated[list[Path], typer.Argument(help="Files of correct sentences.")],
    out: Annotated[Path, typer.Option(help="Folder for train.jsonl, dev.jsonl and test.jsonl.")],
    rounds: Annotated[
        int, typer.Option(min=1, max=1000, help="Times that a training sentence may be used.")
    ] = 20,
    excerpts: Annotated[
        float, typer.Option(min=0, max=1, help="Share of training rows cut short around the spot.")
    ] = 0.8,
    seed: Annotated[int, typer.Option(min=0, help="Each seed gives other rows.")] = 0,
    *,
    reading: FileOptions,
) -> None:
    """Make `clean` and `typo` rows from correct sentences, by swapping 在/再 and 的/地/得."""
    from glyphgate_export.folders import replacing_folder
    from glyphgate_export.training.data.corpus import write_examples
    from glyphgate_export.training.data.slips import build_task

    task = build_task(read_texts(sentences, reading), rounds, excerpts, seed)
    files = {out / f"{name}.jsonl": rows for name, rows in task.splits.items()}
    for path in filter(Path.exists, files):
        check_target(path, [*sentences, *also_read(reading)])
        if not _holds_slips(path):
            raise DataError(f"{path}: holds other rows than slips writes; choose another --out")
    with replacing_folder(out, "train.jsonl") as new:  # splits of two seeds would share sentences
        for path, rows in files.items():
            write_examples(new / path.name, rows)
    for path, rows in files.items():
        print(f"{path}: {len(rows):,} rows")
    print(f"Counting the five characters scores {task.counting_accuracy:.1%} on the test split.")
    print("Train with --augment 0: homophone augmentation would spoil these labels.")


def _holds_slips(path: Path) -> bool:
    with suppress(DataError), open_table(path, FileOptions(), labelled=True) as table:
        return all(row.labels in (("clean",), ("typo",)) for row in table.rows)
    return False
