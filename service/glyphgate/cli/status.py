"""`glyphgate status`"""

from collections.abc import Iterator, Mapping
from dataclasses import asdict
from datetime import datetime, timezone
from typing import TYPE_CHECKING, Annotated

from glyphgate.cli.model_options import AsJson
from glyphgate.cli.server_options import Access, calls_server, server_option
from glyphgate.errors import GlyphgateError
from glyphgate.text.display import visible

if TYPE_CHECKING:
    from glyphgate_client import Activity, Model, Standing

_Lines = Iterator[tuple[str, str]]
_UNCHECKED = ", if the unchecked ones are right"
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
    """Show each served model's promise, what its audits say of it, and the day's work."""
    from glyphgate.report.terminal import print_json

    with access.connect(server, timeout=30) as client:
        models = client.list_models()
    if as_json:
        print_json({"models": list(map(asdict, models))}, indent=2)
        return
    for model in models:
        if not (standing := model.standing):
            raise GlyphgateError(f"{server}: tells nothing of its audits; upgrade it")
        lines = (
            _promise(model, standing),
            _audits(standing, model.promised_error),
            _work(model.activity),
        )
        _print(f"{model.name} {model.version}", *lines, _rules(model, standing), _labels(model))
        if branches := model.branch_standing:
            title, bound = (
                f"{model.name} {model.version}, its branches",
                model.branch_promised_error,
            )
            words = f"At most {bound:.1%} of them are wrong" if bound else "None now, as above"
            _print(title, iter([("Promise", branches.breach or words)]), _audits(branches, bound))
        if canary := model.canary_standing:
            title = f"{model.name} {model.canary_version}, the canary"
            _print(title, iter([("Promise", canary.breach)]), _audits(canary))


def _print(title: str, *parts: _Lines) -> None:
    print(visible(title))
    for lines in parts:
        for name, words in lines:
            if words:
                print(f"  {name:10} {visible(words)}")


def _promise(model: "Model", standing: "Standing") -> _Lines:
    state = f"{model.gate}, with the threshold {model.threshold:.4f}"
    if model.threshold > 1:
        state = "closed, so it accepts nothing"
    if standing.raised_threshold:
        state += " until the ledger is read" if standing.unread else "; tightened by audits"
    yield "Promise", model.promise or "None, as only the calibrated gate makes one"
    yield "Gate", state if model.gate != "off" else "off"


def _audits(found: "Standing", promised: float | None = None) -> _Lines:
    if found.reopened_at:
        when = datetime.fromtimestamp(found.reopened_at, timezone.utc)
        yield "Reopened", f"{when:%Y-%m-%d %H:%M} UTC. Only audits from then on count"
    if not found.audits:
        yield "Audits", _NO_AUDITS.get(found.ledger, "Unknown")
    else:
        counts = f"{found.audits:,}, with {found.checked:,} checked and {found.wrong:,} wrong"
        repeats = f" (different texts among those: {found.wrong_texts:,})"
        yield "Audits", counts + repeats * (found.wrong_texts < found.wrong)
        interval = f"({found.error_low:.1%} to {found.error_high:.1%}, at 95%)"
        yield "Error", f"{found.error:.1%} {interval}{_UNCHECKED * (found.checked < found.audits)}"
    if found.too_few_checked:
        yield "Caution", "Too few audits are checked to tell whether the promise holds"
    if promised and found.error_low > promised:
        yield (
            "Caution",
            "The error is over the promise, but the test has not fired. If a few frequent texts "
            "are the cause, check their verdicts, and mend their answers with --corrections",
        )
    if found.ledger == "down":
        yield "Ledger", "Does not answer, so these figures may be old. The server's log says why"


def _work(day: "Activity | None") -> _Lines:
    if not day:
        return
    hours = day.seconds / 3600
    period = f"{hours:.1f} hours" if hours >= 1 else f"{hours * 60:.0f} min"
    yield "Texts", f"{day.texts:,} on this server in the last {period}"
    yield "Accepted", _shares(day.accepted, day.texts)
    yield "To review", _shares(day.review, day.texts)


def _shares(counts: Mapping[str, int], texts: int) -> str:
    parts = ", ".join(f"{name} {count / texts:.1%}" for name, count in counts.items())
    return parts and f"{sum(counts.values()) / texts:.1%}: {parts}"


def _rules(model: "Model", standing: "Standing") -> _Lines:
    day, audited = model.activity, {rule.rule_id: rule for rule in standing.rules}
    for name in dict.fromkeys([*(day.rules if day else ()), *audited]):
        words = []
        if day and day.texts:
            words.append(f"settled {day.rules.get(name, 0) / day.texts:.1%} of the texts")
        if (rule := audited.get(name)) and rule.checked:
            words.append(
                f"error {rule.wrong / rule.audits:.1%}, with {rule.wrong:,} of {rule.audits:,} "
                f"audits wrong{_UNCHECKED * (rule.checked < rule.audits)}"
            )
        else:
            words.append("no audit of it is checked")
        yield "Rule", f"{name}: {'; '.join(words)}"


def _labels(model: "Model") -> _Lines:
    yield "New labels", ", ".join(f"{name} ({count:,})" for name, count in model.new_labels.items())
