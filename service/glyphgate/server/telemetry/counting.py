"""What the event loop and the engine's threads count. No label value comes from a caller."""

from collections import Counter
from collections.abc import Iterator, Sequence

from prometheus_client.core import Metric

from glyphgate.engine import model_runner
from glyphgate.gate.decisions import REASONS, SOURCES
from glyphgate.gate.parameters import RELIABILITIES, RUNGS
from glyphgate.gate.scorers import LEXICON_RUNG
from glyphgate.pipeline import delivery
from glyphgate.pipeline.answers import Answers
from glyphgate.pipeline.expert import RESULTS
from glyphgate.pipeline.model import Model
from glyphgate.server.telemetry.store import Family, MetricStore
from glyphgate.text.ragged import Indexes

_SECONDS = (0.0001, 0.00025, 0.0005, 0.001, 0.0025, 0.005, 0.01, 0.025, 0.05, 0.1, 0.25, 0.5)
SECONDS = (*_SECONDS, 1, 2.5, 5, 10, 30)
BATCH_SIZES = (1, 2, 4, 8, 16, 32, 48, 64, 128, 256, 512)

COUNTS = (
    REQUESTS := Family("requests_total", "Calls ended.", ("method", "code")),
    DURATIONS := Family("request_duration_seconds", "Time of a call.", ("method",), SECONDS),
    PREDICTIONS := Family("predictions_total", "Texts answered.", ("model", "source", "label")),
    RELIABILITY := Family("reliability", "Reliability of answers.", ("model",), RELIABILITIES),
    DOUBTFUL := Family("doubtful_total", "Answers that the gate did not accept.", ("model",)),
    CACHE_HITS := Family("cache_hits_total", "Texts answered without running the model."),
    ANSWERS := Family(
        "answers_total",
        "Texts by version, and by why they need review.",
        ("model", "version", "review"),
    ),
    ESCALATIONS := Family("escalations_total", "Texts meant for the expert.", ("model", "result")),
    EXPERT_WAITS := Family(
        "expert_duration_seconds", "Time spent waiting for the expert.", ("model",), SECONDS
    ),
    SHADOWED := Family(
        "shadow_texts_total", "Texts sampled for the shadow.", ("model", "version", "result")
    ),
    JOURNAL := Family("journal_records_total", "Records meant for the journal.", ("result",)),
    FEEDBACK := Family("feedback_total", "Feedback taken.", ("model", "audit", "result")),
    AUDITS := Family("audits_total", "Audits checked.", ("model", "version", "label", "result")),
    AUDITS_DROPPED := Family("ledger_dropped_total", "Audits that the ledger could not take."),
    RELOADS := Family("reloads_total", "Updates of files.", ("kind", "result")),
    WORKER_RESTARTS := Family("worker_restarts_total", "Front ends replaced."),
)
ENGINE_COUNTS = (
    EXITS := Family("exits_total", "Windows by their last block; 0 is the lexicon.", ("block",)),
    WAITS := Family("queue_duration_seconds", "Time until a call's first batch.", (), SECONDS),
    RUNS := Family("inference_duration_seconds", "Time to run a batch.", (), SECONDS),
    SIZES := Family("batch_size", "Windows in a batch.", (), BATCH_SIZES),
    TOKENS := Family("tokens_total", "Tokens that ran, padding included."),
    PADDING := Family("padding_tokens_total", "Padding that ran."),
    OUT_OF_MEMORY := Family("oom_total", "Batches that ran out of memory."),
    SHED := Family("shed_total", "Calls and stream messages that met a full queue."),
)
# No scrape shows these two. One count of an outcome serves two metrics and the day's activity.
OUTCOMES = Family("outcomes", "", ("model", "version", "source", "label", "review", "rung"))
RULES = Family("rules", "Texts that a rule settled.", ("model", "rule"))
_SOURCE_NAMES = [source.name.lower() for source in SOURCES]
_REASON_NAMES = [reason.name.lower() for reason in REASONS]


class CallCounts(MetricStore, delivery.Observer):
    # A series that starts at its first event would hide that event from `rate`.
    def expect_method(self, method: str) -> None:
        for code in ("OK", "RESOURCE_EXHAUSTED", "DEADLINE_EXCEEDED", "INTERNAL", "UNAVAILABLE"):
            self.add(REQUESTS, 0, method, code)

    def expect_model(self, model: Model) -> None:
        self.add(DOUBTFUL, 0, model.name)
        for result in RESULTS if model.expert else ():
            self.add(ESCALATIONS, 0, model.name, result)
        for result in "right", "wrong":
            self.add(FEEDBACK, 0, model.name, "false", result)
            self.add(FEEDBACK, 0, model.name, "true", result)
            for label in model.labels if model.settings.audit_share else ():
                self.add(AUDITS, 0, *model.version_key, label, result)

    def collect(self, families: Sequence[Family]) -> Iterator[Metric]:
        shown = MetricStore()
        shown.add_all(self._counts.copy())
        for (model, version, source, label, review, _), count in shown.totals(OUTCOMES):
            shown.add(PREDICTIONS, count, model, source, label)
            shown.add(ANSWERS, count, model, version, review)
        return shown.collect(families)

    def escalated(self, model: str, results: Counter[str], seconds: float) -> None:
        for result, count in results.items():
            self.add(ESCALATIONS, count, model, result)
        if results["answered"]:
            self.observe(EXPERT_WAITS, seconds, model)

    def call_ended(self, method: str, code: str, seconds: float) -> None:
        self.add(REQUESTS, 1, method, code)
        self.observe(DURATIONS, seconds, method)

    def answered(self, answers: Answers, rows: Indexes) -> None:
        model, decisions = answers.model, answers.decisions
        rung = RUNGS[decisions.rung]
        tops = model.task.top(decisions.labels, decisions.order)
        columns = (column[rows].tolist() for column in (decisions.steps, tops, decisions.reasons))
        for (step, top, reason), count in Counter(zip(*columns, strict=True)).items():
            label = model.task.labels[top] if top >= 0 else ""
            source, review = _SOURCE_NAMES[step], _REASON_NAMES[reason]
            self.add(OUTCOMES, count, model.name, model.version, source, label, review, rung)
        for row in decisions.rules and decisions.rules.keys() & rows.tolist():
            if not decisions.reasons[row]:
                self.add(RULES, 1, model.name, decisions.rules[row][0])
        self.observe_all(RELIABILITY, decisions.reliability[rows].tolist(), model.name)
        self.add(DOUBTFUL, sum(decisions.doubtful[rows].tolist()), model.name)
        if decisions.rung == LEXICON_RUNG:
            self.add(EXITS, len(tops[rows]), "0")
        if answers.cached is not None:
            self.add(CACHE_HITS, sum(answers.cached[rows].tolist()))


class EngineCounts(MetricStore, model_runner.Observer):
    def calls_started(self, calls: int, waited: float) -> None:
        self.observe(WAITS, waited, times=calls)

    def batch_ran(self, tokens: int, padding: int, seconds: float, blocks: list[int]) -> None:
        self.observe(SIZES, len(blocks))
        self.observe(RUNS, seconds)
        self.add(TOKENS, tokens)
        self.add(PADDING, padding)
        for block in set(blocks):
            self.add(EXITS, blocks.count(block), str(block))

    def out_of_memory(self) -> None:
        self.add(OUT_OF_MEMORY, 1)

    def shed(self, calls: int) -> None:
        self.add(SHED, calls)
