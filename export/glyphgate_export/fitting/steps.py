"""The steps of `fit`, in order: the teacher, the cheap rungs, and the export of the ladder."""

import random
import shutil
from collections.abc import Mapping, Sequence
from contextlib import suppress
from dataclasses import dataclass, replace
from pathlib import Path

from glyphgate.bundle.loading import LEXICON_FILE
from glyphgate.bundle.manifest import Manifest
from glyphgate.bundle.task import Scores
from glyphgate.errors import BundleError, ExportError, SettingsError
from glyphgate.gate.lexicon.lexicon import Lexicon
from glyphgate.text.normalize import LATEST
from glyphgate_export.calibration.fit import GateFit
from glyphgate_export.calibration.opinions import Opinions
from glyphgate_export.exporting.encoder_source import EncoderSource
from glyphgate_export.exporting.exporter import ExportOptions, export_with_fit
from glyphgate_export.exporting.source import Source
from glyphgate_export.exporting.sources import open_source
from glyphgate_export.fitting import student as students
from glyphgate_export.fitting.budget import tokens
from glyphgate_export.fitting.cross_validation import LEXICON_FOLDS
from glyphgate_export.fitting.inheriting import (
    inherited_encoder,
    inherited_lexicon,
    inherited_teacher,
)
from glyphgate_export.fitting.job import Job
from glyphgate_export.fitting.predecessor import Predecessor, work_folder
from glyphgate_export.fitting.student import LEXICON_WORK, Student
from glyphgate_export.fitting.teacher import FEATURES_FILE, Teacher, make_teacher
from glyphgate_export.fitting.trial import UNFAMILIAR_SHARE, Trial
from glyphgate_export.pretrained.characters import CharacterVectors, character_vectors
from glyphgate_export.pretrained.kernel_head import MOST_ROWS
from glyphgate_export.pretrained.loading import load_encoder
from glyphgate_export.training.evaluation import lexicon_accuracy
from glyphgate_export.training.options import DEFAULT_START
from glyphgate_export.training.teaching import new_texts

# From so many rows of each label, and so much text, our encoder learns well on its own. A
# pretrained model is then an extra, which must take no time from it.
_PLENTY_OF_ROWS, _PLENTY_OF_TOKENS = 100, 400_000
_ASIDE_SHARE, _MOST_ASIDE = 0.05, 2000
"""Of the unlabelled texts. No rung learns them, so they show where a text may leave early."""
_LEAST_SETTLED = 0.02


@dataclass
class Ladder:
    """What was exported."""

    manifest: Manifest
    fit: GateFit
    teacher: Teacher | None
    is_wary: bool
    """Its thresholds have a floor, against texts of new labels."""


