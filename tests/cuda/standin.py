"""Builds standin.c for the installed ONNX Runtime, and gives a process a card made of it."""

import ctypes
import mmap
import re
import subprocess
from collections import defaultdict
from pathlib import Path

import onnxruntime

from glyphgate.backends.lstm_kernel import NVRTC

GIB = 2**30
ILLEGAL_ADDRESS = 700
PROVIDER = Path(onnxruntime.__file__).parent / "capi" / "libonnxruntime_providers_cuda.so"
SOURCE = Path(__file__).with_name("standin.c")
RUNTIME_VERSION = int(getattr(onnxruntime, "cuda_version", "").partition(".")[0] or 0) * 1000
# These are opened by name while a program runs, so the provider's own tables do not list them.
OPENED_LATER = {"libcuda.so.1", "libcudnn.so.9", "libnvidia-ml.so.1", NVRTC}
LOOKED_UP_LATER = {
    *("cuInit", "cuDevicePrimaryCtxRetain", "cuCtxSetCurrent", "cuModuleLoadData"),
    *("cuStreamSynchronize", "nvmlInitWithFlags", "nvrtcCreateProgram", "nvrtcCompileProgram"),
    *("nvrtcGetCUBINSize", "nvrtcGetCUBIN", "nvrtcDestroyProgram"),
}


class Card(ctypes.Structure):
    """The state of one GPU, shared with the processes that run on it. Sizes are in bytes."""

    _fields_ = tuple(
        (name, ctypes.c_int64)
        for name in (
            "size",
            "neighbour",  # what other programs hold
            "held",
            "peak",
            "allocations",  # of over a page: ONNX Runtime 1.23 keeps a row of ones for each thread
            "driver",  # 12040 runs CUDA 12.4
            "capability",  # 86 is 8.6
            "error",  # what every call returns, as after a fault in a kernel
            "busy_microseconds",
            "lstm_launches",
            "lstm_error",  # what a launch of that kernel returns
            "cublas_refusals",  # how many of the next products find no memory for their work
        )
    )

    @classmethod
    def create(cls, path, libraries):
        """An idle A100. A process uses it if it starts with the card's `variables`."""
        path.write_bytes(cls(size=80 * GIB, driver=RUNTIME_VERSION, capability=80))
        with path.open("r+b") as file:
            card = cls.from_buffer(mmap.mmap(file.fileno(), 0))
        card.variables = {
            "STANDIN_CARD": str(path),
            "LD_LIBRARY_PATH": str(libraries),
            # Loaded first, they also win where NVIDIA's own are installed.
            "LD_PRELOAD": " ".join(library.name for library in libraries.glob("lib*")),
        }
        return card

    def without(self, name, folder):
        """The same card, on a machine that lacks one library."""
        for library in Path(self.variables["LD_LIBRARY_PATH"]).glob("lib*"):
            if name not in library.name:
                (folder / library.name).symlink_to(library)
        self.variables |= {"LD_LIBRARY_PATH": str(folder), "LD_PRELOAD": ""}
        return self


def build(folder):
    """One library, under each of the names that NVIDIA's have."""
    tables = subprocess.check_output(["objdump", "-p", "-T", PROVIDER], text=True)
    libraries = OPENED_LATER | set(re.findall(r"NEEDED +(lib(?:cu|nv)\S+)", tables))
    imports = re.findall(r"\*UND\*\s+0+\s+\(?([\w.]*)\)?\s+(_*(?:cu|nv)\w+)", tables)
    by_version = defaultdict(list)
    for version, name in imports:
        by_version[version].append(name)
    with PROVIDER.open("rb") as file, mmap.mmap(file.fileno(), 0, prot=mmap.PROT_READ) as binary:
        cudnn = {name.decode() for name in re.findall(rb"\0(cudnn[A-Z]\w+)(?=\0)", binary)}
    written = set(re.findall(r"(?m)^\w[\w ]* \*?(\w+)\(", SOURCE.read_text()))
    missing = ({name for _, name in imports} | cudnn | LOOKED_UP_LATER) - written
    (folder / "rest.c").write_text("\n".join(["int new_handle(void *);", *map(_stub, missing)]))
    (folder / "versions").write_text(
        "".join(
            f"{version} {{ {'; '.join(names)}; }};\n"
            for version, names in by_version.items()
            if version.startswith("lib")
        )
    )
    options = f"-DRUNTIME_VERSION={RUNTIME_VERSION}", "-Wl,--version-script=versions"
    command = "cc", "-shared", "-fPIC", "-pthread", "-w", *options, SOURCE, "rest.c", "-o", "all.so"
    subprocess.run(command, cwd=folder, check=True)
    for name in libraries:
        (folder / name).symlink_to("all.so")
    return folder


def _stub(name):
    return f"int {name}(void *first) {{ return {'new_handle(first)' if 'Create' in name else 0}; }}"
