/* A manifest of many tables is a small root over segments, which are written only if they change.
 */
#include "commit_log_rig.h"

#include "zipperd/base/clock.h"

#define SEGMENTS MANIFESTS "/segments"

enum { many = 1000 };

static const zd_manifest *newest(const rig *test)
{
    return zd_commit_log_newest(test->log);
}

static zd_manifest *prepare(rig *test)
{
    ZD_SCOPED(zd_names_free) zd_names more = {0};
    assert_true(zd_commit_log_sync(test->log, &more, &test->err));
    zd_manifest_free(&test->next);
    zd_manifest *next = &test->next;
    *next = zd_manifest_copy(newest(test));
    next->ingested = zd_ingested_copy(&newest(test)->ingested);
    next->token = next->number = newest(test)->number + 1;
    next->pair = 7;
    next->time = zd_now();
    return next;
}

static void add_files(zd_table_listing *table, size_t count)
{
    zd_listing_edit(table);
    zd_output_listing *listing = &table->outputs[ZD_ZIPPER];
    listing->since = 1;
    while (count-- > 0) {
        ZD_SCOPED(zd_text_free) char *path = zd_format("s0-1-%016zx.avro", listing->files.count);
        ZD_PUSH(listing->files,
                (zd_data_file){.path = zd_arena_text(&table->memory->arena, path), .rows = 1});
    }
}

/* Each has a topic and a watermark of its own. */
static void add_tables(zd_manifest *next, size_t count)
{
    while (count-- > 0) {
        int64_t index = (int64_t)next->tables.count;
        ZD_SCOPED(zd_text_free) char *name = zd_format("t%04d", (int)index);
        zd_table_listing *table = zd_manifest_add_table(next, name);
        table->id = (uint32_t)index + 1;
        table->watermark = 20000 * ZD_DAY + index * ZD_SECOND;
        add_files(table, 3);
        zd_ingested_add(&next->ingested, name,
                        &(zd_cursor){.topic = name,
                                     .partition = 2,
                                     .source = UINT64_MAX,
                                     .next = 1000000000 + index,
                                     .last = index,
                                     .last_digest = 9});
    }
    zd_ingested_sort(&next->ingested);
}

static void append(rig *test)
{
    assert_succeeds(zd_commit_log_append(test->log, &test->next, &test->err), &test->err);
}

static void commit_tables(rig *test, size_t count)
{
    add_tables(prepare(test), count);
    append(test);
}

static void commit_a_file(rig *test, const char *table)
{
    add_files(zd_manifest_table(prepare(test), table), 1);
    append(test);
}

static uint64_t stored_bytes(rig *test)
{
    ZD_SCOPED(zd_names_free) zd_names paths = {0};
    assert_true(zd_storage_list(test->storage, OUTPUT_DIR, &paths, &test->err));
    uint64_t bytes = 0;
    ZD_EACH (path, paths) {
        ZD_SCOPED(zd_text_free) char *whole = zd_format(OUTPUT_DIR "/%s", *path);
        zd_file_info info;
        assert_true(zd_storage_stat(test->storage, whole, &info, &test->err));
        bytes += info.bytes;
    }
    return bytes;
}

static void check_reads_back(rig *test)
{
    zd_manifest_free(&test->read);
    assert_succeeds(zd_manifest_read_newest(test->storage, MANIFESTS, &test->read, &test->err),
                    &test->err);
    assert_int_equal(test->read.tables.count, newest(test)->tables.count);
    assert_int_equal(test->read.ingested.offsets.count, newest(test)->ingested.offsets.count);
    for (size_t i = 0; i < test->read.tables.count; i++) {
        const zd_table_listing *want = &newest(test)->tables.items[i],
                               *found = zd_manifest_table(&test->read, want->name);
        assert_ptr_equal(found, &test->read.tables.items[i]);
        assert_int_equal(found->id, want->id);
        assert_int_equal(found->watermark, want->watermark);
        assert_int_equal(found->outputs[ZD_ZIPPER].files.count,
                         want->outputs[ZD_ZIPPER].files.count);
    }
    ZD_EACH (want, newest(test)->ingested.offsets) {
        const zd_cursor *found = zd_ingested_find(&test->read.ingested, want->table,
                                                  want->cursor.topic, want->cursor.partition);
        assert_non_null(found);
        assert_int_equal(found->next, want->cursor.next);
        assert_int_equal(found->source, want->cursor.source);
    }
}

static void expire_all(rig *test)
{
    zd_commit_log_find_expired(test->log, 0);
    assert_true(zd_commit_log_delete_expired(test->log, true, &test->err));
}

static void check_only_used_segments_are_stored(rig *test)
{
    assert_int_equal(count_files(test->storage, SEGMENTS), newest(test)->table_segments.count + 1);
    check_reads_back(test);
}

static void segments_begin_with_the_thirty_third_table(void **state)
{
    rig *test = *state;
    commit_tables(test, 32);
    assert_int_equal(count_files(test->storage, SEGMENTS), 0);
    commit_tables(test, 1);
    assert_int_not_equal(count_files(test->storage, SEGMENTS), 0);
    check_reads_back(test);
}

static void offsets_and_watermarks_move_without_a_new_segment(void **state)
{
    rig *test = *state;
    commit_tables(test, many);
    size_t segments = count_files(test->storage, SEGMENTS);
    uint64_t bytes = stored_bytes(test);
    zd_manifest *next = prepare(test);
    ZD_EACH (table, next->tables)
        table->watermark += ZD_SECOND;
    next->tables.items[5].watermark = next->tables.items[6].watermark = ZD_NO_WATERMARK;
    ZD_EACH (offset, next->ingested.offsets)
        offset->cursor.next++;
    append(test);
    assert_int_equal(count_files(test->storage, SEGMENTS), segments);
    assert_in_range(stored_bytes(test) - bytes, 1, 40000);
    check_reads_back(test);
}

