"""Has a chat model label texts, through an OpenAI-compatible API."""

import asyncio
import os
import re
import time
from collections.abc import Callable, Iterator, Sequence
from dataclasses import dataclass
from pathlib import Path
from typing import Any
from urllib.parse import urlsplit

from glyphgate.errors import SettingsError, Unavailable
from glyphgate.files.table import warn
from glyphgate.labelling.prompt import Labels, Prompt
from glyphgate.labelling.replies import Replies
from glyphgate.report.terminal import console, progress_bar
from glyphgate.text.display import excerpt

try:
    import openai
except ModuleNotFoundError as error:
    raise SettingsError('--llm needs the openai library; pip install ".[llm]"') from error

KEY_VARIABLE = "OPENAI_API_KEY"
# The library retries within seconds, and heeds Retry-After. A limit per minute takes longer.
_RETRIES, _LIMIT_PAUSES = 3, (5, 10, 20, 40, 60, 60)
_MOST_FAILURES_IN_A_ROW, _TOKENS_EVERY_SECONDS = 10, 30
# How DashScope, DeepSeek and Azure refuse a text for what it says. They would do so again.
_FILTERED = re.compile(r"(?i)data_?inspection_?failed|content exists risk|content_filter")
_JSON_MODE = {"response_format": {"type": "json_object"}}  # all that DeepSeek's chat API has


@dataclass(frozen=True)
class ChatApi:
    url: str
    model: str
    concurrency: int
    timeout: float
    max_tokens: int | None = None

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


class _Failed(Exception):
    """One text got no reply."""


