"""`erase` leaves a key's values in no file, and nothing brings them back."""

import json
import shutil
import time
from random import Random

import pytest

import iceberg
import masks
from databases_config import configure, typed
from faulty_site import FaultySite
from harness import DAY, ID_AND_V, SEED, T0, as_lines, canal, clock, debezium, row, table_text, until
from problem_list import problems
from remains import holders, long_forms

# The least and the greatest key are also the bounds of files.
GONE, OTHER_GONE, STAYS = 1_000_000_007, 9_000_000_001, 5_000_000_003
SECRET = "ha" * 20 + "-secret"
TRACES = [SECRET, *long_forms(GONE), *long_forms(OTHER_GONE)]
BACKUP = 'backup = { dir = "var/backup"; };'
OUTPUTS = 'outputs = ["zipper", "latest", "changes"];'
WITH_NUMBER = ID_AND_V + ', { name = "n"; type = "long"; }'


def after_now(seconds=60):
    return int(time.time()) - T0 + seconds


def life(key, text=SECRET):
    first, second = row(f"{text}-1", key), row(f"{text}-2", key)
    return [debezium("c", 1, first), debezium("u", 2, second, first)]


def crowd(count=40):
    return [debezium("c", 3, row(Random(n).randbytes(400).hex(), STAYS + n)) for n in range(count)]


def crowd_ids(count=40):
    return [STAYS + n for n in range(count)]


def traces(site, needles=TRACES):
    return [str(path.relative_to(site.folder)) for path in holders(needles, site.folder / "var")]


def ids(site, output="zipper", table=""):
    return sorted({r["id"] for r in iceberg.Table(iceberg.root(site, output, table)).rows()})


def erasures(site):
    listed = json.loads(site.call("erase", "--list", "--json").stdout)
    return [(each["table"], each["keys"], each["where"], each["finished"]) for each in listed]


def lose_state(site):
    shutil.rmtree(site.folder / "var/state")


def fill(site):
    """Leaves the keys in replaced files, a snapshot, a dead letter and several backups."""
    site.load([*crowd(), life(GONE)[0], life(OTHER_GONE)[0]])
    site.call("snapshot", site.name, "2024-10-04")
    site.load([*life(GONE), *life(OTHER_GONE)])
    site.load(
        [debezium("d", DAY, row(f"{SECRET}-2", OTHER_GONE)), f'{{"after": {{"id": {GONE}, "v": "{SECRET}'], code=3
    )


@pytest.mark.parametrize("mode", ["copy-on-write", "merge-on-read"])
@pytest.mark.parametrize("form", ["avro", "parquet"])
def test_no_file_has_the_values_afterwards(site, form, mode):
    site.table(OUTPUTS, top=f'{BACKUP} flush = {{ format = "{form}"; mode = "{mode}"; }};')
    fill(site)
    before = traces(site, [SECRET])
    for place in ("state/db", "backup", "_rejected", *(f"_store/{o}" for o in ("zipper", "changes", "snapshot"))):
        assert any(place in path for path in before), place
    kept = [r for r in iceberg.Table(iceberg.root(site)).rows() if r["id"] in crowd_ids()]

    said = site.call("erase", "t", GONE, OTHER_GONE, GONE).stdout
    assert 'Erasing 2 keys of "t": 2 stored, with 7 changes and 1 dead letter.' in said and "var/backup" in said
    assert traces(site) == []
    assert [ids(site, output) for output in ("zipper", "latest", "changes", "snapshot")] == [crowd_ids()] * 4
    table = iceberg.Table(iceberg.root(site))
    assert sorted(table.rows(), key=lambda r: r["id"]) == sorted(kept, key=lambda r: r["id"])
    table.assert_snapshot_is_true(*table.snapshots)
    assert len(site.call("restore", "--list").stdout.splitlines()) == 1
    assert erasures(site) == [("t", 2, None, True)] and problems(site, "erasure_unfinished") == []
    site.call("verify")

    fill(site)
    assert traces(site) == [] and site.rejected() == []


