"""Random tables, and random logs for them that are full of awkward cases."""

from __future__ import annotations

from collections import Counter
from collections.abc import Iterator
from dataclasses import dataclass
from itertools import pairwise, takewhile
from random import Random

from harness import DAY, Row, canal, clock, debezium, maxwell
from model import CLOSING_VALUE, UNAVAILABLE, Settings, read_log

FORMS = ["debezium", "canal", "maxwell", "rows"]
KEYS = 40
STEPS = 500


def draw_settings(rng: Random, form: str) -> Settings:
    merges = ["last", "last", "first", "coalesce", "max"]
    return Settings(
        format=form if form == "rows" else rng.choice([form, "auto"]),
        time=form == "rows" or rng.random() < 0.6,
        created=rng.random() < 0.6,
        soft_deletes=rng.random() < 0.6,
        backdate_first=rng.random() < 0.3,
        deletes=rng.choice(["close", "close", "ignore", "mark"]),
        truncates=rng.choice(["warn", "close", "close"]),
        grain=rng.choice(["change", "change", "day"]),
        partition=rng.choice(["day", "month", "ymd", "none"]),
        merge={name: rng.choice(merges) for name in ("v", "n", "at", "born")},
        untracked={name for name in ("v", "n", "at", "born") if rng.random() < 0.3},
    )


@dataclass
class Entry:
    """One entry of the database's log."""

    op: str  # as Debezium spells it
    second: int
    captured: int
    position: tuple[int, int]
    table: str
    before: Row  # empty if there is none
    after: Row


