"""zipperd keeps both kinds of table in a real Hive Metastore, whatever fails, and engines read them from there."""

import itertools
import shutil
from datetime import UTC, datetime, timedelta

import pytest
from hive_metastore.ttypes import (
    Database,
    FieldSchema,
    LockComponent,
    LockLevel,
    LockRequest,
    LockType,
    SerDeInfo,
    StorageDescriptor,
    Table,
    UnlockRequest,
)
from pyiceberg.catalog.hive import HiveCatalog
from pyiceberg.types import StringType

import shop
from every_type import COMMENT, OUTPUTS, changes, loaded_site, plain, written
from harness import DAY, ID_AND_V, Site, Topic, as_lines, assert_same, debezium, row, table_text, until
from hdfs_cluster import hdfs_cluster
from hdfs_site import HdfsSite
from hive_metastore_server import hive_metastore
from hive_warehouse import Warehouse, spark_on_hive
from problem_list import messages
from remains import holders, long_forms
from server_process import LOOPBACK
from thrift_proxy import thrift_proxy
from trino import trino_server

ICEBERG, PLAIN = "iceberg = true;", "iceberg = false;"
BOTH_KINDS = pytest.mark.parametrize("kind", [ICEBERG, PLAIN], ids=["iceberg", "plain"])
ALTER = "alter_table_with_environment_context"
WITH_A_NEW_COLUMN = (
    '{ name = "id"; type = "long"; }, { name = "due"; type = "date"; }, { name = "v"; type = "string"; }'
)


@pytest.fixture(scope="module")
def metastore():
    with hive_metastore() as port:
        yield port


@pytest.fixture(scope="module")
def hdfs():
    with hdfs_cluster() as cluster:
        yield cluster


@pytest.fixture(scope="module")
def query(metastore, tmp_path_factory):
    with spark_on_hive(metastore, tmp_path_factory.mktemp("spark")) as run:
        yield run


@pytest.fixture(scope="module")
def trino(metastore):
    settings = {"hive.metastore.uri": f"thrift://{LOOPBACK}:{metastore}"}
    catalogs = {
        "plain": settings | {"connector.name": "hive", "hive.timestamp-precision": "MICROSECONDS"},
        "lake": settings | {"connector.name": "iceberg"},
    }
    with trino_server(catalogs) as client:
        yield client


@pytest.fixture
def house(metastore, tmp_path):
    with thrift_proxy(metastore) as proxy:
        house = Warehouse(Site(tmp_path), proxy)
        yield house
        house.site.stop_all()
        house.transport.close()


def on_day(day):
    """The insert of a key that has the day's number."""
    return debezium("c", day * DAY, row("a", day))


def iceberg_table(house):
    settings = {"uri": f"thrift://{LOOPBACK}:{house.proxy.target_port}", "hive.hive2-compatible": "true"}
    return HiveCatalog("hive", **settings).load_table(f"{house.database}.t_zipper")


def in_microseconds(value):
    is_time = isinstance(value, datetime)
    return (value - datetime(1970, 1, 1, tzinfo=UTC)) // timedelta(microseconds=1) if is_time else plain(value)


def without_zone(trino_row):
    return {name: value.removesuffix(" UTC") if isinstance(value, str) else value for name, value in trino_row.items()}


def folders(house):
    root = house.site.out / "t/zipper"
    return sorted({str(path.parent.relative_to(root)) for path in house.site.files()})


def assert_up_to_date(house, kind):
    table = house.table()
    assert (table.tableType, table.parameters["EXTERNAL"]) == ("EXTERNAL_TABLE", "TRUE")
    assert house.locks() == []
    if kind == ICEBERG:
        planned = {task.file.file_path for task in iceberg_table(house).scan().plan_files()}
        assert planned == {f"file://{path}" for path in house.site.call("files", "t", "zipper").stdout.splitlines()}
    else:
        assert house.partitions() == folders(house)
        assert all(
            each.sd.cols == table.sd.cols for each in house.client.get_partitions(house.database, "t_zipper", -1)
        )


