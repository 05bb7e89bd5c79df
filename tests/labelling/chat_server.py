"""An OpenAI-compatible server on loopback, which answers as a test tells it to."""

import json
import threading
from contextlib import contextmanager, suppress
from http.server import BaseHTTPRequestHandler, ThreadingHTTPServer
from typing import NamedTuple


class Raw(NamedTuple):
    status: int
    body: str = "{}"
    """Or its pieces, each sent when it comes."""
    headers: tuple = ()


def completion(content, finish="stop", **more):
    choices = [{"finish_reason": finish, "message": {"content": content, **more}}]
    usage = {"prompt_tokens": 100, "completion_tokens": 7}
    return Raw(200, json.dumps({"choices": choices, "usage": usage}))


def _text(request):
    return request["messages"][-1]["content"].partition("\nText:\n")[2]


class _Handler(BaseHTTPRequestHandler):
    def do_POST(self):
        request = json.loads(self.rfile.read(int(self.headers["Content-Length"])))
        request |= {"key": self.headers["Authorization"], "path": self.path}
        self.server.requests.append(request)
        reply = self.server.answer(_text(request), request)
        if not isinstance(reply, Raw):
            reply = completion(reply)
        with suppress(ConnectionError):  # the client has stopped waiting
            self.send_response(reply.status)
            for header in (("Content-Type", "application/json"), *reply.headers):
                self.send_header(*header)
            self.end_headers()
            for piece in [reply.body] if isinstance(reply.body, str) else reply.body:
                self.wfile.write(piece.encode())

    def log_message(self, *_):
        pass


class _Server(ThreadingHTTPServer):
    request_queue_size = 64

    @property
    def texts(self):
        return list(map(_text, self.requests))


@contextmanager
def chat_server(answer):
    """`answer(text, request)` gives the reply's content, or a `Raw`."""
    with _Server(("127.0.0.1", 0), _Handler) as server:
        server.answer, server.requests = answer, []
        server.url = f"http://127.0.0.1:{server.server_port}/v1"
        threading.Thread(target=server.serve_forever, args=[0.01], daemon=True).start()
        try:
            yield server
        finally:
            server.shutdown()
