"""Kills, failed file operations and power cuts, with so many tables that the manifest has segments."""

import random
import re
from dataclasses import replace

import pytest

from file_faults import Scene, sweep
from harness import SEED
from kills import kill_repeatedly
from power_cuts import cuts_in_a_load, cuts_of, record, try_cuts, without_syncs
from published import newest_manifest
from story import STEPS

IDLE_TABLES = 32
FIRST = replace(STEPS["first load"], idle_tables=IDLE_TABLES)
SECOND = replace(STEPS["second load"], idle_tables=IDLE_TABLES, previous=FIRST)


class Manifests(Scene):
    def among(self, site):
        return f"!(read|open|list) {site.disk}/out/_manifests/0/*"


def test_twenty_kills_lose_nothing(site, topic):
    assert kill_repeatedly(site, topic, SEED, False, IDLE_TABLES)["commits"] > 1
    assert newest_manifest(site)["segments"]


@pytest.mark.preload
def test_each_write_of_a_manifest_or_a_segment_fails_in_turn(tmp_path):
    assert {hit.operation for hit in sweep(Manifests(SECOND), tmp_path)} >= {"write", "sync", "link"}


@pytest.mark.preload
def test_cuts_while_a_manifest_is_written_or_expires(tmp_path):
    cuts = [cut for cut in cuts_in_a_load(SECOND, False, tmp_path) if "_manifests" in cut.circumstances or cut.is_done]
    try_cuts(SECOND, random.Random(SEED).sample(cuts, min(len(cuts), 20)), tmp_path)


@pytest.mark.preload
@pytest.mark.parametrize("unsynced", [r"/segments/.*\.json$", r"/segments$"])
def test_a_missing_sync_would_be_caught(tmp_path, unsynced):
    disk, journal = record(SECOND, tmp_path)
    cuts = cuts_of(disk, without_syncs(journal, re.compile(unsynced).search), every_way=False)
    with pytest.raises(AssertionError, match="is not whole"):
        try_cuts(SECOND, [cut for cut in cuts if cut.is_done][:1], tmp_path)
