"""A cluster that has only Kafka and a bucket, also when the bucket is slow."""

import json
import random
import re
import shutil
import signal
from pathlib import Path
from urllib.parse import unquote

import pytest

from faulty_proxy import Gate, at_random, no_faults
from harness import DAY, SEED, T0, assert_same, brokers, canonical, debezium, insert, row, table_text, until
from nodes import SESSION_S, S3Cluster, Trade
from s3_site import is_put


@pytest.fixture
def site(lake):
    return lake


@pytest.fixture
def cluster(site):
    made = S3Cluster(site)
    yield made
    made.stop_all()


def is_download(request):
    return request.method == "GET" and re.search(r"/backups/.*\.sst", unquote(request.target.split("?")[0]))


def test_nodes_die_and_lose_their_disks_while_requests_fail(site, topic, cluster):
    site.orders(topic=topic, flush="interval_s = 2;")
    cluster.configure(shards=3, backup_s=5)
    first, second, outsider = cluster.nodes
    with Trade(topic, orders=300) as trade:
        cluster.start(first, second)
        site.proxy.plan = at_random(SEED, 0.02)
        for victim in first, second:
            cluster.wait_for_commits(range(3))
            victim.kill()
            shutil.rmtree(victim.state)
            cluster.settle()
            cluster.start(victim)
    truth = trade.close()
    until(lambda: outsider.call("flush") and canonical(site.iceberg_rows()) == canonical(truth), "the rows to be right")
    site.proxy.plan = no_faults
    outsider.call("verify")
    cluster.leave()

    cluster.configure(shards=2)
    outsider.call("reshard")
    assert_same(site.iceberg_rows(), truth)
    assert len({key.split("/")[1] for key in site.keys("_cluster/")}) == 1


def test_a_commit_that_arrives_after_the_next_claim_is_refused(site, topic, cluster):
    site.tables(table_text(topic))
    cluster.configure(shards=1)
    zombie, heir, _ = cluster.nodes
    cluster.start(zombie)
    cluster.start(heir)
    if heir.shards():
        zombie, heir = heir, zombie
    owner = f':{zombie.process.pid}"'.encode()
    site.proxy.plan = gate = Gate(lambda request: is_put(request, r"/shards/0/\d+\.json") and owner in request.body)
    topic.insert(range(5))
    gate.await_request()
    zombie.process.send_signal(signal.SIGSTOP)
    topic.insert(range(5, 10))
    cluster.settle(heir)
    site.wait_for_ids(range(10))

    gate.open()
    zombie.process.send_signal(signal.SIGCONT)
    until(lambda: "lost shard" in zombie.log(), "the node to learn of its loss")
    cluster.settle()
    topic.insert([10])
    site.wait_for_ids(range(11))
    heir.call("verify")
    commits = [json.loads(site.read(key)) for key in cluster.manifests(0)]
    assert [each["epoch"] for each in commits] == sorted(each["epoch"] for each in commits)
    assert len({(each["epoch"], each["owner"]) for each in commits}) == len({each["epoch"] for each in commits}) > 1


def test_dead_letters_that_a_former_owner_overwrites_come_back(site, topic, cluster):
    site.tables(table_text(topic))
    cluster.configure(shards=1)
    zombie, heir, _ = cluster.nodes
    cluster.start(zombie)
    topic.send([(0, "{one")])
    until(site.rejected, "the first owner to publish")
    [(key, stale)] = ((key, site.read(key)) for key in site.keys("_rejected/"))
    zombie.process.send_signal(signal.SIGSTOP)
    heir.start()
    topic.send([(0, "{two"), (0, "{three")])
    until(lambda: len(site.rejected()) == 3, "the next owner to publish")
    site.store.put(site.bucket, f"{site.prefix}/{key}", stale)  # as a request that was under way would
    zombie.process.send_signal(signal.SIGCONT)
    until(lambda: len(site.rejected()) == 3, "the dead letters to be written again")


def test_a_version_hint_that_a_former_committer_overwrites_comes_back(site, topic, cluster):
    site.tables(table_text(topic))
    cluster.configure(shards=1)
    zombie, heir, _ = cluster.nodes
    hint = "t/_iceberg/zipper/metadata/version-hint.text"
    cluster.start(zombie)
    topic.insert([0])
    site.wait_for_ids([0])
    zombie.call("flush")
    stale = site.read(hint)
    site.proxy.plan = gate = Gate(lambda request: is_put(request, hint))
    topic.insert([1])
    gate.await_request()
    zombie.process.send_signal(signal.SIGSTOP)
    site.proxy.plan = no_faults
    heir.start()
    topic.insert([2])
    until(lambda: len(site.iceberg_rows()) == 3, "the next committer to publish")
    newest = site.read(hint)

    # The former committer is still in its write, and dies before it can correct the hint itself.
    site.proxy.plan = Gate(lambda request: is_put(request, hint) and int(request.body) < int(newest))
    zombie.process.send_signal(signal.SIGCONT)
    until(lambda: "lost shard" in zombie.log(), "the node to learn of its loss")
    until(lambda: len(cluster.status(heir)["cluster"]["nodes"]) == 2, "the node to send heartbeats")
    site.store.put(site.bucket, f"{site.prefix}/{hint}", stale)
    zombie.kill()
    until(lambda: site.read(hint) == newest, "the hint to be written again")


