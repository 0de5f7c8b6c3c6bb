"""Damage in the state holds back only the key or the table that it concerns, and shows as a problem."""

import json
import random

import pytest

from harness import DAY, as_lines, debezium, insert, row, table_text, until
from problem_list import problems
from published import contents
from state_editor import edit_changes

MARK = "the-victim"
TOP = 'backup = { dir = "var/backup"; };'


def damage(state, kept=-3):
    """Cuts the record of the change with the mark. With a few bytes left, not even its header can be read."""
    assert edit_changes(state, lambda record: record[:kept] if MARK.encode() in record else record) == 1


def load(site, table, messages, code=0):
    return site.call("load", "--table", table, site.file(as_lines(messages), ".jsonl"), code=code)


def update(key, second, v="b"):
    return debezium("u", second, row(v, key))


def current(site, table):
    return {r["id"]: r["v"] for r in sorted(site.rows(table=table), key=lambda r: r["zipper_version"])}


def status(site):
    return json.loads(site.call("status", "--json").stdout)


def failing_tables(site):
    return [p["table"] for p in problems(site, "flush_failing")]


def table_status(site, name):
    return next(table for table in status(site)["tables"] if table["name"] == name)


@pytest.fixture
def state(site):
    site.tables(table_text(name="a"), table_text(name="b"), top=TOP)
    load(site, "a", [insert(1), debezium("c", 2, row(MARK, 70707)), insert(3)])
    load(site, "b", [insert(1)])
    return site.folder / "var/state"


@pytest.mark.parametrize("kept", [-3, 2], ids=["values", "header"])
def test_other_keys_and_tables_go_on(site, state, kept):
    damage(state, kept)
    watermark, backups = table_status(site, "a")["watermark"]["time"], contents(site.folder / "var/backup/meta")
    said = load(site, "a", [update(key, 3 * DAY) for key in (1, 3, 70707)], code=1).stderr
    assert '1 key of table "a" is not updated (key id = 70707: ' in said
    assert contents(site.folder / "var/backup/meta") != backups
    assert "key id = 70707" in load(site, "b", [update(1, 3 * DAY)], code=1).stderr

    assert current(site, "a") == {1: "b", 3: "b", 70707: MARK}
    assert current(site, "b") == {1: "b"}
    assert table_status(site, "a")["watermark"]["time"] == watermark
    site.call("wait", "a", "2024-10-05", "--timeout", 0, code=1)
    site.call("wait", "b", "2024-10-05", "--timeout", 0)
    site.call("snapshot", "b", "2024-10-05")
    assert "key id = 70707" in site.call("snapshot", "a", "2024-10-05", code=1).stderr
    assert failing_tables(site) == ["a"]
    site.call("verify")


def test_a_table_that_must_be_written_whole_keeps_its_old_files(site, state):
    original = {}
    edit_changes(state, lambda record: original.setdefault(record[:-3], record))
    damage(state)
    files = contents(site.out / "a/zipper")
    site.tables(table_text(name="a", settings='partition = "month";'), table_text(name="b"), top=TOP)
    assert 'table "a" is not updated (key id = 70707' in load(site, "a", [update(1, 9)], code=1).stderr
    load(site, "b", [update(1, 9)], code=1)
    assert 'table "a" is not updated' in site.call("snapshot", "a", "2024-10-02", code=1).stderr
    assert contents(site.out / "a/zipper") == files
    assert current(site, "b") == {1: "b"}
    assert failing_tables(site) == ["a"]

    # The changes that waited meanwhile are published, although nothing now asks for every key.
    site.tables(table_text(name="a"), table_text(name="b"), top=TOP)
    assert edit_changes(state, lambda record: original.get(record, record)) == 1
    site.call("flush")
    assert current(site, "a") == {1: "b", 3: "a", 70707: MARK}
    assert failing_tables(site) == []


def test_a_fold_of_every_key_still_counts_the_damaged_one(site, state):
    damage(state)
    site.tables(table_text(name="a", settings='open_end = "9999-12-31 00:00:00";'), table_text(name="b"), top=TOP)
    assert '1 key of table "a"' in site.call("flush", code=1).stderr
    assert current(site, "a") == {1: "a", 3: "a", 70707: MARK}
    assert table_status(site, "a")["chains"]["active"] == 3


