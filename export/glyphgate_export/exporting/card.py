"""The model card: what the bundle is, and what was measured when it was made."""

import html
import re
from collections.abc import Sequence

from glyphgate.bundle.manifest import Manifest
from glyphgate.gate.parameters import GateParameters
from glyphgate.report.levels import LevelScore
from glyphgate_export.calibration.fit import GateFit
from glyphgate_export.calibration.promise import Targets, percent
from glyphgate_export.exporting.exits import ExitPlan
from glyphgate_export.exporting.gating import ExpertReport
from glyphgate_export.exporting.model_files import CheckedModel

CARD_FILE = "MODEL_CARD.md"
_USUAL_TARGETS = (0.01, 0.03, 0.05, 0.1, 0.15, 0.2, 0.3)


def model_card(
    manifest: Manifest, model: CheckedModel, accuracies: dict[str, float], tables: Sequence[str]
) -> str:
    training, exits = manifest.training, model.exits
    lines = [
        f"# {_literal(manifest.name)}",
        "",
        f"Classifies text as {'any number of ' * manifest.multi_label}"
        f"{', '.join(map(_literal, manifest.labels))}. "
        f"{_describe(manifest)} and reads windows of {manifest.windows.length} tokens.",
        "",
        *(
            [f"Of its {training['rows']:,} training rows, {count:,} are model-labelled.", ""]
            if (count := training.get("model_labelled_rows"))
            else []
        ),
        *(
            [f"It also learnt from {training['taught_rows']:,} model-labelled texts.", ""]
            if "taught_rows" in training
            else []
        ),
        *_row_format(manifest),
        *([training["notes"].strip(), ""] if training.get("notes") else []),
        "## The gate's promise",
        "",
        _literal(manifest.gate.promise),
        "",
        *(f"{table}\n" for table in tables),
        "## On the dev data",
        "",
        "| Pipeline | Accuracy of the model alone |",
        "|---|---|",
        *(f"| {name} | {accuracy:.2%} |" for name, accuracy in accuracies.items()),
        "",
        *(_exits(exits, training.get("dev_accuracy", {})) if exits else []),
        f"## Agreement with {model.reference}",
        "",
        "On dev and synthetic windows. A difference is that of a probability or of any attention "
        "score. The fp16 graph ran on the CPU, which computes most of it in fp32.",
        "",
        "| Graph | Windows | Same label | Mean difference | Largest |",
        "|---|---|---|---|---|",
        *(
            f"| `{row.graph}` | {row.windows} | {row.same_labels:.2%} | {row.mean_difference:.1e} "
            f"| {row.largest_difference:.1e} |"
            for row in model.parities
        ),
    ]
    return "\n".join(lines) + "\n"


def rung_table(gate: GateParameters) -> str:
    """Where the dev rows are accepted."""
    settled = gate.expected.settled if gate.expected else {}
    rows = [
        [
            name.capitalize(),
            "closed" if rung.threshold > 1 else f"{rung.threshold:.3f}",
            f"{settled.get(name, 0):.0%}",
        ]
        for name, rung in gate.rungs.items()
    ]
    return _table(["Rung", "Threshold", "Dev rows accepted there"], rows)


def target_table(fit: GateFit, targets: Targets) -> str:
    """What other targets would accept."""
    rows = []
    for target in sorted({*_USUAL_TARGETS, targets.overall}):
        pledges = fit.pledges(Targets(target))
        share = f"{fit.accepted(pledges):.0%}" if pledges[""].keeps_target else "not supported"
        rows.append([percent(target), share])
        if share == "100%" and target >= targets.overall:
            break
    return _table(["Target error", "Dev rows accepted"], rows)


def level_table(scores: Sequence[LevelScore]) -> str:
    """What the dev rows' answers and branches settle."""
    rows = [
        [str(one.level), *(f"{own.value:.1%}" if own else "" for own in (one.settled, one.error))]
        for one in scores
    ]
    return _table(["Level", "Dev rows settled", "Wrong among those"], rows)


def expert_table(report: ExpertReport) -> str:
    rows = [
        [
            f"{one.share:.0%}{' (chosen)' * (one == report.taken)}",
            f"{one.accuracy:.1%}",
            f"{one.review:.0%}",
            f"{1 + one.share * report.cost:.0f}×" if report.cost else "",
        ]
        for one in report.choices
    ]
    return _table(["Sent to the expert", "Accuracy", "For review", "CPU time"], rows)


def _table(header: list[str], rows: list[list[str]]) -> str:
    """Markdown that lines up in a terminal too."""
    widths = [max(map(len, column)) for column in zip(header, *rows, strict=True)]
    lines = [header, ["-" * width for width in widths], *rows]
    return "\n".join(f"| {' | '.join(map(str.ljust, line, widths))} |" for line in lines)


def _describe(manifest: Manifest) -> str:
    if not (model := manifest.pretrained):
        return (
            f"A character encoder of {manifest.blocks} blocks, {manifest.encoder['width']} wide, "
            f"that knows {len(manifest.vocabulary):,} characters"
        )
    start = manifest.training.get("from")
    how = (
        "with a kernel head on the frozen" if manifest.training.get("frozen") else "fine-tuned from"
    )
    return (
        f"A pretrained {_literal(model.architecture)} model of {manifest.blocks} layers"
        f"{f', {how} {_literal(start)},' if start else ''} "
        f"that knows {model.vocabulary_size:,} tokens"
    )


def _row_format(manifest: Manifest) -> list[str]:
    lines = []
    if manifest.fields:
        columns = ", ".join(map(_literal, manifest.fields))
        lines += [
            f"Send the columns {columns} as one text, in that order, with a line break between.",
            "",
        ]
    if manifest.level_separator:
        lines += [f"A label's levels are parted by {_literal(manifest.level_separator)}.", ""]
    return lines


def _exits(exits: ExitPlan, in_training: dict[str, float]) -> list[str]:
    return [
        f"Early exit keeps {exits.agreement:.2%} of the final labels of full depth.",
        "",
        "| After block | Top probability to leave | Windows that leave | Accuracy in PyTorch |",
        "|---|---|---|---|",
        *(
            f"| {block} | {'closed' if threshold > 1 else threshold} | {exits.shares[block]:.1%} | "
            + (f"{in_training[str(block)]:.2%} |" if str(block) in in_training else "unknown |")
            for block, threshold in exits.thresholds.items()
        ),
        "",
    ]


def _literal(text: str) -> str:
    """Markdown that shows `text` as it is."""
    return html.escape(re.sub(r"([\\`*_\[\]|])", r"\\\1", " ".join(text.split())), quote=False)
