"""The steps of `fit`, in order. Each keeps its result, so a repeated command goes on from there."""

import math
import random
from collections.abc import Sequence
from contextlib import suppress
from dataclasses import dataclass, replace
from pathlib import Path

from glyphgate.bundle.loading import LEXICON_FILE, RULES_FILE, read_manifest
from glyphgate.errors import BundleError, ExportError, SettingsError
from glyphgate.text.normalize import LATEST
from glyphgate_export.calibration.lexicon import write_lexicon
from glyphgate_export.checkpoint import Checkpoint
from glyphgate_export.exporting.exporter import ExportOptions, export_bundle
from glyphgate_export.exporting.folder import check_replaceable, replacing
from glyphgate_export.exporting.model_files import write_manifest, write_model
from glyphgate_export.exporting.sources import open_source
from glyphgate_export.fitting.inheriting import (
    inherited_encoder,
    inherited_lexicon,
    inherited_teacher,
)
from glyphgate_export.fitting.plan import CHECKED_TOKENS, WINDOW, Plan, Planner, Shape, Teacher
from glyphgate_export.fitting.predecessor import Predecessor, work_folder
from glyphgate_export.fitting.speed import Speed
from glyphgate_export.pretrained.loading import read_config
from glyphgate_export.training.data.corpus import Corpus
from glyphgate_export.training.evaluation import lexicon_accuracy
from glyphgate_export.training.folder import RunFolder
from glyphgate_export.training.options import DEFAULT_START, TrainingOptions
from glyphgate_export.training.progress import Display
from glyphgate_export.training.record import read_record
from glyphgate_export.training.teaching import new_texts, taught_by
from glyphgate_export.training.trainer import Trainer, trainer_for

# A frozen teacher has no checkpoints to choose between, so a few dev rows are check enough.
_FROZEN_DEV_ROWS, _FEWEST_CHECKED = 100, 16
# A vocabulary larger than this has words, and gives Chinese text fewer tokens than characters.
_WORD_VOCABULARY, _TOKENS_PER_CHARACTER = 200_000, 0.7


