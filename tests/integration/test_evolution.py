"""A table follows the columns and types of its source, and ends the same whatever the order of the messages."""

from datetime import UTC, date, datetime
from decimal import Decimal, localcontext
from random import Random

import pytest

from databases_config import configure, connect_decimal, typed, types, untyped, versions, with_schema
from harness import OPEN, SEED, T0, Site, as_lines, assert_same, debezium, insert, row, seconds, table_text, until
from problem_list import problems

KEYED = '{ name = "shop_t"; key = ["id"]; }'
PLACEHOLDER = "__debezium_unavailable_value"


def in_both_orders(tmp_path_factory, messages, tables=""):
    """Loads the messages one by one, forwards and backwards. Both must give the same table."""
    sites = [Site(tmp_path_factory.mktemp("order")) for _ in range(2)]
    for site, order in zip(sites, (messages, messages[::-1]), strict=True):
        configure(site, tables=tables)
        for message in order:
            site.load([message])
    assert types(sites[0]) == types(sites[1])
    assert_same(sites[0].rows(table="shop_t"), sites[1].rows(table="shop_t"))
    return sites[0]


def test_mysql_types_give_the_column_types(site):
    configure(site)
    columns = {
        "id": ("int(10) unsigned", 4294967295, "long", 4294967295),
        "huge": ("BIGINT UNSIGNED", 2**64 - 1, "decimal(20,0)", Decimal(2**64 - 1)),
        "tiny": ("tinyint(1) unsigned", 255, "int", 255),
        "price": ("decimal(10, 2)", "1.50", "decimal(10,2)", Decimal("1.50")),
        "unsized": ("decimal", "1.500", "decimal(38,3)", Decimal("1.500")),
        "wide": ("decimal(65,30)", "1.5", "string", "1.5"),
        "ratio": ("float", "0.25", "double", 0.25),
        "yes": ("BOOLEAN", 2, "int", 2),
        "serial": ("SERIAL", 2**64 - 1, "decimal(20,0)", Decimal(2**64 - 1)),
        "flag": ("bit(1)", 1, "boolean", True),
        "day": ("date", "2024-10-04", "date", date(2024, 10, 4)),
        "wall": ("datetime(6)", "2024-10-04 08:00:00", "datetime", "2024-10-04 08:00:00"),
        "instant": ("timestamp", "2024-10-04 08:00:00", "timestamp", datetime(2024, 10, 4, tzinfo=UTC)),
        "content": ("blob", "\xff", "bytes", b"\xff"),
        "size": ("enum('int','unsigned')", 2, "string", "unsigned"),
        "unset": ("bigint", None, "long", None),
    }
    site.load([typed("INSERT", 1, {name: column[:2] for name, column in columns.items()})])
    assert types(site) == {name: column[2] for name, column in columns.items()}
    assert versions(site, *list(columns)[1:]) == [tuple(column[3] for column in columns.values())]


def test_a_decimal_of_more_than_38_digits_keeps_them_as_a_string(site):
    configure(site, tables=KEYED)
    numbers = [10**65 - 1, 1 - 10**65, 2**127, -(2**128), -(2**200), 1 - 10**1000, 15, 0]
    texts = [f"{Decimal(f'{number}e-30'):f}" for number in numbers]
    with localcontext(prec=1000):
        columns = [{"id": ("int32", key), "v": connect_decimal(text, 1000)} for key, text in enumerate(texts)]
    site.load(with_schema("c", 1, each) for each in columns)
    assert versions(site, "v") == list(enumerate(texts))


def test_a_connect_schema_gives_the_column_types(site):
    def named(kind, name):
        return {"type": kind, "name": f"io.debezium.{name}"}

    configure(site, tables=KEYED)
    columns = {
        "id": ("int16", 1, "int", 1),
        "price": (*connect_decimal("-1.50", 10), "decimal(10,2)", Decimal("-1.50")),
        "unsized": (*connect_decimal("1.5"), "decimal(38,1)", Decimal("1.5")),
        "any_scale": (named("struct", "data.VariableScaleDecimal"), {"scale": 1, "value": "Dw=="}, "string", "1.5"),
        "day": (named("int32", "time.Date"), 1, "date", date(1970, 1, 2)),
        "wall": (named("int64", "time.MicroTimestamp"), 1000000, "datetime", "1970-01-01 00:00:01"),
        "nanos": (named("int64", "time.NanoTimestamp"), 1, "long", 1),
        "zoned": (
            named("string", "time.ZonedTimestamp"),
            "2024-10-04T00:00:00Z",
            "timestamp",
            datetime(2024, 10, 4, tzinfo=UTC),
        ),
        "content": ("bytes", "/w==", "bytes", b"\xff"),
        "tags": ("array", [1, 2], "string", "[1,2]"),
    }
    site.load([with_schema("c", 1, {name: column[:2] for name, column in columns.items()})])
    assert types(site) == {name: column[2] for name, column in columns.items()}
    assert versions(site, *list(columns)[1:]) == [tuple(column[3] for column in columns.values())]


