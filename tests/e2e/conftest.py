import os

import pytest

import lake_readers
from iceberg_rest import iceberg_rest_server
from minio_server import minio_server
from s3_server import CREDENTIALS
from spark_session import spark_session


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
    with spark_session(tmp_path_factory.mktemp("warehouse")) as session:
        yield session
