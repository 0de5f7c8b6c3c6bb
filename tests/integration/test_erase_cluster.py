"""`erase` in a cluster also clears the journals, the internal topic and the nodes' old states."""

import shutil

from confluent_kafka import Consumer, TopicPartition

from harness import ID_AND_V, brokers, canal, debezium, messages_in, row, table_text, until
from problem_list import problems
from remains import holders, long_forms

GONE, SECRET = [1_000_000_007 + n for n in range(8)], "ha" * 20 + "-secret"
TRACES = [SECRET, *(form for key in GONE for form in long_forms(key))]
COLUMNS = ID_AND_V + ', { name = "n"; type = "long"; }'


def traces(site, cluster):
    return holders(TRACES, site.out, cluster.backups, *(node.state for node in cluster.nodes))


def retained_batches(cluster):
    """Where each partition of the internal topic begins and ends."""
    consumer = Consumer({"bootstrap.servers": brokers(), "group.id": "never-joined"})
    try:
        return [consumer.get_watermark_offsets(TopicPartition(cluster.topic, n), 30) for n in range(cluster.shards)]
    finally:
        consumer.close()


def commands_kept(cluster):
    return [value for _, value in messages_in(f"{cluster.topic}-control", [1])]


def test_nothing_is_left_and_no_failover_or_reshard_brings_it_back(site, topic, cluster):
    site.tables(table_text(topic, columns=COLUMNS))
    cluster.configure(4, backup_s=3600)
    first, second, absent = cluster.nodes
    messages = [debezium("c", 1, row(SECRET, key)) for key in GONE] + [debezium("c", 1, row("a", 1))]
    messages += [canal("INSERT", 2, [row(SECRET, GONE[0], n=1), row("b", 10 + n, n="x")]) for n in range(4)]
    # Each start leaves the shards' earlier owners with a copy.
    cluster.start(absent)
    topic.send(enumerate(messages))
    until(lambda: len(site.rejected()) == 4 and set(site.ids()) == {1, *GONE}, "the rows")
    absent.call("snapshot", "t", "2024-10-04")
    absent.leave()
    cluster.start(first)
    cluster.start(second)
    assert SECRET in absent.call("history", "t", GONE[1]).stdout
    [answer] = (each for each in commands_kept(cluster) if b'"number":1' in each)
    assert len(list(first.state.glob("*/*/db"))) == 4 and holders([SECRET], absent.state)
    ends = [end for _, end in retained_batches(cluster)]

    assert "8 keys" in absent.call("erase", "t", "--where", f"v={SECRET}").stdout
    assert traces(site, cluster) == [] and answer not in commands_kept(cluster)
    assert all(start >= end for (start, _), end in zip(retained_batches(cluster), ends, strict=True))
    assert site.ids() == [r["id"] for r in site.rows("snapshot")] == [1] and len(site.rejected()) == 4
    assert problems(first, "erasure_unfinished") == []

    second.kill()
    shutil.rmtree(second.state)
    topic.send(enumerate([*messages, debezium("c", 3, row("c", 2))]))
    cluster.settle(first)
    until(lambda: 2 in site.ids() and set(first.metric("zipperd_consumer_lag")) == {0}, "the replay to be read")
    first.call("flush")
    assert site.ids() == [1, 2] and len(site.rejected()) == 4 and traces(site, cluster) == []
    first.call("rejected", "discard")
    assert site.rejected() == []
    first.call("verify")

    cluster.leave()
    cluster.configure(0)
    first.call("reshard")
    first.load(messages[:9])
    assert site.ids() == [1, 2] and traces(site, cluster) == []
