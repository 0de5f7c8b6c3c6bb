"""The watermark, `wait`, and late changes. Times are seconds into 4 October 2024, in Shanghai."""

import json
import shutil
import time

import pytest

import manual
from cursor_editor import replace_log_time
from harness import DAY, T0, Topic, clock, debezium, maxwell, row, table_text, until
from state_editor import amend_document

THE_DAY, NEXT_DAY = "2024-10-04", "2024-10-05"
COMPLETES = DAY + 300
OURS = 'source = "t";'


def change(second, key=1):
    return debezium("u", second, row(str(second), key))


def beat(second):
    return debezium("u", second, {"id": 1, "beat_at": second}, table="heartbeat")


def status(site):
    return json.loads(site.call("status", "--json").stdout)


def watermark(site):
    mark = status(site)["tables"][0]["watermark"]
    return mark and mark["unix_time"] - T0


def publish(site, messages):
    """Flushes once the service has read that many since its start, and knows that there are no more."""

    def caught_up():
        report = json.loads(site.get("/status.json"))
        return report["messages"] == messages and report["lag"] == 0

    until(caught_up, f"the service to read {messages} messages")
    site.call("flush")


def is_complete(site, day=THE_DAY):
    waiting = site.spawn("wait", "t", day, "--timeout", 0)
    assert waiting.wait(60) in (0, 1)
    return waiting.returncode == 0


def start_waiting(site):
    waiting = site.spawn("wait", "t", THE_DAY)
    until(lambda: "waiting: " in (site.folder / "command.log").read_text(), "wait to say that it waits")
    return waiting


def test_wait_returns_with_the_day_in_the_folders_and_an_idle_partition_holds_nothing_back(site, topic):
    site.tables(table_text(topic))
    waiting = start_waiting(site)
    site.serve()
    topic.send([(0, change(10, key=1)), (1, change(DAY - 1, key=2)), (1, change(COMPLETES - 1, key=3))])
    publish(site, 3)
    assert watermark(site) == COMPLETES - 1 and waiting.poll() is None and not is_complete(site)

    topic.send([(1, change(COMPLETES, key=4))])
    assert waiting.wait(40) == 0 and site.ids() == [1, 2, 3, 4]
    assert is_complete(site, "2024-10-03") and not is_complete(site, NEXT_DAY)
    assert site.metric("zipperd_watermark_timestamp_seconds", table="t") == [T0 + COMPLETES]
    assert f"watermark 2024-10-04 16:05:00Z; complete through {THE_DAY}\n" in site.call("status").stdout


def test_a_partition_with_unread_messages_holds_the_day_back(site):
    topic = Topic(2)
    topic.send([(0, change(10)), (0, change(20)), (1, change(2 * DAY, key=2))])
    site.tables(table_text(topic))
    site.call("backfill", "--to", "0:1,1:1")
    assert watermark(site) == 10 and not is_complete(site)
    site.call("backfill")
    assert watermark(site) == 2 * DAY and is_complete(site)


def test_a_backfill_that_leaves_a_hole_completes_nothing(site):
    topic = Topic(1)
    topic.send([(0, change(10)), (0, change(2 * DAY))])
    site.tables(table_text(topic))
    site.call("backfill", "--from", "0:1")
    assert site.ids() == [1] and not is_complete(site)


def test_a_backfill_of_one_topic_does_not_speak_for_the_other(site):
    orders, heartbeat = Topic(1), Topic(1)
    orders.send([(0, change(10))])
    heartbeat.send([(0, beat(COMPLETES))])
    site.tables(table_text(orders, heartbeat, settings=OURS))
    site.call("backfill", "--topic", heartbeat.name)
    assert not is_complete(site)
    site.call("backfill")
    assert is_complete(site) and site.ids() == [1]


