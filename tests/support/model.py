"""The rules for changes and chains, written as plainly as can be and with no thought of speed.

It reads the messages once each and in the order logged, which zipperd has to work out from their delivery.
Times are milliseconds after T0.
"""

from __future__ import annotations

import json
import sys
from collections import defaultdict
from collections.abc import Iterable, Iterator
from dataclasses import dataclass, field, replace
from datetime import date, datetime, timedelta
from typing import Any

from harness import DAY, OPEN, SHANGHAI, T0, Row, seconds

DAY_MS = DAY * 1000
UNAVAILABLE = "__debezium_unavailable_value"
COLUMNS = {"id": "long", "v": "string", "n": "long", "at": "datetime", "born": "datetime"}
SOFT_DELETE_FIELD = "is_del"
CLOSING_VALUE = "done"


@dataclass
class Settings:
    """A table of COLUMNS, keyed by id, with every output."""

    format: str = "auto"
    time: bool = False
    created: bool = False
    soft_deletes: bool = False
    backdate_first: bool = False
    deletes: str = "close"
    truncates: str = "warn"
    grain: str = "change"
    partition: str = "day"
    merge: dict[str, str] = field(default_factory=dict)
    untracked: set[str] = field(default_factory=set)

    def table_text(self) -> str:
        lines = [
            f'{name} = "{getattr(self, name)}";' for name in ("format", "deletes", "truncates", "grain", "partition")
        ]
        lines += [
            f"backdate_first = {json.dumps(self.backdate_first)};",
            f'closed_when = {{ column = "v"; in = ["{CLOSING_VALUE}"]; }};',
            'outputs = ["zipper", "latest", "changes"];',
            'time = "at";' * self.time,
            'created = "born";' * self.created,
            f'deleted_when = {{ field = "{SOFT_DELETE_FIELD}"; in = [1]; }};' * self.soft_deletes,
        ]
        return "\n".join(lines)

    def columns_text(self) -> str:
        return ",\n".join(
            f'{{ name = "{name}"; type = "{kind}"; merge = "{self.merge.get(name, "last")}";'
            f" track = {json.dumps(name not in self.untracked)}; }}"
            for name, kind in COLUMNS.items()
        )


@dataclass(eq=False)
class Change:
    op: str  # insert, update, delete, snapshot or truncate
    log_time: int
    row: Row  # as sent; for a delete, the row removed
    before: Row | None = None  # of an update
    table: str = ""


def instant(text: str) -> int:
    return round((datetime.fromisoformat(text).replace(tzinfo=SHANGHAI).timestamp() - T0) * 1000)


def read_debezium(message: Row) -> Iterator[Change]:
    source, captured = message["source"], message["ts_ms"] - T0 * 1000
    op = {"c": "insert", "u": "update", "d": "delete", "r": "snapshot", "t": "truncate"}[message["op"]]
    borrows_time = op == "snapshot" and not 0 < source["ts_ms"] <= message["ts_ms"]
    log_time = captured if borrows_time else source["ts_ms"] - T0 * 1000
    row, before = (message["before"], None) if op == "delete" else (message["after"] or {}, message["before"])
    if before and row.get("v") == UNAVAILABLE and before["v"]:
        row = row | {"v": before["v"]}
    yield Change(op, log_time, row, before, source["table"])


def read_canal(message: Row) -> Iterator[Change]:
    rows: list[Row] = message["data"] or [{}]
    for index, row in enumerate(rows):
        before = row | message["old"][index] if message["old"] else None
        yield Change(message["type"].lower(), message["es"] - T0 * 1000, row, before, message["table"])


def read_maxwell(message: Row) -> Iterator[Change]:
    op, row = message["type"].replace("bootstrap-insert", "snapshot"), message["data"]
    before = row | message.get("old", {}) if op == "update" else None
    yield Change(op, (message["ts"] - T0) * 1000, row, before, message["table"])


def read_plain(message: Row) -> Iterator[Change]:
    yield Change("update", instant(message["at"]), message)


def read_log(log: list[Row]) -> Iterator[Change]:
    readers = {"op": read_debezium, "es": read_canal, "ts": read_maxwell, "at": read_plain}
    for message in log:
        for change in next(reader for mark, reader in readers.items() if mark in message)(message):
            if change.before and change.before["id"] != change.row["id"]:
                yield replace(change, op="delete", row=change.before, before=None)
                yield replace(change, op="insert", before=None)
            else:
                yield change


def values_of(change: Change) -> Row:
    """The columns that a change carries."""
    sent = {name: value for name, value in change.row.items() if name in COLUMNS and value != UNAVAILABLE}
    return {name: int(v) if COLUMNS[name] == "long" and v is not None else v for name, v in sent.items()}


def merged(how: str, old: Any, new: Any) -> Any:
    known = [value for value in (old, new) if value is not None]
    if how == "last" or not known:
        return new
    return {"first": known[0], "coalesce": known[-1], "max": max(known)}[how]


@dataclass
class Version:
    values: Row
    start: int
    end: int | None = None
    marks_a_gap: bool = False
    life: int = 0  # how many gaps lie before it


