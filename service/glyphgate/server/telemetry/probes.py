"""`/metrics`, `/livez` and `/readyz`: plain HTTP, so that probes pass with TLS on."""

import threading
from collections.abc import Iterator
from contextlib import contextmanager
from http import HTTPStatus
from socketserver import ThreadingTCPServer
from typing import Any

from prometheus_client import CollectorRegistry, MetricsHandler, ProcessCollector

from glyphgate.server.health import Health
from glyphgate.server.listen import listen
from glyphgate.server.telemetry.metrics import Metrics


class _Server(ThreadingTCPServer):
    daemon_threads = True

    def handle_error(self, request: Any, client_address: Any) -> None:
        """A prober that hangs up needs no line in the log."""


@contextmanager
def serve_probes(host: str, port: int, metrics: Metrics, health: Health) -> Iterator[int]:
    """Gives the port that it took."""

    class Handler(MetricsHandler):
        registry = CollectorRegistry(auto_describe=True)
        timeout = 10

        def do_GET(self) -> None:
            path = self.path.partition("?")[0]
            if path == "/metrics":
                return super().do_GET()
            probes, status = {"/livez": health.live, "/readyz": health.ready}, HTTPStatus.NOT_FOUND
            if path in probes:
                status = HTTPStatus.OK if probes[path] else HTTPStatus.SERVICE_UNAVAILABLE
            self.send_response(status)
            self.send_header("Content-Type", "text/plain")
            self.end_headers()
            self.wfile.write(f"{status.phrase}\n".encode())
            return None

    Handler.registry.register(metrics)
    ProcessCollector(registry=Handler.registry)
    listener = listen(host, port, "--metrics-port")
    with _Server(listener.getsockname(), Handler, bind_and_activate=False) as server:
        server.socket.close()
        server.socket = listener
        threading.Thread(target=server.serve_forever, args=[0.1], name="http", daemon=True).start()
        try:
            yield listener.getsockname()[1]
        finally:
            server.shutdown()
