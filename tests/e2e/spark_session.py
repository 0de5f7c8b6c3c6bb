"""A local Spark that reads Avro and Iceberg, and listens on loopback only."""

import sys
from contextlib import contextmanager

import pytest
from pyspark.sql import SparkSession

from server_process import LOOPBACK, dependency


@contextmanager
def spark_session(warehouse):
    [avro_jar] = dependency("jars/spark-avro").glob("spark-avro_*.jar")
    iceberg_jars = dependency("jars/iceberg-spark") / "*"
    settings = {
        "spark.driver.extraClassPath": f"{avro_jar}:{iceberg_jars}",
        "spark.driver.memory": "768m",
        "spark.sql.shuffle.partitions": "2",
        "spark.sql.warehouse.dir": str(warehouse),
        "spark.ui.enabled": "false",
        "spark.ui.showConsoleProgress": "false",
    }
    with pytest.MonkeyPatch.context() as patch:
        patch.setenv("SPARK_LOCAL_IP", LOOPBACK)
        patch.setenv("PYSPARK_PYTHON", sys.executable)
        with SparkSession.builder.master("local[2]").config(map=settings).getOrCreate() as session:
            yield session
