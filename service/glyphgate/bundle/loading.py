"""A model's folder: a manifest, weights, graphs that point into them, a lexicon and rules."""

import hashlib
import json
from dataclasses import dataclass
from pathlib import Path

from pydantic import ValidationError

from glyphgate.bundle.manifest import FORMAT_VERSION, Manifest
from glyphgate.bundle.migration import migrated
from glyphgate.errors import BundleError, describe_invalid
from glyphgate.files.recovery import is_whole
from glyphgate.gate.lexicon.lexicon import Lexicon
from glyphgate.gate.parameters import GateParameters, LexiconDigest
from glyphgate.text.normalize import LATEST
from glyphgate.text.tokenizer import Tokenizer
from glyphgate.text.vocabulary import Vocabulary

EXAMPLE_BUNDLE = Path(__file__).parents[1] / "models" / "reviews"
MANIFEST_FILE = "manifest.json"
LEXICON_FILE = "lexicon.tsv"
RULES_FILE = "rules.yaml"
EXPERT_FOLDER = "expert"


@dataclass(frozen=True)
class Bundle:
    folder: Path
    manifest: Manifest
    tokenizer: Tokenizer
    lexicon: Lexicon
    version: str
    """Changes with the weights, the graphs, the gate and the lexicon."""
    fitted_with: LexiconDigest
    """The lexicon that the gate was fitted with. For format 1, the one that was first loaded."""
    fit_id: str = ""
    """Changes only with the weights and the fitted gate. Audits are kept under it."""

    @classmethod
    def open(cls, folder: Path | str = EXAMPLE_BUNDLE) -> "Bundle":
        folder = Path(folder)
        return cls.of(folder, read_manifest(folder), _read(folder / MANIFEST_FILE))

    @classmethod
    def of(cls, folder: Path, manifest: Manifest, stored: bytes = b"") -> "Bundle":
        """`stored` is the manifest's file, which export writes only once the bundle has run."""
        tokenizer = _tokenizer(folder, manifest)
        digest = hashlib.sha256(stored + _read(folder / LEXICON_FILE))
        lexicon = Lexicon.load(folder / LEXICON_FILE, manifest.task, tokenizer.normalization)
        fitted_with = manifest.gate.lexicon or lexicon.digest
        version = digest.hexdigest()[:12]
        return cls(folder, manifest, tokenizer, lexicon, version, fitted_with, _fit_id(stored))

    def open_expert(self) -> "Bundle | None":
        if not self.manifest.expert:
            return None
        folder = self.folder / EXPERT_FOLDER
        _read_checked(folder / MANIFEST_FILE, self.manifest.expert)
        return Bundle.open(folder)

    @property
    def gate(self) -> GateParameters:
        """The manifest's gate. It loses its promise if the lexicon has been edited too much."""
        gate, change = self.manifest.gate, self.lexicon.digest.change_from(self.fitted_with)
        if gate.promised_error is None or not change:
            return gate
        return gate.without_promise(
            f"The promise is withdrawn, because {LEXICON_FILE} has changed: {change}. Restore the "
            "file, or fit the gate again with `glyphgate export`."
        )

    @property
    def rules_file(self) -> Path | None:
        path = self.folder / RULES_FILE
        return path if path.exists() or path.is_symlink() else None

    def read(self, name: str) -> bytes:
        """One of the model's files, checked against the manifest."""
        return _read_checked(self.folder / name, self.manifest.checksums.get(name))


def read_manifest(folder: Path) -> Manifest:
    path = folder / MANIFEST_FILE
    if not is_whole(folder, MANIFEST_FILE):
        cause = f"it has no {MANIFEST_FILE}" if folder.is_dir() else "there is no such folder"
        raise BundleError(f"{folder}: not a bundle: {cause}; `glyphgate export` writes one")
    try:
        fields = json.loads(_read(path))
    except ValueError as error:
        raise BundleError(f"{path}: not whole JSON ({error}); copy the bundle again") from error
    version = fields.get("format_version") if isinstance(fields, dict) else None
    if isinstance(version, int) and version > FORMAT_VERSION:
        raise BundleError(f"{path}: format {version} is from a later release; upgrade glyphgate")
    try:
        manifest = Manifest.model_validate(migrated(fields))
    except ValidationError as error:
        raise BundleError(f"{path}: {describe_invalid(error)}") from error
    if manifest.normalization > LATEST:
        raise BundleError(f"{path}: its normalization is from a later release; upgrade glyphgate")
    return manifest


def _fit_id(stored: bytes) -> str:
    """From the file's own fields, so that neither its layout nor a later release changes it."""
    fields = json.loads(stored or "{}")
    fitted = json.dumps(
        [fields.get(key) for key in ("checksums", "gate", "expert")], sort_keys=True
    )
    return hashlib.sha256(fitted.encode()).hexdigest()[:16]


def _tokenizer(folder: Path, manifest: Manifest) -> Tokenizer:
    try:
        if not (model := manifest.pretrained):
            return Vocabulary(manifest.vocabulary, manifest.normalization)
        from glyphgate.text.subwords import Subwords  # its library takes memory

        definition = _read_checked(
            folder / model.tokenizer, manifest.checksums.get(model.tokenizer)
        )
        return Subwords(definition, model.specials, manifest.normalization)
    except ValueError as error:
        raise BundleError(f"{folder / MANIFEST_FILE}: {error}") from error


def _read_checked(path: Path, checksum: str | None) -> bytes:
    content = _read(path)
    if hashlib.sha256(content).hexdigest() != checksum:
        raise BundleError(
            f"{path}: does not match the manifest's checksum, so it is cut "
            "short, damaged or from another export; copy the whole bundle again"
        )
    return content


def _read(path: Path) -> bytes:
    try:
        return path.read_bytes()
    except OSError as error:
        raise BundleError(f"{path}: {error.strerror}; copy the whole bundle again") from error
