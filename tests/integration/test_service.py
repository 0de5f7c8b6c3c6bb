"""The service against a broker."""

import random
import subprocess
import time

import shop
from harness import SEED, assert_same, canonical, table_text, until


def keyed(changes, render):
    return [((c.after or c.before)["id"], render(c)) for c in changes]


def test_runs_flushes_and_reports_lag(site, topic):
    truth = shop.Truth()
    messages = keyed(shop.binlog(600, seed=SEED, truth=truth), shop.canal)
    site.orders(topic=topic)
    topic.send(messages[:1000])
    service = site.start()
    topic.send([(0, None), (1, b"\xff\xfe not an event"), *messages[1000:]])
    until(lambda: canonical(site.rows()) == canonical(truth.zipper), "the files to hold the whole history")
    until(lambda: site.metric("zipperd_consumer_lag") == [0] * 4, "a lag of 0 on four partitions")
    assert sum(site.metric("zipperd_changes_total")) == len(messages)
    site.get("/healthz")
    service.terminate()
    assert service.wait(30) == 0 and len(site.rejected()) == 1


def test_backfill_replays_without_rewriting(site, topic):
    truth, rng = shop.Truth(), random.Random(SEED)
    topic.send((rng.randrange(4), shop.debezium(c)) for c in shop.binlog(600, seed=SEED, truth=truth))
    site.orders(topic=topic)
    site.call("backfill")
    assert_same(site.rows(), truth.zipper)
    before = site.files()
    site.call("backfill")
    assert site.files() == before


def test_killed_again_and_again(site, topic):
    truth, rng = shop.Truth(), random.Random(SEED)
    messages = keyed(shop.binlog(1500, seed=SEED, truth=truth), shop.debezium)
    site.orders(topic=topic)
    for start in range(0, len(messages), 600):
        topic.send(messages[start : start + 600])
        service = site.start()
        time.sleep(rng.uniform(0.05, 2))  # waits for nothing: it picks the moment of the kill
        assert service.poll() is None, "the service did not come back"
        service.kill()
        service.wait()
        site.rows()  # whatever is visible is a whole file
    site.start()
    until(lambda: canonical(site.rows()) == canonical(truth.zipper), "the files to hold the whole history")


def test_a_second_writer_with_other_state_is_refused(site, topic):
    truth = shop.Truth()
    topic.send(keyed(shop.binlog(50, seed=SEED, truth=truth), shop.debezium))
    site.orders(topic=topic)
    site.start()
    until(lambda: canonical(site.rows()) == canonical(truth.zipper), "the files to hold the whole history")
    text, site.config = site.config.read_text(), site.folder / "second.conf"
    site.config.write_text(text.replace("var/state", "var/other").replace(f":{site.port}", ":0"))
    try:
        assert site.start().wait(15) == 1
    except subprocess.TimeoutExpired:
        raise AssertionError("two services are writing one output") from None
    assert_same(site.rows(), truth.zipper)


def test_it_stops_although_its_topic_was_deleted(site, topic):
    site.tables(table_text(topic))
    service = site.serve()
    topic.insert(range(8))
    site.wait_for_ids(range(8))
    topic.delete()
    until(lambda: "has no topic" in site.log(), "the service to notice")
    site.stop(service)
