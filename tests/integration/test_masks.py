"""A masked column's clear values reach no file and no message."""

import json

import pytest

from databases_config import configure, send_keyed, untyped, versions
from harness import OPEN, assert_same, canal, clock, debezium, dms, goldengate, maxwell, table_text
from masks import NEW_PHONE, PHONE, THIRD_PHONE, TOP, assert_no_clear_value, columns, hashed, person
from test_avro import envelope, logical, point_at, record, registry, serializer  # noqa: F401

TIME = '{ name = "at"; type = "datetime"; }'


def updates(old, new):
    """The same update in each format, with the value in every place where that format may have it."""
    sql = f"update t set phone = '{new['phone']}'"
    prefixed = new | {f"BI_{name}": value for name, value in old.items()}
    return {
        "debezium": debezium("u", 5, new, old, query=sql),
        "mongodb": debezium("u", 5, json.dumps(new), json.dumps(old), connector="mongodb", file=None)
        | {"updateDescription": {"updatedFields": json.dumps({"phone": new["phone"]})}},
        "flattened": new | {"__op": "u", "__source_ts_ms": debezium("u", 5, new)["ts_ms"] - 50, "__query": sql},
        "canal": canal("UPDATE", 5, [new], [old], sql=sql, mysqlType={"phone": "varchar(20)"}),
        "maxwell": maxwell("update", 5, new, old=old, query=sql, primary_key=[new["phone"]]),
        "goldengate": goldengate("U", 5, new, old, tokens={"PHONE": new["phone"]}),
        "dms": dms("update", 5, new, before_image=old),
        "dms_prefixed": dms("update", 5, prefixed),
    }


FORMATS = list(updates(person(), person()))


def test_each_mask_and_a_null(site):
    more = '{ name = "tail"; from = "phone"; type = "string"; mask = "last4"; }, '
    more += '{ name = "none"; from = "phone"; type = "long"; mask = "null"; }'
    site.table('outputs = ["zipper", "latest", "changes"];', columns(more=more), top=TOP)
    values = [PHONE, None, "", "abc", "北京市海淀区😀"]
    done = site.load(debezium("c", 1, person(value, key=key)) for key, value in enumerate(values))
    assert [version[1:4] for version in site.chains("phone", "tail", "none")] == [
        (hashed(PHONE), "8000", None),
        (None, None, None),
        (hashed(""), "", None),
        (hashed("abc"), "abc", None),
        (hashed(values[4]), "海淀区😀", None),
    ]
    listed = site.call("tables", "--json").stdout
    assert [each.get("mask") for each in json.loads(listed)[0]["columns"]] == [None, "hash", None, "last4", "null"]
    assert_no_clear_value(site, done.stderr, listed, site.call("status", "--json").stdout, site.call("check").stdout)


def test_every_format_and_csv_give_one_hash(site):
    site.table('time = "at";', columns(kind="long", more=TIME), top=TOP)
    site.load(updates(person(key=key), person(int(PHONE), key=key))[form] for key, form in enumerate(FORMATS))
    site.call("load", site.file(f"id,phone,age,at\n99, {PHONE},1,{clock(1)}\n", ".csv"))
    assert [r["phone"] for r in site.rows()] == [hashed(PHONE)] * (len(FORMATS) + 1)
    assert_no_clear_value(site)


@pytest.mark.parametrize(
    ("settings", "sent", "text"),
    [
        ('type = "decimal(10,2)";', ["BOI=", 12.5], "12.50"),
        ('type = "date";', [20000, "2024-10-04"], "2024-10-04"),
        ('type = "datetime";', [1728044244000, "2024-10-04T12:17:24"], "2024-10-04 12:17:24"),
        ('type = "timestamp";', ["2024-10-04T04:17:24Z"], "2024-10-04 12:17:24+08:00"),
        ('type = "boolean";', [1, True], "true"),
        ('type = "double";', [1.50, "15e-1"], "1.5"),
        ('type = "bytes";', ["YWI="], "YWI="),
        ('type = "string"; json = true;', ['{"a": [1, "x y"]}', {"a": [1, "x y"]}], '{"a":[1,"x y"]}'),
    ],
)
def test_the_text_of_each_type_is_the_same_for_new_and_stored_values(site, settings, sent, text):
    def load(mask, first_key):
        site.table(columns=f'{{ name = "id"; type = "long"; }}, {{ name = "v"; {settings} {mask} }}', top=TOP)
        site.load(debezium("c", 1, {"id": first_key + n, "v": value}) for n, value in enumerate(sent))

    load("", 0)
    load('mask = "hash";', 10)
    assert [r["v"] for r in site.rows()] == [hashed(text)] * 2 * len(sent)


