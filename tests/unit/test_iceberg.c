/* Many commits of made-up files. tests/integration/test_iceberg.py has real ones,
 * and real readers. */
#include "../support/checks.h"
#include "../support/dice.h"

#include "zipperd/base/clock.h"
#include "zipperd/iceberg/iceberg.h"

#include <inttypes.h>
#include <stdlib.h>
#include <sys/stat.h>
#include <unistd.h>

typedef struct {
    char output_dir[32];
    char *folder;
    zd_config config;
    zd_table_listing *table;
    zd_manifest commit;
    zd_iceberg *iceberg;
} rig;

static zd_field columns[] = {{.name = "id", .type.kind = ZD_LONG, .id = 1},
                             {.name = "pt", .type.kind = ZD_STRING, .id = 2, .partition = true}};

static int set_up(void **state)
{
    rig *r = *state = zd_alloc(1, sizeof *r);
    *r = (rig){.output_dir = "/tmp/zipperd-XXXXXX",
               .config = {.output_dir = r->output_dir, .flush.iceberg = true},
               .commit.pair = 1};
    r->table = zd_manifest_add_table(&r->commit, "t");
    assert_non_null(mkdtemp(r->output_dir));
    r->folder = zd_format("%s/t/_iceberg/latest/metadata", r->output_dir);
    r->table->outputs[ZD_LATEST] =
        (zd_output_listing){.since = 1, .key_id = 1, .columns = {columns, ZD_COUNT(columns), 0}};
    r->iceberg = zd_iceberg_new(&r->config, zd_local_storage(), false);
    return 0;
}

static void commit(rig *r, uint64_t retained)
{
    zd_listing_edit(r->table);
    r->commit.token = ++r->commit.number << 2;
    r->commit.time = zd_now();
    uint64_t oldest = r->commit.number - ZD_MIN(retained, r->commit.number - 1);
    ZD_SCOPED(zd_names_free) zd_names unsynced = {0};
    zd_error err;
    if (!zd_iceberg_prepare(r->iceberg, &r->commit, oldest, &unsynced, &err) ||
        !zd_iceberg_publish(r->iceberg, &err))
        fail_msg("%s", err.text);
}

static int tear_down(void **state)
{
    rig *r = *state;
    r->config.flush.iceberg = false;
    commit(r, 0);
    assert_int_equal(rmdir(r->output_dir), 0);
    zd_iceberg_free(r->iceberg);

    zd_manifest_free(&r->commit);
    free(r->folder);
    free(r);
    return 0;
}

/* Replaces the day's one file, or adds the next day's. */
static void write_day(rig *r, size_t day)
{
    zd_data_files *files = &r->table->outputs[ZD_LATEST].files;
    if (day == files->count)
        ZD_PUSH(*files, (zd_data_file){.rows = 1, .bytes = 1});
    ZD_SCOPED(zd_text_free)
    char *path =
        zd_format("pt=%s/s0-%" PRIu64 ".avro", zd_day_text((int32_t)day).text, r->commit.number);
    files->items[day].path = zd_arena_text(&r->commit.arena, path);
}

static zd_buf contents_of(const char *path)
{
    zd_buf contents = {0};
    zd_error err;
    if (!zd_file_read(path, &contents, &err))
        fail_msg("%s", err.text);
    return contents;
}

static char *version_path(const rig *r, uint64_t version)
{
    return zd_format("%s/v%" PRIu64 ".metadata.json", r->folder, version);
}

/* Each commit here makes one version. */
static json_t *newest_snapshots(const rig *r)
{
    ZD_SCOPED(zd_text_free) char *path = version_path(r, r->commit.number);
    ZD_SCOPED(zd_document_free) json_t *metadata = json_load_file(path, 0, NULL);
    assert_non_null(metadata);
    return json_incref(json_object_get(metadata, "snapshots"));
}

/* They must all be there. */
static size_t count_manifests(const json_t *snapshot)
{
    static const char scheme[] = "file://";
    ZD_SCOPED(zd_buf_free)
    zd_buf list = contents_of(zd_member_text(snapshot, "manifest-list") + strlen(scheme));
    size_t count = 0;
    const char *end = list.data + list.len;
    for (const char *at = list.data; (at = memmem(at, (size_t)(end - at), scheme, strlen(scheme)));
         count++) {
        at += strlen(scheme);
        ZD_SCOPED(zd_text_free) char *path = zd_format("%.*s.avro", (int)strcspn(at, "."), at);
        assert_true(zd_file_exists(path));
    }
    return count;
}

