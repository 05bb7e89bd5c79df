"""Text in, prediction out: the one pipeline under gRPC, the command line and evaluation."""

from collections.abc import Sequence
from dataclasses import dataclass
from pathlib import Path
from typing import TypeVar, cast

from glyphgate.bundle import EXAMPLE_BUNDLE, Bundle
from glyphgate.engine.backend import WindowResult
from glyphgate.engine.engine import Device, Engine
from glyphgate.engine.onnx_backend import OnnxBackend
from glyphgate.engine.scheduler import Outcome, Timing
from glyphgate.errors import GlyphgateError
from glyphgate.gate.gate import Decision, Gate
from glyphgate.gate.reading import Reading
from glyphgate.gate.rules import RuleSet
from glyphgate.occlusion import Occlusion
from glyphgate.offload import compute
from glyphgate.prediction import Explanation, GateStep, Prediction, Source
from glyphgate.reader import Passage, Reader
from glyphgate.settings import MAX_CHARACTERS, Settings
from glyphgate.text.vocabulary import TokenIds

# A call that is past either of these is prepared and judged off the event loop.
INLINE_CHARACTERS, INLINE_TEXTS = 2000, 8
_SOURCES = {
    GateStep.ALWAYS_RULE: Source.RULE,
    GateStep.ACCEPTED: Source.MODEL,
    GateStep.RULE: Source.RULE,
    GateStep.LEXICON: Source.LEXICON,
    GateStep.UNDECIDED: Source.MODEL,
}

T = TypeVar("T")
Answer = Prediction | GlyphgateError


@dataclass(slots=True)
class _Call:
    passages: list[Passage | GlyphgateError]
    windows: list[TokenIds]
    sought: int | None


