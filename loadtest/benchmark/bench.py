"""What a section of the benchmark works with: it starts servers, compares them and reports."""

import statistics
import sys
from collections.abc import Sequence
from contextlib import AbstractContextManager, ExitStack
from dataclasses import dataclass, field, replace
from pathlib import Path
from typing import TypeVar

from loadtest.benchmark import our_servers
from loadtest.benchmark.environment import PeerEnvironment
from loadtest.benchmark.our_servers import Glyphgate
from loadtest.benchmark.peer_servers import Peer, Setting
from loadtest.benchmark.report import Report
from loadtest.benchmark.rival import Result, Rival, in_turns
from loadtest.benchmark.workload import Load, Workload

TRIAL_TURNS, TRIAL_SHARE = 2, 1 / 3
"""A trial of a peer's settings has this share of a turn's texts and time."""

T = TypeVar("T")


class Skipped(Exception):
    """A section lacks an option that it needs."""


@dataclass
class Bench:
    workload: Workload
    report: Report
    peers: PeerEnvironment
    bert: Path | None
    bert_bundle: Path | None
    rows: int
    """Of the folder that the section `offline` labels."""
    running: ExitStack = field(default_factory=ExitStack)
    """The servers of the present section, which stop when it ends."""

    def start(self, server: AbstractContextManager[T]) -> T:
        return self.running.enter_context(server)

    def glyphgate(
        self, name: str, *flags: str | Path, bundle: Path | None = None, empty: bool = False
    ) -> Glyphgate:
        model = f"--model={bundle or self.workload.bundle}"
        return self.start(our_servers.current(name, model, *flags, empty=empty))

    def fastest(self, peer: Peer, settings: Sequence[Setting], *loads: Load) -> list[Rival]:
        """For each load, the peer with the setting that did best in a short trial."""
        self.peers.install()
        turns, seconds = min(TRIAL_TURNS, self.workload.turns), self.workload.seconds * TRIAL_SHARE
        trial = replace(self.workload, turns=turns, seconds=seconds)
        tried = {one: self.start(peer.serving(self.peers, one)) for one in dict.fromkeys(settings)}
        best = []
        for load in loads:
            fitting = [rival for one, rival in tried.items() if one.batch <= load.callers]
            results = in_turns(trial, replace(load, sample=int(load.sample * TRIAL_SHARE)), fitting)
            rates = {rival: statistics.mean(result.rates) for rival, result in results.items()}
            figures = "; ".join(f"{rival.setting}: {rate:,.0f}" for rival, rate in rates.items())
            print(f"Texts/s in the trial of {peer.name}, {load}: {figures}", file=sys.stderr)
            best.append(max(rates, key=rates.__getitem__))
        for rival in set(tried.values()) - set(best):
            rival.process.stop(timeout=0)
        return best

    def compare(self, load: Load, *rivals: Rival, accuracy: bool = True) -> dict[Rival, Result]:
        """Measures them in turns, and reports a table."""
        results = in_turns(self.workload, load, rivals)
        self.report.results(str(load).capitalize(), results.values(), accuracy)
        return results
