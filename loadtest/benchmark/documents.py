"""Long texts: how their time grows, and whether a short call gets past one."""

import asyncio
import statistics
import time

from glyphgate.settings import MAX_CHARACTERS
from loadtest.benchmark.results import GLYPHGATE, Results
from loadtest.benchmark.served import serving
from loadtest.benchmark.workload import Workload
from loadtest.calls import CLASSIFY, PATIENCE, classify_request, connect, raw_method, run
from loadtest.texts import Texts

LENGTHS = (1000, 3000, 10_000, 30_000, MAX_CHARACTERS)
BASE_LENGTH = 10_000
"""Long enough that its windows keep every core busy."""


def measure(workload: Workload, results: Results) -> None:
    # Of one label throughout, so that each length meets the same exits.
    document = Texts(seed=0).document(MAX_CHARACTERS).text
    seconds = {}
    with serving(workload, GLYPHGATE) as (server, target):
        for length in LENGTHS:
            repeats = [document[:length]] * workload.repeats
            seconds[length] = statistics.median(target.send(repeats, 1).latencies)
        waits = run(_short_calls_during(server.address, document, workload.repeats))
    times = ", ".join(f"{seconds[length] * 1000:,.0f}" for length in LENGTHS)
    results.note(
        f"Time for {', '.join(f'{n // 1000}k' for n in LENGTHS)} characters", f"{times} ms"
    )
    growth = (seconds[MAX_CHARACTERS] / MAX_CHARACTERS) / (seconds[BASE_LENGTH] / BASE_LENGTH)
    what = f"Time per character at {MAX_CHARACTERS:,} against {BASE_LENGTH:,}"
    results.note(what, f"{growth:.2f}×", "≤ 1.25×", growth <= 1.25)
    share = max(waits) / seconds[MAX_CHARACTERS]
    what = f"Slowest short call during {MAX_CHARACTERS:,} characters, against their time alone"
    results.note(what, f"{share:.1%} ({max(waits) * 1000:.0f} ms)", "< 25%", share < 0.25)


async def _short_calls_during(address: str, document: str, repeats: int) -> list[float]:
    """One after another from the document's first moment to its last, so that no stall hides."""
    waits, short = [], classify_request(Texts(seed=1).short().text)
    async with connect(address) as channel:
        send = raw_method(channel, CLASSIFY)
        for _ in range(repeats):
            long_call = send(classify_request(document), timeout=PATIENCE)
            while not long_call.done():
                began = time.perf_counter()
                await send(short, timeout=PATIENCE)
                waits.append(time.perf_counter() - began)
                await asyncio.sleep(0.005)
            await long_call
    return waits
