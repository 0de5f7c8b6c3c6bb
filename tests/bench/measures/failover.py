"""From the death of one of two nodes until the other has published all of its shards, which are on MinIO."""

import shutil
import time

from minio_server import minio_server

from ..bucket import Bucket
from ..check import files_under
from ..future import Future
from ..nodes import Nodes, shards_of
from ..plan import Plan
from ..service import Service, started
from ..timing import Sample, Samples, in_turn
from ..topic import Topic, new_topic
from .cluster import wait_until_published

SHARDS = 4
REPEATS = 9  # of the shop, which leaves each node with 1 GB
TAIL_EVENTS = 20_000  # between the last backup and the death


def failover(nodes: Nodes, survivor: Service, topic: Topic, future: Future, tail: int) -> Sample:
    """The node that dies gets its shards afresh, so they have just been backed up."""
    doomed_member = nodes.members[1]
    with started(doomed_member) as doomed:
        nodes.wait_until_shared_out([survivor, doomed])
        shards = shards_of(doomed)
        for service in (survivor, doomed):
            service.wait_until_quiet()
        for shard in shards:  # the survivor must restore them
            shutil.rmtree(nodes.state_of(nodes.first, shard))
        state_bytes = sum(
            path.stat().st_size for shard in shards for path in files_under(nodes.state_of(doomed_member, shard))
        )
        topic.send(future.take(tail))
        wait_until_published(topic, nodes.first, [survivor, doomed])
        epochs = {shard: nodes.publishing_epoch(shard) for shard in shards}
        assert all(epochs.values())
        topic.send(future.take(tail // 20))
        began, cpu_s = time.monotonic(), survivor.cpu_s()
        doomed.process.kill()
        doomed.process.wait()
    survivor.wait(lambda: all(nodes.publishing_epoch(s) > epochs[s] for s in shards), "it had published", every_s=0.2)
    return {
        "wall_s": time.monotonic() - began,
        "cpu_s": survivor.cpu_s() - cpu_s,
        "peak_mib": survivor.peak_mib(),
        "state_bytes": state_bytes,
    }


def measure(plan: Plan) -> Samples:
    future = Future(plan.inputs.future(REPEATS), plan.vacant("rest.jsonl"))
    tail = min(TAIL_EVENTS, plan.inputs.orders // (4 * plan.rounds))
    with plan.kafka() as brokers, new_topic(brokers, partitions=4) as topic, minio_server() as store:
        nodes = Nodes(plan.vacant("nodes"), topic, 2, SHARDS, Bucket(store))
        with started(nodes.first) as survivor:
            nodes.wait_until_shared_out([survivor])
            nodes.first.load_stream(plan.inputs.past(REPEATS))
            survivor.wait_until_quiet()
            samples = in_turn(plan.rounds, {"Failover": lambda: failover(nodes, survivor, topic, future, tail)})
            nodes.first.call("load", future.rest())
            wait_until_published(topic, nodes.first, [survivor])
        nodes.drop_topics()
        nodes.check(plan.inputs.truth_of_stream(REPEATS))
    return samples
