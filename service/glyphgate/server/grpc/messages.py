"""The `glyphgate.v1` messages that are not made a batch at a time."""

from collections import Counter
from dataclasses import asdict

import grpc

from glyphgate.errors import GlyphgateError
from glyphgate.gate.scorers import LEXICON_RUNG
from glyphgate.prediction import Explanation
from glyphgate.review.standing import UNREAD, Audited, BranchesOf, Promises, Standings
from glyphgate.server.grpc.rpc import retry_after_ms
from glyphgate.server.models.registry import ServedModel
from glyphgate.server.telemetry.activity import Activity
from glyphgate_client.v1 import classifier_pb2 as pb

_NEW_LABELS = 20


def error_message(error: GlyphgateError) -> pb.Error:
    code = grpc.StatusCode[error.status].value[0]
    return pb.Error(code=code, message=str(error), retry_after_ms=retry_after_ms(error))


def explain_response(explanation: Explanation) -> pb.ExplainResponse:
    """The dataclass and the message have the same field names."""
    fields = asdict(explanation)
    fields["prediction"]["source"] = explanation.prediction.source.value
    fields["prediction"]["review_reason"] = explanation.prediction.review_reason.value
    fields["step"] = explanation.step.value
    return pb.ExplainResponse(**fields)


def describe_model(served: ServedModel, standings: Standings, day: Activity | None) -> pb.Model:
    model, is_calibrated = served.model, served.model.gate.mode == "calibrated"
    manifest, gate = model.bundle.manifest, model.stated
    standing, of_branches = _standing(model.bundle, model.promises, standings), None
    if gate.branch and is_calibrated:
        of_branches = _standing(BranchesOf(model.bundle), model.branch_promises, standings)
    if cause := UNREAD if standings.holds_back_all else standing.breach:
        gate = gate.without_promise(cause)
    elif of_branches and of_branches.breach:
        gate = gate.model_copy(
            update={"promise": f"{gate.promise} {of_branches.breach}", "branch": None}
        )
    canary = served.canary.model if served.canary else None
    new_labels = standings.new_labels.get(model.name, Counter()).most_common()
    return pb.Model(
        name=model.name,
        version=model.bundle.version,
        labels=model.labels,
        device=model.runner.device,
        aggregation=manifest.windows.aggregation,
        gate=model.gate.mode,
        threshold=max(model.gate.threshold, standing.raised_threshold),
        promise=gate.promise if is_calibrated else "",
        early_exit=model.runner.early_exit or model.lowest == LEXICON_RUNG,
        rule_count=len(model.rules),
        multi_label=manifest.multi_label,
        fields=manifest.fields,
        level_separator=manifest.level_separator,
        promised_error=gate.promised_error if is_calibrated else None,
        label_promises=[
            pb.LabelPromise(
                label=label,
                threshold=max(gate.rungs["model"].threshold_of(label), standing.raised_threshold),
                promised_error=own.promised_error,
            )
            for label, own in gate.by_label.items()
            if is_calibrated
        ],
        expert=model.expert is not None,
        canary_version=canary.bundle.version if canary else "",
        canary_share=served.canary_share,
        shadow_version=served.shadow.model.bundle.version if served.shadow else "",
        standing=standing,
        activity=_activity(model.name, day) if day else None,
        canary_standing=_standing(canary.bundle, canary.promises, standings) if canary else None,
        branch_promised_error=gate.branch.promised_error if gate.branch and is_calibrated else None,
        branch_standing=of_branches,
        new_labels=dict([pair for pair in new_labels if pair[0] not in model.labels][:_NEW_LABELS]),
    )


def _activity(name: str, day: Activity) -> pb.Activity:
    found = pb.Activity(seconds=day.seconds)
    for (model, field, key), texts in day.texts.items():
        if model == name:
            getattr(found, field)[key] = texts
    found.texts = sum(found.accepted.values()) + sum(found.review.values())
    return found


def _standing(bundle: Audited, promises: Promises, standings: Standings) -> pb.Standing:
    errors = standings.errors.get(bundle.fit_id, {})
    found = pb.Standing(
        ledger=standings.ledger,
        breach=standings.breach(bundle),
        raised_threshold=standings.raised_threshold(bundle),
        unread=standings.unread,
        reopened_at=standings.gate(bundle).reopened_at,
        rules=[
            pb.RuleAudits(
                rule_id=rule, audits=one.error.of, checked=one.checked, wrong=one.error.count
            )
            for rule, one in sorted(errors.items())
            if rule
        ],
    )
    if live := standings.error(bundle):
        error, found.wrong_texts = live.error, live.wrong_texts
        found.audits, found.checked, found.wrong = error.of, live.checked, error.count
        found.error, found.error_low, found.error_high = error.value, error.low, error.high
        if not found.breach and (promised := promises.get(None)):
            found.too_few_checked = live.is_inconclusive(promised)
    return found
