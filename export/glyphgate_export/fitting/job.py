"""What every step of `fit` shares."""

from collections.abc import Iterator
from contextlib import contextmanager
from dataclasses import dataclass, field
from pathlib import Path

from filelock import FileLock, Timeout

from glyphgate.errors import TrainingError
from glyphgate.files.output import blaming
from glyphgate_export.fitting.budget import Budget, Speed
from glyphgate_export.fitting.cross_validation import CrossValidation
from glyphgate_export.training.data.corpus import Corpus
from glyphgate_export.training.progress import Display
from glyphgate_export.training.trainer import Trainer


@dataclass
class Job:
    corpus: Corpus
    validation: CrossValidation | None
    """None where the dev rows are held out."""
    work: Path
    """Each step keeps its result in this folder, so a repeated command goes on from there."""
    budget: Budget
    display: Display
    notes: list[str] = field(default_factory=list)
    """What was left out, and how to get it."""

    @classmethod
    @contextmanager
    def begin(
        cls,
        corpus: Corpus,
        validation: CrossValidation | None,
        work: Path,
        minutes: float,
        display: Display,
    ) -> Iterator["Job"]:
        work.mkdir(parents=True, exist_ok=True)
        try:
            lock = FileLock(work / ".lock").acquire(timeout=0)
        except Timeout:
            raise TrainingError(
                f"{work}: another fit is at work here; wait, or choose another --out"
            ) from None
        with lock, blaming(work):
            display.say(f"If this is stopped, the same command goes on from what {work} holds.")
            budget = Budget(Speed.kept_in(work / "speed.json"), minutes)
            yield cls(corpus, validation, work, budget, display)

    def leave_out(self, work: str) -> None:
        self.notes.append(f"Left out for --minutes {self.budget.minutes:g}: {work}.")
        self.display.say(self.notes[-1])

    def finish(self, trainer: Trainer) -> Path:
        if trainer.has_finished:
            self.display.say(f"Reusing the model in {trainer.folder.path}")
        else:
            trainer.forget_another_run()
            trainer.run()
        return trainer.folder.path
