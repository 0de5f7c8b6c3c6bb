"""`import` reads what other programs write, and says what is wrong with a file that it can't read."""

import gzip
import io
import json
import uuid
import zlib
from datetime import UTC, date, datetime, time, timedelta
from decimal import Decimal
from random import Random

import fastavro
import pyarrow as pa
import pyarrow.orc
import pyarrow.parquet as pq
import pytest

import duck
from harness import DAY, OPEN, SEED, T0
from zipper_files import BOUNDS, import_files

START = datetime.fromtimestamp(T0, UTC)
HIVE_TEXT = (
    b'1\x01"a", b\x012024-10-04\x012024-10-05\n1\x01\\N\x012024-10-05\x01\\N\n2\x01\x012024-10-04\x019999-12-31\n'
)
HIVE_CHAINS = [(1, '"a", b', 0, DAY), (1, None, DAY, OPEN), (2, "", 0, OPEN)]

# Each field's type in the table, in Arrow and in Avro.
TYPES = {
    "id": ("long", pa.int64(), "long"),
    "small": ("int", pa.int32(), "int"),
    "text": ("string", pa.string(), "string"),
    "flag": ("boolean", pa.bool_(), "boolean"),
    "real": ("double", pa.float64(), "double"),
    "blob": ("bytes", pa.binary(), "bytes"),
    "d9": (
        "decimal(9,2)",
        pa.decimal128(9, 2),
        {"type": "bytes", "logicalType": "decimal", "precision": 9, "scale": 2},
    ),
    "d18": (
        "decimal(18,4)",
        pa.decimal128(18, 4),
        {"type": "fixed", "name": "f", "size": 8, "logicalType": "decimal", "precision": 18, "scale": 4},
    ),
    "d38": (
        "decimal(38,9)",
        pa.decimal128(38, 9),
        {"type": "bytes", "logicalType": "decimal", "precision": 38, "scale": 9},
    ),
    "born": ("date", pa.date32(), {"type": "int", "logicalType": "date"}),
    "seen": ("timestamp", pa.timestamp("us", "UTC"), {"type": "long", "logicalType": "timestamp-micros"}),
}
COLUMNS = ", ".join(f'{{ name = "{name}"; type = "{kind}"; }}' for name, (kind, _, _) in TYPES.items())
BOUND_TYPES = {"s": TYPES["seen"], "e": TYPES["seen"]}


