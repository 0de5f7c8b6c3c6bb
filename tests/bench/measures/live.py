"""The service on a live topic: a steady stream, then idleness, then restarts after a kill."""

import statistics
import time
from concurrent.futures import ThreadPoolExecutor

from ..check import files_under
from ..future import Future, adds_a_row
from ..iceberg import check_iceberg, merging
from ..installation import Installation
from ..plan import Plan
from ..service import WATCH_S, Service, started
from ..steady import EVENTS_PER_S, send_steadily
from ..timing import Sample, Samples, in_turn
from ..topic import Topic, new_topic
from ..visible import rows_under

INTERVAL_S = 5
STEADY_S = 60
IDLE_S = 15
FLUSHES = "zipperd_flush_duration_seconds_count"


def steady(zipperd: Installation, service: Service, topic: Topic, events: list[bytes]) -> Sample:
    """The topic has one partition, so the count of rows in the folder tells which events have reached it."""
    rows_before, rows_due = rows_under(zipperd.zipper), sum(map(adds_a_row, events))
    files_before, written_before, cpu_before = set(files_under(zipperd.table)), service.bytes_written(), service.cpu_s()
    readable_times: list[float] = []
    flushes, began = service.metric(FLUSHES), time.monotonic()

    def all_are_readable() -> bool:
        nonlocal flushes
        if (count := service.metric(FLUSHES)) > flushes:
            flushes, now = count, time.monotonic()
            readable_times.extend([now] * (rows_under(zipperd.zipper) - rows_before - len(readable_times)))
        return len(readable_times) >= rows_due

    with ThreadPoolExecutor() as pool:
        sending = pool.submit(send_steadily, topic, events)
        service.wait(all_are_readable, "every event was in a file", every_s=WATCH_S)
    delays = [readable - due for due, readable in zip(sending.result(), readable_times, strict=True)]

    # Replaced files stay for retain_s, and the current ones have two names.
    new_files = {
        (status := path.stat()).st_ino: status.st_size for path in set(files_under(zipperd.table)) - files_before
    }
    return {
        "wall_s": time.monotonic() - began,
        "cpu_s": service.cpu_s() - cpu_before,
        "peak_mib": service.peak_mib(),
        "changes": len(events),
        "median_delay_s": statistics.median(delays),
        "p99_delay_s": statistics.quantiles(delays, n=100, method="inclusive")[98],
        "output_bytes": sum(new_files.values()),
        "written_bytes": service.bytes_written() - written_before,
    }


def idle(service: Service) -> Sample:
    began, cpu_s = time.monotonic(), service.cpu_s()
    time.sleep(IDLE_S)
    return {"wall_s": time.monotonic() - began, "cpu_s": service.cpu_s() - cpu_s, "peak_mib": service.peak_mib()}


def restart(zipperd: Installation, topic: Topic, future: Future) -> Sample:
    """Times a start with one event waiting, and leaves the next start to recover from a kill."""
    topic.send(future.take(1))
    began = time.monotonic()
    with started(zipperd) as service:
        service.wait(lambda: service.metric("zipperd_changes_total") > 0, "it applied a change")
        sample = {"wall_s": time.monotonic() - began, "cpu_s": service.cpu_s(), "peak_mib": service.peak_mib()}
        service.process.kill()
    return sample


def start_future(plan: Plan) -> tuple[Future, list[bytes]]:
    future = Future(plan.inputs.future(1), plan.scratch / "rest.jsonl")
    return future, future.take(min(STEADY_S * EVENTS_PER_S, plan.inputs.orders // 8))


def merge_on_read(plan: Plan) -> Sample:
    future, events = start_future(plan)
    with plan.kafka() as brokers, new_topic(brokers, partitions=1) as topic:
        zipperd = Installation(plan.vacant("zipperd-merging"), topic, flush=merging(INTERVAL_S))
        zipperd.load_stream(plan.inputs.past(1))
        with started(zipperd) as service:
            service.wait_until_ready()
            service.wait_until_quiet()
            began, cpu_before = time.monotonic(), service.cpu_s()
            send_steadily(topic, events)
            service.wait_for_changes(len(events))
            zipperd.call("flush")
            sample = {"wall_s": time.monotonic() - began, "cpu_s": service.cpu_s() - cpu_before}
            sample |= {"peak_mib": service.peak_mib(), "changes": len(events)}
    zipperd.call("load", future.rest())
    check_iceberg(zipperd, plan.inputs.truth())
    return sample


def measure(plan: Plan) -> Samples:
    truth, (future, events) = plan.inputs.truth(), start_future(plan)
    with plan.kafka() as brokers, new_topic(brokers, partitions=1) as topic:
        zipperd = Installation(plan.vacant("zipperd"), topic, flush=f"interval_s = {INTERVAL_S};")
        zipperd.load_stream(plan.inputs.past(1))
        with started(zipperd) as service:
            service.wait_until_ready()
            service.wait_until_quiet()
            samples = {"Steady": [steady(zipperd, service, topic, events)], "Idle": [idle(service)]}
            service.process.kill()
        samples |= in_turn(plan.rounds, {"Restart": lambda: restart(zipperd, topic, future)})
        zipperd.call("backfill")
    zipperd.call("load", future.rest())
    zipperd.check(truth)
    return samples | {"Steady, merge-on-read": [merge_on_read(plan)]}
