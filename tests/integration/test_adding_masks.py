"""A new mask rewrites what is stored, and a mask or its key can't be taken back."""

import json
import shutil
import subprocess

import pytest

import iceberg
import remains
from databases_config import configure, untyped, versions
from faulty_site import FaultySite
from harness import DAY, OPEN, assert_same, debezium, maxwell, table_text, until
from masks import (
    BACKUP,
    CLEAR,
    NEW_PHONE,
    PHONE,
    THIRD_PHONE,
    TOP,
    assert_no_clear_value,
    columns,
    hashed,
    holders,
    person,
)

OUTPUTS = 'outputs = ["zipper", "latest", "changes"];'
STORY = [
    debezium("c", 1, person()),
    debezium("u", DAY + 1, person(NEW_PHONE), person()),
    maxwell("insert", 2, person(THIRD_PHONE, key=2)),
    maxwell("update", DAY + 2, person(THIRD_PHONE, 31, key=2), old={"age": 30}),
    debezium("c", 3, person(age="old", key=3)),
    json.dumps(debezium("c", 4, person(key=4)))[:-9],
]
MASKED = [
    (1, hashed(PHONE), 1, DAY + 1),
    (1, hashed(NEW_PHONE), DAY + 1, OPEN),
    (2, hashed(THIRD_PHONE), 2, DAY + 2),
    (2, hashed(THIRD_PHONE), DAY + 2, OPEN),
]
SNAPSHOTS = [
    ("2024-10-04", 1, hashed(PHONE)),
    ("2024-10-04", 2, hashed(THIRD_PHONE)),
    ("2024-10-05", 1, hashed(NEW_PHONE)),
    ("2024-10-05", 2, hashed(THIRD_PHONE)),
]


def use(site, mask="hash", settings="", top=TOP, key='"id"', **more):
    site.table(f"{OUTPUTS} {settings}", columns(mask, **more), key=key, top=f"{BACKUP} {top}")


def tell_story(site):
    site.load(STORY, code=3)
    for day in ("2024-10-04", "2024-10-05"):
        site.call("snapshot", "t", day)


def snapshots(rows):
    return sorted((r["pt"], r["id"], r["phone"]) for r in rows)


def assert_is_masked(site):
    assert site.chains("phone") == MASKED
    assert snapshots(site.rows("snapshot")) == SNAPSHOTS
    assert len(site.rows("changes")) == 4 and len(site.rejected()) == 2
    assert_no_clear_value(site)


@pytest.mark.parametrize(("kind", "form"), [("string", "avro"), ("long", "parquet")])
def test_a_new_mask_reaches_every_file_and_repeats_are_still_known(site, kind, form):
    settings = f'flush = {{ format = "{form}"; }};'
    use(site, "", settings, kind=kind)
    tell_story(site)
    assert holders(site)
    use(site, "hash", settings, kind=kind)
    assert "will be masked" in site.call("check").stdout
    assert "run `zipperd flush`" in site.call("history", "t", 1, code=1).stderr
    site.call("flush")
    assert_is_masked(site)
    iceberg.assert_follows(site)
    site.call("verify")

    site.load(STORY, code=3)
    assert_is_masked(site)
    use(site, "hash", settings, kind=kind, age="string")
    site.call("load", "--rejected", code=3)
    assert site.chains("phone") == [*MASKED, (3, hashed(PHONE), 3, OPEN)]


def test_merge_on_read(site):
    settings = 'flush = { mode = "merge-on-read"; };'
    use(site, "", settings)
    site.load(STORY[:1])
    tell_story(site)
    use(site, "hash", settings)
    site.call("flush")
    assert sorted(r["phone"] for r in iceberg.assert_is_true(site).rows()) == sorted(each[1] for each in MASKED)
    assert snapshots(iceberg.assert_is_true(site, "snapshot").rows()) == SNAPSHOTS
    assert_no_clear_value(site)


def test_an_object_store(lake):
    use(lake, "")
    lake.use_s3(backups=True)
    tell_story(lake)
    use(lake)
    lake.use_s3(backups=True)
    lake.call("flush")
    assert_is_masked(lake)
    bucket = lake.folder / "bucket"
    for key in lake.store.sizes(lake.bucket, ""):
        (bucket / key).parent.mkdir(parents=True, exist_ok=True)
        (bucket / key).write_bytes(lake.store.get(lake.bucket, key))
    assert (bucket / "backups").exists() and holders(lake, bucket) == []


def test_a_key_column(site):
    use(site, "", key='"phone"', kind="long")
    tell_story(site)
    use(site, key='"phone"', kind="long")
    site.load(STORY, code=3)
    assert sorted(r["phone"] for r in site.rows()) == sorted(each[1] for each in MASKED)
    assert snapshots(site.rows("snapshot")) == SNAPSHOTS
    assert len(json.loads(site.call("history", "t", THIRD_PHONE, "--json").stdout)) == 2
    assert_no_clear_value(site)


