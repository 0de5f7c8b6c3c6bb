"""Three nodes, three brokers, MinIO and a REST catalog under a seeded schedule of faults, in the manner of Jepsen."""

import json
import os
import time
import urllib.error
import urllib.request
from concurrent.futures import ThreadPoolExecutor
from contextlib import ExitStack, closing

import pytest

import lake_readers
import network
from checker import Checker, count_applied, table_name
from harness import SEED, Topic, until
from iceberg import Metadata
from iceberg_rest import iceberg_rest_server
from kafka_broker import replicated_brokers
from minio_server import minio_server
from nemesis import SKEW_S, Machine, Nemesis
from nodes import S3Cluster
from s3_site import s3_site
from source import CHANGES_PER_SECOND, LISTED, Source
from spark_session import spark_session

DURATION_S = 60 * float(os.environ.get("ZIPPERD_CHAOS_MINUTES", "60"))
SHARDS, NAMESPACE = 4, "dw"


class DirectCluster(S3Cluster):
    def places(self, backup_s):
        return super().places(backup_s).replace(self.site.proxy.url, self.site.store.url)


@pytest.fixture
def stack():
    with ExitStack() as made:
        yield made


def config_text(lake, listed, database):
    return f"""
timezone = "Asia/Shanghai";
kafka = {{ brokers = "{listed.brokers}"; }};
catalog = {{ type = "rest"; uri = "{lake.catalog}"; namespace = "{NAMESPACE}"; }};
flush = {{ interval_s = 2; retain_s = 90; format = "parquet"; }};
databases = ({{ topics = ["{database.name}"]; complete_after_s = 0; }});
tables = ({{ name = "{LISTED}"; topics = ["{listed.name}"]; evolve = true; complete_after_s = 0; partition = "none";
             open_end = "9999-12-31 00:00:00"; flush = {{ mode = "merge-on-read"; }}; }});
"""


def catalog_metadata(lake, table):
    try:
        with urllib.request.urlopen(f"{lake.catalog}/v1/namespaces/{NAMESPACE}/tables/{table}_zipper") as reply:
            return json.load(reply)["metadata"]
    except urllib.error.HTTPError as error:
        assert error.code == 404, error.read()
        return None


def missing_changes(table, rows):
    applied = count_applied(table, rows)
    return [(key, change) for key, changes in table.changes.items() for change in changes[applied[key] :]]


def test_every_snapshot_is_true_whatever_breaks(tmp_path, stack):
    network.give_servers_their_addresses()
    brokers = stack.enter_context(replicated_brokers(network.KAFKA))
    site = stack.enter_context(s3_site(tmp_path, stack.enter_context(minio_server(network.STORAGE))))
    lake = lake_readers.Lake("", site.store.url, site.bucket)
    lake.catalog = stack.enter_context(iceberg_rest_server(lake.s3_properties(), network.STORAGE))
    until(lambda: all(broker.is_ready() for broker in brokers), "the brokers", within_s=180)
    listed, database = (Topic(3, at=",".join(broker.address for broker in brokers)) for _ in range(2))
    for topic in listed, database:
        topic.connect({"enable.idempotence": True})

    site.config.write_text(config_text(lake, listed, database))
    cluster = DirectCluster(site, 4)
    stack.callback(cluster.stop_all)
    cluster.configure(SHARDS, backup_s=20, session_s=4)
    *nodes, operator = cluster.nodes
    machines = [
        Machine(node, stack.enter_context(closing(network.Namespace(number)))) for number, node in enumerate(nodes, 1)
    ]
    for node in nodes:
        node.start()
    until(lambda: site.keys("_cluster/") and len(cluster.status(operator)["cluster"]["nodes"]) == 3, "the nodes", 120)

    source = Source(listed, database, SEED, DURATION_S * CHANGES_PER_SECOND)
    checker = Checker(cluster, source, lambda table: catalog_metadata(lake, table))
    nemesis, threads = Nemesis(machines, brokers, SEED), stack.enter_context(ThreadPoolExecutor())
    sending, checking = threads.submit(source.run), threads.submit(checker.run)
    stack.callback(source.stopping.set)
    stack.callback(checker.stopping.set)
    nemesis.run(DURATION_S, check=lambda: [each.result() for each in (sending, checking) if each.done()])
    under_faults = checker.figures["snapshots that had offsets and a watermark"]
    source.stopping.set()
    sending.result()

    def catalog_has_all():
        versions = {name: catalog_metadata(lake, table_name(name)) for name in source.tables}
        return all(
            version and not missing_changes(source.tables[name], Metadata(version, checker.read).rows())
            for name, version in versions.items()
        )

    until(catalog_has_all, "the catalog to show every change", within_s=240, every_s=2)
    operator.call("verify")
    cluster.leave()
    checker.stopping.set()
    checking.result()
    checker.check_what_is_new()
    checker.assert_missed_nothing()
    assert under_faults > len(source.tables)

    spark = stack.enter_context(spark_session(tmp_path / "spark"))
    # DuckDB ignores a snapshot whose time has not come, and the committer's clock may have been ahead.
    snapshots = (each for name in source.tables for each in catalog_metadata(lake, table_name(name))["snapshots"])
    newest = max(snapshot["timestamp-ms"] for snapshot in snapshots)
    until(lambda: time.time() * 1000 > newest, "the time of the last snapshot", within_s=2 * SKEW_S)
    for reader in lake_readers.duckdb_reader(lake), lake_readers.spark_reader(lake, spark):
        with reader as read:
            for name, table in source.tables.items():
                assert missing_changes(table, read(f"{NAMESPACE}.{table_name(name)}_zipper", "true")) == [], name
    figures = {"seed": SEED, "changes": source.sent, "alterations": source.alterations}
    print(*(f"{name}: {count:,}" for name, count in (figures | nemesis.figures | checker.figures).items()), sep="\n")
