import pytest

from tests.fuzzing import TARGETS, faults


@pytest.mark.parametrize("name", TARGETS)
def test_damaged_input_is_read_or_refused(name, tmp_path):
    assert faults(name, tmp_path, seed=0, attempts=15) == (15, {})
