"""`import`, `recover` and `compare` against `load`, an erasure in the tenfold table, and `keep_days`."""

import json
import re
import shutil
from collections.abc import Iterable
from pathlib import Path
from random import Random

import duck
from harness import DAY, as_lines, debezium, row

from ..check import files_under, require_equal
from ..inputs import TENFOLD
from ..installation import Installation
from ..plan import Plan
from ..timing import Sample, Samples, in_turn, timed, warm

AFTER_ALL_CHANGES = "2025-06-01 00:00:00"
ERASED_KEYS, ERASED_FILES = 1000, 20
KEEP_DAYS, STREAM_DAYS, ORDERS_A_KEY = 5, 30, 25


def export(zipperd: Installation, folder: Path) -> tuple[Path, Path, int]:
    """Returns the zipper table as Parquet, its current rows as a dump of the source, and how many those are."""
    table, dump = folder / "zipper.parquet", folder / "dump.csv"
    columns = re.findall(r'\{ name = "(\w+)";(?: from = "(\w+)";)? type', zipperd.config.read_text())
    fields = ", ".join(f"{name} AS {field or name}" for name, field in columns)
    with duck.connect("avro") as database:
        database.execute(f"COPY (FROM read_avro('{zipperd.zipper}/*/*/*.avro')) TO '{table}'")
        current = f"SELECT {fields} FROM '{table}' WHERE zipper_end_time >= '2099' ORDER BY order_id"
        [(rows,)] = database.execute(f"COPY ({current}) TO '{dump}'").fetchall()
    return table, dump, rows


def commands(plan: Plan) -> Samples:
    events, count, truth = plan.inputs.events(), plan.inputs.count(), plan.inputs.truth()
    loaded = Installation(plan.vacant("loaded"))
    loaded.load(events)
    table, dump, dumped = export(loaded, plan.scratch)

    def load() -> Sample:
        return plan.checked_load(events, truth) | {"events": count}

    def import_table() -> Sample:
        zipperd = Installation(plan.vacant("zipperd"))
        warm(table)
        bounds = "--start", "zipper_start_time", "--end", "zipper_end_time"
        sample = timed(zipperd.command("import", "orders", table, *bounds)).sample
        zipperd.check(truth)
        return sample | {"events": truth.rows}

    def recover() -> Sample:
        zipperd = Installation(plan.vacant("zipperd"))
        shutil.copytree(loaded.table.parent, zipperd.table.parent)
        sample = timed(zipperd.command("recover")).sample
        zipperd.check(truth)
        return sample | {"events": truth.rows}

    def load_dump() -> Sample:
        return Installation(plan.vacant("zipperd")).load(dump) | {"events": dumped}

    def compare() -> Sample:
        """It exits 1, and so fails the run, if it finds a difference."""
        warm(loaded.state)
        return timed(loaded.command("compare", "orders", dump, "--at", AFTER_ALL_CHANGES)).sample | {"events": dumped}

    sides = {"Load of the events": load, "Import": import_table, "Recover": recover}
    return in_turn(plan.rounds, sides | {"Load of a dump": load_dump, "Compare": compare})


def keys_in(files: Iterable[Path]) -> list[str]:
    with duck.connect("avro") as database:
        query = "SELECT DISTINCT order_id FROM read_avro(?) ORDER BY ALL"
        return [key for (key,) in database.execute(query, [list(map(str, files))]).fetchall()]


def erasure(plan: Plan) -> Sample:
    zipperd, dice = Installation(plan.vacant("zipperd")), Random(1)
    zipperd.load_stream(plan.inputs.stream(TENFOLD))
    before = set(files_under(zipperd.zipper))
    holders, keys = set[Path](), set[str]()
    for path in dice.sample(sorted(before), len(before)):
        held = keys_in([path])
        holders.add(path)
        keys.update(dice.sample(held, min(len(held), ERASED_KEYS // ERASED_FILES, ERASED_KEYS - len(keys))))
        if len(keys) == ERASED_KEYS:
            break
    listed = plan.scratch / "keys.txt"
    listed.write_text("".join(f"{key}\n" for key in keys))

    sample = timed(zipperd.command("erase", "orders", "--keys", listed)).sample
    after = set(files_under(zipperd.zipper))
    left = keys.intersection(keys_in(after - before))
    require_equal("the number of erased keys in the files", len(left) + len(holders & after), 0)
    return sample | {"keys": len(keys), "files": len(before), "other_files_written": len(before - after - holders)}


def steady_stream(plan: Plan) -> Sample:
    """Each day, half of the keys change, and the others are deleted and replaced by new ones."""
    zipperd, keys = Installation(plan.vacant("zipperd")), plan.inputs.orders // ORDERS_A_KEY
    zipperd.config.write_text(
        'state_dir = "var/state";\noutput_dir = "var/out";\nflush = { retain_s = 0; };\n'
        f'tables = ({{ name = "orders"; key = ["id"]; keep_days = {KEEP_DAYS};\n'
        '  columns = ({ name = "id"; type = "long"; }, { name = "v"; type = "string"; }); });\n'
    )
    events, dice, sizes = plan.scratch / "day.jsonl", Random(1), []
    for day in range(STREAM_DAYS):
        changes = [("u" if day else "c", key) for key in range(keys // 2)]
        changes += [("d", keys * day + key) for key in range(keys // 2) if day]
        changes += [("c", keys * (day + 1) + key) for key in range(keys // 2)]
        rows = ((op, row(dice.randbytes(40).hex(), key)) for op, key in changes)
        events.write_text(as_lines(debezium(op, day * DAY, each) for op, each in rows))
        zipperd.call("load", events)
        zipperd.call("flush")
        sizes.append((zipperd.state_bytes(), sum(p.stat().st_size for p in files_under(zipperd.table / "_store"))))
    [status] = json.loads(zipperd.call("status", "--json"))["tables"]
    require_equal("the number of open chains", status["chains"]["active"], keys // 2 * 2)
    (early_state, early_output), (state, output) = sizes[2 * KEEP_DAYS - 1], sizes[-1]
    return {"state_growth": state / early_state, "output_growth": output / early_output}


def measure(plan: Plan) -> Samples:
    return commands(plan) | {"Erase": [erasure(plan)], "A steady stream": [steady_stream(plan)]}
