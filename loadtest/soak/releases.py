"""Two versions of the bundle and of the rules, swapped by a link as Kubernetes swaps a mount."""

import json
import shutil
from collections import Counter
from pathlib import Path

from glyphgate.bundle.loading import MANIFEST_FILE, read_manifest

KINDS = ("model", "rules")


class Releases:
    def __init__(self, bundle: Path, folder: Path) -> None:
        self.model, self.rules = folder / "model", folder / "rules" / "rules.yaml"
        self.swaps: Counter[str] = Counter()
        self._folder = folder
        labels = read_manifest(bundle).labels
        for number in (0, 1):
            copy = Path(shutil.copytree(bundle, folder / f"model-{number}"))
            # Another `model_version` with the same weights, so the right answers stay the same.
            with (copy / MANIFEST_FILE).open("a") as manifest:
                manifest.write("\n" * number)
            rule = {"id": f"r{number}", "label": labels[number], "any": ["服务"], "always": True}
            (folder / f"rules-{number}").mkdir()
            (folder / f"rules-{number}" / self.rules.name).write_text(
                json.dumps({"rules": [rule]}, ensure_ascii=False), encoding="utf-8"
            )
        for kind in KINDS:
            (folder / kind).symlink_to(f"{kind}-0")

    def swap(self, kind: str) -> None:
        self.swaps[kind] += 1
        link = self._folder / "next"
        link.symlink_to(f"{kind}-{self.swaps[kind] % 2}")
        link.replace(self._folder / kind)
