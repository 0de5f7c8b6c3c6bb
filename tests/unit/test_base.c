/* A fold from a base gives the chain that a fold of the whole history gives, or refuses the base.
 * Each round draws a long and untidy log, and delivers it a little at a time. */
#include "../support/fold_draws.h"

#include "zipperd/chain/base.h"

enum { rounds = 120, log_length = 2500 };

typedef struct {
    dice *luck;
    bench *table;
    bool is_canal;
    int rarity; /* of each kind of disorder */
    zd_changes log;
    zd_origin origin;
    int64_t now;
} producer;

static void send(producer *from, zd_change change)
{
    from->origin.place++;
    change.origin = from->origin;
    change.captured = from->is_canal ? 0 : from->now * ZD_SECOND;
    ZD_PUSH(from->log, change);
}

static void resend(producer *from)
{
    from->now += 2;
    size_t end = from->log.count, back = (size_t)roll(from->luck, one_in(from->luck, 4) ? 700 : 9);
    /* A producer may also stop partway, and then go on from where it had been. */
    if (one_in(from->luck, 3))
        end = (size_t)roll(from->luck, (int)end);
    for (size_t i = end - ZD_MIN(end, back); i < end; i++)
        send(from, from->log.items[i]);
}

static zd_change draw_next(producer *from, zd_op op, uint64_t previous_row)
{
    dice *luck = from->luck;
    int64_t waited = one_in(luck, from->rarity) ? roll(luck, one_in(luck, 4) ? 20 * day : 50) : 0;
    zd_change change = draw_change(luck, from->table, op, from->now - waited);
    change.row = op == ZD_DELETE ? previous_row : 2 + (uint64_t)roll(luck, 6);
    change.before = op == ZD_UPDATE ? previous_row : 0;
    change.position.offset = from->origin.place + 1;
    change.source_table += one_in(luck, from->rarity);
    if (from->is_canal) {
        change.family = ZD_IN_ORDER;
        change.has_position = change.has_capture = false;
        change.position = (zd_position){0};
    }
    return change;
}

static void draw_log(producer *from)
{
    dice *luck = from->luck;
    for (zd_change last = {.op = ZD_DELETE}; from->log.count < log_length;) {
        from->now += draw_pause(luck) / 16 + roll(luck, 2);
        zd_op op = last.op == ZD_DELETE || one_in(luck, from->rarity) ? ZD_INSERT
                   : one_in(luck, 40)                                 ? ZD_DELETE
                                                                      : ZD_UPDATE;
        last = draw_next(from, one_in(luck, from->rarity) ? ZD_SNAPSHOT_ROW : op, last.row);
        send(from, last);
        if (one_in(luck, from->rarity))
            resend(from);
        if (one_in(luck, from->rarity))
            from->origin.source = (from->origin.source & ZD_SIGN_BIT) | (1 + roll(luck, 3));
        if (one_in(luck, 3 * from->rarity))
            from->log.items[from->log.count - 1].is_correction = true;
    }
    /* Some changes arrive later than their place in their source says. */
    for (size_t i = 0; i < from->log.count; i++) {
        size_t later = i + (size_t)roll(luck, 900);
        if (later < from->log.count && one_in(luck, 3 * from->rarity)) {
            zd_change held = from->log.items[i];
            memmove(from->log.items + i, from->log.items + i + 1, (later - i) * sizeof held);
            from->log.items[later] = held;
        }
    }
}

static int compare_times(const void *left, const void *right)
{
    return ZD_COMPARE(((const zd_change *)left)->log_time, ((const zd_change *)right)->log_time);
}

static bool add_version(void *context, const zd_version *version, zd_error *err)
{
    (void)err;
    int64_t parts[] = {version->start, version->open ? -1 : version->end, version->number,
                       version->deleted};
    uint64_t *digest = context;
    *digest = zd_hash(version->row, zd_hash((zd_slice){(char *)parts, sizeof parts}, *digest));
    return true;
}

