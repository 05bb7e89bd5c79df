"""One call of an OpenAI-compatible API, and what to make of each way in which it can fail."""

import asyncio
import json
import os
import re
from collections.abc import Iterator, Mapping
from contextlib import suppress
from dataclasses import dataclass, field
from typing import Any, NamedTuple
from urllib.parse import urlsplit

from glyphgate.errors import SettingsError
from glyphgate.text.display import excerpt

try:
    import openai
except ModuleNotFoundError as error:
    raise SettingsError('--llm needs the openai library; pip install ".[llm]"') from error

KEY_VARIABLE = "OPENAI_API_KEY"
# In seconds. A limit for each minute takes longer to lift than a fault does.
_FAULT_PAUSES, _LIMIT_PAUSES, _LONGEST_PAUSE = (0.5, 1, 2), (1, 2, 5, 10, 20, 40, 60, 60), 120
# How DashScope, DeepSeek and Azure refuse a text for what it says.
_FILTERED = re.compile(r"(?i)data_?inspection_?failed|content exists risk|content_filter")
_FINISHED = ("", "stop", "eos", "eos_token", "end_turn", "stop_sequence")
_OUR_FIELDS = ("model", "messages", "stream")


@dataclass(frozen=True)
class ChatApi:
    url: str
    model: str
    concurrency: int
    timeout: float
    max_tokens: int
    extra: Mapping[str, Any] = field(default_factory=dict)
    """Further fields of each request. None leaves a field out."""

    def __post_init__(self) -> None:
        try:
            parts = urlsplit(self.url)
            is_valid = parts.scheme in ("http", "https") and parts.hostname and parts.port != 0
        except ValueError:
            is_valid = False
        if not is_valid or not self.url.isprintable():
            raise SettingsError("--llm takes the API's base URL, such as http://127.0.0.1:8000/v1")
        if not (self.key.isascii() and self.key.isprintable()):
            raise SettingsError(f"{KEY_VARIABLE} holds a character that no key has; set it again")

    @property
    def host(self) -> str:
        return urlsplit(self.url).netloc.rpartition("@")[2]

    @property
    def key(self) -> str:
        """The library insists on one, and a local server ignores it."""
        return os.environ.get(KEY_VARIABLE, "").strip() or "no-key-is-set"

    def quoted(self, message: str) -> str:
        return excerpt(" ".join(message.replace(self.key, "…").split()), 300)


def parse_extra(flag: str | None) -> dict[str, Any]:
    fields = None
    with suppress(ValueError):
        fields = json.loads(flag or "{}")
    if not isinstance(fields, dict):
        raise SettingsError("""--llm-extra takes a JSON object, such as '{"temperature": 0.6}'""")
    if ours := [name for name in _OUR_FIELDS if name in fields]:
        raise SettingsError(f'--llm-extra: glyphgate sets "{ours[0]}" itself; leave it out')
    return fields


class Reply(NamedTuple):
    words: str
    is_reasoning: bool


class Stopped(Exception):
    """No further text would get a reply."""


class Failed(Exception):
    """This text got no reply."""


class Useless(Failed):
    """The model was reached, and gave no answer."""


class _Busy(Failed):
    """A second try may do."""


