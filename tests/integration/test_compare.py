"""`compare` finds where a table differs from a dump of its source, and `--fix` corrects it."""

import hashlib
import json
import shutil
from random import Random

import pytest

import footprint
from databases_config import configure, typed, types
from faulty_site import FaultySite
from harness import DAY, ID_AND_V, OPEN, SEED, as_lines, canonical, clock, debezium, insert, row, table_text
from scenarios import FORMS, draw_log, draw_settings

KINDS = ("equal", "missing", "extra", "differing", "duplicate", "changed_later", "kept")
MODIFIED = ID_AND_V + ', { name = "m"; type = "datetime"; }'

STORY = [*map(insert, [1, 2, 3, 4]), debezium("u", 200, row("later", 4), row("a", 4))]
DUMP = "id,v\n5,new\n1,a\n3,b\n"
FIXED = [
    (1, "a", 1, OPEN),
    (2, "a", 2, 100),
    (3, "a", 3, 100),
    (3, "b", 100, OPEN),
    (4, "a", 4, 200),
    (4, "later", 200, OPEN),
    (5, "new", 100, OPEN),
]


def compare(site, dump, *options, at=100, code=0, suffix=".csv", table="t"):
    if not isinstance(dump, str):
        dump, suffix = as_lines(dump), ".jsonl"
    return site.call("compare", table, site.file(dump, suffix), "--at", clock(at), *options, code=code)


def counts(site, dump, *options, **more):
    report = json.loads(compare(site, dump, "--json", *options, **more).stdout)
    return {kind: report[kind] for kind in KINDS if report[kind]}


def fix(site, dump, *options, **more):
    """Returns what it found, and checks that a second run finds nothing."""
    found = counts(site, dump, "--fix", *options, **more)
    compare(site, dump, *options, **more)
    return found


def tell_story(site, settings=""):
    site.table(settings)
    site.load(STORY)


def test_it_reports_each_kind_of_key_and_changes_nothing(site):
    tell_story(site)
    files = {path: path.stat().st_mtime_ns for path in site.out.rglob("*")}
    text = compare(site, DUMP, code=1).stdout
    assert "The missing keys:\n  id = 5\n" in text and "The extra keys:\n  id = 2\n" in text
    assert 'id = 3: v is "a" in the table and "b" in the dump' in text
    assert hashlib.sha256(DUMP.encode()).hexdigest() in text and clock(100) in text

    report = json.loads(compare(site, DUMP, "--json", code=1).stdout)
    assert [report[kind] for kind in KINDS] == [1, 1, 1, 1, 0, 1, 0]
    assert report["examples"]["differing"] == [{"key": {"id": 3}, "columns": {"v": {"table": "a", "dump": "b"}}}]
    assert [(file["rows"], file["bytes"]) for file in report["files"]] == [(3, len(DUMP))]
    assert {path: path.stat().st_mtime_ns for path in site.out.rglob("*")} == files


def test_a_fix_happens_at_that_time_and_only_once(site):
    tell_story(site, 'outputs = ["zipper", "changes"];')
    assert "correcting 3 keys" in compare(site, DUMP, "--fix").stderr
    assert site.chains() == FIXED
    assert sorted((r["id"], r["zipper_op"]) for r in site.rows("changes") if r["id"] in (2, 5)) == [
        (2, "delete"),
        (2, "insert"),
        (5, "insert"),
    ]
    files = site.files()
    assert fix(site, DUMP) == {"equal": 3, "changed_later": 1}
    site.load(STORY)
    assert site.files() == files


def test_changes_that_are_read_later_go_before_or_after_a_correction(site):
    tell_story(site)
    fix(site, DUMP)
    site.load(
        [
            debezium("u", 50, row("x", 3), row("a", 3), captured=300),
            debezium("u", 150, row("c", 3), row("b", 3), captured=301),
            debezium("d", 60, row("a", 2), captured=300),
            debezium("c", 100, row("again", 2), captured=301),
            debezium("d", 160, row("new", 5), captured=301),
        ]
    )
    assert [version for version in site.chains() if version[0] in (2, 3, 5)] == [
        (2, "a", 2, 60),
        (2, "again", 100, OPEN),
        (3, "a", 3, 50),
        (3, "x", 50, 100),
        (3, "b", 100, 150),
        (3, "c", 150, OPEN),
        (5, "new", 100, 160),
    ]


