"""The CPU of three nodes against that of one process: on a backlog, and then on a steady stream.

On that stream, it also counts the requests of three nodes that use MinIO.
"""

import json
import time

from faulty_proxy import FaultyProxy, faulty_proxy
from minio_server import minio_server

from ..bucket import Bucket
from ..check import files_under
from ..future import Future
from ..inputs import lines_of, output_of
from ..installation import Installation
from ..nodes import Nodes
from ..places import CORES
from ..plan import Plan
from ..service import Service, started
from ..steady import EVENTS_PER_S, send_steadily
from ..timing import Sample, Samples, in_turn
from ..topic import Topic, bytes_in, new_topic

NODES, SHARDS = 3, 8
STEADY_S = 120
WATCH_S = 0.25


def wait_until_published(topic: Topic, zipperd: Installation, services: list[Service]) -> None:
    def has_caught_up() -> bool:
        """The metrics are cheap to ask for, but may be a second old."""
        if any(service.metric("zipperd_consumer_lag") > 0 for service in services):
            return False
        partitions = json.loads(zipperd.call("status", "--json"))["kafka"]["partitions"]
        read = [each["offset"] for each in partitions if each["topic"] == topic.name]
        return sum(read) == topic.sent and all(each["lag"] == 0 for each in partitions)

    services[0].wait(has_caught_up, "it had caught up", every_s=WATCH_S)
    zipperd.call("flush")


def usage(services: list[Service], began: float, cpu_before_s: float = 0) -> Sample:
    return {
        "wall_s": time.monotonic() - began,
        "cpu_s": sum(service.cpu_s() for service in services) - cpu_before_s,
        "peak_mib": max(service.peak_mib() for service in services),
    }


def backlogs(plan: Plan, topic: Topic) -> Samples:
    count, truth = plan.inputs.count(), plan.inputs.truth()

    def one_process() -> Sample:
        zipperd, began = Installation(plan.vacant("zipperd"), topic), time.monotonic()
        with started(zipperd) as service:
            wait_until_published(topic, zipperd, [service])
            sample = usage([service], began)
        zipperd.check(truth)
        return sample | {"events": count, "topic_bytes": source_bytes}

    def three_nodes() -> Sample:
        nodes, began = Nodes(plan.vacant("nodes"), topic, NODES, SHARDS), time.monotonic()
        with nodes.running() as services:
            wait_until_published(topic, nodes.first, services)
            sample = usage(services, began) | {"topic_bytes": bytes_in(topic.brokers, nodes.charter()["topic"])}
        nodes.first.check(truth)
        nodes.drop_topics()
        backups = sum(path.stat().st_size for path in files_under(nodes.first.folder.parent / "backups"))
        output = sum(path.stat().st_size for path in files_under(nodes.first.zipper))
        return sample | {"events": count, "backup_bytes": backups, "output_bytes": output}

    topic.send(lines_of(plan.inputs.events()))
    source_bytes = bytes_in(topic.brokers, topic.name)
    return in_turn(plan.rounds, {"One process": one_process, "Three nodes": three_nodes})


def requests_per_second(proxy: FaultyProxy, duration_s: float) -> Sample:
    """In the two classes that S3 bills. Deletes are free."""
    reads = sum(each.method in ("GET", "HEAD") and "list-type" not in each.target for each in proxy.records)
    deletes = sum(each.method == "DELETE" or "?delete" in each.target for each in proxy.records)
    return {"reads_per_s": reads / duration_s, "writes_per_s": (len(proxy.records) - reads - deletes) / duration_s}


def streams(plan: Plan, topic: Topic, bucket: Bucket, proxy: FaultyProxy) -> Samples:
    """All sides follow the topic at the same time."""
    future = Future(plan.inputs.future(1), plan.vacant("rest.jsonl"))
    events = future.take(min(STEADY_S * EVENTS_PER_S, plan.inputs.orders * 6 // 25))
    alone, nodes = Installation(plan.vacant("zipperd"), topic), Nodes(plan.vacant("nodes"), topic, NODES, SHARDS)
    remote = Nodes(plan.vacant("remote"), topic, NODES, SHARDS, bucket)
    topic.send(output_of(plan.inputs.past(1)))
    with started(alone) as service, nodes.running() as services, remote.running() as remote_services:
        sides = {
            "One process, steady": (alone, [service]),
            "Three nodes, steady": (nodes.first, services),
            "Three nodes on MinIO, steady": (remote.first, remote_services),
        }
        for zipperd, running in sides.values():
            wait_until_published(topic, zipperd, running)
        for each in (service, *services, *remote_services):
            each.wait_until_quiet()
        before, began = {side: usage(running, 0)["cpu_s"] for side, (_, running) in sides.items()}, time.monotonic()
        proxy.records.clear()
        send_steadily(topic, events)
        requests = requests_per_second(proxy, time.monotonic() - began)
        samples: Samples = {}
        for side, (zipperd, running) in sides.items():
            wait_until_published(topic, zipperd, running)
            samples[side] = [usage(running, began, before[side]) | {"changes": len(events)}]
        samples["Three nodes on MinIO, steady"][0] |= requests
        topic.send(lines_of(future.rest()))
        for zipperd, running in sides.values():
            wait_until_published(topic, zipperd, running)
    nodes.drop_topics()
    remote.drop_topics()
    for checked in alone, nodes, remote:
        checked.check(plan.inputs.truth())
    return samples


def measure(plan: Plan) -> Samples:
    with plan.kafka() as brokers:
        with new_topic(brokers, partitions=NODES * CORES) as topic:
            samples = backlogs(plan, topic)
        with (
            new_topic(brokers, partitions=NODES * CORES) as topic,
            minio_server() as store,
            faulty_proxy(store.url) as proxy,
        ):
            return samples | streams(plan, topic, Bucket(store, proxy.url), proxy)
