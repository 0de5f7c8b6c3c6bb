"""What users see of a cluster: commands from any machine, metrics, and refusals."""

import json
from pathlib import Path

from confluent_kafka import TopicPartition
from confluent_kafka.admin import OffsetSpec

from harness import ID_AND_V, OPEN, canal, debezium, insert, maxwell, row, table_text, until


def offset(topic, name, partition, spec):
    [found] = topic.admin.list_offsets({TopicPartition(name, partition): spec}).values()
    return found.result(30).offset


def test_commands_cover_all_shards_from_a_node_and_from_a_machine_that_is_none(site, topic, cluster):
    site.tables(table_text(topic), flush="interval_s = 3600;")
    cluster.configure(shards=4)
    first, second, outsider = cluster.nodes
    cluster.start(first, second)
    topic.insert(range(1, 41))
    until(lambda: cluster.status(outsider)["lag"] == 0, "both stages to catch up")

    for asker, key in ((first, 1), (first, 2), (second, 3), (outsider, 4), (outsider, 5)):
        [version] = json.loads(asker.call("history", "t", key, "--json").stdout)
        assert (version["id"], version["v"]) == (key, "a")
    outsider.load([debezium("u", 50, row("b", 1)), "{broken", debezium("c", 60, row("a", "x"))], code=3)
    assert site.ids() == [1, *range(1, 41)] and len(site.rejected()) == 2
    assert "0 of 2 dead letters" in second.call("load", "--rejected", code=3).stderr
    assert "40 changes" in first.call("backfill").stderr and len(site.ids()) == 41

    assert "40 rows" in outsider.call("snapshot", "t", "2024-10-04").stderr
    assert sorted(r["id"] for r in site.rows("snapshot")) == list(range(1, 41))
    listed = [Path(line) for line in outsider.call("files", "t").stdout.splitlines()]
    assert sorted(path.name for path in listed) == sorted(path.name for path in site.files()) and len(listed) >= 4
    assert "CREATE" in outsider.call("ddl", "t", "--dialect", "spark").stdout
    assert "takes a node with this config" in outsider.call("check").stdout

    rows, (lost, unlinked) = site.chains(), sorted(site.files())[:2]
    lost.write_bytes(b"damaged")
    unlinked.unlink()
    assert sorted(outsider.call("verify", code=1).stdout.splitlines()) == [f"damaged {lost}", f"missing {unlinked}"]
    second.call("verify", "--repair")
    assert site.chains() == rows

    status = cluster.status(outsider)
    assert status["running"] and len(status["cluster"]["nodes"]) == 2
    assert {shard["node"] for shard in status["cluster"]["shards"]} == set(status["cluster"]["nodes"])
    assert status["tables"][0]["chains"]["active"] == 40
    assert "4 shards on 2 nodes" in first.call("status").stdout
    assert sum(first.metric("zipperd_chains") + second.metric("zipperd_chains")) == 40
    for name in (topic.name, cluster.topic):
        assert len([lag for node in (first, second) for lag in node.metric("zipperd_consumer_lag", topic=name)]) == 4
    assert len(json.loads(first.get("/status.json"))["kafka"]["partitions"]) == 8
    assert not outsider.state.exists()

    def is_trimmed(shard):
        start, end = (
            offset(topic, cluster.topic, shard, spec) for spec in (OffsetSpec.earliest(), OffsetSpec.latest())
        )
        return 0 < start == end - 1

    first.call("flush")
    until(lambda: all(map(is_trimmed, range(4))), "the backups to trim the internal topic")


def test_commands_that_wait_on_a_node_do_not_hold_up_its_shards(site, topic, cluster):
    site.tables(table_text(topic), flush="interval_s = 3600;")
    cluster.configure(shards=2)
    first, second, outsider = cluster.nodes
    cluster.start(first, second)
    first.load([debezium("c", key, row("a", key)) for key in (1, 2, 3)])
    dump = site.file("id,v\n1,a\n2,a\n3,a\n", ".csv")
    commands = [("compare", "t", dump, "--at", "2024-10-05 00:00:00"), ("history", "t", 1), ("verify",)] * 2
    running = [node.spawn(*command) for node in (first, second, outsider) for command in commands]
    assert [each.wait(120) for each in running] == [0] * len(running)


def test_with_no_node_running_a_command_stands_in_and_keys_may_change(site, topic, cluster):
    site.tables(table_text(topic))
    cluster.configure(shards=4)
    first, second, _ = cluster.nodes
    assert not cluster.status()["running"] and not site.out.exists()
    # All of one table goes to one partition, as Canal and Maxwell send it.
    topic.send((0, canal("INSERT", 1, [row("a", key) for key in range(1, 5)])) for _ in range(2))
    topic.send((0, canal("UPDATE", 5, [row("a", key + 10)], [{"id": key}])) for key in range(1, 4))
    topic.send([(1, maxwell("update", 5, row("a", 14), old={"id": 4}))])
    first.call("backfill")
    assert site.chains() == [(key, "a", 1, 5) for key in range(1, 5)] + [(key, "a", 5, OPEN) for key in range(11, 15)]
    assert len(json.loads(second.call("history", "t", 12, "--json").stdout)) == 1
    assert cluster.status()["lag"] == 0


def test_a_node_that_differs_is_refused_with_the_difference(site, cluster):
    node = cluster.nodes[0]
    site.tables(table_text())
    cluster.configure(shards=2)
    node.load([insert(1)])

    cluster.configure(shards=3)
    assert 'cluster.shards is "3" here, but "2" in the cluster' in node.call("run", code=2).stderr
    site.tables(table_text(columns=ID_AND_V.replace("string", "bytes")))
    cluster.configure(shards=2)
    assert 'tables.t.columns.v.type is "bytes" here, but "string"' in node.call("load", "-", code=2).stderr
    site.tables(table_text(), table_text(name="u"))
    cluster.configure(shards=2)
    assert 'tables is "t, u" here, but "t"' in node.call("check", code=2).stderr

    site.tables(table_text())
    cluster.configure(shards=2)
    assert "by themselves" in node.call("restore", code=2).stderr
    node.config.write_text(node.config.read_text().replace(str(site.out), str(site.folder / "unmounted")))
    assert "check that output_dir is the shared one" in node.call("run", code=1).stderr


def test_nodes_tell_when_something_else_takes_their_source_partitions(site, topic, cluster):
    site.tables(table_text(topic))
    cluster.configure(shards=1, session_s=2)
    member, stray, _ = cluster.nodes
    text = stray.config.read_text().replace(str(site.out), "unshared").replace(str(cluster.backups), "backups")
    stray.config.write_text(text)
    member.start()
    stray.start()
    until(lambda: "check that all nodes share output_dir" in member.log(), "the node to tell")
    assert "no node of this cluster reads" in cluster.status()["problem"]
    stray.leave()
    until(lambda: member.get("/readyz"), "the node to be ready again")
