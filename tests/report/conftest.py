import json
import shutil
import sys
from typing import NamedTuple

import pytest

from glyphgate.bundle.loading import EXAMPLE_BUNDLE
from glyphgate.cli.main import main


class Result(NamedTuple):
    code: int
    out: str
    err: str

    @property
    def answers(self):
        return [json.loads(line) for line in self.out.splitlines()]


@pytest.fixture
def run(monkeypatch, capfd, tmp_path):
    """Runs the command line in this process, in a folder of its own."""
    monkeypatch.chdir(tmp_path)
    monkeypatch.setenv("COLUMNS", "200")
    for name in "FORCE_COLOR", "NO_COLOR", "GLYPHGATE_API_KEY":
        monkeypatch.delenv(name, raising=False)

    def call(*arguments):
        local = [] if "--server" in arguments else ["--device", "cpu", "--threads", "1"]
        monkeypatch.setattr(sys, "argv", ["glyphgate", *map(str, arguments), *local])
        with pytest.raises(SystemExit) as stopped:
            main()
        code, (out, err) = stopped.value.code, capfd.readouterr()
        return Result(1, out, err + code) if isinstance(code, str) else Result(code or 0, out, err)

    return call


@pytest.fixture
def relabelled(tmp_path):
    """The example bundle under other labels, without its lexicon's phrases or its rules."""

    def make(*labels):
        folder = tmp_path / "bundle"
        shutil.copytree(EXAMPLE_BUNDLE, folder, ignore=shutil.ignore_patterns("rules.yaml"))
        manifest = json.loads((folder / "manifest.json").read_bytes())
        (folder / "manifest.json").write_text(json.dumps(manifest | {"labels": labels}))
        lexicon = (folder / "lexicon.tsv").read_text(encoding="utf-8").split("\n")
        kept = [line for line in lexicon if "negative" not in line and "positive" not in line]
        (folder / "lexicon.tsv").write_text("\n".join(kept), encoding="utf-8")
        return folder

    return make
