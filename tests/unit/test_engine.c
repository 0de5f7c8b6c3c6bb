/* An engine publishes what was applied to it, whichever operation of its storage fails. */
#include "../support/published_rows.h"

#include "zipperd/base/log.h"
#include "zipperd/engine/standalone.h"

typedef struct {
    char folder[40];
    zd_config *config;
    zd_storage *storage;
    zd_standalone *standalone;
    single_fault plan;
    zd_error err;
    zd_arena arena;
    zd_buf text;
} rig;

static void reopen(rig *test)
{
    zd_standalone_close(test->standalone);
    test->standalone =
        zd_standalone_open(test->config, test->storage, (zd_open_mode){.writer = true}, &test->err);
    assert_succeeds(test->standalone != NULL, &test->err);
}

static int open_rig(void **state)
{
    rig *test = *state = zd_alloc(1, sizeof *test);
    *test = (rig){.folder = "/tmp/zipperd-engine-XXXXXX", .storage = zd_memory_storage_new()};
    if (mkdtemp(test->folder) == NULL)
        return -1;
    test->config = table_config(test->folder);
    /* So little memory allows one flush thread, which gives the operations a fixed order. */
    test->config->memory_bytes = 16 * ZD_MIB;
    reopen(test);
    return 0;
}

static int close_rig(void **state)
{
    rig *test = *state;
    zd_standalone_close(test->standalone);
    zd_storage_free(test->storage);
    zd_config_free(test->config);
    zd_arena_free(&test->arena);
    zd_buf_free(&test->text);
    bool ok = zd_folder_remove(test->folder, &test->err);
    free(test);
    return ok ? 0 : -1;
}

static void upsert(rig *test, int id, const char *v, int day)
{
    zd_engine *engine = test->standalone->engine;
    const zd_schema *schema =
        zd_catalog_schema(zd_engine_catalog(engine), test->config->tables.items);
    zd_change change = upsert_of(&test->arena, id, v, day);
    zd_writes *writes = zd_writes_new();
    zd_writes_add_change(writes, schema->id, key_of(&test->arena, id), &change);
    assert_succeeds(zd_engine_apply(engine, writes, false, &test->err), &test->err);
    zd_writes_free(writes);
}

static bool flush(rig *test)
{
    return zd_engine_flush(test->standalone->engine, NULL, &test->err);
}

static const zd_manifest *newest(rig *test)
{
    return zd_commit_log_newest(test->standalone->setup.publisher.log);
}

static bool note_version(void *text, const zd_version *version, zd_error *err)
{
    (void)err;
    print_version(text, version->row, version->start, version->open ? 0 : version->end);
    return true;
}

static const char *history_of(rig *test, int id)
{
    zd_chain chain;
    zd_fold_sink sink = {.context = &test->text, .version = note_version};
    test->text.len = 0;
    assert_succeeds(zd_engine_history(test->standalone->engine, test->config->tables.items,
                                      key_of(&test->arena, id), &chain, &sink, &test->err),
                    &test->err);
    assert_int_equal(chain.exists, test->text.len > 0);
    return zd_buf_text(&test->text);
}

static void verify(rig *test, zd_findings *out)
{
    assert_succeeds(zd_engine_verify(test->standalone->engine, NULL, out, &test->err), &test->err);
}

static void check_published(rig *test, const char *rows)
{
    assert_string_equal(published_rows(&test->text, test->storage, STORED), rows);
    assert_string_equal(published_rows(&test->text, test->storage, VISIBLE), rows);
    assert_int_equal(count_files(test->storage, VISIBLE), listed_files(newest(test)).count);
    ZD_SCOPED(zd_findings_free) zd_findings findings = {0};
    verify(test, &findings);
    ZD_EACH (finding, findings)
        fail_msg("verify reports %s", finding->path);
}

static void applied_changes_are_in_the_history_at_once_and_in_the_files_after_a_flush(void **state)
{
    rig *test = *state;
    upsert(test, 1, "b", 20);
    upsert(test, 1, "a", 10);
    upsert(test, 2, "c", 11);
    assert_string_equal(history_of(test, 1), "1:a[10,20) 1:b[20,)");
    assert_string_equal(history_of(test, 3), "");
    check_published(test, "");
    assert_succeeds(flush(test), &test->err);
    check_published(test, "1:a[10,20) 1:b[20,) 2:c[11,)");
    assert_succeeds(flush(test), &test->err);
    assert_int_equal(newest(test)->number, 1);
}

static void a_reopened_engine_flushes_what_the_last_one_did_not(void **state)
{
    rig *test = *state;
    upsert(test, 1, "a", 10);
    assert_succeeds(flush(test), &test->err);
    upsert(test, 1, "b", 20);
    reopen(test);
    assert_string_equal(history_of(test, 1), "1:a[10,20) 1:b[20,)");
    check_published(test, "1:a[10,)");
    assert_succeeds(flush(test), &test->err);
    check_published(test, "1:a[10,20) 1:b[20,)");
}

