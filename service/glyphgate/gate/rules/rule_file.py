"""`rules.yaml`: reads it, and refuses a bad one with the file, the rule and the cause."""

from collections.abc import Callable, Sequence
from dataclasses import dataclass, field
from pathlib import Path

from pydantic import ValidationError

from glyphgate.errors import RuleError, describe_invalid
from glyphgate.gate.editable import label_problem, quoted
from glyphgate.gate.rules.idle_keys import idle_keys
from glyphgate.gate.rules.pattern_syntax import hints, with_ascii_words
from glyphgate.gate.rules.rule import Rule
from glyphgate.gate.rules.rule_yaml import load_yaml
from glyphgate.gate.rules.word_list import read_word_list

NO_RULES = 'for no rules, write "rules: []"'
_FIRST_KEYS = ("id", "label", "any", "all", "regex", "unless", "homophones", "priority", "always")
_SECOND_KEYS = (*_FIRST_KEYS, "any_file", "except", "gaps", "whole_words", "review")
_THIRD_KEYS = (*_SECOND_KEYS, "repeats", "near_sounds", "pinyin")
_KEYS = {1: _FIRST_KEYS, 2: _SECOND_KEYS, 3: _THIRD_KEYS, 4: (*_THIRD_KEYS, "numerals")}
FORMAT_VERSION = max(_KEYS)
_FIRST_MEANING = {"simplified": False, "whole_words": False}
_ASCII_WORD = r'\w and \W know only ASCII; for Chinese, write \p{Han} or set "version: 2"'


@dataclass
class RuleFile:
    files: list[Path]
    """The file itself, and then its word lists."""
    rules: list[Rule] = field(default_factory=list)
    warnings: list[str] = field(default_factory=list)
    """What loads, but is unlikely to do what was meant."""
    is_bare: bool = False
    """It ends after `rules:`, as a file that was cut short may."""


def read_rules(path: Path, labels: Sequence[str]) -> RuleFile:
    found, ids = RuleFile([path]), set()
    version, entries = _read_entries(path, found)
    for number, fields in enumerate(entries, 1):
        name = fields.get("id") if isinstance(fields, dict) else None
        place = f"{path}: rule {quoted(name) if name and isinstance(name, str) else number}"
        try:
            problems: list[str] = []
            rule = _with_lists(parse_rule(fields, version, labels, problems.append), found)
        except ValidationError as error:
            raise RuleError(f"{place}: {describe_invalid(error)}") from error
        except (ValueError, RuleError) as error:
            raise RuleError(f"{place}: {error}") from error
        if rule.id in ids:
            raise RuleError(f"{place}: an earlier rule has the same id; rename one")
        ids.add(rule.id)
        found.rules.append(rule)
        found.warnings += [f"{place}: {one}" for one in (*problems, *idle_keys(rule, version))]
    return found


def parse_rule(
    fields: object, version: int, labels: Sequence[str], warn: Callable[[str], None]
) -> Rule:
    if not isinstance(fields, dict):
        raise ValueError('expected lines such as "id: refund", with an ASCII colon and a space')
    for key in fields:
        if key not in _KEYS[FORMAT_VERSION]:
            raise ValueError(f"{quoted(key)} is not one of {', '.join(_KEYS[version])}")
        if key not in _KEYS[version]:
            line = f"version: {min(number for number in _KEYS if key in _KEYS[number])}"
            raise ValueError(f'{quoted(key)} needs the line "{line}" at the top of the file')
    rule = Rule.model_validate(fields | _FIRST_MEANING if version == 1 else fields)
    if rule.label not in labels:
        raise ValueError(label_problem(rule.label, labels))
    for pattern in rule.regex:
        is_ascii = version == 1 and with_ascii_words(pattern) != pattern
        for hint in (*hints(pattern), *[_ASCII_WORD] * is_ascii):
            warn(f"in {quoted(pattern)}, {hint}")
    if version == 1:
        return rule.model_copy(update={"regex": list(map(with_ascii_words, rule.regex))})
    return rule


def _with_lists(rule: Rule, found: RuleFile) -> Rule:
    listed = []
    for name in rule.any_file:
        path = found.files[0].parent / name
        listed += read_word_list(path, found.warnings.append)
        if path not in found.files:
            found.files.append(path)
    return rule.model_copy(update={"listed": listed}) if listed else rule


def _read_entries(path: Path, found: RuleFile) -> tuple[int, list[object]]:
    document, pasted_lists = load_yaml(path)
    # An empty file is refused, since a reload may catch an editor half way through saving.
    if not isinstance(document, dict) or "rules" not in document:
        raise RuleError(f'{path}: expected a list under "rules:"; {NO_RULES}')
    if (version := document.pop("version", "1")) not in map(str, _KEYS):
        raise RuleError(
            f'{path}: "version" must be a number from 1 to {FORMAT_VERSION}; for a later version, '
            "upgrade glyphgate"
        )
    if pasted_lists and version != "1":
        raise RuleError(f"{path}: {pasted_lists[0]}")
    found.warnings += [f"{path}: {problem}" for problem in pasted_lists]
    entries = document.pop("rules")
    if document:
        raise RuleError(f"{path}: {quoted(next(iter(document)))} is not one of version, rules")
    if entries == "":
        found.is_bare = True
        found.warnings.append(f'{path}: ends after "rules:", so no rule is in force; {NO_RULES}')
    if entries and not isinstance(entries, list):
        raise RuleError(f'{path}: "rules" must be a list; start each rule with "- "')
    return int(version), entries or []
