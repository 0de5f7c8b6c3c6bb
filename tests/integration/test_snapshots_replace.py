"""With `snapshots = "replace"`, a complete snapshot closes the keys that it lacks."""

import shutil
from random import Random

import pytest

from databases_config import configure, untyped
from harness import DAY, OPEN, SEED, as_lines, clock, debezium, insert, maxwell, row, seconds, table_text, until
from problem_list import problems

REPLACE = 'snapshots = "replace";'
INSERTS = [insert(key) for key in (1, 2, 3, 4)]


def snapshot(second, keys, marks=("first", "true", "last"), **source):
    """Its rows share one position and time, and are sent a second apart."""
    first, middle, last = marks
    each = [first, *[middle] * (len(keys) - 2), last][-len(keys) :]
    return [
        debezium("r", second, row("a", key), captured=second + index, snapshot=mark, **source)
        for index, (key, mark) in enumerate(zip(keys, each, strict=True))
    ]


def bootstrap(second, keys, lasts=2):
    rows = [maxwell("bootstrap-insert", second + lasts // 2, row("a", key)) for key in keys]
    return [maxwell("bootstrap-start", second, {}), *rows, maxwell("bootstrap-complete", second + lasts, {})]


def request(second, where):
    data = {"id": second, "database_name": "shop", "table_name": "t", "where_clause": where}
    return maxwell("insert", second, data, database="maxwell", table="bootstrap")


def closed(site, table=""):
    ends = [(r["id"], seconds(r["zipper_end_time"])) for r in site.rows(table=table)]
    return sorted((key, end) for key, end in ends if end != OPEN and end < 1000 * DAY)


OLD = ("true", "true", "last")
UNFINISHED = ("first", "true", "true")
CASES = {
    "complete": (snapshot(100, [1, 3, 4]), [(2, 100)]),
    "of a later table": (
        snapshot(100, [1, 3], ("first_in_data_collection", "", "last_in_data_collection")),
        [(2, 100), (4, 100)],
    ),
    "of one row": (snapshot(100, [3]), [(1, 100), (2, 100), (4, 100)]),
    "of an old release": (snapshot(100, [1, 3, 4], OLD), [(2, 100)]),
    "with a time for each row": (
        [debezium("r", 100 + 50 * i, row("a", key), pos=5000, snapshot=OLD[i]) for i, key in enumerate([1, 3, 4])],
        [(2, 100)],
    ),
    "that ends in another table": (
        snapshot(100, [1, 3, 4], ("true",) * 3) + snapshot(110, [9], table="u", pos=11000),
        [(2, 100)],
    ),
    "before another snapshot of another table": (snapshot(100, [1, 3], UNFINISHED) + snapshot(200, [9], table="u"), []),
    "unfinished": ([*snapshot(100, [1, 3, 4], UNFINISHED), insert(200)], []),
    "without its start": (snapshot(100, [1, 3, 4], OLD, version="2.7.3.Final"), []),
    "incremental": (snapshot(100, [1, 3, 4], ("incremental",) * 3), []),
    "begun again": (snapshot(100, [1, 2], UNFINISHED) + snapshot(200, [1, 3, 4]), [(2, 200)]),
    "begun again by an old release": (snapshot(100, [1, 2], ("true",) * 3) + snapshot(200, [1, 3, 4], OLD), [(2, 200)]),
    "twice": (snapshot(100, [1, 3, 4]) + snapshot(200, [1, 2, 3]), [(2, 100), (4, 200)]),
    "with changes around it": (
        [
            *snapshot(100, [1, 3, 4], pos=5000),
            debezium("c", 98, row("a", 5), captured=103, pos=5100),
            debezium("c", 150, row("b", 2)),
        ],
        [(2, 100)],
    ),
    "of another server": (snapshot(100, [1, 3], server_id=2), []),
    "Maxwell": ([request(99, None), *bootstrap(100, [1, 3, 4])], [(2, 100)]),
    "Maxwell, empty": (bootstrap(100, []), [(1, 100), (2, 100), (3, 100), (4, 100)]),
    "Maxwell, with a WHERE clause": (
        [request(99, "id < 2"), *bootstrap(100, [1]), *bootstrap(200, [1, 2, 3])],
        [(4, 200)],
    ),
    "Maxwell, unfinished": (bootstrap(100, [1])[:-1], []),
    "Maxwell, without its start": (bootstrap(100, [1])[1:], []),
    "Maxwell, back to back": (bootstrap(100, [1, 2, 3]) + bootstrap(102, [1, 2, 3], lasts=10), [(4, 100)]),
}


@pytest.mark.parametrize("case", CASES)
def test_which_keys_a_snapshot_closes_in_any_order(site, case):
    messages, expected = CASES[case]
    site.table(f'{REPLACE} source = "shop.t";')
    site.load(INSERTS + messages)
    assert closed(site) == expected
    in_order = site.ids()

    shutil.rmtree(site.folder / "var")
    shuffled = INSERTS + messages + messages[-2:]
    Random(f"{SEED} {case}").shuffle(shuffled)
    for part in range(3):
        site.load(shuffled[part::3])
    assert (closed(site), site.ids()) == (expected, in_order)


def test_the_setting_applies_to_what_is_stored_and_ends_the_problem(site):
    site.table()
    site.load(INSERTS + snapshot(100, [1, 3, 4]))
    [problem] = problems(site, "new_snapshot")
    assert "zipperd compare t" in problem["action"] and REPLACE[:-1] in problem["action"] and closed(site) == []
    site.table(REPLACE)
    site.call("flush")
    assert closed(site) == [(2, 100)] and problems(site, "new_snapshot") == []

    again = snapshot(200, [1, 3, 4])
    site.load(again[:-1])
    assert problems(site, "new_snapshot")
    site.load(again[-1:])
    assert problems(site, "new_snapshot") == []
    site.call("backfill", "--rebuild", site.file(as_lines(INSERTS + snapshot(100, [1, 3, 4]) + again), ".jsonl"))
    assert closed(site) == [(2, 100)]


def test_a_rejected_row_keeps_its_key_open(site):
    site.table(REPLACE, '{ name = "id"; type = "long"; }, { name = "v"; type = "int"; }')
    rows = snapshot(100, [1, 3, 4])
    site.load([debezium("c", key, row(key, key)) for key in (1, 2, 3, 4)] + rows, code=3)
    assert closed(site) == [(2, 100)]


def test_it_closes_only_keys_of_its_own_source_table(site):
    site.table(REPLACE)
    site.load([*INSERTS, insert(5, table="u"), insert(6, table="u"), *snapshot(100, [1, 3, 4])])
    assert closed(site) == [(2, 100)]
    shutil.rmtree(site.folder / "var/state")
    site.call("recover")
    site.load([insert(150, table="u"), *snapshot(200, [1, 3, 4])])
    assert closed(site) == [(2, 100)]


def test_recovered_corrected_and_retained_versions(site):
    site.table(REPLACE)
    first = INSERTS + snapshot(100, [1, 3, 4])
    site.load(first)
    shutil.rmtree(site.folder / "var/state")
    site.call("recover")
    site.load(first[-1:])
    site.load(first)
    assert closed(site) == [(2, 100)]
    site.call("compare", "t", site.file("id\n1\n3\n4\n7\n", ".csv"), "--at", clock(150), "--fix")
    site.load(snapshot(200, [1, 3]))
    assert closed(site) == [(2, 100), (4, 200), (7, 200)]

    site.table(f"{REPLACE} keep_days = 1;")
    site.load([insert(3 * DAY)])
    site.call("flush")
    site.load(snapshot(300, [1, 9]))
    assert site.ids() == [1, 3, 3 * DAY] and closed(site) == []
    site.load(snapshot(4 * DAY, [1, 3 * DAY]))
    assert closed(site) == [(3, 4 * DAY)]


def test_imported_versions_up_to_its_start(site):
    site.table(REPLACE)
    lines = "".join(f"{key},a,{clock(start)},\n" for key, start in [(1, 1), (2, 2), (3, 3), (5, 150)])
    site.load(snapshot(100, [1, 3]))
    site.call("import", "t", site.file(f"id,v,s,e\n{lines}", ".csv"), "--start", "s", "--end", "e")
    assert closed(site) == [(2, 100)]


def test_discovered_tables(site):
    configure(site, REPLACE)
    site.load([untyped("insert", 1, row("a", key), table) for key in (1, 2) for table in "tu"])
    site.load(bootstrap(100, [1]))
    assert (closed(site, "shop_t"), closed(site, "shop_u")) == ([(2, 100)], [])


def test_it_waits_for_the_rows_in_other_partitions(site, topic):
    site.tables(table_text(topic, settings=REPLACE))
    first, middle, last = snapshot(100, [1, 3, 4])
    topic.send([*((0, message) for message in [*INSERTS, first, last]), (1, middle)])
    site.call("backfill", "--from", "0:0", "--to", "0:6")
    assert site.ids() == [1, 2, 3, 4] and closed(site) == []
    site.call("flush")
    assert closed(site) == []
    site.serve()
    until(lambda: closed(site), "a key to be closed")
    assert closed(site) == [(2, 100)]


def test_it_reaches_every_shard_and_outlasts_a_reshard(site, cluster, topic):
    site.tables(table_text(topic, settings=REPLACE))
    cluster.configure(shards=3)
    node = cluster.nodes[0]
    cluster.start(node)
    topic.insert(range(1, 41))
    topic.send((message["after"]["id"], message) for message in snapshot(100, range(1, 41, 2)))
    expected = [(key, 100) for key in range(2, 41, 2)]
    until(lambda: closed(site) == expected, "the even keys to be closed")
    node.leave()
    cluster.configure(shards=0)
    node.call("reshard")
    node.call("flush")
    assert closed(site) == expected
