import os
from contextlib import ExitStack

import pytest
from hypothesis import settings

from glyphgate.classifier import Classifier
from glyphgate.settings import Settings
from tests.support.models import export_learnt, export_pair, export_untrained
from tests.support.serving import running_server

# The workers of pytest-xdist already fill the cores.
os.environ.setdefault("OMP_NUM_THREADS", "1")
settings.register_profile("seeded", derandomize=True, deadline=None, database=None)
settings.load_profile("seeded")


@pytest.fixture(scope="session", autouse=True)
def own_state_folder(tmp_path_factory):
    """So that no test opens the user's own ledger."""
    os.environ["XDG_STATE_HOME"] = str(tmp_path_factory.mktemp("state"))


@pytest.fixture(scope="session")
def classifier():
    """The example bundle, in process. It has no cache, so a text that comes twice runs twice."""
    with Classifier.open(settings=Settings(device="cpu", cache_size=0)) as opened:
        yield opened


@pytest.fixture(scope="session")
def server():
    """The example bundle in a server that tests share, so counters are only good as differences."""
    with running_server("--device", "cpu", "--http-port", 0) as running:
        yield running


@pytest.fixture
def serve():
    """Starts a server of the test's own, with the given flags."""
    with ExitStack() as stack:
        yield lambda *flags, **options: stack.enter_context(running_server(*flags, **options))


@pytest.fixture(scope="session")
def small_bundle(tmp_path_factory):
    """`topics`, with three labels: quick to copy, load and run. Copy it before changing it."""
    return export_untrained(tmp_path_factory.mktemp("bundles") / "topics")


@pytest.fixture(scope="session")
def learnt_bundle(tmp_path_factory):
    """`topics` too, but it has learnt them and makes a promise. Copy it before changing it."""
    return export_learnt(tmp_path_factory.mktemp("bundles") / "learnt")


@pytest.fixture(scope="session")
def pair_bundle(tmp_path_factory, learnt_bundle):
    return export_pair(tmp_path_factory.mktemp("bundles") / "pair", learnt_bundle)
