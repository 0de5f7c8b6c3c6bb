"""The output and the backups on a real HDFS, with two name nodes and an HttpFS gateway."""

import json
import os
import random
import shutil
import subprocess
import threading
from pathlib import Path

import pytest

from faulty_proxy import Fault, Reply, at_random, first, no_faults
from harness import BINARY, DAY, SEED, Topic, as_lines, debezium, insert, row, table_text, until
from hdfs_cluster import hdfs_cluster
from hdfs_site import AS_ETL, HdfsSite, proxies
from nodes import Cluster
from remains import holders, long_forms


@pytest.fixture(scope="module")
def hdfs():
    with hdfs_cluster(ha=True, gateway=True) as cluster:
        yield cluster


@pytest.fixture
def site(hdfs, tmp_path):
    made = HdfsSite(tmp_path, hdfs)
    made.configure()
    yield made
    made.stop_all()


@pytest.fixture
def between(site, hdfs):
    """The proxies that the site's requests to the name node and to the data node go through."""
    with proxies(hdfs.web[0]) as both:
        site.configure(web=[both[0].url])
        yield both


def inserts(keys):
    return [insert(key) for key in keys]


def is_commit(request):
    return "op=RENAME" in request.target and "/_manifests/" in request.target


def problem_codes(site):
    return {problem["code"] for problem in json.loads(site.call("status", "--json").stdout)["problems"]}


@pytest.mark.parametrize("server", ["name node", "gateway"])
def test_the_driver_keeps_the_contract_of_every_storage(hdfs, server):
    web = hdfs.gateway if server == "gateway" else hdfs.web[0]
    environment = os.environ | {"ZIPPERD_TEST_STORAGE": f"{hdfs.uri}/contract", "ZIPPERD_TEST_HDFS_WEB": web}
    done = subprocess.run([Path(BINARY).with_name("test_storage")], env=environment, capture_output=True, text=True)
    assert done.returncode == 0 and "(remote)" in done.stdout, done.stdout + done.stderr


@pytest.mark.parametrize("server", ["name nodes", "gateway"])
def test_every_command_works(site, hdfs, server):
    web = [hdfs.gateway] if server == "gateway" else hdfs.web[::-1]
    site.configure(web=web, table="")
    # Seven days take more than one batch of a listing.
    site.load([*(debezium("c", key * DAY, row("a", key)) for key in range(7)), "not JSON"], code=3)
    site.load([debezium("u", 8 * DAY, row("b", 0))])
    site.call("snapshot", "t", "2024-10-05")

    site.download()
    assert site.ids() == [0, *range(7)]
    assert sorted(r["id"] for r in site.rows("snapshot") if r["pt"] == "2024-10-05") == [0, 1]
    assert len(site.rejected()) == 1
    assert site.temporary_files() == []
    listed = site.call("files", "t").stdout.splitlines()
    prefix = f"{hdfs.uri}{site.root}/out/"
    assert len(listed) == 7 and all((site.out / url.removeprefix(prefix)).is_file() for url in listed)
    assert f"{prefix}t/zipper" in site.call("ddl", "t", "--dialect", "trino").stdout
    assert problem_codes(site) == {"dead_letters"}
    site.call("rejected", "discard")
    assert site.download().rejected() == []

    site.call("verify")
    history = site.call("history", "t", 0, "--json").stdout
    shutil.rmtree(site.folder / "var/state")
    site.call("restore", "--list")
    site.call("restore")
    assert site.call("history", "t", 0, "--json").stdout == history
    site.load([debezium("c", 9 * DAY, row("a", 9))])
    assert site.download().ids() == [0, *range(7), 9]


def test_a_file_larger_than_the_buffer_arrives_whole_at_its_second_try(site, between):
    dice = random.Random(SEED)
    values = {key: dice.randbytes(100_000).hex() for key in range(100)}
    between[1].plan = first(1, Fault.LOSE_REPLY, lambda request: len(request.body) > 9 << 20)
    site.load(debezium("c", key, row(value, key)) for key, value in values.items())
    assert between[1].faults() == [Fault.LOSE_REPLY]
    assert {r["id"]: r["v"] for r in site.download().rows()} == values
    assert site.temporary_files() == []


