import random
from dataclasses import replace
from types import SimpleNamespace

import numpy as np
import pytest

from glyphgate.bundle.task import Task
from glyphgate.errors import BundleError
from glyphgate.files import Example
from glyphgate_export.fitting import steps, student, teacher
from glyphgate_export.fitting.budget import Budget, Speed
from glyphgate_export.fitting.cross_validation import (
    CrossValidation,
    groups_of,
    no_better_than_teacher,
    truth_of,
)
from glyphgate_export.fitting.job import Job
from glyphgate_export.fitting.rows import split_rows
from glyphgate_export.training.data.corpus import Corpus
from glyphgate_export.training.progress import Display
from tests.support.models import topic_rows


def noise(count, seed=0, length=10):
    """Labels that nothing in the texts tells."""
    chance = random.Random(seed)
    characters = [chr(0x4E00 + at) for at in range(2000)]
    return [
        Example("".join(chance.choices(characters, k=length)), "ab"[at % 2]) for at in range(count)
    ]


def with_copies(rows):
    forms = "{}", "请问{}？", "{} 订单12345 谢谢"
    return [Example(form.format(row.text), row.label) for form in forms for row in rows]


@pytest.mark.parametrize("seed", range(3))
def test_near_copies_count_once_and_no_fold_learns_from_one(seed):
    validation = CrossValidation.of(with_copies(noise(100, seed)), [], print)
    corpus = validation.corpus
    assert (len(corpus.train), len(corpus.dev)) == (300, 100)
    scores = validation.lexicon_opinions(None).lexicon
    assert (scores.argmax(1) == truth_of(corpus.dev, corpus.task)).mean() < 0.65
    assert sorted(np.concatenate([scored for _, scored in validation.folds(3)])) == list(range(100))


def test_a_form_that_every_row_shares_makes_no_copies():
    form = "尊敬的客服您好我想咨询一下关于我的订单的问题麻烦尽快处理" * 2
    rows = [Example(form + row.text[:2], row.label) for row in noise(200)]
    assert len(set(groups_of(rows))) > 180


def test_of_a_queue_only_the_sample_that_people_labelled_carries_the_promise():
    plain, queue = noise(60), noise(90, seed=1)
    marks = ["dev"] * 40 + ["train"] * 50
    queue = [
        Example(row.text, row.label, split, by_teacher=30 <= at < 60)
        for at, (row, split) in enumerate(zip(queue, marks, strict=True))
    ]
    corpus = split_rows(plain + queue, None, None, None, 0.03, Display()).corpus
    assert corpus.dev == queue[:30] and set(corpus.train) == {*plain, *queue[:30], *queue[40:]}


def test_a_student_gets_no_credit_where_its_teacher_errs_without_the_row():
    own, left_out = (
        np.array([[0.9, 0.1]] * 2 + [[0.1, 0.9]]),
        np.array([[0.6, 0.4], [0.3, 0.7], [0.3, 0.7]]),
    )
    found = no_better_than_teacher(own, left_out, np.zeros(3, int), Task("ab"))
    assert found[:, 0].tolist() == [0.9, 0.1, 0.1]
    truth = np.array([[True, False]] * 3)
    found = no_better_than_teacher(own, left_out, truth, Task.of("ab", multi_label=True))
    assert found[:, 0].tolist() == pytest.approx([0.9, 0.1, 0.1])


def job_of(rows, minutes, tmp_path):
    speed = Speed(machine="", cpu=1.5e11, device=1.5e11, has_gpu=False)
    return Job(Corpus(rows, rows[:50]), None, tmp_path, Budget(speed, minutes), Display())


@pytest.mark.parametrize("minutes", [3, 15, 120])
def test_no_more_texts_are_taught_than_there_is_time_for(tmp_path, monkeypatch, minutes):
    job, texts = job_of(topic_rows(1000), minutes, tmp_path), ["字" * 20] * 50_000
    monkeypatch.setattr(student, "taught_by", lambda _, corpus, texts, *rest: texts)
    taught = student.teach(job, teacher.Teacher(None, 170e6, folder=tmp_path), texts)
    assert 0 < job.budget.left < 60 * minutes - len(taught) * 22 * 100e6 / 1.5e11
    assert (len(taught) == len(texts)) == (minutes == 120) == (not job.notes)


def test_the_speed_is_kept_so_that_a_repeated_command_chooses_the_same(tmp_path):
    assert Speed.kept_in(tmp_path / "speed.json") == Speed.kept_in(tmp_path / "speed.json")


@pytest.mark.parametrize(
    ("rows", "minutes", "layers"),
    [(9000, 60, [12]), (9000, 10, []), (2000, 10, [12]), (2000, 3, [8])],
)
def test_plenty_of_rows_get_the_whole_pretrained_model_or_none(
    tmp_path, monkeypatch, rows, minutes, layers
):
    def start_of(name):
        if name != steps.DEFAULT_START:
            raise BundleError("absent")
        return teacher.Start(name, 12, 14e6)

    def freeze(job, start, *rest):
        read.append(start.layers)
        return teacher.Teacher(SimpleNamespace(sample_size=1), 0), None

    monkeypatch.setattr(teacher.Start, "of", start_of)
    monkeypatch.setattr(teacher, "_freeze", freeze)
    monkeypatch.setattr(teacher, "_tuned_if_better", lambda job, start, frozen, *rest: frozen)
    job = job_of([replace(row, text="字" * 50) for row in topic_rows(rows)], minutes, tmp_path)
    read = []
    steps.Steps(job, (), None, True, True, None)._teacher(())
    assert read == layers
