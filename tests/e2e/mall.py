"""A MySQL database of varied tables, writers that keep changing them, and a record of what it held."""

import json
import random
import threading
import uuid
from concurrent.futures import ThreadPoolExecutor
from contextlib import ExitStack, contextmanager
from dataclasses import dataclass
from datetime import date, datetime, timedelta
from decimal import Decimal
from itertools import count

from harness import SEED, SHANGHAI, until

WRITERS, FIRST_ROWS, WRITES_BETWEEN_STEPS = 3, 25, 40

# The key's columns and the other columns. Every table also gets `revision`, which each write changes.
TABLES = {
    "customers": ({"id": "INT"}, {"name": "VARCHAR(40)", "phone": "VARCHAR(20)", "born": "DATE", "vip": "BOOLEAN"}),
    "orders": (
        {"order_no": "VARCHAR(40)"},
        {"total": "DECIMAL(10,2)", "status": "ENUM('new','paid','已发货')", "paid_at": "TIMESTAMP(3)", "fax": "TEXT"},
    ),
    "order-items": ({"order_no": "VARCHAR(40)", "line": "INT"}, {"quantity": "SMALLINT", "unit price": "DECIMAL(8,2)"}),
    "products": (
        {"sku": "CHAR(36)"},
        {"details": "JSON", "tags": "SET('a','b','c')", "weight": "FLOAT", "code": "INT"},
    ),
    "sessions": ({"token": "BINARY(16)"}, {"started": "DATETIME(6)", "length": "TIME(6)", "hits": "INT"}),
    "photos": ({"id": "BIGINT"}, {"image": "BLOB", "digest": "VARBINARY(20)", "public": "BIT(1)"}),
    "counters": (
        {"id": "BIGINT UNSIGNED"},
        {"small": "TINYINT UNSIGNED", "medium": "INT UNSIGNED", "large": "BIGINT UNSIGNED"},
    ),
    "rates": ({"day": "DATE", "currency": "VARCHAR(40)"}, {"rate": "DECIMAL(38,18)", "drift": "DOUBLE"}),
    "ledger": ({"entry": "DECIMAL(12,0)"}, {"amount": "DECIMAL(65,30)", "booked": "DATETIME", "year": "YEAR"}),
    "readings": ({"sensor": "INT", "at": "DATETIME(3)"}, {"value": "DOUBLE", "flags": "BIT(12)"}),
    "收货地址": ({"编号": "INT"}, {"收货人": "VARCHAR(40)", "地址": "TEXT"}),
    "Odd Names": ({"ID": "INT"}, {"select": "INT", "pt": "VARCHAR(20)", "2nd": "INT", "zipper_version": "INT"}),
}

INTEGER_BITS = {"TINYINT": 8, "SMALLINT": 16, "INT": 32, "BIGINT": 64}
TEXTS = ["", "plain", "订单 🙂", 'it\'s "quoted"\\', "two\nlines", " 007 "]
LONG_AGO = datetime(1999, 12, 31, 23, 59, 59)


def parts_of(sql_type):
    """("DECIMAL", ["10", "2"]) for DECIMAL(10,2)."""
    name, _, arguments = sql_type.removesuffix(" UNSIGNED").partition("(")
    return name, arguments.removesuffix(")").replace("'", "").split(",") if arguments else []


