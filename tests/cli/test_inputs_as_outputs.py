"""No command writes over a file that it reads."""

from pathlib import Path

import pytest

from glyphgate.errors import DataError
from tests.support.commands import invoke


@pytest.mark.parametrize(
    "command",
    [
        "classify --file texts --out texts/a/1.csv",
        "classify --file texts --out linked/1.csv",
        "classify --file rows.csv --label-names names.csv --out names.csv",
        "classify --file rows.csv --model bundle --out bundle/lexicon.tsv",
        "evaluate texts --html texts/a/1.csv",
        "evaluate rows.csv --label-names names.csv --html names.csv",
        "compare rows.csv --model a --model b --label-names names.csv --html names.csv",
        "explain 好 --rules rules.yaml --html rules.yaml",
        "label texts --labels labels.txt --force --out texts/a/1.csv",
        "label rows.csv --labels labels.txt --label-names names.csv --force --out names.csv",
    ],
)
def test_a_file_that_is_read_is_refused_as_the_output(tmp_path, monkeypatch, command):
    monkeypatch.chdir(tmp_path)
    out = Path(command.split()[-1])
    for path in out, Path("labels.txt"), Path("linked/2.txt"), Path("texts/a/2.txt"):
        path.parent.mkdir(parents=True, exist_ok=True)
        path.write_text("food\nsport\n")
    Path("texts/b").symlink_to(tmp_path / "linked")
    with pytest.raises(DataError, match="is also the input"):
        invoke(*command.split())
    assert out.read_text() == "food\nsport\n"
