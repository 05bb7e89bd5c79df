"""`label --llm`, against a local server that also stalls, limits and talks nonsense."""

import json
import resource
import shutil
import subprocess
import sys
import threading
from collections import Counter
from functools import partial
from pathlib import Path

import pytest

from glyphgate.errors import DataError, SettingsError, Unavailable
from glyphgate.labelling import chat, teacher
from glyphgate.labelling.categories import Category
from glyphgate.labelling.prompt import Prompt
from glyphgate.labelling.replies import Replies
from tests.labelling.chat_server import Raw, chat_server, completion
from tests.labelling.queues import label
from tests.support.models import WORDS, topic_rows

STORED = Path(__file__).parents[1] / "formats" / "replies"
KEY = "made-up-key"
TRUTH = {row.text: row.label for row in topic_rows(15)}
CATEGORIES = {name: Category() for name in WORDS}


@pytest.fixture(autouse=True)
def quick_retries(monkeypatch):
    monkeypatch.setenv("OPENAI_API_KEY", KEY)
    monkeypatch.setattr(chat, "_FAULT_PAUSES", ())
    monkeypatch.setattr(chat, "_LIMIT_PAUSES", (0.01, 0.01))


def right(text, request=None):
    return json.dumps({"label": TRUTH[text]})


def taught(folder, server, *flags, **options):
    rows, said = label(folder, TRUTH, "--llm", server.url, "--llm-model", "m", *flags, **options)
    assert {row.labels for row in rows} == {None} and KEY not in said
    return {row.text: ",".join(row.teacher_labels or ()) for row in rows}, said


def test_texts_go_one_to_a_call_side_by_side_and_are_paid_for_once(tmp_path):
    together = threading.Barrier(5, timeout=20)

    def answer(text, request):
        together.wait()
        return right(text)

    with chat_server(answer) as server:
        labels, said = taught(tmp_path, server, "--llm-concurrency", 5)
        assert labels == TRUTH and sorted(server.texts) == sorted(TRUTH)
        assert f"Sending 15 texts to 127.0.0.1:{server.server_port}." in said
        assert "1,500 sent and 105 received" in said
        request = server.requests[0]
        assert (request["key"], request["path"]) == (f"Bearer {KEY}", "/v1/chat/completions")
        assert set(request) == {"model", "messages", "max_tokens", "key", "path"}
        assert [message["role"] for message in request["messages"]] == ["user"]
        assert taught(tmp_path, server, out="queue.xlsx")[0] == TRUTH
        assert len(server.requests) == len(TRUTH)
    kept = (tmp_path / "queue.replies.jsonl").read_text("utf-8")
    assert not any(text in kept for text in TRUTH)


def test_nothing_is_sent_without_llm(tmp_path, monkeypatch):
    with chat_server(right) as server:
        monkeypatch.setenv("OPENAI_BASE_URL", server.url)
        label(tmp_path, TRUTH)
    assert not server.requests


def test_limits_are_waited_out_and_a_text_that_fails_costs_only_itself(tmp_path, monkeypatch):
    stalled, rubbish, page, hollow, filtered, broken, *rest = TRUTH
    tries, ended = Counter(), threading.Event()
    faults = {
        rubbish: "我不知道",
        page: Raw(200, "<html>"),
        hollow: Raw(200, '{"choices": []}'),
        filtered: Raw(400, '{"error": {"code": "data_inspection_failed"}}'),
        broken: Raw(503),
    }

    def answer(text, request):
        tries[text] += 1
        if text == stalled:
            ended.wait(20)
        return Raw(429) if text in rest and tries[text] <= 2 else faults.get(text, right(text))

    with chat_server(answer) as server:
        labels, said = taught(tmp_path, server, "--llm-timeout", 1)
        ended.set()
    assert labels == TRUTH | dict.fromkeys([stalled, *faults], "")
    assert "left blank: 6;" in said
    with chat_server(right) as server:
        assert taught(tmp_path, server)[0] == TRUTH
    assert set(server.texts) == {stalled, *faults}


