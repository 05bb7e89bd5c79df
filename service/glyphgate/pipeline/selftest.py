"""Takes a bundle's stored texts through every step that runs on the host, so that a faulty machine
or a changed library stops a rollout. `backends/selftest.py` runs the model on their token ids."""

import hashlib
from collections.abc import Iterator, Sequence
from pathlib import Path

import numpy as np

from glyphgate.backends.backend import Output
from glyphgate.bundle.loading import LEXICON_FILE, Bundle
from glyphgate.bundle.text_probes import RungAnswer, TextProbe
from glyphgate.engine.runner import Outcome
from glyphgate.errors import BundleError
from glyphgate.gate.decisions import REASONS, Decisions
from glyphgate.gate.gate import Gate
from glyphgate.gate.parameters import RUNGS
from glyphgate.gate.rules.rule_set import RuleSet
from glyphgate.gate.views import views_of
from glyphgate.pipeline.reader import Reader
from glyphgate.text.normalize import TextBatch

_TOLERANCE = 1e-4  # the gate's input is stored, so only the last digits of NumPy's sums can differ


def check_texts(bundle: Bundle) -> None:
    if step := next(_failed_steps(bundle), None):
        raise BundleError(
            f"{bundle.folder}: the self-test failed: {step} does not give a stored text what it "
            "gave at export. A library has changed or this machine is faulty; install glyphgate "
            "again, or try another machine"
        )


def replay_texts(folder: Path) -> str:
    """`check_texts` for a bundle and its expert, with a report for `doctor`."""
    bundle = Bundle.open(folder)
    for part in filter(None, [bundle, bundle.open_expert()]):
        check_texts(part)
    if not (stored := bundle.manifest.text_probes):
        return "the bundle stores no texts; `glyphgate export` adds them"
    if stored.answered_with != gate_checksum(bundle):
        return f"{len(stored.texts)} texts, only as far as their tokens, as the lexicon was edited"
    return f"{len(stored.texts)} texts, through the tokenizer, the lexicon and the gate"


def tokens_of(bundle: Bundle, texts: Sequence[str]) -> list[tuple[str, list[int], list[int]]]:
    """For each text, the `normalized`, `ids` and `offsets` of its `TextProbe`."""
    tokenizer = bundle.tokenizer
    batch, room = TextBatch(texts, tokenizer.normalization), _room(bundle)
    tokens = tokenizer.tokenize(batch)
    offsets = tokens.begins - batch.sent_starts[:-1].repeat(tokens.ids.lengths)
    return [
        (
            "".join(map(chr, batch.points[row].tolist())),
            tokens.ids[row][:room].tolist(),
            offsets[slice(*tokens.ids.starts[row : row + 2])][:room].tolist(),
        )
        for row in range(len(texts))
    ]


def decide(bundle: Bundle, probes: Sequence[TextProbe]) -> dict[str, Decisions]:
    """By rung. A text's stored probabilities stand in for each window's, and for the expert's."""
    manifest, lexicon = bundle.manifest, bundle.lexicon
    gate = Gate(manifest.task, manifest.gate, lexicon, RuleSet(), room=_room(bundle))
    reader = Reader(bundle.tokenizer, manifest.windows, gate)
    texts = [probe.text for probe in probes]
    readings = views_of(texts, bundle.tokenizer.normalization, lexicon, gate.usual_marks)
    batch = reader.preprocess(readings.texts, readings.errors)
    owners = readings.owners.repeat(np.diff(batch.offsets))
    probabilities = np.array([probe.probabilities for probe in probes], np.float32)[owners]
    output = Output(
        probabilities, np.ones(len(owners), np.float32), np.zeros(len(owners), np.int64)
    )
    readings = readings.with_model(reader.postprocess(batch, Outcome(output)), lexicon)
    readings.expert = readings.model
    return {
        RUNGS[rung]: gate.decide(readings, rung, rung)
        for rung in range(gate.lowest, gate.highest + 1)
    }


def answer_of(bundle: Bundle, decisions: Decisions, text: int) -> RungAnswer:
    """With the scores of all labels."""
    row = decisions.readings.owners.searchsorted(text)
    return RungAnswer(
        scores=dict(zip(bundle.manifest.labels, decisions.final[row].tolist(), strict=True)),
        confidence=float(decisions.confidence[row]),
        review_reason=REASONS[decisions.reasons[row]].name,
    )


def gate_checksum(bundle: Bundle) -> str:
    """Of all that `decide` takes from a bundle, but its tokenizer."""
    fields = {"labels", "multi_label", "windows", "gate"}
    gate = bundle.manifest.model_dump_json(include=fields, exclude_defaults=True).encode()
    return hashlib.sha256(gate + (bundle.folder / LEXICON_FILE).read_bytes()).hexdigest()


def _failed_steps(bundle: Bundle) -> Iterator[str]:
    if not (stored := bundle.manifest.text_probes):
        return
    probes = stored.texts
    found = tokens_of(bundle, [probe.text for probe in probes])
    for probe, (normalized, ids, offsets) in zip(probes, found, strict=True):
        if normalized != probe.normalized:
            yield "normalization"
        if (ids, offsets) != (probe.ids, probe.offsets):
            yield "the tokenizer"
    if stored.answered_with == gate_checksum(bundle):
        for rung, decisions in decide(bundle, probes).items():
            for number, probe in enumerate(probes):
                if not _agrees(answer_of(bundle, decisions, number), probe.answers[rung]):
                    yield "the lexicon or the gate"


def _agrees(found: RungAnswer, expected: RungAnswer) -> bool:
    differences = [found.scores[label] - score for label, score in expected.scores.items()]
    largest = np.abs([*differences, found.confidence - expected.confidence]).max()
    return bool(largest <= _TOLERANCE) and found.review_reason == expected.review_reason


def _room(bundle: Bundle) -> int:
    return bundle.tokenizer.specials.room(bundle.manifest.windows.length)
