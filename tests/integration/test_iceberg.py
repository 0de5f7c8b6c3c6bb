"""Each output is an Iceberg table too. pyiceberg plans the scans, and fastavro reads the metadata."""

import base64
import json
import shutil
from pathlib import Path

import pytest
from pyiceberg.table import StaticTable

import shop
from harness import DAY, SEED, T0, Site, assert_same, debezium, insert, row, table_text, until
from iceberg import Table, assert_follows, local, root
from published import contents, newest_manifest

ALL_OUTPUTS = 'outputs = ["zipper", "latest", "changes"];'
NO_RETENTION = "flush = { retain_s = 0; };"


def on_day(day, key=None, v="a", op="c", **more):
    """A change of the key that is created on that day."""
    return debezium(op, day * DAY + (10 if op == "c" else 20), row(v, day if key is None else key, **more))


def static(site, output="zipper"):
    return StaticTable.from_metadata(str(root(site, output)), {"py-io-impl": "pyiceberg.io.fsspec.FsspecFileIO"})


def planned(site, where="true", output="zipper", **scan):
    """The files that pyiceberg would read, by their paths in the output's folder."""
    tasks = static(site, output).scan(where, **scan).plan_files()
    return {Path(str(local(task.file.file_path)).replace("/_store/", "/")) for task in tasks}


def under(site, folder, output="zipper"):
    files = {path for path in site.files(output) if f"/{folder}/" in str(path)}
    assert files and files != site.files(output)
    return files


def columns(table):
    return [(field["id"], field["name"], field["type"]) for field in table.fields() if field["id"] < 1000]


def test_each_output_of_a_shop_has_the_folders_files_and_rows(site):
    site.orders('"zipper", "latest", "changes"')
    events = list(map(shop.debezium, shop.binlog(60, days=3, seed=SEED)))
    site.load(events[:150])
    site.load(events[150:])
    site.call("snapshot", "orders", "2024-10-05")
    for output in "zipper", "latest", "changes", "snapshot":
        assert_same(assert_follows(site, output).rows(), site.rows(output))
        assert planned(site, output=output) == site.files(output) != set()
    assert not any(path.name.startswith("s0-") for path in (site.out / "orders/_iceberg").rglob("*"))


@pytest.mark.parametrize(
    ("partition", "fields", "where", "folder"),
    [
        ("day", ["pt"], "pt = '2024-10-05'", "pt=2024-10-05"),
        ("month", ["pt"], "pt > '2024-10'", "pt=2024-11"),
        ("ymd", ["year", "month", "day"], "month = 10 and day > 9", "month=10/day=12"),
        ("none", [], None, None),
    ],
)
def test_a_reader_prunes_partitions(site, partition, fields, where, folder):
    site.table(f'partition = "{partition}"; {ALL_OUTPUTS} closed_when = {{ column = "v"; in = ["z"]; }};')
    site.load([on_day(0), on_day(1), on_day(8, v="z"), on_day(40)])
    for output in "zipper", "latest", "changes":
        assert_follows(site, output)
        spec = [(field.name, str(field.transform)) for field in static(site, output).spec().fields]
        assert spec == [(name, "identity") for name in fields + ["zipper_status"] * (output == "zipper")]
        assert planned(site, output=output) == site.files(output)
        if where:
            assert planned(site, where, output) == under(site, folder, output)
    assert planned(site, "zipper_status = 'history'") == under(site, "zipper_status=history")


