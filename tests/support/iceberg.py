"""Reads an output's Iceberg table with fastavro and pyarrow, by the spec, and checks it against the files."""

from __future__ import annotations

import json
import struct
from collections.abc import Callable, Iterator
from datetime import UTC, date, datetime, timedelta
from decimal import Context, Decimal
from pathlib import Path
from typing import Any

from data_files import field_names, remembered_rows, without_deleted
from harness import Row, Site

EXISTING, ADDED, DELETED = range(3)
DATA, POSITION_DELETES = range(2)
DELETE_PATH_ID = 2147483546
STATUS_NAMES = {EXISTING: "existing", ADDED: "added", DELETED: "deleted"}


def local(uri: str) -> Path:
    assert uri.startswith("file:///"), f"{uri} is no full URI"
    return Path(uri.removeprefix("file://"))


def records(uri: str) -> list[Any]:
    return list(remembered_rows(local(uri).read_bytes()))


def single_value(data: bytes, kind: str) -> Any:
    """A bound, as fastavro gives values of that type."""
    if kind.startswith("decimal"):
        scale = int(kind.split(",")[1].rstrip(")"))
        return Decimal(int.from_bytes(data, "big", signed=True)).scaleb(-scale, Context(prec=38))
    match kind, len(data):
        case ("int" | "long", 4) | ("long", 8):  # an int's bound stays when the column is widened
            return int.from_bytes(data, "little", signed=True)
        case "date", 4:
            return date(1970, 1, 1) + timedelta(days=struct.unpack("<i", data)[0])
        case "timestamptz", 8:
            return datetime(1970, 1, 1, tzinfo=UTC) + timedelta(microseconds=struct.unpack("<q", data)[0])
        case "boolean", 1:
            return data != b"\0"
        case "string", _:
            return data.decode()
        case "binary", _:
            return data
    raise AssertionError(f"{data!r} is no {kind}")


def root(site: Site, output: str = "zipper", table: str = "") -> Path:
    return site.out / (table or site.name) / "_iceberg" / output


