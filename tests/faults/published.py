"""What must hold of an output folder at any moment, even straight after a crash."""

from __future__ import annotations

import json
from pathlib import Path

import iceberg
from data_files import remembered_rows, without_deleted
from harness import Row, Site

SYNC_MARKER_BYTES = 16


def rows_of(path: Path) -> list[Row]:
    content = path.read_bytes()
    # A Parquet file ends as it begins. In Avro, the header and every block end with the same marker.
    ending = b"PAR1" if path.suffix == ".parquet" else content[-SYNC_MARKER_BYTES:]
    assert content and content.endswith(ending) and content.count(ending) >= 2, f"{path} is not whole"
    return remembered_rows(content)


def segment_paths(root: Path) -> list[Path]:
    """Those that a manifest's own file names: first the segments of the tables."""
    document = json.loads(root.read_text())
    references = document.get("segments", []) + ([document["partitions"]] if "partitions" in document else [])
    return [root.parent / "segments" / reference["name"] for reference in references]


def whole_document(path: Path) -> Row:
    assert path.exists() and path.read_text().endswith("\n"), f"{path} is not whole"
    return dict(json.loads(path.read_text()))


def newest_manifest(site: Site) -> Row:
    """Commit 0 if there is none. The tables of its segments are joined, and have no watermarks."""
    paths = sorted(site.out.glob("_manifests/0/*.json"))
    if not paths:
        return {"commit": 0, "tables": {}}
    root = whole_document(paths[-1])
    segments = segment_paths(paths[-1])[: len(root.get("segments", []))]
    return {"tables": {name: table for path in segments for name, table in whole_document(path).items()}} | root


def assert_no_segment_is_left_over(site: Site) -> None:
    used = {path for root in site.out.glob("_manifests/0/*.json") for path in segment_paths(root)}
    assert set(site.out.glob("_manifests/0/segments/*")) == used


def committed_files(site: Site, output: str = "zipper") -> dict[str, Row]:
    """What the newest commit says of each file of an output, by its path below the output's folder."""
    outputs = newest_manifest(site)["tables"].get(site.name, {}).get("outputs", {})
    return {file["path"]: file for file in outputs.get(output, {}).get("files", [])}


def visible_paths(site: Site, output: str = "zipper") -> set[str]:
    return {str(path.relative_to(site.out / site.name / output)) for path in site.files(output)}


def committed_rows(site: Site, output: str = "zipper") -> list[Row]:
    files, deletes = {}, []
    for name, file in committed_files(site, output).items():
        path = site.out / site.name / "_store" / output / name
        assert path.exists() and path.stat().st_size == file["bytes"], f"{path} is committed, but is not whole"
        if "deletes_from" in file:
            deletes += rows_of(path)
        else:
            files[f"file://{path}"] = rows_of(path)
    return without_deleted(files, deletes)


def assert_visible_files_are_whole(site: Site) -> None:
    for path in site.files("zipper") | site.files("latest"):
        assert rows_of(path), f"{path} is not whole"
    for path in site.out.glob("_rejected/*.jsonl"):
        assert path.read_text().endswith("}\n"), f"{path} is not whole"


def assert_iceberg_is_readable(site: Site) -> None:
    """Unless the power was cut. It may be a commit behind."""
    for hint in site.out.glob("*/_iceberg/*/metadata/version-hint.text"):
        table = iceberg.Table(hint.parents[1])
        for snapshot in table.snapshots[-1:]:
            table.assert_snapshot_is_true(snapshot)


def contents(folder: Path) -> dict[Path, bytes]:
    return {path: path.read_bytes() for path in folder.rglob("*") if path.is_file()}
