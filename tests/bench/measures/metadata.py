"""The size of Iceberg's metadata after a thousand flushes of a tiny table, all of which are still retained."""

import json
from itertools import islice

from ..check import files_under, require_equal
from ..inputs import lines_of
from ..installation import Installation
from ..plan import Plan
from ..service import started
from ..timing import Samples

FLUSHES = 1000


def measure(plan: Plan) -> Samples:
    """Each flush adds one order, so each makes a snapshot. A trial with few orders makes fewer flushes."""
    flushes = min(FLUSHES, plan.inputs.orders // 20)
    zipperd = Installation(plan.vacant("zipperd"), flush="interval_s = 3600; retain_s = 86400;")
    change = plan.scratch / "change.jsonl"
    with started(zipperd) as service:
        service.wait_until_ready()
        for event in islice((line for line in lines_of(plan.inputs.events()) if b'"op":"c"' in line), flushes):
            change.write_bytes(event)
            zipperd.call("load", change)

    folder = zipperd.table / "_iceberg/zipper/metadata"
    newest = json.loads((folder / f"v{(folder / 'version-hint.text').read_text()}.metadata.json").read_text())
    require_equal("the number of snapshots", len(newest["snapshots"]), flushes)
    size = sum(path.stat().st_size for path in files_under(folder))
    return {"Iceberg metadata": [{"flushes": flushes, "metadata_bytes": size}]}
