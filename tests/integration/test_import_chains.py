"""What the fold makes of imported versions, alone and with logged changes."""

import shutil
from random import Random

import pytest

from harness import DAY, ID_AND_V, OPEN, SEED, assert_same, clock, debezium, row
from zipper_files import import_versions

GAPS = [(1, "a", 0, 10), (1, "b", 20, 30), (1, "b", 30, 40)]
TIMED = ID_AND_V + ', { name = "at"; type = "datetime"; track = false; }'


def in_both_orders(site, versions, changes, fields="id,v"):
    """The chains, which must not depend on whether the import comes first."""
    import_versions(site, versions, fields)
    site.load(changes)
    rows = site.rows()
    shutil.rmtree(site.folder / "var")
    site.load(changes)
    import_versions(site, versions, fields)
    assert_same(site.rows(), rows)
    return site.chains()


def test_a_gap_and_a_last_end_are_deletes(site):
    site.table('outputs = ["zipper", "latest", "changes"];')
    import_versions(site, [*GAPS, (2, "live", 0, OPEN)])
    assert site.chains() == [*GAPS, (2, "live", 0, OPEN)]
    assert [r["v"] for r in site.rows("latest")] == ["live"]
    assert site.rows("changes") == []

    site.table('deletes = "mark";')
    site.call("flush")
    assert site.chains("v", "zipper_deleted")[:5] == [
        (1, "a", False, 0, 10),
        (1, "a", True, 10, 20),
        (1, "b", False, 20, 30),
        (1, "b", False, 30, 40),
        (1, "b", True, 40, OPEN),
    ]
    site.table('deletes = "ignore";')
    site.call("flush")
    assert site.chains()[:3] == [(1, "a", 0, 20), (1, "b", 20, 30), (1, "b", 30, OPEN)]


@pytest.mark.parametrize(
    ("deletes", "chain"),
    [
        ("close", [(1, "a", 0, 10), (1, "c", 20, OPEN)]),
        ("mark", [(1, "a", 0, 10), (1, "b", 10, 20), (1, "c", 20, OPEN)]),
        ("ignore", [(1, "a", 0, 20), (1, "c", 20, OPEN)]),
    ],
)
@pytest.mark.parametrize("field", ["is_del", "removed", "zipper_deleted"])
def test_a_row_that_is_flagged_is_a_delete(site, deletes, chain, field):
    columns = ID_AND_V + ', { name = "removed"; from = "is_del"; type = "int"; }'
    site.table(f'deletes = "{deletes}"; deleted_when = {{ field = "is_del"; in = [1]; }};', columns)
    import_versions(site, [(1, "a", 0, 0, 10), (1, "b", 1, 10, 20), (1, "c", 0, 20, OPEN)], f"id,v,{field}")
    assert site.chains() == chain


def test_a_daily_grain_keeps_the_last_version_of_each_day(site):
    site.table('grain = "day";')
    import_versions(site, [(1, "a", 0, 10), (1, "b", 10, DAY), (1, "c", DAY, DAY + 5), (1, "d", DAY + 5, 3 * DAY)])
    assert site.chains() == [(1, "b", 10, DAY + 5), (1, "d", DAY + 5, 3 * DAY)]


@pytest.mark.parametrize(
    ("change", "chain"),
    [
        (debezium("u", 50, row("c")), [("a", 0, 10), ("b", 20, 50), ("c", 50, OPEN)]),
        (debezium("u", 50, row("b")), [("a", 0, 10), ("b", 20, OPEN)]),
        (debezium("d", 50, row("b")), [("a", 0, 10), ("b", 20, 50)]),
        (debezium("u", 5, row("c")), [("a", 0, 5), ("c", 5, OPEN)]),
        (debezium("c", 15, row("c")), [("a", 0, 10), ("c", 15, OPEN)]),
        (debezium("c", 20, row("b")), [("a", 0, 10), ("b", 20, OPEN)]),
        (debezium("c", 0, row("c")), [("c", 0, OPEN)]),
        (debezium("r", 50, row("b")), [("a", 0, 10), ("b", 20, OPEN)]),
        (debezium("r", 50, row("c")), [("a", 0, 10), ("b", 20, 50), ("c", 50, OPEN)]),
    ],
)
def test_they_count_up_to_the_first_logged_change(site, change, chain):
    site.table()
    assert in_both_orders(site, [(1, "a", 0, 10), (1, "b", 20, OPEN)], [change]) == [(1, *v) for v in chain]


