/* A commit lists files that hold exactly the folded rows, and rewrites no more than it must. */
#include "../support/published_rows.h"

#include "zipperd/publish/publish.h"
#include "zipperd/schema/catalog.h"

enum { keys = 3 };

/* Keys 1 and 2 share a partition, and key 3 has another. */
#define FIRST_ROWS "1:a[10,) 2:b[10,) 3:c[11,)"
#define UPDATED_ROWS "1:a[10,20) 1:d[20,) 2:b[10,) 3:c[11,)"

/* What an engine keeps in its state for one key. */
typedef struct {
    zd_changes changes;
    zd_buf placed, staged;
    bool is_dirty;
} key_state;

typedef struct {
    char folder[32];
    zd_config *config;
    zd_catalog *catalog;
    zd_storage *storage;
    zd_publisher publisher;
    zd_commit *commit;
    key_state keys[keys];
    zd_findings lost;
    single_fault plan;
    zd_error err;
    zd_arena arena;
    zd_buf text;
} rig;

static void upsert(rig *test, int id, const char *v, int day)
{
    key_state *key = &test->keys[id - 1];
    ZD_PUSH(key->changes, upsert_of(&test->arena, id, v, day));
    key->is_dirty = true;
}

static int open_rig(void **state)
{
    rig *test = *state = zd_alloc(1, sizeof *test);
    *test = (rig){.folder = "/tmp/zipperd-publish-XXXXXX", .storage = zd_memory_storage_new()};
    if (mkdtemp(test->folder) == NULL)
        return -1;
    test->config = table_config(test->folder);
    test->catalog = zd_catalog_open(test->config, NULL, (zd_catalog_options){0}, &test->err);
    test->publisher =
        (zd_publisher){test->config, test->storage, ZD_ONLY_SHARD,
                       zd_commit_log_open(test->storage, OUTPUT_DIR, MANIFESTS, 0, &test->err)};
    upsert(test, 1, "a", 10);
    upsert(test, 2, "b", 10);
    upsert(test, 3, "c", 11);
    return test->catalog != NULL && test->publisher.log != NULL ? 0 : -1;
}

static void end_commit(rig *test)
{
    if (test->commit != NULL)
        zd_commit_free(test->commit);
    test->commit = NULL;
}

static int close_rig(void **state)
{
    rig *test = *state;
    end_commit(test);
    zd_commit_log_close(test->publisher.log);
    zd_storage_free(test->storage);
    zd_catalog_free(test->catalog);
    zd_config_free(test->config);
    for (key_state *key = test->keys; key < test->keys + keys; key++) {
        free(key->changes.items);
        zd_buf_free(&key->placed);
        zd_buf_free(&key->staged);
    }
    zd_findings_free(&test->lost);
    zd_arena_free(&test->arena);
    zd_buf_free(&test->text);
    bool ok = zd_folder_remove(test->folder, &test->err);
    free(test);
    return ok ? 0 : -1;
}

/* Begins a commit, and folds the keys that it needs, as a flush does. */
static void begin_commit(rig *test)
{
    const zd_schema *schema = zd_catalog_schema(test->catalog, test->config->tables.items);
    test->commit = zd_commit_begin(&test->publisher, 7, NULL);
    zd_table_update *update = zd_commit_update_table(test->commit, schema);
    zd_table_update_drop_lost(update, &test->lost);
    bool all = zd_table_update_needs_full_fold(update);
    if (all)
        zd_table_update_expect_all(update);
    zd_fold_task *task = zd_table_update_new_task(update);
    zd_fold *fold = zd_fold_new(schema, &(zd_changes){0});
    for (int id = 1; id <= keys; id++) {
        key_state *key = &test->keys[id - 1];
        zd_buf_set(&key->staged, zd_buf_slice(&key->placed));
        if (all || key->is_dirty)
            assert_succeeds(
                zd_fold_task_chain(task, fold,
                                   &(zd_stored_key){key_of(&test->arena, id),
                                                    &(zd_history){.changes = key->changes},
                                                    .placed = zd_buf_slice(&key->placed)},
                                   &key->staged, &test->err),
                &test->err);
    }
    zd_fold_free(fold);
    assert_succeeds(zd_fold_task_finish(task, &test->err), &test->err);
}

static bool write_files(rig *test)
{
    return zd_commit_write(test->commit, NULL, &test->err);
}

static bool make_commit(rig *test)
{
    return zd_commit_make(test->commit, &(zd_ingested){0}, &test->err);
}