def test_the_last_of_several_fixes_at_one_time_counts(site):
    site.table()
    for value in "aba":
        fix(site, f"id,v\n1,{value}\n")
    assert site.chains()[-1] == (1, "a", 100, OPEN)


def test_the_time_column_neither_moves_a_correction_nor_hides_a_later_change(site):
    site.table('time = "m";', MODIFIED)
    site.load([debezium("c", 1, row("a", key, m=clock(1))) for key in (1, 2)])
    dump = [row("b", 1, m=clock(50)), row("b", 2, m=clock(101)), row("b", 3, m=clock(5))]
    assert fix(site, dump) == {"differing": 1, "missing": 1, "changed_later": 1}
    assert site.chains() == [(1, "a", 1, 100), (1, "b", 100, OPEN), (2, "a", 1, OPEN), (3, "b", 100, OPEN)]


def test_a_change_in_the_second_of_the_dump_may_have_come_after_it(site):
    site.table()
    site.load([insert(99), insert(100)])
    done = site.call("compare", "t", site.file("id,v\n", ".csv"), "--at", f"{clock(100)}.5", "--json", code=1)
    assert json.loads(done.stdout)["examples"]["extra"] == [{"key": {"id": 99}}]


def test_columns_that_differ_by_design_are_no_difference(site):
    more = {
        "first": 'type = "int"; merge = "first";',
        "most": 'type = "int"; merge = "max";',
        "seen": 'type = "int"; track = false;',
        "doc": 'type = "string";',
        "ratio": 'type = "double";',
        "paid": 'type = "timestamp";',
        "pos": 'type = "string"; from = "$position";',
    }
    site.table(columns=ID_AND_V + "".join(f', {{ name = "{name}"; {text} }}' for name, text in more.items()))
    values = row("a", first=1, most=9, seen=1, doc='{"a":1}', ratio=3.140000104904175, paid=clock(7))
    site.load([debezium("c", 1, values)])
    dump = {"id": 1, "first": 2, "most": 3, "seen": 1, "doc": '{"a": 1}', "ratio": 3.14, "paid": f"{clock(7)}+08"}
    assert json.loads(compare(site, [dump], "--json").stdout)["columns_not_compared"] == ["v", "pos"]

    assert fix(site, [dump | {"seen": 2}]) == {"differing": 1}
    assert site.chains("v", "seen", "doc") == [(1, "a", 2, '{"a":1}', 1, OPEN)]
    site.load([debezium("u", 200, values | {"seen": 3})])
    assert counts(site, [dump | {"seen": 2}]) == {"changed_later": 1}


@pytest.mark.parametrize(
    ("deletes", "found", "ends"),
    [
        ("close", {"extra": 2, "missing": 1}, [100, 100, 5, OPEN, 5]),
        ("mark", {"extra": 2, "missing": 1}, [100, OPEN, 100, OPEN, 5, 100, OPEN, 5, OPEN]),
        ("ignore", {"kept": 3, "equal": 1}, [OPEN] * 4),
    ],
)
def test_soft_and_hard_deletes(site, deletes, found, ends):
    site.table(f'deletes = "{deletes}"; deleted_when = {{ field = "gone"; in = [1]; }};')
    site.load([*map(insert, [1, 2, 3, 4]), *(debezium("u", 5, row("a", key, gone=1)) for key in (3, 4))])
    assert fix(site, "id,v,gone\n1,a,1\n3,a,0\n4,a,1\n9,a,1\n") == found
    assert [version[-1] for version in site.chains()] == ends


TEXTS = ["a\tb\nc\\d", '"quoted', None, "", "NULL", "id", "e\rf"]


@pytest.mark.parametrize(
    ("dump", "options"),
    [
        ('id\tv\n0\ta\\tb\\nc\\\\d\n1\t"quoted\n2\tNULL\n3\t\n4\tNULL\n5\tid\n6\te\rf\n', []),
        ('0\ta\\\tb\\\nc\\\\d\n1\t"quoted\n2\t\\N\n3\t\n4\tNULL\n5\tid\n6\te\rf\n', ["--columns", "id,v"]),
        ('id,v\n0,"a\tb\nc\\d"\n1,"""quoted"\n2,\n3,""\n4,NULL\n5,id\n6,"e\rf"\n', []),
    ],
    ids=["mysql --batch", "INTO OUTFILE", "psql CSV"],
)
def test_it_reads_what_the_databases_write(site, dump, options):
    site.table()
    site.load(debezium("c", 1, row(text, key)) for key, text in enumerate(TEXTS))
    assert counts(site, dump, *options, suffix=".tsv") == {"equal": len(TEXTS)}
    assert counts(site, "id,v\n3,\\N\n", code=1)["differing"] == 1


