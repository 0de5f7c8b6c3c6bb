"""The evidence that orders a key's changes, on a new state and on one that an earlier release folded wrongly."""

import shutil
from pathlib import Path

import pytest

from harness import OPEN, T0, Site, canal, debezium, maxwell, row
from order_cases import CASES, flattened, postgres, shard, tidb, update


def live(site):
    return [version[:2] for version in site.chains() if version[-1] == OPEN]


def load(site, case):
    for messages in case.files:
        site.load(messages)


@pytest.mark.parametrize("name", CASES)
def test_the_current_rows_are_right_and_a_replay_changes_nothing(site, name):
    site.table(columns=CASES[name].columns)
    load(site, CASES[name])
    assert live(site) == CASES[name].live
    chains = site.chains()
    load(site, CASES[name])
    assert site.chains() == chains


@pytest.fixture(scope="module")
def misordered(tmp_path_factory):
    folder = tmp_path_factory.mktemp("misordered")
    shutil.unpack_archive(Path(__file__).parent / "released/misordered-1.tar.gz", folder)
    return folder


@pytest.mark.parametrize("name", CASES)
def test_an_upgrade_corrects_what_format_1_has_the_evidence_for_and_a_replay_the_rest(misordered, tmp_path, name):
    case, upgraded, fresh = CASES[name], Site(misordered / name), Site(tmp_path)
    assert live(upgraded) != case.live
    upgraded.call("flush")
    assert live(upgraded) == case.live or not case.stored_by_format_1

    load(upgraded, case)
    fresh.table(columns=case.columns)
    load(fresh, case)
    assert upgraded.chains() == fresh.chains()
    upgraded.call("verify")


def test_a_delete_ends_a_row_whose_old_table_was_dropped(site):
    site.table()
    site.load([shard(0, "c", 1, "a", 10), shard(1, "c", 9, "a", 5), shard(1, "d", 20, "a", 6)])
    assert site.chains() == [(1, "a", 1, 20)]


def test_a_failover_that_resends_a_transaction_adds_no_version(site):
    def log(file):
        changes = [("c", "a", None), ("u", "b", row("a")), ("u", "c", row("b"))]
        return [
            debezium(op, 1, row(value), before, 100 * file, file=f"log.{9 - file}", pos=4 + turn, gtid=f"uuid:{turn}")
            for turn, (op, value, before) in enumerate(changes)
        ]

    site.table()
    site.load(log(1)[:2] + log(2))
    assert [version[1] for version in site.chains()] == ["a", "b", "c"]


def logged(kind, second, value, position, transaction):
    return maxwell(kind, second, row(value), position=f"log.{position}", gtid=f"uuid:{transaction}")


def test_an_insert_follows_a_delete_that_the_new_server_resent_ahead_of_it(site):
    site.table()
    deletes = [logged("delete", 1, "a", position, 1) for position in ("41:20", "21:27")]
    site.load([maxwell("bootstrap-insert", 1, row("a")), *deletes, logged("insert", 1, "a", "22:7", 2)])
    assert live(site) == [(1, "a")]


def test_a_row_that_came_and_went_stays_in_the_past_when_the_new_server_resends_it_twice(site):
    def came_and_went(file):
        return [logged(kind, 1, "a", f"{file}:0", 1) for kind in ("insert", "delete")]

    old, new = (logged("insert", 90, "b", f"{file}:0", 2) for file in (2, 8))
    site.table()
    site.load([*came_and_went(1), old, *came_and_went(7), *came_and_went(7), new])
    assert site.chains() == [(1, "a", 1, 1), (1, "b", 90, OPEN)]


@pytest.mark.parametrize("resent_sequence", ['["400","200"]', '[null,"200"]'])
def test_a_postgres_insert_follows_the_delete_that_it_waited_for(site, resent_sequence):
    """All have the same log time and capture time, and the insert has the lower LSN."""
    first = postgres("c", 9, row("a"), 100, sequence='["50","100"]')
    delete = postgres("d", 9, row(""), 300, sequence='["150","300"]')
    insert = postgres("c", 9, row("b"), 200, sequence='["400","200"]')
    site.table()
    site.load([insert, first, delete])
    site.load([postgres("c", 9, row("b"), 200, sequence=resent_sequence, captured=60)])
    assert site.chains() == [(1, "a", 9, 9), (1, "b", 9, OPEN)]


def test_a_resend_goes_on_behind_a_snapshot_row(site):
    first, second, last = (flattened("u", 9, value, 10) for value in "abc")
    resent = [message | {"__ts_ms": (T0 + 20) * 1000} for message in (first, second, last)]
    site.table()
    site.load([first, second, last, resent[0], flattened("r", 20, "c", 20), *resent[1:]])
    assert [version[1] for version in site.chains()] == ["a", "b", "c"]


def test_maxwells_row_numbers_tell_a_resend_from_flips_where_only_a_gtid_names_the_transaction(site):
    """MariaDB 11.4 gives every row the offset 0."""
    place = {"position": "mysql-bin.000001:0", "gtid": "0-1-3"}
    rows = [{"xoffset": 0}, {"xoffset": 1}, {"xoffset": 2}, {"commit": True}]
    flips = [update(9, *values) | place | number for values, number in zip(["ab", "ba"] * 2, rows, strict=True)]
    site.table()
    site.load([maxwell("insert", 1, row("a")), *flips, *flips])
    assert [version[1] for version in site.chains()] == ["a", "b", "a", "b", "a"]


