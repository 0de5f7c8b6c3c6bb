"""With many tables, a commit writes only what concerns the tables that it changes."""

import json
import shutil
from concurrent.futures import ThreadPoolExecutor
from itertools import count

import pytest

import iceberg
from harness import T0, debezium, row, table_text, until
from published import assert_no_segment_is_left_over, contents, newest_manifest, segment_paths

TABLES = 40


def configure(site, flush="retain_s = 0;", top="", topics=()):
    tables = (table_text(*topics, name=f"t{n}", settings=f'source = "shop.t{n}";') for n in range(TABLES))
    site.tables(*tables, flush=f"interval_s = 3600; {flush}", top=top)


def change(table, second):
    return debezium("u", second, row(f"v{second}"), table=f"t{table}")


def values(site, table):
    return sorted(r["v"] for r in site.rows(table=f"t{table}"))


def fill(site):
    site.load(change(table, 1) for table in range(TABLES))


def segments(site):
    return segment_paths(max(site.out.glob("_manifests/0/*.json")))


def test_one_change_writes_one_segment_and_an_idle_flush_nothing(site):
    configure(site)
    fill(site)
    before, first = contents(site.out), segments(site)
    site.serve()
    site.call("flush")
    assert contents(site.out) == before
    site.load([change(7, 2)])
    written = [path for path, content in contents(site.out).items() if before.get(path) != content]
    assert {path.relative_to(site.out).parts[0] for path in written} == {"t7", "_manifests"}
    assert len(first) > 1 and len(set(segments(site)) - set(first)) == 1
    assert (values(site, 7), values(site, 8)) == (["v1", "v2"], ["v1"])
    assert newest_manifest(site)["format"] == 3
    assert_no_segment_is_left_over(site)
    site.call("verify")


def test_the_snapshots_of_a_table_expire_while_only_others_change(site):
    configure(site, flush="retain_s = 1;")
    fill(site)
    site.serve()
    site.load([change(7, 2)])

    def has_expired():
        site.load([change(8, next(seconds))])
        return len(list(site.out.glob("t7/_iceberg/zipper/metadata/list-*"))) == 1

    seconds = count(2)
    until(has_expired, "the first snapshot to expire")
    assert len(iceberg.assert_follows(site, table="t7").snapshots) == 1
    assert len(list(site.out.glob("t7/_store/**/*.avro"))) == 1


def test_watermarks_and_offsets_survive_a_restore(site, topic):
    configure(site, top='backup = { dir = "var/backup"; };', topics=[topic])
    topic.send((0, change(table, 1)) for table in range(TABLES))
    site.call("backfill")
    shutil.copytree(site.folder / "var/backup", site.folder / "older")
    topic.send([(0, change(7, 2))])
    service = site.serve()
    until(lambda: site.call("flush") and values(site, 7) == ["v1", "v2"], "the change to be published")
    site.stop(service)
    assert newest_manifest(site)["watermarks_ms"] == [[TABLES, (T0 + 2) * 1000]]

    shutil.rmtree(site.folder / "var/state")
    shutil.rmtree(site.folder / "var/backup")
    (site.folder / "older").rename(site.folder / "var/backup")
    site.call("restore")
    assert f"read {TABLES} more messages" in site.call("flush", code=1).stderr
    site.serve()
    topic.send([(0, change(7, 3))])
    site.wait_for_changes(2)
    site.call("flush")
    assert values(site, 7) == ["v1", "v2", "v3"]
    assert_no_segment_is_left_over(site)


@pytest.mark.parametrize("harm", ["missing", "damaged"])
def test_a_running_service_finds_and_repairs_a_lost_segment(site, harm):
    configure(site)
    fill(site)
    service, lost = site.serve(), segments(site)[0]
    lost.unlink() if harm == "missing" else lost.write_text(lost.read_text().replace('"rows":1', '"rows":2'))
    assert site.call("verify", code=1).stdout == f"{harm} {lost}\n"
    site.call("verify", "--repair")
    site.stop(service)
    site.call("verify")
    assert_no_segment_is_left_over(site)


def test_a_lost_segment_is_named_and_the_state_gives_the_output_again(site):
    configure(site)
    fill(site)
    lost = segments(site)[0]
    lost.unlink()
    assert str(lost) in site.call("flush", code=1).stderr
    shutil.rmtree(site.out)
    site.call("verify", "--repair")
    assert values(site, 0) == ["v1"]


def test_a_reader_keeps_up_with_expiry(site):
    configure(site)
    fill(site)
    site.serve()
    with ThreadPoolExecutor(1) as pool:
        writer = pool.submit(lambda: [site.load([change(second % TABLES, second)]) for second in range(2, 40)])
        while not writer.done():
            assert len(site.call("files", "t39").stdout.splitlines()) == 1
        writer.result()


def test_a_cluster_and_back(site):
    configure(site)
    fill(site)
    configure(site, top='cluster = { shards = 2; }; backup = { dir = "var/backup"; };')
    site.call("reshard")
    assert not list(site.out.glob("_manifests/0/segments/*"))
    site.load([change(7, 2)])
    assert list(site.out.glob("_cluster/*/shards/1/segments/*"))
    assert values(site, 7) == ["v1", "v2"]
    site.call("verify")
    configure(site, top='backup = { dir = "var/backup"; };')
    site.call("reshard")
    site.load([change(7, 3)])
    assert (values(site, 7), values(site, 39)) == (["v1", "v2", "v3"], ["v1"])
    assert_no_segment_is_left_over(site)


def test_a_flush_of_one_key_to_s3_makes_few_requests(lake):
    configure(lake)
    lake.use_s3()
    lake.serve()
    fill(lake)
    lake.load([change(7, 2)])
    requests = lake.requests_of("load", lake.file(json.dumps(change(8, 3)), ".jsonl"))
    assert len(requests) <= 12, "\n".join(f"{r.method} {r.target}" for r in requests)
    assert lake.requests_of("flush") == []
    lake.mirror("_manifests")
    assert_no_segment_is_left_over(lake)
    assert values(lake, 8) == ["v1", "v3"]
