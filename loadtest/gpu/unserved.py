"""A model without a server around it, on texts that are tokenized beforehand."""

import time
from collections.abc import Callable, Sequence
from concurrent.futures import ThreadPoolExecutor

import numpy as np

from glyphgate.backends.backend import Backend
from glyphgate.backends.onnx_backend import OnnxBackend
from glyphgate.bundle.loading import Bundle
from glyphgate.engine.cgroup import cpu_count
from glyphgate.engine.engine import MAX_BATCH_SIZE
from glyphgate.settings import Settings
from glyphgate.text.normalize import TextBatch
from glyphgate.text.ragged import Ragged
from glyphgate.text.tokenizer import TokenIds
from loadtest.generator import whole_passes


def first_windows(bundle: Bundle, texts: Sequence[str]) -> list[TokenIds]:
    tokenizer = bundle.tokenizer
    ids = tokenizer.tokenize(TextBatch(texts, tokenizer.normalization)).ids
    room = tokenizer.specials.room(bundle.manifest.windows.length)
    framed = tokenizer.specials.frame(Ragged.of([ids[row][:room] for row in range(len(ids))]))
    return [framed[row] for row in range(len(framed))]


def batches_of(windows: Sequence[TokenIds], most_tokens: int, pads: bool) -> list[Ragged]:
    """As large as a server's can be. Where they are padded, the windows are sorted by length."""
    batches, tokens = [list[TokenIds]()], 0
    for window in sorted(windows, key=len) if pads else windows:
        tokens = (len(batches[-1]) + 1) * len(window) if pads else tokens + len(window)
        if batches[-1] and (tokens > most_tokens or len(batches[-1]) == MAX_BATCH_SIZE["cuda"]):
            batches.append([])
            tokens = len(window)
        batches[-1].append(window)
    return [Ragged.of(batch) for batch in batches]


def texts_per_second(
    run: Callable[[Ragged], object], batches: Sequence[Ragged], seconds: float, threads: int
) -> float:
    def work(_: int) -> int:
        texts = 0
        for index in whole_passes(len(batches), seconds):
            run(batches[index])
            texts += len(batches[index])
        return texts

    with ThreadPoolExecutor(threads) as pool:
        began = time.perf_counter()
        return sum(pool.map(work, range(threads))) / (time.perf_counter() - began)


def differing_labels(backend: Backend, bundle: Bundle, windows: Sequence[TokenIds]) -> int:
    """From those of the fp32 graph on the CPU."""
    settings, task = Settings(device="cpu", threads_per_batch=cpu_count()), bundle.manifest.task
    fp32 = OnnxBackend.open(bundle, "cpu", settings, "fp32")
    windows = sorted(windows, key=len)
    found, expected = (
        np.concatenate(
            [
                one.run(batch).probabilities
                for batch in batches_of(windows, one.costs.efficient_tokens, one.costs.pads)
            ]
        )
        for one in (backend, fp32)
    )
    return int((~task.right(task.choose(found), task.choose(expected))).sum())
