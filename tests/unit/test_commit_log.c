/* Each commit number is won by one writer, and a writer always learns whether it has won. */
#include "commit_log_rig.h"

#include "zipperd/base/clock.h"

enum { our_token = 101, their_token = 202, later_token = 303 };

/* Also syncs the log, which must come between two commits. */
static zd_manifest *prepare(rig *test, zd_commit_log *log, uint64_t token)
{
    ZD_SCOPED(zd_names_free) zd_names more = {0};
    assert_true(zd_commit_log_sync(log, &more, &test->err));
    zd_manifest_free(&test->next);
    test->next = (zd_manifest){.number = zd_commit_log_newest(log)->number + 1,
                               .pair = 7,
                               .token = token,
                               .time = zd_now()};
    return &test->next;
}

static bool append(rig *test, zd_commit_log *log, uint64_t token)
{
    return zd_commit_log_append(log, prepare(test, log, token), &test->err);
}

static void append_as_another_writer(rig *test)
{
    zd_commit_log *other = open_log(test->storage, 0);
    assert_succeeds(append(test, other, their_token), &test->err);
    zd_commit_log_close(other);
}

static void append_in_doubt(rig *test, zd_storage_fault fault)
{
    plan_fault(test->storage, &test->plan, fault, ZD_OPERATION_PUT, 1);
    assert_fails_as(append(test, test->log, our_token), &test->err, ZD_ERROR_UNKNOWN_OUTCOME);
    assert_int_equal(test->next.number, 0);
    assert_int_equal(zd_commit_log_newest(test->log)->number, 0);
}

static void check_stored(rig *test, uint64_t number, uint64_t token)
{
    ZD_SCOPED(zd_manifest_free) zd_manifest stored = {0};
    assert_true(zd_manifest_read_newest(test->storage, MANIFESTS, &stored, &test->err));
    assert_int_equal(stored.number, number);
    assert_int_equal(stored.token, token);
}

static void check_newest(rig *test, uint64_t number, uint64_t token)
{
    assert_int_equal(zd_commit_log_newest(test->log)->number, number);
    assert_int_equal(zd_commit_log_newest(test->log)->token, token);
    check_stored(test, number, token);
}

static void check_resolves_as_ours(rig *test)
{
    assert_succeeds(zd_commit_log_resolve(test->log, &test->err), &test->err);
    zd_memory_storage_deliver(test->storage);
    check_newest(test, 1, our_token);
    assert_true(append(test, test->log, later_token));
    check_newest(test, 2, later_token);
}

static void a_reopened_log_continues_from_its_newest_commit(void **state)
{
    rig *test = *state;
    check_newest(test, 0, 0);
    assert_true(append(test, test->log, our_token));
    assert_int_equal(test->next.number, 0);
    reopen(test, 0);
    check_newest(test, 1, our_token);
    assert_true(append(test, test->log, later_token));
    check_newest(test, 2, later_token);
    assert_string_equal(list_files(&test->text, test->storage, MANIFESTS),
                        "0000000001.json 0000000002.json");
}

static void an_empty_log_continues_from_its_base(void **state)
{
    rig *test = *state;
    reopen(test, 40);
    assert_true(append(test, test->log, our_token));
    reopen(test, 40);
    check_newest(test, 41, our_token);
    assert_int_equal(zd_commit_log_oldest(test->log), 41);
}

static void a_damaged_newest_manifest_keeps_the_log_from_opening(void **state)
{
    rig *test = *state;
    assert_true(append(test, test->log, our_token));
    put_text(test->storage, MANIFESTS "/0000000002.json", "{\"commit\":2}");
    assert_null(zd_commit_log_open(test->storage, OUTPUT_DIR, MANIFESTS, 0, &test->err));
    assert_non_null(strstr(test->err.text, "0000000002.json is damaged"));
}

static void the_second_of_two_writers_gets_a_conflict(void **state)
{
    rig *test = *state;
    append_as_another_writer(test);
    assert_fails_as(append(test, test->log, our_token), &test->err, ZD_ERROR_CONFLICT);
    assert_int_equal(test->next.token, our_token);
    assert_int_equal(zd_commit_log_newest(test->log)->number, 0);
    check_stored(test, 1, their_token);
}

