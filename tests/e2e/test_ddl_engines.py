"""Runs what `ddl` prints on real files with every column type, and compares what each engine reads."""

import json
import os
import re
import subprocess
import sys
import zlib
from datetime import UTC, datetime, timedelta
from pathlib import Path

import pyspark
import pytest

from every_type import COMMENT, OUTPUTS, changes, loaded_site, plain, written
from harness import Site, assert_same, debezium, row
from server_process import LOOPBACK
from trino import trino_server

EPOCH = datetime(1970, 1, 1, tzinfo=UTC)


@pytest.fixture(params=["avro", "parquet"])
def file_format(request):
    return request.param


@pytest.fixture
def site(tmp_path, file_format):
    return loaded_site(tmp_path, f'format = "{file_format}";')


@pytest.fixture(scope="module")
def trino():
    with trino_server() as server:
        yield server


def script(site, dialect, table, output):
    return site.call("ddl", table, "--dialect", dialect, "--output", output).stdout


def statements_of(site, dialect, table, output):
    quoted = r"'(?:[^'\\]|\\.)*'" if dialect == "spark" else r"'[^']*'"
    return re.findall(rf"((?:--.*\n|{quoted}|[^';])+);", script(site, dialect, table, output))


def check_engine(site, dialect, query):
    """Creates each table, and then sees a new month by running the last statement again."""
    statements = {place: statements_of(site, dialect, *place) for place in OUTPUTS}
    for (table, output), each in statements.items():
        query(f"DROP TABLE IF EXISTS {table}_{output}")
        for statement in each:
            query(statement)
        assert_same(query(f"SELECT * FROM {table}_{output}"), written(site, table, output))

    site.load(changes(40 * 86400))
    for (table, output), each in statements.items():
        query(each[-1])
        assert_same(query(f"SELECT * FROM {table}_{output}"), written(site, table, output))


def spark_query(spark):
    def query(statement):
        return [{k.lower(): plain(v) for k, v in each.asDict().items()} for each in spark.sql(statement).collect()]

    return query


def test_spark(site, spark):
    query = spark_query(spark)
    check_engine(site, "spark", query)
    assert query("DESCRIBE byday_zipper")[0]["comment"] == COMMENT


def test_trino(site, trino):
    check_engine(site, "trino", trino.query)
    assert trino.query("DESCRIBE byday_zipper")[0]["Comment"] == COMMENT


def test_a_merge_on_read_table_is_declared_through_iceberg(tmp_path, spark, trino):
    (tmp_path / "truth").mkdir()
    site, truth = loaded_site(tmp_path, 'format = "parquet"; mode = "merge-on-read";'), loaded_site(tmp_path / "truth")
    for each in site, truth:
        each.load(changes(40 * 86400))
    wanted = written(truth, "ByDay", "zipper")

    query = spark_query(spark.newSession())
    query(*statements_of(site, "spark", "ByDay", "zipper"))
    assert_same(query("SELECT * FROM byday_zipper"), wanted)

    trino.query("CREATE SCHEMA IF NOT EXISTS iceberg.default")
    trino.query(*statements_of(site, "trino", "ByDay", "zipper"))
    rows = trino.query("SELECT * FROM iceberg.default.byday_zipper")
    assert_same([{k: v.removesuffix(" UTC") if isinstance(v, str) else v for k, v in r.items()} for r in rows], wanted)


def test_parquet_with_many_pages_and_a_full_dictionary(tmp_path, spark, trino):
    site = Site(tmp_path)
    site.table('outputs = ["latest"]; partition = "none";', top='flush = { format = "parquet"; };')
    values = [None if key % 11 == 0 else f"{key // 4:0200}" for key in range(50_000)]
    site.load(debezium("c", 0, row(value, key)) for key, value in enumerate(values))
    wanted = [{"total": sum(key * zlib.crc32(value.encode()) for key, value in enumerate(values) if value)}]

    for dialect, query, text in ("spark", spark_query(spark), "v"), ("trino", trino.query, "to_utf8(v)"):
        query(statements_of(site, dialect, "t", "latest")[0])
        assert query(f"SELECT sum(id * crc32({text})) AS total FROM t_latest") == wanted
    spark.read.format("iceberg").load(f"{site.out}/t/_iceberg/latest").createTempView("t_iceberg")
    assert spark_query(spark)("SELECT sum(id * crc32(v)) AS total FROM t_iceberg") == wanted


def test_hive(site, file_format, tmp_path):
    """Through the Hive 2.3 that Spark bundles: its metastore and its SerDes, but not its parser."""

    def spell(value):
        return (value - EPOCH) // timedelta(microseconds=1) if isinstance(value, datetime) else plain(value)

    # Hive 2 cannot read a Parquet decimal that is stored as an integer.
    unreadable = "fee" if file_format == "parquet" else ""
    columns = f"* EXCEPT ({unreadable})" if unreadable else "*"
    as_json = f"SELECT to_json(struct({columns}), map('ignoreNullFields', 'false')) FROM"
    (tmp_path / "hive.sql").write_text(
        "SET spark.sql.hive.convertMetastoreParquet=false;\n"
        + "".join(f"{script(site, 'hive', *place)}{as_json} {'_'.join(place)};\n" for place in OUTPUTS)
    )
    done = subprocess.run(
        [Path(pyspark.__file__).parent / "bin/spark-sql", "--conf", "spark.ui.enabled=false", "-f", "hive.sql"],
        cwd=tmp_path,
        env=os.environ | {"SPARK_LOCAL_IP": LOOPBACK, "PYSPARK_PYTHON": sys.executable, "LC_ALL": "C.UTF-8"},
        capture_output=True,
        text=True,
        timeout=300,
    )
    assert done.returncode == 0, done.stderr[-2000:]

    rows = [json.loads(line, parse_float=str) for line in done.stdout.splitlines() if line.startswith("{")]
    assert_same(
        [{k.lower(): float(v) if k == "ratio" and v else v for k, v in each.items()} for each in rows],
        [
            {k: v for k, v in each.items() if k != unreadable}
            for place in OUTPUTS
            for each in written(site, *place, spell)
        ],
    )
