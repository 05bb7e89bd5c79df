"""Python clients for a glyphgate server. Needs only grpcio and protobuf."""

from importlib import import_module
from typing import TYPE_CHECKING

from glyphgate_client.results import (
    Activity,
    Evidence,
    Explanation,
    FeedbackResult,
    GateStep,
    Head,
    Influence,
    LabelProbability,
    LabelPromise,
    Model,
    Prediction,
    ReviewReason,
    RuleAudits,
    Source,
    Standing,
    Window,
)

if TYPE_CHECKING:
    from glyphgate_client.clients import AsyncClient, Client
    from glyphgate_client.connection import Tls
    from glyphgate_client.errors import (
        ClientError,
        DeadlineExceeded,
        InvalidInput,
        Overloaded,
        Unauthenticated,
        Unavailable,
        UnknownModel,
    )
else:

    def __getattr__(name: str) -> object:
        """The result types serve in-process use too, which should not load gRPC."""
        if name not in __all__:
            raise AttributeError(f"module {__name__!r} has no attribute {name!r}")
        module = {"AsyncClient": "clients", "Client": "clients", "Tls": "connection"}
        return getattr(import_module(f"{__name__}.{module.get(name, 'errors')}"), name)


__version__ = "0.4.0"
__all__ = [
    "Activity",
    "AsyncClient",
    "Client",
    "ClientError",
    "DeadlineExceeded",
    "Evidence",
    "Explanation",
    "FeedbackResult",
    "GateStep",
    "Head",
    "Influence",
    "InvalidInput",
    "LabelProbability",
    "LabelPromise",
    "Model",
    "Overloaded",
    "Prediction",
    "ReviewReason",
    "RuleAudits",
    "Source",
    "Standing",
    "Tls",
    "Unauthenticated",
    "Unavailable",
    "UnknownModel",
    "Window",
]
