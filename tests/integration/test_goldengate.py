"""The messages of Oracle GoldenGate's JSON formatter."""

import random

import pytest

from harness import ID_AND_V, OPEN, SEED, clock, goldengate, row, table_text

WITH_W = ID_AND_V + ', { name = "w"; type = "string"; }'


def at(file, offset):
    return f"{file:010}{offset:010}"


@pytest.mark.parametrize("setting", ["", 'format = "ogg";'])
def test_operations_become_versions_whatever_their_order_and_repeats(site, setting):
    site.table(setting + 'outputs = ["zipper", "changes"];')
    first, second = {"ID": 1, "V": "a"}, {"ID": 1, "V": "b"}
    messages = [goldengate("I", 1, first), goldengate("U", 5, second, first), goldengate("D", 9, {"ID": 1})]
    site.load(reversed(messages))
    site.load(message | {"current_ts": clock(900)} for message in messages)
    assert site.chains() == [(1, "a", 1, 5), (1, "b", 5, 9)]
    assert sorted(r["zipper_position"] for r in site.rows("changes")) == [message["pos"] for message in messages]


def test_positions_order_one_transaction_across_trail_files_and_partitions(site, topic):
    site.tables(table_text(topic))
    positions = [at(0, 9_000_000_000), at(1, 20), "000" + at(1, 30), at(10, 5)]
    messages = [goldengate("U", 1, row(v), pos=pos) for v, pos in zip("abab", positions, strict=True)]
    topic.send(enumerate(reversed(messages)))
    site.call("backfill")
    assert site.chains() == [(1, "a", 1, 1), (1, "b", 1, 1), (1, "a", 1, 1), (1, "b", 1, OPEN)]


@pytest.mark.parametrize("file", [0, 7])
def test_a_new_trail_starts_its_positions_again(site, file):
    site.table()
    site.load([goldengate("I", 1, row("a"), pos=at(7, 5000)), goldengate("U", 500, row("b"), pos=at(file, 10))])
    assert site.chains() == [(1, "a", 1, 500), (1, "b", 500, OPEN)]


def test_a_row_of_an_initial_load_comes_before_the_changes_that_follow_it(site):
    site.table()
    site.load([goldengate("I", 100, row("a"), pos="-0000000000000000001"), goldengate("U", 5, row("b"))])
    assert site.chains()[-1] == (1, "b", 100, OPEN)


def test_a_compressed_update_keeps_the_columns_that_it_lacks(site):
    site.table(columns=WITH_W)
    site.load(
        [
            goldengate("I", 1, row("a", w="x")),
            goldengate("U", 2, row("b"), {}),
            goldengate("U", 3, {"w": None}, {"id": 1, "w": "x"}),
            goldengate("U", 4, row("c", 2), row("b", 2, w="y")),
        ]
    )
    assert site.chains("v", "w") == [
        (1, "a", "x", 1, 2),
        (1, "b", "x", 2, 3),
        (1, "b", None, 3, OPEN),
        (2, "c", "y", 4, OPEN),
    ]
    assert "missing_field" not in site.call("status", "--json").stdout


def test_a_key_update_takes_unchanged_columns_from_the_before_image(site):
    site.table()
    site.load([goldengate("I", 1, row("a")), goldengate("U", 5, {"id": 2}, row("a"))])
    assert site.chains() == [(1, "a", 1, 5), (2, "a", 5, OPEN)]


def test_a_compressed_key_update_is_a_dead_letter_until_null_is_allowed(site):
    site.table()
    site.load([goldengate("I", 1, row("a")), goldengate("U", 5, {"id": 2}, {"id": 1})], code=3)
    assert site.chains() == [(1, "a", 1, 5)]
    [letter] = site.rejected()
    assert 'lacks the field "v"' in letter["reason"] and "ALLCOLS" in letter["reason"]

    site.table('invalid = "null";')
    site.call("load", "--rejected")
    assert site.chains() == [(1, "a", 1, 5), (2, None, 5, OPEN)]


def test_one_statement_may_shift_keys(site):
    site.table()
    inserts = [goldengate("I", key, row(v, key)) for key, v in [(1, "a"), (2, "b")]]
    shifts = [goldengate("U", 5, row(v, key + 1), row(v, key), pos=at(8, key)) for key, v in [(1, "a"), (2, "b")]]
    site.load(inserts + shifts)
    assert [version[:2] for version in site.chains() if version[3] == OPEN] == [(2, "a"), (3, "b")]


