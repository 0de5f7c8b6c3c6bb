"""Avro whose schema id is in a Kafka header, or comes from Apicurio."""

import io
import json

import fastavro
import pytest
from confluent_kafka.schema_registry import SchemaRegistryClient, header_schema_id_serializer
from confluent_kafka.schema_registry.avro import AvroSerializer
from confluent_kafka.serialization import MessageField, SerializationContext

from harness import OPEN, T0, as_text, debezium, row, table_text, until
from schema_registry import schema_registry

CCOMPAT = "/apis/ccompat/v7"


def record(name, **fields):
    return {"type": "record", "name": name, "fields": [{"name": k, "type": v} for k, v in fields.items()]}


VALUE, KEY = record("Value", id="long", v="string"), record("Key", id="long")
EVENT = record("Event", before=["null", VALUE], after=["null", "Value"], op="string", source=record("S", ts_ms="long"))


@pytest.fixture
def registry(monkeypatch):
    monkeypatch.setenv("no_proxy", "127.0.0.1")
    with schema_registry() as server:
        yield server


def configure(site, topic, registry=None):
    url = registry and f'schema_registry = "http://{registry.credentials}@{registry.address}{registry.prefix}";'
    site.tables(table_text(topic), kafka=url or "")


def avro(schema, datum):
    out = io.BytesIO()
    fastavro.schemaless_writer(out, schema, datum)
    return out.getvalue()


def event(op="c", second=1, image=None):
    """An insert starts with a zero byte, as a framed message does."""
    return avro(EVENT, debezium(op, second, row("a") if op == "c" and image is None else image))


def send(topic, value, headers, key=None):
    topic.producer.produce(topic.name, value, key, partition=0, headers=headers)
    assert topic.producer.flush(30) == 0


def confluent_guid(registry, part, schema):
    number = registry.register({"schema": json.dumps(schema)})
    return f"__{part}_schema_id", b"\1" + registry.guid_of(number).bytes


def confluent_id(registry, part, schema):
    return f"__{part}_schema_id", b"\0" + registry.register({"schema": json.dumps(schema)}).to_bytes(4)


def apicurio(kind):
    def header(registry, part, schema):
        registry.prefix, number = CCOMPAT, 2**40 + len(registry.artifacts)
        registry.artifacts[f"/ids/{kind}s/{number}"] = schema
        return f"apicurio.{part}.{kind}", number.to_bytes(8)

    return header


@pytest.mark.parametrize(
    "header",
    [confluent_guid, confluent_id, apicurio("globalId"), apicurio("contentId")],
    ids=["guid", "id", "globalId", "contentId"],
)
def test_headers_name_the_schemas_of_the_value_and_the_key(site, topic, registry, header):
    headers = [("trace", b"x"), ("empty", None), header(registry, "value", EVENT), header(registry, "key", KEY)]
    for value in (event(), event("d", 5), None):
        send(topic, value, headers, avro(KEY, {"id": 1}))
    configure(site, topic, registry)
    assert "Debezium Avro (2)" in site.call("check").stdout
    site.call("backfill")
    assert site.chains() == [(1, "a", 1, 5)]


def test_it_reads_what_confluents_serializer_writes(site, topic, registry):
    client = SchemaRegistryClient({"url": f"http://{registry.address}"})
    settings = {"schema.id.serializer": header_schema_id_serializer, "subject.name.strategy.type": "TOPIC"}
    context = SerializationContext("t", MessageField.VALUE, headers=[])
    value = AvroSerializer(client, json.dumps(EVENT), conf=settings)(debezium("c", 1, row("a")), context)
    assert value == event()
    send(topic, value, context.headers)
    configure(site, topic, registry)
    site.call("backfill")
    assert site.chains() == [(1, "a", 1, OPEN)]


def test_a_header_does_not_change_how_json_or_framed_avro_is_read(site, topic, registry):
    stale = [confluent_guid(registry, "value", KEY)]
    _, prefix = confluent_id(registry, "value", EVENT)
    send(topic, as_text(debezium("c", 1, row("a"))) + "\n", stale)
    send(topic, prefix + event("u", 2, row("b")), stale)
    configure(site, topic, registry)
    site.call("backfill")
    assert site.chains() == [(1, "a", 1, 2), (1, "b", 2, OPEN)]


