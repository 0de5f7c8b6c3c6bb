"""`load` to MinIO against the local disk, and the requests of a flush that changes one key."""

from pathlib import Path

from faulty_proxy import faulty_proxy
from minio_server import minio_server
from s3_server import S3Server

from ..bucket import Bucket
from ..inputs import lines_of
from ..installation import Installation
from ..plan import Plan
from ..service import started
from ..timing import Sample, Samples, in_turn

WARM_UP_FLUSHES, FLUSHES = 3, 20


def installed(plan: Plan, bucket: Bucket, flush: str = "") -> Installation:
    zipperd = Installation(plan.vacant("zipperd"), flush=flush)
    bucket.take_output_of(zipperd)
    return zipperd


def count_requests(plan: Plan, store: S3Server, events: Path) -> list[Sample]:
    """The last changes of the binlog come one at a time. With retain_s = 0, each flush also expires a commit."""
    last = WARM_UP_FLUSHES + FLUSHES
    base, change = plan.scratch / "base.jsonl", plan.scratch / "change.jsonl"
    lines = lines_of(events)
    with base.open("wb") as out:
        out.writelines(next(lines) for _ in range(plan.inputs.count() - last))
    samples: list[Sample] = []
    with faulty_proxy(store.url) as proxy:
        bucket = Bucket(store, proxy.url)
        zipperd = installed(plan, bucket, "interval_s = 3600; retain_s = 0;")
        zipperd.call("load", base)
        with started(zipperd) as service:
            service.wait_until_ready()
            for line in lines:
                change.write_bytes(line)
                proxy.records.clear()
                zipperd.call("load", change)
                samples.append({"requests": len(proxy.records)})
    bucket.move_to_disk(zipperd)
    zipperd.check(plan.inputs.truth())
    return samples[WARM_UP_FLUSHES:]


def measure(plan: Plan) -> Samples:
    events, count, truth = plan.inputs.events(), plan.inputs.count(), plan.inputs.truth()

    def to_disk() -> Sample:
        return plan.checked_load(events, truth) | {"events": count}

    def to_minio() -> Sample:
        bucket = Bucket(store)
        zipperd = installed(plan, bucket)
        sample = zipperd.load(events)
        bucket.move_to_disk(zipperd)
        zipperd.check(truth)
        return sample | {"events": count}

    with minio_server() as store:
        samples = in_turn(plan.rounds, {"Load to the local disk": to_disk, "Load to MinIO": to_minio})
        return samples | {"A flush of one key to MinIO": count_requests(plan, store, events)}
