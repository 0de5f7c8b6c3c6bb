"""Three nodes that are killed, frozen, stopped and wiped at random. ZIPPERD_SEED changes the shops and the order."""

import random
import shutil
import signal
import time
from collections import Counter

import pytest

import iceberg
import shop
from harness import SEED, Site, Topic, until
from nodes import SESSION_S, Cluster, Trade

ROUNDS, BLOWS_A_ROUND = 6, 25


def strike(cluster, rng):
    node = rng.choice(cluster.nodes)
    blow = rng.choice(["kill", "kill and wipe", "stop", "freeze", "kill of all"])
    if blow == "freeze":
        node.process.send_signal(signal.SIGSTOP)
        time.sleep(rng.uniform(0, 2 * SESSION_S))  # the length of the fault, not a wait for anything
        node.process.send_signal(signal.SIGCONT)
        return blow
    for victim in cluster.nodes if blow == "kill of all" else [node]:
        assert victim.process.poll() is None, victim.log()[-900:]
        if blow == "stop":
            until(lambda victim=victim: victim.get("/healthz"), "the node to have started")
            victim.leave()
        victim.kill()
        if blow == "kill and wipe":
            shutil.rmtree(victim.state, ignore_errors=True)
        victim.start()
    return blow


@pytest.mark.parametrize("seed", range(SEED * ROUNDS, (SEED + 1) * ROUNDS))
def test_a_round_of_blows_loses_nothing(tmp_path, report, seed):
    rng, site, topic, blows = random.Random(seed), Site(tmp_path), Topic(), Counter()
    cluster = Cluster(site)
    site.orders(topic=topic)
    cluster.configure(shards=rng.choice([2, 5, 8]))
    form = list(shop.FORMATS)[seed % len(shop.FORMATS)]
    trade = Trade(topic, 2500, form, lambda change: change.number if form == "debezium" else 0)
    try:
        with trade:
            cluster.start()
            for _ in range(BLOWS_A_ROUND):
                time.sleep(rng.uniform(0, 2 * SESSION_S))
                blows[f"blows to a cluster: {strike(cluster, rng)}"] += 1
        cluster.assert_rows_become(trade.close())
        cluster.settle()
        cluster.nodes[0].call("verify")
        cluster.leave()
        iceberg.assert_follows(site)
    finally:
        cluster.stop_all()
    report(blows)