@pytest.mark.parametrize("kind", ["iceberg", "avro", "parquet"])
def test_engines_read_every_type_and_layout(house, tmp_path, query, trino, kind):
    site = loaded_site(tmp_path)
    site.load(changes(40 * DAY))
    trino_spelling = in_microseconds if kind == "avro" else plain
    truth = {
        f"{house.database}.{'_'.join(place).lower()}": (written(site, *place), written(site, *place, trino_spelling))
        for place in OUTPUTS
    }
    flush = ICEBERG if kind == "iceberg" else f'{PLAIN} format = "{kind}";'
    site.config.write_text(site.config.read_text().replace("flush = {", f"{house.catalog} flush = {{ {flush}"))
    site.call("flush")
    site.call("snapshot", "ByDay", "2024-10-04")  # A change of format leaves a day's snapshot as it was.

    in_spark, in_trino = ("iceberg", "lake") if kind == "iceberg" else ("spark_catalog", "plain")
    for name, (rows, trino_rows) in truth.items():
        assert_same(query(f"SELECT * FROM {in_spark}.{name}"), rows)
        assert_same(map(without_zone, trino.query(f"SELECT * FROM {in_trino}.{name}")), trino_rows)
    assert house.table("byday_zipper").sd.cols[0].comment == COMMENT


def test_spark_reads_the_avro_folders_on_hdfs(house, query, hdfs):
    site, truth = house.site, shop.Truth()
    lines = [shop.debezium(change) for change in shop.binlog(300, truth=truth)]
    orders = f"{house.database}.orders_zipper"
    site.orders(flush=PLAIN)
    config = site.config.read_text().replace("var/out", f"{hdfs.uri}/warehouse/仓库 a")
    site.config.write_text(f'{config}{house.catalog} hdfs = {{ web = ["{hdfs.web[0]}"]; user = "etl"; }};')
    site.load(lines[:100])
    early = house.partitions("orders_zipper")
    assert query(f"SELECT * FROM {orders}")

    site.load(lines[100:])
    assert set(house.partitions("orders_zipper")) - set(early)
    assert house.table("orders_zipper").owner == "etl"
    query(f"REFRESH TABLE {orders}")
    assert_same(query(f"SELECT * FROM {orders}"), truth.zipper)


def test_partitions_come_and_go_in_batches(house, query):
    site = house.site
    house.configure(PLAIN, 'outputs = ["zipper", "latest"];')
    site.load(on_day(day) for day in range(3))
    assert house.partitions("t_latest") == ["pt=2024-10-04", "pt=2024-10-05", "pt=2024-10-06"]

    site.load([debezium("d", 5 * DAY, row("a", 1)), on_day(3)])
    assert house.partitions("t_latest") == ["pt=2024-10-04", "pt=2024-10-06", "pt=2024-10-07"]
    assert "pt=2024-10-05/zipper_status=history" in house.partitions()
    assert_up_to_date(house, PLAIN)
    # This table has no timestamp, so Spark reads it with Hive's own Avro reader.
    assert_same(query(f"SELECT * FROM {house.database}.t_latest"), site.rows("latest"))
    assert "totalSize" not in house.table().parameters
    assert (
        house.client.get_partition_by_name(house.database, "t_latest", "pt=2024-10-04").parameters["totalSize"] == "-1"
    )

    house.configure(PLAIN)
    house.proxy.calls.clear()
    site.load(on_day(day) for day in range(10, 120))
    assert house.proxy.calls.count("add_partitions_req") == 2
    assert house.partitions() == folders(house)
    assert house.client.get_all_tables(house.database) == ["t_zipper"]


