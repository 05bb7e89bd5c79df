"""Why a call, or one text of it, has no answer."""

from collections.abc import Iterator
from contextlib import contextmanager
from typing import Any

import grpc


class ClientError(Exception):
    """`retry_after` is the server's hint in seconds, when its queue was full."""

    def __init__(
        self,
        message: str,
        code: grpc.StatusCode = grpc.StatusCode.UNKNOWN,
        retry_after: float | None = None,
    ) -> None:
        super().__init__(message)
        self.code, self.retry_after = code, retry_after


class InvalidInput(ClientError):
    """A text or an option cannot be used. Sending it again will not help."""


class UnknownModel(ClientError):
    """The message lists the models that are loaded."""


class Unauthenticated(ClientError):
    """The key is missing or wrong."""


class Overloaded(ClientError):
    """The server had no room in its queue, or in its memory."""


class DeadlineExceeded(ClientError):
    """No answer came within the timeout."""


class Unavailable(ClientError):
    """No replica could be reached, or none could answer."""


_KINDS: dict[grpc.StatusCode, type[ClientError]] = {
    grpc.StatusCode.INVALID_ARGUMENT: InvalidInput,
    grpc.StatusCode.NOT_FOUND: UnknownModel,
    grpc.StatusCode.UNAUTHENTICATED: Unauthenticated,
    grpc.StatusCode.RESOURCE_EXHAUSTED: Overloaded,
    grpc.StatusCode.DEADLINE_EXCEEDED: DeadlineExceeded,
    grpc.StatusCode.UNAVAILABLE: Unavailable,
}


def error_for(code: grpc.StatusCode, message: str, retry_after_ms: int = 0) -> ClientError:
    retry_after = retry_after_ms / 1000 if retry_after_ms > 0 else None
    return _KINDS.get(code, ClientError)(message, code, retry_after)


@contextmanager
def typed_errors() -> Iterator[None]:
    try:
        yield
    except grpc.RpcError as failure:
        trailers: Any = failure.trailing_metadata() or ()
        hint = next((int(value) for key, value in trailers if key == "grpc-retry-pushback-ms"), 0)
        code = failure.code()
        raise error_for(code, failure.details() or code.name, hint) from failure