def test_a_bootstrap_row_does_not_take_in_an_insert_from_after_a_failover(site):
    site.table()
    site.load(
        [
            maxwell("insert", 9, row("a"), position="mysql-bin.000024:1000"),
            maxwell("bootstrap-insert", 9, row("a")),
            update(9, "a", "b") | {"position": "mysql-bin.000024:2000"},
            maxwell("delete", 9, row("b"), position="mysql-bin.000024:3000"),
            maxwell("insert", 9, row("a"), position="mysql-bin.000005:1000"),
        ]
    )
    assert live(site) == [(1, "a")]


def test_flips_go_on_after_a_resend_and_a_bootstrap_row(site):
    sent = [maxwell("insert", 1, row("a")), update(9, "a", "b"), update(9, "b", "a"), update(9, "a", "b")]
    site.table()
    site.load([*sent, *sent, maxwell("bootstrap-insert", 40, row("b")), update(9, "b", "a")])
    assert [version[1] for version in site.chains()] == ["a", "b", "a", "b", "a"]


def test_an_old_keys_delete_of_a_bootstrap_row_does_not_wait_for_the_rows_return(site):
    def moved_from(key, second, value, to):
        return maxwell("update", second, row(value, to), old={"id": key})

    site.table()
    site.load(
        [
            maxwell("insert", 1, row("a")),
            maxwell("bootstrap-insert", 120, row("a")),
            moved_from(4, 2, "b", 1),
            moved_from(2, 92, "a", 1),
        ]
    )
    site.load([moved_from(1, 2, "a", 2)])
    site.load([moved_from(1, 92, "b", 3)])
    assert live(site) == [(1, "a"), (3, "b")]


def test_an_old_change_that_no_before_image_confirms_takes_its_place_by_time(site):
    site.table()
    site.load([maxwell("insert", 1, row("a")), update(900, "b", "c"), update(600, "a", "b")])
    assert site.chains() == [(1, "a", 1, 600), (1, "b", 600, 900), (1, "c", 900, OPEN)]


def moved(second, key, to, value):
    return canal("UPDATE", second, [row(value, to)], [{"id": key}])


@pytest.mark.parametrize(
    ("messages", "want"),
    [
        ([moved(9, 1, 2, "a"), moved(9, 2, 1, "b")], [(1, "b"), (2, "a")]),
        ([moved(9, 1, 2, "a"), moved(9, 2, 3, "a")], [(3, "a")]),
        ([canal("INSERT", 1, [row("a"), row("a", 2)]), moved(9, 1, 2, "a"), moved(9, 2, 3, "a")], [(2, "a"), (3, "a")]),
    ],
    ids=["a swap of rows not seen before", "one row moved twice", "a shift of equal rows"],
)
def test_changes_of_key_in_one_second_with_no_position(site, messages, want):
    site.table()
    site.load(messages)
    assert live(site) == want


def test_a_bootstrap_row_goes_ahead_of_the_changes_in_another_file_that_start_from_it(site):
    site.table()
    site.load([maxwell("bootstrap-insert", 500, row("a"))])
    site.load([update(100, "a", "b"), update(101, "b", "c")])
    assert live(site) == [(1, "c")]


def test_equal_positions_in_two_files_leave_the_order_to_log_time(site):
    site.table()
    site.load([maxwell("insert", 1, row("a"), position="log.7:0")])
    site.load([update(2, "a", "b", position="log.7:0"), maxwell("delete", 3, row("b"), position="log.7:0")])
    assert site.chains() == [(1, "a", 1, 2), (1, "b", 2, 3)]


def test_a_merged_table_that_lags_in_one_partition_goes_by_log_time(site):
    site.table()
    site.load([maxwell("insert", 1, row("a")), maxwell("insert", 20, row("c"), table="t_1"), update(9, "a", "b")])
    assert site.chains() == [(1, "a", 1, 9), (1, "b", 9, 20), (1, "c", 20, OPEN)]


def test_a_copy_that_was_renamed_to_its_table_does_not_outlive_a_delete(site):
    site.table()
    site.load(
        [
            shard(0, "c", 1, "a", 10),
            shard(1, "c", 9, "a", 5),
            shard(0, "u", 9000, "b", 20),
            shard(0, "d", 9001, "b", 30),
        ]
    )
    assert live(site) == []


@pytest.mark.parametrize(
    ("messages", "want"),
    [
        ([maxwell("insert", 1, row("a")), update(900, "b", "a"), update(600, "a", "b")], [(1, "a")]),
        ([moved(9, 1, 2, "a"), canal("INSERT", 9, [row("a")])], [(2, "a")]),
        ([tidb("INSERT", 9, row("b")), tidb("DELETE", 9, row("a"))], [(1, "b")]),
        ([debezium("r", 100, row("a"), file=""), debezium("u", 95, row("b"), row("a"))], [(1, "b")]),
        ([debezium("u", 30, row("b"), row("a"), pos=4), debezium("u", 20, row("c"), row("b"), pos=5)], [(1, "c")]),
    ],
    ids=["a late flip", "partitions in turn", "a swap split by TiCDC", "a clock set back", "capture times that fall"],
)
def test_before_images_overrule_what_they_contradict(site, messages, want):
    site.table()
    site.load(messages)
    assert live(site) == want
