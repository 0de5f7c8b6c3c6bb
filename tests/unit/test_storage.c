/* The storage drivers keep one contract, and each has a few abilities of its own. A remote driver
 * needs a server, so its cases run instead of the others if ZIPPERD_TEST_STORAGE names a URL. */
#include "../support/storage_checks.h"

#include "zipperd/base/clock.h"
#include "zipperd/base/thread.h"
#include "zipperd/storage/documents.h"

#include <inttypes.h>
#include <stdio.h>

typedef struct {
    char root[256];
    bool is_posix;
    zd_storage *storage;
    single_fault plan;
    zd_error err;
    zd_arena paths;
    zd_buf text;
} rig;

static int open_posix(void **state)
{
    rig *test = *state = zd_alloc(1, sizeof *test);
    *test = (rig){.root = "/tmp/zipperd-storage-XXXXXX", .is_posix = true};
    if (mkdtemp(test->root) == NULL)
        return -1;
    test->storage = zd_local_storage();
    return 0;
}

static int open_memory(void **state)
{
    rig *test = *state = zd_alloc(1, sizeof *test);
    *test = (rig){.root = "/memory", .storage = zd_memory_storage_new()};
    return 0;
}

static int open_remote(void **state)
{
    static const char *hdfs_web;
    static zd_config config = {.state_dir = "/tmp"};
    hdfs_web = getenv("ZIPPERD_TEST_HDFS_WEB");
    config.hdfs.web = (zd_texts){&hdfs_web, hdfs_web != NULL};
    rig *test = *state = zd_alloc(1, sizeof *test);
    (void)snprintf(test->root, sizeof test->root, "%s/%" PRIx64, getenv("ZIPPERD_TEST_STORAGE"),
                   zd_random());
    test->storage = zd_storage_open(&config, test->root, &test->err);
    return test->storage != NULL ? 0 : -1;
}

static int close_rig(void **state)
{
    rig *test = *state;
    bool ok = !test->is_posix || zd_folder_remove(test->root, &test->err);
    if (!test->is_posix)
        zd_storage_free(test->storage);
    zd_arena_free(&test->paths);
    zd_buf_free(&test->text);
    free(test);
    return ok ? 0 : -1;
}

/* The absolute path of a name below the root. */
static const char *at(rig *test, const char *name)
{
    ZD_SCOPED(zd_text_free) char *path = zd_format("%s/%s", test->root, name);
    return zd_arena_text(&test->paths, path);
}

static bool put_in(rig *test, zd_storage *storage, const char *name, const char *text,
                   unsigned flags)
{
    return zd_storage_put(storage, at(test, name), zd_slice_of(text), flags, &test->err);
}

static bool put(rig *test, const char *name, const char *text, unsigned flags)
{
    return put_in(test, test->storage, name, text, flags);
}

/* Makes a file that holds its own name. */
static void add(rig *test, const char *name)
{
    put_text(test->storage, at(test, name), name);
}

static zd_upload *start_upload(rig *test, zd_storage *storage, const char *name, const char *text,
                               unsigned flags)
{
    zd_upload *upload = zd_storage_create(storage, at(test, name), flags, &test->err);
    assert_succeeds(upload != NULL, &test->err);
    assert_succeeds(zd_upload_write(upload, zd_slice_of(text), &test->err), &test->err);
    return upload;
}

static const char *range_of(rig *test, const char *name, uint64_t offset, size_t len)
{
    test->text.len = 0;
    assert_succeeds(
        zd_storage_read(test->storage, at(test, name), offset, len, &test->text, &test->err),
        &test->err);
    return zd_buf_text(&test->text);
}

static const char *contents_of(rig *test, const char *name)
{
    return range_of(test, name, 0, SIZE_MAX);
}

static const char *all_files(rig *test)
{
    return list_files(&test->text, test->storage, test->root);
}

static const char *entries_of(rig *test, const char *folder)
{
    ZD_SCOPED(zd_names_free) zd_names names = {0};
    assert_succeeds(zd_storage_entries(test->storage, at(test, folder), &names, &test->err),
                    &test->err);
    return join_names(&test->text, &names);
}

static bool exists(rig *test, const char *name)
{
    return zd_storage_exists(test->storage, at(test, name));
}