class Classifier:
    """Safe to share between threads. Calls that overlap are batched together."""

    def __init__(
        self, bundle: Bundle, engine: Engine, backend: OnnxBackend | None = None, name: str = ""
    ) -> None:
        self.bundle, self.engine = bundle, engine
        self.name, self.labels = name or bundle.manifest.name, bundle.manifest.labels
        settings = engine.settings
        rules_file = settings.rules or bundle.rules_file
        self.rules = RuleSet.load(rules_file, self.labels) if rules_file else RuleSet()
        self.gate = Gate(
            self.labels,
            bundle.manifest.gate,
            bundle.lexicon,
            self.rules,
            settings.gate,
            settings.attention_threshold,
        )
        self.reader = Reader(
            bundle.vocabulary, self.labels, bundle.manifest.windows, self.gate.readability
        )
        self.backend = backend or engine.load(bundle)

    @classmethod
    def open(
        cls, model: Path | str | None = None, settings: Settings | None = None
    ) -> "Classifier":
        """A bundle, by default the example, on an engine of its own. Close it, or use `with`."""
        bundle, settings = Bundle.open(model or EXAMPLE_BUNDLE), settings or Settings()
        engine = Engine(Device.choose(settings, bundle.folder), settings)
        try:
            return cls(bundle, engine)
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
        return self._judge(self.read_many(texts, aggregation))

    def read_many(
        self, texts: Sequence[str], aggregation: str = ""
    ) -> list[Reading | GlyphgateError]:
        """What the model makes of each text, before the gate."""
        call = self._prepare(texts, aggregation)
        return self._merge(call, self.engine.scheduler.submit(self.backend, call.windows).result())

    async def classify_async(
        self,
        texts: Sequence[str],
        aggregation: str = "",
        deadline: float | None = None,
        timing: Timing | None = None,
    ) -> list[Answer]:
        """`classify_many` for an event loop. `deadline` is a time by `time.monotonic`."""
        size = sum(len(text) for text in texts if len(text) <= MAX_CHARACTERS)
        inline = size <= INLINE_CHARACTERS and len(texts) <= INLINE_TEXTS
        if not inline:
            self.engine.scheduler.require_room(size)
        call = await compute(lambda: self._prepare(texts, aggregation), inline)
        outcomes = await self.engine.scheduler.run(self.backend, call.windows, deadline, timing)
        return await compute(lambda: self._judge(self._merge(call, outcomes)), inline)

    def explain(self, text: str, aggregation: str = "") -> Explanation:
        submit = self.engine.scheduler.submit
        call = self._prepare([text], aggregation)
        occlusion = self._occlude(call, submit(self.backend, call.windows).result())
        outcomes = submit(self.backend.up_to(occlusion.block), occlusion.variants).result()
        return self._explanation(occlusion, outcomes)

    async def explain_async(
        self, text: str, aggregation: str = "", deadline: float | None = None
    ) -> Explanation:
        run = self.engine.scheduler.run
        call = await compute(lambda: self._prepare([text], aggregation))
        occlusion = self._occlude(call, await run(self.backend, call.windows, deadline))
        outcomes = await run(self.backend.up_to(occlusion.block), occlusion.variants, deadline)
        return await compute(lambda: self._explanation(occlusion, outcomes))

    def prediction(self, reading: Reading, decision: Decision) -> Prediction:
        return Prediction(
            decision.label,
            dict(zip(self.labels, reading.probabilities, strict=True)),
            decision.reliability,
            reading.attention,
            _SOURCES[decision.step],
            decision.step is GateStep.LEXICON or decision.step is GateStep.UNDECIDED,
            self.labels[reading.label],
            decision.rule_id,
            decision.evidence,
            reading.windows,
            self.name,
            self.bundle.version,
        )

    def _prepare(self, texts: Sequence[str], aggregation: str) -> _Call:
        call = _Call([], [], self.reader.sought(aggregation))
        for text in texts:
            try:
                passage = self.reader.prepare(text, call.sought)
            except GlyphgateError as error:
                call.passages.append(error.with_traceback(None))
            else:
                call.passages.append(passage)
                call.windows += passage.windows
        return call

    def _merge(self, call: _Call, outcomes: list[Outcome]) -> list[Reading | GlyphgateError]:
        readings: list[Reading | GlyphgateError] = []
        end = 0
        for passage in call.passages:
            if isinstance(passage, GlyphgateError):
                readings.append(passage)
                continue
            start, end = end, end + len(passage.spans) + len(passage.excerpts)
            own = outcomes[start:end]
            failed = [outcome for outcome in own if isinstance(outcome, GlyphgateError)]
            results = cast("list[WindowResult]", own)
            readings.append(
                failed[0] if failed else self.reader.merge(passage, results, call.sought)
            )
        return readings

    def _judge(self, readings: list[Reading | GlyphgateError]) -> list[Answer]:
        return [
            self.prediction(found, self.gate.decide(found)) if isinstance(found, Reading) else found
            for found in readings
        ]

    def _occlude(self, call: _Call, outcomes: list[Outcome]) -> Occlusion:
        passage, results = answered(call.passages[0]), [answered(found) for found in outcomes]
        return Occlusion(passage, results, self.reader.merge(passage, results, call.sought))

    def _explanation(self, occlusion: Occlusion, outcomes: list[Outcome]) -> Explanation:
        reading, results = occlusion.reading, [answered(found) for found in outcomes]
        decision = self.gate.decide(reading)
        return Explanation(
            prediction=self.prediction(reading, decision),
            step=decision.step,
            gate=self.engine.settings.gate,
            threshold=self.gate.threshold,
            matches=self.gate.matches(reading),
            window=occlusion.window,
            block=occlusion.block,
            influences=occlusion.influences(results),
            offsets=occlusion.offsets(),
            heads=occlusion.heads(results[0]),
        )


def answered(found: T | GlyphgateError) -> T:
    """The answer, or raises the error that stands in its place."""
    if isinstance(found, GlyphgateError):
        raise found
    return found