static void a_failed_commit_leaves_its_number_free(void **state)
{
    rig *test = *state;
    plan_fault(test->storage, &test->plan, ZD_FAULT_FAIL, ZD_OPERATION_PUT, 1);
    assert_fails_as(append(test, test->log, our_token), &test->err, ZD_ERROR_IO);
    assert_true(zd_commit_log_resolve(test->log, &test->err));
    check_newest(test, 0, 0);
    assert_true(append(test, test->log, later_token));
    check_newest(test, 1, later_token);
}

static void a_commit_whose_reply_was_lost_is_found_to_be_made(void **state)
{
    rig *test = *state;
    append_in_doubt(test, ZD_FAULT_LOSE_REPLY);
    check_stored(test, 1, our_token);
    check_resolves_as_ours(test);
}

static void a_delayed_commit_may_land_before_the_retry(void **state)
{
    rig *test = *state;
    append_in_doubt(test, ZD_FAULT_DELAY);
    zd_memory_storage_deliver(test->storage);
    check_resolves_as_ours(test);
}

static void a_delayed_commit_may_land_after_the_retry(void **state)
{
    rig *test = *state;
    append_in_doubt(test, ZD_FAULT_DELAY);
    check_stored(test, 0, 0);
    check_resolves_as_ours(test);
}

static zd_storage_fault deliver_before_puts(void *storage, zd_operation operation, const char *path)
{
    (void)path;
    if (operation == ZD_OPERATION_PUT)
        zd_memory_storage_deliver(storage);
    return ZD_NO_FAULT;
}

/* The retry then conflicts with the writer's own commit. */
static void a_delayed_commit_may_land_between_the_check_and_the_retry(void **state)
{
    rig *test = *state;
    append_in_doubt(test, ZD_FAULT_DELAY);
    zd_memory_storage_set_plan(test->storage, deliver_before_puts, test->storage);
    check_resolves_as_ours(test);
}

static void a_commit_stays_in_doubt_while_the_storage_fails(void **state)
{
    rig *test = *state;
    append_in_doubt(test, ZD_FAULT_DELAY);
    const zd_operation operations[] = {ZD_OPERATION_READ, ZD_OPERATION_PUT};
    for (size_t i = 0; i < ZD_COUNT(operations); i++) {
        plan_fault(test->storage, &test->plan, ZD_FAULT_FAIL, (int)operations[i], 1);
        assert_fails_as(zd_commit_log_resolve(test->log, &test->err), &test->err, ZD_ERROR_IO);
        check_newest(test, 0, 0);
    }
    check_resolves_as_ours(test);
}

static void a_commit_in_doubt_is_lost_if_another_writer_took_its_number(void **state)
{
    rig *test = *state;
    append_in_doubt(test, ZD_FAULT_DELAY);
    append_as_another_writer(test);
    zd_memory_storage_deliver(test->storage);
    for (int i = 0; i < 2; i++)
        assert_fails_as(zd_commit_log_resolve(test->log, &test->err), &test->err,
                        ZD_ERROR_CONFLICT);
    assert_int_equal(zd_commit_log_newest(test->log)->number, 0);
    check_stored(test, 1, their_token);
}

static void claim(rig *test, zd_commit_log *log, uint64_t token, const char *owner)
{
    assert_succeeds(zd_commit_log_claim(log, 7, token, owner, &test->err), &test->err);
}

static void a_claim_fences_the_earlier_epoch(void **state)
{
    rig *test = *state;
    claim(test, test->log, our_token, "first");
    assert_true(append(test, test->log, our_token));
    assert_int_equal(zd_commit_log_newest(test->log)->epoch, 1);
    zd_commit_log *next = open_log(test->storage, 0);
    claim(test, next, their_token, "second");
    assert_int_equal(zd_commit_log_newest(next)->epoch, 3);
    assert_string_equal(zd_commit_log_newest(next)->owner, "second");
    assert_fails_as(append(test, test->log, later_token), &test->err, ZD_ERROR_FENCED);
    assert_true(zd_commit_log_is_fenced(test->log));
    check_stored(test, 3, their_token);
    zd_commit_log_close(next);
}

