"""Markup, formulas and escape codes, as a text and as a label, in every output."""

import csv
import json
import re
from html.parser import HTMLParser
from pathlib import Path

import pytest

PAYLOADS = [
    "<script>x()</script>",
    '"><img src=x>',
    "=1+1",
    "[red]a[/b]:smile:",
    "\x1b[2J\x9b\u202e",
]
SHOWN = [*PAYLOADS[:-1], r"\x1b[2J\x9b\u202e"]
_COLOUR = re.compile(r"\x1b\[[0-9;]*m|\x1b\[\?25[lh]|\x1b\[[12][AK]")  # what Rich itself sends


class Page(HTMLParser):
    def __init__(self, name):
        super().__init__()
        self.tags, self.text = set(), ""
        self.feed(Path(name).read_text(encoding="utf-8"))

    def handle_starttag(self, tag, attrs):
        self.tags.add(tag)

    def handle_data(self, data):
        self.text += data


@pytest.fixture(params=zip(PAYLOADS, SHOWN, strict=True), ids=range(len(PAYLOADS)))
def hostile(request, run, relabelled, monkeypatch):
    """The payload, as it should be shown, and flags for a model that answers it as its label."""
    payload, shown = request.param
    monkeypatch.setenv("FORCE_COLOR", "1")
    rule = {"id": "r", "label": payload, "any": ["好"], "always": True}
    Path("r.yaml").write_text(json.dumps({"rules": [rule]}))
    rows = [{"text": f"{payload}好", "label": label, payload: payload} for label in (payload, "b")]
    Path("a.json").write_text(json.dumps(rows))
    return payload, shown, ("--model", relabelled(payload, "b"), "--rules", "r.yaml")


def on_screen(output):
    text = _COLOUR.sub("", output)
    assert not re.search("[\x1b\x9b\u202e]", text)
    return text


def test_classify(run, hostile):
    payload, shown, flags = hostile
    assert on_screen(run("classify", f"{payload}好", *flags).out).count(shown) == 2
    result = run("classify", "--file", "a.json", "--out", "b.csv", "--json", *flags)
    assert json.loads(on_screen(result.out).splitlines()[0])["label"] == payload
    with Path("b.csv").open(encoding="utf-8-sig", newline="") as stream:
        header, row, _ = csv.reader(stream)
    cell = f"'{payload}" if payload == "=1+1" else payload
    assert (header[2], *row[:4]) == (cell, f"{cell}好", cell, cell, cell)


def test_evaluate_and_explain(run, hostile):
    payload, shown, flags = hostile
    for command in ("evaluate", "a.json"), ("explain", f"{payload}好"):
        screen = on_screen(run(*command, "--html", "a.html", *flags).out)
        page = Page("a.html")
        assert not page.tags & {"script", "img"}
        for output in screen, on_screen(page.text):
            assert f"{shown}好" in output
            assert output.count(shown) > output.count(f"{shown}好")


def test_an_error_that_quotes_a_label(run):
    Path("a.json").write_text(json.dumps([{"text": "好", "label": PAYLOADS[-1]}]))
    assert SHOWN[-1] in on_screen(run("evaluate", "a.json").err)
