"""How source values convert to column types."""

import json
from datetime import UTC, date, datetime
from decimal import Decimal

import pytest

from harness import canal, debezium

HALF_PAST_MIDNIGHT = datetime(2024, 10, 3, 16, 30, tzinfo=UTC)  # 00:30 on the 4th, in Shanghai


def load_value(site, column, literal, schema=None, code=0):
    site.table(columns=f'{{ name = "id"; type = "long"; }}, {{ name = "v"; {column} }}')
    message = debezium("c", 1, {"id": 1, "v": "LITERAL"})
    if schema:
        fields = [{"field": "id", "type": "int64"}, {"field": "v", **schema}]
        message = {
            "schema": {"type": "struct", "fields": [{"field": "after", "type": "struct", "fields": fields}]},
            "payload": message,
        }
    site.load([json.dumps(message).replace('"LITERAL"', literal)], code=code)


@pytest.mark.parametrize(
    "column, literal, want",
    [
        ('type = "long";', '"9007199254740993"', 9007199254740993),
        ('type = "long";', "true", 1),
        ('type = "int";', '""', None),
        ('type = "string";', "19.90", "19.90"),
        ('type = "string";', '{"a": [1, "é"]}', '{"a":[1,"é"]}'),
        ('type = "string";', r'"\ud83d\ude00\u0000"', "😀\0"),
        ('type = "decimal(20,0)";', "18446744073709551615", Decimal("18446744073709551615")),
        ('type = "decimal(24,2)";', "12345678901234567890.12", Decimal("12345678901234567890.12")),
        ('type = "decimal(10,2)";', '"-0.5"', Decimal("-0.50")),
        ('type = "decimal(10,4)";', '"/w=="', Decimal("-0.0001")),
        ('type = "timestamp";', '"2024-10-04 00:30:00"', HALF_PAST_MIDNIGHT),
        ('type = "timestamp";', '"2024-10-03T16:30:00Z"', HALF_PAST_MIDNIGHT),
        ('type = "timestamp";', "1728001800000", HALF_PAST_MIDNIGHT),
        ('type = "timestamp"; epoch = "s";', "1727973000", HALF_PAST_MIDNIGHT),
        ('type = "datetime";', "1728001800250000", "2024-10-04 00:30:00.250000"),
        ('type = "datetime";', '"0000-00-00 00:00:00"', None),
        ('type = "date";', "-1", date(1969, 12, 31)),
        ('type = "long"; path = "$.a[1].b";', r'"{\"a\": [0, {\"b\": 7}]}"', 7),
        ('type = "string"; path = "$.a";', '"not json"', None),
    ],
)
def test_converts(site, column, literal, want):
    load_value(site, column, literal)
    assert [r["v"] for r in site.rows()] == [want]


@pytest.mark.parametrize(
    "column, literal, schema, want",
    [
        (
            'type = "decimal(12,6)";',
            '"BAg="',
            {"type": "bytes", "name": "org.apache.kafka.connect.data.Decimal", "parameters": {"scale": "4"}},
            Decimal("0.1032"),
        ),
        (
            'type = "datetime";',
            "86400000000",
            {"type": "int64", "name": "io.debezium.time.MicroTimestamp"},
            "1970-01-02 00:00:00",
        ),
    ],
)
def test_follows_the_schema(site, column, literal, schema, want):
    load_value(site, column, literal, schema)
    assert [r["v"] for r in site.rows()] == [want]


@pytest.mark.parametrize(
    "column, literal, word",
    [
        ('type = "int";', "2147483648", "2147483648"),
        ('type = "decimal(10,2)";', '"1.005"', "1.005"),
        ('type = "decimal(10,0)";', '"1234"', "decimals"),
        ('type = "datetime";', '"2024-02-30 00:00:00"', "2024-02-30"),
    ],
)
def test_rejects_what_is_not_exact(site, column, literal, word):
    load_value(site, column, literal, code=3)
    assert site.rows() == [] and word in site.rejected()[0]["reason"]


def test_a_padded_snapshot_row_and_an_unpadded_change_are_one_binary_key(site):
    site.table(columns='{ name = "id"; type = "bytes"; length = 4; }, { name = "v"; type = "string"; }')
    site.load([debezium("r", 1, {"id": "AQIAAA==", "v": "a"}), canal("UPDATE", 2, [{"id": "\x01\x02", "v": "b"}])])
    site.load([debezium("u", 3, {"id": "AQI=", "v": "c"})])
    assert [(key, v) for key, v, _, _ in site.chains()] == [(b"\x01\x02\0\0", v) for v in "abc"]
    assert "larger 'length'" in site.load([debezium("c", 4, {"id": "AQIDBAU=", "v": "d"})], code=3).stderr