static void a_claim_loses_to_a_commit_that_it_has_not_seen(void **state)
{
    rig *test = *state;
    assert_true(append(test, test->log, our_token));
    append_as_another_writer(test);
    assert_fails_as(zd_commit_log_claim(test->log, 7, later_token, "late", &test->err), &test->err,
                    ZD_ERROR_FENCED);
    check_stored(test, 2, their_token);
}

static void a_claim_whose_reply_was_lost_holds(void **state)
{
    rig *test = *state;
    plan_fault(test->storage, &test->plan, ZD_FAULT_DELAY, ZD_OPERATION_PUT, 1);
    claim(test, test->log, our_token, "first");
    zd_memory_storage_deliver(test->storage);
    check_newest(test, 1, our_token);
}

static void a_former_owner_is_fenced_after_its_next_number_has_expired(void **state)
{
    rig *test = *state;
    claim(test, test->log, our_token, "first");
    zd_commit_log *next = open_log(test->storage, 0);
    claim(test, next, their_token, "second");
    assert_true(append(test, next, later_token));
    zd_commit_log_find_expired(next, 0);
    assert_true(zd_commit_log_delete_expired(next, true, &test->err));
    assert_int_equal(zd_commit_log_oldest(next), 3);
    assert_fails_as(append(test, test->log, our_token), &test->err, ZD_ERROR_UNKNOWN_OUTCOME);
    assert_fails_as(zd_commit_log_resolve(test->log, &test->err), &test->err, ZD_ERROR_FENCED);
    check_stored(test, 3, later_token);
    zd_commit_log_close(next);
}

/* Makes commits 1 to 3, which are 5, 3 and 1 hours old. Each replaces the file of the one before.
 */
static void append_aged_commits(rig *test)
{
    const char *files[] = {"t/1", "t/2", "t/3"};
    for (int i = 0; i < 3; i++) {
        ZD_SCOPED(zd_text_free) char *path = zd_format(OUTPUT_DIR "/%s", files[i]);
        put_text(test->storage, path, "rows");
        zd_manifest *next = prepare(test, test->log, our_token + i);
        next->time -= (5 - 2 * i) * ZD_HOUR;
        if (i > 0)
            ZD_PUSH(next->replaced, files[i - 1]);
        assert_true(zd_commit_log_append(test->log, next, &test->err));
    }
}

static const char *files_after_expiry(rig *test, int64_t retention)
{
    zd_commit_log_find_expired(test->log, retention);
    assert_true(zd_commit_log_delete_expired(test->log, true, &test->err));
    return list_files(&test->text, test->storage, OUTPUT_DIR);
}

static void a_file_expires_when_the_commit_that_replaced_it_is_old_enough(void **state)
{
    rig *test = *state;
    append_aged_commits(test);
    assert_string_equal(files_after_expiry(test, 2 * ZD_HOUR),
                        "_manifests/0/0000000002.json _manifests/0/0000000003.json t/2 t/3");
    assert_int_equal(zd_commit_log_oldest(test->log), 2);
}

static void the_age_of_the_oldest_commit_does_not_make_it_expire(void **state)
{
    rig *test = *state;
    append_aged_commits(test);
    files_after_expiry(test, 4 * ZD_HOUR);
    assert_int_equal(count_files(test->storage, OUTPUT_DIR), 6);
    assert_int_equal(zd_commit_log_oldest(test->log), 1);
}

static void the_newest_commit_never_expires(void **state)
{
    rig *test = *state;
    append_aged_commits(test);
    reopen(test, 0);
    assert_string_equal(files_after_expiry(test, 0), "_manifests/0/0000000003.json t/3");
}

static void an_expiry_that_failed_is_finished_after_a_restart(void **state)
{
    rig *test = *state;
    append_aged_commits(test);
    zd_commit_log_find_expired(test->log, 0);
    assert_int_equal(count_files(test->storage, OUTPUT_DIR), 6);
    plan_fault(test->storage, &test->plan, ZD_FAULT_FAIL, ZD_OPERATION_REMOVE, 3);
    assert_fails_as(zd_commit_log_delete_expired(test->log, true, &test->err), &test->err,
                    ZD_ERROR_IO);
    reopen(test, 0);
    assert_string_equal(files_after_expiry(test, 0), "_manifests/0/0000000003.json t/3");
}

