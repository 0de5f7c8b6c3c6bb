import pytest

from reshard_faults import try_faults

PARTS = 4


@pytest.mark.parametrize("part", range(PARTS))
@pytest.mark.parametrize(("before", "after"), [(0, 2), (2, 3), (2, 0)])
def test_a_reshard_that_meets_a_fault_loses_nothing(tmp_path, report, before, after, part):
    tried = try_faults(tmp_path, before, after, first=1 + part, step=2 * PARTS + 1)
    assert tried > 0
    report({"faults in a reshard": tried})
