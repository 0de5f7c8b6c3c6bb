"""The problems new_field and missing_field."""

import json
import re

import pytest

from harness import ID_AND_V, canal, debezium, insert, maxwell, row, table_text, until
from problem_list import messages

ID = '{ name = "id"; type = "long"; }'


def fields(site, code):
    """The first field that each problem names."""
    return [re.findall(r'"(.*?)"', message)[0] for _, message in messages(site, code)]


def both(site):
    return fields(site, "new_field"), fields(site, "missing_field")


def renamed(key):
    return debezium("c", key, {"id": key, "v2": "private"})


def test_a_new_field_is_listed_until_a_column_takes_it(site):
    site.table()
    site.load([debezium("c", 1, row("a", never_read=1))])
    assert both(site) == ([], [])
    site.load([debezium("c", 2, row("a", 2, never_read=1, coupon="private"))])
    site.load([insert(3)])
    [(table, message)] = messages(site, "new_field")
    assert table == "t" and '"coupon"' in message and "private" not in site.call("status", "--json").stdout
    site.table(columns=ID_AND_V + ', { name = "c"; from = "COUPON"; type = "string"; }')
    site.call("flush")
    assert both(site) == ([], [])


def test_a_rename_is_both_until_from_has_both_names(site):
    site.table()
    site.load([insert(1), renamed(2)])
    assert both(site) == (["v2"], ["v"]) and 'the nearest is "v2"' in messages(site, "missing_field")[0][1]
    site.table(columns=ID + ', { name = "v"; from = ["v", "v2"]; type = "string"; }')
    site.call("flush")
    assert both(site) == ([], [])
    site.load([renamed(3)])
    assert both(site) == ([], [])


def test_an_acknowledged_problem_comes_back_only_if_it_happens_again(site):
    site.table()
    site.load([insert(1), renamed(2)])
    site.call("acknowledge", "new_field")
    site.call("acknowledge", "missing_field", "--table", "t")
    site.load([renamed(3)])
    assert both(site) == ([], [])
    site.load([insert(4)])
    site.load([debezium("c", 5, {"id": 5, "v3": "a"})])
    assert both(site) == (["v3"], ["v"])


def test_only_the_newest_rows_say_what_is_missing(site):
    def lacking(keys):
        return [debezium("c", key, {"id": key}) for key in keys]

    site.table()
    site.load([insert(5000), *lacking(range(3000))])
    site.load(lacking([4000]))
    assert both(site) == ([], [])
    site.load(lacking([5001]))
    site.load([insert(4001)])
    assert both(site) == ([], ["v"])
    site.load([*lacking(range(6000, 9000)), insert(9000)])
    assert both(site) == ([], [])


@pytest.mark.parametrize(
    "update",
    [
        debezium("u", 2, {"id": 1, "w": 2}, {"id": 1, "w": 1}),
        maxwell("update", 2, {"id": 1, "w": 2}, old={"w": 1}),
        canal("UPDATE", 2, [{"id": 1, "w": 2}], [{"w": 1}]),
    ],
    ids=["debezium", "maxwell", "canal"],
)
def test_a_complete_update_shows_a_dropped_field(site, update):
    site.table()
    site.load([debezium("c", 1, row("a", w=1)), update])
    assert both(site) == ([], ["v"])


def test_updates_with_no_before_image_show_it_by_their_number_or_by_a_rename(site):
    site.table()
    site.load([insert(1), *(debezium("u", second, {"id": 1}) for second in range(2, 20))])
    assert both(site) == ([], ["v"])
    site.load([debezium("u", 20, {"id": 1})])
    assert both(site) == ([], ["v"])
    site.load([debezium("u", 21, row("b"))])
    assert both(site) == ([], [])
    site.load([debezium("u", 22, {"id": 1, "v2": "c"})])
    assert both(site) == (["v2"], ["v"])


def flattened(second, **more):
    return row("a", second) | {"__op": "c", "__source_ts_ms": insert(second)["source"]["ts_ms"]} | more


def mongodb(second, document):
    source = {"connector": "mongodb", "db": "shop", "collection": "t", "ts_ms": insert(second)["ts_ms"], "ord": 1}
    return {"op": "c", "before": None, "after": json.dumps(document), "source": source, "ts_ms": source["ts_ms"]}


