"""A replay stores nothing again, and still adds what the state lacks."""

import pytest

from harness import Topic, as_lines, debezium, maxwell, row, table_text
from state_editor import edit_changes

KEYS = 200


def stored(site):
    entries = []
    edit_changes(site.folder / "var/state", lambda entry: entries.append(entry) or entry)
    return entries


def log(keys=range(KEYS)):
    return [debezium(op, 10 * key + step, row(op, key)) for key in keys for step, op in enumerate("cu")]


def test_a_file_that_is_loaded_again(site):
    site.table()
    site.load(log())
    before, chains = stored(site), site.chains()
    site.load(log())
    site.call("load", "-", stdin=as_lines(log(range(KEYS // 2))))
    assert stored(site) == before and site.chains() == chains


def test_a_file_that_has_grown_is_not_stored_a_third_time(site):
    site.table()
    site.load(log(range(KEYS // 2)))
    site.load(log())
    before = stored(site)
    site.load(log())
    assert stored(site) == before and site.ids() == sorted(2 * list(range(KEYS)))


def test_a_line_that_differs_is_stored(site):
    site.table()
    site.load(log())
    site.load([*log()[:-1], debezium("u", 10 * KEYS, row("new", KEYS - 1))])
    assert [version[1] for version in site.chains()[-3:]] == ["c", "u", "new"]


def values_after_growth(site, first, rest):
    """The second load is flushed after the lines that it repeats, so the store takes it in two writes."""
    first = [*(maxwell("insert", 1, row("a", key)) for key in range(KEYS + 1)), *first]
    site.serve_without_flushing(table_text())
    site.load(first)
    load = site.spawn("load", "-")
    load.stdin.write(as_lines(first).encode())
    load.stdin.flush()
    site.wait_for_changes(2 * len(first))
    site.call("flush")
    load.communicate(as_lines(rest).encode())
    assert load.returncode == 0
    return "".join(version[1] for version in site.chains() if version[0] == KEYS)


def update(second, old, new):
    return maxwell("update", second, row(new, KEYS), old={"v": old})


@pytest.mark.parametrize("cut", [2, 3, 4])
def test_flips_go_on_where_the_first_file_ended(site, cut):
    flips = [update(9, *values) for values in ["ab", "ba", "ab", "ba", "ab"]]
    assert values_after_growth(site, flips[:cut], flips[cut:]) == "ababab"


def test_a_resend_after_the_first_file_is_no_flip(site):
    sent = [update(9, "a", "b"), update(9, "b", "a"), update(500, "a", "c")]
    assert values_after_growth(site, sent, sent[:1]) == "abac"


def test_a_topic_that_is_read_again(site):
    topic = Topic(2)
    site.tables(table_text(topic))
    topic.send((message["after"]["id"] % 2, message) for message in log())
    site.call("backfill")
    before = stored(site)
    site.call("backfill", "--from", "earliest")
    assert stored(site) == before

    topic.send([(0, debezium("u", 10 * KEYS, row("new", 0)))])
    site.call("backfill", "--from", "earliest")
    assert len(stored(site)) == len(before) + 1 and site.chains()[2][1] == "new"
