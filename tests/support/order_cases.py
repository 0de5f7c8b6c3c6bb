"""Small logs whose order takes some evidence to settle, each with the chain or the current rows that are right."""

from __future__ import annotations

import json
from dataclasses import dataclass
from typing import Any

from harness import ID_AND_V, T0, Row, canal, debezium, maxwell, row

# When the clocks of Berlin showed 02:30 on 2024-10-27 for the second time, in seconds after T0.
SECOND_HALF_PAST_TWO = 1729992600 - T0


@dataclass
class Case:
    files: list[list[Row]]
    live: list[tuple[int, str]]
    # Whether state format 1 kept the evidence, so that an upgrade corrects it with no replay.
    stored_by_format_1: bool = True
    columns: str = ID_AND_V


def event(connector: str, op: str, second: int, image: Any, before: Any = None, **source: Any) -> Row:
    """An event of a connector that has no binlog."""
    message = debezium(op, second, image, before, source.pop("captured", None), connector=connector, **source)
    for name in ("server_id", "file", "pos", "row"):
        del message["source"][name]
    return message


def postgres(op: str, second: int, image: Row, lsn: int | None, before: Row | None = None, **source: Any) -> Row:
    return event("postgresql", op, second, image, before, schema="public", lsn=lsn, **source)


def sql_server(op: str, second: int, image: Row, slot: int | None, before: Row | None = None, **source: Any) -> Row:
    change = None if slot is None else f"0000002a:000001f0:{slot:04x}"
    lsns = {"commit_lsn": "0000002b:00000010:0001", "change_lsn": change, "event_serial_no": 1}
    return event("sqlserver", op, second, image, before, **lsns, **source)


def oracle(value: str, scn: int, commit_scn: int) -> Row:
    return event("oracle", "u", 9, row(value), scn=str(scn), commit_scn=str(commit_scn))


def mongodb(value: str, place: int) -> Row:
    return event("mongodb", "u", 9, json.dumps({"_id": {"$numberLong": "1"}, "v": value}), collection="t", ord=place)


def flattened(op: str, second: int, value: str, captured: int) -> Row:
    return row(value) | {"__op": op, "__source_ts_ms": (T0 + second) * 1000, "__ts_ms": (T0 + captured) * 1000}


def compressed(op: str, image: Row, before: Row | None = None, place: int = 0) -> Row:
    message = debezium(op, 1, image, before, pos=800)
    message["source"]["row"] = place
    return message


def tidb(kind: str, second: int, new: Row, old: Row | None = None) -> Row:
    return canal(kind, second, [new], [old] if old else None, _tidb={"commitTs": (T0 + second) * 1000 << 18})


def update(second: int, old: str, new: str, **more: Any) -> Row:
    return maxwell("update", second, row(new), old={"v": old}, **more)


def shard(number: int, op: str, second: int, value: str, pos: int) -> Row:
    return debezium(op, second, row(value), table=f"t_{number}", server_id=1 + number, pos=pos)


CASES = {
    "changes_after_an_incremental_snapshot": Case(
        [
            [
                *(postgres("r", 100, row("old", key), None, snapshot="incremental") for key in (1, 2)),
                postgres("u", 95, row("new", 1), 7000, captured=101),
                postgres("d", 99, row("old", 2), 7100, captured=101),
            ]
        ],
        [(1, "new")],
    ),
    "a_change_after_a_sql_server_snapshot": Case(
        [[sql_server("r", 100, row("old"), None), sql_server("u", 95, row("new"), 1, row("old"), captured=101)]],
        [(1, "new")],
    ),
    "a_change_after_a_flattened_snapshot": Case(
        [[flattened("r", 100, "old", 100), flattened("u", 95, "new", 101)]], [(1, "new")], stored_by_format_1=False
    ),
    "a_transaction_that_was_open_when_the_snapshot_began": Case(
        [[postgres("r", 100, row("old"), 9000), postgres("u", 99, row("new"), 7000, captured=101)]], [(1, "new")]
    ),
    "rows_that_restart_in_a_compressed_transaction": Case(
        [[compressed("c", row("a", 2)), compressed("c", row("a"), place=1), compressed("u", row("b"), row("a"))]],
        [(1, "b"), (2, "a")],
    ),
    "a_flip_in_a_compressed_transaction": Case(
        [[compressed("u", row(new), row(old)) for old, new in ("ab", "ba", "ab")]], [(1, "b")]
    ),
    "a_statement_that_ran_for_minutes": Case(
        [[maxwell("insert", 1, row("a")), update(900, "a", "b"), update(600, "b", "c")]], [(1, "c")]
    ),
    "maxwells_position": Case(
        [[update(9, "x", "c", position="log.000002:4")], [update(9, "y", "b", position="log.000001:900")]],
        [(1, "c")],
        stored_by_format_1=False,
    ),
    "sql_servers_change_lsn": Case(
        [[sql_server("u", 9, row("c"), 10, row("b"))], [sql_server("u", 9, row("b"), 9, row("a"))]], [(1, "c")]
    ),
    "oracles_commit_scn": Case([[oracle("c", 5, 20)], [oracle("b", 8, 10)]], [(1, "c")], stored_by_format_1=False),
    "mongodbs_ord": Case(
        [[mongodb("c", 10)], [mongodb("b", 9)]],
        [(1, "c")],
        stored_by_format_1=False,
        columns=ID_AND_V.replace('"id";', '"id"; from = "_id";'),
    ),
    "keys_swapped_by_tidb": Case(
        [
            [
                *(tidb("INSERT", 1, row(value, key)) for key, value in ((1, "a"), (2, "b"))),
                tidb("UPDATE", 9, row("a", 2), row("a", 1)),
                tidb("UPDATE", 9, row("b", 1), row("b", 2)),
            ]
        ],
        [(1, "b"), (2, "a")],
    ),
    "equal_rows_shifted_by_postgresql": Case(
        [
            [
                *(postgres("c", 1, row("a", key), key) for key in (1, 2)),
                *(postgres(op, 9, row("a", key + (op == "c")), 10 + key) for key in (1, 2) for op in "dc"),
            ]
        ],
        [(2, "a"), (3, "a")],
    ),
    "a_key_changed_in_the_second_of_its_insert": Case(
        [[canal("UPDATE", 1, [row("a", 2)], [{"id": 1}])], [canal("INSERT", 1, [row("a", 1)])]], [(2, "a")]
    ),
    "a_row_moved_to_another_server": Case(
        [[shard(0, "c", 1, "a", 8000), shard(0, "d", 9, "a", 9000)], [shard(1, "c", 9, "b", 300)]], [(1, "b")]
    ),
    "a_row_deleted_from_its_old_table_later": Case(
        [
            [shard(0, "c", 1, "a", 10), shard(0, "u", 20, "b", 20), shard(0, "d", 90, "b", 30)],
            [shard(1, "c", 9, "c", 5)],
        ],
        [(1, "c")],
    ),
}
