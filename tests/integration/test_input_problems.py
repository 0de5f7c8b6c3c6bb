"""The problems of Kafka's side: what starts each one, that it lasts across restarts, and what ends it."""

import json
import time
import uuid

from harness import T0, Topic, debezium, row, table_text, until
from problem_list import messages, problems


def tables_with(site, code):
    found = problems(site, code)
    assert all(problem["action"] for problem in found)
    return [problem["table"] for problem in found]


def on_the_page(site, code):
    return [p["table"] for p in json.loads(site.get("/status.json"))["problems"] if p["code"] == code]


def change_now(key):
    return debezium("c", int(time.time()) - T0, row("a", key))


def test_a_healthy_topic_has_no_problem(site, topic):
    topic.send([(0, change_now(1))])
    site.tables(table_text(topic), top='backup = { dir = "var/backup"; };')
    service = site.serve()
    site.wait_for_ids([1])
    assert json.loads(site.call("status", "--json").stdout)["problems"] == []
    site.stop(service)
    assert json.loads(site.call("status", "--json").stdout)["problems"] == []


def test_kafka_down_with_and_without_a_service(site, closed_port):
    site.tables(table_text("orders"), at=closed_port)
    site.start()
    until(lambda: site.metric("zipperd_problems", code="kafka_down", table="") == [1], "the metric to show it")
    for _ in ("running", "stopped"):
        report = json.loads(site.call("status", "--json").stdout)
        [problem] = [p for p in report["problems"] if p["code"] == "kafka_down"]
        assert problem["severity"] == "error" and closed_port in problem["message"] and problem["action"]
        assert report["lag"] is None
        site.stop_all()


def test_a_named_topic_is_missing_until_it_is_made(site, topic):
    name = f"test-{uuid.uuid4().hex}"
    site.tables(table_text(topic), table_text(topic, name, name="u"))
    wanted = [("u", f"Kafka has no topic {name}, so no day completes")]
    service = site.serve()
    assert messages(site, "topic_missing") == wanted
    site.stop(service)
    assert messages(site, "topic_missing") == wanted

    site.serve()
    assert site.metric("zipperd_problems", code="topic_missing", table="u") == [1]
    Topic(1, name)
    until(lambda: not problems(site, "topic_missing"), "the topic to be found")


def test_a_pattern_that_matches_nothing_is_a_missing_topic(site):
    site.tables(table_text(f"^{uuid.uuid4().hex}"))
    site.serve()
    assert messages(site, "topic_missing") == [("t", "no topic in Kafka matches `topics`")]


def test_a_topic_that_was_read_is_missing_until_the_config_leaves_it_out(site):
    prefix = f"test-{uuid.uuid4().hex}"
    kept, lost = Topic(1, f"{prefix}-kept"), Topic(1, f"{prefix}-lost")
    lost.insert([1])
    site.tables(table_text(f"^{prefix}"))
    service = site.serve()
    site.wait_for_ids([1])
    lost.delete()
    wanted = [("t", f"Kafka has no topic {lost.name}, so no day completes")]
    until(lambda: messages(site, "topic_missing") == wanted, "the topic to be missed")
    site.stop(service)
    assert messages(site, "topic_missing") == wanted
    service = site.serve()
    assert messages(site, "topic_missing") == wanted
    site.stop(service)

    site.tables(table_text(kept))
    site.serve()
    assert not problems(site, "topic_missing")


def test_a_gap_is_listed_until_it_is_acknowledged(site):
    topic, other = Topic(1), Topic(1)
    topic.insert(range(3))
    tables = table_text(topic), table_text(other, name="u")
    site.tables(*tables)
    site.call("backfill")
    topic.insert(range(3, 10))
    topic.expire(0, below=7)
    wanted = [("t", f'offsets 3 to 6 of {topic.name}[0] were deleted before "t" read them')]
    assert messages(site, "messages_missed") == wanted
    site.call("run", code=1)
    assert messages(site, "messages_missed") == wanted

    site.tables(*tables, kafka='on_gap = "continue";')
    service = site.serve()
    site.wait_for_ids([0, 1, 2, 7, 8, 9])
    site.stop(service)
    service = site.serve()
    assert messages(site, "messages_missed") == wanted
    site.call("acknowledge", "messages_missed")
    assert not problems(site, "messages_missed")
    site.stop(service)
    assert not problems(site, "messages_missed")


def test_a_recreated_topic_is_listed_until_it_is_acknowledged(site):
    topic = Topic(2)
    topic.insert(range(4))
    site.tables(table_text(topic))
    site.call("backfill")
    topic.delete()
    topic.create()
    topic.insert(range(4, 8))
    [(table, message)] = wanted = messages(site, "messages_missed")
    assert table == "t" and message.startswith(f"{topic.name} was made again")

    service = site.serve()
    site.wait_for_ids(range(8))
    site.stop(service)
    assert messages(site, "messages_missed") == wanted
    site.call("acknowledge", "messages_missed")
    assert not problems(site, "messages_missed")


def test_the_watermark_is_stuck_until_the_log_reaches_today(site, topic):
    current = Topic(1)
    topic.insert([1])
    current.send([(0, change_now(1))])
    site.tables(table_text(topic), table_text(current, name="u"))
    site.call("backfill")
    assert messages(site, "watermark_stuck") == [("t", "the last complete day is 2024-10-02, and the next is overdue")]
    site.serve()
    assert tables_with(site, "watermark_stuck") == ["t"]
    topic.send([(0, change_now(2))])
    until(lambda: not problems(site, "watermark_stuck"), "the days to complete")


def test_a_cluster_lists_them_on_every_node_and_with_none_running(site, cluster):
    prefix = f"test-{uuid.uuid4().hex}"
    gapped, lost, kept = Topic(1), Topic(1, f"{prefix}-lost"), Topic(1, f"{prefix}-kept")
    gapped.insert(range(3))
    lost.insert([1])
    site.tables(table_text(gapped), table_text(f"^{prefix}", name="u"), kafka='on_gap = "continue";')
    cluster.configure(shards=2)
    first, second, outsider = cluster.nodes
    cluster.start(first, second)
    site.wait_for_ids(range(3))
    site.wait_for_ids([1], "u")
    until(lambda: tables_with(outsider, "watermark_stuck") == ["t", "u"], "both watermarks to be published")
    cluster.leave()

    gapped.insert(range(3, 10))
    gapped.expire(0, below=7)
    lost.delete()
    kept.send([(0, change_now(2))])
    wanted = {"messages_missed": ["t"], "topic_missing": ["u"], "watermark_stuck": ["t", "u"]}
    assert {code: tables_with(outsider, code) for code in wanted} == wanted

    cluster.start(first, second)
    site.wait_for_ids([0, 1, 2, 7, 8, 9])
    site.wait_for_ids([1, 2], "u")
    for node in (first, second):
        until(lambda node=node: {code: on_the_page(node, code) for code in wanted} == wanted, "the node to list them")
    cluster.leave()
    assert {code: tables_with(outsider, code) for code in wanted} == wanted
    outsider.call("acknowledge", "messages_missed")
    assert not problems(outsider, "messages_missed")