def test_a_hidden_change_makes_no_version_and_these_masks_need_no_key(site):
    site.table(columns=columns("last4"))
    done = site.load(
        [
            debezium("c", 1, person()),
            debezium("u", 2, person(NEW_PHONE), person()),
            debezium("u", 3, person(THIRD_PHONE), person(NEW_PHONE)),
        ]
    )
    assert site.chains("phone") == [(1, "8000", 1, 3), (1, "0123", 3, OPEN)]
    assert "without 'mask_key'" in done.stderr
    assert_no_clear_value(site)


def test_a_key_can_be_hashed_and_is_looked_up_in_clear(site):
    site.table(columns=columns(kind="long"), key='"phone"', top=TOP)
    site.load([debezium("c", 1, person()), debezium("u", 2, person(NEW_PHONE), person())])
    [version] = json.loads(site.call("history", "t", NEW_PHONE, "--json").stdout)
    assert version["phone"] == hashed(NEW_PHONE)
    assert len(site.rows()) == 2
    assert_no_clear_value(site)


@pytest.mark.parametrize(
    ("settings", "more", "key", "top", "words"),
    [
        ("", "", "id", "", "needs the top-level setting 'mask_key'"),
        ("", "", "id", 'mask_key = "";', "'mask_key' can't be empty"),
        ("", "", "id", 'mask_key = "${NO_SUCH_VARIABLE}";', "NO_SUCH_VARIABLE is not set"),
        ("", '{ name = "x"; type = "int"; mask = "md5"; }', "id", TOP, 'it takes "hash", "null" or "last4"'),
        ("", '{ name = "x"; type = "int"; mask = "null"; }', "x", TOP, "is in the key"),
        ("", '{ name = "x"; type = "int"; mask = "last4"; }', "x", TOP, "is in the key"),
        ('time = "x";', '{ name = "x"; type = "date"; mask = "hash"; }', "id", TOP, "'time' needs its clear"),
        ('created = "x";', '{ name = "x"; type = "date"; mask = "null"; }', "id", TOP, "'created' needs its clear"),
        ('closed_when = { column = "phone"; in = [1]; };', "", "id", TOP, "'closed_when' needs its clear"),
        ('deleted_when = { field = "phone"; in = [1]; };', "", "id", TOP, "'deleted_when' stores its field"),
        ("", '{ name = "x"; from = "$position"; mask = "hash"; }', "id", TOP, 'needs "$position" in clear'),
        ("", '{ name = "x"; type = "int"; mask = "hash"; merge = "max"; }', "id", TOP, 'merge = "max"'),
        ("", '{ name = "x"; type = "string"; from = ["y", "PHONE"]; }', "id", TOP, '"x" takes the same data'),
        ("", '{ name = "x"; type = "string"; from = "phone"; path = "$.a"; }', "id", TOP, '"x" takes the same data'),
    ],
)
def test_a_mask_that_cannot_work_is_refused(site, settings, more, key, top, words):
    site.table(settings, columns(more=more), key=f'"{key}"', top=top)
    assert words in site.call("flush", code=2).stderr


@pytest.mark.parametrize("form", FORMATS)
def test_a_masked_dead_letter_gives_the_same_change_as_the_original(site, form):
    message = updates(person(age=1), person(NEW_PHONE, "old"))[form]
    site.table('outputs = ["zipper", "changes"];', columns(), top=TOP)
    printed = [site.load([message], code=3).stderr for _ in range(2)]
    printed.append(site.call("load", "--rejected", code=3).stderr)
    assert len(site.rejected()) == 1
    assert_no_clear_value(site, *printed, site.call("rejected", "list").stdout)

    site.table('outputs = ["zipper", "changes"];', columns(age="string"), top=TOP)
    site.call("load", "--rejected")
    assert [version[1:3] for version in site.chains("phone", "age")] == [(hashed(NEW_PHONE), "old")]
    retried = site.rows("changes")
    site.load([message])
    assert site.rows("changes") == retried
    assert not site.rejected()


def test_a_corrected_copy_of_a_dead_letter_is_not_hashed_again(site):
    site.table(columns=columns(), top=TOP)
    site.load([debezium("c", 1, person(age="old"))], code=3)
    site.load([site.rejected()[0]["message"].replace('"old"', "80")])
    assert site.chains("phone", "age") == [(1, hashed(PHONE), 80, 1, OPEN)]


