"""Offsets that are missing, or that mean something new: retention, compaction, transactions, topics made again."""

import json
import os
import signal
import subprocess
import uuid
from collections.abc import Iterable, Iterator
from contextlib import contextmanager

import pytest
from confluent_kafka import Consumer, Producer, TopicPartition

from harness import Site, Topic, as_text, debezium, insert, table_text, until
from masks import TOP, columns, person
from state_editor import read_document, write_document

REBORN = "is not the partition that was read before"
MISSED = "zipperd_missed_messages_total"


@contextmanager
def frozen(service: subprocess.Popen[bytes]) -> Iterator[None]:
    service.send_signal(signal.SIGSTOP)
    os.waitpid(service.pid, os.WUNTRACED)
    yield
    service.send_signal(signal.SIGCONT)


def wait_for_no_lag(site: Site) -> None:
    until(lambda: site.metric("zipperd_consumer_lag") == [0], "a lag of 0")


@pytest.fixture
def three(site):
    """One partition, whose keys 0 to 2 have been read."""
    topic = Topic(1)
    topic.insert(range(3))
    site.tables(table_text(topic))
    site.call("backfill")
    return topic


def test_retention_past_the_saved_offset_stops_the_service(site, three):
    three.insert(range(3, 10))
    three.expire(0, below=7)
    said = site.call("run", code=1).stderr.splitlines()[-1]
    assert f"offsets 3 to 6 of {three.name}[0]" in said and 'on_gap = "continue"' in said
    assert site.ids() == [0, 1, 2]

    site.call("backfill")
    assert "offsets 3 to 6" in site.call("run", code=1).stderr, "a backfill hid the gap"


def test_on_gap_continue_logs_and_counts_it_once(site, three):
    three.insert(range(3, 10))
    three.expire(0, below=7)
    site.tables(table_text(three), kafka='on_gap = "continue";')
    service = site.start()
    site.wait_for_ids([0, 1, 2, 7, 8, 9])
    assert site.metric(MISSED) == [4] and f"offsets 3 to 6 of {three.name}[0]" in site.log()
    site.stop(service)

    site.tables(table_text(three))
    site.serve()
    assert site.metric(MISSED) == [0]


@pytest.mark.parametrize("on_gap", ["stop", "continue"])
def test_retention_overtakes_a_running_service(site, three, on_gap):
    one_batch_a_fetch = 'properties = ["max.partition.fetch.bytes=1"];'
    site.tables(table_text(three), kafka=f'on_gap = "{on_gap}"; {one_batch_a_fetch}')
    service = site.serve()
    with frozen(service):
        # A fetch that is under way may yet bring the first of these.
        three.insert([3])
        three.insert(range(4, 10))
        three.expire(0, below=9)
    if on_gap == "stop":
        assert service.wait(30) == 1 and 9 not in site.ids()
    else:
        until(lambda: 9 in site.ids(), "the message after the gap")
        assert site.metric(MISSED) == [10 - len(site.ids())]
    assert f"to 8 of {three.name}[0] were deleted" in site.log()


def test_an_emptied_topic_has_no_gap_and_no_lag(site, three):
    three.expire(0, below=3)
    site.tables(table_text(three), table_text(three, name="u"))
    site.serve()
    assert site.metric("zipperd_consumer_lag") == site.metric("zipperd_consumer_lag_seconds") == [0]
    three.insert([3])
    site.wait_for_ids([3], "u")
    assert site.metric(MISSED) == [0] and "warning" not in site.log()


def test_transactions_leave_no_gap_and_aborted_ones_never_apply(site):
    topic = Topic(1)
    settings = {"bootstrap.servers": topic.brokers, "transactional.id": uuid.uuid4().hex, "retry.backoff.ms": 20}
    producer = Producer(settings | {"log_level": 0})
    producer.init_transactions(30)

    def begin(keys):
        producer.begin_transaction()
        for key in keys:
            producer.produce(topic.name, as_text(insert(key)), partition=0)
        assert producer.flush(30) == 0

    begin([1, 2])
    producer.commit_transaction(30)
    begin([3, 4])
    producer.abort_transaction(30)
    begin([5])
    site.tables(table_text(topic))
    site.call("backfill")
    assert site.ids() == [1, 2]

    site.serve()
    producer.abort_transaction(30)
    begin([6])
    producer.commit_transaction(30)
    begin([7])
    producer.abort_transaction(30)
    until(lambda: topic.committed(site.group) == {0: 12}, "the service to pass the last marker")
    wait_for_no_lag(site)
    site.call("backfill")
    assert site.ids() == [1, 2, 6]
    assert site.metric(MISSED) == [0] and "warning" not in site.log()


def first_offset(topic: Topic) -> int:
    consumer = Consumer({"bootstrap.servers": topic.brokers, "group.id": "unused", "enable.auto.commit": False})
    consumer.assign([TopicPartition(topic.name, 0, 0)])
    message = consumer.poll(30)
    consumer.close()
    assert message is not None
    return message.offset() or 0


