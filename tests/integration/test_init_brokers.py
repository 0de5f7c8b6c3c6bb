"""`zipperd init --brokers`: each test has a broker of its own, since init looks at every topic."""

import json
import re
import subprocess

import pytest

from harness import BINARY, T0, as_text, canal, clock, debezium, insert, maxwell, row
from mock_kafka import NO_LEADER, MockTopic, mock_cluster
from schema_registry import schema_registry
from test_avro import EVENT, serializer

KEY = '{"id": 1}'


@pytest.fixture
def kafka():
    with mock_cluster() as cluster:
        yield cluster


def fill(kafka, name, *messages, key=KEY):
    topic = MockTopic(kafka, name)
    for message in messages:
        topic.producer.produce(name, as_text(message) if isinstance(message, dict) else message, key)
    assert topic.producer.flush(30) == 0


def init(*arguments, code=0):
    done = subprocess.run([BINARY, "init", *arguments], capture_output=True, text=True, timeout=120)
    assert done.returncode == code, done.stderr
    return done


def draft(site, kafka, *options):
    site.config.write_text(init("--brokers", kafka.address, *options).stdout)
    return site.config.read_text()


def settings(text, name):
    return re.findall(rf"^ *{name} = (.*?);", text, re.MULTILINE)


def tables_after_backfill(site, code=0):
    """The values of v in each table that has files."""
    site.call("backfill", code=code)
    names = [path.name for path in site.out.iterdir() if path.name[0] not in "_."]
    return {name: sorted(r["v"] for r in rows) for name in names if (rows := site.rows(table=name))}


def event(database, table, value="a", **source):
    return debezium("c", 1, row(value), db=database, table=table, **source)


def test_the_draft_runs_unedited_and_takes_later_tables(site, kafka):
    fill(kafka, "shop.trade.orders", event("trade", "orders"))
    fill(kafka, "shop.trade.items", event("trade", "items", "b"))
    fill(kafka, "shop.crm.people", event("crm", "people", "c"))
    text = draft(site, kafka)
    assert settings(text, "topics") == ['["^shop[.]crm[.]"]', '["^shop[.]trade[.]"]']
    assert settings(text, "source") == ['"crm.*"', '"trade.*"']
    assert "# Tables seen: items, orders\n" in text
    assert "value.converter.schemas.enable" in text
    assert "tables = " not in text and "columns" not in text

    fill(kafka, "shop.trade.later", event("trade", "later", "d"))
    fill(kafka, "shopXtrade.other", event("trade", "other"))
    expected = {"trade_orders": ["a"], "trade_items": ["b"], "crm_people": ["c"], "trade_later": ["d"]}
    assert tables_after_backfill(site) == expected


def test_it_says_why_it_leaves_a_topic_out(site, kafka):
    ddl = {"source": {"server": "shop"}, "databaseName": "trade", "ddl": "CREATE TABLE secret_ddl (id INT)"}
    left_out = {
        "internal": ("_schemas", "{}"),
        "Kafka Connect's own": ("connect-configs", {"properties": {"database.password": "secret_password"}}),
        "schema changes": ("shop-history", ddl),
        "heartbeats": ("__debezium-heartbeat.shop", {"ts_ms": 1}),
        "transaction markers": ("shop.transaction", {"status": "END", "id": "1", "event_count": 2}),
        "not change events": ("clicks", "secret_click"),
        "no rows so far": ("quiet", None),
        "flattened rows, which need db, table and source.ts_ms in add.fields": ("flat", row("a", __op="c")),
    }
    for name, message in left_out.values():
        fill(kafka, name, message)
    fill(kafka, "leaderless", insert(1))
    kafka.set_leader("leaderless", 0, NO_LEADER)
    fill(kafka, "shop.trade.orders", event("trade", "orders"))
    fill(kafka, "shop.trade.new")
    fill(kafka, "shop.trade.stray", "{broken")

    text = draft(site, kafka)
    for reason, (name, _) in left_out.items():
        assert f"# Left out ({reason}): {name}\n" in text
    assert "# Left out (a partition has no leader): leaderless\n" in text
    assert "with no rows in the sample: shop.trade.new\n" in text
    assert re.search("dead letters.*: shop.trade.stray\n", text)
    assert settings(text, "topics") == ['["^shop[.]trade[.]"]']
    assert "secret" not in text


