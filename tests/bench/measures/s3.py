"""`load` to MinIO against the local disk, and the requests of a flush that changes one key."""

import os
from pathlib import Path

from faulty_proxy import faulty_proxy
from minio_server import minio_server
from s3_server import CREDENTIALS, S3Server

from ..inputs import lines_of
from ..installation import Installation
from ..plan import Plan
from ..service import started
from ..timing import Sample, Samples, in_turn

WARM_UP_FLUSHES, FLUSHES = 3, 20


def installed(plan: Plan, bucket: str, endpoint: str, flush: str = "") -> Installation:
    zipperd = Installation(plan.vacant("zipperd"), flush=flush)
    lines = [line for line in zipperd.config.read_text().splitlines() if not line.startswith("output_dir")]
    lines += [f'output_dir = "s3://{bucket}/out";', f's3 = {{ endpoint = "{endpoint}"; }};']
    zipperd.config.write_text("\n".join(lines) + "\n")
    return zipperd


def move_to_disk(store: S3Server, bucket: str, zipperd: Installation) -> None:
    """Downloads the folder to where the check looks for it, and empties the bucket."""
    for key in store.sizes(bucket):
        if key.startswith("out/orders/zipper/"):
            path = zipperd.folder / "var" / key
            path.parent.mkdir(parents=True, exist_ok=True)
            path.write_bytes(store.get(bucket, key))
        store.delete(bucket, key)


def count_requests(plan: Plan, store: S3Server, events: Path) -> list[Sample]:
    """The last changes of the binlog come one at a time. With retain_s = 0, each flush also expires a commit."""
    last = WARM_UP_FLUSHES + FLUSHES
    base, change, bucket = plan.scratch / "base.jsonl", plan.scratch / "change.jsonl", store.new_bucket()
    lines = lines_of(events)
    with base.open("wb") as out:
        out.writelines(next(lines) for _ in range(plan.inputs.count() - last))
    samples: list[Sample] = []
    with faulty_proxy(store.url) as proxy:
        zipperd = installed(plan, bucket, proxy.url, "interval_s = 3600; retain_s = 0;")
        zipperd.call("load", base)
        with started(zipperd) as service:
            service.wait_until_ready()
            for line in lines:
                change.write_bytes(line)
                proxy.records.clear()
                zipperd.call("load", change)
                samples.append({"requests": len(proxy.records)})
    move_to_disk(store, bucket, zipperd)
    zipperd.check(plan.inputs.truth())
    return samples[WARM_UP_FLUSHES:]


def measure(plan: Plan) -> Samples:
    events, count, truth = plan.inputs.events(), plan.inputs.count(), plan.inputs.truth()
    os.environ.update(CREDENTIALS)

    def to_disk() -> Sample:
        return plan.checked_load(events, truth) | {"events": count}

    def to_minio() -> Sample:
        bucket = store.new_bucket()
        zipperd = installed(plan, bucket, store.url)
        sample = zipperd.load(events)
        move_to_disk(store, bucket, zipperd)
        zipperd.check(truth)
        return sample | {"events": count}

    with minio_server() as store:
        samples = in_turn(plan.rounds, {"Load to the local disk": to_disk, "Load to MinIO": to_minio})
        return samples | {"A flush of one key to MinIO": count_requests(plan, store, events)}
