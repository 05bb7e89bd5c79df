"""The latency and error budget that sets a run's exit code."""

import logging
from collections.abc import Iterator
from typing import Any

from locust.env import Environment

log = logging.getLogger(__name__)


def set_exit_code(environment: Environment, **_: Any) -> None:
    found = list(_breaches(environment))
    for breach in found:
        log.error("Budget broken: %s", breach)
    environment.process_exit_code = 1 if found else 0


def _breaches(environment: Environment) -> Iterator[str]:
    options: Any = environment.parsed_options
    total = environment.stats.total
    if environment.runner and environment.runner.exceptions:
        yield "a user raised an exception"
    if not total.num_requests:
        yield "no call ended during the run"
    if total.fail_ratio > options.max_error_ratio:
        yield f"{total.fail_ratio:.2%} of the calls failed, over {options.max_error_ratio:.2%}"
    p99 = total.get_response_time_percentile(0.99)
    if 0 < options.max_p99_ms < p99:
        yield f"p99 is {p99} ms, over {options.max_p99_ms:g} ms"
