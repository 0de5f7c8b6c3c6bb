"""`load` of a million broken messages, against a tenth of them."""

import json
from functools import partial

from ..check import files_under, require_equal
from ..inputs import lines_of
from ..installation import Installation
from ..plan import Plan
from ..timing import Sample, Samples, in_turn, timed

MESSAGES_AN_ORDER = 2
SOME_INPUT_REJECTED = 3  # the exit code
CUT_SHORT = '{"before":null,"after":{"id":%d,"order_no":"%016d","order_status":1,"deliver_status":1,"product_am'


def load_broken(plan: Plan, count: int) -> Sample:
    """No two are alike, since those would share a dead letter."""
    zipperd, events = Installation(plan.vacant("zipperd")), plan.scratch / "broken.jsonl"
    messages = [CUT_SHORT % (number, number) for number in range(count)]
    events.write_text("".join(f"{message}\n" for message in messages))
    sample = timed(zipperd.command("load", events), exits=SOME_INPUT_REJECTED).sample

    files = files_under(zipperd.table.with_name("_rejected"))
    kept = [json.loads(letter)["message"] for path in files for letter in lines_of(path)]
    require_equal("_rejected, in letters and missing ones,", (len(kept), len(set(messages) - set(kept))), (count, 0))
    return sample | {"events": count, "input_bytes": events.stat().st_size}


def measure(plan: Plan) -> Samples:
    """The whole input runs in every third round."""
    count = MESSAGES_AN_ORDER * plan.inputs.orders
    tenth = in_turn(plan.rounds, {"Broken messages, a tenth": partial(load_broken, plan, count // 10)})
    return tenth | in_turn((plan.rounds + 2) // 3, {"Broken messages": partial(load_broken, plan, count)})