class Chain:
    """One key's changes, folded."""

    def __init__(self, settings: Settings) -> None:
        self.settings = settings
        self.versions: list[Version] = []
        self.events: list[tuple[Change, Row]] = []
        self.state: Row | None = None
        self.live = self.soft_deleted = False
        self.times: list[int] = []
        self.now = -sys.maxsize
        self.day = self.gaps = 0

    def take(self, change: Change) -> None:
        sent = values_of(change)
        hard = change.op in ("delete", "truncate")
        if change.op != "truncate":
            self.events.append((change, sent))
        elif self.state and self.events[-1][0].table == change.table and self.events[-1][0].op != "delete":
            self.events.append((replace(change, op="delete"), self.state))
        else:
            return

        soft = self.soft_deleted
        if self.settings.soft_deletes and SOFT_DELETE_FIELD in change.row:
            soft = change.row[SOFT_DELETE_FIELD] in (1, "1")
        if (hard or soft) and self.settings.deletes == "ignore":
            return
        self.soft_deleted = soft and not hard
        self.move_clock(change, sent, hard)

        old = self.state or dict.fromkeys(COLUMNS)
        new = old | {name: merged(self.settings.merge.get(name, "last"), old[name], sent[name]) for name in sent}
        self.state = None if hard else new
        if hard or soft:
            self.delete(old if hard else new)
        elif self.live and all(old[name] == new[name] for name in COLUMNS.keys() - self.settings.untracked):
            self.versions[-1].values = new
        else:
            self.open(new)

    def move_clock(self, change: Change, sent: Row, hard: bool) -> None:
        happens = change.log_time
        if self.settings.time and sent.get("at") and (time := instant(sent["at"])) <= change.log_time + DAY_MS:
            if not hard and all(time > earlier for earlier in self.times):
                happens = time
            self.times.append(time)
        self.now = max(self.now, happens)

    def open(self, values: Row) -> None:
        start = self.now
        if not self.versions:
            created = instant(values["born"]) if self.settings.created and values["born"] else start
            self.day = created // DAY_MS
            if self.settings.backdate_first:
                start = min(start, created)
        elif self.versions[-1].end is None:
            self.versions[-1].end = self.now
        self.versions.append(Version(values, start, life=self.gaps))
        self.live = True

    def delete(self, last_values: Row) -> None:
        if not self.live:
            return
        self.live = False
        self.versions[-1].end = self.now
        if self.settings.deletes == "mark":
            self.versions.append(Version(last_values, self.now, marks_a_gap=True))
        else:
            self.gaps += 1

    def at_its_grain(self) -> list[Version]:
        if self.settings.grain == "change":
            return self.versions
        kept = list({version.start // DAY_MS: version for version in self.versions}.values())
        return [
            replace(version, end=after.start) if after and after.life == version.life else version
            for version, after in zip(kept, [*kept[1:], None], strict=False)
        ]

    def closed(self) -> bool:
        return not (self.live and self.state) or self.state["v"] == CLOSING_VALUE


def fold(settings: Settings, log: list[Row]) -> Iterable[Chain]:
    chains = defaultdict[Any, Chain](lambda: Chain(settings))
    changes = list(read_log(log))
    if settings.format == "rows":
        changes.sort(key=lambda change: change.log_time)
    for change in changes:
        if change.op != "truncate":
            chains[change.row["id"]].take(change)
        elif settings.truncates == "close":
            for chain in chains.values():
                chain.take(change)
    return chains.values()


def partition_of(day: int, layout: str) -> Row:
    when = date(2024, 10, 4) + timedelta(days=day)
    ymd = {"year": str(when.year), "month": str(when.month), "day": str(when.day)}
    return {"day": {"pt": str(when)}, "month": {"pt": str(when)[:7]}, "ymd": ymd, "none": {}}[layout]


def outputs(settings: Settings, log: list[Row], snapshot_day: int) -> dict[str, list[Row]]:
    """The rows of each output, in the form that `comparable` gives."""
    tables: dict[str, list[Row]] = {"zipper": [], "latest": [], "changes": [], "snapshot": []}
    midnight = (snapshot_day + 1) * DAY_MS
    for chain in fold(settings, log):
        partition = partition_of(chain.day, settings.partition)
        for number, version in enumerate(chain.at_its_grain(), 1):
            added = {
                "zipper_start_time": version.start / 1000,
                "zipper_end_time": OPEN if version.end is None else version.end / 1000,
                "zipper_version": number,
                "zipper_status": "history" if chain.closed() else "active",
            }
            if settings.deletes == "mark":
                added["zipper_deleted"] = version.marks_a_gap
            tables["zipper"].append(version.values | added | partition)
            if (
                not version.marks_a_gap
                and version.start < midnight
                and (version.end is None or midnight <= version.end)
            ):
                tables["snapshot"].append(version.values | partition_of(snapshot_day, "day"))
        if chain.live and chain.state:
            tables["latest"].append(chain.state | partition)
        for change, sent in chain.events:
            added = {
                "zipper_op": "delete" if change.op == "delete" else "upsert",
                "zipper_time": change.log_time / 1000,
            }
            by_log_time = partition_of(change.log_time // DAY_MS, settings.partition)
            tables["changes"].append(dict.fromkeys(COLUMNS) | sent | added | by_log_time)
    return tables


def comparable(row: Row) -> Row:
    """A row from zipperd's files, less what the rules leave open: a position's text, and an upsert's name."""
    row = {name: value for name, value in row.items() if name != "zipper_position"}
    if row.get("zipper_op") in ("insert", "update", "snapshot"):
        row["zipper_op"] = "upsert"
    return row | {
        name: seconds(row[name]) for name in row.keys() & {"zipper_start_time", "zipper_end_time", "zipper_time"}
    }