@pytest.mark.parametrize(
    ("written", "kind", "values"),
    [
        (["null", "7"], "long", [None, 7]),
        (["true", "false"], "boolean", [True, False]),
        (["1", "2.5"], "double", [1.0, 2.5]),
        (["0.30000000000000004", "1e300"], "double", [0.30000000000000004, 1e300]),
        (["9007199254740993", "2.5"], "string", ["9007199254740993", "2.5"]),
        (["1", "18446744073709551615"], "string", ["1", "18446744073709551615"]),
        (["2.50", "12345678901234567.89"], "string", ["2.5", "12345678901234567.89"]),
        (["1", "2.5", '"x"', "true", '{"a": 1}'], "string", ["1", "2.5", "x", "true", '{"a":1}']),
    ],
)
def test_values_with_no_schema_lose_nothing(tmp_path_factory, written, kind, values):
    messages = [as_lines([untyped("insert", 1, row("V", key))]).replace('"V"', v) for key, v in enumerate(written)]
    site = in_both_orders(tmp_path_factory, messages)
    assert (types(site)["v"], versions(site, "v")) == (kind, list(enumerate(values)))


@pytest.mark.parametrize(
    ("sent", "kind", "values"),
    [
        ([("int", 1), ("bigint", 2**40)], "long", [1, 2**40]),
        ([("int", 1), ("decimal(5,2)", "1.25")], "decimal(12,2)", [Decimal("1.00"), Decimal("1.25")]),
        ([("decimal(9,1)", "1.5"), ("decimal(5,3)", "1.125")], "decimal(11,3)", [Decimal("1.500"), Decimal("1.125")]),
        ([("decimal(38,0)", 1), ("decimal(5,3)", "1.125")], "string", ["1", "1.125"]),
        ([("int", 5), ("decimal(5,2)", "5.10"), ("text", "x")], "string", ["5", "5.10", "x"]),
        ([("date", "2024-10-04"), ("blob", "\xff"), ("double", "0.5")], "string", ["2024-10-04", "/w==", "0.5"]),
    ],
)
def test_a_type_widens_with_its_stored_history(tmp_path_factory, sent, kind, values):
    messages = [typed("INSERT", 1, {"id": ("int", key), "v": each}) for key, each in enumerate(sent)]
    site = in_both_orders(tmp_path_factory, messages)
    assert (types(site)["v"], versions(site, "v")) == (kind, list(enumerate(values)))


def test_a_decimal_with_no_precision_can_gain_scale(tmp_path_factory):
    messages = [
        with_schema("u", n, {"id": ("int32", 1), "v": connect_decimal(v)})
        for n, v in enumerate(["1.5", "1.500", "1.125"])
    ]
    site = in_both_orders(tmp_path_factory, messages, KEYED)
    assert (types(site)["v"], versions(site, "v")) == ("decimal(38,3)", [(1, Decimal("1.5")), (1, Decimal("1.125"))])


def test_a_column_is_null_before_it_is_added_and_after_it_is_dropped(tmp_path_factory):
    rows = [row("a"), row("a", n=None), row("a", n=1), row("a")]
    site = in_both_orders(tmp_path_factory, [debezium("u", n, each) for n, each in enumerate(rows)], KEYED)
    assert versions(site, "n") == [(1, None), (1, 1), (1, None)]
    assert problems(site, "new_field") + problems(site, "missing_field") == []


