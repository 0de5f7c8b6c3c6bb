"""A Kafka topic of the shop's events, keyed as Debezium keys them."""

import json
import re
import uuid
from collections.abc import Callable, Iterable, Iterator
from contextlib import closing, contextmanager

from confluent_kafka import Consumer, KafkaError, Message, Producer, TopicPartition
from confluent_kafka.admin import AdminClient
from confluent_kafka.cimpl import NewTopic

from server_process import ServerError

PATIENCE_S = 120
PRIMARY_KEY = re.compile(rb'"id":\d+')


class Topic:
    def __init__(self, brokers: str, name: str, partitions: int) -> None:
        self.brokers, self.name, self.partitions = brokers, name, partitions
        self.sent = 0
        self._faults: list[KafkaError] = []
        self._producer = Producer(
            {
                "bootstrap.servers": brokers,
                "compression.type": "lz4",
                "max.in.flight": 1,  # keeps the order through a retry
                "queue.buffering.max.kbytes": 128 << 10,
                "delivery.report.only.error": True,
                "on_delivery": self._note_fault,
            }
        )

    def send(self, events: Iterable[bytes], encode: Callable[[bytes], bytes] = bytes.rstrip) -> None:
        """Returns when the broker has them all."""
        for event in events:
            [key, *_] = PRIMARY_KEY.findall(event, endpos=40)
            value = encode(event)
            while not self._queue(b"{%b}" % key, value):
                self._producer.poll(0.01)
            self.sent += 1
        if self._producer.flush(PATIENCE_S) > 0 or self._faults:
            raise ServerError(f"cannot send to {self.name}: {self._faults[0] if self._faults else 'no answer'}")

    def close(self) -> None:
        self._producer.close()

    def _queue(self, key: bytes, value: bytes) -> bool:
        try:
            self._producer.produce(self.name, value, key)
        except BufferError:
            return False
        return True

    def _note_fault(self, fault: KafkaError | None, _: Message) -> None:
        if fault:
            self._faults.append(fault)


@contextmanager
def new_topic(brokers: str, partitions: int) -> Iterator[Topic]:
    admin, name = AdminClient({"bootstrap.servers": brokers}), f"bench-{uuid.uuid4().hex}"
    admin.create_topics([NewTopic(name, partitions, 1)])[name].result(PATIENCE_S)
    try:
        with closing(Topic(brokers, name, partitions)) as topic:
            yield topic
    finally:
        delete_topic(brokers, name)


def delete_topic(brokers: str, name: str) -> None:
    admin = AdminClient({"bootstrap.servers": brokers})
    admin.delete_topics([name])[name].result(PATIENCE_S)


def bytes_in(brokers: str, name: str) -> float:
    """As the broker keeps it, found by fetching it all. What was trimmed counts as much as the rest."""
    reports: list[str] = []
    settings = {"bootstrap.servers": brokers, "group.id": name, "statistics.interval.ms": 100}
    with closing(Consumer({**settings, "stats_cb": reports.append, "enable.auto.commit": False})) as consumer:
        numbers = consumer.list_topics(name, PATIENCE_S).topics[name].partitions
        ranges = {n: consumer.get_watermark_offsets(TopicPartition(name, n), PATIENCE_S) for n in numbers}
        consumer.assign([TopicPartition(name, n, start) for n, (start, _) in ranges.items()])
        left = kept = sum(end - start for start, end in ranges.values())
        while left > 0:
            left -= len(consumer.consume(min(left, 1000), 1))
        while (fetched := json.loads(reports[-1]) if reports else {}).get("rxmsgs", 0) < kept:
            consumer.poll(0.1)
    return float(fetched["rx_bytes"] * sum(end for _, end in ranges.values()) / kept)