/* The contract */

static void an_upload_makes_its_folders_and_joins_its_parts(void **state)
{
    rig *test = *state;
    zd_upload *upload = start_upload(test, test->storage, "a/b/file", "one ", 0);
    assert_true(zd_upload_write(upload, BYTES("two"), &test->err));
    assert_true(zd_upload_end(upload, true, &test->err));
    assert_string_equal(contents_of(test, "a/b/file"), "one two");
    zd_file_info info;
    assert_true(zd_storage_stat(test->storage, at(test, "a/b/file"), &info, &test->err));
    assert_int_equal(info.bytes, 7);
    assert_true(exists(test, "a/b"));
}

static void a_put_in_place_keeps_nothing_of_a_longer_file(void **state)
{
    rig *test = *state;
    assert_true(put(test, "file", "a long text", 0));
    assert_true(put(test, "file", "short", 0));
    assert_string_equal(contents_of(test, "file"), "short");
}

static void a_replacement_shows_only_when_it_is_finished(void **state)
{
    rig *test = *state;
    const unsigned modes[] = {ZD_PUT_REPLACE, ZD_PUT_REPLACE | ZD_PUT_DURABLE};
    for (size_t i = 0; i < ZD_COUNT(modes); i++) {
        assert_true(put(test, "file", "old", modes[i]));
        zd_upload *upload = start_upload(test, test->storage, "file", "new", modes[i]);
        assert_string_equal(contents_of(test, "file"), "old");
        assert_true(zd_upload_end(upload, true, &test->err));
        assert_string_equal(contents_of(test, "file"), "new");
        assert_string_equal(all_files(test), "file");
    }
}

static void of_two_puts_if_absent_the_first_to_finish_wins(void **state)
{
    rig *test = *state;
    zd_upload *slow = start_upload(test, test->storage, "file", "slow", ZD_PUT_IF_ABSENT);
    assert_false(exists(test, "file"));
    assert_true(put(test, "file", "quick", ZD_PUT_IF_ABSENT));
    assert_fails_as(zd_upload_end(slow, true, &test->err), &test->err, ZD_ERROR_CONFLICT);
    assert_string_equal(contents_of(test, "file"), "quick");
    assert_string_equal(all_files(test), "file");
}

static void a_discarded_upload_leaves_no_file_and_keeps_the_error(void **state)
{
    rig *test = *state;
    const unsigned modes[] = {0, ZD_PUT_REPLACE, ZD_PUT_IF_ABSENT};
    for (size_t i = 0; i < ZD_COUNT(modes); i++) {
        zd_upload *upload = start_upload(test, test->storage, "file", "part", modes[i]);
        zd_error cause = {ZD_ERROR_RETRY, "the cause"};
        assert_false(zd_upload_end(upload, false, &cause));
        assert_int_equal(cause.kind, ZD_ERROR_RETRY);
        assert_string_equal(cause.text, "the cause");
        assert_string_equal(all_files(test), "");
    }
    assert_false(zd_upload_end(NULL, false, &test->err));
}

static void a_discarded_replacement_keeps_the_old_file(void **state)
{
    rig *test = *state;
    add(test, "old");
    zd_upload *upload = start_upload(test, test->storage, "old", "new", ZD_PUT_REPLACE);
    assert_false(zd_upload_end(upload, false, &test->err));
    assert_string_equal(contents_of(test, "old"), "old");
}

static void a_read_appends_as_much_of_its_range_as_the_file_has(void **state)
{
    rig *test = *state;
    assert_true(put(test, "file", "0123456789", 0));
    assert_string_equal(range_of(test, "file", 3, 0), "");
    assert_string_equal(range_of(test, "file", 10, 5), "");
    assert_string_equal(range_of(test, "file", 99, 5), "");
    assert_string_equal(range_of(test, "file", 8, 5), "89");
    assert_string_equal(range_of(test, "file", 2, 3), "234");
    assert_true(zd_storage_read(test->storage, at(test, "file"), 0, 2, &test->text, &test->err));
    assert_string_equal(zd_buf_text(&test->text), "23401");
}

