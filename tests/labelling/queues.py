import csv

from glyphgate.files import FileOptions, open_table
from tests.support.commands import invoke
from tests.support.models import WORDS


def label(folder, texts, *flags, out="queue.csv"):
    """Runs the command on these texts and the three topics. Gives the rows, and what it said."""
    (folder / "logs.txt").write_text("\n".join(texts), encoding="utf-8")
    (folder / "labels.txt").write_text("\n".join(WORDS), encoding="utf-8")
    files = folder / "logs.txt", "--labels", folder / "labels.txt", "--out", folder / out
    said = invoke("label", *files, *flags)
    with open_table(folder / out, FileOptions(), labelled=True) as table:
        return list(table.rows), said


def save_queue(path, rows):
    """Each row is a text, a person's label, the teacher's, and the split."""
    with path.open("w", encoding="utf-8", newline="") as stream:
        csv.writer(stream).writerows([("text", "label", "teacher_label", "split"), *rows])
    return path
