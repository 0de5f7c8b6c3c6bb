#include "decoding.h"

#define TIMED ID_AND_V ", {name='at'; type='datetime';}"
#define FROM(op, source) \
    "{'op':'" op "','after':{'id':1,'v':'a'},'source':{" source "},'ts_ms':1727971201050}"
#define CAPTURED (LOG_TIME + 50 * ZD_MILLISECOND)

TEST(a_debezium_event_keeps_its_place_in_the_log)
{
    RIG table = rig_new(KEYED(ID_AND_V));
    zd_message message = {.origin = {.source = 5, .place = 9}, .only_row = ZD_ANY_ROW};
    assert_string_equal(
        decode_as(table, message, EVENT("u", "{'id':1,'v':'a'}", "{'id':1,'v':'b'}")),
        "update 1|b");
    const zd_change *change = &table->last;
    assert_int_equal(change->family, ZD_CAPTURED);
    assert_int_equal(change->log_time, LOG_TIME);
    assert_int_equal(change->captured, CAPTURED);
    assert_true(change->has_position && change->has_capture);
    assert_memory_equal(&change->position, (&(zd_position){.offset = 1100, .file = 7, .row = 2}),
                        sizeof(zd_position));
    assert_string_equal(zd_buf_text(&table->position), "bin.000007:1100:2");
    assert_true(change->origin.source == 5 && change->origin.place == 9 && change->layout == 2);

    decode(table, FROM("c", "'ts_ms':1,'lsn':9007199254740993"));
    assert_int_equal(change->position.offset, 9007199254740993);
    assert_string_equal(zd_buf_text(&table->position), "9007199254740993");
    decode(table, FROM("r", "'ts_ms':1,'lsn':null"));
    assert_false(change->has_position);
    decode(table, FROM("u", "'ts_ms':1,'file':'','pos':0"));
    assert_true(!change->has_position && change->before == change->row);
}

TEST(snapshots_are_told_in_every_spelling)
{
    RIG table = rig_new(KEYED(ID_AND_V));
    assert_string_equal(decode(table, FROM("c", "'ts_ms':1,'snapshot':'false'")), "insert 1|a");
    assert_string_equal(decode(table, FROM("c", "'ts_ms':1,'snapshot':true")), "snapshot 1|a");
    assert_string_equal(decode(table, FROM("c", "'ts_ms':1,'snapshot':'last'")), "snapshot 1|a");
    assert_int_equal(table->last.log_time, ZD_MILLISECOND);
    assert_string_equal(decode(table, FROM("c", "'ts_ms':0,'file':'','pos':0")), "snapshot 1|a");
    assert_true(table->last.log_time == CAPTURED && table->last.has_position);
    assert_string_equal(decode(table, FROM("r", "'ts_ms':1728000001000")), "snapshot 1|a");
    assert_int_equal(table->last.log_time, CAPTURED);
    assert_string_equal(decode(table, CANAL("INIT", "'data':[{'id':'1'}]")), "snapshot 1|ABSENT");
    assert_string_equal(decode(table, MAXWELL("bootstrap-insert", "'data':{'id':1,'v':null}")),
                        "snapshot 1|NULL");
}

TEST(messages_without_rows_are_skipped)
{
    static const char *const cases[][2] = {
        {"", "skip tombstone"},
        {" null\r", "skip tombstone"},
        {"{'schema':null,'payload':null}", "skip tombstone"},
        {"{'ts_ms':1}", "skip heartbeat"},
        {"{'schema':{},'payload':{'ts_ms':1}}", "skip heartbeat"},
        {"{'status':'END','id':'7','event_count':2}", "skip transaction"},
        {"{'source':{},'databaseName':'shop','ddl':'DROP TABLE t'}", "skip ddl"},
        {"{'op':'m','source':{},'message':{}}", "skip control"},
        {CANAL("QUERY", "'data':null"), "skip ddl"},
        {"{'type':'SOMETHING','isDdl':true}", "skip ddl"},
        {CANAL("TIDB_WATERMARK", "'_tidb':{'watermarkTs':1}"), "skip control"},
        {MAXWELL("bootstrap-complete", "'data':{}"), "skip control"},
        {"{'type':'database-create','database':'shop','ts':1727971201000}", "skip ddl"},
    };
    RIG table = rig_new(KEYED(ID_AND_V));
    for (size_t i = 0; i < ZD_COUNT(cases); i++)
        assert_string_equal(decode(table, cases[i][0]), cases[i][1]);
}

