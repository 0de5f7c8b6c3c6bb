"""What earlier releases wrote still opens, and what a later one wrote is refused. See released/make.py."""

import json
import re
import shutil
from decimal import Decimal
from pathlib import Path

import pytest

import iceberg
from databases_config import listed, untyped, versions
from harness import DAY, OPEN, Topic, brokers, debezium, insert, row
from masks import TOP, hashed
from published import committed_files, contents, newest_manifest
from released.make import LAKE_KEYS, archive_name, fill_lake, fill_many, internal_messages, state_format
from state_editor import amend_document

ARCHIVES, CLUSTERS, TOPICS, LAKES, MANY = (
    sorted(Path(__file__).parent.glob(f"released/{kind}-*.tar.gz"))
    for kind in ("format", "cluster", "topic", "lake", "many")
)
CHAINS = [
    (1, "a", None, 1, 3),
    (1, "c", None, 3, 5),
    (1, "e", Decimal("2.00"), DAY + 1, OPEN),
    (2, "b", None, 2, 5),
    (3, "订单", Decimal("1.25"), DAY, OPEN),
]


@pytest.fixture(params=ARCHIVES, ids=lambda path: path.name)
def released(request, site):
    shutil.unpack_archive(request.param, site.folder)


def assert_holds_the_archived_history(site):
    assert site.chains("v", "n") == CHAINS
    assert sorted((r["id"], r["v"]) for r in site.rows("latest")) == [(1, "e"), (3, "订单")]
    assert sorted(r["v"] for r in site.rows("changes") if r["zipper_op"] != "delete") == ["a", "b", "c", "e", "订单"]
    assert [letter["message"] for letter in site.rejected()] == ["not an event"]
    site.call("verify")


def test_the_format_of_this_release_has_an_archive(site):
    site.table()
    site.load([insert(1)])
    assert f"{archive_name('format', site, state_format(site))}.tar.gz" in [path.name for path in ARCHIVES]


def test_the_format_of_parquet_tables_has_an_archive(site):
    fill_lake(site)
    assert f"{archive_name('lake', site, state_format(site))}.tar.gz" in [path.name for path in LAKES]


@pytest.mark.parametrize("archive", LAKES, ids=lambda path: path.name)
def test_parquet_and_merge_on_read_tables_go_on(site, archive):
    shutil.unpack_archive(archive, site.folder)
    assert list(site.out.glob("m/_store/**/*-deletes.parquet"))
    before = site.files()
    site.call("flush")
    assert site.files() == before
    site.load([debezium("u", 30, row("c", 1))])
    for table in "t", "m":
        rows = iceberg.assert_is_true(site, table=table).rows()
        assert len(rows) == LAKE_KEYS + 2
        assert sorted(r["v"] for r in rows if r["id"] == 1 and r["zipper_version"] > 1) == ["b", "c"]
    site.call("verify")


def test_the_format_of_many_tables_has_an_archive(site):
    fill_many(site)
    assert f"{archive_name('many', site, state_format(site))}.tar.gz" in [path.name for path in MANY]


@pytest.mark.parametrize("archive", MANY, ids=lambda path: path.name)
def test_segments_and_appended_columns_go_on(site, archive):
    shutil.unpack_archive(archive, site.folder)
    site.name = "t0"
    before = committed_files(site)
    assert newest_manifest(site)["segments"] and [file["missing_columns"] for file in before.values()] == [1]
    site.load([debezium("c", 1, row("a", 1), table="t0")])
    assert committed_files(site) == before
    site.load([debezium("u", 2, row("b", 1, n=2), table="t0")])
    assert sorted((r["v"], r["n"]) for r in iceberg.assert_is_true(site).rows()) == [("a", None), ("b", 2)]
    site.call("verify")


@pytest.mark.parametrize("archive", sorted(ARCHIVES[0].parent.glob("database-*.tar.gz")), ids=lambda path: path.name)
def test_discovered_tables_go_on(site, archive):
    shutil.unpack_archive(archive, site.folder)
    assert {name: table["state"] for name, table in listed(site).items()} == {
        "shop_t": "active",
        "shop_keyless": "needs_key",
    }
    site.load([untyped("update", 9, row("x", n=3))])
    assert versions(site, "v", "gone", "n") == [
        (1, "1", True, None),
        (1, "2.5", None, 1),
        (1, "3", None, 2),
        (1, "x", None, 3),
    ]
    site.call("verify")


@pytest.mark.parametrize("archive", sorted(ARCHIVES[0].parent.glob("history-*.tar.gz")), ids=lambda path: path.name)
def test_stored_versions_and_erasures_go_on(site, archive):
    shutil.unpack_archive(archive, site.folder)
    shutil.rmtree(site.out / "t")
    site.call("verify", "--repair")
    site.load([debezium("c", 0, row("a", 1)), debezium("c", 10 * DAY, row("erased", 4))])
    starts = {(1, "b"): DAY, (2, "c"): 9 * DAY, (3, "old"): 2 * DAY, (5, "imported"): 0}
    assert site.chains() == [(key, hashed(v), start, OPEN) for (key, v), start in starts.items()]


