"""zipperd follows Iceberg's reference REST catalog, through a proxy that can fail. Spark and pyiceberg read it."""

import json
import shutil
import urllib.request
import uuid
from urllib.parse import quote

import pytest
from pyiceberg.catalog.rest import RestCatalog
from pyiceberg.schema import Schema
from pyiceberg.types import LongType, NestedField, StringType

import manual
from every_type import OUTPUTS, changes, loaded_site, plain, written
from faulty_proxy import Fault, at_random, faulty_proxy, first, no_faults
from harness import DAY, ID_AND_V, SEED, Site, Topic, assert_same, debezium, insert, row, table_text, until
from iceberg import Metadata, Table, local, root
from iceberg_rest import iceberg_rest_server
from nodes import Cluster
from problem_list import messages
from remains import holders, long_forms

NO_RETENTION = "flush = { retain_s = 0; };"
PAGE = manual.DOCS / "guides/catalogs.md"


class Catalog:
    """One namespace. zipperd goes through the proxy, and the readers go straight to the server."""

    def __init__(self, uri, proxy):
        self.uri, self.proxy, self.namespace = uri, proxy, f"dw_{uuid.uuid4().hex}"
        self.client = RestCatalog("test", uri=uri)

    @property
    def setting(self):
        return f'catalog = {{ type = "rest"; uri = "{self.proxy.url}"; namespace = "{self.namespace}"; }};'

    def load(self, name="t_zipper"):
        return self.client.load_table(f"{self.namespace}.{name}")

    def names(self):
        return sorted(name[-1] for name in self.client.list_tables(self.namespace))

    def metadata(self, name="t_zipper"):
        url = f"{self.uri}/v1/namespaces/{quote(self.namespace).replace('.', '%1F')}/tables/{name}"
        with urllib.request.build_opener(urllib.request.ProxyHandler({})).open(url) as reply:
            return Metadata(json.load(reply)["metadata"])

    def ids(self):
        return sorted(each["id"] for each in self.metadata().rows())

    def go_down(self):
        self.proxy.plan = lambda _: Fault.DROP

    def come_back(self):
        self.proxy.plan = no_faults

    def assert_whole(self, name="t_zipper"):
        """Every file of every snapshot is there."""
        table = self.metadata(name)
        for snapshot in table.snapshots:
            table.assert_snapshot_is_true(snapshot)
        return table

    def assert_shows(self, site, output="zipper"):
        table = self.assert_whole(f"t_{output}")
        planned = sorted(local(task.file.file_path) for task in self.load(f"t_{output}").scan().plan_files())
        assert planned == table.paths() == Table(root(site, output)).paths()
        return table


@pytest.fixture(scope="module")
def server():
    with iceberg_rest_server() as uri:
        yield uri


@pytest.fixture
def catalog(server):
    with faulty_proxy(server) as proxy:
        yield Catalog(server, proxy)


@pytest.fixture
def site(tmp_path):
    site = Site(tmp_path)
    yield site
    site.stop_all()


def session_of(spark, catalog):
    session = spark.newSession()
    for line in manual.block_with("SparkCatalog", "properties", PAGE).splitlines():
        session.conf.set(*line.replace("http://127.0.0.1:8181", catalog.uri).split(maxsplit=1))
    return session


def reader(spark, catalog):
    session = session_of(spark, catalog)

    def read(name="t_zipper", at=""):
        rows = session.sql(f"SELECT * FROM lake.{catalog.namespace}.{name} {at}").collect()
        return [{k.lower(): plain(v) for k, v in each.asDict().items()} for each in rows]

    return read


def update(second):
    """It replaces the one data file of key 1."""
    return debezium("u", second, row(f"v{second}"))


def is_commit(request):
    return request.method == "POST" and "/tables/" in request.target


def stored(site):
    return sorted(path for path in site.out.glob("t/_store/**/*") if path.is_file())


def catalog_problems(site):
    return messages(site, "catalog_failing") + messages(site, "catalog_conflict")


def serve(site, catalog, *topics, flush="interval_s = 3600; retain_s = 0;"):
    site.tables(table_text(*topics), top=catalog.setting, flush=flush)
    return site.serve()


