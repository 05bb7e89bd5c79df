import shlex
import subprocess
import sys
from pathlib import Path

import pytest
from typer.testing import CliRunner

from glyphgate.bundle.fingerprints import read_fingerprints
from glyphgate.classifier import Classifier
from glyphgate.cli.main import app
from glyphgate.errors import SettingsError
from glyphgate.files import Example, read_examples
from glyphgate_export.checkpoint import Checkpoint
from glyphgate_export.training.data.corpus import write_examples
from tests.support.commands import invoke
from tests.support.models import topic_rows
from tests.training.runs import same_weights

GLYPHGATE = [sys.executable, "-m", "glyphgate"]
QUICK = ["--preset", "tiny", "--blocks", "2", "--device", "cpu", "--no-mixed-precision"]


@pytest.fixture(autouse=True)
def rows(tmp_path, monkeypatch):
    monkeypatch.chdir(tmp_path)
    write_examples(tmp_path / "rows.jsonl", topic_rows(50))


@pytest.mark.long
def test_fifty_rows_train_and_export_by_the_printed_command_which_says_that_they_are_too_few(
    tmp_path,
):
    lines = ["句子,类别", *(f"{row.text},{row.label}" for row in topic_rows(50))]
    (tmp_path / "rows.csv").write_text("\r\n".join(lines), encoding="gb18030")
    reading = ["--text-column", "句子", "--label-column", "类别", "--encoding", "gb18030"]
    said = invoke("train", "rows.csv", "--out", "my run", *QUICK, "--steps", "30", *reading)
    program, *arguments = shlex.split(said.splitlines()[-1])
    assert program == "glyphgate"
    assert "does not support any promise near the target of 3%" in invoke(*arguments)
    with Classifier.open(tmp_path / "my run" / "bundle") as classifier:
        assert classifier.classify("米饭面条饺子汤菜").label == "food"


def test_what_a_model_learnt_from_is_known_to_the_model_that_starts_from_it():
    write_examples(Path("new.jsonl"), topic_rows(20, seed=5))
    invoke("train", "rows.jsonl", "--out", "old", "--steps", "1", *QUICK)
    invoke("train", "new.jsonl", "--out", "new", "--steps", "1", "--init", "old")
    assert read_fingerprints(Path("old")) < read_fingerprints(Path("new"))


@pytest.mark.long
def test_a_run_that_is_killed_ends_as_if_it_had_not_been(tmp_path):
    flags = ["rows.jsonl", *QUICK, "--epochs", "8", "--batch-size", "12", "--deep-share", "0.5"]
    command = [*GLYPHGATE, "train", *flags, "--out", "killed"]
    with subprocess.Popen(command, stderr=subprocess.PIPE, text=True) as process:
        next(line for line in process.stderr if line.startswith("step 6/"))
        process.kill()
    assert not (tmp_path / "killed" / "best.safetensors").exists()
    assert "Resuming after step" in CliRunner().invoke(app, command[3:]).output
    invoke("train", *flags, "--out", "whole")
    killed, whole = Checkpoint.load(tmp_path / "killed"), Checkpoint.load(tmp_path / "whole")
    assert killed.training["step"] > 6
    assert same_weights(killed, whole)


@pytest.mark.parametrize(
    ("arguments", "cause"),
    [
        (["empty.jsonl"], "no rows"),
        (["money.jsonl"], 'only one label, "money"'),
        (["rows.jsonl", "--dev", "money.jsonl"], 'training never sees: "money"'),
    ],
)
def test_a_refusal_is_one_line_and_leaves_no_folder(tmp_path, arguments, cause):
    write_examples(tmp_path / "empty.jsonl", [])
    write_examples(tmp_path / "money.jsonl", [Example("股票", "money"), Example("基金", "money")])
    command = [*GLYPHGATE, "train", *arguments, "--out", "run"]
    result = subprocess.run(command, capture_output=True, text=True)
    [line] = result.stderr.splitlines()
    assert result.returncode == 1
    assert line.startswith("error: ")
    assert cause in line
    assert not (tmp_path / "run").exists()


def test_a_class_weight_needs_its_label():
    with pytest.raises(SettingsError, match="write LABEL=WEIGHT"):
        invoke("train", "rows.jsonl", "--out", "run", "--class-weight", "3")


def test_every_command_takes_the_file_flags_and_export_warns_of_rows_trained_on(tmp_path):
    rows = topic_rows(50)
    names = sorted({row.label for row in rows})
    lines = [f"{names.index(row.label)}\t{row.text}" for row in rows]
    Path("rows.txt").write_text("\n".join([*lines, "0\t"]), encoding="utf-8")
    Path("class.txt").write_text("\n".join(names), encoding="utf-8")
    Path("loud.txt").write_text("\n".join(names).upper(), encoding="utf-8")
    Path("rules.yaml").write_text("rules:\n- {id: r, label: food, any: [米饭]}", encoding="utf-8")
    flags = ["--no-header", "--text-column", "2", "--skip-bad-rows", "--label-names"]
    invoke("train", "rows.txt", "--out", "run", "--epochs", "1", *QUICK, *flags, "class.txt")
    said = {}
    for command in (
        "lexicon rows.txt --out lexicon.tsv",
        "export run --dev rows.txt --out bundle",
        "ablate rows.txt --model bundle --rows 5",
        "evaluate rows.txt --model bundle --threads 1",
        "rules check rules.yaml --data rows.txt --model bundle",
        "train rows.txt --dev rows.txt --init bundle --out again --epochs 1 --device cpu",
    ):
        result = CliRunner().invoke(app, [*command.split(), *flags, "loud.txt"])
        assert result.exit_code == 0, (command, result.exception)
        assert "skipped 1 of 51 rows" in result.stderr
        said[command.split()[0]] = result.stderr
    held = len(read_examples([Path("run/held-out.jsonl")]))
    assert f"trained on {50 - held} of the 50 dev rows" in said["export"]
    assert list(Checkpoint.load(tmp_path / "again").labels) == names