TEST(what_cannot_be_used_is_refused_with_its_cause)
{
    static const char *const cases[][2] = {
        {"{'op':'c'", "syntax: broken JSON"},
        {"[1]", "shape: "},
        {"{'id':1,'ts_ms':1}", "format = 'rows'"},
        {"{'id':1,'status':'END'}", "format = 'rows'"},
        {FROM("x", "'ts_ms':1"), "shape: its op, 'x', is none of"},
        {FROM("c", ""), "shape: it has no source.ts_ms"},
        {FROM("c", "'ts_ms':1727971201000000"), "is not a time in milliseconds"},
        {FROM("c", "'ts_ms':1,'lsn':-1"), "its lsn, -1, is not a position"},
        {FROM("c", "'ts_ms':1,'file':'b.99999999999','pos':4"), "are not a position"},
        {EVENT("u", "{'id':1}", "null"), "the update has no row"},
        {EVENT("c", "null", "{'id':null}"), "row 0 key: the key column 'id' is null"},
        {EVENT("c", "null", "{'v':'a'}"), "the field 'id' is not in the row"},
        {CANAL("UPDATE", "'data':null"), "binlog_format = ROW"},
        {CANAL("INSERT", "'data':[7]"), "row 0 shape: the row 7 is not an object"},
        {CANAL("INSERT", "'data':[{'id':'1'}],'_tidb':{'onlyHandleKey':true}"), "down to its key"},
        {MAXWELL("upsert", "'data':{}"), "not one that Maxwell sends"},
    };
    RIG table = rig_new(KEYED(ID_AND_V));
    for (size_t i = 0; i < ZD_COUNT(cases); i++)
        assert_mentions(decode(table, cases[i][0]), cases[i][1]);

    RIG canal = rig_new(KEYED(ID_AND_V) "format='canal';");
    assert_mentions(decode(canal, EVENT("c", "null", "{'id':1}")), "not a Canal flat message");
}

TEST(limits_are_named)
{
    RIG table = rig_new(KEYED("{name='id'; type='string';}"));
    zd_message cut = {.size = 8 * ZD_MIB + 1, .only_row = ZD_ANY_ROW};
    assert_mentions(decode_as(table, cut, " "), "limit: the message has 8388609 bytes");

    ZD_SCOPED(zd_text_free)
    char *long_key = zd_format(EVENT("c", "null", "{'id':'%*s'}"), ZD_KEY_BYTES_MAX + 1, "");
    assert_mentions(decode(table, long_key), "row 0 limit: the row key has");

    ZD_SCOPED(zd_buf_free) zd_buf fields = {0};
    for (int i = 0; i < 4 * ZD_COLUMNS_MAX; i++)
        zd_buf_printf(&fields, "'f%d':0,", i);
    ZD_SCOPED(zd_text_free)
    char *wide = zd_format(EVENT("c", "null", "{%s'id':'a'}"), zd_buf_text(&fields));
    assert_mentions(decode(table, wide), "row 0 limit: the row passes the limit of 16384 fields");
}

TEST(a_message_at_the_limit_is_read_and_so_is_the_next)
{
    RIG table = rig_new(KEYED(ID_AND_V));
    const char *event = EVENT("c", "null", "{'id':1,'v':'a'}");
    ZD_SCOPED(zd_text_free) char *largest = zd_format("%*s", (int)(8 * ZD_MIB), event);
    assert_string_equal(decode(table, largest), "insert 1|a");
    assert_string_equal(decode(table, event), "insert 1|a");
}

