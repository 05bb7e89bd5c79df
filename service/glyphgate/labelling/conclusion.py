"""The label that a chat model's reply concludes with, apart from those that it weighs or quotes."""

import json
import re
from collections import Counter
from collections.abc import Iterator
from typing import NamedTuple

from glyphgate.files.spelling import respellings
from glyphgate.files.table import cell_text
from glyphgate.labelling.prompt import MOST_CHARACTERS, Labels, Prompt

_LONGEST_ANSWER = 12_000
_OPENING = re.compile(r'\{\s*"')
_LEAD_IN = re.compile(r"(?i)^\W*(final answer|answer|labels?|答案|标签|类别|分类)\W*[:：]")
_FENCE = re.compile(r"```[a-z]*|</?answer>|<\|[a-z_]+\|>")
_WRAPPING = " \t\r\n\"'`*“”‘’「」【】。."
_PROSE = re.compile(r"\w")
_DENIAL = re.compile(r"(?i)(不是|而非|并非|不属于|不选|排除|\bnot|n't|rather than|instead of)\W*$")
_THOUGHT = re.compile(
    r"(?i)[<\[◁](/?)(?:\w+:)?(?:think(?:ing)?|thoughts?|reasoning|analysis|reflection|scratchpad"
    r"|思考)[>\]▷]"
)
_EXPLANATION = re.compile(r"(?i)<(reasoning|analysis)>[^<]*</\1>")
_TEXT_HEADING = re.compile(
    r"(?im)(?:^|(?<=[}.。]))[^\w\n\"]*(?:(?:next|another|new|example) |下一[条个段]|另一[条个段])?"
    r"(?:text|input|example|user|文本|原文|输入|示例)[ \d*]*[:：]\s*(.*)"
)
_WRAPPERS = ("result", "answer", "final_answer", "output", "response", "classification", "data")
# The heading of labels that were passed over, or any other key in JSON that does not parse.
_ASIDE = re.compile(
    r"(?i)(alternatives?|runners?.up|rejected|备选|候选|其次)\W*$"
    rf'|"(?!(?:{"|".join(_WRAPPERS)})")\w+"\s*:[\s\[]*$'
)


class NoConclusion(Exception):
    """The reply settles on none of the labels, nor says that none fits."""


class _Object(NamedTuple):
    start: int
    end: int
    said: object
    about: str
    """The text that it says it labels, if any."""


def conclusion(reply: str, text: str, prompt: Prompt, is_reasoning: bool = False) -> Labels:
    """`text` is what was classified. Reasoning counts only by what it ends with."""
    reply, text = map(_with_usual_tags, (reply, text[:MOST_CHARACTERS]))
    if "think>" in text:
        reply = reply.replace(text, "")
    answer = reply.rpartition("</think>")[2].partition("<think>")[0][-_LONGEST_ANSWER:]
    answer = _FENCE.sub("", answer).strip()
    # A reply that is an answer and nothing else quotes nothing, unless the text forged its start.
    is_whole = "think>" not in text or "think>" not in reply
    quoted = [one.said for one in _objects(text.replace('\\"', '"'), nested=True)]
    objects = list(_objects(answer))
    if any(_is_invented(one.about, text) for one in objects):
        raise NoConclusion
    if is_whole and len(objects) == 1 and _opens(answer, objects[0]) and _ends(answer, objects[0]):
        return _labels(objects[0].said, prompt)
    if own := [one for one in objects if one.said not in quoted]:
        first, last = own[0], own[-1]
        opens = _opens(answer, first) and not is_reasoning
        if opens and all(one.said == first.said for one in own):
            return _labels(first.said, prompt)
        # Labels that follow one another with no word between them are a list of candidates.
        is_listed = any(
            one.said != last.said and not _PROSE.search(answer, one.end, last.start) for one in own
        )
        before = answer[: last.start]
        if opens or not _ends(answer, last) or is_listed or _denies(before):
            raise NoConclusion
        return _unrivalled(_labels(last.said, prompt), before, text, quoted, prompt)
    lines = answer.splitlines()
    if len(lines) > 1 or not is_whole:
        lines = [line for line in lines if not _quotes(line, text, quoted)]
    if not lines:
        raise NoConclusion
    line, above = lines[-1].strip(), "".join(lines[-2:-1]).strip(_WRAPPING)
    bare = line if line in prompt.labels else _LEAD_IN.sub("", line).strip(_WRAPPING)
    if not _LEAD_IN.match(line) and (_denies(above) or above in set(prompt.labels) - {bare}):
        raise NoConclusion
    return _unrivalled(_labels(bare, prompt), answer.rpartition(line)[0], text, quoted, prompt)


