"""A bundle is finished in the work folder, and compared there, before it takes the place of any."""

import shutil
from pathlib import Path

from glyphgate.files import Row
from glyphgate.report.comparison import Comparison, Known, compare_bundles
from glyphgate.settings import Settings
from glyphgate_export.exporting.folder import replacing
from glyphgate_export.exporting.model_files import Report
from glyphgate_export.fitting.job import Job
from glyphgate_export.fitting.predecessor import Predecessor, unlearnt
from glyphgate_export.fitting.steps import Ladder


def compare(
    job: Job, ladder: Ladder, draft: Path, old: Predecessor, min_accepted: float
) -> Comparison | None:
    """On the dev rows that the old bundle did not learn from, if there are any.

    The new bundle answers each as it would with the row left out. A teacher's labels cannot judge.
    """
    learnt = old.learnt if job.validation else old.learnt | job.corpus.fingerprints
    if not (places := unlearnt(job.corpus.dev, learnt)):
        return None
    task, verdicts = ladder.fit.task, ladder.fit.verdicts(ladder.manifest.gate)
    ranked = task.ranked(verdicts.labels, verdicts.order)
    known = Known(
        [tuple(task.labels[label] for label in ranked[at]) for at in places],
        verdicts.accepted[places],
    )
    dev = [(at, job.corpus.dev[at]) for at in places]
    rows = [
        Row(f"dev row {at + 1}", [], row.text, None if row.by_teacher else row.labels)
        for at, row in dev
    ]
    folders = [old.bundle.folder, draft]
    return compare_bundles(
        "the dev data", rows, folders, Settings(), "", min_accepted, old.label_map, known
    )


def passes_unseen(ladder: Ladder, old: Predecessor, min_accepted: float) -> bool:
    """With no new row to compare on, the bundles' own figures have to do."""
    before, after = old.bundle.manifest.gate.expected, ladder.manifest.gate.expected
    if set(old.task.labels) - set(ladder.manifest.labels):
        return False
    return not (before and after) or 1 - after.doubtful >= min_accepted * (1 - before.doubtful)


def publish(draft: Path, out: Path, report: Report) -> None:
    with replacing(out, report) as folder:
        for path in draft.iterdir():
            shutil.move(path, folder)
    draft.rmdir()
