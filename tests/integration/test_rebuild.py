"""`backfill --rebuild`, with the service stopped and with it running."""

import os

import pytest

from harness import OPEN, Topic, as_lines, debezium, insert, row, table_text, until

V_AS_LONG = '{ name = "id"; type = "long"; }, { name = "v"; type = "long"; }'


@pytest.fixture(params=["alone", "served"])
def begin(request, site):
    """Call it once the config is final: it starts the service, or does not."""
    return site.serve if request.param == "served" else lambda: None


@pytest.fixture
def topic(site):
    """Keys 1 and 2, which are in the table."""
    made = Topic(1)
    made.send([(0, debezium("c", 1, row("7", 1, w="x"))), (0, debezium("c", 2, row("7", 2, w="y")))])
    site.tables(table_text(made))
    site.call("backfill")
    return made


def test_follows_a_new_type(site, topic):
    site.tables(table_text(topic, columns=V_AS_LONG))
    site.call("backfill", code=2)
    site.call("backfill", "--rebuild")
    site.load([debezium("u", 3, row("8"))])
    assert site.chains() == [(1, 7, 1, 3), (1, 8, 3, OPEN), (2, 7, 2, OPEN)]


def test_follows_a_new_key(site, topic):
    site.tables(table_text(topic, key='"v"'))
    site.call("backfill", "--rebuild")
    assert site.chains() == [(1, "7", 1, 2), (2, "7", 2, OPEN)]


def test_follows_a_new_timezone(site, topic):
    site.config.write_text(site.config.read_text().replace("Asia/Shanghai", "UTC"))
    site.call("backfill", "--rebuild")
    assert [r["pt"] for r in site.rows()] == ["2024-10-03"] * 2


def test_reads_old_messages_the_new_way(site, topic, begin):
    site.tables(
        table_text(topic, columns='{ name = "id"; type = "long"; }, { name = "v"; type = "string"; from = "w"; }')
    )
    begin()
    site.call("backfill", "--rebuild")
    assert site.chains() == [(1, "x", 1, OPEN), (2, "y", 2, OPEN)]


def test_will_not_lose_what_was_loaded_from_a_file(site, topic, begin):
    dump = site.file(as_lines([insert(3)]), ".jsonl")
    site.call("load", dump)
    begin()
    before = site.files()
    assert "--force" in site.call("backfill", "--rebuild", code=1).stderr
    assert site.files() == before
    site.call("backfill", "--rebuild", dump)
    assert site.ids() == [1, 2, 3]
    site.call("backfill", "--rebuild", "--force")
    assert site.ids() == [1, 2]


def test_will_not_lose_what_the_topic_has_dropped(site, topic, begin):
    topic.expire(0, below=1)
    topic.insert([3, 4])  # the new table is the larger, and still lacks history
    begin()
    site.call("backfill", "--rebuild", code=1)
    assert 1 in site.ids()
    site.call("backfill", "--rebuild", "--force")
    assert site.ids() == [2, 3, 4]


def test_will_not_lose_a_truncate(site, topic):
    site.tables(table_text(topic, settings='truncates = "close";'))
    site.load([debezium("t", 9, None)])
    site.call("backfill", "--rebuild", code=1)
    assert site.chains() == [(1, "7", 1, 9), (2, "7", 2, 9)]


def test_a_refused_rebuild_leaves_the_old_config_working(site, topic):
    site.load([debezium("c", 3, row("7", 3))])
    site.tables(table_text(topic, columns=V_AS_LONG))
    site.call("backfill", "--rebuild", code=1)
    site.tables(table_text(topic))
    site.load([insert(4)])
    assert site.ids() == [1, 2, 3, 4]


def test_a_table_with_no_topics_is_rebuilt_from_files(site):
    dump = site.file(as_lines([debezium("c", 1, row("7"))]), ".jsonl")
    site.table()
    site.call("load", dump)
    site.table(columns=V_AS_LONG)
    site.call("backfill", "--rebuild", dump)
    assert site.chains() == [(1, 7, 1, OPEN)]


def test_other_tables_are_left_alone(site, topic, begin):
    site.tables(table_text(topic), table_text(topic, name="u"))
    site.call("backfill")
    site.call("load", "--table", "t", site.file(as_lines([insert(3)]), ".jsonl"))
    begin()
    before = site.files()
    site.call("backfill", "--rebuild", "--table", "u")
    assert site.files() == before and site.ids("u") == [1, 2]


def test_the_service_goes_on_with_the_new_table(site, topic):
    service = site.serve()
    site.call("backfill", "--rebuild")
    topic.insert([3])
    site.wait_for_ids([1, 2, 3])
    site.stop(service)
    topic.insert([4])
    site.start()
    site.wait_for_ids([1, 2, 3, 4])


def start_slow_rebuild(site):
    """Returns the command, and the pipe that it is part of the way through."""
    path = site.folder / "slow.jsonl"
    os.mkfifo(path)
    rebuild = site.spawn("backfill", "--rebuild", path)
    pipes = []
    until(lambda: pipes.append(os.open(path, os.O_WRONLY | os.O_NONBLOCK)) is None, "the rebuild to open its file")
    os.set_blocking(pipes[0], True)
    pipe = os.fdopen(pipes[0], "w")
    pipe.write(as_lines(map(insert, range(100, 2000))))  # more than a pipe holds
    pipe.flush()
    return rebuild, pipe


