"""The CPU of three nodes against that of one process: on a backlog, and then on a steady stream."""

import json
import time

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
        nodes.drop_topic()
        backups = sum(path.stat().st_size for path in files_under(nodes.first.folder.parent / "backups"))
        output = sum(path.stat().st_size for path in files_under(nodes.first.zipper))
        return sample | {"events": count, "backup_bytes": backups, "output_bytes": output}

    topic.send(lines_of(plan.inputs.events()))
    source_bytes = bytes_in(topic.brokers, topic.name)
    return in_turn(plan.rounds, {"One process": one_process, "Three nodes": three_nodes})


def streams(plan: Plan, topic: Topic) -> Samples:
    """Both sides follow the topic at the same time."""
    future = Future(plan.inputs.future(1), plan.vacant("rest.jsonl"))
    events = future.take(min(STEADY_S * EVENTS_PER_S, plan.inputs.orders * 6 // 25))
    alone, nodes = Installation(plan.vacant("zipperd"), topic), Nodes(plan.vacant("nodes"), topic, NODES, SHARDS)
    topic.send(output_of(plan.inputs.past(1)))
    with started(alone) as service, nodes.running() as services:
        sides = {"One process, steady": (alone, [service]), "Three nodes, steady": (nodes.first, services)}
        for zipperd, running in sides.values():
            wait_until_published(topic, zipperd, running)
        for each in (service, *services):
            each.wait_until_quiet()
        before, began = {side: usage(running, 0)["cpu_s"] for side, (_, running) in sides.items()}, time.monotonic()
        send_steadily(topic, events)
        samples: Samples = {}
        for side, (zipperd, running) in sides.items():
            wait_until_published(topic, zipperd, running)
            samples[side] = [usage(running, began, before[side]) | {"changes": len(events)}]
        topic.send(lines_of(future.rest()))
        for zipperd, running in sides.values():
            wait_until_published(topic, zipperd, running)
            zipperd.check(plan.inputs.truth())
    nodes.drop_topic()
    return samples


def measure(plan: Plan) -> Samples:
    with plan.kafka() as brokers:
        with new_topic(brokers, partitions=NODES * CORES) as topic:
            samples = backlogs(plan, topic)
        with new_topic(brokers, partitions=NODES * CORES) as topic:
            return samples | streams(plan, topic)
