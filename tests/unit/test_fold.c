/* The rules of a chain, one example at a time. */
#include "../support/fold_bench.h"

#define BENCH(settings, v_settings)     \
    ZD_SCOPED(bench_close) bench table; \
    bench_open(&table, settings, v_settings)

#define CHANGE(op, second, ...) bench_change(&table, op, second, (fields){.v = __VA_ARGS__})
#define UPSERT(second, ...) CHANGE(ZD_UPDATE, second, __VA_ARGS__)
#define DELETE(second, ...) CHANGE(ZD_DELETE, second, __VA_ARGS__)

#define assert_chain(want, ...)                                                      \
    do {                                                                             \
        zd_change changes_[] = {__VA_ARGS__};                                        \
        assert_string_equal(bench_fold(&table, changes_, ZD_COUNT(changes_)), want); \
    } while (0)

enum { day = 86400 };

TEST(only_a_tracked_difference_opens_a_version)
{
    BENCH("", "");
    assert_chain("a[10,30) b[30,)", UPSERT(10, "a"), UPSERT(20, "a", .born = 5), UPSERT(30, "b"));
    assert_true(table.chain.exists && table.chain.live && !table.chain.closed);
}

TEST(an_untracked_column_is_updated_in_place)
{
    BENCH("", "track = false;");
    assert_chain("b[10,)", UPSERT(10, "a"), UPSERT(20, "b"));
}

TEST(each_merge_takes_its_own_value)
{
    static const char *const cases[][2] = {
        {"merge = \"last\";", "null[10,20) b[20,40) null[40,50) a[50,60) c[60,)"},
        {"merge = \"first\";", "null[10,20) b[20,)"},
        {"merge = \"coalesce\";", "null[10,20) b[20,50) a[50,60) c[60,)"},
        {"merge = \"max\";", "null[10,20) b[20,60) c[60,)"},
    };
    for (size_t i = 0; i < ZD_COUNT(cases); i++) {
        BENCH("", cases[i][0]);
        assert_chain(cases[i][1], UPSERT(10, "null"), UPSERT(20, "b"), UPSERT(30, NULL),
                     UPSERT(40, "null"), UPSERT(50, "a"), UPSERT(60, "c"));
    }
}

TEST(merging_starts_afresh_after_a_hard_delete_but_not_a_soft_one)
{
    BENCH("", "merge = \"first\";");
    assert_chain("a[10,20) b[30,)", UPSERT(10, "a"), DELETE(20, "a"), UPSERT(30, "b"));
    assert_chain("a[10,20) a[30,)", UPSERT(10, "a"), UPSERT(20, "a", "1"), UPSERT(30, "b", "0"));
}

TEST(a_soft_delete_holds_until_a_change_clears_the_field)
{
    BENCH("", "");
    assert_chain("a[10,20)", UPSERT(10, "a"), UPSERT(20, "a", "true"), UPSERT(30, "b"));
    assert_true(table.chain.closed && !table.chain.live);
    assert_chain("a[10,20) b[40,)", UPSERT(10, "a"), UPSERT(20, "a", "1"), UPSERT(30, "b"),
                 UPSERT(40, NULL, "null"));
}

TEST(each_way_with_deletes_treats_hard_and_soft_alike)
{
    static const char *const cases[][2] = {
        {"deletes = \"close\";", "a[10,20) b[40,)"},
        {"deletes = \"ignore\";", "a[10,40) b[40,)"},
        {"deletes = \"mark\";", "a[10,20) -a[20,40) b[40,)"},
    };
    for (size_t i = 0; i < ZD_COUNT(cases); i++) {
        BENCH(cases[i][0], "");
        assert_chain(cases[i][1], UPSERT(10, "a"), DELETE(20, "null"), DELETE(30, "null"),
                     UPSERT(40, "b"));
        assert_chain(cases[i][1], UPSERT(10, "a"), UPSERT(20, "a", "1"), UPSERT(30, "a", "1"),
                     UPSERT(40, "b", "0"));
    }
}

