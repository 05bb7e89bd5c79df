"""Loads the bundles and rules that the server was given, at the start and when they change."""

import logging
from collections.abc import Iterator
from contextlib import suppress
from dataclasses import replace
from functools import partial
from pathlib import Path
from typing import NamedTuple

from glyphgate.backends.heap import return_memory_after
from glyphgate.bundle.loading import EXAMPLE_BUNDLE, EXPERT_FOLDER, RULES_FILE, Bundle
from glyphgate.engine.engine import Engine
from glyphgate.errors import SettingsError
from glyphgate.pipeline.model import Model, load_corrections, load_expert, load_rules
from glyphgate.pipeline.selftest import check_texts
from glyphgate.server.models.registry import ModelUpdate
from glyphgate.server.reload import Watch
from glyphgate.server.settings import Role, ServerSettings

log = logging.getLogger(__name__)


class _Place(NamedTuple):
    slot: int
    role: Role
    folder: Path
    share: float = 1.0


class ModelLoader:
    def __init__(self, settings: ServerSettings, engine: Engine) -> None:
        self._settings, self._engine = settings, engine
        self.active: dict[tuple[int, Role], ModelUpdate] = {}

    def watches(self) -> Iterator[Watch]:
        """Each is to be started before the next is taken: a canary names a loaded model."""
        for slot, folder in enumerate(self._settings.model or [EXAMPLE_BUNDLE]):
            yield self._watch(_Place(slot, "live", folder))
        for name, role, folder, share in self._settings.candidates:
            yield self._watch(_Place(self._slot_of(name, role), role, folder, share))

    @property
    def live(self) -> list[Model]:
        return [update.model for update in self.active.values() if update.role == "live"]

    def activate(self, update: ModelUpdate) -> None:
        key, new = (update.slot, update.role), update.model
        # The first version of a canary or a shadow is compared with the live one.
        old = self.active.get(key) or self.active.get((update.slot, "live"))
        self.active[key] = update
        return_memory_after(new)
        if old and old.model.bundle is new.bundle:
            return
        fields = {"model": new.name, "role": update.role, "version": new.bundle.version}
        if old:
            lost = [label for label in old.model.labels if label not in new.labels]
            gained = [label for label in new.labels if label not in old.model.labels]
            change = {"previous_version": old.model.bundle.version, "labels_gained": gained}
            report = log.warning if lost else log.info
            report("a new version is loaded", extra=fields | change | {"labels_lost": lost})
        if old and old.model.rules and not new.rules:
            log.warning("this version has no rules, unlike the previous one", extra=fields)
        if new.stated.promised_error is None and new.gate.mode == "calibrated":
            cause = new.stated.promise
            log.warning("the model makes no promise", extra=fields | {"cause": cause})

    def _slot_of(self, name: str, role: Role) -> int:
        for update in self.active.values():
            if name in update.names:
                return update.slot
        names = ", ".join(model.name for model in self.live)
        raise SettingsError(f'--{role}: no model is called "{name}"; the loaded ones are: {names}')

    def _watch(self, place: _Place) -> Watch:
        return Watch(partial(self._files, place), partial(self._load, place))

    def _files(self, place: _Place) -> dict[str, list[Path]]:
        folder, files = place.folder, []
        rules = [self._settings.rules or folder / RULES_FILE]
        if old := self.active.get((place.slot, place.role)):
            rules += old.model.rules.files
        with suppress(OSError):
            files = [p for p in folder.iterdir() if p.name != RULES_FILE and p.name[0] != "."]
        kinds = {"model": [*files, *folder.glob(f"{EXPERT_FOLDER}/*")], "rules": rules}
        return kinds | ({"corrections": [path]} if (path := self._settings.corrections) else {})

    def _load(self, place: _Place, changed: set[str]) -> ModelUpdate:
        update = self.active.get((place.slot, place.role))
        old = update.model if update else None
        bundle = old.bundle if old and "model" not in changed else Bundle.open(place.folder)
        if old and bundle.version == old.bundle.version:  # such as after an edit of a word list
            bundle = old.bundle
        elif old and bundle.manifest == old.bundle.manifest:
            bundle = replace(bundle, fitted_with=old.bundle.fitted_with)
        name, rules = self._name(place, bundle), load_rules(bundle, self._settings)
        if old:
            rules.check_replaces(old.rules)
        is_shared = len(self._settings.model) > 1 or place.role != "live"
        corrections = load_corrections(bundle, self._settings, is_shared)
        if corrections and corrections.left_out:
            fields = {"model": name, "rows": corrections.left_out}
            log.warning("corrections with a label that the model lacks are left out", extra=fields)
        if old and "model" not in changed:
            runner, expert = old.runner, old.expert
        else:
            check_texts(bundle)
            runner = self._engine.load(bundle)
            expert = load_expert(bundle, self._settings, self._engine.load)
        names = tuple(dict.fromkeys([name, *(update.names if update else ())]))
        model = Model(bundle, rules, runner, self._settings, name, expert, corrections)
        return ModelUpdate(place.slot, names, model, place.role, place.share)

    def _name(self, place: _Place, bundle: Bundle) -> str:
        """The name in the bundle's manifest, or its folder's if another model has that name."""
        if place.role != "live":
            return self.active[place.slot, "live"].model.name
        others = [update for update in self.active.values() if update.slot != place.slot]
        for name in (bundle.manifest.name, bundle.folder.absolute().name):
            if not any(name in update.names for update in others):
                return name
        raise SettingsError(
            f'{bundle.folder}: another model is called "{name}" too; rename this folder'
        )
