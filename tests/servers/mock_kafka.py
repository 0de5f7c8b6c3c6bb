"""librdkafka's mock cluster, on loopback. It has the faults that one real broker cannot have: a coordinator that is
down while the leaders are up, and a partition with no leader."""

import ctypes
from collections.abc import Iterator
from contextlib import contextmanager
from typing import Any

from confluent_kafka import Producer

from harness import Topic

NO_LEADER = -1
FETCH, OFFSET_COMMIT, FIND_COORDINATOR = 1, 8, 10
TOPIC_AUTHORIZATION_FAILED, GROUP_AUTHORIZATION_FAILED = 29, 30

library = ctypes.CDLL("librdkafka.so.1")
library.rd_kafka_conf_new.restype = library.rd_kafka_new.restype = ctypes.c_void_p
library.rd_kafka_mock_cluster_new.restype = ctypes.c_void_p
library.rd_kafka_mock_cluster_bootstraps.restype = ctypes.c_char_p
library.rd_kafka_mock_push_request_errors_array.restype = library.rd_kafka_mock_clear_request_errors.restype = None


class MockCluster:
    """Brokers 1 and 2. Clients start from broker 1, which also leads each partition until it is told otherwise."""

    def __init__(self, handle: ctypes.c_void_p) -> None:
        self._handle = handle
        self.address: str = library.rd_kafka_mock_cluster_bootstraps(handle).decode().split(",")[0]

    def _call(self, function: str, *arguments: Any) -> None:
        code = getattr(library, f"rd_kafka_mock_{function}")(self._handle, *arguments)
        assert not code, f"rd_kafka_mock_{function} failed with {code}"

    def create_topic(self, name: str, partitions: int) -> None:
        self._call("topic_create", name.encode(), partitions, 1)
        for partition in range(partitions):
            self.set_leader(name, partition, 1)

    def set_leader(self, topic: str, partition: int, broker: int) -> None:
        self._call("partition_set_leader", topic.encode(), partition, broker)

    def set_coordinator(self, group: str, broker: int) -> None:
        self._call("coordinator_set", b"group", group.encode(), broker)

    def stop_broker(self, broker: int) -> None:
        self._call("broker_set_down", broker)

    def start_broker(self, broker: int) -> None:
        self._call("broker_set_up", broker)

    def refuse(self, request: int, error: int) -> None:
        """Answers requests of this kind with the error, until `allow`."""
        count = 100_000
        errors = (ctypes.c_int * count)(*[error] * count)
        self._call("push_request_errors_array", request, ctypes.c_size_t(count), errors)

    def allow(self, request: int) -> None:
        self._call("clear_request_errors", request)


class MockTopic(Topic):
    """The mock takes no admin requests, so only sending works."""

    def __init__(self, cluster: MockCluster, name: str, partitions: int = 1) -> None:
        self.name, self.brokers, self.partitions = name, cluster.address, partitions
        cluster.create_topic(name, partitions)
        self.producer = Producer({"bootstrap.servers": cluster.address, "log_level": 0})


@contextmanager
def mock_cluster() -> Iterator[MockCluster]:
    settings = ctypes.c_void_p(library.rd_kafka_conf_new())
    library.rd_kafka_conf_set(settings, b"log_level", b"0", None, ctypes.c_size_t(0))
    client = ctypes.c_void_p(library.rd_kafka_new(0, settings, None, ctypes.c_size_t(0)))
    handle = ctypes.c_void_p(library.rd_kafka_mock_cluster_new(client, 2))
    try:
        yield MockCluster(handle)
    finally:
        library.rd_kafka_mock_cluster_destroy(handle)
        library.rd_kafka_destroy(client)