TEST(a_delete_alone_makes_no_chain)
{
    BENCH("deletes = \"mark\";", "");
    assert_chain("", DELETE(10, "a"));
    assert_false(table.chain.exists);
    assert_string_equal(zd_buf_text(&table.events_text), "delete:a@10");
}

TEST(a_change_happens_at_its_time_only_when_that_advances)
{
    BENCH("", "");
    assert_chain("a[8,20) b[20,30) c[30,35) d[35,)", UPSERT(10, "a", .at = 8),
                 UPSERT(20, "b", .at = 8), UPSERT(30, "c", .at = 7), UPSERT(40, "d", .at = 35));
    assert_chain("a[8,20)", UPSERT(10, "a", .at = 8), DELETE(20, "a", .at = 15));
    assert_chain("a[8,15)", UPSERT(10, "a", .at = 8), UPSERT(20, "a", "1", .at = 15));
}

TEST(a_change_never_happens_before_the_one_ahead)
{
    BENCH("", "");
    assert_chain("a[50,50) b[50,)", UPSERT(10, "a", .at = 50), UPSERT(20, "b"));
    assert_chain("a[10,10) b[10,)", UPSERT(10, "a"), UPSERT(20, "b", .at = 5));
}

TEST(a_time_over_a_day_ahead_is_disregarded)
{
    BENCH("", "");
    assert_chain("a[86410,)", UPSERT(10, "a", .at = 10 + day));
    assert_chain("a[10,15) b[15,)", UPSERT(10, "a", .at = 11 + day), UPSERT(20, "b", .at = 15));
}

TEST(closing_does_not_end_the_last_version)
{
    BENCH("", "");
    assert_chain("a[10,20) done[20,)", UPSERT(10, "a"), UPSERT(20, "done"));
    assert_true(table.chain.closed && table.chain.live);
    assert_chain("done[10,20) a[20,)", UPSERT(10, "done"), UPSERT(20, "a"));
    assert_false(table.chain.closed);
}

TEST(the_partition_day_comes_from_the_first_upsert)
{
    BENCH("", "");
    assert_chain("a[432000,)", UPSERT(5 * day, "a", .born = 2 * day),
                 UPSERT(6 * day, "a", .born = day));
    assert_int_equal(table.chain.day, 2);
    assert_chain("a[432000,)", UPSERT(5 * day, "a"), UPSERT(6 * day, "a", .born = day));
    assert_int_equal(table.chain.day, 5);
}

TEST(backdating_moves_only_the_first_start_and_only_back)
{
    BENCH("backdate_first = true;", "");
    assert_chain("a[3,20) b[30,)", UPSERT(10, "a", .born = 3), DELETE(20, "a"),
                 UPSERT(30, "b", .born = 25));
    assert_chain("a[10,)", UPSERT(10, "a", .born = 15));
}

TEST(a_daily_grain_keeps_the_last_version_of_each_day)
{
    BENCH("grain = \"day\";", "");
    assert_chain("b[20,86420) d[86420,)", UPSERT(10, "a"), UPSERT(20, "b"), UPSERT(day + 10, "c"),
                 UPSERT(day + 20, "d"));
    assert_int_equal(table.versions.items[1].number, 2);
    assert_chain("a[10,86410) c[86430,)", UPSERT(10, "a"), UPSERT(day + 10, "b"),
                 DELETE(day + 20, "b"), UPSERT(day + 30, "c"));
}

TEST(a_truncate_deletes_keys_last_changed_by_its_table)
{
    BENCH("truncates = \"close\";", "");
    ZD_PUSH(table.truncates, CHANGE(ZD_TRUNCATE, 25, NULL));
    assert_chain("a[10,25) b[30,)", UPSERT(10, "a"), UPSERT(30, "b"));
    assert_chain("b[30,)", UPSERT(30, "b"));

    zd_change elsewhere = UPSERT(20, "b");
    elsewhere.source_table = 2;
    assert_chain("a[10,20) b[20,)", UPSERT(10, "a"), elsewhere);
}

