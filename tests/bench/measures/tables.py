"""A database of 1,000 tables against one table: the CPU for each event, a flush of one change, and idle CPU."""

import time
from collections import defaultdict
from contextlib import ExitStack
from functools import partial
from pathlib import Path

from ..check import files_under, require_equal
from ..database import VERSIONS_A_KEY, Database, binlog, event, topic_for_each
from ..plan import Plan
from ..service import Service, started
from ..timing import Sample, Samples, in_turn, timed
from ..topic import Topic, new_topic

TABLES, EVENTS_AN_ORDER, PARTITIONS = 1000, 4, 4
ROWS_A_TABLE, WARM_UP_FLUSHES, FLUSHES, IDLE_S = 20, 3, 20, 20


def read_shared_topic(plan: Plan, topic: Topic, tables: int) -> Sample:
    zipperd = Database(plan.vacant("zipperd"), topic.brokers, topic.name)
    sample = timed(zipperd.command("backfill")).sample
    zipperd.check_tables(tables)
    require_equal("the number of versions", zipperd.count_versions(), topic.sent)
    return sample | {"events": topic.sent}


def on_a_shared_topic(plan: Plan, brokers: str, tables: int) -> Samples:
    events = plan.inputs.orders * EVENTS_AN_ORDER // VERSIONS_A_KEY * VERSIONS_A_KEY
    with ExitStack() as stack:
        sides = {}
        for side, count in ("One table on a topic", 1), ("Many tables on one topic", tables):
            topic = stack.enter_context(new_topic(brokers, PARTITIONS))
            topic.send(binlog(events, count))
            sides[side] = partial(read_shared_topic, plan, topic, count)
        return in_turn(plan.rounds, sides)


def sizes(folder: Path) -> dict[tuple[int, str], int]:
    """A file that has two links counts once."""
    return {(path.stat().st_ino, path.name): path.stat().st_size for path in files_under(folder)}


def flush_once(zipperd: Database, service: Service, before: dict[tuple[int, str], int]) -> Sample:
    """The time is the service's own, without the start of the command."""
    spent = service.metric("zipperd_flush_duration_seconds_sum")
    zipperd.call("flush")
    flush_s = service.metric("zipperd_flush_duration_seconds_sum") - spent
    after = sizes(zipperd.folder / "var")
    return {"flush_s": flush_s, "written_bytes": sum(max(size - before.get(f, 0), 0) for f, size in after.items())}


def flush_single_changes(plan: Plan, prefix: str, producer: Topic, tables: int) -> tuple[Samples, Database]:
    """Both services read the first table's topic, which gets the changes. They flush in turn."""
    first, loaded = f"{prefix}0000", tables * ROWS_A_TABLE
    samples: Samples = defaultdict(list)
    with ExitStack() as stack:
        sides = {}
        for side, topics, count in ("One change, one table", first, 1), ("One change, many tables", prefix, tables):
            zipperd = Database(plan.vacant(f"zipperd-{count}"), producer.brokers, topics, "interval_s = 3600;")
            service = stack.enter_context(started(zipperd))
            service.wait_for_changes(count * ROWS_A_TABLE)
            zipperd.call("flush")
            zipperd.check_tables(count)
            sides[side] = zipperd, service, count * ROWS_A_TABLE
        producer.name, numbers = first, range(loaded, loaded + WARM_UP_FLUSHES + FLUSHES)
        for sent, number in enumerate(numbers, 1):
            before = {side: sizes(zipperd.folder / "var") for side, (zipperd, _, _) in sides.items()}
            producer.send([event(number, 0, sent % ROWS_A_TABLE, False)])
            for _, service, rows in sides.values():
                service.wait_for_changes(rows + sent)
            for side, (zipperd, service, _) in sides.items():
                samples[side].append(flush_once(zipperd, service, before[side]) | {"peak_mib": service.peak_mib()})
        for zipperd, _, _ in sides.values():
            require_equal("the first table", zipperd.revisions(0), [*range(ROWS_A_TABLE), *numbers])
    return {side: each[WARM_UP_FLUSHES:] for side, each in samples.items()}, zipperd


def stay_idle(zipperd: Database, idle_s: float) -> Sample:
    """After a restart, with the default flush interval shortened so that idle flushes are part of it."""
    zipperd.config.write_text(zipperd.config.read_text().replace("interval_s = 3600;", "interval_s = 5;"))
    began = time.perf_counter()
    with started(zipperd) as service:
        service.wait_until_ready()
        start_s = time.perf_counter() - began
        service.wait(lambda: service.metric("zipperd_flush_duration_seconds_count") > 0, "it had flushed", 1)
        before = service.cpu_s()
        time.sleep(idle_s)
        return {"wall_s": idle_s, "cpu_s": service.cpu_s() - before, "peak_mib": service.peak_mib(), "start_s": start_s}


def with_a_topic_each(plan: Plan, brokers: str, tables: int) -> Samples:
    with topic_for_each(brokers, tables) as (prefix, producer):
        for table in range(tables):
            producer.name = f"{prefix}{table:04}"
            producer.send(event(table * ROWS_A_TABLE + key, table, key, True) for key in range(ROWS_A_TABLE))
        samples, many = flush_single_changes(plan, prefix, producer, tables)
        idle = stay_idle(many, max(IDLE_S * tables / TABLES, 1))
        return samples | {"Idle, with a topic for each table": [idle | {"tables": tables}]}


def measure(plan: Plan) -> Samples:
    """A trial with few orders has fewer tables."""
    tables = min(TABLES, plan.inputs.orders // 50)
    with plan.kafka() as brokers:
        return on_a_shared_topic(plan, brokers, tables) | with_a_topic_each(plan, brokers, tables)