@pytest.mark.parametrize(
    "keyed, keyless",
    [
        (canal("INSERT", 1, [row("a")]), canal("INSERT", 1, [row("b")], table="log 1", pkNames=None)),
        (maxwell("insert", 1, row("a"), primary_key_columns=["id"]), maxwell("insert", 1, row("b"), table="log 1")),
    ],
    ids=["canal", "maxwell"],
)
def test_a_table_with_no_key_gets_an_entry_to_uncomment(site, kafka, keyed, keyless):
    fill(kafka, "binlog", keyed, keyless, key=None)
    text = draft(site, kafka)
    assert settings(text, "topics") == ['["binlog"]']
    assert '# tables = (\n#   { name = "shop_log_x201"; key = ["id"]; }\n# );\n' in text
    site.config.write_text(re.sub(r"(?m)^# (tables = |  \{|\);)", r"\1", text))
    assert tables_after_backfill(site) == {"shop_t": ["a"], "shop_log_x201": ["b"]}


def test_debezium_has_a_key_only_in_the_kafka_key(site, kafka):
    fill(kafka, "shop.trade.orders", event("trade", "orders"))
    fill(kafka, "shop.trade.log", event("trade", "log"), key=None)
    assert re.findall(r'name = "(\w+)"; key', draft(site, kafka)) == ["trade_log"]
    assert tables_after_backfill(site, code=3) == {"trade_orders": ["a"]}


def test_a_mongodb_collection_is_a_table(site, kafka):
    source = {"connector": "mongodb", "db": "shop", "collection": "carts", "ts_ms": T0 * 1000, "ord": 1}
    fill(kafka, "m.shop.carts", {"op": "c", "after": '{"_id": 1, "v": "a"}', "source": source}, key='{"id": "1"}')
    assert "tables = " not in draft(site, kafka)
    assert tables_after_backfill(site) == {"shop_carts": ["a"]}


def test_names_stay_text(site, kafka):
    database, table = 'a*[b]?"\\${HOME}', 'x\nstate_dir = "/"; ${NOT_SET} 表🙂'
    in_topic = re.sub(r"[^A-Za-z0-9]", "_", f"{database}_{table}_").replace("HOME__", "HOME_.", 1)
    fill(kafka, f"s.{in_topic}", event(database, table))
    text = draft(site, kafka)
    assert settings(text, "state_dir") == ['"var/state"']
    assert settings(text, "topics") == ['["^s[.]a__b______HOME_[.]"]']

    fill(kafka, "s.a__b______HOME_.t", event('aXbY"${HOME}', "t", "of another database"))
    assert list(tables_after_backfill(site).values()) == [["a"]]


def test_two_servers_with_one_schema_name_stay_apart(site, kafka):
    for server in "eu", "1-us":
        fill(kafka, f"{server}.public.users", event("app", "users", server, schema="public", name=server))
    assert settings(draft(site, kafka), "source") == ['"public.*"'] * 2
    assert tables_after_backfill(site) == {"eu_public_users": ["eu"], "source_1_us_public_users": ["1-us"]}


def test_topics_that_are_named_only_after_their_tables_share_an_entry(site, kafka):
    for table in "items", "orders":
        fill(kafka, table, event("trade", table))
    assert '  topics = ["items", "orders"];  # no pattern fits' in draft(site, kafka)
    assert tables_after_backfill(site).keys() == {"trade_items", "trade_orders"}


def test_it_reads_both_ends_of_a_shared_topic(site, kafka):
    databases = ["first", *["busy"] * 1500, "last"]
    fill(kafka, "binlog", *(canal("INSERT", 1, [row("a")], database=name) for name in databases))
    assert settings(draft(site, kafka), "source") == ['"busy.*"', '"first.*"', '"last.*"']


