"""How many of `--users` are active over `--run-time`. The steady shape is locust's own."""

import math
from typing import Any

from locust import LoadTestShape
from locust.env import Environment


def ramp(elapsed: float) -> float:
    """Ten even steps."""
    return (math.floor(elapsed * 10) + 1) / 10


def spike(elapsed: float) -> float:
    """A tenth of the users, and all of them in the middle fifth of the run."""
    return 1.0 if 0.4 <= elapsed < 0.6 else 0.1


SHAPES = {"ramp": ramp, "spike": spike}


class Shape(LoadTestShape):
    use_common_options = True

    def __init__(self, options: Any) -> None:
        super().__init__()  # type: ignore[no-untyped-call]
        self._options = options

    def tick(self) -> tuple[int, float] | None:
        elapsed = self.get_run_time() / self._options.run_time  # type: ignore[no-untyped-call]
        if elapsed >= 1:
            return None
        users = self._options.num_users or 1
        return max(1, round(users * SHAPES[self._options.shape](elapsed))), users


def install(environment: Environment) -> None:
    """A shape class that stood in the locustfile would always win over `--users`."""
    options: Any = environment.parsed_options
    if options.shape in SHAPES:
        environment.shape_class = Shape(options)
        environment.shape_class.runner = environment.runner
