"""Dates and numbers as spreadsheets write them. tests/unit/test_csv_values.c has the many spellings."""

from datetime import date
from decimal import Decimal

import pytest

from harness import clock, table_text
from problem_list import problems

AT = clock(10)
COLUMNS = (
    '{ name = "id"; type = "long"; }, { name = "at"; type = "datetime"; }, '
    '{ name = "day"; type = "date"; }, { name = "amount"; type = "decimal(12,3)"; }'
)
DMY, MDY, COMMA = ["--date-order", "dmy"], ["--date-order", "mdy"], ["--decimal-comma"]
OCTOBER_4 = date(2024, 10, 4)


@pytest.fixture(autouse=True)
def table(site):
    site.tables(table_text(settings='time = "at";', columns=COLUMNS))


@pytest.fixture(params=["alone", "served", "cluster"])
def runner(request, site, table, cluster):
    """Where the commands are run."""
    if request.param == "served":
        site.serve()
    if request.param != "cluster":
        return site
    cluster.configure(shards=2)
    cluster.start(*cluster.nodes[:2])
    return cluster.nodes[0]


def dump(site, *rows):
    return site.file("id;at;day;amount\n" + "".join(f"{n};{AT};{r}\n" for n, r in enumerate(rows, 1)), ".csv")


def values(site):
    return {r["id"]: (r["day"], r["amount"]) for r in site.rows()}


def test_ambiguous_rows_wait_until_an_option_settles_them(site, runner):
    path = dump(site, "14.10.2024;1.234,5", "04.10.2024;7", "04.10.2024;1,234")
    assert "--date-order dmy" in runner.call("load", path, code=3).stderr
    assert values(site) == {1: (date(2024, 10, 14), Decimal("1234.5"))} and len(site.rejected()) == 2

    assert "--decimal-comma" in runner.call("load", "--rejected", *DMY, code=3).stderr
    assert values(site)[2] == (OCTOBER_4, 7) and len(site.rejected()) == 1

    runner.call("load", "--rejected", *COMMA)  # The letter remembers the date order.
    assert values(site)[3] == (OCTOBER_4, Decimal("1.234")) and site.rejected() == []


def test_loading_again_with_the_options_clears_the_dead_letters(site, runner):
    path = dump(site, "04.10.2024;7", "2024-10-04;1,234", "04.10.2024;many")
    runner.call("load", path, code=3)
    runner.call("load", *DMY, *COMMA, path, code=3)
    assert values(site) == {1: (OCTOBER_4, 7), 2: (OCTOBER_4, Decimal("1.234"))}
    assert ["many" in letter["message"] for letter in site.rejected()] == [True]
    assert "1 dead letter is" in problems(runner, "dead_letters")[0]["message"]


def test_a_dead_letter_is_retried_as_its_file_was_read(site):
    site.call("load", *MDY, *COMMA, dump(site, "10/04/2024;1.234.567.890", "10/04/2024;x"), code=3)
    site.tables(table_text(settings='time = "at";', columns=COLUMNS.replace("12,3", "15,3")))
    site.call("load", "--rejected", code=3)
    assert values(site) == {1: (OCTOBER_4, 1234567890)}


def test_semicolons_put_a_thousands_comma_in_doubt_even_in_a_retry(site):
    text = f'id,at\n"1,001",{AT}\n'
    site.call("load", site.file(text, ".csv"))
    site.call("load", site.file(f"id;at\n1,002;{AT}\n", ".csv"), code=3)
    site.call("load", "--rejected", code=3)
    assert site.ids() == [1001]
    site.call("load", "--rejected", "--decimal-point")
    assert site.ids() == [1001, 1002]


@pytest.mark.parametrize("other, code", [("12,5", 3), ("1.234,567", 3), ("12.5", 0), ("1,234.5", 0)])
def test_a_decimal_comma_in_the_first_rows_puts_a_point_in_doubt(site, other, code):
    path = site.file(f"id\tat\tamount\tunused\n1\t{AT}\t1.234\t1,2\n2\t{AT}\t{other}\t\n", ".tsv")
    assert ("--decimal-comma" in site.call("load", path, code=code).stderr) == (code == 3)
    assert site.ids() == ([2] if code == 3 else [1, 2])


def test_a_rebuild_takes_the_options_and_corrects_a_wrong_one(site):
    path = dump(site, "04/10/2024;1.234")
    site.call("load", *MDY, path)
    assert values(site) == {1: (date(2024, 4, 10), Decimal("1.234"))}
    site.call("backfill", "--rebuild", path, code=1)
    site.call("backfill", "--rebuild", *DMY, *COMMA, path)
    assert values(site) == {1: (OCTOBER_4, 1234)}


@pytest.mark.parametrize(
    "options, rows, warning",
    [
        (DMY, ["04/10/2024;1", "10/14/2024;1"], "dates that can only be month-first"),
        (MDY, ["04/10/2024;1", "14/10/2024;1"], "dates that can only be day-first"),
        ([], [";1.234"] * 100 + [";12,5"], "rebuild the table with --decimal-comma"),
        (COMMA, [";1.234", ";12.5"], "rebuild the table with --decimal-point"),
    ],
)
def test_values_that_disagree_with_the_rest_of_their_file_are_warned_of(site, options, rows, warning):
    assert warning not in site.call("load", *options, dump(site, rows[0])).stderr
    assert warning in site.call("load", *options, dump(site, *rows)).stderr


@pytest.mark.parametrize(
    "command, words",
    [
        (["load", "--date-order", "ymd", "-"], "dmy or mdy"),
        (["load", "--decimal-comma", "--decimal-point", "-"], "either"),
        (["backfill", *DMY], "--rebuild"),
    ],
)
def test_bad_usage(site, command, words):
    assert words in site.call(*command, code=2).stderr