def test_a_dry_run_counts_and_changes_nothing(site):
    site.table(top=BACKUP)
    site.load([*life(GONE), *crowd(2)])
    before = {path: path.read_bytes() for path in (site.folder / "var").rglob("*") if path.is_file()}
    assert 'Would erase 2 keys of "t": 1 stored, with 2 changes' in site.call("erase", "t", GONE, 5, "--dry-run").stdout
    assert "Would erase 1 key of" in site.call("erase", "t", "--where", f"v={SECRET}-1", "--dry-run").stdout
    assert "Would erase 0 keys of" in site.call("erase", "t", "--where", "v=nobody", "--dry-run").stdout
    assert before == {path: path.read_bytes() for path in (site.folder / "var").rglob("*") if path.is_file()}


def test_where_takes_any_version_and_the_dead_letters_with_that_value(site):
    site.table(columns=WITH_NUMBER)
    bad = [debezium("c", 5, row(f"{SECRET}-1", 77, n="x")), debezium("c", 5, row("other", 78, n="x"))]
    messages = [*life(GONE), *life(OTHER_GONE), *crowd(2), *bad]
    site.load(messages, code=3)
    site.call("erase", "t", f"--where=v={SECRET}-1")
    site.load(messages, code=3)
    assert site.ids() == crowd_ids(2) and traces(site) == []
    assert [json.loads(letter["message"])["after"]["id"] for letter in site.rejected()] == [78]
    assert erasures(site) == [("t", 2, "v", True)]


def test_where_takes_a_key_that_has_the_value_only_in_a_dead_letter(site):
    columns = f'{ID_AND_V}, {{ name = "n"; type = "int"; }}'
    rejected = [debezium("c", 1, row(SECRET, key, n="many")) for key in (1, 2)]
    site.table(columns=columns)
    site.load([*rejected, debezium("u", 2, row("anonymous", 1)), debezium("c", 3, row("other", 3))], code=3)
    site.call("erase", "t", "--where", f"v={SECRET}")
    site.table('invalid = "null";', columns)
    site.load(rejected)
    assert site.ids() == [3] and not traces(site)


def test_a_key_that_is_not_stored_gets_a_warning(site):
    site.table()
    site.load(crowd())
    assert "no history of 1 key" in site.call("erase", "t", 987654).stderr


def test_a_later_change_starts_a_new_chain_and_can_be_erased_in_turn(site):
    site.table(columns=WITH_NUMBER)
    site.call("erase", "t", GONE)
    site.load([*life(GONE), *crowd(1)])
    assert site.ids() == [STAYS]
    later = [debezium("u", after_now(), row("new", GONE)), debezium("u", after_now(61), row("new", GONE, n="x"))]
    site.load([*later, *life(GONE)], code=3)
    assert [(r["v"], r["zipper_version"]) for r in site.rows() if r["id"] == GONE] == [("new", 1)]
    assert len(site.rejected()) == 1
    lose_state(site)
    site.call("recover")
    assert site.ids() == [GONE, STAYS] and len(site.rejected()) == 1

    # These changes claim a later time than the second erasure has.
    site.call("erase", "t", GONE)
    site.load(later, code=3)
    assert site.ids() == [STAYS] and site.rejected() == []


def test_dead_letters_keep_the_rows_of_other_keys(site):
    site.table(columns=WITH_NUMBER)
    rows = [row(SECRET, GONE, n="bad"), row("mine", 1, n="2x"), row(SECRET, OTHER_GONE, n=1), row("good", 2, n=2)]
    others = ["not json, 77", json.dumps(debezium("c", 1, row("no key", None))), '{"after": {"id": 12, "v": "cut']
    messages = [canal("INSERT", 1, rows, sql=f"INSERT {SECRET}"), *others]
    messages += [f"garbage about {GONE}: {SECRET}", debezium("u", 2, row(SECRET, 9, n="x"), row(SECRET, OTHER_GONE))]
    site.load(messages, code=3)
    site.call("erase", "t", GONE, OTHER_GONE, 7)
    for _ in range(2):
        assert traces(site) == []
        [rewritten] = (letter for letter in site.rejected() if letter["message"] not in others)
        assert [r.get("v") for r in json.loads(rewritten["message"])["data"]] == [None, "mine", None, "good"]
        assert len(site.rejected()) == 4
        site.load(messages, code=3)
    site.table(columns=WITH_NUMBER.replace('"n"; type = "long"', '"m"; from = "n"; type = "string"'))
    site.call("load", "--rejected", code=3)
    assert site.ids() == [1, 2]


