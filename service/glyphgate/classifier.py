"""Text in, prediction out: the pipeline for the commands, for export and for Python programs."""

import asyncio
import math
from collections.abc import Sequence
from concurrent.futures import Future
from pathlib import Path
from weakref import WeakKeyDictionary

from glyphgate.bundle.loading import EXAMPLE_BUNDLE, Bundle
from glyphgate.engine.engine import Device, Engine
from glyphgate.engine.runner import Outcome, Request, Runner, Timing, size_class
from glyphgate.errors import GlyphgateError
from glyphgate.gate.reading import Readings
from glyphgate.gate.rules.rule_set import RuleSet
from glyphgate.pipeline.answers import Answers
from glyphgate.pipeline.expert import hardest_parts
from glyphgate.pipeline.model import (
    Model,
    answered,
    load_expert,
    load_rules,
    parts_of,
    raise_refusal,
    rendered,
    size_of,
)
from glyphgate.pipeline.pipeline import Options, Pipeline
from glyphgate.prediction import Explanation, Prediction
from glyphgate.settings import Settings

Answer = Prediction | GlyphgateError


class Classifier(Model):
    """Safe to share between threads. Calls that overlap are batched together."""

    def __init__(
        self,
        bundle: Bundle,
        engine: Engine,
        settings: Settings,
        runner: Runner | None = None,
        rules: RuleSet | None = None,
    ) -> None:
        rules = load_rules(bundle, settings) if rules is None else rules
        runner, expert = runner or engine.load(bundle), load_expert(bundle, settings, engine.load)
        super().__init__(bundle, rules, runner, settings, expert=expert)
        self.engine = engine
        self._pipelines: WeakKeyDictionary[asyncio.AbstractEventLoop, Pipeline] = (
            WeakKeyDictionary()
        )

    @classmethod
    def open(
        cls, model: Path | str | None = None, settings: Settings | None = None
    ) -> "Classifier":
        """A bundle, by default the example, on an engine of its own. Close it, or use `with`."""
        bundle, settings = Bundle.open(model or EXAMPLE_BUNDLE), settings or Settings()
        engine = Engine(Device.choose(settings, bundle.folder), settings)
        try:
            return cls(bundle, engine, settings)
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
        any_label, kind = self.reader.any_label(aggregation), size_class(size_of(texts))
        results: list[Answer] = []
        for part in parts_of(texts):
            passages = self.reader.preprocess(part, any_label)
            outcome = self._run(Request(passages.windows, kind, calls=0 if results else 1))
            answers = self.answer(self.reader.postprocess(passages, outcome))
            results += raise_refusal(rendered(answers, Answers.predictions))
        return results

    def read(self, texts: Sequence[str], aggregation: str = "") -> Readings:
        """What the model makes of the texts, before the gate."""
        passages = self.reader.preprocess(texts, self.reader.any_label(aggregation))
        request = Request(passages.windows, size_class(size_of(texts)), calls=0)
        return self.reader.postprocess(passages, self._run(request))

    def answer(self, readings: Readings) -> Answers:
        """What the gate makes of `read`. It waits for the expert, however long that takes."""
        answers = self.judge(readings)
        if self.expert and len(rows := self.escalating(answers)):
            passages = self.expert.prepare(hardest_parts(readings, rows))
            outcome = self._run(self.expert.request(passages, math.inf), self.expert.runner)
            self.reconsider(answers, rows, passages, outcome)
        return answers

    def explain(self, text: str, aggregation: str = "") -> Explanation:
        passages = self.reader.preprocess([text], self.reader.any_label(aggregation))
        outcome = self._run(Request(passages.windows, size_class(size_of([text]))))
        occlusion = self.occlude(passages, outcome)
        return self.explanation(
            occlusion, self._run(occlusion.request), self.answer(occlusion.readings)
        )

    async def classify_async(
        self,
        texts: Sequence[str],
        aggregation: str = "",
        deadline: float | None = None,
        timing: Timing | None = None,
    ) -> list[Answer]:
        """`classify_many` for an event loop. `deadline` is a time by `time.monotonic`."""
        options = Options(aggregation, deadline, timing)
        return await self._pipeline().classify(texts, Answers.predictions, options)

    async def explain_async(
        self, text: str, aggregation: str = "", deadline: float | None = None
    ) -> Explanation:
        return await self._pipeline().explain(text, Options(aggregation, deadline))

    def _pipeline(self) -> Pipeline:
        loop = asyncio.get_running_loop()
        return self._pipelines.get(loop) or self._pipelines.setdefault(loop, Pipeline(self))

    def _run(self, request: Request, runner: Runner | None = None) -> Outcome:
        done: Future[Outcome] = Future()
        drop = (runner or self.runner).submit(request, done.set_result)
        try:
            return done.result()
        except BaseException:  # Ctrl-C
            drop(None)
            raise