def test_a_placeholder_keeps_the_value_and_a_minimal_update_keeps_the_rest(tmp_path_factory):
    toasted = [debezium("c", 1, row("a", note="long")), debezium("u", 2, row("b", note=PLACEHOLDER))]
    assert versions(in_both_orders(tmp_path_factory, toasted, KEYED), "note") == [(1, "long"), (1, "long")]
    minimal = [untyped("insert", 1, row("a", n=1)), untyped("update", 2, {"id": 1, "n": None}, old=None)]
    assert versions(in_both_orders(tmp_path_factory, minimal), "v", "n") == [(1, "a", 1), (1, "a", None)]


def test_a_change_of_key_may_bring_the_old_rows_columns(site):
    configure(site, 'outputs = ["zipper", "changes"];')
    site.load([untyped("update", 2, row(1, 2), old={"id": 1, "v": "text"})])
    assert sorted((r["id"], r["v"], r["zipper_op"]) for r in site.rows("changes", "shop_t")) == [
        (1, "text", "delete"),
        (2, "1", "insert"),
    ]


def test_a_renamed_column_is_joined_over_all_history_and_can_be_parted_again(site):
    configure(site)
    site.load(
        [
            untyped("insert", 1, {"id": 1, "phone": 111}),
            untyped("update", 2, {"id": 1, "mobile": "111"}),
            untyped("update", 3, {"id": 1, "mobile": "222"}),
            untyped("insert", 4, {"id": 2, "phone": 333, "mobile": None}),
        ]
    )
    apart = [(1, 111, None), (1, None, "111"), (1, None, "222"), (2, 333, None)]
    assert versions(site, "phone", "mobile") == apart

    configure(site, tables='{ name = "shop_t"; columns = ({ name = "mobile"; from = ["mobile", "phone"]; }); }')
    site.call("flush")
    assert types(site) == {"id": "long", "mobile": "string"}
    assert versions(site, "mobile") == [(1, "111"), (1, "222"), (2, "333")]

    configure(site)
    site.call("flush")
    assert versions(site, "phone", "mobile") == [(key, phone and str(phone), mobile) for key, phone, mobile in apart]


@pytest.mark.parametrize("joins_first", [False, True])
def test_a_join_takes_the_field_that_has_a_value(tmp_path_factory, joins_first):
    joined = '{ name = "shop_t"; columns = ({ name = "new"; from = ["new", "old"]; }); }'
    rows = [{"id": 1, "new": None, "old": "a"}, {"id": 2, "old": "b", "new": "c"}, {"id": 3, "old": "d", "new": None}]
    site = in_both_orders(tmp_path_factory, [untyped("insert", 1, r) for r in rows], joined * joins_first)
    configure(site, tables=joined)
    site.call("flush")
    assert versions(site, "new") == [(1, "a"), (2, "c"), (3, "d")]


@pytest.mark.parametrize("source", ['from = "s";', 'type = "string"; from = "a"; path = "$.city";'])
def test_values_follow_their_field_when_a_listed_column_takes_its_name(site, source):
    def fields(key):
        return {"id": key, "n": f"n{key}", "s": f"s{key}", "a": {"city": f"s{key}"}}

    configure(site)
    site.load([untyped("insert", 1, fields(1))])
    configure(site, tables=f'{{ name = "shop_t"; columns = ({{ name = "n"; {source} }}); }}')
    site.load([untyped("insert", 2, fields(2))])
    assert versions(site, "n", "n_") == [(1, None if "path" in source else "s1", "n1"), (2, "s2", "n2")]
    configure(site)
    site.call("flush")
    assert versions(site, "n", "s") == [(1, "n1", "s1"), (2, "n2", "s2")]


def test_a_renamed_key_column_is_joined_under_its_new_name(site):
    configure(site)
    site.load([untyped("insert", 1, row("a"))])
    site.load([untyped("insert", 2, {"oid": 1, "v": "b"}, primary_key_columns=["oid"])], code=3)
    configure(site, tables='{ name = "shop_t"; columns = ({ name = "oid"; from = ["oid", "id"]; }); }')
    site.call("load", "--rejected")
    rows = site.rows(table="shop_t")
    assert sorted((r["oid"], r["v"], r["zipper_version"]) for r in rows) == [(1, "a", 1), (1, "b", 2)]


def test_discovered_columns_return_with_evolve(site):
    site.table("evolve = true;")
    site.load([debezium("c", 1, row("a") | {"n": 7})])
    for setting, value in [("", None), ("evolve = true;", 7)]:
        site.table(setting)
        site.call("flush")
        assert [r.get("n") for r in site.rows()] == [value]


