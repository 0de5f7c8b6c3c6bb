"""What real producers send that needs more than the plain reading of a row."""

import json
import shutil
from datetime import UTC, datetime
from decimal import Decimal
from pathlib import Path

import pytest

from harness import ID_AND_V, OPEN, T0, Site, canal, debezium, row, table_text
from order_cases import SECOND_HALF_PAST_TWO, event, postgres

UNAVAILABLE = "__debezium_unavailable_value"


def column(name, kind, more=""):
    return f', {{ name = "{name}"; type = "{kind}"; {more} }}'


def typed_as_json(message):
    fields = [{"field": "id", "type": "int64"}, {"field": "v", "type": "string", "name": "io.debezium.data.Json"}]
    return {"schema": {"type": "struct", "fields": [{"field": "after", "fields": fields}]}, "payload": message}


def test_a_placeholder_takes_its_value_from_a_full_before_image(site):
    site.table(columns=ID_AND_V + column("tags", "string"))
    site.load([postgres("u", 9, row(UNAVAILABLE, tags=[UNAVAILABLE]), 200, before=row("long", tags=["x", "y"]))])
    assert site.chains("v", "tags") == [(1, "long", '["x","y"]', 9, OPEN)]


@pytest.mark.parametrize("filler", [None, ""])
def test_a_placeholder_does_not_take_the_filler_of_a_before_image_that_has_only_the_key(site, filler):
    site.table()
    site.load([postgres("c", 1, row("long"), 100), postgres("u", 9, row(UNAVAILABLE), 200, before=row(filler))])
    assert site.chains() == [(1, "long", 1, OPEN)]


@pytest.mark.parametrize(
    ("setting", "wrap", "starts"), [("", typed_as_json, [1, 3]), ("json = true;", dict, [1, 3]), ("", dict, [1, 2, 3])]
)
def test_json_that_differs_only_in_spacing_is_one_value(site, setting, wrap, starts):
    texts = ['{"a": "x \\" y", "b": [2, 3]}', '{"a":"x \\" y","b":[2,3]}', '{"a":"x \\"y","b":[2,3]}']
    site.table(columns='{ name = "id"; type = "long"; }' + column("v", "string", setting))
    site.load(wrap(debezium("u", 1 + turn, row(text))) for turn, text in enumerate(texts))
    assert [version[2] for version in site.chains()] == starts


def test_a_canal_delete_may_have_its_rows_under_old(site):
    site.table()
    site.load([canal("INSERT", 1, [row("a"), row("b", 2)])])
    site.load([canal("DELETE", 8, [], [row("a")], data=None), canal("DELETE", 9, [], [row("b", 2)])])
    assert site.chains() == [(1, "a", 1, 8), (2, "b", 1, 9)]


def test_a_log_time_past_the_open_end_is_a_dead_letter(site):
    site.table('open_end = "2024-10-04 00:01:00";')
    site.load([debezium("c", 1, row("a")), debezium("u", 60, row("b"))], code=3)
    assert site.chains() == [(1, "a", 1, 60)]
    assert "is not before the table's 'open_end'" in site.rejected()[0]["reason"]


def test_an_open_end_that_is_moved_back_leaves_no_version_that_ends_before_it_starts(site):
    site.table()
    site.load([debezium("c", 1, row("a")), debezium("u", 90, row("b"))])
    site.table('open_end = "2024-10-04 00:01:00";')
    site.call("flush")
    assert site.chains() == [(1, "a", 1, 59.999999), (1, "b", 59.999999, 60)]


def test_an_upgrade_settles_a_time_in_the_hour_that_repeats(tmp_path):
    shutil.unpack_archive(Path(__file__).parent / "released/misordered-1.tar.gz", tmp_path)
    site = Site(tmp_path / "repeated_hour")
    assert site.chains()[0][2] == SECOND_HALF_PAST_TWO - 3600
    site.call("flush")
    [(_, at, start, _)] = site.chains("at")
    assert start == at.timestamp() - T0 == SECOND_HALF_PAST_TWO


DOCUMENT_COLUMNS = (
    '{ name = "id"; from = "_id"; type = "string"; }'
    + column("v", "string")
    + column("n", "long")
    + column("price", "decimal(9,2)")
    + column("at", "timestamp")
    + column("raw", "bytes")
    + column("city", "string", 'from = "address"; path = "$.city";')
)
OBJECT_ID = {"$oid": "596e275826f08b2730779e1f"}


def mongodb(op, second, document):
    message = event("mongodb", op, second, document and json.dumps({"_id": OBJECT_ID} | document), ord=1)
    message["source"]["collection"] = message["source"].pop("table")
    return message


@pytest.mark.parametrize(
    ("date", "binary"),
    [
        (1728000000123, {"$binary": "AAE=", "$type": "00"}),
        ({"$numberLong": "1728000000123"}, {"$binary": {"base64": "AAE=", "subType": "00"}}),
        ("2024-10-04T00:00:00.123Z", {"$binary": "AAE=", "$type": "00"}),
    ],
)
def test_mongodbs_extended_json_gives_plain_values(site, date, binary):
    site.table('source = "shop.t";', DOCUMENT_COLUMNS)
    document = {"n": {"$numberLong": str(2**60 + 1)}, "price": {"$numberDecimal": "1234"}, "at": {"$date": date}}
    site.load([mongodb("c", 1, document | {"raw": binary, "address": {"city": "杭州"}})])
    at = datetime(2024, 10, 4, 0, 0, 0, 123000, UTC)
    assert site.chains("n", "price", "at", "raw", "city") == [
        (OBJECT_ID["$oid"], 2**60 + 1, Decimal("1234.00"), at, b"\0\1", "杭州", 1, OPEN)
    ]


def test_a_field_that_a_document_loses_becomes_null_and_a_delete_takes_the_kafka_key(site, topic):
    site.tables(table_text(topic, columns=DOCUMENT_COLUMNS))
    key = json.dumps({"id": json.dumps(OBJECT_ID)})
    for message in (mongodb("c", 1, {"v": "a"}), mongodb("u", 2, {"n": 1}), mongodb("d", 3, None)):
        topic.producer.produce(topic.name, json.dumps(message), key)
    topic.send([])
    site.call("backfill")
    assert [version[1:] for version in site.chains()] == [("a", 1, 2), (None, 2, 3)]


def test_a_mongodb_update_without_its_document_names_the_setting(site):
    site.table(columns=DOCUMENT_COLUMNS)
    site.load([mongodb("u", 1, None)], code=3)
    assert "change_streams_update_full" in site.rejected()[0]["reason"]


@pytest.mark.parametrize(
    ("setting", "more", "second", "want"),
    [
        ("", {}, 1800, "08:30"),
        ("", {"born": "2024-10-04Z"}, 1800, "00:30"),
        ('time = "at";', {}, 1800, "00:30"),
        ('time = "at";', {"born": "2024-10-04Z"}, 8 * 3600 + 1800, "08:30"),
    ],
)
def test_text_that_ends_in_z_is_an_instant_unless_its_row_shows_isostring_mode(site, setting, more, second, want):
    site.table(setting, ID_AND_V + column("at", "datetime"))
    site.load([debezium("c", second, row("a", at="2024-10-04T00:30:00Z", **more))])
    assert site.chains("at")[0][1] == f"2024-10-04 {want}:00"
