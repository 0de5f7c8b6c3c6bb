"""Reads an unpartitioned Iceberg table that has equality deletes, by the rules of the specification.

DuckDB's own reader makes a filter of each deleted key, which does not scale to the keys of an upsert stream.
"""

from collections.abc import Iterator
from pathlib import Path

import duckdb

from data_files import file_rows

from .check import WrongOutput
from .iceberg import current_snapshot, newest_version

DATA, POSITION_DELETES, EQUALITY_DELETES = range(3)  # a file's `content`
DELETED = 2  # an entry's `status`


def live_files(table: Path) -> Iterator[tuple[str, int, int]]:
    """The path, content and sequence number of each."""
    snapshot = current_snapshot(table, newest_version(table))
    for manifest in file_rows(Path(snapshot["manifest-list"]).read_bytes()):
        for entry in file_rows(Path(manifest["manifest_path"]).read_bytes()):
            if entry["status"] != DELETED:
                file = entry["data_file"]
                yield file["file_path"], file["content"], entry["sequence_number"] or manifest["sequence_number"]


def create_view(database: duckdb.DuckDBPyConnection, name: str, table: Path, key: str) -> None:
    files = list(live_files(table))
    database.execute("CREATE TABLE files (filename VARCHAR, content INTEGER, sequence BIGINT)")
    database.executemany("INSERT INTO files VALUES (?, ?, ?)", files)
    paths = [[path for path, content, _ in files if content == kind] for kind in range(3)]
    if not paths[DATA] or not paths[EQUALITY_DELETES]:
        raise WrongOutput(f"{table} lacks data files or equality deletes")

    def rows(kind: int) -> str:
        scan = f"read_parquet({paths[kind]}, filename = true, file_row_number = true)"
        return f"(FROM {scan} JOIN files USING (filename))"

    query = f"""FROM {rows(DATA)} kept
        ANTI JOIN {rows(EQUALITY_DELETES)} later ON later.{key} = kept.{key} AND later.sequence > kept.sequence"""
    if paths[POSITION_DELETES]:
        query += f""" ANTI JOIN {rows(POSITION_DELETES)} gone
            ON gone.file_path = kept.filename AND gone.pos = kept.file_row_number AND gone.sequence >= kept.sequence"""
    database.execute(f"CREATE VIEW {name} AS {query}")
