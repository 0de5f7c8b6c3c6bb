"""Three nodes under the shop's events, while nodes, disks and the broker come and go."""

import os
import shutil
import signal

import iceberg
from harness import Topic, messages_in, table_text, until
from kafka_broker import running_broker
from nodes import Trade
from problem_list import messages


def assert_ends_right(cluster, trade):
    cluster.assert_rows_become(trade.close())
    assert "every file is intact" in cluster.running()[0].call("verify").stderr
    cluster.leave()
    iceberg.assert_follows(cluster.site)


def test_nodes_join_leave_die_in_a_flush_and_lose_a_disk(site, topic, cluster):
    site.orders(topic=topic)
    cluster.configure(shards=4)
    first, second, third = cluster.nodes
    trade = Trade(topic)
    trade.send(1500)
    with trade:
        cluster.start(first)
        cluster.wait_for_commits(range(4))
        cluster.start(second, third)
        first.leave()
        cluster.settle()
        cluster.start(first)

        cluster.freeze_in_a_flush(second)
        second.kill()
        cluster.settle()
        cluster.start(second)

        cluster.wait_for_commits(range(4))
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
        cluster.wait_for_commits(range(3))
        shards = zombie.shards()
        unfinished = cluster.freeze_in_a_flush(zombie)
        cluster.settle(*others)
        cluster.wait_for_commits(shards)

        # This stands for a link that the node was about to make.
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
            cluster.wait_for_commits(range(4))
        trade.send(1000)
        broker.stop()
        until(lambda: all(node.metric("zipperd_kafka_up") == [0] for node in cluster.nodes), "the nodes to notice")
        broker.start()
        topic.connect()
        with trade:
            cluster.settle()
            cluster.wait_for_commits(range(4))
            for node in cluster.nodes:
                node.process.kill()
            cluster.stop_all()
            cluster.start()
        assert_ends_right(cluster, trade)


def test_a_node_that_comes_back_gets_the_shards_that_it_has_copies_of(site, topic, cluster):
    site.tables(table_text(topic))
    cluster.configure(shards=6, backup_s=3600)
    topic.insert(range(60))
    cluster.start()
    site.wait_for_ids(range(60))
    cluster.leave()
    # The group does not remember its former members, so each order of starts gives them other partitions.
    [token] = (path.name for path in cluster.backups.iterdir())
    returning, staying = cluster.nodes[:2]
    for copies in {0, 3, 4}, {1, 2, 5}:
        cluster.start(staying)
        shutil.rmtree(returning.state / token)
        staying.leave()
        for shard in copies:
            shutil.copytree(staying.state / token / str(shard), returning.state / token / str(shard))
        cluster.start(staying)
        cluster.start(returning)
        assert returning.shards() == copies
        cluster.leave()


def test_a_damaged_batch_stops_its_shard_until_a_reshard_reads_the_source_again(site, topic, cluster):
    node = cluster.nodes[0]
    site.tables(table_text(topic))
    cluster.configure(shards=1, backup_s=3600)
    topic.insert(range(10))
    cluster.start(node)
    site.wait_for_ids(range(10))
    [(_, batch), *_] = messages_in(cluster.topic, [0])
    topic.producer.produce(cluster.topic, batch[:-1] + bytes([batch[-1] ^ 1]), partition=0)
    assert topic.producer.flush(30) == 0
    topic.insert(range(10, 20))
    until(lambda: any("damaged" in text for _, text in messages(node, "intake_stalled")), "the problem")
    assert site.ids() == list(range(10))
    node.leave()
    node.call("reshard", "--force")
    cluster.start(node)
    site.wait_for_ids(range(20))
