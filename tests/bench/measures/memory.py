"""Peak memory where it is hardest to bound: twelve heavy commands at once, and a key with three million versions."""

import json
import time
from concurrent.futures import ThreadPoolExecutor
from pathlib import Path

import duck
import shop

from .. import one_key
from ..check import require_equal
from ..future import Future
from ..inputs import present_s
from ..installation import Installation
from ..plan import Plan
from ..timing import Sample, Samples
from .history import export
from .merge_on_read import serving

VERSIONS_AN_ORDER = 6
LOADS, COMPARES, VERIFIES, HISTORIES = 3, 2, 2, 2
SNAPSHOT_DAYS = ("2024-10-27", "2024-10-28", "2024-10-29")  # before the present, so the loads do not change them


def avro_scan(folder: Path) -> str:
    return f"read_avro('{folder}/**/*.avro')"


def future_in_parts(plan: Plan) -> list[Path]:
    count = plan.inputs.future(1).read_bytes().count(b"\n")
    future = Future(plan.inputs.future(1), plan.scratch / "part.jsonl")
    sizes = (count * (part + 1) // LOADS - count * part // LOADS for part in range(LOADS))
    return [future.next_file(size).rename(plan.scratch / f"part-{part}.jsonl") for part, size in enumerate(sizes)]


def check_snapshot(zipperd: Installation, day: str) -> None:
    """Against the zipper table, which is checked against the truth."""
    digest = "SELECT count(*), sum(hash(order_id, order_status_code, pay_amt, address_info, modify_time)) FROM"
    live = f"zipper_start_time <= '{day} 23:59:59' AND '{day} 23:59:59' < zipper_end_time"
    folder = zipperd.table / "snapshot" / f"pt={day}"
    with duck.connect("avro") as database:
        wanted = database.execute(f"{digest} {avro_scan(zipperd.zipper)} WHERE {live}").fetchall()
        require_equal(folder, database.execute(f"{digest} {avro_scan(folder)}").fetchall(), wanted)


def twelve_commands(plan: Plan) -> Sample:
    """`compare` and `verify` exit 1, and so fail the run, if they find a fault."""
    zipperd, versions = Installation(plan.vacant("zipperd")), plan.inputs.orders
    zipperd.load_stream(plan.inputs.past(1))
    _, dump, _ = export(zipperd, plan.scratch)
    zipperd.config.write_text(zipperd.config.read_text().replace("tables = (", f"tables = ({one_key.TABLE}, "))
    zipperd.call("load", one_key.write_events(plan.scratch / "events.jsonl", versions))
    commands: list[tuple[str, *tuple[str | Path, ...]]] = [
        *[("history", one_key.NAME, one_key.KEY, "--json")] * HISTORIES,
        *[("load", part) for part in future_in_parts(plan)],
        *[("snapshot", "orders", day) for day in SNAPSHOT_DAYS],
        *[("compare", "orders", dump, "--at", shop.clock(present_s(1) - 1))] * COMPARES,
        *[("verify",)] * VERIFIES,
    ]

    with serving(zipperd) as service, ThreadPoolExecutor(len(commands)) as pool:
        began, cpu_before = time.monotonic(), service.cpu_s()
        printed = list(pool.map(lambda command: zipperd.call(*command), commands))
        sample = {"wall_s": time.monotonic() - began, "cpu_s": service.cpu_s() - cpu_before}
        sample |= {"peak_mib": service.peak_mib()}

    zipperd.check(plan.inputs.truth())
    for day in SNAPSHOT_DAYS:
        check_snapshot(zipperd, day)
    for history in printed[:HISTORIES]:
        require_equal("the length of the key's history", len(json.loads(history)), versions)
    return sample


def load_of_one_key(plan: Plan) -> Sample:
    zipperd, versions = one_key.OneKey(plan.vacant("zipperd")), VERSIONS_AN_ORDER * plan.inputs.orders
    sample = zipperd.load(one_key.write_events(plan.scratch / "events.jsonl", versions))
    one_key.check_chain(avro_scan(zipperd.zipper), versions)
    return sample | {"events": versions}


def measure(plan: Plan) -> Samples:
    return {"Twelve commands at once": [twelve_commands(plan)], "Load of one key": [load_of_one_key(plan)]}
