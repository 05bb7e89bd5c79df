"""The CPU time of a long word list with every key on, against the last release with its keys.

    python -m loadtest.rules.against_release data/offensive/dev.jsonl.gz insults.txt

The list is filled up to `--phrases` as in `cost`. It exits with 1 if matching costs over twice what
it did, or if ten times the text costs over fifteen times as much.
"""

import json
import os
import subprocess
import sys
import tempfile
from pathlib import Path

import typer

from glyphgate.files import read_texts
from glyphgate.gate.rules.word_list import read_word_list
from glyphgate.settings import MAX_CHARACTERS
from loadtest.benchmark.our_servers import release_source
from loadtest.rules.cost import made_up_phrases

_MOST_RATIO, _MOST_GROWTH = 2, 15
_ROWS, _TEXTS_A_CALL = 2000, 250
_OLD_KEYS = "homophones: true, gaps: true"
_ALL_KEYS = f"{_OLD_KEYS}, repeats: true, near_sounds: true, pinyin: true"
_SHORT, _LONG = (f"{size:,} characters" for size in (MAX_CHARACTERS // 10, MAX_CHARACTERS))


def _seconds(
    folder: Path, version: int, keys: str, loads: dict[str, list[list[str]]], **environment: str
) -> dict[str, float]:
    rule = f"{{id: list, label: label, any_file: list.txt, {keys}}}"
    (folder / "rules.yaml").write_text(f"version: {version}\nrules: [{rule}]", encoding="utf-8")
    command = sys.executable, Path(__file__).with_name("timer.py"), folder / "rules.yaml"
    output = subprocess.check_output(
        command, input=json.dumps(loads), text=True, env=os.environ | environment
    )
    return dict(json.loads(output))


def main(data: Path, word_list: Path, phrases: int = 50_000) -> None:
    rows = read_texts([data])
    corpus, rows = "".join(rows), rows[:_ROWS]
    whole = (corpus * (MAX_CHARACTERS // len(corpus) + 1))[:MAX_CHARACTERS]
    loads = {
        "one text a call": [[row] for row in rows],
        f"{_TEXTS_A_CALL} texts a call": [
            rows[at : at + _TEXTS_A_CALL] for at in range(0, len(rows), _TEXTS_A_CALL)
        ],
        _SHORT: [[whole[: MAX_CHARACTERS // 10]]],
        _LONG: [[whole]],
    }
    words = dict.fromkeys([*read_word_list(word_list, print), *made_up_phrases(corpus, phrases)])
    with tempfile.TemporaryDirectory() as name, release_source() as (_, path):
        folder = Path(name)
        (folder / "list.txt").write_text("\n".join(list(words)[:phrases]), encoding="utf-8")
        old = _seconds(folder, 2, _OLD_KEYS, loads, PYTHONPATH=path)
        same, new = _seconds(folder, 2, _OLD_KEYS, loads), _seconds(folder, 3, _ALL_KEYS, loads)
    print(f"{'CPU ms':20} {'release':>9} {'its keys':>9} {'all keys':>9} {'ratio':>6}")
    for name in old:
        times = (f"{one[name] * 1000:9.1f}" for one in (old, same, new))
        print(f"{name:20}", *times, f"{new[name] / old[name]:6.2f}")
    growth = new[_LONG] / new[_SHORT]
    print(f"Ten times the text costs {growth:.1f} times as much.")
    ratio = max(new[name] / old[name] for name in loads)
    raise typer.Exit(int(ratio > _MOST_RATIO or growth > _MOST_GROWTH))


if __name__ == "__main__":
    typer.run(main)
