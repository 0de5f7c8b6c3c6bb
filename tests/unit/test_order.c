/* The scheduler against a plain reading of its rule, and the order against the order of arrival. */
#include "../support/checks.h"
#include "../support/dice.h"

#include "../../src/chain/streams.h"
#include "zipperd/base/clock.h"

enum { rounds = 20000, changes_max = 40, many = 300000 };

/* Every field comes from a few values, so that ties and the edge at 60 s are common. */
static zd_changes draw_changes(dice *luck, int rows)
{
    static const int times[] = {0, 0, 1, 30, 59, 60, 61, 62, 120, 121, 500};
    static const zd_op ops[] = {ZD_INSERT, ZD_UPDATE, ZD_UPDATE, ZD_DELETE, ZD_SNAPSHOT_ROW};
    zd_changes all = {0};
    size_t sources = 1 + (size_t)roll(luck, 3), families = 1 + (size_t)roll(luck, 3);
    int first_family = roll(luck, 3);
    for (int i = roll(luck, changes_max); i >= 0; i--) {
        zd_change change = {.origin.index = (uint32_t)i};
        change.family = (uint8_t)((first_family + roll(luck, families)) % 3);
        change.op = PICK(luck, ops);
        change.row = 2 + (uint64_t)roll(luck, (size_t)rows);
        change.before = change.op == ZD_UPDATE ? 2 + (uint64_t)roll(luck, (size_t)rows) : 0;
        change.rekeyed = (change.op == ZD_INSERT || change.op == ZD_DELETE) && one_in(luck, 3);
        change.log_time = PICK(luck, times) * ZD_SECOND;
        change.origin.source = 1 + (uint64_t)roll(luck, sources);
        change.origin.place = (uint64_t)roll(luck, changes_max);
        change.source_table = one_in(luck, 10);
        change.server = (uint32_t)roll(luck, 2);
        change.has_capture = change.family == ZD_CAPTURED;
        change.captured = change.has_capture ? roll(luck, 4) * ZD_SECOND : 0;
        change.has_position = change.family != ZD_PLAIN && one_in(luck, 2);
        if (change.has_position) {
            change.transaction = (uint32_t)roll(luck, 3);
            change.position.file = (uint32_t)roll(luck, 3);
            change.position.offset = (uint64_t)roll(luck, 3) << 40;
            change.position.row = (uint32_t)roll(luck, 2);
        }
        ZD_PUSH(all, change);
    }
    return all;
}

static zd_sequence ordered(const zd_changes *changes, zd_arena *scratch)
{
    zd_sequence sequence = zd_merge_repeats(changes, scratch);
    zd_put_in_order(&sequence, (zd_segment_start){0}, scratch);
    assert_int_equal(sequence.count, changes->count);
    return sequence;
}

/* The first by rank, among those that follow none still left. */
static size_t plain_next(zd_ordering ranked, const bool *taken)
{
    for (size_t i = 0; i < ranked.count; i++) {
        bool ready = !taken[i];
        for (size_t j = 0; ready && j < ranked.count; j++)
            ready = taken[j] || !zd_entry_follows(ranked.items[i], ranked.items[j]);
        if (ready)
            return i;
    }
    return ranked.count;
}

TEST(the_scheduler_takes_the_first_that_follows_none_still_left)
{
    size_t held_back = 0;
    for (int round = 0; round < rounds; round++) {
        dice luck = dice_for(round);
        ZD_SCOPED(zd_arena_free) zd_arena scratch = {0};
        zd_changes all = draw_changes(&luck, 1000);
        zd_sequence sequence = zd_merge_repeats(&all, &scratch);
        zd_entries entries = zd_find_streams(&sequence, &scratch);
        zd_ordering ranked = zd_rank_entries(entries, &scratch);
        zd_ordering scheduled = zd_schedule(entries, ranked, &scratch);
        assert_int_equal(scheduled.count, sequence.count);
        bool taken[changes_max + 1] = {0};
        for (size_t step = 0; step < scheduled.count; step++) {
            size_t want = plain_next(ranked, taken);
            assert_in_range(want, 0, ranked.count - 1);
            assert_ptr_equal(scheduled.items[step], ranked.items[want]);
            taken[want] = true;
            held_back += want != step;
        }
        free(all.items);
    }
    assert_true(held_back > rounds);
}

/* Each change as the index of its copy that counts, and how many copies it has. */
static void put_order(zd_buf *out, const zd_changes *changes)
{
    ZD_SCOPED(zd_arena_free) zd_arena scratch = {0};
    zd_sequence sequence = zd_merge_repeats(changes, &scratch);
    zd_put_in_order(&sequence, (zd_segment_start){0}, &scratch);
    size_t copies = 0;
    ZD_EACH (change, sequence) {
        zd_buf_printf(out, "%u*%u ", change->copies->change->origin.index, change->copy_count);
        copies += change->copy_count;
    }
    assert_int_equal(copies, changes->count);
}

