"""zipperd on a real MinIO, which checks each signature, checksum and condition."""

import base64
import os
import random
import shutil
import subprocess
from pathlib import Path

import pytest
from pyiceberg.table import StaticTable

import shop
from faulty_proxy import Fault, at_random, first, no_faults
from harness import BINARY, ROOT, SEED, Topic, as_lines, assert_same, avro_rows, debezium, insert, row, until
from minio_server import minio_server
from problem_list import problems
from s3_server import KEY_ID, REGION, SECRET
from s3_site import is_put, s3_site


@pytest.fixture(scope="module")
def minio():
    with minio_server() as server:
        yield server


@pytest.fixture
def lake(tmp_path, minio):
    with s3_site(tmp_path, minio) as made:
        yield made


def shop_events(orders):
    truth = shop.Truth()
    return [shop.debezium(change) for change in shop.binlog(orders, days=4, seed=SEED, truth=truth)], truth


def test_the_driver_keeps_the_contract_of_every_storage(lake):
    environment = os.environ | {"ZIPPERD_TEST_STORAGE": lake.url, "AWS_ENDPOINT_URL": lake.store.url}
    done = subprocess.run([Path(BINARY).with_name("test_storage")], env=environment, capture_output=True, text=True)
    assert done.returncode == 0 and "(remote)" in done.stdout, done.stdout + done.stderr


def test_the_shop_is_right_through_a_faulty_network_and_from_its_backup(lake):
    events, truth = shop_events(300)
    lake.prefix = "a lake/订单 & more+"
    lake.orders(flush="retain_s = 0;")
    lake.use_s3(backups=True)
    lake.proxy.plan = at_random(SEED, 0.15)
    for piece in range(3):
        lake.load(events[piece::3])
    shutil.rmtree(lake.folder / "var/state")
    lake.call("restore")
    lake.call("flush")
    assert len(set(lake.proxy.faults())) >= 5
    lake.use_s3(backups=True, direct=True)
    lake.call("flush")
    assert_same(lake.rows(), truth.zipper)
    lake.assert_tidy()