TEST(each_row_of_a_message_stands_alone)
{
    RIG table = rig_new(KEYED(ID_AND_V));
    const char *message = CANAL("UPDATE", "'data':[{'id':'1'},{'id':null},{'id':'4'},{'id':'5'}],"
                                          "'old':[{'v':'a'},null,{'id':'3'}]");
    assert_string_equal(decode(table, message),
                        "update 1|ABSENT; row 1 key: the key column 'id' is null: the field 'id' "
                        "has no value for it; rekeyed delete 3|ABSENT; rekeyed insert 4|ABSENT; "
                        "update 5|ABSENT");
    assert_string_equal(decode_as(table, (zd_message){.only_row = 3}, message), "update 5|ABSENT");
    assert_int_equal(table->last.origin.index, 3);
}

TEST(a_change_of_key_is_a_delete_and_an_insert)
{
    static const char *const cases[][2] = {
        {EVENT("u", "{'id':1,'v':'a'}", "{'id':2,'v':'b'}"),
         "rekeyed delete 1|a; rekeyed insert 2|b"},
        {EVENT("u", "{'id':1}", "{'id':2,'v':'b'}"), "rekeyed delete 1|ABSENT; rekeyed insert 2|b"},
        {MAXWELL("update", "'data':{'id':2,'v':'b'},'old':{'id':1}"),
         "rekeyed delete 1|b; rekeyed insert 2|b"},
        {EVENT("u", "{'id':'2.0'}", "{'id':2,'v':'b'}"), "update 2|b"},
        {EVENT("u", "{'id':null}", "{'id':2,'v':'b'}"), "update 2|b"},
        {EVENT("u", "{'v':'a'}", "{'id':2,'v':'b'}"), "update 2|b"},
        {EVENT("u", "{'id':2}", "{'v':'b'}"), "update 2|b"},
    };
    RIG table = rig_new(KEYED(ID_AND_V));
    for (size_t i = 0; i < ZD_COUNT(cases); i++)
        assert_string_equal(decode(table, cases[i][0]), cases[i][1]);

    assert_mentions(decode(table, EVENT("u", "{'id':1}", "{'id':null}")),
                    "rekeyed delete 1|ABSENT; row 0 key: ");
    assert_mentions(decode(table, EVENT("u", "{'id':'x'}", "{'id':2}")),
                    "insert 2|ABSENT; row 0 key: in the row ahead of this change of key: ");
    assert_null(strstr(decode(table, EVENT("u", "{'id':'x'}", "{'id':'y'}")), "; row 0"));
}

TEST(a_key_within_json_moves_only_when_it_changes)
{
    RIG table = rig_new(KEYED("{name='id'; type='long'; from='j'; path='$.id';},"
                              "{name='x'; type='long'; from='k'; path='$[0]';},"
                              "{name='y'; type='long'; from='j'; path='$.y';}"));
#define MOVED(id)     \
    MAXWELL("update", \
            "'data':{'j':'{\\'id\\':2,\\'y\\':4}','k':'[5]'},'old':{'j':'{\\'id\\':" id "}'}")
    assert_string_equal(decode(table, MOVED("2")), "update 2|5|4");
    assert_string_equal(decode(table, MOVED("1")), "rekeyed delete 1|5|NULL; rekeyed insert 2|5|4");
}

TEST(a_delete_with_no_image_takes_the_kafka_key)
{
    RIG table = rig_new(KEYED(ID_AND_V));
    ZD_SCOPED(zd_buf_free) zd_buf key = {0};
    zd_message message = {.only_row = ZD_ANY_ROW};
    message.key = requote(&key, "{'schema':null,'payload':{'ID':7,'v':'not of the key'}}");
    assert_string_equal(decode_as(table, message, EVENT("d", "null", "null")), "delete 7|ABSENT");
    message.key = requote(&key, "not json");
    assert_mentions(decode_as(table, message, EVENT("d", "null", "null")), "row 0 key: ");
}

