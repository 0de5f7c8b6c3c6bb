"""Input that can't be used: what is kept of it, retrying it, and stopping at it."""

import base64
import gzip
import json

import pytest

from harness import ID_AND_V, OPEN, Topic, as_lines, as_text, canal, debezium, insert, row, table_text

AS_INT = '{ name = "id"; type = "long"; }, { name = "v"; type = "int"; }'
AS_LONG = AS_INT.replace('"int"', '"long"')
LARGE = 2**40


def test_a_dead_letter_says_why_where_and_what(site):
    site.table(columns=AS_INT)
    message = canal("INSERT", 1, [row(5, 1), row(LARGE, 2), row(7, 3)])
    path = site.file(as_lines([debezium("c", 1, row(4, 4)), message]), ".jsonl")
    site.call("load", path, code=3)
    [letter] = site.rejected()
    assert str(LARGE) in letter["reason"] and '"v"' in letter["reason"]
    assert letter["origin"].endswith(f"{path.name}:2")
    assert (letter["table"], letter["row"], letter["message"]) == ("t", 1, as_text(message))
    assert site.ids() == [1, 3, 4]


@pytest.mark.parametrize(
    "message",
    [
        '{"op": "c"',
        "[1, 2]",
        '{"hello": 1}',
        as_text(insert(1)) + " junk",
        insert(1) | {"op": "x"},
        insert(1) | {"after": {"v": "a"}},
    ],
    ids=["cut", "array", "shape", "trailing-junk", "op", "no-key"],
)
def test_what_cannot_be_used_is_kept_as_it_came(site, message):
    site.table()
    site.load([message, insert(2)], code=3)
    assert [letter["message"] for letter in site.rejected()] == [as_text(message)] and site.ids() == [2]


def test_what_is_not_utf8_is_kept_in_base64(site):
    site.table()
    site.call("load", site.file(b'{"v": "\xd5\xe3"}\n', ".jsonl"), code=3)
    [letter] = site.rejected()
    assert base64.b64decode(letter["message_base64"]) == b'{"v": "\xd5\xe3"}' and "message" not in letter


def test_a_replay_adds_no_dead_letter(site):
    topic, bad = Topic(1), ["{broken", canal("INSERT", 1, [row("a", "x"), row("b", "y")])]
    topic.send((0, message) for message in bad * 2)
    site.tables(table_text(topic))
    site.call("backfill", code=3)
    assert len(site.rejected()) == 3 and all(topic.name in letter["origin"] for letter in site.rejected())
    site.call("backfill", code=3)
    site.load(bad, code=3)
    assert len(site.rejected()) == 3


def test_a_row_that_one_table_rejects_still_reaches_another(site, topic):
    topic.insert([1])
    site.tables(table_text(topic, columns=AS_INT), table_text(topic, name="u", columns=ID_AND_V))
    site.call("backfill", code=3)
    assert [letter["table"] for letter in site.rejected()] == ["t"]
    assert (site.ids("t"), site.ids("u")) == ([], [1])


def test_a_retry_removes_what_now_works_and_keeps_the_rest(site):
    site.table(columns=AS_INT)
    site.load([debezium("c", 1, row(LARGE)), debezium("c", 2, row("never", 2))], code=3)
    [hopeless] = [letter for letter in site.rejected() if "never" in letter["message"]]
    site.table(columns=AS_LONG)
    site.call("load", "--rejected", code=3)
    assert site.chains() == [(1, LARGE, 1, OPEN)]
    assert [(letter["origin"], letter["message"]) for letter in site.rejected()] == [
        (hopeless["origin"], hopeless["message"])
    ]


def test_a_retried_row_goes_back_to_its_place(site):
    site.table(columns=AS_INT)
    updates = canal("UPDATE", 5, [row(2), row(LARGE), row(3)], [{"v": 1}, {"v": 2}, {"v": LARGE}])
    site.load([canal("INSERT", 5, [row(1)]), updates], code=3)
    site.table(columns=AS_LONG)
    site.call("load", "--rejected")
    assert site.chains() == [(1, 1, 5, 5), (1, 2, 5, 5), (1, LARGE, 5, 5), (1, 3, 5, OPEN)]
    assert site.rejected() == []


def test_a_retry_through_the_service(site, topic):
    topic.send([(0, debezium("c", 1, row(LARGE)))])
    site.tables(table_text(topic, columns=AS_INT))
    service = site.start()
    topic.send([(0, debezium("c", 2, row(2, 2)))])
    site.wait_for_ids([2])
    site.stop(service)
    site.tables(table_text(topic, columns=AS_LONG))
    site.serve()
    site.call("load", "--rejected")
    assert site.ids() == [1, 2] and site.rejected() == []