def draw_value(rng, sql_type):
    """Numbers are often at the limits of their type, so that a widened column needs its new range."""
    name, arguments = parts_of(sql_type)
    if name in INTEGER_BITS:
        low = 0 if sql_type.endswith("UNSIGNED") else -(2 ** (INTEGER_BITS[name] - 1))
        high = low + 2 ** INTEGER_BITS[name] - 1
        return rng.choice([low, high, rng.randint(low, high)])
    if name == "DECIMAL":
        most = 10 ** int(arguments[0]) - 1
        return Decimal(f"{rng.choice([most, -most, rng.randint(-most, most)])}e-{arguments[1]}")
    moment = LONG_AGO + timedelta(microseconds=rng.randrange(10**15))
    return {
        "BOOLEAN": lambda: rng.randrange(2),
        "BIT": lambda: rng.getrandbits(int(arguments[0])),
        "FLOAT": lambda: rng.randint(-999, 999) / 8,
        "DOUBLE": lambda: rng.uniform(-1, 1) * 10 ** rng.randint(-30, 30),
        "VARCHAR": lambda: rng.choice(TEXTS),
        "TEXT": lambda: rng.choice(TEXTS) * rng.randint(1, 50),
        "ENUM": lambda: rng.choice(arguments),
        "SET": lambda: ",".join(each for each in arguments if rng.randrange(2)),
        "JSON": lambda: json.dumps({"note": rng.choice(TEXTS), "sizes": [rng.randrange(50), None, {"ok": True}]}),
        "BLOB": lambda: rng.randbytes(rng.randrange(300)),
        "VARBINARY": lambda: rng.randbytes(rng.randrange(19)) + b"\0",
        "YEAR": lambda: rng.randint(1901, 2155),
        "DATE": lambda: rng.choice([date(1000, 1, 1), date(9999, 12, 31), moment.date()]),
        "TIME": lambda: timedelta(microseconds=rng.randrange(10**12)),
        "DATETIME": lambda: moment,
        "TIMESTAMP": lambda: moment,
    }[name]()


def key_value(number, sql_type):
    """A different value for each number."""
    made_up = uuid.uuid5(uuid.NAMESPACE_OID, str(number))
    return {
        "BIGINT UNSIGNED": 2**64 - number,
        "VARCHAR(40)": f"单/{number}",
        "CHAR(36)": str(made_up),
        "BINARY(16)": made_up.bytes[: 16 - number % 2].ljust(16, b"\0"),
        "DATE": LONG_AGO.date() + timedelta(days=number % 3),
        "DATETIME(3)": LONG_AGO + timedelta(milliseconds=number),
    }.get(sql_type, number)


def quoted(name):
    return f"`{name}`"


class Table:
    def __init__(self, name, key, columns):
        self.name, self.sql_name, self.key = name, f"mall.{quoted(name)}", list(key)
        self.columns = key | columns | {"revision": "BIGINT"}
        self.types = dict(self.columns)  # the last type of every column that it has ever had
        self.written = {}  # each row as the database returned it after its last write, by key
        self.lock = threading.Lock()

    def key_of(self, row):
        return tuple(row[name] for name in self.key)

    def where_key(self):
        return " AND ".join(f"{quoted(name)} = %s" for name in self.key)


@dataclass
class Checkpoint:
    instant: datetime
    rows: dict  # what SELECT * returned, by table name
    written: dict  # a copy of each table's `written`


