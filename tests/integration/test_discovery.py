"""An entry of `databases` gives each source table a table: its name, its key, its offsets and its watermark."""

import json
import signal

import pytest

from databases_config import OPEN_END, configure, listed, send_keyed, typed, types, untyped, versions
from harness import DAY, Topic, as_lines, canal, debezium, maxwell, row, seconds, table_text, until
from problem_list import messages, problems

EVERY_SECOND = "flush = { interval_s = 1; };"


def inserts(*tables, second=1, **more):
    return [untyped("insert", second, row(name), name, **more) for name in tables]


def reasons(site):
    return [letter["reason"] for letter in site.rejected()]


def test_each_source_table_becomes_a_table_with_the_databases_defaults(site):
    configure(site, 'source = "shop.*"; exclude = ["shop._*"];')
    site.load(inserts("a", "b", "_tmp") + inserts("c", database="crm"))
    assert {name: (t["source"], t["key"], t["state"]) for name, t in listed(site).items()} == {
        "shop_a": ("shop.a", ["id"], "active"),
        "shop_b": ("shop.b", ["id"], "active"),
    }
    [version] = site.rows(table="shop_a")
    assert (version["v"], "pt" in version) == ("a", False)
    assert (seconds(version["zipper_start_time"]), seconds(version["zipper_end_time"])) == (1, OPEN_END)
    assert "id long, v string" in site.call("tables").stdout


def test_every_command_takes_a_discovered_table(site):
    configure(site, 'outputs = ["zipper", "latest"];')
    site.load([*inserts("a"), untyped("update", 2 * DAY, row("later"), "a")])
    assert [v["v"] for v in json.loads(site.call("history", "shop_a", 1, "--json").stdout)] == ["a", "later"]
    assert "shop_a_latest" in site.call("ddl", "shop_a", "--dialect", "spark").stdout
    assert "/shop_a/_store/zipper/" in site.call("files", "shop_a").stdout
    site.call("wait", "shop_a", "2024-10-04", "--timeout", 0)
    site.call("snapshot", "shop_a", "2024-10-04")
    assert [r["v"] for r in site.rows("snapshot", "shop_a")] == ["a"]
    site.call(
        "load",
        "--table",
        "shop_a",
        site.file(as_lines([*inserts("b"), untyped("insert", 3, row("x", 2), "a")]), ".jsonl"),
    )
    assert site.ids("shop_a") == [1, 1, 2]
    assert list(listed(site)) == ["shop_a"]
    site.call("verify")
    assert 'did you mean "shop_a"' in site.call("history", "shop_b", 1, code=2).stderr
    assert "zipperd tables" in site.call("files", "nothing", code=2).stderr
    assert "add --table" in site.call("load", site.file("id,v\n1,a\n", ".csv"), code=2).stderr


@pytest.mark.parametrize(
    ("pattern", "source", "name"),
    [
        ("", {"db": "trade", "schema": "public", "table": "orders"}, "public_orders"),
        (
            'name = "ods_{database}_{table}";',
            {"db": "trade", "schema": "public", "table": "orders"},
            "ods_trade_orders",
        ),
        ("", {"db": "my-shop", "table": "订单"}, "my_x2Dshop__x8BA2_x5355"),
        ('name = "{table}";', {"table": "2024"}, "t2024"),
        ('name = "{table}";', {"table": "../_x"}, "t_x2E_x2E_x2F_x"),
    ],
)
def test_a_name_follows_the_pattern(site, pattern, source, name):
    configure(site, pattern, f'{{ name = "{name}"; key = ["id"]; }}')
    site.load([debezium("c", 1, row("a"), **source)])
    assert versions(site, "v", table=name) == [(1, "a")]


def test_a_pattern_that_leaves_out_the_database_merges_its_shards(site):
    configure(site, 'source = "shard_*.*"; name = "{table}";')
    site.load([untyped("insert", key, row("a", key), database=f"shard_{key}") for key in (1, 2)])
    assert site.ids("t") == [1, 2]


def test_two_source_tables_never_share_a_name_by_accident(site):
    configure(site)
    site.load(inserts("b_c", database="a"))
    site.load(inserts("c", database="a_b") + inserts("B_C", database="a"), code=3)
    assert versions(site, "v", table="a_b_c") == [(1, "b_c")]
    assert ['another table already has its name, "a_b_c"' in reason for reason in reasons(site)] == [True, True]

    configure(site, 'exclude = ["a.b_c"];')
    site.load(inserts("c", database="a_b", second=2), code=3)
    assert versions(site, "v", table="a_b_c") == [(1, "b_c")]


