"""The Avro files: their headers, sizes and folders, and which of them a flush touches."""

import json
import zlib
from pathlib import Path
from random import Random

import fastavro
import pytest

from harness import DAY, ID_AND_V, SEED, debezium, insert, row, until

MIB = 1 << 20
SYNC_BYTES = 16
ALL_OUTPUTS = 'outputs = ["zipper", "latest", "changes"];'
TIMESTAMP = {"type": "long", "logicalType": "timestamp-micros", "adjust-to-utc": True}


def header(path):
    with path.open("rb") as stream:
        return fastavro.reader(stream).metadata


def fields(site, output="zipper"):
    [schema] = {header(path)["avro.schema"] for path in site.files(output)}
    return {field["name"]: field for field in json.loads(schema)["fields"]}


def folders(site, output):
    return {str(path.parent.relative_to(site.out / "t" / output)) for path in site.files(output)}


def listed(site, *output):
    return [Path(line) for line in site.call("files", "t", *output).stdout.splitlines()]


def test_the_header_keeps_logical_types_and_docs(site):
    types = {name: name for name in ("string", "int", "long", "double", "boolean", "bytes")} | {
        "decimal(38,4)": {"type": "bytes", "logicalType": "decimal", "precision": 38, "scale": 4},
        "date": {"type": "int", "logicalType": "date"},
        "timestamp": TIMESTAMP,
        "datetime": "string",
    }
    columns = [f'{{ name = "c{n}"; type = "{kind}"; doc = "第 \\"{n}\\" 列"; }}' for n, kind in enumerate(types)]
    site.table(columns=", ".join([ID_AND_V, *columns]))
    site.load([insert(1)])
    written = fields(site)
    for n, avro in enumerate(types.values()):
        assert (written[f"c{n}"]["type"], written[f"c{n}"]["doc"]) == (["null", avro], f'第 "{n}" 列')


@pytest.mark.parametrize(
    "output, added",
    [
        (
            "zipper",
            {
                "zipper_start_time": TIMESTAMP,
                "zipper_end_time": TIMESTAMP,
                "zipper_version": "int",
                "pt": "string",
                "zipper_status": "string",
            },
        ),
        ("latest", {"pt": "string"}),
        ("changes", {"zipper_op": "string", "zipper_time": TIMESTAMP, "zipper_position": "string", "pt": "string"}),
        ("snapshot", {"pt": "string"}),
    ],
    ids=["zipper", "latest", "changes", "snapshot"],
)
def test_each_output_adds_its_columns_and_every_field_has_an_id(site, output, added):
    site.table(ALL_OUTPUTS)
    site.load([insert(1)])
    site.call("snapshot", "t", "2024-10-04")
    written = fields(site, output).values()
    expected = {"id": "long", "v": "string"} | added
    assert [(f["name"], f["type"], f["default"]) for f in written] == [
        (name, ["null", kind], None) for name, kind in expected.items()
    ]
    assert len({f["field-id"] for f in written}) == len(written)


def test_a_field_id_survives_reordering_and_is_never_used_again(site):
    def ids_with(*names):
        site.table(columns=", ".join(f'{{ name = "{name}"; type = "string"; }}' for name in names))
        site.load([insert(1)])
        return {name: field["field-id"] for name, field in fields(site).items()}

    first = ids_with("id", "v", "w")
    assert ids_with("w", "v", "id") == first
    ids_with("id", "v")
    assert ids_with("id", "v", "x")["x"] not in first.values()


@pytest.mark.parametrize("codec", ["null", "deflate", "snappy"])
def test_codecs(site, codec):
    site.table(top=f'flush = {{ codec = "{codec}"; }};')
    site.load(map(insert, range(0, 6000, 2)))
    site.load(map(insert, [1, 3001]))
    assert {header(path)["avro.codec"] for path in site.files()} == {codec}
    assert site.ids() == sorted([*range(0, 6000, 2), 1, 3001])


def test_each_snappy_block_ends_with_the_crc_of_its_rows(site):
    """Java's reader checks it, but fastavro does not."""
    site.table(top='flush = { codec = "snappy"; };')
    site.load(map(insert, range(6000)))
    checked = 0
    for path in site.files():
        contents = path.read_bytes()
        with path.open("rb") as stream:
            for block in fastavro.block_reader(stream):
                end = block.offset + block.size - SYNC_BYTES
                assert contents[end - 4 : end] == zlib.crc32(block.bytes_.getvalue()).to_bytes(4, "big")
                checked += 1
    assert checked > 1


def test_a_new_codec_leaves_old_rows_readable(site):
    for number, codec in enumerate(["deflate", "snappy", "null", "deflate"]):
        site.table(top=f'flush = {{ codec = "{codec}"; }};')
        site.load(
            [*map(insert, range(number * 5000, number * 5000 + 5000)), debezium("u", 30000 + number, row(codec, 0))]
        )
    assert site.ids() == [0] * 4 + list(range(20000))


