"""A simulated connector's reads, as the messages of each real producer. Each comes with the key that partitions it."""

from __future__ import annotations

import json
from collections.abc import Iterator
from random import Random

from harness import T0, Row
from simulated_connector import Connector, Read, Snapshot
from simulated_database import Change, Database, Transaction

Messages = Iterator[tuple[int, Row]]


def epoch_ms(time: int) -> int:
    return T0 * 1000 + time


def key_of(change: Change) -> int:
    return int((change.after or change.before or {})["id"])


def kind_of(change: Change) -> str:
    return "update" if change.before and change.after else "insert" if change.after else "delete"


def halves(change: Change) -> list[Change]:
    """A change of key, as a delete and an insert."""
    if change.before and change.after and change.before["id"] != change.after["id"]:
        return [Change(change.before, None), Change(None, change.after)]
    return [change]


def old_values(change: Change) -> Row:
    return {name: value for name, value in (change.before or {}).items() if value != (change.after or {})[name]}


class Producer:
    """Each instance draws the settings of one deployment."""

    changes_keys = snapshots = True
    defers_uniqueness = spaces_key_changes = fails_over = unique_values = False
    waits = Database.waits

    def __init__(self, rng: Random) -> None:
        self.rng = rng

    def messages(self, database: Database) -> Messages:
        self.table = database.table
        self.connector = Connector(self.rng, database, self.snapshots, self.fails_over)
        for step in self.connector.run():
            yield from self.changes(step) if isinstance(step, Read) else self.snapshot(step)

    def changes(self, read: Read) -> Messages:
        raise NotImplementedError

    def snapshot(self, snapshot: Snapshot) -> Messages:
        raise NotImplementedError


class Binlog(Producer):
    """The positions of MySQL and MariaDB."""

    def __init__(self, rng: Random) -> None:
        super().__init__(rng)
        self.layout = rng.choice(["plain", "plain", "compressed", "mariadb 11.4"])
        self.has_gtid = self.fails_over = rng.random() < 0.6
        self.transactions_per_file = rng.choice([3, 1000])
        self.first_files = rng.sample([1, 20, 40, 999_998], 4)

    def position(self, server: int, transaction: int, statement: int) -> tuple[str, int]:
        file, place = divmod(transaction, self.transactions_per_file)
        offset = 1000 * (place + 1) + 7 * server + 20 * statement * (self.layout == "plain")
        return f"mysql-bin.{self.first_files[server] + file:06d}", offset * (self.layout != "mariadb 11.4")

    def gtid(self, transaction: Transaction) -> str | None:
        return f"{self.table}:{transaction.number + 1}" if self.has_gtid else None


class Debezium(Producer):
    connector_name = ""

    def source(self, read: Read, statement: int, row: int) -> Row:
        raise NotImplementedError

    def snapshot_source(self, snapshot: Snapshot) -> Row:
        return {}

    def images(self, change: Change) -> Row:
        return {"before": change.before, "after": change.after}

    def event(self, op: str, change: Change, source: Row) -> tuple[int, Row]:
        common = {"connector": self.connector_name, "name": f"server_{self.table}", "db": "shop", "table": self.table}
        captured = epoch_ms(self.connector.tick())
        return key_of(change), self.images(change) | {"source": common | source, "op": op, "ts_ms": captured}

    def changes(self, read: Read) -> Messages:
        for number, statement in enumerate(read.transaction.statements[: read.statements]):
            for row, change in enumerate(statement.changes):
                source = {"ts_ms": epoch_ms(read.transaction.committed), "snapshot": "false"}
                source |= self.source(read, number, row)
                for half in halves(change):
                    yield self.event({"insert": "c", "update": "u", "delete": "d"}[kind_of(half)], half, source)

    def snapshot(self, snapshot: Snapshot) -> Messages:
        source = {
            "ts_ms": epoch_ms(self.connector.clock),
            "snapshot": "incremental" if snapshot.incremental else "true",
        }
        for row in snapshot.rows:
            yield self.event("r", Change(None, row), source | self.snapshot_source(snapshot))


