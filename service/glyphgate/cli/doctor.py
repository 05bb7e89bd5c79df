"""`glyphgate doctor`"""

from pathlib import Path
from typing import Annotated

import typer


def doctor(
    model: Annotated[Path | None, typer.Option(help="A bundle; by default the example.")] = None,
    device: Annotated[
        str, typer.Option(metavar="auto|cpu|cuda", help="With cuda, a missing GPU is a failure.")
    ] = "auto",
    device_id: Annotated[int, typer.Option(help="Which of the visible GPUs to try.")] = 0,
) -> None:
    """Check the runtime, the driver and the libraries, and run the self-test on each device."""
    from glyphgate.bundle.loading import EXAMPLE_BUNDLE
    from glyphgate.engine.diagnosis import diagnose
    from glyphgate.settings import Settings

    settings = Settings.model_validate({"device": device, "device_id": device_id})
    failed = False
    for finding in diagnose(model or EXAMPLE_BUNDLE, settings):
        print(f"{finding.verdict:8}{finding.subject:16}{finding.detail}")
        failed |= finding.verdict == "FAILED"
    raise typer.Exit(int(failed))
