"""The rows of a run, and the reasons to refuse them before any training."""

import hashlib
import json
from collections import Counter
from collections.abc import Iterable, Sequence, Set
from dataclasses import dataclass, field, replace
from functools import cached_property
from pathlib import Path

from glyphgate.bundle.fingerprints import count_seen, fingerprint, read_fingerprints
from glyphgate.bundle.loading import MANIFEST_FILE
from glyphgate.bundle.task import Scores, Task
from glyphgate.errors import DataError
from glyphgate.files import Example
from glyphgate.files.examples import each_text_once, split_dev
from glyphgate.files.output import replacing
from glyphgate.files.review_queue import TEACHER_COLUMN
from glyphgate.files.table import PLAIN
from glyphgate.gate.parameters import DEFAULT_TARGET_ERROR
from glyphgate.text.display import excerpt
from glyphgate.text.normalize import normalize
from glyphgate_export.calibration.bound import rows_needed
from glyphgate_export.training.options import DEV_SHARE, MOST_HELD_OUT
from glyphgate_export.training.progress import Display

FEW_LABELS = 20


@dataclass(frozen=True)
class Corpus:
    train: Sequence[Example]
    dev: Sequence[Example]
    """Without any, a run keeps its last weights."""
    inherited: Set[str] = frozenset()
    """Fingerprints of the rows that the starting model, or the teacher, learnt from."""
    taught: Sequence[Example] = ()
    """Texts that came without labels, each with the teacher's."""
    soft: Scores | None = field(default=None, compare=False)
    """The teacher's probabilities for each of `learnt`, with zeros for the rows of `train`."""
    left_out: Set[int] = frozenset()
    """The places of rows of `train` that are not learnt, so that they can be scored."""

    def __post_init__(self) -> None:
        _check_labels(self.train)
        check_known(self.dev, self.labels, "the dev data has labels that training never sees")

    @classmethod
    def holding_out(
        cls,
        rows: Sequence[Example],
        share: float | None,
        seed: int,
        inherited: Set[str] = frozenset(),
        target_error: float = DEFAULT_TARGET_ERROR,
    ) -> "Corpus":
        """Copies of a text stay on one side, and each label keeps a text to train on.

        A text's hash decides, so a file that has grown holds out nearly the same old texts.
        Without a `share`, enough are held out for a promise, as far as the rows allow.
        """
        _check_labels(rows)
        if share is not None and not 0 < share < 1:
            raise DataError(f"--dev-share must lie between 0 and 1, not {share}")
        texts = [normalize(row.text) for row in rows]
        one_of_each = {
            label: text for row, text in zip(rows, texts, strict=True) for label in row.labels
        }
        free = set(texts) - set(one_of_each.values())
        if not all(row.by_teacher for row in rows):
            pairs = zip(rows, texts, strict=True)
            free -= {text for row, text in pairs if row.split or row.by_teacher}
        ordered = sorted(free, key=lambda text: hashlib.sha256(f"{seed} {text}".encode()).digest())
        new = {text for text in free if fingerprint(text) not in inherited}
        if not new:
            kind = "texts that the starting model has not seen" if inherited else "different texts"
            raise DataError(f"too few {kind} to hold any out; add rows, or give --dev")

        def first(spare: Sequence[str]) -> set[str]:
            wanted = min(dev_rows_for(target_error), MOST_HELD_OUT * len(spare))
            count = share * len(spare) if share else max(DEV_SHARE * len(spare), wanted)
            return set(spare[: max(1, round(count))])

        held = first([text for text in ordered if text in new])
        if not share:  # those that the starting model held out, and as large a share of the new
            held = max(held, first(ordered) & new, key=len)
        train = [row for row, text in zip(rows, texts, strict=True) if text not in held]
        dev = [row for row, text in zip(rows, texts, strict=True) if text in held]
        return cls(train, dev, inherited)

    @cached_property
    def labels(self) -> list[str]:
        return sorted({label for row in self.train for label in row.labels})

    @property
    def task(self) -> Task:
        return task_of(self.train)

    @cached_property
    def learnt(self) -> Sequence[Example]:
        return [
            *(row for at, row in enumerate(self.train) if at not in self.left_out),
            *self.taught,
        ]

    @property
    def fingerprints(self) -> set[str]:
        """Of every text that the trained model will have learnt from."""
        return {fingerprint(row.text) for row in self.learnt} | set(self.inherited)

    @property
    def model_labelled(self) -> dict[str, int]:
        """For the record of a run: how many rows have a chat model's label, or a BERT's."""
        counts = {
            "model_labelled_rows": sum(row.by_teacher for row in self.train),
            "taught_rows": len(self.taught),
        }
        return {name: count for name, count in counts.items() if count}

    def count_leaked(self) -> int:
        """How many dev rows are also trained on."""
        return count_seen(self.fingerprints, (row.text for row in self.dev))


def task_of(rows: Sequence[Example]) -> Task:
    labels = sorted({label for row in rows for label in row.labels})
    return Task.of(labels, multi_label=not isinstance(rows[0].label, str))


