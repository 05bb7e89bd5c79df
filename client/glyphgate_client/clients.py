"""The blocking client and its twin for asyncio. Only the waiting differs."""

import asyncio
import time
from collections.abc import AsyncGenerator, AsyncIterable, Generator, Iterable
from typing import Any

import grpc

from glyphgate_client import wire
from glyphgate_client.batching import Batch
from glyphgate_client.connection import Connection
from glyphgate_client.duplex import Duplex
from glyphgate_client.errors import typed_errors
from glyphgate_client.link import found_none_ready
from glyphgate_client.results import Explanation, FeedbackResult, Model, Prediction
from glyphgate_client.streaming import Stream
from glyphgate_client.v1 import classifier_pb2 as pb


class Client(Connection):
    """Make one for the process and share it between threads."""

    def classify(
        self,
        text: str,
        *,
        model: str = "",
        aggregation: str = "",
        skip_expert: bool = False,
        top_scores: int = 0,
        id: str = "",
        timeout: float | None = None,
    ) -> Prediction:
        request = pb.ClassifyRequest(
            text=wire.sendable(text),
            model=model,
            aggregation=aggregation,
            skip_expert=skip_expert,
            top_scores=top_scores,
            id=id,
        )
        with typed_errors():
            return wire.prediction(self._call("Classify", request, timeout).prediction)

    def classify_many(
        self,
        texts: Iterable[str],
        *,
        model: str = "",
        aggregation: str = "",
        skip_expert: bool = False,
        top_scores: int = 0,
        ids: Iterable[str] | None = None,
        timeout: float | None = None,
    ) -> list[wire.Answer]:
        """For each text, in order, its prediction or its own error.

        Any number of texts go in parts, and each part has `timeout` seconds. If a part fails as a
        whole, the texts not yet answered hold its error; with no prediction to keep, it is raised.
        """
        options = wire.Options(
            model=model, aggregation=aggregation, skip_expert=skip_expert, top_scores=top_scores
        )
        batch = Batch(texts, ids, options, self._seconds(timeout), self._retry)
        for attempt in batch.attempts():
            time.sleep(attempt.delay)
            with batch.sending(attempt):
                response = self._call("BatchClassify", attempt.request, attempt.timeout)
                batch.record(attempt, response)
        return batch.answers()

    def stream(
        self,
        texts: Iterable[str],
        *,
        model: str = "",
        aggregation: str = "",
        skip_expert: bool = False,
        top_scores: int = 0,
        timeout: float | None = None,
    ) -> Generator[tuple[int, wire.Answer], None, None]:
        """Each text's position with its prediction or error, as they are ready.

        Another thread reads `texts`, as fast as the server takes them. A stream stays on one
        replica, sends no text twice, and has no deadline unless `timeout` is given.
        """
        options = wire.Options(
            model=model, aggregation=aggregation, skip_expert=skip_expert, top_scores=top_scores
        )
        stream = Stream(options)
        requests = stream.requests(texts)
        stub = self._next_link().stub()
        call = stub.StreamClassify(requests, timeout=timeout, metadata=self._metadata())
        try:
            with typed_errors():
                yield from map(stream.answer, call)
        finally:
            call.cancel()
        stream.finish()

    def explain(
        self,
        text: str,
        *,
        model: str = "",
        aggregation: str = "",
        skip_expert: bool = False,
        timeout: float | None = None,
    ) -> Explanation:
        request = pb.ExplainRequest(
            text=wire.sendable(text), model=model, aggregation=aggregation, skip_expert=skip_expert
        )
        with typed_errors():
            return wire.explanation(self._call("Explain", request, timeout))

    def list_models(self, *, timeout: float | None = None) -> list[Model]:
        """The first is the default."""
        with typed_errors():
            return wire.models(self._call("ListModels", pb.ListModelsRequest(), timeout))

    def feedback(
        self,
        receipt: Prediction | str,
        labels: Iterable[str] | str,
        *,
        draw: str = "",
        timeout: float | None = None,
    ) -> FeedbackResult:
        """Tells the true label or labels of an answer, which is given whole or by its receipt."""
        with typed_errors():
            response = self._call("Feedback", wire.feedback_request(receipt, labels, draw), timeout)
        return FeedbackResult(response.right, response.counted, response.unknown_audit)

    def reopen(self, *, model: str = "", timeout: float | None = None) -> list[str]:
        """Undoes a model's tightening, and gives the versions that had one."""
        with typed_errors():
            return list(self._call("Reopen", pb.ReopenRequest(model=model), timeout).versions)

    def close(self) -> None:
        for channel in self._channels():
            channel.close()

    def __enter__(self) -> "Client":
        return self

    def __exit__(self, *_: object) -> None:
        self.close()

    def _call(self, method: str, request: object, timeout: float | None) -> Any:
        link, deadline = self._next_link(), time.monotonic() + self._seconds(timeout)
        try:
            return self._send(link.stub(), method, request, deadline)
        except grpc.RpcError as failure:
            if not found_none_ready(failure):
                raise
        return self._send(link.any_replica, method, request, deadline)


