"""One update of the weights from one batch, in as many micro-batches as memory needs."""

import math
from collections.abc import Iterator
from dataclasses import dataclass

import torch

from glyphgate.engine.governor import Governor
from glyphgate.errors import TrainingError
from glyphgate.settings import Settings
from glyphgate_export.model.encoder import EncoderOutput
from glyphgate_export.training import hardware
from glyphgate_export.training.data.dataset import Batch
from glyphgate_export.training.objective import Objective
from glyphgate_export.training.optimizer import make_optimizer
from glyphgate_export.training.options import TrainingOptions
from glyphgate_export.training.trainee import Trainee

LARGEST_GRADIENT = 1.0


@dataclass(frozen=True)
class Update:
    loss: float
    rate: float
    gradients: dict[str, float]
    """The norm, before clipping, for each layer that ran."""

    @property
    def is_finite(self) -> bool:
        return math.isfinite(self.loss + sum(self.gradients.values()))


class Learner:
    def __init__(
        self, trainee: Trainee, objective: Objective, options: TrainingOptions, device: torch.device
    ) -> None:
        self.trainee, self.objective, self.device = trainee, objective, device
        self.network = trainee.network.to(device)
        self.optimizer = make_optimizer(self.network)
        mixed = options.mixed_precision
        self.precision = hardware.fastest_precision(device) if mixed else torch.float32
        self._scaler = hardware.loss_scaler(device, self.precision)
        rows = math.ceil(options.batch_size / options.accumulate)
        self.governor = Governor(Settings(batch_size=rows), highest=rows)
        self._gauge = hardware.memory_gauge(device, options.memory_limit)

    def learn(self, batch: Batch, rate: float, shallow: bool = False) -> Update | None:
        """An update that is not finite leaves the weights as they were.

        So does an overflow of fp16, which gives None: it is how the scaler finds its scale.
        """
        loss = self.accumulate(batch, shallow)
        self._scaler.unscale_(self.optimizer)
        update = Update(loss, rate, self._gradient_norms(shallow))
        if update.is_finite:
            torch.nn.utils.clip_grad_norm_(self.network.parameters(), LARGEST_GRADIENT)
            for group in self.optimizer.param_groups:
                group["lr"] = rate
            self._scaler.step(self.optimizer)
        self._scaler.update()
        overflowed = self._scaler.is_enabled() and math.isfinite(loss) and not update.is_finite
        return None if overflowed else update

    def accumulate(self, batch: Batch, shallow: bool = False) -> float:
        """Leaves the whole batch's gradient on the weights, and returns its loss."""
        self.network.train()
        while True:
            self.optimizer.zero_grad(set_to_none=True)
            done, loss = 0, 0.0
            try:
                while done < len(batch):
                    part = batch.part(done, self.governor.limit)
                    loss += self._backward(part.to(self.device), len(batch), shallow)
                    done += len(part)
                return loss
            except RuntimeError as error:
                # A backward pass may have ended halfway, so the batch starts over.
                self._make_room(error, min(self.governor.limit, len(batch) - done))

    def read(self, batch: Batch) -> Iterator[tuple[Batch, EncoderOutput]]:
        """The model's answers without dropout, a micro-batch at a time."""
        self.network.eval()
        for start in range(0, len(batch), rows := self.governor.limit):
            part = batch.part(start, rows).to(self.device)
            with torch.no_grad(), hardware.autocast(self.device, self.precision):
                output = self.network(part.ids, part.lengths)
            yield part, output

    def _backward(self, part: Batch, batch_size: int, shallow: bool) -> float:
        with hardware.autocast(self.device, self.precision):
            output = self.network(part.ids, part.lengths, first_exit_only=shallow)
        whole, last = self.objective(output, part)
        utilization = self._gauge()  # at its peak: every activation is still held
        self._scaler.scale(whole / batch_size).backward()
        self.governor.after_batch(utilization)
        return last.item() / batch_size if whole.isfinite() else math.nan

    def _make_room(self, error: RuntimeError, rows: int) -> None:
        if not hardware.is_out_of_memory(error):
            raise error
        if rows == 1:
            raise TrainingError(
                "one text does not fit in memory; lower --max-length, or train a smaller model"
            ) from error
        self.governor.out_of_memory(rows)

    def _gradient_norms(self, shallow: bool) -> dict[str, float]:
        norms = {}
        for name, layer in self.trainee.layers(shallow).items():
            parts = [p.grad.norm() for p in layer.parameters() if p.grad is not None]
            norms[name] = torch.stack(parts).norm().item() if parts else 0.0
        return norms
