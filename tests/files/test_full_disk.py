"""A workbook that finds no room."""

import gc
import resource
import sys
import tempfile

import pytest

from glyphgate.errors import DataError
from glyphgate.files.workbook import sheet_writer


@pytest.mark.parametrize(("rows", "room"), [(1, 100), (1, 2000), (60, 2000), (1000, 20_000)])
def test_a_full_disk_gives_one_error_and_leaves_nothing(tmp_path, monkeypatch, rows, room):
    def save():
        with sheet_writer(tmp_path / "a.xlsx", "answers") as write:
            for number in range(rows):
                write([f"text {number}"])

    stray, limits = [], resource.getrlimit(resource.RLIMIT_FSIZE)
    monkeypatch.setattr(sys, "unraisablehook", stray.append)
    monkeypatch.setattr(tempfile, "tempdir", str(tmp_path))
    resource.setrlimit(resource.RLIMIT_FSIZE, (room, limits[1]))
    try:
        with pytest.raises(DataError, match="free some space"):
            save()
        gc.collect()
    finally:
        resource.setrlimit(resource.RLIMIT_FSIZE, limits)
    assert not stray and not list(tmp_path.iterdir())