static uint64_t add_chain(uint64_t digest, const zd_chain *chain)
{
    int64_t parts[] = {
        chain->exists,        chain->closed,          chain->live,           chain->day,
        chain->key_conflicts, chain->resnapshot_time, chain->newest_log_time};
    digest = zd_hash((zd_slice){(char *)parts, sizeof parts}, digest);
    return chain->live ? zd_hash(chain->latest, digest) : digest;
}

static uint64_t fold_whole(bench *table, zd_changes changes)
{
    uint64_t digest = 0;
    zd_chain chain;
    zd_fold *fold = zd_fold_new(&table->schema, &table->truncates);
    assert_true(zd_fold_key(fold, &(zd_history){.changes = changes},
                            &(zd_fold_sink){&digest, .version = add_version}, &chain,
                            &(zd_error){0}));
    digest = add_chain(digest, &chain);
    zd_fold_free(fold);
    return digest;
}

/* What a flush keeps of a key. */
typedef struct {
    zd_base base;
    uint64_t earlier_digest;
    zd_changes later; /* the changes that the base does not stand for */
} saved;

static bool move_base(bench *table, saved *key)
{
    zd_base_outcome outcome;
    zd_fold *fold = zd_fold_new(&table->schema, &table->truncates);
    ZD_SORT(key->later, compare_times);
    assert_true(zd_fold_to_base(fold, &(zd_history){.changes = key->later},
                                &(zd_fold_sink){&key->earlier_digest, .version = add_version},
                                &key->base, &outcome, &(zd_error){0}));
    zd_fold_free(fold);
    if (outcome == ZD_BASE_MOVED) {
        size_t kept = 0;
        ZD_EACH (change, key->later)
            if (change->log_time > key->base.time)
                key->later.items[kept++] = *change;
        key->later.count = kept;
    }
    return outcome != ZD_BASE_REFUSED;
}

/* Returns 0 if the base is refused. */
static uint64_t fold_from_base(bench *table, const saved *key)
{
    zd_base_outcome outcome;
    zd_chain chain;
    uint64_t digest = key->earlier_digest;
    zd_fold *fold = zd_fold_new(&table->schema, &table->truncates);
    assert_true(zd_fold_from_base(fold, &(zd_history){.changes = key->later},
                                  &(zd_fold_sink){&digest, .version = add_version}, &key->base,
                                  &chain, &outcome, &(zd_error){0}));
    digest = outcome == ZD_BASE_REFUSED ? 0 : add_chain(digest, &chain);
    zd_fold_free(fold);
    return digest;
}

static void start_over(saved *key, zd_changes arrived)
{
    key->base.record.len = key->earlier_digest = key->later.count = 0;
    ZD_EACH (change, arrived)
        ZD_PUSH(key->later, *change);
}

TEST(a_base_gives_the_same_chain_or_is_refused)
{
    static const int rarities[] = {150, 400, 1500, 100000};
    size_t used = 0, refused = 0;
    for (int round = 0; round < rounds; round++) {
        dice luck = dice_for(round);
        ZD_SCOPED(bench_close) bench table;
        draw_table_with(&luck, &table, "truncates = \"close\";");
        producer from = {&luck, &table, .is_canal = one_in(&luck, 2), .now = 30 * day};
        from.rarity = PICK(&luck, rarities);
        from.origin.source = one_in(&luck, 3) ? 1 : ZD_SIGN_BIT | 1;
        draw_log(&from);

        saved key = {0};
        for (zd_changes arrived = {.items = from.log.items}; arrived.count < from.log.count;) {
            for (int more = 1 + roll(&luck, 300); more > 0 && arrived.count < from.log.count;
                 more--)
                ZD_PUSH(key.later, from.log.items[arrived.count++]);
            if (one_in(&luck, 40))
                ZD_PUSH(table.truncates,
                        bench_change(&table, ZD_TRUNCATE,
                                     from.log.items[roll(&luck, log_length)].log_time / ZD_SECOND,
                                     (fields){0}));
            uint64_t digest = move_base(&table, &key) ? fold_from_base(&table, &key) : 0;
            if (digest == 0) {
                refused++;
                start_over(&key, arrived);
            } else if (digest != fold_whole(&table, arrived)) {
                fail_msg("round %d differs after %zu changes", round, arrived.count);
            }
            used += key.base.record.len > 0;
        }
        free(from.log.items);
        free(key.later.items);
        zd_buf_free(&key.base.record);
    }
    print_message("%zu folds from a base, %zu refusals\n", used, refused);
    assert_true(used > 5 * (size_t)rounds && refused > rounds / 2);
}

