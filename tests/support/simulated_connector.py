"""What a connector reads from a simulated database, and when: with lag, snapshots, restarts and failovers."""

from __future__ import annotations

from collections.abc import Iterator
from dataclasses import dataclass
from random import Random

from harness import Row
from simulated_database import Database, Transaction


@dataclass
class Read:
    """A transaction, or its first statements if the connector crashed within it."""

    transaction: Transaction
    statements: int
    server: int  # how many failovers have happened


@dataclass
class Snapshot:
    rows: list[Row]
    follows: Transaction  # the last one that the rows show
    incremental: bool
    server: int


class Connector:
    def __init__(self, rng: Random, database: Database, snapshots: bool, fails_over: bool) -> None:
        self.rng, self.log = rng, database.log
        self.snapshots, self.fails_over = snapshots, fails_over
        self.clock = self.server = 0
        # After a snapshot that is ahead of the stream, the before-images of a swap match nothing.
        self.may_lead = not database.defers_uniqueness
        self.lag = rng.choice([1, 1, 3000, 600_000])

    def tick(self) -> int:
        """The capture time of the next message. Many share a millisecond."""
        self.clock += self.rng.random() < 0.3
        return self.clock

    def snapshot(self, done: int, incremental: bool) -> Snapshot:
        shown = self.log[done - 1]
        self.clock = max(self.clock, shown.committed + 1)
        rows = list(shown.rows.values())
        chunk = self.rng.sample(rows, self.rng.randint(0, len(rows))) if incremental else rows
        return Snapshot(chunk, shown, incremental, self.server)

    def restart(self, start: int, done: int) -> int:
        """Goes back to the last offset that it committed, or as far as an operator rewinds it."""
        self.clock += self.rng.choice([2000, 30_000, 900_000])
        self.server += self.fails_over and self.rng.random() < 0.3
        return max(start, done - self.rng.choice([0, 1, 2, 4, len(self.log)]))

    def run(self) -> Iterator[Read | Snapshot]:
        rng, start = self.rng, 0
        if self.snapshots and rng.random() < 0.5:
            start = rng.randint(1, min(5, len(self.log)))
            yield self.snapshot(start, incremental=False)
            self.clock += rng.choice([0, 120_000])
        done = furthest = shown = start
        restarts = rng.choice([0, 1, 3])
        while done < len(self.log):
            transaction = self.log[done]
            self.clock = max(self.clock, transaction.committed + self.lag)
            crashes = restarts > 0 and rng.random() < 0.1
            # Part of a flip, resent before a failover, can't be told from more of the same.
            is_cut_short = crashes and not self.fails_over
            sent = rng.randint(1, len(transaction.statements)) if is_cut_short else len(transaction.statements)
            yield Read(transaction, sent, self.server)
            furthest = max(furthest, done + 1)
            if crashes:
                done, restarts = self.restart(start, done + (sent == len(transaction.statements))), restarts - 1
                continue
            done += 1
            if self.snapshots and rng.random() < 0.1 and (self.may_lead or done == furthest):
                # It reads the table as it is now, which may be ahead of the stream but is never behind it.
                lead = rng.choice([0, 0, 0, 2]) * self.may_lead
                shown = min(max(shown, furthest + lead), len(self.log))
                yield self.snapshot(shown, incremental=True)
