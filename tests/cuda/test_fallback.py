"""When the packed path fails at start-up, the padded graph serves and the log says why."""

from importlib.util import find_spec

import pytest

from tests.cuda.programs import GLYPHGATE, fallbacks, python_on, run_on, server_on
from tests.cuda.standin import ILLEGAL_ADDRESS
from tests.support.serving import running_server

pytestmark = pytest.mark.tools
OUT_OF_RESOURCES = 701


def served(card, *flags):
    """The causes in the log, and how often the kernel ran for one call."""
    with server_on(card, *flags) as server:
        before = card.lstm_launches
        assert server.classify("房间很干净").label
        return fallbacks(server), card.lstm_launches - before


def test_a_call_takes_one_launch_unless_the_packed_graph_is_turned_off(new_card):
    assert served(new_card()) == ([], 1)
    assert served(new_card(), "--no-packed") == ([], 0)


def test_a_launch_that_fails(new_card):
    card = new_card()
    card.lstm_error = OUT_OF_RESOURCES
    [cause], launches = served(card)
    assert "cuLaunchKernel gave CUDA error 701" in cause and launches == 0


@pytest.mark.skipif(bool(find_spec("nvidia")), reason="NVIDIA's own libraries may be installed")
def test_a_missing_compiler(new_card, tmp_path):
    card = new_card().without("nvrtc", tmp_path)
    [cause], launches = served(card)
    assert "no libnvrtc.so" in cause and launches == 0
    done = run_on(card, GLYPHGATE, "doctor", "--device=cuda")
    assert done.returncode == 0 and "no libnvrtc.so" in done.stdout


def test_wrong_answers(new_card):
    done = run_on(new_card(), "tests.cuda.test_fallback")
    assert done.stdout.split() == ["OnnxBackend"] and "is off by" in done.stderr


def test_a_fault_that_ends_all_work_on_the_gpu_starts_the_server_again(new_card):
    card = new_card()
    card.lstm_error = ILLEGAL_ADDRESS
    with running_server(command=python_on(card, GLYPHGATE, "serve")) as server:
        assert server.classify("房间很干净").label and card.lstm_launches == 1
        assert "an illegal memory access" in fallbacks(server)[0]
        [ready] = [event for event in server.events() if event["event"] == "ready"]
    assert (ready["device"], ready["workers"]) == ("cuda", 2)


if __name__ == "__main__":
    import logging

    from glyphgate.backends.opening import open_backend
    from glyphgate.bundle.loading import Bundle
    from glyphgate.settings import Settings

    # The stand-in answers 0.5 to everything, which is now right for the padded graph alone.
    bundle = Bundle.open()
    for probe in bundle.manifest.probes:
        probe.expected[bundle.manifest.graphs["fp16"]] = [0.5, 0.5]
    for probe in bundle.manifest.text_probes.texts:
        probe.probabilities[:] = [0.5, 0.5]
    logging.basicConfig(format="%(cause)s")
    print(type(open_backend(bundle, "cuda", Settings(), lambda *_: None)).__name__)
