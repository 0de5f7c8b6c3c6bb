"""A merge-on-read table folds a long chain from a saved base, and gets the rows that a whole fold gives."""

from random import Random

import pytest

import iceberg
from harness import DAY, ID_AND_V, SEED, as_lines, debezium, row, table_text
from remains import holders
from state_editor import edit_changes

LENGTH = 3000
FIRST = "the-first-value-of-the-key"


def configure(site, settings="", columns=ID_AND_V):
    """The table "whole" is copy-on-write, so its flushes read every change."""
    merges = f'{settings} flush = {{ mode = "merge-on-read"; }};'
    tables = (
        table_text(name="t", settings=merges, columns=columns),
        table_text(name="whole", settings=settings, columns=columns),
    )
    site.tables(*tables, flush="interval_s = 3600; retain_s = 0;")


def updates(first, count):
    """One every ten minutes."""
    return [debezium("u", 600 * n, row(f"v{n}"), row(f"v{n - 1}")) for n in range(first, first + count)]


def versions(site, table):
    rows = iceberg.Table(iceberg.root(site, table=table)).rows()
    return sorted(rows, key=lambda version: version["zipper_version"])


def assert_equals_whole_fold(site):
    assert versions(site, "t") == versions(site, "whole")


@pytest.fixture
def long_chain(site):
    configure(site)
    site.load([debezium("c", 0, row(FIRST)), *updates(1, LENGTH)])


@pytest.mark.parametrize("resent", [[], updates(7, 1)], ids=["plain", "after a resend"])
def test_a_change_at_the_end_reads_none_of_the_early_ones(site, long_chain, resent):
    site.load(resent)
    assert edit_changes(site.folder / "var/state", lambda pack: b"" if FIRST.encode() in pack else pack) == 2
    for first, count in (LENGTH + 1, 1), (LENGTH + 2, 1000), (LENGTH + 1002, 1):
        site.call("load", "--table", "t", site.file(as_lines(updates(first, count)), ".jsonl"))
    assert [version["v"] for version in versions(site, "t")] == [FIRST, *(f"v{n}" for n in range(1, LENGTH + 1003))]
    assert "damaged" in site.load([debezium("u", 1, row("late"))], code=1).stderr


@pytest.mark.parametrize(
    "message",
    [
        debezium("u", 1, row("late")),
        debezium("u", 600 * (LENGTH - 5) + 1, row("a little late")),
        debezium("u", 600 * LENGTH + 1, row("sent long ago"), captured=5, pos=4),
        debezium("t", 600 * 100 + 1, None),
        debezium("d", 600 * LENGTH + 1, row(f"v{LENGTH}")),
        updates(7, 1)[0],
    ],
    ids=["late", "after the base", "sent before the base", "truncate", "delete", "repeat"],
)
def test_whatever_comes_next(site, message):
    configure(site, 'truncates = "close";')
    site.load(updates(1, LENGTH))
    for messages in [message], updates(LENGTH + 1, 600), updates(LENGTH + 601, 1):
        site.load(messages)
        assert_equals_whole_fold(site)


def test_other_settings_make_it_start_again(site, long_chain):
    more = f'{ID_AND_V}, {{ name = "n"; type = "long"; }}'
    for step, (settings, columns) in enumerate([('grain = "day";', ID_AND_V), ("", more), ("keep_days = 9;", more)]):
        configure(site, settings, columns)
        for half in range(2):
            site.load(updates(LENGTH + 1 + 2 * step + half, 1))
            site.call("flush")
            assert_equals_whole_fold(site)
    assert len(versions(site, "t")) < 12 * DAY / 600


def test_an_erasure_takes_the_base_too(site):
    configure(site)
    site.load(debezium("u", n, row(f"{FIRST} {n}")) for n in range(LENGTH))
    assert holders([FIRST], site.folder / "var/state")
    for table in "t", "whole":
        site.call("erase", table, 1)
    assert not holders([FIRST], site.folder / "var")


def test_a_history_that_is_read_in_portions(site):
    """Its values are several times what a flush keeps of one key, and some of its changes arrive late."""
    dice = Random(SEED)
    site.table(top="memory_mb = 128;")
    log = [debezium("u", n, row(f"{n} {'x' * 400}")) for n in range(20_000)]
    late = set(dice.sample(range(len(log)), 50))
    site.load(message for n, message in enumerate(log) if n not in late)
    site.load(log[n] for n in late)
    assert [int(version[1].split()[0]) for version in site.chains()] == list(range(len(log)))
