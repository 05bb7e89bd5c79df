"""The steps of an export, in order."""

import shutil
from collections.abc import Sequence, Set
from contextlib import ExitStack
from dataclasses import dataclass, field
from pathlib import Path

from glyphgate.bundle.fingerprints import fingerprint, read_fingerprints, write_fingerprints
from glyphgate.bundle.label_map import LabelMap
from glyphgate.bundle.loading import EXPERT_FOLDER, LEXICON_FILE, Bundle
from glyphgate.bundle.manifest import Manifest
from glyphgate.errors import DataError, ExportError
from glyphgate.files import Example
from glyphgate.files.examples import each_text_once
from glyphgate.gate.lexicon.lexicon import Lexicon
from glyphgate.gate.parameters import CLOSED, GateParameters
from glyphgate.pipeline.reader import parse_aggregation
from glyphgate_export.calibration.branches import level_scores, promise_branches
from glyphgate_export.calibration.fit import GateFit
from glyphgate_export.calibration.promise import Targets
from glyphgate_export.calibration.ranking import promise_ranking
from glyphgate_export.checkpoint import Checkpoint
from glyphgate_export.exporting.card import (
    CARD_FILE,
    expert_table,
    level_table,
    model_card,
    rung_table,
    target_table,
)
from glyphgate_export.exporting.encoder_source import EncoderSource
from glyphgate_export.exporting.folder import replacing
from glyphgate_export.exporting.gating import GateOptions, Gating
from glyphgate_export.exporting.helpers import as_bundle, copy_as_expert
from glyphgate_export.exporting.label_checks import check_better_than_chance, check_order
from glyphgate_export.exporting.model_files import Report, revised, write_manifest, write_model
from glyphgate_export.exporting.probing import with_text_probes
from glyphgate_export.exporting.rule_files import copy_rules
from glyphgate_export.exporting.source import Source
from glyphgate_export.training.data.corpus import no_promise_on_teacher

_CROSS_VALIDATED = (
    "Those rows were also learnt from, and each was scored as if left out, so the bound is "
    "cross-validated and not exact."
)


@dataclass(frozen=True)
class ExportOptions(GateOptions):
    name: str
    targets: Targets = field(default_factory=Targets)
    aggregation: str = "mean"
    lexicon: Path | None = None
    rules: Path | None = None
    label_map: LabelMap = field(default_factory=LabelMap)
    """For the labels in `rules`."""
    expert: Path | None = None
    learnt: Set[str] = frozenset()
    """Fingerprints of the texts that the model and the lexicon learnt from."""
    require_promise: bool = False


def export_bundle(
    source: Source | Checkpoint,
    dev: Sequence[Example],
    out: Path,
    options: ExportOptions,
    report: Report = lambda step: None,
) -> Manifest:
    """`out` is replaced by a whole bundle, or stays as it was."""
    return export_with_fit(source, dev, out, options, report)[0]


def export_with_fit(
    source: Source | Checkpoint,
    dev: Sequence[Example],
    out: Path,
    options: ExportOptions,
    report: Report = lambda step: None,
) -> tuple[Manifest, GateFit]:
    """The fit can tell the dev rows' answers, and what other targets would accept."""
    source = EncoderSource(source) if isinstance(source, Checkpoint) else source
    parse_aggregation(options.aggregation, source.task)
    options.targets.check(source.task.labels)
    with replacing(out, report) as folder:
        return write_bundle(source, dev, folder, options, report)