def test_a_key_that_an_envelope_has_for_another_purpose_does_not_take_a_dead_letter(site):
    site.table(columns=WITH_NUMBER)
    site.load([canal("INSERT", 1, [row("a", 2, n="x")]), debezium("c", 1, row("a", None))], code=3)
    site.call("erase", "t", 1)
    assert len(site.rejected()) == 2


@pytest.mark.parametrize("mode", ["copy-on-write", "merge-on-read"])
def test_only_the_files_that_hold_the_keys_are_rewritten(site, mode):
    site.table(top=f'flush = {{ mode = "{mode}"; file_mb = 1; }};')
    site.load([*crowd(5000), debezium("c", DAY, row("next day", 5))])
    site.call("snapshot", "t", "2024-10-04")
    store = site.out / "t/_store"
    before = set(store.rglob("*.avro"))
    holding = set(holders([Random(n).randbytes(400).hex() for n in (100, 101)], store))
    assert len(holding) == 2 and len(before) > 6
    site.call("erase", "t", STAYS + 100, STAYS + 101)
    assert before - set(store.rglob("*.avro")) == holding
    assert holders([Random(100).randbytes(400).hex()], site.folder / "var") == []


@pytest.mark.parametrize("first_format", ["avro", "parquet"])
def test_a_snapshot_keeps_the_columns_that_it_was_written_with(site, first_format):
    kinds = ["decimal(10,2)", "decimal(30,2)", "date", "timestamp", "datetime", "boolean", "double", "int", "bytes"]
    values = ["1.50", "2.50", "2024-10-04", clock(1), clock(2), True, 0.5, 3, "aGk="]
    more = "".join(f', {{ name = "c{n}"; type = "{kind}"; }}' for n, kind in enumerate(kinds))
    site.table(columns=ID_AND_V + more, top=f'flush = {{ format = "{first_format}"; }};')
    fields = {f"c{n}": value for n, value in enumerate(values)}
    site.load([debezium("c", 1, row(SECRET, GONE, **fields)), debezium("c", 1, row("a", STAYS, **fields))])
    site.call("snapshot", "t", "2024-10-04")
    kept = [r for r in site.rows("snapshot") if r["id"] == STAYS]
    site.table(columns='{ name = "v"; type = "string"; }, { name = "id"; type = "string"; }')
    site.call("erase", "t", GONE)
    assert site.rows("snapshot") == kept and traces(site) == []
    site.call("verify")


@pytest.mark.parametrize(
    "content",
    [
        "1\n2\n",
        '\ufeffID\r\n 1 \r\n\r\n"2"\r\n2',
        "1\r2\r",
        'name,id\n"Doe, J",1\nAl,2\n',
        "sep=;\nid;name\n1;a\n2;b\n;\n",
        "id\n1\n2\n".encode("utf-16"),
    ],
)
def test_a_file_of_keys_as_people_save_one(site, content):
    site.table()
    site.load([debezium("c", 1, row("a", key)) for key in (1, 2, 3)])
    assert (
        '2 keys of "t": 2 stored' in site.call("erase", "t", "--keys", site.file(content, ".txt"), "--dry-run").stdout
    )


