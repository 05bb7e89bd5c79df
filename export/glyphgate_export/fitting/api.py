"""`glyphgate_export.fit`: from labelled rows to a bundle."""

from collections.abc import Mapping, Sequence
from contextlib import suppress
from dataclasses import dataclass, replace
from pathlib import Path

from glyphgate.bundle.label_map import LabelMap
from glyphgate.bundle.loading import MANIFEST_FILE, RULES_FILE, Bundle, read_manifest
from glyphgate.cli.compare import MIN_ACCEPTED
from glyphgate.errors import BundleError, DataError, SettingsError
from glyphgate.files import Example, FileOptions
from glyphgate.files.examples import as_examples, format_of
from glyphgate.pipeline.reader import parse_aggregation
from glyphgate.report.comparison import Comparison
from glyphgate.report.levels import LevelScore
from glyphgate_export.calibration.promise import Targets
from glyphgate_export.exporting.folder import check_replaceable
from glyphgate_export.fitting.predecessor import Predecessor, work_folder
from glyphgate_export.fitting.rows import Data, File, labelled_rows, split_rows, unlabelled_texts
from glyphgate_export.training.data.corpus import no_promise_on_teacher, task_of
from glyphgate_export.training.progress import Display

DEFAULT_MINUTES, _MOST_MINUTES = 15, 100_000


@dataclass(frozen=True)
class Fitted:
    """The shares are of the rows that carry the promise."""

    bundle: Path
    """`out`, unless the bundle failed its comparison and `out` holds another."""
    promise: str
    promised_error: float | None
    accepted: float
    accuracy: float
    baseline_accepted: float
    baseline_accuracy: float
    """These two are of a linear model on TF-IDF."""
    settled: Mapping[str, float]
    """The share that each of `lexicon`, `model` and `expert` accepts."""
    rows: int
    """How many rows carry the promise."""
    cross_validated: bool
    by_teacher: bool
    """No person labelled those rows, so `accuracy` is agreement with a chat model."""
    notes: Sequence[str]
    recommendation: str
    passes: bool
    """False if it is worse than the bundle of `replaces`."""
    comparison: Comparison | None
    levels: Sequence[LevelScore]
    """For labels with levels, the share settled at each, and its error."""


