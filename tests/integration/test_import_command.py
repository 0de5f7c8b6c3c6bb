"""`import`: bounds, fields, overlaps, and its place among the other commands."""

import json
import shutil
import signal
from datetime import UTC, datetime
from decimal import Decimal

import pyarrow as pa
import pyarrow.parquet as pq
import pytest

import iceberg
import manual
import masks
import shop
from faulty_site import FaultySite
from harness import DAY, OPEN, assert_same, debezium, row, seconds, table_text
from zipper_files import BOUNDS, as_csv, import_files, import_versions

HISTORY = [(1, "a", 0, 10), (1, "b", 10, OPEN), (2, "gone", 5, 20), (3, "first", 0, 10), (3, "second", 30, OPEN)]
OVERLAPPING = [(7, "x", 0, 20), (7, "y", 10, 30), (7, "z", 30, OPEN)]


def import_bounds(site, start, end, *options, code=0):
    return import_files(site, site.file(f"id,v,s,e\n1,a,{start},{end}\n", ".csv"), *options, code=code)


def problem_codes(site):
    """Without those that any table has if it has no backup, or is fed with old changes."""
    codes = {problem["code"] for problem in json.loads(site.call("status", "--json").stdout)["problems"]}
    return codes - {"no_backup", "watermark_stuck"}


def letters(site):
    return json.loads(site.call("rejected", "list", "--json").stdout)


@pytest.mark.parametrize("flush", ["", 'format = "parquet";'])
def test_each_row_is_a_version_and_a_second_import_changes_no_file(site, flush):
    site.table(top=f"flush = {{ {flush} }};")
    import_versions(site, HISTORY)
    assert site.chains() == HISTORY
    files = site.files()
    import_versions(site, reversed(HISTORY))
    assert site.files() == files
    assert problem_codes(site) == set()
    assert "no watermark yet" in site.call("wait", "t", "2024-10-03", "--timeout", 0, code=1).stderr
    site.call("verify")


def test_merge_on_read_gets_the_versions_and_their_corrections(site):
    site.table('flush = { mode = "merge-on-read"; };')
    import_versions(site, [(1, "a", 0, OPEN), (2, "gone", 5, OPEN)])
    import_versions(site, HISTORY + OVERLAPPING, code=3)
    rows = sorted(iceberg.assert_is_true(site).rows(), key=lambda r: (r["id"], r["zipper_version"]))
    assert [(r["id"], r["v"], seconds(r["zipper_start_time"]), seconds(r["zipper_end_time"])) for r in rows] == [
        *HISTORY,
        OVERLAPPING[2],
    ]


def test_an_export_with_no_rows_gets_a_warning(site):
    site.table()
    assert "have no rows" in import_versions(site, []).stderr


def test_the_ways_to_write_a_bound(site):
    site.table()
    starts = ["2024-10-04", "20241004", "20241004000000", "2024/10/4 00:00:00.0", "2024-10-03T16:00:00Z", "4 Oct 2024"]
    ends = ["", r"\N", "NULL", "9999-12-31", "99991231", "99999999", "9999-99-99", "2099-01-01", "30001231"]
    ends += ["9999-12-31 23:59:59.999999999", "infinity", "2098-12-31T16:00:00Z", "31/12/9999"]
    rows = [(start, end) for start in starts for end in ends]
    import_files(site, site.file("id,v,s,e\n" + "".join(f"{n},a,{s},{e}\n" for n, (s, e) in enumerate(rows)), ".csv"))
    assert site.chains() == [(n, "a", 0, OPEN) for n in range(len(rows))]