@pytest.mark.parametrize(("mask", "left"), [("last4", "8000"), ("null", None)])
def test_versions_that_no_longer_differ_are_merged_and_a_key_may_come_later(site, mask, left):
    use(site, "", top="")
    tell_story(site)
    for top in ("", TOP):
        use(site, mask, top=top)
        site.load(STORY, code=3)
        assert site.chains("phone")[:2] == [(1, left, 1, OPEN), (2, left and "0123", 2, DAY + 2)]
        assert len(site.rows("changes")) == 4
        assert_no_clear_value(site)


def test_former_columns_and_a_second_mask(site):
    use(site, "")
    site.load(STORY[:1])
    site.table(columns='{ name = "id"; type = "long"; }', top=BACKUP)
    site.call("flush")
    use(site)
    site.load(STORY[1:2])
    assert_no_clear_value(site)
    site.config.write_text(site.config.read_text().replace('type = "int";', 'type = "int"; mask = "hash";'))
    site.load(STORY[1:2])
    assert site.chains("phone", "age")[1:] == [(1, hashed(NEW_PHONE), hashed("30"), DAY + 1, OPEN)]
    assert len(site.rows("changes")) == 2


def test_a_discovered_table_whose_column_has_widened(site):
    configure(site, top=TOP)
    site.load([untyped("insert", 1, person(int(PHONE))), untyped("insert", 2, person(NEW_PHONE, key=2))])
    configure(site, tables='{ name = "shop_t"; columns = ({ name = "phone"; mask = "hash"; }); }', top=TOP)
    site.load([untyped("insert", 3, person(key=3, city="x"))])
    assert versions(site, "phone") == [(1, hashed(PHONE)), (2, hashed(NEW_PHONE)), (3, hashed(PHONE))]
    assert_no_clear_value(site)
    configure(site, top=TOP)
    assert "removing or changing a mask" in site.call("flush", code=2).stderr


def test_a_reload_applies_it_and_keeps_the_place_in_the_topic(site, topic):
    def config(mask):
        site.tables(table_text(topic, settings=OUTPUTS, columns=columns(mask)), top=f"{BACKUP} {TOP}")

    config("")
    service = site.serve()
    topic.send((0, message) for message in STORY)
    until(lambda: len(site.rejected()) == 2, "the messages to be read")
    for day in ("2024-10-04", "2024-10-05"):
        site.call("snapshot", "t", day)
    config("hash")
    site.call("reload")
    site.call("flush")
    assert_is_masked(site)
    topic.send([(0, debezium("c", 9, person(key=5)))])
    site.wait_for_ids([1, 1, 2, 2, 5])
    assert site.metric("zipperd_changes_total") == [5]  # the first four were not read again
    pages = [site.get(path) for path in ("/", "/metrics")]
    site.stop(service)
    assert "is not the partition that was read before" not in site.call("backfill", code=3).stderr + site.log()
    assert_no_clear_value(site, *pages)


@pytest.mark.parametrize(
    ("mask", "top", "words"),
    [
        ("", TOP, "removing or changing a mask can't bring the values back"),
        ("last4", TOP, "removing or changing a mask can't bring the values back"),
        ("hash", 'mask_key = "other";', "'mask_key', and this config has another"),
        ("", "", "'mask_key', and this config has none"),
    ],
)
def test_a_lost_mask_or_key_is_refused_until_a_rebuild(site, mask, top, words):
    use(site)
    site.load(STORY[:4])
    use(site, mask, top=top)
    for command in ("flush", "check"):
        printed = site.call(command, code=2).stderr
        assert words in printed and "backfill --rebuild --table t" in printed
    state = site.folder / "var/state"
    state.rename(site.folder / "aside")
    for command in ("restore", "recover"):
        assert words in site.call(command, code=2).stderr
    shutil.rmtree(state, ignore_errors=True)
    (site.folder / "aside").rename(state)

    story = site.file("".join(json.dumps(message) + "\n" for message in STORY[:4]), ".jsonl")
    if top != TOP:
        assert "--force" in site.call("backfill", "--rebuild", "--table", "t", story, code=1).stderr
    site.call("backfill", "--rebuild", "--table", "t", story, *["--force"] * (top != TOP))
    assert site.chains("phone")[0][1] == {"": PHONE, "last4": "8000", "hash": hashed(PHONE, "other")}[mask]


def test_a_new_key_for_several_tables_needs_one_rebuild_of_them_all(site):
    tables = [table_text(name=name, columns=columns()) for name in ("t", "u")]
    story = site.file("".join(json.dumps(message) + "\n" for message in STORY[:4]), ".jsonl")
    site.tables(*tables, top=TOP)
    site.call("load", story)
    site.tables(*tables, top='mask_key = "other";')
    assert "all tables afresh with `zipperd backfill --rebuild`" in site.call("flush", code=2).stderr
    site.call("backfill", "--rebuild", "--force", story)
    assert site.chains("phone")[0][1] == hashed(PHONE, "other")


def test_a_masked_dead_letter_fills_no_clear_column(site):
    use(site)
    site.load(STORY[4:5], code=3)
    use(site, "", age="string")
    assert "was masked in this dead letter" in site.call("load", "--rejected", code=3).stderr
    assert not site.rows()


