"""Parquet files, as pyarrow, DuckDB and pyiceberg read them. tests/e2e has the engines that need Java."""

import base64
import json
import math
import random
import struct
from datetime import UTC, date, datetime
from decimal import Decimal

import fastavro
import pyarrow.parquet
import pytest
from pyiceberg.table import StaticTable

import duck
import iceberg
import manual
import shop
from harness import SEED, assert_same, debezium, insert, row

PARQUET = 'flush = { format = "parquet"; };'
ALL_OUTPUTS = 'outputs = ["zipper", "latest", "changes"];'


def decimals(precision, scale):
    most = "9" * (precision - scale) + "." + "9" * scale if scale else "9" * precision
    return [Decimal(f"-{most}"), Decimal(0).scaleb(-scale), Decimal(-1).scaleb(-scale), Decimal(most)]


# The type in the config, the physical type in the file, and four values from the least to the greatest.
COLUMNS = {
    "text": ("string", "BYTE_ARRAY", ["", "a\0b", "订单", "😀"]),
    "small": ("int", "INT32", [-(2**31), 0, -1, 2**31 - 1]),
    "big": ("long", "INT64", [-(2**63), 0, -1, 2**63 - 1]),
    "real": ("double", "DOUBLE", [-math.inf, 5e-324, 0.1, math.inf]),
    "flag": ("boolean", "BOOLEAN", [False, True, False, True]),
    "blob": ("bytes", "BYTE_ARRAY", [b"", b"\0", b"\x7f\xff", b"\xff\0"]),
    "d9": ("decimal(9,2)", "INT32", decimals(9, 2)),
    "d10": ("decimal(10,0)", "INT64", decimals(10, 0)),
    "d18": ("decimal(18,6)", "INT64", decimals(18, 6)),
    "d19": ("decimal(19,4)", "FIXED_LEN_BYTE_ARRAY", decimals(19, 4)),
    "d38": ("decimal(38,10)", "FIXED_LEN_BYTE_ARRAY", decimals(38, 10)),
    "due": ("date", "INT32", [date(1, 1, 1), date(1969, 12, 31), date(2024, 2, 29), date(9999, 12, 31)]),
    "seen": (
        "timestamp",
        "INT64",
        [
            datetime(1, 1, 1, tzinfo=UTC),
            datetime(1969, 12, 31, 23, 59, 59, 999999, tzinfo=UTC),
            datetime(2024, 10, 4, 1, 2, 3, 456789, tzinfo=UTC),
            datetime(9999, 12, 31, 23, 59, 59, 999999, tzinfo=UTC),
        ],
    ),
    "wall": (
        "datetime",
        "BYTE_ARRAY",
        ["0001-01-01 00:00:00", "2024-10-04 09:02:03.456789", "2024-10-04 00:00:00", "9999-12-31 23:59:59"],
    ),
    # A keyword in SQL, with a capital letter.
    "Order": ("int", "INT32", [1, 1, 1, 1]),
}
EVERY_TYPE = ", ".join(
    ['{ name = "id"; type = "long"; }', *(f'{{ name = "{n}"; type = "{c[0]}"; }}' for n, c in COLUMNS.items())]
)


def as_sent(value):
    if isinstance(value, bytes):
        return base64.b64encode(value).decode()
    if isinstance(value, float) and not math.isfinite(value):
        return json.dumps(value)
    if isinstance(value, Decimal):
        return f"{value:f}"
    return value.isoformat() if isinstance(value, date) else value


def load_rows(site, rows, second=0):
    site.load(debezium("u", second, {name: as_sent(value) for name, value in each.items()}) for each in rows)


def typed_rows(count):
    """Every fifth is all nulls."""
    return [{"id": i} | {n: [*c[2], None][i % 5] for n, c in COLUMNS.items()} for i in range(count)]


def iceberg_table(site, output="zipper"):
    return StaticTable.from_metadata(str(iceberg.root(site, output)))


def duckdb_rows(site, output, condition="true"):
    query = f"FROM read_parquet($1, hive_partitioning = false) WHERE {condition}"
    with duck.connect() as database:
        return database.execute(query, [f"{site.out}/{site.name}/{output}/**/*.parquet"]).to_arrow_table().to_pylist()


def assert_every_reader_gives(site, wanted):
    for rows in site.rows("latest"), duckdb_rows(site, "latest"), iceberg_table(site, "latest").scan().to_arrow():
        rows = rows if isinstance(rows, list) else rows.to_pylist()
        assert sorted(({name: r[name] for name in wanted[0]} for r in rows), key=lambda r: r["id"]) == wanted


