"""Each test of `client` runs against both clients."""

import asyncio
import inspect

import pytest

from glyphgate_client import AsyncClient, Client


class Blocking:
    """An `AsyncClient` behind `Client`'s interface."""

    def __init__(self, *arguments, **options):
        self._client = AsyncClient(*arguments, **options)  # made outside any loop, as apps do
        self._loop = asyncio.new_event_loop()

    def __getattr__(self, name):
        def call(*arguments, **options):
            pending = getattr(self._client, name)(*arguments, **options)
            if inspect.isasyncgen(pending):
                return self._each(pending)
            return self._loop.run_until_complete(pending)

        return call

    def _each(self, answers):
        try:
            while answer := self._loop.run_until_complete(anext(answers, None)):
                yield answer
        finally:
            self._loop.run_until_complete(answers.aclose())

    def close(self):
        self._loop.run_until_complete(self._client.close())
        self._loop.close()


@pytest.fixture(params=[Client, Blocking], ids=["Client", "AsyncClient"])
def connect(request):
    clients = []

    def open_client(target, **options):
        clients.append(request.param(target, **options))
        return clients[-1]

    yield open_client
    for client in clients:
        client.close()