def test_a_null_says_nothing_about_the_scale_of_a_decimal(tmp_path_factory):
    values = ["1.000000000000000001", None]
    messages = [typed("INSERT", 1, {"id": ("int", key), "v": ("decimal", v)}) for key, v in enumerate(values)]
    assert types(in_both_orders(tmp_path_factory, messages))["v"] == "decimal(38,18)"


@pytest.mark.parametrize(("kind", "value"), [("date", 19723), ("decimal(10,2)", 1.5)])
def test_a_key_whose_text_could_differ_needs_a_rebuild_to_become_a_string(site, kind, value):
    site.table(columns=f'{{ name = "id"; type = "{kind}"; }}')
    site.load([debezium("c", 1, {"id": value})])
    site.config.write_text(site.config.read_text().replace(f'"{kind}"', '"string"'))
    assert f'"id" has changed from {kind} to string' in site.call("flush", code=2).stderr


def test_shards_that_are_halfway_through_an_alter_cause_one_rewrite(site):
    def change(key, wide):
        return typed(
            "INSERT", key, {"id": ("int", key)} | ({"v": ("text", "x"), "n": ("int", 1)} if wide else {"v": ("int", 1)})
        )

    configure(site, tables='{ name = "shop_t"; partition = "day"; }')
    site.load([change(1, False), change(2, True)])
    first_day = site.files(table="shop_t")
    for key in range(86400, 86404):
        site.load([change(key, key % 2)])
    assert first_day < site.files(table="shop_t")


def test_odd_names_are_adapted_and_stay_apart(site):
    configure(site, tables='{ name = "shop_t"; key = ["order id"]; }')
    fields = {"order id": 1, "order-id": 2, "金额": 3, "2nd": 4, "pt": 5, "zipper_version": 6, "": 7}
    site.load([debezium("c", 1, fields)])
    names = ["order_x20id", "order_x2Did", "_x91D1_x989D", "_2nd", "pt_", "zipper_version_", "_"]
    assert [[r[name] for name in names] for r in site.rows(table="shop_t")] == [[1, 2, 3, 4, 5, 6, 7]]


def test_fields_that_differ_only_in_case_need_a_column_each(site):
    configure(site)
    site.load([untyped("insert", 1, row("small", V="capital"))], code=3)
    assert "only in letter case" in site.rejected()[0]["reason"]
    configure(site, tables='{ name = "shop_t"; columns = ({ name = "v"; }, { name = "big_v"; from = "V"; }); }')
    site.call("load", "--rejected")
    assert versions(site, "v", "big_v") == [(1, "small", "capital")]


def test_a_key_or_a_time_that_changes_its_type_is_refused_by_name(site):
    configure(site, tables='{ name = "shop_t"; time = "at"; }')
    at = ("datetime", "2024-10-04 00:00:01")
    site.load([typed("INSERT", 1, {"id": (kind, key), "at": at}) for key, kind in enumerate(["int", "bigint"])])
    site.load(
        [
            typed("INSERT", 1, {"id": ("text", "01"), "at": at}),
            typed("INSERT", 1, {"id": ("int", 3), "at": ("int", 1)}),
        ],
        code=3,
    )
    of_key, of_time = (letter["reason"] for letter in site.rejected())
    assert 'the key column "id" has changed from long to string' in of_key
    assert "'time' names \"at\", whose values are of type string" in of_time
    assert site.ids("shop_t") == [0, 1]


def test_a_discovered_key_widens_by_hand_with_no_replay(site):
    configure(site)
    site.load([typed("INSERT", 1, {"id": ("int", 7), "v": ("int", 1)})])
    site.load([typed("UPDATE", 2, {"id": ("text", 7), "v": ("int", 2)})], code=3)
    configure(site, tables='{ name = "shop_t"; columns = ({ name = "id"; type = "string"; }); }')
    site.call("load", "--rejected")
    assert versions(site, "v") == [("7", 1), ("7", 2)]


