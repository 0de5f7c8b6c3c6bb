"""`recover` makes a state from the output, which then goes on as if the state had never been lost."""

import json
import shutil
from pathlib import Path
from random import Random

import pytest

import iceberg
import model
import shop
from databases_config import configure, typed, types, versions
from harness import DAY, ID_AND_V, OPEN, SEED, assert_same, canonical, clock, debezium, insert, row, table_text, until
from nodes import Trade
from problem_list import problems
from scenarios import FORMS, draw_log, draw_settings

OUTPUTS = ("zipper", "latest", "changes")


def lose_state(site):
    shutil.rmtree(site.folder / "var" / "state")


def recover(site, *args, code=0):
    lose_state(site)
    return site.call("recover", *args, code=code)


def all_rows(site, outputs=OUTPUTS):
    return [{"output": output} | r for output in outputs for r in site.rows(output)]


def update(second, new, old, key=1):
    return debezium("u", second, row(new, key), row(old, key))


@pytest.mark.parametrize("form", shop.FORMATS)
def test_the_shop_stays_true_through_many_losses(site, form):
    truth = shop.Truth()
    messages = [shop.FORMATS[form](change) for change in shop.binlog(300, days=3, seed=SEED, truth=truth)]
    site.orders('"zipper", "latest"')
    rng, done = Random(SEED), 0
    for cut in sorted(rng.sample(range(1, len(messages)), 12)):
        site.load(messages[rng.choice([done, done, max(done - 40, 0), 0]) : cut])
        before, done = all_rows(site, ("zipper", "latest")), cut
        recover(site)
        assert_same(all_rows(site, ("zipper", "latest")), before)
    site.load(messages[done:])
    assert_same(site.rows(), truth.zipper)
    assert_same(site.rows("latest"), truth.latest)
    site.call("verify")


def test_the_service_goes_on_from_the_offsets_of_the_commit(site, topic):
    site.orders(topic=topic)
    trade = Trade(topic, orders=300, partition_of=lambda change: (change.after or change.before)["id"])
    for _ in range(5):
        trade.send(170)
        site.call("backfill")
        recover(site)
    sent, rows = trade.sent, trade.close()
    site.serve()
    until(lambda: canonical(site.rows()) == canonical(rows), "the rows to be right", every_s=0.3)
    assert sum(site.metric("zipperd_changes_total")) == trade.sent - sent
    site.call("backfill")
    assert_same(site.rows(), rows)


@pytest.mark.parametrize("draw", range(6))
@pytest.mark.parametrize("form", FORMS)
def test_no_row_changes_whatever_the_settings(site, form, draw):
    rng = Random(f"{SEED} {form} {draw} recovered")
    settings, log = draw_settings(rng, form), draw_log(rng, form)
    site.table(settings.table_text(), settings.columns_text())
    site.load(log)
    site.call("snapshot", "t", model.partition_of(1, "day")["pt"])
    before = all_rows(site, (*OUTPUTS, "snapshot"))
    recover(site)
    assert_same(all_rows(site, (*OUTPUTS, "snapshot")), before)
    site.load(log)
    assert_same(all_rows(site, (*OUTPUTS, "snapshot")), before)


def test_a_replay_that_ends_in_a_truncate_leaves_the_rows_of_other_source_tables(site):
    site.table('truncates = "close";')
    inserts = [debezium("c", key, row("a", key), table=f"t_{key}") for key in (1, 2)]
    log = [*inserts, debezium("t", 9, None, table="t_1")]
    site.load(log)
    recover(site)
    site.load(log)
    assert site.chains() == [(1, "a", 1, 9), (2, "a", 2, OPEN)]


@pytest.mark.parametrize(("first", "replayed"), [("c", 1), ("c", 2), ("u", 2), ("d", 2)])
def test_a_replayed_delete_from_before_a_backdated_version_does_not_end_it(site, first, replayed):
    rules = 'created = "born"; backdate_first = true; deleted_when = { field = "is_del"; in = [1]; };'
    site.table(rules, model.Settings().columns_text())
    gone, back = (row("a", born=clock(0), is_del=flag) for flag in (1, 0))
    delete = debezium(first, 10, gone, gone if first == "u" else None)
    log = [delete, debezium("c", 20, back) if first == "d" else debezium("u", 20, back, gone)]
    site.load(log)
    recover(site)
    site.load(log[:replayed])
    assert site.chains() == [(1, "a", 0, OPEN)]


def test_a_change_that_the_files_lack_goes_to_its_place(site):
    site.table()
    site.load([debezium("c", 1, row("a")), update(20, "c", "b"), insert(2), update(30, "b", "a", key=2)])
    recover(site)
    site.load([update(10, "b", "a"), update(20, "a", "c")])
    assert site.chains()[:4] == [(1, "a", 1, 10), (1, "b", 10, 20), (1, "c", 20, 20), (1, "a", 20, OPEN)]


def test_a_value_may_return_although_the_time_column_stands_still(site):
    site.table('time = "at";', model.Settings().columns_text())
    rows = [row(value, at=clock(0)) for value in "aba"]
    site.load([debezium("c", 0, rows[0]), debezium("u", 10, rows[1], rows[0]), insert(99)])
    recover(site)
    site.load([debezium("u", 20, rows[2], rows[1])])
    assert site.chains()[:3] == [(1, "a", 0, 10), (1, "b", 10, 20), (1, "a", 20, OPEN)]


def test_a_table_with_only_its_latest_rows_keeps_those(site):
    site.table('outputs = ["latest"];')
    site.load([insert(1), insert(2), update(5, "b", "a"), insert(9)])
    assert "earlier versions" in recover(site).stderr
    site.load([insert(1), update(16, "c", "a", key=2)])
    assert sorted((r["id"], r["v"]) for r in site.rows("latest")) == [(1, "b"), (2, "c"), (9, "a")]