def test_a_table_follows_changes_of_the_config(house, query):
    site = house.site
    house.configure(PLAIN)
    site.load([on_day(0), on_day(40)])
    table = house.table()
    table.owner, table.parameters["steward"] = "analysts", "Li"
    house.client.alter_table(house.database, "t_zipper", table)

    def check(flush, settings="", columns=WITH_A_NEW_COLUMN, catalog="spark_catalog"):
        house.configure(flush, settings, columns)
        site.call("flush")
        query(f"REFRESH TABLE {catalog}.{house.database}.t_zipper")
        rows = query(f"SELECT * FROM {catalog}.{house.database}.t_zipper")
        assert sorted((each["id"], each["v"]) for each in rows) == [(0, "a"), (40, "a")]
        assert ("due" in rows[0]) == ("due" in columns)
        site.call("verify")
        return rows[0]

    check(PLAIN)
    assert_up_to_date(house, PLAIN)
    check(f'{PLAIN} format = "parquet";')
    assert (house.table().owner, house.table().parameters["steward"]) == ("analysts", "Li")

    shutil.move(site.out, site.folder / "moved")
    site.config.write_text(site.config.read_text().replace("var/out", "moved"))
    site.call("flush")
    partitions = house.client.get_partitions(house.database, "t_zipper", -1)
    assert [each.sd.location for each in partitions] == [
        f"file:{site.folder}/moved/t/zipper/{name}" for name in house.partitions()
    ]
    shutil.move(site.folder / "moved", site.out)

    assert "year" in check(PLAIN, 'partition = "ymd";')
    check(ICEBERG, catalog="iceberg")
    check(ICEBERG, columns=ID_AND_V, catalog="iceberg")
    assert [column.name for column in house.table().sd.cols][:3] == ["id", "v", "zipper_start_time"]
    check(PLAIN)


@BOTH_KINDS
def test_flushes_go_on_during_an_outage(house, kind, brokers):
    site, topic = house.site, Topic(1)
    site.tables(table_text(topic), top=house.catalog, flush=f"{kind} interval_s = 1; retain_s = 0;")
    topic.send([(0, on_day(0))])
    site.serve()
    site.wait_for_ids([0])
    site.call("flush")

    house.proxy.before_call = lambda method: True
    topic.send([(0, debezium("u", 5, row("b", 0))), (0, on_day(1))])
    site.wait_for_ids([0, 0, 1])
    assert "Hive Metastore at 127.0.0.1" in site.call("flush", code=1).stderr
    assert messages(site, "catalog_failing")
    if kind == ICEBERG:
        table = iceberg_table(house)
        [task] = table.scan().plan_files()
        assert table.io.new_input(task.file.file_path).exists()

    house.proxy.before_call = lambda method: False
    until(lambda: not messages(site, "catalog_failing"), "the catalog to catch up")
    assert_up_to_date(house, kind)


def fault_at(count, fault):
    """A hook that causes the fault in that many calls from now, leaving aside the calls that only read."""
    numbers = itertools.count(1)
    return lambda method: not method.startswith(("get_", "set_ugi")) and next(numbers) == count and fault()


@BOTH_KINDS
@pytest.mark.parametrize("fault", ["kill", "lost reply"])
def test_a_fault_after_any_write_is_overcome(house, kind, fault):
    """Each round creates a table, and then changes its columns and its partitions."""
    site = house.site
    for count in itertools.count(1):
        faults = []

        def strike(faults=faults):
            faults.append(fault)
            if fault == "kill":
                site.processes[-1].kill()
            return True

        shutil.rmtree(site.folder / "var", ignore_errors=True)
        house.proxy.before_reply = fault_at(count, strike)
        for columns, events in (
            ({}, [on_day(0), on_day(1)]),
            ({"columns": WITH_A_NEW_COLUMN}, [debezium("d", 2 * DAY, row("a", 0))]),
        ):
            house.configure(kind, **columns)
            if site.spawn("load", site.file(as_lines(events), ".jsonl")).wait(60) != 0:
                site.call("flush")
            assert_up_to_date(house, kind)
        assert house.table().sd.cols[1].name == "due"
        house.client.drop_database(house.database, False, True)
        if not faults:
            break
    assert count > 6


@pytest.mark.parametrize("failure", ["unlock", "MetaException"])
def test_a_commit_that_fails_after_its_write_keeps_its_files(house, failure):
    site, proxy = house.site, house.proxy
    site.tables(table_text(), top=house.catalog, flush="interval_s = 3600; retain_s = 0;")
    site.serve()
    site.load([on_day(0)])

    proxy.calls.clear()
    if failure == "MetaException":
        proxy.failing.add(ALTER)
    proxy.before_call = lambda method: ALTER in proxy.calls[:-1] and (failure == "unlock" or "lock" not in method)
    for second in 10, 11, 12:
        site.load([debezium("u", second, row(f"v{second}", 0))], code=1)
    site.call("flush", code=1)
    table = iceberg_table(house)
    [task] = table.scan().plan_files()
    assert task.file.record_count == 2
    assert table.io.new_input(task.file.file_path).exists()

    proxy.failing.clear()
    proxy.before_call = lambda method: False
    site.call("flush")
    assert_up_to_date(house, ICEBERG)