@pytest.mark.parametrize(("kind", "convert"), [("string", str), ("decimal(21,2)", Decimal)])
def test_a_wider_key_keeps_the_chains_the_truncates_and_the_offsets(site, topic, kind, convert):
    site.tables(table_text(topic, settings='truncates = "close";'))
    topic.send((0, each) for each in [insert(9), debezium("t", 20, None), insert(100), insert(21)])
    site.call("backfill")
    site.config.write_text(site.config.read_text().replace('"long"', f'"{kind}"'))
    assert "run `zipperd flush`" in site.call("history", "t", 9, code=1).stderr
    site.serve()
    topic.send([(0, debezium("u", 200, row("b", 100)))])
    chains = [(9, "a", 9, 20), (21, "a", 21, OPEN), (100, "a", 100, 200), (100, "b", 200, OPEN)]
    until(lambda: site.chains() == sorted((convert(key), *rest) for key, *rest in chains), "the converted keys")
    assert site.metric("zipperd_changes_total") == [1]
    site.call("verify")


def test_a_listed_table_can_start_to_evolve_and_takes_csv_in_its_types(site):
    columns = '{ name = "id"; type = "long"; }, { name = "at"; type = "datetime"; }'
    site.table('time = "at";', columns)
    site.load([debezium("c", 1, {"id": 1, "at": "2024-10-04 00:00:01", "n": 1})])
    site.table('time = "at"; evolve = true;', columns)
    site.load([debezium("c", 1, {"id": 1, "at": "2024-10-04 00:00:01", "n": 1})])
    site.call("load", site.file("id,at,n\n2,2024-10-04 00:00:02,007\n", ".csv"))
    assert versions(site, "n", table="t") == [(1, 1), (2, 7)]


def test_any_order_batching_and_repeats_give_one_table(tmp_path_factory):
    dice = Random(SEED)
    choices = [("int", 5), ("bigint", 2**40), ("decimal(5,1)", "5.0"), ("decimal(9,4)", "0.1250"), ("int", None)]
    rare = [("text", "x"), ("double", "2.50"), ("date", "2024-10-04")]
    messages = []
    for second in range(120):
        values = {f"c{n}": dice.choice(choices + rare * (n % 2)) for n in range(8) if dice.random() < 0.3}
        messages.append(typed("UPDATE", 100 * second, {"id": ("int", dice.randrange(6))} | values))

    sites = [Site(tmp_path_factory.mktemp("order")) for _ in range(3)]
    for site in sites:
        configure(site, 'outputs = ["zipper", "changes"];')
        for start in range(0, len(messages), 25):
            site.load(messages[start : start + 25])
        messages = dice.sample(messages, len(messages))
    sites[2].load(messages)
    assert {"string", "decimal(23,4)"} <= set(types(sites[0]).values())
    for site in sites[1:]:
        assert types(site) == types(sites[0])
        for output in ("zipper", "changes"):
            assert_same(site.rows(output, "shop_t"), sites[0].rows(output, "shop_t"))


@pytest.mark.parametrize(
    ("steps", "values"),
    [
        (["int", "long", "decimal(21,2)"], [Decimal("5.00")] * 3),
        (["decimal(5,1)", "decimal(7,3)", "string"], ["5.0", "5.000", "5"]),
        (["int", "double", "string"], ["5"] * 3),
    ],
)
def test_a_type_widens_by_hand_with_no_rebuild(site, steps, values):
    for key, kind in enumerate(steps):
        site.table(columns=f'{{ name = "id"; type = "long"; }}, {{ name = "v"; type = "{kind}"; }}')
        site.load([debezium("c", 1, row(5, key))])
    assert versions(site, "v", table="t") == list(enumerate(values))


@pytest.mark.parametrize(
    ("old", "now"), [("long", "decimal(18,0)"), ("decimal(5,1)", "decimal(5,2)"), ("long", "double")]
)
def test_a_type_that_could_lose_a_value_needs_a_rebuild(site, old, now):
    site.table(columns=f'{{ name = "id"; type = "long"; }}, {{ name = "v"; type = "{old}"; }}')
    site.load([debezium("c", 1, row(5))])
    site.config.write_text(site.config.read_text().replace(f'"v"; type = "{old}"', f'"v"; type = "{now}"'))
    assert f'"v" has changed from {old} to {now}' in site.call("flush", code=2).stderr


