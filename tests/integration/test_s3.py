"""The commands with the output and the backups on S3. tests/e2e/test_minio.py has a real store."""

import json
import os
import re
import shutil
import subprocess
from itertools import count
from pathlib import Path
from random import Random

import pytest

from data_files import file_rows, without_deleted
from faulty_proxy import Fault, Reply, first
from harness import BINARY, DAY, OPEN, Site, as_lines, assert_same, debezium, insert, row, table_text, until
from published import committed_files, committed_rows
from s3_site import S3Site, is_put

MANIFEST, DATA_FILE, COPY, HINT = r"/_manifests/0/\d+\.json", "/_store/", "/t/zipper/", "version-hint"


def configure(lake, flush="retain_s = 0;", settings="", backups=False):
    lake.table(
        settings, top=f'flush = {{ interval_s = 3600; {flush} }}; http = {{ listen = "127.0.0.1:{lake.port}"; }};'
    )
    lake.use_s3(backups)


def update(second):
    return debezium("u", second, row(f"v{second}"))


def values(rows):
    return sorted(r["v"] for r in rows)


def s3_error(status, code, **headers):
    return Reply(status, f"<Error><Code>{code}</Code></Error>".encode(), headers)


def test_the_driver_keeps_the_contract_of_every_storage(lake):
    environment = os.environ | {"ZIPPERD_TEST_STORAGE": lake.url, "AWS_ENDPOINT_URL": lake.store.url}
    done = subprocess.run([Path(BINARY).with_name("test_storage")], env=environment, capture_output=True, text=True)
    assert done.returncode == 0 and "(remote)" in done.stdout, done.stdout + done.stderr


def test_every_command_works(lake):
    configure(lake, backups=True)
    assert f"Output  {lake.url} can be written" in lake.call("check").stdout
    assert lake.store.sizes(lake.bucket) == {}
    lake.load([insert(1), update(5), debezium("c", 2 * DAY, row("b", 2)), "not an event"], code=3)
    chains = [(1, "a", 1, 5), (1, "v5", 5, OPEN), (2, "b", 2 * DAY, OPEN)]
    assert lake.chains() == chains
    assert [letter["message"] for letter in lake.rejected()] == ["not an event"]
    lake.call("wait", "t", "2024-10-04", "--timeout", 0)
    lake.call("snapshot", "t", "2024-10-04")
    assert values(lake.rows("snapshot")) == ["v5"]
    assert f"{lake.url}/t/zipper" in lake.call("ddl", "t", "--dialect", "spark").stdout
    assert json.loads(lake.call("status", "--json").stdout)["tables"][0]["name"] == "t"
    lake.assert_tidy()

    shutil.rmtree(lake.folder / "var/state")
    assert len(lake.call("restore", "--list").stdout.splitlines()) >= 1
    lake.call("restore")
    lake.call("flush")
    assert lake.chains() == chains
    lake.assert_tidy()
    assert not list(lake.folder.glob("**/s3:*"))


def test_a_service_follows_a_topic_and_backfills(lake, topic):
    lake.tables(table_text(topic))
    lake.use_s3()
    topic.insert(range(1, 9))
    service = lake.serve()
    lake.wait_for_ids(range(1, 9))
    lake.call("backfill", "--rebuild")
    lake.stop(service)
    assert lake.ids() == list(range(1, 9))


def test_verify_finds_lost_and_damaged_objects_and_repairs_them(lake):
    configure(lake)
    lake.load([insert(1), debezium("c", DAY, row("b", 2))])
    lost, other = lake.keys("t/_store/")
    lake.store.delete(lake.bucket, f"{lake.prefix}/{lost}")
    copy = other.replace("_store/", "")
    lake.store.put(lake.bucket, f"{lake.prefix}/{copy}", b"damaged")
    found = lake.call("verify", code=1).stdout
    assert f"missing {lake.url}/{lost}" in found and f"damaged {lake.url}/{copy}" in found
    lake.call("verify", "--repair")
    assert values(lake.rows()) == ["a", "b"]
    lake.assert_tidy()


@pytest.mark.parametrize("hidden", [DATA_FILE, r"\.metadata\.json", "/metadata/manifest-", HINT])
def test_an_object_out_of_reach_is_not_taken_for_a_lost_one(lake, hidden):
    reply = Reply(404, b"a proxy has no such page")
    configure(lake)
    lake.load([insert(1)])
    before = lake.keys()
    lake.proxy.plan = lambda request: reply if request.method == "GET" and re.search(hidden, request.target) else None
    done = lake.call("verify", "--repair", code=1)
    assert f"answered {reply.status}" in done.stderr and done.stdout == ""
    assert lake.keys() == before


