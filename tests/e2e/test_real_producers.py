"""Real databases under concurrent writes, through real producers: zipperd's current rows must equal the database's.

Other tests check that the case which makes each pipeline hard did occur in its stream.
"""

import json
from contextlib import ExitStack
from functools import partial

import pytest

import databases
from canal import canal
from harness import until
from maxwell import maxwell
from pipelines import WAIT_S, drain, pipeline
from replication_delay import replication_delay
from write_load import INITIAL_KEYS, TABLE, create_table, insert_rows, write_load

CONNECTOR_LAG_S = 2
MINUTE_S = 60


def assert_agrees_with_the_database(finished):
    got, want = finished.current_rows(), [tuple(row.values()) for row in finished.database_rows]
    wrong_keys = sorted({key for key, *_ in set(got) ^ set(want)})
    assert not wrong_keys, f"{len(wrong_keys)} keys are wrong, such as {wrong_keys[:10]}; see {finished.folder}"
    assert got == want
    assert finished.site.rejected() == []


def position(change):
    return change.message["source"]["file"], change.message["source"]["pos"]


def is_incremental(change):
    return change.message["source"]["snapshot"] == "incremental"


@pytest.fixture(scope="module", params=["default_identity", "full_identity"])
def postgres(request, brokers, tmp_path_factory):
    """An incremental snapshot while the connector lags. The full identity allows a deferrable key, and so swaps."""
    is_full = request.param == "full_identity"
    with (
        databases.postgres() as database,
        replication_delay(database.port, CONNECTOR_LAG_S) as delayed_port,
        pipeline(tmp_path_factory.mktemp("postgres") / request.param) as stream,
    ):
        create_table(database, "DEFERRABLE" if is_full else "")
        database.execute(f"ALTER TABLE {TABLE} REPLICA IDENTITY {'FULL' if is_full else 'DEFAULT'}")
        database.execute("CREATE TABLE trade.signals (id varchar(64) PRIMARY KEY, type varchar(32), data text)")
        database.execute(f"ALTER PUBLICATION orders ADD TABLE {TABLE}, trade.signals")
        # The writers meet deadlocks often, and by default each takes a second to be noticed.
        database.execute("ALTER DATABASE postgres SET deadlock_timeout = '20ms'")
        insert_rows(database, INITIAL_KEYS)
        last_key = max(INITIAL_KEYS) + 100  # no writer touches it, so the snapshot is sure to send it
        insert_rows(database, [last_key])

        def is_snapshot_complete():
            return any(change.key == last_key and is_incremental(change) for change in stream.receive_changes())

        settings = {
            "database.port": delayed_port,
            "database.sslmode": "disable",
            "signal.data.collection": "trade.signals",
            "incremental.snapshot.chunk.size": 500,
        }
        with stream.debezium(database, settings):
            stream.wait_for_keys(INITIAL_KEYS)
            with write_load(database, long_statement_s=5):
                request_text = json.dumps({"data-collections": [TABLE], "type": "incremental"})
                database.execute("INSERT INTO trade.signals VALUES ('repair', 'execute-snapshot', %s)", request_text)
                until(is_snapshot_complete, "the incremental snapshot", WAIT_S, every_s=0.5)
            drain(database, [stream])
    return stream


def test_postgres_sends_updates_and_deletes_with_a_time_before_their_snapshot_row(postgres):
    pairs = postgres.consecutive_changes()
    operations = {then.message["op"] for first, then in pairs if is_incremental(first) and then.time_s < first.time_s}
    assert operations >= {"u", "d"}


def test_postgres_rows_agree_after_an_incremental_snapshot(postgres):
    assert_agrees_with_the_database(postgres)