def _with_usual_tags(words: str) -> str:
    return _THOUGHT.sub(r"<\1think>", _EXPLANATION.sub("", words))


def _unrivalled(
    labels: Labels, before: str, text: str, quoted: list[object], prompt: Prompt
) -> Labels:
    """A last label may be a runner-up, or that of a text which the model went on to make up."""
    if _ASIDE.search(before[-80:]):
        raise NoConclusion
    if any(_is_invented(words, text) for words in _TEXT_HEADING.findall(before)):
        raise NoConclusion
    lines = [line for line in before.splitlines() if not _quotes(line, text, quoted)]
    for number, line in enumerate(lines):
        given = [
            one.said
            for one in _objects(line)
            if _ends(line, one) and not _denies(line[: one.start])
        ]
        if number == 0 or _LEAD_IN.match(line):
            given.append(_LEAD_IN.sub("", line).strip(_WRAPPING))
        if any(_is_rival(said, labels, prompt) for said in given):
            raise NoConclusion
    return labels


def _is_rival(said: object, labels: Labels, prompt: Prompt) -> bool:
    try:
        return _labels(said, prompt) != labels
    except NoConclusion:
        return False


def _is_invented(words: str, text: str) -> bool:
    """A quotation may be cut short, or have an answer after it."""
    start, own = ("".join(_PROSE.findall(one)) for one in (words.partition("{")[0], text))
    return start[:12] not in own and not (own and start.startswith(own))


def _objects(words: str, nested: bool = False) -> Iterator[_Object]:
    """The JSON objects that hold a label. Those inside one of them count only if `nested`."""
    decoder, end = json.JSONDecoder(strict=False), 0
    for opening in _OPENING.finditer(words):
        if opening.start() < end and not nested:
            continue
        try:
            fields, after = decoder.raw_decode(words, opening.start())
        except (ValueError, RecursionError):
            continue
        if re.search(r'"labels?"\s*:', words[opening.start() : after]):
            end = after
            yield _Object(opening.start(), end, *_said(fields))


def _said(fields: dict[str, object]) -> tuple[object, str]:
    """Where a label lies under any key but a wrapper's, the whole object is said: no label."""
    while not (given := [fields[key] for key in ("label", "labels") if key in fields]):
        inner = [one for one in map(fields.get, _WRAPPERS) if isinstance(one, dict)]
        if len(inner) != 1:
            return fields, ""
        fields = inner[0]
    return given[0], cell_text(fields.get("text"))


def _opens(answer: str, found: _Object) -> bool:
    return not _PROSE.search(_LEAD_IN.sub("", answer[: found.start]))


def _ends(answer: str, found: _Object) -> bool:
    return not _PROSE.search(answer, found.end)


def _denies(before: str) -> bool:
    return bool(_DENIAL.search(before[-40:]))


def _quotes(line: str, text: str, quoted: list[object]) -> bool:
    """Blank lines count too."""
    bare = line.strip(_WRAPPING + ">")
    is_in_text = any(bare == one.strip(_WRAPPING) for one in text.splitlines())
    is_lead_in_of_text = bool(_LEAD_IN.match(bare)) and bare in text
    return not bare or is_in_text or is_lead_in_of_text or bool(quoted and any(_objects(line)))


def _labels(said: object, prompt: Prompt) -> Labels:
    if said is None:
        return None
    names = [cell_text(one) for one in (said if isinstance(said, list) else [said])]
    spellings = respellings(Counter(names), prompt.labels)
    labels = tuple(dict.fromkeys(spellings.get(name, name) for name in names))
    if set(labels) <= set(prompt.labels) and (prompt.multi_label or len(labels) == 1):
        return labels
    raise NoConclusion
