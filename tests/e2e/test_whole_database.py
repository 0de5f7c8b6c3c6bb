"""A whole MySQL database reaches the lake from the config that `init` drafts, through new tables, ALTERs and a kill.

The lake is Parquet on MinIO, under Iceberg's REST catalog. Nobody edits the config, and the service is started again
only after the kill.

What is compared, for every table:

- At the end, after an UPDATE of every row: the current rows equal `SELECT *` in every column, and every column that
  was dropped or renamed is null.
- At each checkpoint: the as-of query returns the keys that `SELECT *` returned then. A row equals that result in the
  same way, unless a column was added, dropped or renamed since the row's last write. The binlog has no event for that,
  so such a row must equal what the database returned right after that write.

A value is compared as the last type of its column, so the 7 of an INT that became a VARCHAR is "7".
"""

import json
import re
import subprocess
import uuid
from dataclasses import dataclass
from datetime import datetime, timedelta
from decimal import Decimal

import pytest

import databases
import lake_readers
from harness import BINARY, SHANGHAI, Site, until
from kafka_connect import JSON_CONVERTER, kafka_connect
from mall import TABLES, Mall, parts_of

CHECKPOINTS = ["first writes", "added", "renamed and dropped", "killed", "restarted", "widened"]

LAKE = """
output_dir = "s3://{bucket}/zipperd";
backup = {{ dir = "s3://{bucket}/backups"; }};
s3 = {{ endpoint = "{s3}"; path_style = true; }};
catalog = {{ type = "rest"; uri = "{catalog}"; namespace = "dw"; }};
flush = {{ interval_s = 2; format = "parquet"; }};
http = {{ listen = "127.0.0.1:{port}"; }};
"""


class Run:
    def __init__(self, site, mall, prefix):
        self.site, self.mall, self.prefix = site, mall, prefix
        self.draft = ""

    def connector(self):
        return self.mall.database.debezium_settings(self.prefix, self.site.folder) | {
            "name": self.prefix,
            "topic.prefix": self.prefix,
            "database.include.list": "mall",
            "bigint.unsigned.handling.mode": "precise",
            "value.converter": JSON_CONVERTER,
            "value.converter.replace.null.with.default": False,
            "provide.transaction.metadata": True,
            "tombstones.on.delete": False,
            "topic.creation.default.partitions": 2,
            "topic.creation.default.replication.factor": 1,
        }

    def draft_config(self, brokers, lake):
        """Only the settings of the output differ from the draft."""

        def has_every_table():
            command = [BINARY, "init", "--brokers", brokers, "--topic", f"^{self.prefix}"]
            self.draft = subprocess.run(command, capture_output=True, text=True).stdout
            return all(re.search(f" {name}(,|\n)", self.draft) for name in TABLES)

        until(has_every_table, f"Debezium's snapshot; see {self.site.folder}", 180, every_s=1)
        output = LAKE.format(bucket=lake.bucket, s3=lake.s3, catalog=lake.catalog, port=self.site.port)
        self.site.config.write_text(re.sub(r"(?m)^(output_dir|flush) = .*\n", "", self.draft) + output)

    def status(self):
        return json.loads(self.site.call("status", "--json").stdout)

    def catch_up(self):
        """Returns once the catalog has as many changes as the database has made so far."""
        made = sum(self.mall.changes)

        def stored():
            partitions = self.status()["kafka"]["partitions"]
            return sum(max(each["offset"], 0) for each in partitions)

        until(lambda: stored() >= made, f"zipperd to store {made} changes; see {self.site.folder}", 180, every_s=0.3)
        self.site.call("flush")

    def play(self):
        mall, service = self.mall, self.site.serve()
        with mall.write_load():
            mall.let_writers_work()
            mall.checkpoint("first writes")
            self.catch_up()

            mall.create("coupons", {"code": "VARCHAR(40)"}, {"percent": "TINYINT", "expires": "DATETIME"})
            mall.add("customers", "email", "VARCHAR(40)")
            mall.add("orders", "discount", "DECIMAL(6,3)", "DEFAULT 1.5 AFTER total")
            mall.add("收货地址", "邮编", "INT", "FIRST")
            mall.add("photos", "taken", "TIMESTAMP(6)")
            mall.checkpoint("added")
            mall.rename("customers", "phone", "mobile")
            mall.rename("order-items", "unit price", "unit-price")
            mall.drop("orders", "fax")
            mall.drop("photos", "digest")
            mall.checkpoint("renamed and dropped")
            self.catch_up()

            mall.widen("orders", "total", "DECIMAL(20,4)")
            mall.add("sessions", "agent", "TEXT")
            service.kill()
            service.wait()
            mall.create("refunds", {"order_no": "VARCHAR(40)", "attempt": "INT"}, {"amount": "DECIMAL(10,2)"})
            mall.widen("sessions", "hits", "BIGINT")
            mall.rename("coupons", "percent", "percent_off")
            mall.checkpoint("killed")
            service = self.site.serve()
            mall.widen("refunds", "amount", "DECIMAL(12,2)")
            mall.checkpoint("restarted")
            self.catch_up()

            mall.widen("customers", "id", "BIGINT")
            mall.widen("products", "code", "VARCHAR(20)")
            mall.widen("order-items", "quantity", "DECIMAL(9,3)")
            mall.widen("counters", "medium", "BIGINT UNSIGNED")
            mall.create("退货", {"id": "INT"}, {"原因": "TEXT"})
            mall.let_writers_work()
            mall.checkpoint("widened")
            mall.let_writers_work()
        mall.touch_every_row()
        self.catch_up()
        self.site.stop(service)


