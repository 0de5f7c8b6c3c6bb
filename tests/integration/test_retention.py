"""`keep_days` removes the versions that ended before the horizon, and leaves the others as they are."""

import json
import shutil
from random import Random

import pytest

import iceberg
from harness import DAY, OPEN, SEED, T0, assert_same, canonical, debezium, row, seconds, table_text, until
from problem_list import problems
from scenarios import FORMS, draw_log, draw_settings


def on_day(day, op, value, key=1, old=None):
    return debezium(op, day * DAY, row(value, key), old and row(old, key))


STORY = [
    on_day(0, "c", "a"),
    on_day(1, "u", "b", old="a"),
    on_day(9, "u", "c", old="b"),
    on_day(0, "c", "gone", key=2),
    on_day(2, "d", "gone", key=2),
    on_day(0, "c", "old", key=3),
    on_day(1, "c", "first life", key=4),
    on_day(2, "d", "first life", key=4),
    on_day(10, "c", "second life", key=4),
]
KEPT = [(1, "b", DAY, 9 * DAY), (1, "c", 9 * DAY, OPEN), (3, "old", 0, OPEN), (4, "second life", 10 * DAY, OPEN)]


def numbers(site):
    return sorted((r["id"], r["zipper_version"], r["pt"]) for r in site.rows())


def tell_story(site, settings=""):
    site.table(f"keep_days = 5; {settings}")
    site.load(STORY)
    site.call("flush")


def assert_story_is_cut(site):
    assert site.chains() == KEPT
    assert numbers(site) == [(1, 2, "2024-10-04"), (1, 3, "2024-10-04"), (3, 1, "2024-10-04"), (4, 2, "2024-10-05")]


def test_old_versions_go_and_the_others_keep_their_bounds_and_numbers(site):
    tell_story(site, 'outputs = ["zipper", "changes"];')
    assert_story_is_cut(site)
    assert sorted(r["v"] for r in site.rows("changes")) == ["c", "second life"]
    assert json.loads(site.call("status", "--json").stdout)["tables"][0]["chains"] == {"active": 3, "history": 0}
    site.call("verify")


def test_they_are_gone_from_the_state_too(site):
    tell_story(site)
    site.table('partition = "day"; deletes = "mark";')
    site.call("flush")
    assert site.chains() == KEPT
    assert "no version" in site.call("history", "t", 2).stderr


def test_a_change_from_before_the_horizon_is_only_counted(site):
    tell_story(site)
    assert "8 changes" in site.load([*STORY, on_day(3, "u", "late", old="b")]).stderr
    assert_story_is_cut(site)
    assert json.loads(site.call("status", "--json").stdout)["tables"][0]["expired_changes"] == 8
    assert [p["severity"] for p in problems(site, "expired_changes")] == ["info"]
    site.call("acknowledge", "expired_changes")
    assert not problems(site, "expired_changes")

    site.load([on_day(6, "u", "late", old="b")])
    assert site.chains()[:3] == [(1, "b", DAY, 6 * DAY), (1, "late", 6 * DAY, 9 * DAY), (1, "c", 9 * DAY, OPEN)]


def test_a_version_that_ended_just_that_long_ago_stays(site):
    site.table("keep_days = 5;")
    site.load([on_day(0, "c", "a"), on_day(5, "u", "b", old="a"), on_day(10, "c", "x", key=2)])
    site.call("flush")
    assert site.ids() == [1, 1, 2]


def test_snapshots_of_expired_days_go_too(site):
    site.table("keep_days = 5;")
    site.load(STORY)
    for day in ("2024-10-04", "2024-10-12"):
        site.call("snapshot", "t", day)
    site.call("flush")
    assert {r["pt"] for r in site.rows("snapshot")} == {"2024-10-12"}
    assert "expired" in site.call("snapshot", "t", "2024-10-04", code=1).stderr
    site.call("verify")


def test_merge_on_read_shows_no_expired_row(site):
    tell_story(site, 'flush = { mode = "merge-on-read"; };')
    assert sorted(r["v"] for r in iceberg.assert_is_true(site).rows()) == sorted(version[1] for version in KEPT)


def test_an_object_store_loses_them_too(lake):
    lake.table("keep_days = 5;")
    lake.use_s3()
    lake.load(STORY)
    lake.call("flush")
    assert_story_is_cut(lake)


@pytest.mark.parametrize("command", ["recover", "restore"])
def test_they_do_not_come_back_with_another_state(site, command):
    top = 'backup = { dir = "var/backups"; };'
    site.table(top=top)
    site.load(STORY)
    site.table("keep_days = 5;")
    site.call("flush")
    site.table(top=top)
    shutil.rmtree(site.folder / "var" / "state")
    site.call(command)
    site.load(STORY)
    assert_story_is_cut(site)


@pytest.mark.parametrize("draw", range(6))
@pytest.mark.parametrize("form", FORMS)
def test_what_is_left_is_what_the_whole_history_has(site, form, draw):
    rng = Random(f"{SEED} {form} {draw} retained")
    settings, log = draw_settings(rng, form), draw_log(rng, form)
    site.table(f"keep_days = 1; {settings.table_text()}", settings.columns_text())
    site.load(log)
    whole, latest, changes = site.rows(), site.rows("latest"), site.rows("changes")
    site.call("flush")
    watermark = json.loads(site.call("status", "--json").stdout)["tables"][0]["watermark"]["unix_time"] - T0
    ends = [seconds(r["zipper_end_time"]) for r in whole]
    kept = [r for r, end in zip(whole, ends, strict=True) if end == OPEN or end >= watermark - DAY]
    assert_same(site.rows(), kept)
    assert_same(site.rows("latest"), latest)
    site.load(log)
    assert_same(site.rows(), kept)
    recent = [r for r in changes if seconds(r["zipper_time"]) >= watermark - DAY]
    assert len(recent) < len(changes)
    assert_same(site.rows("changes"), recent)


def test_the_service_does_it_once_a_day_of_the_watermark(site, topic):
    site.tables(table_text(topic, settings="keep_days = 5;"))
    topic.send((0, message) for message in sorted(STORY, key=lambda message: message["ts_ms"]))
    site.serve()
    until(lambda: site.chains() == KEPT, "the old versions to go")
    topic.send([(0, on_day(15, "c", "new", key=5))])
    until(lambda: [version[1] for version in site.chains()] == ["c", "old", "second life", "new"], "the next to go")
    topic.send([(0, STORY[0])])
    until(lambda: site.metric("zipperd_expired_changes_total") == [1], "the old change to be counted")


def test_a_cluster_does_it_in_every_shard_and_through_a_reshard(site, cluster):
    site.tables(table_text(settings="keep_days = 5;"))
    cluster.configure(shards=3)
    node = cluster.nodes[0]
    node.load(STORY)
    node.call("flush")
    assert_story_is_cut(site)
    before = canonical(site.rows())
    cluster.configure(shards=0)
    node.call("reshard")
    node.load(STORY)
    assert canonical(site.rows()) == before