def test_keys_of_text_and_of_several_columns(site):
    site.table(key='"v"')
    site.load([debezium("c", 1, row(text)) for text in ("Doe, J", "O'Neil", "stays")])
    site.call("erase", "t", "--keys", "-", stdin="Doe, J\nO'Neil\n")
    assert [r["v"] for r in site.rows()] == ["stays"]

    shutil.rmtree(site.folder / "var")
    site.table(key='"id", "v"')
    messages = [debezium("c", 1, row(v, key)) for key in (1, 2) for v in ("a", "b", "c,d")]
    site.load([*messages, '{"after": {"v": "a", "id": 1,', '{"after": {"v": "a", "id": 3,'], code=3)
    site.call("erase", "t", 1, "a", 2, "b", "--keys", site.file('1,"c,d"\n', ".csv"))
    site.call("erase", "t", "--keys", site.file("v\tid\na\t2\n", ".tsv"))
    site.load(messages)
    assert sorted((r["id"], r["v"]) for r in site.rows()) == [(1, "b"), (2, "c,d")] and len(site.rejected()) == 1
    assert "one value for each column" in site.call("erase", "t", 1, "b", 2, code=2).stderr


def test_bad_usage_erases_nothing(site):
    site.table()
    site.load(life(1))
    for arguments, complaint in [
        ((), "name a table"),
        (("t",), "name a table"),
        (("u", 1), '"u"'),
        (("t", 1, "x"), '"x"'),
        (("t", 1, "--where", "v=a"), "not both"),
        (("t", "--where", "v"), "COLUMN=VALUE"),
        (("t", "--where", "v="), "needs a value"),
        (("t", "--where", "idd=1"), 'did you mean "id"'),
        (("t", "--keys", site.file("1\nx\n", ".txt")), ".txt:2: "),
        (("t", "--keys", site.file("1\n1.23457E+11\n", ".txt")), "lost digits"),
    ]:
        assert complaint in site.call("erase", *arguments, code=2).stderr
    assert "0 keys" in site.call("erase", "t", "--keys", site.file("\n", ".txt")).stdout
    assert site.ids() == [1, 1] and erasures(site) == []


def test_an_older_copy_of_a_backup_does_not_bring_them_back(site):
    site.table(top=BACKUP)
    site.load([*life(GONE), *crowd(2), f'{{"id": {GONE}, "v": "{SECRET}'], code=3)
    shutil.copytree(site.folder / "var/backup", site.folder / "copy")
    site.call("erase", "t", GONE)
    lose_state(site)
    shutil.rmtree(site.folder / "var/backup")
    shutil.copytree(site.folder / "copy", site.folder / "var/backup")
    site.call("restore")
    assert site.call("history", "t", GONE).stdout == "" and holders([SECRET], site.folder / "var/state") == []
    site.call("flush")
    assert site.ids() == crowd_ids(2) and traces(site) == []


def test_the_record_survives_the_loss_of_the_state_or_of_the_output(site):
    site.table()
    messages = [*life(GONE), *crowd(2)]
    site.load(messages)
    site.call("erase", "t", GONE)
    shutil.rmtree(site.out)
    site.call("verify", "--repair")
    lose_state(site)
    site.call("recover")
    site.load(messages)
    assert site.ids() == crowd_ids(2) and erasures(site) == [("t", 1, None, True)]

    site.call("erase", "t", STAYS)
    site.load(messages)
    assert site.ids() == [STAYS + 1] and traces(site, [*TRACES, *long_forms(STAYS)]) == []


def test_a_wider_key_and_a_rebuild_with_another_key_keep_them_out(site):
    site.table()
    messages = [*life(GONE), *crowd(2)]
    site.load(messages)
    site.call("backfill", "--rebuild", site.file(as_lines(messages), ".jsonl"))
    site.call("erase", "t", GONE)
    assert traces(site) == []
    for kind in ("decimal(20,0)", "string"):
        site.table(columns=ID_AND_V.replace('"long"', f'"{kind}"'))
        site.load(messages)
        assert traces(site) == []
    site.table(key='"v"')
    site.call("backfill", "--rebuild", "--force", site.file(as_lines(messages), ".jsonl"))
    assert site.ids() == crowd_ids(2) and traces(site) == []