def test_a_masked_value_that_does_not_fit_is_not_quoted_and_can_be_retried(site):
    site.table(columns=columns(kind="decimal(5,0)"), top=TOP)
    printed = site.load([maxwell("insert", 1, person())], code=3).stderr
    assert "too many digits" in printed
    assert_no_clear_value(site, printed, site.call("load", "--rejected", code=3).stderr)
    site.table(columns=columns(), top=TOP)
    site.call("load", "--rejected")
    assert site.chains("phone") == [(1, hashed(PHONE), 1, OPEN)]


def test_a_retry_settles_the_date_order_of_a_masked_value(site):
    born = '{ name = "born"; type = "date"; mask = "hash"; }'
    site.table('time = "at";', columns(more=f"{born}, {TIME}"), top=TOP)
    dump = site.file(f"id,phone,age,born,at\n1,{PHONE},1,03/04/1990,{clock(1)}\n", ".csv")
    site.call("load", dump, code=3)
    assert "1990" not in json.dumps(site.rejected()).replace(hashed("1990-04-03"), "")
    site.call("load", "--rejected", "--date-order", "dmy")
    assert [(r["phone"], r["born"]) for r in site.rows()] == [(hashed(PHONE), hashed("1990-04-03"))]
    assert not site.rejected()
    assert_no_clear_value(site)


@pytest.mark.parametrize("as_text", [json.dumps, dict])
def test_a_value_inside_json_is_masked_and_its_neighbours_stay(site, as_text):
    more = '{ name = "mobile"; from = "extra"; path = "$.contacts[0].mobile"; type = "string"; mask = "hash"; }, '
    more += '{ name = "city"; from = "extra"; path = "$.city"; type = "string"; }'
    extra = as_text({"city": "Xi'an", "contacts": [{"mobile": NEW_PHONE}]})
    messages = [
        maxwell("insert", 1, person(age="old", extra=extra)),
        maxwell("insert", 1, person(age="old", key=2, extra=f'{{"contacts": [{{"mobile": {NEW_PHONE}')),
    ]
    site.table('outputs = ["zipper", "changes"];', columns(more=more), top=TOP)
    assert_no_clear_value(site, site.load(messages, code=3).stderr)
    site.table('outputs = ["zipper", "changes"];', columns(age="string", more=more), top=TOP)
    site.call("load", "--rejected")
    site.load(messages[:1])
    assert site.chains("mobile", "city") == [(1, hashed(NEW_PHONE), "Xi'an", 1, OPEN), (2, None, None, 1, OPEN)]
    assert len(site.rows("changes")) == 2


@pytest.mark.parametrize("top", [TOP, ""])
def test_a_message_that_cannot_be_parsed_is_not_kept(site, top):
    site.table('time = "at";', columns("last4", more=TIME), top=top)
    broken = [json.dumps(maxwell("insert", 1, person(phone)))[:-5] for phone in (PHONE, NEW_PHONE)]
    odd = [
        {"what": PHONE},
        [PHONE],
        canal("INSERT", 1, []) | {"data": [PHONE]},
        maxwell("insert", 1, {}) | {"data": PHONE},
    ]
    printed = [site.load(broken + odd, code=3).stderr]
    dump = site.file(f"id,phone,age,at\n1,{PHONE}\n2,{PHONE},1,{clock(1)}\n", ".csv")
    printed.append(site.call("load", dump, code=3).stderr)
    letters = site.rejected()
    assert len(letters) == 7 and sum("is not kept" in letter["reason"] for letter in letters) == 5
    printed.append(site.call("load", "--rejected", code=3).stderr)
    assert_same(site.rejected(), letters)
    assert_no_clear_value(site, *printed)


def test_plain_rows_can_be_retried_after_the_format_is_set(site):
    site.table('time = "at";', columns(more=TIME), top=TOP)
    assert_no_clear_value(site, site.load([person(at=clock(1))], code=3).stderr)
    site.table('time = "at"; format = "rows";', columns(more=TIME), top=TOP)
    site.call("load", "--rejected")
    assert site.chains("phone") == [(1, hashed(PHONE), 1, OPEN)]


