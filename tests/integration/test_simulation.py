"""Simulated databases through each producer: the current rows must equal the database's.

ZIPPERD_SIMULATIONS says how many seeds to try, and ZIPPERD_SEED which. Each seed has keys of its own, so that one load
takes many.
"""

import os
from random import Random

import pytest

from harness import OPEN, SEED, as_lines
from simulated_database import KEYS, Database, move_row
from simulated_producers import PRODUCERS

SIMULATIONS = int(os.environ.get("ZIPPERD_SIMULATIONS", 250))
SEEDS_PER_LOAD = 500
PARTITIONS = 3
TRANSACTIONS = 16
COLUMNS = '{ name = "id"; from = ["id", "_id"]; type = "long"; }, { name = "v"; type = "string"; }'


def run_databases(rng, first_key, producer):
    """One table or, now and then, two on two servers between which rows move at the end."""
    traits = {
        name: getattr(producer, name)
        for name in ("changes_keys", "defers_uniqueness", "spaces_key_changes", "fails_over", "unique_values", "waits")
    }
    databases = [Database(rng, first_key + KEYS * n, f"t_{n}", **traits) for n in range(rng.choice([1, 1, 1, 2]))]
    for database in databases:
        while len(database.log) < TRANSACTIONS // len(databases):
            database.transact()
    if len(databases) == 2:
        for _ in range(3):
            move_row(*rng.sample(databases, 2))
    return databases


def simulate(name, seed):
    """The true rows, and the messages of each partition."""
    rng = Random(f"{SEED} {name} {seed}")
    producer = PRODUCERS[name](rng)
    databases = run_databases(rng, seed * 2 * KEYS, producer)
    partitions = [[] for _ in range(2 * PARTITIONS)]
    places = rng.sample(range(len(partitions)), len(partitions))
    for number, database in enumerate(databases):
        for key, message in producer.messages(database):
            partitions[places[number * PARTITIONS + key % PARTITIONS]].append(message)
    return {key: row["v"] for database in databases for key, row in database.rows.items()}, partitions


def current_rows(site, partitions):
    site.table('partition = "none"; source = "t_*";', COLUMNS)
    site.call("load", *(site.file(as_lines(messages), ".jsonl") for messages in partitions))
    versions = site.chains()
    assert all(end == OPEN or start <= end for _, _, start, end in versions)
    return {key: value for key, value, _, end in versions if end == OPEN}


@pytest.mark.parametrize("first_seed", range(0, SIMULATIONS, SEEDS_PER_LOAD))
@pytest.mark.parametrize("name", PRODUCERS)
def test_the_current_rows_equal_the_databases(site, name, first_seed):
    truth, partitions = {}, [[] for _ in range(2 * PARTITIONS)]
    for seed in range(first_seed, min(first_seed + SEEDS_PER_LOAD, SIMULATIONS)):
        rows, messages = simulate(name, seed)
        truth |= rows
        for partition, more in zip(partitions, messages, strict=True):
            partition += more
    current = current_rows(site, partitions)
    wrong = sorted(key for key in truth.keys() | current.keys() if truth.get(key) != current.get(key))
    assert truth
    assert not wrong, f"the seeds {sorted({key // (2 * KEYS) for key in wrong})} are wrong, in the keys {wrong}"
