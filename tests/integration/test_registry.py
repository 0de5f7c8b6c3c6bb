"""The schema registry: references, answers that a retry can't change, credentials and TLS."""

import io
import json
import ssl
from decimal import Decimal

import fastavro
import pytest

from certificates import new_identity
from harness import OPEN, T0, row
from schema_registry import schema_registry
from server_process import prepare


@pytest.fixture(autouse=True)
def no_proxy(monkeypatch):
    monkeypatch.setenv("no_proxy", "127.0.0.1")


@pytest.fixture
def registry():
    with schema_registry() as server:
        yield server


def flattened(name, v_type):
    fields = {"id": "long", "v": v_type, "__source_ts_ms": "long"}
    return {"type": "record", "name": name, "fields": [{"name": k, "type": v} for k, v in fields.items()]}


def entry(schema, *subjects):
    return {"schema": json.dumps(schema), "references": [{"name": s, "subject": s, "version": 1} for s in subjects]}


def framed(number, schema, datum):
    out = io.BytesIO()
    fastavro.schemaless_writer(out, schema, datum)
    return b"\0" + number.to_bytes(4) + out.getvalue()


def changed(v, key=1):
    return row(v, key, __source_ts_ms=(T0 + 1) * 1000)


def good_message(registry):
    schema = flattened("Row", "string")
    return framed(registry.register(entry(schema)), schema, changed("a"))


def configure(site, topic, url, **more):
    settings = "".join(f'schema_registry_{name} = "{value}"; ' for name, value in more.items())
    kafka = f'kafka = {{ brokers = "{topic.brokers}"; schema_registry = "{url}"; {settings}}};'
    site.table(f'topics = ["{topic.name}"];', top=kafka)


def url_of(registry, scheme="http"):
    return f"{scheme}://{registry.credentials}@{registry.address}{registry.prefix}"


def money(name, scale):
    return {"type": "fixed", "name": name, "size": 2, "logicalType": "decimal", "precision": 4, "scale": scale}


def test_references_are_followed(site, topic, registry):
    """A topic with several kinds of record has a union of references as its schema."""
    cents, mills = money("units.Cents", 2), money("units.Mills", 3)
    registry.subjects = {
        "units/cents": entry(cents),
        "mills": entry(mills),
        "a": entry(flattened("shop.A", "units.Cents"), "units/cents"),
        "b": entry(flattened("B", ["units.Mills", "units.Cents"]), "mills", "units/cents"),
    }
    number = registry.register(entry(["shop.A", "B"], "a", "b"))
    whole = [flattened("shop.A", cents), flattened("B", [mills, "units.Cents"])]
    data = [("shop.A", changed(Decimal("12.34"))), ("B", changed(Decimal("1.234"), 2))]
    topic.send((0, framed(number, whole, datum)) for datum in data)
    configure(site, topic, url_of(registry))
    site.call("backfill")
    assert site.chains() == [(1, "12.34", 1, OPEN), (2, "1.234", 1, OPEN)]


def test_a_permanent_answer_is_a_dead_letter(site, topic, registry):
    registry.subjects["loop"] = entry("Loop", "loop")
    fixed = {"type": "fixed", "name": "F", "size": 1}
    reasons = {
        registry.register({"schema": 'syntax = "proto3";', "schemaType": "PROTOBUF"}): "a PROTOBUF schema",
        registry.register({"schema": "{}", "schemaType": "JSON"}): "a JSON schema",
        registry.register({"schema": "{"}): "not JSON",
        registry.register(entry({"type": "no such type"})): "4 that can be used: it is not an Avro schema",
        registry.register(entry("Gone", "gone")): "/subjects/gone/versions/1",
        registry.register(entry("Loop", "loop")): "6 that can be used: it is not an Avro schema",
        registry.register({"schema": " " * 2**24}): "limit of 16 MiB",
        registry.register(entry([fixed, fixed | {"size": 2}])): "8 that can be used: it is not an Avro schema",
        registry.register(entry(fixed | {"size": -1})): "9 that can be used: it is not an Avro schema",
        2**31: "2147483648, is past",
    }
    topic.send((0, message) for message in [*(b"\0" + n.to_bytes(4) + b"x" for n in reasons), good_message(registry)])
    configure(site, topic, url_of(registry))
    site.call("backfill", code=3)
    assert site.chains() == [(1, "a", 1, OPEN)]
    given = [letter["reason"] for letter in site.rejected()]
    assert [sum(part in reason for reason in given) for part in reasons.values()] == [1] * len(reasons), given