def chunks(path):
    metadata = pyarrow.parquet.read_metadata(path)
    groups = [metadata.row_group(i) for i in range(metadata.num_row_groups)]
    return {name: [group.column(i) for group in groups] for i, name in enumerate(metadata.schema.names)}


@pytest.mark.parametrize("count", [5, 500], ids=["plain", "dictionary"])
@pytest.mark.parametrize(
    "codec, named",
    [
        ("", "ZSTD"),
        ('codec = "snappy";', "SNAPPY"),
        ('codec = "deflate";', "GZIP"),
        ('codec = "null";', "UNCOMPRESSED"),
    ],
    ids=["zstd", "snappy", "deflate", "null"],
)
def test_every_type_is_read_back(site, codec, named, count):
    site.table(f'{ALL_OUTPUTS} decimals = "text";', EVERY_TYPE, top=f'flush = {{ format = "parquet"; {codec} }};')
    rows = typed_rows(count)
    load_rows(site, rows)
    assert_every_reader_gives(site, rows)

    # This flush reads the file, and writes its other rows again.
    rows[1] = rows[2] | {"id": 1}
    load_rows(site, [rows[1]], 60)
    assert_every_reader_gives(site, rows)
    site.call("verify")

    path = max(site.files("latest"), key=lambda path: path.stat().st_size)
    assert path.suffix == ".parquet"
    for name, (_, physical, values) in COLUMNS.items():
        [chunk] = chunks(path)[name]
        assert (chunk.physical_type, chunk.compression) == (physical, named)
        assert chunk.has_dictionary_page == (count > 5 and name != "flag")
        assert (chunk.statistics.min, chunk.statistics.max) == (values[0], values[-1])
        assert chunk.statistics.null_count == count // 5


def test_the_schema_is_that_of_the_iceberg_table(site):
    site.table('decimals = "text";', EVERY_TYPE, top=PARQUET)
    load_rows(site, typed_rows(5))
    [path] = site.files()
    in_file = pyarrow.parquet.read_schema(path)
    assert [(int(field.metadata[b"PARQUET:field_id"]), field.name) for field in in_file] == [
        (field.field_id, field.name) for field in iceberg_table(site).schema().fields
    ]
    types = {name: str(in_file.field(name).type) for name in ("text", "blob", "d9", "d38", "due", "seen", "wall")}
    assert types == {
        "text": "string",
        "blob": "binary",
        "d9": "decimal128(9, 2)",
        "d38": "decimal128(38, 10)",
        "due": "date32[day]",
        "seen": "timestamp[us, tz=UTC]",
        "wall": "string",
    }
    assert pyarrow.parquet.read_metadata(path).schema.column(in_file.names.index("d19")).length == 9


def test_statistics_hide_no_row_from_a_filter(site):
    columns = '{ name = "id"; type = "long"; }, { name = "v"; type = "string"; }, { name = "x"; type = "double"; }'
    site.table('outputs = ["latest"];', columns, top=PARQUET)
    texts = ["a" * 47 + "订单", "m", "z" * 46 + "\u00ff" * 50]
    load_rows(site, [row(texts[0], 0, x=-0.0), row(texts[1], 1, x=math.nan), row(texts[2], 2, x=1.0)])

    [path] = site.files("latest")
    [text], [real] = chunks(path)["v"], chunks(path)["x"]
    assert (text.statistics.min, text.statistics.max) == ("a" * 47, "z" * 45 + "{")
    assert not real.statistics.has_min_max
    for key, value in enumerate(texts):
        assert [r["id"] for r in duckdb_rows(site, "latest", f"v = '{value}'")] == [key]
    assert [r["id"] for r in duckdb_rows(site, "latest", "x > 1")] == [1]
    [zero] = duckdb_rows(site, "latest", "x = 0")
    assert struct.pack("d", zero["x"]) == struct.pack("d", -0.0)


def test_large_rows_and_many_row_groups(site):
    dice = random.Random(SEED)
    site.table('outputs = ["latest"];', top='flush = { format = "parquet"; file_mb = 8; };')
    # First values that a dictionary saves on until it is full, then ones that it does not, then two huge ones.
    texts = [text for _ in range(600) for text in 3 * [dice.randbytes(1000).hex()]]
    texts += [dice.randbytes(2000).hex() for _ in range(5000)] + ["订" * 1_000_000, None, "x" * 3_000_000]
    rows = [row(text, key) for key, text in enumerate(texts)]
    load_rows(site, rows)
    assert_every_reader_gives(site, rows)
    assert len(site.files("latest")) > 1
    assert max(path.stat().st_size for path in site.files("latest")) < 9 << 20
    assert max(len(chunks(path)["v"]) for path in site.files("latest")) > 1

    for key in 0, len(rows) - 2:
        rows[key] = row("changed", key)
        load_rows(site, [rows[key]], 60)
    assert_every_reader_gives(site, rows)