static void late_puts_of_two_former_owners_expire_no_current_file(void **state)
{
    rig *test = *state;
    const char *stored = "t/_store/latest/s0-1-0123456789abcdef.avro";
    put_text(test->storage, OUTPUT_DIR "/t/_store/latest/s0-1-0123456789abcdef.avro", "rows");
    zd_commit_log *former[] = {test->log, NULL};
    claim(test, former[0], our_token, "first");
    claim(test, former[1] = open_log(test->storage, 0), their_token, "second");
    claim(test, test->log = open_log(test->storage, 0), later_token, "third");
    zd_table_listing *table = zd_manifest_add_table(prepare(test, test->log, later_token + 1), "t");
    table->id = 1;
    table->outputs[ZD_LATEST].since = 1;
    ZD_PUSH(table->outputs[ZD_LATEST].files, (zd_data_file){.path = basename(stored), .rows = 1});
    assert_succeeds(zd_commit_log_append(test->log, &test->next, &test->err), &test->err);
    files_after_expiry(test, 0);

    for (size_t i = 0; i < ZD_COUNT(former); i++) {
        zd_manifest *late = prepare(test, former[i], our_token);
        ZD_PUSH(late->replaced, stored);
        assert_fails_as(zd_commit_log_append(former[i], late, &test->err), &test->err,
                        ZD_ERROR_UNKNOWN_OUTCOME);
        zd_commit_log_close(former[i]);
    }
    reopen(test, 0);
    assert_int_equal(zd_commit_log_oldest(test->log), 2);
    assert_string_equal(files_after_expiry(test, 0),
                        "_manifests/0/0000000004.json t/_store/latest/s0-1-0123456789abcdef.avro");
}

/* Commits test->next, and returns it as another process reads it. */
static const zd_manifest *round_trip(rig *test)
{
    assert_succeeds(zd_commit_log_append(test->log, &test->next, &test->err), &test->err);
    reopen(test, 0);
    return zd_commit_log_newest(test->log);
}

static void a_manifest_keeps_its_tables_columns_and_files(void **state)
{
    rig *test = *state;
    zd_field fields[] = {{"id", "The \"key\"", {.kind = ZD_LONG}, 1, false, false},
                         {"price", NULL, {ZD_DECIMAL, 10, 2}, 2, false, false},
                         {"pt", NULL, {.kind = ZD_STRING}, 1000006, true, false}};
    zd_fields columns = {fields, ZD_COUNT(fields), 0};
    const zd_data_file file = {.path = "pt=2024-10-04/s0-1-0123456789abcdef.avro",
                               .rows = 3,
                               .bytes = 400,
                               .checksum = UINT64_MAX - 1,
                               .widest_row = 50,
                               .codec = ZD_CODEC_DEFLATE,
                               .first_key = BYTES("\0a"),
                               .last_key = BYTES("\xff"),
                               .oldest = 6,
                               .newest = 8};
    zd_manifest *next = prepare(test, test->log, UINT64_MAX);
    next->time = 9 * ZD_DAY;
    zd_table_listing *table = zd_manifest_add_table(next, "t");
    *table = (zd_table_listing){table->memory,
                                table->name,
                                .id = 4,
                                .rules = UINT64_MAX - 2,
                                .active_chains = 11,
                                .history_chains = 12,
                                .key_conflicts = 13,
                                .resnapshot_time = ZD_HOUR,
                                .watermark = ZD_DAY,
                                .held_back = true};
    table->outputs[ZD_LATEST] = (zd_output_listing){
        .layout = 21, .since = 1, .columns = columns, .key_id = 22, .keyed_since = 23};
    ZD_PUSH(table->outputs[ZD_LATEST].files, file);
    zd_manifest_add_table(next, "u")->id = 5;

    const zd_manifest *read = round_trip(test);
    assert_int_equal(read->pair, 7);
    assert_int_equal(read->token, UINT64_MAX);
    assert_int_equal(read->time, 9 * ZD_DAY);
    assert_null(read->metadata);
    assert_int_equal(read->tables.count, 2);
    assert_int_equal(zd_manifest_table(read, "u")->watermark, ZD_NO_WATERMARK);

    table = zd_manifest_table(read, "t");
    assert_int_equal(table->id, 4);
    assert_int_equal(table->rules, UINT64_MAX - 2);
    assert_int_equal(table->active_chains, 11);
    assert_int_equal(table->history_chains, 12);
    assert_int_equal(table->key_conflicts, 13);
    assert_int_equal(table->resnapshot_time, ZD_HOUR);
    assert_int_equal(table->watermark, ZD_DAY);
    assert_true(table->held_back);
    assert_int_equal(table->outputs[ZD_ZIPPER].layout, 0);

    const zd_output_listing *listing = &table->outputs[ZD_LATEST];
    assert_int_equal(listing->layout, 21);
    assert_int_equal(listing->since, 1);
    assert_int_equal(listing->key_id, 22);
    assert_int_equal(listing->keyed_since, 23);
    assert_true(zd_fields_equal(listing->columns, columns));
    assert_int_equal(listing->files.count, 1);

    const zd_data_file *found = listing->files.items;
    assert_string_equal(found->path, file.path);
    assert_int_equal(found->rows, file.rows);
    assert_int_equal(found->bytes, file.bytes);
    assert_int_equal(found->checksum, file.checksum);
    assert_int_equal(found->widest_row, file.widest_row);
    assert_int_equal(found->codec, file.codec);
    assert_true(zd_slice_equal(found->first_key, file.first_key));
    assert_true(zd_slice_equal(found->last_key, file.last_key));
    assert_int_equal(found->oldest, file.oldest);
    assert_int_equal(found->newest, file.newest);
}

