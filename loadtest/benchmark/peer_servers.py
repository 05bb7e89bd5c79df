"""Starts Triton and MLServer. Both speak KServe's v2 protocol, with metrics and logs off."""

import json
import struct
import sysconfig
import tempfile
from collections.abc import Callable, Iterator
from contextlib import contextmanager
from dataclasses import dataclass
from pathlib import Path

import grpc
import numpy as np

from glyphgate.server.inference import open_inference_pb2 as kserve
from loadtest.benchmark.environment import PYTHON_VERSION, PeerEnvironment
from loadtest.benchmark.target import Target
from loadtest.benchmark.workload import Workload
from loadtest.peers.graph import VARIABLE
from loadtest.processes import HOST, REPOSITORY, free_port, start

SERVICE = "/inference.GRPCInferenceService"
EMPTY = "empty"
"""In place of a precision: a model that does nothing."""


@dataclass(frozen=True)
class Setting:
    instances: int
    threads: int
    """ONNX Runtime's, in each instance."""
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
Launcher = Callable[[PeerEnvironment, Path, str, Setting, int], Launch]


def triton(peers: PeerEnvironment, folder: Path, model: str, setting: Setting, port: int) -> Launch:
    """The server of `nvidia-pytriton`, without that package's proxy to a second process."""
    root = peers.packages / "pytriton" / "tritonserver"
    backend = folder / "backends" / "python"
    backend.mkdir(parents=True)
    stub = root / "python_backend_stubs" / PYTHON_VERSION / "triton_python_backend_stub"
    for file in (*(root / "backends" / "python").iterdir(), stub):
        (backend / file.name).symlink_to(file)
    version = folder / "models" / model / "1"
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


def mlserver(
    peers: PeerEnvironment, folder: Path, model: str, setting: Setting, port: int
) -> Launch:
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
        "name": model,
        "implementation": "loadtest.peers.mlserver_model.GraphModel",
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
    precision: str
    environment: PeerEnvironment

    @contextmanager
    def serving(self, workload: Workload, setting: Setting) -> Iterator[Target]:
        graph = {
            "bundle": str(workload.bundle),
            "precision": self.precision,
            "threads": setting.threads,
            "padded": setting.padded,
        }
        shared = self.environment.variables | {VARIABLE: json.dumps(graph)}
        port = free_port()
        address = f"{HOST}:{port}"

        def label(answer: bytes) -> str:
            raw = kserve.ModelInferResponse.FromString(answer).raw_output_contents[0]
            return workload.labels[np.frombuffer(raw, dtype="<f4").argmax()]

        with tempfile.TemporaryDirectory() as folder:
            command, variables = self.launcher(
                self.environment, Path(folder), self.precision, setting, port
            )
            with start(command, shared | variables) as process:
                process.wait_for(lambda: self._ready(address), f"{self.name} was ready", 60)
                method = f"{SERVICE}/ModelInfer"
                decode = None if self.precision == EMPTY else label
                target = Target(
                    self.name, str(setting), process, address, method, self._request, decode
                )
                target.warm_up(workload)
                yield target

    def _request(self, text: str) -> bytes:
        request, raw = kserve.ModelInferRequest(model_name=self.precision), text.encode()
        request.inputs.add(name="text", datatype="BYTES", shape=[1, 1])
        request.raw_input_contents.append(struct.pack("<I", len(raw)) + raw)
        return request.SerializeToString()

    def _ready(self, address: str) -> bool:
        request = kserve.ModelReadyRequest(name=self.precision).SerializeToString()
        # A subchannel of its own, or it would sit out the last attempt's back-off.
        options = [("grpc.enable_http_proxy", 0), ("grpc.use_local_subchannel_pool", 1)]
        with grpc.insecure_channel(address, options) as channel:
            ask: Callable[..., bytes] = channel.unary_unary(f"{SERVICE}/ModelReady")
            try:
                answer = ask(request, timeout=5)
            except grpc.RpcError:
                return False
        return kserve.ModelReadyResponse.FromString(answer).ready