def test_another_table_of_the_topic_keeps_no_clear_value_in_its_dead_letters(site, topic):
    def use(kind):
        other = f'{{ name = "id"; type = "long"; }}, {{ name = "note"; type = "{kind}"; }}'
        site.tables(table_text(topic, columns=columns()), table_text(topic, name="u", columns=other), top=TOP)

    use("int")
    message = debezium("c", 1, person(note="x"))
    keys = [{"phone": PHONE}, PHONE, {"pk.phone": PHONE}, ["shop", "t", [{"phone": PHONE}]]]
    send_keyed(topic, [(key, message | {"ts_ms": message["ts_ms"] + n}) for n, key in enumerate(keys)])
    assert_no_clear_value(site, site.call("check", code=3).stdout, site.call("backfill", code=3).stderr)
    assert [letter["table"] for letter in site.rejected()] == ["u"] * 4
    use("string")
    site.call("load", "--rejected")
    assert [r["note"] for r in site.rows(table="u")] == ["x"]


def test_a_table_that_may_store_the_field_in_clear_is_warned_of(site, topic):
    def check(source):
        masked = table_text(topic, settings='source = "shop.t";', columns=columns())
        site.tables(masked, table_text(topic, name="u", settings=source, columns=columns("")), top=TOP)
        return site.call("check").stdout

    assert '"u" may read the same rows and store it in clear' in check('source = "shop.*";')
    assert "All is well" in check('source = "shop.u";')


def test_the_dead_letters_of_another_source_table_stay_as_they_are(site):
    masked = table_text(settings='source = "shop.t";', columns=columns())
    site.tables(masked, table_text(name="u", settings='source = "shop.u";', columns=columns("")), top=TOP)
    message = debezium("c", 1, person("555", "old"), table="u")
    site.load([message], code=3)
    assert [json.loads(letter["message"]) for letter in site.rejected()] == [message]


def test_an_avro_dead_letter_is_masked_with_its_key(site, topic, registry):  # noqa: F811
    def use(age):
        site.tables(table_text(topic, columns=columns(kind="decimal(13,2)", age=age), key='"phone"'), top=TOP)
        point_at(site, registry)

    number = logical("bytes", "org.apache.kafka.connect.data.Decimal", scale="2")
    phone = (int(PHONE) * 100).to_bytes(6)
    value = serializer(registry, envelope(id="long", phone=number, age="string"))
    key = serializer(registry, record("Key", {"phone": number}))({"phone": phone})
    event = value(debezium("c", 1, person(phone, "old")))
    for each in (event, event[:-3]):
        topic.producer.produce(topic.name, each, key, partition=0)
    assert topic.producer.flush(30) == 0
    use("int")
    assert_no_clear_value(site, site.call("backfill", code=3).stderr)
    assert [sorted(letter) for letter in site.rejected()] == [
        ["key", "message", "origin", "reason", "row", "table"],
        ["message", "origin", "reason"],
    ]
    assert site.rejected()[0]["key"].count(hashed(f"{PHONE}.00")) == 1
    use("string")
    site.call("load", "--rejected", code=3)
    assert site.chains("phone", "age") == [(1, hashed(f"{PHONE}.00"), "old", 1, OPEN)]


def test_a_discovered_table_masks_a_listed_column_and_does_not_discover_its_field(site):
    listed = '{ name = "phone"; mask = "hash"; }, '
    listed += '{ name = "mobile"; from = "extra"; path = "$.mobile"; type = "string"; mask = "last4"; }'
    configure(site, tables=f'{{ name = "shop_t"; columns = ({listed}); }}', top=TOP)
    done = site.load(
        [
            untyped("insert", 1, person(int(PHONE), extra={"mobile": NEW_PHONE})),
            untyped("insert", 2, person(key=2, nickname="x")),
        ]
    )
    assert versions(site, "phone", "mobile") == [(1, hashed(PHONE), "8000"), (2, hashed(PHONE), None)]
    assert 'column "nickname", which is stored in clear' in done.stderr
    assert_no_clear_value(site)


def test_a_discovered_key_is_not_cut(site):
    configure(site, tables='{ name = "shop_t"; columns = ({ name = "phone"; mask = "last4"; }); }', top=TOP)
    done = site.load([untyped("insert", 1, person()) | {"primary_key_columns": ["phone"]}], code=3)
    assert "is in the source's key" in done.stderr
    assert_no_clear_value(site, done.stderr)


def test_a_row_that_waits_for_its_key_is_masked_under_its_adapted_name(site):
    listed = 'name = "shop_t"; columns = ({ name = "phone_x20no"; mask = "hash"; });'
    configure(site, tables=f"{{ {listed} }}", top=TOP)
    assert_no_clear_value(site, site.load([maxwell("insert", 1, {"id": 1, "phone no": int(PHONE)})], code=3).stderr)
    configure(site, tables=f'{{ {listed} key = ["id"]; }}', top=TOP)
    site.call("load", "--rejected")
    assert versions(site, "phone_x20no") == [(1, hashed(PHONE))]
