"""What a run has measured so far. Each figure is printed as it comes."""

import statistics
from collections.abc import Sequence
from dataclasses import dataclass, field

import numpy as np

from loadtest.calls import Run

GLYPHGATE, FULL_DEPTH = "glyphgate", "glyphgate, no early exit"
PLAIN, BERT = "fp32 graph, no server", "bert-base-chinese fp32, no server"
EMPTY_UNARY, EMPTY_BATCH = "glyphgate, empty backend", "glyphgate, empty backend, batch calls"
TRITON_EMPTY = "Triton, empty model"


@dataclass
class Row:
    server: str
    setting: str
    callers: int
    rates: list[float]
    """Texts a second in each repeat."""
    p50_ms: float
    p99_ms: float
    client_cores: float
    megabytes: float | None = None
    agreement: float | None = None
    """The share of labels that are the fp32 graph's."""

    @classmethod
    def of(
        cls, server: str, setting: str, callers: int, runs: Sequence[Run], texts_per_call: int = 1
    ) -> "Row":
        p50, p99 = np.percentile(np.concatenate([run.latencies for run in runs]), [50, 99]) * 1000
        client = sum(run.client_cpu_seconds for run in runs) / sum(run.seconds for run in runs)
        rates = [run.rate * texts_per_call for run in runs]
        return cls(server, setting, callers, rates, float(p50), float(p99), client)

    @property
    def rate(self) -> float:
        return statistics.median(self.rates)

    def cells(self) -> list[str]:
        spread = f" ({min(self.rates):,.0f}–{max(self.rates):,.0f})" if self.rates[1:] else ""
        return [
            self.server,
            self.setting,
            str(self.callers),
            f"{self.rate:,.0f}{spread}",
            f"{self.p50_ms:,.1f}",
            f"{self.p99_ms:,.1f}",
            "" if self.megabytes is None else f"{self.megabytes:,.0f}",
            "" if self.agreement is None else f"{self.agreement:.2%}",
        ]


@dataclass
class Finding:
    what: str
    value: str
    goal: str = ""
    met: bool | None = None

    def cells(self) -> list[str]:
        return [self.what, self.value, self.goal, {True: "yes", False: "NO", None: ""}[self.met]]


@dataclass
class Results:
    setup: dict[str, str]
    rows: list[Row] = field(default_factory=list)
    trials: list[Row] = field(default_factory=list)
    """The search over the peers' settings."""
    findings: list[Finding] = field(default_factory=list)
    failures: list[str] = field(default_factory=list)

    def add(self, row: Row) -> None:
        self.rows.append(row)
        _show(row.cells())

    def add_trial(self, row: Row) -> None:
        self.trials.append(row)
        _show(["  trial", *row.cells()])

    def note(self, what: str, value: str, goal: str = "", met: bool | None = None) -> None:
        self.findings.append(Finding(what, value, goal, met))
        _show(self.findings[-1].cells())

    def fail(self, what: str, error: Exception) -> None:
        self.failures.append(f"{what}: {type(error).__name__}: {error}")
        _show(["FAILED", self.failures[-1]])

    def row(self, server: str, callers: int) -> Row | None:
        """The fastest, where several settings were measured."""
        found = [row for row in self.rows if (row.server, row.callers) == (server, callers)]
        return max(found, key=lambda row: row.rate, default=None)


def _show(cells: list[str]) -> None:
    print(" | ".join(filter(None, cells)), flush=True)
