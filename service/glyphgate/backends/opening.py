"""Opens the fastest backend that passes its self-test on a device."""

import logging
from collections.abc import Callable

from glyphgate.backends.backend import Backend
from glyphgate.backends.onnx_backend import OnnxBackend
from glyphgate.backends.packed_backend import PackedBackend
from glyphgate.backends.selftest import self_test
from glyphgate.bundle.loading import Bundle
from glyphgate.errors import DeviceError
from glyphgate.settings import Settings

log = logging.getLogger(__name__)

NO_PACKED_GRAPH = "the bundle has no packed graph; `glyphgate export` adds one, or says why not"


class FallbackFailed(DeviceError):
    """The padded graph failed after the packed one. That may be the packed one's doing, since after
    a memory fault in a kernel CUDA refuses all work until the process ends."""


def open_backend(
    bundle: Bundle, device: str, settings: Settings, warm_up: Callable[[Backend, Bundle], None]
) -> Backend:
    """If the packed graph fails in any way before `warm_up` has ended, the padded one serves."""

    def checked(backend: Backend) -> Backend:
        self_test(backend, bundle, device)
        warm_up(backend, bundle)
        return backend

    if device != "cuda" or not settings.packed:
        return checked(OnnxBackend.open(bundle, device, settings))
    cause = NO_PACKED_GRAPH
    if bundle.manifest.packed:
        try:
            return checked(PackedBackend(bundle, device, settings))
        except Exception as error:
            cause = " ".join(str(error).split())[:600] or type(error).__name__
    log.warning("the padded graph serves", extra={"bundle": str(bundle.folder), "cause": cause})
    try:
        return checked(OnnxBackend.open(bundle, device, settings))
    except DeviceError as error:
        if not bundle.manifest.packed:
            raise
        raise FallbackFailed(
            f"{error}; the packed graph failed first, so try --no-packed"
        ) from error
