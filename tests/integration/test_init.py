"""`init`: each config that it prints is run unedited."""

import base64
import json
import re
import subprocess
from datetime import UTC, date, datetime
from decimal import Decimal
from pathlib import Path

import pytest

from harness import BINARY, T0, as_lines, canal, clock, debezium, dms, goldengate, maxwell

DDL = Path(__file__).parent / "ddl"
ODD_COMMENT = 'it\'s "odd"; \\ ${HOME} $${x}\nline two'
ORIGIN = {"database": "shop", "table": "trade_order"}


def init(site, option, content, code=0, name="input.txt"):
    """Makes the output the site's config. Returns it, or the complaint."""
    path = site.folder / name
    path.write_bytes(content.encode() if isinstance(content, str) else content)
    done = subprocess.run([BINARY, "init", option, path], capture_output=True, text=True, timeout=60)
    assert done.returncode == code, done.stderr
    site.config.write_text(done.stdout)
    return done.stderr if code else done.stdout


def guesses(config):
    """The settings that are marked as guesses, but for those that every config has."""
    return re.findall(r"^  ((?:key|time|created|deleted_when) = .*;)  # guess", config, re.MULTILINE)


def keys(config):
    return re.findall(r"^  key = \[(.*)\];", config, re.MULTILINE)


def assert_no_key(site, option, content, reason):
    """The draft is printed, and can't be used until it has a key."""
    assert reason in init(site, option, content, code=1)
    assert keys(site.config.read_text()) == []
    assert "'key' must list" in site.call("flush", code=2).stderr


def types(config):
    return dict(re.findall(r'\{ name = "(\w+)";(?: from = ".*?";)? type = "(.+?)";', config))


def docs(site, table):
    schema = json.loads(site.call("ddl", table, "--dialect", "avro").stdout)
    return {field["name"]: field.get("doc") for field in schema["fields"]}


def base64_of(unscaled):
    return base64.b64encode(unscaled.to_bytes(3, signed=True)).decode()


# One row of ddl/mysqldump.sql. By field: (column, value, as Canal sends it, as Maxwell does, as Debezium does).
ORDER = {
    "id": ("id", 1, "1", 1, 1),
    "buyer_hash": ("buyer_hash", Decimal(2**63 - 1), str(2**63 - 1), 2**63 - 1, 2**63 - 1),
    "stock": ("stock", 2**32 - 1, str(2**32 - 1), 2**32 - 1, 2**32 - 1),
    "amount": ("amount", Decimal("-26588.24"), "-26588.24", -26588.24, base64_of(-2658824)),
    "weight": ("weight", 1.5, "1.5", 1.5, 1.5),
    "state": ("state", "it's done", "3", "it's done", "it's done"),
    "tags": ("tags", "gift,rush", "3", ["gift", "rush"], "gift,rush"),
    "flag": ("flag", True, "1", 1, True),
    "photo": ("photo", b"\x00\xff", "\x00\xff", "AP8=", "AP8="),
    "extra": ("extra", '{"k":1}', '{"k":1}', {"k": 1}, '{"k":1}'),
    "due": ("due", date(1970, 1, 11), "1970-01-11", "1970-01-11", 10),
    "收货人": ("column_14", "张三", "张三", "张三", "张三"),
    "pt": ("source_pt", 7, "7", 7, 7),
    "unit price": ("unit_price_2", 8, "8", 8, 8),
    "unit_price": ("unit_price", 9, "9", 9, 9),
    "is_deleted": ("is_deleted", 0, "0", 0, 0),
    "paid_at": ("paid_at", datetime(1971, 1, 1, tzinfo=UTC), *["1971-01-01 00:00:00"] * 2, "1971-01-01T00:00:00Z"),
    "gmt_create": ("gmt_create", *["9999-01-01 00:00:00"] * 3, 253370764800000),
    "touched": ("touched", *["1971-01-01 00:00:00.000001"] * 3, 31536000000001),
}
MYSQL_TYPES = {"state": "enum('new','paid, (in part)','it''s done')", "tags": "set('gift','rush')", "photo": "blob"}


def sent_by(producer):
    return {field: forms[2 + producer] for field, forms in ORDER.items()}


@pytest.mark.parametrize(
    "message",
    [
        canal("INSERT", 1, [sent_by(0)], mysqlType=MYSQL_TYPES, **ORIGIN),
        maxwell("insert", 1, sent_by(1), **ORIGIN),
        debezium("c", 1, sent_by(2), db="shop", table="trade_order"),
    ],
    ids=["canal", "maxwell", "debezium"],
)
def test_a_mysqldump_takes_what_each_producer_sends(site, message):
    init(site, "--ddl", (DDL / "mysqldump.sql").read_text())
    site.load([message])
    [got] = site.rows(table="trade_order")
    assert {column: got[column] for column, *_ in ORDER.values()} == {name: v for name, v, *_ in ORDER.values()}
    assert site.rows(table="table_2") == []