static void commit_changes(rig *test)
{
    begin_commit(test);
    assert_false(zd_commit_is_empty(test->commit));
    assert_succeeds(write_files(test) && make_commit(test), &test->err);
    end_commit(test);
    ZD_SCOPED(zd_names_free) zd_names more = {0};
    assert_true(zd_commit_log_sync(test->publisher.log, &more, &test->err));
    for (key_state *key = test->keys; key < test->keys + keys; key++) {
        zd_buf_set(&key->placed, zd_buf_slice(&key->staged));
        key->is_dirty = false;
    }
}

static const zd_manifest *newest(rig *test)
{
    return zd_commit_log_newest(test->publisher.log);
}

static const char *rows(rig *test)
{
    return published_rows(&test->text, test->storage, STORED);
}

/* The absolute path of a file of the newest commit. */
static const char *listed_path(rig *test, size_t index)
{
    zd_data_files files = listed_files(newest(test));
    assert_true(index < files.count);
    ZD_SCOPED(zd_text_free) char *path = zd_format(STORED "/%s", files.items[index].path);
    return zd_arena_text(&test->arena, path);
}

static void the_listed_files_hold_the_rows_of_their_partitions(void **state)
{
    rig *test = *state;
    commit_changes(test);
    assert_string_equal(rows(test), FIRST_ROWS);
    assert_int_equal(listed_files(newest(test)).count, 2);
    assert_int_equal(count_files(test->storage, STORED), 2);
    assert_non_null(strstr(listed_path(test, 0), "/pt=1970-01-11/zipper_status=active/s0-1-"));
    assert_non_null(strstr(listed_path(test, 1), "/pt=1970-01-12/zipper_status=active/s0-1-"));
    assert_int_equal(zd_manifest_table(newest(test), "t")->active_chains, 3);
}

static void an_unchanged_chain_gives_an_empty_commit(void **state)
{
    rig *test = *state;
    commit_changes(test);
    upsert(test, 1, "a", 20);
    begin_commit(test);
    assert_true(zd_commit_is_empty(test->commit));
    assert_true(write_files(test));
    assert_int_equal(count_files(test->storage, STORED), 2);
}

static void an_update_replaces_only_the_file_of_its_partition(void **state)
{
    rig *test = *state;
    commit_changes(test);
    const char *replaced = listed_path(test, 0), *kept = listed_path(test, 1);
    upsert(test, 1, "d", 20);
    commit_changes(test);
    assert_string_equal(rows(test), UPDATED_ROWS);
    assert_int_equal(zd_commit_of_file(listed_path(test, 0)), 2);
    assert_string_equal(listed_path(test, 1), kept);
    assert_int_equal(newest(test)->replaced.count, 1);
    assert_string_equal(newest(test)->replaced.items[0], replaced + strlen(OUTPUT_DIR "/"));
    assert_int_equal(zd_manifest_table(newest(test), "t")->active_chains, 3);
    /* A reader of the first commit still needs the file. */
    assert_true(zd_storage_exists(test->storage, replaced));
}

static void an_earlier_change_moves_a_chain_and_empties_its_partition(void **state)
{
    rig *test = *state;
    commit_changes(test);
    upsert(test, 3, "e", 10);
    commit_changes(test);
    assert_string_equal(rows(test), "1:a[10,) 2:b[10,) 3:e[10,11) 3:c[11,)");
    assert_int_equal(listed_files(newest(test)).count, 1);
    assert_int_equal(newest(test)->replaced.count, 2);
}

static void a_failed_write_leaves_no_file_and_no_commit(void **state)
{
    rig *test = *state;
    const zd_storage_fault faults[] = {ZD_FAULT_FAIL, ZD_FAULT_LOSE_REPLY};
    for (size_t i = 0; i < ZD_COUNT(faults); i++) {
        for (int nth = 1; nth <= 2; nth++) {
            plan_fault(test->storage, &test->plan, faults[i], ZD_OPERATION_PUT, nth);
            begin_commit(test);
            assert_false(write_files(test));
            end_commit(test);
            assert_string_equal(list_files(&test->text, test->storage, OUTPUT_DIR), "");
        }
    }
    commit_changes(test);
    assert_int_equal(newest(test)->number, 1);
    assert_string_equal(rows(test), FIRST_ROWS);
}

static void a_failed_commit_deletes_only_its_own_files(void **state)
{
    rig *test = *state;
    commit_changes(test);
    upsert(test, 1, "d", 20);
    begin_commit(test);
    assert_true(write_files(test));
    assert_int_equal(count_files(test->storage, STORED), 3);
    plan_fault(test->storage, &test->plan, ZD_FAULT_FAIL, ZD_OPERATION_PUT, 1);
    assert_fails_as(make_commit(test), &test->err, ZD_ERROR_IO);
    end_commit(test);
    assert_int_equal(count_files(test->storage, STORED), 2);
    assert_string_equal(rows(test), FIRST_ROWS);
}

