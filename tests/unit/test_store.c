/* Whichever way changes go into the store, they come back once each and in order. */
#include "../../src/store/rocks.h"
#include "../support/checks.h"
#include "../support/dice.h"

#include "zipperd/base/file.h"
#include "zipperd/schema/cell.h"
#include "zipperd/store/store.h"

#include <ftw.h>
#include <stdio.h>

enum { tables = 2, keys = 24000, changes_per_write = 500 };

typedef struct {
    zd_config config;
    char folder[32];
    zd_store *store;
    zd_error err;

    zd_buf keys[keys];
    uint64_t sent[tables][keys]; /* the sum of each key's places */
    uint64_t places;
} rig;

static int compare_keys(const void *a, const void *b)
{
    return zd_slice_compare(zd_buf_slice(a), zd_buf_slice(b));
}

/* They share prefixes of many lengths, which is what the sort has to work through. */
static void draw_keys(rig *test, dice *luck)
{
    for (int i = 0; i < keys; i++) {
        ZD_SCOPED(zd_buf_free) zd_buf text = {0}, cell = {0};
        for (int len = roll(luck, 4) * roll(luck, 12); len > 0; len--)
            zd_put_byte(&text, one_in(luck, 20) ? 0xff : 0);
        zd_buf_printf(&text, "%d", i);
        zd_cell_put_bytes(&cell, zd_buf_slice(&text));
        zd_key_put(&test->keys[i], zd_buf_slice(&cell), ZD_BYTES);
    }
    qsort(test->keys, keys, sizeof(zd_buf), compare_keys);
}

static int open_rig(void **state)
{
    rig *test = *state = zd_alloc(1, sizeof *test);
    *test = (rig){.folder = "/tmp/zipperd-store-XXXXXX"};
    test->config = (zd_config){.state_dir = mkdtemp(test->folder), .memory_bytes = 16 * ZD_MIB};
    test->store = zd_store_open(&test->config, ZD_TO_SERVE, &test->err);
    dice luck = dice_for(0);
    draw_keys(test, &luck);
    return test->store != NULL ? 0 : -1;
}

static int remove_entry(const char *path, const struct stat *info, int kind, struct FTW *place)
{
    (void)info, (void)kind, (void)place;
    return remove(path);
}

static int close_rig(void **state)
{
    rig *test = *state;
    zd_store_close(test->store);
    int result = nftw(test->folder, remove_entry, 8, FTW_DEPTH);
    for (int i = 0; i < keys; i++)
        zd_buf_free(&test->keys[i]);
    free(test);
    return result;
}

static void send(rig *test, dice *luck, int write_count, bool more_follows)
{
    zd_writes *writes = zd_writes_new();
    while (write_count-- > 0) {
        for (int i = 0; i < changes_per_write; i++) {
            int table = roll(luck, tables), key = one_in(luck, 10) ? keys / 2 : roll(luck, keys);
            zd_change change = {
                .log_time = roll(luck, 3), .origin.place = ++test->places, .body = BYTES("body")};
            test->sent[table][key] += change.origin.place;
            for (int copies = 1 + one_in(luck, 8); copies > 0; copies--)
                zd_writes_add_change(writes, 1 + table, zd_buf_slice(&test->keys[key]), &change);
        }
        zd_writes_set_cursor(
            writes, &(zd_cursor){.table_id = 1, .topic = "t", .next = (int64_t)test->places});
        assert_true(zd_store_write(test->store, writes, more_follows, &test->err));
    }
    zd_writes_free(writes);
}

typedef struct {
    rig *test;
    const uint64_t *sent;
    int next;
} reading;

static bool check_key(void *context, const zd_stored_key *stored, zd_error *err)
{
    (void)err;
    reading *at = context;
    while (at->next < keys - 1 && at->sent[at->next] == 0)
        at->next++;
    assert_in_range(at->next, 0, keys - 1);
    assert_true(zd_slice_equal(stored->key, zd_buf_slice(&at->test->keys[at->next])));
    uint64_t places = 0;
    ZD_EACH (change, stored->history->changes)
        places += change->origin.place;
    assert_int_equal(places, at->sent[at->next++]);
    return true;
}

