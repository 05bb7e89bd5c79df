"""Stores the texts from which a server's self-test starts."""

from dataclasses import replace

import numpy as np

from glyphgate.backends.onnx_backend import OnnxBackend
from glyphgate.bundle.loading import Bundle
from glyphgate.bundle.text_probes import RungAnswer, TextProbe, TextProbes
from glyphgate.pipeline.selftest import answer_of, decide, gate_checksum, tokens_of
from glyphgate.settings import Settings
from glyphgate.text.tokenizer import TokenIds
from glyphgate_export.exporting.parity import run_backend

# Made up, since a bundle holds no user's text. Common words meet phrases of almost any lexicon, and
# the rest takes the less usual ways through normalization, marks and the tokenizers.
TEXTS = (
    "今天的服务很好，我们都非常满意，下次还会再来。",
    "等了一个小时也没有人回答，太差了！请问怎么退款？",
    "這個問題已經說過兩次，為什麼還沒有結果",
    "ＱＱ号 12345，iPhone  hello😀𠮷\u200b…\n（第２版）",
    "@小林 #周末天气# 公司的新闻说比赛因为下雨改期了[笑]",
)
_STORED_SCORES = 3


def with_text_probes(bundle: Bundle) -> Bundle:
    """For a bundle whose lexicon and gate are final. The caller writes its manifest."""
    found = tokens_of(bundle, TEXTS)
    windows = [np.array(ids, np.int32) for _, ids, _ in found]
    [fp32] = _run(bundle, windows, "fp32", early_exit=False).values()
    int8 = _run(bundle, windows, "int8", early_exit=True)
    if bundle.manifest.graphs["int8"] not in int8:
        int8 |= _run(bundle, windows, "int8", early_exit=False)
    probes = [
        TextProbe(
            text=TEXTS[row],
            normalized=normalized,
            ids=ids,
            offsets=offsets,
            probabilities=fp32[row],
            int8={graph: rows[row] for graph, rows in int8.items()},
        )
        for row, (normalized, ids, offsets) in enumerate(found)
    ]
    by_rung = decide(bundle, probes)
    for row, probe in enumerate(probes):
        answers = {rung: _short(answer_of(bundle, own, row)) for rung, own in by_rung.items()}
        probes[row] = probe.model_copy(update={"answers": answers})
    stored = TextProbes(texts=probes, answered_with=gate_checksum(bundle))
    return replace(bundle, manifest=bundle.manifest.model_copy(update={"text_probes": stored}))


def _run(
    bundle: Bundle, windows: list[TokenIds], precision: str, early_exit: bool
) -> dict[str, list[list[float]]]:
    """Each graph's probabilities."""
    settings = Settings(device="cpu", early_exit=early_exit)
    backend, specials = (
        OnnxBackend.open(bundle, "cpu", settings, precision),
        bundle.tokenizer.specials,
    )
    found = {
        graph: run_backend(backend, specials, [windows], block).probabilities
        for block, graph in backend.exits.items()
    }
    return {graph: rows.astype(np.float64).round(6).tolist() for graph, rows in found.items()}


def _short(answer: RungAnswer) -> RungAnswer:
    best = sorted(answer.scores, key=answer.scores.__getitem__, reverse=True)[:_STORED_SCORES]
    scores = {label: round(answer.scores[label], 6) for label in best}
    return answer.model_copy(update={"scores": scores, "confidence": round(answer.confidence, 6)})
