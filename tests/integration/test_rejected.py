"""Dead letters as a problem, and the `rejected` command."""

import json
import shutil
from pathlib import Path

import pytest

from harness import ID_AND_V, Topic, brokers, debezium, insert, row, table_text, until
from problem_list import messages, problems

RELEASED = Path(__file__).parent / "released"
NUMBER = '{ name = "id"; type = "long"; }, { name = "v"; type = "long"; }'


def bad_key(n, **source):
    return debezium("c", n, row(n, f"private {n}"), **source)


def bad_value(n, **source):
    return debezium("c", n, row("private", n), **source)


def listed(site, *options):
    return json.loads(site.call("rejected", "list", "--json", *options).stdout)


def groups(site, *options):
    return sorted((letter["table"] or "", letter["cause"]) for letter in listed(site, *options))


def two_tables():
    return (table_text(name=name, settings=f'source = "{name}";', columns=NUMBER) for name in "ab")


BAD_FOR_TWO = [bad_key(1, table="a"), bad_value(2, table="a"), bad_value(3, table="a"), bad_value(4, table="b"), "{"]


def test_they_are_counted_by_table_and_cause_and_repeats_count_once(site):
    site.tables(*two_tables())
    for _ in range(2):
        site.load(BAD_FOR_TWO * 2, code=3)
        assert messages(site, "dead_letters") == [
            (None, "1 dead letter is waiting (by cause: 1 syntax)"),
            ("a", "3 dead letters are waiting (by cause: 1 key, 2 value)"),
            ("b", "1 dead letter is waiting (by cause: 1 value)"),
        ]
    assert "private" not in site.call("status", "--json").stdout


@pytest.mark.parametrize("setup", ["alone", "beside the service", "cluster", "stopped cluster"])
def test_list_and_discard_take_a_table_and_a_cause(site, cluster, setup):
    site.tables(*two_tables())
    user = site
    if "cluster" in setup:
        cluster.configure(shards=2)
        user = cluster.nodes[0]
    if setup in ("beside the service", "cluster"):
        user.serve()
    user.load(BAD_FOR_TWO, code=3)
    assert groups(user) == [("", "syntax"), ("a", "key"), ("a", "value"), ("a", "value"), ("b", "value")]
    assert groups(user, "--cause", "value", "--table", "b") == [("b", "value")]
    assert messages(user, "dead_letters")[1] == ("a", "3 dead letters are waiting (by cause: 1 key, 2 value)")

    assert "discarded 2 dead letters" in user.call("rejected", "discard", "--table", "a", "--cause", "value").stderr
    assert messages(user, "dead_letters")[1] == ("a", "1 dead letter is waiting (by cause: 1 key)")
    assert sorted(letter.get("table", "") for letter in user.rejected()) == ["", "a", "b"]

    user.call("rejected", "discard")
    assert problems(user, "dead_letters") == [] and user.rejected() == [] and listed(user) == []


def test_a_clusters_discard_holds_for_a_node_that_starts_from_the_backups(site, cluster):
    site.tables(*two_tables())
    cluster.configure(shards=2, backup_s=3600)
    first, second = cluster.nodes[:2]
    first.load(BAD_FOR_TWO, code=3)
    first.serve()
    first.call("rejected", "discard", "--table", "a")
    first.kill()
    second.serve()
    assert groups(second) == [("", "syntax"), ("b", "value")]


def test_a_line_of_the_list_has_the_table_cause_origin_and_reason(site):
    site.table(columns=NUMBER)
    site.call("load", "-", stdin=json.dumps(bad_value(1)) + "\n{\n", code=3)
    first, second = site.call("rejected", "list").stdout.splitlines()
    assert first == f"t  value  stdin:1: {site.rejected()[0]['reason']}"
    assert second.startswith("t  syntax  stdin:2: broken JSON")


def test_broken_json_counts_under_the_only_table_that_reads_its_topic(site, topic):
    site.tables(table_text(topic, name="a"), table_text(Topic(1), name="b"))
    service = site.serve()
    topic.send([(0, "{")])
    until(lambda: site.metric("zipperd_problems", code="dead_letters", table="a") == [1], "the letter to be counted")
    site.stop(service)
    site.serve()
    assert site.metric("zipperd_problems", code="dead_letters") == [1]
    site.call("rejected", "discard", "--table", "b")
    assert groups(site) == [("a", "syntax")]


def test_a_retry_that_goes_through_ends_the_problem(site):
    site.table(columns=f'{ID_AND_V}, {{ name = "n"; type = "long"; }}')
    site.load([debezium("c", 1, row("a", n="x", m=1))], code=3)
    site.table(columns=f'{ID_AND_V}, {{ name = "n"; type = "long"; from = "m"; }}')
    assert len(problems(site, "dead_letters")) == 1
    site.call("load", "--rejected")
    assert problems(site, "dead_letters") == []


@pytest.mark.parametrize("user", ["site", "node"])
def test_more_letters_than_a_page_are_each_listed_once(site, cluster, user):
    site.tables(table_text())
    cluster.configure(shards=1)
    user = site if user == "site" else cluster.nodes[0]
    lines = [f"{n} {'x' * 1000}" for n in range(2500)]
    user.load(lines, code=3)
    assert [letter["message"] for letter in listed(user)] == lines
    user.call("rejected", "discard")
    assert user.rejected() == [] and problems(user, "dead_letters") == []


def test_letters_of_a_table_that_has_left_the_config_can_be_discarded(site):
    a, b = two_tables()
    site.tables(a, b)
    site.load([bad_value(4, table="b")], code=3)
    site.tables(a)
    assert [table for table, _ in messages(site, "dead_letters")] == ["b"]
    site.call("rejected", "discard", "--table", "b")
    assert problems(site, "dead_letters") == []


def test_bad_usage_discards_nothing(site):
    site.table()
    site.load([insert(1), "{"], code=3)
    assert 'did you mean "syntax"' in site.call("rejected", "discard", "--cause", "sintax", code=2).stderr
    assert '"u"' in site.call("rejected", "discard", "--table", "u", code=2).stderr
    assert "list or discard" in site.call("rejected", "drop", code=2).stderr
    assert len(site.rejected()) == 1


def test_before_the_first_run_the_list_is_empty_and_nothing_is_written(site):
    site.table()
    assert listed(site) == [] and not (site.folder / "var").exists()


def test_letters_of_the_first_release_have_an_unknown_cause_until_they_are_retried(site):
    shutil.unpack_archive(RELEASED / "format-1.tar.gz", site.folder)
    assert messages(site, "dead_letters") == [("t", "1 dead letter is waiting (by cause: 1 unknown)")]
    assert groups(site, "--cause", "unknown") == [("t", "unknown")]
    site.call("load", "--rejected", code=3)
    assert messages(site, "dead_letters") == [("t", "1 dead letter is waiting (by cause: 1 syntax)")]
    site.call("rejected", "discard", "--table", "t")
    assert problems(site, "dead_letters") == [] and site.rejected() == []


def test_a_cluster_of_the_first_release_counts_its_letters_at_its_next_flush(site):
    shutil.unpack_archive(RELEASED / "cluster-2.tar.gz", site.folder)
    site.config.write_text(f'{site.config.read_text()}kafka = {{ brokers = "{brokers()}"; }};')
    site.call("flush")
    assert messages(site, "dead_letters") == [("t", "1 dead letter is waiting (by cause: 1 unknown)")]
