"""A made-up database of many equal tables, and a zipperd that discovers them."""

import io
import uuid
from collections.abc import Iterator
from contextlib import closing, contextmanager
from pathlib import Path

import fastavro
from confluent_kafka.admin import AdminClient
from confluent_kafka.cimpl import NewTopic

from data_files import file_rows

from .check import files_under, require_equal
from .installation import Installation
from .topic import PATIENCE_S, Topic

FIRST_MS = 1727971200000
EVENT = (
    b'{"after":{"id":%d,"number":"N%012d","customer":%d,"status":%d,"quantity":%d,"price":%d.25,"paid":true,'
    b'"city":"city-%d","note":"Leave it at the door, and ring twice","revision":%d},"before":null,'
    b'"source":{"version":"2.7.3.Final","connector":"mysql","name":"shop","ts_ms":%d,"snapshot":"false","db":"trade",'
    b'"sequence":null,"table":"t%04d","server_id":1,"gtid":null,"file":"mysql-bin.000001","pos":%d,"row":0,'
    b'"thread":7,"query":null},"op":"%b","ts_ms":%d,"transaction":null}'
)
VERSIONS_A_KEY = 4


def event(number: int, table: int, key: int, is_insert: bool) -> bytes:
    """The event at this place in the binlog. Each makes a version."""
    logged = FIRST_MS + 10 * number
    row = key, key, key * 7919 % 100_003, number % 7, key % 9, key % 500, key % 300, number
    return EVENT % (*row, logged, table, 1000 + 500 * number, b"c" if is_insert else b"u", logged + 5)


def binlog(events: int, tables: int) -> Iterator[bytes]:
    """The keys are dealt out to the tables in turn."""
    keys = events // VERSIONS_A_KEY
    return (event(number, number % keys % tables, number % keys, number < keys) for number in range(events))


class Database(Installation):
    """Its config names no table, and reads the topics whose names begin with `prefix`."""

    def __init__(self, folder: Path, brokers: str, prefix: str, flush: str = "") -> None:
        super().__init__(folder)
        self.output = folder / "var" / "out"
        self.config.write_text(
            f'state_dir = "var/state";\noutput_dir = "var/out";\nflush = {{ {flush} }};\n'
            f'kafka = {{ brokers = "{brokers}"; group = "bench-{uuid.uuid4().hex}"; }};\n'
            f'http = {{ listen = "{self.address}"; }};\n'
            f'databases = ({{ topics = ["^{prefix}"]; source = "trade.*"; }});\n'
        )

    def revisions(self, table: int) -> list[int]:
        """The place in the binlog of each of a table's versions."""
        files = files_under(self.output / f"trade_t{table:04}" / "zipper")
        return sorted(row["revision"] for path in files for row in file_rows(path.read_bytes()))

    def count_versions(self) -> int:
        """In all tables. It reads only the headers of the blocks, since decoding would take longer than the run."""
        files = (io.BytesIO(path.read_bytes()) for path in self.output.glob("trade_t*/zipper/**/*.avro"))
        return sum(block.num_records for file in files for block in fastavro.block_reader(file))

    def check_tables(self, count: int) -> None:
        require_equal("the number of tables", len(list(self.output.glob("trade_t*/zipper"))), count)


@contextmanager
def topic_for_each(brokers: str, tables: int) -> Iterator[tuple[str, Topic]]:
    """Gives the prefix of their names, which the table's number follows, and a producer whose name can be set."""
    admin, prefix = AdminClient({"bootstrap.servers": brokers}), f"bench-{uuid.uuid4().hex}-t"
    names = [f"{prefix}{table:04}" for table in range(tables)]
    try:
        for created in admin.create_topics([NewTopic(name, 1, 1) for name in names]).values():
            created.result(PATIENCE_S)
        with closing(Topic(brokers, names[0], 1)) as producer:
            yield prefix, producer
    finally:
        for deleted in admin.delete_topics(names).values():
            deleted.result(PATIENCE_S)