static zd_ingested *prepare_offsets(rig *test)
{
    zd_ingested *ingested = &prepare(test, test->log, our_token)->ingested;
    zd_cursor cursor = {.topic = "shop.t",
                        .partition = 10,
                        .source = UINT64_MAX,
                        .next = 500,
                        .last = 498,
                        .last_digest = UINT64_MAX - 1};
    zd_ingested_add(ingested, "t", &cursor);
    zd_ingested_add(ingested, "t", &(zd_cursor){.topic = "shop.t", .partition = 2, .next = 9});
    zd_ingested_sort(ingested);
    return ingested;
}

static void check_offsets(const zd_ingested *ingested)
{
    assert_int_equal(ingested->offsets.count, 2);
    assert_int_equal(zd_ingested_find(ingested, "t", "shop.t", 2)->next, 9);
    assert_int_equal(zd_ingested_find(ingested, "t", "shop.t", 10)->next, 500);
    assert_int_equal(zd_ingested_find(ingested, "t", "shop.t", 10)->source, UINT64_MAX);
    assert_null(zd_ingested_find(ingested, "u", "shop.t", 10));
}

static void a_manifest_without_a_log_keeps_its_offsets_and_inputs(void **state)
{
    rig *test = *state;
    zd_inputs *inputs = &prepare_offsets(test)->inputs;
    zd_inputs_add(inputs, (zd_input){.kind = ZD_INPUT_LOAD,
                                     .table = "t",
                                     .file = "rows.csv",
                                     .digest = UINT64_MAX,
                                     .id = 31,
                                     .progress = ZD_INPUT_WHOLE});
    zd_inputs_add(inputs, (zd_input){.kind = ZD_INPUT_BACKFILL,
                                     .topic = "shop.t",
                                     .from = "start",
                                     .to = "end",
                                     .progress = ZD_INPUT_PARTIAL});

    const zd_ingested *read = &round_trip(test)->ingested;
    check_offsets(read);
    assert_false(read->has_log);
    assert_int_equal(read->inputs.count, 2);
    const zd_input *load = &read->inputs.items[0], *backfill = &read->inputs.items[1];
    assert_int_equal(load->kind, ZD_INPUT_LOAD);
    assert_string_equal(load->table, "t");
    assert_string_equal(load->file, "rows.csv");
    assert_int_equal(load->digest, UINT64_MAX);
    assert_int_equal(load->id, 31);
    assert_int_equal(load->progress, ZD_INPUT_WHOLE);
    assert_int_equal(backfill->kind, ZD_INPUT_BACKFILL);
    assert_null(backfill->table);
    assert_string_equal(backfill->topic, "shop.t");
    assert_string_equal(backfill->from, "start");
    assert_string_equal(backfill->to, "end");
    assert_int_equal(backfill->progress, ZD_INPUT_PARTIAL);
}

