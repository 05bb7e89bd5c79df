"""`train`'s folder. A run works in `unfinished/`, so an earlier model stands until it succeeds."""

import shutil
from collections.abc import Iterator
from contextlib import contextmanager
from pathlib import Path

from filelock import FileLock, Timeout

from glyphgate.bundle.fingerprints import FINGERPRINTS_FILE
from glyphgate.bundle.loading import LEXICON_FILE, MANIFEST_FILE
from glyphgate.errors import TrainingError
from glyphgate.files.output import blaming
from glyphgate.files.recovery import DRAFT
from glyphgate_export.checkpoint import BEST_FILE
from glyphgate_export.folders import recover, replacing_folder
from glyphgate_export.pretrained.loading import CONFIG_FILE
from glyphgate_export.training.record import RECORD_FILE

HELD_OUT_FILE = "held-out.jsonl"
MODEL_FILES = (BEST_FILE, LEXICON_FILE, HELD_OUT_FILE, FINGERPRINTS_FILE)
# What one release of transformers or another writes, and a later model must not be mixed with.
PRETRAINED_FILES = (
    *(RECORD_FILE, CONFIG_FILE, "model.safetensors", "tokenizer.json", "tokenizer_config.json"),
    *("special_tokens_map.json", "added_tokens.json", "vocab.txt", "vocab.json", "merges.txt"),
    "sentencepiece.bpe.model",
)


class RunFolder:
    def __init__(self, path: Path) -> None:
        if path.exists() and not path.is_dir():
            raise TrainingError(f"{path}: is a file; --out takes a folder")
        if (path / MANIFEST_FILE).exists():
            raise TrainingError(
                f"{path}: holds a bundle, whose lexicon training would replace; choose another "
                "--out, and give the bundle as --init to start from it"
            )
        if (
            (path / CONFIG_FILE).exists()
            and any(path.glob("*model*"))
            and not (path / RECORD_FILE).exists()
        ):
            raise TrainingError(
                f"{path}: holds a model that train did not write; choose another --out"
            )
        self.path = path
        own = [name for name in MODEL_FILES if (path / name).exists()]
        if own and not (self.holds_model or (path / DRAFT).exists()):
            raise TrainingError(
                f"{path}: holds a {own[0]} that train did not write, and would replace; choose "
                "another --out"
            )
        self.unfinished = path / "unfinished"
        self.resume_file = self.unfinished / "resume.safetensors"
        self.log = path / "log"

    @property
    def holds_model(self) -> bool:
        return (self.path / BEST_FILE).exists() or (self.path / RECORD_FILE).exists()

    @contextmanager
    def claimed(self) -> Iterator[None]:
        self.path.mkdir(parents=True, exist_ok=True)
        try:
            lock = FileLock(self.path / ".lock").acquire(timeout=0)
        except Timeout:
            raise TrainingError(
                f"{self.path}: another run is training here; wait, or choose another --out"
            ) from None
        with lock, blaming(self.path):
            recover(self.path, BEST_FILE)
            self.unfinished.mkdir(exist_ok=True)
            yield

    def clear_unfinished(self) -> None:
        """Of the model that a failed run left there."""
        for path in self._drafted():
            path.unlink()

    def publish(self) -> None:
        """`unfinished/` goes only as the model comes, so a run that fails here can be finished."""
        owned = [*MODEL_FILES, self.unfinished.name]
        if (self.path / RECORD_FILE).exists():
            owned += PRETRAINED_FILES
        marker = CONFIG_FILE if (self.unfinished / RECORD_FILE).exists() else BEST_FILE
        with replacing_folder(self.path, marker, owned) as new:
            for path in self._drafted():
                shutil.copyfile(path, new / path.name)

    def _drafted(self) -> list[Path]:
        files = self.unfinished.glob("[!.]*")
        return [path for path in files if path.is_file() and path != self.resume_file]
