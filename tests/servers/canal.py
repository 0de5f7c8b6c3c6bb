"""Canal, sending flat messages from a MySQL or MariaDB on loopback to Kafka."""

from collections.abc import Iterator
from contextlib import contextmanager
from pathlib import Path

from harness import Topic
from jvm import java, write_properties
from server_process import LOOPBACK, running

MAIN = Path(__file__).with_name("CanalToKafka.java")


@contextmanager
def canal(port: int, replica_id: int, table: str, topic: Topic, folder: Path) -> Iterator[None]:
    """Sends the table's changes from now on, partitioned by primary key. canal.log stays in the folder."""
    settings = {
        "host": LOOPBACK,
        "port": port,
        "canal.instance.mysql.slaveId": replica_id,
        "canal.instance.filter.regex": table,
        "canal.mq.flatMessage": "true",
        "canal.mq.topic": topic.name,
        "canal.mq.partitionsNum": topic.partitions,
        "canal.mq.partitionHash": f"{table}:$pk$",
        "kafka.bootstrap.servers": topic.brokers,
        "kafka.max.in.flight.requests.per.connection": 1,
    }
    command = java("canal", str(MAIN), write_properties(folder / "canal.properties", settings))
    log = folder / "canal.log"
    with running("Canal", command, log, lambda: b"find start position successfully" in log.read_bytes()):
        yield