def test_the_shop_is_right_after_several_flushes(site, monkeypatch):
    changes, truth = manual.simulate_shop(300)
    site.orders('"zipper", "latest"', flush='format = "parquet";')
    for start in range(0, len(changes), 400):
        site.load(map(shop.debezium, changes[start : start + 400]))
    assert_same(site.rows(), truth.zipper)
    assert_same(duckdb_rows(site, "latest"), truth.latest)
    assert_same(iceberg_table(site).scan().to_arrow().to_pylist(), truth.zipper)
    monkeypatch.chdir(site.folder)
    with duck.connect("avro", "iceberg") as database:
        database.execute(manual.block_with("CREATE VIEW", "duckdb", manual.DOCS / "guides/querying.md"))
        assert_same(database.execute("FROM orders_zipper").to_arrow_table().to_pylist(), truth.zipper)
        scan = database.execute("FROM iceberg_scan($1)", [str(iceberg.root(site))])
        assert_same(scan.to_arrow_table().to_pylist(), truth.zipper)


def test_a_change_of_format_needs_no_replay_and_keeps_the_iceberg_table(site):
    def all_rows():
        return {output: sorted(site.rows(output), key=lambda r: r["id"]) for output in outputs}

    outputs, settings = ("zipper", "latest", "changes", "snapshot"), f'{ALL_OUTPUTS} decimals = "text";'
    site.table(settings, EVERY_TYPE)
    load_rows(site, typed_rows(20))
    site.call("snapshot", "t", "2024-10-04")
    rows = all_rows()
    identities = {output: iceberg_table(site, output).metadata.table_uuid for output in outputs}

    for name in "parquet", "avro":
        site.table(f'{settings} flush = {{ format = "{name}"; }};', EVERY_TYPE)
        site.call("flush")
        assert {path.suffix for path in site.files()} == {f".{name}"}
        site.call("snapshot", "t", "2024-10-04")
        assert all_rows() == rows
        for output in outputs:
            assert {path.suffix for path in site.files(output)} == {f".{name}"}
            table = iceberg_table(site, output)
            assert table.metadata.table_uuid == identities[output]
            assert {task.file.file_format.lower() for task in table.scan().plan_files()} == {name}
        site.call("verify")


def flip_a_bit(path, at):
    content = bytearray(path.read_bytes())
    content[at] ^= 1
    path.write_bytes(content)


DAMAGES = {
    "page": lambda path: flip_a_bit(path, 60),
    "footer": lambda path: flip_a_bit(path, -20),
    "cut": lambda path: path.write_bytes(path.read_bytes()[:-1]),
    "lost": lambda path: path.unlink(),
}


@pytest.mark.parametrize("damage", DAMAGES)
@pytest.mark.parametrize("by", ["repair", "flush"])
def test_a_damaged_file_is_written_again(site, damage, by):
    site.table(top='flush = { format = "parquet"; codec = "null"; };')
    site.load(map(insert, range(50)))
    before = site.chains()
    [stored] = (site.out / "t/_store").rglob("*.parquet")
    DAMAGES[damage](stored)

    if by == "repair":
        done = site.call("verify", code=1)
        assert stored.name in done.stdout + done.stderr
        site.call("verify", "--repair")
        assert site.chains() == before
    else:
        site.load([debezium("u", 99, row("b", 49))])
        assert site.chains() == [*before[:-1], (49, "a", 49, 99), (49, "b", 99, "open")]
    site.call("verify")


def test_avro_with_zstd(site):
    site.table(top='flush = { codec = "zstd"; };')
    site.load(debezium("c", 0, row(f"{key:0100}", key)) for key in range(3000))
    site.load([debezium("u", 9, row("b", 1500))])
    assert site.ids() == sorted([*range(3000), 1500])
    for path in site.files():
        with path.open("rb") as file:
            assert fastavro.reader(file).codec == "zstandard"
    site.call("verify")


def test_duckdb_converts_the_decimals_of_avro(site):
    site.table('outputs = ["latest"]; decimals = "text";', EVERY_TYPE)
    rows = typed_rows(5)
    load_rows(site, rows)
    with duck.connect("avro") as database:
        database.execute(manual.block_with("CREATE MACRO", "duckdb", manual.DOCS / "guides/querying.md"))
        query = "SELECT unscaled(d9) * 0.01, unscaled(d10), unscaled(d38) * 0.0000000001 FROM read_avro($1) ORDER BY id"
        found = database.execute(query, [f"{site.out}/t/latest/**/*.avro"]).fetchall()
    assert found == [(r["d9"], r["d10"], r["d38"]) for r in rows]
