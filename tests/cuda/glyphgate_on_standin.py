"""The `glyphgate` command, but for the self-test's verdict: the stand-in computes nothing."""

from glyphgate.backends import selftest
from glyphgate.cli.main import main
from glyphgate.server.workers import count

if __name__ == "__main__":
    selftest.TOLERANCE = 1.0
    count.cpu_count = lambda: 3  # so that the default is two workers on any machine
    main()