def test_on_error_stop_flushes_what_came_before_and_names_the_line(site):
    site.table(top='on_error = "stop";')
    path = site.file(as_lines([insert(1), insert(2), "{broken", insert(3)]), ".jsonl")
    assert f"{path.name}:3" in site.call("load", path, code=1).stderr
    assert site.ids() == [1, 2]


def test_on_error_stop_holds_the_service_at_the_message(site):
    topic = Topic(1)
    topic.send([(0, insert(1)), (0, "{broken"), (0, insert(2))])
    site.tables(table_text(topic), top='on_error = "stop";', flush="interval_s = 3600;")
    for _ in range(2):
        assert topic.name in site.call("run", code=1).stderr.splitlines()[-1]
        assert site.ids() == [1]

    site.tables(table_text(topic))
    site.start()
    site.wait_for_ids([1, 2])
    assert [letter["message"] for letter in site.rejected()] == ["{broken"]


def test_a_dead_letter_is_one_line_whatever_the_message_holds(site):
    topic, message = Topic(1), '{\n"a": "\\u0000\0\u2028\r\n'
    topic.send([(0, message)])
    site.tables(table_text(topic))
    site.call("backfill", code=3)
    [path] = (site.out / "_rejected").iterdir()
    [line] = path.read_bytes().splitlines()
    assert json.loads(line)["message"] == message


def test_thousands_of_bad_rows_in_one_message_share_a_letter_until_they_go_through(site):
    site.table(columns=AS_INT)
    rows = [row(LARGE, key, padding="x" * 100) for key in range(4000)]
    message = canal("INSERT", 1, [*rows, row(1, 4000)])
    for _ in range(2):
        site.load([message], code=3)
        letters = site.rejected()
        assert [letter["row"] for letter in letters[:-1]] == list(range(len(letters) - 1))
        assert "row" not in letters[-1] and "later bad rows" in letters[-1]["reason"]
        assert sum(len(letter["message"]) for letter in letters) < 20 << 20
    assert site.ids() == [4000]

    site.table(columns=AS_LONG)
    site.call("load", "--rejected")
    assert site.ids() == list(range(4001)) and site.rejected() == []


def test_another_tables_row_in_another_format_is_skipped(site):
    site.table('format = "canal"; source = "shop.t";')
    site.load([debezium("c", 1, row("a"), table="other"), canal("INSERT", 2, [row("b", 2)])])
    assert site.ids() == [2] and site.rejected() == []
    assert "format" in site.load([insert(1)], code=3).stderr


@pytest.mark.parametrize(
    "start, remedy", [(gzip.compress(b"{}"), "zcat"), (b"PK\3\4\x14\0\6\0", "CSV")], ids=["gzip", "zip"]
)
def test_a_packed_file_is_refused_whole(site, start, remedy):
    site.table()
    assert remedy in site.call("load", site.file(start + b"\nmore\n", ".bin"), code=1).stderr
    assert site.rejected() == []


def test_csv_that_is_taken_for_events_draws_a_hint(site):
    site.table()
    assert "--format csv" in site.load(["id,v", "1,a"], code=3).stderr
    assert "--format csv" not in site.load(["id,v", insert(1)], code=3).stderr


def test_a_flood_keeps_each_dead_letter_once_and_in_order(site):
    """The large loads are stored in bulk. They repeat their own lines, and those that were stored before."""
    site.table(top="memory_mb = 128;")
    site.load(["{7", "{30001"], code=3)
    site.load((f"{{{number // 2}" for number in range(60_000)), code=3)
    site.load((f"{{{number}" for number in range(20_000, 60_000)), code=3)
    site.load((f"{{{number}" for number in range(56_500, 63_500)), code=3)
    site.load(["{8", "{last"], code=3)

    rest = (f"{{{number}" for number in range(63_500) if number not in (7, 30_001))
    want = ["{7", "{30001", *rest, "{last"]
    files = sorted((site.out / "_rejected").glob("*.jsonl"))
    assert [json.loads(line)["message"] for path in files for line in path.read_bytes().splitlines()] == want
    assert f"{len(want):,}" in site.call("status").stdout
    assert f"discarded {len(want):,} dead letters" in site.call("rejected", "discard").stderr
    assert site.rejected() == []


def test_how_a_message_is_escaped(site):
    site.table()
    site.call("load", site.file(b'{"\\/\x7f\xc3\xa9\n{\x1f\t\x00"\n{\xff\n', ".jsonl"), code=3)
    [path] = (site.out / "_rejected").glob("*.jsonl")
    assert [line.partition(b',"message')[2] for line in path.read_bytes().splitlines()] == [
        b'":"{\\"\\\\/\x7f\xc3\xa9"}',
        b'":"{\\u001F\\t\\u0000\\""}',
        b'_base64":"e/8="}',
    ]
