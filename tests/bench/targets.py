"""What zipperd aims for, and how the results compare."""

from collections.abc import Iterator
from dataclasses import dataclass
from typing import NamedTuple

from .results import Results

PEERS = {"DuckDB", "DuckDB, last 60 days", "DuckDB on Avro", "DuckDB on Parquet", "Flink", "librdkafka alone"}
PEERS |= {"DuckDB after live flushes", "DuckDB after a fresh load", "Flink with Iceberg"}
MEMORY_MIB = 512
PARQUET_BYTES = 0.55
METADATA_MB = 20
BYTES_A_CHANGE = 2000
CLUSTER_BACKLOG_CPU, CLUSTER_STEADY_CPU = 1.6, 1.5
S3_REQUESTS = 12
TABLES_CPU, TABLES_FLUSH, TABLES_WRITTEN_KB, TABLES_IDLE = 1.5, 2, 100, 0.02
STEADY_GROWTH = 1.1
LIVE_CPU, COPIED_BYTES_A_CHANGE = 6, 8000
UPSERT_CPU, COMMIT_DELAY_S = 5, 2
LONG_CHAIN_COST, REPLAYED_STATE, SINGLE_THREADS = 3, 2, 0.1
TENFOLD_REJECTS = 12  # ten, with room for noise
STATE_BYTES_A_LOAD = 4096  # a page, or three times the message
FAILOVER_S = 10 + 10  # the first is the session's timeout


class Verdict(NamedTuple):
    measure: str
    result: str
    target: str
    met: bool | None  # None with no target


@dataclass
class Ratio:
    """Of two sides' median wall times, for each unit of `per`: how many times faster, or with `at_most`, slower."""

    measure: str
    side: str
    against: str
    per: str = "events"
    at_least: float | None = None
    at_most: float | None = None

    def judge(self, results: Results) -> Verdict:
        ours, theirs = (results.median(side) for side in (self.side, self.against))
        speed = (ours[self.per] / ours["wall_s"]) / (theirs[self.per] / theirs["wall_s"])
        if self.at_most:
            return Verdict(
                self.measure, f"{1 / speed:.2f}× the time", f"{self.at_most}× or less", 1 / speed <= self.at_most
            )
        if self.at_least:
            return Verdict(self.measure, f"{speed:.2f}×", f"{self.at_least}× or more", speed >= self.at_least)
        return Verdict(self.measure, f"{speed:.2f}×", "", None)


RATIOS = [
    Ratio("`backfill`, against Flink from the same topic", "zipperd backfill", "Flink", at_least=8),
    Ratio("`load`, against DuckDB from the same file", "zipperd load", "DuckDB", at_least=2),
    Ratio("`backfill`, against a loop that only consumes", "zipperd backfill", "librdkafka alone"),
    Ratio("Canal, against Debezium", "Canal", "Debezium", at_least=0.8),
    Ratio("Maxwell, against Debezium", "Maxwell", "Debezium", at_least=0.8),
    Ratio("Messages in varied forms, against uniform ones", "Debezium in varied forms", "Debezium"),
    Ratio("Debezium's Avro, against its JSON", "Backfill of Avro", "Backfill of JSON", at_least=1.2),
    Ratio("A schema in every message, in bytes/s", "Debezium with schemas", "Debezium", "input_bytes", at_least=1),
    Ratio("Random keys, against ascending ones", "UUID keys", "Ascending keys", at_least=0.6),
    Ratio("Ten times the orders and days, in events/s", "Tenfold, piped", "Base, piped", at_least=0.8),
    Ratio(
        "Live changes and a flush, tenfold table against base", "Tenfold table", "Base table", "changes", at_most=1.5
    ),
    Ratio(
        "That flush, against DuckDB rewriting 60 days", "Tenfold table", "DuckDB, last 60 days", "changes", at_least=20
    ),
    Ratio("A flush with Iceberg, against one without", "Base table", "Base table, no Iceberg", "changes", at_most=1.2),
    Ratio("`load` to MinIO, against the local disk", "Load to MinIO", "Load to the local disk", at_most=1.3),
    Ratio("`import`, against `load`", "Import", "Load of the events", at_least=0.5),
    Ratio("`recover`, against `load`", "Recover", "Load of the events", at_least=0.5),
    Ratio("`compare`, against `load` of the same dump", "Compare", "Load of a dump", at_most=1),
    Ratio("A replay, against the first load", "zipperd replay", "zipperd load", at_least=1),
    Ratio("`load` to Parquet, against `load` to Avro", "Load to Parquet", "Load to Avro", at_most=1),
    Ratio("DuckDB's as-of query, Parquet against Avro", "DuckDB on Parquet", "DuckDB on Avro", "queries", at_least=30),
    Ratio(
        "That query after 1,000 merge-on-read flushes, against a fresh load",
        "DuckDB after live flushes",
        "DuckDB after a fresh load",
        "queries",
        at_most=2,
    ),
]