def test_an_inclusive_end_gains_its_last_unit(site):
    site.table()
    ends = {
        "2024-10-04": DAY,
        "20241005": 2 * DAY,
        "2024-10-04+08:00": DAY,
        "2024-10-04 00:00:00": 1,
        "2024-10-04 23:59:59": DAY,
        "2024-10-04T23:59:59.000+08:00": DAY,
        "2024-10-04 23:59:59.999": DAY,
        "2024-10-04 23:59:59.999999": DAY,
        "2024-10-04 23:59:59.999999999": DAY,
        "9999-12-31": OPEN,
    }
    text = "id,v,s,e\n" + "".join(f"{n},a,2024-10-04,{end}\n" for n, end in enumerate(ends))
    import_files(site, site.file(text, ".csv"), "--end-inclusive")
    assert site.chains() == [(n, "a", 0, end) for n, end in enumerate(ends.values())]


@pytest.mark.parametrize(
    ("start", "end", "words"),
    [
        ("", "2024-10-05", "needs a start"),
        ("2024-10-05", "2024-10-04", "before its start"),
        ("soon", "", "not a date"),
        ("2024-10-04", "2024-02-30", "no such date"),
        ("2024-10-04", "31122024", "no such date"),
        ("2024-10-04", "0000-00-00", "no such date"),
        ("1728000000", "", "a date or a count"),
        ("04/10/2024", "", "--date-order"),
        ("9999-12-31", "", "starts before 2099"),
        ("1990-09-16 01:30:00", "", "twice"),
        ("1990-04-15 02:30:00", "", "skipped"),
    ],
)
def test_a_bound_in_doubt_makes_a_dead_letter_whatever_invalid_says(site, start, end, words):
    site.table('invalid = "nearest";')
    import_bounds(site, start, end, code=3)
    [letter] = site.rejected()
    assert words in letter["reason"] and letter["origin"].endswith(".csv:2")
    assert site.rows() == []


def test_an_inclusive_end_the_day_before_the_start_is_refused(site):
    site.table()
    import_bounds(site, "2024-10-05", "2024-10-04", "--end-inclusive", code=3)
    assert site.rows() == []


def test_a_retry_keeps_the_options_of_the_import_and_finds_overlaps(site):
    site.table()
    text = "id,v,s,e\n1,a,04/10/2024,05/10/2024\n2,b,04/10/2024,\n2,c,2024-10-05,\n"
    import_files(site, site.file(text, ".csv"), "--end-inclusive", code=3)
    assert "id = 2" in site.call("load", "--rejected", "--date-order", "dmy", code=3).stderr
    assert site.chains() == [(1, "a", 0, 2 * DAY)]
    assert [letter["cause"] for letter in letters(site)] == ["overlap", "overlap"]


def test_ends_that_look_inclusive_get_a_warning_and_the_flag_corrects_them(site):
    site.table()
    path = site.file("id,v,s,e\n1,a,20241004,20241004\n1,b,20241005,20241006\n1,c,20241007,99991231\n", ".csv")
    assert "--end-inclusive" in import_files(site, path).stderr
    assert "warning" not in import_files(site, path, "--end-inclusive").stderr
    assert site.chains() == [(1, "a", 0, DAY), (1, "b", DAY, 3 * DAY), (1, "c", 3 * DAY, OPEN)]


def test_real_gaps_get_no_such_warning(site):
    site.table()
    assert "warning" not in import_versions(site, HISTORY).stderr


def test_overlaps_are_reported_by_key_and_a_corrected_export_replaces_them(site):
    site.table()
    for _ in range(2):
        said = import_versions(site, HISTORY + OVERLAPPING, code=3).stderr
        assert "id = 7 overlap: [2024-10-04 00:00:00, 2024-10-04 00:00:20) and [2024-10-04 00:00:10, " in said
        assert site.chains() == [*HISTORY, OVERLAPPING[2]]
        assert [(each["cause"], json.loads(each["message"])["v"]) for each in letters(site)] == [
            ("overlap", "x"),
            ("overlap", "y"),
        ]
    corrected = [(7, "x", 0, 10), (7, "y", 10, 30), (7, "z", 30, OPEN)]
    import_versions(site, corrected)
    site.call("load", "--rejected", code=3)
    assert site.chains() == HISTORY + corrected
    site.call("rejected", "discard", "--cause", "overlap")
    assert problem_codes(site) == set()


