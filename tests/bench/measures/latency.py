"""From Kafka to a row that a reader of Iceberg finds, with a merge-on-read flush every second."""

import statistics
import threading
import time
from collections.abc import Iterator
from concurrent.futures import ThreadPoolExecutor
from contextlib import contextmanager
from functools import cache
from pathlib import Path
from typing import NamedTuple

import duck

from ..future import Future
from ..iceberg import EXTENSIONS, check_iceberg, current_snapshot, iceberg_scan, location, merging, newest_version
from ..installation import Installation
from ..plan import Plan
from ..service import WATCH_S, Service, started
from ..steady import EVENTS_PER_S, send_steadily
from ..timing import Sample, Samples
from ..topic import Topic, new_topic

STEADY_S = 30
LOOK_S = 0.01


class Commit(NamedTuple):
    seen_at: float
    snapshot: int


@contextmanager
def commits_to(table: Path) -> Iterator[list[Commit]]:
    """Gives a list that grows with each new version of the table."""
    commits, done = list[Commit](), threading.Event()

    def watch(known: int) -> None:
        while not done.wait(LOOK_S):
            if (version := newest_version(table)) != known:
                commits.append(Commit(time.monotonic(), current_snapshot(table, version)["snapshot-id"]))
                known = version

    with ThreadPoolExecutor() as pool:
        watching = pool.submit(watch, newest_version(table))
        try:
            yield commits
        finally:
            done.set()
            watching.result()


def steady(zipperd: Installation, service: Service, topic: Topic, events: list[bytes]) -> Sample:
    """The topic has one partition, so the count of a snapshot's rows tells which events have reached it."""

    @cache
    def rows_in(snapshot: int | None) -> int:
        with duck.connect(*EXTENSIONS) as database:
            return int(database.execute(f"SELECT count(*) FROM {iceberg_scan(zipperd, snapshot)}").fetchall()[0][0])

    rows_before = rows_in(None)
    with commits_to(location(zipperd)) as commits:
        began, cpu_before = time.monotonic(), service.cpu_s()
        due_times = send_steadily(topic, events)
        # Counting takes both cores, so it waits until the service has no more work.
        service.wait_for_changes(len(events))
        service.wait(lambda: service.metric("zipperd_unflushed_seconds") == 0, "it had flushed", WATCH_S)
        sample = {"wall_s": time.monotonic() - began, "cpu_s": service.cpu_s() - cpu_before}
        service.wait_until_quiet()
        rows_due = rows_before + len(due_times)
        service.wait(lambda: commits and rows_in(commits[-1].snapshot) >= rows_due, "it had committed every event")

    readable_times: list[float] = []
    for commit in commits:
        readable_times += [commit.seen_at] * (rows_in(commit.snapshot) - rows_before - len(readable_times))
    delays = [readable - due for due, readable in zip(due_times, readable_times, strict=True)]
    return sample | {
        "peak_mib": service.peak_mib(),
        "changes": len(events),
        "median_delay_s": statistics.median(delays),
        "p99_delay_s": statistics.quantiles(delays, n=100, method="inclusive")[98],
    }


def measure(plan: Plan) -> Samples:
    future = Future(plan.inputs.future(1), plan.scratch / "rest.jsonl")
    events = future.take(min(STEADY_S * EVENTS_PER_S, plan.inputs.orders // 5))
    with plan.kafka() as brokers, new_topic(brokers, partitions=1) as topic:
        zipperd = Installation(plan.vacant("zipperd"), topic, merging(interval_s=1))
        zipperd.load_stream(plan.inputs.past(1))
        with started(zipperd) as service:
            service.wait_until_ready()
            service.wait_until_quiet()
            sample = steady(zipperd, service, topic, events)
    zipperd.call("load", future.rest())
    check_iceberg(zipperd, plan.inputs.truth())
    return {"A commit every second": [sample]}