@pytest.mark.parametrize("moment", ["get_partition_names", "drop_partitions_req"])
def test_a_partition_that_a_later_commit_needs_is_not_lost(house, moment):
    """The test acts as a node with a later commit. It fills a folder and makes sure of its partition."""
    site = house.site
    house.configure(PLAIN)
    site.load([on_day(0)])
    [file] = site.files()
    [partition] = house.client.get_partitions(house.database, "t_zipper", -1)
    folder = site.out / "t/zipper/pt=2024-10-09/zipper_status=active"
    partition.values[0], partition.sd.location = "2024-10-09", f"file:{folder}"
    house.client.add_partition(partition)

    def fill_the_folder(method):
        if method == moment:
            folder.mkdir(parents=True, exist_ok=True)
            shutil.copy(file, folder)

    house.proxy.before_call = fill_the_folder
    house.proxy.calls.clear()
    site.call("flush")
    assert "pt=2024-10-09/zipper_status=active" in house.partitions()
    assert ("drop_partitions_req" in house.proxy.calls) == (moment == "drop_partitions_req")


def test_a_writer_that_was_replaced_does_not_roll_a_plain_table_back(house, hdfs, tmp_path):
    old, new = house.site, HdfsSite(tmp_path / "new", hdfs)
    new.folder.mkdir()
    new.root = f"/{house.database}"
    new.configure(table="", flush=PLAIN)
    config = new.config.read_text() + house.catalog
    old.config.write_text(config.replace(f':{new.port}"', f':{old.port}"'))
    new.config.write_text(config.replace(f':{house.proxy.port}"', f':{house.proxy.target_port}"'))
    old.load([on_day(0)])
    shutil.copytree(old.folder / "var/state", new.folder / "var/state")

    house.proxy.before_call = lambda method: True
    old.serve()
    old.call("flush", code=1)
    new.load([on_day(1)])
    before = house.table(), house.partitions()
    house.proxy.before_call = lambda method: False
    until(lambda: "the catalog has caught up" in old.log(), "the old writer to check the table")
    assert (house.table(), house.partitions()) == before


def test_a_plain_table_follows_an_output_that_was_lost(house):
    site = house.site
    house.configure(PLAIN)
    for day in range(3):
        site.load([on_day(day)])
    shutil.rmtree(site.out)
    site.call("verify", "--repair")
    site.load([on_day(3)])
    assert_up_to_date(house, PLAIN)


def test_a_metastore_without_locks_refuses_a_commit_over_another_writers(house):
    site = house.site
    house.configure(ICEBERG)
    house.proxy.before_call = lambda method: "lock" in method
    site.load([on_day(0)])
    site.load([on_day(1)])
    assert_up_to_date(house, ICEBERG)

    def commit_first(method):
        if method.startswith("alter_table"):
            table = house.table()
            table.parameters["metadata_location"] = "file:///theirs.metadata.json"
            house.client.alter_table(house.database, "t_zipper", table)
        return "lock" in method

    house.proxy.before_call = commit_first
    site.load([on_day(2)], code=1)
    assert house.table().parameters["metadata_location"] == "file:///theirs.metadata.json"


def test_another_clients_lock_is_respected(house):
    house.configure(ICEBERG)
    house.site.load([on_day(0)])
    before = house.table()
    component = LockComponent(LockType.EXCLUSIVE, LockLevel.TABLE, house.database, "t_zipper")
    lock = house.client.lock(LockRequest([component], user="spark", hostname="elsewhere"))

    assert "another client holds the table's lock" in house.site.load([on_day(1)], code=1).stderr
    assert house.table() == before
    assert [each.lockid for each in house.locks()] == [lock.lockid]
    house.client.unlock(UnlockRequest(lock.lockid))
    house.site.call("flush")
    assert_up_to_date(house, ICEBERG)