class MySql(Binlog, Debezium):
    connector_name = "mysql"

    def source(self, read: Read, statement: int, row: int) -> Row:
        file, offset = self.position(read.server, read.transaction.number, statement)
        began = epoch_ms(read.transaction.statements[statement].began) // 1000 * 1000
        gtid = self.gtid(read.transaction)
        return {"ts_ms": began, "server_id": 1, "gtid": gtid, "file": file, "pos": offset, "row": row}

    def snapshot_source(self, snapshot: Snapshot) -> Row:
        file, offset = self.position(snapshot.server, snapshot.follows.number, 0)
        end = 1000 * (snapshot.follows.number % self.transactions_per_file + 1) + 900
        return {"server_id": 0, "gtid": None, "file": file, "pos": max(offset, end), "row": 0}


class Postgres(Debezium):
    connector_name = "postgresql"

    def __init__(self, rng: Random) -> None:
        super().__init__(rng)
        # A deferrable key can't be the replica identity.
        self.full_identity = self.defers_uniqueness = rng.random() < 0.5

    def images(self, change: Change) -> Row:
        if self.full_identity or not change.before:
            return super().images(change)
        return {"before": None if change.after else change.before | {"v": None}, "after": change.after}

    def source(self, read: Read, statement: int, row: int) -> Row:
        """Some inserts were written before the previous transaction, and waited for it."""
        number = read.transaction.number
        waited = number % 3 == 1 and statement == 0 and not read.transaction.statements[0].changes[row].before
        lsn = 1000 * number - 90 + row if waited else 1000 * (number + 1) + 20 * statement + row
        return {"lsn": lsn, "sequence": json.dumps([str(1000 * number + 900), str(lsn)], separators=(",", ":"))}

    def snapshot_source(self, snapshot: Snapshot) -> Row:
        """The next two transactions were open, and had written, when the initial snapshot began."""
        return {"lsn": None if snapshot.incremental else 1000 * (snapshot.follows.number + 3) + 900}


class SqlServer(Debezium):
    connector_name = "sqlserver"

    @staticmethod
    def lsn(count: int) -> str:
        return f"{40 + count // 2300:08x}:{count % 2300 // 16:08x}:{count % 2300 % 16:04x}"

    def source(self, read: Read, statement: int, row: int) -> Row:
        first = 1000 * (read.transaction.number + 1)
        change = self.lsn(first + 20 * statement + row)
        return {"commit_lsn": self.lsn(first + 900), "change_lsn": change, "event_serial_no": 1}

    def snapshot_source(self, snapshot: Snapshot) -> Row:
        return {"commit_lsn": self.lsn(1000 * snapshot.follows.number + 1900), "change_lsn": None}