def test_avro_that_looks_like_blank_text_is_not_a_tombstone(site, topic, registry):
    send(topic, avro(KEY, {"id": 16}), [confluent_guid(registry, "value", KEY)])
    configure(site, topic, registry)
    site.call("backfill", code=3)
    assert [letter["message"] for letter in site.rejected()] == [" "]


def test_a_dead_letter_keeps_the_ids_for_its_retry(site, topic, registry):
    headers = [confluent_guid(registry, "value", EVENT), confluent_id(registry, "key", KEY)]
    for value in (event(), event("d", 5)):
        send(topic, value, headers, avro(KEY, {"id": 1}))
    configure(site, topic)
    site.call("backfill", code=3)
    assert [
        ("kafka.schema_registry is not set" in letter["reason"], letter["schema_id"], letter["key_schema_id"])
        for letter in site.rejected()
    ] == [(True, str(registry.guid_of(1)), "2")] * 2

    configure(site, topic, registry)
    site.call("load", "--rejected")
    assert (site.chains(), site.rejected()) == ([(1, "a", 1, 5)], [])


@pytest.mark.parametrize(
    ("prefix", "header", "reason"),
    [
        ("", ("__value_schema_id", b"\1" + bytes(15)), "holds no id"),
        ("", ("__value_schema_id", b"\2" + bytes(16)), "holds no id"),
        ("", ("__value_schema_id", b"\1" + bytes(16)), "has no schema 00000000-0000-0000-0000-000000000000"),
        ("", ("apicurio.value.globalId", (9).to_bytes(8)), CCOMPAT),
        (CCOMPAT, ("apicurio.value.globalId", (9).to_bytes(4)), "holds no id"),
        (CCOMPAT, ("apicurio.value.globalId", (9).to_bytes(8)), "has no schema 9 that can be used: not found"),
        (CCOMPAT, ("apicurio.value.contentId", b"\xff" * 8), "is past those"),
    ],
)
def test_an_id_that_cannot_be_used_is_a_dead_letter(site, topic, registry, prefix, header, reason):
    registry.prefix = prefix
    send(topic, event(), [header])
    configure(site, topic, registry)
    site.call("backfill", code=3)
    [letter] = site.rejected()
    assert reason in letter["reason"]


def test_apicurios_references_are_followed_from_an_id_of_eight_bytes(site, topic, registry):
    size = {"type": "enum", "name": "Size", "symbols": ["S", "M"]}
    whole = record("Row", id="long", v=record("Box", size=size), __source_ts_ms="long")
    registry.prefix = CCOMPAT
    registry.artifacts = {
        "/ids/globalIds/3": record("Row", id="long", v="Box", __source_ts_ms="long"),
        "/ids/globalIds/3/references": [{"groupId": None, "artifactId": "shop/Box", "version": "1"}],
        "/groups/default/artifacts/shop%2FBox/versions/1": record("Box", size="Size"),
        "/groups/default/artifacts/shop%2FBox/versions/1/references": [
            {"groupId": "units", "artifactId": "Size", "version": "2.0"}
        ],
        "/groups/units/artifacts/Size/versions/2.0": size,
    }
    send(topic, b"\0" + (3).to_bytes(8) + avro(whole, row({"size": "M"}, __source_ts_ms=(T0 + 1) * 1000)), [])
    configure(site, topic, registry)
    site.call("backfill")
    assert site.chains() == [(1, '{"size":"M"}', 1, OPEN)]


def test_a_404_that_is_not_about_the_schema_pauses_intake(site, topic, registry):
    send(topic, event(), [apicurio("globalId")(registry, "value", EVENT)])
    registry.fault = 404, {"error_code": 404, "name": "NotFoundException"}
    configure(site, topic, registry)
    site.start()
    until(lambda: "HTTP status 404" in site.log(), "the service to report the registry")
    registry.fault = None
    site.wait_for_ids([1])
    assert site.rejected() == []
