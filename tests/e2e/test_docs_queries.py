"""Runs every query in the README and docs/ on Spark, and compares its result with the simulated shop's truth."""

import re
from collections import Counter
from datetime import datetime

import pytest

import manual
import shop
from harness import Site, assert_same

CHANGES, TRUTH = manual.simulate_shop()
DAY, NOON = "2024-10-05", "2024-10-05 12:00:00"
SUMMARY = ("order_id", "order_status_code", "pay_amt")
# A call at the very second of every seventh change, and another just before it.
CALLS = [
    (2 * change.number + early, (change.after or change.before)["order_no"], shop.clock(change.second - early))
    for change in CHANGES[::7]
    for early in (0, 1)
]


def database_at(moment):
    """The live orders by number, from the shop's own row images and not from any intervals."""
    rows = {}
    for change in CHANGES:
        if shop.clock(change.second) <= moment:
            rows[(change.after or change.before)["order_no"]] = change.after
    return {number: shop.detail(row) for number, row in rows.items() if row and not row["is_del"]}


def pick(rows, columns=SUMMARY):
    return [tuple(row[column] for column in columns) for row in rows]


def by_status(rows):
    return list(Counter(row["order_status_code"] for row in rows).items())


def time_in_status():
    seconds = Counter()
    for row in TRUTH.zipper:
        if row["zipper_end_time"] != shop.OPEN_END:
            span = datetime.fromisoformat(row["zipper_end_time"]) - datetime.fromisoformat(row["zipper_start_time"])
            seconds[row["order_id"], row["order_status_code"]] += int(span.total_seconds())
    return [(*key, total) for key, total in seconds.items()]


def increment():
    return [
        (row["order_no"], "delete" if not c.after else "update" if c.before else "insert", row["order_status"])
        for c in CHANGES
        if shop.clock(c.second).startswith(DAY) and (row := c.after or c.before)
    ]


def status_at_calls():
    def status(order, moment):
        earlier = [c.after for c in lives[order] if shop.clock(c.second) <= moment]
        return earlier[-1]["order_status"] if earlier and earlier[-1] and not earlier[-1]["is_del"] else None

    lives = {}
    for change in CHANGES:
        lives.setdefault((change.after or change.before)["order_no"], []).append(change)
    return [(call, status(order, moment)) for call, order, moment in CALLS]


# By the comment on each query's first line.
EXPECTED = {
    "Orders by status, as they stood at noon on 5 October": lambda: by_status(database_at(NOON).values()),
    "Orders by status, at noon on 5 October in Shanghai": lambda: manual.statuses_at(CHANGES, NOON).items(),
    "One order's chain": lambda: pick(
        (row for row in TRUTH.zipper if row["order_id"] == CHANGES[0].after["order_no"]),
        ("zipper_version", "order_status_code", "zipper_start_time", "zipper_end_time"),
    ),
    "Unfinished orders, by their present status": lambda: by_status(
        row for row in TRUTH.latest if row["order_status_code"] not in (5, 6)
    ),
    "Current rows": lambda: pick(TRUTH.latest),
    "Current rows, from latest": lambda: pick(TRUTH.latest),
    "Every order as it was at one moment": lambda: pick(database_at(NOON).values()),
    "As-of join: the order's status when the customer called": status_at_calls,
    "Time in each status": time_in_status,
    "One day's increment": increment,
    "One day's snapshot": lambda: pick(database_at(f"{DAY} 23:59:59").values()),
}
# Whatever its fence says. The first table's CREATE TABLE is MySQL's, and goes through `init` below.
QUERIES = [
    block
    for block in manual.blocks("sql", "")
    if re.search(r"^\s*(SELECT|WITH)\b", block.text, re.MULTILINE | re.IGNORECASE)
]


def declare(spark, site, *options):
    script = site.call("ddl", site.name, "--dialect", "spark", *options).stdout
    for statement in script.split(";\n")[:-1]:
        spark.sql(statement)


@pytest.fixture(scope="module")
def orders(spark, tmp_path_factory):
    """Declares every table that the docs name, in a database of their own."""
    orders, first_table, readme = (Site(tmp_path_factory.mktemp(name)) for name in ("orders", "first_table", "readme"))
    manual.load_orders(orders, CHANGES)
    orders.call("snapshot", "orders", DAY)
    manual.draft_first_table(first_table)
    manual.load_first_table(first_table)
    manual.follow_the_readme(readme, CHANGES)

    spark.sql("CREATE DATABASE docs")
    spark.sql("USE docs")
    declare(spark, orders)
    declare(spark, orders, "--output", "snapshot")
    declare(spark, first_table)
    declare(spark, readme)
    spark.sql(f"CREATE VIEW calls (call_id, order_id, called_at) AS VALUES {', '.join(map(repr, CALLS))}")
    yield orders
    spark.sql("USE default")
    spark.sql("DROP DATABASE docs CASCADE")


def test_every_query_has_an_expected_result():
    assert sorted(query.title for query in QUERIES) == sorted(EXPECTED)


@pytest.mark.parametrize("query", QUERIES, ids=lambda query: query.title)
def test_a_query_gives_the_truth(spark, orders, query):
    expected = EXPECTED[query.title]()
    assert len(expected) > 1
    assert Counter(map(tuple, spark.sql(query.text).collect())) == Counter(expected)


def test_spark_reads_the_paths_of_one_commit(spark, orders, monkeypatch):
    monkeypatch.chdir(orders.folder)
    monkeypatch.setenv("PATH", manual.PATH_WITH_ZIPPERD)
    names = {"spark": spark}
    exec(manual.block_with("One commit in Spark", "python", manual.DOCS / "guides/querying.md"), names)
    assert_same([row.asDict() for row in names["orders"].collect()], TRUTH.latest)
