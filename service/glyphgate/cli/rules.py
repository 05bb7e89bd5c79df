"""`glyphgate rules`"""

from dataclasses import asdict
from itertools import compress
from pathlib import Path
from typing import Annotated, Any

import typer
from rich.console import Console
from rich.progress import track
from rich.table import Table
from rich.text import Text

from glyphgate.cli.file_options import reads_files
from glyphgate.cli.help import Command, Group
from glyphgate.cli.model_options import AsJson, Model
from glyphgate.files import FileOptions, Row, read_any
from glyphgate.report.terminal import print_json
from glyphgate.text.display import visible

_TEXTS_A_CALL = 64
_PHRASES_SHOWN = 40

Report = dict[str, Any]

rules = typer.Typer(cls=Group, no_args_is_help=True, help="Work with rule files.")


@rules.command(cls=Command)
@reads_files
def check(
    file: Annotated[Path, typer.Argument(metavar="RULES", help="The YAML rule file.")],
    data: Annotated[Path | None, typer.Option(help="Texts to try, with or without labels.")] = None,
    model: Model = None,
    as_json: AsJson = False,
    *,
    reading: FileOptions,
) -> None:
    """Check a rule file. With --data, show what each rule and key fires on, mends and breaks."""
    from glyphgate.bundle.loading import EXAMPLE_BUNDLE, read_manifest
    from glyphgate.gate.rules.counts import RuleCounts
    from glyphgate.gate.rules.rule_file import read_rules
    from glyphgate.gate.rules.rule_set import RuleSet

    manifest = read_manifest(model or EXAMPLE_BUNDLE)
    task, reading = manifest.task, reading.like(manifest)
    found = read_rules(file, task.labels)
    ruleset = RuleSet(found.rules)
    listed: list[Report] = [{"id": rule.id, "label": rule.label} for rule in ruleset.rules]
    report: Report = {"rules_version": ruleset.version, "warnings": found.warnings, "rules": listed}
    if data:
        rows, counts = read_any(data, reading, task.labels, task.multi_label), RuleCounts(ruleset)
        for row in rows:
            counts.add(row.text, row.labels)
        phrases = [
            {"rule": rule, "phrase": phrase, **asdict(count)}
            for (rule, phrase), count in counts.by_phrase.items()
        ]
        report |= {"rows": len(rows), "phrases": sorted(phrases, key=lambda one: -one["fires"])}
        for rule in listed:
            rule["fires"] = counts.by_rule[rule["id"]].fires
        is_labelled = rows[0].labels is not None
        report["keys"] = [
            {
                "rule": rule,
                "key": key,
                "adds": count.fires,
                "right": (count.right or 0) if is_labelled else None,
                "harmless": count.fires - (count.right or 0) if is_labelled else None,
                "examples": count.examples,
            }
            for (rule, key), count in counts.by_key.items()
        ]
        if is_labelled:
            for rule in listed:
                right = counts.by_rule[rule["id"]].right or 0
                rule |= {"right": right, "decides": 0, "mends": 0, "breaks": 0}
            _count_answers(report, file, data, rows, model)
    if as_json:
        print_json(report)
    else:
        _print_report(file, report)


def _count_answers(
    report: Report, file: Path, data: Path, rows: list[Row], model: Path | None
) -> None:
    """Adds the errors with and without the rules, what each changes, and the promise."""
    from glyphgate.classifier import Classifier
    from glyphgate.gate.rules.rule_set import RuleSet
    from glyphgate.settings import Settings

    console, by_id = Console(stderr=True), {rule["id"]: rule for rule in report["rules"]}
    starts = range(0, len(rows), _TEXTS_A_CALL)
    counts = ["errors", "accepted", "accepted_errors"]
    report |= {f"{count}_{side}_rules": 0 for count in counts for side in ("without", "with")}
    settings = Settings(rules=file)
    with Classifier.open(model, settings) as classifier:
        bare = Classifier(
            classifier.bundle, classifier.engine, settings, classifier.runner, RuleSet()
        )
        task = classifier.task
        truth = task.truth([row.labels or () for row in rows], lambda row: data)
        for at in track(starts, console=console, transient=True, disable=not console.is_terminal):
            part = slice(at, at + _TEXTS_A_CALL)
            texts = [row.text for row in rows[part]]
            without, found = bare.answer(texts), classifier.answer(texts)
            was_right = task.right(without.labels, truth[part]).tolist()
            is_right = task.right(found.labels, truth[part]).tolist()
            for side, own, right in ("without", without, was_right), ("with", found, is_right):
                accepted = list(compress(right, own.accepted))
                report[f"errors_{side}_rules"] += right.count(False)
                report[f"accepted_{side}_rules"] += len(accepted)
                report[f"accepted_errors_{side}_rules"] += accepted.count(False)
            for row, rule_id in found.rule_ids.items():
                by_id[rule_id]["decides"] += 1
                by_id[rule_id]["mends"] += is_right[row] > was_right[row]
                by_id[rule_id]["breaks"] += is_right[row] < was_right[row]
        stated = classifier.stated
        report |= {"promise": stated.promise, "promised_error": stated.promised_error}


def _print_report(file: Path, report: Report) -> None:
    for warning in report["warnings"]:
        print(f"warning: {warning}")
    if "rows" not in report:
        verdict = "loads, with warnings" if report["warnings"] else "is valid"
        print(f"{file} {verdict}. Rules: {len(report['rules']):,}. --data shows what they do.")
        return
    _print_table(report["rules"])
    phrases = report["phrases"]
    for table in report["keys"], phrases[:_PHRASES_SHOWN]:
        _print_table([one | {"examples": "".join(one["examples"][:1])} for one in table])
    if len(phrases) > _PHRASES_SHOWN:
        print(f"Phrases that fire: {len(phrases):,}. --json lists them all.")
    if "errors_with_rules" in report:
        print(
            f"Errors in {report['rows']:,} rows: {report['errors_without_rules']:,} with no "
            f"rules, {report['errors_with_rules']:,} with these."
        )
        without, with_these = (_accepted(report, side) for side in ("without", "with"))
        print(f"The gate accepts {without} with no rules, and {with_these} with these.")
        print(report["promise"])
    else:
        print(
            f"Texts: {report['rows']:,}, read without labels. To count what the rules mend and "
            "break, name a column of labels with --label-column."
        )


def _accepted(report: Report, side: str) -> str:
    accepted, errors = report[f"accepted_{side}_rules"], report[f"accepted_errors_{side}_rules"]
    return f"{accepted:,} answers ({errors / max(accepted, 1):.1%} wrong)"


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
