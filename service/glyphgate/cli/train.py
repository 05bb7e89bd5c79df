"""`glyphgate train`"""

from pathlib import Path
from typing import Annotated

import typer
from rich.progress import Progress

from glyphgate.text.files import read_examples


def train(
    data: Annotated[list[Path], typer.Argument(help="Labelled files.")],
    out: Annotated[Path, typer.Option(help="Folder for the checkpoint.")],
    dev: Annotated[Path, typer.Option(help="Labelled file that picks the best checkpoint.")],
    preset: str = "base",
    epochs: int = 3,
    deep_share: float = 1.0,
) -> None:
    """Train an encoder. Repeat the command to resume a run that was killed."""
    from glyphgate_export.training.options import TrainingOptions
    from glyphgate_export.training.trainer import Trainer

    options = TrainingOptions.model_validate(
        {"preset": preset, "epochs": epochs, "deep_share": deep_share}
    )
    with Progress() as progress:
        Trainer(read_examples(data), read_examples([dev]), out, options).run(progress)
