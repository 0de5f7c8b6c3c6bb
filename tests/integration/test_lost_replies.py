"""On NFS, a link can be made and still report a failure."""

import itertools

import pytest

import recovery
from faulty_site import FaultySite
from file_faults import by_command, by_service
from story import STEPS

pytestmark = pytest.mark.preload

STEP = STEPS["second load"]


def load_with_fault(folder, load, among, fault):
    """The site, whether the load succeeded, and whether it met the fault."""
    site = FaultySite(folder)
    site.complete("load", STEP.previous.prepare(site))
    site.faults_among, site.next_fault = among, fault
    is_done = load(site, STEP.prepare(site))
    return site, is_done, any(entry.operation == "fault" for entry in site.take_journal())


@pytest.mark.parametrize("folder", ["_manifests", "_iceberg", "orders/zipper"])
def test_a_link_whose_reply_is_lost_counts_as_made(tmp_path, folder):
    for number in itertools.count(1):
        site, is_done, met = load_with_fault(
            tmp_path / str(number), by_command, f"link */{folder}/*", (number, "lost-reply")
        )
        if not met:
            break
        assert is_done
        STEP.assert_is_published(site)
        site.complete("verify")
    assert number > 1


@pytest.mark.parametrize("load", [by_command, by_service])
def test_a_commit_that_cannot_be_confirmed_keeps_its_files(tmp_path, load):
    site, is_done, met = load_with_fault(tmp_path, load, "link */_manifests/*", (1, "outage"))
    assert met
    assert is_done == (load is by_service), "only the service gets a second try"
    assert STEP.is_committed(site)
    site.complete("flush")
    STEP.assert_is_published(site)
    recovery.assert_can_go_on(site, STEP)