def test_spark_reads_every_type_of_a_table_that_gains_a_catalog(tmp_path, spark, catalog):
    site = loaded_site(tmp_path)
    site.config.write_text(site.config.read_text() + catalog.setting)
    assert "Catalog" in site.call("check").stdout
    site.call("flush")
    site.load(changes(40 * DAY))
    read = reader(spark, catalog)
    assert catalog.names() == sorted(f"{path.parts[-3]}_{path.name}" for path in site.out.glob("*/_iceberg/*"))
    for table, output in OUTPUTS:
        assert_same(read(f"{table}_{output}"), written(site, table, output))

    catalog.proxy.records.clear()
    site.call("flush")
    assert {record.method for record in catalog.proxy.records} == {"GET"}


def test_the_schema_and_the_partition_spec_evolve_in_place(site, spark, catalog):
    read = reader(spark, catalog)
    narrow, added = ID_AND_V.replace("long", "int"), ', { name = "n"; type = "decimal(9,2)"; }'
    steps = [("none", narrow), ("day", narrow + added), ("day", ID_AND_V), ("ymd", ID_AND_V), ("day", ID_AND_V)]
    seen = []
    for day, (partition, columns) in enumerate(steps):
        site.table(f'partition = "{partition}";', columns, top=catalog.setting)
        site.load([debezium("c", day * DAY, row("a", day, n=day))])
        seen.append((catalog.assert_shows(site).metadata["current-snapshot-id"], written(site, "t", "zipper")))
        assert_same(read(), seen[-1][1])
        if day == 2:
            assert_same(read(at=f"VERSION AS OF {seen[1][0]}"), seen[1][1])
    assert "DELETE" not in {record.method for record in catalog.proxy.records}

    # The table's spec now has the id 3, which a new table must get too.
    catalog.client.drop_table(f"{catalog.namespace}.t_zipper")
    site.call("flush")
    assert [spec["spec-id"] for spec in catalog.assert_shows(site).metadata["partition-specs"]] == [3]
    assert_same(read(), seen[-1][1])


def test_a_change_of_format_and_mode_keeps_the_table_and_an_outage_keeps_its_delete_files(site, catalog):
    def versions():
        table = catalog.client.load_table(f"{catalog.namespace}.t_zipper")
        rows = table.scan("id = 1").to_arrow().to_pylist()
        return sorted((each["zipper_version"], each["v"], each["pt"]) for each in rows)

    site.table(top=catalog.setting)
    site.load(debezium("c", 1, row("a" if key == 1 else uuid.uuid4().hex, key)) for key in range(1, 3000))
    before = catalog.assert_shows(site)
    site.table(top=catalog.setting + 'flush = { format = "parquet"; mode = "merge-on-read"; retain_s = 0; };')
    site.call("flush")
    site.load([update(200)])
    after = catalog.assert_shows(site)
    assert after.metadata["table-uuid"] == before.metadata["table-uuid"] and after.delete_files()
    assert versions() == [(1, "a", "2024-10-04"), (2, "v200", "2024-10-04")]

    catalog.go_down()
    site.load((debezium("u", 300, row("b", key)) for key in range(1, 3000)), code=1)
    assert len(versions()) == 2
    catalog.come_back()
    site.call("flush")
    assert len(versions()) == 3
    assert "DELETE" not in {record.method for record in catalog.proxy.records}


def test_outputs_come_and_go_in_a_nested_namespace(site, catalog):
    catalog.namespace += ".a b"
    for outputs in ["latest", "zipper"], ["latest"], ["changes", "zipper"]:
        site.table(f"outputs = {json.dumps(outputs)};", top=catalog.setting)
        site.load([insert(1)])
        assert catalog.names() == [f"t_{output}" for output in outputs]
        assert sorted(path.name for path in site.out.glob("t/_iceberg/*")) == outputs
        assert all(catalog.assert_shows(site, output).rows() for output in outputs)


def test_a_removed_output_keeps_its_files_until_the_catalog_has_dropped_it(site, catalog):
    site.table('outputs = ["latest", "zipper"];', top=catalog.setting + NO_RETENTION)
    site.load([insert(1)])
    catalog.go_down()
    site.table(top=catalog.setting + NO_RETENTION)
    site.call("flush", code=1)
    assert catalog.assert_whole("t_latest").rows()
    catalog.come_back()
    site.call("flush")
    assert catalog.names() == ["t_zipper"]
    assert not list(site.out.glob("t/*/latest"))