@pytest.fixture(scope="module")
def mysql(brokers, tmp_path_factory):
    """Debezium and Canal read the same compressed binlog."""
    folder = tmp_path_factory.mktemp("mysql")
    with (
        databases.mysql() as database,
        pipeline(folder / "debezium") as by_debezium,
        pipeline(folder / "canal", partitions=1) as by_canal,
    ):
        create_table(database)
        with canal(database.port, 201, TABLE, by_canal.topic, by_canal.folder):
            insert_rows(database, INITIAL_KEYS)
            with by_debezium.debezium(database, {}):
                by_debezium.wait_for_keys(INITIAL_KEYS)
                with write_load(database, long_statement_s=5):
                    pass
                drain(database, [by_debezium, by_canal])
        assert "Transaction_payload" in {event["Event_type"] for event in database.select("SHOW BINLOG EVENTS")}
    return {"debezium": by_debezium, "canal": by_canal}


def test_mysql_sends_several_changes_of_a_key_at_one_position(mysql):
    pairs = mysql["debezium"].consecutive_changes()
    rows = [(a.message["source"]["row"], b.message["source"]["row"]) for a, b in pairs if position(a) == position(b)]
    assert any(first == then for first, then in rows)
    assert any(first > then for first, then in rows)


@pytest.mark.parametrize("producer", ["debezium", "canal"])
def test_mysql_rows_agree_with_compressed_transactions(mysql, producer):
    assert_agrees_with_the_database(mysql[producer])


@pytest.mark.parametrize("producer", ["debezium", "canal"])
def test_check_notes_the_statement_times_of_mysql_without_gtids(mysql, producer):
    assert "are whole seconds" in mysql[producer].site.call("check").stdout


def through_mariadb(folder, producers, **load):
    """`producers` has the function that starts each one, and its number of partitions. They share one load."""
    with databases.mariadb() as database, ExitStack() as stack:
        create_table(database)
        streams = {}
        for replica_id, (name, (producer, partitions)) in enumerate(producers.items(), start=201):
            stream = streams[name] = stack.enter_context(pipeline(folder / name, partitions))
            stack.enter_context(producer(database.port, replica_id, TABLE, stream.topic, stream.folder))
        insert_rows(database, INITIAL_KEYS)
        with write_load(database, **load):
            pass
        drain(database, streams.values())
    return streams


# By default, these producers send a table to one partition.
LONG_STATEMENT_PRODUCERS = {
    "canal": (canal, 1),
    "maxwell": (partial(maxwell, positions=False), 1),
    "maxwell_by_key_with_positions": (partial(maxwell, positions=True), 4),
}


@pytest.fixture(scope="module")
def long_statement(brokers, tmp_path_factory):
    folder = tmp_path_factory.mktemp("long_statement")
    return through_mariadb(folder, LONG_STATEMENT_PRODUCERS, long_statement_s=MINUTE_S + 5)


@pytest.mark.parametrize("producer", LONG_STATEMENT_PRODUCERS)
def test_mariadb_time_steps_back_by_more_than_a_minute(long_statement, producer):
    assert any(first.time_s - then.time_s > MINUTE_S for first, then in long_statement[producer].consecutive_changes())


@pytest.mark.parametrize("producer", LONG_STATEMENT_PRODUCERS)
def test_mariadb_rows_agree_after_a_long_statement(long_statement, producer):
    assert_agrees_with_the_database(long_statement[producer])


BY_KEY_PRODUCERS = {"canal": (canal, 4), "maxwell": (partial(maxwell, positions=False), 4)}


@pytest.fixture(scope="module")
def by_key(brokers, tmp_path_factory):
    """With no positions, an equal change of key within a second looks like a resend; see docs/reference/chains.md."""
    folder = tmp_path_factory.mktemp("by_key")
    return through_mariadb(folder, BY_KEY_PRODUCERS, long_statement_s=5, distinct_key_changes=True)


@pytest.mark.parametrize("producer", BY_KEY_PRODUCERS)
def test_mariadb_changes_a_key_in_two_partitions_within_a_second(by_key, producer):
    changes = by_key[producer].changes
    partitions = {(change.key, change.time_s): change.partition for change in changes}
    assert any(partitions.get((each.old_key, each.time_s), each.partition) != each.partition for each in changes)


@pytest.mark.parametrize("producer", BY_KEY_PRODUCERS)
def test_mariadb_rows_agree_when_partitioned_by_key(by_key, producer):
    assert_agrees_with_the_database(by_key[producer])
