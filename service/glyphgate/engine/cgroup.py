"""The CPU and memory that this process may use, under cgroup v1 or v2."""

import math
import os
from collections.abc import Iterator
from contextlib import suppress
from pathlib import Path

import psutil


def memory_limit(root: Path = Path("/")) -> int:
    limits = [psutil.virtual_memory().total]
    for folder in _groups(root, "memory"):
        limits += _numbers(folder / "memory.max") + _numbers(folder / "memory.limit_in_bytes")
    return int(min(limits))


def cpu_count(root: Path = Path("/")) -> int:
    """ONNX Runtime's own default counts the host's cores, and a quota then throttles it."""
    has_affinity = hasattr(os, "sched_getaffinity")
    counts = [len(os.sched_getaffinity(0)) if has_affinity else os.cpu_count() or 1]
    for folder in _groups(root, "cpu"):
        v1 = _numbers(folder / "cpu.cfs_quota_us") + _numbers(folder / "cpu.cfs_period_us")
        for found in (_numbers(folder / "cpu.max"), v1):
            if len(found) == 2:
                counts.append(math.ceil(found[0] / found[1]))
    return min(counts)


def _groups(root: Path, controller: str) -> Iterator[Path]:
    """The process's group and those above it, any of which may set the limit."""
    for line in _text(root / "proc/self/cgroup").splitlines():
        _, controllers, path = line.split(":", 2)
        if not controllers or controller in controllers.split(","):
            mount = root / "sys/fs/cgroup" / (controller if controllers else "")
            group = Path(path.lstrip("/"))
            yield from (mount / part for part in (group, *group.parents))


def _numbers(path: Path) -> list[int]:
    """Leaves out `max` and `-1`, which mean no limit."""
    return [int(word) for word in _text(path).split() if word.isdigit()]


def _text(path: Path) -> str:
    with suppress(OSError):
        return path.read_text()
    return ""
