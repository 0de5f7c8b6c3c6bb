"""Rows are deleted behind Debezium's back. The auditing guide's commands, and then a new snapshot, repair the table."""

import json

import pytest

import databases
import manual
from harness import until
from pipelines import WAIT_S, pipeline
from problem_list import problems
from server_process import LOOPBACK
from write_load import TABLE, create_table, insert_rows

GUIDE = manual.DOCS / "guides/auditing.md"
KEYS = range(1, 1001)


def source_rows(database):
    return [tuple(row.values()) for row in database.select(f"SELECT * FROM {TABLE} ORDER BY id")]


def follow_the_guide(stream, database, words):
    login = (
        f"export PGHOST={LOOPBACK} PGPORT={database.port} PGUSER=postgres\n"
        f'mysql() {{ command mysql --no-defaults --host={LOOPBACK} --port={database.port} --user=root "$@"; }}\n'
    )
    return manual.shell(login + manual.block_with(words, "sh", GUIDE), stream.folder)


def lose_the_offsets(stream, database):
    (stream.folder / "connect.offsets").unlink(missing_ok=True)
    if database.name == "postgres":
        until(lambda: not database.select("SELECT 1 FROM pg_replication_slots WHERE active"), "the slot to be free")
        database.select("SELECT pg_drop_replication_slot(%s)", stream.prefix)
    else:
        (stream.folder / f"{stream.prefix}.history").unlink()


@pytest.mark.parametrize("kind", ["mysql", "postgres"])
def test_rows_that_the_connector_missed_are_found_and_closed(kind, brokers, tmp_path):
    with (
        getattr(databases, kind)() as database,
        pipeline(tmp_path / kind, name="stock", settings='snapshots = "replace";') as stream,
    ):

        def wait_for_the_source_rows():
            until(lambda: stream.current_rows() == source_rows(database), "the source's rows", WAIT_S, every_s=0.5)

        create_table(database)
        insert_rows(database, KEYS)
        for key, state in enumerate(["a\tb\\n\nc", '"x', "", "NULL", "库存"], 1):
            database.execute(f"UPDATE {TABLE} SET state = %s WHERE id = %s", state, key)
        if kind == "postgres":
            database.execute(f"ALTER PUBLICATION orders ADD TABLE {TABLE}")
        with stream.debezium(database, {}):
            wait_for_the_source_rows()
            with database.session() as unseen:
                unseen.execute(
                    "SET sql_log_bin = 0" if kind == "mysql" else "ALTER PUBLICATION orders SET (publish='')"
                )
                unseen.execute(f"DELETE FROM {TABLE} WHERE id BETWEEN 101 AND 250")
                unseen.execute(f"UPDATE {TABLE} SET quantity = 0 WHERE id = 300")
                insert_rows(unseen, [2000, 2001])

            follow_the_guide(stream, database, "mysql --batch" if kind == "mysql" else "psql")
            assert "see report.txt" in follow_the_guide(stream, database, "report.txt")
            report = (stream.folder / "report.txt").read_text()
            assert all(count in report for count in ("849 equal", "2 missing", "150 extra", "1 differing")), report
            follow_the_guide(stream, database, "--fix")
            assert json.loads((stream.folder / "report.json").read_text())["equal"] == 852
            assert stream.current_rows() == source_rows(database)

        database.execute(f"DELETE FROM {TABLE} WHERE id BETWEEN 501 AND 650 OR id = 2000")
        lose_the_offsets(stream, database)
        versions = len(stream.site.rows())
        with stream.debezium(database, {}):
            wait_for_the_source_rows()
        assert len(stream.site.rows()) == versions
        assert problems(stream.site, "new_snapshot") == []