TEST(an_exact_name_wins_over_another_case)
{
    RIG table = rig_new(KEYED(ID_AND_V ", {name='w'; from='V'; type='string';}"));
    assert_string_equal(decode(table, EVENT("c", "null", "{'ID':1,'V':'b'}")), "insert 1|b|b");
    assert_string_equal(decode(table, EVENT("c", "null", "{'id':1,'V':'b','v':'a'}")),
                        "insert 1|a|b");
    assert_string_equal(
        decode(table, EVENT("c", "null", "{'id':1,'v':'__debezium_unavailable_value','V':'b'}")),
        "insert 1|ABSENT|b");
}

TEST(source_picks_the_tables)
{
    RIG table = rig_new("key=['db','t','id']; source='trade_*.order_*'; columns=("
                        "{name='db'; from='$database'; type='string';},"
                        "{name='t'; from='$table'; type='string';}, {name='id'; type='long';});");
    for (int remembered = 0; remembered < 2; remembered++) {
        assert_string_equal(decode(table, FROM("c", "'ts_ms':1,'db':'trade_1','table':'order_2'")),
                            "insert trade_1|order_2|1");
        assert_string_equal(
            decode(table, FROM("c", "'ts_ms':1,'db':'pg','schema':'trade_1','table':'order_2'")),
            "insert pg|order_2|1");
        assert_string_equal(decode(table, FROM("c", "'ts_ms':1,'db':'crm','table':'order_2'")),
                            "skip other_table");
    }
    assert_string_equal(decode(table, CANAL("UPDATE", "'data':null")), "skip other_table");
}

TEST(a_message_is_offered_to_each_table)
{
    RIG one = rig_new(KEYED(ID_AND_V) "source='u';");
    RIG two = rig_new(KEYED(ID_AND_V) "format='maxwell';");
    RIG three = rig_new(KEYED("{name='id'; from='v'; type='string';}"));
    zd_mapping *tables[] = {one->mapping, two->mapping, three->mapping};
    ZD_SCOPED(zd_buf_free) zd_buf text = {0};
    zd_message message = {.value = requote(&text, MAXWELL("insert", "'data':{'id':1,'v':'a'}")),
                          .only_row = ZD_ANY_ROW};
    zd_decode_sink sink = {one, note_change, note_reject, note_skip, NULL};
    zd_error err;
    assert_true(zd_decode(one->decoder, &message, tables, ZD_COUNT(tables), &sink, &err));
    assert_string_equal(zd_buf_text(&one->said), "insert 1|a; insert a");
}

TEST(a_truncate_names_the_table_of_its_rows)
{
    RIG table = rig_new(KEYED(ID_AND_V));
    decode(table, CANAL("INSERT", "'data':[{'id':'1'}]"));
    uint64_t source = table->last.source_table;
    assert_string_equal(decode(table, CANAL("TRUNCATE", "'data':null")), "truncate");
    assert_true(table->last.source_table == source && table->last.log_time == LOG_TIME);
    assert_string_equal(decode(table, EVENT("t", "null", "null")), "truncate");
    assert_int_equal(table->last.source_table, source);
    decode(table, FROM("c", "'ts_ms':1,'db':'sho','table':'pt'"));
    assert_int_not_equal(table->last.source_table, source);
}

TEST(ticdc_has_a_position)
{
    RIG table = rig_new(KEYED(ID_AND_V));
    decode(table, CANAL("UPDATE", "'data':[{'id':'1'}],'_tidb':{'commitTs':452977282514944001}"));
    assert_true(table->last.has_position && table->last.family == ZD_IN_ORDER);
    assert_int_equal(table->last.position.offset, 452977282514944001);
}