@pytest.mark.parametrize(
    "layout, created, changed",
    [
        ("day", "pt=2024-10-04", "pt=2024-11-03"),
        ("month", "pt=2024-10", "pt=2024-11"),
        ("ymd", "year=2024/month=10/day=4", "year=2024/month=11/day=3"),
        ("none", ".", "."),
    ],
)
def test_partition_layouts(site, layout, created, changed):
    site.table(f'partition = "{layout}"; {ALL_OUTPUTS}')
    site.load([insert(1), insert(2), debezium("d", 30 * DAY, row("a", 2))])
    site.call("snapshot", "t", "2024-10-06")
    assert folders(site, "zipper") == {str(Path(created, f"zipper_status={s}")) for s in ("active", "history")}
    assert folders(site, "latest") == {created}
    assert folders(site, "changes") == {created, changed}
    assert folders(site, "snapshot") == {"pt=2024-10-06"}
    assert [len(site.rows(output)) for output in ("zipper", "latest", "changes", "snapshot")] == [2, 1, 3, 2]


def test_ymd_partition_columns_are_ints(site):
    site.table('partition = "ymd";')
    site.load([insert(1)])
    assert [fields(site)[name]["type"] for name in ("year", "month", "day")] == [["null", "int"]] * 3


def test_files_stay_near_file_mb_and_one_change_rewrites_few(site):
    rng = Random(SEED)
    site.table(top="flush = { file_mb = 1; };")
    site.load(debezium("c", 1, row(rng.randbytes(500).hex(), key)) for key in range(8000))
    before = site.files()
    assert 7 <= len(before) <= 16 and max(path.stat().st_size for path in before) < 1.25 * MIB
    site.load([debezium("u", 2, row("b", 4000))])
    assert len(before - site.files()) == 1 and site.ids() == sorted([*range(8000), 4000])


def test_one_long_chain_is_split_over_files_too(site):
    rng = Random(SEED)
    site.table(top="flush = { file_mb = 1; };")
    changes = [debezium("u", second, row(rng.randbytes(500).hex())) for second in range(4000)]
    site.load(changes[1:])
    site.load(changes[:1])
    assert max(path.stat().st_size for path in site.files()) < 1.25 * MIB
    assert [v for _, v, _, _ in site.chains()] == [change["after"]["v"] for change in changes]


def test_small_files_are_merged(site):
    site.table(f'closed_when = {{ column = "v"; in = ["a"]; }}; {ALL_OUTPUTS}')
    for key in range(30):
        site.load([insert(key)])
    assert site.ids() == list(range(30))
    assert all(1 <= len(site.files(output)) <= 12 for output in ("zipper", "latest", "changes"))


def test_a_flush_leaves_alone_the_partitions_whose_rows_are_the_same(site):
    def touched_by(message):
        before = {output: site.files(output) for output in ("zipper", "latest", "changes")}
        site.load([message])
        changed = set().union(*(site.files(output) ^ files for output, files in before.items()))
        return {str(path.parent.relative_to(site.out / "t")) for path in changed}

    site.table(ALL_OUTPUTS)
    site.load([insert(1), insert(DAY), debezium("c", 2, row("a", 2)), debezium("d", 3, row("a", 2))])
    assert touched_by(insert(1)) == set()
    assert touched_by(debezium("u", 5 * DAY, row("a"))) == {"changes/pt=2024-10-09"}
    active = "zipper/pt=2024-10-04/zipper_status=active"
    assert touched_by(debezium("u", 2 * DAY, row("late"))) == {"changes/pt=2024-10-06", active}
    assert touched_by(debezium("u", 6 * DAY, row("b"))) == {"changes/pt=2024-10-10", active, "latest/pt=2024-10-04"}


def test_a_folder_that_empties_is_removed(site):
    site.table()
    site.load([debezium("u", 2 * DAY, row("b"))])
    site.load([insert(1)])
    assert [path.name for path in (site.out / "t" / "zipper").iterdir()] == ["pt=2024-10-04"]


def test_files_lists_each_output(site):
    site.table(ALL_OUTPUTS)
    site.load([insert(1), insert(DAY)])
    for output in ("zipper", "latest", "changes"):
        assert sorted(p.read_bytes() for p in listed(site, output)) == sorted(
            p.read_bytes() for p in site.files(output)
        )
    assert listed(site) == listed(site, "zipper") and len(listed(site)) == 2


def test_listed_paths_outlive_their_commit_for_retain_s(site):
    site.table()
    site.load([insert(1)])
    [path] = listed(site)
    contents = path.read_bytes()
    for second in (2, 3, 4):
        site.load([debezium("u", second, row(str(second)))])
    assert path not in listed(site) and path.read_bytes() == contents

    site.table(top="flush = { retain_s = 1; };")
    until(lambda: site.call("flush") and not path.exists(), "the replaced file to go")
    assert all(current.exists() for current in listed(site)) and site.ids() == [1] * 4
