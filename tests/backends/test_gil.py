import sys

import pytest

from glyphgate.backends.gil import ShortSwitchInterval


@pytest.mark.parametrize("usual", [0.005, 0.00029, 0.00001])
def test_the_interval_is_short_until_the_last_batch_ends_and_then_the_users_own(usual):
    before, short = sys.getswitchinterval(), ShortSwitchInterval()
    sys.setswitchinterval(usual)
    usual = sys.getswitchinterval()
    try:
        for _ in range(50):
            with pytest.raises(MemoryError), short:
                with short:
                    pass
                assert sys.getswitchinterval() <= min(usual, 1e-4)
                raise MemoryError
            assert sys.getswitchinterval() == usual
    finally:
        sys.setswitchinterval(before)