def write_bundle(
    source: Source, dev: Sequence[Example], folder: Path, options: ExportOptions, report: Report
) -> tuple[Manifest, GateFit]:
    task, targets = source.task, options.targets
    learnt = {*options.learnt, *(read_fingerprints(options.expert) if options.expert else ())}
    if not options.out_of_fold:
        dev = each_text_once(_unseen(dev, learnt, report), lambda said: report(f"warning: {said}"))
    texts, truth = (
        [row.text for row in dev],
        task.truth([row.labels for row in dev], lambda row: "--dev"),
    )
    _copy_editable_files(folder, source, options)
    with ExitStack() as stack:
        expert = options.expert and stack.enter_context(
            as_bundle(options.expert, task, texts, "--expert", report)
        )
        aggregation = "any" if task.multi_label else options.aggregation
        model = write_model(
            source, texts, folder, options.name, aggregation, report, options.unlabelled
        )
        gating = Gating(model.bundle, texts, truth, targets, options, report)
        tables, checksum = [], None
        gating.fit.can_promise = not any(row.by_teacher for row in dev)
        _check_labels(source, gating, options)
        gating.fit_passages()
        gating.add_unlabelled()
        if expert and (weighed := gating.weigh(expert)):
            tables.append(expert_table(weighed))
        if expert and gating.fit.escalation:
            checksum = copy_as_expert(expert, folder / EXPERT_FOLDER, report)
        elif expert:
            report("The expert gains nothing on the dev rows, so it is left out.")
    fit = gating.fit
    separator = model.bundle.manifest.level_separator
    gate = _worded(fit.parameters(targets, options.accept_without_promise), fit, options, separator)
    tables += [rung_table(gate), target_table(fit, targets)]
    if separator:
        tables.append(level_table(level_scores(fit, gate, separator)))
    report("\n" + "\n\n".join(tables) + "\n")
    if options.require_promise and not all(
        one.keeps_target for one in fit.pledges(targets).values()
    ):
        raise ExportError(f"--require-promise: no bundle was written. {gate.promise}")

    manifest = revised(model.bundle, gate=gate, expert=checksum).manifest
    if learnt:
        write_fingerprints(folder, learnt)
    (folder / CARD_FILE).write_text(
        model_card(manifest, model, gating.accuracies, tables), encoding="utf-8"
    )
    manifest = with_text_probes(Bundle.of(folder, manifest)).manifest
    write_manifest(folder, manifest)
    return manifest, fit


def _worded(
    gate: GateParameters, fit: GateFit, options: ExportOptions, separator: str
) -> GateParameters:
    """Adds advice, and the promises for branches and for the ranking."""
    targets = options.targets
    if not fit.can_promise:
        closed = " Every answer goes to review." * (gate.threshold == CLOSED)
        return gate.without_promise(no_promise_on_teacher(targets.strictest) + closed)
    ranking, words = promise_ranking(fit, targets)
    method = _CROSS_VALIDATED if options.out_of_fold and gate.promises else ""
    branch, of_branches = promise_branches(fit, targets, separator, options.accept_without_promise)
    parts = gate.promise, of_branches, method, fit.advice(targets), words
    promise = " ".join(filter(None, parts))
    return gate.model_copy(update={"promise": promise, "ranking": ranking, "branch": branch})


def _unseen(dev: Sequence[Example], learnt: Set[str], report: Report) -> Sequence[Example]:
    if not dev:
        raise DataError("--dev: the file has no rows, and the gate is fitted on them")
    kept = [row for row in dev if fingerprint(row.text) not in learnt]
    if not kept:
        raise DataError(
            f"--dev: the model was trained on all {len(dev):,} of these rows, so they can support "
            "no promise; give rows that it has not seen"
        )
    if len(kept) < len(dev):
        report(
            f"warning: the model was trained on {len(dev) - len(kept):,} of the {len(dev):,} dev "
            "rows, so those are left out"
        )
    return kept


def _check_labels(source: Source, gating: Gating, options: ExportOptions) -> None:
    task, chosen, truth = source.task, gating.model_labels(), gating.fit.truth
    check_order(task, chosen, truth)
    if "dev_accuracy" in source.training:  # `train` made it, and its lexicon may carry the task
        chosen = gating.fit.scoring.ways[0].model.labels
    if not options.accept_without_promise:
        check_better_than_chance(task, chosen, truth)


def _copy_editable_files(folder: Path, source: Source, options: ExportOptions) -> None:
    """Each is tried first, so that an error names the user's file and costs no time."""
    if options.lexicon:
        Lexicon.load(options.lexicon, source.task, source.tokenizer.normalization)
        shutil.copyfile(options.lexicon, folder / LEXICON_FILE)
    if options.rules:
        copy_rules(options.rules, folder, source.task.labels, options.label_map)