def test_guesses_are_marked_and_comments_become_docs(site):
    config = init(site, "--ddl", (DDL / "mysqldump.sql").read_text())
    assert guesses(config) == ['created = "gmt_create";', 'deleted_when = { field = "is_deleted"; in = [1]; };']
    assert keys(config) == ['"id"', '"order_id", "line"'] and '  time = "touched";' in config
    assert "decoy" not in config
    found = docs(site, "trade_order")
    assert (found["id"], found["order_no"], found["column_14"]) == ("主键", ODD_COMMENT, "收货人")


def test_a_hive_table_takes_its_own_export(site):
    config = init(site, "--ddl", (DDL / "hive.sql").read_text())
    assert "dt, region" in config and "dt" not in types(config)
    assert docs(site, "order_detail")["labels"] == "a;b"

    rows = f"A\tk\t[]\t\\N\t1.50\tN\t{clock(0)}\t{clock(5)}\nB\tk\t[]\t{{}}\t2\tY\t{clock(0)}\t{clock(5)}\n"
    site.call("load", "--columns", ",".join(types(config)), site.file(rows, ".txt"))
    found = [(r["order_id"], r["pay_amt"], r["zipper_start_time"]) for r in site.rows(table="order_detail")]
    assert found == [("A", Decimal("1.50"), clock(5))]


SHOWN = "CREATE TABLE `t` (\n  `a` int NOT NULL,\n  `b` text COMMENT 'x\\\\y',\n  PRIMARY KEY (`a`)\n) ENGINE=InnoDB"
BATCH = SHOWN.replace("\\", "\\\\").replace("\n", "\\n")


@pytest.mark.parametrize(
    "text",
    [
        f"+---+---+\n| Table | Create Table |\n+---+---+\n| t | {SHOWN} |\n+---+---+\n1 row in set (0.00 sec)\n",
        f"*** 1. row ***\n       Table: t\nCreate Table: {SHOWN}\n",
        f"Table\tCreate Table\nt\t{BATCH}\n",
        "\ufeff" + SHOWN.lower().replace("`", '"').replace("\n", "\r\n"),
        'create table t (a int primary key, # it\'s a\n /* ) */ b text comment "x\\\\y", index date (b(9)),);',
        "CREATE TABLE t (a int, b text COMMENT 'x\\\\y'); ALTER TABLE t ADD UNIQUE (b), ADD PRIMARY KEY (A);",
    ],
    ids=["boxed", "vertical", "batch", "ansi-quotes", "typed", "altered"],
)
def test_create_table_as_it_is_shown_and_typed(site, text):
    config = init(site, "--ddl", text)
    assert types(config) == {"a": "int", "b": "string"}
    assert 'key = ["a"];  # the primary key' in config
    assert docs(site, "t")["b"] == "x\\y"


@pytest.mark.parametrize(
    "text, key",
    [
        ("(a int, b int NOT NULL, c int NOT NULL, UNIQUE KEY u ((b + 1)), UNIQUE (a), UNIQUE (b, c))", '"b", "c"'),
        ("(PRIMARY KEY (b, c), a int NOT NULL UNIQUE KEY, b int, c int)", '"b", "c"'),
        ("(a int FOREIGN KEY REFERENCES u (a), b int KEY, c int)", '"b"'),
        ("(a int, b serial)", '"b"'),
        ("(a int PRIMARY KEY, b int); ALTER TABLE t DROP PRIMARY KEY, ADD PRIMARY KEY (a, b)", '"a", "b"'),
    ],
)
def test_a_declared_key_is_no_guess(site, text, key):
    config = init(site, "--ddl", f"CREATE TABLE t {text}")
    assert (keys(config), guesses(config)) == ([key], [])


@pytest.mark.parametrize("columns", ["user_id int, id int", "a int, b int", "a int, b int NOT NULL, UNIQUE (a, b)"])
def test_no_key_is_guessed_for_a_table_that_has_none(site, columns):
    assert_no_key(site, "--ddl", f"CREATE TABLE t ({columns})", 'no key for "t": it has no primary key')