@pytest.mark.parametrize(
    ("dump", "reason"),
    [
        ("id,v\n1,a\ntwo,a\n", "1 row of the dump can't be read"),
        ("id,v\n1,a\n2,a,b\n", "1 row of the dump can't be read"),
        ("id,v\n1,a\n1,b\n", "different rows for 1 key"),
        ("id,v\n", "the dump is empty"),
        ("", "the dump is empty"),
    ],
)
def test_a_doubtful_dump_fixes_nothing(site, dump, reason):
    tell_story(site)
    before = site.chains()
    compare(site, dump, code=1)
    assert reason in compare(site, dump, "--fix", code=1).stderr
    site.call("flush")
    assert site.chains() == before and site.rejected() == []


def test_equal_rows_count_once_and_force_takes_an_empty_dump(site):
    tell_story(site)
    assert json.loads(compare(site, "id,v\n1,a\n2,a\n3,a\n1,a\n", "--json").stdout)["repeated_rows"] == 1
    compare(site, "", "--fix", "--force")
    assert [version[0] for version in site.chains() if version[-1] == OPEN] == [4]


def test_the_time_must_be_one_that_the_table_can_show(site):
    tell_story(site, "keep_days = 1;")
    assert "--at" in site.call("compare", "t", "dump.csv", code=2).stderr
    assert "watermark" not in compare(site, DUMP, code=1).stderr
    assert "watermark" in compare(site, DUMP, at=300, code=1).stderr
    assert "future" in compare(site, DUMP, "--fix", at=9000 * DAY, code=2).stderr
    site.load([insert(3 * DAY)])
    site.call("flush")
    assert "expired" in compare(site, DUMP, code=1).stderr


def test_corrections_outlast_recover_and_keep_days(site):
    tell_story(site)
    shutil.rmtree(site.folder / "var/state")
    site.call("recover")
    assert fix(site, DUMP) == {"equal": 1, "missing": 1, "extra": 1, "differing": 1, "changed_later": 1}
    site.load(STORY)
    assert site.chains() == FIXED
    shutil.rmtree(site.folder / "var/state")
    site.call("recover")
    site.load(STORY)
    assert site.chains() == FIXED

    site.table("keep_days = 1;")
    dump = [row("c", 3), row("later", 4), row("new", 5)]
    assert fix(site, dump, at=300) == {"equal": 2, "extra": 1, "differing": 1}
    site.load([insert(3 * DAY)])
    site.call("flush")
    assert site.chains()[:3] == [(3, "c", 300, OPEN), (4, "later", 200, OPEN), (5, "new", 100, OPEN)]
    assert fix(site, dump[1:], at=2 * DAY) == {"equal": 2, "extra": 1, "changed_later": 1}


def test_imported_versions(site):
    site.table()
    versions = [(1, "a", 1, ""), (2, "a", 2, ""), (3, "a", 3, ""), (4, "a", 4, clock(200)), (4, "later", 200, "")]
    lines = "".join(f"{key},{value},{clock(start)},{end}\n" for key, value, start, end in versions)
    site.call("import", "t", site.file(f"id,v,s,e\n{lines}", ".csv"), "--start", "s", "--end", "e")
    assert fix(site, DUMP) == {"equal": 1, "missing": 1, "extra": 1, "differing": 1, "changed_later": 1}
    assert site.chains() == FIXED


def test_an_older_dump_does_not_bring_an_erased_key_back(site):
    tell_story(site)
    fix(site, DUMP)
    site.call("erase", "t", 5)
    assert counts(site, DUMP, "--fix")["missing"] == 1
    assert site.chains() == FIXED[:-1]


def test_masks_apply_to_the_dump_and_to_earlier_corrections(site):
    tell_story(site)
    fix(site, "id,v\n1,a\n2,a\n3,secret\n")
    site.table(columns=ID_AND_V.replace('"string";', '"string"; mask = "hash";'), top=f'mask_key = "{"k" * 32}";')
    assert "zipperd flush" in compare(site, DUMP, code=1).stderr
    site.call("flush")
    assert counts(site, "id,v\n1,a\n2,a\n3,secret\n") == {"equal": 3, "changed_later": 1}
    done = compare(site, "id,v\n1,a\n2,a\n3,hidden\n", "--fix", at=150)
    assert "1 differing" in done.stdout and "hidden" not in done.stdout + done.stderr + str(site.rows())