@dataclass
class Steps:
    job: Job
    unlabelled: Sequence[str]
    start: str | None
    """The pretrained model that the user named."""
    wants_expert: bool
    new_labels: bool
    old: Predecessor | None

    def run(self, out: Path, options: ExportOptions, record: Mapping[str, object]) -> Ladder:
        """`record` goes into the bundle's account of its training."""
        job, texts = self.job, new_texts(self.job.corpus, self.unlabelled)
        # In no order of time or topic, since there may be time for only the first of them.
        random.Random(0).shuffle(texts)
        count = min(int(_ASIDE_SHARE * len(texts)), _MOST_ASIDE) if len(texts) > _MOST_ASIDE else 0
        aside, texts = texts[:count], texts[count:]
        lexicons = 2 * LEXICON_FOLDS if job.validation else 4
        size = tokens(row.text for row in job.corpus.train)
        job.budget.spent += job.budget.seconds(lexicons * LEXICON_WORK * size)

        teacher = self._teacher(texts)
        student = self._student(teacher, texts)
        if teacher and student.is_distilled:
            student = students.scored_beside(student, self._left_out(teacher), job.corpus)
        options = replace(options, unlabelled=aside)
        record = {**record, **self._record(teacher)}
        ladder = self._export(student, teacher if self.wants_expert else None, out, options, record)
        gate = ladder.manifest.gate
        is_idle = (
            gate.promises and gate.expected and gate.expected.settled["model"] < _LEAST_SETTLED
        )
        if is_idle and ladder.manifest.expert and teacher and teacher.operations:
            job.display.say("The encoder settles next to nothing, so it is left out.")
            return self._export(replace(student, encoder=None), teacher, out, options, record)
        return ladder

    def _record(self, teacher: Teacher | None) -> dict[str, object]:
        """What a later `--replaces` needs to know."""
        corpus, old = self.job.corpus, self.old
        rows = len(corpus.train)
        if old and old.learnt and corpus.inherited >= old.learnt:
            rows = max(rows, old.bundle.manifest.training.get("rows", 0))
        start = teacher.source.training.get("from") if teacher else None
        return {"cross_validated": bool(self.job.validation), "rows": rows, "teacher": start}

    def _teacher(self, texts: Sequence[str]) -> Teacher | None:
        job, old, name = self.job, self.old, self.start
        keeps_student = job.validation and old and old.has_distilled(job.corpus.task)
        if not (texts or self.wants_expert or keeps_student):
            return None
        if old and not name:
            name = old.start_again(job.corpus, bool(job.validation))
        if old and not (name or job.validation):
            return self._old_teacher(old)
        if old and not (job.work / FEATURES_FILE).exists():
            with suppress(OSError):  # the rows of earlier weeks need not be read again
                shutil.copy(work_folder(old.bundle.folder) / FEATURES_FILE, job.work)
        needs_encoder = texts or not self.wants_expert or len(job.corpus.train) > MOST_ROWS
        is_extra = not (name or job.budget.speed.has_gpu) and self._has_plenty()
        kept_back = students.encoder_seconds(job, in_full=is_extra) if needs_encoder else 0
        try:
            return make_teacher(job, name, job.budget.left - kept_back, self.new_labels, is_extra)
        except (BundleError, SettingsError) as error:
            if self.start:
                raise
            job.display.warn(f"going on without a pretrained model: {error}")
            job.notes.append(
                "A pretrained model adds most where labels are few, and only it can use unlabelled "
                f"texts. Download {name or DEFAULT_START} elsewhere, and give its folder as --from."
            )
            return None

    def _has_plenty(self) -> bool:
        rows, labels = self.job.corpus.train, self.job.corpus.labels
        is_long = tokens((row.text for row in rows), 128) > _PLENTY_OF_TOKENS
        return is_long and len(rows) >= _PLENTY_OF_ROWS * len(labels)

    def _old_teacher(self, old: Predecessor) -> Teacher | None:
        if not old.knows(self.job.corpus.task):
            self.job.notes.append(
                "The labels have changed, so the old bundle can be no expert, and can label no "
                f"unlabelled texts. --from {DEFAULT_START} fits a new model for both."
            )
            return None
        bundle = old.bundle.open_expert() or old.bundle
        operations = 2 * model.layer_weights if (model := bundle.manifest.pretrained) else 0
        folder = inherited_teacher(bundle, old.label_map, self.job.work / "renamed-teacher")
        return Teacher(open_source(folder), operations, folder=folder)

    def _student(self, teacher: Teacher | None, texts: Sequence[str]) -> Student:
        job, old = self.job, self.old
        known = teacher.characters if teacher else self._characters()
        if job.validation and teacher and 0 < len(texts) < len(job.corpus.train):
            job.notes.append(
                f"The {len(texts):,} unlabelled texts are fewer than the rows, so none is used."
            )
            texts = []
        corpus = job.corpus
        if teacher and texts:
            try:
                corpus = students.teach(job, teacher, texts)
            except ExportError as error:
                job.display.warn(f"going on without the unlabelled texts: {error}")
        if job.validation:
            if corpus.taught:
                return students.distilled(job, corpus, known)
            if teacher and old and old.has_distilled(corpus.task):
                job.display.say(f"Keeping the encoder and the lexicon of {old.bundle.folder}")
                encoder = inherited_encoder(old.bundle.folder, old.label_map)
                learnt = corpus.fingerprints | old.learnt
                return Student(encoder, old.bundle.folder / LEXICON_FILE, learnt, is_distilled=True)
            if teacher and self.wants_expert:
                return students.lexicon_alone(job, known)
            return students.cross_validated(job, known)
        if old and not old.bundle.manifest.pretrained and corpus.inherited >= old.learnt:
            start = inherited_encoder(old.bundle.folder, old.label_map)
            return self._with_old_lexicon(students.held_out(job, corpus, known, start), old)
        is_few = len(corpus.learnt) <= MOST_ROWS and not corpus.taught
        if is_few and teacher and self.wants_expert and teacher.operations:
            return students.lexicon_alone(job, known)
        return students.held_out(job, corpus, known, None)

    def _characters(self) -> CharacterVectors | None:
        """A bundle without an expert can still start from a pretrained model's characters."""
        if self.wants_expert or not self.job.validation:
            return None
        try:
            loaded = load_encoder(self.start or DEFAULT_START, self.job.corpus.labels, blocks=1)
        except (BundleError, SettingsError):
            if self.start:
                raise
            return None
        return character_vectors(loaded, LATEST)

    def _with_old_lexicon(self, student: Student, old: Predecessor) -> Student:
        assert student.encoder
        corpus, normalization = self.job.corpus, student.encoder.vocabulary.normalization
        path = self.job.work / "inherited.tsv"
        kept = inherited_lexicon(old, student.lexicon, corpus.task, normalization, path)
        best = max(student.lexicon, kept, key=lambda p: lexicon_accuracy(p, corpus, normalization))
        return replace(student, lexicon=best)

    def _export(
        self,
        student: Student,
        teacher: Teacher | None,
        out: Path,
        options: ExportOptions,
        record: Mapping[str, object],
    ) -> Ladder:
        """`teacher` is the expert above an encoder, and otherwise the bundle's model."""
        job, opinions = self.job, student.out_of_fold
        if student.encoder:
            source: Source = EncoderSource(student.encoder)
            options = replace(options, expert=teacher.bundle(job) if teacher else None)
        else:
            assert teacher
            source, options = teacher.source, replace(options, unlabelled=())
        if opinions and teacher:
            left_out = self._left_out(teacher)
            opinions = (
                replace(opinions, expert=left_out)
                if student.encoder
                else replace(opinions, model=left_out)
            )
        if teacher and teacher.solved:
            rows, own = teacher.rows, Opinions(model=teacher.solved.left_out)
            if opinions:
                rows, own = job.corpus.dev, replace(opinions, model=left_out, expert=None)
            lexicon = Lexicon.load(student.lexicon, job.corpus.task, LATEST)
            trial = Trial(teacher.solved, rows, own, lexicon)
            options = replace(
                options,
                floors=trial.floors(options.targets, bool(student.encoder)),
                mixes_latin=True,
                unfamiliar_share=UNFAMILIAR_SHARE,
            )
        source.training = source.training | dict(record) | {"distilled": student.is_distilled}
        options = replace(
            options, lexicon=student.lexicon, learnt=student.learnt, out_of_fold=opinions
        )
        shutil.rmtree(out, ignore_errors=True)
        manifest, fit = export_with_fit(source, job.corpus.dev, out, options, job.display.say)
        return Ladder(manifest, fit, teacher, options.floors.model > 0)

    def _left_out(self, teacher: Teacher) -> Scores:
        assert teacher.solved and self.job.validation
        return teacher.solved.left_out[self.job.validation.checked]
