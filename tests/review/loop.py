"""What the tests of the review loop share."""

import csv
import sys
from dataclasses import replace

from tests.support.commands import invoke
from tests.support.serving import eventually

SURE = "米饭面条饺子汤菜"


def serve_after(statement):
    """The command of a server that first runs this statement."""
    return sys.executable, "-c", f"{statement}\nimport glyphgate.__main__", "serve"


def reviewed(server, journal, queue, rows, *flags, keep=lambda row: True):
    """Makes a queue, and labels it as `rows` do. The rows that are not to `keep` are deleted."""
    eventually(
        lambda: (
            server.metric("journal_records_total", result="written")
            >= server.metric("answers_total") + server.metric("feedback_total")
        )
    )
    invoke("review", journal, "--out", queue, *flags)
    labels = {row.text: row.label for row in rows}
    with queue.open(encoding="utf-8-sig", newline="") as stream:
        filled = [
            row | {"label": labels.get(row["text"], row["label"])} for row in csv.DictReader(stream)
        ]
    with queue.open("w", encoding="utf-8", newline="") as stream:
        writer = csv.DictWriter(stream, filled[0])
        writer.writeheader()
        writer.writerows(filter(keep, filled))
    return filled


def mislabelled(rows, every):
    """Reviewers give these rows a label that the model will not."""
    other = {"food": "sport", "sport": "weather", "weather": "food"}
    return [
        replace(row, label=other[row.label]) if every(at) else row for at, row in enumerate(rows)
    ]


def standing_once(client, holds):
    return eventually(lambda: holds(found := client.list_models()[0].standing) and found)
