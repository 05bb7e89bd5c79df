"""A folder or a file is replaced whole or not at all, whatever stops the command."""

import errno
import itertools
import os
import resource
import shutil
import signal
import subprocess
import sys
from contextlib import contextmanager, suppress
from pathlib import Path

import pytest

from glyphgate.bundle.loading import Bundle
from glyphgate.errors import DataError, TrainingError
from glyphgate_export import folders
from glyphgate_export.exporting.exporter import ExportOptions, export_bundle
from glyphgate_export.exporting.folder import replacing
from glyphgate_export.exporting.sources import load_source
from glyphgate_export.training.data.corpus import Corpus, write_examples
from glyphgate_export.training.folder import MODEL_FILES, RunFolder
from tests.support.commands import invoke
from tests.support.models import topic_rows, untrained_checkpoint
from tests.training.runs import TOPICS, make_trainer
from tests.training.test_slips import SENTENCES

RULES = "rules:\n  - {id: mine, label: food, any: [今天]}\n"
pytestmark = pytest.mark.filterwarnings("ignore:.*fork.*:DeprecationWarning")


def files_of(folder):
    found = (path for path in folder.rglob("*") if path.is_file() and path.name != ".lock")
    return {str(path.relative_to(folder)): path.read_bytes() for path in found}


def write(folder, files):
    for name, content in files.items():
        (folder / name).parent.mkdir(parents=True, exist_ok=True)
        (folder / name).write_bytes(content)
    return folder


def before_step(number, fault, patch):
    """Runs `fault` before that call to the file system. What it returns counts the calls."""
    steps = itertools.count()

    def watched(call):
        def run(*arguments, **options):
            if next(steps) == number:
                fault()
            return call(*arguments, **options)

        return run

    for name in ("mkdir", "rename", "replace", "fsync", "unlink", "rmdir", "sendfile"):
        patch(os, name, watched(getattr(os, name)))
    return steps


def export_case(small_bundle):
    manifest = {"manifest.json": (small_bundle / "manifest.json").read_bytes()}
    kept = {"rules.yaml": b"ours", "notes/a.txt": b"ours"}
    written = {"manifest.json": b"new", "model.int8.onnx": b"new", "lexicon.tsv": b"new"}
    old = manifest | dict.fromkeys(["model.int8.onnx", "stage2.int8.onnx", "lexicon.tsv"], b"old")

    def work(out):
        with replacing(out) as new:
            write(new, written)

    return old | kept, written | kept | {"lexicon.previous.tsv": b"old"}, work


def train_case(_):
    kept, new = {"log/events": b"ours"}, dict.fromkeys(MODEL_FILES, b"new")
    unfinished = {f"unfinished/{name}": b"new" for name in (*MODEL_FILES, "resume.safetensors")}
    old = dict.fromkeys(MODEL_FILES, b"old") | unfinished
    return old | kept, new | kept, lambda out: RunFolder(out).publish()


@pytest.mark.parametrize("case", [export_case, train_case])
def test_a_kill_or_a_full_disk_at_any_step_leaves_the_old_folder_or_the_new(
    small_bundle, tmp_path, monkeypatch, case
):
    old, new, work = case(small_bundle)
    for step in itertools.count():
        out, killed = write(tmp_path / str(step) / "out", old), tmp_path / f"{step}-killed"

        def fail(out=out, killed=killed):
            shutil.copytree(out.parent, killed)  # a kill leaves the disk as it is now
            raise OSError(errno.ENOSPC, os.strerror(errno.ENOSPC))

        with monkeypatch.context() as patch, suppress(DataError, OSError):
            steps = before_step(step, fail, patch.setattr)
            work(out)
        if next(steps) <= step:
            break
        for folder in (out, killed / "out"):
            found = {name: data for name, data in files_of(folder).items() if "-draft/" not in name}
            if found not in (old, new):
                assert not {"manifest.json", "best.safetensors"} & set(found)
            folders.recover(folder)
            assert files_of(folder) in (old, new) and not list(folder.parent.rglob("*-draft"))
    assert step > 10 and files_of(out) == new


