"""Runs groups of measures, and reports on all the results so far."""

import argparse
import subprocess
import sys
import tempfile
import time
from collections.abc import Callable, Iterator
from contextlib import contextmanager
from datetime import date
from pathlib import Path

from server_process import ServerError

from . import hardware, report
from .check import WrongOutput
from .control import prove_checks
from .inputs import Inputs
from .measures import (
    avro,
    cluster,
    failover,
    flush,
    formats,
    history,
    kafka,
    keys,
    latency,
    live,
    load,
    long_chain,
    memory,
    merge_on_read,
    metadata,
    parquet,
    rejects,
    s3,
    scale,
    serial,
    state,
    tables,
    upsert,
)
from .places import CACHE, ROOT
from .plan import Plan
from .results import Group, Results
from .timing import Samples

GROUPS: dict[str, Callable[[Plan], Samples]] = {
    "load": load.measure,
    "kafka": kafka.measure,
    "formats": formats.measure,
    "avro": avro.measure,
    "parquet": parquet.measure,
    "s3": s3.measure,
    "keys": keys.measure,
    "scale": scale.measure,
    "flush": flush.measure,
    "live": live.measure,
    "upsert": upsert.measure,
    "latency": latency.measure,
    "long-chain": long_chain.measure,
    "state": state.measure,
    "rejects": rejects.measure,
    "memory": memory.measure,
    "metadata": metadata.measure,
    "merge-on-read": merge_on_read.measure,
    "tables": tables.measure,
    "history": history.measure,
    "serial": serial.measure,
    "cluster": cluster.measure,
    "failover": failover.measure,
}
ORDERS_MIN = 2000


def parse_arguments() -> argparse.Namespace:
    parser = argparse.ArgumentParser(
        prog="./dev bench", description="Measures zipperd. See docs/reference/performance.md."
    )
    parser.add_argument("groups", nargs="*", metavar="GROUP", help=f"any of {', '.join(GROUPS)} (default: all)")
    parser.add_argument("--orders", type=int, default=500_000, help="the size of the shop (default: 500000)")
    parser.add_argument("--rounds", type=int, default=3, help="how often each side runs (default: 3)")
    parser.add_argument("--brokers", help="a Kafka to make topics in (default: one started for the run)")
    parser.add_argument(
        "--results", type=Path, help="the file to merge into (default: .deps/bench/ORDERS/results.json)"
    )
    instead = parser.add_mutually_exclusive_group()
    instead.add_argument("--report", action="store_true", help="measure nothing, and print the results so far")
    instead.add_argument("--publish", action="store_true", help="the same, and write them to docs/")
    arguments = parser.parse_args()
    if unknown := set(arguments.groups) - GROUPS.keys():
        parser.error(f"there is no group {min(unknown)}; choose from {', '.join(GROUPS)}")
    if arguments.orders < ORDERS_MIN or arguments.rounds < 1:
        parser.error(f"--orders must be at least {ORDERS_MIN}, and --rounds at least 1")
    if arguments.groups and (arguments.report or arguments.publish):
        parser.error("--report and --publish measure nothing, so they take no group")
    return arguments


@contextmanager
def fresh_plan(arguments: argparse.Namespace) -> Iterator[Plan]:
    CACHE.mkdir(parents=True, exist_ok=True)
    with tempfile.TemporaryDirectory(prefix="scratch-", dir=CACHE) as scratch:
        yield Plan(Inputs(arguments.orders), arguments.rounds, Path(scratch), arguments.brokers)


def measure(arguments: argparse.Namespace, results: Results) -> None:
    with fresh_plan(arguments) as plan:
        prove_checks(plan)
    setting = (str(date.today()), hardware.machine(), hardware.peer_versions(), hardware.zipperd_version())
    for name in arguments.groups or GROUPS:
        began = time.monotonic()
        with fresh_plan(arguments) as plan:
            results.save(name, Group(*setting, arguments.orders, GROUPS[name](plan)))
        print(f"{name} took {time.monotonic() - began:.0f} s, and is saved in {results.path}\n", file=sys.stderr)


def main() -> None:
    arguments = parse_arguments()
    results = Results(arguments.results or CACHE / str(arguments.orders) / "results.json")
    if not (arguments.report or arguments.publish):
        measure(arguments, results)
    if not results.groups:
        sys.exit(f"bench: {results.path} has no results; run ./dev bench first")
    print(report.markdown(results))
    if arguments.publish:
        report.publish(results, ROOT / "docs")


try:
    main()
except subprocess.CalledProcessError as failure:
    sys.exit(f"bench: {' '.join(map(str, failure.cmd))} exited {failure.returncode}\n{(failure.stderr or '')[-4000:]}")
except (ServerError, WrongOutput, ValueError) as failure:
    sys.exit(f"bench: {failure}")