def test_a_draft_with_no_key_works_once_it_has_one(site):
    said = init(site, "--ddl", "CREATE TABLE u (a int PRIMARY KEY); CREATE TABLE t (a int, b int);", code=1)
    assert '"t"' in said and '"u"' not in said
    site.config.write_text(site.config.read_text().replace('# key = ["..."];', 'key = ["a", "b"];'))
    site.load([debezium("c", b, {"a": 1, "b": b}) for b in (1, 2)])
    assert len(site.rows(table="t")) == 2


def test_a_hive_table_has_a_key_only_if_a_column_looks_like_one(site):
    parts = "x string, a string COMMENT '联合主键', b string COMMENT '联合主键'"
    assert guesses(init(site, "--ddl", f"CREATE TABLE t ({parts})")) == ['key = ["a", "b"];']
    assert_no_key(site, "--ddl", "CREATE TABLE t (a string, b string)", "no column looks like one")


def test_an_unsigned_id_and_its_foreign_key_have_one_type(site):
    ddl = "CREATE TABLE t (id bigint unsigned AUTO_INCREMENT PRIMARY KEY, n serial, parent_id bigint unsigned)"
    assert set(types(init(site, "--ddl", ddl)).values()) == {"decimal(20,0)"}
    site.load([maxwell("insert", 1, {"id": 2**64 - 1, "n": 1, "parent_id": 1})])
    assert site.ids("t") == [2**64 - 1]


A, B = {"order_id": 7, "line": 1}, {"order_id": 7, "line": 2}


