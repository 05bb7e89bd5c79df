"""What every step of `fit` shares."""

from collections.abc import Iterator
from contextlib import contextmanager
from dataclasses import dataclass, field
from functools import cached_property
from pathlib import Path

from filelock import FileLock, Timeout

from glyphgate.errors import TrainingError
from glyphgate.files.output import blaming
from glyphgate.gate.lexicon.lexicon import Lexicon
from glyphgate.text.normalize import LATEST, TextBatch
from glyphgate_export.calibration.lexicon import learn_entries
from glyphgate_export.calibration.opinions import Opinions
from glyphgate_export.fitting.budget import Budget, Speed
from glyphgate_export.fitting.cross_validation import CrossValidation
from glyphgate_export.pretrained.characters import CharacterVectors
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

    @cached_property
    def plain_lexicon(self) -> Opinions:
        """The baseline's opinions: those of a linear model on the rows' TF-IDF."""
        return self.lexicon_opinions(None)

    def lexicon_opinions(self, known: CharacterVectors | None) -> Opinions:
        """Of the dev rows, by lexicons that did not learn from them."""
        if self.validation:
            return self.validation.lexicon_opinions(known)
        task, texts = self.corpus.task, [row.text for row in self.corpus.dev]
        lexicon = Lexicon(learn_entries(self.corpus.train, task, LATEST, known), task)
        return Opinions(lexicon=lexicon.find(TextBatch(texts, LATEST).points).scores)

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