def test_imported_versions_and_their_overlaps(site):
    site.table()
    versions = [(GONE, SECRET, 1, 5), (GONE, SECRET, 3, 7), (GONE, SECRET, 7, 9), (STAYS, "a", 1, 9)]
    lines = "".join(f"{key},{text},{clock(start)},{clock(end)}\n" for key, text, start, end in versions)
    arguments = ("import", "t", site.file(f"id,v,since,until\n{lines}", ".csv"), "--start", "since", "--end", "until")
    site.call(*arguments, code=3)
    assert site.rejected() and GONE in site.ids()
    site.call("erase", "t", GONE)
    site.call(*arguments)
    assert site.ids() == [STAYS] and traces(site) == []


def test_history_that_keep_days_has_condensed(site):
    site.table("keep_days = 1;")
    messages = [*life(GONE), debezium("c", 9 * DAY, row("a", STAYS))]
    site.load(messages)
    site.call("flush")
    site.call("erase", "t", "--where", f"v={SECRET}-2")
    assert site.ids() == [STAYS] and traces(site) == []


def test_a_discovered_table_and_not_its_neighbour(site):
    configure(site)

    def insert(table, key, text):
        return typed("INSERT", 1, {"id": ("bigint", key), "v": ("varchar(99)", text)}, table)

    messages = [insert("a", GONE, SECRET), insert("a", STAYS, "x"), insert("b", GONE, "another person")]
    site.load(messages)
    site.call("erase", "shop_a", "--where", f"v={SECRET}")
    site.load(messages)
    assert (site.ids("shop_a"), site.ids("shop_b")) == ([STAYS], [GONE]) and traces(site, [SECRET]) == []


@pytest.mark.parametrize(("key", "choice"), [('"phone"', [masks.PHONE]), ('"id"', ["--where", f"phone={masks.PHONE}"])])
def test_a_masked_column_is_matched_by_its_clear_value(site, key, choice):
    site.table(columns=masks.columns(), key=key, top=masks.TOP)
    people = [masks.person(), masks.person(masks.NEW_PHONE, key=2)]
    messages = [debezium("c", 1, each) for each in people] + [debezium("u", 2, each | {"age": "x"}) for each in people]
    site.load(messages, code=3)
    assert traces(site, [masks.hashed(masks.PHONE)])
    assert "1 stored, with 1 change and 1 dead letter" in site.call("erase", "t", *choice).stdout
    site.load(messages, code=3)
    assert site.ids() == [2] and len(site.rejected()) == 1
    assert traces(site, [masks.hashed(masks.PHONE), *masks.CLEAR]) == []


def test_a_mask_that_makes_an_erasure_ineffective_is_reported(site):
    site.table(columns=masks.columns(""), key='"phone"')
    site.load([debezium("c", 1, masks.person())])
    site.call("erase", "t", masks.PHONE)
    site.table(columns=masks.columns(), key='"phone"', top=masks.TOP)
    assert "has got another mask since an erasure" in site.call("flush").stderr
    site.call("erase", "t", masks.PHONE)
    site.load([debezium("c", 1, masks.person())])
    assert site.rows() == []


@pytest.mark.parametrize(
    ("kind", "sent", "typed_in"),
    [("date", (20000, 20001), "2024-10-04"), ("timestamp", ("2024-10-03T16:00:01Z", "2024-10-03T16:00:02Z"), clock(1))],
)
def test_a_key_of_another_encoding_is_found_in_a_dead_letter(site, kind, sent, typed_in):
    site.table(columns=WITH_NUMBER.replace('"id"; type = "long"', f'"id"; type = "{kind}"'))
    site.load([debezium("c", 1, row(text, key, n="x")) for text, key in zip((SECRET, "a"), sent, strict=True)], code=3)
    site.call("erase", "t", typed_in)
    assert len(site.rejected()) == 1 and traces(site) == []