def test_tables_past_the_limit_wait_as_dead_letters(site):
    configure(site, "max_tables = 2;")
    site.load(inserts("a", "b", "c"), code=3)
    assert list(listed(site)) == ["shop_a", "shop_b"]
    assert "'max_tables' allows, which is 2" in reasons(site)[0]
    configure(site, "max_tables = 3;")
    site.call("load", "--rejected")
    assert (site.ids("shop_c"), site.rejected()) == ([1], [])


def test_a_table_with_no_key_waits_until_it_is_given_one(site):
    configure(site)
    site.load([maxwell("insert", 1, row("a")), maxwell("update", 2, row("b")), *inserts("other")], code=3)
    assert (listed(site)["shop_t"]["state"], types(site)) == ("needs_key", {"id": "long", "v": "string"})
    assert (site.files(table="shop_t"), site.ids("shop_other")) == (set(), [1])
    assert [table for table, _ in messages(site, "dead_letters")] == ["shop_t"]
    assert "a key is never guessed" in reasons(site)[0]
    assert "no key yet" in site.call("history", "shop_t", 1, code=1).stderr

    configure(site, tables='{ name = "shop_t"; key = ["id"]; }')
    site.call("load", "--rejected")
    assert (versions(site, "v"), site.rejected()) == ([(1, "a"), (1, "b")], [])


@pytest.mark.parametrize(
    ("key", "value"),
    [
        ({"id": 1, "v": "a"}, debezium("c", 1, row("a"))),
        ({"schema": {"fields": []}, "payload": {"id": 1, "v": "a"}}, debezium("u", 1, row("a"))),
        ({"id": 1, "v": "a", "__dbz__physicalTableIdentifier": "x"}, debezium("r", 1, row("a"))),
        ({"database": "shop", "table": "t", "pk.id": 1, "pk.v": "a"}, maxwell("insert", 1, row("a"))),
        (["shop", "t", [{"id": 1}, {"v": "a"}]], maxwell("insert", 1, row("a"))),
        ("anything", canal("INSERT", 1, [row("a")], pkNames=["id", "v"])),
    ],
)
def test_the_key_is_the_one_that_the_message_declares(site, topic, key, value):
    configure(site, topics=topic.name)
    send_keyed(topic, [(key, value)])
    site.call("backfill")
    assert listed(site)["shop_t"]["key"] == ["id", "v"]


@pytest.mark.parametrize("key", [None, 1, {"database": "shop", "table": "t", "_uuid": "x"}, {"id": 1, "tenant": 2}])
def test_a_kafka_key_that_is_not_the_rows_gives_none(site, topic, key):
    configure(site, topics=topic.name)
    send_keyed(topic, [(key, maxwell("insert", 1, row("a")))])
    site.call("backfill", code=3)
    assert listed(site)["shop_t"]["state"] == "needs_key"


def test_a_delete_with_no_row_may_come_first(site, topic):
    configure(site, topics=topic.name)
    send_keyed(topic, [({"id": 1}, debezium("d", 2, None)), ({"id": 1}, debezium("c", 1, row("a")))])
    site.call("backfill")
    assert [(r["v"], seconds(r["zipper_end_time"])) for r in site.rows(table="shop_t")] == [("a", 2)]


def test_a_truncate_may_come_first(site):
    configure(site, 'truncates = "close";')
    site.load([canal("TRUNCATE", 2, [], isDdl=True)])
    site.load([canal("INSERT", 1, [row("a")])])
    assert [seconds(r["zipper_end_time"]) for r in site.rows(table="shop_t")] == [2]


def test_a_key_that_changes_in_the_source_merges_no_rows(site):
    configure(site)
    first = site.file(as_lines(inserts("t")), ".jsonl")
    site.call("load", first)
    changes = [("insert", 2, "b"), ("insert", 3, "c"), ("update", 4, "c"), ("delete", 5, "c")]
    site.load([untyped(op, at, row(v), primary_key_columns=["id", "v"]) for op, at, v in changes], code=3)
    assert len(reasons(site)) == len(changes)
    assert versions(site, "v") == [(1, "t")]
    assert "the source's primary key is (id, v), and the table's is (id)" in reasons(site)[0]

    configure(site, tables='{ name = "shop_t"; key = ["id", "v"]; }')
    assert "its key has changed" in site.call("flush", code=2).stderr
    site.call("backfill", "--rebuild", "--table", "shop_t", first)
    site.call("load", "--rejected")
    assert sorted((r["v"], r["zipper_version"]) for r in site.rows(table="shop_t")) == [("b", 1), ("c", 1), ("t", 1)]


