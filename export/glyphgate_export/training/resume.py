"""The state from which a killed run goes on."""

import hashlib
from collections import defaultdict
from dataclasses import asdict, dataclass
from pathlib import Path

import torch

from glyphgate.errors import BundleError, TrainingError
from glyphgate_export.checkpoint import read_tensors, write_tensors
from glyphgate_export.training.data.corpus import Corpus
from glyphgate_export.training.options import MACHINE_OPTIONS, TrainingOptions


@dataclass
class Position:
    step: int = 0
    best_step: int = 0
    best_merit: float = 0.0
    boosts: int = 0


def identify_run(corpus: Corpus, options: TrainingOptions, start: torch.nn.Module | None) -> str:
    """Differs between any two runs that must not go on from each other."""
    # Defaults are left out, so that a later release's new option does not strand a run.
    described = options.model_dump_json(exclude=MACHINE_OPTIONS, exclude_defaults=True)
    digest = hashlib.sha256(f"{described} {len(corpus.train)}".encode())
    for row in (*corpus.learnt, *corpus.dev):
        digest.update(ascii((row.text, row.label)).encode())
    if corpus.soft is not None:
        digest.update(corpus.soft.tobytes())
    for tensor in start.state_dict().values() if start else ():
        digest.update(tensor.numpy().tobytes())
    return digest.hexdigest()


class ResumeFile:
    def __init__(self, path: Path, run: str) -> None:
        self.path, self._run = path, run

    def save(self, model: torch.nn.Module, optimizer: torch.optim.Optimizer, at: Position) -> None:
        frozen = {name for name, value in model.named_parameters() if not value.requires_grad}
        tensors = {f"model/{k}": v for k, v in model.state_dict().items() if k not in frozen}
        for index, state in optimizer.state_dict()["state"].items():
            tensors |= {f"{index}/{name}": torch.as_tensor(value) for name, value in state.items()}
        write_tensors(self.path, tensors, {"run": self._run, "position": asdict(at)})

    def restore(self, model: torch.nn.Module, optimizer: torch.optim.Optimizer) -> Position:
        if not self.path.exists():
            return Position()
        try:
            tensors, header = read_tensors(self.path)
        except BundleError as error:
            raise TrainingError(f"{error}; delete this file to start anew") from error
        if header["run"] != self._run:
            raise TrainingError(
                f"{self.path}: an unfinished run with other data or options; repeat its command "
                "to finish it, choose another --out, or delete this file to start anew"
            )
        owners: dict[str, dict[str, torch.Tensor]] = defaultdict(dict)
        for key, value in tensors.items():
            owner, name = key.split("/")
            owners[owner][name] = value
        model.load_state_dict(model.state_dict() | owners.pop("model"))
        state = {int(index): values for index, values in owners.items()}
        optimizer.load_state_dict({**optimizer.state_dict(), "state": state})
        return Position(**header["position"])

    def is_ours(self) -> bool:
        try:
            return bool(read_tensors(self.path)[1]["run"] == self._run)
        except BundleError:
            return False

    def remove(self) -> None:
        self.path.unlink(missing_ok=True)