@dataclass
class Fit:
    corpus: Corpus
    unlabelled: Sequence[str]
    out: Path
    options: ExportOptions
    start: str | None
    """The pretrained model that the user named."""
    wants_expert: bool
    minutes: float
    display: Display
    old: Predecessor | None = None

    def __post_init__(self) -> None:
        self.work = work_folder(self.out)
        self.baseline = self.work / "baseline.tsv"
        """The lexicon of the labelled rows alone, which is a linear model on their TF-IDF."""
        self.advice: list[str] = []
        """What would give a better bundle."""
        self._missing: list[str] = []
        """Why pretrained models could not be loaded."""

    def run(self) -> None:
        check_replaceable(self.out)
        self.options.targets.check(self.corpus.labels)
        # In no order of time or topic, since there may be time for only the first of them.
        texts, corpus = new_texts(self.corpus, self.unlabelled), self.corpus
        random.Random(0).shuffle(texts)
        old, start = self.old, None
        if old and not old.bundle.manifest.pretrained:
            start = inherited_encoder(old.bundle.folder, old.label_map)
        normalization = start.vocabulary.normalization if start else LATEST
        plan, teacher = self._plan(texts, start)
        self.display.say(
            f"This takes about {math.ceil(plan.seconds / 60)} minutes here. "
            f"If it is stopped, the same command goes on from what {self.work} holds."
        )
        if plan.left_out:
            self.advice.append(
                f"Left out for --minutes {self.minutes:g}: {'; '.join(plan.left_out)}."
            )
            self.display.say(self.advice[-1])
        write_lexicon(corpus.train, corpus.task, self.baseline, normalization)
        baseline = lexicon_accuracy(self.baseline, corpus, normalization)
        self.display.say(f"The baseline, a linear model on TF-IDF: dev accuracy {baseline:.2%}")
        if isinstance(teacher, Trainer):
            teacher = self._make_teacher(teacher)
        if teacher and plan.unlabelled:
            corpus = taught_by(teacher, corpus, texts[: plan.unlabelled], self.work, self.display)
        elif teacher and not (texts or old):
            self.advice.append(
                "With --unlabelled and some ten thousand texts from your logs, the encoder would "
                "come close to the expert."
            )
        folder = RunFolder(self.work / "encoder")
        self._finish(trainer_for(corpus, folder, plan.encoder, self.display, start))
        lexicons = [folder.path / LEXICON_FILE] * bool(corpus.taught) + [self.baseline]
        if old and start:
            path = self.work / "inherited.tsv"
            lexicons.append(inherited_lexicon(old, self.baseline, corpus.task, normalization, path))
        lexicon = max(lexicons, key=lambda path: lexicon_accuracy(path, corpus, normalization))
        options = replace(
            self.options,
            lexicon=lexicon,
            rules=self.options.rules
            or next((p for p in [self.out / RULES_FILE] if p.exists()), None),
            expert=teacher if self.wants_expert else None,
            learnt=corpus.fingerprints,
        )
        export_bundle(Checkpoint.load(folder.path), corpus.dev, self.out, options, self.display.say)

    def _plan(
        self, texts: Sequence[str], start: Checkpoint | None
    ) -> tuple[Plan, Trainer | Path | None]:
        """With the teacher: one to train, or a bundle."""
        weights = sum(one.numel() for one in start.encoder.blocks.parameters()) if start else None
        speed = Speed.kept_in(self.work / "speed.json")
        planner = Planner(self.corpus, texts, speed, self.minutes, weights)
        if not (texts or self.wants_expert):
            return planner.plan(None), None
        if (old := self.old) and not self.start:
            if old.knows(self.corpus.task):
                return self._plan_with_old_teacher(planner, old)
            if start:
                self.advice.append(
                    "The labels have changed, so the old bundle can be no expert, and can label no "
                    f"unlabelled texts. --from {DEFAULT_START} trains a new model for both."
                )
                return planner.plan(None), None
        if not (self.start or planner.wants_teacher()):
            self.advice.append(
                "With this many rows and no GPU, a pretrained model would have time for only a few "
                f"of them, so none was used. --from {DEFAULT_START} tries one all the same."
            )
            return planner.plan(None), None
        teacher = planner.teacher(self.start, self._shape)
        if teacher and (trainer := self._trainer(teacher)):
            return planner.plan(teacher), trainer
        plan = planner.plan(None)
        if self._missing:
            self.display.warn(f"going on without a pretrained model: {self._missing[0]}")
            self.advice.append(
                "A pretrained model adds most where labels are few, and only it can use unlabelled "
                f"texts. Download {DEFAULT_START} elsewhere, and give its folder as --from."
            )
        else:
            plan.left_out.insert(
                0, "a pretrained model" + " and the unlabelled texts" * bool(texts)
            )
        return plan, None

    def _plan_with_old_teacher(self, planner: Planner, old: Predecessor) -> tuple[Plan, Path]:
        bundle = old.bundle.open_expert() or old.bundle
        operations = 2 * model.layer_weights if (model := bundle.manifest.pretrained) else 0
        plan = planner.plan(Teacher(str(bundle.folder), TrainingOptions(), operations, seconds=0))
        return plan, inherited_teacher(bundle, old.label_map, self.work / "renamed-teacher")

    def _shape(self, start: str) -> Shape | None:
        try:
            config = read_config(start)
        except (BundleError, SettingsError) as error:
            self._do_without(error)
            return None
        tokens = _TOKENS_PER_CHARACTER if config.vocab_size > _WORD_VOCABULARY else 1
        # A layer has the weights of 12 square matrices, and each is multiplied and added.
        return Shape(config.num_hidden_layers, 2 * 12 * config.hidden_size**2 * tokens)

    def _trainer(self, teacher: Teacher) -> Trainer | None:
        corpus, folder = self.corpus, RunFolder(self.work / "teacher")
        if teacher.is_frozen:
            corpus = replace(
                corpus, dev=corpus.dev[:: math.ceil(len(corpus.dev) / _FROZEN_DEV_ROWS)]
            )
        try:
            return trainer_for(corpus, folder, teacher.options, self.display, teacher.start)
        except (BundleError, SettingsError) as error:
            self._do_without(error)
            return None

    def _do_without(self, error: Exception) -> None:
        if self.start:
            raise error
        self._missing.append(str(error))

    def _make_teacher(self, trainer: Trainer) -> Path | None:
        """A bundle without a gate: the outer bundle's is the one that counts."""
        self._finish(trainer)
        folder, bundle = trainer.folder.path, self.work / "teacher-bundle"
        with suppress(BundleError):
            if read_manifest(bundle).training.get("run") == read_record(folder)["run"]:
                return bundle
        self.display.say("Exporting the teacher")
        source, texts = open_source(folder), [row.text for row in self.corpus.dev]
        rows = CHECKED_TOKENS * len(texts) // sum(min(len(text), WINDOW) for text in texts)
        source.sample_size = min(max(rows, _FEWEST_CHECKED), source.sample_size)
        try:
            with replacing(bundle) as new:
                model = write_model(source, texts, new, "teacher", "mean", lambda step: None)
                write_manifest(new, model.bundle.manifest)
        except ExportError as error:
            self.display.warn(f"going on without the teacher: {error}")
            return None
        return bundle

    def _finish(self, trainer: Trainer) -> None:
        if trainer.has_finished:
            self.display.say(f"Reusing the model in {trainer.folder.path}")
        else:
            trainer.forget_another_run()
            trainer.run()