def test_rows_of_two_imports_overlap_too(site):
    site.table()
    import_versions(site, [(1, "a", 0, OPEN), (2, "a", 0, 10)])
    import_versions(site, [(1, "b", 10, OPEN), (2, "other", 0, 10)], code=3)
    assert site.chains() == [] and len(letters(site)) == 4


def test_a_newer_export_closes_what_was_open(site):
    site.table()
    import_versions(site, [(1, "a", 0, OPEN), (2, "gone", 5, OPEN)])
    import_versions(site, HISTORY)
    assert site.chains() == HISTORY


def test_an_overlap_that_a_withdrawal_uncovers_is_reported(site):
    site.table()
    import_versions(site, [(7, "x", 0, OPEN)])
    import_versions(site, OVERLAPPING, code=3)
    assert site.chains() == [] and len(letters(site)) == 4


MAPPED = """
    { name = "id"; type = "long"; from = "order_id"; },
    { name = "city"; type = "string"; from = "ext"; path = "$.city"; },
    { name = "paid"; type = "timestamp"; from = "pay_ts"; epoch = "s"; },
    { name = "seen"; type = "datetime"; from = "seen_utc"; timezone = "UTC"; },
    { name = "note"; type = "string"; }"""


@pytest.mark.parametrize(
    "text",
    [
        "ID,City,paid,seen,extra,S,E\n1,Lima,2024-10-04 08:00:00,2024-10-04 09:00:00,x,2024-10-04,\n",
        'order_id,ext,pay_ts,seen_utc,s,e\n1,"{""city"":""Lima""}",1728000000,2024-10-04 01:00:00,2024-10-04,\n',
        'id,city,ext,paid,seen,s,e\n1,Lima,"{""city"":""Rome""}",2024-10-04T00:00Z,2024-10-04 09:00:00,2024-10-04,\n',
    ],
)
def test_a_field_with_the_name_of_a_column_is_final_and_another_is_the_sources(site, text):
    site.table(columns=MAPPED)
    said = import_files(site, site.file(text, ".csv")).stderr
    assert site.chains("city", "paid", "seen", "note") == [
        (1, "Lima", datetime(2024, 10, 4, tzinfo=UTC), "2024-10-04 09:00:00", None, 0, OPEN)
    ]
    assert 'no field for these columns, so they are null in its versions: "note"' in said
    assert problem_codes(site) == set()


def test_invalid_applies_and_a_fixed_config_lets_the_rest_through(site):
    site.table(columns='{ name = "id"; type = "long"; }, { name = "v"; type = "int"; }')
    import_versions(site, [(1, "x", 0, 10), (1, 5, 10, OPEN)], code=3)
    site.table('invalid = "null";', columns='{ name = "id"; type = "long"; }, { name = "v"; type = "int"; }')
    site.call("load", "--rejected")
    assert site.chains() == [(1, None, 0, 10), (1, 5, 10, OPEN)]


@pytest.mark.parametrize(
    ("arguments", "code", "words"),
    [
        (["t", "FILE", "--start", "s"], 2, "needs --start and --end"),
        (["t", "FILE", "--start", "s", "--end", "S"], 2, "the same field"),
        (["t", "FILE", *BOUNDS, "--format", "jsonl"], 2, "leave out --format"),
        (["nope", "FILE", *BOUNDS], 2, "nope"),
        (["t", "FILE", "--start", "begin", "--end", "e"], 1, '"begin"'),
        (["t", "FILE", "missing.csv", *BOUNDS], 1, "missing.csv"),
    ],
)
def test_a_wrong_command_line_imports_nothing(site, arguments, code, words):
    site.table()
    path = site.file(as_csv(HISTORY), ".csv")
    assert words in site.call("import", *(path if a == "FILE" else a for a in arguments), code=code).stderr
    assert site.rows() == []


