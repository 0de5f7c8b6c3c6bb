"""From one machine to shards, to other shards, and back."""

import json
import shutil

import pytest

import iceberg
from harness import ID_AND_V, Topic, assert_same, debezium, insert, row, table_text, until
from nodes import Trade


def drop_what_was_read(topic, group):
    for partition, offset in topic.committed(group).items():
        topic.expire(partition, offset)


def test_one_machine_becomes_four_shards_then_eight_then_one_machine(site, topic, cluster):
    site.orders(topic=topic)
    first = cluster.nodes[0]
    trade = Trade(topic)
    cluster.configure(shards=0)
    trade.send(1500)
    first.serve()
    first.wait_for_changes(1500)
    first.leave()
    first.call("snapshot", "orders", "2024-10-04")
    rows, snapshot = site.rows(), site.rows("snapshot")
    assert snapshot
    drop_what_was_read(topic, topic.name)

    cluster.configure(shards=4)
    assert "zipperd reshard" in first.call("run", code=1).stderr
    assert "moved 1,500 changes to 4 shards" in first.call("reshard").stderr
    assert_same(site.rows(), rows)
    iceberg.assert_follows(site)
    assert {path.name.split("-")[0] for path in site.files()} == {"s0", "s1", "s2", "s3"}
    assert not (first.state / "db").exists()
    with trade:
        cluster.start()
        until(lambda: len(site.rows()) > len(rows) + 20, "the cluster to publish")
        # What the shards have not flushed or backed up is only in the internal topic.
        for node in cluster.nodes:
            node.kill()
    old_topic = cluster.topic
    drop_what_was_read(topic, topic.name)

    cluster.configure(shards=8)
    cluster.nodes[1].call("reshard")
    until(lambda: old_topic not in topic.admin.list_topics(timeout=30).topics, "the old topic to be deleted")
    assert len(list(cluster.backups.iterdir())) == len(list((site.out / "_cluster").iterdir())) == 1
    cluster.start()
    truth = trade.close()
    cluster.assert_rows_become(truth)
    cluster.leave()
    iceberg.assert_follows(site)

    cluster.configure(shards=0)
    assert "belongs to a cluster of 8 shards" in first.call("run", code=1).stderr
    first.call("reshard")
    assert_same(site.rows(), truth)
    assert_same(site.rows("snapshot"), snapshot)
    iceberg.assert_follows(site)
    first.call("verify")
    assert json.loads(first.call("status", "--json").stdout)["lag"] == 0


def test_it_carries_letters_truncates_and_the_watermark_and_applies_new_tables(site, cluster):
    node = cluster.nodes[0]
    settings = 'truncates = "close";'
    site.tables(table_text(settings=settings))
    cluster.configure(shards=0)
    node.load([*map(insert, range(1, 9)), debezium("t", 20, None), "{broken", debezium("c", 30, row("b", "x"))], code=3)
    chains, letters = site.chains(), site.rejected()
    [watermark] = [table["watermark"]["time"] for table in cluster.status()["tables"]]

    site.tables(table_text(settings=settings, columns=ID_AND_V + ', { name = "w"; type = "int"; }'))
    cluster.configure(shards=3)
    node.call("reshard")
    assert site.chains() == chains and all(r["w"] is None for r in site.rows())
    assert_same(site.rejected(), letters)
    assert [table["watermark"]["time"] for table in cluster.status()["tables"]] == [watermark]
    assert "is already as" in node.call("reshard").stderr

    site.tables(table_text(settings=settings, key='"v"'))
    cluster.configure(shards=3)
    assert "its key has changed" in node.call("reshard", code=2).stderr
    assert site.chains() == chains


def test_a_lost_internal_topic_is_told_and_made_good_from_the_source(site, topic, cluster):
    node = cluster.nodes[0]
    site.tables(table_text(topic))
    cluster.configure(shards=2, backup_s=3600)
    topic.insert(range(10))
    node.call("backfill")
    topic.insert(range(10, 20))
    cluster.start(node)
    site.wait_for_ids(range(20))
    node.kill()
    lost = cluster.topic
    topic.admin.delete_topics([lost])[lost].result(30)
    until(lambda: lost not in topic.admin.list_topics(timeout=30).topics, "the topic to be gone")

    other = cluster.nodes[1]
    assert "zipperd reshard --force" in other.call("flush", code=1).stderr
    assert "is read again" in other.call("reshard", "--force").stderr
    assert site.ids() == list(range(10))
    cluster.start(other)
    site.wait_for_ids(range(20))


@pytest.mark.parametrize("has_state", [True, False])
def test_an_internal_topic_that_lost_its_end_and_grew_again_is_not_believed(site, topic, cluster, has_state):
    node = cluster.nodes[0]
    site.tables(table_text(topic))
    cluster.configure(shards=1, backup_s=3600)
    topic.insert(range(10))
    cluster.start(node)
    site.wait_for_ids(range(10))
    node.kill()
    if not has_state:
        shutil.rmtree(node.state)
    topic.admin.delete_topics([cluster.topic])[cluster.topic].result(30)
    until(lambda: cluster.topic not in topic.admin.list_topics(timeout=30).topics, "the topic to be gone")
    Topic(1, cluster.topic).send((0, b"zd\x01\x00") for _ in range(50))

    node.start()
    topic.insert(range(10, 20))
    until(lambda: "Kafka has lost some messages" in node.log(), "the node to tell")
    node.kill()
    assert site.ids() == list(range(10))
    node.call("reshard", "--force")
    cluster.start(node)
    site.wait_for_ids(range(20))


def test_a_lost_output_is_made_again_from_the_backups(site, topic, cluster):
    first, second, _ = cluster.nodes
    site.tables(table_text(topic))
    cluster.configure(shards=2)
    topic.insert(range(10))
    first.call("backfill")
    first.load([insert(10)])
    topic.expire(0, 1)
    shutil.rmtree(site.out)

    assert "zipperd reshard --force" in second.call("run", code=1).stderr
    second.call("reshard", "--force")
    assert site.ids() == list(range(11))
    topic.insert([11])
    cluster.start(first)
    site.wait_for_ids(range(12))
