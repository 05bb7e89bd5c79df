"""Tables for the tests of offline work, and what their answers should be."""

from pathlib import Path

import pyarrow as pa
import pyarrow.parquet as pq
import pytest

from glyphgate.pipeline.columns import USUAL_COLUMNS
from tests.support.models import mixed_rows, topic_rows

STORED = Path(__file__).parents[1] / "formats" / "v2"
SMALL = STORED / "bundle"
GOOD, BAD = "房间很干净，服务很好，非常满意", "质量太差了，非常失望"


def topic_texts(count, seed=0):
    return [row.text for row in topic_rows(count // 2, seed) + mixed_rows(count - count // 2, seed)]


def save(path, table, **options):
    Path(path).parent.mkdir(parents=True, exist_ok=True)
    pq.write_table(table if isinstance(table, pa.Table) else pa.table(table), path, **options)


def load(path, **options):
    return pq.ParquetFile(path, **options).read()


def contents(folder):
    files = (path for path in Path(folder).rglob("*") if path.is_file())
    return {path.relative_to(folder).as_posix(): path.read_bytes() for path in files}


def roughly(value):
    """Equal to the value but for the last digits, which can depend on a text's batch."""
    if isinstance(value, dict):
        return {key: roughly(inner) for key, inner in value.items()}
    if isinstance(value, list | tuple):
        return type(value)(map(roughly, value))
    return pytest.approx(value, abs=1e-3) if isinstance(value, float) else value


def as_row(found, columns=USUAL_COLUMNS):
    """What a prediction, a client's or a classifier's, or an error, should be as a row."""
    if isinstance(found, Exception):
        known = {"needs_review": True, "error": str(found)}
        return {name: known.get(name) for name in columns}
    known = {
        "predicted_label": found.label or None,
        "reliability": found.reliability,
        "needs_review": found.needs_review,
        "source": found.source.name.lower(),
        "rule_id": found.rule_id or None,
        "model_label": found.model_label or None,
        "error": None,
        "confidence": found.confidence,
        "predicted_labels": list(found.labels),
        "review_reason": found.review_reason.name.lower() if found.needs_review else None,
        "ranking": [
            {"label": one.label, "probability": one.probability} for one in found.ranking[:10]
        ],
        "scores": list(found.scores.items()),
        "escalated": found.escalated,
        "model_version": found.model_version,
        "rules_version": found.rules_version or None,
        "branch": found.branch or None,
    }
    return {name: known[name] for name in columns}