def test_it_can_be_masked(site, released):
    text, count = re.subn(r'name = "v";', 'name = "v"; mask = "hash";', site.config.read_text())
    assert count == 1
    site.config.write_text(f"{TOP}\n{text}")
    site.call("flush")
    assert site.chains("v", "n") == [(key, hashed(v), *rest) for key, v, *rest in CHAINS]
    site.call("verify")


def test_it_opens_and_nothing_is_rewritten(site, released):
    before = site.files()
    site.call("flush")
    assert_holds_the_archived_history(site)
    assert site.files() == before
    assert [r["v"] for r in json.loads(site.call("history", "t", 1, "--json").stdout)] == ["a", "c", "e"]


def test_its_input_log_goes_on(site, released):
    before = newest_manifest(site)["intake"]["ledger"]
    for key in 8, 9:
        site.load([insert(key)])
    after = newest_manifest(site)["intake"]["ledger"]
    assert before and after[:-2] == before


def test_its_state_alone_gives_the_same_files(site, released):
    shutil.rmtree(site.out)
    site.call("verify", "--repair")
    assert_holds_the_archived_history(site)


def test_its_backup_restores(site, released):
    shutil.rmtree(site.folder / "var/state")
    site.call("restore")
    site.call("flush")
    assert_holds_the_archived_history(site)


def test_its_changes_and_dead_letters_are_known_as_repeats(site, released):
    before = site.files() | site.files("changes")
    site.load([debezium("c", 1, row("a", 1)), debezium("t", 5, None), "not an event"], code=3)
    assert_holds_the_archived_history(site)
    assert site.files() | site.files("changes") == before


def test_a_late_change_goes_in_ahead_of_its_truncate(site, released):
    site.load([debezium("u", 4, row("late", 2, n=7))])
    assert site.chains("v", "n") == [*CHAINS[:3], (2, "b", None, 2, 4), (2, "late", Decimal("7.00"), 4, 5), CHAINS[4]]


def test_it_becomes_a_cluster_whose_formats_have_archives(site, released):
    site.call("flush")
    state = state_format(site)
    site.config.write_text(
        f'{site.config.read_text()}cluster = {{ shards = 3; }}; kafka = {{ brokers = "{brokers()}"; }};'
    )
    site.call("reshard")
    assert_holds_the_archived_history(site)
    assert f"{archive_name('cluster', site, state)}.tar.gz" in [path.name for path in CLUSTERS]
    [(_, message), *_] = internal_messages(site)
    assert f"topic-{message[2]}.tar.gz" in [path.name for path in TOPICS]


@pytest.mark.parametrize("archive", CLUSTERS, ids=lambda path: path.name)
def test_a_cluster_opens_from_its_backups_and_keys_find_their_shards(site, archive):
    shutil.unpack_archive(archive, site.folder)
    shutil.rmtree(site.folder / "var/state")
    site.config.write_text(f'{site.config.read_text()}kafka = {{ brokers = "{brokers()}"; }};')
    before = site.files()
    site.load([debezium("c", 1, row("a", 1)), debezium("c", 2, row("b", 2)), "not an event"], code=3)
    assert_holds_the_archived_history(site)
    assert site.files() == before
    site.config.write_text(re.sub(r"cluster = \{.*?\};", "", site.config.read_text()))
    site.call("reshard")
    assert_holds_the_archived_history(site)


@pytest.mark.parametrize("archive", TOPICS, ids=lambda path: path.name)
def test_messages_that_wait_in_the_internal_topic_are_applied(site, archive):
    shutil.unpack_archive(archive, site.folder)
    site.config.write_text(f'{site.config.read_text()}kafka = {{ brokers = "{brokers()}"; }};')
    topic = Topic(3)
    charter = max(site.out.glob("_manifests/0/*.json"))
    charter.write_text(charter.read_text().replace(newest_manifest(site)["charter"]["topic"], topic.name))
    topic.send(
        (shard, bytes.fromhex(value)) for shard, value in json.loads((site.folder / "messages.json").read_text())
    )
    site.call("flush")
    assert [version for version in site.chains() if version[-1] == OPEN] == [
        (key, "sent", DAY + 9, OPEN) for key in (1, 3)
    ]


def assert_refused_as_newer(site):
    before = contents(site.out)
    for command in (["run"], ["flush"], ["status"], ["verify", "--repair"]):
        complaint = site.call(*command, code=1).stderr
        assert "format 999" in complaint and "run a newer release" in complaint
    assert contents(site.out) == before


def test_a_newer_output_is_refused(site, released):
    newest = max(site.out.glob("_manifests/0/*.json"))
    newest.write_text(json.dumps(newest_manifest(site) | {"format": 999}))
    assert_refused_as_newer(site)


def test_a_newer_state_is_refused(site, released):
    amend_document(site.folder / "var/state", "identity", format=999)
    assert_refused_as_newer(site)
