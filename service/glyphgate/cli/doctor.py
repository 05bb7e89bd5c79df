"""`glyphgate doctor`"""

import typer

from glyphgate.cli.model_options import Model, runs_model
from glyphgate.settings import Settings


@runs_model("device", "device_id")
def doctor(model: Model = None, *, settings: Settings) -> None:
    """Check the runtime, the driver and the libraries, and run the self-test on each device.

    With --device cuda, a missing GPU is a failure.
    """
    from glyphgate.bundle.loading import EXAMPLE_BUNDLE
    from glyphgate.engine.diagnosis import diagnose
    from glyphgate.pipeline.selftest import replay_texts

    failed = False
    for finding in diagnose(model or EXAMPLE_BUNDLE, settings, replay_texts):
        print(f"{finding.verdict:8}{finding.subject:16}{finding.detail}")
        failed |= finding.verdict == "FAILED"
    raise typer.Exit(int(failed))