@pytest.mark.parametrize(
    ("flush", "settings"),
    [("", ""), ('format = "parquet";', 'deletes = "mark";'), ("", 'grain = "day"; backdate_first = true;')],
)
def test_zipperds_own_files_give_the_same_rows(site, flush, settings):
    site.orders(flush=flush)
    site.config.write_text(site.config.read_text().replace("  columns = (", f"{settings}\n  columns = ("))
    site.load(map(shop.debezium, shop.binlog(300)))
    rows = site.rows()
    shutil.copytree(site.out / "orders/zipper", site.folder / "old")
    shutil.rmtree(site.folder / "var")
    bounds = ("--start", "zipper_start_time", "--end", "zipper_end_time")
    assert "warning" not in site.call("import", "orders", site.folder / "old", *bounds).stderr
    assert_same(site.rows(), rows)


def test_versions_of_one_instant_keep_the_order_of_their_numbers(site):
    site.table()
    versions = [(1, "a", 1, 5, 5), (1, "b", 2, 5, 5), (1, "a", 3, 5, 5), (1, "c", 4, 5, OPEN)]
    for _ in range(2):
        import_versions(site, reversed(versions), "id,v,zipper_version")
        assert site.chains("v", "zipper_version") == versions


MASKED = """
    { name = "id"; type = "long"; }, { name = "age"; type = "int"; },
    { name = "phone"; type = "string"; from = "contact"; path = "$.phone"; mask = "hash"; }"""


@pytest.mark.parametrize(("field", "value"), [("phone", masks.PHONE), ("contact", f'{{"phone":"{masks.PHONE}"}}')])
def test_a_masked_value_reaches_no_disk_and_is_masked_once(site, field, value):
    site.table(columns=MASKED, top=masks.TOP)
    ends = {"s": ["20241004"] * 4, "e": [""] * 4}
    path = write_parquet(site, id=[1, 2, 3, 3], age=["7", "old", "1", "2"], **ends, **{field: [value] * 4})
    masks.assert_no_clear_value(site, import_files(site, path, code=3).stderr)
    site.table('invalid = "null";', MASKED, top=masks.TOP)
    site.call("load", "--rejected", code=3)
    chains = [(key, masks.hashed(masks.PHONE), 0, OPEN) for key in (1, 2)]
    assert site.chains("phone") == chains
    assert [json.loads(letter["message"])["phone"] for letter in site.rejected()] == [masks.hashed(masks.PHONE)] * 2

    shutil.copytree(site.out / "t/zipper", site.folder / "old")
    shutil.rmtree(site.folder / "var")
    site.table(columns=MASKED.replace('"int"', '"boolean"'), top=masks.TOP)
    site.call("import", "t", site.folder / "old", "--start", "zipper_start_time", "--end", "zipper_end_time", code=3)
    site.table('invalid = "null";', MASKED.replace('"int"', '"boolean"'), top=masks.TOP)
    site.call("load", "--rejected")
    assert site.chains("phone") == chains


def test_a_new_mask_reaches_imported_versions_and_their_dead_letters(site):
    site.table(columns=masks.columns(""), key='"phone"', top=masks.TOP)
    versions = [(1, masks.PHONE, 30, 0, OPEN), (2, masks.NEW_PHONE, "old", 0, OPEN)]
    versions += [(3, masks.THIRD_PHONE, 1, 0, 20), (3, masks.THIRD_PHONE, 2, 10, 30)]
    import_versions(site, versions, "id,phone,age", code=3)
    site.table(columns=masks.columns(), key='"phone"', top=masks.TOP)
    site.call("flush")
    masks.assert_no_clear_value(site)
    import_versions(site, versions[:1], "id,phone,age")
    assert site.chains("phone") == [(1, masks.hashed(masks.PHONE), 0, OPEN)]


