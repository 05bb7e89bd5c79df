"""`glyphgate status`"""

from dataclasses import asdict
from typing import TYPE_CHECKING, Annotated

from glyphgate.cli.model_options import AsJson
from glyphgate.cli.server_options import Access, calls_server, server_option
from glyphgate.text.display import visible

if TYPE_CHECKING:
    from glyphgate_client import Model, Standing

_NO_AUDITS = {
    "none": "None, as this server has no ledger. Serve with --audit-share",
    "up": "None yet",
    "down": "Unknown",
}


@calls_server
def status(
    server: Annotated[str, server_option("HOST:PORT of the server.")] = "127.0.0.1:50051",
    as_json: AsJson = False,
    *,
    access: Access,
) -> None:
    """Show each served model's promise, what its audits say of it, and the state of its gate."""
    from glyphgate.report.terminal import print_json

    with access.connect(server, timeout=30) as client:
        models = client.list_models()
    if as_json:
        print_json({"models": list(map(asdict, models))}, indent=2)
        return
    for model in models:
        _print(f"{model.name} {model.version}", _promise(model) | _audits(model.standing))
        if canary := model.canary_standing:
            title = f"{model.name} {model.canary_version}, the canary"
            _print(title, {"Promise": canary.breach} | _audits(canary))


def _print(title: str, lines: dict[str, str]) -> None:
    print(visible(title))
    for name, words in lines.items():
        if words:
            print(f"  {name:8} {visible(words)}")


def _promise(model: "Model") -> dict[str, str]:
    state = f"{model.gate}, with the threshold {model.threshold:.4f}"
    if model.threshold > 1:
        state = "closed, so it accepts nothing"
    if model.standing and model.standing.raised_threshold:
        state += "; tightened by audits"
    return {
        "Promise": model.promise or "None, as only the calibrated gate makes one",
        "Gate": state if model.gate != "off" else "off",
    }


def _audits(found: "Standing | None") -> dict[str, str]:
    if not found:
        return {"Audits": "Unknown, as this server is of an earlier release"}
    lines = {"Audits": _NO_AUDITS.get(found.ledger, "Unknown")}
    if found.audits:
        lines["Audits"] = (
            f"{found.audits:,}, with {found.checked:,} checked and {found.wrong:,} wrong"
        )
        lines["Error"] = (
            f"{found.error:.1%} ({found.error_low:.1%} to {found.error_high:.1%}, at 95%)"
            + ", if the unchecked ones are right" * (found.checked < found.audits)
        )
    if found.ledger == "down":
        lines["Ledger"] = "Does not answer, so these figures may be old. The server's log says why"
    return lines
