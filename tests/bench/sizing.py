"""What a cluster needs for a given rate, worked out from the figures of the `cluster` group."""

import math
from collections.abc import Callable

from .results import Results

DAY_S = 86400
# Changes a second: on average, and at the peak.
LOADS = {"A billion a day": (1e9 / DAY_S, 5e9 / DAY_S), "A million a second": (1e6, 1e6)}
NODE_CORES, NODE_BUSY = 16, 0.5
REPLICAS, BROKER_BYTES_PER_S = 3, 50e6
BACKUP_INTERVAL_S = 600
SOURCE_RETENTION_S = 3 * DAY_S


def size(count: float) -> str:
    return f"{count / 1e12:,.1f} TB" if count >= 1e12 else f"{count / 1e9:,.0f} GB"


def per_change(results: Results, side: str, quantity: str) -> float:
    sample = results.median(side)
    return sample[quantity] / sample.get("events", sample.get("changes", 0))


def inputs(results: Results) -> list[tuple[str, str]]:
    def in_bytes(side: str, quantity: str) -> str:
        return f"{per_change(results, side, quantity):.0f} bytes"

    return [
        ("CPU of all nodes, on a backlog", f"{per_change(results, 'Three nodes', 'cpu_s') * 1e6:.1f} µs"),
        ("CPU of all nodes, steady", f"{per_change(results, 'Three nodes, steady', 'cpu_s') * 1e6:.1f} µs"),
        ("The source topic, with LZ4", in_bytes("One process", "topic_bytes")),
        ("The internal topic", in_bytes("Three nodes", "topic_bytes")),
        ("A backup, which is as large as the state", in_bytes("Three nodes", "backup_bytes")),
        ("The zipper table", in_bytes("Three nodes", "output_bytes")),
    ]


def requests(results: Results) -> list[tuple[str, str]]:
    sample = results.median("Three nodes on MinIO, steady")
    kinds = {"PUT, COPY, POST and LIST": "writes_per_s", "GET and HEAD": "reads_per_s"}
    return [(kind, f"{round(sample[quantity] * DAY_S, -3):,.0f}") for kind, quantity in kinds.items()]


def needs(results: Results) -> list[list[str]]:
    """One column for each of LOADS."""
    source = per_change(results, "One process", "topic_bytes")
    internal, state, table = (
        per_change(results, "Three nodes", quantity) for quantity in ("topic_bytes", "backup_bytes", "output_bytes")
    )

    def cores(side: str, peak: float) -> float:
        return peak * per_change(results, side, "cpu_s")

    def span(figure: Callable[[float], float], peak: float) -> str:
        low, high = (math.ceil(figure(cores(side, peak))) for side in ("Three nodes", "Three nodes, steady"))
        return f"{low}" if low == high else f"{low} to {high}"

    def nodes(busy_cores: float) -> float:
        return math.ceil(busy_cores / (NODE_CORES * NODE_BUSY)) + 1

    rows: dict[str, Callable[[float, float], str]] = {
        "Changes a second, at the peak": lambda _, peak: f"{peak:,.0f}",
        "Busy cores": lambda _, peak: span(lambda busy: busy, peak),
        f"Nodes of {NODE_CORES} cores, half idle, and one spare": lambda _, peak: span(nodes, peak),
        "Written to Kafka, with replicas": lambda _, peak: f"{peak * (source + internal) * REPLICAS / 1e6:,.0f} MB/s",
        f"Brokers that write {BROKER_BYTES_PER_S / 1e6:.0f} MB/s each, and one spare": lambda _, peak: str(
            max(math.ceil(peak * (source + internal) * REPLICAS / BROKER_BYTES_PER_S) + 1, REPLICAS)
        ),
        "Brokers' disk: three days of the source": lambda mean, _: size(mean * SOURCE_RETENTION_S * source * REPLICAS),
        "Brokers' disk: two backup intervals of the internal topic": lambda _, peak: size(
            peak * 2 * BACKUP_INTERVAL_S * internal * REPLICAS
        ),
        "Nodes' disks together, for each day of history": lambda mean, _: size(mean * DAY_S * state),
        "Storage, for each day of history": lambda mean, _: size(mean * DAY_S * (state + table)),
    }
    return [[title, *(figure(*load) for load in LOADS.values())] for title, figure in rows.items()]