def test_readers_see_the_old_table_until_the_new_one_is_whole(site, topic):
    site.serve()
    rebuild, pipe = start_slow_rebuild(site)
    with pipe:
        topic.insert([3])
        site.wait_for_ids([1, 2, 3])
    assert rebuild.wait(60) == 0
    assert site.ids() == [1, 2, 3, *range(100, 2000)]


def test_a_rebuild_that_is_killed_leaves_no_trace(site, topic, begin):
    begin()
    rebuild, pipe = start_slow_rebuild(site)
    with pipe:
        rebuild.kill()
        rebuild.wait()
        more = site.file(as_lines([insert(3)]), ".jsonl")
        until(lambda: site.spawn("load", more).wait(30) == 0, "the rebuild to give way to a load")
    assert site.ids() == [1, 2, 3]


def test_a_loss_is_told_by_position_and_counts_repeats_once(site):
    flips = [debezium("u", 5, row(v), pos=n) for n, v in enumerate("aba")]
    site.table()
    site.load(flips)
    site.load(flips[::-1])
    said = site.call("backfill", "--rebuild", site.file(as_lines(flips[:2]), ".jsonl"), code=1).stderr
    assert "would lack 1 of" in said


def rebuild_with(site, old, new, rows, code):
    """Loads the rows under the old columns, and rebuilds under the new ones. Returns what that said."""
    dump = site.file(as_lines(debezium("c", key, {"id": key} | r) for key, r in enumerate(rows, 1)), ".jsonl")
    site.table(columns=f'{{ name = "id"; type = "long"; }}, {old}')
    site.call("load", dump)
    site.table(columns=f'{{ name = "id"; type = "long"; }}, {new}')
    return site.call("backfill", "--rebuild", dump, code=code).stderr


V = '{ name = "v"; type = "string"; }'
WIDE = ", ".join(f'{{ name = "c{n}"; type = "int"; }}' for n in range(70))


@pytest.mark.parametrize(
    "old, new, value",
    [
        (V, '{ name = "v"; type = "string"; from = "renamed"; }', "x"),
        (V, '{ name = "v"; type = "string"; from = "renamed"; }', None),
        (V, '{ name = "v"; type = "string"; path = "$.a"; }', "x"),
        (V, '{ name = "v"; type = "long"; invalid = "null"; }', "x"),
        (f"{V}, {WIDE}", f'{WIDE}, {{ name = "v"; type = "long"; invalid = "null"; }}', "x"),
    ],
    ids=["field", "null", "path", "type", "moved"],
)
def test_will_not_lose_a_value(site, old, new, value):
    said = rebuild_with(site, old, new, [{"v": value}, {}], code=1)
    assert 'stored values in 1 change, as in the column "v"' in said and "--force" in said
    assert [r["v"] for r in site.rows() if r["id"] == 1] == [value]


@pytest.mark.parametrize(
    "new, value",
    [
        ('{ name = "other"; type = "string"; }', "x"),
        ('{ name = "v"; type = "long"; }', ""),
        ('{ name = "v"; type = "long"; invalid = "nearest"; }', "1.5"),
    ],
    ids=["dropped", "empty", "rounded"],
)
def test_what_is_no_loss_of_a_value(site, new, value):
    rebuild_with(site, V, new, [{"v": value}], code=0)
    assert site.ids() == [1]


def test_a_renamed_field_is_rebuilt_from_both_names_or_by_force(site):
    def read_from(names):
        site.table(columns=f'{{ name = "id"; type = "long"; }}, {{ name = "v"; type = "string"; from = {names}; }}')

    files = []
    for key, name in (1, "phone"), (2, "mobile"):
        files.append(site.file(as_lines([debezium("c", key, {"id": key, name: "x"})]), ".jsonl"))
        read_from(f'"{name}"')
        site.call("load", files[-1])
    site.call("backfill", "--rebuild", *files, code=1)
    read_from('["mobile", "phone"]')
    site.call("backfill", "--rebuild", *files)
    assert site.chains() == [(1, "x", 1, OPEN), (2, "x", 2, OPEN)]
    read_from('"mobile"')
    site.call("backfill", "--rebuild", "--force", *files)
    assert site.chains() == [(1, None, 1, OPEN), (2, "x", 2, OPEN)]


def test_a_change_that_was_stored_without_a_position_is_found_with_one(site):
    """An earlier release kept no position of some producers."""
    site.table()
    unpositioned = debezium("c", 1, row("a"), file=None, pos=None)
    site.load([unpositioned])
    site.call("backfill", "--rebuild", site.file(as_lines([debezium("c", 1, row("a"))]), ".jsonl"))
    site.call("backfill", "--rebuild", site.file(as_lines([unpositioned]), ".jsonl"), code=1)


def test_changes_of_one_commit_are_told_apart(site):
    source = {"connector": "sqlserver", "ts_ms": 1728000000000, "commit_lsn": "00000027:00000758:0005"}
    flips = [
        debezium("u", 5, row(v)) | {"source": source | {"change_lsn": f"00000027:00000758:000{n}"}}
        for n, v in enumerate("aba")
    ]
    site.table()
    site.load(flips)
    said = site.call("backfill", "--rebuild", site.file(as_lines(flips[:2]), ".jsonl"), code=1).stderr
    assert "would lack 1 of" in said
