"""YAML as people type rules: every value stays text, and the usual slips are refused."""

import re
from collections.abc import Hashable
from pathlib import Path
from typing import Any, cast

import yaml

from glyphgate.errors import RuleError
from glyphgate.gate.editable import quoted, read_text

_PHRASE_FIELDS = ("any", "all", "unless")
_DEEPEST = 10
_SLIPS = (
    (r"^```", "is a Markdown fence; delete it"),
    (r"^ *\t", "is indented with a tab; use spaces"),
    (r"(^ *|[:-])[\u00a0\u3000]", "has a no-break or full-width space; use a plain one"),
    (r"^[ -]*[a-z]+：", "has a full-width colon; use a plain one and a space"),
)


class _Loader(getattr(yaml, "CBaseLoader", yaml.BaseLoader)):  # type: ignore[misc]
    """A base loader converts nothing, so `no`, `1` and `0012` are labels like any other."""

    def construct_mapping(self, node: yaml.MappingNode, deep: bool = False) -> dict[Hashable, Any]:
        mapping: dict[Hashable, Any] = super().construct_mapping(node, deep)
        seen = set()
        for key, value in node.value:
            if key.value in seen:
                raise _refusal(key, f"{quoted(key.value)} stands twice; is a dash missing?")
            seen.add(key.value)
            if key.value in _PHRASE_FIELDS:
                for phrase in value.value if isinstance(value, yaml.SequenceNode) else [value]:
                    _check_punctuation(phrase)
        return mapping


def load_yaml(path: Path) -> object:
    content = read_text(path)
    try:
        _check_depth(content)
        return yaml.load(content, _Loader)
    except yaml.MarkedYAMLError as error:
        line = f"line {error.problem_mark.line + 1}: " if error.problem_mark else ""
        problem = f"{error.problem} {error.context or ''}".strip()
        raise RuleError(f"{path}: {line}{problem}{_likely_cause(content)}") from error
    except yaml.YAMLError as error:
        raise RuleError(f"{path}: not YAML: {str(error).splitlines()[0]}") from error


def _likely_cause(content: str) -> str:
    """YAML's own message names neither a character that cannot be seen nor a pasted fence."""
    for pattern, cause in _SLIPS:
        if found := re.search(pattern, content, re.MULTILINE):
            line = content.count("\n", 0, found.start()) + 1
            return f"; line {line} {cause}"
    return ""


def _check_depth(content: str) -> None:
    """The C loader recurses with no limit, and would take the server down with it."""
    depth = 0
    for event in yaml.parse(content, _Loader):
        depth += isinstance(event, yaml.CollectionStartEvent)
        depth -= isinstance(event, yaml.CollectionEndEvent)
        if depth > _DEEPEST:
            raise _refusal(event, "lists are nested too deeply; is a bracket left open?")


def _check_punctuation(node: yaml.Node) -> None:
    """A Chinese keyboard gives marks that YAML takes as part of a phrase, which never matches."""
    if not isinstance(node, yaml.ScalarNode) or node.style:
        return
    if any(mark in node.value for mark in "，、“”‘’【】［］"):
        raise _refusal(
            node,
            f"{quoted(node.value)} has a Chinese comma, bracket or curly quotes; list phrases as "
            '[甲, 乙] with ASCII marks, or put one that holds such a mark in "straight quotes"',
        )


def _refusal(place: yaml.Node | yaml.Event, problem: str) -> yaml.MarkedYAMLError:
    return yaml.MarkedYAMLError(problem=problem, problem_mark=cast("yaml.Mark", place.start_mark))