def cluster_verdicts(results: Results) -> Iterator[Verdict]:
    for measure, ending, most in ("on a backlog", "", CLUSTER_BACKLOG_CPU), ("steady", ", steady", CLUSTER_STEADY_CPU):
        if results.has(f"Three nodes{ending}"):
            nodes, one = (results.median(f"{side}{ending}")["cpu_s"] for side in ("Three nodes", "One process"))
            title = f"CPU for each event, three nodes against one process, {measure}"
            yield Verdict(title, f"{nodes / one:.2f}×", f"{most}× or less", nodes / one <= most)
    if results.has("Failover"):
        failover = results.median("Failover")
        title = f"From a node's death until its shards ({failover['state_bytes'] / 1e9:.2f} GB) publish again"
        yield Verdict(title, f"{failover['wall_s']:.1f} s", f"{FAILOVER_S} s or less", failover["wall_s"] <= FAILOVER_S)


def tables_verdicts(results: Results) -> Iterator[Verdict]:
    if not results.has("Many tables on one topic"):
        return
    idle = results.median("Idle, with a topic for each table")
    tables = f"{idle['tables']:,.0f} tables"
    for measure, sides, quantity, most in (
        ("CPU for each event on one topic", ("Many tables on one topic", "One table on a topic"), "cpu_s", TABLES_CPU),
        (
            "The time of a flush of one change",
            ("One change, many tables", "One change, one table"),
            "flush_s",
            TABLES_FLUSH,
        ),
    ):
        many, one = (results.median(side)[quantity] for side in sides)
        yield Verdict(f"{measure}, {tables} against one", f"{many / one:.2f}×", f"{most}× or less", many / one <= most)
    written = max(results.values("One change, many tables", "written_bytes")) / 1000
    title = f"Bytes written for one change, {tables}, at most"
    yield Verdict(title, f"{written:.0f} KB", f"{TABLES_WRITTEN_KB} KB or less", written <= TABLES_WRITTEN_KB)
    share = idle["cpu_s"] / idle["wall_s"]
    title = f"CPU when idle, {tables} with a topic each"
    yield Verdict(title, f"{share:.1%} of a core", f"{TABLES_IDLE:.0%} or less", share <= TABLES_IDLE)


def live_verdicts(results: Results) -> Iterator[Verdict]:
    if not results.has("Steady"):
        return
    steady = results.median("Steady")
    size, title = steady["output_bytes"] / steady["changes"], "Bytes of new files for each live change, copy-on-write"
    yield Verdict(title, f"{size:,.0f}", f"{COPIED_BYTES_A_CHANGE:,} or less", size <= COPIED_BYTES_A_CHANGE)
    if results.has("Steady, merge-on-read", "zipperd load"):
        live, load = results.median("Steady, merge-on-read"), results.median("zipperd load")
        ratio = (live["cpu_s"] / live["changes"]) / (load["cpu_s"] / load["events"])
        title = "CPU for each live event, merge-on-read, against `load`"
        yield Verdict(title, f"{ratio:.1f}×", f"{LIVE_CPU}× or less", ratio <= LIVE_CPU)


def stream_verdicts(results: Results) -> Iterator[Verdict]:
    if results.has("Flink with Iceberg"):
        ratio = results.median("Flink with Iceberg")["cpu_s"] / results.median("zipperd beside Flink")["cpu_s"]
        title = "CPU of Flink with Iceberg on a steady stream, against merge-on-read"
        yield Verdict(title, f"{ratio:.2f}×", f"{UPSERT_CPU}× or more", ratio >= UPSERT_CPU)
    if results.has("A commit every second"):
        delay_s = results.median("A commit every second")["p99_delay_s"]
        title = "From Kafka to a committed row at `interval_s = 1`, p99"
        yield Verdict(title, f"{delay_s:.2f} s", f"{COMMIT_DELAY_S} s or less", delay_s <= COMMIT_DELAY_S)


def at_most(measure: str, ratio: float, most: float) -> Verdict:
    return Verdict(measure, f"{ratio:,.2f}×", f"{most}× or less", ratio <= most)


