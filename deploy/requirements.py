"""Prints what an image's target, `cpu` or `gpu`, installs before glyphgate itself.

`pip install .` would put the GPU runtime in the cpu image. Installing from this list also keeps
the dependencies in a layer that a change to the source does not rebuild.
"""

import sys
from pathlib import Path

import tomllib

project = tomllib.loads(Path("pyproject.toml").read_text(encoding="utf-8"))["project"]
extras = project["optional-dependencies"]
requirements = project["dependencies"] + extras["otel"] + extras["postgres"]
if sys.argv[1] == "gpu":
    requirements += extras["gpu"]
else:
    requirements = [line.replace("onnxruntime-gpu", "onnxruntime") for line in requirements]
print(*requirements, sep="\n")