@pytest.mark.parametrize("storage", ["local", "s3"])
def test_folders_can_be_turned_off_and_on(lake, site, storage):
    def configure_folders(wanted):
        site.table(top=f"flush = {{ folders = {wanted}; }};")
        if storage == "s3":
            lake.use_s3()

    site = lake if storage == "s3" else site
    configure_folders("true")
    site.load([insert(1), debezium("c", 2 * DAY, row("b", 2))])
    stored = site.call("files", "t").stdout
    configure_folders("false")
    site.call("flush")
    assert site.files() == set() and not (site.out / "t/zipper").exists()
    assert site.call("files", "t").stdout == stored
    site.load([update(5)])
    assert site.files() == set()
    site.call("verify")
    site.call("wait", "t", "2024-10-04", "--timeout", 0)
    configure_folders("true")
    site.call("flush")
    assert values(site.rows()) == ["a", "b", "v5"]


def test_without_folders_wait_watches_iceberg(lake):
    configure(lake, "folders = false;")
    lake.load([insert(1)])
    lake.proxy.plan = lambda request: s3_error(403, "AccessDenied") if is_put(request, HINT) else None
    lake.load([debezium("c", 2 * DAY, row("b", 2))], code=1)
    assert "does not show the last commit" in lake.call("wait", "t", "2024-10-04", "--timeout", 0, code=1).stderr
    lake.proxy.plan = lambda _: None
    lake.call("flush")
    lake.call("wait", "t", "2024-10-04", "--timeout", 0)


def test_a_flush_of_one_key_makes_few_requests_and_an_idle_one_none(lake):
    configure(lake)
    lake.serve()
    for second in range(1, 5):
        lake.load([update(second)])
    requests = lake.requests_of("load", lake.file(as_lines([update(5)]), ".jsonl"))
    assert len(requests) <= 12, "\n".join(f"{r.method} {r.target}" for r in requests)
    assert lake.requests_of("flush") == []
    lake.assert_tidy()


def test_trimming_an_older_iceberg_version_takes_one_request(lake):
    configure(lake, flush="")
    lake.serve()
    for second in range(1, 70):
        lake.load([update(second)])
    requests = lake.requests_of("load", lake.file(as_lines([update(70)]), ".jsonl"))
    assert [each.method for each in requests if each.target.endswith(".metadata.json")] == ["PUT", "PUT"]


def downloads(lake, *messages):
    requests = lake.requests_of("load", lake.file(as_lines(messages), ".jsonl"))
    return [each.target for each in requests if each.method == "GET" and re.search(r"/_store/.*\.\w+$", each.target)]


def stored_rows(lake, output):
    lake.mirror("_manifests")
    lake.mirror("t/_store")
    files, deletes = {}, []
    for path, entry in committed_files(lake, output).items():
        rows = file_rows((lake.out / "t/_store" / output / path).read_bytes())
        if "deletes_from" in entry:
            deletes += rows
        else:
            files[f"{lake.url}/t/_store/{output}/{path}"] = rows
    return without_deleted(files, deletes)


@pytest.mark.parametrize("flush", ["", 'format = "parquet"; mode = "merge-on-read";'])
def test_a_flush_takes_old_rows_from_the_state_and_downloads_only_without_its_cache(lake, tmp_path_factory, flush):
    settings, dice, seconds = 'outputs = ["zipper", "latest", "changes"]; truncates = "close";', Random(1), count(10)

    def changes(keys, day=0):
        return [debezium("u", day * DAY + next(seconds), row(dice.randbytes(300).hex(), key)) for key in keys]

    loads = [[debezium("t", 1, None), *changes(range(100)), *changes(range(100, 200), day=1)]]
    loads += [changes(keys, day=2) for keys in ([3, 3, 150], [3, 150, 151], range(0, 200, 3), [3, 4, 152])]
    configure(lake, f"retain_s = 0; {flush}", settings)
    assert [path for messages in loads[:-1] for path in downloads(lake, *messages)] == []
    shutil.rmtree(lake.folder / "var/state/cache")
    assert downloads(lake, *loads[-1])

    local = Site(tmp_path_factory.mktemp("local"))
    local.table(settings)
    local.load(message for messages in loads for message in messages)
    for output in "zipper", "latest", "changes":
        assert_same(stored_rows(lake, output), committed_rows(local, output))


def test_files_points_to_iceberg_for_a_merge_on_read_table(lake):
    configure(lake, 'mode = "merge-on-read";')
    lake.load([insert(1), debezium("c", 2 * DAY, row("b", 2))])
    lake.load([update(5)])
    assert f"Iceberg table in {lake.url}/t/_iceberg/zipper" in lake.call("files", "t", code=1).stderr
    assert lake.keys("t/zipper/") == []
    lake.call("wait", "t", "2024-10-04", "--timeout", 0)


