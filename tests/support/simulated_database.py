"""A seeded database, whose log and final rows are known. Times are milliseconds after T0."""

from __future__ import annotations

from collections.abc import Iterator
from dataclasses import dataclass, field
from random import Random

from harness import Row

KEYS = 6


@dataclass(frozen=True)
class Change:
    before: Row | None
    after: Row | None


@dataclass
class Statement:
    began: int
    changes: list[Change]


@dataclass
class Transaction:
    number: int
    statements: list[Statement]
    committed: int
    rows: dict[int, Row]  # as it left them

    def changes(self) -> Iterator[Change]:
        return (change for statement in self.statements for change in statement.changes)


@dataclass
class Database:
    """One table on one server. Its keys are the KEYS numbers from `first_key` on."""

    rng: Random
    first_key: int
    table: str = "t_0"
    changes_keys: bool = True
    # Whether keys need to be unique only at the end of a statement, so that one statement can swap them.
    defers_uniqueness: bool = False
    # Whether to leave out what no evidence can settle once a key's changes lie in several partitions with no
    # positions: a change of key in a long statement, or of a row that equals another, or twice in one second.
    spaces_key_changes: bool = False
    fails_over: bool = False
    unique_values: bool = False
    waits: tuple[int, ...] = (1200, 45_000, 400_000)  # how long before its commit a long statement began
    keys_changed_in: int = 0  # a second
    now: int = 1_000_000
    rows: dict[int, Row] = field(default_factory=dict)
    log: list[Transaction] = field(default_factory=list)

    def __post_init__(self) -> None:
        # With few values, equal rows and equal messages are common.
        self.values = 10**9 if self.spaces_key_changes or self.unique_values else self.rng.choice([2, 3, 1000])

    def keys(self, in_use: bool) -> list[int]:
        return [key for key in range(self.first_key, self.first_key + KEYS) if (key in self.rows) == in_use]

    def some(self, keys: list[int]) -> list[int]:
        return self.rng.sample(keys, min(len(keys), self.rng.choice([1, 1, 2, 3])))

    def new_row(self, key: int) -> Row:
        return {"id": key, "v": f"v{self.rng.randrange(self.values)}"}

    def moved(self, key: int, to: int) -> Change:
        return Change(self.rows[key], self.rows[key] | {"id": to})

    def insert(self) -> list[list[Change]]:
        return [[Change(None, self.new_row(key)) for key in self.some(self.keys(in_use=False))]]

    def update(self) -> list[list[Change]]:
        changes = (Change(self.rows[key], self.new_row(key)) for key in self.some(self.keys(in_use=True)))
        return [[change for change in changes if change.before != change.after]]

    def delete(self) -> list[list[Change]]:
        return [[Change(self.rows[key], None) for key in self.some(self.keys(in_use=True))]]

    def flip(self) -> list[list[Change]]:
        """A value, or the whole row, goes and comes back."""
        one = self.rows[self.rng.choice(self.keys(in_use=True))]
        other = self.rng.choice([None, one | {"v": one["v"] + "'"}])
        return [[Change(other, one) if turn % 2 else Change(one, other)] for turn in range(self.rng.randrange(2, 6))]

    def change_key(self) -> list[list[Change]]:
        return [[self.moved(self.rng.choice(self.keys(in_use=True)), to)] for to in self.some(self.keys(False))[:1]]

    def swap_keys(self) -> list[list[Change]]:
        if len(self.rows) < 2 or not self.keys(in_use=False):
            return []
        (one, other), spare = self.rng.sample(self.keys(in_use=True), 2), self.keys(in_use=False)[0]
        if self.defers_uniqueness:
            return [[self.moved(one, other), self.moved(other, one)]]
        parked = self.moved(one, spare)
        return [[parked], [self.moved(other, one)], [Change(parked.after, self.moved(one, other).after)]]

    def shift_keys(self) -> list[list[Change]]:
        """UPDATE t SET id = id + 1"""
        keys = sorted(self.rows, reverse=not self.defers_uniqueness)
        return [[self.moved(key, key + 1) for key in keys]] if max(keys) + 1 < self.first_key + KEYS else []

    def apply(self, changes: list[Change]) -> None:
        for change in changes:
            if change.before:
                del self.rows[change.before["id"]]
        self.rows |= {change.after["id"]: change.after for change in changes if change.after}

    def commit(self, statements: list[Statement]) -> None:
        if statements:
            self.log.append(Transaction(len(self.log), statements, self.now, dict(self.rows)))

    def execute(self, changes: list[Change]) -> None:
        self.apply(changes)
        self.commit([Statement(self.now, changes)])

    def transact(self) -> None:
        rng = self.rng
        self.now += rng.choices([1, 200, 1500, 90_000], [30, 35, 25, 10])[0]
        kinds = {self.insert: 20, self.update: 45, self.delete: 8, self.flip: 8}
        key_changes = {self.change_key: 6, self.swap_keys: 5, self.shift_keys: 4} if self.changes_keys else {}
        statements: list[Statement] = []
        for _ in range(rng.choice([1, 1, 1, 2, 4])):
            may_change_keys = not self.spaces_key_changes or self.keys_changed_in != self.now // 1000
            allowed = kinds | key_changes if may_change_keys else kinds
            kind = rng.choices(list(allowed), list(allowed.values()))[0] if self.rows else self.insert
            if kind in key_changes:
                self.keys_changed_in = self.now // 1000
            for changes in filter(None, kind()):
                self.apply(changes)
                statements.append(Statement(self.now, changes))
        if statements and self.waits and self.may_wait(statements[0]) and rng.random() < 0.18:
            statements[0].began = self.long_ago()
        self.commit(statements)

    def may_wait(self, statement: Statement) -> bool:
        """An insert has no before-image, so a long one looks late after a failover, or if its row was there before."""
        inserts = any(
            not change.before or change.before["id"] != (change.after or change.before)["id"]
            for change in statement.changes
        )
        return not (self.spaces_key_changes and self.changes_keys) and not (
            inserts and (self.fails_over or self.values < 1000)
        )

    def long_ago(self) -> int:
        """When a statement began that waited for a lock, or scanned for minutes, while others committed.

        It is in a second of its own: a message that equals an older one and steps back to its time is a resend.
        """
        used = {statement.began // 1000 for transaction in self.log for statement in transaction.statements}
        began = self.now - self.rng.choice(self.waits)
        while began // 1000 in used:
            began -= 1000
        return began


def move_row(source: Database, target: Database) -> None:
    """Moves a row between two merged tables, as a resharding does. Either half may be committed first."""
    for key in source.some(source.keys(in_use=True))[:1]:
        halves = [(source, Change(source.rows[key], None)), (target, Change(None, source.rows[key]))]
        now = max(source.now, target.now)
        for database, change in source.rng.sample(halves, 2):
            now += source.rng.choice([1, 300, 5000])
            database.now = now
            database.execute([change])
        source.now = target.now = now