static void a_commit_whose_outcome_is_unknown_keeps_its_files(void **state)
{
    rig *test = *state;
    begin_commit(test);
    assert_true(write_files(test));
    plan_fault(test->storage, &test->plan, ZD_FAULT_DELAY, ZD_OPERATION_PUT, 1);
    assert_fails_as(make_commit(test), &test->err, ZD_ERROR_UNKNOWN_OUTCOME);
    end_commit(test);
    assert_string_equal(rows(test), "");
    zd_memory_storage_deliver(test->storage);
    assert_string_equal(rows(test), FIRST_ROWS);
}

static void lost_files_are_found_and_their_rows_written_again(void **state)
{
    rig *test = *state;
    commit_changes(test);
    const char *missing = listed_path(test, 0), *damaged = listed_path(test, 1);
    assert_true(zd_storage_remove(test->storage, missing, &test->err));
    put_text(test->storage, damaged, "not the rows");
    upsert(test, 1, "d", 20);
    begin_commit(test);
    assert_fails_as(write_files(test), &test->err, ZD_ERROR_CORRUPT);
    assert_true(zd_commit_find_lost(test->commit, &test->lost, &test->err));
    end_commit(test);
    assert_int_equal(test->lost.count, 2);
    assert_int_equal(test->lost.items[0].kind, ZD_MISSING);
    assert_string_equal(test->lost.items[0].path, missing);
    assert_int_equal(test->lost.items[1].kind, ZD_DAMAGED);
    assert_string_equal(test->lost.items[1].path, damaged);

    commit_changes(test);
    assert_string_equal(rows(test), UPDATED_ROWS);
}

static void a_file_that_is_out_of_reach_is_not_taken_for_lost(void **state)
{
    rig *test = *state;
    commit_changes(test);
    upsert(test, 1, "d", 20);
    begin_commit(test);
    plan_fault(test->storage, &test->plan, ZD_FAULT_FAIL, ZD_OPERATION_READ, 1);
    assert_fails_as(write_files(test), &test->err, ZD_ERROR_IO);
}

static void the_sweep_deletes_only_the_files_of_later_commits(void **state)
{
    rig *test = *state;
    const char *folders[] = {STORED "/pt=1", VISIBLE "/pt=1"};
    const char *names[] = {"notes.txt", "s0-10-0123456789abcdef.avro", "s0-11-mine.avro",
                           "s0-8-0123456789abcdef.avro", "s0-9-0123456789abcdef.avro"};
    for (size_t folder = 0; folder < ZD_COUNT(folders); folder++) {
        for (size_t name = 0; name < ZD_COUNT(names); name++) {
            ZD_SCOPED(zd_text_free) char *path = zd_format("%s/%s", folders[folder], names[name]);
            put_text(test->storage, path, "rows");
        }
    }
    assert_true(zd_sweep_data_files(test->storage, test->config, 9, &test->err));
    for (size_t folder = 0; folder < ZD_COUNT(folders); folder++)
        assert_string_equal(
            list_files(&test->text, test->storage, folders[folder]),
            "notes.txt s0-11-mine.avro s0-8-0123456789abcdef.avro s0-9-0123456789abcdef.avro");
}

#define WITH_RIG(test) cmocka_unit_test_setup_teardown(test, open_rig, close_rig)

int main(void)
{
    const struct CMUnitTest tests[] = {
        WITH_RIG(the_listed_files_hold_the_rows_of_their_partitions),
        WITH_RIG(an_unchanged_chain_gives_an_empty_commit),
        WITH_RIG(an_update_replaces_only_the_file_of_its_partition),
        WITH_RIG(an_earlier_change_moves_a_chain_and_empties_its_partition),
        WITH_RIG(a_failed_write_leaves_no_file_and_no_commit),
        WITH_RIG(a_failed_commit_deletes_only_its_own_files),
        WITH_RIG(a_commit_whose_outcome_is_unknown_keeps_its_files),
        WITH_RIG(lost_files_are_found_and_their_rows_written_again),
        WITH_RIG(a_file_that_is_out_of_reach_is_not_taken_for_lost),
        WITH_RIG(the_sweep_deletes_only_the_files_of_later_commits),
    };
    return cmocka_run_group_tests(tests, NULL, NULL);
}
