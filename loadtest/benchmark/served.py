"""glyphgate itself, with and without early exit, and what its metrics say of each run."""

from collections.abc import Iterator, Sequence
from contextlib import contextmanager

from glyphgate.bundle import read_manifest
from glyphgate_client.v1 import classifier_pb2 as api
from loadtest.benchmark.results import FULL_DEPTH, GLYPHGATE, Results, Row
from loadtest.benchmark.target import Target
from loadtest.benchmark.workload import CALLERS, Workload
from loadtest.calls import BATCH_CLASSIFY, CLASSIFY, batch_request, classify_request, closed_loop
from loadtest.processes import SERVE, LoadTestError, Metrics, Server, glyphgate_server

BATCH_TEXTS, BATCH_CALLERS = 250, 4


@contextmanager
def serving(
    workload: Workload, name: str, *flags: str, command: Sequence[str] = SERVE
) -> Iterator[tuple[Server, Target]]:
    """Warm, on the CPU, and with the cache off."""
    fixed = ("--model", str(workload.bundle), "--device", "cpu", "--cache-size", "0")
    with glyphgate_server(*fixed, *flags, command=command) as server:
        target = Target(
            name, "defaults", server.process, server.address, CLASSIFY, classify_request, _label
        )
        target.warm_up(workload)
        yield server, target


def measure_batches(workload: Workload, server: Server, name: str) -> Row:
    texts = workload.texts()
    size = min(BATCH_TEXTS, len(texts))
    batches = [batch_request(texts[at : at + size]) for at in range(0, len(texts) - size + 1, size)]
    runs = [
        closed_loop(server.address, BATCH_CLASSIFY, batches, BATCH_CALLERS, workload.seconds)
        for _ in range(workload.repeats)
    ]
    answers = map(api.BatchClassifyResponse.FromString, runs[-1].responses.values())
    if any(result.HasField("error") for answer in answers for result in answer.results):
        raise LoadTestError("a text of a batch got an error, which is no measure of an answer")
    return Row.of(name, f"{size} texts a call", BATCH_CALLERS, runs, size)


def measure(workload: Workload, results: Results) -> None:
    early = _measure_server(workload, results, GLYPHGATE)
    full = _measure_server(workload, results, FULL_DEPTH, "--no-early-exit")
    pairs = zip(early, full, strict=True)
    same = sum(one.model_label == other.model_label for one, other in pairs) / len(full)
    results.note("Labels that early exit leaves unchanged", f"{same:.2%}", "≥ 99.5%", same >= 0.995)


def _measure_server(
    workload: Workload, results: Results, name: str, *flags: str
) -> list[api.Prediction]:
    with serving(workload, name, *flags) as (server, target):
        readings = [server.metrics()]
        for callers in CALLERS:
            row, answers = target.measure(workload, callers)
            results.add(row)
            readings.append(server.metrics())
        if name == GLYPHGATE:
            _note_footprint(results, server)
            _note_idle_wait(results, readings[1] - readings[0])
            _note_batches(results, workload, readings[-1] - readings[-2])
        results.add(measure_batches(workload, server, f"{name}, batch calls"))
    predictions = [api.ClassifyResponse.FromString(answer).prediction for answer in answers]
    _note_promise(results, workload, name, predictions)
    return predictions


def _note_footprint(results: Results, server: Server) -> None:
    ready, peak = server.seconds_to_ready, server.process.peak_megabytes()
    results.note("Time to ready", f"{ready:.1f} s", "≤ 5 s", ready <= 5)
    results.note("Peak resident memory", f"{peak:.0f} MB", "< 600 MB", peak < 600)


def _note_idle_wait(results: Results, metrics: Metrics) -> None:
    wait = metrics.mean("queue_duration_seconds") * 1000
    results.note("Mean wait in the queue, one caller", f"{wait:.2f} ms", "< 0.5 ms", wait < 0.5)


def _note_batches(results: Results, workload: Workload, metrics: Metrics) -> None:
    load = f"{CALLERS[-1]} callers"
    padding = metrics.total("padding_tokens_total") / metrics.total("tokens_total")
    results.note(f"Tokens that are padding, {load}", f"{padding:.1%}", "≤ 10%", padding <= 0.1)
    results.note(f"Mean windows in a batch, {load}", f"{metrics.mean('batch_size'):.1f}")
    blocks = [str(stage.block) for stage in read_manifest(workload.bundle).stages]
    exits = (metrics.total("exits_total", block=block) for block in blocks)
    shares = (f"{count / metrics.total('exits_total'):.1%}" for count in exits)
    results.note(f"Windows that leave after block {', '.join(blocks)}", ", ".join(shares))


def _note_promise(
    results: Results, workload: Workload, name: str, predictions: list[api.Prediction]
) -> None:
    wrong = [
        prediction.label != example.label
        for prediction, example in zip(predictions, workload.examples, strict=True)
        if not prediction.needs_review
    ]
    if wrong:
        value = f"{sum(wrong) / len(wrong):.2%} of {len(wrong):,}"
        results.note(f"Errors among accepted answers: {name}", value)


def _label(answer: bytes) -> str:
    return api.ClassifyResponse.FromString(answer).prediction.model_label