@pytest.mark.parametrize("command", ["check", "run"])
@pytest.mark.parametrize(
    ("header", "answer"),
    [
        ("if-none-match", None),
        ("if-none-match", s3_error(501, "NotImplemented")),
        ("if-match", None),
        ("if-match", s3_error(501, "NotImplemented")),
        ("if-match", s3_error(412, "PreconditionFailed")),
    ],
    ids=lambda value: value.status if isinstance(value, Reply) else value or "ignored",
)
def test_a_store_without_conditional_writes_is_named(lake, command, header, answer):
    def old_store(request):
        return answer if request.headers.pop(header, None) else None

    configure(lake)
    lake.proxy.plan = old_store
    message = lake.call(command, code=1).stderr
    assert "lacks conditional writes" in message and f"s3://{lake.bucket}" in message
    assert lake.keys() == []


def test_a_missing_bucket_and_a_wrong_region_say_what_to_do(lake):
    lake.bucket = "no-such-bucket"
    configure(lake)
    assert "NoSuchBucket; create the bucket" in lake.call("files", "t", code=1).stderr
    lake.proxy.plan = lambda _: s3_error(301, "PermanentRedirect", **{"x-amz-bucket-region": "eu-west-1"})
    assert "the bucket is in eu-west-1, so set s3.region" in lake.call("files", "t", code=1).stderr


@pytest.mark.parametrize(
    ("pattern", "fault"),
    [
        (MANIFEST, Fault.LOSE_REPLY),
        (MANIFEST, Fault.REPEAT),
        (MANIFEST, s3_error(409, "ConditionalRequestConflict")),
        (HINT, Fault.LOSE_REPLY),
        (r"\.metadata\.json", Fault.REPEAT),
        (COPY, s3_error(200, "InternalError")),
        (COPY, Reply(200, b"  \n")),
        (DATA_FILE, s3_error(400, "BadDigest")),
    ],
    ids=lambda value: value if isinstance(value, str) else getattr(value, "name", None) or value.status,
)
def test_a_write_is_repeated_until_its_outcome_is_known(lake, pattern, fault):
    configure(lake)
    lake.proxy.plan = first(2, fault, lambda request: is_put(request, pattern))
    assert "warning" not in lake.load([insert(1)]).stderr
    assert lake.proxy.faults() and values(lake.rows()) == ["a"]
    assert lake.keys("_manifests/") == ["_manifests/0/0000000001.json"]
    lake.assert_tidy()


def test_listings_are_read_to_their_last_page(lake):
    def one_key_a_page(request):
        if "list-type" in request.target and "max-keys" not in request.target:
            request.target += "&max-keys=1"

    configure(lake, "retain_s = 900;")
    lake.proxy.plan = one_key_a_page
    for second in (1, 2, DAY):
        lake.load([update(second)])
    assert any("continuation-token" in record.target for record in lake.proxy.records)
    assert values(lake.rows()) == ["v1", "v2", f"v{DAY}"]


@pytest.mark.parametrize("pattern", [HINT, COPY, MANIFEST, "/_rejected/"])
def test_a_put_that_arrives_after_later_commits_leaves_nothing_stale(lake, pattern):
    configure(lake, "retain_s = 0;" if pattern == MANIFEST else "")
    service = lake.serve()
    lake.call("flush")
    lake.proxy.plan = first(2, Fault.HOLD, lambda request: is_put(request, pattern))
    lake.load([update(1), "first"], code=3)
    lake.load([update(2), "second"], code=3)
    lake.load([update(3)])
    assert lake.proxy.deliver()
    lake.call("flush")
    assert values(lake.rows()) == values(lake.iceberg_rows()) == ["v1", "v2", "v3"]
    assert [letter["message"] for letter in lake.rejected()] == ["first", "second"]
    lake.stop(service)
    assert "warning" not in lake.call("flush").stderr
    lake.call("verify")


def test_a_late_put_does_not_bring_back_discarded_dead_letters(lake):
    configure(lake)
    lake.serve()
    lake.proxy.plan = first(1, Fault.HOLD, lambda request: is_put(request, "/_rejected/"))
    lake.load(["not an event"], code=3)
    lake.call("rejected", "discard")
    lake.proxy.deliver()
    assert len(lake.rejected()) == 1
    lake.call("flush")
    assert lake.rejected() == []


