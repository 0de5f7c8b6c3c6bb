"""The messages that AWS DMS sends to Kafka."""

import random

import pytest

from harness import ID_AND_V, OPEN, SEED, clock, dms, row, seconds, table_text
from problem_list import problems


def with_metadata(message, changes):
    """A change to None removes the member."""
    return message | {"metadata": {k: v for k, v in (message["metadata"] | changes).items() if v is not None}}


def control(operation, second, table="t"):
    changes = {"record-type": "control", "operation": operation, "table-name": table}
    return {"control": {}, "metadata": with_metadata(dms("load", second, {}), changes)["metadata"]}


@pytest.mark.parametrize("setting", ["", 'format = "dms";'])
def test_records_become_versions_at_their_commit_times(site, setting):
    site.table(setting + 'source = "shop.t"; outputs = ["zipper", "changes"];')
    delete = with_metadata(dms("delete", 9, row(None), sent=300), {"stream-position": "0/1A.2.0/1A"})
    other = with_metadata(dms("insert", 2, row("a", 2)), {"table-name": "other"})
    site.load([delete, dms("update", 5, row("b"), sent=200), dms("load", 1, row("a")), other])
    assert site.chains() == [(1, "a", 1, 5), (1, "b", 5, 9)]
    assert {r["zipper_op"]: r["zipper_position"] for r in site.rows("changes")} == {
        "snapshot": None,
        "update": None,
        "delete": "0/1A.2.0/1A",
    }


def test_without_transaction_details_the_log_time_is_the_time_of_sending(site):
    site.table()
    absent = dict.fromkeys(["commit-timestamp", "transaction-record-id"])
    site.load(with_metadata(dms("update", 1, row(v), sent=sent), absent) for sent, v in enumerate("aba", 7))
    assert site.chains() == [(1, "a", 7, 8), (1, "b", 8, 9), (1, "a", 9, OPEN)]


def test_a_change_that_waited_for_the_full_load_follows_the_loaded_row(site, topic):
    site.tables(table_text(topic))
    waited = [dms("update", 5, row("b"), sent=900), dms("delete", 6, row("a", 2), sent=901)]
    topic.send([(1, dms("load", 600, row("a"))), (2, dms("load", 600, row("a", 2))), *((0, m) for m in waited)])
    site.call("backfill")
    assert [version[:2] for version in site.chains() if version[3] == OPEN] == [(1, "b")]


def test_a_value_that_comes_back_in_one_transaction_is_told_from_a_resend(site):
    site.table()
    for restart in (0, 50):
        site.load(dms("update", 1, row(v), sent=restart + 2 + n / 1000, record=n) for n, v in enumerate("aba", 1))
    assert site.chains() == [(1, "a", 1, 1), (1, "b", 1, 1), (1, "a", 1, OPEN)]


@pytest.mark.parametrize(
    "update",
    [dms("update", 5, row("a", 2), former={"id": 1}), dms("update", 5, row("a", 2, BI_id=1))],
    ids=["object", "columns"],
)
def test_a_before_image_shows_a_key_update(site, update):
    site.table()
    site.load([dms("insert", 1, row("a")), update, update])
    assert site.chains() == [(1, "a", 1, 5), (2, "a", 5, OPEN)]


def test_an_omitted_column_keeps_its_value_and_is_reported(site):
    site.table()
    site.load([dms("insert", 1, row("a")), dms("update", 2, {"id": 1}, former={}), dms("insert", 3, {"id": 2})])
    assert site.chains() == [(1, "a", 1, OPEN), (2, None, 3, OPEN)]
    assert ['"v"' in problem["message"] for problem in problems(site, "missing_field")] == [True]


def test_a_column_that_only_the_before_image_has_is_a_dead_letter_until_null_is_allowed(site):
    site.table()
    site.load([dms("insert", 1, row("a")), dms("update", 5, {"id": 1}, former=row("a"))], code=3)
    assert ["IncludeNullAndEmpty" in letter["reason"] for letter in site.rejected()] == [True]

    site.table('invalid = "null";')
    site.call("load", "--rejected")
    assert site.chains() == [(1, "a", 1, 5), (1, None, 5, OPEN)]


