"""Runs a bundle's packed graph, which takes windows of any length end to end, with no padding."""

from collections.abc import Callable, Collection, Mapping
from dataclasses import replace
from typing import Any

import numpy as np

from glyphgate.backends.backend import Output
from glyphgate.backends.gil import SHORT_SWITCH_INTERVAL
from glyphgate.backends.lstm_kernel import load_kernel
from glyphgate.backends.onnx_backend import costs_of
from glyphgate.backends.sessions import PACKED_OPTIONS, Arrays, open_sessions
from glyphgate.bundle.loading import Bundle
from glyphgate.settings import Settings
from glyphgate.text.ragged import Ragged, starts_of

Lstm = Callable[[Mapping[str, Any]], Any]
"""See `LstmKernel.__call__`."""


class PackedBackend:
    """Our encoder takes three steps: a small graph looks up the LSTMs' inputs, the kernel runs the
    LSTMs, and the packed graph does the rest. So all the memory that they use is in the arena."""

    def __init__(
        self, bundle: Bundle, device: str, settings: Settings, lstm: Lstm | None = None
    ) -> None:
        """`lstm` replaces the CUDA kernel, so that the graph can be checked on a CPU."""
        manifest, packed = bundle.manifest, bundle.manifest.packed
        assert packed
        self.costs = replace(costs_of(manifest, device), pads=False)
        self.exits = {manifest.blocks: packed.graph}
        self._blocks, self._padding_id = manifest.blocks, packed.padding_id
        graphs = [packed.graph]
        if packed.lstm_inputs:
            graphs.append(packed.lstm_inputs)
            self._lstm = lstm or load_kernel(settings.device_id, manifest.encoder["lstm_size"])
        self._session, *rest = open_sessions(bundle, graphs, device, settings, PACKED_OPTIONS)
        self._lookup = rest[0] if rest else None

    def run(self, windows: Ragged, shrink: bool = False, block: int | None = None) -> Output:
        with SHORT_SWITCH_INTERVAL:  # NumPy gives the GIL up too
            inputs = layout(windows, self._session.inputs, self._padding_id)
        skip = "attention" if block is None else ""
        if self._lookup is None:
            found = self._session.run(inputs, shrink, skip)
        else:
            batch = {name: inputs[name] for name in self._lookup.inputs}
            with self._lookup.outputs_on_device(batch) as values:
                try:
                    inputs["gates"] = self._lstm(values)
                    found = self._session.run(inputs, skip=skip)
                finally:  # a traceback would hold the GPU's memory while the batch is tried again
                    inputs.clear()
            if shrink:  # only a run can shrink the arena, and `gates` was in use during the last
                self._lookup.run({name: array[:1] for name, array in batch.items()}, shrink)
        attention = found.get("attention_reliability", np.zeros(len(windows), np.float32))
        blocks = np.full(len(windows), self._blocks)
        return Output(found["probabilities"], attention, blocks, found.get("attention"))


def layout(windows: Ragged, wanted: Collection[str], padding_id: int | None = None) -> Arrays:
    """A packed graph's inputs, all in int32.

    `token_offset` lists the cells that tokens would take in a padded batch, then the other cells.
    `rows` is the reverse: each cell's token, or -1. `owners` is each token's window.
    """
    ids, starts, lengths = windows.values, windows.starts, windows.lengths.astype(np.int32)
    rows, longest = np.arange(len(ids), dtype=np.int32), int(lengths.max())
    if padding_id is None:
        positions = rows - starts[:-1].repeat(lengths)
    else:  # RoBERTa counts on from its padding token's id, and skips that token within a text
        counts = starts_of(is_counted := ids != padding_id)
        positions = (counts[1:] - counts[starts[:-1]].repeat(lengths)) * is_counted + padding_id
    is_token = np.arange(longest, dtype=np.int32) < lengths[:, None]
    cells = np.arange(is_token.size, dtype=np.int32).reshape(is_token.shape)
    inputs = {
        "ids": ids,
        "starts": starts.astype(np.int32),
        "positions": positions.astype(np.int32),
        "token_offset": np.concatenate([cells[is_token], cells[~is_token]]).reshape(cells.shape),
    }
    if "rows" in wanted:
        cells.fill(-1)
        cells[is_token] = rows
        owners = np.arange(len(lengths), dtype=np.int32).repeat(lengths)
        inputs |= {"rows": cells, "owners": owners, "lengths": lengths}
    return inputs
