"""`glyphgate rules`"""

import json
from dataclasses import asdict
from pathlib import Path
from typing import TYPE_CHECKING, Annotated, Any

import typer
from rich.console import Console
from rich.progress import track
from rich.table import Table
from rich.text import Text

from glyphgate.cli.file_options import reads_files
from glyphgate.cli.help import Command, Group
from glyphgate.files import FileOptions, Row, read_any
from glyphgate.text.display import visible

if TYPE_CHECKING:
    from glyphgate.gate.rules.rule_tally import RuleTallies

_TEXTS_A_CALL = 64
_PHRASES_SHOWN = 40

Report = dict[str, Any]

rules = typer.Typer(cls=Group, no_args_is_help=True, help="Work with rule files.")


@rules.command(cls=Command)
@reads_files
def check(
    file: Annotated[Path, typer.Argument(metavar="RULES", help="The YAML rule file.")],
    data: Annotated[Path | None, typer.Option(help="Texts to try, with or without labels.")] = None,
    model: Annotated[
        Path | None, typer.Option(help="The bundle that they are for; by default the example.")
    ] = None,
    as_json: Annotated[bool, typer.Option("--json", help="Print JSON.")] = False,
    *,
    reading: FileOptions,
) -> None:
    """Check a rule file. With --data, show what each rule fires on, mends and breaks."""
    from glyphgate.bundle.loading import EXAMPLE_BUNDLE, read_manifest
    from glyphgate.gate.rules.firings import Firings
    from glyphgate.gate.rules.rule_file import read_rules
    from glyphgate.gate.rules.rule_set import RuleSet

    task = read_manifest(model or EXAMPLE_BUNDLE).task
    found = read_rules(file, task.labels)
    ruleset = RuleSet(found.rules)
    listed = [{"id": rule.id, "label": rule.label} for rule in ruleset.rules]
    report: Report = {"rules_version": ruleset.version, "warnings": found.warnings, "rules": listed}
    if data:
        examples, firings = read_any(data, reading, task.labels, task.multi_label), Firings(ruleset)
        for example in examples:
            firings.add(example.text, example.labels)
        counted = [rule | {"fires": firings.by_rule[rule["id"]]} for rule in listed]
        phrases = [asdict(tally) for tally in firings.phrases]
        report |= {"rows": len(examples), "rules": counted, "phrases": phrases}
        if examples[0].labels is not None:
            report |= _as_fields(_tally(file, data, examples, model))
    if as_json:
        print(json.dumps(report))
    else:
        _print_report(file, report)


def _tally(file: Path, data: Path, examples: list[Row], model: Path | None) -> "RuleTallies":
    from glyphgate.classifier import Classifier
    from glyphgate.gate.rules.rule_set import RuleSet
    from glyphgate.gate.rules.rule_tally import RuleTallies
    from glyphgate.settings import Settings

    console = Console(stderr=True)
    starts = range(0, len(examples), _TEXTS_A_CALL)
    with Classifier.open(model, Settings(rules=file)) as classifier:
        truth = classifier.task.truth([row.labels or () for row in examples], lambda row: data)
        bare = classifier.gate_with(RuleSet(), "calibrated")
        counted = RuleTallies(classifier.task, classifier.rules, classifier.gate, bare)
        for start in track(
            starts, console=console, transient=True, disable=not console.is_terminal
        ):
            rows = slice(start, start + _TEXTS_A_CALL)
            counted.add(
                classifier.read([row.text for row in examples[rows]]).checked(), truth[rows]
            )
    return counted


def _as_fields(counted: "RuleTallies") -> dict[str, object]:
    return {
        "rows": counted.rows,
        "errors_without_rules": counted.errors_without_rules,
        "errors_with_rules": counted.errors_with_rules,
        "rules": [asdict(tally) for tally in counted.tallies],
    }


def _print_report(file: Path, report: Report) -> None:
    for warning in report["warnings"]:
        print(f"warning: {warning}")
    if "rows" not in report:
        verdict = "loads, with warnings" if report["warnings"] else "is valid"
        print(f"{file} {verdict}. Rules: {len(report['rules']):,}. --data shows what they do.")
        return
    _print_table(report["rules"])
    phrases = report["phrases"]
    _print_table([one | {"examples": one["examples"][0]} for one in phrases[:_PHRASES_SHOWN]])
    if len(phrases) > _PHRASES_SHOWN:
        print(f"Phrases that fire: {len(phrases):,}. --json lists them all.")
    if "errors_with_rules" in report:
        print(
            f"Errors in {report['rows']:,} rows: {report['errors_without_rules']:,} with no "
            f"rules, {report['errors_with_rules']:,} with these."
        )
    else:
        print(
            f"Texts: {report['rows']:,}, read without labels. To count what the rules mend and "
            "break, name a column of labels with --label-column."
        )


def _print_table(rows: list[Report]) -> None:
    if not rows:
        return
    table = Table(box=None, pad_edge=False)
    columns = [name for name, cell in rows[0].items() if cell is not None]
    for name in columns:
        is_count = isinstance(rows[0][name], int)
        table.add_column(name, justify="right" if is_count else "left", overflow="fold")
    for row in rows:
        style = "red" if row.get("breaks", 0) > row.get("mends", 0) else None
        table.add_row(*(Text(visible(str(row[name]))) for name in columns), style=style)
    Console().print(table)
    print()