def test_a_reply_that_trickles_ends_at_the_timeout(tmp_path):
    slow, ended = next(iter(TRUTH)), threading.Event()

    def trickle():
        while not ended.wait(0.05):
            yield "\n"

    with chat_server(
        lambda text, _: Raw(200, trickle()) if text == slow else right(text)
    ) as server:
        labels, said = taught(tmp_path, server, "--llm-timeout", 1)
        ended.set()
    assert labels == TRUTH | {slow: ""} and "no reply in 1 s (--llm-timeout)" in said


def refusing(condition, status, message):
    return lambda text, request: Raw(status, message) if condition(request) else right(text)


QUIRKS = {
    "in reasoning_content": lambda text, _: completion(None, reasoning_content=right(text)),
    "in reasoning": lambda text, _: completion("", reasoning=f"Well.\n{right(text)}"),
    "beside reasoning": lambda text, _: completion(right(text), reasoning='{"label": "food"}'),
    "in parts": lambda text, _: completion([{"type": "text", "text": right(text)}]),
    "no finish_reason": lambda text, _: completion(right(text), None),
    "no schema": refusing(lambda request: "response_format" in request, 500, "no json_schema"),
    "no system role": refusing(lambda request: len(request["messages"]) > 1, 400, "no system"),
    "no temperature": refusing(lambda request: "temperature" in request, 400, "only 1"),
    "no max_tokens": refusing(
        lambda request: "max_tokens" in request or request["max_completion_tokens"] != 2048,
        400,
        "Unsupported parameter: 'max_tokens'. Use 'max_completion_tokens' instead.",
    ),
    "no thinking": refusing(
        lambda request: request.get("enable_thinking") is not False,
        400,
        "parameter.enable_thinking must be set to false for non-streaming calls",
    ),
}


@pytest.mark.parametrize("answer", QUIRKS.values(), ids=QUIRKS)
def test_a_server_with_a_quirk_labels_every_text(tmp_path, answer):
    with chat_server(answer) as server:
        assert taught(tmp_path, server, "--llm-concurrency", 2)[0] == TRUTH
    assert len(server.requests) <= len(TRUTH) + 2


WEIGHING = '初看像是 {"label": "food"}'
BUSY = {
    "insufficient_system_resource": completion(WEIGHING, "insufficient_system_resource"),
    "Server is busy": Raw(200, '{"error": {"message": "Server is busy"}}'),
    "the reply was empty": completion(None),
    "status 503": Raw(503),
}
USELESS = {
    "--llm-max-tokens": completion(WEIGHING, "length"),
    "cut off": completion(None, "length", reasoning_content=WEIGHING),
    "content filter": completion(WEIGHING, "content_filter"),
    "我不知道": completion("我不知道"),
}


@pytest.mark.parametrize(("cause", "reply"), [*BUSY.items(), *USELESS.items()])
def test_useless_replies_stop_the_run_early_and_are_not_kept(tmp_path, cause, reply):
    with chat_server(lambda *_: reply) as server, pytest.raises(Unavailable, match=cause):
        taught(tmp_path, server, "--llm-concurrency", 1)
    assert len(server.requests) == 10
    with chat_server(right) as server:
        assert taught(tmp_path, server)[0] == TRUTH


def test_a_busy_server_is_tried_again(tmp_path, monkeypatch):
    monkeypatch.setattr(chat, "_FAULT_PAUSES", (0,) * len(BUSY))
    replies = {text: iter([*BUSY.values(), right(text)]) for text in TRUTH}
    with chat_server(lambda text, _: next(replies[text])) as server:
        assert taught(tmp_path, server)[0] == TRUTH


@pytest.mark.parametrize(("finish", "limit"), [("length", 64), ("stop", 7)])
def test_a_few_replies_that_were_cut_off_are_blank_and_asked_for_again(tmp_path, finish, limit):
    with chat_server(lambda *_: completion(WEIGHING, finish)) as server:
        labels, said = taught(tmp_path, server, "--limit", 6, "--llm-max-tokens", limit)
    assert set(labels.values()) == {""} and "raise --llm-max-tokens" in said
    with chat_server(right) as server:
        assert taught(tmp_path, server, "--limit", 6)[0].items() <= TRUTH.items()