def test_a_topic_of_protobuf_costs_few_requests(site, topic, registry):
    number = registry.register({"schema": 'syntax = "proto3";', "schemaType": "PROTOBUF"})
    topic.send((0, b"\0" + number.to_bytes(4) + str(n).encode()) for n in range(200))
    configure(site, topic, url_of(registry))
    site.call("backfill", code=3)
    assert len(site.rejected()) == 200 and registry.fetches < 20


@pytest.mark.parametrize(
    "written, meant, prefix",
    [
        ("me@corp.example:a/b@c:d#e?f%g+", None, "/apis/ccompat/v7"),
        ("zipperd:12/ab", None, ""),
        ("zipperd:/ab", None, ""),
        ("zip%40perd:a%2Fb%2541", "zip@perd:a/b%41", ""),
        ("zipperd:plain", None, "/tenants/me@corp"),
    ],
    ids=["reserved", "like-a-port", "slash-first", "escaped", "at-in-path"],
)
def test_a_password_may_hold_any_character(site, topic, registry, written, meant, prefix):
    registry.credentials, registry.prefix = meant or written, prefix
    topic.send([(0, good_message(registry))])
    configure(site, topic, f"http://{written}@{registry.address}{prefix}")
    site.call("backfill")
    assert site.chains() == [(1, "a", 1, OPEN)]


def test_the_password_setting_is_taken_as_it_is_and_never_shown(site, topic, registry):
    registry.credentials = "zipperd:sesame%41/"
    topic.send([(0, good_message(registry))])
    configure(site, topic, url_of(registry))
    said = site.call("check", code=1)
    assert "user and password" in said.stderr and "sesame" not in said.stdout + said.stderr
    configure(site, topic, f"http://zipperd@{registry.address}", password="sesame%41/")
    site.call("backfill")
    assert site.chains() == [(1, "a", 1, OPEN)]


def test_tls_with_a_private_ca_and_a_client_certificate(site, topic):
    for name in "server", "client":
        (site.folder / name).mkdir()
    server, client = new_identity(site.folder / "server"), new_identity(site.folder / "client")
    locked = site.folder / "locked.pem"
    prepare(["openssl", "pkey", "-in", client.key, "-aes128", "-passout", "pass:sesame", "-out", locked])
    tls = ssl.create_default_context(ssl.Purpose.CLIENT_AUTH, cafile=client.certificate)
    tls.load_cert_chain(server.key_and_certificate)
    tls.verify_mode = ssl.CERT_REQUIRED
    trusting = {"ca": "server/certificate.pem"}
    with_key = trusting | {"certificate": client.certificate, "key": locked}

    with schema_registry(tls) as registry:
        topic.send([(0, good_message(registry))])
        for settings, advice in [
            ({}, "schema_registry_ca"),
            ({"ca": client.certificate}, "schema_registry_ca"),
            ({"ca": "missing.pem"}, "schema_registry_ca"),
            (trusting, "schema_registry_certificate"),
            (with_key, "key's password"),
            (with_key | {"key_password": "no sesame"}, "key's password"),
        ]:
            configure(site, topic, url_of(registry, "https"), **settings)
            said = site.call("check", code=1)
            assert advice in said.stderr and "sesame" not in said.stdout + said.stderr
        assert registry.fetches == 0

        for settings in trusting | {"certificate": client.key_and_certificate}, with_key | {"key_password": "sesame"}:
            configure(site, topic, url_of(registry, "https"), **settings)
            site.call("check")
        site.call("backfill")
    assert site.chains() == [(1, "a", 1, OPEN)]