static void check_table(rig *test, zd_view *view, int table, zd_walk whole)
{
    reading at = {test, test->sent[table], 0};
    whole.table_id = 1 + table;
    whole.context = &at;
    whole.take = check_key;
    zd_walks parts = {0};
    assert_true(zd_view_split(view, &whole, 7, &parts, &test->err));
    assert_int_equal(parts.count, 7);
    ZD_EACH (part, parts)
        assert_true(zd_view_walk(view, part, &test->err));
    free(parts.items);
    for (; at.next < keys; at.next++)
        assert_int_equal(at.sent[at.next], 0);
}

static void check_all_came_back(rig *test)
{
    zd_view *view = zd_store_freeze(test->store, &test->err);
    assert_non_null(view);
    zd_dirty_tables touches = {0};
    ZD_SCOPED(zd_offset_map_free) zd_offset_map saved = {0};
    assert_true(zd_view_dirty_tables(view, &touches, &test->err) &&
                zd_view_cursors(view, &saved, &test->err));
    assert_int_equal(touches.count, tables);
    assert_int_equal(saved.cursors.items[0].next, test->places);
    for (int table = 0; table < tables; table++) {
        check_table(test, view, table, (zd_walk){.which = ZD_DIRTY_KEYS});
        check_table(test, view, table, (zd_walk){.which = ZD_ALL_KEYS});
    }
    free(touches.items);
    zd_view_free(view);
}

static size_t count_table_files(rig *test)
{
    ZD_SCOPED(zd_names_free) zd_names files = {0};
    assert_true(zd_folder_list(test->folder, &files, &test->err));
    size_t count = 0;
    ZD_EACH (file, files)
        count += strstr(*file, ".sst") != NULL;
    return count;
}

static void a_trickle_goes_through_the_log(void **state)
{
    dice luck = dice_for(1);
    send(*state, &luck, 48, false);
    check_all_came_back(*state);
}

static void a_backlog_goes_in_as_files(void **state)
{
    dice luck = dice_for(2);
    send(*state, &luck, 100, true);
    check_all_came_back(*state);
    assert_true(count_table_files(*state) > 0);
}

static void a_flush_that_fails_leaves_its_keys_to_the_next(void **state)
{
    dice luck = dice_for(3);
    for (int round = 0; round < 3; round++) {
        send(*state, &luck, 30, true);
        send(*state, &luck, 2, false);
        check_all_came_back(*state);
    }
}

static void a_new_start_has_no_retired_epochs_to_walk(void **state)
{
    rig *test = *state;
    dice luck = dice_for(4);
    for (int flush = 0; flush < 5; flush++) {
        send(test, &luck, 1, false);
        zd_view *view = zd_store_freeze(test->store, &test->err);
        assert_true(view != NULL && zd_view_clear_dirty(view, &test->err));
        zd_view_free(view);
    }
    send(test, &luck, 1, false);
    zd_store_close(test->store);
    test->store = zd_store_open(&test->config, ZD_TO_SERVE, &test->err);
    assert_non_null(test->store);
    assert_int_equal(test->store->epoch, 6);
    assert_int_equal(test->store->oldest_epoch, 6);
}

int main(void)
{
    const struct CMUnitTest tests[] = {
        cmocka_unit_test_setup_teardown(a_trickle_goes_through_the_log, open_rig, close_rig),
        cmocka_unit_test_setup_teardown(a_backlog_goes_in_as_files, open_rig, close_rig),
        cmocka_unit_test_setup_teardown(a_flush_that_fails_leaves_its_keys_to_the_next, open_rig,
                                        close_rig),
        cmocka_unit_test_setup_teardown(a_new_start_has_no_retired_epochs_to_walk, open_rig,
                                        close_rig),
    };
    return cmocka_run_group_tests(tests, NULL, NULL);
}
