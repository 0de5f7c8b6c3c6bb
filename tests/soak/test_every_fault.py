"""Every kind of fault, and every way of losing power, at every file operation."""

from collections import Counter

import pytest

from file_faults import SCENES, sweep
from harness import Topic
from power_cuts import cuts_in_a_load, cuts_in_a_restore, try_cuts, try_restore_cuts
from service_cuts import record_service, try_service_cuts
from story import STEPS

pytestmark = pytest.mark.preload


# First, since it takes longest.
def test_each_power_cut_under_the_service(tmp_path, report, sample):
    topic = Topic()
    cuts = sample(record_service(topic, every_way=True, parent=tmp_path))
    try_service_cuts(topic, cuts, tmp_path)
    report({"power cuts under the service": len(cuts)})


@pytest.mark.parametrize("name", SCENES)
def test_each_fault_at_each_operation(tmp_path, report, name):
    hits = sweep(SCENES[name], tmp_path)
    assert {hit.kind for hit in hits} == {"ENOSPC", "EIO", "short"}
    report(Counter(f"faults: {'failed sync' if hit.operation == 'sync' else hit.kind}" for hit in hits))
    report({"faults": len(hits)})


@pytest.mark.parametrize("name", STEPS)
def test_each_power_cut_in_a_load(tmp_path, report, name):
    cuts = cuts_in_a_load(STEPS[name], every_way=True, parent=tmp_path)
    try_cuts(STEPS[name], cuts, tmp_path)
    report({"power cuts in a load": len(cuts)})


def test_each_power_cut_in_a_restore(tmp_path, report):
    cuts = cuts_in_a_restore(STEPS["second load"], every_way=True, parent=tmp_path)
    try_restore_cuts(STEPS["second load"], cuts, tmp_path)
    report({"power cuts in a restore": len(cuts)})