def test_erase_finds_the_dead_letters_of_imported_rows_by_the_names_of_columns(site):
    site.table(columns='{ name = "id"; from = "no"; type = "long"; }, { name = "no"; from = "v"; type = "int"; }')
    versions = [(1, "x", 3, 5, 5), (2, "x", 1, 0, OPEN), (1, 2, 1, 9, 0), (2, 1, 1, 9, 0)]
    import_versions(site, versions, "id,no,zipper_version", code=3)
    site.call("erase", "t", 1)
    assert {json.loads(letter["message"])["id"] for letter in site.rejected()} == {"2"}


def write_parquet(site, **columns):
    path = site.folder / "part.parquet"
    pq.write_table(pa.table(columns), path)
    return path


def test_a_table_that_evolves_gains_the_columns_of_the_file(site):
    site.config.write_text(
        'state_dir = "var/state"; output_dir = "var/out"; timezone = "Asia/Shanghai";\n'
        'tables = ({ name = "t"; key = ["id"]; evolve = true; });\n'
    )
    path = write_parquet(
        site, id=[1], v=["a"], price=[Decimal("1.50")], tags=[[1]], zipper_note=["x"], s=["2024-10-04"], e=[None]
    )
    assert 'get no column: "tags"' in import_files(site, path).stderr
    [version] = site.rows()
    assert {k: v for k, v in version.items() if not k.startswith("zipper_") and k != "pt"} == row(
        "a", price=Decimal("1.50")
    )
    assert "zipper_note" not in version
    site.load([debezium("u", 10, row("b"))])
    assert site.chains() == [(1, "a", 0, 10), (1, "b", 10, OPEN)]


def test_a_discovered_table_keeps_the_types_of_its_source(site):
    site.config.write_text(
        'state_dir = "var/state"; output_dir = "var/out"; timezone = "Asia/Shanghai";\n'
        'databases = ({ source = "shop.*"; name = "{table}"; }); tables = ({ name = "t"; key = ["id"]; });\n'
    )
    site.load([debezium("u", 10, {"id": 1, "unit-price": 7})])
    [table] = json.loads(site.call("tables", "--json").stdout)
    name = table["columns"][1]["name"]
    for key, field in (("2", name), ("3", "unit-price")):
        import_files(site, write_parquet(site, id=[key], s=["2024-10-04"], e=["2024-10-05"], **{field: ["6"]}))
    assert site.chains(name)[1:] == [(2, 6, 0, DAY), (3, 6, 0, DAY)]
    assert json.loads(site.call("tables", "--json").stdout) == [table]


def test_beside_the_service_a_directory_is_read_and_nothing_is_late(site, topic):
    site.tables(table_text(topic))
    site.serve()
    topic.send([(0, debezium("u", 5 * DAY, row("c")))])
    site.wait_for_ids([1])
    (site.folder / "old/dt=1").mkdir(parents=True)
    (site.folder / "old/dt=1/000000_0").write_text(as_csv(HISTORY + OVERLAPPING))
    import_files(site, site.folder / "old", code=3)
    assert site.chains()[:3] == [(1, "a", 0, 10), (1, "b", 10, 5 * DAY), (1, "c", 5 * DAY, OPEN)]
    assert site.metric("zipperd_rejected_total", cause="overlap") == [2]
    assert problem_codes(site) == {"dead_letters"}


@pytest.mark.parametrize("running", [False, True])
def test_a_cluster_finds_the_overlaps_in_every_shard(site, cluster, topic, running):
    site.tables(table_text(topic))
    cluster.configure(shards=3)
    if running:
        cluster.start(*cluster.nodes[:2])
    node = cluster.nodes[0]
    keys = range(10, 20)
    said = import_versions(node, HISTORY + [(key, *rest) for key in keys for _, *rest in OVERLAPPING], code=3).stderr
    assert all(f"id = {key} overlap" in said for key in keys)
    assert site.chains() == HISTORY + [(key, "z", 30, OPEN) for key in keys]
    import_versions(node, [(key, "x", 0, 30) for key in keys])
    assert len(site.rows()) == len(HISTORY) + 2 * len(keys) and len(letters(node)) == 2 * len(keys)


