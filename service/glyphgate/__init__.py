"""Serve a Chinese text classifier that says when not to trust an answer."""

import os

# ONNX Runtime's official Linux builds send telemetry unless this is set before they are imported.
os.environ.setdefault("ORT_DISABLE_TELEMETRY", "1")
# gRPC writes a line of its own, which is no JSON, for each failed TLS handshake.
os.environ.setdefault("GRPC_VERBOSITY", "ERROR")

__version__ = "0.4.0"