@pytest.mark.parametrize(("case", "cwd"), [(export_case, ".."), (train_case, ".")])
@pytest.mark.long
def test_sigterm_at_any_step_leaves_a_whole_folder_and_no_draft(small_bundle, tmp_path, case, cwd):
    old, new, work = case(small_bundle)
    for step in itertools.count():
        out = write(tmp_path / str(step) / "out", old)
        if not (child := os.fork()):
            try:
                os.chdir(out / cwd)
                before_step(step, lambda: signal.raise_signal(signal.SIGTERM), setattr)
                work(out)
            finally:
                os._exit(0)
        code = os.waitstatus_to_exitcode(os.waitpid(child, 0)[1])
        assert files_of(out) in (old, new) and not list(out.parent.rglob("*-draft"))
        if code != -signal.SIGTERM:
            break
    assert step > 10 and files_of(out) == new


def test_an_edit_at_any_step_of_an_export_is_kept(small_bundle, tmp_path, monkeypatch):
    old, _, work = export_case(small_bundle)
    for step in itertools.count():
        out = write(tmp_path / str(step), old)

        def edit(out=out):
            write(out, {"notes/a.txt": b"edited", "added/b.txt": b"added", "saved": b"edited"})
            (out / "saved").replace(out / "rules.yaml")  # as editors save

        with monkeypatch.context() as patch:
            steps = before_step(step, edit, patch.setattr)
            work(out)
        if next(steps) <= step:
            break
        found = files_of(out)
        assert [found[name] for name in ("notes/a.txt", "rules.yaml")] == [b"edited"] * 2
        assert found["added/b.txt"] == b"added" and found["manifest.json"] == b"new"
    assert step > 10


def test_edits_to_the_files_that_export_writes_are_kept(small_bundle, tmp_path):
    out, notes = write(tmp_path / "out", export_case(small_bundle)[0]), []
    with replacing(out, notes.append) as new:
        write(new, {"manifest.json": b"new", "lexicon.tsv": b"old", "rules.yaml": b"ours"})
        write(out, {"lexicon.tsv": b"edited", "rules.yaml": b"edited"})
        with pytest.raises(DataError, match="another command is writing"), replacing(out):
            pass
    found = files_of(out)
    assert found["rules.yaml"] == found["lexicon.previous.tsv"] == b"edited"
    assert found["lexicon.tsv"] == b"old"  # the gate was fitted on it
    assert len(notes) == 1 and "the edit is in lexicon.previous.tsv" in notes[0]


@contextmanager
def no_room_past(size):
    limits = resource.getrlimit(resource.RLIMIT_FSIZE)
    resource.setrlimit(resource.RLIMIT_FSIZE, (size, limits[1]))
    try:
        yield
    finally:
        resource.setrlimit(resource.RLIMIT_FSIZE, limits)


def test_an_export_without_room_blames_its_own_folder(small_bundle, tmp_path):
    options = ExportOptions("topics", rules=tmp_path / "rules.yaml")
    (tmp_path / "rules.yaml").write_text(RULES + "#" * 200_000, encoding="utf-8")
    out = write(tmp_path / "out", files_of(small_bundle))
    with no_room_past(100_000), pytest.raises(DataError) as caught:
        export_bundle(untrained_checkpoint(), topic_rows(30), out, options)
    assert str(caught.value).startswith(f"{out}: cannot be written")
    assert files_of(out) == files_of(small_bundle) and not list(tmp_path.glob(".*"))


@pytest.mark.long
def test_training_that_had_no_room_to_end_is_finished_by_the_same_command(tmp_path, monkeypatch):
    out, other = tmp_path / "run", Corpus(TOPICS.train[8:], TOPICS.dev[:9])
    make_trainer(out).run()
    before, trainer = files_of(out), make_trainer(out, other)
    monkeypatch.setattr(trainer.folder, "publish", no_room_past(30_000)(trainer.folder.publish))
    with pytest.raises(DataError, match="run: cannot be written"):
        trainer.run()
    assert all((out / name).read_bytes() == before[name] for name in MODEL_FILES)
    make_trainer(out, other).run()
    assert load_source(out).training["rows"] == len(other.train)
    assert all((out / name).read_bytes() != before[name] for name in MODEL_FILES)


def test_sigterm_leaves_no_draft_of_a_file(tmp_path):
    out = write(tmp_path, {"answers.csv": b"old"}) / "answers.csv"
    work = "with replacing(Path(sys.argv[1])) as stream: print(flush=True); sys.stdin.read()"
    code = f"import sys, pathlib; from glyphgate.files.output import *\n{work}"
    pipes = {"stdin": subprocess.PIPE, "stdout": subprocess.PIPE}
    with subprocess.Popen([sys.executable, "-c", code, out], **pipes) as writer:
        writer.stdout.readline()
        assert len(files_of(tmp_path)) == 2
        writer.terminate()
        assert writer.wait() == -signal.SIGTERM
    assert files_of(tmp_path) == {"answers.csv": b"old"}