class Chat:
    """Every server gets the same plain request: one message, and a limit on the reply.

    It names no temperature, since Qwen3 repeats itself without end at 0 and other reasoning models
    take none, and no `response_format`, since many servers fail on one.
    """

    def __init__(self, api: ChatApi) -> None:
        self._api, self.sent_tokens, self.received_tokens = api, 0, 0
        limit = {} if "max_completion_tokens" in api.extra else {"max_tokens": api.max_tokens}
        fields = {**limit, **api.extra}
        self._fields = {name: value for name, value in fields.items() if value is not None}
        self._client = openai.AsyncOpenAI(
            base_url=api.url.rstrip("/").removesuffix("/chat/completions"),
            api_key=api.key,
            # The library's timeout is for each read, so a reply that trickles would never end.
            timeout=None,
            max_retries=0,
            # A redirect would send the texts to a host that the user was not told of.
            http_client=openai.DefaultAsyncHttpxClient(follow_redirects=False),
        )

    async def aclose(self) -> None:
        await self._client.close()

    async def ask(self, message: str) -> Reply:
        faults, limits = iter(_FAULT_PAUSES), iter(_LIMIT_PAUSES)
        while True:
            try:
                return await self._call(message)
            except openai.RateLimitError as error:  # DashScope words its limit as a spent quota
                advice = "lower --llm-concurrency, or check the account's quota"
                stop = Stopped(f"{self._status(error)}; {advice}")
                await _pause(limits, stop, error.response.headers.get("retry-after", ""))
            except _Busy as busy:
                await _pause(faults, busy)

    async def _call(self, message: str) -> Reply:
        fields = self._fields
        call = self._client.chat.completions.with_raw_response.create(
            model=self._api.model,
            messages=[{"role": "user", "content": message}],
            extra_body=fields,
        )
        try:
            response = await asyncio.wait_for(call, self._api.timeout)
        except asyncio.TimeoutError as error:
            raise Failed(f"no reply in {self._api.timeout:g} s (--llm-timeout)") from error
        except openai.RateLimitError:
            raise
        except openai.APIStatusError as error:
            if error.status_code < 500 and (asked := _as_asked(fields, error.response.text)):
                self._fields = asked
                return await self._call(message)
            raise self._refusal(error) from error
        except openai.APIConnectionError as error:
            raise _Busy(f"no connection: {self._api.quoted(str(error.__cause__))}") from error
        try:
            return self._reply(json.loads(response.text), fields)
        except (ValueError, TypeError, LookupError, AttributeError, RecursionError) as error:
            raise _Busy(
                f"what came back is no chat completion: {self._api.quoted(response.text)}; the "
                "server may be busy, or else check --llm"
            ) from error

    def _reply(self, completion: Any, fields: Mapping[str, Any]) -> Reply:
        usage = completion.get("usage") or {}
        received = usage.get("completion_tokens") or 0
        self.sent_tokens += usage.get("prompt_tokens") or 0
        self.received_tokens += received
        choice = completion["choices"][0]
        ending = (choice.get("finish_reason") or "").lower()
        # Some servers call a reply finished that ran into the limit.
        if "length" in ending or ending == "max_tokens" or received == fields.get("max_tokens"):
            raise Useless(
                "the reply was cut off; raise --llm-max-tokens, or turn the model's thinking off "
                "with --llm-extra"
            )
        if _FILTERED.search(ending):
            raise Useless("a content filter refused the text")
        if ending not in _FINISHED:  # as DeepSeek reports overload
            raise _Busy(f"the server broke the reply off: {self._api.quoted(ending)}")
        for name in "content", "reasoning_content", "reasoning":
            words = choice["message"].get(name) or ""
            if isinstance(words, list):
                words = "".join(part.get("text", "") for part in words)
            if words.strip():
                return Reply(words, name != "content")
        raise _Busy("the reply was empty")

    def _status(self, error: openai.APIStatusError) -> str:
        return f"status {error.status_code}: {self._api.quoted(error.response.text)}"

    def _refusal(self, error: openai.APIStatusError) -> Exception:
        status, cause = error.status_code, self._status(error)
        if _FILTERED.search(error.response.text):
            return Useless("a content filter refused the text")
        if status in (401, 403):
            return Stopped(f"{cause}; check {KEY_VARIABLE}")
        if status == 404 or status < 400:
            return Stopped(f"{cause}; check --llm-model, and --llm, which mostly ends in /v1")
        if status == 402:
            return Stopped(cause)
        if status >= 500 or status in (408, 409):
            return _Busy(cause)
        return Failed(cause + "; lower --llm-max-tokens" * ("_tokens" in error.response.text))


async def _pause(pauses: Iterator[float], otherwise: Exception, retry_after: str = "") -> None:
    if (pause := next(pauses, None)) is None:
        raise otherwise
    asked = min(int(retry_after), _LONGEST_PAUSE) if retry_after.isdecimal() else 0
    await asyncio.sleep(max(pause, asked))


def _as_asked(fields: Mapping[str, Any], refusal: str) -> dict[str, Any] | None:
    """The fields with the change that a refusal asks for by name, if there is one."""
    if "max_completion_tokens" in refusal and "max_tokens" in fields:  # newer OpenAI models
        renamed = {"max_tokens": "max_completion_tokens"}
        return {renamed.get(name, name): value for name, value in fields.items()}
    if "enable_thinking" in refusal and "enable_thinking" not in fields:
        return {**fields, "enable_thinking": False}  # DashScope's Qwen3 thinks only in a stream
    return None