def test_bounds_sets_the_type_of_the_zipper_times(site):
    columns = '{ name = "id"; type = "long"; }, { name = "at"; type = "datetime"; }'
    site.table('time = "at"; bounds = "timestamp";', columns)
    site.load([debezium("c", 1, {"id": 1, "at": "2024-10-04 00:00:01"})])
    assert site.rows()[0]["zipper_start_time"] == datetime.fromtimestamp(T0 + 1, UTC)
    site.table('bounds = "datetime";', columns)
    site.call("flush")
    assert site.rows()[0]["zipper_start_time"] == "2024-10-04 00:00:01"


@pytest.mark.parametrize("settings", ["", "evolve = true;"])
def test_columns_from_the_log_make_no_versions(site, settings):
    site.table(
        settings,
        """{ name = "id"; type = "long"; }, { name = "v"; type = "string"; }, { name = "logged"; from = "$log_time"; },
           { name = "place"; from = "$position"; }, { name = "tx"; type = "string"; from = "$transaction"; }""",
    )
    site.load(
        [
            debezium("c", 1, row("a"), gtid="g:1"),
            debezium("u", 2, row("a"), txId=7),
            debezium("u", 3, row("b")),
            untyped("insert", 4, row("c", 2), xid=9),
        ]
    )
    assert [
        (key, seconds(logged), *rest) for key, logged, *rest in versions(site, "logged", "place", "tx", table="t")
    ] == [
        (1, 2, "mysql-bin.000007:1200:0", "7"),
        (1, 3, "mysql-bin.000007:1300:0", None),
        (2, 4, None, "9"),
    ]


def test_a_time_of_day_is_in_microseconds_whatever_its_unit(tmp_path_factory):
    def at(second, kind, name, count):
        return with_schema("u", second, {"id": ("int64", 1), "at": ({"type": kind, "name": name}, count)})

    messages = [
        at(1, "int32", "io.debezium.time.Time", 1500),
        at(2, "int64", "io.debezium.time.MicroTime", 1500000),
        at(3, "int32", "org.apache.kafka.connect.data.Time", 2000),
        at(4, "int32", "io.debezium.time.Time", None),
    ]
    site = in_both_orders(tmp_path_factory, messages, KEYED)
    assert (types(site)["at"], versions(site, "at")) == ("long", [(1, 1500000), (1, 2000000), (1, None)])
    site = in_both_orders(tmp_path_factory, [*messages[:2], at(3, "int64", "io.debezium.time.NanoTime", 1700)], KEYED)
    assert (types(site)["at"], versions(site, "at")) == ("decimal(22,3)", [(1, 1500000), (1, Decimal("1.7"))])

    site = Site(tmp_path_factory.mktemp("listed"))
    configure(site, tables='{ name = "shop_t"; key = ["id"]; columns = ({ name = "at"; type = "int"; }); }')
    site.load(messages[:1])
    assert versions(site, "at") == [(1, 1500)]


def test_a_listed_column_settles_the_letter_case(tmp_path_factory):
    messages = [untyped("insert", 1, {"id": 1, "Note": "a"}), untyped("insert", 2, {"id": 2, "NOTE": "b"})]
    site = in_both_orders(tmp_path_factory, messages, '{ name = "shop_t"; columns = ({ name = "note"; }); }')
    assert versions(site, "note") == [(1, "a"), (2, "b")]


def with_mobile_from(site, names):
    configure(site, tables=f'{{ name = "shop_t"; columns = ({{ name = "mobile"; from = {names}; }}); }}')
    site.call("flush")
    return [problem["message"] for problem in problems(site, "missing_field")]


def test_a_misspelt_from_is_a_problem_without_another_row(site):
    configure(site)
    site.load([untyped("insert", 1, {"id": 1, "phone": "1"}), untyped("insert", 2, {"id": 2, "mobile": "2"})])
    misspelt = 'no row has had the field "phnoe", which the table reads; the nearest is "phone"'
    assert with_mobile_from(site, '"phnoe"') == [misspelt]
    assert with_mobile_from(site, '["mobile", "phnoe"]') == [misspelt]
    site.load([untyped("insert", 3, {"id": 3, "mobile": "3"})])
    assert with_mobile_from(site, '["mobile", "phnoe"]') == [misspelt]
    site.call("acknowledge", "missing_field")
    assert with_mobile_from(site, '["mobile", "phnoe"]') == []

    assert with_mobile_from(site, '["mobile2", "mobile", "phone"]') == []
    assert versions(site, "mobile") == [(1, "1"), (2, "2"), (3, "3")]
