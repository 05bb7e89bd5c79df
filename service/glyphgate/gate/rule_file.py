"""`rules.yaml`: reads it, and refuses a bad one with the file, the rule and the cause."""

from collections.abc import Hashable, Sequence
from pathlib import Path
from typing import Annotated, Any

import yaml
from pydantic import (
    AfterValidator,
    BaseModel,
    BeforeValidator,
    ConfigDict,
    Field,
    ValidationError,
    model_validator,
)

from glyphgate.errors import RuleError, describe_invalid
from glyphgate.gate.editable import MAX_PHRASE, label_problem, quoted, read_text
from glyphgate.gate.patterns import checked_pattern
from glyphgate.text.normalize import normalize

FORMAT_VERSION = 1


def _checked_phrase(phrase: str) -> str:
    phrase = normalize(phrase)
    if not phrase.strip() or len(phrase) > MAX_PHRASE:
        raise ValueError(f"a phrase has 1 to {MAX_PHRASE} visible characters")
    return phrase


_OneOrMany = BeforeValidator(lambda value: [value] if isinstance(value, str) else value)
_Phrases = Annotated[list[Annotated[str, AfterValidator(_checked_phrase)]], _OneOrMany]
_Patterns = Annotated[list[Annotated[str, AfterValidator(checked_pattern)]], _OneOrMany]


class Rule(BaseModel):
    """Matches where each of `any`, `all` and `regex` that it has holds, and no `unless` does."""

    model_config = ConfigDict(frozen=True, extra="forbid")

    id: str = Field(min_length=1, max_length=MAX_PHRASE)
    label: str
    any: _Phrases = []
    all: _Phrases = []
    regex: _Patterns = []
    unless: _Phrases = []
    homophones: bool = False
    priority: int = 0
    always: bool = False

    @model_validator(mode="after")
    def _can_match(self) -> "Rule":
        if not (self.any or self.all or self.regex):
            raise ValueError("it has nothing to match; give it any, all or regex")
        for veto in self.unless:
            for phrase in self.any + self.all:
                if veto in phrase:
                    raise ValueError(f"unless {quoted(veto)} rules out its own {quoted(phrase)}")
        return self


class _Loader(getattr(yaml, "CBaseLoader", yaml.BaseLoader)):  # type: ignore[misc]
    """Leaves every value as text, so `no`, `1` and `0012` are labels and phrases like any other."""

    def construct_mapping(self, node: yaml.MappingNode, deep: bool = False) -> dict[Hashable, Any]:
        seen = set()
        for key, _ in node.value:
            if str(key.value) in seen:
                raise _refusal(key, f"{quoted(str(key.value))} stands twice; is a dash missing?")
            seen.add(str(key.value))
        return dict(super().construct_mapping(node, deep))

    def construct_sequence(self, node: yaml.SequenceNode, deep: bool = False) -> list[Any]:
        for item in node.value if node.flow_style else ():
            if isinstance(item, yaml.ScalarNode) and not item.style and {*"，、"} & {*item.value}:
                advice = "part phrases with an ASCII comma, or put one phrase in quotes"
                raise _refusal(item, f"{quoted(item.value)} has a Chinese comma; {advice}")
        return list(super().construct_sequence(node, deep))


def _refusal(node: yaml.Node, problem: str) -> yaml.MarkedYAMLError:
    return yaml.MarkedYAMLError(problem=problem, problem_mark=node.start_mark)


def read_rules(path: Path, labels: Sequence[str]) -> list[Rule]:
    rules: dict[str, Rule] = {}
    for number, fields in enumerate(_read_entries(path), 1):
        name = fields.get("id") if isinstance(fields, dict) else None
        place = f"{path}: rule {quoted(name) if name and isinstance(name, str) else number}"
        try:
            rule = _rule(fields, labels)
        except ValidationError as error:
            raise RuleError(f"{place}: {describe_invalid(error)}") from error
        except ValueError as error:
            raise RuleError(f"{place}: {error}") from error
        if rules.setdefault(rule.id, rule) is not rule:
            raise RuleError(f"{place}: an earlier rule has the same id; rename one")
    return list(rules.values())


def _rule(fields: object, labels: Sequence[str]) -> Rule:
    if not isinstance(fields, dict):
        raise ValueError('expected lines such as "id: refund", with an ASCII colon and a space')
    for key in fields:
        if key not in Rule.model_fields:
            raise ValueError(f"{quoted(key)} is not one of {', '.join(Rule.model_fields)}")
    rule = Rule.model_validate(fields)
    if rule.label not in labels:
        raise ValueError(label_problem(rule.label, labels))
    return rule


def _read_entries(path: Path) -> list[object]:
    try:
        document = yaml.load(read_text(path), _Loader)
    except yaml.MarkedYAMLError as error:
        line = f"line {error.problem_mark.line + 1}: " if error.problem_mark else ""
        raise RuleError(f"{path}: {line}{error.problem} {error.context or ''}".strip()) from error
    except (yaml.YAMLError, RecursionError) as error:
        raise RuleError(f"{path}: not YAML: {str(error).splitlines()[0]}") from error
    # An empty file is refused, since a reload may catch an editor half way through saving.
    if not isinstance(document, dict) or "rules" not in document:
        raise RuleError(f'{path}: expected a list under "rules:"; for none, write "rules: []"')
    if (version := str(document.pop("version", FORMAT_VERSION))) != str(FORMAT_VERSION):
        raise RuleError(
            f"{path}: this release reads version {FORMAT_VERSION}, not {quoted(version)}; "
            "upgrade glyphgate"
        )
    entries = document.pop("rules") or []
    if document:
        raise RuleError(f"{path}: {quoted(next(iter(document)))} is not one of version, rules")
    if not isinstance(entries, list):
        raise RuleError(f'{path}: "rules" must be a list; start each rule with "- "')
    return entries
