"""Editing the config of a table that has history. test_model.py redraws the fold's settings at random."""

from decimal import Decimal

import pytest

from harness import DAY, ID_AND_V, OPEN, canal, debezium, insert, row, table_text

ID = '{ name = "id"; type = "long"; }'
WITH_W = ID_AND_V + ', { name = "w"; type = "int"; }'
LIFE = [debezium("c", 1, row("a", w=5)), debezium("u", 2, row("a", w=6)), debezium("u", 3, row("b", w=6))]


def v_is(kind, more=""):
    return f'{ID}, {{ name = "v"; type = "{kind}"; {more} }}'


def restart_with(site, *arguments, **settings):
    site.table(*arguments, **settings)
    site.load([])


def test_closed_when_moves_chains_both_ways(site):
    site.table()
    site.load(LIFE)
    for state, status in [("b", "history"), ("a", "active")]:
        restart_with(site, f'closed_when = {{ column = "v"; in = ["{state}"]; }};')
        assert [r["zipper_status"] for r in site.rows()] == [status] * 2


def test_another_open_end(site):
    site.table()
    site.load([insert(1)])
    restart_with(site, 'open_end = "2024-10-05";')
    assert site.chains() == [(1, "a", 1, DAY)]


def test_outputs_come_and_go(site):
    site.table()
    site.load(LIFE)
    restart_with(site, 'outputs = ["latest", "changes"];')
    assert [len(site.rows(output)) for output in ("zipper", "latest", "changes")] == [0, 1, 3]
    site.load([debezium("u", 4, row("c"))])
    restart_with(site)
    assert [len(site.rows(output)) for output in ("zipper", "latest", "changes")] == [3, 0, 0]


def test_a_new_layout_leaves_nothing_of_the_old(site):
    site.table()
    site.load(LIFE)
    restart_with(site, 'partition = "ymd";')
    assert [path.name for path in (site.out / "t" / "zipper").iterdir()] == ["year=2024"]
    assert site.chains() == [(1, "a", 1, 3), (1, "b", 3, OPEN)]


def test_the_service_applies_a_setting_with_no_message_to_prompt_it(site, topic):
    site.tables(table_text(topic))
    site.load(LIFE)
    site.tables(table_text(topic, settings='grain = "day";'))
    site.start()
    site.wait_for_ids([1])


def test_an_edit_that_means_nothing_rewrites_no_file(site):
    site.table()
    site.load(LIFE)
    before = site.files()
    restart_with(site, '# as before\ndeletes = "close";', top="memory_mb = 256;")
    assert site.files() == before


def test_a_new_column_is_null_in_old_versions(site):
    site.table()
    site.load(LIFE)
    site.table(columns=WITH_W)
    site.load([debezium("u", 4, row("b", w=7))])
    assert site.chains("v", "w") == [(1, "a", None, 1, 3), (1, "b", None, 3, 4), (1, "b", 7, 4, OPEN)]


def test_a_backfill_fills_a_new_column_without_doubling_a_flip(site, topic):
    flips = [canal("UPDATE", 1, [row(v, w=5)], [{"v": old}]) for old, v in ("ab", "ba", "ab")]
    topic.send((0, message) for message in flips)
    site.tables(table_text(topic))
    site.call("backfill")
    site.tables(table_text(topic, columns=WITH_W))
    site.call("backfill")
    assert site.chains("v", "w") == [(1, "b", 5, 1, 1), (1, "a", 5, 1, 1), (1, "b", 5, 1, OPEN)]


def test_a_dropped_column_takes_its_versions_with_it(site):
    site.table(columns=WITH_W)
    site.load(LIFE)
    restart_with(site)
    assert site.chains() == [(1, "a", 1, 3), (1, "b", 3, OPEN)] and "w" not in site.rows()[0]


def test_a_dropped_name_comes_back_as_a_new_column(site):
    site.table(columns=WITH_W)
    site.load(LIFE)
    restart_with(site)
    restart_with(site, columns=WITH_W.replace('"int"', '"string"'))
    assert site.chains("v", "w") == [(1, "a", None, 1, 3), (1, "b", None, 3, OPEN)]


def test_reordered_columns_keep_their_values(site):
    site.table(columns=WITH_W)
    site.load(LIFE)
    before = site.chains("v", "w")
    restart_with(site, columns='{ name = "w"; type = "int"; }, { name = "v"; type = "string"; }, ' + ID)
    assert list(site.rows()[0])[:3] == ["w", "v", "id"] and site.chains("v", "w") == before


@pytest.mark.parametrize(
    "narrow, wide, old, new",
    [
        ("int", "long", -7, 2**40),
        ("decimal(3,2)", "decimal(30,2)", Decimal("-1.50"), Decimal("12345678901234567890.12")),
    ],
)
def test_a_column_can_be_widened(site, narrow, wide, old, new):
    site.table(columns=v_is(narrow))
    site.load([canal("INSERT", 1, [row(old)])])
    site.table(columns=v_is(wide))
    site.load([canal("UPDATE", 2, [row(new)], [{"v": old}])])
    assert site.chains() == [(1, old, 1, 2), (1, new, 2, OPEN)]


def test_a_key_can_be_widened(site):
    site.table(columns=ID_AND_V.replace("long", "int"))
    site.load(LIFE[:1])
    site.table()
    site.load(LIFE[2:])
    assert site.chains() == [(1, "a", 1, 3), (1, "b", 3, OPEN)]


def test_a_renamed_source_field_is_followed_from_then_on(site):
    site.table()
    site.load([debezium("c", 1, row("a", renamed="not yet"))])
    site.table(columns=v_is("string", 'from = "renamed";'))
    site.load([debezium("u", 2, {"id": 1, "renamed": "b"})])
    assert site.chains() == [(1, "a", 1, 2), (1, "b", 2, OPEN)]


def test_the_values_of_deleted_when_apply_to_what_is_stored(site):
    site.table('deleted_when = { field = "w"; in = [9]; };')
    site.load(LIFE)
    restart_with(site, 'deleted_when = { field = "w"; in = [6]; };')
    assert site.chains() == [(1, "a", 1, 2)]


@pytest.mark.parametrize(
    "old, new",
    [
        ('key = ["id"]', 'key = ["id", "v"]'),
        ('"long"', '"int"'),
        ('"string"', '"bytes"'),
        ("decimal(10,2)", "decimal(9,2)"),
        ("decimal(10,2)", "decimal(11,4)"),
        ("Asia/Shanghai", "UTC"),
        ('field = "is_del"', 'field = "removed"'),
    ],
)
def test_what_the_state_cannot_follow_is_refused(site, old, new):
    site.table(
        'deleted_when = { field = "is_del"; in = [1]; };', ID_AND_V + ', { name = "w"; type = "decimal(10,2)"; }'
    )
    site.load(LIFE)
    sound, before = site.config.read_text(), site.files()
    site.config.write_text(sound.replace(old, new))
    assert "backfill --rebuild" in site.load([insert(2)], code=2).stderr
    site.config.write_text(sound)
    site.load([])
    assert site.files() == before


def test_a_table_left_out_for_a_while_keeps_its_history(site, topic):
    topic.insert([1])
    site.tables(table_text(topic), table_text(topic, name="u"))
    site.call("backfill")
    topic.expire(1, below=1)
    topic.insert([2])
    site.tables(table_text(topic))
    site.call("backfill")
    assert site.ids("u") == [1]
    site.tables(table_text(topic, name="u"), table_text(topic))
    site.call("backfill")
    assert site.ids("u") == site.ids("t") == [1, 2]
