"""An ablation as a terminal table and as a page."""

from pathlib import Path

from rich import box
from rich.table import Table
from rich.text import Text

from glyphgate.report.page import write_page
from glyphgate_export.analysis.ablation import Ablation

# The loss that gets the strongest colour is at least this, so that noise stays pale.
SMALLEST_SCALE = 0.01


def ablation_table(ablation: Ablation) -> Table:
    table = Table(
        title=f"Accuracy is {ablation.accuracy:.2%} on {ablation.rows:,} rows with every head on",
        caption="Points of accuracy lost without the head, above its mean entropy",
        box=box.SIMPLE_HEAD,
    )
    table.add_column()
    for head in range(1, len(ablation.blocks[0]) + 1):
        table.add_column(f"head {head}", justify="right")
    scale = _scale(ablation)
    for block, heads in enumerate(ablation.blocks, start=1):
        losses = (
            Text(f"{100 * head.accuracy_lost:.2f}", _shade(head.accuracy_lost / scale))
            for head in heads
        )
        table.add_row(f"block {block}", *losses)
        table.add_row("entropy", *(f"{head.entropy:.2f}" for head in heads), style="dim")
    return table


def write_ablation_page(path: Path, ablation: Ablation, model: str, data: str) -> None:
    context = {"ablation": ablation, "scale": _scale(ablation), "model": model, "data": data}
    write_page(path, "ablation.html", package=__package__, **context)


def _scale(ablation: Ablation) -> float:
    return max(SMALLEST_SCALE, *(abs(h.accuracy_lost) for heads in ablation.blocks for h in heads))


def _shade(strength: float) -> str:
    if strength < 0.25:
        return ""
    return "bold white on blue" if strength > 0.6 else "bold blue"