@pytest.mark.parametrize("event", ["rebuild", "copy", "move", "lost metadata", "lost output"])
def test_the_table_keeps_its_identity_after(site, catalog, event):
    topic = Topic()
    topic.insert([1, 2])
    site.tables(table_text(topic), top=catalog.setting)
    site.call("backfill")
    topic.insert([3])
    site.call("backfill")
    before = catalog.assert_shows(site)
    if event == "rebuild":
        site.call("backfill", "--table", "t", "--rebuild")
    elif event in ("copy", "move"):
        (shutil.copytree if event == "copy" else shutil.move)(site.out, site.out.with_name("new"))
        site.out = site.out.with_name("new")
        site.config.write_text(site.config.read_text().replace("var/out", "var/new"))
        site.call("flush")
    else:
        shutil.rmtree(site.out if event == "lost output" else root(site) / "metadata")
        site.call("verify", "--repair")
    after = catalog.assert_shows(site)
    assert catalog.ids() == [1, 2, 3]
    assert after.metadata["table-uuid"] == before.metadata["table-uuid"]
    assert after.snapshots != before.snapshots and local(after.metadata["location"]) == root(site)


def test_flushes_go_on_in_an_outage_and_keep_just_the_files_that_the_catalog_names(site, catalog):
    topic = Topic()
    serve(site, catalog, topic, flush="interval_s = 1; retain_s = 0;")
    topic.send([(0, insert(1))])
    until(lambda: catalog.ids() == [1], "the first commit")
    site.call("flush")
    named = catalog.metadata().paths()

    catalog.go_down()
    for second in range(10, 16):
        topic.send([(0, update(second))])
        until(lambda count=second - 8: len(site.rows()) == count, "a flush")
        assert catalog.assert_whole().paths() == named
    assert "the catalog does not show them yet" in site.call("flush", code=1).stderr
    site.call("flush", code=1)
    assert stored(site) == sorted(named + Table(root(site)).paths())
    assert [table for table, _ in catalog_problems(site)] == [None]

    catalog.come_back()
    until(lambda: len(catalog.ids()) == 7 and not catalog_problems(site), "the catalog to catch up")
    until(lambda: stored(site) == catalog.metadata().paths(), "the pinned file to be deleted")
    until(lambda: len(list(site.out.glob("_manifests/0/*.json"))) == 1, "the old manifests to be deleted")


def test_an_outage_across_restarts(site, catalog):
    site.table(top=catalog.setting + NO_RETENTION)
    site.load([insert(1)])
    catalog.go_down()
    for second in 10, 11:
        site.load([update(second)], code=1)
        assert len(catalog.assert_whole().rows()) == 1
    assert len(catalog_problems(site)) == 1
    assert "cannot reach the catalog" in site.call("wait", "t", "2024-10-01", "--timeout", 0, code=1).stderr

    catalog.come_back()
    assert "does not show commit" in site.call("wait", "t", "2024-10-01", "--timeout", 0, code=1).stderr
    waiting = site.spawn("wait", "t", "2024-10-01")
    service = serve(site, catalog)
    assert waiting.wait(60) == 0
    assert len(catalog.assert_shows(site).rows()) == 3
    site.call("flush")
    site.stop(service)
    assert catalog_problems(site) == []
    assert stored(site) == catalog.metadata().paths()
    assert len(list(root(site).glob("metadata/*"))) == 4  # a version, its list, its manifest and the hint


def test_a_long_outage_leaves_no_snapshot_too_old_for_the_catalog(site, catalog):
    site.table(top=catalog.setting)
    site.load([insert(1)])
    newest = max(root(site).glob("catalog/*.json"))
    metadata = json.loads(newest.read_text())
    metadata["last-updated-ms"] += 600_000
    newest.write_text(json.dumps(metadata))
    newest.with_name(f".{newest.name}.crc").unlink()
    site.load([insert(2)])
    assert catalog.ids() == [1, 2]