@pytest.mark.parametrize(
    "fields, zone",
    [
        ({"update_time": clock(1), "expire_time": clock(1801), "due_time": clock(1801)}, "+08:00"),
        ({"create_time": (T0 + 1 - 5 * 3600) * 1000}, "-05:00"),
        ({"expire_time": clock(1)}, "UTC"),
    ],
)
def test_it_guesses_the_time_zone(site, kafka, fields, zone):
    fill(kafka, "shop.shop.t", debezium("c", 1, row("a", **fields)))
    assert f'timezone = "{zone}";  # guess: ' in draft(site, kafka)


def test_goldengates_log_time_shows_the_zone_only_if_it_differs_from_the_rows(site, kafka):
    def change(logged):
        fields = {"table": "SHOP.T", "op_type": "I", "op_ts": logged, "pos": "1", "primary_keys": ["id"]}
        return fields | {"after": row("a", update_time=clock(1))}

    fill(kafka, "local", change(clock(1)))
    fill(kafka, "utc", change(clock(1 - 8 * 3600)))
    assert settings(draft(site, kafka, "--topic", "local"), "log_timezone") == []
    text = draft(site, kafka, "--topic", "utc")
    assert (settings(text, "timezone"), settings(text, "log_timezone")) == (['"+08:00"'], ['"UTC"'])
    assert tables_after_backfill(site) == {"SHOP_T": ["a"]}


def test_avro_is_read_with_a_registry_and_guessed_without(site, kafka, closed_port, monkeypatch):
    monkeypatch.setenv("no_proxy", "127.0.0.1")
    with schema_registry() as registry:
        avro = serializer(registry, EVENT)(insert(1))
        fill(kafka, "dc.shop.t", avro)
        fill(kafka, "dc.transaction", avro)

        guessed = draft(site, kafka)
        assert 'schema_registry = "http://127.0.0.1:8081"; };  # guess: ' in guessed
        assert settings(guessed, "topics") == ['["^dc[.]shop[.]"]']
        assert "# Left out (Avro, which needs --schema-registry): dc.transaction\n" in guessed
        assert json.loads(site.call("tables", "--json").stdout) == []  # it connects to nothing

        url = f"http://{registry.credentials}@{registry.address}"
        assert "# Tables seen: t\n" in draft(site, kafka, "--schema-registry", url, "--topic", "^dc[.]shop")
        assert tables_after_backfill(site) == {"shop_t": ["a"]}

    failed = init("--brokers", kafka.address, "--schema-registry", f"http://me:secret@{closed_port}", code=1)
    assert "schema registry" in failed.stderr and "secret" not in failed.stderr and failed.stdout == ""


def test_an_unreachable_broker_is_an_error(closed_port):
    failed = init("--brokers", closed_port, code=1)
    assert f"cannot reach Kafka at {closed_port}" in failed.stderr and failed.stdout == ""


def test_no_topic_with_rows_is_an_error(kafka):
    assert "has change events with rows" in init("--brokers", kafka.address, code=1).stderr
    fill(kafka, "clicks", "{}")
    failed = init("--brokers", kafka.address, code=1)
    assert "Left out (not change events): clicks" in failed.stderr and failed.stdout == ""
    assert "has no topic click;" in init("--brokers", kafka.address, "--topic", "click", code=1).stderr


def test_bad_usage(closed_port):
    assert "init takes one of" in init("--brokers", closed_port, "--ddl", "-", code=2).stderr
    assert "need --brokers" in init("--ddl", "-", "--topic", "t", code=2).stderr
    assert "^(" in init("--brokers", closed_port, "--topic", "^(", code=2).stderr


@pytest.mark.parametrize(
    ("line", "complaint"),
    [
        ("Hunter2", ":2: the line is not of the form name=value"),
        ("Hunter2==", ":2: the line is not of the form name=value"),
        ("sasl.pasword=Hunter2", 'has no property "sasl.pasword"'),
        ("security.protocol=Hunter2", 'refuses the value of "security.protocol"'),
    ],
)
def test_a_bad_property_is_named_without_its_value(site, closed_port, line, complaint):
    properties = site.file(f"client.id=x\r\n{line}\r\n", ".txt")
    said = init("--brokers", closed_port, "--properties", properties, code=2).stderr
    assert complaint in said and "Hunter2" not in said
