"""Parquet against Avro: `load`, the size of the files, and a query in DuckDB."""

from functools import partial

from ..as_of import as_of
from ..check import WrongOutput, check_avro, check_parquet, files_under
from ..installation import Installation
from ..plan import Plan
from ..timing import Sample, Samples, in_turn, warm


def measure(plan: Plan) -> Samples:
    events, count, truth = plan.inputs.events(), plan.inputs.count(), plan.inputs.truth()
    loaded: dict[str, Installation] = {}
    answers: list[list[list[int]]] = []

    def load(name: str) -> Sample:
        zipperd = loaded[name] = Installation(plan.vacant(name), flush=f'format = "{name}";')
        sample = zipperd.load(events)
        (check_parquet if name == "parquet" else check_avro)(zipperd.zipper, truth)
        return sample | {"events": count, "output_bytes": sum(p.stat().st_size for p in files_under(zipperd.zipper))}

    def query(name: str, *extensions: str) -> Sample:
        warm(loaded[name].zipper)
        sample, rows = as_of(f"read_{name}('{loaded[name].zipper}/*/*/*.{name}')", *extensions)
        answers.append(rows)
        if not rows or rows != answers[0]:
            raise WrongOutput(f"the as-of query on {name} gives {rows}, and on Avro {answers[0]}")
        return sample | {"queries": 1}

    return in_turn(
        plan.rounds,
        {
            "Load to Avro": partial(load, "avro"),
            "Load to Parquet": partial(load, "parquet"),
            "DuckDB on Avro": partial(query, "avro", "avro"),
            "DuckDB on Parquet": partial(query, "parquet"),
        },
    )