@pytest.mark.skipif(not Path("/dev/full").exists(), reason="needs /dev/full")
def test_the_page_is_written_though_the_figures_cannot_be_printed(small_bundle, tmp_path):
    write_examples(tmp_path / "dev.jsonl", topic_rows(30))
    command = [sys.executable, "-m", "glyphgate", "evaluate", "dev.jsonl", "--html", "page.html"]
    with Path("/dev/full").open("w") as full:
        ran = subprocess.run(
            [*command, "--model", small_bundle], cwd=tmp_path, stdout=full, stderr=subprocess.PIPE
        )
    assert b"error: standard output cannot be written: No space" in ran.stderr
    assert "</html>" in (tmp_path / "page.html").read_text(encoding="utf-8")


@pytest.mark.parametrize("is_first", [False, True])
def test_a_folder_that_cannot_be_moved_into_place_is_kept(
    small_bundle, tmp_path, monkeypatch, is_first
):
    def rename(path, target, usual=Path.rename):
        if out in (target, path.parent) and path.name != "manifest.json":
            raise PermissionError(errno.EACCES, "it is in use")
        return usual(path, target)

    old, _, work = export_case(small_bundle)
    out = write(tmp_path / "out", old := {} if is_first else old)
    monkeypatch.setattr(Path, "rename", rename)
    with pytest.raises(DataError, match=r"in use\). It is kept as") as caught:
        work(out)
    [kept] = tmp_path.rglob("out.finished-*")
    assert str(kept) in str(caught.value) and files_of(kept)["model.int8.onnx"] == b"new"
    shutil.rmtree(kept)
    assert files_of(out) == old


def test_word_lists_that_an_export_replaces_are_kept(small_bundle, tmp_path):
    out = write(tmp_path / "out", export_case(small_bundle)[0])
    for edit in b"first", b"second":
        write(out, {"words.txt": edit, "lists/mine.txt": edit})
        with replacing(out) as new:
            manifest = (small_bundle / "manifest.json").read_bytes()
            write(new, {"manifest.json": manifest, "words.txt": b"new", "lists/a.txt": b"new"})
        found = files_of(out)
        assert found["words.previous.txt"] == found["lists.previous/mine.txt"] == edit


def test_commands_lose_no_file_that_they_did_not_write(small_bundle, tmp_path):
    own = {"lexicon.tsv": b"ours", "dev.jsonl": b'{"text": "ours", "label": "a"}'}
    data, bundle = write(tmp_path / "data", own), write(tmp_path / "b", files_of(small_bundle))
    write_examples(rows := tmp_path / "rows.jsonl", topic_rows(30))
    (tmp_path / "clean.txt").write_text("\n".join(SENTENCES), "utf-8")
    with pytest.raises(TrainingError, match=r"lexicon\.tsv that train did not write"):
        RunFolder(data)
    with pytest.raises(DataError, match=r"dev\.jsonl: holds other rows"):
        invoke("slips", tmp_path / "clean.txt", "--out", data, "--rounds", 1)
    assert files_of(data) == own
    invoke("lexicon", rows, "--out", bundle / "lexicon.tsv")
    assert files_of(bundle)["lexicon.previous.tsv"] == files_of(small_bundle)["lexicon.tsv"]
    for seed in 0, 1:
        invoke("slips", tmp_path / "clean.txt", "--out", tmp_path, "--rounds", 1, "--seed", seed)


@pytest.mark.long
def test_a_reader_finishes_what_a_kill_left_between_two_renames(
    small_bundle, tmp_path, monkeypatch
):
    whole, out = files_of(small_bundle), tmp_path / "out"
    for step in itertools.count():
        killed = tmp_path / str(step)
        write(out, whole)
        with monkeypatch.context() as patch:
            steps = before_step(step, lambda to=killed: shutil.copytree(out, to), patch.setattr)
            with replacing(out) as new:
                write(new, whole)
        if next(steps) <= step:
            break
        assert Bundle.open(killed).manifest.name == "topics"
    assert step > 10
