"""Writes the Python stubs. `make stubs` runs this with the oldest grpcio-tools that we support.

protoc would put the stubs in a package named after the file's path, `glyphgate.v1`. They have to
install without the runtime, so they are moved, and keep their path for reflection.
"""

import subprocess
import sys
import tempfile
from pathlib import Path

ROOT = Path(__file__).parent.parent
MESSAGES = ("python", "pyi")
# The server makes its methods from the descriptors, so only the client needs gRPC's stub.
PACKAGES = {
    "glyphgate/v1": ("client", "glyphgate_client.v1", (*MESSAGES, "grpc_python")),
    "inference": ("service", "glyphgate.server.grpc.inference", MESSAGES),
}


def generate(source: str, top: str, package: str, kinds: tuple[str, ...]) -> None:
    target, protos = ROOT / top / package.replace(".", "/"), ROOT / "protos"
    with tempfile.TemporaryDirectory() as scratch:
        outputs = [f"--{kind}_out={scratch}" for kind in kinds]
        files = sorted((protos / source).glob("*.proto"))
        protoc = [sys.executable, "-m", "grpc_tools.protoc", f"-I{protos}"]
        subprocess.run([*protoc, *outputs, *map(str, files)], check=True)
        was = source.replace("/", ".")
        for stub in (Path(scratch) / source).iterdir():
            code = stub.read_text().replace(f"from {was} import", f"from {package} import")
            module = stub.name.split(".")[0]
            (target / stub.name).write_text(
                code.replace(f"'{was}.{module}'", f"'{package}.{module}'")
            )


if __name__ == "__main__":
    for source, target in PACKAGES.items():
        generate(source, *target)
