"""Packed graphs, through their CPU twins. `tests/cuda` shows that they load on CUDA."""

import shutil
from pathlib import Path

import numpy as np
import onnx
import pytest

from glyphgate.backends.packed_backend import layout
from glyphgate.backends.selftest import self_test
from glyphgate.bundle.loading import Bundle
from glyphgate.errors import DeviceError
from glyphgate.text.ragged import Ragged
from glyphgate_export.exporting import packing
from glyphgate_export.exporting.helpers import copy_as_expert
from glyphgate_export.graphs import packed_encoder
from glyphgate_export.graphs.twin import open_twin, plain_lstm
from tests.support.models import export_untrained
from tests.support.packed import assert_agrees, random_windows

FORMATS = Path(__file__).parents[1] / "formats"


def repacked(stored, folder, notes):
    return packing.with_packed_graph(Bundle.open(shutil.copytree(stored, folder)), notes.append)


def test_the_layout_is_that_of_the_operators_manual():
    found = layout(Ragged.of([np.ones(size, np.int32) for size in (1, 2, 4)]), ["rows"])
    assert found["token_offset"].tolist() == [[0, 4, 5, 8], [9, 10, 11, 1], [2, 3, 6, 7]]
    assert found["starts"].tolist() == [0, 1, 3, 7]
    assert {array.dtype for array in found.values()} == {np.dtype(np.int32)}


@pytest.mark.parametrize("seed", range(3))
def test_windows_of_any_length_get_the_fp32_answers_whatever_their_neighbours(small_bundle, seed):
    bundle, random = Bundle.open(small_bundle), np.random.default_rng(seed)
    lengths = random.permutation([1, 2, 512 - 200 * seed, *random.integers(3, 60, 4)])
    assert_agrees(open_twin(bundle), bundle, random_windows(bundle, lengths, seed))


@pytest.mark.parametrize("stored", ["v1/bundle", "v2/several", "pretrained/v2/bundle"])
def test_a_bundle_from_an_earlier_release_gains_a_packed_graph(stored, tmp_path):
    bundle = repacked(FORMATS / stored, tmp_path / "bundle", notes := [])
    assert notes == [] and bundle.manifest.weights == Bundle.open(FORMATS / stored).manifest.weights
    windows = random_windows(bundle, [1, 64, 9, 30])
    windows[1][[3, 20]] = 1  # RoBERTa's padding token, which a text can hold as `<pad>`
    assert_agrees(open_twin(bundle), bundle, windows)


def test_an_expert_from_an_earlier_release_gains_one_too(tmp_path):
    copy_as_expert(Bundle.open(FORMATS / "v2/pair/expert"), tmp_path / "expert", pytest.fail)
    bundle = Bundle.open(tmp_path / "expert")
    assert self_test(open_twin(bundle), bundle, "cpu") < 1e-4


def test_a_twin_that_disagrees_leaves_the_padded_graph(tmp_path, monkeypatch):
    monkeypatch.setattr(packed_encoder, "CONTEXT_SCALE", 2.0)
    bundle = repacked(FORMATS / "v2/bundle", tmp_path / "bundle", notes := [])
    assert bundle.manifest.packed is None and not (bundle.folder / packing.PACKED_FILE).exists()
    assert "a GPU will run the padded graph" in notes[0]


def test_export_names_what_a_packed_graph_cannot_express(tmp_path):
    bundle = Bundle.open(export_untrained(tmp_path / "bundle", positions="alibi", max_length=16))
    assert packing.with_packed_graph(bundle, (notes := []).append).manifest.packed is None
    assert "cannot express alibi positions" in notes[0]


def test_the_self_test_catches_a_kernel_that_is_right_only_for_a_single_window(small_bundle):
    def first_window_only(values):
        starts = values["device_starts"]
        ends = type(starts).ortvalue_from_numpy(starts.numpy()[:2])
        return plain_lstm(values | {"device_starts": ends})

    bundle = Bundle.open(small_bundle)
    assert self_test(open_twin(bundle), bundle, "cpu") < 1e-4
    with pytest.raises(DeviceError, match="in a mixed batch"):
        self_test(open_twin(bundle, first_window_only), bundle, "cpu")


def test_the_example_holds_the_graphs_that_export_writes_today():
    bundle = Bundle.open()
    for file, model in packing.build_graphs(bundle)[1].items():
        stored = onnx.load_from_string(bundle.read(file))
        assert stored.graph.node == model.graph.node
