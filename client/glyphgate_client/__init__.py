"""Python clients for a glyphgate server. Needs only grpcio and protobuf."""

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
