"""A running server, measured the same way whoever made it."""

from collections.abc import Callable, Sequence
from dataclasses import dataclass

from loadtest.benchmark.results import Row
from loadtest.benchmark.workload import Workload
from loadtest.calls import Run, closed_loop
from loadtest.processes import Process

WARM_UP_TEXTS = 64


@dataclass(frozen=True)
class Target:
    name: str
    setting: str
    process: Process
    address: str
    method: str
    encode: Callable[[str], bytes]
    decode_label: Callable[[bytes], str] | None = None

    def send(self, texts: Sequence[str], callers: int, seconds: float = 0.0) -> Run:
        requests = [self.encode(text) for text in texts]
        return closed_loop(self.address, self.method, requests, callers, seconds)

    def warm_up(self, workload: Workload) -> None:
        self.send(workload.texts(WARM_UP_TEXTS), 16)

    def measure(self, workload: Workload, callers: int) -> tuple[Row, list[bytes]]:
        """Also the answers, in the order of `workload.texts_for(callers)`."""
        texts = workload.texts_for(callers)
        runs = [self.send(texts, callers, workload.seconds) for _ in range(workload.repeats)]
        row = Row.of(self.name, self.setting, callers, runs)
        row.megabytes = self.process.tree_megabytes()
        answers = [runs[-1].responses[index] for index in range(len(texts))]
        if self.decode_label:
            pairs = zip(texts, map(self.decode_label, answers), strict=True)
            same = sum(workload.reference[text] == label for text, label in pairs)
            row.agreement = same / len(texts)
        return row, answers
