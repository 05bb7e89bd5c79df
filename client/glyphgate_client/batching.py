"""Which calls a list of texts takes. It does no I/O, so both clients share it."""

import random
import time
from collections.abc import Iterable, Iterator
from contextlib import contextmanager
from dataclasses import dataclass

from glyphgate_client import wire
from glyphgate_client.errors import ClientError, InvalidInput, typed_errors
from glyphgate_client.results import Prediction
from glyphgate_client.v1 import classifier_pb2 as pb

# Well under the server's limits, so that a CPU answers a part in seconds and others get a turn.
PART_TEXTS, PART_BYTES = 512, 128 * 1024


@dataclass
class Attempt:
    """Wait `delay` seconds, then send `request`, which holds the texts at `positions`."""

    positions: list[int]
    request: pb.BatchClassifyRequest
    delay: float
    timeout: float


class Batch:
    def __init__(
        self,
        texts: Iterable[str],
        ids: Iterable[str] | None,
        options: wire.Options,
        timeout: float,
        retry: bool,
    ) -> None:
        self._texts = list(many(texts))
        self._ids = [] if ids is None else list(ids)
        if ids is not None and (isinstance(ids, str) or len(self._ids) != len(self._texts)):
            raise ValueError("ids must be a list with one str for each text")
        self._options = options
        self._timeout, self._retry = timeout, retry
        self._answers: dict[int, wire.Answer] = {}
        self._failure: ClientError | None = None

    def attempts(self) -> Iterator[Attempt]:
        """The caller makes each inside `sending`, and records its response, before the next."""
        for positions in self._parts():
            deadline, delay = time.monotonic() + self._timeout, 0.0
            while True:
                texts = [self._texts[position] for position in positions]
                ids = self._ids and [self._ids[position] for position in positions]
                request = pb.BatchClassifyRequest(texts=texts, ids=ids, **self._options)
                yield Attempt(positions, request, delay, deadline - time.monotonic() - delay)
                if self._failure:
                    return
                hints = self._hints(positions)
                # Jitter, so that callers who were refused together do not return together.
                delay = max(hints.values(), default=0) * random.uniform(1, 1.2)
                if not (hints and self._retry and time.monotonic() + delay < deadline):
                    break
                positions = list(hints)

    def record(self, attempt: Attempt, response: pb.BatchClassifyResponse) -> None:
        answers = map(wire.answer, response.results)
        self._answers.update(zip(attempt.positions, answers, strict=True))

    @contextmanager
    def sending(self, attempt: Attempt) -> Iterator[None]:
        try:
            with typed_errors():
                yield
        except ClientError as error:
            self._answers.update(dict.fromkeys(attempt.positions, error))
            if error.retry_after is None:
                self._failure = error

    def answers(self) -> list[wire.Answer]:
        """A failed call is raised, unless that would lose predictions that came before it."""
        if self._failure is None:
            return [self._answers[position] for position in range(len(self._texts))]
        if not any(isinstance(answer, Prediction) for answer in self._answers.values()):
            raise self._failure
        return [self._answers.get(position, self._failure) for position in range(len(self._texts))]

    def _parts(self) -> Iterator[list[int]]:
        part: list[int] = []
        filled = 0
        for position, text in enumerate(self._texts):
            try:
                size = len(wire.sendable(text).encode())
            except InvalidInput as error:
                self._answers[position] = error
                continue
            if part and (len(part) == PART_TEXTS or filled + size > PART_BYTES):
                yield part
                part, filled = [], 0
            part.append(position)
            filled += size
        if part:
            yield part

    def _hints(self, positions: list[int]) -> dict[int, float]:
        return {
            position: answer.retry_after
            for position in positions
            if isinstance(answer := self._answers[position], ClientError) and answer.retry_after
        }


def many(texts: Iterable[str]) -> Iterable[str]:
    if isinstance(texts, str):
        raise TypeError("texts is one str, whose characters would each be classified; pass [text]")
    return texts
