from glyphgate.batching.crowd import CROWD, LONG_WAIT, MEMORY, OVERLOAD_SECONDS, TRIAL_EVERY, Crowd
from glyphgate.engine.runner import Outcome, Timing
from glyphgate.errors import Expired, Overloaded


def waits(*open_calls):
    """After each batch, whether the next one would wait."""
    crowd = Crowd()
    return [crowd.batch_began(count) or crowd.is_present for count in open_calls]


def test_a_lone_caller_never_waits():
    assert not any(waits(*[1] * 100))


def test_a_crowd_outlasts_a_lull_but_not_its_end():
    assert all(waits(CROWD, 1, CROWD, *[1] * (MEMORY - 1)))
    assert not waits(CROWD, *[1] * MEMORY)[-1]


def test_two_callers_seldom_wait_and_a_crowd_behind_them_is_found():
    assert sum(waits(*[2] * (10 * TRIAL_EVERY))) == 10
    crowd, open_calls = Crowd(), 2
    for _ in range(TRIAL_EVERY + 1):
        crowd.batch_began(open_calls)
        open_calls = 30 if crowd.is_present else 2
    assert open_calls == 30


def test_calls_are_held_only_while_they_overlap_and_work_is_being_refused():
    crowd = Crowd()
    crowd.batch_began(2)
    assert not crowd.holds(10)
    crowd.note(Outcome(None, {0: Overloaded("full", 1)}), 10)
    assert crowd.holds(10) and not crowd.holds(10 + OVERLOAD_SECONDS)
    for _ in range(MEMORY):
        crowd.batch_began(1)
    assert not crowd.holds(10)


def test_a_caller_with_too_short_a_deadline_holds_up_no_other():
    crowd = Crowd()
    crowd.batch_began(2)
    crowd.note(Outcome(None, {0: Expired()}, Timing(queued=9.999)), 10)
    assert not crowd.holds(10)
    crowd.note(Outcome(None, {0: Expired()}, Timing(queued=10 - LONG_WAIT)), 10)
    assert crowd.holds(10)
