"""The as-of aggregate in DuckDB, each time in a new process. Only the query is timed, and not the process's start."""

import json
import sys
import time
from typing import NamedTuple

import duck

from .timing import Sample, timed

QUERY = """
  SELECT order_status_code, count(*), sum(pay_amt) FROM {source}
  WHERE zipper_start_time <= '2024-10-15 12:00:00' AND '2024-10-15 12:00:00' < zipper_end_time
  GROUP BY ALL ORDER BY ALL"""


class Answer(NamedTuple):
    sample: Sample
    rows: list[list[int]]


def as_of(source: str, *extensions: str) -> Answer:
    """`source` is a table function that reads the shop's zipper table."""
    sample, printed = timed([sys.executable, "-m", "bench.as_of", source, *extensions])
    times, rows = json.loads(printed)
    return Answer(sample | times, rows)


def main(source: str, *extensions: str) -> None:
    with duck.connect(*extensions) as database:
        wall_s, cpu_s = time.perf_counter(), time.process_time()
        rows = database.execute(QUERY.format(source=source)).fetchall()
        print(json.dumps([{"wall_s": time.perf_counter() - wall_s, "cpu_s": time.process_time() - cpu_s}, rows]))


if __name__ == "__main__":
    main(*sys.argv[1:])