@pytest.mark.parametrize(
    "messages, reason",
    [
        ([debezium("r", 1, {"ORD": n // 2, "LINE": n}) for n in (1, 2, 3)], 'lines 2 and 3 have the same "ORD"'),
        ([debezium("r", n, {"id": 1, "tenant": n}) for n in (1, 2)], 'the same "id"'),
        ([debezium("c", 1, A), debezium("c", 2, B)], 'the same "order_id"'),
        ([debezium("c", 1, A), debezium("c", 2, A)], 'the same "order_id"'),
        ([debezium("r", 1, A), debezium("c", 2, B)], 'the same "order_id"'),
        ([debezium("d", 1, A), debezium("d", 2, B)], 'the same "order_id"'),
        ([maxwell("update", 1, A, old={"line": 8}), maxwell("update", 2, B, old={"line": 9})], 'the same "order_id"'),
        ([debezium("u", 1, A, A | {"order_id": 6})], 'line 1 changes "order_id"'),
        ([debezium("c", 1, {"id": 1}), debezium("c", 2, {"id": None})], 'line 2 has no usable value of "id"'),
        ([A | {"at": clock(1)}, B | {"at": clock(2)}], 'the same "order_id"'),
        ([{"id": 1, "n": n, "at": clock(1)} for n in (1, 2)], 'the same "id"'),
        ([canal("INSERT", 1, [{"id": 1}], pkNames=None)], "say that it has no primary key"),
        ([maxwell("insert", 1, {"id": 1}, primary_key_columns=[])], "say that it has no primary key"),
        ([canal("INSERT", 1, [{"id": 1}], pkNames=["id", "tenant"])], 'lack "tenant"'),
    ],
)
def test_a_key_that_the_sample_speaks_against_is_not_chosen(site, messages, reason):
    assert_no_key(site, "--sample", as_lines(messages), reason)


def test_a_key_survives_repeats_and_the_life_of_its_row(site):
    life = [debezium("r", 1, A), debezium("u", 2, B, A), debezium("d", 3, B), debezium("c", 4, A)]
    again = [debezium("r", 500, A), debezium("t", 501, None), debezium("c", 502, B)]
    path = site.file(as_lines(life + life[1:] + again), ".jsonl")
    done = subprocess.run([BINARY, "init", "--sample", path], capture_output=True, text=True, timeout=60, check=True)
    assert guesses(done.stdout) == ['key = ["order_id"];']
    assert 'the key of "t" is a guess' in done.stderr and "reject" not in done.stderr


def test_what_the_draft_would_reject_is_told(site):
    path = site.file(as_lines([debezium("c", 1, {"id": 1}), debezium("x", 2, {"id": 2}), "junk"]), ".jsonl")
    done = subprocess.run([BINARY, "init", "--sample", path], capture_output=True, text=True, timeout=60, check=True)
    assert "would reject 2 messages" in done.stderr and "line 2: its op" in done.stderr


INNER = {"id": 1, "updated_at": clock(1)}
WRAPPED = {"id": 1, "v": {"string": "x"}, "updated_at": clock(1)}


@pytest.mark.parametrize(
    "message, words",
    [
        ({"table": "S.T", "op_type": "I", "op_ts": clock(1), "pos": "01"} | INNER, "json_row"),
        ({"table": "S.T", "op_type": "I", "after": INNER}, "metaColumnsTemplate"),
        ({"data": INNER, "metadata": {"record-type": "data", "operation": "load"}}, "no metadata.timestamp"),
        ({"action": "I", "timestamp": clock(1), "columns": [{"name": "id", "value": 1}]}, 'its "action"'),
        ({"uuid": "a", "at": clock(1), "meta": {"change_type": "INSERT"}, "payload": INNER}, 'its "change_type"'),
        ({"after": INNER, "updated": clock(1)}, 'its "after"'),
        ({"table": "t", "at": clock(1), "record": INNER}, 'its "table"'),
        ({"Op": "D"} | INNER, 'its "Op"'),
        ({"topic": "t", "partition": 0, "offset": 1, "ts": T0, "payload": json.dumps(INNER)}, "kcat"),
        ({"op": "c", "ts_ms": T0 * 1000, "after": INNER}, "no source.ts_ms"),
        (debezium("c", 1, {"shop.shop.t.Value": INNER}), "kafka-avro-console-consumer"),
        (debezium("c", 1, WRAPPED), "kafka-avro-console-consumer"),
        (WRAPPED, "kafka-avro-console-consumer"),
        (INNER | {"__op": {"string": "c"}}, "kafka-avro-console-consumer"),
    ],
)
def test_an_envelope_is_not_taken_for_a_row(site, message, words):
    assert words in init(site, "--sample", as_lines(["a banner", message]), code=1)
    assert site.config.read_text() == ""


@pytest.mark.parametrize(
    "message, columns",
    [
        (INNER | {"type": "update", "table": "by the window"}, ["type", "table"]),
        (INNER | {"address": {"city": "x"}, "type": "home"}, ["address", "type"]),
        (maxwell("update", 1, INNER | {"long": 2}, old={"long": 1}), ["long"]),
        (debezium("c", 1, INNER | {"v": 1, "V": 2}), ["v", "V_2"]),
    ],
)
def test_a_row_is_not_taken_for_an_envelope(site, message, columns):
    assert list(types(init(site, "--sample", as_lines([message])))) == [*INNER, *columns]


@pytest.mark.parametrize(
    "option, content, words",
    [
        ("--ddl", "CREATE TABLE a LIKE b;", ["no CREATE TABLE", "--sample"]),
        ("--ddl", "\nCREATE TABLE t (\na int COMMENT 'it's',\nb int);", ["input.txt:2:", "quote"]),
        ("--ddl", "CREATE TABLE t (a int,\nb);", ["input.txt:2:", "type"]),
        ("--ddl", "CREATE TABLE t (\na int COMMENT '订单');".encode("gbk"), ["input.txt:2:", "UTF-8"]),
        ("--sample", "\nCREATE TABLE t (a int);", ["input.txt:2:", "--ddl"]),
        ("--sample", '{"ts_ms": 1}\n', ["no message with a row"]),
        ("--sample", '{"id": 1}\n', ["time"]),
    ],
)
def test_what_cannot_be_used_is_named(site, option, content, words):
    complaint = init(site, option, content, code=1)
    assert all(word in complaint for word in words), complaint
    assert site.config.read_text() == ""


def with_schema(event, fields):
    return {"schema": {"fields": [{"field": "after", "fields": fields}]}, "payload": event}


WALL_MS = (T0 + 8 * 3600 + 5) * 1000
DECIMAL = {"name": "org.apache.kafka.connect.data.Decimal", "parameters": {"scale": "2"}}
FIELDS = [
    {"field": "id", "type": "int32"},
    {"field": "fee", "type": "bytes", **DECIMAL},
    {"field": "updated_at", "type": "int64", "name": "io.debezium.time.Timestamp"},
]
CANAL_TYPES = {"id": "int(10) unsigned", "fee": "decimal(6,2)", "updated_at": "datetime"}
TEXT_ROW = {"id": 1, "fee": 1.5, "updated_at": clock(5)}


@pytest.mark.parametrize(
    "message, id_type, fee_type",
    [
        (
            with_schema(debezium("c", 5, {"id": 1, "fee": "AJY=", "updated_at": WALL_MS}), FIELDS),
            "int",
            "decimal(38,2)",
        ),
        (debezium("c", 5, {"id": 1, "fee": 1.5, "updated_at": WALL_MS}), "long", "double"),
        (TEXT_ROW | {"__op": "c", "__table": "t", "__source_ts_ms": (T0 + 5) * 1000}, "long", "double"),
        (canal("INSERT", 5, [TEXT_ROW], mysqlType=CANAL_TYPES), "long", "decimal(6,2)"),
        (canal("INSERT", 5, [TEXT_ROW], mysqlType=CANAL_TYPES | {"fee": "decimal"}), "long", "decimal(38,1)"),
        (maxwell("insert", 5, TEXT_ROW), "long", "double"),
    ],
    ids=["debezium", "debezium-bare", "flattened", "canal", "ticdc", "maxwell"],
)
def test_a_sample_of_events(site, message, id_type, fee_type):
    config = init(site, "--sample", as_lines([{"ts_ms": 1}, "not JSON", {"stray": 1}, message]))
    assert types(config) == {"id": id_type, "fee": fee_type, "updated_at": "datetime"}
    guessed_key = [] if "pkNames" in message else ['key = ["id"];']
    assert (keys(config), guesses(config)) == (['"id"'], [*guessed_key, 'time = "updated_at";'])
    assert 'timezone = "+08:00";' in config
    assert init(site, "--sample", json.dumps(message, indent=2)) == config

    site.load([message])
    assert [(r["id"], r["fee"], r["zipper_start_time"]) for r in site.rows()] == [(1, 1.5, clock(5))]


def test_a_sample_of_plain_rows_widens_each_type(site):
    rows = [
        {"sku": "a", "n": 1, "big": 1, "mixed": 1, "day": "2024-10-04", "seen_at": T0, "none": None, "is_del": False},
        {"sku": "b", "n": 0.5, "big": 2**64, "mixed": "x", "day": "2024-10-05", "seen_at": T0 + 1, "late": {"k": 1}},
    ]
    config = init(site, "--sample", as_lines(rows), name="stock-levels.jsonl")
    assert types(config) == {
        "sku": "string",
        "n": "double",
        "big": "decimal(38,0)",
        "mixed": "string",
        "day": "date",
        "seen_at": "timestamp",
        "none": "string",
        "is_del": "boolean",
        "late": "string",
    }
    site.load(rows)
    found = {r["sku"]: r["zipper_start_time"].timestamp() for r in site.rows(table="stock_levels")}
    assert found == {"a": T0, "b": T0 + 1}


def test_a_sample_of_several_tables(site):
    keyed = {"pkNames": ["b", "a"], "mysqlType": {"a": "int", "b": "int"}}
    messages = [canal("INSERT", 1, [{"a": 1, "b": 2}], database=name, table="t[1]", **keyed) for name in "xy"]
    assert keys(init(site, "--sample", as_lines(messages))) == ['"b", "a"'] * 2
    site.load(messages[1:])
    assert (len(site.rows(table="t_1")), len(site.rows(table="t_1_2"))) == (0, 1)


def test_a_binary_key_is_padded(site):
    init(site, "--ddl", "CREATE TABLE t (id BINARY(4) PRIMARY KEY, v VARBINARY(4));")
    site.load([debezium("r", 1, {"id": "AQIAAA==", "v": "AQ=="}), debezium("u", 2, {"id": "AQI=", "v": "Ag=="})])
    assert [(key, v) for key, v, _, _ in site.chains()] == [(b"\x01\x02\0\0", b"\x01"), (b"\x01\x02\0\0", b"\x02")]


@pytest.mark.parametrize("hours_behind", [0, 8])
def test_a_goldengate_sample_gives_its_key_and_the_zone_of_its_log(site, hours_behind):
    sent = {"CODE": "a", "UPDATED_AT": clock(5).replace(" ", ":") + ".000000000"}
    message = goldengate("I", 5, sent, primary_keys=["CODE"], op_ts=clock(5 - hours_behind * 3600))
    config = init(site, "--sample", as_lines([message]))
    assert keys(config) == ['"CODE"']
    assert types(config) == {"CODE": "string", "UPDATED_AT": "datetime"}
    assert ('log_timezone = "UTC"' in config) == ('timezone = "+08:00"' in config) == (hours_behind == 8)
    site.load([message])
    assert [r["zipper_start_time"] for r in site.rows(table="T")] == [clock(5)]


def test_a_dms_sample_gives_the_columns_that_some_rows_omit(site):
    messages = [dms("load", 1, {"id": 1}), dms("insert", 2, {"id": 2, "note": "x"}), dms("update", 3, {"id": 1})]
    config = init(site, "--sample", as_lines(messages))
    assert types(config) == {"id": "long", "note": "string"}
    assert 'topics = ["kafka-default-topic"]' in config
    site.load(messages)
    assert site.ids() == [1, 2]
