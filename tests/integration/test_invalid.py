"""Each use of `invalid` shows. tests/unit/test_convert.c has what the values become."""

from harness import debezium, row, table_text, until
from problem_list import problems

COLUMNS = '{ name = "id"; type = "long"; }, { name = "v"; type = "int"; }, { name = "w"; type = "int"; }'
LENIENT = 'invalid = "nearest";'
THREE_INVALID = [debezium("c", 1, row("x", 1, w=1.5)), debezium("c", 2, row("x", 2, w=2)), debezium("c", 3, row(3, 3))]


def test_a_load_tells_and_the_problem_stays_until_it_is_acknowledged(site):
    site.table(LENIENT, COLUMNS)
    assert "nearest value" not in site.load(THREE_INVALID[2:]).stderr and not problems(site, "invalid_values")
    assert "3 values became null or the nearest" in site.load(THREE_INVALID).stderr
    site.call("flush")
    [problem] = problems(site, "invalid_values")
    assert (problem["table"], problem["severity"]) == ("t", "info") and problem["message"].startswith("3 values")
    site.call("acknowledge", "invalid_values")
    assert not problems(site, "invalid_values")
    site.load(THREE_INVALID[1:])
    assert problems(site, "invalid_values")[0]["message"].startswith("1 value ")


def test_a_row_that_is_rejected_counts_nothing(site):
    site.table(LENIENT, COLUMNS.replace('"w"; type = "int";', '"w"; type = "int"; invalid = "reject";'))
    site.load(THREE_INVALID[:1], code=3)
    assert not problems(site, "invalid_values")


def test_the_service_counts_for_each_table(site, topic):
    site.tables(table_text(topic, settings=LENIENT, columns=COLUMNS), table_text(topic, name="u"))
    site.serve()
    topic.send(enumerate(THREE_INVALID))
    site.wait_for_ids([1, 2, 3])
    until(lambda: site.metric("zipperd_invalid_values_total") == [3, 0], "the values to be counted")
    assert "with 3 invalid values replaced" in site.call("status").stdout
    site.call("flush")
    assert site.metric("zipperd_problems", code="invalid_values", table="t") == [1]
    site.call("acknowledge", "invalid_values")
    site.call("flush")
    assert not problems(site, "invalid_values")


def test_a_cluster_adds_up_its_nodes(site, topic, cluster):
    site.tables(table_text(topic, settings=LENIENT, columns=COLUMNS))
    cluster.configure(shards=2)
    first, second, _ = cluster.nodes
    cluster.start(first, second)
    first.load(THREE_INVALID[:1])
    second.load(THREE_INVALID[1:])
    until(lambda: cluster.status()["tables"][0]["invalid_values"] == 3, "the counts to be added up")
    assert problems(first, "invalid_values")
