"""Builds the Dockerfile with buildah, on a base from debootstrap: no engine and no registry."""

import os
import shutil
import ssl
from contextlib import contextmanager
from pathlib import Path
from tempfile import TemporaryDirectory

from tests.deploy.programs import ROOT, run

HOUR = 3600
BASE = "localhost/base"
CA_BUNDLE = "etc/ssl/certs/ca-certificates.crt"


@contextmanager
def debian(name, *packages):
    """The files of a Debian system. Set DEBIAN_ROOTS to a folder to keep them between runs."""
    with TemporaryDirectory() as temporary:
        folder = Path(os.environ.get("DEBIAN_ROOTS") or temporary, name)
        if not (done := folder.with_suffix(".done")).exists():
            options = "--variant=minbase", f"--include={','.join(packages)}"
            run("debootstrap", *options, "bookworm", folder, timeout=HOUR)
            shutil.rmtree(folder / "var/cache/apt")
            shutil.rmtree(folder / "var/lib/apt/lists")
            done.touch()
        yield folder


def base_files():
    return debian("base", "python3-venv", "ca-certificates")


class Buildah:
    """Runs buildah, with a storage of its own."""

    def __init__(self, store):
        folders = f"--root={store}/root", f"--runroot={store}/run"
        self.command = "buildah", "--storage-driver=vfs", *folders

    def __call__(self, *arguments):
        return run(*self.command, *arguments, timeout=HOUR).strip()

    def make(self, name, files, *config):
        """An image with only these files: each source, by its place in the image."""
        container = self("from", "scratch")
        for place, source in files.items():
            self("copy", container, source, place)
        self("config", *config, container)
        self("commit", "--rm", container, name)

    def build(self, name, target, tree=ROOT):
        # The default format has no place for a health check.
        options = "--format=docker", "--isolation=chroot", "--pull-never"
        self("bud", *options, f"--build-arg=BASE={BASE}", f"--target={target}", f"-t={name}", tree)

    def runner(self, image, *options):
        """What goes before a command, to run it in a new container on this machine's network."""
        container = self("from", "--pull-never", image)
        return *self.command, "run", "--isolation=chroot", *options, container, "--"


@contextmanager
def buildah_with_base(root):
    with TemporaryDirectory() as store:
        buildah = Buildah(store)
        # The build reaches the package index as this machine does.
        authorities = ssl.get_default_verify_paths().cafile or f"/{CA_BUNDLE}"
        env = [f"PATH={os.defpath}", f"PIP_CERT=/{CA_BUNDLE}"]
        env += [f"{name}={os.environ[name]}" for name in ["PIP_INDEX_URL"] if name in os.environ]
        files = {"/": root, f"/{CA_BUNDLE}": authorities}
        buildah.make(BASE, files, *(f"--env={line}" for line in env))
        yield buildah
