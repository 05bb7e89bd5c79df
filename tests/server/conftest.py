import sys
from pathlib import Path

import pytest

FAULTY_SERVER = Path(__file__).parent.parent / "support" / "faulty_server.py"


@pytest.fixture
def faulty(serve, small_bundle, tmp_path, monkeypatch):
    """Starts a server, and gives it with a function that sets its device's fault."""
    file = tmp_path / "fault"
    file.touch()
    monkeypatch.setenv("FAULT_FILE", str(file))

    def set_fault(kind):
        (tmp_path / "next").write_text(kind)
        (tmp_path / "next").replace(file)

    def start(*flags):
        command = (sys.executable, str(FAULTY_SERVER), "serve")
        return serve("--model", small_bundle, "--cache-size", 0, *flags, command=command), set_fault

    return start
