"""Debezium Avro, written by Confluent's serializer, with a stand-in for the schema registry."""

import base64
import json
from datetime import date
from decimal import Decimal

import pytest
from confluent_kafka.schema_registry import SchemaRegistryClient
from confluent_kafka.schema_registry.avro import AvroSerializer
from confluent_kafka.serialization import MessageField, SerializationContext

import shop
from databases_config import configure, types, versions
from harness import ID_AND_V, OPEN, SEED, assert_same, debezium, row, until
from schema_registry import schema_registry


@pytest.fixture
def registry(monkeypatch):
    monkeypatch.setenv("no_proxy", "127.0.0.1")
    with schema_registry() as server:
        yield server


def serializer(registry, schema, field=MessageField.VALUE):
    client = SchemaRegistryClient({"url": f"http://{registry.address}"})
    serialize = AvroSerializer(client, json.dumps(schema), conf={"subject.name.strategy.type": "TOPIC"})
    return lambda datum: serialize(datum, SerializationContext("t", field))


def record(name, fields, **more):
    return {"type": "record", "name": name, "fields": [{"name": k, "type": v} for k, v in fields.items()]} | more


def logical(kind, name, **parameters):
    return {"type": kind, "connect.name": name, "connect.version": 1, "connect.parameters": parameters}


def envelope(**columns):
    """As Confluent's converter writes it: `after` only names the record that `before` defines."""
    text, number = ["null", "string"], "long"
    source = {"db": text, "table": text, "ts_ms": number, "snapshot": text, "file": text, "pos": number, "row": "int"}
    return record(
        "Envelope",
        {
            "before": ["null", record("Value", columns, **{"connect.name": "shop.shop.t.Value"})],
            "after": ["null", "Value"],
            "source": record("Source", source, namespace="io.debezium.connector.mysql"),
            "op": "string",
            "ts_ms": ["null", "long"],
        },
        namespace="shop.shop.t",
    )


EVENT = envelope(id="long", v=["null", "string"])


def point_at(site, registry):
    url = f'schema_registry = "http://{registry.credentials}@{registry.address}/";'
    site.config.write_text(site.config.read_text().replace("kafka = {", f"kafka = {{ {url}"))


def table(site, topic, registry=None, columns=ID_AND_V):
    kafka = f'kafka = {{ brokers = "{topic.brokers}"; group = "{topic.name}"; }};'
    service = f'flush = {{ interval_s = 1; }}; http = {{ listen = "127.0.0.1:{site.port}"; }};'
    site.table(f'topics = ["{topic.name}"];', columns, top=f"{kafka} {service}")
    if registry:
        point_at(site, registry)


def test_a_database_takes_the_key_and_the_types_from_the_schemas(site, topic, registry):
    price = logical("bytes", "org.apache.kafka.connect.data.Decimal", scale="2", **{"connect.decimal.precision": "9"})
    columns = {
        "id": ("int", 1, "int"),
        "price": (["null", price], b"\x00\x96", "decimal(9,2)"),
        "day": (logical("int", "io.debezium.time.Date"), 1, "date"),
        "bits": (logical("bytes", "io.debezium.data.Bits", length="9"), b"\x01\x01", "long"),
        "content": ({"type": "fixed", "name": "two", "size": 2}, b"ab", "bytes"),
        "unset": (["null", "long"], None, "long"),
        "either": (["null", "int", "string"], "x", "string"),
    }
    value = serializer(registry, envelope(**{name: each[0] for name, each in columns.items()}))
    key = serializer(registry, record("Key", {"id": "int"}), MessageField.KEY)
    configure(site, topics=topic.name)
    point_at(site, registry)
    topic.producer.produce(
        topic.name, value(debezium("c", 1, {n: each[1] for n, each in columns.items()})), key({"id": 1})
    )
    assert topic.producer.flush(30) == 0
    site.call("backfill")
    assert types(site) == {name: each[2] for name, each in columns.items()}
    assert versions(site, *list(columns)[1:]) == [(1, Decimal("1.50"), date(1970, 1, 2), 257, b"ab", None, "x")]


