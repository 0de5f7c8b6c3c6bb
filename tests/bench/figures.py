"""The figures that have no target."""

import statistics
from collections.abc import Iterator

from .results import Results

Figure = tuple[str, str]


def of_state(results: Results) -> Iterator[Figure]:
    for side, table in (("zipperd load", "base"), ("Tenfold, piped", "tenfold")):
        if results.has(side):
            load = results.median(side)
            yield (
                f"State on disk after a load, {table} table",
                f"{load['state_bytes'] / load['events']:.0f} bytes a change",
            )
    if results.has("Tenfold, piped"):
        tenfold, base = (results.median(side) for side in ("Tenfold, piped", "Base, piped"))
        ratio = (tenfold["cpu_s"] / tenfold["events"]) / (base["cpu_s"] / base["events"])
        yield "zipperd's own CPU for each event, tenfold against base", f"{ratio:.2f}×"
    if results.has("history"):
        cuts = statistics.quantiles(results.values("history", "latency_s"), n=100, method="inclusive")
        yield (
            "The whole `history` command, tenfold table",
            f"median {cuts[49] * 1000:.0f} ms, p99 {cuts[98] * 1000:.0f} ms",
        )


def of_service(results: Results) -> Iterator[Figure]:
    if not results.has("Steady"):
        return
    steady, idle, restart = (results.median(side) for side in ("Steady", "Idle", "Restart"))
    yield "From a restart after a kill to the first applied change", f"{restart['wall_s']:.2f} s"
    yield "CPU when idle", f"{idle['cpu_s'] / idle['wall_s']:.1%} of a core"
    at = "At 1,000 events/s with `interval_s = 5`:"
    yield (
        f"{at} from Kafka to a readable file",
        f"median {steady['median_delay_s']:.1f} s, p99 {steady['p99_delay_s']:.1f} s",
    )
    yield f"{at} all writes, with the state", f"{steady['written_bytes'] / steady['changes']:,.0f} bytes a change"
    yield f"{at} CPU", f"{steady['cpu_s'] / steady['wall_s']:.0%} of a core"


def of_streams(results: Results) -> Iterator[Figure]:
    if results.has("Flink with Iceberg"):
        ours, flink = results.median("zipperd beside Flink"), results.median("Flink with Iceberg")
        for name, side in ("merge-on-read", ours), ("Flink with Iceberg", flink):
            yield f"CPU on a steady stream, {name}", f"{side['cpu_s'] / side['wall_s']:.1%} of a core"
        yield "CPU of Flink's JIT compiler, which that leaves out", f"{flink['jit_s'] / flink['wall_s']:.1%} of a core"
    if results.has("A commit every second"):
        delay_s = results.median("A commit every second")["median_delay_s"]
        yield "From Kafka to a committed row at `interval_s = 1`, median", f"{delay_s:.2f} s"


def of_extremes(results: Results) -> Iterator[Figure]:
    if results.has("A change to a long chain"):
        long = results.median("A change to a long chain")
        yield (
            f"One change to a key with {long['versions']:,.0f} versions",
            f"{long['cpu_s'] * 1000:,.1f} ms of CPU, {long['written_bytes'] / 1000:,.0f} KB written",
        )
    if results.has("Replays"):
        replays = results.median("Replays")
        growth = replays["largest_state_bytes"] / replays["first_state_bytes"]
        yield "The largest state after any replay, against after one load", f"{growth:.2f}×"
    if results.has("Broken messages"):
        broken = results.median("Broken messages")
        yield "Bytes written for each byte of broken messages", f"{broken['written_bytes'] / broken['input_bytes']:.1f}"


def of_threads(results: Results) -> Iterator[Figure]:
    if not results.has("All cores"):
        return
    one, every, threads = (results.median(side) for side in ("One core", "All cores", "CPU by thread"))
    if (cores := every["cores"]) > 1:
        speedup = one["wall_s"] / every["wall_s"]
        serial = (cores / speedup - 1) / (cores - 1)  # Amdahl's law, solved for the serial share
        yield f"`load` on {cores:.0f} cores, against one", f"{speedup:.2f}×"
        yield "The serial share of `load` that this implies", f"{max(serial, 0):.0%}"
    shares = sorted(((cpu_s / sum(threads.values()), name) for name, cpu_s in threads.items()), reverse=True)
    yield "CPU of `load`, by thread name", ", ".join(f"`{name}` {share:.0%}" for share, name in shares if share >= 0.01)
    if results.has("CPU by single thread"):
        single = results.median("CPU by single thread")
        names = [f"`{name}`" for share, name in shares if share >= 0.01 and name in single]
        yield "Of those, the threads of which there is only one", ", ".join(names) or "none"


def of_tables(results: Results) -> Iterator[Figure]:
    if not results.has("One change, many tables"):
        return
    idle = results.median("Idle, with a topic for each table")
    tables = f"{idle['tables']:,.0f} tables"
    for side, which in ("One change, one table", "one table"), ("One change, many tables", tables):
        flush = results.median(side)
        yield (
            f"A flush of one change, {which}",
            f"{flush['flush_s'] * 1000:.1f} ms, {flush['written_bytes'] / 1000:.0f} KB",
        )
    yield f"From a restart until the service is ready, {tables}", f"{idle['start_s']:.1f} s"


def figures(results: Results) -> list[Figure]:
    topics = of_state, of_service, of_streams, of_extremes, of_threads, of_tables
    return [figure for of_topic in topics for figure in of_topic(results)]