def gather(
    rows: Sequence[Example],
    dev: Sequence[Example] | None,
    models: Sequence[Path],
    display: Display,
    share: float | None = None,
    seed: int = 0,
    target_error: float = DEFAULT_TARGET_ERROR,
) -> Corpus:
    """`models` are those that the run learns from. Without `dev`, rows are held out.

    Of a review queue, only the rows that it marks can be dev rows, and the rest are trained on.
    A teacher's labels are dev rows only where no person's can be.
    """
    inherited = {known for model in models for known in read_fingerprints(model)}
    checked = {normalize(row.text) for row in (*rows, *(dev or ())) if not row.by_teacher}
    rows = [row for row in rows if not (row.by_teacher and normalize(row.text) in checked)]
    if dev is not None and not dev:
        raise DataError("the dev data has no rows; give --dev a file with labelled rows")
    if dev is not None:
        dev, rest = split_dev(dev)
        rows = [*rows, *rest]
    elif _gives_dev_rows(rows):
        dev, _ = split_dev([row for row in rows if row.split])
        held = {normalize(row.text) for row in dev}
        rows = [row for row in rows if row.split != "dev" and normalize(row.text) not in held]
        display.say(f"The queue's uniform sample gives the {len(dev):,} dev rows")
    if dev is None:
        corpus = Corpus.holding_out(rows, share, seed, inherited, target_error)
        for model in models:
            if (model / MANIFEST_FILE).exists() and not read_fingerprints(model):
                display.warn(
                    f"if {model} was trained on rows that are now held out, the dev accuracy and "
                    "the gate's promise will be too good; give --dev rows that no model has seen"
                )
    else:
        corpus = Corpus(rows, dev, inherited)
    corpus = replace(corpus, dev=each_text_once(corpus.dev, display.warn))
    if any(row.by_teacher for row in corpus.dev):
        display.warn(no_promise_on_teacher(target_error))
    elif len(corpus.dev) < (needed := dev_rows_for(target_error)):
        in_all = f", or {round(needed / MOST_HELD_OUT):,} rows in all" if dev is None else ""
        display.say(
            f"A promise of {target_error * 100:g}% takes about {needed:,} dev rows{in_all}. With "
            f"{len(corpus.dev):,}, expect a weaker promise or none"
        )
    return corpus


def _gives_dev_rows(rows: Sequence[Example]) -> bool:
    """Whether a queue's sample is the best to be had, and no rows are to be held out."""
    sample = [row for row in rows if row.split == "dev"]
    if any(not row.by_teacher for row in sample):
        return True
    if any(not (row.split or row.by_teacher) for row in rows):
        return False
    return bool(sample) or not all(row.by_teacher for row in rows)


def no_promise_on_teacher(target_error: float) -> str:
    return (
        "No person has checked the dev rows, and a teacher's labels cannot carry a promise, so "
        f"there is none. For one of {target_error * 100:g}%, have a person fill in the label of "
        f"about {dev_rows_for(target_error):,} dev rows, and fit again."
    )


def dev_rows_for(target_error: float) -> int:
    """About how many dev rows a promise takes.

    The gate accepts only some of them, and a few of those may be wrong.
    """
    return round(5 * rows_needed(target_error), -1)


def check_known(rows: Sequence[Example], labels: Sequence[str], problem: str) -> None:
    if unknown := sorted({label for row in rows for label in row.labels} - set(labels)):
        raise DataError(
            f"{problem}: {listed(unknown)}; correct or drop those rows (known: {listed(labels)})"
        )


def listed(labels: Sequence[str]) -> str:
    rest = f" and {len(labels) - FEW_LABELS:,} more" if len(labels) > FEW_LABELS else ""
    return ", ".join(f'"{excerpt(label)}"' for label in labels[:FEW_LABELS]) + rest


def write_examples(path: Path, rows: Iterable[Example]) -> None:
    with replacing(path) as stream:
        for row in rows:
            fields = {"text": row.text, "label": row.label}
            if row.by_teacher:  # or a later `export` would take them for a person's
                fields |= {"label": "", TEACHER_COLUMN: row.label}
            elif row.row_format != PLAIN:  # a reader then knows that its columns are joined
                fields[TEACHER_COLUMN] = ""
            print(json.dumps(fields, ensure_ascii=False), file=stream)


def _check_labels(rows: Sequence[Example]) -> None:
    counts = Counter(label for row in rows for label in row.labels)
    if not counts:
        raise DataError("the training data has no rows; give a file with labelled rows")
    if len(counts) == 1:
        raise DataError(
            f"the training data has only one label, {listed(list(counts))}; "
            "a classifier needs rows of at least two"
        )
    if len(counts) > FEW_LABELS and len(counts) > len(rows) / 2:
        raise DataError(
            f"the training data has {len(counts):,} labels in {len(rows):,} rows, as an id or a "
            "text would; name the right column with --label-column"
        )
