/* Which equal messages are one change, and which copy counts. */
#include "../support/checks.h"

#include "../../src/chain/order.h"
#include "zipperd/base/clock.h"

#include <stdlib.h>

/* A log is words such as "ab" (an update from a to b), "+a" (an insert), "-a" (a delete) and "=a"
 * (a plain row). "|" starts the next file, and "." the next second. */
static zd_changes parse_log(const char *log)
{
    zd_changes changes = {0};
    zd_change next = {.origin.source = 1};
    for (const char *at = log; *at; at++) {
        next.origin.source += *at == '|';
        next.log_time += *at == '.';
        if (strchr("|. ", *at))
            continue;
        char first = *at++;
        next.family = first == '=' ? ZD_PLAIN : ZD_IN_ORDER;
        next.op = first == '+' ? ZD_INSERT : first == '-' ? ZD_DELETE : ZD_UPDATE;
        next.before = strchr("+-=", first) ? 0 : (uint64_t)first;
        next.row = (uint64_t)*at;
        next.origin.place++;
        ZD_PUSH(changes, next);
    }
    return changes;
}

/* `want` has the place of each copy that counts, in order. */
static void assert_counted(zd_changes changes, const char *want)
{
    ZD_SCOPED(zd_arena_free) zd_arena scratch = {0};
    zd_sequence sequence = zd_merge_repeats(&changes, &scratch);
    zd_put_in_order(&sequence, (zd_segment_start){0}, &scratch);
    ZD_SCOPED(zd_buf_free) zd_buf places = {0};
    size_t copies = 0;
    ZD_EACH (change, sequence) {
        zd_buf_printf(&places, "%d", (int)change->copies->change->origin.place);
        copies += change->copy_count;
    }
    assert_string_equal(zd_buf_text(&places), want);
    assert_int_equal(copies, changes.count);
    free(changes.items);
}

TEST(a_resend_adds_nothing)
{
    assert_counted(parse_log("+a +a"), "1");
    assert_counted(parse_log("+a ab bc +a ab bc"), "123");
    assert_counted(parse_log("aa aa"), "1");
    assert_counted(parse_log("+a ab | ab bc"), "124");
}

TEST(another_time_operation_or_old_value_is_another_change)
{
    assert_counted(parse_log("ab . ab"), "12");
    assert_counted(parse_log("+a -a"), "12");
    assert_counted(parse_log("ac bc"), "12");
}

TEST(a_flip_within_a_second_is_kept)
{
    assert_counted(parse_log("ab ba ab"), "123");
    assert_counted(parse_log("+a -a +a -a"), "1234");
    assert_counted(parse_log("=a =b =a =a"), "123");
}

TEST(a_flip_needs_the_same_file)
{
    assert_counted(parse_log("ab ba | ab"), "12");
}

TEST(a_file_with_flips_lines_up_with_itself)
{
    assert_counted(parse_log("ab ba ab | ab ba ab"), "123");
    assert_counted(parse_log("ab | ab ba ab"), "134");
}

TEST(a_flip_needs_the_same_log_time_just_ahead)
{
    zd_changes changes = parse_log("ab . ba ab");
    changes.items[2].log_time = 0;
    assert_counted(changes, "12");
}

static zd_changes captured_at_one_position(const char *log)
{
    zd_changes changes = parse_log(log);
    ZD_EACH (change, changes) {
        change->family = ZD_CAPTURED;
        change->has_position = change->has_capture = true;
        change->position.offset = 800;
        change->before = 0;
    }
    return changes;
}

TEST(a_flip_at_one_position_is_kept)
{
    assert_counted(captured_at_one_position("+a -a +a"), "123");
}

TEST(a_run_that_was_captured_after_a_restart_is_a_resend)
{
    zd_changes changes = captured_at_one_position("+a -a +a -a");
    changes.items[2].captured = changes.items[3].captured = 5 * ZD_SECOND;
    assert_counted(changes, "12");
}

TEST(a_transaction_under_another_servers_position_is_a_resend)
{
    for (uint32_t file = 0; file <= 1; file++) {
        zd_changes changes = captured_at_one_position("ab ab");
        changes.items[0].transaction = changes.items[1].transaction = 7;
        changes.items[1].position = (zd_position){.file = file, .offset = 900};
        assert_counted(changes, "1");
    }
}

TEST(a_replay_that_has_a_position_is_the_change_that_was_stored_without)
{
    zd_changes changes = parse_log("ab | ab");
    changes.items[1].has_position = true;
    assert_counted(changes, "2");
}

TEST(another_position_is_another_change)
{
    zd_changes changes = captured_at_one_position("ab ab");
    changes.items[1].position.row = 1;
    assert_counted(changes, "12");
}

TEST(the_debezium_copy_that_counts_was_captured_first)
{
    zd_changes changes = captured_at_one_position("ab | ab | ab");
    changes.items[0].captured = changes.items[2].captured = 5;
    assert_counted(changes, "2");
}

int main(void)
{
    const struct CMUnitTest tests[] = {
        cmocka_unit_test(a_resend_adds_nothing),
        cmocka_unit_test(another_time_operation_or_old_value_is_another_change),
        cmocka_unit_test(a_flip_within_a_second_is_kept),
        cmocka_unit_test(a_flip_needs_the_same_file),
        cmocka_unit_test(a_file_with_flips_lines_up_with_itself),
        cmocka_unit_test(a_flip_needs_the_same_log_time_just_ahead),
        cmocka_unit_test(a_flip_at_one_position_is_kept),
        cmocka_unit_test(a_run_that_was_captured_after_a_restart_is_a_resend),
        cmocka_unit_test(a_transaction_under_another_servers_position_is_a_resend),
        cmocka_unit_test(a_replay_that_has_a_position_is_the_change_that_was_stored_without),
        cmocka_unit_test(another_position_is_another_change),
        cmocka_unit_test(the_debezium_copy_that_counts_was_captured_first),
    };
    return cmocka_run_group_tests(tests, NULL, NULL);
}
