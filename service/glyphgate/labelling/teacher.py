"""Has a chat model label texts. Only its answers are kept, so any other text is asked again."""

import asyncio
import time
from collections import Counter
from collections.abc import Callable, Iterator, Sequence
from contextlib import aclosing
from pathlib import Path

from glyphgate.errors import DataError, Unavailable
from glyphgate.files.table import warn
from glyphgate.labelling.chat import Chat, ChatApi, Failed, Stopped, Useless
from glyphgate.labelling.conclusion import NoConclusion, conclusion
from glyphgate.labelling.prompt import Labels, Prompt
from glyphgate.labelling.replies import Replies
from glyphgate.report.terminal import console, progress_bar

_MOST_FAILURES_IN_A_ROW, _TOKENS_EVERY_SECONDS, _CAUSES_SHOWN = 10, 30, 3
_NO_LABEL = "the reply did not conclude with one of the labels"


class Teacher:
    def __init__(self, api: ChatApi, prompt: Prompt, kept: Path) -> None:
        self._api, self._prompt, self._screen = api, prompt, console(stderr=True)
        self._replies, self._chat = Replies(kept, api.model, prompt, api.max_tokens), Chat(api)
        self._causes, self._failed_before = Counter[str](), set[str]()
        self._failures_in_a_row, self._model_replied = 0, False
        self._tokens_shown = time.monotonic()

    def label(self, texts: Sequence[str]) -> list[Labels]:
        answered = [text in self._replies for text in texts]
        waiting = [text for text, is_known in zip(texts, answered, strict=True) if not is_known]
        # Texts that an earlier run passed over now come in a row, which must not stop this one.
        reached = max((at for at, is_known in enumerate(answered) if is_known), default=0)
        self._failed_before = set(texts[:reached])
        self._say(
            f"Sending {len(waiting):,} texts to {self._api.host}. {self._replies.path} keeps the "
            f"replies, and already has {sum(answered):,}."
        )
        if waiting:
            try:
                with progress_bar("Asking the teacher", len(waiting), self._screen) as advance:
                    asyncio.run(self._ask_all(iter(waiting), advance))
            finally:
                self._show_tokens()
        failed = self._causes.total()
        if failed == len(texts) and not self._model_replied:
            raise self._stopped(self._causes.most_common(1)[0][0])
        if failed:
            causes = self._causes.most_common(_CAUSES_SHOWN)
            warn(
                f"texts that got no answer, and are left blank: {failed:,}; repeat the command to "
                "ask for those again." + "".join(f" For {count:,}, {why}." for why, count in causes)
            )
        labels = list(map(self._replies.get, texts))
        if unfit := labels.count(None) - failed:
            warn(f"texts that the teacher says no label fits, and are left blank: {unfit:,}")
        return labels

    async def _ask_all(self, texts: Iterator[str], advance: Callable[[int], None]) -> None:
        stops: list[Exception] = []

        async def work() -> None:
            """After a stop, calls under way still end, since they are paid for."""
            while not stops and (text := next(texts, None)) is not None:
                try:
                    await self._ask(text)
                except Stopped as stop:
                    stops.append(self._stopped(str(stop)))
                except DataError as full_disk:
                    stops.append(full_disk)
                advance(1)

        async with aclosing(self._chat):
            await asyncio.gather(*(work() for _ in range(self._api.concurrency)))
        if stops:
            raise stops[0]

    async def _ask(self, text: str) -> None:
        try:
            reply = await self._chat.ask(self._prompt.message(text))
            labels = conclusion(reply.words, text, self._prompt, reply.is_reasoning)
        except NoConclusion:
            self._fail(text, Useless(_NO_LABEL), f': "{self._api.quoted(reply.words[-200:])}"')
        except Failed as failure:
            self._fail(text, failure)
        else:
            self._failures_in_a_row = 0
            self._replies.keep(text, labels)
        if time.monotonic() - self._tokens_shown > _TOKENS_EVERY_SECONDS:
            self._show_tokens()

    def _fail(self, text: str, failure: Failed, example: str = "") -> None:
        self._causes[str(failure)] += 1
        self._model_replied |= isinstance(failure, Useless)
        self._failures_in_a_row += text not in self._failed_before
        if self._failures_in_a_row >= _MOST_FAILURES_IN_A_ROW:
            count = _MOST_FAILURES_IN_A_ROW
            raise Stopped(f"{count} texts in a row got no answer. For the last, {failure}{example}")

    def _stopped(self, cause: str) -> Unavailable:
        return Unavailable(
            f"{self._api.host}: {cause}. The replies so far are kept, and the same command goes on"
        )

    def _show_tokens(self) -> None:
        self._tokens_shown, chat = time.monotonic(), self._chat
        self._say(f"Tokens used: {chat.sent_tokens:,} sent and {chat.received_tokens:,} received.")

    def _say(self, message: str) -> None:
        self._screen.print(message, soft_wrap=True)
