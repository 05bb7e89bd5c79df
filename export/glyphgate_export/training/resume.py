"""The state from which a killed run goes on."""

import hashlib
from collections import defaultdict
from collections.abc import Sequence
from dataclasses import asdict, dataclass
from pathlib import Path

import torch

from glyphgate.errors import TrainingError
from glyphgate.text.files import Example
from glyphgate_export.checkpoint import read_tensors, write_tensors
from glyphgate_export.training.options import TrainingOptions


@dataclass
class Position:
    step: int = 0
    best_accuracy: float = 0.0


class ResumeFile:
    def __init__(self, folder: Path, rows: Sequence[Example], options: TrainingOptions) -> None:
        self.path = folder / "resume.safetensors"
        # Defaults are left out, so that a later release's new option does not strand a run.
        digest = hashlib.sha256(
            options.model_dump_json(exclude={"device"}, exclude_defaults=True).encode()
        )
        for row in rows:
            digest.update(ascii((row.text, row.label)).encode())
        self._run = digest.hexdigest()

    def save(self, model: torch.nn.Module, optimizer: torch.optim.Optimizer, at: Position) -> None:
        tensors = {f"model/{name}": value for name, value in model.state_dict().items()}
        for index, state in optimizer.state_dict()["state"].items():
            tensors |= {f"{index}/{name}": torch.as_tensor(value) for name, value in state.items()}
        write_tensors(self.path, tensors, {"run": self._run, "position": asdict(at)})

    def restore(self, model: torch.nn.Module, optimizer: torch.optim.Optimizer) -> Position:
        if not self.path.exists():
            return Position()
        tensors, header = read_tensors(self.path)
        if header["run"] != self._run:
            raise TrainingError(
                f"{self.path}: an unfinished run with other data or options; repeat its command "
                "to finish it, choose another --out, or delete this file to start anew"
            )
        owners: dict[str, dict[str, torch.Tensor]] = defaultdict(dict)
        for key, value in tensors.items():
            owner, name = key.split("/")
            owners[owner][name] = value
        model.load_state_dict(owners.pop("model"))
        state = {int(index): values for index, values in owners.items()}
        optimizer.load_state_dict({**optimizer.state_dict(), "state": state})
        return Position(**header["position"])

    def remove(self) -> None:
        self.path.unlink(missing_ok=True)