def test_beside_the_running_service(site, topic):
    site.tables(table_text(topic), top=BACKUP)
    service = site.serve()
    messages = [(0, message) for message in (*life(GONE), *crowd(2), f'{{"id": {GONE}, "v": "{SECRET}')]
    topic.send(messages)
    until(site.rejected, "the dead letter")
    assert any(path.endswith(".log") for path in traces(site))
    site.call("erase", "t", GONE)
    assert traces(site) == [] and problems(site, "erasure_unfinished") == []
    topic.send([*messages, (0, debezium("c", 9, row("last", 9)))])
    site.wait_for_ids([9, *crowd_ids(2)])
    site.call("backfill", code=3)
    site.stop(service)
    assert traces(site) == []


@pytest.mark.parametrize("mode", ["copy-on-write", "merge-on-read"])
def test_on_s3(lake, mode):
    lake.table(top=f'flush = {{ mode = "{mode}"; }};')
    lake.use_s3(backups=True)
    fill(lake)

    def found():
        shutil.rmtree(lake.folder / "var/bucket", ignore_errors=True)
        for key in lake.store.sizes(lake.bucket, ""):
            (lake.folder / "var/bucket" / key).parent.mkdir(parents=True, exist_ok=True)
            (lake.folder / "var/bucket" / key).write_bytes(lake.store.get(lake.bucket, key))
        return traces(lake)

    assert any("bucket/backups" in path for path in found())
    lake.call("erase", "t", GONE, OTHER_GONE)
    assert found() == []
    assert sorted(r["id"] for r in lake.iceberg_rows()) == crowd_ids()
    lake.call("verify")


@pytest.mark.preload
def test_an_unreadable_iceberg_version_leaves_no_bounds_behind(tmp_path):
    site = FaultySite(tmp_path)
    site.table(top=f'{BACKUP} flush = {{ mode = "merge-on-read"; }};')
    fill(site)
    shutil.copytree(site.disk, site.folder / "start")
    command = ("erase", "t", "--where", f"v={SECRET}-1")
    site.journal_file.write_text("")
    site.complete(*command)
    lines = site.journal_file.read_text(errors="replace").splitlines()
    reads = [n for n, line in enumerate(lines, 1) if line.startswith("read") and "snapshot/metadata/v2." in line]
    assert reads
    # Other threads shift the numbers of the operations a little.
    for number in range(reads[0] - 12, reads[0] + 13):
        shutil.rmtree(site.disk)
        shutil.copytree(site.folder / "start", site.disk)
        site.next_fault = number, "EIO"
        site.attempt(*command)
        if erasures(site) != [("t", 2, "v", True)]:
            site.complete(*command)
        assert traces(site) == [], f"after operation {number}"


@pytest.mark.preload
@pytest.mark.parametrize("how", ["kill", "EIO"])
def test_an_interrupted_erasure_shows_and_is_finished_by_running_it_again(tmp_path, how):
    site = FaultySite(tmp_path)
    site.table(top=f'{BACKUP} flush = {{ mode = "merge-on-read"; }};')
    fill(site)
    shutil.copytree(site.disk, site.folder / "start")
    command = ("erase", "t", "--where", f"v={SECRET}-1")
    site.complete(*command)
    operations, unfinished = len(site.take_journal()), 0
    for number in range(SEED % 7 + 1, operations, operations // 12):
        shutil.rmtree(site.disk)
        shutil.copytree(site.folder / "start", site.disk)
        site.next_fault = number, how
        has_ended = site.attempt(*command).returncode == 0
        listed = erasures(site)
        is_unfinished = listed == [("t", 2, "v", False)]
        assert len(problems(site, "erasure_unfinished")) == is_unfinished
        unfinished += is_unfinished
        if not has_ended and listed != [("t", 2, "v", True)]:
            site.complete(*command)
        assert traces(site) == [], f"after operation {number}"
        assert erasures(site) == [("t", 2, "v", True)] and ids(site) == ids(site, "snapshot") == crowd_ids()
    assert unfinished >= 3
