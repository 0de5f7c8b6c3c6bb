"""`recover` and the removal of expired history can be cut off at any file operation, and run again."""

import shutil
from random import Random

import pytest

from disk_model import Disk
from faulty_site import FaultySite
from harness import DAY, OPEN, SEED, debezium, row
from power_cuts import cuts_of
from trials import Trials, site_from

pytestmark = pytest.mark.preload

CUTS_TRIED = 60
STORY = [
    debezium("c", 0, row("a")),
    debezium("u", DAY, row("b"), row("a")),
    debezium("u", 9 * DAY, row("c"), row("b")),
    debezium("c", 0, row("gone", 2)),
    debezium("d", DAY, row("gone", 2)),
]
RECENT = [(1, "b", DAY, 9 * DAY), (1, "c", 9 * DAY, OPEN)]


def sites_after_cuts(parent, settings, command, lose_state=False):
    """Yields the site after each of a sample of the cuts, with a context that collects a failure."""
    site = FaultySite(parent / "site")
    site.table(settings)
    site.load(STORY)
    if lose_state:
        shutil.rmtree(site.disk / "state")
    disk = Disk(site.disk)
    site.complete(command)
    cuts = [cut for cut in cuts_of(disk, site.take_journal(), every_way=False) if not cut.is_done]
    shutil.rmtree(site.folder)
    trials = Trials()
    for cut in Random(SEED).sample(cuts, CUTS_TRIED):
        with site_from(cut.image, parent) as site:
            site.table(settings)
            yield site, trials.one(cut.circumstances)
    trials.assert_none_failed()


def test_recover_is_finished_by_running_it_again(tmp_path):
    for site, trial in sites_after_cuts(tmp_path, "", "recover", lose_state=True):
        with trial:
            again = site.attempt("recover")
            assert again.returncode == 0 or "holds a state" in again.stderr, again.stderr
            site.call("verify")
            site.load(STORY)
            assert site.chains() == [(1, "a", 0, DAY), *RECENT, (2, "gone", 0, DAY)]


def test_the_next_flush_finishes_the_removal_of_expired_history(tmp_path):
    for site, trial in sites_after_cuts(tmp_path, "keep_days = 5;", "flush"):
        with trial:
            site.call("flush")
            site.load(STORY)
            assert site.chains() == RECENT
            assert sorted(r["zipper_version"] for r in site.rows()) == [2, 3]
            site.call("verify")
