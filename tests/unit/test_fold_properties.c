/* The promise: a chain depends only on which changes have been seen. Each round draws a table and
 * one key's log, delivers that log in many ways, and expects one chain. */
#include "../support/fold_draws.h"

enum { rounds = 3000, deliveries = 6, log_length_max = 24 };

/* With long statements, whose times fall, and failovers, which lower the position. */
static zd_changes draw_debezium_log(dice *luck, bench *table)
{
    zd_changes log = {0};
    int64_t now = 10 * day;
    uint32_t file = 100;
    for (int left = 1 + roll(luck, log_length_max); left > 0; left--) {
        now += draw_pause(luck);
        file -= one_in(luck, 10);
        zd_op op = draw_op(luck, &log);
        zd_change change = draw_change(luck, table, op, now - (one_in(luck, 5) ? 700 : 0));
        change.captured = now * ZD_SECOND;
        change.position = (zd_position){.file = file, .offset = 4 + log.count};
        change.origin.place = log.count;
        ZD_PUSH(log, change);
    }
    return log;
}

/* No source row comes back within a second, since the resend of a flip can't be told from it. */
static zd_changes draw_canal_log(dice *luck, bench *table)
{
    zd_changes log = {0};
    int64_t now = 10 * day;
    uint64_t row = 1;
    for (int left = 1 + roll(luck, log_length_max); left > 0; left--) {
        zd_op op = draw_op(luck, &log);
        now += draw_pause(luck) + (op == ZD_DELETE);
        zd_change change = draw_change(luck, table, op, now);
        change.family = ZD_IN_ORDER;
        change.has_position = change.has_capture = false;
        change.position = (zd_position){0};
        change.captured = 0;
        change.before = op == ZD_UPDATE ? row : 0;
        change.row = op == ZD_DELETE ? row : ++row;
        change.origin.place = log.count;
        ZD_PUSH(log, change);
    }
    return log;
}

/* Any copy may be anywhere. A resend is captured later than the first copy. */
static zd_changes scatter(dice *luck, const zd_changes *log)
{
    zd_changes seen = {0};
    ZD_EACH (change, *log) {
        ZD_PUSH(seen, *change);
        while (one_in(luck, 3))
            ZD_PUSH(seen, *change)->captured += roll(luck, 3) * ZD_DAY;
    }
    SHUFFLE(luck, seen);
    uint64_t place = 0;
    ZD_EACH (copy, seen)
        copy->origin = (zd_origin){.source = 1 + (uint64_t)roll(luck, 4), .place = place++};
    return seen;
}

/* The log is cut into files that overlap, and the producer goes back now and then. */
static zd_changes split_with_resends(dice *luck, const zd_changes *log)
{
    zd_changes seen = {0};
    zd_origin origin = {.source = 1};
    size_t file_start = 0;
    for (size_t next = 0; next < log->count; origin.place++) {
        ZD_PUSH(seen, log->items[next++])->origin = origin;
        if (one_in(luck, 12)) {
            origin.source++;
            next = file_start = next - (size_t)roll(luck, ZD_MIN(next, 5) + 1);
        } else if (one_in(luck, 10)) {
            next -= (size_t)roll(luck, ZD_MIN(next - file_start, 5) + 1);
        }
    }
    return seen;
}

static void assert_well_formed(const bench *table)
{
    const zd_version *before = NULL;
    ZD_EACH (version, table->versions) {
        assert_int_equal(version->number, version - table->versions.items + 1);
        assert_true(version->open || version->start <= version->end);
        if (before != NULL) {
            assert_false(before->open);
            assert_true(before->end <= version->start);
            if (table->schema.table->deletes != ZD_DELETES_CLOSE)
                assert_int_equal(before->end, version->start);
            if (table->schema.table->daily_grain)
                assert_true(zd_day_of(before->start) < zd_day_of(version->start));
        }
        before = version;
    }
    assert_int_equal(table->chain.exists, before != NULL);
    assert_int_equal(table->chain.live, before != NULL && before->open && !before->deleted);
}

static char *describe(bench *table)
{
    return zd_format("%s | %s | day %d, closed %d", zd_buf_text(&table->chain_text),
                     zd_buf_text(&table->events_text), table->chain.day, table->chain.closed);
}

