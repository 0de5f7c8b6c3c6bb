"""Merge-on-read gives the rows of copy-on-write, and writes only what has changed."""

import shutil
from random import Random

import pytest

import duck
import iceberg
import shop
from harness import ID_AND_V, SEED, T0, Site, assert_same, debezium, row, table_text
from published import committed_files, committed_rows
from story import MERGE_ON_READ, STEPS

OUTPUTS = ("zipper", "latest", "changes")
ALL_OUTPUTS = ", ".join(f'"{output}"' for output in OUTPUTS)
KEYS = 400


class Source:
    """A table whose file is too large to be rewritten for a few changes, and its true versions."""

    def __init__(self, site, flush=MERGE_ON_READ):
        """With no `flush`, the site has its config already."""
        self.site, self.dice, self.versions = site, Random(SEED), []
        if flush is not None:
            self.configure(flush)
        self.change(range(KEYS))

    def configure(self, flush):
        self.site.table('partition = "none";', top=f'flush = {{ {flush} }}; backup = {{ dir = "var/backup"; }};')

    def change(self, keys, size=200):
        new = [(key, self.dice.randbytes(size).hex()) for key in keys]
        self.site.load(debezium("u", len(self.versions) + n + 1, row(v, key)) for n, (key, v) in enumerate(new))
        self.versions += new

    def assert_is_shown(self):
        table = iceberg.assert_is_true(self.site)
        rows = sorted(table.rows(), key=lambda each: (each["id"], each["zipper_version"]))
        assert [(each["id"], each["v"]) for each in rows] == sorted(self.versions, key=lambda version: version[0])
        assert sum(each["zipper_end_time"].year > 2090 for each in rows) == len(dict(self.versions))
        return table

    def stored(self, deletes):
        files = committed_files(self.site)
        return [
            self.site.out / "t/_store/zipper" / path for path in files if ("deletes_from" in files[path]) == deletes
        ]


def row_counts(files):
    return sorted(file["record_count"] for file in files)


@pytest.mark.parametrize("form", ["parquet", "avro"])
def test_an_update_deletes_one_row_and_adds_two_however_long_the_chain(site, form):
    source = Source(site, f'format = "{form}"; mode = "merge-on-read";')
    source.change([7] * 500)
    before = source.assert_is_shown()
    source.change([7])
    after = source.assert_is_shown()
    assert row_counts(file for file in after.data_files() if file not in list(before.data_files())) == [2]
    assert sum(row_counts(after.delete_files())) == sum(row_counts(before.delete_files())) + 1
    assert not site.files()
    assert "Iceberg" in site.call("files", "t", code=1).stderr


def test_a_late_change_replaces_versions_in_several_files(site):
    source = Source(site)
    source.change([7] * 100)
    source.change([7])
    site.load([debezium("u", 0, row("late", 7))])
    source.versions.insert(0, (7, "late"))
    source.assert_is_shown()


def test_compaction_bounds_the_files_and_the_deleted_rows(site):
    source = Source(site)
    for _ in range(25):
        source.change(source.dice.sample(range(KEYS), 12))
        table = iceberg.Table(iceberg.root(site))
        assert sum(row_counts(table.delete_files())) <= sum(row_counts(table.data_files())) / 5
        assert len(table.paths()) <= 6 and len(table.delete_files()) <= len(table.paths())
    source.assert_is_shown()
    assert len(list((site.folder / "var/state/cache").iterdir())) == len(committed_files(site))


def test_large_sets_of_deletes_are_not_written_again_for_a_small_one(site):
    source = Source(site)
    source.change(range(KEYS, 20_000), size=8)
    source.change(range(KEYS, 2000), size=8)
    [large] = source.stored(deletes=True)
    source.change([5000], size=8)
    assert large in source.stored(deletes=True)
    source.change([5001], size=8)
    assert row_counts(source.assert_is_shown().delete_files()) == [2, 1600]


@pytest.mark.parametrize("harm", ["removed", "cut short", "changed", "swapped"])
def test_the_cache_is_made_again_from_the_files(site, harm):
    source = Source(site)
    source.change([3, 300])
    paths = sorted((site.folder / "var/state/cache").iterdir())
    contents = [path.read_bytes() for path in paths]
    for path, content, other in zip(paths, contents, contents[1:] + contents[:1], strict=True):
        middle = len(content) // 2
        changed = content[:middle] + bytes([content[middle] ^ 1]) + content[middle + 1 :]
        path.unlink()
        if harm != "removed":
            path.write_bytes({"cut short": content[:middle], "changed": changed, "swapped": other}[harm])
    source.change([3, 399])
    source.assert_is_shown()


@pytest.mark.parametrize("deletes", [True, False], ids=["delete file", "data file"])
@pytest.mark.parametrize("found_by", ["verify", "flush"])
def test_a_lost_file_is_written_again_from_the_state(site, deletes, found_by):
    source = Source(site, f"{MERGE_ON_READ} retain_s = 0;")
    source.change([3, 3, 300])
    source.change([3])
    max(source.stored(deletes), key=lambda path: path.stat().st_size).unlink()
    if found_by == "verify":
        site.call("verify", code=1)
        site.call("verify", "--repair")
    else:
        shutil.rmtree(site.folder / "var/state/cache")
        source.change([4])
    site.call("verify")
    source.assert_is_shown()


