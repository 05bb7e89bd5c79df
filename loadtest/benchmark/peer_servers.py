"""Starts Triton and MLServer. Both speak KServe's v2 protocol, with metrics and logs off."""

import json
import sysconfig
import tempfile
from collections.abc import Callable, Iterator, Sequence
from contextlib import contextmanager
from dataclasses import dataclass
from functools import partial
from pathlib import Path

import grpc
import numpy as np

from glyphgate.server.grpc.inference import open_inference_pb2 as kserve
from loadtest.benchmark.environment import PYTHON_VERSION, PeerEnvironment
from loadtest.benchmark.methods import infer_request
from loadtest.benchmark.rival import Method, Rival
from loadtest.calls import OWN_CONNECTION
from loadtest.peers.models import VARIABLE
from loadtest.processes import HOST, REPOSITORY, free_port, start

SERVICE = "/inference.GRPCInferenceService"
MODEL = "model"


@dataclass(frozen=True)
class Setting:
    instances: int
    threads: int
    """The model's, in each instance."""
    batch: int = 1
    padded: bool = False
    """A batch runs as one padded tensor. Else it only saves on the server's own overhead."""
    in_process: bool = False
    """MLServer's instances are threads of the server, not worker processes."""

    def __str__(self) -> str:
        parts = [f"{self.instances}×{self.threads}"]
        if self.batch > 1:
            parts.append(f"{'padded batches' if self.padded else 'batches'} of {self.batch}")
        return ", ".join(parts + ["in process"] * self.in_process)


Launch = tuple[list[str | Path], dict[str, str]]
"""A command and its variables."""
Launcher = Callable[[PeerEnvironment, Path, Setting, int], Launch]


def triton(peers: PeerEnvironment, folder: Path, setting: Setting, port: int) -> Launch:
    """The server of `nvidia-pytriton`, without that package's proxy to a second process."""
    root = peers.packages / "pytriton" / "tritonserver"
    backend = folder / "backends" / "python"
    backend.mkdir(parents=True)
    stub = root / "python_backend_stubs" / PYTHON_VERSION / "triton_python_backend_stub"
    for file in (*(root / "backends" / "python").iterdir(), stub):
        (backend / file.name).symlink_to(file)
    version = folder / "models" / MODEL / "1"
    version.mkdir(parents=True)
    (version / "model.py").symlink_to(REPOSITORY / "loadtest" / "peers" / "triton_model.py")
    (version.parent / "config.pbtxt").write_text(f"""
        backend: "python"
        max_batch_size: {setting.batch}
        input {{ name: "text" data_type: TYPE_STRING dims: 1 }}
        output {{ name: "probabilities" data_type: TYPE_FP32 dims: -1 }}
        instance_group {{ count: {setting.instances} kind: KIND_CPU }}
        {"dynamic_batching {}" if setting.batch > 1 else ""}
    """)
    command: list[str | Path] = [
        root / "bin" / "tritonserver",
        f"--model-repository={folder / 'models'}",
        f"--backend-directory={backend.parent}",
        f"--grpc-address={HOST}",
        f"--grpc-port={port}",
        "--allow-http=false",
        "--allow-metrics=false",
        "--disable-auto-complete-config",
    ]
    # The stub embeds Python, and must find this one's library.
    libraries = f"{sysconfig.get_config_var('LIBDIR')}:{peers.packages / 'nvidia_pytriton.libs'}"
    return command, {"LD_LIBRARY_PATH": libraries}


def mlserver(peers: PeerEnvironment, folder: Path, setting: Setting, port: int) -> Launch:
    server = {
        "host": HOST,
        "grpc_port": port,
        "http_port": free_port(),
        "debug": False,
        "metrics_endpoint": None,
        "metrics_dir": str(folder / "metrics"),
        "environments_dir": str(folder / "environments"),
        "parallel_workers": 0 if setting.in_process else setting.instances,
    }
    served = {
        "name": MODEL,
        "implementation": "loadtest.peers.mlserver_model.Model",
        "max_batch_size": setting.batch,
        "max_batch_time": 0.002 if setting.batch > 1 else 0,
        "parameters": {"extra": {"pool": setting.instances if setting.in_process else 1}},
    }
    (folder / "settings.json").write_text(json.dumps(server))
    (folder / "model-settings.json").write_text(json.dumps(served))
    return [peers.folder / "bin" / "mlserver", "start", folder], {}


@dataclass(frozen=True)
class Peer:
    name: str
    launcher: Launcher
    model: str
    """A class in `loadtest.peers`, such as `graph:Graph`."""
    arguments: dict[str, str]
    labels: Sequence[str]

    @contextmanager
    def serving(self, peers: PeerEnvironment, setting: Setting) -> Iterator[Rival]:
        arguments = {**self.arguments, "threads": setting.threads, "padded": setting.padded}
        address = f"{HOST}:{(port := free_port())}"
        with tempfile.TemporaryDirectory() as folder:
            (home := Path(folder, "server")).mkdir()
            command, variables = self.launcher(peers, home, setting, port)
            variables |= peers.variables(Path(folder, "links"))
            variables[VARIABLE] = json.dumps([self.model, arguments])
            with start(command, variables) as process:
                process.wait_for(lambda: _is_ready(address), f"{self.name} was ready")
                method = Method(
                    f"{SERVICE}/ModelInfer", partial(infer_request, model=MODEL), self._labels
                )
                yield Rival(self.name, process, address, method, setting=str(setting))

    def _labels(self, response: bytes) -> list[str]:
        raw = kserve.ModelInferResponse.FromString(response).raw_output_contents[0]
        return [self.labels[int(np.frombuffer(raw, dtype="<f4").argmax())]]


def _is_ready(address: str) -> bool:
    request = kserve.ModelReadyRequest(name=MODEL).SerializeToString()
    with grpc.insecure_channel(address, OWN_CONNECTION) as channel:
        ask: Callable[..., bytes] = channel.unary_unary(f"{SERVICE}/ModelReady")
        try:
            answer = ask(request, timeout=5)
        except grpc.RpcError:
            return False
    return kserve.ModelReadyResponse.FromString(answer).ready
