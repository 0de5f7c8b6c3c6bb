"""`import` reads the files that Spark writes of a zipper table."""

from datetime import date
from decimal import Decimal

import pyarrow.parquet as pq
import pytest

from harness import DAY, OPEN, Site
from zipper_files import import_files

COLUMNS = """
    { name = "id"; type = "long"; }, { name = "v"; type = "string"; }, { name = "price"; type = "decimal(10,2)"; },
    { name = "total"; type = "decimal(30,6)"; }, { name = "born"; type = "date"; },
    { name = "seen"; type = "datetime"; }, { name = "paid"; type = "boolean"; }, { name = "city"; type = "string"; }"""
KEYS = 2000
# Each key has two versions. The second is open, except that every third key was deleted.
VERSIONS = f"""
    SELECT id, IF(id % 5 = 0, NULL, concat('"v", ', id, '/', n)) AS v, CAST(id / 4 - 9 AS DECIMAL(10,2)) AS price,
           CAST(id AS DECIMAL(30,6)) AS total, DATE'1969-12-31' AS born, TIMESTAMP'2024-10-04 12:17:24.5' AS seen,
           n = 1 AS paid, IF(id % 2 = 0, 'a/b: 北京', NULL) AS city,
           IF(n = 0, TIMESTAMP'2024-10-04', TIMESTAMP'2024-10-05') AS s,
           CASE WHEN n = 0 THEN TIMESTAMP'2024-10-05' WHEN id % 3 = 0 THEN TIMESTAMP'2024-10-06'
                WHEN id % 3 = 1 THEN TIMESTAMP'9999-12-31 23:59:59' END AS e
    FROM range({KEYS}), VALUES (0), (1) AS versions(n)"""
EXPECTED = [
    (
        *(key, None if key % 5 == 0 else f'"v", {key}/{n}', Decimal(key) / 4 - 9, key, date(1969, 12, 31)),
        *("2024-10-04 12:17:24.500000", n == 1, None if key % 2 else "a/b: 北京"),
        *(n * DAY, (n + 1) * DAY if n == 0 or key % 3 == 0 else OPEN),
    )
    for key in range(KEYS)
    for n in (0, 1)
]

HIVE_TEXT = {"sep": "\x01", "nullValue": "\\N", "quote": "", "timestampFormat": "yyyy-MM-dd HH:mm:ss.S"}
INT96 = {"spark.sql.parquet.outputTimestampType": "INT96"}
# The format, the writer's options, the session's settings and the partition columns.
WRITERS = {
    "text": ("csv", HIVE_TEXT, {}, []),
    "gzip text by end": ("csv", HIVE_TEXT | {"compression": "gzip"}, {}, ["e"]),
    "deflate text by city": ("csv", HIVE_TEXT | {"compression": "deflate"}, {}, ["city"]),
    "csv": ("csv", {"header": "true", "escape": '"', "nullValue": "\\N"}, {}, []),
    "int96": ("parquet", {}, INT96, []),
    "int96 by bounds": ("parquet", {"compression": "gzip"}, INT96, ["s", "e", "city"]),
    "as hive writes it": (
        "parquet",
        {"compression": "lz4"},
        INT96 | {"spark.sql.parquet.writeLegacyFormat": "true"},
        [],
    ),
    "version 2": (
        "parquet",
        {"compression": "zstd", "parquet.writer.version": "v2", "parquet.block.size": "20000"},
        {"spark.sql.parquet.outputTimestampType": "TIMESTAMP_MICROS"},
        [],
    ),
    "version 2 with no dictionary": (
        "parquet",
        {"compression": "lz4_raw", "parquet.writer.version": "v2", "parquet.enable.dictionary": "false"},
        {"spark.sql.parquet.outputTimestampType": "TIMESTAMP_MILLIS"},
        [],
    ),
    "avro": ("avro", {}, {}, []),
    "avro by end": ("avro", {"compression": "zstandard"}, {}, ["e"]),
}


def write(spark, path, kind, options, settings, partitions):
    settings = settings | {"spark.sql.session.timeZone": "Asia/Shanghai"}
    try:
        for name, value in settings.items():
            spark.conf.set(name, value)
        spark.sql(VERSIONS).write.format(kind).options(**options).partitionBy(*partitions).save(str(path))
    finally:
        for name in settings:
            spark.conf.unset(name)


@pytest.mark.parametrize("name", WRITERS)
def test_what_spark_wrote_is_imported(spark, tmp_path, name):
    site = Site(tmp_path)
    site.table(columns=COLUMNS)
    write(spark, tmp_path / "old", *WRITERS[name])
    if name == "int96":
        assert pq.ParquetFile(next((tmp_path / "old").glob("part-*"))).schema.column(5).physical_type == "INT96"
    assert "warning" not in import_files(site, tmp_path / "old").stderr
    assert site.chains("v", "price", "total", "born", "seen", "paid", "city") == EXPECTED


def test_orc_gets_the_statement_that_exports_it(spark, tmp_path):
    site = Site(tmp_path)
    site.table(columns=COLUMNS)
    write(spark, tmp_path / "old", "orc", {}, {}, [])
    assert "STORED AS PARQUET AS SELECT" in import_files(site, tmp_path / "old", code=1).stderr
