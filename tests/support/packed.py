"""Holds a packed backend to a bundle's fp32 graph."""

import numpy as np

from glyphgate.backends.onnx_backend import OnnxBackend
from glyphgate.settings import Settings
from glyphgate.text.ragged import Ragged


def random_windows(bundle, lengths, seed=0):
    """Any id may stand anywhere, a padding token's too."""
    parts = bundle.manifest.pretrained
    size = parts.vocabulary_size if parts else len(bundle.tokenizer)
    random = np.random.default_rng(seed)
    return [random.integers(0, min(size, 1000), length, np.int32) for length in lengths]


def assert_agrees(backend, bundle, windows, tolerance=1e-4):
    """Both together, in two orders, and alone, each window gets what fp32 gives it alone."""
    fp32 = OnnxBackend.open(bundle, "cpu", Settings(device="cpu"), "fp32")
    block, rows = bundle.manifest.blocks, list(range(len(windows)))
    expected = [fp32.run(Ragged.of([window]), block=block) for window in windows]
    for batch in (rows, rows[::-1], rows[:1], rows[-1:]):
        found = backend.run(Ragged.of([windows[row] for row in batch]), block=block)
        for place, row in enumerate(batch):
            own, alone = found.take(slice(place, place + 1)), expected[row]
            np.testing.assert_allclose(own.probabilities, alone.probabilities, atol=tolerance)
            np.testing.assert_allclose(own.attention, alone.attention, atol=tolerance)
            if alone.heads is not None:
                heads = own.heads[:, :, : len(windows[row])]
                np.testing.assert_allclose(heads, alone.heads, atol=tolerance)
