/* One table with the columns id and v, changes for it, and the rows of its files as text.
 *
 * Times are days since the epoch, and a chain is in the partition of its first day. A version reads
 * "1:a[10,20)", or "1:a[20,)" while it is open. */
#pragma once

#include "storage_checks.h"

#include "zipperd/base/clock.h"
#include "zipperd/commit_log/commit_log.h"
#include "zipperd/format/avro_file.h"
#include "zipperd/schema/cell.h"

#include <inttypes.h>

#define OUTPUT_DIR "/out"
#define MANIFESTS OUTPUT_DIR "/_manifests/0"
#define STORED OUTPUT_DIR "/t/_store/zipper"
#define VISIBLE OUTPUT_DIR "/t/zipper"

static inline zd_config *table_config(const char *state_dir)
{
    ZD_SCOPED(zd_text_free)
    char *text = zd_format("state_dir = \"%s\"; output_dir = \"" OUTPUT_DIR "\";"
                           "memory_mb = 128; flush = { retain_s = 0; };"
                           "tables = ({ name = \"t\"; key = [\"id\"]; open_end = \"null\";"
                           "  columns = ({ name = \"id\"; type = \"long\"; },"
                           "    { name = \"v\"; type = \"string\"; }); });",
                           state_dir);
    zd_error err;
    zd_config *config = zd_config_parse("test.conf", zd_slice_of(text), &err);
    assert_succeeds(config != NULL, &err);
    return config;
}

static inline zd_slice key_of(zd_arena *arena, int64_t id)
{
    ZD_SCOPED(zd_buf_free) zd_buf cell = {0}, key = {0};
    zd_cell_put_long(&cell, id);
    zd_key_put(&key, zd_buf_slice(&cell), ZD_LONG);
    return (zd_slice){zd_arena_copy(arena, key.data, key.len), key.len};
}

static inline zd_change upsert_of(zd_arena *arena, int64_t id, const char *v, int64_t day)
{
    ZD_SCOPED(zd_buf_free) zd_buf body = {0};
    zd_put_sized(&body, zd_slice_of(""));
    zd_cell_put_long(&body, id);
    zd_cell_put_bytes(&body, zd_slice_of(v));
    zd_put_byte(&body, ZD_CELL_ABSENT); /* the deleted_when field */
    return (zd_change){
        .op = ZD_UPDATE,
        .family = ZD_IN_ORDER,
        .log_time = day * ZD_DAY,
        .origin = {.source = 1, .place = (uint64_t)day},
        .row = zd_hash(zd_buf_slice(&body), 0),
        .source_table = 1,
        .body = {zd_arena_copy(arena, body.data, body.len), body.len},
    };
}

/* Prints the columns that `row` starts with, and the bounds. An `end` of 0 is an open one. */
static inline void print_version(zd_buf *out, zd_slice row, int64_t start, int64_t end)
{
    zd_scan scan = zd_scan_of(row);
    int64_t id = zd_cell_long(zd_cell_take(&scan, ZD_LONG));
    zd_slice v = zd_cell_bytes(zd_cell_take(&scan, ZD_STRING));
    zd_buf_printf(out, "%s%" PRId64 ":%.*s[%" PRId64 ",", out->len > 0 ? " " : "", id, ZD_SHOW(v),
                  start / ZD_DAY);
    if (end != 0)
        zd_buf_printf(out, "%" PRId64, end / ZD_DAY);
    zd_put_byte(out, ')');
}

static inline void print_block(zd_buf *out, const zd_avro_block *block)
{
    zd_scan scan = zd_scan_of(block->rows);
    for (uint64_t i = 0; i < block->row_count; i++) {
        zd_slice row = zd_scan_rest(&scan);
        zd_cell_take(&scan, ZD_LONG);
        zd_cell_take(&scan, ZD_STRING);
        int64_t start = zd_cell_long(zd_cell_take(&scan, ZD_TIMESTAMP));
        zd_slice end = zd_cell_take(&scan, ZD_TIMESTAMP);
        zd_cell_take(&scan, ZD_INT);    /* zipper_version */
        zd_cell_take(&scan, ZD_STRING); /* pt */
        zd_cell_take(&scan, ZD_STRING); /* zipper_status */
        print_version(out, row, start, zd_cell_has_value(end) ? zd_cell_long(end) : 0);
    }
    assert_true(zd_scan_done(&scan) && !scan.broken);
}

static inline void print_file(zd_buf *out, zd_storage *storage, const char *folder,
                              const zd_data_file *file)
{
    ZD_SCOPED(zd_text_free) char *path = zd_format("%s/%s", folder, file->path);
    ZD_SCOPED(zd_buf_free) zd_buf scratch = {0};
    zd_error err;
    zd_avro_reader *reader = zd_avro_open(storage, path, file, &err);
    assert_succeeds(reader != NULL, &err);
    uint64_t rows = 0;
    for (zd_avro_block block;; rows += block.row_count) {
        assert_succeeds(zd_avro_next_block(reader, &block, &err), &err);
        if (block.row_count == 0)
            break;
        assert_true(zd_avro_unpack(&block, file->codec, file->widest_row, &scratch));
        print_block(out, &block);
    }
    assert_int_equal(rows, file->rows);
    zd_avro_close(reader);
}

static inline zd_data_files listed_files(const zd_manifest *manifest)
{
    const zd_table_listing *table = zd_manifest_table(manifest, "t");
    return table != NULL ? table->outputs[ZD_ZIPPER].files : (zd_data_files){0};
}

/* Reads from `folder` the files that the newest stored manifest lists, in order of partition. */
static inline const char *published_rows(zd_buf *out, zd_storage *storage, const char *folder)
{
    ZD_SCOPED(zd_manifest_free) zd_manifest manifest = {0};
    zd_error err;
    assert_succeeds(zd_manifest_read_newest(storage, MANIFESTS, &manifest, &err), &err);
    zd_data_files files = listed_files(&manifest);
    out->len = 0;
    ZD_EACH (file, files)
        print_file(out, storage, folder, file);
    return zd_buf_text(out);
}
