"""One change and its flush in the running service, merge-on-read: a key with a million versions against ten."""

import time
from collections.abc import Callable, Iterator
from contextlib import contextmanager

from ..iceberg import iceberg_scan, merging
from ..one_key import OneKey, check_chain, event, write_events
from ..plan import Plan
from ..service import started
from ..timing import Sample, Samples, in_turn
from ..topic import new_topic

VERSIONS_AN_ORDER, FEW_VERSIONS = 2, 10
CHANGES_PER_ROUND = 3


@contextmanager
def chain(plan: Plan, brokers: str, versions: int) -> Iterator[Callable[[], Sample]]:
    """Gives a function that measures the next change. Checks the table afterwards."""
    with new_topic(brokers, partitions=1) as topic:
        zipperd = OneKey(plan.vacant(f"zipperd-{versions}"), topic, merging(interval_s=3600))
        zipperd.call("load", write_events(plan.scratch / "events.jsonl", versions))
        with started(zipperd) as service:

            def change() -> Sample:
                began, cpu_before, written_before = time.monotonic(), service.cpu_s(), service.bytes_written()
                topic.send([event(versions + topic.sent + 1)])
                service.wait_for_changes(topic.sent)
                zipperd.call("flush")
                return {
                    "wall_s": time.monotonic() - began,
                    "cpu_s": service.cpu_s() - cpu_before,
                    "written_bytes": service.bytes_written() - written_before,
                    "peak_mib": service.peak_mib(),
                    "changes": 1,
                    "versions": versions,
                }

            service.wait_until_ready()
            service.wait_until_quiet()
            yield change
    check_chain(iceberg_scan(zipperd), versions + topic.sent)


def measure(plan: Plan) -> Samples:
    with (
        plan.kafka() as brokers,
        chain(plan, brokers, VERSIONS_AN_ORDER * plan.inputs.orders) as long,
        chain(plan, brokers, FEW_VERSIONS) as short,
    ):
        sides = {"A change to a long chain": long, "A change to a short chain": short}
        return in_turn(plan.rounds * CHANGES_PER_ROUND, sides)
