"""A site whose catalog is a database in Hive Metastore, and independent clients that look at that database."""

import multiprocessing
import os
import sys
import uuid
from concurrent.futures import ProcessPoolExecutor
from contextlib import contextmanager

from hive_metastore import ThriftHiveMetastore
from hive_metastore.ttypes import ShowLocksRequest
from pyspark.sql import SparkSession
from thrift.protocol.TBinaryProtocol import TBinaryProtocol
from thrift.transport.TSocket import TSocket
from thrift.transport.TTransport import TBufferedTransport

from every_type import plain
from harness import ID_AND_V
from server_process import LOOPBACK, dependency


class Warehouse:
    """zipperd reaches the metastore through the proxy. `client` is the one that Hive generates, and goes directly."""

    def __init__(self, site, proxy):
        self.site, self.proxy, self.database = site, proxy, f"dw_{uuid.uuid4().hex[:8]}"
        self.transport = TBufferedTransport(TSocket(LOOPBACK, proxy.target_port))
        self.transport.open()
        self.client = ThriftHiveMetastore.Client(TBinaryProtocol(self.transport))
        self.catalog = (
            f'catalog = {{ type = "hive"; uri = "thrift://{LOOPBACK}:{proxy.port}"; '
            f'namespace = "{self.database.upper()}"; }};'
        )

    def configure(self, flush, settings="", columns=ID_AND_V):
        self.site.table(settings, columns, top=f"{self.catalog} flush = {{ {flush} }};")

    def table(self, name="t_zipper"):
        return self.client.get_table(self.database, name)

    def partitions(self, name="t_zipper"):
        return sorted(self.client.get_partition_names(self.database, name, -1))

    def locks(self):
        return self.client.show_locks(ShowLocksRequest(dbname=self.database)).locks


def _start_spark(port, folder):
    [avro_jar] = dependency("jars/spark-avro").glob("spark-avro_*.jar")
    [iceberg_jar] = dependency("jars/iceberg-spark").glob("iceberg-spark-runtime-*.jar")
    os.chdir(folder)
    os.environ.update(SPARK_LOCAL_IP=LOOPBACK, PYSPARK_PYTHON=sys.executable)
    settings = {
        "spark.driver.extraClassPath": f"{avro_jar}:{iceberg_jar}",
        "spark.driver.extraJavaOptions": "-XX:+UseSerialGC -XX:TieredStopAtLevel=1",
        "spark.driver.memory": "768m",
        "spark.hadoop.hive.metastore.uris": f"thrift://{LOOPBACK}:{port}",
        "spark.sql.catalog.iceberg": "org.apache.iceberg.spark.SparkCatalog",
        "spark.sql.catalog.iceberg.type": "hive",
        "spark.sql.catalog.iceberg.uri": f"thrift://{LOOPBACK}:{port}",
        "spark.sql.catalog.iceberg.cache-enabled": "false",
        "spark.ui.enabled": "false",
        "spark.ui.showConsoleProgress": "false",
    }
    SparkSession.builder.master("local[2]").config(map=settings).enableHiveSupport().getOrCreate()


def _query(statement):
    rows = SparkSession.active().sql(statement).collect()
    return [{name.lower(): plain(value) for name, value in row.asDict().items()} for row in rows]


@contextmanager
def spark_on_hive(port, folder):
    """Yields a function that runs a statement. A process can have only one Spark, so this one gets its own."""
    with ProcessPoolExecutor(1, multiprocessing.get_context("spawn"), _start_spark, (port, folder)) as process:
        yield lambda statement: process.submit(_query, statement).result()
