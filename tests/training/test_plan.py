"""What `fit` decides to train, from the rows, the machine's speed and the minutes."""

import pytest

from glyphgate.files import Example
from glyphgate_export.fitting.plan import SMALL_START, Planner, Shape
from glyphgate_export.fitting.speed import Speed
from glyphgate_export.training.data.corpus import Corpus
from glyphgate_export.training.options import DEFAULT_START

SHAPES = {DEFAULT_START: Shape(12, 1.4e7), SMALL_START: Shape(12, 2.5e6)}
TWO_CORES = Speed(machine="", cpu=1e11, device=1e11, has_gpu=False)


def plan(rows, labels, length, minutes, unlabelled=0, start=None, shapes=SHAPES, speed=TWO_CORES):
    examples = [Example(f"{row:0{length}}", f"l{row % labels}") for row in range(rows + 1000)]
    corpus = Corpus(examples[:rows], examples[rows:])
    planner = Planner(corpus, ["文" * length] * unlabelled, speed, minutes)
    return planner.plan(planner.teacher(start, shapes.get) if planner.wants_teacher() else None)


@pytest.mark.parametrize("minutes", [5, 15, 60])
@pytest.mark.parametrize(
    ("rows", "labels", "length", "unlabelled"),
    [(1000, 10, 20, 30_000), (2000, 67, 200, 0), (2000, 67, 200, 9000), (60_000, 2, 50, 0)],
)
def test_the_plan_keeps_to_its_minutes(rows, labels, length, unlabelled, minutes):
    found = plan(rows, labels, length, minutes, unlabelled)
    assert found.seconds <= 60 * minutes
    assert found.left_out or (found.unlabelled, found.encoder.steps) == (unlabelled, None)


def test_few_labels_get_a_tuned_teacher_and_as_many_unlabelled_texts_as_there_is_time_for():
    short, long = (plan(1000, 10, 20, minutes, 30_000) for minutes in (15, 60))
    assert not short.teacher.is_frozen and 0 < short.unlabelled < long.unlabelled == 30_000
    assert f"{30_000 - short.unlabelled:,} of the 30,000 unlabelled texts" in short.left_out
    assert not long.left_out


def test_many_labels_get_the_best_frozen_teacher_that_there_is_time_for():
    def teacher(minutes, **more):
        found = plan(2000, 67, 200, minutes, **more).teacher
        assert found.is_frozen
        return found.start, found.options.encoder.get("blocks", 12)

    assert (teacher(60), teacher(15)) == ((DEFAULT_START, 12), (SMALL_START, 12))
    named = teacher(15, start=DEFAULT_START)
    assert named == teacher(15, shapes={DEFAULT_START: SHAPES[DEFAULT_START]})
    assert named[0] == DEFAULT_START and 2 <= named[1] < 12
    assert plan(2000, 67, 200, 3).teacher is None


def test_the_speed_is_kept_so_that_a_repeated_command_makes_the_same_plan(tmp_path):
    (path := tmp_path / "speed.json").write_text("{cut short")
    assert Speed.kept_in(path) == Speed.kept_in(path)


def test_a_cpu_with_bfloat16_has_time_for_the_larger_frozen_teacher():
    narrow = TWO_CORES.model_copy(update={"device": 2.5e11})
    found = plan(2000, 67, 200, 15, speed=narrow)
    assert (found.teacher.start, found.teacher.options.encoder) == (DEFAULT_START, {})
    assert found.seconds <= 60 * 15