def test_a_null_in_the_first_row_does_not_shorten_the_key(site):
    configure(site)
    site.load([untyped("insert", 1, row(v), primary_key_columns=["id", "v"]) for v in (None, "a", "b")], code=3)
    assert (listed(site)["shop_t"]["key"], sorted(versions(site, "v"))) == (["id", "v"], [(1, "a"), (1, "b")])


def test_an_entry_of_tables_adds_to_a_discovered_table(site):
    addition = """{ name = "shop_t"; time = "at"; partition = "day"; flush = { format = "parquet"; };
        closed_when = { column = "v"; in = ["done"]; };
        columns = ({ name = "city"; type = "string"; from = "extra"; path = "$.city"; }); }, { name = "shop_tt"; }"""
    configure(site, 'deletes = "mark"; flush = { format = "avro"; folders = true; };', addition)
    site.load([untyped("insert", 1, row("done", at="2024-10-03 12:00:00", extra={"city": "Xi'an"})), *inserts("u")])
    assert types(site) == {"id": "long", "v": "string", "at": "datetime", "extra": "string", "city": "string"}
    [version] = site.rows(table="shop_t")
    assert (version["city"], version["zipper_start_time"]) == ("Xi'an", "2024-10-03 12:00:00")
    assert (version["pt"], version["zipper_status"], version["zipper_deleted"]) == ("2024-10-03", "history", False)
    assert [{path.suffix for path in site.files(table=t)} for t in ("shop_t", "shop_u")] == [{".parquet"}, {".avro"}]
    assert listed(site)["shop_tt"]["state"] == "waiting"


def test_a_misspelt_column_of_an_addition_is_a_problem_until_it_is_corrected(site):
    configure(site, tables='{ name = "shop_t"; closed_when = { column = "vv"; in = ["done"]; }; }')
    site.load([untyped("insert", 1, row("done"))])
    [(table, message)] = messages(site, "missing_field")
    assert (table, '"vv"' in message) == ("shop_t", True)
    configure(site, tables='{ name = "shop_t"; closed_when = { column = "v"; in = ["done"]; }; }')
    site.call("flush")
    assert (problems(site, "missing_field"), list(types(site))) == ([], ["id", "v"])
    assert versions(site, "zipper_status") == [(1, "history")]


def test_a_listed_table_keeps_its_source_table_and_can_hand_it_over(site):
    configure(site, tables=table_text(name="shop_t", settings='source = "shop.t";').replace("topics = [];", ""))
    site.load([untyped("insert", 1, row("a", extra=1))])
    assert types(site) == {"id": "long", "v": "string"}
    configure(site)
    site.load([untyped("update", 2, row("b", extra=2))])
    assert versions(site, "v", "extra") == [(1, "a", None), (1, "b", 2)]


def test_a_running_service_discovers_topics_and_tables_and_resumes_after_a_kill(site):
    first = Topic(2)
    configure(site, top=EVERY_SECOND, topics=f"^{first.name}")
    service = site.serve()
    first.send(enumerate(inserts("a", "b")))
    site.wait_for_ids([1], "shop_b")
    second = Topic(1, f"{first.name}.more")
    second.send([(0, untyped("insert", 1, row("c", n=1), "c"))])
    site.wait_for_ids([1], "shop_c")
    assert site.metric("zipperd_changes_total", table="shop_c") == [1]
    service.send_signal(signal.SIGKILL)
    service.wait()

    second.send([(0, untyped("update", 2, row("c", n="x"), "c"))])
    site.serve()
    until(lambda: versions(site, "n", table="shop_c") == [(1, "1"), (1, "x")], "the column to widen")
    assert sum(site.metric("zipperd_changes_total")) == 1


def test_a_quiet_table_completes_its_days_with_its_database(site, topic):
    configure(site, topics=topic.name)
    topic.send([(0, *inserts("quiet")), (1, *inserts("busy", second=2 * DAY))])
    site.call("backfill")
    site.call("wait", "shop_quiet", "2024-10-04", "--timeout", 0)
    site.call("wait", "shop_quiet", "2024-10-06", "--timeout", 0, code=1)
    assert [table for table, _ in messages(site, "watermark_stuck")] == ["databases[*]"]


def test_a_wider_source_reads_the_topics_again_and_a_narrower_one_keeps_the_files(site, topic):
    configure(site, 'exclude = ["b"];', top=EVERY_SECOND, topics=topic.name)
    topic.send(enumerate(inserts("a", "b")))
    site.call("backfill")
    configure(site, 'exclude = ["a"];', top=EVERY_SECOND, topics=topic.name)
    site.serve()
    site.wait_for_ids([1], "shop_b")
    assert (list(listed(site)), site.ids("shop_a")) == (["shop_b"], [1])