def test_the_shop_gives_the_rows_that_json_does(site, topic, registry):
    truth = shop.Truth()
    events = [json.loads(shop.debezium(c)) for c in shop.binlog(600, seed=SEED, truth=truth)]
    kinds = {k: "long" if isinstance(v, int) else ["null", "string"] for k, v in events[0]["after"].items()}
    times = dict.fromkeys(shop.TIMES, logical("long", "io.debezium.time.Timestamp"))
    serialize = serializer(registry, envelope(**kinds | times))
    topic.send((n, serialize(event)) for n, event in enumerate(events))
    site.orders(topic=topic)
    point_at(site, registry)
    site.call("backfill")
    assert_same(site.rows(), truth.zipper)
    assert registry.fetches < len(events) / 10


def test_types_come_from_the_schema(site, topic, registry):
    decimal = logical("bytes", "org.apache.kafka.connect.data.Decimal", scale="2")
    numeric = record("VariableScaleDecimal", {"scale": "int", "value": "bytes"}, namespace="io.debezium.data")
    cases = {  # the field's type, what is sent, the column's type, and what it holds
        "id": ("long", 2**63 - 1, "long", 2**63 - 1),
        "price": ([decimal | {"connect.default": "\0"}, "null"], b"\xfb\xf8", "decimal(8,3)", Decimal("-10.32")),
        "ratio": (["null", numeric], {"scale": 3, "value": b"\x04\x08"}, "string", "1.032"),
        "again": ("io.debezium.data.VariableScaleDecimal", {"scale": 1, "value": b"\x0f"}, "string", "1.5"),
        "at": (logical("long", "io.debezium.time.MicroTimestamp"), 86400 * 10**6, "datetime", "1970-01-02 00:00:00"),
        "due": (logical("int", "io.debezium.time.Date"), -1, "date", date(1969, 12, 31)),
        "flags": (logical("bytes", "io.debezium.data.Bits"), b"\x01\x02", "long", 513),
        "weight": ("float", 3.14, "double", 3.14),
        "third": ("double", 1 / 3, "double", 1 / 3),
        "paid": ("boolean", True, "boolean", True),
        "photo": ("bytes", b"\0\xff", "bytes", b"\0\xff"),
        "hash": ({"type": "fixed", "name": "Hash", "size": 2}, b"ab", "bytes", b"ab"),
        "size": ({"type": "enum", "name": "Size", "symbols": ["S", "M"]}, "M", "string", "M"),
        "note": ("string", "订单\0😀", "string", "订单\0😀"),
        "tags": ({"type": "map", "values": {"type": "array", "items": "int"}}, {"a": [1, 2]}, "string", '{"a":[1,2]}'),
    }
    serialize = serializer(registry, envelope(**{name: case[0] for name, case in cases.items()}))
    topic.send([(0, serialize(debezium("c", 1, {name: case[1] for name, case in cases.items()})))])
    table(
        site, topic, registry, ", ".join(f'{{ name = "{name}"; type = "{case[2]}"; }}' for name, case in cases.items())
    )
    site.call("backfill")
    [got] = site.rows()
    assert {name: got[name] for name in cases} == {name: case[3] for name, case in cases.items()}


MONEY = {"type": "fixed", "name": "Money", "size": 2, "logicalType": "decimal", "precision": 4, "scale": 2}


@pytest.mark.parametrize(
    "earlier, sent",
    [
        ({"type": "array", "items": MONEY}, []),
        ({"type": "map", "values": ["null", MONEY]}, {}),
        (["null", "string", MONEY], None),
        (["null", record("Inner", {"cost": MONEY})], None),
        (["null", MONEY], None),
    ],
    ids=["array", "map", "union", "record", "field"],
)
def test_a_named_type_keeps_its_meaning_wherever_it_was_defined(site, topic, registry, earlier, sent):
    namesake = ["null", MONEY | {"namespace": "other", "scale": 0}]
    serialize = serializer(registry, envelope(id="long", earlier=earlier, namesake=namesake, v="Money"))
    topic.send([(0, serialize(debezium("c", 1, row(Decimal("12.34"), earlier=sent))))])
    table(site, topic, registry)
    site.call("backfill")
    assert site.chains() == [(1, "12.34", 1, OPEN)]


