"""Errors that a user can act on. Each knows the gRPC status that it becomes."""

from pydantic import ValidationError


class GlyphgateError(Exception):
    """The message names the thing, the cause and the way out, and never quotes a caller's text."""

    status = "INTERNAL"


class InvalidInput(GlyphgateError):
    """A text or an option of a call cannot be used."""

    status = "INVALID_ARGUMENT"


class UnknownModel(GlyphgateError):
    status = "NOT_FOUND"


class Unauthenticated(GlyphgateError):
    status = "UNAUTHENTICATED"


class PermissionDenied(GlyphgateError):
    status = "PERMISSION_DENIED"


class Overloaded(GlyphgateError):
    """The queue is full. The same call is worth sending again after `retry_after` seconds."""

    status = "RESOURCE_EXHAUSTED"

    def __init__(self, message: str, retry_after: float) -> None:
        super().__init__(message)
        self.retry_after = retry_after

    def __reduce__(self) -> tuple[object, ...]:
        return type(self), (str(self), self.retry_after)


class Expired(GlyphgateError):
    """The call waited so long that it could not be answered before its deadline."""

    status = "DEADLINE_EXCEEDED"


class OutOfMemory(GlyphgateError):
    status = "RESOURCE_EXHAUSTED"


class Unavailable(GlyphgateError):
    """This replica cannot answer now; another may."""

    status = "UNAVAILABLE"


class InferenceFailed(GlyphgateError):
    """The device raised, or returned numbers that are not finite."""


class DeviceError(GlyphgateError):
    """The device that was asked for cannot run the model."""


class BundleError(GlyphgateError):
    """A bundle or checkpoint is missing, damaged or from a later release."""


class RuleError(GlyphgateError):
    """A rule file or lexicon cannot be used."""


class DataError(GlyphgateError):
    """A data file cannot be read, or cannot serve for the job."""


class SettingsError(GlyphgateError):
    """A flag or variable, or a file or port that it names, cannot be used."""


class TrainingError(GlyphgateError):
    pass


class ExportError(GlyphgateError):
    pass


def describe_invalid(error: ValidationError) -> str:
    """Pydantic's findings on one line."""
    findings = []
    for found in error.errors()[:3]:
        place = ".".join(str(part) for part in found["loc"])
        cause = found["msg"].removeprefix("Value error, ")
        findings.append(f"{place}: {cause}" if place else cause)
    return "; ".join(findings)
