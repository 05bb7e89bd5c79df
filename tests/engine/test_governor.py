import subprocess
import sys
from types import SimpleNamespace

import pytest

from glyphgate.engine import cgroup
from glyphgate.engine.governor import Governor
from glyphgate.engine.memory import MemoryGauge
from glyphgate.settings import Settings


def limits(readings, highest=48, settings=None):
    governor, seen = Governor(settings or Settings(), highest), []
    for reading in readings:
        governor.after_batch(reading)
        seen.append(governor.limit)
    return seen


def test_pressure_halves_the_limit_down_to_one():
    assert limits([0.81] * 7) == [16, 8, 4, 2, 1, 1, 1]


def test_five_calm_batches_in_a_row_climb_back_but_not_past_the_usual_size():
    assert limits([0.9, 0.9] + [0.6] * 15)[1::5] == [8, 16, 32, 32]


def test_free_memory_grows_the_limit_by_steps_up_to_the_highest():
    assert limits([0.39] * 15, highest=70)[4::5] == [48, 64, 70]
    assert limits([0.39] * 4 + [0.5] + [0.39] * 4)[-1] == 32


def test_a_maximum_under_the_usual_size_holds():
    assert set(limits([0.1] * 12, highest=4)) == {4}


def test_without_readings_the_limit_recovers_but_does_not_grow():
    assert limits([0.9] + [None] * 20)[-1] == 32


@pytest.mark.parametrize(
    ("floor", "readings", "limit"),
    [(0.9, [0.905] * 9, 32), (0.9, [0.95], 16), (0.5, [0.81], 16), (0.9, [0.1, 0.81], 16)],
    ids=["a neighbour's", "ours beside it", "ours beside a smaller one", "ours after it left"],
)
def test_memory_is_pressure_only_where_batches_hold_much_of_the_room(floor, readings, limit):
    governor = Governor(Settings(), highest=48, floor=floor)
    for reading in readings:
        governor.after_batch(reading)
    assert (governor.limit, governor.under_pressure) == (limit, limit < 32)


def test_the_process_gauge_counts_children_until_they_end():
    script = "held = b'x' * 2**27; print(flush=True); input()"
    pipes = {"stdin": subprocess.PIPE, "stdout": subprocess.PIPE}
    with subprocess.Popen([sys.executable, "-c", script], **pipes) as child:
        child.stdout.readline()
        gauge = MemoryGauge.of_process(limit=2**27)
        with_child = gauge.now()
        child.communicate(b"\n")
    assert with_child - gauge.now() == pytest.approx(1, abs=0.3)


@pytest.mark.parametrize(("high", "lasts"), [(0.8, True), (0.25, False)])
def test_a_reading_lasts_longer_only_far_from_the_high_mark(monkeypatch, high, lasts):
    readings, clock = [0.21, 0.2], SimpleNamespace(monotonic=lambda: 0.0)
    monkeypatch.setattr("glyphgate.engine.memory.time", clock)
    monkeypatch.setattr("glyphgate.backends.cuda.memory_share", lambda _: readings.pop())
    gauge = MemoryGauge.of_gpu(0, high)
    assert gauge() == 0.2
    clock.monotonic = lambda: 0.05
    assert gauge() == (0.2 if lasts else 0.21)


@pytest.mark.parametrize(
    ("device", "given", "highest", "expected"),
    [
        ("cpu", {}, 48, [32, 48, 48]),
        ("cuda", {}, 512, [256, 384, 512]),
        ("cuda", {"batch_size": 32, "batch_size_step": 16}, 48, [32, 48, 48]),
    ],
)
def test_the_ceiling_suits_the_device_unless_the_user_sets_it(device, given, highest, expected):
    seen = limits([0.1] * 11, highest, Settings(**given).on(device))
    assert seen[::5] == expected


def test_a_failed_reading_is_none_and_is_logged_once(caplog):
    gauge = MemoryGauge.of_gpu(device_id=999)
    assert [gauge(), gauge()] == [None, None]
    assert caplog.messages == ["memory cannot be read"]


@pytest.mark.parametrize(
    "files",
    [
        {
            "proc/self/cgroup": "0::/pod/app",
            "sys/fs/cgroup/pod/app/memory.max": "max",
            "sys/fs/cgroup/pod/memory.max": "1000000",
            "sys/fs/cgroup/pod/app/cpu.max": "50000 100000",
        },
        {
            "proc/self/cgroup": "4:memory:/on/the/host\n3:cpu,cpuacct:/on/the/host",
            "sys/fs/cgroup/memory/memory.limit_in_bytes": "1000000",
            "sys/fs/cgroup/cpu/cpu.cfs_quota_us": "100000",
            "sys/fs/cgroup/cpu/cpu.cfs_period_us": "100000",
        },
    ],
    ids=["v2", "v1"],
)
def test_limits_come_from_the_cgroup(tmp_path, files):
    for name, content in files.items():
        (tmp_path / name).parent.mkdir(parents=True, exist_ok=True)
        (tmp_path / name).write_text(content + "\n")
    assert (cgroup.memory_limit(tmp_path), cgroup.cpu_count(tmp_path)) == (1_000_000, 1)
