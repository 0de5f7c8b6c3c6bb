"""The power is cut after a file operation. `./dev soak` tries every way of losing data after each."""

import os
import random
import re

import pytest

from harness import SEED
from power_cuts import (
    count_sorted_files,
    cuts_in_a_load,
    cuts_in_a_restore,
    cuts_of,
    record,
    try_cuts,
    try_restore_cuts,
    without_syncs,
)
from service_cuts import record_service, try_service_cuts
from story import STEPS

pytestmark = pytest.mark.preload


def sample(cuts, count):
    return random.Random(SEED).sample(cuts, count) + [cut for cut in cuts if cut.is_done]


@pytest.mark.parametrize("name", STEPS)
def test_cuts_after_a_sample_of_the_operations(tmp_path, name):
    cuts = cuts_in_a_load(STEPS[name], every_way=False, parent=tmp_path)
    try_cuts(STEPS[name], sample(cuts, 25), tmp_path)


def test_a_restore_that_was_cut_can_be_run_again(tmp_path):
    cuts = cuts_in_a_restore(STEPS["second load"], every_way=False, parent=tmp_path)
    try_restore_cuts(STEPS["second load"], sample(cuts, 10), tmp_path)


def test_the_large_load_stores_its_changes_marks_and_index_as_sorted_files(tmp_path):
    files_of_changes = min(max(len(os.sched_getaffinity(0)) // 4, 2), 4)
    assert count_sorted_files(record(STEPS["large load"], tmp_path)[1]) == files_of_changes + 2


@pytest.mark.parametrize(
    ("unsynced", "complaint"),
    [
        (r"\.avro$", "is not whole"),
        (r"/_store/.*=\w+$", "is committed, but is not whole"),
        (r"\.json\.\w+\.tmp$", "is not whole"),
        (r"/_manifests/0$", "is an old one"),
        (r"/_rejected$", "a dead letter is lost"),
        (r"/state/db/\d+\.(log|sst)$", "flush failed"),
        (r"/backup/", "with the state lost too"),
    ],
)
def test_a_missing_sync_would_be_caught(tmp_path, unsynced, complaint):
    step = STEPS["second load"]
    disk, journal = record(step, tmp_path)
    cuts = cuts_of(disk, without_syncs(journal, re.compile(unsynced).search), every_way=False)
    with pytest.raises(AssertionError, match=complaint):
        try_cuts(step, [cut for cut in cuts if cut.is_done][:1], tmp_path)


def test_the_service_reads_again_what_the_state_lost(tmp_path, topic):
    cuts = record_service(topic, every_way=False, parent=tmp_path)
    try_service_cuts(topic, sample(cuts, 12), tmp_path)