TEST(the_soft_delete_field_follows_the_columns)
{
    RIG table = rig_new(KEYED(ID_AND_V) "deleted_when={field='state'; in=['gone'];};");
    decode(table, CANAL("INSERT", "'data':[{'id':'1','state':'2'}],"
                                  "'mysqlType':{'state':'enum(`here`,`gone`)'}"));
    assert_string_equal(zd_buf_text(&table->soft_delete), "gone");
    decode(table, EVENT("c", "null", "{'id':1,'STATE':true}"));
    assert_string_equal(zd_buf_text(&table->soft_delete), "true");
    decode(table, EVENT("c", "null", "{'id':1}"));
    assert_string_equal(zd_buf_text(&table->soft_delete), "ABSENT");
}

TEST(plain_rows_happen_at_their_time_column)
{
    RIG table = rig_new(KEYED(TIMED) "format='rows'; time='at'; source='none';");
    assert_string_equal(decode(table, "{'id':1,'at':'2024-10-04 00:00:01','op':'d','source':{}}"),
                        "snapshot 1|ABSENT|2024-10-04 00:00:01");
    assert_true(table->last.family == ZD_PLAIN && table->last.log_time == LOG_TIME);
    assert_mentions(decode(table, "{'id':1,'at':null}"), "none in its 'time' column 'at'");
    assert_mentions(decode(table, "{'ts_ms':1}"), "row 0 key: ");

    RIG untimed = rig_new(KEYED(ID_AND_V) "format='canal';");
    zd_message csv = {.csv_row = true, .only_row = ZD_ANY_ROW};
    assert_mentions(decode_as(untimed, csv, "{'id':'1','__op':'d'}"), "set the table's 'time'");
}

TEST(flattened_rows_use_what_debezium_added)
{
    RIG table = rig_new(KEYED(TIMED) "time='at'; source='shop.t';");
    assert_string_equal(decode(table, "{'id':1,'__op':'c','__source_ts_ms':1727971201000,"
                                      "'__table':'t','__file':'b.03','__source_pos':4}"),
                        "insert 1|ABSENT|ABSENT");
    assert_true(table->last.family == ZD_CAPTURED && table->last.log_time == LOG_TIME);
    assert_string_equal(zd_buf_text(&table->position), "b.03:4");
    uint64_t row = table->last.row;

    assert_string_equal(decode(table, "{'id':1,'__deleted':'true','__source_ts_ms':1}"),
                        "delete 1|ABSENT|ABSENT");
    assert_true(table->last.family == ZD_PLAIN && table->last.row == row);
    assert_string_equal(decode(table, "{'schema':{'name':'db.shop.t.Value'},"
                                      "'payload':{'id':1,'at':1728000001000}}"),
                        "update 1|ABSENT|2024-10-04 00:00:01");
    assert_int_equal(table->last.log_time, LOG_TIME);
    assert_mentions(decode(table, "{'id':1,'__op':'d'}"), "add.fields");
    assert_string_equal(decode(table, "{'id':1,'__table':'u'}"), "skip other_table");
    assert_string_equal(decode(table, "{'id':1,'__table':'t','__db':'crm'}"), "skip other_table");
}

static uint64_t digest(rig *table, const char *fields)
{
    ZD_SCOPED(zd_text_free) char *message = zd_format(MAXWELL("insert", "'data':{%s}"), fields);
    assert_mentions(decode(table, message), "insert");
    return table->last.row;
}

TEST(a_digest_is_of_the_whole_row_however_it_is_written)
{
    static const char *const different[] = {
        "'id':1",
        "'id':1,'a':null",
        "'id':1,'a':'null'",
        "'id':1,'a':''",
        "'id':1,'a':[]",
        "'id':1,'a':{}",
        "'id':1,'a':[1,2]",
        "'id':1,'a':[2,1]",
        "'id':1,'a':[[1],2]",
        "'id':1,'a':{'b':1}",
        "'id':1,'a':{'B':1}",
        "'id':1,'a':1,'b':2",
        "'id':1,'a':2,'b':1",
        "'id':1,'a':'1','b':2",
    };
    RIG table = rig_new(KEYED(ID_AND_V));
    for (size_t i = 0; i < ZD_COUNT(different); i++)
        for (size_t j = 0; j < i; j++)
            assert_int_not_equal(digest(table, different[i]), digest(table, different[j]));
    assert_int_equal(digest(table, "'id':1,'v':'é','j':{'a':1,'b':2}"),
                     digest(table, "'j': {'b':2, 'a':1}, 'V': '\\u00e9', 'ID': 1"));

    uint64_t before = digest(table, "'id':1,'v':'a','w':null");
    decode(table, MAXWELL("update", "'data':{'id':1,'v':'b','w':2},'old':{'w':null,'v':'a'}"));
    assert_int_equal(table->last.before, before);
}

