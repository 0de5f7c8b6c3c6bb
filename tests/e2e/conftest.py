import os
import sys

import pytest
from pyspark.sql import SparkSession

import lake_readers
from iceberg_rest import iceberg_rest_server
from minio_server import minio_server
from s3_server import CREDENTIALS
from server_process import LOOPBACK, dependency


@pytest.fixture(scope="session")
def brokers():
    assert "KAFKA_BROKERS" in os.environ, "run these tests with ./dev e2e, which starts Kafka"
    return os.environ["KAFKA_BROKERS"]


@pytest.fixture(scope="module")
def lake():
    """A new bucket on MinIO, and a REST catalog for its tables."""
    with pytest.MonkeyPatch.context() as patch, minio_server() as s3:
        environment = CREDENTIALS | {"AWS_EC2_METADATA_DISABLED": "true", "POLARS_ICEBERG_PLANNER": "pyiceberg"}
        for name, value in environment.items():
            patch.setenv(name, value)
        made = lake_readers.Lake("", s3.url, s3.new_bucket())
        with iceberg_rest_server(made.s3_properties()) as made.catalog:
            yield made


@pytest.fixture(scope="session")
def spark(tmp_path_factory):
    """A local Spark that reads Avro and Iceberg, and listens on loopback only."""
    [avro_jar] = dependency("jars/spark-avro").glob("spark-avro_*.jar")
    iceberg_jars = dependency("jars/iceberg-spark") / "*"
    settings = {
        "spark.driver.extraClassPath": f"{avro_jar}:{iceberg_jars}",
        "spark.driver.memory": "768m",
        "spark.sql.shuffle.partitions": "2",
        "spark.sql.warehouse.dir": str(tmp_path_factory.mktemp("warehouse")),
        "spark.ui.enabled": "false",
        "spark.ui.showConsoleProgress": "false",
    }
    with pytest.MonkeyPatch.context() as patch:
        patch.setenv("SPARK_LOCAL_IP", LOOPBACK)
        patch.setenv("PYSPARK_PYTHON", sys.executable)
        with SparkSession.builder.master("local[2]").config(map=settings).getOrCreate() as session:
            yield session
