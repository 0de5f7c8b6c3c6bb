"""Help, usage faults and exit codes."""

import re
import subprocess

import pytest

from harness import BINARY, as_lines, insert, table_text

COMMANDS = [
    "run",
    "backfill",
    "load",
    "history",
    "snapshot",
    "flush",
    "status",
    "files",
    "check",
    "init",
    "ddl",
    "demo",
]


def zipperd(*arguments, code=0):
    done = subprocess.run(
        [BINARY, *map(str, arguments)], capture_output=True, text=True, timeout=60, stdin=subprocess.DEVNULL
    )
    assert done.returncode == code, done.stderr
    return done


def test_version():
    assert re.match(r"zipperd \d+\.\d+\.\d+\b", zipperd("--version").stdout)


def test_help_lists_every_command():
    assert set(COMMANDS) <= set(re.findall(r"^ +(\w+)", zipperd("--help").stdout, re.MULTILINE))


@pytest.mark.parametrize("command", COMMANDS)
def test_each_command_has_help_with_an_example(command):
    assert f"zipperd {command}" in zipperd(command, "--help").stdout.partition("Example")[2]


def test_no_command_is_bad_usage():
    done = zipperd(code=2)
    assert done.stdout == "" and "--help" in done.stderr


def test_a_mistyped_command_is_met_with_the_nearest():
    assert "backfill" in zipperd("bakfill", code=2).stderr


@pytest.mark.parametrize(
    "arguments, hint",
    [
        (["expunge"], '"expunge"; see `zipperd --help`'),
        (["laod"], 'did you mean "load"?'),
        (["load", "--recursive", "-"], "--recursive; see `zipperd load --help`"),
        (["load", "--tabel", "t", "-"], "did you mean --table?"),
        (["history", "orders", "1"], "use a name from its 'tables'"),
        (["files", "t", "parquet"], '"parquet"; choose from zipper'),
        (["status", "--log-format", "xml"], '"xml"; choose from text and json'),
        (["rejected", "list", "--cause", "weather"], '"weather"; choose from '),
        (["acknowledge", "everything"], '"everything"; choose from '),
    ],
)
def test_a_name_is_suggested_only_when_it_is_close(site, arguments, hint):
    site.table()
    said = site.call(*arguments, code=2).stderr
    assert hint in said and ("did you mean" in said) == ("did you mean" in hint)


def test_a_config_that_is_missing_is_named(site):
    assert "-c" in zipperd("flush", code=2).stderr
    assert str(site.config) in site.call("flush", code=2).stderr


@pytest.mark.parametrize(
    "arguments, word",
    [
        (["load"], "files"),
        (["load", "--tabel", "t", "-"], "--tabel"),
        (["load", "-", "--table"], "--table"),
        (["load", "--table", "tt", "-"], "tt"),
        (["history", "t"], "KEY"),
        (["history", "t", "1", "2"], "id"),
        (["history", "t", "seven"], "seven"),
        (["history", "t", "1", "--at", "noon"], "noon"),
        (["snapshot", "t", "2024-02-30"], "2024-02-30"),
        (["files", "t", "zippers"], "zippers"),
        (["flush", "now"], "usage"),
        (["backfill"], "topics"),
    ],
    ids=str,
)
def test_bad_usage_is_exit_2_and_says_what_is_wrong(site, closed_port, arguments, word):
    site.tables(table_text(), at=closed_port)
    site.load([insert(1)])
    done = site.call(*arguments, code=2)
    assert done.stdout == "" and word in done.stderr


def test_a_file_that_is_missing_is_exit_1_and_nothing_is_loaded(site):
    site.table()
    present = site.file(as_lines([insert(1)]), ".jsonl")
    assert "nowhere.jsonl" in site.call("load", present, site.folder / "nowhere.jsonl", code=1).stderr
    site.call("flush")
    assert site.ids() == []


def test_load_reads_files_and_stdin_together(site):
    site.table()
    first, last = (site.file(as_lines([insert(key)]), ".jsonl") for key in (1, 3))
    site.call("load", first, "-", last, stdin=as_lines([insert(2)]).rstrip())
    assert site.ids() == [1, 2, 3]


def test_paths_start_at_the_config_file(site, monkeypatch):
    site.table()
    (site.folder / "elsewhere").mkdir()
    monkeypatch.chdir(site.folder / "elsewhere")
    zipperd("load", "-c", "../zipperd.conf", site.file(as_lines([insert(1)]), ".jsonl"))
    assert site.ids() == [1] and list((site.folder / "elsewhere").iterdir()) == []