def test_a_corrupt_block_of_the_state_holds_back_only_its_table(site):
    site.tables(table_text(name="a"), table_text(name="b"))
    dice = random.Random(1)
    load(site, "a", [debezium("c", key, row(dice.randbytes(200).hex(), key)) for key in range(500)])

    def large_files():
        return [path for path in (site.folder / "var/state/db").glob("*.sst") if path.stat().st_size > 200_000]

    def is_compacted():
        site.call("flush")
        return len(large_files()) == 1 and large_files() != first

    # RocksDB compacts a family's first file once, and a compaction that meets damage stops all writes.
    first = large_files()
    until(is_compacted, "the first compaction")
    [largest] = large_files()
    good = largest.read_bytes()
    largest.write_bytes(good[:100_000] + bytes(8) + good[100_008:])

    said = load(site, "a", [update(key, 999) for key in range(500)], code=1).stderr
    assert 'table "a" is not updated' in said
    assert largest.name in said
    load(site, "b", [insert(1)], code=1)
    assert current(site, "b") == {1: "a"}
    assert failing_tables(site) == ["a"]

    largest.write_bytes(good)
    site.call("flush")
    assert current(site, "a") == dict.fromkeys(range(500), "b")


@pytest.mark.parametrize("kept", [-3, 2], ids=["values", "header"])
def test_a_rebuild_ends_it(site, state, kept):
    damage(state, kept)
    load(site, "a", [update(70707, 9)], code=1)
    events = site.file(as_lines([insert(70707)]), ".jsonl")
    site.call("backfill", "--rebuild", "--force", "--table", "a", events)
    assert current(site, "a") == {70707: "a"}
    assert failing_tables(site) == []


def test_every_type_of_key_is_named(site):
    key = {"s": "a b", "n": -7, "d": "-12.50", "f": -0.5, "b": True, "day": "2024-10-04"}
    types = ["string", "int", "decimal(9,2)", "double", "boolean", "date", "string"]
    columns = ", ".join(f'{{ name = "{n}"; type = "{t}"; }}' for n, t in zip([*key, "v"], types, strict=True))
    site.table(columns=columns, key=json.dumps(list(key))[1:-1])
    site.load([debezium("c", 1, key | {"v": MARK})])
    damage(site.folder / "var/state")
    said = site.load([debezium("u", 2, key | {"v": "b"})], code=1).stderr
    assert 'key s = "a b", n = -7, d = -12.50, f = -0.5, b = true, day = 2024-10-04: ' in said


def test_the_service_shows_it_without_the_key_until_a_backfill_replaces_the_change(site, topic):
    site.tables(table_text(topic))
    topic.send([(0, debezium("c", 1, row(MARK, 70707)))])
    site.call("backfill")
    damage(site.folder / "var/state")
    topic.send([(0, update(70707, 2)), (0, insert(3))])
    service = site.start()
    site.wait_for_ids([3, 70707])
    until(lambda: "key id = 70707" in site.log(), "the log to name the key")
    assert "id = " not in site.call("status", "--json").stdout
    service.kill()
    service.wait()

    site.tables(table_text(topic), flush="interval_s = 3600;")
    site.start()
    until(lambda: site.metric("zipperd_problems", code="flush_failing", table="t") == [1], "the problem to show")
    site.call("backfill", "--from", "earliest")
    assert current(site, "t") == {3: "a", 70707: "b"}
    assert failing_tables(site) == []


def test_a_cluster_shows_it_while_it_runs_and_when_stopped(site, cluster, topic):
    site.tables(table_text(topic), table_text(name="other"))
    cluster.configure(shards=1, backup_s=3600)
    node = cluster.nodes[0]
    topic.send([(0, debezium("c", 1, row(MARK, 70707)))])
    cluster.start(node)
    site.wait_for_ids([70707])
    node.leave()
    damage(next(node.state.glob("*/0")))

    topic.send([(0, update(70707, 2)), (0, insert(3))])
    cluster.start(node)
    site.wait_for_ids([3, 70707])
    assert "key id = 70707" in node.call("flush", code=1).stderr
    node.call("snapshot", "other", "2024-10-05")
    assert failing_tables(node) == ["t"]
    assert "id = " not in node.call("status", "--json").stdout
    node.leave()
    assert failing_tables(node) == ["t"]


def test_a_reshard_is_refused_because_the_damaged_key_could_not_keep_its_rows(site, state):
    damage(state)
    before = site.rows(table="a")
    site.config.write_text(site.config.read_text() + "cluster = { shards = 3; };")
    assert "id = 70707" in site.call("reshard", code=1).stderr
    assert site.rows(table="a") == before
