"""Imports run one way, as docs/architecture.md says."""

import ast
from pathlib import Path

import pytest

import glyphgate

ROOT = Path(glyphgate.__file__).parent
REPOSITORY = Path(__file__).parent.parent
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


def test_every_part_has_a_layer_and_every_layer_a_part():
    parts = {path.relative_to(ROOT).parts[0].removesuffix(".py") for path in ROOT.rglob("*.py")}
    assert parts - {"__init__"} == {name.partition(".")[0] for name in LAYERS}


@pytest.mark.parametrize(("library", "part"), [("pyspark", "spark"), ("ray", "ray")])
def test_only_its_own_adapter_imports_a_cluster_engine(imports, library, part):
    own = {library, f"glyphgate.{part}"}
    users = {user for user, name in imports for one in own if f"{name}.".startswith(f"{one}.")}
    assert users == {f"glyphgate.{part}.__init__"}


def test_only_the_public_modules_lie_loose():
    """`py.typed` is an empty marker, which type checkers look for only here (PEP 561)."""
    loose = {path.name for path in ROOT.iterdir() if path.is_file() and path.name[0] != "."}
    modules = "__init__", "__main__", "classifier", "errors", "prediction", "settings"
    assert loose == {"py.typed", *(f"{name}.py" for name in modules)}


def folders_with(pattern, top):
    """CI installs other people's clients inside `tests/`."""
    found = {path.parent.relative_to(top) for path in top.rglob(pattern)}
    return {one for one in found if not {".venv", "node_modules"} & set(one.parts)}


@pytest.mark.parametrize("top", ["service", "client", "export", "loadtest", "examples", "tests"])
def test_no_folder_of_code_has_over_20_files(top):
    for folder in folders_with("*.py", REPOSITORY / top):
        assert sum(path.is_file() for path in (REPOSITORY / top / folder).iterdir()) <= 20, folder


def test_the_tests_mirror_the_layout():
    folders = folders_with("test_*.py", REPOSITORY / "tests")
    homes = ROOT, REPOSITORY / "export/glyphgate_export", REPOSITORY
    others = {str(one) for one in folders if not any((home / one).is_dir() for home in homes)}
    assert others == {"cuda", "formats", "interop", "nodes"}  # each cuts across the parts
