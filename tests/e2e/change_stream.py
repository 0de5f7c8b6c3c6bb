"""Streams a database's orders into Kafka through Debezium, once with schemas and once without."""

import uuid
from contextlib import closing, contextmanager

from confluent_kafka import Consumer, TopicPartition
from confluent_kafka.admin import AdminClient, NewTopic

from harness import until
from kafka_connect import JSON_CONVERTER, kafka_connect

# Each names a connector, its topics and the zipper table built from them.
STYLES = ["with_schemas", "without_schemas"]
PARTITIONS = 4


class ChangeStream:
    def __init__(self, brokers, database):
        self.brokers, self.database = brokers, database
        self.name = f"{database.name}_{uuid.uuid4().hex[:8]}"

    def topic_prefix(self, style):
        """Besides rows, its topics carry transaction markers and MariaDB's DDL."""
        return f"{self.name}_{style}"

    @contextmanager
    def running(self, folder):
        admin = AdminClient({"bootstrap.servers": self.brokers})
        topics = [NewTopic(self._row_topic(style), PARTITIONS, 1) for style in STYLES]
        for creation in admin.create_topics(topics).values():
            creation.result(30)
        with kafka_connect(self.brokers, [self._connector(style, folder) for style in STYLES], folder):
            yield

    def wait_for(self, book):
        """Returns once Kafka has every change made so far."""
        expected = self._messages_of(book)
        with closing(Consumer({"bootstrap.servers": self.brokers, "group.id": self.name + "_counter"})) as consumer:

            def messages(style):
                partitions = (TopicPartition(self._row_topic(style), number) for number in range(PARTITIONS))
                return sum(consumer.get_watermark_offsets(partition, timeout=30)[1] for partition in partitions)

            until(lambda: min(map(messages, STYLES)) >= expected, f"Debezium to send {expected} messages", 120)

    def is_stored(self, book, status):
        """Whether zipperd's status says that it has read every change made so far."""
        partitions = status["kafka"]["partitions"]
        return all(
            sum(max(each["offset"], 0) for each in partitions if each["topic"] == self._row_topic(style))
            >= self._messages_of(book)
            for style in STYLES
        )

    def _messages_of(self, book):
        tombstones = book.hard_deletes
        return book.row_changes + tombstones

    def _row_topic(self, style):
        return f"{self.topic_prefix(style)}.trade.orders"

    def _connector(self, style, folder):
        name = self.topic_prefix(style)
        return self.database.debezium_settings(name, folder) | {
            "name": name,
            "topic.prefix": name,
            "table.include.list": "trade.orders",
            "provide.transaction.metadata": True,
            "value.converter": JSON_CONVERTER,
            "value.converter.schemas.enable": style == "with_schemas",
        }
