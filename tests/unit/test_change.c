/* The stored form of a change. */
#include "../support/checks.h"
#include "../support/dice.h"

#include "zipperd/chain/change.h"

static zd_change draw_change(dice *luck)
{
    zd_change change = {.body = BYTES("a\0body")};
    change.op = (uint8_t)roll(luck, ZD_TRUNCATE + 1);
    change.family = (uint8_t)roll(luck, ZD_PLAIN + 1);
    change.log_time = (int64_t)roll_bits(luck) >> 4;
    change.has_capture = one_in(luck, 2);
    change.captured = change.has_capture ? (int64_t)roll_bits(luck) >> 4 : 0;
    change.origin.source = roll_bits(luck);
    change.origin.place = roll_bits(luck);
    change.origin.index = (uint32_t)roll_bits(luck);
    change.layout = (uint32_t)roll_bits(luck);
    change.row = roll_bits(luck);
    change.before = one_in(luck, 2) ? roll_bits(luck) : 0;
    change.source_table = roll_bits(luck);
    change.server = one_in(luck, 2) ? (uint32_t)roll_bits(luck) : 0;
    change.transaction = one_in(luck, 2) ? (uint32_t)roll_bits(luck) : 0;
    change.rekeyed = one_in(luck, 2);
    change.full_snapshot = one_in(luck, 2);
    change.is_correction = one_in(luck, 2);
    change.has_position = one_in(luck, 2);
    if (change.has_position) {
        change.position.file = (uint32_t)roll_bits(luck);
        change.position.offset = roll_bits(luck);
        change.position.step = one_in(luck, 2) ? roll_bits(luck) : 0;
        change.position.row = (uint32_t)roll_bits(luck);
        change.position.overtaken_by = one_in(luck, 2) ? (uint32_t)roll_bits(luck) : 0;
    }
    return change;
}

TEST(every_field_survives_storage)
{
    dice luck = dice_for(0);
    for (int i = 0; i < 2000; i++) {
        zd_change want = draw_change(&luck), got;
        ZD_SCOPED(zd_buf_free) zd_buf tag = {0}, record = {0};
        zd_change_put_tag(&tag, &want);
        zd_change_put_record(&record, &want);
        assert_int_equal(tag.len, ZD_CHANGE_TAG_BYTES);
        assert_true(zd_change_read(zd_buf_slice(&tag), zd_buf_slice(&record), &got));

        assert_true(got.op == want.op && got.family == want.family && got.rekeyed == want.rekeyed);
        assert_int_equal(got.position.overtaken_by, want.position.overtaken_by);
        assert_true(got.log_time == want.log_time && got.captured == want.captured);
        assert_true(got.origin.source == want.origin.source &&
                    got.origin.place == want.origin.place && got.origin.index == want.origin.index);
        assert_true(got.row == want.row && got.before == want.before &&
                    got.source_table == want.source_table);
        assert_true(got.server == want.server && got.transaction == want.transaction);
        assert_true(got.has_position == want.has_position && got.has_capture == want.has_capture &&
                    got.full_snapshot == want.full_snapshot &&
                    got.is_correction == want.is_correction && !got.format_1);
        assert_memory_equal(&got.position, &want.position, sizeof(zd_position));
        assert_true(got.layout == want.layout && zd_slice_equal(got.body, want.body));
    }
}

TEST(tags_sort_by_log_time)
{
    dice luck = dice_for(0);
    for (int i = 0; i < 2000; i++) {
        zd_change a = draw_change(&luck), b = draw_change(&luck);
        ZD_SCOPED(zd_buf_free) zd_buf a_tag = {0}, b_tag = {0};
        zd_change_put_tag(&a_tag, &a);
        zd_change_put_tag(&b_tag, &b);
        assert_int_equal(zd_slice_compare(zd_buf_slice(&a_tag), zd_buf_slice(&b_tag)) < 0,
                         a.log_time < b.log_time);
    }
}

TEST(a_record_that_is_cut_short_is_refused)
{
    dice luck = dice_for(0);
    for (int i = 0; i < 100; i++) {
        zd_change change = draw_change(&luck), got;
        ZD_SCOPED(zd_buf_free) zd_buf tag = {0}, record = {0};
        zd_change_put_tag(&tag, &change);
        zd_change_put_record(&record, &change);
        for (size_t len = 0; len < record.len - change.body.len; len++)
            assert_false(zd_change_read(zd_buf_slice(&tag), (zd_slice){record.data, len}, &got));
        tag.len--;
        assert_false(zd_change_read(zd_buf_slice(&tag), zd_buf_slice(&record), &got));
    }
}

int main(void)
{
    const struct CMUnitTest tests[] = {
        cmocka_unit_test(every_field_survives_storage),
        cmocka_unit_test(tags_sort_by_log_time),
        cmocka_unit_test(a_record_that_is_cut_short_is_refused),
    };
    return cmocka_run_group_tests(tests, NULL, NULL);
}