def test_a_data_node_that_freezes_does_not_use_up_the_time_for_another_try(site, between):
    between[1].plan = first(1, Fault.HANG, lambda request: request.method == "PUT" and "/_store/" in request.target)
    assert "warning" not in site.load(inserts([1])).stderr
    assert between[1].faults() == [Fault.HANG]
    assert site.download().ids() == [1]


def test_verify_repairs_a_file_that_was_deleted(site, hdfs):
    site.load(inserts(range(3)))
    [stored] = site.call("files", "t").stdout.splitlines()
    hdfs.command("delete", stored)
    assert stored in site.call("verify", code=1).stdout
    site.call("verify", "--repair")
    site.call("verify")
    assert site.download().ids() == [0, 1, 2]


def test_random_faults_change_no_row(site, between):
    for proxy in between:
        proxy.plan = at_random(SEED, 0.2)
    for batch in range(3):
        site.load(inserts(range(5 * batch, 5 * batch + 5)))
    site.call("verify")
    assert all(proxy.faults() for proxy in between)
    assert site.download().ids() == list(range(15))


@pytest.mark.parametrize("fault", [Fault.LOSE_REPLY, Fault.REPEAT])
def test_a_commit_that_meets_its_own_rename_has_won(site, between, fault):
    between[0].plan = first(1, fault, is_commit)
    assert "warning" not in site.load(inserts(range(3))).stderr
    assert between[0].faults() == [fault]
    assert site.download().ids() == [0, 1, 2]
    site.call("verify")


def test_an_upload_that_meets_its_own_duplicate_is_complete(site, between):
    between[1].plan = lambda request: Fault.REPEAT if request.method == "PUT" else None
    site.load(inserts(range(3)))
    assert site.download().ids() == [0, 1, 2]
    assert site.temporary_files() == []


def test_a_commit_loses_to_another_writers(site, hdfs, between):
    site.load(inserts([1]))
    theirs = site.file("the other writer's manifest", ".json")
    taken = []

    def get_there_first(request):
        if is_commit(request) and not taken:
            taken.append(request.target.split("destination=")[1].split("&")[0].rsplit("/", 1)[1])
            hdfs.command("upload", theirs.as_uri(), f"{site.root}/out/_manifests/0/{taken[0]}")

    between[0].plan = get_there_first
    site.load(inserts([2]), code=1)
    assert (site.download().out / "_manifests/0" / taken[0]).read_text() == theirs.read_text()
    assert site.ids() == [1]


def test_requests_that_arrive_late_harm_nothing(site, between):
    between[0].plan = first(1, Fault.HOLD, is_commit)
    between[1].plan = first(2, Fault.HOLD, lambda request: "/_store/" in request.target and request.method == "PUT")
    site.load(inserts([1]))
    site.load(inserts([2]))
    assert [len(proxy.deliver()) for proxy in between] == [1, 2]
    assert site.download().ids() == [1, 2]
    site.call("verify")


@pytest.mark.parametrize("place", ["/_store/", "/_manifests/", "/_iceberg/", "/t/zipper/", "/backups/"])
def test_a_kill_before_a_rename_loses_nothing_and_leaves_nothing(site, between, place):
    site.load(inserts([1]))
    reached = threading.Event()

    def hang_at_the_rename(request):
        if "op=RENAME" in request.target and place in request.target:
            reached.set()
            return Fault.HANG
        return None

    between[0].plan = hang_at_the_rename
    load = site.spawn("load", site.file(as_lines(inserts([2])), ".jsonl"))
    assert reached.wait(60)
    load.kill()
    load.wait()
    between[0].plan = no_faults
    site.load(inserts([2, 3]))
    assert site.download().ids() == [1, 2, 3]
    assert site.temporary_files() == []
    site.call("verify")


@pytest.mark.parametrize("failure", [Fault.DROP, Reply(404, b"<html>Not Found</html>")], ids=["dead", "404"])
def test_a_file_that_is_out_of_reach_is_not_lost(site, between, failure):
    site.load(inserts([1]))
    before = site.call("files", "t").stdout
    name_node, data_node = between
    data_node.plan = first(3, failure, lambda request: "op=OPEN" in request.target and "/_store/" in request.target)
    name_node.records.clear()
    if failure is Fault.DROP:
        site.call("verify", "--repair")
        assert any("excludedatanodes=127.0.0.1" in record.target for record in name_node.records)
    else:
        assert "HTTP status 404" in site.call("verify", "--repair", code=1).stderr
    assert data_node.faults()
    assert site.call("files", "t").stdout == before


