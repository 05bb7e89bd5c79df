"""Reads a receipt and the true labels against the models that are loaded."""

from collections.abc import Sequence

from glyphgate.errors import InvalidInput, UnknownModel
from glyphgate.review.receipt import Receipt, checksum, set_checksum
from glyphgate.server.audit import OTHER_VERSION, Report
from glyphgate.server.models.registry import Models


def read_feedback(models: Models, text: str, labels: Sequence[str]) -> Report:
    receipt = Receipt.read(text)
    name = next((name for name in models.slots if name and checksum(name) == receipt.model), None)
    if name is None:
        raise UnknownModel("the receipt is from a model that this server does not have")
    versions = [pipeline.model for pipeline in models.find(name).answering]
    own = next((one for one in versions if checksum(one.bundle.version) == receipt.version), None)
    model, known = own or versions[0], {label for one in versions for label in one.labels}
    is_right = set_checksum(labels) == receipt.labels
    # An earlier version may rightly have given a label that the loaded ones lack.
    if not (is_right or known.issuperset(labels)):
        raise InvalidInput(f"a label is not one of the model's: {', '.join(model.labels)[:1000]}")
    if len(set(labels)) != 1 and not model.task.multi_label:
        raise InvalidInput("this model gives a text exactly one label, so send exactly one")
    return Report(
        serial=receipt.serial,
        model=model.name,
        version=own.bundle.version if own else OTHER_VERSION,
        label=next((label for label in known if checksum(label) == receipt.label), ""),
        audit=receipt.audit,
        right=is_right,
    )