TEST(even_contradictory_changes_have_one_order_however_they_are_listed)
{
    for (int round = 0; round < rounds; round++) {
        dice luck = dice_for(round);
        zd_changes all = draw_changes(&luck, 3);
        ZD_SCOPED(zd_buf_free) zd_buf first = {0}, second = {0};
        put_order(&first, &all);
        SHUFFLE(&luck, all);
        put_order(&second, &all);
        assert_string_equal(zd_buf_text(&first), zd_buf_text(&second));
        free(all.items);
    }
}

/* Of two changes at one time and position, the one in the earlier file and the one in the later. */
static zd_op first_of(zd_op earlier_file, zd_op later_file)
{
    zd_change pair[] = {
        {.op = earlier_file,
         .has_position = true,
         .position.offset = 4,
         .row = 2,
         .origin.source = 1},
        {.op = later_file,
         .has_position = true,
         .position.offset = 4,
         .row = 3,
         .origin.source = 2},
    };
    ZD_SCOPED(zd_arena_free) zd_arena scratch = {0};
    return ordered(&(zd_changes){pair, 2, 2}, &scratch).items[0].copies->change->op;
}

TEST(at_one_position_a_delete_overtakes_an_insert_from_another_file)
{
    assert_int_equal(first_of(ZD_INSERT, ZD_DELETE), ZD_DELETE);
    assert_int_equal(first_of(ZD_DELETE, ZD_INSERT), ZD_DELETE);
}

TEST(at_one_position_a_delete_does_not_overtake_an_update)
{
    assert_int_equal(first_of(ZD_UPDATE, ZD_DELETE), ZD_UPDATE);
}

/* A scheduler that took quadratic time would never finish these. */
static void assert_many_keep_their_places(zd_change (*make)(uint32_t number))
{
    dice luck = dice_for(0);
    zd_changes all = {0};
    for (uint32_t number = 0; number < many; number++) {
        zd_change *change = ZD_PUSH(all, make(number));
        change->op = ZD_UPDATE;
        change->row = number + 1;
    }
    SHUFFLE(&luck, all);

    ZD_SCOPED(zd_arena_free) zd_arena scratch = {0};
    zd_sequence sequence = ordered(&all, &scratch);
    for (size_t i = 0; i < sequence.count; i++)
        assert_int_equal(sequence.items[i].copies->change->row, i + 1);
    free(all.items);
}

static zd_change with_falling_time(uint32_t number)
{
    return (zd_change){.family = ZD_CAPTURED,
                       .log_time = -ZD_SECOND * number,
                       .captured = number / 1000,
                       .has_position = true,
                       .has_capture = true,
                       .position.offset = 1 + number,
                       .origin.place = many - number};
}

static zd_change with_lock_waits(uint32_t number)
{
    return (zd_change){.family = ZD_IN_ORDER,
                       .log_time = ZD_SECOND * (number / 1000 + number * 37 % 61),
                       .origin.place = number};
}

/* A long history is split, but not between a long statement and the changes that it waited for. */
static zd_change with_long_statements(uint32_t number)
{
    return (zd_change){.family = ZD_CAPTURED,
                       .log_time = ZD_SECOND * (number - (number % 50000 == 49999 ? 30000 : 0)),
                       .captured = ZD_SECOND * number,
                       .has_position = true,
                       .has_capture = true,
                       .position.offset = 1 + number,
                       .origin.place = number};
}

TEST(very_many_changes_with_a_few_long_statements)
{
    assert_many_keep_their_places(with_long_statements);
}

TEST(very_many_debezium_changes_whose_times_run_backwards)
{
    assert_many_keep_their_places(with_falling_time);
}

TEST(very_many_canal_changes_that_waited_for_locks)
{
    assert_many_keep_their_places(with_lock_waits);
}

int main(void)
{
    const struct CMUnitTest tests[] = {
        cmocka_unit_test(the_scheduler_takes_the_first_that_follows_none_still_left),
        cmocka_unit_test(even_contradictory_changes_have_one_order_however_they_are_listed),
        cmocka_unit_test(at_one_position_a_delete_overtakes_an_insert_from_another_file),
        cmocka_unit_test(at_one_position_a_delete_does_not_overtake_an_update),
        cmocka_unit_test(very_many_changes_with_a_few_long_statements),
        cmocka_unit_test(very_many_debezium_changes_whose_times_run_backwards),
        cmocka_unit_test(very_many_canal_changes_that_waited_for_locks),
    };
    return cmocka_run_group_tests(tests, NULL, NULL);
}
