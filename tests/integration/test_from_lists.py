"""A column whose `from` lists several fields, of which the first that a row has is used."""

from harness import OPEN, canal, clock, debezium

ID = '{ name = "id"; from = ["key", "old_key"]; type = "long"; }'
COLUMNS = ID + ', { name = "v"; from = ["mobile", "phone"]; type = "string"; }'


def test_the_first_field_that_the_row_has_is_used(site):
    site.table(columns=COLUMNS)
    rows = [
        {"old_key": 1, "phone": "p"},
        {"key": 2, "MOBILE": "m"},
        {"old_key": 9, "phone": "p", "key": 3, "mobile": "m"},
        {"key": 4, "mobile": None, "phone": "p"},
    ]
    site.load([debezium("c", 1, row, pos=place) for place, row in enumerate(rows, 1)])
    assert [c[:2] for c in site.chains()] == [(1, "p"), (2, "m"), (3, "m"), (4, None)]


def test_a_chain_goes_on_across_a_renamed_key(site):
    site.table(columns=COLUMNS)
    site.load([debezium("c", 1, {"old_key": 1, "phone": "a"}), debezium("u", 5, {"key": 1, "mobile": "b"})])
    assert site.chains() == [(1, "a", 1, 5), (1, "b", 5, OPEN)]


def test_a_change_of_a_later_field_does_not_move_the_key(site):
    site.table(columns=COLUMNS)
    site.load(
        [
            canal("INSERT", 1, [{"key": 1, "old_key": 7, "mobile": "a"}]),
            canal("UPDATE", 5, [{"key": 1, "old_key": 8, "mobile": "a"}], [{"old_key": 7}]),
            canal("UPDATE", 9, [{"key": 2, "old_key": 9, "mobile": "a"}], [{"key": 1, "old_key": 8}]),
        ]
    )
    assert site.chains() == [(1, "a", 1, 9), (2, "a", 9, OPEN)]


def test_the_source_table_may_stand_in_for_a_field(site):
    site.table(columns=ID + ', { name = "v"; from = ["shard", "$table"]; type = "string"; }')
    site.load([debezium("c", 1, {"key": 1, "shard": "s"}), debezium("c", 2, {"key": 2})])
    assert [c[:2] for c in site.chains()] == [(1, "s"), (2, "t")]


def test_only_a_column_with_none_of_its_fields_is_warned_of(site):
    site.table(columns=COLUMNS)
    log = site.load([debezium("c", 1, {"old_key": 1, "fax": "a"})]).stderr
    assert log.count("no recent row has") == 1 and 'no recent row has the field "mobile"' in log


def test_a_csv_header_may_have_any_of_the_names(site):
    site.table('time = "at";', COLUMNS + ', { name = "at"; type = "datetime"; }')
    site.call("load", site.file(f"old_key,at,phone\n1,{clock(1)},a\nkey,at,mobile\n1,{clock(5)},b\n", ".csv"))
    assert site.chains() == [(1, "a", 1, 5), (1, "b", 5, OPEN)]


def test_an_empty_list_is_refused(site):
    site.table(columns='{ name = "id"; from = []; type = "long"; }')
    assert "'from' can't be an empty list" in site.call("check", code=2).stderr