def test_op_ts_is_in_each_tables_log_timezone_unless_it_names_a_zone(site, topic):
    site.tables(table_text(topic), table_text(topic, name="utc", settings='log_timezone = "UTC";'))
    topic.send([(0, goldengate("I", 1, row("a"))), (0, goldengate("I", 2, row("a", 2), op_ts=f"{clock(2)}+08:00"))])
    site.call("backfill")
    assert site.chains() == [(1, "a", 1, OPEN), (2, "a", 2, OPEN)]
    site.name = "utc"
    assert site.chains() == [(1, "a", 1 + 8 * 3600, OPEN), (2, "a", 2, OPEN)]


def test_positions_order_the_hour_that_repeats(site):
    site.table('log_timezone = "Europe/Berlin";')
    times = {"a": "2024-10-27 02:50:00", "b": "2024-10-27 02:10:00"}
    site.load(goldengate("U", n, row(v), op_ts=time) for n, (v, time) in enumerate(times.items()))
    assert [(v, end == OPEN) for _, v, _, end in site.chains()] == [("a", False), ("b", True)]


def test_a_date_may_have_a_colon_before_its_time(site):
    site.table(columns='{ name = "id"; type = "long"; }, { name = "v"; type = "datetime"; }')
    site.load([goldengate("I", 1, row("2001-02-03:04:05:06.700000000"))])
    assert site.chains() == [(1, "2001-02-03 04:05:06.700000", 1, OPEN)]


@pytest.mark.parametrize(("source", "ids"), [("SHOP.T", [1, 2]), ("PDB.T", [2]), ("T", [1, 2, 3])])
def test_source_matches_the_parts_of_the_table_name(site, source, ids):
    site.table(f'source = "{source}";')
    names = ["SHOP.T", "PDB.SHOP.T", "T", "SHOP.OTHER"]
    site.load(goldengate("I", key, row("a", key), table=name) for key, name in enumerate(names, 1))
    assert site.ids() == ids


def test_a_truncate_closes_the_rows_of_its_table(site):
    site.table('truncates = "close";')
    other = goldengate("I", 2, row("a", 2), table="SHOP.OTHER")
    site.load([goldengate("I", 1, row("a")), other, goldengate("T", 5, None)])
    assert site.chains() == [(1, "a", 1, 5), (2, "a", 2, OPEN)]


def test_a_message_that_cannot_be_used_says_why(site):
    site.table('format = "ogg";')
    reasons = {
        "operation keys": goldengate("INSERT", 1, row("a")),
        "its op_ts, ": goldengate("I", 1, row("a"), op_ts="04-OCT-24"),
        "metaColumnsTemplate": {"op_type": "I", "after": row("a")},
        "not a position in a trail": goldengate("I", 1, row("a"), pos="9" * 24),
        'its "after" is not an object': goldengate("U", 1, None, row("a")),
        "json_row": goldengate("I", 1, None) | row("a"),
    }
    site.load(reasons.values(), code=3)
    assert [part in letter["reason"] for part, letter in zip(reasons, site.rejected(), strict=True)] == [True] * 6


@pytest.mark.parametrize(("setting", "added"), [('format = "rows";', {}), ("", {"__op": "u"})])
def test_a_row_with_the_fields_of_an_operation_stays_a_row(site, setting, added):
    site.table(f'time = "op_ts"; {setting}', ID_AND_V + ', { name = "op_ts"; type = "timestamp"; }')
    site.load([goldengate("D", 3, row("inner", 2)) | row("a") | added])
    assert site.chains() == [(1, "a", 3, OPEN)]


def test_compressed_operations_with_resends_end_at_the_rows_of_the_source(site, topic):
    dice, rows, messages = random.Random(SEED), {}, []
    for number in range(3000):
        key, second, place = dice.randrange(60), number // 300, {"pos": at(number // 70, 1 + number % 70)}
        if key not in rows:
            rows[key] = row(dice.choice("ab"), key, w=dice.choice("ab"))
            messages.append(goldengate("I", second, dict(rows[key]), **place))
        elif (new_key := dice.randrange(60)) not in rows and dice.random() < 0.3:
            rows[new_key] = rows[key] | {"id": new_key}
            messages.append(goldengate("U", second, {"id": new_key}, rows.pop(key), **place))
        elif dice.random() < 0.3:
            del rows[key]
            messages.append(goldengate("D", second, {"id": key}, **place))
        else:
            changed = {"id": key, dice.choice("vw"): dice.choice(["a", "b", None])}
            before = dice.choice([{}, {name: rows[key][name] for name in changed}])
            messages.append(goldengate("U", second, changed, before, **place))
            rows[key] |= changed
        if dice.random() < 0.01:
            messages += messages[-dice.randrange(1, 200) :]
    site.tables(table_text(topic, columns=WITH_W))
    topic.send((message.get("after", message.get("before"))["id"], message) for message in messages)
    site.call("backfill")
    assert {key: row(v, key, w=w) for key, v, w, _, end in site.chains("v", "w") if end == OPEN} == rows
