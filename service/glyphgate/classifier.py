"""Text in, prediction out: the pipeline for the commands, for export and for Python programs."""

import asyncio
import math
import os
import threading
import weakref
from collections.abc import Coroutine, Sequence
from concurrent.futures import Future
from functools import cache
from pathlib import Path
from typing import TYPE_CHECKING, Any

from glyphgate.batching.group import Options
from glyphgate.bundle.loading import EXAMPLE_BUNDLE, Bundle
from glyphgate.engine.engine import Device, Engine
from glyphgate.engine.runner import Runner
from glyphgate.errors import GlyphgateError
from glyphgate.gate.decisions import Verdicts
from glyphgate.gate.reading import Opinion
from glyphgate.gate.rules.rule_set import RuleSet
from glyphgate.pipeline.answers import Answers, verdicts_of
from glyphgate.pipeline.columns import usual_columns
from glyphgate.pipeline.fields import predictions
from glyphgate.pipeline.model import Model, T, answered, load_corrections, load_expert, load_rules
from glyphgate.pipeline.pipeline import Pipeline
from glyphgate.pipeline.selftest import check_texts
from glyphgate.prediction import Explanation, Prediction
from glyphgate.settings import Settings

if TYPE_CHECKING:
    import pyarrow

Answer = Prediction | GlyphgateError


class Classifier(Model):
    """Safe to share between threads. Calls that overlap are batched together.

    The methods that block wait for the expert, however long that takes.
    """

    def __init__(
        self,
        bundle: Bundle,
        engine: Engine,
        settings: Settings,
        runner: Runner | None = None,
        rules: RuleSet | None = None,
    ) -> None:
        rules = load_rules(bundle, settings) if rules is None else rules
        corrections = load_corrections(bundle, settings)
        runner, expert = runner or engine.load(bundle), load_expert(bundle, settings, engine.load)
        super().__init__(bundle, rules, runner, settings, expert=expert, corrections=corrections)
        self.engine, self._loop = engine, _event_loop(os.getpid())
        # With no cycle, the weights are freed as soon as the classifier is.
        self._pipeline = Pipeline(weakref.proxy(self), offload=False)

    @classmethod
    def open(
        cls,
        model: Path | str | None = None,
        settings: Settings | None = None,
        rules: RuleSet | None = None,
    ) -> "Classifier":
        """A bundle, by default the example, on an engine of its own. Close it, or use `with`."""
        bundle, settings = Bundle.open(model or EXAMPLE_BUNDLE), settings or Settings()
        check_texts(bundle)
        engine = Engine(Device.choose(settings, bundle.folder), settings)
        try:
            return cls(bundle, engine, settings, rules=rules)
        except BaseException:
            engine.close()
            raise

    def close(self) -> None:
        self.engine.close()

    def __enter__(self) -> "Classifier":
        return self

    def __exit__(self, *_: object) -> None:
        self.close()

    def classify(self, text: str, aggregation: str = "") -> Prediction:
        return answered(self.classify_many([text], aggregation)[0])

    def classify_many(self, texts: Sequence[str], aggregation: str = "") -> list[Answer]:
        """For each text, in order, its prediction or its own error."""
        options = Options(aggregation, expert_wait=math.inf)
        return self._wait(self._pipeline.classify(texts, predictions, options))

    def classify_arrow(
        self,
        texts: "pyarrow.Array | pyarrow.ChunkedArray",
        columns: Sequence[str] | None = None,
        aggregation: str = "",
    ) -> "pyarrow.RecordBatch":
        """A row for each text, in order. A text that cannot be used fails alone, in `error`."""
        from glyphgate.pipeline.arrow import answer_array

        def start(part: Sequence[str]) -> Future[list[Answers]]:
            return self._submit(self._pipeline.answer(part, options))

        options = Options(aggregation, expert_wait=math.inf, alone=True)
        if columns is None:
            columns = usual_columns(self.bundle.manifest.level_separator)
        return answer_array(texts, columns, start)

    def explain(self, text: str, aggregation: str = "") -> Explanation:
        return self._wait(self._pipeline.explain(text, Options(aggregation, expert_wait=math.inf)))

    def read(self, texts: Sequence[str], aggregation: str = "") -> Opinion:
        """What the model alone makes of the texts."""
        return self._wait(self._pipeline.read(texts, Options(aggregation)))

    def answer(self, texts: Sequence[str], aggregation: str = "") -> Verdicts:
        """The answers as columns. Raises the first text's error, if any has one."""
        options = Options(aggregation, expert_wait=math.inf)
        return verdicts_of(self._wait(self._pipeline.answer(texts, options)))

    async def classify_async(
        self, texts: Sequence[str], aggregation: str = "", deadline: float | None = None
    ) -> list[Answer]:
        """`classify_many` for an event loop. `deadline` is a time by `time.monotonic`."""
        options = Options(aggregation, deadline)
        coroutine = self._pipeline.classify(texts, predictions, options)
        return await asyncio.wrap_future(self._submit(coroutine))

    async def explain_async(
        self, text: str, aggregation: str = "", deadline: float | None = None
    ) -> Explanation:
        coroutine = self._pipeline.explain(text, Options(aggregation, deadline))
        return await asyncio.wrap_future(self._submit(coroutine))

    def _submit(self, coroutine: Coroutine[Any, Any, T]) -> Future[T]:
        return asyncio.run_coroutine_threadsafe(coroutine, self._loop)

    def _wait(self, coroutine: Coroutine[Any, Any, T]) -> T:
        future = self._submit(coroutine)
        try:
            return future.result()
        finally:
            future.cancel()  # after Ctrl-C


@cache
def _event_loop(process: int) -> asyncio.AbstractEventLoop:
    """All classifiers of a process share it. A forked process needs its own."""
    loop = asyncio.new_event_loop()
    threading.Thread(target=loop.run_forever, name="pipeline", daemon=True).start()
    return loop
