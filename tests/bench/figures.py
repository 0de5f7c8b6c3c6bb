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
    return [*of_state(results), *of_service(results), *of_threads(results), *of_tables(results)]
