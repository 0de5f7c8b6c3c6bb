"""CPU on a steady stream: merge-on-read against Flink with Iceberg's upsert sink, side by side on one topic."""

import time
from pathlib import Path

import duck
import shop
from server_process import ServerError

from .. import peers
from ..check import require_equal
from ..equality_deletes import create_view
from ..future import Future
from ..iceberg import EXTENSIONS, check_iceberg, iceberg_scan, merging
from ..inputs import lines_of, output_of, present_s
from ..installation import Installation
from ..peers.upsert_job import UpsertJob, upserting
from ..plan import Plan
from ..service import Service, started
from ..steady import EVENTS_PER_S, send_steadily
from ..timing import Samples
from ..topic import Topic, new_topic
from ..variants import order_no

INTERVAL_S = 5
REHEARSAL_S, SETTLING_S, MEASURED_S = 40, 10, 60
BURST = 100_000
WARM_UP_DAYS = 2  # the stream begins this much earlier than that of `live`, to have events for the warm-up
FULL_ORDERS = 500_000  # a trial with fewer orders has shorter phases
LAG_MAX = 3 * INTERVAL_S * EVENTS_PER_S
COLUMNS = """order_id, order_status_code, deliver_status_code, product_amt, freight_amt, pay_amt, discount_amt,
    buyer_id::VARCHAR, buyer_name, address_info, platform_name, source_name, extra,
    create_time::VARCHAR, modify_time::VARCHAR"""


def side_by_side(service: Service, flink: UpsertJob, topic: Topic, events: list[bytes]) -> Samples:
    """The stream is already flowing, and this lasts a whole number of intervals, so both sides commit as often."""
    began, ours, theirs, jit_s = time.monotonic(), service.cpu_s(), flink.cpu_s(), flink.jit_s()
    send_steadily(topic, events)
    ours, theirs, jit_s = service.cpu_s() - ours, flink.cpu_s() - theirs, flink.jit_s() - jit_s
    both = {"wall_s": time.monotonic() - began, "changes": len(events)}
    for name, done in ("zipperd", service.metric("zipperd_changes_total")), ("Flink", flink.offset()):
        if topic.sent - done > LAG_MAX:
            raise ServerError(f"{name} fell {topic.sent - done:.0f} events behind, so its CPU would mean nothing")
    return {
        "zipperd beside Flink": [both | {"cpu_s": ours, "peak_mib": service.peak_mib()}],
        "Flink with Iceberg": [both | {"cpu_s": theirs - jit_s, "jit_s": jit_s, "peak_mib": flink.peak_mib()}],
    }


def check_latest(table: Path, zipperd: Installation, keys: set[str]) -> None:
    """Flink's table must have the open versions of these keys in zipperd's, which is checked against the truth."""
    digest = f"SELECT count(*), sum(hash({COLUMNS})) FROM"
    are_latest = f"zipper_end_time = '{shop.OPEN_END}' AND order_id IN (SELECT unnest(string_split(?, ' ')))"
    with duck.connect(*EXTENSIONS) as database:
        create_view(database, "latest", table, key="order_id")
        wanted = database.execute(f"{digest} {iceberg_scan(zipperd)} WHERE {are_latest}", [" ".join(keys)]).fetchall()
        require_equal(table, database.execute(f"{digest} latest").fetchall(), wanted)


def measure(plan: Plan) -> Samples:
    begin_s, events = present_s(1) - WARM_UP_DAYS * shop.DAY, plan.scratch / "events.jsonl"
    events.write_bytes(b"".join(output_of(plan.inputs.stream(1, from_s=begin_s))))
    keys = [order_no(event).decode() for event in lines_of(events)]
    future, scale = Future(events, plan.scratch / "rest.jsonl"), min(1, plan.inputs.orders / FULL_ORDERS)
    sizes = BURST, *(seconds * EVENTS_PER_S for seconds in (REHEARSAL_S, SETTLING_S, MEASURED_S))
    burst, rehearsal, settling, measured = (future.take(round(size * scale)) for size in sizes)
    classes = plan.vacant("classes")
    peers.compile_flink_job(classes)

    with plan.kafka() as brokers, new_topic(brokers, partitions=1) as topic:
        zipperd = Installation(plan.vacant("zipperd"), topic, merging(INTERVAL_S))
        zipperd.load_stream(plan.inputs.stream(1, to_s=begin_s))
        ends = len(burst) + len(rehearsal), len(keys)
        with started(zipperd) as service, upserting(classes, topic, plan.vacant("flink"), INTERVAL_S, ends) as flink:
            topic.send(burst)
            flink.wait_for_offset(topic.sent, rehearsing=True)
            send_steadily(topic, rehearsal)
            flink.wait_for_offset(topic.sent)
            service.wait_for_changes(topic.sent)
            service.wait_until_quiet()
            send_steadily(topic, settling)
            samples = side_by_side(service, flink, topic, measured)
            topic.send(lines_of(future.rest()))
            service.wait_for_changes(topic.sent)
            zipperd.call("flush")
            flink.wait_until_finished()
    check_iceberg(zipperd, plan.inputs.truth())
    check_latest(flink.table, zipperd, set(keys))
    return samples
