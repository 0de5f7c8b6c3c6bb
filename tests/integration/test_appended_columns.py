"""A table that has no folders gains a column without any data file being written again."""

import shutil
from random import Random

import pytest

import duck
import iceberg
from harness import ID_AND_V, SEED, Site, as_lines, assert_same, debezium, row
from published import committed_files, newest_manifest

OUTPUTS = ("zipper", "latest", "changes")
KEYS = 600
MORE = ['{ name = "n"; type = "long"; }', '{ name = "s"; type = "string"; }']
FLUSHES = {
    f"{form}, {mode}": f'format = "{form}"; mode = "{mode}"; folders = false;'
    for form in ("avro", "parquet")
    for mode in ("copy-on-write", "merge-on-read")
}
MERGE_ON_READ = FLUSHES["parquet, merge-on-read"]
each_flush = pytest.mark.parametrize("flush", FLUSHES.values(), ids=FLUSHES)


def configure(site, flush, more=(), columns=ID_AND_V):
    outputs = ", ".join(f'"{output}"' for output in OUTPUTS)
    site.table(f"outputs = [{outputs}];", ", ".join([columns, *more]), top=f"flush = {{ {flush} }};")


def change(key, second, **more):
    """Its value makes the files too large to be merged for a few changes."""
    return debezium("u", second, row(Random(f"{key} {second}").randbytes(300).hex(), key, **more))


def first_changes(**more):
    return [change(key, second * KEYS + key, **more) for second in (0, 1) for key in range(KEYS)]


def files(site):
    return {path for output in OUTPUTS for path in committed_files(site, output)}


def shown(site, output="zipper"):
    """A column that a file lacks is null."""
    table = iceberg.assert_is_true(site, output)
    return [{field["name"]: each.get(field["name"]) for field in table.fields()} for each in table.rows()]


def assert_equals_a_fresh_load(site, flush, more, messages):
    fresh = Site(site.folder / "fresh")
    shutil.rmtree(fresh.folder, ignore_errors=True)
    fresh.folder.mkdir()
    configure(fresh, flush, more)
    fresh.load(messages)
    for output in OUTPUTS:
        assert_same(shown(site, output), shown(fresh, output))
    site.call("verify")


@each_flush
def test_no_file_is_written_for_new_columns_nor_when_the_keys_are_folded_again(site, flush):
    configure(site, flush)
    site.load(first_changes())
    before = files(site)
    for more in MORE[:1], MORE, [*MORE, '{ name = "u"; type = "int"; track = false; }']:
        configure(site, flush, more)
        site.call("flush")
        site.load(first_changes())
        assert files(site) == before
    assert newest_manifest(site)["format"] == 3
    assert_equals_a_fresh_load(site, flush, more, first_changes())


@each_flush
def test_old_files_are_merged_and_compacted_with_new_ones(site, flush):
    dice, messages = Random(SEED), first_changes()
    configure(site, flush)
    site.load(messages)
    for turn, count in enumerate([3, 3, 3, KEYS // 2, KEYS]):
        more = MORE[: turn + 1]
        configure(site, flush, more)
        shutil.rmtree(site.folder / "var/state/cache", ignore_errors=True)
        values = [{}, {"n": turn}] + [{"s": "x"}, {"n": 0, "s": ""}] * (turn > 0)
        new = [change(key, (turn + 2) * KEYS + key, **dice.choice(values)) for key in dice.sample(range(KEYS), count)]
        site.load(new)
        messages += new
        if turn in (1, 4):
            assert_equals_a_fresh_load(site, flush, more, messages)
    assert not any("missing_columns" in file for file in committed_files(site, "latest").values())


@each_flush
def test_a_replay_fills_the_column(site, flush):
    messages = first_changes(n=5)
    configure(site, flush)
    site.load(messages)
    configure(site, flush, MORE)
    site.call("flush")
    assert {each["n"] for each in shown(site)} == {None}
    site.load(messages)
    assert_equals_a_fresh_load(site, flush, MORE, messages)


def test_an_update_after_it_still_adds_only_two_rows(site):
    configure(site, MERGE_ON_READ)
    site.load(first_changes())
    before = committed_files(site)
    configure(site, MERGE_ON_READ, MORE)
    site.load([change(7, 5000, n=1)])
    added = [file for path, file in committed_files(site).items() if path not in before]
    assert sorted((file["rows"], "deletes_from" in file) for file in added) == [(1, True), (2, False)]


def test_duckdb_reads_null_from_the_old_files(site):
    def counts():
        with duck.connect("avro", "iceberg") as database:
            query = f"SELECT count(*), count(n), max(s), max(zipper_version) FROM iceberg_scan('{iceberg.root(site)}')"
            return database.execute(query).fetchone()

    configure(site, MERGE_ON_READ)
    site.load(first_changes())
    configure(site, MERGE_ON_READ, MORE)
    site.call("flush")
    assert counts() == (2 * KEYS, 0, None, 2)
    site.load([change(7, 5000, n=1, s="x")])
    assert counts() == (2 * KEYS + 1, 1, "x", 3)


@pytest.mark.parametrize(
    ("flush", "columns", "more"),
    [
        ("folders = true;", ID_AND_V, MORE),
        ("folders = false;", f"{MORE[1]}, {ID_AND_V}", MORE[:1]),
        ("folders = false;", ID_AND_V.replace('"v"', '"w"'), MORE),
    ],
    ids=["folders come back", "a column comes first", "another is dropped"],
)
def test_any_other_change_writes_the_files_again(site, flush, columns, more):
    configure(site, "folders = false;")
    site.load(first_changes())
    configure(site, "folders = false;", MORE[:1])
    site.call("flush")
    before = files(site)
    configure(site, flush, more, columns)
    site.call("flush")
    assert not files(site) & before
    assert newest_manifest(site)["format"] == 1


def test_on_s3_the_old_rows_come_from_the_state(lake):
    configure(lake, "folders = false;")
    lake.use_s3()
    lake.load(first_changes())
    before = lake.iceberg_files()
    configure(lake, "folders = false;", MORE)
    lake.use_s3()
    lake.call("flush")
    assert lake.iceberg_files() == before
    requests = lake.requests_of("load", lake.file(as_lines([change(7, 5000, n=1)]), ".jsonl"))
    assert not [r for r in requests if r.method == "GET" and "/_store/" in r.target.partition("?")[0]]
    assert sorted(each.get("n") or 0 for each in lake.iceberg_rows()) == [0] * 2 * KEYS + [1]


def test_a_discovered_table_gains_a_column(site):
    site.config.write_text(
        f'state_dir = "var/state"; output_dir = "var/out"; flush = {{ {MERGE_ON_READ} }};'
        'databases = ({ source = "shop.*"; name = "{table}"; }); tables = ({ name = "t"; key = ["id"]; });'
    )
    site.load(first_changes())
    before = set(committed_files(site))
    site.load([change(KEYS, 5000, n=1)])
    assert before < set(committed_files(site))
    assert sorted(each["n"] or 0 for each in shown(site)) == [0] * 2 * KEYS + [1]


def test_a_column_that_comes_back_with_its_stored_values_gets_them(site):
    def load(settings, more, messages):
        site.table(settings, ", ".join([ID_AND_V, *more]), top=f"flush = {{ {MERGE_ON_READ} }};")
        site.load(messages)

    load("evolve = true;", [], [change(1, 1, n=5)])
    load("", [], [change(2, 2)])
    load("evolve = true;", [], [change(3, 3, n=7)])
    assert sorted((each["id"], each["n"]) for each in shown(site)) == [(1, 5), (2, None), (3, 7)]