def test_a_restored_state_asks_for_the_fix_that_it_lacks(site):
    top = 'backup = { dir = "var/backups"; };'
    site.table(top=top)
    site.load(STORY)
    site.table()
    fix(site, DUMP)
    site.table(top=top)
    shutil.rmtree(site.folder / "var/state")
    site.call("restore")
    assert f'zipperd compare --fix t --at "{clock(100)}"' in site.call("flush", code=1).stderr
    fix(site, DUMP)
    assert site.chains() == FIXED


def test_a_discovered_table_does_not_evolve_for_a_dump(site):
    configure(site)
    site.load([typed("INSERT", 1, {"id": ("int", 1), "price": ("decimal(8,2)", "1.50")})])
    before = types(site, "shop_t")
    dump = [{"id": 1, "price": 1.5, "other": 1}, {"id": "2", "price": "7"}]
    assert fix(site, dump, table="shop_t") == {"equal": 1, "missing": 1}
    assert types(site, "shop_t") == before
    site.load([typed("INSERT", 200, {"id": ("int", 3), "price": ("varchar(9)", "free")})])
    assert sorted(r["price"] for r in site.rows(table="shop_t")) == ["1.50", "7.00", "free"]


@pytest.mark.parametrize("form", FORMS)
def test_after_a_fix_any_table_agrees_with_any_dump(site, form):
    rng = Random(f"{SEED} {form} compare")
    settings, log = draw_settings(rng, form), draw_log(rng, form)
    site.table(settings.table_text(), settings.columns_text())
    site.load(log)
    dump = [row("dumped", key) for key in range(0, 200, 2)]
    assert fix(site, dump, at=400 * DAY)["missing"] > 0
    before = canonical(site.rows())
    site.load(log)
    assert canonical(site.rows()) == before


@pytest.mark.footprint
def test_a_dump_larger_than_memory_beside_the_service(site):
    service = footprint.serve(site, 128, table_text())
    keys = list(range(150_000))
    Random(SEED).shuffle(keys)
    dump = site.file("id,v\n" + "".join(f"{key},{key:01000}\n" for key in keys), ".csv")
    site.load([debezium("c", 1, row(f"{key:01000}", key)) for key in range(-5, 200_000, 1000)])
    report = json.loads(site.call("compare", "t", dump, "--at", clock(100), "--json", code=1).stdout)
    assert (report["equal"], report["extra"], report["missing"]) == (150, 51, 149_850)
    assert [example["key"]["id"] for example in report["examples"]["missing"]] == list(range(100))
    assert footprint.peak_mb(service) <= 128


def test_many_corrections_come_in_several_answers(site):
    site.table(top="memory_mb = 128;")
    site.load(debezium("c", 1, row("x" * 200, key)) for key in range(3000))
    assert fix(site, [row("y" * 200, key) for key in range(2000, 5000)]) == {
        "extra": 2000,
        "differing": 1000,
        "missing": 2000,
    }


@pytest.mark.preload
@pytest.mark.parametrize("ending", ["kill", "EIO"])
def test_a_fix_that_is_stopped_at_any_file_operation_can_be_run_again(tmp_path, ending):
    start = FaultySite(tmp_path / "start")
    tell_story(start)
    dump = start.file(DUMP, ".csv")
    for number in range(1, 1000, 7):
        site = FaultySite(tmp_path / str(number))
        shutil.copytree(start.folder, site.folder, dirs_exist_ok=True)
        site.next_fault = number, ending
        code = site.attempt("compare", "t", dump, "--at", clock(100), "--fix").returncode
        fix(site, DUMP)
        assert site.chains() == FIXED
        if code == 0:
            break
    assert code == 0 and number > 1


def test_on_an_object_store(lake):
    lake.table()
    lake.use_s3()
    lake.load(STORY)
    fix(lake, DUMP)
    assert lake.chains() == FIXED


def test_in_a_cluster_each_row_meets_its_shard(site, cluster):
    site.tables(table_text())
    cluster.configure(shards=3)
    first, second = cluster.nodes[:2]
    cluster.start(first)
    first.load([*STORY, *map(insert, range(10, 60))])
    dump = DUMP + "".join(f"{key},a\n" for key in range(10, 60))
    assert counts(second, dump, code=1) == {"equal": 51, "missing": 1, "extra": 1, "differing": 1, "changed_later": 1}
    fix(second, dump)
    assert site.chains()[: len(FIXED)] == FIXED