class Database:
    """Two shards of one table: even ids and odd ones."""

    def __init__(self, rng: Random, form: str) -> None:
        self.rng, self.form = rng, form
        self.rows: dict[int, Row] = {}
        self.log: list[Entry] = []
        self.now, self.file, self.offset = 0, 999_998, 4
        # Where a truncate stands among changes whose times fall is not laid down, so a log has one or the other.
        self.truncates = form in ("debezium", "canal") and rng.random() < 0.4

    def note(self, op: str, key: int, after: Row | None, late_by: int = 0, advance: int = 10) -> None:
        before = self.rows.pop(key, {})
        if after:
            self.rows[after["id"]] = after
        self.offset += advance
        position = (self.file, self.offset)
        self.log.append(Entry(op, self.now - late_by, self.now, position, f"t_{key % 2}", before, after or {}))

    def edited(self, row: Row) -> Row:
        rng = self.rng
        edits = {
            "v": rng.choice(["a", "b", "浙江", "", CLOSING_VALUE, None]),
            "n": rng.choice([-1, 2, 10, None]),
            "at": clock(self.now + rng.choice([0, 0, 0, 0, -2, -5000, 30, DAY, DAY + 1])),
            "is_del": rng.choice([0, 0, 1, None]),
            "unread": len(self.log),
        }
        always = ("unread", "at") if self.form == "rows" else ("unread",)
        return row | {name: value for name, value in edits.items() if name in always or rng.random() < 0.5}

    def insert(self, key: int, late_by: int) -> None:
        born = self.rng.choice([None, clock(self.now), clock(self.now - 40 * DAY), clock(self.now + 50)])
        row = {"id": key, "v": "new", "n": 1, "at": clock(self.now), "born": born, "is_del": 0, "unread": len(self.log)}
        self.note("c", key, self.edited(row), late_by)

    def update(self, key: int, late_by: int) -> None:
        self.note("u", key, self.edited(self.rows[key]), late_by)

    def delete(self, key: int, late_by: int) -> None:
        self.note("d", key, None, late_by)

    def flip(self, key: int, late_by: int) -> None:
        one, other = self.rows[key], self.rows[key] | {"v": "flipped", "unread": len(self.log)}
        for turn in range(self.rng.randrange(2, 6)):
            self.note("u", key, one if turn % 2 else other, late_by)

    def change_key(self, key: int, late_by: int) -> None:
        """Perhaps back and forth."""
        other = (key + 2 * self.rng.randrange(1, KEYS // 2)) % KEYS
        for _ in range(0 if other in self.rows else self.rng.choice([1, 1, 3])):
            self.note("u", key, self.rows[key] | {"id": other}, late_by)
            key, other = other, key

    def change_primary_key(self, key: int, late_by: int) -> None:
        """The source's own key, which is not the table's."""
        row = self.rows[key] | {"unread": len(self.log)}
        self.note("d", key, None, late_by)
        self.note("c", key, row, late_by, advance=0)

    def snapshot(self, key: int, late_by: int) -> None:
        """The scan's clock runs ahead of the change that comes next."""
        if self.form in ("debezium", "maxwell") and not self.truncates:
            self.now += 100
            self.note("r", key, self.rows[key], late_by=self.rng.choice([0, -500]))
            self.note("u", key, self.rows[key] | {"n": len(self.log)}, late_by=late_by + 90, advance=0)

    def truncate(self) -> None:
        """Sometimes both shards, in one second."""
        self.now += 1
        for shard in self.rng.choice([[0], [1], [0, 1]]):
            self.rows = {key: row for key, row in self.rows.items() if key % 2 != shard}
            self.note("t", shard, None)

    def step(self) -> None:
        rng = self.rng
        self.now += rng.choices([0, 1, 45, 3000, DAY], [50, 25, 15, 8, 1])[0]
        self.file += rng.random() < 0.03
        if not self.truncates and rng.random() < 0.01:  # a failover, which outlasts any statement
            self.file, self.now = self.file - 5, self.now + 5000
        if self.truncates and rng.random() < 0.01:
            self.truncate()
        key = (
            self.log[-1].after["id"] if self.log and self.log[-1].after and rng.random() < 0.5 else rng.randrange(KEYS)
        )
        late_by = 0 if self.truncates else rng.choices([0, 1, 60, 61, 4000], [80, 5, 5, 5, 5])[0]
        moves = {self.update: 70, self.flip: 6}
        if self.form != "rows":
            moves |= {self.delete: 8, self.change_key: 6, self.change_primary_key: 4, self.snapshot: 4}
        move = rng.choices(list(moves), list(moves.values()))[0] if key in self.rows else self.insert
        move(key, late_by)


def with_gaps(rng: Random, row: Row) -> Row:
    return {name: value for name, value in row.items() if name in ("id", "at", "unread") or rng.random() < 0.9}


def old_values(entry: Entry) -> Row:
    return {name: value for name, value in entry.before.items() if value != entry.after[name]}


def as_debezium(rng: Random, log: list[Entry]) -> Iterator[Row]:
    for entry in log:
        row = entry.after and with_gaps(rng, entry.after)
        if entry.op == "u" and rng.random() < 0.1:
            row["v"] = UNAVAILABLE
        source = {"file": f"mysql-bin.{entry.position[0]:06d}", "pos": entry.position[1], "table": entry.table}
        if entry.op == "r" and rng.random() < 0.3:
            source["ts_ms"] = 0
        before = entry.before if entry.op == "u" else None
        yield debezium(entry.op, entry.second, row or entry.before or None, before, entry.captured, **source)


def as_canal(rng: Random, log: list[Entry]) -> list[Row]:
    messages: list[Row] = []
    for entry in log:
        kind = {"c": "INSERT", "u": "UPDATE", "d": "DELETE", "t": "TRUNCATE"}[entry.op]
        if entry.op == "t":
            ddl = {"isDdl": True, "data": None, "sql": f"TRUNCATE TABLE {entry.table}", "table": entry.table}
            messages.append(canal(kind, entry.second, []) | ddl)
            continue
        old = [old_values(entry)] if entry.op == "u" else None
        message = canal(kind, entry.second, [entry.after or entry.before], old, table=entry.table)
        if messages and all(messages[-1][k] == message[k] for k in ("type", "es", "table")) and rng.random() < 0.5:
            ahead = messages.pop()
            message |= {"data": ahead["data"] + message["data"], "old": old and ahead["old"] + message["old"]}
        messages.append(message)
    return messages


def as_maxwell(_rng: Random, log: list[Entry]) -> Iterator[Row]:
    for entry in log:
        kind = {"c": "insert", "u": "update", "d": "delete", "r": "bootstrap-insert"}[entry.op]
        old = {"old": old_values(entry)} if entry.op == "u" else {}
        yield maxwell(kind, entry.second, entry.after or entry.before, table=entry.table, **old)


def as_rows(rng: Random, log: list[Entry]) -> Iterator[Row]:
    return (with_gaps(rng, entry.after) for entry in log)


def scattered(rng: Random, messages: list[Row], files: int) -> list[list[Row]]:
    """In any order, and some twice. Only a position of its own makes that safe."""
    positions = Counter(m["source"]["pos"] for m in messages)
    repeats = (m for m in messages if rng.random() < 0.2 and positions[m["source"]["pos"]] == 1)
    messages = messages + [m | {"ts_ms": m["ts_ms"] + rng.choice([0, 10**9])} for m in repeats]
    rng.shuffle(messages)
    return [messages[number::files] for number in range(files)]


def turns_of_one_instant(log: list[Row]) -> set[int]:
    """The id() of each message whose key has another at its time. Its resend may look like more of the same."""
    keys = {id(m): {(change.row.get("id"), change.log_time) for change in read_log([m])} for m in log}
    counts = Counter((change.row.get("id"), change.log_time) for change in read_log(log))
    return {message for message, its_keys in keys.items() if any(counts[key] > 1 for key in its_keys)}


def cuts(messages: list[Row]) -> list[int]:
    """The places before which every log time is earlier. Nothing else orders two files that have no positions."""
    times = [next(read_log([message])).log_time for message in messages]
    return [at for at in range(1, len(times)) if max(times[:at]) < min(times[at:])]


def split_with_resends(rng: Random, messages: list[Row], files: int) -> list[list[Row]]:
    """In pieces that overlap, from a producer that goes back now and then."""
    places = [0, *cuts(messages), len(messages)]
    bounds = [0, *sorted(rng.sample(range(1, len(places) - 1), min(files - 1, len(places) - 2))), len(places) - 1]
    pieces, turns = [], turns_of_one_instant(messages)
    for first, last in pairwise(bounds):
        piece = messages[places[max(0, first - rng.randrange(3))] : places[last]]
        for at in sorted(rng.sample(range(len(piece)), min(20, len(piece))), reverse=True):
            behind = reversed(piece[max(0, at - rng.randrange(1, 15)) : at])
            piece[at:at] = reversed(list(takewhile(lambda message: id(message) not in turns, behind)))
        pieces.append(piece)
    return rng.sample(pieces, len(pieces)) if rng.random() < 0.3 else pieces


def draw_log(rng: Random, form: str) -> list[Row]:
    database = Database(rng, form)
    for _ in range(STEPS):
        database.step()
    render = {"debezium": as_debezium, "canal": as_canal, "maxwell": as_maxwell, "rows": as_rows}[form]
    return list(render(rng, database.log))


def deliver(rng: Random, form: str, log: list[Row], files: int = 3) -> list[list[Row]]:
    return (scattered if form == "debezium" else split_with_resends)(rng, log, files)