class Teacher:
    def __init__(self, api: ChatApi, prompt: Prompt, kept: Path) -> None:
        self._api, self._prompt, self._screen = api, prompt, console(stderr=True)
        # A reply that was cut short says nothing about one with more room.
        limit = {"max_tokens": api.max_tokens} if api.max_tokens else {}
        self._replies = Replies(kept, f"{api.model}{limit or ''}", prompt.instructions)
        schema = {"name": "label", "strict": True, "schema": prompt.schema}
        self._formats: list[dict[str, Any]] = [
            {"response_format": {"type": "json_schema", "json_schema": schema}},
            _JSON_MODE,
            {},
        ]
        self._options: dict[str, Any] = {"temperature": 0, **limit}
        self._sent = self._received = self._failures_in_a_row = 0
        self._last_failure, self._tokens_shown = "", time.monotonic()
        self._failed_before: set[str] = set()

    def label(self, texts: Sequence[str]) -> list[Labels]:
        waiting = [text for text in texts if text not in self._replies]
        # Texts that an earlier run passed over now come in a row, which must not stop this one.
        reached = max((at for at, text in enumerate(texts) if text in self._replies), default=0)
        self._failed_before = set(texts[:reached])
        self._say(
            f"Sending {len(waiting):,} texts to {self._api.host}. {self._replies.path} keeps the "
            f"replies, and already has {len(texts) - len(waiting):,}."
        )
        if waiting:
            try:
                with progress_bar("Asking the teacher", len(waiting), self._screen) as advance:
                    asyncio.run(self._ask_all(iter(waiting), advance))
            finally:
                self._show_tokens()
        failed = sum(text not in self._replies for text in texts)
        if failed == len(texts):
            raise self._stopped(self._last_failure)
        if failed:
            warn(
                f"texts that got no reply: {failed:,}; repeat the command to ask for those again. "
                f"The last cause: {self._last_failure}"
            )
        labels = list(map(self._replies.get, texts))
        if blank := labels.count(None) - failed:
            warn(f"texts that the teacher refused or gave no label, and are left blank: {blank:,}")
        return labels

    async def _ask_all(self, texts: Iterator[str], advance: Callable[[int], None]) -> None:
        async with openai.AsyncOpenAI(
            base_url=self._api.url.rstrip("/").removesuffix("/chat/completions"),
            api_key=self._api.key,
            timeout=self._api.timeout,
            max_retries=_RETRIES,
            # A redirect would send the texts to a host that the user was not told of.
            http_client=openai.DefaultAsyncHttpxClient(follow_redirects=False),
        ) as client:
            stops: list[Exception] = []

            async def work() -> None:
                """After a stop, calls under way still end, since they are paid for."""
                while not stops and (text := next(texts, None)) is not None:
                    try:
                        await self._ask(client, text)
                    except Unavailable as error:
                        stops.append(error)
                    advance(1)

            await asyncio.gather(*(work() for _ in range(self._api.concurrency)))
            if stops:
                raise stops[0]

    async def _ask(self, client: openai.AsyncOpenAI, text: str) -> None:
        try:
            reply = await self._call_patiently(client, text)
        except _Failed as failure:
            self._last_failure = str(failure)
            self._failures_in_a_row += text not in self._failed_before
            if self._failures_in_a_row >= _MOST_FAILURES_IN_A_ROW:
                raise self._stopped(self._last_failure) from failure
            return
        self._failures_in_a_row = 0
        self._replies.keep(text, self._prompt.parse(reply))
        if time.monotonic() - self._tokens_shown > _TOKENS_EVERY_SECONDS:
            self._show_tokens()

    async def _call_patiently(self, client: openai.AsyncOpenAI, text: str) -> str:
        pauses = iter(_LIMIT_PAUSES)
        while True:
            try:
                reply = await self._call(client, text, self._formats)
                if reply == "" and self._formats == [_JSON_MODE]:
                    reply = await self._call(client, text, [{}])  # DeepSeek's is at times empty
                return reply or ""
            except openai.APIStatusError as error:
                status = error.status_code
                cause = f"status {status}: {self._quoted(error.response.text)}"
                if status == 429:  # DashScope words its limit per minute as a spent quota
                    if (pause := next(pauses, None)) is not None:
                        await asyncio.sleep(pause)
                        continue
                    cause += "; lower --llm-concurrency, or check the account's quota"
                elif status in (401, 403):
                    cause += f"; check {KEY_VARIABLE}"
                elif status == 404 or status < 400:
                    cause += "; check --llm-model, and --llm, which mostly ends in /v1"
                elif status != 402:  # it may be this text
                    raise _Failed(cause) from error
                raise self._stopped(cause) from error
            except openai.APITimeoutError as error:
                raise _Failed(f"no reply in {self._api.timeout:g} s (--llm-timeout)") from error
            except openai.APIConnectionError as error:
                raise _Failed(f"no connection: {self._quoted(str(error.__cause__))}") from error
            except (ValueError, TypeError, LookupError, AttributeError) as error:
                raise _Failed("what came back is no chat completion; check --llm") from error

    async def _call(
        self, client: openai.AsyncOpenAI, text: str, formats: Sequence[dict[str, Any]]
    ) -> str | None:
        """No API says what it supports, so this asks for less until the server takes the call.

        None if a content filter refused the text.
        """
        while True:
            options = self._options
            request = {"model": self._api.model, "messages": self._prompt.messages(text)}
            try:
                completion = await client.chat.completions.create(
                    **{**request, **options, **formats[0]}
                )
            except (openai.BadRequestError, openai.UnprocessableEntityError) as error:
                if _FILTERED.search(error.response.text):
                    return None
                if (mended := _mended(options, error.response.text)) != options:
                    self._options = mended
                elif not (formats := formats[1:]):
                    raise
            else:
                if formats[0] in self._formats:
                    self._formats = [formats[0]]
                return self._content(completion)

    def _content(self, completion: Any) -> str:
        """The library checks no reply. Servers put a model's reasoning in a field of its own."""
        if usage := completion.usage:
            self._sent += usage.prompt_tokens or 0
            self._received += usage.completion_tokens or 0
        content = completion.choices[0].message.content
        return content.strip() if isinstance(content, str) else ""

    def _stopped(self, cause: str) -> Unavailable:
        return Unavailable(
            f"{self._api.host}: {cause}. The replies so far are kept, and the same command goes on"
        )

    def _quoted(self, message: str) -> str:
        return excerpt(" ".join(message.replace(self._api.key, "…").split()), 300)

    def _show_tokens(self) -> None:
        self._tokens_shown = time.monotonic()
        self._say(f"Tokens used: {self._sent:,} sent and {self._received:,} received.")

    def _say(self, message: str) -> None:
        self._screen.print(message, soft_wrap=True)


def _mended(options: dict[str, Any], refusal: str) -> dict[str, Any]:
    if "enable_thinking" in refusal:  # DashScope's Qwen3 models think only in a stream
        return options | {"extra_body": {"enable_thinking": False}}
    if "temperature" in refusal:  # some reasoning models take none
        return {name: value for name, value in options.items() if name != "temperature"}
    return options