static void a_missing_file_is_not_found_but_an_empty_one_is(void **state)
{
    rig *test = *state;
    assert_true(put(test, "empty", "", 0));
    assert_string_equal(contents_of(test, "empty"), "");
    const char *missing = at(test, "emp");
    zd_error *err = &test->err;
    zd_file_info info;
    assert_fails_as(zd_storage_get(test->storage, missing, &test->text, err), err,
                    ZD_ERROR_NOT_FOUND);
    assert_fails_as(zd_storage_stat(test->storage, missing, &info, err), err, ZD_ERROR_NOT_FOUND);
    assert_false(zd_storage_exists(test->storage, missing));
}

static void listings_are_sorted_and_stay_inside_their_folder(void **state)
{
    rig *test = *state;
    add(test, "top/z");
    add(test, "top/b/2");
    add(test, "top/b/1");
    add(test, "top/a");
    add(test, "top2/other");
    assert_string_equal(list_files(&test->text, test->storage, at(test, "top")), "a b/1 b/2 z");
    assert_string_equal(entries_of(test, "top"), "a b z");
    ZD_SCOPED(zd_names_free) zd_names later = {0};
    assert_true(zd_storage_entries_after(test->storage, at(test, "top"), "a", &later, &test->err));
    assert_string_equal(join_names(&test->text, &later), "b z");
    assert_string_equal(entries_of(test, "missing"), "");
    assert_int_equal(count_files(test->storage, at(test, "missing")), 0);
}

static void an_empty_folder_is_an_entry_but_no_file(void **state)
{
    rig *test = *state;
    assert_true(zd_storage_make_folder(test->storage, at(test, "top/empty"), &test->err));
    assert_string_equal(all_files(test), "");
    assert_string_equal(entries_of(test, "top"), "empty");
    assert_string_equal(entries_of(test, "top/empty"), "");
}

static void a_name_may_hold_what_urls_and_xml_escape(void **state)
{
    rig *test = *state;
    const char *name = "pt=a b+c/%41&<订单>'\"~*", *copy = "pt=a b+c/copy";
    add(test, name);
    assert_string_equal(all_files(test), name);
    assert_string_equal(entries_of(test, "pt=a b+c"), strchr(name, '/') + 1);
    assert_succeeds(zd_storage_link(test->storage, at(test, name), at(test, copy), &test->err),
                    &test->err);
    assert_string_equal(contents_of(test, copy), name);
    assert_true(zd_storage_queue_removal(test->storage, at(test, name), NULL, &test->err));
    assert_succeeds(zd_storage_finish_removals(test->storage, &test->err), &test->err);
    assert_string_equal(all_files(test), copy);
}

/* On S3, each of these has two parts. */
static void a_large_upload_is_as_atomic_as_a_small_one(void **state)
{
    rig *test = *state;
    ZD_SCOPED(zd_buf_free) zd_buf large = {0};
    for (int line = 0; large.len < 9 * ZD_MIB; line++)
        zd_buf_printf(&large, "%63d\n", line);
    const char *text = zd_buf_text(&large);
    add(test, "file");
    assert_fails_as(put(test, "file", text, ZD_PUT_IF_ABSENT), &test->err, ZD_ERROR_CONFLICT);
    zd_upload *upload = start_upload(test, test->storage, "file", text, ZD_PUT_REPLACE);
    assert_string_equal(contents_of(test, "file"), "file");
    assert_succeeds(zd_upload_end(upload, true, &test->err), &test->err);
    assert_true(strcmp(contents_of(test, "file"), text) == 0);
}

/* A dot and a hyphen sort before a slash, so the order of names is not the order of paths. */
static void a_folder_sorts_before_the_names_that_it_is_a_prefix_of(void **state)
{
    rig *test = *state;
    add(test, "top/a/file");
    add(test, "top/a.json");
    add(test, "top/a-1/file");
    assert_string_equal(all_files(test), "top/a-1/file top/a.json top/a/file");
    assert_string_equal(entries_of(test, "top"), "a a-1 a.json");
}

static void a_link_can_be_made_twice_and_outlives_its_source(void **state)
{
    rig *test = *state;
    add(test, "source");
    for (int i = 0; i < 2; i++)
        assert_true(
            zd_storage_link(test->storage, at(test, "source"), at(test, "a/b"), &test->err));
    assert_true(zd_storage_remove(test->storage, at(test, "source"), &test->err));
    assert_string_equal(contents_of(test, "a/b"), "source");
    assert_fails_as(zd_storage_link(test->storage, at(test, "source"), at(test, "c"), &test->err),
                    &test->err, ZD_ERROR_NOT_FOUND);
    assert_string_equal(all_files(test), "a/b");
}