def test_a_running_service_rebuilds_a_discovered_table_and_goes_on_with_it(site, topic):
    configure(site, top=EVERY_SECOND, topics=topic.name)
    topic.send(enumerate(inserts("t", "u")))
    site.serve()
    site.wait_for_ids([1], "shop_t")
    site.call("backfill", "--rebuild", "--table", "shop_t")
    topic.send([(0, untyped("update", 2, row("t", n=1)))])
    site.wait_for_ids([1, 1], "shop_t")
    site.call("backfill", "--rebuild")
    assert (versions(site, "v", "n"), site.ids("shop_u")) == ([(1, "t", None), (1, "t", 1)], [1])


def test_check_shows_the_tables_that_it_would_discover_and_stores_none(site, topic):
    configure(site, topics=topic.name)
    topic.send(
        [(0, typed("INSERT", 1, {"id": ("int", 1), "price": (kind, "1.50")})) for kind in ("text", "decimal(5,2)")]
    )
    shown = site.call("check").stdout
    assert "Table shop_t: 2 changes in the sample" in shown
    assert shown.count('"1.50"') == 2
    assert listed(site) == {}


def test_a_restored_state_discovers_again_what_its_backup_lacks(site, topic):
    configure(site, top='backup = { dir = "var/backup"; };', topics=topic.name)
    topic.send([(0, *inserts("a"))])
    site.call("backfill")
    topic.send([(0, *inserts("b")), (0, untyped("update", 2, row("a", n=1), "a"))])
    site.call("backfill")
    (site.folder / "var/state").rename(site.folder / "lost")
    site.call("restore", "--backup", 1)
    site.call("backfill")
    site.call("verify")
    assert (versions(site, "n", table="shop_a"), site.ids("shop_b")) == ([(1, None), (1, 1)], [1])


@pytest.mark.parametrize(
    ("entry", "tables", "top", "message"),
    [
        ('key = ["id"];', "", "", "unknown setting 'key'"),
        ('name = "{db}-{table}";', "", "", "{database}, {schema} and {table}"),
        ("evolve = false;", "", "", "always evolves"),
        ("}, {", "", "", "has the same 'source' and 'name'"),
        ("", '{ name = "shop_t"; format = "canal"; }', "", "its database's 'format'"),
        ("", '{ name = "shop_t"; columns = ({ name = "a"; path = "$.a"; }); }', "", "'type' is required"),
    ],
)
def test_bad_settings_are_usage_errors(site, entry, tables, top, message):
    configure(site, entry, tables, top)
    assert message in site.call("tables", code=2).stderr


def test_goldengate_declares_its_key_and_dms_may_omit_its_nulls(site):
    def of_dms(second, data, **more):
        names = {"schema-name": "HR", "table-name": "D", "record-type": "data", "operation": "update"}
        return {"data": data, "metadata": names | {"timestamp": f"2024-10-04T00:00:0{second}Z"}} | more

    of_goldengate = {"table": "HR.G", "op_ts": "2024-10-04 00:00:01", "primary_keys": ["id"]}
    configure(site, tables='{ name = "HR_D"; key = ["id"]; }')
    site.load(
        [
            of_goldengate | {"op_type": "I", "pos": "1", "after": row("a", n=1)},
            of_goldengate | {"op_type": "U", "pos": "2", "after": row("b")},
            of_dms(1, row("a", n=1)),
            of_dms(2, row("a"), before=row("a", n=1)),
        ]
    )
    assert versions(site, "v", "n", table="HR_G") == [(1, "a", 1), (1, "b", 1)]
    assert versions(site, "v", "n", table="HR_D") == [(1, "a", 1), (1, "a", None)]


def test_settings_for_a_table_that_is_not_discovered_are_a_problem(site):
    configure(site, tables='{ name = "shop_ordres"; deletes = "mark"; }')
    site.call("flush")
    assert messages(site, "unused_setting") == []
    site.load(inserts("orders"))
    [(table, message)] = messages(site, "unused_setting")
    assert table == "shop_ordres" and message.endswith('the nearest is "shop_orders"')
    site.load(inserts("ordres"))
    assert messages(site, "unused_setting") == []


def test_text_in_closed_when_is_a_problem_while_its_column_is_a_number(site):
    configure(site, tables='{ name = "shop_t"; closed_when = { column = "v"; in = ["done"]; }; }')
    site.load([untyped("insert", 1, row(5))])
    assert messages(site, "unused_setting") == [
        ("shop_t", 'closed_when lists "done", which the long column "v" can never hold')
    ]
    site.load([untyped("update", 2, row("done"))])
    assert messages(site, "unused_setting") == []
