"""The checker's verdicts on snapshots that are wrong."""

import json
from types import SimpleNamespace

import pytest

from checker import NEVER, Checker, count_applied
from harness import T0, clock
from source import Change

CHANGES = [Change(10 * n, {"id": 1, "v": n}, partition=0, offset=n - 1) for n in (1, 2, 3)]


def version(number, end=NEVER):
    bounds = {"zipper_start_time": clock(10 * number), "zipper_end_time": clock(end)}
    return {"id": 1, "v": number, "zipper_version": number} | bounds


def check(rows, offset=0, watermark=0):
    table = SimpleNamespace(topic=SimpleNamespace(name="topic", partitions=1), changes={1: CHANGES})
    cluster = SimpleNamespace(site=None, shards=1, charter=lambda: {"token": "", "commit": 1})
    checker = Checker(cluster, SimpleNamespace(tables={"t": table}), None)
    checker.document = lambda _: None
    summary = {
        "zipperd.shard-commits": "1",
        "zipperd.kafka-offsets": json.dumps({"topic": {"0": offset}}),
        "zipperd.watermark-ms": (T0 + watermark) * 1000,
    }
    checker.check_snapshot("t", "a test", summary, count_applied(table, rows))


@pytest.mark.parametrize(
    ("rows", "offset", "watermark", "complaint"),
    [
        ([version(1, 20), version(2), version(2)], 2, 30, "key 1"),
        ([version(2)], 2, 30, "key 1"),
        ([version(1, 20), version(2)], 3, 30, "it lacks"),
        ([version(1, 20), version(2)], 2, 31, "a day is complete"),
    ],
)
def test_it_finds_rows_that_are_doubled_or_missing(rows, offset, watermark, complaint):
    check([version(1, 20), version(2)], 2, 30)
    with pytest.raises(AssertionError, match=complaint):
        check(rows, offset, watermark)
