"""The models that are being served, by name."""

from collections.abc import Sequence
from contextlib import suppress
from functools import partial
from pathlib import Path

from glyphgate.bundle import RULES_FILE, Bundle
from glyphgate.cache import AnswerCache
from glyphgate.classifier import Classifier
from glyphgate.engine.engine import Engine
from glyphgate.errors import SettingsError, UnknownModel
from glyphgate.server.metrics import Metrics
from glyphgate.server.reload import Commit, Watch


class Models:
    """A call keeps the classifier that it started with, so its answer comes from one version."""

    def __init__(self, folders: Sequence[Path], engine: Engine, metrics: Metrics) -> None:
        self._folders, self._engine, self._metrics = folders, engine, metrics
        self._loaded: dict[int, AnswerCache] = {}
        # A reload may bring a new name. The old one stays, as callers are still using it.
        self._slots = {"": 0}
        self.watches = []
        for slot in range(len(folders)):
            self.watches.append(Watch(partial(self._files, slot), partial(self._load, slot)))
            self._load(slot, {"model"})()

    @property
    def classifiers(self) -> list[Classifier]:
        return [cache.classifier for cache in self._loaded.values()]

    def find(self, name: str) -> AnswerCache:
        if name not in self._slots:
            names = ", ".join(classifier.name for classifier in self.classifiers)
            raise UnknownModel(f"no such model; the loaded ones are: {names}")
        return self._loaded[self._slots[name]]

    def _files(self, slot: int) -> dict[str, list[Path]]:
        folder, files = self._folders[slot], []
        with suppress(OSError):
            files = sorted(p for p in folder.iterdir() if p.name != RULES_FILE and p.name[0] != ".")
        return {"model": files, "rules": [self._engine.settings.rules or folder / RULES_FILE]}

    def _load(self, slot: int, changed: set[str]) -> Commit:
        if "model" in changed:
            bundle = Bundle.open(self._folders[slot])
            classifier = Classifier(bundle, self._engine, name=self._name(slot, bundle))
        else:
            old = self._loaded[slot].classifier
            classifier = Classifier(old.bundle, self._engine, old.backend, old.name)

        def commit() -> None:
            size, count_hits = self._engine.settings.cache_size, self._metrics.cache_hits.inc
            self._loaded[slot] = AnswerCache(classifier, size, count_hits)
            self._slots[classifier.name] = slot
            self._metrics.models_loaded(self.classifiers)

        return commit

    def _name(self, slot: int, bundle: Bundle) -> str:
        """The bundle's own, or its folder's where two bundles have the same."""
        for name in (bundle.manifest.name, bundle.folder.absolute().name):
            if self._slots.get(name, slot) == slot:
                return name
        raise SettingsError(
            f'{bundle.folder}: another model is called "{name}" too; rename this folder'
        )