static void a_purge_keeps_the_rows_and_none_of_the_older_files(void **state)
{
    rig *test = *state;
    test->config->flush.retain_s = 3600;
    upsert(test, 1, "a", 10);
    assert_succeeds(flush(test), &test->err);
    reopen(test);
    upsert(test, 1, "b", 20);
    assert_succeeds(flush(test), &test->err);
    assert_int_equal(count_files(test->storage, STORED), 2);
    ZD_SCOPED(zd_text_free) char *database = zd_format("%s/db", test->folder);
    ZD_SCOPED(zd_names_free) zd_names older = {0};
    assert_succeeds(zd_folder_entries(database, &older, &test->err), &test->err);

    assert_succeeds(zd_engine_purge(test->standalone->engine, NULL, &test->err), &test->err);
    check_published(test, "1:a[10,20) 1:b[20,)");
    assert_int_equal(count_files(test->storage, STORED), 1);
    assert_int_equal(count_files(test->storage, OUTPUT_DIR "/_manifests"), 1);
    /* They are the hint, a version, its list and one manifest. */
    assert_int_equal(count_files(test->storage, OUTPUT_DIR "/t/_iceberg"), 4);
    ZD_EACH (name, older) {
        ZD_SCOPED(zd_text_free) char *path = zd_format("%s/%s", database, *name);
        if (zd_is_digit(**name) || **name == 'M')
            assert_false(zd_file_exists(path));
    }
    reopen(test);
    assert_string_equal(history_of(test, 1), "1:a[10,20) 1:b[20,)");
}

/* This also shows that the verification in the other tests can fail. */
static void a_damaged_file_is_found_and_repaired(void **state)
{
    rig *test = *state;
    upsert(test, 1, "a", 10);
    assert_succeeds(flush(test), &test->err);
    ZD_SCOPED(zd_text_free)
    char *path = zd_format(STORED "/%s", listed_files(newest(test)).items->path);
    put_text(test->storage, path, "not the rows");
    ZD_SCOPED(zd_findings_free) zd_findings findings = {0};
    verify(test, &findings);
    assert_int_equal(findings.count, 1);
    assert_string_equal(findings.items->path, path);
    assert_succeeds(zd_engine_repair(test->standalone->engine, &findings, NULL, &test->err),
                    &test->err);
    check_published(test, "1:a[10,)");
}

/* What happens between a flush that met a fault and the next flush, and after that one. */
typedef struct {
    zd_storage_fault fault;
    bool reopens;
    bool delivers_late; /* a delayed put lands after the next flush, and not before it */
} scenario;

/* Adds a version to key 1, whose value is its day. The file that it shares with key 2 is replaced,
 * and the file of key 3 stays. `closed` collects the versions that have ended. */
static void add_version(rig *test, int day, zd_buf *closed, zd_buf *rows)
{
    ZD_SCOPED(zd_text_free) char *v = zd_format("%d", day);
    upsert(test, 1, v, day);
    zd_buf_set(rows, zd_buf_slice(closed));
    zd_buf_printf(rows, "1:%d[%d,) 2:b[10,) 3:c[11,)", day, day);
    zd_buf_printf(closed, "1:%d[%d,%d) ", day, day, day + 1);
}

/* Hits the first operation of a flush, then the second of another, and so on until a flush has too
 * few. One state serves all rounds, so a wrong chain index shows in the round after. */
static void hit_each_operation(rig *test, scenario run)
{
    ZD_SCOPED(zd_buf_free) zd_buf closed = {0}, rows = {0}, old_rows = {0};
    int day = 10, failures = 0;
    upsert(test, 2, "b", 10);
    upsert(test, 3, "c", 11);
    /* The first flushes have nothing to expire, and so have fewer operations. */
    while (day < 13) {
        add_version(test, day++, &closed, &rows);
        assert_succeeds(flush(test), &test->err);
    }
    for (int nth = 1;; nth++) {
        zd_buf_set(&old_rows, zd_buf_slice(&rows));
        add_version(test, day++, &closed, &rows);
        plan_fault(test->storage, &test->plan, run.fault, any_operation, nth);
        bool flushed = flush(test);
        zd_memory_storage_set_plan(test->storage, NULL, NULL);
        failures += !flushed;
        if (test->plan.seen < nth) {
            assert_succeeds(flushed, &test->err);
            break;
        }
        /* A commit is atomic, so even a failed flush leaves the old rows or the new ones. */
        const char *found = published_rows(&test->text, test->storage, STORED);
        if (flushed || strcmp(found, zd_buf_text(&old_rows)) != 0)
            assert_string_equal(found, zd_buf_text(&rows));

        if (run.reopens)
            reopen(test);
        if (!run.delivers_late)
            zd_memory_storage_deliver(test->storage);
        if (!flush(test))
            fail_msg("after a fault in operation %d: %s", nth, test->err.text);
        zd_memory_storage_deliver(test->storage);
        check_published(test, zd_buf_text(&rows));
    }
    check_published(test, zd_buf_text(&rows));
    /* A flush must at least read the old file, and put the new one, the manifest and the link. */
    assert_true(failures >= 4);
}

