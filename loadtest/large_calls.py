"""Sends many calls of 3.8 MB at once to each port, with short calls beside them.

python -m loadtest.large_calls [--calls 100] [--seconds 600]
"""

import argparse
import json
import random
import threading
import time
from collections import Counter
from collections.abc import Callable
from concurrent.futures import ThreadPoolExecutor
from http.client import HTTPConnection
from typing import Any

import grpc

from glyphgate_client.v1 import classifier_pb2 as pb
from loadtest.processes import Server, glyphgate_server

Send = Callable[[], str]
"""Makes one call, and says how it ended."""
ANSWERED, TOLD_TO_RETRY = "answered", "told to retry"


def over_http(server: Server, texts: list[str], timeout: float) -> Send:
    body = json.dumps({"texts": texts}, ensure_ascii=False).encode()

    def send() -> str:
        connection = HTTPConnection(server.http_address, timeout=timeout)
        try:
            connection.request("POST", "/v1/batch-classify", body)
            response = connection.getresponse()
            response.read()
        except OSError as error:
            return type(error).__name__
        finally:
            connection.close()
        if response.status == 429 and response.headers["Retry-After"]:
            return TOLD_TO_RETRY
        return ANSWERED if response.status == 200 else str(response.status)

    return send


def over_grpc(server: Server, texts: list[str], timeout: float) -> Send:
    """All calls share one connection, so short ones travel behind the large ones."""
    body = pb.BatchClassifyRequest(texts=texts).SerializeToString()
    channel: Any = grpc.insecure_channel(server.address)

    def send() -> str:
        try:
            channel.unary_unary("/glyphgate.v1.ClassifierService/BatchClassify")(body, timeout)
        except grpc.RpcError as error:
            trailers: Any = error.trailing_metadata()
            has_hint = "grpc-retry-pushback-ms" in dict(trailers)
            return TOLD_TO_RETRY if has_hint else error.code().name
        return ANSWERED

    return send


def flood(large: Send, short: Send, calls: int) -> tuple[Counter[str], Counter[str], float]:
    """How the large and the short calls ended, and the seconds of the slowest short one."""
    together, shorts, slowest = threading.Barrier(calls), Counter[str](), 0.0

    def send_large() -> str:
        together.wait()
        return large()

    with ThreadPoolExecutor(calls) as pool:
        sent = [pool.submit(send_large) for _ in range(calls)]
        while not all(call.done() for call in sent):
            began = time.monotonic()
            shorts[short()] += 1
            slowest = max(slowest, time.monotonic() - began)
            time.sleep(0.05)
    return Counter(call.result() for call in sent), shorts, slowest


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("--calls", type=int, default=100)
    parser.add_argument("--seconds", type=float, default=600, help="the timeout of each call")
    flags, server_flags = parser.parse_known_args()
    characters = [chr(code) for code in range(0x4E00, 0x5E00)]
    texts = ["".join(random.Random(seed).choices(characters, k=1267)) for seed in range(1000)]
    for name, over in {"HTTP": over_http, "gRPC": over_grpc}.items():
        with glyphgate_server("--http-port", "0", "--device", "cpu", *server_flags) as server:
            large, short = (over(server, own, flags.seconds) for own in (texts, ["送餐很快"]))
            larges, shorts, slowest = flood(large, short, flags.calls)
            print(f"{name}: peak memory {server.process.peak_megabytes():.0f} MB")
            print(f"  large calls: {dict(larges)}")
            print(f"  short calls: {dict(shorts)}, the slowest in {slowest:.2f} s", flush=True)


if __name__ == "__main__":
    main()
