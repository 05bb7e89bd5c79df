"""Copies a rule file into a bundle, with the word lists that it names."""

import shutil
from collections.abc import Sequence
from pathlib import Path

from glyphgate.bundle.fingerprints import FINGERPRINTS_FILE
from glyphgate.bundle.loading import EXPERT_FOLDER, LEXICON_FILE, MANIFEST_FILE, RULES_FILE
from glyphgate.errors import ExportError
from glyphgate.gate.rules.rule_set import RuleSet

_OWN_NAMES = (LEXICON_FILE, MANIFEST_FILE, RULES_FILE, FINGERPRINTS_FILE, EXPERT_FOLDER)
_OWN_SUFFIXES = (".onnx", ".safetensors", ".md")


def copy_rules(source: Path, folder: Path, labels: Sequence[str]) -> None:
    rules = RuleSet.load(source, labels).rules
    names = dict.fromkeys(Path(name) for rule in rules for name in rule.any_file)
    for name in names:
        if name.is_absolute() or ".." in name.parts:
            raise ExportError(
                f"{source}: the word list {name} lies outside this file's folder, so a bundle "
                "cannot hold it; move it beside this file, and name it without the folder"
            )
        if name.parts[0] in _OWN_NAMES or name.suffix in _OWN_SUFFIXES:
            raise ExportError(f"{source}: a bundle needs the name {name}; rename the word list")
    _copy(source, folder, Path(RULES_FILE))
    for name in names:
        _copy(source.parent / name, folder, name)


def _copy(source: Path, folder: Path, name: Path) -> None:
    target = folder / name
    if target.exists() and target.read_bytes() == source.read_bytes():
        return
    for part in reversed([name, *name.parents[:-1]]):
        if (folder / part).is_symlink():  # a link's target is not ours to write
            (folder / part).unlink()
    target.parent.mkdir(parents=True, exist_ok=True)
    target.unlink(missing_ok=True)
    shutil.copyfile(source, target)
