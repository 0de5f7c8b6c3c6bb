"""Merge-on-read tables, which only a reader of Iceberg can check."""

import json
from pathlib import Path
from typing import Any

from .check import digest_in_duckdb, require_equal
from .installation import Installation
from .truth import Digest

EXTENSIONS = ("avro", "iceberg")


def merging(interval_s: int) -> str:
    """The settings of `flush` for such a table."""
    return f'format = "parquet"; mode = "merge-on-read"; interval_s = {interval_s};'


def location(zipperd: Installation) -> Path:
    return zipperd.table / "_iceberg" / "zipper"


def iceberg_scan(zipperd: Installation, snapshot: int | None = None) -> str:
    option = "" if snapshot is None else f", snapshot_from_id = {snapshot}"
    return f"iceberg_scan('{location(zipperd)}'{option})"


def check_iceberg(zipperd: Installation, truth: Digest) -> None:
    require_equal(zipperd.table, digest_in_duckdb(iceberg_scan(zipperd), *EXTENSIONS), truth)


def newest_version(table: Path) -> int:
    return int((table / "metadata" / "version-hint.text").read_text())


def current_snapshot(table: Path, version: int) -> dict[str, Any]:
    metadata = json.loads((table / "metadata" / f"v{version}.metadata.json").read_text())
    snapshots: dict[int, dict[str, Any]] = {each["snapshot-id"]: each for each in metadata["snapshots"]}
    return snapshots[metadata["current-snapshot-id"]]
