"""How much of a `load` more cores could not share: one core against all, and the CPU of each kind of thread."""

import os
from functools import partial

from ..installation import Installation
from ..places import CORES
from ..plan import Plan
from ..threads import watch_threads
from ..timing import Sample, Samples, in_turn, timed, warm


def measure(plan: Plan) -> Samples:
    events, truth = plan.inputs.events(), plan.inputs.truth()

    def load(cores: int) -> Sample:
        zipperd = Installation(plan.vacant("zipperd"))
        allowed = ",".join(map(str, sorted(os.sched_getaffinity(0))[:cores]))
        warm(events)
        sample = timed(["taskset", "--cpu-list", allowed, *zipperd.command("load", events)]).sample
        zipperd.check(truth)
        return sample | {"events": plan.inputs.count(), "cores": cores}

    samples = in_turn(plan.rounds, {"One core": partial(load, 1), "All cores": partial(load, CORES)})
    # Apart from the timed runs, which the sampling would slow.
    zipperd = Installation(plan.vacant("zipperd"))
    cpu_s, pools = watch_threads(zipperd.command("load", events))
    zipperd.check(truth)
    single = {name: seconds for name, seconds in cpu_s.items() if name not in pools}
    return samples | {"CPU by thread": [cpu_s], "CPU by single thread": [single]}