@pytest.mark.parametrize("op", ["u", "r"])
@pytest.mark.parametrize(("at", "start"), [(40, 40), (25, 50), (20, 50), (3, 50)])
def test_a_time_that_the_source_did_not_update_takes_no_imported_history_away(site, op, at, start):
    site.table('time = "at";', TIMED)
    versions = [(1, "a", clock(0), 0, 20), (1, "b", clock(25), 20, OPEN)]
    chain = in_both_orders(site, versions, [debezium(op, 50, row("c", at=clock(at)))], "id,v,at")
    assert chain == [(1, "a", 0, 20), (1, "b", 20, start), (1, "c", start, OPEN)]


def test_a_change_that_the_import_already_shows_adds_no_version(site):
    site.table('time = "at";', TIMED)
    versions = [(1, "a", clock(0), 0, 20), (1, "b", clock(20), 20, 30), (1, "c", clock(30), 30, OPEN)]
    changes = [debezium("u", 21, row("b", at=clock(20))), debezium("u", 31, row("c", at=clock(30)))]
    assert in_both_orders(site, versions, changes, "id,v,at") == [(1, "a", 0, 20), (1, "b", 20, 30), (1, "c", 30, OPEN)]


def test_a_partial_update_and_a_truncate_go_on_from_the_imported_row(site):
    site.table('truncates = "close";', ID_AND_V + ', { name = "w"; type = "string"; }')
    changes = [debezium("u", 10, row("b")), debezium("t", 20, None)]
    in_both_orders(site, [(1, "a", "kept", 0, OPEN), (2, "a", "x", 0, OPEN)], changes, "id,v,w")
    assert site.chains("v", "w") == [(1, "a", "kept", 0, 10), (1, "b", "kept", 10, 20), (2, "a", "x", 0, 20)]


def draw_story(seed):
    """Changes of many keys over ten days, and the zipper table that they make."""
    dice, changes, versions = Random(seed), [], []
    for key in range(150):
        times = sorted(dice.sample(range(0, 10 * DAY, DAY // 4), dice.randint(1, 8)))
        value = None
        for second, until in zip(times, [*times[1:], OPEN], strict=True):
            old, value = value, None if value and dice.random() < 0.3 else f"v{second}"
            op = "d" if value is None else "u" if old else "c"
            changes.append((second, debezium(op, second, row(value or old, key), row(old, key) if op == "u" else None)))
            versions += [(key, value, second, until)] if value else []
    return sorted(changes, key=lambda pair: pair[0]), versions


def exported_at(versions, moment):
    return [(k, v, s, e if e != OPEN and e < moment else OPEN) for k, v, s, e in versions if s < moment]


@pytest.mark.parametrize("keep", ["", "keep_days = 6;"])
@pytest.mark.parametrize("settings", ["", 'deletes = "mark";', 'deletes = "ignore";', 'grain = "day";'])
def test_an_export_and_the_later_changes_give_what_the_whole_log_does(site, settings, keep):
    changes, versions = draw_story(SEED)
    site.table(settings + keep)
    site.load(change for _, change in changes)
    site.call("flush")
    whole = site.rows()
    shutil.rmtree(site.folder / "var")

    import_versions(site, exported_at(versions, 6 * DAY))
    import_versions(site, exported_at(versions, 7 * DAY))
    site.load(change for second, change in changes if second >= 6.5 * DAY)
    site.call("flush")
    assert_same(site.rows(), whole)
    import_versions(site, exported_at(versions, 7 * DAY))
    assert_same(site.rows(), whole)

    shutil.rmtree(site.folder / "var/state")
    site.call("recover")
    import_versions(site, exported_at(versions, 7 * DAY))
    assert_same(site.rows(), whole)


def test_after_recover_the_log_goes_on_from_the_imported_versions(site):
    changes, versions = draw_story(SEED)
    site.table()
    import_versions(site, exported_at(versions, 7 * DAY))
    shutil.rmtree(site.folder / "var/state")
    site.call("recover")
    site.load(change for second, change in changes if second >= 6 * DAY)
    assert site.chains() == versions