class AsyncClient(Connection):
    """`Client` for asyncio. It belongs to the event loop that makes its first call."""

    _api = grpc.aio

    async def classify(
        self,
        text: str,
        *,
        model: str = "",
        aggregation: str = "",
        skip_expert: bool = False,
        top_scores: int = 0,
        id: str = "",
        timeout: float | None = None,
    ) -> Prediction:
        request = pb.ClassifyRequest(
            text=wire.sendable(text),
            model=model,
            aggregation=aggregation,
            skip_expert=skip_expert,
            top_scores=top_scores,
            id=id,
        )
        with typed_errors():
            response = await self._call("Classify", request, timeout)
        return wire.prediction(response.prediction)

    async def classify_many(
        self,
        texts: Iterable[str],
        *,
        model: str = "",
        aggregation: str = "",
        skip_expert: bool = False,
        top_scores: int = 0,
        ids: Iterable[str] | None = None,
        timeout: float | None = None,
    ) -> list[wire.Answer]:
        options = wire.Options(
            model=model, aggregation=aggregation, skip_expert=skip_expert, top_scores=top_scores
        )
        batch = Batch(texts, ids, options, self._seconds(timeout), self._retry)
        for attempt in batch.attempts():
            await asyncio.sleep(attempt.delay)
            with batch.sending(attempt):
                call = self._call("BatchClassify", attempt.request, attempt.timeout)
                batch.record(attempt, await call)
        return batch.answers()

    async def stream(
        self,
        texts: Iterable[str] | AsyncIterable[str],
        *,
        model: str = "",
        aggregation: str = "",
        skip_expert: bool = False,
        top_scores: int = 0,
        timeout: float | None = None,
    ) -> AsyncGenerator[tuple[int, wire.Answer], None]:
        options = wire.Options(
            model=model, aggregation=aggregation, skip_expert=skip_expert, top_scores=top_scores
        )
        stream = Stream(options)
        requests = (
            stream.async_requests(texts)
            if isinstance(texts, AsyncIterable)
            else stream.requests(texts)
        )
        stub = self._next_link().stub()
        call = stub.StreamClassify(timeout=timeout, metadata=self._metadata())
        try:
            with typed_errors():
                async for response in Duplex(call, requests):
                    yield stream.answer(response)
        finally:
            call.cancel()
        stream.finish()

    async def explain(
        self,
        text: str,
        *,
        model: str = "",
        aggregation: str = "",
        skip_expert: bool = False,
        timeout: float | None = None,
    ) -> Explanation:
        request = pb.ExplainRequest(
            text=wire.sendable(text), model=model, aggregation=aggregation, skip_expert=skip_expert
        )
        with typed_errors():
            return wire.explanation(await self._call("Explain", request, timeout))

    async def list_models(self, *, timeout: float | None = None) -> list[Model]:
        with typed_errors():
            call = self._call("ListModels", pb.ListModelsRequest(), timeout)
            return wire.models(await call)

    async def feedback(
        self,
        receipt: Prediction | str,
        labels: Iterable[str] | str,
        *,
        draw: str = "",
        timeout: float | None = None,
    ) -> FeedbackResult:
        with typed_errors():
            response = await self._call(
                "Feedback", wire.feedback_request(receipt, labels, draw), timeout
            )
        return FeedbackResult(response.right, response.counted, response.unknown_audit)

    async def reopen(self, *, model: str = "", timeout: float | None = None) -> list[str]:
        with typed_errors():
            response = await self._call("Reopen", pb.ReopenRequest(model=model), timeout)
        return list(response.versions)

    async def close(self) -> None:
        for channel in self._channels():
            await channel.close()

    async def __aenter__(self) -> "AsyncClient":
        return self

    async def __aexit__(self, *_: object) -> None:
        await self.close()

    async def _call(self, method: str, request: object, timeout: float | None) -> Any:
        link, deadline = self._next_link(), time.monotonic() + self._seconds(timeout)
        try:
            return await self._send(link.stub(), method, request, deadline)
        except grpc.RpcError as failure:
            if not found_none_ready(failure):
                raise
        return await self._send(link.any_replica, method, request, deadline)