def test_a_moved_output_is_written_again_because_its_deletes_name_the_old_paths(site, tmp_path_factory):
    source = Source(site)
    source.change([3])
    source.site = Site(tmp_path_factory.mktemp("moved"))
    shutil.copy(site.config, source.site.config)
    (site.folder / "var").rename(source.site.folder / "var")
    assert "version-hint.text" in source.site.call("verify", code=1).stdout
    source.site.call("flush")
    source.assert_is_shown()


def test_a_restored_state_goes_on(site):
    source = Source(site)
    source.change([3, 300])
    shutil.rmtree(site.folder / "var/state")
    site.call("restore")
    source.change([3, 4])
    source.change([3, 5])
    source.assert_is_shown()


def test_the_mode_changes_in_both_directions_and_the_table_keeps_its_identity(site):
    source = Source(site, "")
    identity = source.assert_is_shown().metadata["table-uuid"]
    for flush in MERGE_ON_READ, 'format = "parquet";', 'mode = "merge-on-read";', "":
        was_merge_on_read = any("deletes_from" in file for file in committed_files(site).values())
        source.configure(flush)
        site.call("files", "t", code=int(was_merge_on_read or "merge-on-read" in flush))
        site.call("flush")
        source.change([3, 3, 9])
        source.change([3])
        table = source.assert_is_shown()
        assert table.metadata["table-uuid"] == identity
        assert bool(table.delete_files()) == ("merge-on-read" in flush) != bool(site.files())
    assert not list((site.folder / "var/state/cache").iterdir())


def test_shards_go_on_from_each_others_delete_files(site, cluster):
    site.tables(table_text(settings='partition = "none";'), flush=MERGE_ON_READ)
    cluster.configure(shards=0)
    source = Source(cluster.nodes[0], flush=None)
    source.change([3, 300])
    for shards in 2, 0:
        cluster.configure(shards)
        source.site.call("reshard")
        for node in cluster.nodes[:2] * 2 if shards else [source.site]:
            source.site = node
            source.change([3, *source.dice.sample(range(KEYS), 8)])
            assert source.assert_is_shown().delete_files()


def test_duckdb_applies_the_deletes_and_skips_no_file_that_has_a_match(site):
    site.table('partition = "none"; open_end = "null";', top=f"flush = {{ {MERGE_ON_READ} }};")
    source = Source(site, flush=None)
    source.change([3, 3, 300])
    source.change([3])
    assert source.stored(deletes=True)
    table = f"iceberg_scan('{iceberg.root(site)}')"
    late = f"to_timestamp({T0 + KEYS})"
    counts = {"true": KEYS + 4, "zipper_end_time IS NULL": KEYS, "zipper_end_time IS NOT NULL": 4, "id = 3": 4}
    counts |= {f"zipper_start_time > {late}": 4, f"zipper_end_time > {late}": 4}
    with duck.connect("avro", "iceberg") as database:
        found = {test: database.execute(f"SELECT count(*) FROM {table} WHERE {test}").fetchone()[0] for test in counts}
    assert found == counts


def test_files_that_are_full_and_yet_small_are_not_merged_for_ever(site):
    """Until its first page is compressed, a column counts with its whole size."""
    names = [f"c{n}" for n in range(30)]
    columns = ", ".join([ID_AND_V, *(f'{{ name = "{name}"; type = "string"; }}' for name in names)])
    site.table('partition = "none";', columns, top='flush = { format = "parquet"; file_mb = 1; };')
    site.load(debezium("c", key, row("a", key) | dict.fromkeys(names, f"{key:0100}")) for key in range(1500))
    assert len(site.files()) > 2 and site.ids() == list(range(1500))


def test_it_needs_iceberg(site):
    site.table('flush = { mode = "merge-on-read"; };', top="flush = { iceberg = false; };")
    assert "only through Iceberg" in site.call("check", code=2).stderr


@pytest.mark.parametrize("orders, days", [(1200, 6), (2500, 1)], ids=["many-partitions", "many-files-in-one"])
def test_random_flushes_give_the_rows_of_one_load(site, tmp_path_factory, orders, days):
    dice = Random(SEED)
    lines = [shop.debezium(change) for change in shop.binlog(orders, days, SEED)]
    at_once = Site(tmp_path_factory.mktemp("at_once"))
    at_once.orders(ALL_OUTPUTS)
    at_once.load(lines)

    for _ in range(len(lines) // 15):
        lines.append(lines.pop(dice.randrange(len(lines))))
    site.orders(ALL_OUTPUTS, flush=f'{MERGE_ON_READ} file_mb = 1; codec = "null"; retain_s = 0;')
    had_deletes = False
    while lines:
        count = dice.choice([1, 10, 200, 900])
        site.load(lines[:count])
        del lines[:count]
        had_deletes |= any("deletes_from" in file for file in committed_files(site).values())
    assert had_deletes
    for output in OUTPUTS:
        assert_same(iceberg.assert_is_true(site, output).rows(), committed_rows(at_once, output))


def test_the_steps_that_faults_interrupt_write_delete_files_and_compact(site):
    counts = []
    for step in STEPS["compaction"].with_earlier():
        site.call("load", step.prepare(site), code=3 if step is STEPS["second load"] else 0)
        counts.append(sum("deletes_from" in file for file in committed_files(site).values()))
    assert counts[-3:] == [0, 1, 0]