def test_the_type_of_the_column_says_whether_z_means_utc(site):
    kinds = {"v": "datetime", "at": "timestamp", "day": "date"}
    site.table(columns=", ".join(f'{{ name = "{k}"; type = "{v}"; }}' for k, v in ({"id": "long"} | kinds).items()))
    site.load([dms("insert", 1, {"id": 1} | dict.fromkeys(kinds, "2024-10-04T00:00:00Z"))])
    [got] = site.rows()
    assert (got["v"], seconds(got["at"]), str(got["day"])) == (clock(0), 8 * 3600, "2024-10-04")


@pytest.mark.parametrize("operation", ["truncate-table", "TruncateTable"])
def test_a_truncate_closes_the_rows(site, operation):
    site.table('truncates = "close";')
    site.load([dms("insert", 1, row("a")), control(operation, 3, table=""), control(operation, 5)])
    assert site.chains() == [(1, "a", 1, 5)]


def test_other_control_records_and_the_tables_of_dms_itself_are_skipped(site, topic):
    site.tables(table_text(topic))
    status = with_metadata(dms("insert", 1, {"task_name": "x"}), {"table-name": "awsdms_status"})
    messages = [control("drop-table", 1), control("create-table", 1), status, dms("load", 2, row("a"))]
    topic.send((0, message) for message in messages)
    assert "skipped ddl (2), control (1)" in " ".join(site.call("check").stdout.split())


def test_a_record_that_cannot_be_used_says_why(site):
    site.table('format = "dms";')
    reasons = {
        'its operation, "merge"': dms("merge", 1, row("a")),
        "no metadata.timestamp": with_metadata(dms("load", 1, row("a")), {"timestamp": None}),
        "its metadata.commit-timestamp, ": with_metadata(dms("insert", 1, row("a")), {"commit-timestamp": "soon"}),
        'its "data" is not an object': dms("insert", 1, row("a"), data=None),
        "not a DMS message": row("a", metadata={"record-type": "invoice"}),
    }
    site.load(reasons.values(), code=3)
    assert [part in letter["reason"] for part, letter in zip(reasons, site.rejected(), strict=True)] == [True] * 5


@pytest.mark.parametrize(("setting", "added"), [('format = "rows";', {}), ("", {"__op": "u"})])
def test_a_row_with_the_fields_of_a_record_stays_a_row(site, setting, added):
    site.table(f'time = "at"; {setting}', ID_AND_V + ', { name = "at"; type = "timestamp"; }')
    site.load([dms("delete", 1, row("inner", 2)) | row("a", at=clock(3)) | added])
    assert site.chains() == [(1, "a", 3, OPEN)]


def test_records_with_resends_end_at_the_rows_of_the_source(site, topic):
    dice, rows, log, messages = random.Random(SEED), {}, [], []
    for number in range(3000):
        key, v = dice.randrange(60), dice.choice(["a", "b", None])
        new_key = dice.randrange(60)
        if key in rows and new_key not in rows and dice.random() < 0.3:
            log.append(("update", number, row(v, new_key, BI_id=key, BI_v=rows.pop(key))))
            rows[new_key] = v
        elif key in rows and dice.random() < 0.3:
            del rows[key]
            log.append(("delete", number, {"id": key}))
        else:
            log.append(("update" if key in rows else "insert", number, row(v, key)))
            rows[key] = v
        for operation, record, data in log[-dice.randrange(1, 200) if dice.random() < 0.01 else -1 :]:
            messages.append(dms(operation, record // 300, data, sent=20 + len(messages) / 1000, record=record))
    site.tables(table_text(topic))
    topic.send((dice.randrange(4), message) for message in messages)
    site.call("backfill")
    assert {key: v for key, v, _, end in site.chains() if end == OPEN} == rows