def test_an_object_store_gets_the_versions(lake):
    lake.table()
    lake.use_s3()
    import_versions(lake, HISTORY + OVERLAPPING, code=3)
    assert lake.chains() == [*HISTORY, OVERLAPPING[2]]


def test_a_restored_state_names_the_import_that_it_lacks(site):
    site.table(top='backup = { dir = "backup"; };')
    site.load([debezium("c", 0, row("a", 9))])
    shutil.copytree(site.folder / "backup", site.folder / "earlier")
    path = site.file(as_csv(HISTORY), ".csv")
    import_files(site, path)
    shutil.rmtree(site.folder / "var/state")
    shutil.rmtree(site.folder / "backup")
    (site.folder / "earlier").rename(site.folder / "backup")
    site.call("restore")
    assert f"`zipperd import t {path} --start s --end e`" in site.call("flush", code=1).stderr
    import_files(site, path)
    site.call("flush")
    assert site.chains() == [*HISTORY, (9, "a", 0, OPEN)]


def test_a_rebuild_says_that_the_import_must_be_repeated(site):
    site.table()
    import_versions(site, HISTORY)
    events = site.file(json.dumps(debezium("c", 0, row("a", 9))), ".jsonl")
    assert "run `zipperd import` again" in site.call("backfill", "--rebuild", events, code=1).stderr
    site.call("backfill", "--rebuild", "--force", events)
    import_versions(site, HISTORY)
    assert site.chains() == [*HISTORY, (9, "a", 0, OPEN)]


@pytest.mark.preload
@pytest.mark.parametrize("ending", ["kill", "EIO"])
def test_it_can_be_stopped_at_any_file_operation_and_run_again(tmp_path, ending):
    def attempt(number):
        site = FaultySite(tmp_path / str(number))
        site.table()
        site.next_fault = number, ending
        path = site.file(as_csv(HISTORY + OVERLAPPING), ".csv")
        return site, path, site.attempt("import", "t", path, *BOUNDS).returncode

    site, _, code = attempt(0)
    assert code == 3
    operations = len(site.take_journal())
    codes = set()
    for number in range(1, operations, operations // 20):
        site, path, code = attempt(number)
        codes.add(code)
        import_files(site, path, code=3)
        assert site.chains() == [*HISTORY, OVERLAPPING[2]], number
        assert len(site.rejected()) == 2, number
    assert (1 if ending == "EIO" else -signal.SIGKILL) in codes


def test_the_guide_leads_from_hive_to_a_table_that_goes_on(site):
    guide = manual.DOCS / "guides/migrating-from-hive.md"
    site.name = "orders"
    site.config.write_text(
        f'state_dir = "var/state"; output_dir = "var/out"; timezone = "Asia/Shanghai";\n'
        f"{manual.block_with('tables', 'conf', guide)}"
    )
    [versions] = manual.tables(guide, "The example")
    for *values, partition in versions:
        folder = site.folder / "dim_orders" / f"dp={partition}"
        folder.mkdir(parents=True, exist_ok=True)
        with open(folder / "000000_0", "a") as file:
            file.write("\x01".join(values) + "\n")
    manual.shell(manual.block_with("zipperd import -c zipperd.conf orders dim_orders", "sh", guide), site.folder)
    printed = manual.shell(manual.block_with("zipperd history", "sh", guide), site.folder)
    assert "Version 2, from 2024-10-06" in printed
    site.load([debezium("u", 9 * DAY, {"id": 1, "city": "Oslo"}, table="orders")])
    rows = sorted(site.rows(), key=lambda r: (r["order_id"], r["zipper_version"]))
    assert [
        (r["order_id"], r["city"], seconds(r["zipper_start_time"]), seconds(r["zipper_end_time"])) for r in rows
    ] == [
        (1, "Lima", 0, 2 * DAY),
        (1, "Quito", 2 * DAY, 9 * DAY),
        (1, "Oslo", 9 * DAY, OPEN),
        (2, "Rome", 0, 4 * DAY),
    ]
