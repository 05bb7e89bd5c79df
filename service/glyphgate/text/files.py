"""Reads users' data files."""

import gzip
import json
from collections.abc import Sequence
from dataclasses import dataclass
from pathlib import Path


@dataclass(frozen=True)
class Example:
    text: str
    label: str


@dataclass(frozen=True)
class FileOptions:
    text_column: str | None = None
    label_column: str | None = None
    encoding: str = "utf-8"


def read_examples(paths: Sequence[Path], options: FileOptions | None = None) -> list[Example]:
    examples = []
    for path in paths:
        opener = gzip.open if path.suffix == ".gz" else open
        with opener(path, "rt", encoding="utf-8-sig") as lines:
            rows = [json.loads(line) for line in lines if line.strip()]
        examples += [Example(row["text"], str(row["label"])) for row in rows]
    return examples


def read_texts(paths: Sequence[Path], options: FileOptions | None = None) -> list[str]:
    return [example.text for example in read_examples(paths, options)]
