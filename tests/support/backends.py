"""Backends that show what reached them, and can be held."""

import threading
from dataclasses import replace

import numpy as np

from glyphgate.backends.backend import Output
from glyphgate.backends.onnx_backend import COSTS
from glyphgate.engine.runner import Request, size_class
from glyphgate.text.ragged import Ragged
from glyphgate.text.tokenizer import padded


class Echo:
    """Answers with a window's second id, so that an answer shows whose it is."""

    def __init__(self, before=lambda ids: None, device="cpu", **costs):
        self.before, self.batches, self.is_open = before, [], threading.Event()
        self.costs, self.exits = replace(COSTS[device], **costs), {1: ""}
        self.is_open.set()

    def run(self, windows, shrink=False, block=None):
        ids, _ = padded(windows)
        self.is_open.wait(30)
        self.before(ids)
        self.batches.append(ids[:, 1].tolist())
        return self.answer(windows)

    def answer(self, windows):
        ids, _ = padded(windows)
        marks = np.where(ids[:, 1:2] == 666, np.nan, ids[:, 1:2]).astype(np.float32)
        return Output(marks, np.zeros(len(ids), np.float32), np.ones(len(ids), int))


class Watched(Echo):
    """A real backend."""

    def __init__(self, backend):
        super().__init__()
        self.answer = backend.run


def request(lengths, marks=None, **fields):
    rows = zip(lengths, marks or [1] * len(lengths), strict=True)
    windows = Ragged.of([np.full(length, mark, np.int32) for length, mark in rows])
    return Request(windows, size_class(sum(lengths)), **fields)
