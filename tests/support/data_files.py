"""Reads a data file of either format with an independent reader."""

from __future__ import annotations

import functools
import io
import json
from collections.abc import Iterable
from typing import Any, cast

import fastavro

Row = dict[str, Any]


def is_parquet(content: bytes) -> bool:
    return content.startswith(b"PAR1")


def parquet_file(content: bytes) -> Any:
    import pyarrow.parquet  # Importing it takes long, and most tests read only Avro.

    return pyarrow.parquet.ParquetFile(io.BytesIO(content))


def file_rows(content: bytes) -> list[Row]:
    if is_parquet(content):
        return cast(list[Row], parquet_file(content).read(use_threads=False).to_pylist())
    return cast(list[Row], list(fastavro.reader(io.BytesIO(content))))


def field_names(content: bytes) -> dict[int, str]:
    """By field id."""
    if is_parquet(content):
        return {int(field.metadata[b"PARQUET:field_id"]): field.name for field in parquet_file(content).schema_arrow}
    schema = json.loads(fastavro.reader(io.BytesIO(content)).metadata["avro.schema"])
    return {field["field-id"]: field["name"] for field in schema["fields"]}


# For checks that read the same files again and again. Change nothing that it returns.
remembered_rows = functools.lru_cache(maxsize=256)(file_rows)


def without_deleted(files: dict[str, list[Row]], deletes: Iterable[Row]) -> list[Row]:
    """Applies position deletes to the rows of data files, which are given by URI."""
    positions = [(delete["file_path"], delete["pos"]) for delete in deletes]
    deleted = set(positions)
    assert len(deleted) == len(positions), "a row is deleted twice, so counts of rows would be wrong"
    assert all(uri in files and pos < len(files[uri]) for uri, pos in deleted), "a delete names no row"
    return [row for uri, rows in files.items() for pos, row in enumerate(rows) if (uri, pos) not in deleted]