static void removing_takes_only_what_is_named_and_can_be_repeated(void **state)
{
    rig *test = *state;
    const char *names[] = {"file", "file2", "shown", "folder/a", "folder/b/c", "folder2/a"};
    for (size_t i = 0; i < ZD_COUNT(names); i++)
        add(test, names[i]);
    for (int i = 0; i < 2; i++) {
        assert_true(zd_storage_remove(test->storage, at(test, "file"), &test->err));
        assert_true(zd_storage_remove(test->storage, at(test, "shown"), &test->err));
        assert_true(zd_storage_remove_all(test->storage, at(test, "folder"), &test->err));
        assert_string_equal(all_files(test), "file2 folder2/a");
    }
    assert_false(exists(test, "folder"));
}

static void removing_below_a_root_takes_the_emptied_folders_but_not_the_root(void **state)
{
    rig *test = *state;
    assert_true(zd_storage_make_folder(test->storage, at(test, "top"), &test->err));
    add(test, "top/a/b/1");
    add(test, "top/a/2");
    assert_true(zd_storage_remove_below(test->storage, at(test, "top"), "a/b/1", &test->err));
    assert_string_equal(entries_of(test, "top/a"), "2");
    assert_true(zd_storage_remove_below(test->storage, at(test, "top"), "a/2", &test->err));
    assert_string_equal(entries_of(test, "top"), "");
    assert_true(exists(test, "top"));
}

static void put_number(zd_documents *documents, const char *name, int number)
{
    ZD_SCOPED(zd_document_free) json_t *document = json_pack("{si}", "n", number);
    zd_error err;
    assert_succeeds(documents->put(documents, name, document, false, &err), &err);
}

/* Returns -1 if there is no such document. */
static int64_t get_number(zd_documents *documents, const char *name)
{
    ZD_SCOPED(zd_document_free) json_t *document = NULL;
    zd_error err;
    assert_succeeds(documents->get(documents, name, &document, &err), &err);
    return document != NULL ? zd_member_long(document, "n") : -1;
}

static void check_documents(zd_documents *documents)
{
    zd_error err;
    assert_int_equal(get_number(documents, "group/a"), -1);
    put_number(documents, "group/a", 1);
    put_number(documents, "group/a", 2);
    put_number(documents, "group/b.c", 3);
    put_number(documents, "group/deleted", 4);
    put_number(documents, "group2/a", 5);
    assert_true(documents->put(documents, "group/deleted", NULL, true, &err));
    assert_int_equal(get_number(documents, "group/a"), 2);
    assert_int_equal(get_number(documents, "group/deleted"), -1);

    ZD_SCOPED(zd_document_free) json_t *listed = json_object();
    ZD_SCOPED(zd_buf_free) zd_buf text = {0};
    assert_true(documents->list(documents, "group", listed, &err));
    assert_true(documents->list(documents, "missing", listed, &err));
    zd_document_print(&text, listed, JSON_COMPACT | JSON_SORT_KEYS);
    assert_string_equal(zd_buf_text(&text), "{\"group/a\":{\"n\":2},\"group/b.c\":{\"n\":3}}");
}

static void documents_are_the_json_files_of_a_folder(void **state)
{
    rig *test = *state;
    add(test, "kept/group/notes.txt");
    zd_documents *documents = zd_documents_in_folder(test->storage, at(test, "kept"));
    check_documents(documents);
    assert_string_equal(entries_of(test, "kept/group"), "a.json b.c.json notes.txt");
    zd_documents_free(documents);
}

static void a_damaged_document_is_an_error_and_not_a_missing_one(void **state)
{
    rig *test = *state;
    assert_true(put(test, "a.json", "{\"n\":", 0));
    zd_documents *documents = zd_documents_in_folder(test->storage, test->root);
    json_t *document;
    assert_false(documents->get(documents, "a", &document, &test->err));
    assert_non_null(strstr(test->err.text, "a.json"));
    zd_documents_free(documents);
}

