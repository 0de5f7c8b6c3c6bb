"""Input of extreme shapes stays within `memory_mb`."""

from collections.abc import Iterable
from datetime import timedelta
from random import Random

import fastavro
import pytest

from footprint import assert_outlasts_bad_messages, peak_mb, serve
from harness import DAY, T0, Site, Topic, as_text, debezium, insert, row, table_text

pytestmark = pytest.mark.footprint

MIB, MILLION = 1 << 20, 1_000_000


def load(site: Site, lines: Iterable[str], code: int = 0) -> str:
    """Returns what it said."""
    path = site.folder / "input.jsonl"
    with path.open("w") as stream:
        stream.writelines(f"{line}\n" for line in lines)
    said = site.call("load", path, code=code).stderr
    path.unlink()
    return said


def updates(changes: Iterable[tuple[int, int, str]]) -> Iterable[str]:
    """Maxwell's messages of (key, second, value), made far faster than by the json module."""
    return (
        f'{{"database":"d","table":"t","type":"update","ts":{T0 + second},"data":{{"id":{key},"v":"{value}"}}}}'
        for key, second, value in changes
    )


def test_a_key_with_a_million_versions(site):
    service = serve(site, 128, table_text())
    load(site, updates((1, 2 * number, str(number)) for number in range(MILLION)))
    load(site, updates([(1, 1, "late")]))
    assert peak_mb(service) <= 128

    seen = bytearray(MILLION + 1)
    for path in site.files():
        with path.open("rb") as stream:
            for version in fastavro.reader(stream):
                index = version["zipper_version"] - 1
                assert version["v"] == {0: "0", 1: "late"}.get(index, str(index - 1))
                seen[index] += 1
    assert set(seen) == {1}


def test_one_flush_touches_ten_years_of_partitions(site):
    days = range(-3650, 0)
    service = serve(site, 128, table_text())
    load(site, updates((day, day * DAY, "a") for day in days))
    load(site, updates((day, day * DAY + 1, "b") for day in days))
    assert peak_mb(service) <= 128

    rows = site.rows()
    assert sorted((r["id"], r["v"]) for r in rows) == [(day, v) for day in days for v in "ab"]
    assert all(r["pt"] == str((r["zipper_start_time"] + timedelta(hours=8)).date()) for r in rows)
    assert len({r["pt"] for r in rows}) == len(days)


@pytest.mark.parametrize("source", ["file", "kafka"])
def test_rows_of_10_mb(site, source):
    """Together they are more than the memory."""
    noise = Random(1).randbytes(5_000_000).hex()
    changes = [(number % 3, number, f"{number:02}{noise}") for number in range(34)]
    topic = Topic(1, config={"max.message.bytes": str(16 * MIB)})
    service = serve(site, 320, table_text(topic))
    if source == "file":
        load(site, updates(changes))
    else:
        topic.connect({"message.max.bytes": 16 * MIB, "compression.type": "none"})
        topic.send((0, message) for message in updates(changes))
        site.wait_for_changes(len(changes))
    load(site, updates([(1, 99, "small")]))
    assert peak_mb(service) <= 320

    want = {(key, value) for key, _, value in changes} | {(1, "small")}
    rows = site.rows()
    assert len(rows) == len(want) and all((r["id"], r["v"]) in want for r in rows)


def test_a_flood_of_bad_messages(site):
    """`./dev soak` sends a million."""
    assert_outlasts_bad_messages(site, 200_000)


def test_what_is_far_past_a_limit_is_refused_without_being_held(site):
    service = serve(site, 128, table_text())
    too_long = as_text(debezium("c", 1, row("x" * 200 * MIB)))
    too_deep = "[" * (8 * MIB)
    assert "2 rejected" in load(site, [too_long, too_deep, as_text(insert(2))], code=3)
    assert peak_mb(service) <= 128 and site.ids() == [2]


def test_twelve_commands_at_once(site):
    keys = range(2, 150_000)
    events = site.file("\n".join(updates((key, 1, f"{key:0200}") for key in keys)), ".jsonl")
    dump = site.file("id,v\n1,199999\n" + "".join(f"{key},{key:0200}\n" for key in keys), ".csv")
    service = serve(site, 256, table_text())
    load(site, updates((1, number, str(number)) for number in range(200_000)))
    site.call("load", events)

    commands = [("compare", "t", dump, "--at", "2024-10-10 00:00:00"), ("history", "t", 1, "--at", "2024-10-10")] * 4
    commands += [("load", events), ("load", events), ("snapshot", "t", "2024-10-04"), ("verify",)]
    assert [each.wait(300) for each in [site.spawn(*command) for command in commands]] == [0] * 12
    assert peak_mb(service) <= 256