@pytest.mark.parametrize("fault", [Fault.LOSE_REPLY, Fault.CUT_REPLY, Fault.REPEAT, Fault.UNAVAILABLE, Fault.HOLD])
def test_a_commit_in_doubt_is_made_once(site, catalog, fault):
    site.table(top=catalog.setting)
    for key in 1, 2:
        catalog.proxy.plan = first(1, fault, is_commit)
        site.load([insert(key)])
    assert catalog.proxy.faults() == [fault, fault]
    assert all(reply.status == 409 for reply in catalog.proxy.deliver())
    assert len(catalog.assert_shows(site).snapshots) == 2


def test_a_commit_that_arrives_late_finds_its_files(site, catalog):
    serve(site, catalog)
    site.load([insert(1)])
    hold = first(1, Fault.HOLD, is_commit)
    catalog.proxy.plan = lambda request: Fault.DROP if catalog.proxy.held else hold(request)
    site.load([update(10)], code=1)
    site.load([update(11)], code=1)
    site.call("flush", code=1)
    assert [reply.status for reply in catalog.proxy.deliver()] == [200]
    assert len(catalog.assert_whole().rows()) == 2
    catalog.come_back()
    site.call("flush")
    assert len(catalog.assert_shows(site).rows()) == 3


def test_kills_and_faults_never_leave_the_catalog_naming_a_missing_file(site, catalog):
    topic = Topic()
    topic.send([(0, insert(1))])
    service = serve(site, catalog, topic, flush="interval_s = 1; retain_s = 0;")
    until(lambda: catalog.ids() == [1], "the first commit")
    faults = at_random(SEED, 0.3)
    for second in range(10, 16):
        # The kill comes just before or just after the catalog applies a commit.
        def kill_at_commit(request, victim=service, fault=(Fault.DROP, Fault.LOSE_REPLY)[second % 2]):
            if not is_commit(request):
                return faults(request)
            victim.kill()
            return fault

        catalog.proxy.plan = kill_at_commit
        topic.send([(0, update(second))])
        service.wait(60)
        catalog.assert_whole()
        catalog.proxy.plan = faults
        service = site.serve()
    until(lambda: len(catalog.ids()) == 7, "the catalog to catch up")
    catalog.assert_shows(site)


def test_a_dropped_table_and_namespace_are_made_again_with_no_flush(site, catalog):
    serve(site, catalog, flush="interval_s = 1;")
    site.load([insert(1)])
    catalog.go_down()
    catalog.client.drop_table(f"{catalog.namespace}.t_zipper")
    catalog.client.drop_namespace(catalog.namespace)
    catalog.come_back()
    until(lambda: catalog.ids() == [1], "the table to be made again")


def test_a_table_of_another_owner_is_left_alone(site, catalog):
    catalog.client.create_namespace(catalog.namespace)
    theirs = catalog.client.create_table(f"{catalog.namespace}.t_latest", Schema(NestedField(1, "id", LongType())))
    site.table('outputs = ["latest", "zipper"];', top=catalog.setting)
    for done in (
        site.call("check", code=1),
        site.load([insert(1)], code=1),
        site.call("wait", "t", "2024-10-01", code=1),
    ):
        assert f"{catalog.namespace}.t_latest in the catalog was not created by zipperd" in done.stderr
    assert [table for table, _ in messages(site, "catalog_conflict")] == ["t"]
    catalog.assert_shows(site)

    site.table(top=catalog.setting)
    site.call("flush")
    assert catalog_problems(site) == []
    assert catalog.load("t_latest").metadata_location == theirs.metadata_location


def test_another_deployments_table_is_left_alone_while_its_files_are_away(site, catalog, tmp_path_factory):
    other = Site(tmp_path_factory.mktemp("other"))
    for each in site, other:
        each.table(top=catalog.setting)
    other.load([insert(1)])
    away = other.out.rename(other.out.with_name("away"))

    for done in site.call("check", code=1), site.load([insert(2)], code=1):
        assert "t_zipper in the catalog has lost its metadata file" in done.stderr
    assert len(messages(site, "catalog_conflict")) == 1
    away.rename(other.out)
    assert catalog.ids() == [1]