@pytest.mark.parametrize(
    "is_slow", [is_download, lambda request: is_put(request, "/backups/.*sst")], ids=["restore", "backup"]
)
def test_slow_storage_holds_up_no_rebalance_and_expels_no_node(site, topic, cluster, is_slow):
    site.orders(topic=topic)
    cluster.configure(shards=4, backup_s=3600)
    first, second, third = cluster.nodes
    with Trade(topic, orders=300) as trade:
        cluster.start(first)
        cluster.wait_for_commits(range(4), 2)
        site.proxy.plan = gate = Gate(is_slow)
        second.start()
        gate.await_request()
        third.start()
        until(lambda: third.metric("zipperd_shard_owner"), "the group to give the third node a shard")
        # These take longer than max.poll.interval.ms.
        staying = cluster.last_commits()
        until(
            lambda: any(now > then + 2 * SESSION_S for then, now in zip(staying, cluster.last_commits(), strict=True)),
            "a shard that has not moved to go on",
        )
        gate.open()
        cluster.settle()
    cluster.assert_rows_become(trade.close())
    assert not [node for node in cluster.nodes if "lost shard" in node.log()]


def test_a_node_that_is_restoring_stops_when_it_is_told_to(site, topic, cluster):
    site.tables(table_text(topic))
    cluster.configure(shards=1)
    first, second, _ = cluster.nodes
    first.load(map(insert, range(10)))
    site.proxy.plan = gate = Gate(is_download)
    second.start()
    gate.await_request()
    second.leave()
    gate.open()
    cluster.start(second)
    assert len(json.loads(second.call("history", "t", 9, "--json").stdout)) == 1


def test_a_returning_node_fetches_only_the_files_that_it_lacks(site, topic, cluster):
    site.tables(table_text(topic), flush="interval_s = 3600;")
    cluster.configure(shards=1, backup_s=3600)
    returning, other, _ = cluster.nodes
    dice = random.Random(SEED)
    returning.load(debezium("c", 1, row(dice.randbytes(500).hex(), key)) for key in range(2000))
    returning.call("flush")  # RocksDB turns its log into table files when it opens

    def bytes_fetched(node):
        start = len(site.proxy.records)
        cluster.start(node)
        fetched = sum(record.received for record in site.proxy.records[start:] if is_download(record))
        node.leave()
        assert "restored the backup" in node.log()
        return fetched

    assert bytes_fetched(other) > 1_000_000 > 100_000 > bytes_fetched(returning)
    returning.call("verify")


def test_the_watermark_waits_for_a_shard_that_is_behind(site, topic, cluster):
    site.tables(table_text(topic, settings="complete_after_s = 0;"))
    cluster.configure(shards=2, session_s=60)
    first, second, _ = cluster.nodes
    cluster.start(first, second)
    topic.insert(range(1, 9))
    site.wait_for_ids(range(1, 9))

    [shard] = second.shards()
    site.proxy.plan = gate = Gate(lambda request: is_put(request, f"/shards/{shard}/"))
    topic.send((key, debezium("c", DAY + key, row("a", key))) for key in range(10, 30))

    def watermark_of(number):
        manifest = json.loads(site.read(cluster.manifests(number)[-1]))
        return manifest["tables"]["t"].get("watermark_ms", 0) / 1000 - T0

    until(lambda: watermark_of(1 - shard) > DAY, "the other shard to pass midnight")
    assert "is not complete" in first.call("wait", "t", "2024-10-04", "--timeout", 0, code=1).stderr
    assert first.metric("zipperd_watermark_timestamp_seconds")[0] < T0 + DAY
    gate.open()
    first.call("wait", "t", "2024-10-04", "--timeout", 60)
    site.wait_for_ids([*range(1, 9), *range(10, 30)])

    topic.send([(0, insert(9))])
    late = "zipperd_late_changes_total"
    until(lambda: sum(first.metric(late) + second.metric(late)) == 1, "the late change to be counted")


def test_the_released_cluster_moves_from_a_file_system_to_a_bucket(site, cluster):
    local = cluster.nodes[0]
    shutil.unpack_archive(Path(__file__).parent / "released/cluster-2.tar.gz", local.folder)
    local.config.write_text(f'{local.config.read_text()}kafka = {{ brokers = "{brokers()}"; }};\n')
    local.out = local.folder / "var/out"
    rows = local.rows()
    local.call("flush")
    for folder, prefix in (local.out, site.prefix), (local.folder / "var/backup", "backups"):
        for path in filter(Path.is_file, folder.rglob("*")):
            site.store.put(site.bucket, f"{prefix}/{path.relative_to(folder)}", path.read_bytes())
    shutil.rmtree(local.folder / "var")

    site.config.write_text(local.config.read_text())
    site.use_s3(backups=True)
    site.call("flush")
    site.call("verify")
    assert rows
    assert_same(site.iceberg_rows(), rows)
