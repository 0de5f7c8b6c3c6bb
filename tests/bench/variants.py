"""Cheap edits of the shop's Debezium events, and the matching edits of its true rows."""

import hashlib
import json
import re
import uuid
from collections.abc import Callable
from datetime import date, timedelta
from functools import cache
from random import Random

import shop
from shop import Row

DAYS = 30  # over which shop.py creates its orders
ORDER_NO = re.compile(rb'"order_no":"(\d+)"')


def order_no(event: bytes) -> bytes:
    found = ORDER_NO.search(event)
    assert found, f"an event has no order_no: {event!r}"
    return found[1]


def as_uuid(number: bytes) -> str:
    return str(uuid.UUID(bytes=hashlib.md5(number).digest(), version=4))


def event_with_uuid(event: bytes) -> bytes:
    number = order_no(event)
    return event.replace(b'"%b"' % number, b'"%b"' % as_uuid(number).encode())


def row_with_uuid(row: Row) -> Row:
    return row | {"order_id": as_uuid(row["order_id"].encode())}


def order_id_in_repeat(order_id: str, orders: int, repeat: int) -> str:
    return f"{int(order_id[:12]) + repeat * orders:012d}{order_id[12:]}"


def row_in_repeat(orders: int, repeat: int) -> Callable[[Row], Row]:
    """What tools/repeat_shop.c does to a row: it follows the orders and days of the repeats before it."""

    @cache
    def later(day: str) -> str:
        return day if shop.OPEN_END.startswith(day) else str(date.fromisoformat(day) + timedelta(repeat * DAYS))

    def moved(row: Row) -> Row:
        row = row | {"order_id": order_id_in_repeat(row["order_id"], orders, repeat)}
        for column in ("create_time", "modify_time", "zipper_start_time", "zipper_end_time", "pt"):
            row[column] = later(row[column][:10]) + row[column][10:]
        return row

    return moved


def field(name: str, kind: str, optional: bool = True, /, **more: object) -> Row:
    return {"type": kind, "optional": optional, **more, "field": name}


def struct(name: str, type_name: str, fields: list[Row], optional: bool = True) -> Row:
    return {"type": "struct", "fields": fields, "optional": optional, "name": type_name, "field": name}


@cache
def connect_schema() -> bytes:
    """What Kafka Connect's JsonConverter sends with each event, unless schemas.enable is false."""
    sample = next(shop.binlog(1)).after or {}
    columns = [
        field(name, "int64", name="io.debezium.time.Timestamp", version=1)
        if name in shop.TIMES
        else field(name, "int64" if isinstance(value, int) else "string")
        for name, value in sample.items()
    ]
    allowed = {"allowed": "true,last,false,incremental"}
    source = [
        *(field(name, "string", False) for name in ("version", "connector", "name")),
        field("ts_ms", "int64", False),
        field("snapshot", "string", name="io.debezium.data.Enum", version=1, parameters=allowed, default="false"),
        field("db", "string", False),
        *(field(name, "string") for name in ("sequence", "table")),
        field("server_id", "int64", False),
        field("gtid", "string"),
        field("file", "string", False),
        field("pos", "int64", False),
        field("row", "int32", False),
        field("thread", "int64"),
        field("query", "string"),
    ]
    transaction = [
        field("id", "string", False),
        *(field(name, "int64", False) for name in ("total_order", "data_collection_order")),
    ]
    fields = [
        *(struct(image, "shop.trade.trade_order.Value", columns) for image in ("before", "after")),
        struct("source", "io.debezium.connector.mysql.Source", source, False),
        field("op", "string", False),
        field("ts_ms", "int64"),
        struct("transaction", "event.block", transaction),
    ]
    envelope = {"type": "struct", "fields": fields, "optional": False, "name": "shop.trade.trade_order.Envelope"}
    return shop.dumps(envelope).encode()


def event_with_schema(event: bytes) -> bytes:
    return b'{"schema":%b,"payload":%b}\n' % (connect_schema(), event.rstrip())


def event_in_varied_form(event: bytes) -> bytes:
    """The same change. One in four has its fields in an order of its own, so no template fits it."""
    dice, message = Random(event), json.loads(event)
    message["source"]["query"] = dice.choice([None, 'UPDATE `trade_order`\nSET note = "?"'])
    message["transaction"] = dice.choice([None, {"id": f"{dice.getrandbits(32)}", "total_order": 1}])
    if dice.random() < 0.25:
        for image in filter(message.get, ("before", "after")):
            message[image] = dict(dice.sample(list(message[image].items()), len(message[image])))
    return f"{json.dumps(message, ensure_ascii=dice.random() < 0.5, separators=(',', ':'))}\n".encode()


def avro_type(connect: Row, defined: set[str]) -> object:
    """What Confluent's AvroConverter makes of a type of Kafka Connect."""
    kind: object
    if connect["type"] != "struct":
        kind = {"int64": "long", "int32": "int"}.get(connect["type"], connect["type"])
        if "name" in connect:
            kind = {"type": kind, "connect.name": connect["name"]}
    elif connect["name"] in defined:
        kind = connect["name"]
    else:
        defined.add(connect["name"])
        fields = [{"name": each["field"], "type": avro_type(each, defined)} for each in connect["fields"]]
        kind = {"type": "record", "name": connect["name"], "fields": fields}
    return ["null", kind] if connect["optional"] else kind


def avro_schema() -> str:
    return json.dumps(avro_type(json.loads(connect_schema()), set()))


def open_order(number: int, orders: int) -> shop.Change:
    """The insert of an order that stays open. It can be made without making those before it."""
    created = shop.order_life(Random(number), number, shop.OPENING_S + (number - 1) * DAYS * shop.DAY // orders)[0]
    created.number = number
    return created