@pytest.mark.parametrize("change", ["column", "tag", "rollback", "insert"])
def test_a_table_that_another_writer_changed_is_left_alone_with_its_files(site, catalog, spark, change):
    site.table(top=catalog.setting)
    site.load([insert(1)])
    site.load([update(9)])
    table = catalog.load()
    oldest = table.metadata.snapshots[0].snapshot_id
    if change == "column":
        table.update_schema().add_column("more", StringType()).commit()
    elif change == "tag":
        table.manage_snapshots().create_tag(oldest, "kept").commit()
    elif change == "rollback":
        table.manage_snapshots().set_current_snapshot(oldest).commit()
    else:
        name = f"lake.{catalog.namespace}.t_zipper"
        session_of(spark, catalog).sql(f"INSERT INTO {name} SELECT * FROM {name}")
    theirs = catalog.load().metadata_location

    site.table(top=catalog.setting + NO_RETENTION)
    for second in 10, 11:
        assert "was changed by another writer" in site.load([update(second)], code=1).stderr
    assert len(messages(site, "catalog_conflict")) == 1
    found = catalog.metadata()
    assert catalog.load().metadata_location == theirs
    ours = [snapshot for snapshot in found.snapshots if "zipperd.commit" in snapshot["summary"]]
    assert [len(found.rows(snapshot)) for snapshot in ours] == [1, 2]

    catalog.client.drop_table(f"{catalog.namespace}.t_zipper")
    site.call("flush")
    assert catalog_problems(site) == []
    assert stored(site) == catalog.assert_shows(site).paths()


def test_a_write_between_the_load_and_the_commit_is_not_overwritten(site, catalog):
    site.table(top=catalog.setting)
    site.load([insert(1)])

    def write_first(request):
        if is_commit(request):
            catalog.load().update_schema().add_column("more", StringType()).commit()

    catalog.proxy.plan = write_first
    assert "was changed by another writer" in site.load([insert(2)], code=1).stderr
    assert catalog.ids() == [1]


def test_the_catalogs_own_metadata_stays_small(site, catalog):
    serve(site, catalog, flush="interval_s = 3600;")
    for second in range(110):
        site.load([update(second)])
    assert len(catalog.assert_shows(site).snapshots) == 100
    files = list(root(site).glob("catalog/*.json"))
    assert len(files) == 11 and max(path.stat().st_size for path in files) < 100_000


def test_a_cluster_follows_the_catalog(site, catalog):
    topic, cluster = Topic(), Cluster(site, size=2)
    site.tables(table_text(topic), top=catalog.setting, flush="interval_s = 1; retain_s = 0;")
    cluster.configure(shards=3)
    node = cluster.nodes[0]

    def send(second):
        topic.send((key, debezium("u", second, row(f"v{second}", key))) for key in range(12))
        until(lambda: len(site.rows()) == 12 * second, "the shards to flush")

    try:
        cluster.start()
        for second in 1, 2, 3:
            send(second)
        node.call("flush")
        assert len(catalog.ids()) == 36

        catalog.go_down()
        send(4)
        cluster.nodes[1].kill()
        send(5)
        assert len(catalog.assert_whole().rows()) == 36
        until(lambda: messages(node, "catalog_failing"), "the problem")

        catalog.come_back()
        until(lambda: len(catalog.ids()) == 60 and not catalog_problems(node), "the catalog to catch up")
        until(lambda: stored(site) == catalog.metadata().paths(), "the pinned files to be deleted")

        cluster.leave()
        catalog.go_down()
        cluster.configure(shards=2)
        node.call("reshard")
        cluster.start(node)
        send(6)
        assert len(catalog.assert_whole().rows()) == 60
        catalog.come_back()
        node.call("flush")
        assert len(catalog.assert_shows(site).rows()) == 72
        until(lambda: stored(site) == catalog.metadata().paths(), "the old shards' files to be deleted")
    finally:
        cluster.stop_all()


def test_erase_expires_the_catalogs_snapshots_and_waits_for_it(site, catalog):
    gone = 1_000_000_007
    site.table(top=catalog.setting)
    for second in (1, 2):
        site.load([debezium("u", second, row(f"secret {second}", gone)), insert(second)])
    assert len(catalog.metadata().snapshots) == 2
    catalog.go_down()
    assert "not finished" in site.call("erase", "t", gone, code=1).stderr
    assert messages(site, "erasure_unfinished")
    catalog.assert_whole()
    catalog.come_back()
    site.call("erase", "t", gone)
    assert len(catalog.assert_shows(site).snapshots) == 1 and catalog.ids() == [1, 2]
    assert holders(["secret 1", "secret 2", *long_forms(gone)], site.folder / "var") == []