def test_a_stopped_connector_completes_nothing_although_its_heartbeats_go_on(site, topic):
    site.serve_without_flushing(table_text(topic))
    later = (T0 + 2 * DAY) * 1000
    topic.send([(0, change(10)), (0, {"ts_ms": later}), (1, {"payload": {"ts_ms": later}, "schema": {}}), (2, None)])
    publish(site, 4)
    said = site.call("wait", "t", THE_DAY, "--timeout", 0.3, code=1).stderr
    assert f"timed out: {THE_DAY} is not complete" in said
    assert f"is at {clock(10)} (Asia/Shanghai), and must reach {clock(COMPLETES)}" in said


def test_a_heartbeat_table_alone_completes_a_day_with_no_rows(site, topic):
    heartbeat = Topic(1)
    site.serve_without_flushing(table_text(topic, heartbeat, settings=OURS))
    assert watermark(site) is None and site.metric("zipperd_watermark_timestamp_seconds", table="t") == [0]
    heartbeat.send([(0, beat(COMPLETES))])
    publish(site, 1)
    assert is_complete(site) and site.ids() == []


def test_a_heartbeat_rewrites_no_file(site, topic):
    site.serve_without_flushing(table_text(topic, settings=OURS))
    topic.send([(0, change(10))])
    publish(site, 1)
    files = site.files()
    topic.send([(1, beat(COMPLETES))])
    publish(site, 2)
    assert is_complete(site) and site.files() == files


def test_each_table_has_the_watermark_of_its_own_topics(site, topic):
    busy = Topic(1)
    site.serve_without_flushing(table_text(topic), table_text(busy, name="u"))
    topic.send([(0, change(10))])
    busy.send([(0, change(COMPLETES))])
    publish(site, 2)
    assert not is_complete(site)
    site.call("wait", "u", THE_DAY, "--timeout", 0)


@pytest.mark.parametrize(
    "scanned",
    [
        debezium("r", 2 * DAY, row("a", 2)),
        debezium("r", 2 * DAY, row("a", 2), table="heartbeat"),
        maxwell("bootstrap-insert", 2 * DAY, row("a", 2)),
    ],
    ids=["snapshot", "another table's snapshot", "bootstrap"],
)
def test_snapshot_rows_do_not_count(site, topic, scanned):
    topic.send([(0, change(10)), (0, scanned)])
    site.tables(table_text(topic, settings=OURS))
    site.call("backfill")
    assert watermark(site) == 10


@pytest.mark.parametrize("ahead", [600, 2 * DAY])
def test_a_time_more_than_five_minutes_ahead_does_not_count(site, ahead):
    site.table()
    now = int(time.time()) - T0
    site.load([change(10), change(now + ahead)])
    assert watermark(site) == 10 and site.ids() == [1, 1]
    site.load([change(now + 290)])
    assert watermark(site) == now + 290


@pytest.mark.parametrize("source", ["file", "topic"])
def test_a_future_watermark_of_the_first_release_is_cleared(site, topic, source):
    """That release counted log times up to a day ahead of the clock, in the state and in the manifest."""

    def apply(second):
        if source == "file":
            site.load([change(second)])
        else:
            topic.send([(0, change(second))])
            site.call("backfill")

    site.tables(table_text() if source == "file" else table_text(topic))
    apply(10)
    state, future = site.folder / "var/state", int(time.time()) + DAY // 2
    if source == "file":
        amend_document(state, "loaded/1", logged=future * 10**6)
    else:
        replace_log_time(state, topic.name, (T0 + 10) * 10**6, future * 10**6)
    manifest = max((site.out / "_manifests/0").glob("*.json"))
    text, published = manifest.read_text(), f'"watermark_ms":{(T0 + 10) * 1000}'
    assert published in text
    manifest.write_text(text.replace(published, f'"watermark_ms":{future * 1000}'))

    assert watermark(site) is None and not is_complete(site)
    apply(20)
    assert watermark(site) == 20


