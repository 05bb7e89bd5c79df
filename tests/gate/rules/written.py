from glyphgate.gate.rules.rule_file import parse_rule
from tests.gate.readings import LABELS


def rule(id="rule", label="negative", version=1, **fields):
    """A rule as a file of that version gives it."""
    return parse_rule({"id": id, "label": label, **fields}, version, LABELS, lambda warning: None)
