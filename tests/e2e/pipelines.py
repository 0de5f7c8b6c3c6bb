"""A topic that a real producer fills from `trade.stock`, and a zipperd service that reads it."""

import json
import uuid
from collections import defaultdict
from contextlib import contextmanager
from dataclasses import dataclass
from itertools import zip_longest

from confluent_kafka import OFFSET_BEGINNING, Consumer, TopicPartition

from harness import OPEN, Site, Topic, as_lines, seconds, table_text, until
from kafka_connect import kafka_connect
from write_load import TABLE, insert_rows

COLUMNS = '{ name = "id"; type = "long"; }, { name = "state"; type = "string"; }, { name = "quantity"; type = "int"; }'
WAIT_S = 180

# These are inserted last. They are enough to reach every partition, so whoever has seen them has seen everything.
FINAL_KEYS = range(900_000, 900_064)


@dataclass
class Change:
    """One row of a message, in the same form for every producer."""

    key: int
    old_key: int  # differs from the key only where Canal or Maxwell sends a change of key
    time_s: float
    partition: int
    message: dict


def _changes_in(message, partition):
    if "op" in message:
        time_s, images = message["source"]["ts_ms"] / 1000, [(message["after"] or message["before"], {})]
    elif "es" in message:
        time_s, images = message["es"] / 1000, zip_longest(message["data"] or [], message["old"] or [], fillvalue={})
    else:
        time_s, images = message["ts"], [(message["data"], message.get("old", {}))]
    return [Change(int(row["id"]), int((row | old)["id"]), time_s, partition, message) for row, old in images]


class Pipeline:
    """Its folder keeps the logs, each partition's messages and the database's rows, for looking into a failure."""

    def __init__(self, folder, partitions):
        folder.mkdir()
        self.folder, self.site = folder, Site(folder)
        self.prefix = f"{folder.name}_{uuid.uuid4().hex[:8]}"
        self.topic = Topic(partitions, name=f"{self.prefix}.{TABLE}")
        self.messages = defaultdict(list)  # by partition, without tombstones
        self.changes = []
        self.database_rows = None
        self.consumer = Consumer({"bootstrap.servers": self.topic.brokers, "group.id": self.prefix})
        self.consumer.assign(
            [TopicPartition(self.topic.name, number, OFFSET_BEGINNING) for number in range(self.topic.partitions)]
        )

    def debezium(self, database, settings):
        connector = database.debezium_settings(self.prefix, self.folder) | {
            "name": self.prefix,
            "topic.prefix": self.prefix,
            "table.include.list": TABLE,
            "value.converter": "org.apache.kafka.connect.json.JsonConverter",
            "value.converter.schemas.enable": False,
        }
        return kafka_connect(self.topic.brokers, [connector | settings], self.folder)

    def receive_changes(self):
        """Reads on in the topic, and returns all the changes so far."""
        for received in self.consumer.consume(100_000, timeout=0.2):
            assert received.error() is None, received.error()
            if received.value():
                message = json.loads(received.value())
                self.messages[received.partition()].append(message)
                self.changes += _changes_in(message, received.partition())
        return self.changes

    def consecutive_changes(self):
        """Each change with the next one of its key, in the order sent."""
        previous = {}
        for change in self.changes:
            if change.key in previous:
                yield previous[change.key], change
            previous[change.key] = change

    def wait_for_keys(self, keys):
        def has_keys():
            return {change.key for change in self.receive_changes()} >= set(keys)

        until(has_keys, f"the producer to send the keys up to {keys[-1]}; see {self.folder}", WAIT_S, every_s=0.5)

    def current_rows(self):
        rows = (row for row in self.site.rows() if seconds(row["zipper_end_time"]) == OPEN)
        return sorted((row["id"], row["state"], row["quantity"]) for row in rows)

    def finish(self, database_rows):
        self.database_rows = database_rows
        self.wait_for_keys(FINAL_KEYS)
        (self.folder / "database.jsonl").write_text(as_lines(database_rows))
        for partition in range(self.topic.partitions):
            (self.folder / f"partition-{partition}.jsonl").write_text(as_lines(self.messages[partition]))
            keys = [change.key for change in self.changes if change.partition == partition]
            assert keys[-1] in FINAL_KEYS, f"partition {partition} does not end with one of the last rows"
        until(lambda: set(self.site.ids()) >= set(FINAL_KEYS), "zipperd to publish the last rows", WAIT_S, every_s=0.5)


@contextmanager
def pipeline(folder, partitions=4, name="t", settings=""):
    """Yields a Pipeline whose service runs. Its results can still be read afterwards."""
    made = Pipeline(folder, partitions)
    try:
        made.site.name = name
        made.site.tables(table_text(made.topic, name=name, settings=settings, columns=COLUMNS), flush="interval_s = 2;")
        service = made.site.serve()
        yield made
        made.site.stop(service)
    finally:
        made.site.stop_all()
        made.consumer.close()


def drain(database, pipelines):
    """Returns once each service has published all of the database's changes."""
    insert_rows(database, FINAL_KEYS)
    rows = database.select(f"SELECT id, state, quantity FROM {TABLE} ORDER BY id")
    for each in pipelines:
        each.finish(rows)
