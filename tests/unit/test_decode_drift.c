#include "decoding.h"

#define TIMED KEYED("{name='id'; type='long';}, {name='at'; type='datetime';}") "time='at';"

static void send_rows(rig *table, int count, const char *type, const char *fields)
{
    for (int id = 0; id < count; id++) {
        ZD_SCOPED(zd_text_free)
        char *message = zd_format(MAXWELL("%s", "'data':{'id':%d,%s}"), type, id, fields);
        decode(table, message);
    }
}

/* The warnings, then "N fields" that are known, if there were any samples. */
static const char *review(rig *table)
{
    ZD_SCOPED(zd_review_free) zd_review found = zd_mapping_review(table->mapping);
    table->said.len = 0;
    ZD_EACH (warning, found.warnings)
        zd_put(next_remark(table), zd_slice_of(*warning));
    if (found.fields.count > 0)
        zd_buf_printf(next_remark(table), "%zu fields", found.fields.count);
    return zd_buf_text(&table->said);
}

TEST(one_row_among_thousands_shows_a_new_field)
{
    RIG table = rig_new(KEYED(ID_AND_V));
    assert_string_equal(review(table), "");
    send_rows(table, 10, "insert", "'v':1,'unused':1");
    assert_string_equal(review(table), "3 fields");

    send_rows(table, 1000, "insert", "'v':1,'UNUSED':1");
    send_rows(table, 1, "insert", "'v':1,'coupon':1");
    send_rows(table, 1000, "insert", "'v':1");
    assert_string_equal(review(table), "table \"t\": the source has a new field \"coupon\", which "
                                       "no column takes; add a column to keep it; 4 fields");
    send_rows(table, 1, "insert", "'v':1,'coupon':1");
    assert_string_equal(review(table), "4 fields");
}

TEST(fields_of_earlier_runs_are_the_baseline)
{
    RIG table = rig_with_fields(KEYED(ID_AND_V), &(zd_names){(char *[]){"id", "old"}, 2, 2});
    send_rows(table, 1, "insert", "'v':1,'old':1,'new':1");
    assert_string_equal(review(table), "table \"t\": the source has a new field \"new\", which no "
                                       "column takes; add a column to keep it; 4 fields");
}

TEST(a_mistyped_field_is_told_with_the_nearest)
{
    RIG table = rig_new(KEYED("{name='id'; from='ident'; type='long';},"
                              "{name='t'; from='$table'; type='string';}"));
    send_rows(table, 1, "insert", "'identity':1,'v':1");
    assert_string_equal(review(table), "table \"t\": no recent row has the field \"ident\"; the "
                                       "nearest is \"identity\"; 3 fields");
    send_rows(table, 1, "insert", "'identity':1,'v':1");
    assert_string_equal(review(table), "3 fields");
}

TEST(a_field_is_gone_once_recent_upserts_all_lack_it)
{
    RIG table = rig_new(KEYED(ID_AND_V) "deleted_when={field='is_del'; in=[1];};");
    send_rows(table, 1, "insert", "'v':1,'is_del':0,'is_deleted':0");
    send_rows(table, 3, "update", "'v':1");
    assert_string_equal(review(table), "4 fields");
    send_rows(table, 100, "delete", "'v':1");
    assert_string_equal(review(table), "");

    send_rows(table, 100, "insert", "'v':1,'is_del':0");
    send_rows(table, 5000, "insert", "'v':1,'is_deleted':0");
    assert_mentions(review(table), "the field \"is_del\"; the nearest is \"is_deleted\"");
}

TEST(time_whole_hours_from_the_log_names_the_timezone)
{
    RIG table = rig_new(TIMED);
    send_rows(table, 5, "bootstrap-insert", "'at':'2024-10-03 20:00:01'");
    assert_string_equal(review(table), "2 fields");
    send_rows(table, 2, "insert", "'at':'2024-10-03 16:00:00'");
    assert_string_equal(review(table),
                        "table \"t\": \"at\" is 8 hours behind the log time; check "
                        "'timezone', which is \"Asia/Shanghai\" for that column; 2 fields");
    send_rows(table, 2, "insert", "'at':'2024-10-03 16:00:00'");
    assert_string_equal(review(table), "2 fields");
}

TEST(a_stale_time_in_a_few_rows_is_no_wrong_zone)
{
    RIG table = rig_new(TIMED);
    send_rows(table, 3, "insert", "'at':'2024-10-04 00:00:01'");
    send_rows(table, 2, "update", "'at':'2024-10-03 16:00:01'");
    send_rows(table, 9, "update", "'at':'2024-10-03 16:20:00'");
    assert_string_equal(review(table), "2 fields");
}

int main(void)
{
    const struct CMUnitTest tests[] = {
        cmocka_unit_test(one_row_among_thousands_shows_a_new_field),
        cmocka_unit_test(fields_of_earlier_runs_are_the_baseline),
        cmocka_unit_test(a_mistyped_field_is_told_with_the_nearest),
        cmocka_unit_test(a_field_is_gone_once_recent_upserts_all_lack_it),
        cmocka_unit_test(time_whole_hours_from_the_log_names_the_timezone),
        cmocka_unit_test(a_stale_time_in_a_few_rows_is_no_wrong_zone),
    };
    return cmocka_run_group_tests(tests, NULL, NULL);
}