static void a_flush_recovers_from_any_failed_operation(void **state)
{
    hit_each_operation(*state, (scenario){.fault = ZD_FAULT_FAIL});
}

static void a_flush_recovers_from_any_lost_reply(void **state)
{
    hit_each_operation(*state, (scenario){.fault = ZD_FAULT_LOSE_REPLY});
}

static void a_flush_recovers_from_any_delayed_put_that_lands_before_it(void **state)
{
    hit_each_operation(*state, (scenario){.fault = ZD_FAULT_DELAY});
}

static void a_flush_recovers_from_any_delayed_put_that_lands_after_it(void **state)
{
    hit_each_operation(*state, (scenario){.fault = ZD_FAULT_DELAY, .delivers_late = true});
}

static void a_restart_recovers_from_any_failed_operation(void **state)
{
    hit_each_operation(*state, (scenario){.fault = ZD_FAULT_FAIL, .reopens = true});
}

static void a_restart_recovers_from_any_lost_reply(void **state)
{
    hit_each_operation(*state, (scenario){.fault = ZD_FAULT_LOSE_REPLY, .reopens = true});
}

static void a_restart_recovers_from_any_delayed_put_that_lands_before_its_flush(void **state)
{
    hit_each_operation(*state, (scenario){.fault = ZD_FAULT_DELAY, .reopens = true});
}

static void a_restart_recovers_from_any_delayed_put_that_lands_after_its_flush(void **state)
{
    hit_each_operation(*state,
                       (scenario){.fault = ZD_FAULT_DELAY, .reopens = true, .delivers_late = true});
}

/* A link or a version hint that lands so late shows an old commit again. Such puts are not
 * conditional, so nothing can stop them, but the commit log must be unharmed. */
static void a_repair_undoes_any_delayed_put_that_lands_after_a_newer_commit(void **state)
{
    rig *test = *state;
    ZD_SCOPED(zd_buf_free) zd_buf closed = {0}, rows = {0};
    int day = 10, nth = 0;
    upsert(test, 2, "b", 10);
    upsert(test, 3, "c", 11);
    add_version(test, day++, &closed, &rows);
    assert_succeeds(flush(test), &test->err);
    for (bool was_hit = true; was_hit;) {
        add_version(test, day++, &closed, &rows);
        plan_fault(test->storage, &test->plan, ZD_FAULT_DELAY, ZD_OPERATION_PUT, ++nth);
        flush(test);
        zd_memory_storage_set_plan(test->storage, NULL, NULL);
        was_hit = test->plan.seen >= nth;
        add_version(test, day++, &closed, &rows);
        assert_succeeds(flush(test), &test->err);
        zd_memory_storage_deliver(test->storage);
        assert_string_equal(published_rows(&test->text, test->storage, STORED), zd_buf_text(&rows));

        ZD_SCOPED(zd_findings_free) zd_findings findings = {0};
        verify(test, &findings);
        assert_succeeds(zd_engine_repair(test->standalone->engine, &findings, NULL, &test->err),
                        &test->err);
        check_published(test, zd_buf_text(&rows));
    }
    assert_true(nth > 3);
}

#define WITH_RIG(test) cmocka_unit_test_setup_teardown(test, open_rig, close_rig)

int main(void)
{
    /* The planned faults cause warnings, which would hide the results. */
    zd_log_set(ZD_LOG_TEXT, ZD_ERROR);
    const struct CMUnitTest tests[] = {
        WITH_RIG(applied_changes_are_in_the_history_at_once_and_in_the_files_after_a_flush),
        WITH_RIG(a_reopened_engine_flushes_what_the_last_one_did_not),
        WITH_RIG(a_purge_keeps_the_rows_and_none_of_the_older_files),
        WITH_RIG(a_damaged_file_is_found_and_repaired),
        WITH_RIG(a_flush_recovers_from_any_failed_operation),
        WITH_RIG(a_flush_recovers_from_any_lost_reply),
        WITH_RIG(a_flush_recovers_from_any_delayed_put_that_lands_before_it),
        WITH_RIG(a_flush_recovers_from_any_delayed_put_that_lands_after_it),
        WITH_RIG(a_restart_recovers_from_any_failed_operation),
        WITH_RIG(a_restart_recovers_from_any_lost_reply),
        WITH_RIG(a_restart_recovers_from_any_delayed_put_that_lands_before_its_flush),
        WITH_RIG(a_restart_recovers_from_any_delayed_put_that_lands_after_its_flush),
        WITH_RIG(a_repair_undoes_any_delayed_put_that_lands_after_a_newer_commit),
    };
    return cmocka_run_group_tests(tests, NULL, NULL);
}