def draw_rows(count=3000):
    dice = Random(SEED)
    rows = []
    for key in range(count):
        values = {
            "small": dice.choice([7, dice.randint(-(2**31), 2**31 - 1)]),
            "text": dice.choice(["", "常见", f'shared prefix "{dice.random()}"\n']),
            "flag": dice.random() < 0.5,
            "real": dice.choice([0.1, dice.uniform(-1e30, 1e30)]),
            "blob": dice.randbytes(dice.randint(0, 5)),
            "d9": Decimal(f"{dice.randint(-(10**9) + 1, 10**9 - 1)}e-2"),
            "d18": Decimal(f"{dice.randint(-(10**18) + 1, 10**18 - 1)}e-4"),
            "d38": Decimal(f"{dice.randint(-(10**27), 10**27)}e-9"),
            "born": date(1900, 1, 1) + timedelta(dice.randint(0, 60000)),
            "seen": START + timedelta(microseconds=dice.randint(-2 * 10**15, 10**15)),
        }
        sparse = {name: None if dice.random() < 0.2 or key // 500 == 2 else value for name, value in values.items()}
        ends = None if key % 2 else START + timedelta(days=1)
        rows.append({"id": key * 2**50 - 2**62, **sparse, "s": START, "e": ends})
    return rows


ROWS = draw_rows()
TABLE = pa.Table.from_pylist(
    ROWS, pa.schema(pa.field(name, kind, name != "id") for name, (_, kind, _) in (TYPES | BOUND_TYPES).items())
)


def assert_imports_the_rows(site, path):
    site.table('partition = "none";', COLUMNS)
    import_files(site, path)
    names = list(TYPES)[1:]
    assert site.chains(*names) == [(r["id"], *(r[n] for n in names), 0, DAY if r["e"] else OPEN) for r in ROWS]


def as_parquet(table, **options):
    out = io.BytesIO()
    pq.write_table(table, out, **options)
    return out.getvalue()


def as_avro(fields, rows, **options):
    out = io.BytesIO()
    schema = {
        "type": "record",
        "name": "r",
        "namespace": "n",
        "fields": [{"name": n, "type": t} for n, t in fields.items()],
    }
    fastavro.writer(out, schema, rows, **options)
    return out.getvalue()


DELTAS = dict.fromkeys(["id", "small", "born", "seen", "s", "e"], "DELTA_BINARY_PACKED") | {
    "text": "DELTA_BYTE_ARRAY",
    "d38": "DELTA_BYTE_ARRAY",
    "blob": "DELTA_LENGTH_BYTE_ARRAY",
    "real": "BYTE_STREAM_SPLIT",
    "d9": "BYTE_STREAM_SPLIT",
    "flag": "RLE",
}
PARQUET_OPTIONS = {
    "uncompressed": {"compression": "none", "use_dictionary": False},
    "int96": {"use_deprecated_int96_timestamps": True, "version": "1.0", "write_page_checksum": True},
    "gzip": {"compression": "gzip", "store_decimal_as_integer": True},
    "zstd_v2": {"compression": "zstd", "data_page_version": "2.0", "write_page_checksum": True},
    "lz4": {"compression": "lz4", "dictionary_pagesize_limit": 500},
    "deltas": {"use_dictionary": False, "column_encoding": DELTAS},
    "deltas_v2": {"use_dictionary": False, "column_encoding": DELTAS, "data_page_version": "2.0"},
}


@pytest.mark.parametrize("name", PARQUET_OPTIONS)
def test_parquet_from_arrow(site, name):
    nested = TABLE.add_column(1, "nested", [[{"a": [1, 2], "b": {"c": "x"}}] * len(ROWS)])
    options = {"row_group_size": 500 if "v2" in name else 1100, "data_page_size": 900, "write_batch_size": 300}
    assert_imports_the_rows(site, site.file(as_parquet(nested, **options | PARQUET_OPTIONS[name]), ""))


@pytest.mark.parametrize("options", ["", ", PARQUET_VERSION v2, COMPRESSION lz4_raw, ROW_GROUP_SIZE 2048"])
def test_parquet_from_duckdb(site, options):
    with duck.connect() as database:
        database.register("versions", TABLE)
        database.execute(f"COPY versions TO '{site.folder}/part' (FORMAT parquet{options})")
    assert_imports_the_rows(site, site.folder / "part")


@pytest.mark.parametrize("codec", ["null", "deflate", "snappy", "zstandard", "bzip2", "xz"])
def test_avro(site, codec):
    fields = {name: [kind, "null"] for name, (_, _, kind) in (TYPES | BOUND_TYPES).items()}
    assert_imports_the_rows(site, site.file(as_avro(fields, ROWS, codec=codec, sync_interval=100_000), ".csv"))


def columns_of(**types):
    return ", ".join(f'{{ name = "{name}"; type = "{kind}"; }}' for name, kind in ({"id": "long"} | types).items())


def test_the_rarer_types_of_parquet(site):
    name = uuid.UUID(int=2**127 + 5)
    values = {
        "big": ("decimal(20,0)", pa.array([2**64 - 1], pa.uint64()), 2**64 - 1),
        "u32": ("long", pa.array([2**32 - 1], pa.uint32()), 2**32 - 1),
        "single": ("double", pa.array([3.14], pa.float32()), 3.14),
        "clock": ("string", pa.array([time(1, 2, 3, 4000)], pa.time32("ms")), "01:02:03.004000"),
        "name": ("string", pa.array([name.bytes], pa.uuid()), str(name)),
        "unmarked": ("string", pa.array(["é".encode()]), "é"),
        "wall": ("datetime", pa.array([datetime(2024, 1, 2, 3)], pa.timestamp("ns")), "2024-01-02 03:00:00"),
        "instant": ("datetime", pa.array([START], pa.timestamp("ms", "UTC")), "2024-10-04 00:00:00"),
    }
    site.table(columns=columns_of(**{field: kind for field, (kind, _, _) in values.items()}))
    table = {"id": [1], "s": [20241004], "e": [date(2024, 10, 4)]} | {field: v[1] for field, v in values.items()}
    import_files(site, site.file(as_parquet(pa.table(table)), ""), "--end-inclusive")
    assert site.chains(*values) == [(1, *(expected for _, _, expected in values.values()), 0, DAY)]


def test_nested_and_named_types_of_avro(site):
    node = {"type": "record", "name": "node", "fields": [{"name": "next", "type": ["null", "n.node"]}]}
    fields = {
        "id": "int",
        "state": {"type": "enum", "name": "state", "symbols": ["NEW", "PAID"]},
        "again": "state",
        "ext": {"type": "map", "values": {"type": "array", "items": ["long", "string"]}},
        "unused": node,
        "s": {"type": "long", "logicalType": "local-timestamp-millis"},
        "e": "null",
    }
    record = {"id": 1, "state": "PAID", "again": "NEW", "ext": {"k": [1, "two"]}, "unused": {"next": {"next": None}}}
    second = '{ name = "second"; type = "string"; from = "ext"; path = "$.k[1]"; }'
    site.table(columns=f"{columns_of(state='string', again='string', ext='string')}, {second}")
    import_files(site, site.file(as_avro(fields, [record | {"s": datetime(2024, 10, 4), "e": None}]), ""))
    assert site.chains("state", "again", "ext", "second") == [(1, "PAID", "NEW", '{"k":[1,"two"]}', "two", 0, OPEN)]


@pytest.mark.parametrize(
    ("content", "suffix"),
    [
        (HIVE_TEXT, "_0"),
        (b"id\x01v\x01s\x01e\n" + HIVE_TEXT, ".txt"),
        (gzip.compress(HIVE_TEXT[:9]) + gzip.compress(HIVE_TEXT[9:]), ""),
        (zlib.compress(HIVE_TEXT), ""),
        (zlib.compress(HIVE_TEXT, 1), ".deflate"),
    ],
    ids=["plain", "header", "gzip", "deflate", "fast deflate"],
)
def test_hives_text(site, content, suffix):
    site.table()
    import_files(site, site.file(content, suffix))
    assert site.chains() == HIVE_CHAINS


def test_a_long_packed_file_and_stdin(site):
    site.table('partition = "none";')
    text = "".join(f"{n}\x01{n:060}\x012024-10-04\x01\n" for n in range(20_000))
    import_files(site, site.file(gzip.compress(text.encode()), ".gz"))
    site.call("import", "t", "-", *BOUNDS, stdin="-1\x01a\x012024-10-04\x01\n")
    assert site.ids() == list(range(-1, 20_000))


def test_hives_text_with_other_fields_needs_their_names(site):
    site.table()
    path = site.file(b"x\x012024-10-04\x01\\N\x01a\x011\nshort\x01row\n", "")
    assert "--columns" in import_files(site, path, code=1).stderr
    import_files(site, path, "--columns", "etl,s,e,v,id", code=3)
    assert site.chains() == [(1, "a", 0, OPEN)]
    assert "has 2 fields" in site.rejected()[0]["reason"]


def test_fields_that_hive_left_unnamed_need_their_names(site):
    site.table()
    path = site.file(as_parquet(pa.table({"_col0": [1], "_col1": ["a"], "_col2": ["20241004"], "_col3": [""]})), "")
    assert "--columns" in import_files(site, path, code=1).stderr
    import_files(site, path, "--columns", "id,v,s,e")
    assert site.chains() == [(1, "a", 0, OPEN)]


def test_a_directory_gives_partition_values_and_hides_its_markers(site):
    site.table()
    files = {
        "v=a%2Fb%3D100%/e=2024-10-04 00%3A00%3A10/000000_0": b"1\x012024-10-04\n",
        "v=__HIVE_DEFAULT_PARTITION__/e=__HIVE_DEFAULT_PARTITION__/000000_0": b"2\x012024-10-04\n",
        "v=p/e=9999-12-31/part-0": as_parquet(pa.table({"id": [3], "s": [date(2024, 10, 4)]})),
        "v=p/e=9999-12-31/part-1": as_parquet(pa.table({"id": [3], "s": [date(2024, 10, 4)]}).slice(0, 0)),
        "v=p/e=9999-12-31/empty": b"",
        "v=p/e=9999-12-31/.part-0.crc": b"crc\0\0\0",
        "_temporary/0/000000_0": b"junk",
        "_SUCCESS": b"",
    }
    for name, content in files.items():
        (site.folder / "old" / name).parent.mkdir(parents=True, exist_ok=True)
        (site.folder / "old" / name).write_bytes(content)
    import_files(site, site.folder / "old")
    assert site.chains() == [(1, "a/b=100%", 0, 10), (2, None, 0, OPEN), (3, "p", 0, OPEN)]
    (site.folder / "old/loop").symlink_to(site.folder / "old")
    assert "remove the link" in import_files(site, site.folder / "old", code=1).stderr


def as_orc():
    out = io.BytesIO()
    pyarrow.orc.write_table(pa.table({"id": [1]}), out)
    return out.getvalue()


SMALL = pa.table({"id": range(200), "v": [f"v{n}" for n in range(200)], "s": ["20241004"] * 200, "e": [""] * 200})
SMALL_AVRO = {"id": "long", "v": "string", "s": "string", "e": "string"}
REFUSED = {
    "orc": (as_orc(), "STORED AS PARQUET AS SELECT"),
    "cut parquet": (as_parquet(SMALL)[:-20], "Parquet file is damaged or cut short in its footer"),
    "changed parquet": (
        as_parquet(SMALL, compression="none", write_page_checksum=True).replace(b"v100", b"v999"),
        'damaged or cut short in the field "v"',
    ),
    "brotli": (as_parquet(SMALL, compression="brotli"), "export it with snappy"),
    "nested": (as_parquet(SMALL.set_column(1, "v", [[[1]] * 200])), '"v" is nested'),
    "no key": (as_parquet(SMALL.drop_columns("id")), '"id" for the key'),
    "no end": (as_parquet(SMALL.drop_columns("e")), '"e" for --end'),
    "cut avro": (as_avro(SMALL_AVRO, SMALL.to_pylist())[:-20], "Avro file is damaged or cut short in a block"),
    "packed parquet": (gzip.compress(as_parquet(SMALL)), "from a packed file"),
    "cut gzip": (gzip.compress(HIVE_TEXT)[:-6], "damaged or cut short"),
}


@pytest.mark.parametrize("name", REFUSED)
def test_a_file_that_cannot_be_read_is_named_with_the_reason(site, name):
    site.table()
    content, words = REFUSED[name]
    path = site.file(content, "")
    said = import_files(site, path, code=1).stderr
    assert words in said and path.name in said


def test_a_dead_letter_of_a_typed_row_is_readable_and_can_be_retried(site):
    site.table(columns=columns_of(v="date"))
    noon = START + timedelta(hours=12)
    import_files(site, site.file(as_parquet(pa.table({"id": [1], "v": [noon], "s": [START], "e": [None]})), ""), code=3)
    assert json.loads(site.rejected()[0]["message"])["v"] == "2024-10-04 04:00:00Z"
    site.table('invalid = "nearest";', columns_of(v="date"))
    site.call("load", "--rejected")
    assert site.chains() == [(1, date(2024, 10, 4), 0, OPEN)]