class Mall:
    def __init__(self, database):
        self.database, self.tables, self.checkpoints = database, {}, {}
        self.numbers, self.random = count(1), random.Random(SEED)
        self.changes = []  # how many change events each write has made
        self.writers = []
        database.execute("CREATE DATABASE mall CHARACTER SET utf8mb4")
        for name, (key, columns) in TABLES.items():
            self.create(name, key, columns)

    def create(self, name, key, columns):
        table = Table(name, key, columns)
        definitions = [f"{quoted(column)} {sql_type}" for column, sql_type in table.columns.items()]
        self.database.execute(
            f"CREATE TABLE {table.sql_name} ({', '.join(definitions)}, PRIMARY KEY ({', '.join(map(quoted, key))}))"
        )
        with self.database.transaction():
            for _ in range(FIRST_ROWS):
                self.insert(self.database, self.random, table)
        self.tables = self.tables | {name: table}

    def add(self, name, column, sql_type, more=""):
        with self.altering(name, f"ADD {quoted(column)} {sql_type} {more}") as table:
            table.columns[column] = sql_type

    def rename(self, name, old, new):
        with self.altering(name, f"RENAME COLUMN {quoted(old)} TO {quoted(new)}") as table:
            table.columns[new] = table.columns.pop(old)

    def drop(self, name, column):
        with self.altering(name, f"DROP {quoted(column)}") as table:
            del table.columns[column]

    def widen(self, name, column, sql_type):
        with self.altering(name, f"MODIFY {quoted(column)} {sql_type}") as table:
            table.columns[column] = sql_type

    @contextmanager
    def altering(self, name, clause):
        """Only this table's writes wait, as they would for MySQL's own lock."""
        table = self.tables[name]
        with table.lock:
            self.database.execute(f"ALTER TABLE {table.sql_name} {clause}")
            yield table
            table.types |= table.columns
            self.insert(self.database, self.random, table, nulls=0)
        self.let_writers_work()

    def let_writers_work(self):
        target = len(self.changes) + WRITES_BETWEEN_STEPS

        def has_written():
            for writer in self.writers:
                assert not writer.done(), writer.exception()
            return len(self.changes) >= target

        until(has_written, "the writers", every_s=0.01)

    def draw_row(self, rng, table, nulls):
        number = next(self.numbers)
        values = {
            column: None if rng.random() < nulls else draw_value(rng, sql_type)
            for column, sql_type in table.columns.items()
            if column not in table.key
        }
        return (
            values | {column: key_value(number, table.columns[column]) for column in table.key} | {"revision": number}
        )

    def read_back(self, session, table, key):
        [row] = session.select(f"SELECT * FROM {table.sql_name} WHERE {table.where_key()}", *key)
        table.written[table.key_of(row)] = row

    def insert(self, session, rng, table, nulls=0.15):
        row = self.draw_row(rng, table, nulls)
        assignments = ", ".join(f"{quoted(column)} = %s" for column in row)
        self.changes.append(session.execute(f"INSERT INTO {table.sql_name} SET {assignments}", *row.values()))
        self.read_back(session, table, table.key_of(row))

    def update(self, session, rng, table, moves_key=False):
        key, drawn = rng.choice(list(table.written)), self.draw_row(rng, table, nulls=0.15)
        values = {
            column: value
            for column, value in drawn.items()
            if (moves_key if column in table.key else column == "revision" or rng.randrange(2))
        }
        assignments = ", ".join(f"{quoted(column)} = %s" for column in values)
        session.execute(f"UPDATE {table.sql_name} SET {assignments} WHERE {table.where_key()}", *values.values(), *key)
        self.changes.append(2 if moves_key else 1)
        del table.written[key]
        self.read_back(session, table, table.key_of(drawn) if moves_key else key)

    def move(self, session, rng, table):
        self.update(session, rng, table, moves_key=True)

    def delete(self, session, rng, table):
        key = rng.choice(list(table.written))
        self.changes.append(session.execute(f"DELETE FROM {table.sql_name} WHERE {table.where_key()}", *key))
        del table.written[key]

    @contextmanager
    def write_load(self):
        may_stop = threading.Event()

        def write(number):
            rng = random.Random(SEED * WRITERS + number)
            kinds = [self.insert, self.insert, self.update, self.update, self.update, self.move, self.delete]
            with self.database.session() as session:
                # The pause sets the rate of the load, so that the other processes get their share of two cores.
                while not may_stop.wait(0.01):
                    table = rng.choice(list(self.tables.values()))
                    with table.lock:
                        (rng.choice(kinds) if len(table.written) > 5 else self.insert)(session, rng, table)

        with ThreadPoolExecutor(WRITERS) as pool:
            self.writers = [pool.submit(write, number) for number in range(WRITERS)]
            try:
                yield
            finally:
                may_stop.set()
            for writer in self.writers:
                writer.result()

    def touch_every_row(self):
        """Call it without the write load."""
        for table in self.tables.values():
            self.changes.append(self.database.execute(f"UPDATE {table.sql_name} SET revision = -revision"))

    def rows(self):
        return {name: self.database.select(f"SELECT * FROM {table.sql_name}") for name, table in self.tables.items()}

    def checkpoint(self, name):
        with ExitStack() as locks:
            for table in self.tables.values():
                locks.enter_context(table.lock)
            instant = self.database.now()
            written = {name: dict(table.written) for name, table in self.tables.items()}
            self.checkpoints[name] = Checkpoint(instant.replace(tzinfo=SHANGHAI), self.rows(), written)
            # Log times are cut to the millisecond, so the next write must fall into a later one.
            until(lambda: self.database.now() > instant + timedelta(milliseconds=1), "the clock", every_s=0.001)