def test_a_backup_from_before_the_mask_is_masked_again(site):
    backup, copy = site.folder / "var/backup", site.folder / "copy"
    use(site, "")
    tell_story(site)
    shutil.copytree(backup, copy)
    use(site)
    site.call("flush")
    for folder in (backup, site.folder / "var/state"):
        shutil.rmtree(folder)
    copy.rename(backup)
    site.call("restore")
    use(site, "")
    assert "removing or changing a mask" in site.call("flush", code=2).stderr
    use(site)
    site.call("flush")
    assert_is_masked(site)


def test_recovered_rows_and_dead_letters_are_not_masked_twice(site):
    use(site)
    tell_story(site)
    shutil.rmtree(site.folder / "var/state")
    site.call("recover")
    site.load(STORY[:4])
    assert_is_masked(site)
    use(site, age="string")
    site.call("load", "--rejected", code=3)
    assert site.chains("phone") == [*MASKED, (3, hashed(PHONE), 3, OPEN)]


def test_recovered_and_retained_versions_are_masked(site):
    use(site, "")
    tell_story(site)
    shutil.rmtree(site.folder / "var/state")
    site.call("recover")
    use(site)
    site.call("flush")
    assert_is_masked(site)

    use(site, settings="keep_days = 1;")
    site.load([debezium("c", 5 * DAY, person(key=5))])
    site.call("flush")
    site.config.write_text(site.config.read_text().replace('type = "int";', 'type = "int"; mask = "last4";'))
    site.call("flush")
    assert [each[:3] for each in site.chains("phone", "age")] == [
        (1, hashed(NEW_PHONE), "30"),
        (2, hashed(THIRD_PHONE), "31"),
        (5, hashed(PHONE), "30"),
    ]


@pytest.mark.preload
def test_a_kill_at_any_point_leaves_no_clear_value_and_hashes_nothing_twice(tmp_path):
    site, before = FaultySite(tmp_path), tmp_path / "before"
    use(site, "")
    tell_story(site)
    subprocess.run(["cp", "-a", site.disk, before], check=True)
    use(site)
    site.complete("flush")
    operations, kills = len(site.take_journal()), 0
    for count in range(1, operations, operations // 24):
        shutil.rmtree(site.disk)
        subprocess.run(["cp", "-a", before, site.disk], check=True)
        site.next_fault = count, "kill"
        kills += site.attempt("flush").returncode != 0
        site.call("flush")
        assert_is_masked(site)
    assert kills >= 20


def test_a_cluster_gets_a_mask_from_a_reshard(site, cluster, topic):
    def config(mask, top=TOP):
        site.tables(table_text(topic, settings=OUTPUTS, columns=columns(mask), key='"phone"'), top=top)
        cluster.configure(2)

    node = cluster.nodes[0]
    config("")
    cluster.start(node)
    topic.send((0, message) for message in STORY)
    until(lambda: len(site.rejected()) == 2 and len(site.rows()) == 4, "the messages to be read")
    for day in ("2024-10-04", "2024-10-05"):
        node.call("snapshot", "t", day)
    cluster.leave()
    rows = [r | {"phone": hashed(r["phone"])} for r in site.rows()]

    config("hash")
    assert "zipperd reshard" in node.call("run", code=2).stderr
    node.call("reshard")
    assert_same(site.rows(), rows)
    assert snapshots(site.rows("snapshot")) == SNAPSHOTS and len(site.rejected()) == 2
    assert remains.holders(CLEAR, site.out, cluster.backups, node.state) == []

    cluster.start(node)
    topic.send((0, message) for message in [*STORY, debezium("u", 2 * DAY, person(NEW_PHONE, 50), person(NEW_PHONE))])
    until(lambda: len(site.rows()) == 5, "the new change")
    assert len(json.loads(node.call("history", "t", NEW_PHONE, "--json").stdout)) == 2
    cluster.leave()
    assert len(site.rows("changes")) == 6 and len(site.rejected()) == 2
    assert remains.holders(CLEAR, site.out, cluster.backups, node.state) == []

    config("hash", 'mask_key = "other";')
    for command in ("run", "reshard"):
        assert "'mask_key', and this config has another" in cluster.nodes[1].call(command, code=2).stderr


def test_a_discovered_field_loses_its_column_when_a_part_of_it_is_masked(site):
    configure(site, top=TOP)
    site.load([untyped("insert", 1, {"id": 1, "extra": {"mobile": PHONE}})])
    listed = '{ name = "mobile"; from = "extra"; path = "$.mobile"; type = "string"; mask = "hash"; }'
    configure(site, tables=f'{{ name = "shop_t"; columns = ({listed}); }}', top=TOP)
    assert (
        'the former column "extra"' in site.load([untyped("insert", 2, {"id": 2, "extra": {"mobile": PHONE}})]).stderr
    )
    assert versions(site, "mobile") == [(1, None), (2, hashed(PHONE))]
    assert_no_clear_value(site)