def test_refusals_say_what_to_do(site, hdfs):
    site.load(inserts([1]))
    top = site.root.rsplit("/", 1)[0]
    hdfs.command("dfsadmin", "-setSpaceQuota", "1", top)
    assert "-setSpaceQuota" in site.load(inserts([2]), code=1).stderr
    hdfs.command("dfsadmin", "-clrSpaceQuota", top)

    hdfs.command("dfs", "-chmod", "700", top)
    site.configure(hdfs='user = "stranger";')
    assert "Permission denied: user=stranger" in site.load(inserts([2]), code=1).stderr
    site.configure()
    site.load(inserts([2]))
    assert site.download().ids() == [1, 2]


def test_a_flush_waits_for_the_end_of_safe_mode(site, hdfs, between):
    site.load(inserts([1]))
    hdfs.command("dfsadmin", "-safemode", "enter")
    writes = iter(range(3))

    def leave_at_the_fourth_write(request):
        if request.method != "GET" and next(writes, None) is None:
            between[0].plan = no_faults
            hdfs.command("dfsadmin", "-safemode", "leave")

    between[0].plan = leave_at_the_fourth_write
    site.load(inserts([2]))
    assert site.download().ids() == [1, 2]


def test_the_service_follows_a_failover_in_the_middle_of_a_flush(site, hdfs):
    topic = Topic()
    with proxies(hdfs.web[0]) as (name_node, _):
        site.configure(topic, web=[name_node.url, hdfs.web[1]], table="complete_after_s = 0;")
        site.call("check")
        service = site.serve()

        def flush(keys):
            topic.insert(keys)
            site.wait_for_changes(keys.stop)
            site.call("flush")
            assert site.download().ids() == list(range(keys.stop))

        def fail_over_at_the_commit(request):
            if is_commit(request):
                name_node.plan = no_faults
                hdfs.command("make-standby", 0)
                hdfs.command("make-active", 1)

        flush(range(5))
        name_node.plan = fail_over_at_the_commit
        flush(range(5, 10))
        assert name_node.plan is no_faults

        # This time the active name node refuses connections.
        hdfs.command("stop-name-node", 1)
        hdfs.command("make-active", 0)
        flush(range(10, 15))
        assert not problem_codes(site) & {"flush_failing", "backup_failing"}
        site.call("wait", "t", "2024-10-03", "--timeout", 60)
        site.stop(service)
        topic.insert([15])
        site.call("backfill")
        assert site.download().ids() == list(range(16))
        site.call("verify")


def test_erase_leaves_nothing_in_the_output(site):
    gone = 1_000_000_007
    site.load([debezium("c", 1, row("hidden", gone)), insert(1)])
    site.call("snapshot", "t", "2024-10-04")
    assert holders(["hidden"], site.download().out)
    site.call("erase", "t", gone)
    assert holders(["hidden", *long_forms(gone)], site.download().out, site.folder / "var") == []
    assert site.ids() == [1] and len(site.call("restore", "--list").stdout.splitlines()) == 1
    site.call("verify")


def test_a_cluster_fails_over_through_hdfs(site, hdfs):
    class HdfsCluster(Cluster):
        def places(self, backup_s):
            root = f"{hdfs.uri}{site.root}"
            return (
                f'output_dir = "{root}/out"; backup = {{ dir = "{root}/backups"; interval_s = {backup_s}; }};\n'
                f"hdfs = {{ web = {json.dumps(hdfs.web)}; {AS_ETL} }};\n"
            )

    topic, cluster = Topic(), HdfsCluster(site, size=2)
    site.tables(table_text(topic), flush="interval_s = 3600;")
    cluster.configure(shards=2, backup_s=3600)
    first, second = cluster.nodes
    try:
        cluster.start(first)
        first.load(inserts(range(8)))
        cluster.start(second)
        second.load(inserts(range(8, 16)))
        first.kill()
        topic.insert(range(16, 24))
        until(lambda: cluster.status(second)["lag"] == 0, "the other node to take over", within_s=90, every_s=1)
        second.call("flush")
        second.call("verify")
        assert site.download().ids() == list(range(24))
    finally:
        cluster.stop_all()
