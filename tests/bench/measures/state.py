"""How the state grows with loads that bring little or nothing new: replays, and loads of one row."""

from ..future import Future
from ..inputs import Inputs
from ..installation import Installation
from ..plan import Plan
from ..timing import Sample, Samples
from .merge_on_read import serving

SHOP_DIVISOR = 5
REPLAYS = 10
WARM_UP_LOADS, ONE_ROW_LOADS = 10, 100


def replays(plan: Plan, inputs: Inputs) -> Sample:
    zipperd, sizes = Installation(plan.vacant("zipperd")), []
    for _ in range(1 + REPLAYS):
        zipperd.call("load", inputs.events())
        sizes.append(zipperd.state_bytes())
    zipperd.check(inputs.truth())
    return {
        "replays": REPLAYS,
        "first_state_bytes": sizes[0],
        "last_state_bytes": sizes[-1],
        "largest_state_bytes": max(sizes),
    }


def one_row_loads(zipperd: Installation, future: Future) -> Sample:
    sizes = []
    for loads in WARM_UP_LOADS, ONE_ROW_LOADS:
        for _ in range(loads):
            zipperd.call("load", future.next_file(1))
        sizes.append(zipperd.state_bytes())
    return {"growth_bytes": (sizes[1] - sizes[0]) / ONE_ROW_LOADS}


def measure(plan: Plan) -> Samples:
    samples = {"Replays": [replays(plan, Inputs(plan.inputs.orders // SHOP_DIVISOR))]}
    zipperd = Installation(plan.vacant("zipperd"), flush="interval_s = 3600;")
    future = Future(plan.inputs.future(1), plan.scratch / "rest.jsonl")
    zipperd.load_stream(plan.inputs.past(1))
    with serving(zipperd) as service:
        service.wait_until_quiet()  # a compaction of the past would hide the growth
        samples["One-row loads, served"] = [one_row_loads(zipperd, future)]
    samples["One-row loads"] = [one_row_loads(zipperd, future)]
    zipperd.call("load", future.rest())
    zipperd.check(plan.inputs.truth())
    return samples