static void assert_bounded(const rig *r, uint64_t retained)
{
    ZD_SCOPED(zd_names_free) zd_names faulty = {0}, names = {0};
    zd_error err;
    assert_true(zd_iceberg_verify(r->iceberg, &r->commit, r->table, ZD_LATEST, &faulty, &err));
    assert_int_equal(faulty.count, 0);

    ZD_SCOPED(zd_document_free) json_t *snapshots = newest_snapshots(r);
    assert_int_equal(json_array_size(snapshots), retained + 1);
    size_t index, manifests_max = r->table->outputs[ZD_LATEST].files.count / 128 + 9;
    const json_t *snapshot;
    json_array_foreach (snapshots, index, snapshot)
        assert_in_range(count_manifests(snapshot), 1, manifests_max);

    /* A version, a list and up to two manifests for each snapshot, and the hint. */
    assert_true(zd_folder_list(r->folder, &names, &err));
    assert_in_range(names.count, 1, 4 * (retained + 1) + manifests_max + 1);
}

static void metadata_is_bounded_after_ten_thousand_commits(void **state)
{
    enum { retained = 15 };
    rig *r = *state;
    dice luck = dice_for(0);
    size_t days = 0;
    while (r->commit.number < 10000) {
        /* Long runs of appends, which make small manifests, and now and then a late change. */
        bool appends = r->commit.number % 500 < 100;
        size_t back = one_in(&luck, 20) ? days : 3;
        write_day(r, appends ? days++ : days - 1 - (size_t)roll(&luck, back));
        commit(r, retained);
        if (r->commit.number % 200 == 100)
            assert_bounded(r, retained);
        if (r->commit.number % 777 == 0)
            zd_iceberg_forget(r->iceberg);
    }
    assert_bounded(r, retained);
}

static json_t *version_of(const rig *r, uint64_t version)
{
    ZD_SCOPED(zd_text_free) char *path = version_path(r, version);
    json_t *metadata = json_load_file(path, 0, NULL);
    assert_non_null(metadata);
    return metadata;
}

static void superseded_versions_are_trimmed_and_the_newest_lists_a_thousand_snapshots(void **state)
{
    rig *r = *state;
    while (r->commit.number < 1010) {
        write_day(r, 0);
        commit(r, UINT64_MAX);
        if (r->commit.number % 100 == 0)
            zd_iceberg_forget(r->iceberg);
    }
    for (uint64_t version = 1; version <= 1010; version++) {
        ZD_SCOPED(zd_document_free) json_t *metadata = version_of(r, version);
        const json_t *snapshots = json_object_get(metadata, "snapshots");
        size_t count = json_array_size(snapshots);
        assert_int_equal(count, version <= 60 ? version : version <= 1006 ? 1 : 1000);
        const json_t *current = json_array_get(snapshots, count - 1);
        assert_int_equal(zd_member_long(current, "sequence-number"), version);
        assert_int_equal(zd_member_long(metadata, "current-snapshot-id"),
                         zd_member_long(current, "snapshot-id"));
        assert_int_equal(count_manifests(current), 1);
    }
    ZD_SCOPED(zd_names_free) zd_names faulty = {0};
    zd_error err;
    assert_true(zd_iceberg_verify(r->iceberg, &r->commit, r->table, ZD_LATEST, &faulty, &err));
    assert_int_equal(faulty.count, 0);
}

static uint64_t pinned_version(void *version, const char *table, zd_output output)
{
    assert_string_equal(table, "t");
    assert_int_equal(output, ZD_LATEST);
    return *(const uint64_t *)version;
}

static void a_pinned_version_keeps_its_files_until_the_pin_moves(void **state)
{
    rig *r = *state;
    uint64_t pinned = 3;
    zd_iceberg_keep_pinned(r->iceberg, pinned_version, &pinned);
    for (size_t day = 0; day < 30; day++) {
        write_day(r, day);
        commit(r, 0);
        if (day == 20)
            zd_iceberg_forget(r->iceberg);
    }
    ZD_SCOPED(zd_document_free) json_t *metadata = version_of(r, pinned);
    assert_int_equal(count_manifests(json_array_get(json_object_get(metadata, "snapshots"), 0)), 3);
    ZD_SCOPED(zd_text_free) char *earlier = version_path(r, pinned - 1);
    assert_false(zd_file_exists(earlier));

    pinned = ZD_NO_PIN;
    zd_error err;
    assert_true(zd_iceberg_publish(r->iceberg, &err));
    assert_bounded(r, 0);
    zd_iceberg_keep_pinned(r->iceberg, NULL, NULL);
}

int main(void)
{
    const struct CMUnitTest tests[] = {
        cmocka_unit_test_setup_teardown(metadata_is_bounded_after_ten_thousand_commits, set_up,
                                        tear_down),
        cmocka_unit_test_setup_teardown(a_pinned_version_keeps_its_files_until_the_pin_moves,
                                        set_up, tear_down),
        cmocka_unit_test_setup_teardown(
            superseded_versions_are_trimmed_and_the_newest_lists_a_thousand_snapshots, set_up,
            tear_down),
    };
    return cmocka_run_group_tests(tests, NULL, NULL);
}
