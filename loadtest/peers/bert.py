"""Times bert-base-chinese in fp32 on ONNX Runtime, one text at a time, tokenizer included.

    python -m loadtest.peers.bert FOLDER                      exports the graph, once
    python -m loadtest.peers.bert FOLDER THREADS < TEXTS      prints each text's seconds

Both the texts and the seconds are JSON lists.
"""

import json
import sys
import time
from pathlib import Path

import numpy as np
from tokenizers import Tokenizer

from loadtest.peers.graph import open_session

MODEL = "google-bert/bert-base-chinese"
GRAPH, TOKENIZER = "model.onnx", "tokenizer.json"


def export(folder: Path) -> None:
    import torch
    from transformers import AutoModelForSequenceClassification, AutoTokenizer

    folder.mkdir(exist_ok=True)
    AutoTokenizer.from_pretrained(MODEL).save_pretrained(folder)
    # The classifier on top is untrained, which does not change the time that it takes.
    model = AutoModelForSequenceClassification.from_pretrained(MODEL, attn_implementation="eager")
    partial = folder / f"{GRAPH}.partial"
    torch.onnx.export(
        model.eval(),
        (torch.ones(1, 8, dtype=torch.int64),),
        partial,
        input_names=["ids"],
        dynamic_axes={"ids": {1: "length"}},
        opset_version=17,
        dynamo=False,
    )
    partial.replace(folder / GRAPH)


def time_each(folder: Path, threads: int, texts: list[str]) -> list[float]:
    session = open_session(folder / GRAPH, threads)
    tokenizer = Tokenizer.from_file(str(folder / TOKENIZER))
    tokenizer.enable_truncation(512)
    warm_up, seconds = texts[:5], []
    for text in warm_up + texts:
        began = time.perf_counter()
        session.run(None, {"ids": np.array([tokenizer.encode(text).ids], dtype=np.int64)})
        seconds.append(time.perf_counter() - began)
    return seconds[len(warm_up) :]


if __name__ == "__main__":
    if len(sys.argv) > 2:
        print(json.dumps(time_each(Path(sys.argv[1]), int(sys.argv[2]), json.load(sys.stdin))))
    elif not Path(sys.argv[1], GRAPH).exists():
        export(Path(sys.argv[1]))
