"""Maxwell's daemon, sending from a MariaDB on loopback to Kafka."""

from collections.abc import Iterator
from contextlib import contextmanager
from pathlib import Path

from harness import Topic
from jvm import java, write_properties
from server_process import LOOPBACK, dependency, running


@contextmanager
def maxwell(port: int, replica_id: int, table: str, topic: Topic, folder: Path, positions: bool) -> Iterator[None]:
    """Sends the table's changes from now on, partitioned by primary key. maxwell.log stays in the folder."""
    settings = {
        "host": LOOPBACK,
        "port": port,
        "user": "root",
        "password": "",
        "replica_server_id": replica_id,
        "schema_database": f"maxwell_{replica_id}",
        "filter": f"exclude: *.*, include: {table}",
        "output_binlog_position": positions,
        "producer": "kafka",
        "producer_partition_by": "primary_key",
        "kafka_topic": topic.name,
        "kafka.bootstrap.servers": topic.brokers,
    }
    config = write_properties(folder / "maxwell.properties", settings)
    runtime = dependency("java-11/lib/jvm/bin/java")
    command = java("maxwell", "com.zendesk.maxwell.Maxwell", "--config", config, runtime=runtime)
    log = folder / "maxwell.log"
    with running("Maxwell", command, log, lambda: b"Binlog connected" in log.read_bytes()):
        yield