typedef struct {
    const zd_changes *whole;
    zd_buf lent;
} store;

/* Lends every body from one buffer, as the store does. */
static bool fetch(void *context, const zd_change *change, zd_slice *body, zd_error *err)
{
    store *from = context;
    ZD_EACH (stored, *from->whole) {
        if (stored->origin.place == change->origin.place) {
            from->lent.len = 0;
            zd_put(&from->lent, stored->body);
            *body = zd_buf_slice(&from->lent);
            return true;
        }
    }
    return zd_fail(err, "no change is stored at %" PRIu64, change->origin.place);
}

/* Hands the changes over in any order, and some without their bodies. */
static void fold_as_stored(dice *luck, bench *table, const zd_changes *seen)
{
    store bodies = {.whole = seen};
    zd_history history = {.fetch = fetch, .context = &bodies};
    ZD_EACH (copy, *seen) {
        zd_change *handed = ZD_PUSH(history.changes, *copy);
        if (one_in(luck, 3))
            handed->body = (zd_slice){0};
    }
    SHUFFLE(luck, history.changes);
    zd_error err;
    if (!bench_try_fold(table, &history, &err))
        fail_msg("%s", err.text);
    free(history.changes.items);
    zd_buf_free(&bodies.lent);
}

static void check_deliveries(zd_changes (*draw_log)(dice *, bench *),
                             zd_changes (*deliver)(dice *, const zd_changes *))
{
    size_t versions = 0, repeats = 0;
    for (int round = 0; round < rounds; round++) {
        dice luck = dice_for(round);
        ZD_SCOPED(bench_close) bench table;
        draw_table(&luck, &table);
        zd_changes log = draw_log(&luck, &table);
        bench_fold(&table, log.items, log.count);
        assert_well_formed(&table);
        versions += table.versions.count;
        ZD_SCOPED(zd_text_free) char *want = describe(&table);

        for (int i = 0; i < deliveries; i++) {
            zd_changes seen = deliver(&luck, &log);
            repeats += seen.count - log.count;
            fold_as_stored(&luck, &table, &seen);
            ZD_SCOPED(zd_text_free) char *got = describe(&table);
            if (strcmp(got, want) != 0)
                fail_msg("round %d\n got: %s\nwant: %s", round, got, want);
            free(seen.items);
        }
        free(log.items);
    }
    /* The rounds had something to get wrong. */
    assert_true(versions > 2 * (size_t)rounds && repeats > (size_t)rounds * deliveries);
}

TEST(debezium_changes_give_one_chain_however_they_are_shuffled_repeated_and_split)
{
    check_deliveries(draw_debezium_log, scatter);
}

TEST(canal_changes_give_one_chain_however_they_are_resent_and_split)
{
    check_deliveries(draw_canal_log, split_with_resends);
}

TEST(a_fold_remembers_nothing_of_the_key_before)
{
    for (int round = 0; round < rounds / 10; round++) {
        dice luck = dice_for(round);
        ZD_SCOPED(bench_close) bench table;
        draw_table(&luck, &table);
        zd_fold *shared = zd_fold_new(&table.schema, &table.truncates);
        for (int key = 0; key < 10; key++) {
            zd_history history = {.changes = draw_debezium_log(&luck, &table)};
            bench_fold(&table, history.changes.items, history.changes.count);
            ZD_SCOPED(zd_text_free) char *want = describe(&table);

            table.chain_text.len = table.events_text.len = 0;
            zd_fold_sink sink = {&table, bench_note_version, bench_note_event};
            zd_error err;
            assert_true(zd_fold_key(shared, &history, &sink, &table.chain, &err));
            ZD_SCOPED(zd_text_free) char *got = describe(&table);
            assert_string_equal(got, want);
            free(history.changes.items);
        }
        zd_fold_free(shared);
    }
}

int main(void)
{
    const struct CMUnitTest tests[] = {
        cmocka_unit_test(
            debezium_changes_give_one_chain_however_they_are_shuffled_repeated_and_split),
        cmocka_unit_test(canal_changes_give_one_chain_however_they_are_resent_and_split),
        cmocka_unit_test(a_fold_remembers_nothing_of_the_key_before),
    };
    return cmocka_run_group_tests(tests, NULL, NULL);
}