def fit(
    rows: Data,
    out: File,
    *,
    dev: Data | None = None,
    unlabelled: Data = (),
    pretrained: File | None = None,
    expert: bool = True,
    expert_share: float | None = None,
    minutes: float = DEFAULT_MINUTES,
    target_error: float | Mapping[str, float] | Sequence[str] | None = None,
    top_k: int | None = None,
    require_promise: bool = False,
    accept_without_promise: bool = False,
    fixed_labels: bool = False,
    multi_label: bool = False,
    aggregation: str | None = None,
    rules: File | None = None,
    replaces: File | None = None,
    renames: Mapping[str, str] | None = None,
    min_accepted: float = MIN_ACCEPTED,
    reading: FileOptions | None = None,
) -> Fitted:
    """Trains on `rows`, fits the gate, and writes a bundle to the folder `out`.

    `rows` and `dev` are a data file, a list of files, a DataFrame, or an iterable of (text, label)
    pairs or of mappings. `unlabelled` is a file, or a list of texts and `Path`s. `target_error` is
    a share, or a mapping from labels to shares with "" for the other labels. `pretrained` is the
    command's `--from`, `renames` its `--map`, and `reading` holds its flags for files. The rest
    are the flags of the same names. Progress goes to stderr, and faults raise a `GlyphgateError`.
    """
    if not 0 < minutes <= _MOST_MINUTES:
        raise SettingsError(f"--minutes: give more than 0, and at most {_MOST_MINUTES:,}")
    if expert_share is not None and not 0 <= expert_share <= 1:
        raise SettingsError("--expert-share: give a share from 0 to 1")
    out, reading, display = Path(out), reading or FileOptions(), Display()
    start, rules = None if pretrained is None else str(pretrained), Path(rules) if rules else None
    label_map = LabelMap.parse([f"{old}={new}" for old, new in (renames or {}).items()])
    flags = _target_flags(target_error)
    name, targets = out.resolve().name, Targets.parse(flags)
    with suppress(BundleError):  # callers know the bundle that is replaced by its name
        name = read_manifest(out).name
    old = None
    if replaces:
        served = Bundle.open(Path(replaces))
        label_map = label_map.with_levels(
            reading.level_separator or served.manifest.level_separator
        )
        old = Predecessor(served, label_map)
        old.check_apart(out)
        reading = reading.like(old.bundle.manifest)
        name, multi_label = old.bundle.manifest.name, multi_label or old.task.multi_label
        aggregation, rules = aggregation or old.aggregation, rules or old.bundle.rules_file
        accept_without_promise |= old.accepts_without_promise
        expert &= old.has_expert or bool(start)
        fixed_labels |= bool(old.bundle.manifest.training.get("fixed_labels"))

    examples, dev_rows = _read(rows, dev, reading, multi_label, label_map, old)
    reading = reading.like(row_format := format_of([*examples, *(dev_rows or ())]))
    label_map = label_map.with_levels(row_format.level_separator)
    texts, task, aggregation = (
        unlabelled_texts(unlabelled, reading),
        task_of(examples),
        aggregation or "mean",
    )
    targets = (old.targets(task.labels).overridden(flags) if old else targets).with_top_k(top_k)
    split = split_rows(examples, dev_rows, start, old, targets.strictest, display)
    by_teacher = any(row.by_teacher for row in split.corpus.dev)
    if require_promise and by_teacher:
        raise DataError(f"--require-promise: {no_promise_on_teacher(targets.strictest)}")
    if old:
        old.check_rows(split.corpus, not split.validation, display)
    parse_aggregation(aggregation, task)
    targets.check(task.labels)
    if rules:
        label_map.rules(rules, task.labels)
    check_replaceable(out)

    # Only now, so that a refusal of the files does not wait for torch.
    from glyphgate_export.calibration.branches import level_scores
    from glyphgate_export.exporting.exporter import ExportOptions
    from glyphgate_export.fitting import publishing, summary
    from glyphgate_export.fitting.job import Job
    from glyphgate_export.fitting.steps import Steps

    options = ExportOptions(
        name=name,
        targets=targets,
        aggregation=aggregation,
        rules=rules or next((path for path in [out / RULES_FILE] if path.exists()), None),
        label_map=label_map,
        require_promise=require_promise,
        accept_without_promise=accept_without_promise,
        expert_share=expert_share,
    )
    with Job.begin(split.corpus, split.validation, work_folder(out), minutes, display) as job:
        record: dict[str, object] = {
            "checks_plain_rows": split.checks_plain_rows,
            "fixed_labels": fixed_labels,
        }
        record |= row_format.as_record()
        bundle = job.work / "bundle"
        ladder = Steps(job, texts, start, expert, not fixed_labels, old).run(
            bundle, options, record
        )
        comparison, passes = None, True
        if old:
            comparison = publishing.compare(job, ladder, bundle, old, min_accepted)
            passes = (
                comparison.passes
                if comparison
                else publishing.passes_unseen(ladder, old, min_accepted)
            )
        if passes or not (out / MANIFEST_FILE).exists():
            publishing.publish(bundle, out, display.say)
            bundle = out
    gate = ladder.manifest.gate
    baseline = summary.baseline(job, targets, gate.promised_error)
    assert gate.expected and gate.expected.accuracy is not None
    accepted = sum(gate.expected.settled.values())
    return Fitted(
        bundle=bundle,
        promise=gate.promise,
        promised_error=gate.promised_error,
        accepted=accepted,
        accuracy=gate.expected.accuracy,
        baseline_accepted=baseline.accepted,
        baseline_accuracy=baseline.accuracy,
        settled={rung: gate.expected.settled[rung] for rung in gate.rungs},
        rows=len(job.corpus.dev),
        cross_validated=bool(job.validation),
        by_teacher=by_teacher,
        notes=[*_teachers_agreement(job.corpus.dev), *job.notes],
        recommendation=summary.recommend(job, ladder, accepted, targets),
        levels=level_scores(ladder.fit, gate, ladder.manifest.level_separator),
        passes=passes,
        comparison=comparison
        and replace(comparison, new=replace(comparison.new, folder=str(bundle))),
    )


def _target_flags(given: float | Mapping[str, float] | Sequence[str] | None) -> list[str]:
    if isinstance(given, Mapping):
        return [f"{label}={share}" for label, share in given.items()]
    return [str(given)] if isinstance(given, float | int | str) else list(given or ())


def _read(
    rows: Data,
    dev: Data | None,
    reading: FileOptions,
    multi_label: bool,
    label_map: LabelMap,
    old: Predecessor | None,
) -> tuple[list[Example], list[Example] | None]:
    """Under the labels' new names."""
    old_labels = old.bundle.manifest.labels if old else []
    known = label_map.known(old_labels)
    found = labelled_rows(rows, "rows", reading, known, multi_label or None)
    task = task_of(as_examples(found, multi_label))
    known, reading = known | set(task.labels), reading.like(format_of(found))
    given = [] if dev is None else labelled_rows(dev, "dev", reading, known, task.multi_label)
    label_map.with_levels(format_of(found).level_separator).rename([*found, *given], old_labels)
    return as_examples(found, task.multi_label), as_examples(given, task.multi_label) or None


def _teachers_agreement(dev: Sequence[Example]) -> list[str]:
    # Of the rows that the teacher gave a label, since its blanks are not learnt.
    both = [row for row in dev if row.teacher_labels is not None and not row.by_teacher]
    agreed = sum(set(row.teacher_labels or ()) == set(row.labels) for row in both)
    said = f"The queue's teacher agreed with people on {agreed:,} of {len(both):,} rows."
    return [said] if both else []
