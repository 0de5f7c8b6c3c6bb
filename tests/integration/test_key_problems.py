"""The problems that the fold finds: key_not_unique and new_snapshot."""

import pytest

from harness import ID_AND_V, debezium, insert, row, table_text, until
from problem_list import messages

WITH_LINE = ID_AND_V + ', { name = "line"; type = "long"; }'


def order_lines(orders, lines=range(2)):
    """Inserts into a table whose primary key is (id, line)."""
    return [debezium("c", 10 * order + line, row("a", order, line=line)) for order in orders for line in lines]


def snapshot(second, keys):
    return [debezium("r", second, row("a", key)) for key in keys]


def conflicts(site):
    return [(table, message.split(",")[0]) for table, message in messages(site, "key_not_unique")]


def test_conflicts_add_up_over_flushes_and_come_back_after_an_acknowledgement(site):
    site.table(columns=WITH_LINE)
    site.load(order_lines([1]))
    assert conflicts(site) == []
    site.load(order_lines([2, 3]))
    assert conflicts(site) == [("t", "3 times")]

    # Neither folding a key again nor folding all of them counts a conflict twice.
    site.load(order_lines([2, 3]))
    site.table('deletes = "mark";', WITH_LINE)
    site.call("flush")
    assert conflicts(site) == [("t", "3 times")]

    site.call("acknowledge", "key_not_unique", "--table", "t")
    site.load(order_lines([2, 3]))
    assert conflicts(site) == []
    site.load(order_lines([4]))
    assert conflicts(site) == [("t", "4 times")]


def test_rows_of_one_snapshot_that_share_a_key_conflict(site):
    site.table(columns=WITH_LINE)
    site.load(debezium("r", 0, row("a", 987654321, line=line)) for line in range(3))
    [(table, message)] = messages(site, "key_not_unique")
    assert table == "t" and "987654321" not in message and messages(site, "new_snapshot") == []


def test_conflicts_end_when_the_missing_deletes_arrive(site):
    site.table()
    site.load(debezium("c", second, row(str(second), key)) for key in (1, 2) for second in (key, 20 + key))
    assert conflicts(site) == [("t", "2 times")]
    site.load(debezium("d", 10 + key, row(str(key), key)) for key in (1, 2))
    assert conflicts(site) == []


def test_a_rebuild_with_the_whole_key_ends_the_conflicts(site, topic):
    site.tables(table_text(topic, columns=WITH_LINE))
    topic.send((0, message) for message in order_lines([1, 2]))
    site.call("backfill")
    assert conflicts(site) == [("t", "2 times")]
    site.tables(table_text(topic, columns=WITH_LINE, key='"id", "line"'))
    site.call("backfill", "--rebuild", "--table", "t")
    assert conflicts(site) == [] and site.ids() == [1, 1, 2, 2]


def test_replays_and_a_snapshot_that_overlaps_the_log_raise_nothing(site):
    site.table()
    stream = snapshot(0, range(1, 6)) + [insert(key) for key in range(3, 9)]
    stream += [debezium("u", 20 + key, row("b", key), row("a", key)) for key in range(1, 9)]
    site.load(stream + stream)
    site.load(stream)
    assert conflicts(site) == messages(site, "new_snapshot") == []


@pytest.mark.parametrize("first", [snapshot(0, [1, 2]), [insert(1), insert(2)]], ids=["snapshot", "log"])
def test_a_later_snapshot_is_listed_although_it_changes_no_row(site, first):
    site.table()
    site.load(first)
    assert messages(site, "new_snapshot") == []
    files = site.files()
    site.load(snapshot(3600, [1]))
    [(table, message)] = messages(site, "new_snapshot")
    assert table == "t" and "2024-10-03 17:00:00 UTC" in message and site.files() == files

    site.call("acknowledge", "new_snapshot")
    site.load(snapshot(3600, [1]))
    assert messages(site, "new_snapshot") == []
    site.load(snapshot(7200, [1]))
    assert "18:00:00" in messages(site, "new_snapshot")[0][1]


def test_a_cluster_adds_up_its_shards_and_a_reshard_keeps_the_sum(site, cluster, topic):
    site.tables(table_text(topic, columns=WITH_LINE))
    cluster.configure(shards=2)
    first, second = cluster.nodes[:2]
    cluster.start(first, second)
    topic.send((0, message) for message in [*order_lines(range(8)), insert(100), *snapshot(3600, [100])])
    until(lambda: conflicts(first) == [("t", "8 times")] and messages(first, "new_snapshot"), "both problems")
    assert second.metric("zipperd_problems", code="key_not_unique", table="t") == [1]
    first.call("acknowledge", "new_snapshot")
    assert messages(second, "new_snapshot") == []

    cluster.leave()
    cluster.configure(shards=3)
    first.call("reshard")
    assert conflicts(first) == [("t", "8 times")]


def test_a_truncate_that_closes_nothing_is_a_problem_until_it_does(site):
    site.table()
    site.load([debezium("c", 1, row("a")), debezium("t", 2, None)])
    assert [table for table, _ in messages(site, "truncate_ignored")] == ["t"]
    site.table('truncates = "close";')
    site.call("flush")
    assert messages(site, "truncate_ignored") == [] and site.chains() == [(1, "a", 1, 2)]