def test_that_no_label_fits_is_an_answer(tmp_path):
    with chat_server(lambda *_: '{"label": null}') as server:
        for _ in range(2):
            assert "no label fits, and are left blank: 15" in taught(tmp_path, server)[1]
    assert len(server.requests) == len(TRUTH)


def test_extra_fields_reach_the_request_and_null_removes_one(tmp_path):
    extra = {"chat_template_kwargs": {"enable_thinking": False}, "max_tokens": None, "seed": 1}
    with chat_server(right) as server:
        taught(tmp_path, server, "--llm-extra", json.dumps(extra))
        assert {name: server.requests[0].get(name) for name in extra} == extra
        assert "max_tokens" not in server.requests[0]
        for wrong in "seed=1", "[1]", '{"stream": true}':
            with pytest.raises(SettingsError, match="--llm-extra"):
                taught(tmp_path, server, "--llm-extra", wrong)


@pytest.mark.parametrize(
    ("fault", "cause", "calls"),
    [
        (Raw(401, f"wrong key {KEY}"), "wrong key …; check OPENAI_API_KEY", 1),
        (Raw(404), "check --llm-model", 1),
        (Raw(307, headers=[("Location", "/elsewhere")]), "status 307", 1),
        (Raw(429, '{"error": {"code": "insufficient_quota"}}'), "quota", 3),
        (Raw(402, "Insufficient Balance"), "Insufficient Balance", 1),
        (Raw(429), "lower --llm-concurrency", 3),
        (Raw(500), "status 500", 10),
    ],
)
def test_a_run_that_cannot_go_on_stops_soon_and_keeps_its_replies(tmp_path, fault, cause, calls):
    with chat_server(lambda text, _: fault if len(server.texts) > 2 else right(text)) as server:
        with pytest.raises(Unavailable, match=cause):
            taught(tmp_path, server, "--llm-concurrency", 1)
        assert len(server.requests) == 2 + calls and not (tmp_path / "queue.csv").exists()
    with chat_server(right) as server:
        assert taught(tmp_path, server)[0] == TRUTH and len(server.requests) == len(TRUTH) - 2


def test_texts_that_always_fail_do_not_keep_a_resumed_run_from_its_end(tmp_path, monkeypatch):
    monkeypatch.setattr(teacher, "_MOST_FAILURES_IN_A_ROW", 3)
    order = [row.text for row in label(tmp_path, TRUTH)[0]]
    failing = dict.fromkeys(order[:8:2], Raw(500))
    stopping = failing | {order[10]: Raw(401)}
    with (
        chat_server(lambda text, _: stopping.get(text) or right(text)) as server,
        pytest.raises(Unavailable),
    ):
        taught(tmp_path, server, "--llm-concurrency", 1)
    with chat_server(lambda text, _: failing.get(text) or right(text)) as server:
        labels, _ = taught(tmp_path, server, "--llm-concurrency", 1)
    assert labels == TRUTH | dict.fromkeys(failing, "")


def test_several_labels_reach_the_queue(tmp_path):
    with chat_server(lambda *_: '{"labels": ["sport", "food"]}') as server:
        assert set(taught(tmp_path, server, "--multi-label")[0].values()) == {"sport,food"}


def test_kept_replies_outlast_a_cut_line_and_belong_to_their_model_and_labels(tmp_path):
    path, prompt = tmp_path / "replies.jsonl", Prompt(CATEGORIES, False)
    Replies(path, "m", prompt, 64).keep("米饭", ("food",))
    path.write_text(path.read_text() + '\n{"form')
    Replies(path, "m", prompt, 64).keep("足球", None)
    again = Replies(path, "m", prompt, 2048)
    assert again.get("米饭") == ("food",) and "足球" in again
    assert "米饭" not in Replies(path, "n", prompt, 64)
    assert "米饭" not in Replies(path, "m", Prompt(CATEGORIES, True), 64)
    path.write_text('{"format_version":3}')
    with pytest.raises(DataError, match="later release"):
        Replies(path, "m", prompt, 64)


