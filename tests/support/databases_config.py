"""Configs with `databases`, messages that declare their keys and types, and readers for discovered tables."""

import base64
import json
from decimal import Decimal
from typing import Any

from harness import Row, Site, Topic, as_text, brokers, canal, debezium, maxwell, seconds

OPEN_END = seconds("9999-12-31 00:00:00")


def configure(site: Site, entry: str = "", tables: str = "", top: str = "", topics: str = "") -> None:
    """`topics` is a name or a pattern. Without it, only `load` brings rows."""
    kafka = f'kafka = {{ brokers = "{brokers()}"; group = "{site.group}"; }};' if topics else ""
    site.config.write_text(
        f'state_dir = "var/state";\noutput_dir = "var/out";\ntimezone = "Asia/Shanghai";\n{top}\n{kafka}\n'
        f'http = {{ listen = "127.0.0.1:{site.port}"; }};\n'
        f"databases = ({{ topics = {json.dumps([topics] if topics else [])}; {entry} }});\ntables = ({tables});\n"
    )


def untyped(kind: str, second: int, row: Row, table: str = "t", **more: Any) -> Row:
    """A Maxwell message that declares its key. An update says that it has every field."""
    whole = {"old": {"id": row["id"]}} if kind == "update" else {}
    return maxwell(kind, second, row, table=table, primary_key_columns=["id"]) | whole | more


def typed(kind: str, second: int, columns: dict[str, tuple[str, Any]], table: str = "t", **more: Any) -> Row:
    """A Canal message. `columns` has the mysqlType and the value of each."""
    row = {name: value for name, (_, value) in columns.items()}
    old = [{"id": row["id"]}] if kind == "UPDATE" else None
    return canal(kind, second, [row], old, table=table, mysqlType={n: t for n, (t, _) in columns.items()}) | more


def connect_decimal(text: str, precision: int | None = None) -> tuple[Row, str]:
    scale = len(text.partition(".")[2])
    parameters = {"scale": str(scale)} | ({"connect.decimal.precision": str(precision)} if precision else {})
    unscaled = int(Decimal(text).scaleb(scale))
    content = unscaled.to_bytes(unscaled.bit_length() // 8 + 1, "big", signed=True)
    schema = {"type": "bytes", "name": "org.apache.kafka.connect.data.Decimal", "parameters": parameters}
    return schema, base64.b64encode(content).decode()


def with_schema(op: str, second: int, columns: dict[str, tuple[str | Row, Any]], **source: Any) -> Row:
    """A Debezium event. `columns` has the Connect type, or the whole schema, and the value of each."""
    fields = [({"type": t} if isinstance(t, str) else t) | {"field": name} for name, (t, _) in columns.items()]
    images = [{"type": "struct", "fields": fields, "field": image} for image in ("before", "after")]
    row = {name: value for name, (_, value) in columns.items()}
    return {"schema": {"type": "struct", "fields": images}, "payload": debezium(op, second, row, **source)}


def send_keyed(topic: Topic, messages: list[tuple[Any, Row]]) -> None:
    """Sends each value with its key, which is written as JSON, to the first partition."""
    for key, value in messages:
        topic.producer.produce(topic.name, as_text(value), None if key is None else json.dumps(key), partition=0)
    assert topic.producer.flush(30) == 0


def listed(site: Site) -> dict[str, Row]:
    return {table["name"]: table for table in json.loads(site.call("tables", "--json").stdout)}


def types(site: Site, table: str = "shop_t") -> dict[str, str]:
    return {column["name"]: column["type"] for column in listed(site)[table]["columns"]}


def versions(site: Site, *columns: str, table: str = "shop_t") -> list[tuple[Any, ...]]:
    """(id, the columns) of each version, by key and version number."""
    rows = sorted(site.rows(table=table), key=lambda r: (r["id"], r["zipper_version"]))
    return [(r["id"], *(r[name] for name in columns)) for r in rows]
