"""Faults of one part of Kafka, which must stop only what depends on that part. They run on librdkafka's mock."""

import json
import re
from urllib.error import HTTPError

import pytest

import mock_kafka
from harness import DAY, T0, Site, debezium, row, table_text, until
from mock_kafka import NO_LEADER, MockTopic
from problem_list import messages


@pytest.fixture
def kafka(site):
    with mock_kafka.mock_cluster() as cluster:
        yield cluster
        site.stop_all()


def readiness(site: Site) -> str:
    try:
        return site.get("/readyz")
    except HTTPError as refusal:
        return refusal.read().decode()


def status(site):
    return json.loads(site.call("status", "--json").stdout)


def lags(report):
    return {(p["topic"], p["partition"]): p["lag"] for p in report["kafka"]["partitions"]}


def watermarks(report):
    return {t["name"]: t["watermark"] and t["watermark"]["unix_time"] - T0 for t in report["tables"]}


@pytest.mark.parametrize("fault", ["down", "denied"])
def test_a_group_that_takes_no_commits_holds_up_nothing(site, kafka, fault):
    kafka.set_coordinator(site.group, 2)
    if fault == "down":
        kafka.stop_broker(2)
    else:
        kafka.refuse(mock_kafka.FIND_COORDINATOR, mock_kafka.GROUP_AUTHORIZATION_FAILED)
    MockTopic(kafka, "shop-1").insert([1])
    # A commit waits this long for a coordinator.
    site.tables(table_text("^shop-"), at=kafka.address, kafka='properties = ["session.timeout.ms=300000"];')
    service = site.serve()
    site.wait_for_ids([1])

    MockTopic(kafka, "shop-2").insert([2])
    site.wait_for_ids([1, 2])
    until(lambda: f'cannot commit offsets to the group "{site.group}"' in site.log(), "a warning about the group")
    assert readiness(site) == "ready\n"
    site.stop(service)


@pytest.mark.parametrize("fault", ["no leader", "leader is down"])
@pytest.mark.parametrize("when", ["before the start", "while running"])
def test_only_a_partition_that_is_unavailable_waits(site, kafka, fault, when):
    broken, healthy = MockTopic(kafka, "broken", 2), MockTopic(kafka, "healthy")
    kafka.set_leader("broken", 1, 2)
    kafka.set_coordinator(site.group, 1)
    broken.insert([0, 1])
    site.tables(table_text(broken), table_text("^healthy", name="u"), at=kafka.address)
    site.call("backfill")

    if when == "while running":
        service = site.serve()
    if fault == "no leader":
        kafka.set_leader("broken", 1, NO_LEADER)
    else:
        kafka.stop_broker(2)
    if when == "before the start":
        service = site.start()

    broken.send([(0, debezium("c", 2 * DAY, row("a", 2)))])
    healthy.insert([5])
    MockTopic(kafka, "healthy-too").send([(0, debezium("c", 2 * DAY, row("a", 6)))])
    site.wait_for_ids([0, 1, 2])
    site.wait_for_ids([5, 6], "u")
    until(lambda: watermarks(status(site)) == {"t": 1, "u": 2 * DAY}, "only the healthy table's watermark to rise")
    until(lambda: "broken[1]" in readiness(site), "/readyz to name the partition")
    report = status(site)
    assert lags(report) == {("broken", 0): 0, ("broken", 1): None, ("healthy", 0): 0, ("healthy-too", 0): 0}
    assert report["lag"] is None and report["kafka"]["up"]
    assert site.metric("zipperd_consumer_lag", topic="broken", partition=1) == []
    assert messages(site, "intake_stalled") == [("t", "broken[1] has no leader that answers")]
    assert re.search(r"broken +1 +1 +unknown", site.call("status").stdout)

    kafka.set_leader("broken", 1, 2)
    kafka.start_broker(2)
    broken.insert([3])
    site.wait_for_ids([0, 1, 2, 3])
    until(lambda: watermarks(status(site))["t"] == 2 * DAY, "the watermark to rise")
    until(lambda: readiness(site) == "ready\n", "the service to be ready")
    site.stop(service)


def test_a_topic_that_no_table_reads_may_lack_a_leader(site, kafka):
    MockTopic(kafka, "ours").insert([1])
    kafka.create_topic("other", 1)
    kafka.set_leader("other", 0, NO_LEADER)
    site.tables(table_text("ours"), at=kafka.address)
    site.serve()
    site.wait_for_ids([1])


def test_messages_that_cannot_be_fetched_are_a_stall(site, kafka):
    MockTopic(kafka, "secret").insert([1])
    kafka.refuse(mock_kafka.FETCH, mock_kafka.TOPIC_AUTHORIZATION_FAILED)
    site.tables(table_text("secret"), at=kafka.address)
    site.start()
    until(lambda: "secret[0]" in readiness(site), "/readyz to name the partition")
    assert messages(site, "intake_stalled") == [("t", "secret[0] has unread messages, and none is being read")]

    kafka.allow(mock_kafka.FETCH)
    site.wait_for_ids([1])
    until(lambda: readiness(site) == "ready\n", "the service to be ready")
    assert messages(site, "intake_stalled") == []


def test_the_lag_is_unknown_while_kafka_is_down(site, kafka):
    topic = MockTopic(kafka, "orders")
    topic.insert([1])
    site.tables(table_text(topic), at=kafka.address)
    site.serve()
    site.wait_for_ids([1])
    kafka.stop_broker(1)
    kafka.stop_broker(2)
    until(lambda: messages(site, "kafka_down"), "Kafka to be listed as down")
    report = status(site)
    assert report["lag"] is None and lags(report) == {("orders", 0): None}

    kafka.start_broker(1)
    kafka.start_broker(2)
    until(lambda: status(site)["lag"] == 0, "the lag to be known")
    assert messages(site, "kafka_down") == []


def test_a_cluster_reads_past_a_partition_with_no_leader(site, kafka, cluster):
    broken, healthy = MockTopic(kafka, "broken", 2), MockTopic(kafka, "healthy")
    kafka.set_leader("broken", 1, NO_LEADER)
    site.tables(table_text(broken), table_text(healthy, name="u"), at=kafka.address)
    cluster.configure(shards=2, backup_s=3600, session_s=6)
    node = cluster.nodes[0]
    node.start()
    # The mock takes no request to create a topic.
    until(lambda: list((site.out / "_manifests" / "0").glob("*.json")), "the cluster to name its topic")
    for name in cluster.topic, f"{cluster.topic}-control":
        kafka.create_topic(name, 2)

    broken.send([(0, debezium("c", 2 * DAY, row("a", 2)))])
    healthy.insert([5])
    site.wait_for_ids([2])
    site.wait_for_ids([5], "u")
    until(lambda: watermarks(status(node)) == {"t": None, "u": 5}, "only the healthy table's watermark to rise")
    assert messages(node, "intake_stalled") == [("t", "broken[1] has no leader that answers")]
    for report in (status(node), json.loads(node.get("/status.json"))):
        assert report["lag"] is None and lags(report)["broken", 1] is None and lags(report)["broken", 0] == 0

    kafka.set_leader("broken", 1, 1)
    broken.insert([3])
    site.wait_for_ids([2, 3])
    until(lambda: watermarks(status(node))["t"] == 2 * DAY, "the watermark to rise")
    assert messages(node, "intake_stalled") == []