def proportion_verdicts(results: Results) -> Iterator[Verdict]:
    if results.has("A change to a long chain"):
        long, short = (results.median(f"A change to a {length} chain") for length in ("long", "short"))
        keys = f"a key with {long['versions']:,.0f} versions against {short['versions']:.0f}"
        for cost, quantity in ("CPU", "cpu_s"), ("Bytes written", "written_bytes"):
            yield at_most(f"{cost} for one change, {keys}", long[quantity] / short[quantity], LONG_CHAIN_COST)
    if results.has("Replays"):
        replays = results.median("Replays")
        title = f"The state after {replays['replays']:.0f} replays, against after one load"
        yield at_most(title, replays["last_state_bytes"] / replays["first_state_bytes"], REPLAYED_STATE)
    for side, way in ("One-row loads", "with no service"), ("One-row loads, served", "through the service"):
        if results.has(side):
            size, title = results.median(side)["growth_bytes"], f"Bytes that a one-row load adds to the state, {way}"
            yield Verdict(title, f"{size:,.0f}", f"{STATE_BYTES_A_LOAD:,} or less", size <= STATE_BYTES_A_LOAD)
    if results.has("Broken messages"):
        whole, tenth = results.median("Broken messages"), results.median("Broken messages, a tenth")
        for cost, quantity in ("Time", "wall_s"), ("Bytes written", "written_bytes"):
            title = f"{cost} for {whole['events']:,.0f} broken messages, against a tenth of them"
            yield at_most(title, whole[quantity] / tenth[quantity], TENFOLD_REJECTS)


def resource_verdicts(results: Results) -> Iterator[Verdict]:
    if results.has("CPU by single thread"):
        single, every = (sum(results.median(side).values()) for side in ("CPU by single thread", "CPU by thread"))
        share, title = single / every, "CPU of `load` on threads of which there is only one"
        yield Verdict(title, f"{share:.1%}", f"{SINGLE_THREADS:.0%} or less", share <= SINGLE_THREADS)
    if results.has("Twelve commands at once"):
        commands, chain = results.median("Twelve commands at once"), results.median("Load of one key")
        for case, peak in (
            ("the service with twelve commands at once", commands["peak_mib"]),
            (f"`load` of a key with {chain['events']:,.0f} versions", chain["peak_mib"]),
        ):
            yield Verdict(f"Peak memory of {case}", f"{peak:,.0f} MiB", f"{MEMORY_MIB} MiB or less", peak <= MEMORY_MIB)


def history_verdicts(results: Results) -> Iterator[Verdict]:
    if not results.has("Erase"):
        return
    erase, stream = results.median("Erase"), results.median("A steady stream")
    title = f"Of {erase['files']:,.0f} files, those that erasing {erase['keys']:,.0f} keys rewrites needlessly"
    yield Verdict(title, f"{erase['other_files_written']:.0f}", "0", erase["other_files_written"] == 0)
    for part in "state", "output":
        growth, title = stream[f"{part}_growth"], f"The {part} under `keep_days`, day 30 against day 10"
        yield Verdict(title, f"{growth:.2f}×", f"{STEADY_GROWTH}× or less", growth <= STEADY_GROWTH)


def verdicts(results: Results) -> list[Verdict]:
    found = [ratio.judge(results) for ratio in RATIOS if results.has(ratio.side, ratio.against)]
    if results.has("A flush of one key to MinIO"):
        most = max(results.values("A flush of one key to MinIO", "requests"))
        measure = "Requests to S3 for a flush that changes one key, at most"
        found.append(Verdict(measure, f"{most:.0f}", f"{S3_REQUESTS} or fewer", most <= S3_REQUESTS))
    if results.has("zipperd replay"):
        written = max(results.values("zipperd replay", "files_written"))
        found.append(Verdict("Files that a replay writes for the table", f"{written:.0f}", "0", written == 0))
    if results.has("Load to Parquet"):
        share = results.median("Load to Parquet")["output_bytes"] / results.median("Load to Avro")["output_bytes"]
        target = f"{PARQUET_BYTES}× or less"
        found.append(Verdict("Bytes of Parquet, against Avro", f"{share:.2f}×", target, share <= PARQUET_BYTES))
    if results.has("Scattered updates"):
        scattered = results.median("Scattered updates")
        size = scattered["output_bytes"] / scattered["changes"]
        measure = "Bytes of output for each scattered update, merge-on-read"
        found.append(Verdict(measure, f"{size:,.0f}", f"{BYTES_A_CHANGE:,} or less", size <= BYTES_A_CHANGE))
    found += live_verdicts(results)
    found += stream_verdicts(results)
    found += proportion_verdicts(results)
    found += resource_verdicts(results)
    found += cluster_verdicts(results)
    found += tables_verdicts(results)
    found += history_verdicts(results)
    if results.has("Iceberg metadata"):
        sample = results.median("Iceberg metadata")
        size, title = sample["metadata_bytes"] / 1e6, f"Iceberg metadata on disk after {sample['flushes']:,.0f} flushes"
        found.append(Verdict(title, f"{size:.1f} MB", f"{METADATA_MB} MB or less", size <= METADATA_MB))
    peaks = [
        (sample["peak_mib"], side)
        for side, samples in results.sides.items()
        for sample in samples
        if side not in PEERS and "peak_mib" in sample
    ]
    if peaks:
        peak, side = max(peaks)
        measure = f"The highest peak memory of any run ({side})"
        found.append(Verdict(measure, f"{peak:.0f} MiB", f"{MEMORY_MIB} MiB or less", peak <= MEMORY_MIB))
    return found
