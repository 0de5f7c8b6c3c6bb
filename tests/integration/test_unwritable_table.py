"""One table's files can't be written. The other tables go on, and that one catches up once it can."""

import json
from contextlib import contextmanager
from urllib.parse import unquote

import pytest

import iceberg
from databases_config import configure, untyped, versions
from faulty_proxy import Reply, no_faults
from faulty_site import FaultySite
from harness import as_lines, row, until
from problem_list import messages

FOLDERS = ["_store/zipper", "zipper", "_iceberg/zipper/metadata"]
NO_RETENTION = "flush = { interval_s = 1; retain_s = 0; };"
DENIED = Reply(403, b"<Error><Code>AccessDenied</Code></Error>")


def changes(second, tables="abc"):
    """A new version of key 1 in each table."""
    return [untyped("update" if second > 1 else "insert", second, row(f"v{second}"), table) for table in tables]


def history(last):
    return [(1, f"v{second}") for second in range(1, last + 1)]


def watermarks(site):
    return {t["name"]: t["watermark"]["time"] for t in json.loads(site.call("status", "--json").stdout)["tables"]}


def assert_shows(site, table, last):
    assert versions(site, "v", table=table) == history(last)
    iceberg.assert_follows(site, table=table)


def assert_all_is_well(site, last):
    for table in ("shop_a", "shop_b", "shop_c"):
        assert_shows(site, table, last)
        stored = [path for path in (site.out / table / "_store").rglob("*") if path.is_file()]
        assert len(stored) == len(site.files(table=table))
    assert messages(site, "flush_failing") == []
    assert len(set(watermarks(site).values())) == 1
    site.call("verify")


@contextmanager
def file_in_place_of(site, folder):
    path, aside = site.out / folder, site.folder / folder.replace("/", "-")
    path.rename(aside)
    path.touch()
    yield
    path.unlink()
    aside.rename(path)


@pytest.fixture
def faulty(tmp_path):
    made = FaultySite(tmp_path)
    yield made
    made.stop_all()


@pytest.mark.parametrize("folder", [*FOLDERS, ""])
def test_the_others_are_published_by_each_command(site, folder):
    configure(site, top=NO_RETENTION)
    site.load(changes(1))
    with file_in_place_of(site, f"shop_b/{folder}".rstrip("/")):
        for second in (2, 3, 4):
            said = site.load(changes(second), code=1).stderr
            assert 'table "shop_b" is not updated' in said and "everything else is published" in said
            assert_shows(site, "shop_a", second)
            assert_shows(site, "shop_c", second)
        assert 'table "shop_b" is not updated' in site.call("flush", code=1).stderr
        [(table, cause)] = messages(site, "flush_failing")
        assert table == "shop_b" and str(site.out / "shop_b") in cause
        reached = watermarks(site)
        assert reached["shop_b"] < reached["shop_a"] == reached["shop_c"]
    site.call("flush")
    assert_all_is_well(site, 4)


@pytest.mark.preload
@pytest.mark.parametrize("folder", FOLDERS)
def test_the_service_keeps_what_the_table_shows_readable_and_catches_up_by_itself(faulty, folder):
    site = faulty
    configure(site, top=NO_RETENTION)
    service = site.serve()
    site.load(changes(1))
    site.fill(f"out/shop_b/{folder}")
    for second in (2, 3, 4):
        assert "No space left on device" in site.load(changes(second), code=1).stderr
        assert_shows(site, "shop_a", second)
        assert versions(site, "v", table="shop_b") == history(1)
        shown = iceberg.Table(iceberg.root(site, table="shop_b")).rows()
        assert sorted((r["id"], r["v"]) for r in shown) == history(2 if folder == "zipper" else 1)
    assert site.metric("zipperd_problems", code="flush_failing", table="shop_b") == [1]
    assert site.get("/readyz") and watermarks(site)["shop_b"] < watermarks(site)["shop_a"]

    site.make_space()
    until(lambda: messages(site, "flush_failing") == [], "the problem to end")
    site.stop(service)
    assert_all_is_well(site, 4)


def test_several_tables_fail_and_one_of_them_is_new(site):
    configure(site, top=NO_RETENTION)
    site.load(changes(1, "ab"))
    (site.out / "shop_c").touch()
    with file_in_place_of(site, "shop_b/_store"):
        assert "lists 1 more table" in site.load(changes(1, "c") + changes(2), code=1).stderr
        assert [table for table, _ in messages(site, "flush_failing")] == ["shop_b", "shop_c"]
        assert_shows(site, "shop_a", 2)
    (site.out / "shop_c").unlink()
    site.call("flush")
    assert_all_is_well(site, 2)


@pytest.mark.preload
def test_an_fsync_that_fails_holds_back_only_its_table(faulty):
    configure(faulty, top=NO_RETENTION)
    faulty.load(changes(1))
    faulty.next_fault, faulty.faults_among = (1, "EIO"), "sync */shop_b/_iceberg/*.avro"
    failed = faulty.attempt("load", faulty.file(as_lines(changes(2)), ".jsonl"))
    assert failed.returncode == 1 and 'table "shop_b" is not updated' in failed.stderr
    assert_shows(faulty, "shop_a", 2)
    faulty.call("flush")
    assert_all_is_well(faulty, 2)


def test_a_flush_in_which_every_table_fails_has_failed_as_a_whole(site):
    configure(site)
    site.serve()
    site.load(changes(1, "ab"))
    with file_in_place_of(site, "shop_a/_store"), file_in_place_of(site, "shop_b/_store"):
        assert "the flush failed" in site.load(changes(2, "ab"), code=1).stderr
        assert [table for table, _ in messages(site, "flush_failing")] == [None]


def test_a_failure_of_the_whole_storage_is_not_tried_for_each_table(lake):
    tables = [f"t{number}" for number in range(40)]
    configure(lake, top="flush = { interval_s = 3600; folders = false; };")
    lake.use_s3()
    lake.serve()
    lake.call("flush")
    lake.proxy.plan = lambda request: DENIED if request.method == "PUT" else None
    assert "the flush failed" in lake.load(changes(1, tables), code=1).stderr
    assert len(lake.proxy.faults()) < len(tables) / 2
    assert [table for table, _ in messages(lake, "flush_failing")] == [None]


def deny_writes_below(prefix):
    """As a bucket policy does. A batch of removals is refused whole if it has such a key."""

    def plan(request):
        named = unquote(request.target) + request.body.decode(errors="replace") * (request.method == "POST")
        return DENIED if request.method not in ("GET", "HEAD") and f"out/{prefix}/" in named else None

    return plan


@pytest.mark.parametrize("folder", FOLDERS)
def test_a_bucket_policy_that_denies_one_table(lake, folder):
    configure(lake, top="flush = { interval_s = 3600; folders = true; retain_s = 0; };")
    lake.use_s3()
    lake.serve()
    lake.load(changes(1))
    lake.proxy.plan = deny_writes_below(f"shop_b/{folder}")
    for second in (2, 3):
        assert "AccessDenied" in lake.load(changes(second), code=1).stderr
        assert versions(lake, "v", table="shop_a") == history(second)
        assert [table for table, _ in messages(lake, "flush_failing")] == ["shop_b"]
    lake.proxy.plan = no_faults
    lake.call("flush")
    for lake.name in ("shop_a", "shop_b"):
        assert versions(lake, "v", table=lake.name) == history(3)
        lake.assert_tidy()
