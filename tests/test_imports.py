"""Imports run one way, as docs/architecture.md says."""

import ast
from pathlib import Path

import pytest

import glyphgate

ROOT = Path(glyphgate.__file__).parent
# A part may import those before it. The task comes early, since the gate in a bundle needs it.
LAYERS = [
    *("errors", "settings", "prediction", "text", "files", "bundle.task", "gate", "bundle"),
    *("backends", "engine", "batching", "review.receipt", "pipeline", "classifier"),
    *("report", "offline", "spark", "ray", "review", "labelling", "server", "cli", "__main__"),
]


def imported(source):
    for node in ast.walk(ast.parse(source)):
        if isinstance(node, ast.ImportFrom):
            assert not node.level, "a relative import hides its layer"
            yield from (f"{node.module}.{name.name}" for name in node.names)
        elif isinstance(node, ast.Import):
            yield from (name.name for name in node.names)


def layer(module):
    parts = [name for name in LAYERS if f"{module}.".startswith(f"glyphgate.{name}.")]
    return LAYERS.index(max(parts, key=len)) if parts else -1


@pytest.fixture(scope="module")
def imports():
    return [
        (".".join(path.relative_to(ROOT.parent).with_suffix("").parts), name)
        for path in ROOT.rglob("*.py")
        for name in imported(path.read_bytes())
    ]


def test_every_form_of_import_is_seen():
    source = "import a.b as c\ndef f():\n    from d import e\n    import g, h"
    assert sorted(imported(source)) == ["a.b", "d.e", "g", "h"]


def test_no_part_of_the_runtime_imports_a_later_one(imports):
    assert [(own, name) for own, name in imports if layer(name) > layer(own)] == []


def test_one_place_imports_export_and_none_imports_what_trains(imports):
    heavy = "glyphgate_export", "torch", "transformers"
    found = {(own, top) for own, name in imports if (top := name.split(".")[0]) in heavy}
    assert found == {("glyphgate.cli.main", "glyphgate_export")}


def test_only_the_public_modules_lie_loose_and_no_folder_is_crowded():
    loose = {path.stem for path in ROOT.glob("*.py")}
    assert loose == {"__init__", "__main__", "classifier", "errors", "prediction", "settings"}
    for package in ROOT.rglob("__init__.py"):
        assert sum(path.is_file() for path in package.parent.iterdir()) <= 20, package.parent