TEST(a_truncate_changes_nothing_by_default)
{
    BENCH("", "");
    ZD_PUSH(table.truncates, CHANGE(ZD_TRUNCATE, 25, NULL));
    assert_chain("a[10,)", UPSERT(10, "a"));
}

TEST(events_hold_values_as_sent)
{
    BENCH("deletes = \"ignore\";", "merge = \"first\";");
    assert_chain("a[10,)", CHANGE(ZD_INSERT, 10, "a"), UPSERT(20, "b"), UPSERT(20, "b"),
                 UPSERT(30, NULL), DELETE(40, "b"));
    assert_string_equal(zd_buf_text(&table.events_text),
                        "insert:a@10 update:b@20 update:null@30 delete:b@40");
}

TEST(another_copy_supplies_a_column_that_the_first_was_stored_without)
{
    BENCH("", "");
    zd_slot without_v[bench_slots];
    memcpy(without_v, table.slots, sizeof without_v);
    without_v[1].column = ZD_NO_COLUMN;
    table.layouts[1] = (zd_layout){without_v, .count = bench_slots};

    zd_change replayed = UPSERT(10, "a"), stored = replayed;
    stored.layout = 1;
    replayed.origin.source = 2;
    assert_chain("null[10,)", stored);
    assert_chain("a[10,)", stored, replayed);
}

static void assert_fold_fails(bench *table, zd_change change, const char *message)
{
    zd_error err;
    assert_false(bench_try_fold(table, &(zd_history){.changes = {&change, 1, 1}}, &err));
    assert_string_equal(err.text, message);
}

TEST(a_damaged_change_is_an_error)
{
    BENCH("", "");
    zd_change cut = UPSERT(10, "a"), foreign = cut;
    while (--cut.body.len > 0)
        assert_fold_fails(&table, cut, "a stored change of t is damaged");
    foreign.layout = 7;
    assert_fold_fails(&table, foreign, "a stored change of t has an unknown column list");
}

int main(void)
{
    const struct CMUnitTest tests[] = {
        cmocka_unit_test(only_a_tracked_difference_opens_a_version),
        cmocka_unit_test(an_untracked_column_is_updated_in_place),
        cmocka_unit_test(each_merge_takes_its_own_value),
        cmocka_unit_test(merging_starts_afresh_after_a_hard_delete_but_not_a_soft_one),
        cmocka_unit_test(a_soft_delete_holds_until_a_change_clears_the_field),
        cmocka_unit_test(each_way_with_deletes_treats_hard_and_soft_alike),
        cmocka_unit_test(a_delete_alone_makes_no_chain),
        cmocka_unit_test(a_change_happens_at_its_time_only_when_that_advances),
        cmocka_unit_test(a_change_never_happens_before_the_one_ahead),
        cmocka_unit_test(a_time_over_a_day_ahead_is_disregarded),
        cmocka_unit_test(closing_does_not_end_the_last_version),
        cmocka_unit_test(the_partition_day_comes_from_the_first_upsert),
        cmocka_unit_test(backdating_moves_only_the_first_start_and_only_back),
        cmocka_unit_test(a_daily_grain_keeps_the_last_version_of_each_day),
        cmocka_unit_test(a_truncate_deletes_keys_last_changed_by_its_table),
        cmocka_unit_test(a_truncate_changes_nothing_by_default),
        cmocka_unit_test(events_hold_values_as_sent),
        cmocka_unit_test(another_copy_supplies_a_column_that_the_first_was_stored_without),
        cmocka_unit_test(a_damaged_change_is_an_error),
    };
    return cmocka_run_group_tests(tests, NULL, NULL);
}