/* Only in memory */

TEST(documents_in_memory_need_no_storage)
{
    zd_documents *documents = zd_documents_in_memory();
    check_documents(documents);
    zd_documents_free(documents);
}

static void fault_next(rig *test, zd_storage_fault fault, zd_operation operation)
{
    plan_fault(test->storage, &test->plan, fault, (int)operation, 1);
}

static void a_failed_operation_has_no_effect(void **state)
{
    rig *test = *state;
    zd_error *err = &test->err;
    zd_names names = {0};
    add(test, "old");
    fault_next(test, ZD_FAULT_FAIL, ZD_OPERATION_PUT);
    assert_fails_as(put(test, "new", "new", 0), err, ZD_ERROR_IO);
    fault_next(test, ZD_FAULT_FAIL, ZD_OPERATION_REMOVE);
    assert_fails_as(zd_storage_remove(test->storage, at(test, "old"), err), err, ZD_ERROR_IO);
    fault_next(test, ZD_FAULT_FAIL, ZD_OPERATION_READ);
    assert_fails_as(zd_storage_get(test->storage, at(test, "old"), &test->text, err), err,
                    ZD_ERROR_IO);
    fault_next(test, ZD_FAULT_FAIL, ZD_OPERATION_LIST);
    assert_fails_as(zd_storage_list(test->storage, test->root, &names, err), err, ZD_ERROR_IO);
    assert_int_equal(names.count + test->text.len, 0);
    zd_memory_storage_deliver(test->storage);
    assert_string_equal(all_files(test), "old");
}

static void an_operation_whose_reply_is_lost_takes_effect(void **state)
{
    rig *test = *state;
    zd_error *err = &test->err;
    fault_next(test, ZD_FAULT_LOSE_REPLY, ZD_OPERATION_PUT);
    assert_fails_as(put(test, "file", "first", ZD_PUT_IF_ABSENT), err, ZD_ERROR_UNKNOWN_OUTCOME);
    fault_next(test, ZD_FAULT_LOSE_REPLY, ZD_OPERATION_PUT);
    assert_fails_as(put(test, "file", "second", ZD_PUT_IF_ABSENT), err, ZD_ERROR_UNKNOWN_OUTCOME);
    assert_string_equal(contents_of(test, "file"), "first");
    fault_next(test, ZD_FAULT_LOSE_REPLY, ZD_OPERATION_REMOVE);
    assert_fails_as(zd_storage_remove(test->storage, at(test, "file"), err), err,
                    ZD_ERROR_UNKNOWN_OUTCOME);
    assert_false(exists(test, "file"));
}

static void put_delayed(rig *test, const char *name, const char *text, unsigned flags)
{
    fault_next(test, ZD_FAULT_DELAY, ZD_OPERATION_PUT);
    assert_fails_as(put(test, name, text, flags), &test->err, ZD_ERROR_UNKNOWN_OUTCOME);
}

static void delayed_puts_take_effect_once_and_in_order(void **state)
{
    rig *test = *state;
    put_delayed(test, "file", "first", ZD_PUT_REPLACE);
    put_delayed(test, "file", "second", ZD_PUT_REPLACE);
    assert_false(exists(test, "file"));
    zd_memory_storage_deliver(test->storage);
    assert_string_equal(contents_of(test, "file"), "second");
    add(test, "file");
    zd_memory_storage_deliver(test->storage);
    assert_string_equal(contents_of(test, "file"), "file");
}

static void a_delayed_put_if_absent_loses_to_one_that_overtook_it(void **state)
{
    rig *test = *state;
    put_delayed(test, "file", "slow", ZD_PUT_IF_ABSENT);
    assert_true(put(test, "file", "quick", ZD_PUT_IF_ABSENT));
    zd_memory_storage_deliver(test->storage);
    assert_string_equal(contents_of(test, "file"), "quick");
}

static void a_delayed_removal_never_takes_effect(void **state)
{
    rig *test = *state;
    add(test, "file");
    fault_next(test, ZD_FAULT_DELAY, ZD_OPERATION_REMOVE);
    assert_fails_as(zd_storage_remove(test->storage, at(test, "file"), &test->err), &test->err,
                    ZD_ERROR_UNKNOWN_OUTCOME);
    zd_memory_storage_deliver(test->storage);
    assert_true(exists(test, "file"));
}