static void a_manifest_with_a_log_keeps_its_position_fingerprints_and_dead_letters(void **state)
{
    rig *test = *state;
    zd_ingested *ingested = prepare_offsets(test);
    ingested->has_log = true;
    ingested->log_offset = 77;
    ingested->log_digest = UINT64_MAX - 2;
    zd_dead_letter_counts_add(&ingested->dead_letters, (zd_dead_letter_group){"t", "", 1}, 5);

    const zd_ingested *read = &round_trip(test)->ingested;
    check_offsets(read);
    assert_true(read->has_log);
    assert_int_equal(read->log_offset, 77);
    assert_int_equal(read->log_digest, UINT64_MAX - 2);
    assert_int_equal(zd_ingested_find(read, "t", "shop.t", 10)->last, 498);
    assert_int_equal(zd_ingested_find(read, "t", "shop.t", 10)->last_digest, UINT64_MAX - 1);
    assert_int_equal(read->dead_letters.count, 1);
    assert_string_equal(read->dead_letters.items->group.table, "t");
    assert_int_equal(read->dead_letters.items->group.cause, 1);
    assert_int_equal(read->dead_letters.items->letters, 5);
}

static void a_log_at_offset_zero_is_still_a_log(void **state)
{
    rig *test = *state;
    prepare(test, test->log, our_token)->ingested.has_log = true;
    assert_true(round_trip(test)->ingested.has_log);
}

#define WITH_RIG(test) cmocka_unit_test_setup_teardown(test, open_rig, close_rig)

int main(void)
{
    const struct CMUnitTest tests[] = {
        WITH_RIG(a_reopened_log_continues_from_its_newest_commit),
        WITH_RIG(an_empty_log_continues_from_its_base),
        WITH_RIG(a_damaged_newest_manifest_keeps_the_log_from_opening),
        WITH_RIG(the_second_of_two_writers_gets_a_conflict),
        WITH_RIG(a_failed_commit_leaves_its_number_free),
        WITH_RIG(a_commit_whose_reply_was_lost_is_found_to_be_made),
        WITH_RIG(a_delayed_commit_may_land_before_the_retry),
        WITH_RIG(a_delayed_commit_may_land_after_the_retry),
        WITH_RIG(a_delayed_commit_may_land_between_the_check_and_the_retry),
        WITH_RIG(a_commit_stays_in_doubt_while_the_storage_fails),
        WITH_RIG(a_commit_in_doubt_is_lost_if_another_writer_took_its_number),
        WITH_RIG(a_claim_fences_the_earlier_epoch),
        WITH_RIG(a_claim_loses_to_a_commit_that_it_has_not_seen),
        WITH_RIG(a_claim_whose_reply_was_lost_holds),
        WITH_RIG(a_former_owner_is_fenced_after_its_next_number_has_expired),
        WITH_RIG(a_file_expires_when_the_commit_that_replaced_it_is_old_enough),
        WITH_RIG(the_age_of_the_oldest_commit_does_not_make_it_expire),
        WITH_RIG(the_newest_commit_never_expires),
        WITH_RIG(an_expiry_that_failed_is_finished_after_a_restart),
        WITH_RIG(late_puts_of_two_former_owners_expire_no_current_file),
        WITH_RIG(a_manifest_keeps_its_tables_columns_and_files),
        WITH_RIG(a_manifest_without_a_log_keeps_its_offsets_and_inputs),
        WITH_RIG(a_manifest_with_a_log_keeps_its_position_fingerprints_and_dead_letters),
        WITH_RIG(a_log_at_offset_zero_is_still_a_log),
    };
    return cmocka_run_group_tests(tests, NULL, NULL);
}