@pytest.mark.parametrize(
    ("kind", "keys", "where"),
    [
        ("int", [-7, -1, 300, 70000], "id = 301"),
        ("long", [-(2**62), -1, 2**40, 2**62], f"id > {2**41}"),
        ("string", ["", "a\0b", "z", "订单😀"], "id = '订'"),
        ("decimal(38,2)", ["-" + "9" * 36, "-1.28", "1.28", "9" * 36], "id >= 1.28"),
        ("date", ["1960-01-01", "1970-01-01", "2024-01-01", "2024-12-31"], "id = '2024-06-01'"),
        ("datetime", [f"2024-01-0{day} 00:00:00" for day in range(1, 5)], "id > '2024-01-03'"),
        (
            "timestamp",
            [f"{year}-01-01T00:00:00Z" for year in (1960, 1971, 2024, 2025)],
            "id > '2024-06-01T00:00:00+00:00'",
        ),
        ("boolean", [False, False, True, True], "id = true"),
        ("bytes", [base64.b64encode(key).decode() for key in (b"\0", b"\0\xff", b"\1", b"\xff\0")], None),
    ],
)
def test_key_bounds_let_a_reader_skip_files(site, kind, keys, where):
    site.table(
        columns=f'{{ name = "n"; type = "int"; }}, {{ name = "id"; type = "{kind}"; }}',
        key='"id", "n"',
        settings='decimals = "text";',
    )
    site.load(on_day(n // 2, key, n=-n) for n, key in enumerate(keys))
    table = assert_follows(site)
    assert [[bound["key"] for bound in file["lower_bounds"]] for file in table.data_files()] == [[2], [2]]
    if where:
        assert planned(site, where) == under(site, "pt=2024-10-05")


def test_each_commit_that_changes_rows_is_a_snapshot(site):
    site.table(ALL_OUTPUTS)
    site.call("flush")
    assert assert_follows(site).snapshots == [] and planned(site) == set()
    steps, seen = [[on_day(0), on_day(1)], [on_day(2)], [on_day(0, op="u", v="b")], [on_day(2, op="d")]], []
    for step in steps:
        site.load(step)
        site.load(step)
        seen.append((site.files("latest"), site.rows("latest")))
    site.call("snapshot", "t", "2024-10-05")

    table = assert_follows(site, "latest")
    assert [each["summary"]["operation"] for each in table.snapshots] == ["append", "append", "overwrite", "delete"]
    ids = [each["snapshot-id"] for each in table.snapshots]
    assert [each.get("parent-snapshot-id") for each in table.snapshots] == [None, *ids[:-1]]
    for snapshot, (files, rows) in zip(table.snapshots, seen, strict=True):
        assert planned(site, output="latest", snapshot_id=snapshot["snapshot-id"]) == files
        assert_same(table.rows(snapshot), rows)


def test_the_summary_has_the_tables_offsets_and_watermark(site, topic):
    site.tables(table_text(topic), table_text(topic, name="u"))
    topic.insert(range(1, 7))
    site.call("backfill")
    summary = assert_follows(site).snapshots[-1]["summary"]
    assert json.loads(summary["zipperd.kafka-offsets"]) == {topic.name: {"0": 1, "1": 2, "2": 2, "3": 1}}
    manifest = newest_manifest(site)
    assert summary["zipperd.commit"] == str(manifest["commit"])
    assert summary["zipperd.watermark-ms"] == str(manifest["tables"]["t"]["watermark_ms"]) == str((T0 + 6) * 1000)


def test_a_manifest_is_kept_until_it_loses_a_file(site):
    site.table()
    lists = []
    for step in [on_day(0)], [on_day(1)], [on_day(1, op="u", v="b")]:
        site.load(step)
        lists.append([manifest["manifest_path"] for manifest in assert_follows(site).manifests()])
    [first], [kept, second], [kept_again, third] = lists
    assert first == kept == kept_again and second != third


def test_a_large_manifest_is_compressed_and_read_back(site):
    site.table()
    site.load(on_day(day) for day in range(200))
    [manifest] = Table(root(site)).manifests()
    assert b"deflate" in local(manifest["manifest_path"]).read_bytes() and manifest["manifest_length"] < 16384
    assert "warning" not in site.load([on_day(200)]).stderr
    assert manifest in assert_follows(site).manifests()
    assert planned(site) == site.files()


def test_columns_are_added_widened_moved_and_dropped(site):
    id_, v, n = '{ name = "id"; type = "int"; }', '{ name = "v"; type = "string"; }', '{ name = "n"; type = "int"; }'
    wide = id_.replace("int", "long")
    steps = {
        f"{id_}, {v}": [(1, "id", "int"), (2, "v", "string")],
        f"{id_}, {v}, {n}": [(1, "id", "int"), (2, "v", "string"), (3, "n", "int")],
        f"{n}, {wide}, {v}": [(3, "n", "int"), (1, "id", "long"), (2, "v", "string")],
        f"{n}, {wide}": [(3, "n", "int"), (1, "id", "long")],
        f"{v}, {n}, {wide}": [(4, "v", "string"), (3, "n", "int"), (1, "id", "long")],
    }
    for day, (listed, wanted) in enumerate(steps.items()):
        site.table(columns=listed)
        site.load([on_day(day, n=day)])
        if day == 0:
            site.call("snapshot", "t", "2024-10-04")
        assert columns(assert_follows(site)) == columns(assert_follows(site, "snapshot")) == wanted
        assert planned(site, f"id = {day}") == {max(site.files())}
        assert planned(site, "id = 0", "snapshot") == site.files("snapshot")
    table = Table(root(site))
    assert [field["name"] for field in table.fields(table.snapshots[0])][:3] == ["id", "v", "zipper_start_time"]
    assert len(Table(root(site, "snapshot")).snapshots) == 1


def test_a_new_layout_is_a_new_spec(site):
    seen = []
    for partition in "none", "day", "month", "ymd", "none":
        site.table(f'partition = "{partition}";')
        site.load([on_day(0), on_day(40)])
        table = assert_follows(site)
        assert planned(site) == site.files()
        sources = {field["source-id"] for spec in table.metadata["partition-specs"] for field in spec["fields"]}
        assert sources <= {field["id"] for field in table.fields()}
        seen.append((table, table.metadata["default-spec-id"], len(table.snapshots), site.rows()))
    assert [(spec, snapshots) for _, spec, snapshots, _ in seen] == [(0, 1), (1, 2), (1, 3), (2, 1), (3, 1)]
    assert len({table.metadata["table-uuid"] for table, *_ in seen}) == 1
    for table, _, _, rows in seen:
        assert len(Table(root(site), table.version).rows()) == len(rows)


def test_a_rebuild_under_another_key_leaves_old_snapshot_days_readable(site):
    events = site.file("".join(json.dumps(e) + "\n" for e in (on_day(0, 1, "y"), on_day(0, 2, "x"))), ".jsonl")
    site.table()
    site.call("load", events)
    site.call("snapshot", "t", "2024-10-04")
    site.table(key='"v"')
    site.call("backfill", "--rebuild", "--force", events)
    site.call("snapshot", "t", "2024-10-05")
    assert_follows(site)
    assert planned(site, "v = 'a'") == set()
    for _ in "as it grew", "made anew":
        assert_follows(site, "snapshot")
        assert planned(site, "v = 'x'", "snapshot") == site.files("snapshot")
        assert planned(site, "v = 'a'", "snapshot") == under(site, "pt=2024-10-04", "snapshot")
        shutil.rmtree(root(site, "snapshot"))
        site.call("flush")


def test_tables_come_and_go_with_the_outputs_and_the_setting(site):
    def tables():
        return sorted(path.name for path in site.out.glob("t/_iceberg/*"))

    site.table(top="flush = { iceberg = false; };")
    site.load([insert(1)])
    assert tables() == []
    site.call("verify")
    for outputs in ["latest", "zipper"], ["latest"], ["changes", "zipper"]:
        site.table(f"outputs = {json.dumps(outputs)};")
        site.call("flush")
        assert tables() == outputs
        assert all(assert_follows(site, output).rows() for output in outputs)
    site.table(top="flush = { iceberg = false; };")
    site.call("flush")
    assert not (site.out / "t/_iceberg").exists()


def test_an_output_from_before_iceberg_gets_its_tables(site):
    site.tables(table_text(), flush="interval_s = 3600; iceberg = false;")
    site.load([on_day(0), on_day(1)])
    site.call("snapshot", "t", "2024-10-05")
    for path in site.out.glob("_manifests/0/*.json"):
        manifest = json.loads(path.read_text())
        for output in manifest["tables"]["t"]["outputs"].values():
            del output["columns"], output["key_id"], output["keyed_since"]
        path.write_text(json.dumps(manifest) + "\n")
    before = site.files()

    site.tables(table_text(), flush="interval_s = 3600;")
    site.serve()
    until(lambda: planned(site) == before and planned(site, output="snapshot") == site.files("snapshot"), "the tables")


def test_a_copy_gets_its_own_paths(site, tmp_path_factory):
    site.table()
    site.load([on_day(0)])
    site.load([on_day(1)])
    copy = Site(tmp_path_factory.mktemp("copy") / "a 100% 新 folder")
    shutil.copytree(site.folder, copy.folder)
    before = contents(site.out)
    assert "damaged" in copy.call("verify", code=1).stdout
    copy.call("flush")
    assert assert_follows(copy).metadata["table-uuid"] == Table(root(site)).metadata["table-uuid"]
    assert planned(copy) == copy.files()
    assert not any(str(site.out).encode() in text for text in contents(root(copy)).values())
    assert contents(site.out) == before


def test_snapshots_expire_with_their_files(site):
    site.table()
    for v in "abc":
        site.load([debezium("u", ord(v), row(v))])
    pinned = assert_follows(site)
    assert len(pinned.snapshots) == 3

    site.table(top=NO_RETENTION)
    site.call("flush")
    table = assert_follows(site)
    assert table.snapshots == pinned.snapshots[-1:]
    # A catalog that is pinned to a version can read it for as long as its snapshot is current.
    [manifest] = table.manifests()
    kept = {pinned.path, table.path, local(table.snapshots[0]["manifest-list"]), local(manifest["manifest_path"])}
    assert set(table.folder.iterdir()) == kept | {table.folder / "version-hint.text"}


def test_a_quiet_service_expires_snapshots(site):
    site.tables(table_text(), flush="interval_s = 1; retain_s = 1;")
    site.serve()
    site.load([on_day(0)])
    site.load([on_day(0, op="u", v="b")])
    until(lambda: len(list(site.out.glob("t/_store/zipper/*/*/*"))) == 1, "the replaced file to expire")
    assert len(assert_follows(site).snapshots) == 1


PARTS = {
    "hint": lambda table: table.folder / "version-hint.text",
    "version": lambda table: table.path,
    "list": lambda table: local(table.snapshots[-1]["manifest-list"]),
    "shared manifest": lambda table: local(table.manifests()[0]["manifest_path"]),
}


def flip_a_bit(path):
    content = bytearray(path.read_bytes())
    content[len(content) // 2] ^= 1
    path.write_bytes(content)


HARMS = {"missing": Path.unlink, "emptied": lambda path: path.write_bytes(b""), "flipped": flip_a_bit}


@pytest.mark.parametrize("part", PARTS)
def test_harmed_metadata_is_named_and_mended(site, part):
    site.table()
    for day, (name, harm) in enumerate(HARMS.items()):
        site.load([on_day(2 * day)])
        site.load([on_day(2 * day + 1)])
        before = assert_follows(site)
        victim = PARTS[part](before)
        harm(victim)
        assert site.call("verify", code=1).stdout == f"{'missing' if name == 'missing' else 'damaged'} {victim}\n"
        site.call(*(["verify", "--repair"] if day % 2 else ["flush"]))
        site.call("verify")
        assert assert_follows(site).paths() == Table(root(site), before.version).paths()


def test_the_running_service_mends_metadata_and_overrules_another_writer(site):
    site.serve_without_flushing(table_text())
    site.load([on_day(0)])
    shutil.rmtree(site.out / "t/_iceberg")
    assert site.call("verify", code=1).stdout == f"missing {root(site)}/metadata/v1.metadata.json\n"
    site.call("verify", "--repair")

    table = assert_follows(site)
    theirs = table.folder / f"v{table.version + 1}.metadata.json"
    theirs.write_text(json.dumps(table.metadata | {"snapshots": [], "current-snapshot-id": -1}))
    assert f"cannot commit {theirs}" in site.load([on_day(1)], code=1).stderr
    site.call("flush")
    assert len(assert_follows(site).rows()) == 2