@pytest.mark.parametrize("arrives_before", [None, MANIFEST, DATA_FILE], ids=["the start", "recovery ends", "a flush"])
def test_the_commit_of_a_killed_writer_may_arrive_at_any_time(lake, arrives_before):
    late = []

    def catch(request):
        if is_put(request, MANIFEST):
            late.append(request)
            return Fault.HANG

    def overtake(request):
        if late and is_put(request, arrives_before):
            lake.proxy.forward(late.pop())

    configure(lake)
    lake.load([insert(1)])
    lake.proxy.plan = catch
    loader = lake.spawn("load", lake.file(as_lines([update(5)]), ".jsonl"))
    until(lambda: late, "the put of the manifest")
    loader.kill()
    loader.wait()
    if arrives_before is None:
        lake.proxy.forward(late.pop())
    lake.proxy.plan = overtake
    lake.load([update(DAY)])
    lake.load([update(7)])
    assert not late
    assert lake.chains() == [(1, "a", 1, 5), (1, "v5", 5, 7), (1, "v7", 7, DAY), (1, f"v{DAY}", DAY, OPEN)]
    lake.assert_tidy()


def clone(lake):
    """Another site, with a copy of the state and the same output."""
    other = S3Site(lake.folder / "other", lake.store, lake.proxy, lake.bucket)
    shutil.copytree(lake.folder / "var/state", other.folder / "var/state")
    configure(other, backups=True)
    return other


@pytest.mark.parametrize("commits", [1, 3], ids=["its number is taken", "its number has expired"])
def test_a_writer_that_another_has_overtaken_stops(lake, commits):
    configure(lake, backups=True)
    lake.load([insert(1)])
    other = clone(lake)
    service = lake.serve()
    lake.call("flush")
    for second in range(commits):
        other.load([update(10 + second)])
    backups = lake.store.sizes(lake.bucket, "backups/")
    assert "another zipperd is writing" in lake.load([update(5)], code=1).stderr
    assert service.wait(30) == 1
    assert lake.store.sizes(lake.bucket, "backups/") == backups
    assert values(other.rows()) == values(other.iceberg_rows()) == ["a", *(f"v{10 + n}" for n in range(commits))]
    other.load([update(20)])
    other.call("verify")
    assert "did not make commit" in lake.call("flush", code=1).stderr


def test_a_second_writer_that_starts_keeps_the_files_of_a_flush_under_way(lake):
    configure(lake)
    lake.load([insert(1)])
    other = clone(lake)

    def start_the_other(request):
        if is_put(request, MANIFEST):
            lake.proxy.plan = lambda _: None
            other.call("flush")

    lake.proxy.plan = start_the_other
    lake.load([update(5)])
    assert values(lake.rows()) == ["a", "v5"]
    lake.assert_tidy()


def test_a_start_aborts_only_its_own_abandoned_uploads(lake):
    configure(lake, backups=True)
    for key in (f"{lake.prefix}/t/_store/zipper/a.avro", "backups/shared_checksum/a.sst", "theirs/a.avro"):
        lake.store.client.create_multipart_upload(Bucket=lake.bucket, Key=key)
    lake.load([insert(1)])
    assert lake.store.unfinished_uploads(lake.bucket) == ["theirs/a.avro"]


def test_a_store_that_hangs_does_not_keep_the_service_from_stopping(lake):
    configure(lake)
    service = lake.serve()
    lake.call("flush")
    lake.proxy.plan = lambda _: Fault.HANG
    lake.spawn("load", lake.file(as_lines([insert(1)]), ".jsonl"))
    until(lake.proxy.faults, "a request to hang")
    service.terminate()
    assert service.wait(18) == 1  # which is less than the time that a request may stall
    lake.proxy.plan = lambda _: None
    lake.call("flush")
    assert lake.ids() == [1]


@pytest.mark.parametrize(
    ("settings", "message"),
    [
        ('output_dir = "s3a://b/x";', "starts with s3:// or hdfs://"),
        ('output_dir = "s3:/b/x";', "starts with s3:// or hdfs://"),
        ('output_dir = "s3:///x";', "must name a bucket"),
        ('output_dir = "s3://key:hunter2@b/x";', "can't hold a user or a password"),
        ('output_dir = "s3://b/x/../y";', "a segment that is empty"),
        ('state_dir = "s3://b/x";', "must be a local path"),
        ('backup = { dir = "gs://b/x"; };', "starts with s3:// or hdfs://"),
        ('s3 = { endpoint = "http://key:hunter2@127.0.0.1:1"; };', "with no user or password"),
        ('output_dir = "s3://b/x"; s3 = { endpoint = "http://127.0.0.1:1"; region = "a:b"; };', "an AWS region"),
    ],
)
def test_bad_settings_are_usage_errors(site, settings, message):
    site.config.write_text(f"{settings}\ntables = ({table_text()});\n")
    said = site.call("check", code=2).stderr
    assert message in said and "hunter2" not in said