/* A plain log has a change every ten seconds. `late` arrives after it, and its log time counts from
 * the base. */
static bool is_refused_after(bool has_repeat, zd_change late)
{
    ZD_SCOPED(bench_close) bench table;
    bench_open(&table, "", "");
    saved key = {0};
    for (int64_t second = 10; second <= 10000; second += 10)
        ZD_PUSH(key.later, bench_change(&table, ZD_UPDATE, second, (fields){.v = "a"}));
    zd_change copy = key.later.items[0];
    copy.origin.place++;
    if (has_repeat)
        ZD_PUSH(key.later, copy);
    assert_true(move_base(&table, &key));

    zd_change change = bench_change(&table, late.op, key.base.time / ZD_SECOND + late.log_time,
                                    (fields){.v = "b"});
    change.captured = late.captured ? late.captured : change.captured;
    change.origin.place = late.origin.place ? late.origin.place : change.origin.place;
    change.is_correction = late.is_correction;
    ZD_PUSH(key.later, change);
    ZD_SORT(key.later, compare_times);
    bool is_refused = fold_from_base(&table, &key) == 0;
    free(key.later.items);
    zd_buf_free(&key.base.record);
    return is_refused;
}

TEST(each_doubt_refuses_a_base)
{
    assert_false(is_refused_after(true, (zd_change){25, .op = ZD_UPDATE}));
    assert_true(is_refused_after(false, (zd_change){0, .op = ZD_UPDATE}));
    assert_true(is_refused_after(false, (zd_change){25, .op = ZD_UPDATE, .captured = 1}));
    assert_true(is_refused_after(false, (zd_change){25, .op = ZD_UPDATE, .is_correction = true}));
    /* An insert contradicts the change before the base, so no segment would start there. */
    assert_true(is_refused_after(false, (zd_change){5, .op = ZD_INSERT}));
    assert_false(is_refused_after(false, (zd_change){25, .op = ZD_INSERT}));
    /* Its place in the source matters only to repeats. */
    assert_true(is_refused_after(true, (zd_change){25, .op = ZD_UPDATE, .origin.place = 15}));
    assert_false(is_refused_after(false, (zd_change){25, .op = ZD_UPDATE, .origin.place = 15}));
}

TEST(a_record_that_is_cut_short_is_refused)
{
    dice luck = dice_for(0);
    ZD_SCOPED(bench_close) bench table;
    bench_open(&table, "grain = \"day\";", "");
    producer from = {&luck, &table, .rarity = 100000, .origin.source = 1, .now = 30 * day};
    draw_log(&from);
    saved key = {.later = from.log};
    assert_true(move_base(&table, &key));
    assert_int_not_equal(fold_from_base(&table, &key), 0);
    assert_int_not_equal(key.base.record.len, 0);
    while (--key.base.record.len > 0)
        assert_int_equal(fold_from_base(&table, &key), 0);
    free(from.log.items);
    zd_buf_free(&key.base.record);
}

int main(void)
{
    const struct CMUnitTest tests[] = {
        cmocka_unit_test(a_base_gives_the_same_chain_or_is_refused),
        cmocka_unit_test(each_doubt_refuses_a_base),
        cmocka_unit_test(a_record_that_is_cut_short_is_refused),
    };
    return cmocka_run_group_tests(tests, NULL, NULL);
}
