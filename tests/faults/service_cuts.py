"""Power cuts under the service, whose only record of how far it has read is the state's."""

from __future__ import annotations

from pathlib import Path

import shop
from disk_model import Disk
from faulty_site import FaultySite
from harness import SEED, Topic
from power_cuts import Cut, count_sorted_files, cuts_of
from published import assert_visible_files_are_whole
from story import Step, catch_up, configure, keyed, large_intake
from trials import Trials, site_from

CHANGES = list(shop.binlog(4, days=1, seed=SEED))
BACKLOG = large_intake(CHANGES[-1])
END = Step(CHANGES + BACKLOG)


def feed(site: FaultySite, topic: Topic) -> None:
    """The service meets a backlog, flushes twice, and ends with changes that it has applied but not synced."""
    topic.send(keyed(BACKLOG))
    configure(site, topic, flush="interval_s = 3600; retain_s = 0;")
    site.serve()
    site.call("flush")
    ends = [len(CHANGES) * third // 3 for third in (1, 2, 3)]
    for start, end in zip([0, *ends], ends, strict=False):
        topic.send(keyed(CHANGES[start:end]))
        site.wait_for_changes(len(BACKLOG) + end)
        if end < len(CHANGES):
            site.call("flush")


def record_service(topic: Topic, every_way: bool, parent: Path) -> list[Cut]:
    with site_from((), parent) as site:
        disk = Disk(site.disk)
        feed(site, topic)
        site.stop_all()
        journal = site.take_journal()
    assert count_sorted_files(journal) > 0, "the backlog took the way of small inputs"
    # The loads try the output's side.
    return [cut for cut in cuts_of(disk, journal, every_way) if cut.part != "out"]


def try_service_cuts(topic: Topic, cuts: list[Cut], parent: Path) -> None:
    trials = Trials()
    for cut in cuts:
        with trials.one(cut.circumstances), site_from(cut.image, parent) as site:
            # A longer retention would keep a snapshot that had expired before the cut, without its files.
            configure(site, topic, flush="interval_s = 1; retain_s = 0;")
            assert_visible_files_are_whole(site)
            catch_up(site, topic)
            END.assert_is_published(site)
    trials.assert_none_failed()