def test_compaction_leaves_no_gap(site):
    eager = {"cleanup.policy": "compact", "min.cleanable.dirty.ratio": "0", "segment.ms": "1000"}
    topic = Topic(1, config=eager)

    def send(keys: Iterable[int], hour: int) -> None:
        """All under one Kafka key. A later hour starts a new segment, and so lets the older ones be compacted."""
        for key in keys:
            topic.producer.produce(topic.name, as_text(insert(key)), "same", partition=0, timestamp=hour * 3_600_000)
        assert topic.producer.flush(30) == 0

    send(range(3), hour=1)
    site.tables(table_text(topic))
    site.call("backfill")
    send(range(3, 6), hour=2)
    send([6], hour=3)
    until(lambda: first_offset(topic) == 5, "the broker to compact the topic")

    site.start()
    site.wait_for_ids([0, 1, 2, 5, 6])
    wait_for_no_lag(site)
    assert site.metric(MISSED) == [0] and "warning" not in site.log()


def make_again(topic: Topic, count: int) -> list[int]:
    """Returns the keys of both lives."""
    topic.delete()
    topic.create()
    topic.insert(range(100, 100 + count))
    return [0, 1, 2, *range(100, 100 + count)]


@pytest.mark.parametrize("count", [2, 3, 8], ids=["shorter", "as long", "longer"])
def test_a_topic_made_again_while_stopped_is_read_from_its_start(site, three, count):
    keys = make_again(three, count)
    site.start()
    site.wait_for_ids(keys)
    assert site.log().count(REBORN) == 1


def test_the_fingerprints_of_an_earlier_release_are_still_checked(site, three):
    state = site.folder / "var/state"
    first, second = (f"{1 << 63 | serial:x}" for serial in (1, 2))  # the source numbers of partition 0
    write_document(state, "witnesses", {first: {"offset": 0, "digest": "00000000000000ff"}})
    service = site.start()
    until(lambda: REBORN in site.log(), "the service to find another message at that offset")
    site.wait_for_changes(3)
    site.stop(service)
    assert read_document(state, f"witnesses/{second}")["digest"] != "00000000000000ff"
    assert list(read_document(state, "witnesses")) == [first]


def test_a_new_mask_drops_the_fingerprint_of_a_clear_message(site):
    topic, state, name = Topic(1), site.folder / "var/state", f"witnesses/{1 << 63 | 1:x}"
    topic.send([(0, debezium("c", 1, person()))])
    site.tables(table_text(topic, columns=columns(mask="")))
    service = site.start()
    site.wait_for_changes(1)
    site.stop(service)
    assert read_document(state, name)["offset"] == 0
    site.tables(table_text(topic, columns=columns()), top=TOP)
    site.call("flush")
    with pytest.raises(json.JSONDecodeError):  # there is no such document
        read_document(state, name)


def test_many_idle_partitions_are_still_watched(site):
    topic = Topic(340)
    site.tables(table_text(topic))
    site.serve()
    topic.insert([1])
    site.wait_for_ids([1])
    topic.grow(341)
    topic.send([(340, insert(2))])
    site.wait_for_ids([1, 2])
    topic.delete()


def test_a_backfill_does_not_hide_that_a_topic_was_made_again(site, three):
    keys = make_again(three, 8)
    assert REBORN in site.call("backfill", "--from", "0:3").stderr
    site.start()
    site.wait_for_ids(keys)


def test_a_topic_that_goes_and_comes_back_under_a_running_service(site, three):
    site.serve()
    three.delete()
    until(lambda: f"no topic {three.name}" in site.log(), "the log to miss the topic")
    three.create()
    three.insert(range(100, 108))
    site.wait_for_ids([0, 1, 2, *range(100, 108)])


@pytest.mark.parametrize("killed", [False, True], ids=["running", "killed before it notices"])
def test_a_topic_made_again_between_two_fetches(site, three, killed):
    service = site.serve()
    until(lambda: three.committed(site.group) == {0: 3}, "the service to settle")
    with frozen(service):
        keys = make_again(three, 8)
    if killed:
        site.wait_for_changes(5)
        service.kill()
        service.wait()
        site.start()
    site.wait_for_ids(keys)
    assert site.log().count(REBORN) == 1


def test_a_topic_made_again_and_refilled_to_the_same_offset(site, three):
    service = site.serve()
    until(lambda: three.committed(site.group) == {0: 3}, "the service to settle")
    with frozen(service):
        keys = make_again(three, 3)
    site.wait_for_ids(keys)
    assert site.log().count(REBORN) == 1


def test_a_topic_made_again_just_after_its_first_messages_were_read(site):
    topic = Topic(1)
    site.tables(table_text(topic))
    service = site.serve()
    topic.insert([0])
    topic.insert([1, 2])
    site.wait_for_changes(3)
    with frozen(service):
        keys = make_again(topic, 8)
    site.wait_for_ids(keys)
