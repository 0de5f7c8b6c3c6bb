"""`zipperd check`: what it says of the config, the broker and each topic."""

import re

import pytest

from harness import ID_AND_V, T0, Topic, canal, clock, debezium, dms, goldengate, insert, maxwell, row, table_text


def lines_of(done):
    return [" ".join(line.split()) for line in done.stdout.splitlines()]


def contents(folder):
    return {path: path.is_file() and path.read_bytes() for path in folder.rglob("*")}


def test_it_describes_a_topic_and_converts_its_first_rows(site, topic):
    columns = f"""{ID_AND_V}, {{ name = "price"; from = "amount"; type = "decimal(6,2)"; }},
        {{ name = "city"; from = "home"; path = "$.city"; type = "string"; }}"""
    site.tables(table_text(topic, settings='source = "shop.t";', columns=columns))
    first = debezium("c", 7, row(None, "42", amount=12.5, home='{"city": "杭州"}'))
    rest = [debezium("u", 8, {"id": 42, "amount": 1, "home": None}), insert(2, table="other"), None]
    topic.send((0, message) for message in [first, *rest])
    said = lines_of(site.call("check"))
    for line in [
        f"Topic {topic.name}: 4 partitions, 4 messages",
        "formats Debezium JSON (3)",
        "sources shop.t (2), shop.other (1)",
        "skipped other_table (1), tombstone (1)",
        "Table t: 2 changes in the sample",
        f"The insert at {topic.name}[0]@0, logged {clock(7)}:",
        "id long id 42",
        "v string v null",
        "price decimal(6,2) amount 12.50",
        'city string home.city "杭州"',
        "v string v (not in the message)",
        "All is well.",
    ]:
        assert line in said


@pytest.mark.parametrize(
    "message, settings, name",
    [
        (canal("INSERT", 1, [row("a")]), "", "Canal JSON"),
        (maxwell("insert", 1, row("a")), "", "Maxwell JSON"),
        (goldengate("I", 1, row("a")), "", "GoldenGate JSON"),
        (dms("insert", 1, row("a")), "", "DMS JSON"),
        (row("a", at=clock(1)), 'format = "rows"; time = "at";', "plain JSON"),
    ],
    ids=["canal", "maxwell", "ogg", "dms", "rows"],
)
def test_it_names_the_format(site, topic, message, settings, name):
    site.tables(table_text(topic, settings=settings, columns=ID_AND_V + ', { name = "at"; type = "datetime"; }'))
    topic.send([(0, message)])
    said = lines_of(site.call("check"))
    assert f"formats {name} (1)" in said and 'v string v "a"' in said


@pytest.mark.parametrize(
    "messages, is_noted",
    [
        ([insert(1), insert(2)], True),
        ([canal("INSERT", 1, [row("a")])], True),
        ([maxwell("insert", 1, row("a"))], True),
        ([debezium("r", 1, row("a"), ts_ms=T0 * 1000 + 7), insert(2)], True),
        ([insert(1), insert(2, ts_ms=T0 * 1000 + 2007)], False),
        ([debezium("r", 1, row("a"))], False),
    ],
    ids=["debezium", "canal", "maxwell", "after_a_snapshot", "commit_times", "only_a_snapshot"],
)
def test_it_notes_a_log_with_only_statement_times(site, topic, messages, is_noted):
    site.tables(table_text(topic))
    topic.send((0, message) for message in messages)
    said = lines_of(site.call("check"))
    assert (f"Note: the log times in {topic.name} are whole seconds." in said) == is_noted
    assert said[-1] == "All is well."


def test_it_samples_both_ends_of_a_long_topic(site):
    topic = Topic(partitions=1)
    site.tables(table_text(topic))
    topic.send((0, "{broken" if offset in (3, 1000, 1999) else insert(offset)) for offset in range(2000))
    topic.expire(0, below=2)
    done = site.call("check", code=3)
    assert "1 partition, 1,998 messages" in done.stdout and "sampled 1,000" in lines_of(done)
    assert re.findall(r"^    \S+@(\d+): ", done.stdout, re.MULTILINE) == ["3", "1999"]
    assert "2 dead letters" in done.stderr


def test_it_writes_nothing(site, topic):
    site.tables(table_text(topic))
    topic.insert(range(10))
    topic.send([(0, debezium("c", 1, row("a", "seven")))])
    assert "seven" in site.call("check", code=3).stdout
    assert list(site.folder.iterdir()) == [site.config]

    site.load([insert(1)])
    before = contents(site.folder)
    assert "can follow this config" in site.call("check", code=3).stdout
    assert contents(site.folder) == before and topic.committed(site.group) == {}


def test_it_tries_an_edited_config_beside_the_service(site, topic):
    site.tables(table_text(topic))
    site.serve()
    topic.send([(0, debezium("c", 1, row("a", extra=5)))])
    site.wait_for_ids([1])

    site.tables(table_text(topic, columns=ID_AND_V + ', { name = "extra"; type = "int"; }'))
    assert "extra int extra 5" in lines_of(site.call("check"))
    site.tables(table_text(topic, key='"v"'))
    assert "backfill --rebuild" in site.call("check", code=2).stderr


def test_it_warns_of_drift(site, topic):
    columns = ID_AND_V + ', { name = "price"; type = "long"; }, { name = "at"; type = "datetime"; }'
    site.tables(table_text(topic, settings='time = "at";', columns=columns))
    topic.send((0, debezium("c", n, row("a", n, prices=1, at=clock(n - 8 * 3600)))) for n in range(5))
    said = site.call("check").stdout
    assert 'the field "price"; the nearest is "prices"' in said and "8 hours behind" in said
    assert "see the 2 warnings" in said


def test_it_warns_of_a_source_that_takes_nothing(site, topic):
    site.tables(table_text(topic, settings='source = "shop.tt";'))
    topic.insert(range(3))
    assert 'source = "shop.tt" takes none' in site.call("check").stdout


def test_an_empty_topic_is_fine(site, topic):
    site.tables(table_text(topic))
    assert f"Topic {topic.name}: 4 partitions, empty so far" in site.call("check").stdout


def test_a_table_with_no_topics_needs_no_broker(site, closed_port):
    site.tables(table_text(), at=closed_port)
    assert "Table t: no topics" in site.call("check").stdout


@pytest.mark.parametrize("missing", ["no-such-topic", "^no-such-.*"])
def test_a_missing_topic_is_exit_1_and_the_rest_is_still_shown(site, topic, missing):
    site.tables(table_text(topic, missing))
    topic.insert([1])
    done = site.call("check", code=1)
    assert f"no topic {missing}" in done.stderr and "1 change in the sample" in done.stdout


def test_an_unreachable_broker_is_exit_1(site, closed_port):
    site.tables(table_text("orders"), at=closed_port)
    assert f"cannot reach Kafka at {closed_port}" in site.call("check", code=1).stderr


def test_a_property_that_librdkafka_lacks_is_exit_2(site, topic):
    site.tables(table_text(topic), kafka='properties = ["no.such=1"];')
    assert "no.such" in site.call("check", code=2).stderr


def test_no_control_character_reaches_the_terminal(site, topic):
    noise = "a\x1b[2J\x00\x9b\r\n\x7fz"
    site.tables(table_text(topic))
    topic.send([(0, debezium("c", 1, row(noise), table=noise)), (0, debezium("c", 2, row("a", noise)))])
    done = site.call("check", code=3)
    assert r'"a\x1b[2J\x00\u009b\x0d\x0a\x7fz"' in done.stdout
    assert not re.search(r"[\x00-\x09\x0b-\x1f\x7f-\x9f]", done.stdout + done.stderr)
