"""The steps of `fit`, in order. Each keeps its result, so a repeated command goes on from there."""

from collections.abc import Sequence
from contextlib import suppress
from dataclasses import dataclass, replace
from pathlib import Path

from glyphgate.bundle.fingerprints import read_fingerprints
from glyphgate.bundle.loading import LEXICON_FILE, RULES_FILE, read_manifest
from glyphgate.errors import BundleError, SettingsError
from glyphgate_export.calibration.promise import Targets
from glyphgate_export.checkpoint import Checkpoint
from glyphgate_export.exporting.exporter import ExportOptions, export_bundle
from glyphgate_export.exporting.folder import check_replaceable
from glyphgate_export.exporting.sources import open_source
from glyphgate_export.fitting import plan
from glyphgate_export.training.corpus import Corpus
from glyphgate_export.training.folder import RunFolder
from glyphgate_export.training.options import DEFAULT_START, TrainingOptions
from glyphgate_export.training.progress import Display
from glyphgate_export.training.record import read_record
from glyphgate_export.training.teaching import new_texts, taught_by
from glyphgate_export.training.trainer import Trainer, trainer_for


@dataclass
class Fit:
    corpus: Corpus
    unlabelled: Sequence[str]
    out: Path
    options: ExportOptions
    start: str | None
    """The pretrained model that the user named."""
    wants_expert: bool
    display: Display

    def __post_init__(self) -> None:
        self.work = self.out.resolve().with_name(f"{self.out.resolve().name}.work")
        self.advice: list[str] = []
        """What would give a better bundle."""

    def run(self) -> Path | None:
        """Gives the teacher's bundle, if there was a teacher."""
        check_replaceable(self.out)
        self.options.targets.check(self.corpus.labels)
        texts, trainer = new_texts(self.corpus, self.unlabelled), self._teachers_trainer()
        self.display.say(
            f"This takes about {plan.minutes(self.corpus, texts, bool(trainer))} minutes here. "
            f"If it is stopped, the same command goes on from what {self.work} holds."
        )
        teacher, corpus = self._make_teacher(trainer) if trainer else None, self.corpus
        del trainer
        if teacher and texts:
            corpus = taught_by(teacher, corpus, self.unlabelled, self.work, self.display)
        elif teacher:
            self.advice.append(
                "With --unlabelled and some ten thousand texts from your logs, the encoder would "
                "come close to the expert."
            )
        folder = RunFolder(self.work / "encoder")
        self._finish(trainer_for(corpus, folder, plan.encoder_options(corpus), self.display))
        options = replace(
            self.options,
            lexicon=folder.path / LEXICON_FILE,
            rules=self.options.rules
            or next((p for p in [self.out / RULES_FILE] if p.exists()), None),
            expert=teacher if self.wants_expert else None,
            learnt=corpus.fingerprints,
        )
        export_bundle(Checkpoint.load(folder.path), corpus.dev, self.out, options, self.display.say)
        return teacher

    def _teachers_trainer(self) -> Trainer | None:
        if not (self.unlabelled or self.wants_expert):
            return None
        if not (self.start or plan.teacher_is_worthwhile(self.corpus)):
            self.advice.append(
                "With this many rows and no GPU, a pretrained model would have time for only a few "
                f"of them, so none was used. --from {DEFAULT_START} tries one all the same."
            )
            return None
        folder = RunFolder(self.work / "teacher")
        try:
            return trainer_for(
                self.corpus, folder, TrainingOptions(), self.display, self.start or DEFAULT_START
            )
        except (BundleError, SettingsError) as error:
            if self.start:
                raise
            self.display.warn(f"going on without a pretrained model: {error}")
            self.advice.append(
                "A pretrained model adds most where labels are few, and only it can use unlabelled "
                f"texts. Download {DEFAULT_START} elsewhere, and give its folder as --from."
            )
            return None

    def _make_teacher(self, trainer: Trainer) -> Path:
        self._finish(trainer)
        folder, bundle = trainer.folder.path, self.work / "teacher-bundle"
        with suppress(BundleError):
            manifest = read_manifest(bundle)
            is_same = manifest.training.get("run") == read_record(folder)["run"]
            if is_same and Targets.of(manifest.gate) == self.options.targets:
                return bundle
        self.display.say("Exporting the teacher")
        options = ExportOptions("teacher", self.options.targets, learnt=read_fingerprints(folder))
        export_bundle(open_source(folder), self.corpus.dev, bundle, options)
        return bundle

    def _finish(self, trainer: Trainer) -> None:
        if trainer.has_finished:
            self.display.say(f"Reusing the model in {trainer.folder.path}")
        else:
            trainer.forget_another_run()
            trainer.run()
