"""YAML as people type rules: every value stays text, and the usual slips are refused."""

import re
from collections.abc import Hashable
from pathlib import Path
from typing import Any, cast

import yaml

from glyphgate.errors import RuleError
from glyphgate.gate.editable import quoted, read_text

_PHRASE_FIELDS = ("any", "all", "unless", "except")
_DEEPEST = 10
_SPACED = re.compile(r"[\u4e00-\u9fff]\s+[\u4e00-\u9fff]")
_SEPARATED = re.compile(r"[\u4e00-\u9fff][\s,;；|/]+[\u4e00-\u9fff]")
_SLIPS = (
    (r"^```", "is a Markdown fence; delete it"),
    (r"^ *\t", "is indented with a tab; use spaces"),
    (r"(^ *|[:-])[\u00a0\u3000]", "has a no-break or full-width space; use a plain one"),
    (r"^[ -]*[a-z]+：", "has a full-width colon; use a plain one and a space"),
)


class _Loader(getattr(yaml, "CBaseLoader", yaml.BaseLoader)):  # type: ignore[misc]
    """A base loader converts nothing, so `no`, `1` and `0012` are labels like any other."""

    def __init__(self, content: str) -> None:
        super().__init__(content)
        self.pasted_lists: list[str] = []

    def construct_scalar(self, node: yaml.ScalarNode) -> str:
        value: str = super().construct_scalar(node)
        return value.rstrip("\n") if node.style in ("|", ">") else value

    def construct_mapping(self, node: yaml.MappingNode, deep: bool = False) -> dict[Hashable, Any]:
        mapping: dict[Hashable, Any] = super().construct_mapping(node, deep)
        seen = set()
        for key, value in node.value:
            if key.value in seen:
                raise _refusal(key, f"{quoted(key.value)} stands twice; is a dash missing?")
            seen.add(key.value)
            are_phrases = key.value in _PHRASE_FIELDS
            if not are_phrases and key.value != "regex":
                continue
            for item in value.value if isinstance(value, yaml.SequenceNode) else [value]:
                if are_phrases:
                    _check_punctuation(item)
                if _looks_like_a_list(item, is_only_phrase=are_phrases and item is value):
                    self.pasted_lists.append(
                        f"line {item.start_mark.line + 1}: {quoted(' '.join(item.value.split()))} "
                        f"is read as one {'phrase' if are_phrases else 'pattern'}; for several, "
                        'start each line with "- " or write [甲, 乙]; for one, write ["甲 乙"]'
                    )
        return mapping


def load_yaml(path: Path) -> tuple[object, list[str]]:
    """The document, and a message for each list that YAML took for a single value."""
    content = read_text(path)
    try:
        _check_depth(content)
        loader = _Loader(content)
        return loader.get_single_data(), loader.pasted_lists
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


def _looks_like_a_list(node: yaml.Node, is_only_phrase: bool) -> bool:
    if not isinstance(node, yaml.ScalarNode):
        return False
    if node.style in ("'", '"'):
        return is_only_phrase and bool(_SPACED.search(node.value))
    if node.style:
        return "\n" in node.value.strip() or bool(_SPACED.search(node.value))
    is_wrapped = bool(node.end_mark.line > node.start_mark.line)
    return is_wrapped or (is_only_phrase and bool(_SEPARATED.search(node.value)))


def _refusal(place: yaml.Node | yaml.Event, problem: str) -> yaml.MarkedYAMLError:
    return yaml.MarkedYAMLError(problem=problem, problem_mark=cast("yaml.Mark", place.start_mark))