@dataclass
class Outcome:
    run: Run
    rows: dict  # the database's, at the end
    tables: dict  # the entries of `zipperd tables`, by the source table's name


@pytest.fixture(scope="module")
def outcome(lake, brokers, tmp_path_factory):
    site = Site(tmp_path_factory.mktemp("whole_database"))
    with databases.mysql(gtids=True) as database:
        run = Run(site, Mall(database), f"mall_{uuid.uuid4().hex[:8]}")
        try:
            with kafka_connect(brokers, [run.connector()], site.folder):
                run.draft_config(brokers, lake)
                run.play()
        finally:
            site.stop_all()
        rows = run.mall.rows()
    listed = json.loads(site.call("tables", "--json").stdout)
    return Outcome(run, rows, {table["source"].removeprefix("mall."): table for table in listed})


@pytest.fixture(scope="module")
def duckdb(lake, outcome):
    with lake_readers.duckdb_reader(lake) as reader:
        yield reader


def comparable(value, sql_type):
    """One form for a value from the database and from the lake."""
    name, _ = parts_of(sql_type)
    if name == "VARCHAR":
        return str(value)
    if name == "DECIMAL":
        return Decimal(value)
    if name == "JSON":
        return json.loads(value)
    if name == "BIT" and isinstance(value, bytes):
        return int.from_bytes(value)
    if name == "TIME" and isinstance(value, timedelta):
        return value // timedelta(microseconds=1)
    if name == "DATETIME" and isinstance(value, str):
        return datetime.fromisoformat(value)
    if name == "TIMESTAMP" and value.tzinfo is None:
        return value.replace(tzinfo=SHANGHAI)
    return value


def by_revision(table, rows):
    """Nulls are left out, so that a column which one side lacks must be null on the other."""
    return [
        {column: comparable(value, table.types[column]) for column, value in row.items() if value is not None}
        for row in sorted(rows, key=lambda row: row["revision"])
    ]


def assert_lake_has(outcome, read, where, name, expected):
    table, listed = outcome.run.mall.tables[name], outcome.tables[name]
    fields = {column["from"][0]: column["name"] for column in listed["columns"]}
    found = [
        {field: row[column] for field, column in fields.items()} for row in read(f"dw.{listed['name']}_zipper", where)
    ]
    assert expected and by_revision(table, found) == by_revision(table, expected), name


def test_the_config_names_no_table_and_no_column(outcome):
    settings = re.sub("#.*", "", outcome.run.draft)
    entry = f'databases = ({{ topics = ["^{outcome.run.prefix}[.]mall[.]"]; source = "mall.*"; }});'
    assert " ".join(settings.split()).endswith(entry)
    assert "tables" not in settings


def test_every_table_is_there_with_its_key_and_every_column_that_it_ever_had(outcome):
    assert outcome.tables.keys() == outcome.rows.keys()
    for name, table in outcome.run.mall.tables.items():
        fields = {column["name"]: column["from"][0] for column in outcome.tables[name]["columns"]}
        assert sorted(fields.values()) == sorted(table.types), name
        assert sorted(fields[column] for column in outcome.tables[name]["key"]) == sorted(table.key), name


@pytest.mark.parametrize("engine", ["duckdb", "pyiceberg"])
def test_current_rows_equal_the_database(outcome, lake, engine):
    with getattr(lake_readers, f"{engine}_reader")(lake) as read:
        for name, rows in outcome.rows.items():
            assert_lake_has(outcome, read, "zipper_end_time > '9999-01-01T00:00:00+00:00'", name, rows)


@pytest.mark.parametrize("checkpoint", CHECKPOINTS)
def test_as_of_queries_equal_what_the_database_held(outcome, duckdb, checkpoint):
    held = outcome.run.mall.checkpoints[checkpoint]
    as_of = f"zipper_start_time <= '{held.instant}' AND '{held.instant}' < zipper_end_time"
    for name, rows in held.rows.items():
        last_writes = [held.written[name][outcome.run.mall.tables[name].key_of(row)] for row in rows]
        expected = [row if row.keys() == last.keys() else last for row, last in zip(rows, last_writes, strict=True)]
        assert_lake_has(outcome, duckdb, as_of, name, expected)


def test_the_files_are_parquet(outcome, lake):
    for listed in outcome.tables.values():
        tasks = lake.load_table(f"dw.{listed['name']}_zipper").scan().plan_files()
        assert {task.file.file_format.name for task in tasks} == {"PARQUET"}


def test_zipperd_sees_no_damage_and_no_problem(outcome):
    outcome.run.site.call("verify")
    assert outcome.run.status()["problems"] == []