static void a_changed_table_costs_one_segment_also_after_a_restart(void **state)
{
    rig *test = *state;
    commit_tables(test, many);
    reopen(test, 0);
    size_t segments = count_files(test->storage, SEGMENTS);
    zd_manifest *next = prepare(test);
    ZD_EACH (table, next->tables)
        zd_listing_edit(table);
    zd_manifest_table(next, "t0500")->id = 7;
    append(test);
    assert_int_equal(count_files(test->storage, SEGMENTS), segments + 1);
    check_reads_back(test);
}

static void a_large_table_is_not_written_again_for_its_neighbors(void **state)
{
    rig *test = *state;
    commit_tables(test, 40);
    add_files(zd_manifest_table(prepare(test), "t0010"), 2000);
    append(test);
    uint64_t bytes = stored_bytes(test);
    commit_a_file(test, "t0009");
    commit_a_file(test, "t0011");
    assert_in_range(stored_bytes(test) - bytes, 1, 40000);
    check_reads_back(test);
}

static void a_new_partition_or_source_is_recorded(void **state)
{
    rig *test = *state;
    commit_tables(test, 40);
    commit_tables(test, 1);
    check_reads_back(test);
    prepare(test)->ingested.offsets.items[3].cursor.source = 5;
    append(test);
    check_reads_back(test);
}

static void a_log_keeps_its_fingerprints(void **state)
{
    rig *test = *state;
    add_tables(prepare(test), 40);
    test->next.ingested.has_log = true;
    append(test);
    check_reads_back(test);
    const zd_cursor *cursor = zd_ingested_find(&test->read.ingested, "t0012", "t0012", 2);
    assert_int_equal(cursor->last, 12);
    assert_int_equal(cursor->last_digest, 9);
}

static void a_segment_expires_with_the_last_manifest_that_uses_it(void **state)
{
    rig *test = *state;
    commit_tables(test, 100);
    commit_a_file(test, "t0050");
    commit_tables(test, 1);
    size_t files = count_files(test->storage, OUTPUT_DIR);
    zd_commit_log_find_expired(test->log, ZD_HOUR);
    assert_true(zd_commit_log_delete_expired(test->log, true, &test->err));
    assert_int_equal(count_files(test->storage, OUTPUT_DIR), files);
    reopen(test, 0);
    expire_all(test);
    check_only_used_segments_are_stored(test);
}

static void a_commit_that_fails_leaves_no_segment(void **state)
{
    rig *test = *state;
    commit_tables(test, 100);
    for (int put = 1; put <= 2; put++) {
        zd_table_listing *table = zd_manifest_table(prepare(test), "t0050");
        zd_listing_edit(table);
        table->id = 7;
        plan_fault(test->storage, &test->plan, ZD_FAULT_FAIL, ZD_OPERATION_PUT, put);
        assert_fails_as(zd_commit_log_append(test->log, &test->next, &test->err), &test->err,
                        ZD_ERROR_IO);
        check_only_used_segments_are_stored(test);
    }
}

static void a_repeated_commit_keeps_the_segments(void **state)
{
    rig *test = *state;
    commit_tables(test, 100);
    assert_succeeds(zd_commit_log_repeat(test->log, 7, 99, &test->err), &test->err);
    check_only_used_segments_are_stored(test);
}

static void a_damaged_segment_is_found_and_written_again(void **state)
{
    rig *test = *state;
    commit_tables(test, 100);
    ZD_SCOPED(zd_names_free) zd_names names = {0}, faulty = {0};
    assert_true(zd_storage_list(test->storage, SEGMENTS, &names, &test->err));
    ZD_SCOPED(zd_text_free) char *path = zd_format(SEGMENTS "/%s", names.items[0]);
    assert_true(zd_storage_put(test->storage, path, zd_slice_of("{}"), ZD_PUT_REPLACE, &test->err));
    assert_fails_as(zd_manifest_read_newest(test->storage, MANIFESTS, &test->read, &test->err),
                    &test->err, ZD_ERROR_CORRUPT);
    assert_true(zd_commit_log_verify(test->log, &faulty, &test->err));
    assert_int_equal(faulty.count, 1);
    assert_string_equal(faulty.items[0], path);

    assert_true(zd_commit_log_needs_commit(test->log));
    commit_tables(test, 0);
    assert_false(zd_commit_log_needs_commit(test->log));
    expire_all(test);
    check_only_used_segments_are_stored(test);
}

#define WITH_RIG(test) cmocka_unit_test_setup_teardown(test, open_rig, close_rig)

int main(void)
{
    const struct CMUnitTest tests[] = {
        WITH_RIG(segments_begin_with_the_thirty_third_table),
        WITH_RIG(offsets_and_watermarks_move_without_a_new_segment),
        WITH_RIG(a_changed_table_costs_one_segment_also_after_a_restart),
        WITH_RIG(a_large_table_is_not_written_again_for_its_neighbors),
        WITH_RIG(a_new_partition_or_source_is_recorded),
        WITH_RIG(a_log_keeps_its_fingerprints),
        WITH_RIG(a_segment_expires_with_the_last_manifest_that_uses_it),
        WITH_RIG(a_commit_that_fails_leaves_no_segment),
        WITH_RIG(a_repeated_commit_keeps_the_segments),
        WITH_RIG(a_damaged_segment_is_found_and_written_again),
    };
    return cmocka_run_group_tests(tests, NULL, NULL);
}