/* Stored changes hold these. If they differed, a replay would no longer be seen as one. */
TEST(digests_never_change)
{
    RIG table = rig_new(KEYED(ID_AND_V));
    assert_int_equal(
        digest(table, "'id':1,'V':'订单','n':null,'t':true,'j':{'a':[1.50,'x']},"
                      "'A_name_that_goes_on_and_on_until_it_is_longer_than_sixty_four_bytes':0"),
        0x7cd646da5fcd191b);
    assert_int_equal(table->last.source_table, 0xfaeeb39dfdcea0c4);
}

TEST(a_typed_key_is_the_key_of_its_row)
{
    RIG table = rig_new("key=['at','id']; columns=({name='id'; type='decimal(10,2)';},"
                        "{name='at'; type='datetime'; timezone='UTC';});");
    decode(table, EVENT("c", "null", "{'id':1234,'at':'2024-10-04 00:00:00'}"));
    ZD_SCOPED(zd_buf_free) zd_buf key = {0};
    zd_error err;
    const zd_table *config = table->schema.table;
    assert_true(zd_key_from_texts(config, (const char *[]){"2024-10-04 8:00", "1234"}, &key, &err));
    assert_true(zd_slice_equal(zd_buf_slice(&key), zd_buf_slice(&table->key)));
    assert_false(zd_key_from_texts(config, (const char *[]){"2024-10-04", "x"}, &key, &err));
    assert_int_equal(err.kind, ZD_ERROR_INVALID);
    assert_false(zd_key_from_texts(config, (const char *[]){"", "1"}, &key, &err));
    assert_mentions(err.text, "needs a value");
}

int main(void)
{
    const struct CMUnitTest tests[] = {
        cmocka_unit_test(a_debezium_event_keeps_its_place_in_the_log),
        cmocka_unit_test(snapshots_are_told_in_every_spelling),
        cmocka_unit_test(messages_without_rows_are_skipped),
        cmocka_unit_test(what_cannot_be_used_is_refused_with_its_cause),
        cmocka_unit_test(limits_are_named),
        cmocka_unit_test(a_message_at_the_limit_is_read_and_so_is_the_next),
        cmocka_unit_test(each_row_of_a_message_stands_alone),
        cmocka_unit_test(a_change_of_key_is_a_delete_and_an_insert),
        cmocka_unit_test(a_key_within_json_moves_only_when_it_changes),
        cmocka_unit_test(a_delete_with_no_image_takes_the_kafka_key),
        cmocka_unit_test(an_exact_name_wins_over_another_case),
        cmocka_unit_test(source_picks_the_tables),
        cmocka_unit_test(a_message_is_offered_to_each_table),
        cmocka_unit_test(a_truncate_names_the_table_of_its_rows),
        cmocka_unit_test(ticdc_has_a_position),
        cmocka_unit_test(the_soft_delete_field_follows_the_columns),
        cmocka_unit_test(plain_rows_happen_at_their_time_column),
        cmocka_unit_test(flattened_rows_use_what_debezium_added),
        cmocka_unit_test(a_digest_is_of_the_whole_row_however_it_is_written),
        cmocka_unit_test(digests_never_change),
        cmocka_unit_test(a_typed_key_is_the_key_of_its_row),
    };
    return cmocka_run_group_tests(tests, NULL, NULL);
}
