"""Finds each peer's best settings by a short search, then measures it with them."""

from collections.abc import Sequence

from loadtest.benchmark.environment import PeerEnvironment
from loadtest.benchmark.peer_servers import Peer, Setting, mlserver, triton
from loadtest.benchmark.results import Results, Row
from loadtest.benchmark.workload import CALLERS, Workload
from loadtest.processes import LoadTestError

TRIAL_TEXTS = {1: 100, CALLERS[-1]: 300}
"""By callers. The best setting for the most callers also serves those in between."""


def measure_triton(
    workload: Workload, results: Results, peers: PeerEnvironment, precision: str
) -> None:
    cores = workload.cores
    settings = [
        Setting(cores, 1),
        Setting(1, cores),
        Setting(2 * cores, 1),
        Setting(cores, 1, batch=8),
        Setting(cores, 1, batch=4, padded=True),
    ]
    _measure(workload, results, Peer(f"Triton, {precision}", triton, precision, peers), settings)


def measure_mlserver(
    workload: Workload, results: Results, peers: PeerEnvironment, precision: str
) -> None:
    cores = workload.cores
    settings = [
        Setting(cores, 1),
        Setting(cores, 1, in_process=True),
        Setting(1, cores, in_process=True),
        Setting(cores, 1, batch=8, in_process=True),
        Setting(cores, 1, batch=4, padded=True, in_process=True),
    ]
    peer = Peer(f"MLServer, {precision}", mlserver, precision, peers)
    _measure(workload, results, peer, settings)


def search(
    workload: Workload, results: Results, peer: Peer, settings: list[Setting], loads: Sequence[int]
) -> dict[int, Setting]:
    """The fastest setting for each number of callers."""
    rates: dict[int, dict[Setting, float]] = {callers: {} for callers in loads}
    for setting in dict.fromkeys(settings):
        try:
            with peer.serving(workload, setting) as target:
                for callers in loads:
                    if callers < setting.batch:
                        continue
                    texts = workload.texts(TRIAL_TEXTS[callers])
                    run = target.send(texts, callers, workload.seconds / 2)
                    results.add_trial(Row.of(peer.name, str(setting), callers, [run]))
                    rates[callers][setting] = run.rate
        except LoadTestError as error:
            results.fail(f"{peer.name}, {setting}", error)
    if not all(rates.values()):
        raise LoadTestError(f"no setting of {peer.name} worked")
    return {callers: max(found, key=found.__getitem__) for callers, found in rates.items()}


def _measure(workload: Workload, results: Results, peer: Peer, settings: list[Setting]) -> None:
    best = search(workload, results, peer, settings, list(TRIAL_TEXTS))
    chosen = {callers: best.get(callers, best[CALLERS[-1]]) for callers in CALLERS}
    for setting in dict.fromkeys(chosen.values()):
        with peer.serving(workload, setting) as target:
            for callers in CALLERS:
                if chosen[callers] == setting:
                    results.add(target.measure(workload, callers)[0])
