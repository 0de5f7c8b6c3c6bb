"""A real database goes through Debezium, Kafka and a killed zipperd into a lake, where six engines read the true rows.

The lake is Parquet with merge-on-read, on MinIO, under Iceberg's REST catalog.
"""

import json
import threading
from collections import defaultdict
from dataclasses import dataclass
from datetime import UTC, datetime
from decimal import Decimal

import pytest

import databases
import lake_readers
import shop_day
from change_stream import STYLES, ChangeStream
from faulty_proxy import Fault, faulty_proxy, no_faults
from harness import Site, until
from order_book import OrderBook
from zipperd_config import OPEN_END, zipperd_config

TABLES = [f"dw.{style}_zipper" for style in STYLES]
POSITION_DELETES = 1  # the content type of such a file in Iceberg's manifests

LAKE = """
output_dir = "s3://{bucket}/zipperd";
backup = {{ dir = "s3://{bucket}/backups"; }};
s3 = {{ endpoint = "{s3}"; path_style = true; }};
catalog = {{ type = "rest"; uri = "{catalog}"; namespace = "dw"; }};
flush = {{ interval_s = 3600; format = "parquet"; mode = "merge-on-read"; }};
"""


@dataclass
class Outcome:
    site: Site
    book: OrderBook


@pytest.fixture(scope="module")
def outcome(lake, brokers, tmp_path_factory):
    site = Site(tmp_path_factory.mktemp("lake"))
    with databases.mariadb() as database, faulty_proxy(lake.s3) as s3, faulty_proxy(lake.catalog) as catalog:
        book, stream = OrderBook(database), ChangeStream(brokers, database)
        output = LAKE.format(bucket=lake.bucket, s3=s3.url, catalog=catalog.url)
        site.config.write_text(zipperd_config(stream, site.port, output))
        shop_day.before_the_snapshot(book)
        try:
            with stream.running(site.folder):
                stream.wait_for(book)
                Day(site, book, stream).play(s3, catalog)
            yield Outcome(site, book)
        finally:
            site.stop_all()


def status(site):
    return json.loads(site.call("status", "--json").stdout)


class Day:
    def __init__(self, site, book, stream):
        self.site, self.book, self.stream = site, book, stream
        self.service = site.serve()

    def play(self, s3, catalog):
        shop_day.morning(self.book)
        self.flush()

        # The first kill leaves data files that no commit lists, and the second a commit that the catalog lacks.
        shop_day.noon(self.book)
        self.kill_in_a_flush(s3, lambda request: request.method == "PUT" and "/_manifests/" in request.target)
        shop_day.afternoon(self.book)
        self.service = self.site.serve()
        self.flush()
        shop_day.evening(self.book)
        self.kill_in_a_flush(catalog, lambda request: request.method == "POST" and "/tables/" in request.target)
        self.service = self.site.serve()
        self.site.call("flush")

        # A compaction takes each small file, and each that has lost many rows. So that the readers have to apply
        # position deletes, this makes a larger file, and then changes a few of its rows in each of two flushes.
        self.book.create(300)
        self.book.update("note = CONCAT(SHA2(order_no, 512), SHA2(buyer_id, 512))", "deliver_by IS NULL AND NOT is_del")
        self.flush()
        self.book.update("amount = amount / 4 - 1", f"NOT is_del AND {shop_day.one_in(19)}")
        self.flush()
        self.book.delete(shop_day.one_in(23))
        self.book.checkpoint("midnight")
        self.flush()
        self.site.stop(self.service)

    def flush(self):
        self.catch_up()
        self.site.call("flush")

    def catch_up(self):
        until(lambda: self.stream.is_stored(self.book, status(self.site)), "zipperd to store every change", 120, 0.2)

    def kill_in_a_flush(self, proxy, is_fatal):
        reached = threading.Event()

        def hang(request):
            if is_fatal(request):
                reached.set()
                return Fault.HANG
            return None

        self.catch_up()
        proxy.plan = hang
        flush = self.site.spawn("flush")
        assert reached.wait(120), self.site.log()
        for process in self.service, flush:
            process.kill()
            process.wait()
        proxy.plan = no_faults


@pytest.fixture(scope="module", params=["spark", "trino", "duckdb", "pyiceberg", "polars", "clickhouse"])
def read(request, lake, outcome):
    more = [request.getfixturevalue("spark")] if request.param == "spark" else []
    with getattr(lake_readers, f"{request.param}_reader")(lake, *more) as reader:
        yield reader


def instant(value):
    """Trino's protocol has text, and pyspark has the local wall clock."""
    return (datetime.fromisoformat(value.replace(" UTC", "Z")) if isinstance(value, str) else value).astimezone(UTC)


def table_columns(row):
    """A row of an engine or of the database, in types that compare."""
    types = {"amount": Decimal, "weight_kg": Decimal, "deliver_by": str, "paid_time": instant}
    return {
        name: types[name](value) if name in types and value is not None else value
        for name, value in row.items()
        if name != "pt" and not name.startswith("zipper_")
    }


def by_key(rows):
    return sorted(map(table_columns, rows), key=lambda row: row["order_no"])


@pytest.mark.parametrize("table", TABLES)
def test_current_rows_equal_the_database(outcome, read, table):
    assert by_key(read(table, f"zipper_end_time = '{OPEN_END}'")) == by_key(outcome.book.live_rows())


def test_as_of_queries_equal_what_the_database_held(outcome, read):
    for name, (moment, rows) in outcome.book.checkpoints.items():
        as_of = f"zipper_start_time <= '{moment}' AND zipper_end_time > '{moment}'"
        assert by_key(read(TABLES[0], as_of)) == by_key(rows), f"at the checkpoint '{name}'"


def test_each_state_of_an_order_is_one_version(outcome, read):
    versions = defaultdict(list)
    for row in sorted(read(TABLES[0], "zipper_version > 0"), key=lambda row: row["zipper_version"]):
        versions[row["order_no"]].append(table_columns(row))
        assert row["zipper_version"] == len(versions[row["order_no"]])
    assert versions == {key: list(map(table_columns, rows)) for key, rows in outcome.book.versions.items()}


def test_a_filter_on_the_key_or_a_partition_skips_no_row_that_it_wants(outcome, read):
    rows = read(TABLES[0], "zipper_version > 0")
    for column, value in ("order_no", "订单-0023"), ("zipper_status", "history"), ("pt", min(r["pt"] for r in rows)):
        wanted = sorted((r["order_no"], r["zipper_version"]) for r in rows if r[column] == value)
        found = sorted((r["order_no"], r["zipper_version"]) for r in read(TABLES[0], f"{column} = '{value}'"))
        assert found == wanted and 0 < len(wanted) < len(rows), column


@pytest.mark.parametrize("table", TABLES)
def test_the_tables_are_parquet_with_position_deletes(lake, outcome, table):
    tasks = list(lake.load_table(table).scan().plan_files())
    assert {task.file.file_format.name for task in tasks} == {"PARQUET"}
    assert {file.content for task in tasks for file in task.delete_files} == {POSITION_DELETES}


def test_zipperd_sees_no_damage_and_no_problem(outcome):
    outcome.site.call("verify")
    assert status(outcome.site)["problems"] == []
