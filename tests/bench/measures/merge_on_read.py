"""Merge-on-read in Parquet: the bytes that scattered updates write, and a query after many live flushes."""

import time
from collections.abc import Iterator
from contextlib import contextmanager
from functools import partial
from pathlib import Path
from random import Random

import duck
import shop

from ..as_of import as_of
from ..check import files_under, require_equal
from ..future import Future
from ..iceberg import EXTENSIONS, check_iceberg, iceberg_scan, merging
from ..installation import Installation
from ..plan import Plan
from ..service import Service, started
from ..timing import Sample, Samples, in_turn, warm
from ..variants import DAYS, open_order

SETTINGS = merging(interval_s=3600)
KEYS_PER_ORDER = 4  # so the default shop gives 2M keys
SCATTERED_FLUSHES = 300
LIVE_FLUSHES = 1000
QUERIES_PER_ROUND = 3


@contextmanager
def serving(zipperd: Installation) -> Iterator[Service]:
    with started(zipperd) as service:
        service.wait_until_ready()
        zipperd.call("flush")
        yield service


def sizes_under(folder: Path) -> dict[tuple[Path, int], int]:
    """A file that is replaced counts again."""
    return {(path, (status := path.stat()).st_mtime_ns): status.st_size for path in files_under(folder)}


def scattered_updates(plan: Plan) -> Sample:
    """Counts each file that appears below output_dir. None expires within its flush, so none is missed."""
    keys, dice, newest = KEYS_PER_ORDER * plan.inputs.orders, Random(1), dict[int, shop.Change]()
    batch, events = min(1000, keys // 2000), plan.vacant("updates.jsonl")
    zipperd = Installation(plan.vacant("scattered"), flush=f"{SETTINGS} retain_s = 5;")
    zipperd.load(plan.inputs.open_orders(keys))

    def update(key: int, number: int) -> str:
        before, second = (newest.get(key) or open_order(key, keys)).after, shop.OPENING_S + DAYS * shop.DAY + number
        assert before
        after = before | {"pay_amount": dice.randrange(500, 200000), "modify_time": second}
        newest[key] = shop.Change(second, before, after, keys + number)
        return f"{shop.debezium(newest[key])}\n"

    with serving(zipperd) as service:
        written, began = sizes_under(zipperd.table.parent), time.monotonic()
        bytes_before, all_before, cpu_before = sum(written.values()), service.bytes_written(), service.cpu_s()
        for flush in range(SCATTERED_FLUSHES):
            chosen = dice.sample(range(1, keys + 1), batch)
            events.write_text("".join(update(key, flush * batch + n + 1) for n, key in enumerate(chosen)))
            zipperd.call("load", events)
            written |= sizes_under(zipperd.table.parent)
        sample = {
            "wall_s": time.monotonic() - began,
            "cpu_s": service.cpu_s() - cpu_before,
            "peak_mib": service.peak_mib(),
            "changes": SCATTERED_FLUSHES * batch,
            "output_bytes": sum(written.values()) - bytes_before,
            "written_bytes": service.bytes_written() - all_before,
        }
    query = f"SELECT count(*), count(*) FILTER (zipper_end_time = '{shop.OPEN_END}') FROM {iceberg_scan(zipperd)}"
    with duck.connect(*EXTENSIONS) as database:
        require_equal(zipperd.table, database.execute(query).fetchall(), [(keys + sample["changes"], keys)])
    return sample


def after_live_flushes(plan: Plan) -> Installation:
    """The shop's past is loaded, and all of its future comes in equal parts."""
    zipperd = Installation(plan.vacant("live"), flush=SETTINGS)
    zipperd.load_stream(plan.inputs.past(1))
    count = plan.inputs.future(1).read_bytes().count(b"\n")
    future = Future(plan.inputs.future(1), plan.vacant("future.jsonl"))
    with serving(zipperd):
        for flush in range(LIVE_FLUSHES):
            zipperd.call("load", future.next_file(count * (flush + 1) // LIVE_FLUSHES - count * flush // LIVE_FLUSHES))
    return zipperd


def queries(plan: Plan) -> Samples:
    fresh = Installation(plan.vacant("fresh"), flush=SETTINGS)
    fresh.load(plan.inputs.events())
    tables = {"DuckDB after a fresh load": fresh, "DuckDB after live flushes": after_live_flushes(plan)}
    for zipperd in tables.values():
        check_iceberg(zipperd, plan.inputs.truth())

    def query(zipperd: Installation) -> Sample:
        warm(zipperd.table / "_store")
        return as_of(iceberg_scan(zipperd), *EXTENSIONS).sample | {"queries": 1}

    return in_turn(plan.rounds * QUERIES_PER_ROUND, {name: partial(query, each) for name, each in tables.items()})


def measure(plan: Plan) -> Samples:
    return {"Scattered updates": [scattered_updates(plan)]} | queries(plan)
