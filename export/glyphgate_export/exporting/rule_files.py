"""Copies a rule file into a bundle, with the word lists that it names."""

import re
from collections.abc import Sequence
from pathlib import Path

import yaml

from glyphgate.bundle.fingerprints import FINGERPRINTS_FILE
from glyphgate.bundle.label_map import LabelMap
from glyphgate.bundle.loading import EXPERT_FOLDER, LEXICON_FILE, MANIFEST_FILE, RULES_FILE
from glyphgate.errors import ExportError
from glyphgate.text.display import json_text

_OWN_NAMES = (LEXICON_FILE, MANIFEST_FILE, RULES_FILE, FINGERPRINTS_FILE, EXPERT_FOLDER)
_OWN_SUFFIXES = (".onnx", ".safetensors", ".md")
_SCALAR = re.compile(r"(?s)\A(&\S+\s+|)(.*?)(\s*)\Z")


def copy_rules(
    source: Path, folder: Path, labels: Sequence[str], label_map: LabelMap | None = None
) -> None:
    label_map = label_map or LabelMap()
    rules = label_map.rules(source, labels).rules
    names = dict.fromkeys(Path(name) for rule in rules for name in rule.any_file)
    for name in names:
        if name.is_absolute() or ".." in name.parts:
            raise ExportError(
                f"{source}: the word list {name} lies outside this file's folder, so a bundle "
                "cannot hold it; move it beside this file, and name it without the folder"
            )
        if name.parts[0] in _OWN_NAMES or name.suffix in _OWN_SUFFIXES:
            raise ExportError(f"{source}: a bundle needs the name {name}; rename the word list")
    _write(_relabelled(source.read_bytes(), label_map), folder, Path(RULES_FILE))
    for name in names:
        _write((source.parent / name).read_bytes(), folder, name)


def _relabelled(content: bytes, label_map: LabelMap) -> bytes:
    """Only the labels change, so the file keeps its comments and layout."""
    if not label_map.names:
        return content
    text = content.decode()
    document = yaml.compose(text, yaml.BaseLoader)
    assert document  # the rules were loaded from it
    [rules] = (value for key, value in document.value if key.value == "rules")
    labels = {value for rule in rules.value for key, value in rule.value if key.value == "label"}
    for node in sorted(labels, key=lambda node: -node.start_mark.index):
        if (new := label_map(old := node.value.strip())) != old:
            start, end = node.start_mark.index, node.end_mark.index
            anchor, _, space = _SCALAR.split(text[start:end])[1:4]
            text = text[:start] + anchor + json_text(new) + space + text[end:]
    return text.encode()


def _write(content: bytes, folder: Path, name: Path) -> None:
    target = folder / name
    if target.exists() and target.read_bytes() == content:
        return
    for part in reversed([name, *name.parents[:-1]]):
        if (folder / part).is_symlink():  # a link's target is not ours to write
            (folder / part).unlink()
    target.parent.mkdir(parents=True, exist_ok=True)
    target.unlink(missing_ok=True)
    target.write_bytes(content)