def test_a_service_that_is_killed_at_random_writes_ends_up_right(lake):
    def kill_at(count):
        writes = iter(range(count))

        def plan(request):
            if request.method == "GET" or "probe" in request.target or next(writes, None) is not None:
                return None
            service.kill()
            return dice.choice([Fault.DROP, Fault.LOSE_REPLY, Fault.HOLD])

        return plan

    events, truth = shop_events(300)
    topic, dice, kills = Topic(1), random.Random(SEED), 8
    lake.orders(topic=topic, flush="interval_s = 1; retain_s = 0;")
    lake.use_s3()
    lake.call("flush")
    for piece in range(kills):
        topic.send((0, event) for event in events[piece * len(events) // kills : (piece + 1) * len(events) // kills])
        late, lake.proxy.held = lake.proxy.held, []
        lake.proxy.plan = kill_at(dice.randrange(8))
        service = lake.start()
        assert service.wait(60) == -9, lake.log()[-600:]
        for request in late:
            lake.proxy.forward(request)
    lake.proxy.plan = no_faults
    lake.call("backfill")
    lake.proxy.deliver()
    lake.call("flush")
    assert_same(lake.rows(), truth.zipper)
    assert_same(lake.iceberg_rows(), [row for path in lake.files() for row in avro_rows(path.read_bytes())])
    lake.call("verify")


def test_an_outage_is_a_problem_until_a_flush_catches_up(lake):
    lake.table(top=f'flush = {{ retain_s = 0; }}; http = {{ listen = "127.0.0.1:{lake.port}"; }};')
    lake.use_s3()
    lake.serve()
    lake.load([insert(1)])
    lake.proxy.plan = lambda _: Fault.UNAVAILABLE
    assert "the changes are stored" in lake.load([insert(2)], code=1).stderr
    [problem] = problems(lake, "flush_failing")
    assert "503 SlowDown" in problem["message"]
    lake.proxy.plan = no_faults
    lake.call("flush")
    assert lake.ids() == [1, 2] and problems(lake, "flush_failing") == []
    lake.assert_tidy()


def large_rows():
    """They make a file of three parts."""
    dice = random.Random(SEED)
    return [debezium("c", key, row(base64.b64encode(dice.randbytes(150_000)).decode(), key)) for key in range(90)]


def is_completion(request):
    return request.method == "POST" and "uploadId" in request.target


def test_a_multipart_upload_survives_damage_and_lost_replies(lake):
    def plan(request):
        if is_put(request, "partNumber=2") and not damaged:
            damaged.append(request)
            request.body = b"?" + request.body[1:-1] + b"?"
        return lose_reply(request)

    damaged, lose_reply = [], first(1, Fault.LOSE_REPLY, is_completion)
    lake.table(top='flush = { codec = "null"; };')
    lake.use_s3()
    lake.proxy.plan = plan
    events = large_rows()
    lake.load(events)
    assert sum("partNumber=2" in record.target for record in lake.proxy.records) == 2
    assert lake.proxy.faults() == [Fault.LOSE_REPLY]
    assert {r["v"] for r in lake.rows()} == {event["after"]["v"] for event in events}
    assert lake.store.unfinished_uploads(lake.bucket) == []


def test_the_upload_of_a_killed_process_is_aborted(lake):
    lake.table(top='flush = { codec = "null"; };')
    lake.use_s3()
    lake.proxy.plan = first(1, Fault.HANG, is_completion)
    loader = lake.spawn("load", lake.file(as_lines(large_rows()), ".jsonl"))
    until(lake.proxy.faults, "the last request of the upload")
    loader.kill()
    loader.wait()
    assert len(lake.store.unfinished_uploads(lake.bucket)) == 1
    lake.call("flush")
    assert lake.store.unfinished_uploads(lake.bucket) == [] and len(lake.ids()) == 90


def test_a_wrong_secret_is_refused_and_an_assumed_role_is_not(lake, monkeypatch):
    lake.table()
    lake.use_s3(direct=True)
    monkeypatch.setenv("AWS_SECRET_ACCESS_KEY", "hunter2")
    message = lake.call("check", code=1).stderr
    assert "403 SignatureDoesNotMatch; check the AWS credentials" in message and "hunter2" not in message

    profiles = (
        "[default]\nrole_arn = arn:minio:iam:::role/etl\nsource_profile = root\n"
        f"[profile root]\naws_access_key_id = {KEY_ID}\naws_secret_access_key = {SECRET}\n"
    )
    monkeypatch.delenv("AWS_ACCESS_KEY_ID")
    monkeypatch.setenv("AWS_CONFIG_FILE", str(lake.file(profiles, ".ini")))
    monkeypatch.setenv("AWS_ENDPOINT_URL_STS", lake.store.url)
    lake.load([insert(1)])
    assert lake.ids() == [1]


@pytest.mark.parametrize("mode", ["copy-on-write", "merge-on-read"])
def test_a_released_table_moves_to_s3_and_parquet_with_no_replay(lake, mode):
    """These are the steps of docs/guides/object-storage.md."""
    shutil.unpack_archive(ROOT / "tests/integration/released/format-1.tar.gz", lake.folder)
    local = lake.folder / "var/out"
    for path in filter(Path.is_file, local.rglob("*")):
        lake.store.put(lake.bucket, f"{lake.prefix}/{path.relative_to(local)}", path.read_bytes())
    shutil.rmtree(local)
    lake.use_s3(backups=True, direct=True)
    lake.call("check")
    lake.call("flush")
    lake.call("verify")
    assert sorted(r["v"] for r in lake.iceberg_rows()) == ["a", "b", "c", "e", "订单"]
    assert [letter["message"] for letter in lake.rejected()] == ["not an event"]
    identity = lake.iceberg_metadata()["table-uuid"]

    text = lake.config.read_text()
    settings = f'flush = {{ format = "parquet"; mode = "{mode}";'
    lake.config.write_text(text.replace("flush = {", settings) if "flush = {" in text else f"{text}{settings} }};")
    lake.load([debezium("u", 4, row("late", 2, n=7))])
    lake.call("verify")
    assert lake.iceberg_metadata()["table-uuid"] == identity
    assert all(path.endswith(".parquet") for path in lake.iceberg_files())
    version = lake.read("t/_iceberg/zipper/metadata/version-hint.text").decode()
    access = {"endpoint": lake.store.url, "access-key-id": KEY_ID, "secret-access-key": SECRET, "region": REGION}
    table = StaticTable.from_metadata(
        f"{lake.url}/t/_iceberg/zipper/metadata/v{version}.metadata.json",
        {f"s3.{name}": value for name, value in access.items()},
    )
    assert sorted(table.scan().to_arrow()["v"].to_pylist()) == ["a", "b", "c", "e", "late", "订单"]


def test_a_released_table_moves_from_its_state_alone(lake):
    shutil.unpack_archive(ROOT / "tests/integration/released/format-1.tar.gz", lake.folder)
    lake.use_s3(direct=True)
    lake.call("verify", "--repair")
    assert sorted(r["v"] for r in lake.rows()) == ["a", "b", "c", "e", "订单"]
