"""One in 23 of the file operations of a reshard fails. ZIPPERD_SEED changes which."""

import pytest

from harness import SEED
from reshard_faults import try_faults

PARTS, STEP = 2, 46


@pytest.mark.parametrize("part", range(PARTS))
@pytest.mark.parametrize(("before", "after"), [(0, 2), (2, 3), (2, 0)])
def test_a_reshard_that_meets_a_fault_loses_nothing(tmp_path, report, before, after, part):
    tried = try_faults(tmp_path, before, after, first=1 + (SEED + part * STEP // PARTS) % STEP, step=STEP)
    assert tried > 0
    report({"faults in a reshard": tried})
