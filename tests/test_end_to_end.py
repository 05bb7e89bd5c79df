"""CI also runs this under PyTorch 1.12.1."""

import subprocess
import sys

from tests.support.models import topic_rows


def glyphgate(*arguments, folder):
    subprocess.run([sys.executable, "-m", "glyphgate", *arguments], cwd=folder, check=True)


def test_a_users_file_becomes_a_served_model_that_has_learnt_it(tmp_path, serve):
    for name, rows in [("train", topic_rows(400, seed=1)), ("dev", topic_rows(500, seed=2))]:
        lines = ["文本,标签", *(f"{row.text},{row.label}" for row in rows)]
        (tmp_path / f"{name}.csv").write_text("\r\n".join(lines), encoding="utf-8-sig")
    tiny = ["--preset", "tiny", "--epochs", "2"]
    glyphgate("train", "train.csv", "--dev", "dev.csv", "--out", "run", *tiny, folder=tmp_path)
    glyphgate("export", "run", "--dev", "dev.csv", "--out", "topics", folder=tmp_path)
    server, unseen = serve("--model", tmp_path / "topics"), topic_rows(100, seed=3)
    answers = [server.classify(row.text, model="topics") for row in unseen]
    assert sum(a.model_label == row.label for a, row in zip(answers, unseen, strict=True)) >= 95
    assert sum(not answer.needs_review for answer in answers) >= 80
