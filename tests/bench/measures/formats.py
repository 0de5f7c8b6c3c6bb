"""`load` of the same changes as each producer sends them."""

from functools import partial
from pathlib import Path

from ..inputs import Inputs
from ..plan import Plan
from ..timing import Sample, Samples, in_turn

# A schema makes an event four times as long, and the file must stay in the page cache.
SHARE_OF_ORDERS = 0.4


def measure(plan: Plan) -> Samples:
    inputs = Inputs(round(plan.inputs.orders * SHARE_OF_ORDERS))
    count, truth = inputs.count(), inputs.truth()
    files = {
        "Debezium": inputs.events(),
        "Canal": inputs.events("canal"),
        "Maxwell": inputs.events("maxwell"),
        "Debezium in varied forms": inputs.in_varied_forms(),
        "Debezium with schemas": inputs.with_schemas(),
    }

    def load(events: Path) -> Sample:
        return plan.checked_load(events, truth) | {"events": count, "input_bytes": events.stat().st_size}

    return in_turn(plan.rounds, {name: partial(load, events) for name, events in files.items()})
