"""Tables with every column type and layout, and their rows as an engine should read them."""

import base64
import json
from datetime import UTC, date, datetime
from decimal import Decimal

from harness import Site, debezium, table_text

COMMENT = '订单: it\'s "odd"; \\ ${HOME}\nline two'
# (type, a usual value, an extreme one). "order" is a keyword, and "mixedCase" is not as the engines spell it.
COLUMNS = {
    "id": ("long", 1, 2**63 - 1),
    "order": ("string", "订单", ""),
    "mixedCase": ("int", 7, -(2**31)),
    "ratio": ("double", 0.1, -1e300),
    "paid": ("boolean", True, False),
    "photo": ("bytes", "AP8=", ""),
    "fee": ("decimal(10,2)", "19.90", "-0.01"),
    "huge": ("decimal(38,10)", "1.0000000001", "-" + "9" * 28 + "." + "9" * 10),
    "due": ("date", "2024-02-29", "9999-12-31"),
    "seen": ("timestamp", "2024-10-04T01:02:03.456789Z", "1969-12-31T23:59:59.999999Z"),
    "wall": ("datetime", "2024-10-04 09:02:03.456789", "2024-10-04 00:00:00"),
}
LAYOUTS = {"ByDay": "day", "by_month": "month", "by_ymd": "ymd", "flat": "none"}
OUTPUTS = [
    *(("ByDay", output) for output in ("zipper", "latest", "changes", "snapshot")),
    ("by_month", "latest"),
    ("by_ymd", "zipper"),
    ("flat", "latest"),
]


def changes(second):
    """Two full rows, one of nulls, and a delete."""
    usual, extreme = ({name: column[i] for name, column in COLUMNS.items()} for i in (1, 2))
    rows = [usual | {"id": second}, extreme, dict.fromkeys(COLUMNS) | {"id": second + 1}]
    return [*(debezium("c", second, row) for row in rows), debezium("d", second + 1, extreme)]


def loaded_site(tmp_path, flush=""):
    site = Site(tmp_path / "a folder")
    site.folder.mkdir()
    doc = json.dumps(COMMENT.replace("${", "$${"), ensure_ascii=False)
    typed = [f'{{ name = "{name}"; type = "{kind}"; doc = {doc}; }}' for name, (kind, *_) in COLUMNS.items()]
    settings = 'outputs = ["zipper", "latest", "changes"]; deletes = "mark";'
    tables = [
        # One table has no capital in a column's name, since the statements for it differ.
        table_text(
            name=name,
            settings=f'{settings} partition = "{layout}";',
            columns=", ".join(column for column in typed if layout != "ymd" or "mixedCase" not in column),
        )
        for name, layout in LAYOUTS.items()
    ]
    site.config.write_text(
        f'state_dir = "var/state"; output_dir = "var/out"; timezone = "Asia/Shanghai"; tables = ({", ".join(tables)});'
        f"flush = {{ {flush} }};"
    )
    site.load(changes(10))
    site.call("snapshot", "ByDay", "2024-10-04")
    return site


def plain(value):
    """A value as Trino's protocol spells it."""
    if isinstance(value, datetime):
        return value.astimezone(UTC).strftime("%Y-%m-%d %H:%M:%S.%f")
    if isinstance(value, bytes | bytearray):
        return base64.b64encode(value).decode()
    return str(value) if isinstance(value, date | Decimal) else value


def written(site, table, output, spell=plain):
    numbered = ("year", "month", "day")
    rows = site.rows(output, table)
    assert rows
    return [{k.lower(): int(v) if k in numbered else spell(v) for k, v in row.items()} for row in rows]