HARMLESS = {
    "a delete with only its key": [insert(1), debezium("d", 2, {"id": 1})],
    "a minimal before-image": [insert(1), debezium("u", 2, row("b"), {"id": 1})],
    "one partial update": [debezium("c", 1, row("a", w=1)), debezium("u", 2, {"id": 1, "w": 2})],
    "a placeholder": [insert(1), debezium("u", 2, row("__debezium_unavailable_value"))],
    "Maxwell's minimal update": [maxwell("insert", 1, row("a", w=1)), maxwell("update", 2, {"id": 1, "w": 2})],
    "Canal's minimal update": [canal("INSERT", 1, [row("a", w=1)]), canal("UPDATE", 2, [{"id": 1, "w": 2}], [{}])],
    "a minimal update first": [maxwell("update", 1, row("b")), maxwell("insert", 2, row("a", 2, w=1))],
    "flattening's fields": [flattened(1), flattened(2, __table="t", __deleted="false")],
    "nulls left out": [maxwell("insert", n, row("a", n) if n % 3 == 0 else {"id": n}) for n in range(9)],
    "documents": [mongodb(1, row("a")), mongodb(2, {"id": 2, "w": 1})],
}


@pytest.mark.parametrize("case", HARMLESS)
def test_no_false_alarm(site, case):
    site.table()
    site.load(HARMLESS[case])
    assert site.ids() and both(site) == ([], [])


def test_a_later_document_can_have_a_new_field(site):
    site.table()
    site.load([mongodb(1, row("a"))])
    site.load([mongodb(2, {"id": 2, "w": 1})])
    assert both(site) == (["w"], [])


def test_a_flood_of_new_fields_makes_a_short_list(site):
    site.table()
    site.load([insert(1), debezium("c", 2, row("a", 2, **{f"f{n}": 1 for n in range(500)}))])
    listed = [message for _, message in messages(site, "new_field")]
    assert len(listed) == 21 and sum("more new fields" in message for message in listed) == 1


def test_the_service_lists_a_rename_and_still_does_after_a_kill(site, topic):
    site.tables(table_text(topic))
    service = site.serve()
    topic.insert([1])
    site.wait_for_ids([1])
    topic.send([(2, renamed(2))])
    until(lambda: both(site) == (["v2"], ["v"]), "both problems")
    service.kill()
    service.wait()
    site.serve()
    assert site.metric("zipperd_problems", code="missing_field", table="t") == [1] and both(site) == (["v2"], ["v"])
    topic.insert([3])
    until(lambda: both(site) == (["v2"], []), "the field to be back")


def test_a_cluster_shares_the_fields_and_a_reshard_keeps_them(site, cluster, topic):
    site.tables(table_text(topic))
    cluster.configure(shards=2)
    first, second = cluster.nodes[:2]
    cluster.start(first)
    topic.insert([1])
    site.wait_for_ids([1])
    cluster.leave()

    # The second node has never seen a row with the old name.
    topic.send([(2, renamed(2))])
    cluster.start(second)
    until(lambda: both(second) == (["v2"], ["v"]), "both problems")
    second.call("acknowledge", "missing_field")
    cluster.leave()
    assert both(first) == (["v2"], [])

    for shards, key in [(0, 3), (3, 4)]:
        cluster.configure(shards=shards)
        first.call("reshard")
        first.load([debezium("c", key, {"id": key, "v2": "a", f"w{key}": 1})])
        assert both(first) == (["v2", "w3", "w4"][: key - 1], [])


def test_a_damaged_file_of_fields_does_not_stop_a_cluster(site, cluster, topic):
    site.tables(table_text(topic))
    cluster.configure(shards=1)
    node = cluster.nodes[0]
    node.load([insert(1)])
    [saved] = site.out.glob("_cluster/*/source_fields/t.json")
    saved.write_text("{")
    assert str(saved) in node.load([insert(2)]).stderr
    node.load([renamed(3)])
    assert both(node) == (["v2"], ["v"])


def test_the_next_steps_bring_back_the_values_that_were_missed(site, topic):
    site.tables(table_text(topic))
    topic.send([(0, insert(1)), (0, debezium("c", 2, {"id": 2, "v2": "b", "coupon": "c"}))])
    site.call("backfill")
    assert both(site) == (["coupon", "v2"], ["v"])
    columns = ID + ', { name = "v"; from = ["v", "v2"]; type = "string"; }, { name = "coupon"; type = "string"; }'
    site.tables(table_text(topic, columns=columns))
    site.call("backfill", "--table", "t")
    assert [chain[:3] for chain in site.chains("v", "coupon")] == [(1, "a", None), (2, "b", "c")]
    assert both(site) == ([], [])