class Metadata:
    """A table, as a metadata file or a catalog describes it. With another `read`, its rows may be on any storage."""

    def __init__(self, metadata: Row, read: Callable[[str], list[Any]] = records) -> None:
        self.metadata, self.read = metadata, read
        self.snapshots: list[Row] = metadata["snapshots"]

    def by_id(self, kind: str, name: str, wanted: int) -> Row:
        [found] = (each for each in self.metadata[kind] if each[name] == wanted)
        return dict(found)

    def fields(self, snapshot: Row | None = None) -> list[Row]:
        wanted = snapshot["schema-id"] if snapshot else self.metadata["current-schema-id"]
        return list(self.by_id("schemas", "schema-id", wanted)["fields"])

    def manifests(self, snapshot: Row | None = None) -> list[Row]:
        if not self.snapshots:
            return []
        snapshot = snapshot or self.by_id("snapshots", "snapshot-id", self.metadata["current-snapshot-id"])
        return self.read(snapshot["manifest-list"])

    def data_files(self, snapshot: Row | None = None, content: int = DATA) -> Iterator[Row]:
        for manifest in self.manifests(snapshot):
            if manifest["content"] == content:
                yield from (e["data_file"] for e in self.read(manifest["manifest_path"]) if e["status"] != DELETED)

    def delete_files(self, snapshot: Row | None = None) -> list[Row]:
        return list(self.data_files(snapshot, POSITION_DELETES))

    def paths(self, snapshot: Row | None = None) -> list[Path]:
        return sorted(local(file["file_path"]) for file in self.data_files(snapshot))

    def rows(self, snapshot: Row | None = None) -> list[Row]:
        files = {file["file_path"]: self.read(file["file_path"]) for file in self.data_files(snapshot)}
        return without_deleted(
            files, (row for file in self.delete_files(snapshot) for row in self.read(file["file_path"]))
        )

    def assert_manifest_is_true(self, manifest: Row, snapshot: Row) -> list[Row]:
        """What a manifest list says of a manifest. Gives its entries."""
        entries = records(manifest["manifest_path"])
        assert local(manifest["manifest_path"]).stat().st_size == manifest["manifest_length"]
        for status, name in STATUS_NAMES.items():
            counts = [e["data_file"]["record_count"] for e in entries if e["status"] == status]
            assert (manifest[f"{name}_files_count"], manifest[f"{name}_rows_count"]) == (len(counts), sum(counts))
        for entry in entries:
            assert entry["data_file"]["content"] == manifest["content"]
            assert (entry["snapshot_id"] == manifest["added_snapshot_id"]) == (entry["status"] != EXISTING)
            assert entry["sequence_number"] <= manifest["sequence_number"] <= snapshot["sequence-number"]
            assert entry["status"] == DELETED or manifest["min_sequence_number"] <= entry["sequence_number"]
        kinds = {field["id"]: field["type"] for field in self.fields(snapshot)}
        spec = self.by_id("partition-specs", "spec-id", manifest["partition_spec_id"])
        for field, summary in zip(spec["fields"], manifest["partitions"], strict=True):
            values = [e["data_file"]["partition"][field["name"]] for e in entries]
            bounds = [single_value(summary[side], kinds[field["source-id"]]) for side in ("lower_bound", "upper_bound")]
            assert bounds == [min(values), max(values)]
        return entries

    def assert_deletes_apply(self, snapshot: Row, live: list[Row]) -> None:
        """A reader applies a delete file only within its partition and bounds, and to data that is not newer."""
        by_path = {entry["data_file"]["file_path"]: entry for entry in live}
        deletes = [entry for entry in live if entry["data_file"]["content"] == POSITION_DELETES]
        assert snapshot["summary"]["total-delete-files"] == str(len(deletes))
        assert snapshot["summary"]["total-position-deletes"] == str(
            sum(e["data_file"]["record_count"] for e in deletes)
        )
        for entry in deletes:
            file, rows = entry["data_file"], records(entry["data_file"]["file_path"])
            [path] = {row["file_path"] for row in rows}
            assert file["lower_bounds"] == file["upper_bounds"] == [{"key": DELETE_PATH_ID, "value": path.encode()}]
            assert file["partition"] == by_path[path]["data_file"]["partition"]
            assert entry["sequence_number"] >= by_path[path]["sequence_number"]
            assert len(rows) == file["record_count"] and rows == sorted(rows, key=lambda row: row["pos"])
            assert local(file["file_path"]).stat().st_size == file["file_size_in_bytes"]

    def assert_snapshot_is_true(self, snapshot: Row) -> None:
        """Its summary and its manifests agree, and its files are there."""
        entries = [e for m in self.manifests(snapshot) for e in self.assert_manifest_is_true(m, snapshot)]
        self.assert_deletes_apply(snapshot, [e for e in entries if e["status"] != DELETED])
        entries = [e for e in entries if e["data_file"]["content"] == DATA]
        own = [e for e in entries if e["snapshot_id"] == snapshot["snapshot-id"]]
        groups = {
            "total": [e["data_file"] for e in entries if e["status"] != DELETED],
            "added": [e["data_file"] for e in own if e["status"] == ADDED],
            "deleted": [e["data_file"] for e in own if e["status"] == DELETED],
        }
        for name, files in groups.items():
            assert snapshot["summary"][f"{name}-data-files"] == str(len(files))
            assert snapshot["summary"][f"{name}-records"] == str(sum(file["record_count"] for file in files))
        for file in groups["total"]:
            assert local(file["file_path"]).stat().st_size == file["file_size_in_bytes"]

    def assert_file_is_true(self, file: Row) -> None:
        """What a manifest says of a data file's rows."""
        rows, names = records(file["file_path"]), field_names(local(file["file_path"]).read_bytes())
        assert len(rows) == file["record_count"]
        assert all(row[name] == value for row in rows for name, value in file["partition"].items())
        kinds = {field["id"]: field["type"] for field in self.fields()}
        for side, pick in ("lower_bounds", min), ("upper_bounds", max):
            for bound in file[side] or []:
                if bound["key"] in kinds:
                    values = (row[names[bound["key"]]] for row in rows)
                    assert single_value(bound["value"], kinds[bound["key"]]) == pick(v for v in values if v is not None)


class Table(Metadata):
    """One version of a table: by default, the one that the hint names."""

    def __init__(self, folder: Path, version: int | None = None) -> None:
        self.folder = folder / "metadata"
        self.version = version or int((self.folder / "version-hint.text").read_text())
        self.path = self.folder / f"v{self.version}.metadata.json"
        super().__init__(json.loads(self.path.read_text()))


def assert_is_true(site: Site, output: str = "zipper", table: str = "") -> Table:
    """The table says nothing untrue. Holds once zipperd has started."""
    found = Table(root(site, output, table))
    assert local(found.metadata["location"]) == root(site, output, table)
    assert not (found.folder / f"v{found.version + 1}.metadata.json").exists(), "the hint is behind"
    # A cluster's might be another node's turn, so they stay until their version expires.
    assert (site.out / "_cluster").exists() or not list(found.folder.glob("*.tmp")), "a draft was left"
    for snapshot in found.snapshots:
        found.assert_snapshot_is_true(snapshot)
    for file in found.data_files():
        found.assert_file_is_true(file)
    return found


def assert_follows(site: Site, output: str = "zipper", table: str = "") -> Table:
    """The table is true, and has just the files of the output's folder."""
    found, folder = assert_is_true(site, output, table), site.out / (table or site.name)
    assert found.paths() == sorted(folder / "_store" / path.relative_to(folder) for path in site.files(output, table))
    return found