def test_a_named_topic_that_is_missing_holds_the_day_back(site, topic):
    name = f"{topic.name}-later"
    topic.send([(0, change(2 * DAY))])
    site.tables(table_text(topic, name))
    site.serve()
    publish(site, 1)
    assert watermark(site) is None
    Topic(1, name)
    until(lambda: watermark(site) == 2 * DAY, "the watermark to rise")


def test_a_topic_that_was_read_and_is_gone_holds_the_day_back(site, topic):
    lost = Topic(1, f"{topic.name}-lost")
    lost.send([(0, change(10))])
    site.tables(table_text(f"^{topic.name}"))
    site.call("backfill")
    lost.delete()
    topic.send([(0, change(2 * DAY))])
    service = site.serve()
    publish(site, 1)
    site.stop(service)
    assert watermark(site) == 10

    site.tables(table_text(topic))
    site.call("backfill")
    assert watermark(site) == 2 * DAY


def test_the_flush_that_completes_a_day_asks_kafka_once_for_all_tables(site):
    topic = Topic(1)
    tables = [table_text(topic, name=f"t{number}", settings=OURS) for number in range(40)]
    site.tables(*tables, flush="interval_s = 3600;", kafka='properties = ["debug=protocol"];')
    site.spawn("run", "--log-level", "debug")
    until(lambda: site.get("/readyz"), "the service to be ready")
    site.call("flush")
    topic.send([(0, beat(COMPLETES))])
    until(lambda: topic.committed(site.group) == {0: 1}, "the service to read the heartbeat")

    def requests():
        return (site.folder / "command.log").read_text().count("Sent ListOffsetsRequest")

    began, before = time.monotonic(), requests()
    site.call("flush")
    made = requests() - before
    for_the_lag = 1 + int(time.monotonic() - began)  # The service also asks once a second.
    assert 1 <= made <= 1 + for_the_lag
    assert {table["watermark"]["complete_through"] for table in status(site)["tables"]} == {THE_DAY}


def test_a_load_does_not_count_in_a_table_with_topics(site, topic):
    topic.send([(0, change(10))])
    site.tables(table_text(topic))
    site.call("backfill")
    site.load([change(2 * DAY)])
    assert watermark(site) == 10


def test_a_load_counts_in_a_table_with_none_once_it_has_finished(site):
    site.serve_without_flushing(table_text())
    load = site.spawn("load", "-")
    # More than a batch, since a load applies no less while its input is open.
    load.stdin.write("".join(f"{json.dumps(change(COMPLETES, key))}\n" for key in range(10_000)).encode())
    site.wait_for_changes(1)
    site.call("flush")
    assert site.ids() and not is_complete(site)
    load.stdin.close()
    assert load.wait(60) == 0 and is_complete(site)


def test_a_load_that_fails_does_not_count(site):
    site.table(top='on_error = "stop";')
    site.load([change(COMPLETES), "{broken", change(10, key=2)], code=1)
    assert site.ids() == [1] and not is_complete(site)


def test_a_change_after_completion_applies_and_is_counted(site, topic):
    site.serve_without_flushing(table_text(topic))
    topic.send([(0, change(10)), (0, change(COMPLETES)), (1, change(20, key=2))])
    publish(site, 3)
    assert is_complete(site) and site.metric("zipperd_late_changes_total", table="t") == [0]

    topic.send([(2, change(DAY - 1, key=3)), (2, change(DAY, key=4))])
    publish(site, 5)
    assert site.metric("zipperd_late_changes_total", table="t") == [1]
    assert site.ids() == [1, 1, 2, 3, 4] and watermark(site) == COMPLETES and is_complete(site)
    assert "1 change came late" in site.call("status").stdout


def test_a_restart_keeps_the_watermark_and_each_partitions_time(site, topic):
    service = site.serve_without_flushing(table_text(topic))
    topic.send([(0, change(COMPLETES))])
    publish(site, 1)
    topic.send([(0, change(DAY + COMPLETES))])
    site.wait_for_changes(2)
    service.kill()
    service.wait()
    assert is_complete(site) and not is_complete(site, NEXT_DAY)

    site.tables(table_text(topic))
    site.serve()
    site.call("wait", "t", NEXT_DAY, "--timeout", 40)
    topic.send([(1, change(20, key=2))])
    until(lambda: site.metric("zipperd_late_changes_total") == [1], "a change to count as late")


