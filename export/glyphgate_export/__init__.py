"""Train the encoder and turn it into a bundle. Needs the `export` extra."""

from typing import TYPE_CHECKING, Any

if TYPE_CHECKING:
    from glyphgate_export.fitting.api import Fitted, fit

__all__ = ["Fitted", "fit"]


def __getattr__(name: str) -> Any:
    # Every command imports this package, and most must start without the extra.
    if name not in __all__:
        raise AttributeError(f"module {__name__!r} has no attribute {name!r}")
    from glyphgate_export.fitting import api

    return getattr(api, name)
