"""`import`, `compare` and `erase` take clear values for a masked column, and leave none behind."""

import json

import pytest

import remains
from harness import OPEN, Site, assert_same, clock, debezium
from masks import BACKUP, NEW_PHONE, PHONE, THIRD_PHONE, TOP, assert_no_clear_value, columns, hashed, person

TAIL = '{ name = "tail"; from = "phone"; type = "long"; mask = "last4"; }'
BOUNDS = ("--start", "zipper_start_time", "--end", "zipper_end_time")


def use(site, key='"id"', **more):
    site.table(columns=columns(kind="long", more=TAIL, **more), key=key, top=f"{TOP} {BACKUP}")


def test_an_import_gives_the_hashes_that_messages_do(site):
    use(site)
    rows = f"id,phone,age,zipper_start_time,zipper_end_time\n1,0{PHONE},30,{clock(0)},\n"
    site.call("import", "t", site.file(rows, ".csv"), *BOUNDS)
    site.load([debezium("c", 5, person(key=2))])
    assert site.chains("phone", "tail") == [(1, hashed(PHONE), "8000", 0, OPEN), (2, hashed(PHONE), "8000", 5, OPEN)]
    assert_no_clear_value(site)


@pytest.mark.parametrize("mask", ["hash", ""])
def test_an_import_of_its_own_output_masks_each_value_once(site, tmp_path, mask):
    site.table(columns=columns(mask, "long"), top=TOP)
    site.load([debezium("c", 1, person()), debezium("u", 2, person(NEW_PHONE), person())])
    (tmp_path / "other").mkdir()
    other = Site(tmp_path / "other")
    other.table(columns=columns(kind="long"), top=TOP)
    other.call("import", "t", site.out / "t/zipper", *BOUNDS)
    assert other.chains("phone") == [(1, hashed(PHONE), 1, 2), (1, hashed(NEW_PHONE), 2, OPEN)]
    assert_no_clear_value(other)


@pytest.mark.parametrize("key", ['"id"', '"phone"'])
def test_compare_masks_the_dump(site, key):
    use(site, key)
    site.load([debezium("c", 1, person()), debezium("c", 1, person(NEW_PHONE, key=2))])
    dump = site.file(f"id,phone,age\n1,{PHONE},30\n2,{THIRD_PHONE},30\n", ".csv")
    broken = site.file(f"id,phone,age\n1,{PHONE}x,30\n2,{PHONE}\n", ".csv")
    done = [
        site.call("compare", "t", broken, "--at", clock(9), code=1),
        site.call("compare", "t", dump, "--at", clock(9), code=1),
        site.call("compare", "t", dump, "--at", clock(9), "--fix", "--json"),
        site.call("compare", "t", dump, "--at", clock(9)),
    ]
    assert json.loads(done[2].stdout)["equal"] == 1
    assert [each[1] for each in site.chains("phone") if each[-1] == OPEN] == [hashed(PHONE), hashed(THIRD_PHONE)]
    assert_no_clear_value(site, *(each.stdout + each.stderr for each in done))


@pytest.mark.parametrize(("key", "choice"), [('"phone"', [PHONE]), ('"id"', ["--where", f"phone={PHONE}"])])
def test_erase_finds_masked_rows_and_masked_dead_letters(site, key, choice):
    use(site, key)
    messages = [
        debezium("c", 1, person()),
        debezium("c", 2, person(THIRD_PHONE, key=2)),
        debezium("u", 3, person(age="old"), person()),
        debezium("u", 4, person(THIRD_PHONE, "old", key=2), person(THIRD_PHONE, key=2)),
    ]
    site.load(messages, code=3)
    kept = [letter for letter in site.rejected() if hashed(THIRD_PHONE) in letter["message"]]
    done = site.call("erase", "t", *choice)
    site.load(messages, code=3)
    assert site.ids() == [2]
    assert_same(site.rejected(), kept)
    assert remains.holders([hashed(PHONE)], site.folder / "var") == []
    assert_no_clear_value(site, done.stdout + done.stderr)