def test_schemas_and_encodings_mix_in_one_partition(site, topic, registry):
    first = serializer(registry, EVENT)
    reordered = serializer(registry, envelope(added="int", v="string", id="long"))
    flattened = serializer(registry, record("Value", {"id": "long", "v": "string", "__source_ts_ms": "long"}))
    heartbeat = serializer(registry, record("Heartbeat", {"ts_ms": "long"}))
    messages = [
        first(debezium("c", 1, row("a"))),
        reordered(debezium("u", 2, row("b", added=1))),
        json.dumps(debezium("u", 2, row("b", added=1))),  # the same change
        heartbeat({"ts_ms": 1}),
        flattened(row("c", __source_ts_ms=debezium("u", 3, None)["source"]["ts_ms"])),
        first(debezium("u", 4, row("d"))),
    ]
    topic.send((0, message) for message in messages)
    table(site, topic, registry)
    site.call("backfill")
    assert site.chains() == [(1, "a", 1, 2), (1, "b", 2, 3), (1, "c", 3, 4), (1, "d", 4, OPEN)]


def test_a_delete_with_no_image_takes_its_avro_key(site, topic, registry):
    value, key = serializer(registry, EVENT), serializer(registry, record("Key", {"id": "long"}), MessageField.KEY)
    topic.producer.produce(topic.name, value(debezium("d", 5, None)), key({"id": 1}), partition=0)
    topic.send([(0, value(debezium("c", 1, row("a"))))])
    table(site, topic, registry)
    site.call("backfill")
    assert site.chains() == [(1, "a", 1, 5)]


def test_broken_data_and_unknown_schemas_are_dead_letters(site, topic, registry):
    good = serializer(registry, EVENT)(debezium("c", 1, row("a")))
    nulls = serializer(registry, record("Nulls", {"all": {"type": "array", "items": "null"}}))({"all": []})
    huge = b"\xfe" + b"\xff" * 7 + b"\x7f"
    broken = {
        good[:3]: "ends within its schema's id",
        good[:-1]: "cut short",
        good + b"\0": "more bytes follow",
        good.replace(b"\x02a", huge + b"a"): "cut short",
        good.replace(b"\x02a", b"\x02\xff"): "does not fit its schema",
        nulls[:5] + huge + b"\0": "passes the limit",
        b"\0\0\0\0\x63" + good[5:]: "has no schema 99",
    }
    topic.send((0, message) for message in [*broken, good])
    table(site, topic, registry)
    site.call("backfill", code=3)
    assert site.chains() == [(1, "a", 1, OPEN)]
    reasons = {
        letter["message"].encode() if "message" in letter else base64.b64decode(letter["message_base64"]): letter[
            "reason"
        ]
        for letter in site.rejected()
    }
    assert reasons.keys() == broken.keys()
    assert [part for message, part in broken.items() if part not in reasons[message]] == []


def test_avro_with_no_registry_names_the_setting(site, topic, registry):
    topic.send([(0, serializer(registry, EVENT)(debezium("c", 1, row("a"))))])
    table(site, topic)
    site.call("backfill", code=3)
    assert "schema_registry" in site.rejected()[0]["reason"]


@pytest.mark.parametrize(
    "fault",
    [
        (503, {"error_code": 50301}),
        (401, {"error_code": 401}),
        (404, "a proxy's page"),
        (200, "a login page"),
        (403, {"error_code": 40301}),
        (400, "a proxy that wants a client certificate"),
    ],
    ids=["503", "401", "bare-404", "no-schema", "403", "bare-400"],
)
def test_a_registry_in_trouble_pauses_intake(site, topic, registry, fault):
    serialize = serializer(registry, EVENT)
    topic.send((0, serialize(debezium("u", second, row(v)))) for second, v in enumerate("ab"))
    table(site, topic, registry)
    registry.fault = fault
    site.start()
    log = site.folder / "service.log"
    until(lambda: registry.fetches >= 2 and "schema registry" in log.read_text(), "a complaint and a second try")
    assert site.rows() == []

    registry.fault = None
    until(lambda: site.chains() == [(1, "a", 0, 1), (1, "b", 1, OPEN)], "both changes")
    assert site.rejected() == [] and "open-sesame" not in log.read_text()


def test_erase_finds_a_key_in_an_avro_dead_letter(site, topic, registry):
    table(site, topic, registry, ID_AND_V.replace('"string"', '"int"'))
    serialize = serializer(registry, EVENT)
    topic.send((0, serialize(debezium("c", key, row("no number", key)))) for key in (1, 2))
    site.call("backfill", code=3)
    site.call("erase", "t", 1)
    site.call("backfill", code=3)
    assert [letter["origin"] for letter in site.rejected()] == [f"{topic.name}[0]@1"]