@pytest.mark.parametrize(
    ("name", "flags", "asked"),
    [
        ("v1.jsonl", [], ["你好"]),
        ("v1-max-tokens-64.jsonl", ["--llm-max-tokens", 64], ["你好"]),
        ("v2.jsonl", [], []),
    ],
)
def test_stored_labels_are_used_and_blanks_of_version_1_are_asked_again(
    tmp_path, name, flags, asked
):
    shutil.copy(STORED / name, tmp_path / "queue.replies.jsonl")
    with chat_server(lambda *_: '{"label": null}') as server:
        flags = "--llm", server.url, "--llm-model", "m", *flags
        rows, _ = label(tmp_path, ["米饭", "足球", "你好"], *flags)
    labels = {row.text: row.teacher_labels for row in rows}
    assert labels == {"米饭": ("food",), "足球": ("sport",), "你好": None} and server.texts == asked


@pytest.mark.parametrize("ending", ["csv", "xlsx", "json"])
def test_a_teachers_labels_that_a_new_queue_lacks_are_kept_beside_it(tmp_path, ending):
    out = tmp_path / f"queue.{ending}"
    with chat_server(right) as server:
        for _ in range(2):
            assert "earlier" not in taught(tmp_path, server, out=out.name)[1].split()
    before = out.read_bytes()
    assert f"queue.earlier-1.{ending}" in label(tmp_path, TRUTH, out=out.name)[1]
    label(tmp_path, TRUTH, "--seed", 1, out=out.name)
    [copy] = tmp_path.glob("queue.earlier-*")
    assert copy.read_bytes() == before and copy.stat().st_mode == out.stat().st_mode


def test_a_column_of_notes_is_kept_beside_the_new_queue(tmp_path):
    for number, note in enumerate(["先问客服", "再看看"], 1):
        content = f"text,label,teacher_label,split,备注\n米饭,,,dev,{note}\n"
        (tmp_path / "queue.csv").write_text(content, encoding="utf-8")
        label(tmp_path, TRUTH)
        assert (tmp_path / f"queue.earlier-{number}.csv").read_text("utf-8") == content


def start_label(folder, server, **options):
    files = "logs.txt", "--labels", "labels.txt", "--out", "queue.xlsx"
    flags = "--llm", server.url, "--llm-model", "m", "--llm-concurrency", "1"
    command = sys.executable, "-m", "glyphgate", "label", *files, *flags
    return subprocess.Popen(command, cwd=folder, stderr=subprocess.PIPE, text=True, **options)


@pytest.mark.long
def test_a_kill_or_a_full_disk_spares_the_earlier_queue_and_the_replies_so_far(tmp_path):
    label(tmp_path, TRUTH, out="queue.xlsx")
    before = (tmp_path / "queue.xlsx").read_bytes()

    def answer(text, request):
        if len(server.requests) == 4:
            process.kill()
            process.wait()
        return right(text)

    with chat_server(answer) as server:
        with start_label(tmp_path, server) as process:
            assert process.wait(120) < 0
        for room, full in (600, "queue.replies.jsonl"), (3000, "queue.xlsx"):
            limit = partial(resource.setrlimit, resource.RLIMIT_FSIZE, (room, room))
            with start_label(tmp_path, server, preexec_fn=limit) as process:
                said = process.communicate(timeout=120)[1]
            assert f"{full}: cannot be written" in said
            assert process.returncode and (tmp_path / "queue.xlsx").read_bytes() == before
        assert taught(tmp_path, server, out="queue.xlsx")[0] == TRUTH
    assert len(server.requests) == len(TRUTH) + 2 and not list(tmp_path.glob(".*.part"))
