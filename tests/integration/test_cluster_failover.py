"""Three nodes under the shop's events, while nodes, disks and the broker come and go."""

import os
import shutil
import signal

import iceberg
from harness import Topic, until
from kafka_broker import running_broker
from nodes import Trade


def assert_ends_right(cluster, trade):
    cluster.assert_rows_become(trade.close())
    assert "every file is intact" in cluster.running()[0].call("verify").stderr
    cluster.leave()
    iceberg.assert_follows(cluster.site)


def wait_for_commits(cluster, shards):
    before = {shard: cluster.last_commit(shard) for shard in shards}
    until(lambda: all(cluster.last_commit(shard) > before[shard] for shard in shards), "the shards to commit")


def test_nodes_join_leave_die_in_a_flush_and_lose_a_disk(site, topic, cluster):
    site.orders(topic=topic)
    cluster.configure(shards=4)
    first, second, third = cluster.nodes
    trade = Trade(topic)
    trade.send(1500)
    with trade:
        cluster.start(first)
        wait_for_commits(cluster, range(4))
        cluster.start(second, third)
        first.leave()
        cluster.settle()
        cluster.start(first)

        cluster.freeze_in_a_flush(second)
        second.kill()
        cluster.settle()
        cluster.start(second)

        wait_for_commits(cluster, range(4))
        third.kill()
        shutil.rmtree(third.state)
        restores = third.log().count("restored the backup")
        cluster.start(third)
        assert third.log().count("restored the backup") > restores
    assert_ends_right(cluster, trade)


def test_a_frozen_node_commits_nothing_once_its_shards_have_moved(site, topic, cluster):
    site.orders(topic=topic)
    cluster.configure(shards=3)
    zombie, *others = cluster.nodes
    with Trade(topic) as trade:
        cluster.start()
        wait_for_commits(cluster, range(3))
        shards = zombie.shards()
        unfinished = cluster.freeze_in_a_flush(zombie)
        cluster.settle(*others)
        wait_for_commits(cluster, shards)

        # No link of its own can succeed now, so this stands for one that was already on its way.
        stray = site.out / "orders" / unfinished[0].relative_to(site.out / "orders" / "_store")
        stray.parent.mkdir(parents=True, exist_ok=True)
        os.link(unfinished[0], stray)
        zombie.process.send_signal(signal.SIGCONT)
        until(lambda: "lost shard" in zombie.log(), "the node to learn of its loss")
        until(lambda: not stray.exists(), "the owner to remove the stray link")
        cluster.settle()
    assert_ends_right(cluster, trade)

    listed = "".join(path.read_text().split("\n", 1)[1] for s in shards for path in cluster.folder(s).glob("*.json"))
    assert ".avro" in listed and not [path for path in unfinished if path.name in listed]
    assert not [node for node in others if "another node has claimed" in node.log()]


def test_the_broker_restarts_and_all_nodes_die_at_once(site, cluster):
    with running_broker() as broker:
        topic = Topic(at=broker.address)
        site.orders(topic=topic)
        cluster.configure(shards=4)
        trade = Trade(topic, form="canal", partition_of=lambda change: 0)
        with trade:
            cluster.start()
            wait_for_commits(cluster, range(4))
        trade.send(1000)
        broker.stop()
        until(lambda: all(node.metric("zipperd_kafka_up") == [0] for node in cluster.nodes), "the nodes to notice")
        broker.start()
        topic.connect()
        with trade:
            cluster.settle()
            wait_for_commits(cluster, range(4))
            for node in cluster.nodes:
                node.process.kill()
            cluster.stop_all()
            cluster.start()
        assert_ends_right(cluster, trade)