def assert_left_alone_until_dropped(house, kind):
    before = house.table(), house.partitions()
    house.site.load([on_day(9)], code=1)
    assert (house.table(), house.partitions()) == before
    [(table, message)] = messages(house.site, "catalog_conflict")
    assert table == "t" and "t_zipper" in message

    house.client.drop_table(house.database, "t_zipper", True)
    house.site.call("flush")
    house.site.call("verify")
    assert_up_to_date(house, kind)
    assert messages(house.site, "catalog_conflict") == []


@BOTH_KINDS
def test_a_foreign_table_is_left_alone(house, kind):
    house.client.create_database(Database(house.database, parameters={}))
    storage = StorageDescriptor([FieldSchema("id", "bigint")], serdeInfo=SerDeInfo())
    house.client.create_table(Table("t_zipper", house.database, sd=storage, partitionKeys=[], parameters={}))
    house.configure(kind)
    assert_left_alone_until_dropped(house, kind)


@BOTH_KINDS
def test_a_table_that_another_writer_changed_is_left_alone(house, kind):
    house.configure(kind)
    house.site.load([on_day(0)])
    if kind == ICEBERG:
        iceberg_table(house).update_schema().add_column("note", StringType()).commit()
    else:
        table = house.table()
        table.sd.cols.append(FieldSchema("note", "string"))
        house.client.alter_table(house.database, "t_zipper", table)
    assert_left_alone_until_dropped(house, kind)


def test_a_table_that_was_given_another_location_is_left_alone(house, tmp_path):
    house.configure(PLAIN)
    house.site.load([on_day(0)])
    table = house.table()
    table.sd.location = f"file:{tmp_path}/archive/t/zipper"
    house.client.alter_table(house.database, "t_zipper", table)
    assert_left_alone_until_dropped(house, PLAIN)


def test_a_property_that_is_set_through_iceberg_counts_as_a_commit(house):
    house.configure(ICEBERG)
    house.site.load([on_day(0)])
    iceberg_table(house).transaction().set_properties(comment="Orders").commit_transaction()
    assert_left_alone_until_dropped(house, ICEBERG)


@pytest.mark.parametrize("columns", [ID_AND_V, WITH_A_NEW_COLUMN], ids=["same columns", "new column"])
def test_a_partition_that_was_given_another_location_is_left_alone(house, tmp_path, columns):
    house.configure(PLAIN)
    house.site.load([on_day(0)])
    [name] = house.partitions()
    partition = house.client.get_partition_by_name(house.database, "t_zipper", name)
    partition.sd.location = elsewhere = f"file:{tmp_path}/archive/t/zipper/{name}"
    house.client.alter_partition(house.database, "t_zipper", partition)

    house.configure(PLAIN, columns=columns)
    house.site.load([on_day(1)], code=1)
    [(_, message)] = messages(house.site, "catalog_failing")
    assert elsewhere in message and f"drop the partition {name}" in message
    assert house.client.get_partition_by_name(house.database, "t_zipper", name).sd.location == elsewhere

    house.client.drop_partition_by_name(house.database, "t_zipper", name, False)
    house.site.call("flush")
    assert_up_to_date(house, PLAIN)


def test_a_foreign_partition_is_left_alone(house, tmp_path):
    house.configure(PLAIN)
    house.site.load([on_day(0)])
    [partition] = house.client.get_partitions(house.database, "t_zipper", -1)
    partition.values[0], partition.sd.location = "2020-01-01", f"file:{tmp_path}/archive"
    house.client.add_partition(partition)

    assert f"added a partition at file:{tmp_path}/archive" in house.site.load([on_day(1)], code=1).stderr
    assert "pt=2020-01-01/zipper_status=active" in house.partitions()


@BOTH_KINDS
def test_erase_leaves_nothing_that_the_metastore_names(house, kind):
    site, gone = house.site, 1_000_000_007
    house.configure(kind)
    site.load([debezium("c", 1, row("hidden", gone)), on_day(1)])
    site.load([debezium("u", 2, row("hidden too", gone))])
    site.call("erase", "t", gone)
    assert holders(["hidden", *long_forms(gone)], site.folder / "var") == []
    assert_up_to_date(house, kind)
    assert site.ids() == [1]