class Oracle(Debezium):
    connector_name = "oracle"
    defers_uniqueness = True

    def source(self, read: Read, statement: int, row: int) -> Row:
        """Several statements may share an scn."""
        first = 1000 * (read.transaction.number + 1)
        began = epoch_ms(read.transaction.statements[statement].began) // 1000 * 1000
        ssn = statement % 2 * 10 + row
        return {"ts_ms": began, "scn": str(first + statement // 2), "commit_scn": str(first + 900), "ssn": ssn}

    def snapshot_source(self, snapshot: Snapshot) -> Row:
        return {"scn": str(1000 * snapshot.follows.number + 1900), "commit_scn": None}


class MongoDb(Debezium):
    connector_name = "mongodb"
    changes_keys = False

    def images(self, change: Change) -> Row:
        def document(row: Row | None) -> str | None:
            return row and json.dumps({"_id": {"$numberLong": str(row["id"])}, "v": row["v"]})  # type: ignore[return-value]

        return {"before": document(change.before), "after": document(change.after)}

    def source(self, read: Read, statement: int, row: int) -> Row:
        second = epoch_ms(read.transaction.committed) // 1000 * 1000
        return {"ts_ms": second, "ord": 1000 * read.transaction.number + 20 * statement + row}

    def snapshot_source(self, snapshot: Snapshot) -> Row:
        return {"ts_ms": 0, "ord": -1}


class Flattened(Producer):
    """ExtractNewRecordState after MySQL's or PostgreSQL's connector, with or without the position added."""

    def __init__(self, rng: Random) -> None:
        super().__init__(rng)
        self.inner = rng.choice([MySql, Postgres])(rng)
        self.added = ["table", *rng.choice([[], ["file", "pos", "row", "gtid", "lsn", "sequence"]])]
        if self.added == ["table"]:  # with no position, an equal message after a step back in time looks like a resend
            self.unique_values = rng.random() < 0.5
            self.waits = (1200, 40_000) if self.unique_values else ()
        self.inner.fails_over = False  # with no before-image, one that meets a step back in time looks like a rewind

    def messages(self, database: Database) -> Messages:
        for key, event in self.inner.messages(database):
            source = event["source"]
            added = {f"__{name}": source[name] for name in self.added if name in source}
            added |= {"__op": event["op"], "__ts_ms": event["ts_ms"], "__source_ts_ms": source["ts_ms"]}
            yield key, (event["after"] or event["before"]) | added | {"__deleted": json.dumps(event["op"] == "d")}


def as_text(row: Row) -> Row:
    return {name: str(value) for name, value in row.items()}


def canal_message(table: str, time: int, changes: list[Change]) -> Row:
    kind = kind_of(changes[0])
    return {
        "data": [as_text(change.after or change.before or {}) for change in changes],
        "old": [as_text(old_values(change)) for change in changes] if kind == "update" else None,
        "database": "shop",
        "table": table,
        "type": kind.upper(),
        "isDdl": False,
        "es": time,
    }


class Canal(Producer):
    """It sends a statement as one message, or splits it by the new key."""

    snapshots = False

    def __init__(self, rng: Random) -> None:
        super().__init__(rng)
        self.by_key = self.spaces_key_changes = rng.random() < 0.5
        self.changes_keys = not self.by_key or rng.random() < 0.7

    def changes(self, read: Read) -> Messages:
        for statement in read.transaction.statements[: read.statements]:
            second = epoch_ms(statement.began) // 1000 * 1000
            for changes in [[change] for change in statement.changes] if self.by_key else [statement.changes]:
                yield key_of(changes[0]) * self.by_key, canal_message(self.table, second, changes)


class TiCdc(Producer):
    """It sends what a whole transaction did to each key, in no particular order."""

    snapshots = False
    defers_uniqueness = True

    def __init__(self, rng: Random) -> None:
        super().__init__(rng)
        self.splits_key_changes = rng.random() < 0.5

    def net_changes(self, transaction: Transaction) -> list[Change]:
        changes = list(transaction.changes())
        if len(transaction.statements) == 1:
            return [half for change in changes for half in (halves(change) if self.splits_key_changes else [change])]
        before = self.connector.log[transaction.number - 1].rows if transaction.number else {}
        keys = sorted(before.keys() | transaction.rows.keys())
        return [
            Change(before.get(k), transaction.rows.get(k)) for k in keys if before.get(k) != transaction.rows.get(k)
        ]

    def changes(self, read: Read) -> Messages:
        time = epoch_ms(read.transaction.committed)
        for change in self.net_changes(read.transaction):
            yield key_of(change), canal_message(self.table, time, [change]) | {"_tidb": {"commitTs": time << 18}}


class Maxwell(Binlog):
    def __init__(self, rng: Random) -> None:
        super().__init__(rng)
        self.by_key, self.has_position = rng.random() < 0.5, rng.random() < 0.5
        self.spaces_key_changes = self.by_key
        # Across partitions, nothing says which of two servers' positions came first within a second.
        self.changes_keys = not (self.by_key and self.fails_over)

    def message(self, kind: str, time: int, change: Change, more: Row) -> tuple[int, Row]:
        message = {"database": "shop", "table": self.table, "type": kind, "ts": epoch_ms(time) // 1000}
        message |= {"data": change.after or change.before} | ({"old": old_values(change)} if kind == "update" else {})
        return key_of(change) * self.by_key, message | more

    def changes(self, read: Read) -> Messages:
        transaction, sent = read.transaction, 0
        for number, statement in enumerate(transaction.statements[: read.statements]):
            for change in statement.changes:
                is_last = statement is transaction.statements[-1] and change is statement.changes[-1]
                more: Row = {"commit": True} if is_last else {"xoffset": sent}
                if self.has_position:
                    file, offset = self.position(read.server, transaction.number, number)
                    more |= {"position": f"{file}:{offset}", "gtid": self.gtid(transaction)}
                sent += 1
                yield self.message(kind_of(change), statement.began, change, more)

    def snapshot(self, snapshot: Snapshot) -> Messages:
        for row in snapshot.rows:
            yield self.message("bootstrap-insert", self.connector.clock, Change(None, row), {})


PRODUCERS = {
    kind.__name__: kind for kind in (MySql, Postgres, SqlServer, Oracle, MongoDb, Flattened, Canal, TiCdc, Maxwell)
}
