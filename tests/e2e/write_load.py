"""Concurrent writes to `trade.stock`, of the kinds whose order is hard to tell from a change stream.

A wrong order shows in the current rows only if it is among a key's last changes. So the writers work together on one
small block of keys at a time, and then leave that block alone.
"""

import itertools
import random
import time
from concurrent.futures import ThreadPoolExecutor
from contextlib import contextmanager
from threading import Event

import psycopg
import pymysql
from pymysql.constants import ER

from harness import SEED

TABLE = "trade.stock"
WRITERS = 4
BLOCKS, KEYS_PER_BLOCK, TRANSACTIONS_PER_BLOCK = 300, 8, 20
MIN_TRANSACTIONS = 3000
PAUSE_S = 0.01  # between a writer's transactions, which leaves some of the CPU to the producers

LONG_STATEMENT_KEYS = range(1, 9)
BLOCK_STARTS = range(1000, 1000 + 10 * BLOCKS, 10)
INITIAL_KEYS = [*LONG_STATEMENT_KEYS, *(start + n for start in BLOCK_STARTS for n in range(KEYS_PER_BLOCK) if n % 4)]

# A flip changes no other column, so repeating it sends an equal message.
FLIP = "UPDATE trade.stock SET state = CASE state WHEN 'free' THEN 'held' ELSE 'free' END WHERE id = {a}"
INSERT = "INSERT INTO trade.stock VALUES ({a}, 'free', {quantity})"
DELETE = "DELETE FROM trade.stock WHERE id = {a}"
ADD = "UPDATE trade.stock SET quantity = quantity + 1 WHERE id = {b}"
CHANGE_KEY = "UPDATE trade.stock SET id = {b}{also} WHERE id = {a}"
TRANSACTIONS = [
    [INSERT],
    [INSERT, CHANGE_KEY],
    [ADD],
    [FLIP],
    [FLIP] * 3,
    [FLIP, ADD, FLIP, ADD],
    ["UPDATE trade.stock SET quantity = quantity + 1 WHERE id BETWEEN {first} AND {last}", FLIP],
    [DELETE],
    [DELETE, INSERT],
    [DELETE, INSERT, FLIP],
    [CHANGE_KEY],
    [
        "DELETE FROM trade.stock WHERE id = {first}",
        "UPDATE trade.stock SET id = id - 1{also} WHERE id BETWEEN {first} AND {last}",
    ],
    # One statement can swap two keys only if the primary key is deferrable. Otherwise it takes a spare key.
    ["UPDATE trade.stock SET id = {a} + {b} - id{also} WHERE id IN ({a}, {b})"],
    [
        "UPDATE trade.stock SET id = {spare}{also} WHERE id = {b}",
        CHANGE_KEY,
        "UPDATE trade.stock SET id = {a}{also} WHERE id = {spare}",
    ],
]


def create_table(database, key_options=""):
    database.execute(
        f"CREATE TABLE {TABLE} (id BIGINT PRIMARY KEY {key_options}, state VARCHAR(8) NOT NULL, quantity INT NOT NULL)"
    )


def insert_rows(database, keys):
    database.execute(f"INSERT INTO {TABLE} VALUES " + ", ".join(f"({key}, 'free', {key})" for key in keys))


@contextmanager
def write_load(database, long_statement_s, distinct_key_changes=False):
    """Writes until the body is done and MIN_TRANSACTIONS were tried. One statement takes `long_statement_s`.

    With `distinct_key_changes`, a change of key also sets a new quantity, so that no two of them send equal messages.
    """
    numbers, may_stop = itertools.count(), Event()
    starts = random.Random(SEED).sample(BLOCK_STARTS, BLOCKS)

    def write():
        with database.session() as session:
            while (number := next(numbers)) < MIN_TRANSACTIONS or not may_stop.is_set():
                first = starts[number // TRANSACTIONS_PER_BLOCK % BLOCKS]
                also = f", quantity = {(number + 1) * 10_000}" if distinct_key_changes else ""
                _try_transaction(session, _draw_transaction(random.Random(f"{SEED} {number}"), first, also))
                time.sleep(PAUSE_S)

    with ThreadPoolExecutor(WRITERS + 1) as pool:
        tasks = [pool.submit(write) for _ in range(WRITERS)]
        tasks.append(pool.submit(_run_long_statement, database, long_statement_s))
        try:
            yield
        finally:
            may_stop.set()
        for task in tasks:
            task.result()


def _draw_transaction(rng, first, also):
    """`also` is added to the assignments of each change of key."""
    keys = range(first, first + KEYS_PER_BLOCK)
    a, b = rng.sample(keys, 2)
    values = {"a": a, "b": b, "first": first, "last": keys[-1], "spare": keys.stop, "quantity": rng.randrange(1000)}
    return [statement.format(**values, also=also) for statement in rng.choice(TRANSACTIONS)]


def _try_transaction(session, statements):
    try:
        for statement in ["BEGIN", *statements, "COMMIT"]:
            session.execute(statement)
    except (psycopg.Error, pymysql.Error) as error:
        if not _is_conflict(error):
            raise
        session.execute("ROLLBACK")


def _is_conflict(error):
    postgres_conflicts = (psycopg.errors.UniqueViolation, psycopg.errors.DeadlockDetected)
    return isinstance(error, postgres_conflicts) or error.args[0] in (ER.DUP_ENTRY, ER.LOCK_DEADLOCK)


def _run_long_statement(database, duration_s):
    """It waits for a lock on its first row, while its other rows are changed. A binlog has the time when it began."""
    first, *others = LONG_STATEMENT_KEYS
    with database.session() as slow, ThreadPoolExecutor(1) as pool, database.session() as blocker:
        blocker.execute("BEGIN")
        blocker.select(f"SELECT id FROM {TABLE} WHERE id = {first} FOR UPDATE")
        waiting = pool.submit(
            slow.execute, f"UPDATE {TABLE} SET state = 'slow' WHERE id BETWEEN {first} AND {others[-1]}"
        )
        time.sleep(duration_s)  # the length of the statement, not a wait for anything
        for key in others:
            blocker.execute(ADD.format(b=key))
        blocker.execute("COMMIT")
        assert waiting.result() == len(LONG_STATEMENT_KEYS)