@pytest.mark.parametrize("form", ["avro", "parquet"])
def test_merge_on_read_gives_back_no_deleted_row(site, form):
    site.table(f'flush = {{ mode = "merge-on-read"; format = "{form}"; }};')
    site.load(debezium("c", 1, row(f"{Random(key).random()}", key)) for key in range(5000))
    site.load([update(5, "b", "a", key=7), debezium("d", 6, row("a", 8))])
    assert list(site.out.glob("t/_store/**/*-deletes.parquet"))
    before = iceberg.assert_is_true(site)
    rows = before.rows()
    recover(site)
    after = iceberg.assert_is_true(site)
    assert_same(after.rows(), rows)
    assert after.metadata["table-uuid"] == before.metadata["table-uuid"]


def test_an_object_store_is_recovered_too(lake):
    lake.table()
    lake.use_s3()
    lake.load([insert(1), update(5, "b", "a"), "not an event"], code=3)
    recover(lake)
    lake.load([update(6, "c", "b")])
    assert lake.chains() == [(1, "a", 1, 5), (1, "b", 5, 6), (1, "c", 6, OPEN)]
    assert [letter["message"] for letter in lake.rejected()] == ["not an event"]


def test_discovered_tables_come_back_and_go_on_evolving(site):
    configure(site)
    site.load([typed("INSERT", 1, {"id": ("int", 1), "unit price": ("decimal(5,2)", "1.50")})])
    before = types(site)
    recover(site)
    assert types(site) == before
    site.load([typed("INSERT", 2, {"id": ("int", 2), "unit price": ("decimal(9,3)", "2.125"), "v": ("text", "x")})])
    assert [tuple(map(str, v)) for v in versions(site, list(before)[1], "v")] == [
        ("1", "1.500", "None"),
        ("2", "2.125", "x"),
    ]


def test_dead_letters_come_back_and_can_be_retried(site):
    site.table(columns='{ name = "id"; type = "long"; }, { name = "v"; type = "int"; }')
    site.load([debezium("c", 1, row(5)), debezium("c", 2, row("five", 2))], code=3)
    letters = site.rejected()
    recover(site)
    assert site.rejected() == letters and problems(site, "dead_letters")
    site.table()
    site.call("load", "--rejected")
    assert site.chains() == [(1, "5", 1, OPEN), (2, "five", 2, OPEN)]


def test_the_output_of_the_first_release_is_recovered(site):
    shutil.unpack_archive(Path(__file__).parent / "released" / "format-1.tar.gz", site.folder)
    before = all_rows(site)
    recover(site)
    assert_same(all_rows(site), before)
    site.load([debezium("d", 2 * DAY, row("e"))])
    assert site.chains()[2] == (1, "e", DAY + 1, 2 * DAY)


def test_it_refuses_what_would_lose_history(site):
    site.tables(table_text(), table_text(name="u"))
    assert "no commit" in site.call("recover", code=1).stderr
    site.load([insert(1)])
    assert "holds a state" in site.call("recover", code=1).stderr
    lose_state(site)
    assert "zipperd recover" in site.call("flush", code=1).stderr

    site.tables(table_text(key='"v"'), table_text(name="u"))
    assert "key has changed" in site.call("recover", code=2).stderr
    site.tables(table_text())
    assert '"u"' in site.call("recover", code=2).stderr
    site.call("recover", "--force")
    assert site.ids() == site.ids("u") == [1]


@pytest.mark.parametrize(
    ("settings", "columns", "named"),
    [
        ('open_end = "2050-01-01 00:00:00";', "", "'open_end'"),
        ('outputs = ["zipper", "changes"];', "", "outputs"),
        ("", ', { name = "n"; type = "int"; }', "columns"),
    ],
)
def test_a_config_that_would_change_the_rows_is_refused(site, settings, columns, named):
    site.table(settings, ID_AND_V + columns)
    site.load([insert(1)])
    site.table()
    assert named in recover(site, code=2).stderr


def test_dates_as_bounds_expire_alike_before_and_after(site):
    site.table('time = "on"; keep_days = 1;', ID_AND_V + ', { name = "on"; type = "date"; }')
    hours = {1: "a", 8: "b", 9: "c", 30: "d"}
    site.load(debezium("u", hour * 3600, row(v, on=clock(hour * 3600)[:10])) for hour, v in hours.items())
    site.call("flush")
    before = site.rows()
    recover(site)
    assert_same(site.rows(), before)


def test_a_damaged_file_is_named_and_leaves_no_state(site):
    site.table()
    site.load([insert(1)])
    [path] = site.files()
    intact = path.read_bytes()
    path.write_bytes(intact[:-30] + bytes(30))
    assert path.name in recover(site, code=1).stderr
    path.write_bytes(intact)
    site.call("recover")
    assert site.ids() == [1]


def test_a_cluster_that_has_lost_its_states_and_backups_goes_on(site, cluster, topic):
    site.orders(topic=topic)
    cluster.configure(shards=3)
    node, trade = cluster.nodes[0], Trade(topic, orders=300, partition_of=lambda c: (c.after or c.before)["id"])
    trade.send(500)
    node.call("backfill")
    before = canonical(site.rows())
    assert "--force" in node.call("recover", code=1).stderr
    shutil.rmtree(node.state)
    shutil.rmtree(cluster.backups)
    node.call("recover")
    assert canonical(site.rows()) == before
    rows = trade.close()
    cluster.start(node)
    cluster.assert_rows_become(rows)
    assert json.loads(node.call("status", "--json").stdout)["tables"][0]["changes"] == trade.sent - 500