def test_a_clean_stop_publishes_the_watermark(site, topic):
    service = site.serve_without_flushing(table_text(topic))
    topic.send([(0, change(COMPLETES))])
    site.wait_for_changes(1)
    site.stop(service)
    assert is_complete(site)


@pytest.mark.parametrize(
    ("zone", "day", "ends"),
    [
        ("UTC", THE_DAY, DAY + 8 * 3600),
        ("-05:00", THE_DAY, DAY + 13 * 3600),
        ("Europe/Berlin", "2024-10-27", 24 * DAY + 7 * 3600),  # a day of 25 hours
        ("America/Santiago", "2024-09-07", -26 * DAY + 12 * 3600),  # its midnight is skipped
    ],
)
def test_a_day_ends_on_the_clock_of_the_timezone(site, zone, day, ends):
    site.table("complete_after_s = 60;")
    site.config.write_text(site.config.read_text().replace("Asia/Shanghai", zone))
    site.load([debezium("u", ends + 59, row("a"), pos=1)])
    assert not is_complete(site, day)
    site.load([debezium("u", ends + 60, row("b"), pos=2)])
    assert is_complete(site, day) and status(site)["tables"][0]["watermark"]["complete_through"] == day


def test_wait_holds_on_until_the_folders_have_followed_the_commit(site):
    site.table()
    site.load([change(10)])
    folder, before = site.out / "t" / "zipper", site.folder / "before"
    shutil.copytree(folder, before)
    site.load([change(COMPLETES)])
    # What a crash straight after the commit leaves.
    shutil.rmtree(folder)
    before.rename(folder)
    waiting = start_waiting(site)
    assert "does not show the last commit" in site.call("wait", "t", THE_DAY, "--timeout", 0, code=1).stderr
    site.call("flush")
    assert waiting.wait(40) == 0 and site.ids() == [1, 1]


def test_wait_needs_no_state_and_ignores_foreign_files(site):
    site.table()
    site.load([change(COMPLETES)])
    shutil.rmtree(site.folder / "var" / "state")
    (site.out / "t" / "zipper" / "_SUCCESS").touch()
    assert is_complete(site) and not (site.folder / "var" / "state").exists()


def test_snapshot_warns_until_the_day_is_complete(site):
    site.table()
    site.load([change(10)])
    assert f"warning: {THE_DAY} is not complete" in site.call("snapshot", "t", THE_DAY).stderr
    assert len(site.rows("snapshot")) == 1
    site.load([change(COMPLETES)])
    assert "warning" not in site.call("snapshot", "t", THE_DAY).stderr


@pytest.mark.parametrize(
    ("arguments", "words"),
    [
        (["tt", THE_DAY], '"t"'),
        (["t", "yesterday"], "is not a day"),
        (["t", f"{THE_DAY} 12:00:00"], "is not a day"),
        (["t"], "usage"),
        *((["t", THE_DAY, f"--timeout={text}"], "number of seconds") for text in ("", "-1", "1h", "nan", "1e30")),
    ],
)
def test_bad_usage_does_not_wait(site, arguments, words):
    site.table()
    assert words in site.call("wait", *arguments, code=2).stderr


def test_the_manuals_nightly_job(site):
    job = manual.block_with("The nightly job", "sh", manual.DOCS / "guides/complete-days.md")
    site.table()
    site.config.write_text(site.config.read_text().replace('"t"', '"orders"'))
    site.load([change(10), change(int(time.time()) - T0 + 300)])
    day = manual.shell(f'{job.replace("7200", "0")}\necho "$day"', site.folder).strip()
    assert [(r["v"], r["pt"]) for r in site.rows("snapshot", "orders")] == [("10", day)]