/* Only on a file system */

static void the_sweep_removes_only_old_temporary_files_of_its_folder(void **state)
{
    rig *test = *state;
    const char *folder = at(test, "top");
    add(test, "top/file");
    add(test, "top/notes.tmp");
    add(test, "top/sub/.file.0123456789abcdef.tmp");
    /* An unfinished upload has on disk what a crashed writer leaves. */
    zd_upload *upload = start_upload(test, test->storage, "top/file", "part", ZD_PUT_REPLACE);
    assert_true(zd_storage_sweep(test->storage, folder, zd_now() - ZD_HOUR, &test->err));
    assert_int_equal(count_files(test->storage, folder), 4);
    assert_true(zd_storage_sweep(test->storage, folder, zd_now() + ZD_HOUR, &test->err));
    assert_string_equal(list_files(&test->text, test->storage, folder),
                        "file notes.tmp sub/.file.0123456789abcdef.tmp");
    assert_false(zd_upload_end(upload, true, &test->err));
    assert_string_equal(contents_of(test, "top/file"), "top/file");
}

#define ON_POSIX(test)                                      \
    {                                                       \
#test " (POSIX)", test, open_posix, close_rig, NULL \
    }
#define IN_MEMORY(test)                                          \
    {                                                            \
#test " (in memory)", test, open_memory, close_rig, NULL \
    }
#define ON_BOTH(test) ON_POSIX(test), IN_MEMORY(test)

#define ON_REMOTE(test)                                       \
    {                                                         \
#test " (remote)", test, open_remote, close_rig, NULL \
    }

/* A remote storage need not have empty folders. */
#define CASES_FOR_EVERY_DRIVER(ON)                                  \
    ON(an_upload_makes_its_folders_and_joins_its_parts),            \
        ON(a_put_in_place_keeps_nothing_of_a_longer_file),          \
        ON(a_replacement_shows_only_when_it_is_finished),           \
        ON(of_two_puts_if_absent_the_first_to_finish_wins),         \
        ON(a_discarded_upload_leaves_no_file_and_keeps_the_error),  \
        ON(a_discarded_replacement_keeps_the_old_file),             \
        ON(a_read_appends_as_much_of_its_range_as_the_file_has),    \
        ON(a_missing_file_is_not_found_but_an_empty_one_is),        \
        ON(listings_are_sorted_and_stay_inside_their_folder),       \
        ON(a_folder_sorts_before_the_names_that_it_is_a_prefix_of), \
        ON(a_link_can_be_made_twice_and_outlives_its_source),       \
        ON(removing_takes_only_what_is_named_and_can_be_repeated),  \
        ON(documents_are_the_json_files_of_a_folder),               \
        ON(a_damaged_document_is_an_error_and_not_a_missing_one),   \
        ON(a_name_may_hold_what_urls_and_xml_escape),               \
        ON(a_large_upload_is_as_atomic_as_a_small_one)

int main(void)
{
    const struct CMUnitTest remote_tests[] = {CASES_FOR_EVERY_DRIVER(ON_REMOTE)};
    if (getenv("ZIPPERD_TEST_STORAGE") != NULL)
        return cmocka_run_group_tests(remote_tests, NULL, NULL);
    const struct CMUnitTest tests[] = {
        CASES_FOR_EVERY_DRIVER(ON_BOTH),
        ON_BOTH(an_empty_folder_is_an_entry_but_no_file),
        ON_BOTH(removing_below_a_root_takes_the_emptied_folders_but_not_the_root),
        cmocka_unit_test(documents_in_memory_need_no_storage),
        IN_MEMORY(a_failed_operation_has_no_effect),
        IN_MEMORY(an_operation_whose_reply_is_lost_takes_effect),
        IN_MEMORY(delayed_puts_take_effect_once_and_in_order),
        IN_MEMORY(a_delayed_put_if_absent_loses_to_one_that_overtook_it),
        IN_MEMORY(a_delayed_removal_never_takes_effect),
        ON_POSIX(the_sweep_removes_only_old_temporary_files_of_its_folder),
    };
    return cmocka_run_group_tests(tests, NULL, NULL);
}
