"""The kernel without a GPU: its numbers as plain C++, and whether NVRTC compiles it."""

import subprocess
from pathlib import Path

import pytest

from glyphgate.backends import cuda, lstm_kernel
from glyphgate.backends.cuda_runtime import GPUS, has_kernels
from glyphgate.bundle.loading import Bundle
from glyphgate.errors import DeviceError
from tests.support.packed import assert_agrees, random_windows

pytestmark = pytest.mark.tools


def test_the_kernel_gives_the_example_the_answers_of_its_fp32_graph(tmp_path, monkeypatch):
    from glyphgate_export.graphs.twin import open_twin

    bundle, driver = Bundle.open(), tmp_path / "driver.so"
    size = bundle.manifest.encoder["lstm_size"]
    options = "-O2", "-shared", "-fPIC", f"-DSIZE={size}", f"-I{lstm_kernel.SOURCE.parent}"
    source = Path(__file__).with_name("driver_on_cpu.cpp")
    subprocess.run(["c++", *options, source, "-o", driver], check=True)
    monkeypatch.setattr(cuda, "DRIVER_LIBRARY", str(driver))
    monkeypatch.setattr(cuda, "find_gpu", lambda _: cuda.Gpu("CPU", "", "13.0", 90))
    monkeypatch.setattr(lstm_kernel, "compile_kernel", lambda *_: b"")
    twin = open_twin(bundle, lstm_kernel.LstmKernel(0, size))
    assert_agrees(twin, bundle, random_windows(bundle, [1, 40, 512, 2, 17]))


def test_nvrtc_compiles_it_for_every_gpu_that_the_runtime_supports():
    try:
        lstm_kernel.load_nvrtc()
    except DeviceError as error:
        pytest.skip(str(error))
    for capability in filter(has_kernels, GPUS):
        assert lstm_kernel.compile_kernel(64, capability).startswith(b"\x7fELF")
    with pytest.raises(DeviceError, match="invalid value for --gpu-architecture"):
        lstm_kernel.compile_kernel(64, 10)
