/* Writes a Parquet file:
 *
 *     "PAR1"  row group ...  footer  length of the footer  "PAR1"
 *
 * A row group is a chunk for each column, so all of it is in memory until it ends. */
#include "zipperd/format/parquet_file.h"

#include "data_io.h"
#include "parquet_runs.h"

#include <stdlib.h>

/* A merge reads many files at once, and holds a row group of each. */
static const size_t group_memory_max = 8 * ZD_MIB;
/* With less than this, the footer's entries would outgrow the chunks that they describe. */
static const size_t chunk_memory_min = 2 * ZD_KIB;
/* Engines skip whole row groups, and read each on one thread. */
static const size_t group_rows_max = 128 * ZD_KIB;
static const size_t check_bytes_max = 32 * ZD_KIB;
/* For estimates: about what the footer has for one field of one row group. */
static const size_t description_bytes = 128;

struct zd_parquet_writer {
    zd_data_output output;
    char *path;
    zd_fields fields;
    size_t memory_bytes, check_bytes;
    zd_parquet_packer packer;

    /* The row group that is being filled. */
    ZD_LIST(zd_parquet_chunk_writer) chunks;
    zd_parquet_runs runs;                /* counts the rows of the whole file */
    size_t packed_bytes, unpacked_bytes; /* of the chunks, at the last check */
    size_t unchecked_bytes;              /* of the rows since then */

    /* The finished row groups. */
    uint64_t rows;
    size_t group_count;
    zd_buf groups;                     /* as the items of FileMetaData.row_groups */
    zd_parquet_statistics *statistics; /* for each field */
};

zd_parquet_writer *zd_parquet_create(zd_storage *storage, const char *path, zd_fields fields,
                                     zd_codec codec, size_t memory_bytes, zd_error *err)
{
    zd_parquet_writer *writer = zd_alloc(1, sizeof *writer);
    /* Between two checks, a buffer may double. */
    memory_bytes = ZD_MIN(memory_bytes / 2, group_memory_max);
    memory_bytes = ZD_MAX(memory_bytes, fields.count * chunk_memory_min);
    *writer = (zd_parquet_writer){
        .path = zd_format("%s", path),
        .fields = fields,
        .memory_bytes = memory_bytes,
        .check_bytes = ZD_MIN(memory_bytes / 32, check_bytes_max),
        .packer = {.codec = codec},
        .chunks = {.items = zd_alloc(fields.count, sizeof(zd_parquet_chunk_writer)),
                   .count = fields.count},
        .statistics = zd_alloc(fields.count, sizeof(zd_parquet_statistics)),
    };
    writer->runs = (zd_parquet_runs){.chunks = writer->chunks.items,
                                     .runs = zd_alloc(fields.count, sizeof(zd_parquet_run)),
                                     .count = fields.count};
    for (size_t i = 0; i < fields.count; i++) {
        writer->chunks.items[i] = zd_parquet_chunk_start(&fields.items[i]);
        writer->statistics[i] = zd_parquet_statistics_for(&fields.items[i]);
    }
    if (!zd_data_output_open(&writer->output, storage, path, err)) {
        zd_parquet_abandon(writer);
        return NULL;
    }
    zd_put(&writer->output.unwritten, zd_slice_of(ZD_PARQUET_MAGIC));
    return writer;
}

/* Writes the chunk of a field, and starts the next one. */
static bool write_chunk(zd_parquet_writer *writer, size_t field, uint64_t *uncompressed_bytes,
                        zd_error *err)
{
    zd_parquet_chunk_writer *chunk = &writer->chunks.items[field];
    if (!zd_parquet_chunk_finish(chunk, &writer->packer, err))
        return false;
    zd_parquet_chunk_describe(chunk, writer->packer.codec, zd_data_output_size(&writer->output),
                              &writer->groups);
    zd_parquet_statistics_merge(&writer->statistics[field], &chunk->statistics);
    *uncompressed_bytes += chunk->uncompressed_bytes;
    zd_put(&writer->output.unwritten, zd_buf_slice(&chunk->dictionary_page));
    zd_put(&writer->output.unwritten, zd_buf_slice(&chunk->data_pages));
    zd_parquet_chunk_free(chunk);
    *chunk = zd_parquet_chunk_start(&writer->fields.items[field]);
    return zd_data_output_drain(&writer->output, err);
}

static uint64_t group_rows(const zd_parquet_writer *writer)
{
    return writer->runs.rows - writer->rows;
}

static bool end_row_group(zd_parquet_writer *writer, zd_error *err)
{
    if (group_rows(writer) == 0)
        return true;
    uint64_t start = zd_data_output_size(&writer->output), uncompressed_bytes = 0;
    zd_compact_writer group = {.out = &writer->groups};
    zd_compact_put_list(&group, 1 /* columns */, ZD_COMPACT_STRUCT, writer->fields.count);
    for (size_t i = 0; i < writer->fields.count; i++)
        if (!write_chunk(writer, i, &uncompressed_bytes, err))
            return false;
    zd_compact_put_i64(&group, 2 /* total_byte_size */, uncompressed_bytes);
    zd_compact_put_i64(&group, 3 /* num_rows */, group_rows(writer));
    zd_compact_put_i64(&group, 5 /* file_offset */, start);
    zd_compact_put_i64(&group, 6 /* total_compressed_size */,
                       zd_data_output_size(&writer->output) - start);
    zd_compact_end(&group);

    writer->group_count++;
    writer->rows = writer->runs.rows;
    writer->packed_bytes = writer->unpacked_bytes = 0;
    return true;
}

/* Ends whatever is full. This is done only now and then, to keep the work for each cell small. */
static bool check_limits(zd_parquet_writer *writer, zd_error *err)
{
    zd_parquet_runs_end(&writer->runs);
    size_t memory = 0;
    writer->packed_bytes = writer->unpacked_bytes = writer->unchecked_bytes = 0;
    ZD_EACH (chunk, writer->chunks) {
        if (!zd_parquet_chunk_check(chunk, &writer->packer, err))
            return false;
        memory += zd_parquet_chunk_memory(chunk);
        writer->packed_bytes += chunk->dictionary_page.len + chunk->data_pages.len;
        writer->unpacked_bytes += zd_parquet_chunk_unpacked_bytes(chunk);
    }
    bool is_full = memory >= writer->memory_bytes || group_rows(writer) >= group_rows_max;
    return !is_full || end_row_group(writer, err);
}

bool zd_parquet_append(zd_parquet_writer *writer, zd_slice rows, zd_error *err)
{
    for (zd_scan scan = zd_scan_of(rows); !zd_scan_done(&scan);) {
        const char *start = scan.at;
        zd_parquet_runs_take(&writer->runs, &scan, writer->check_bytes - writer->unchecked_bytes);
        if (scan.broken)
            return zd_fail(err, "cannot write %s: a row does not match its fields", writer->path);
        writer->unchecked_bytes += (size_t)(scan.at - start);
        if (writer->unchecked_bytes >= writer->check_bytes && !check_limits(writer, err))
            return false;
    }
    return true;
}

uint64_t zd_parquet_size(const zd_parquet_writer *writer)
{
    /* The rest is expected to compress as well as the pages so far. */
    const zd_parquet_packer *packer = &writer->packer;
    double ratio =
        packer->body_bytes ? (double)packer->packed_bytes / (double)packer->body_bytes : 1;
    return zd_data_output_size(&writer->output) + writer->packed_bytes +
           (uint64_t)(ratio * (double)(writer->unpacked_bytes + writer->unchecked_bytes)) +
           writer->groups.len + writer->fields.count * description_bytes;
}

bool zd_parquet_bounds(const zd_parquet_writer *writer, size_t field, zd_buf *lower, zd_buf *upper)
{
    ZD_SCOPED(zd_parquet_statistics_free)
    zd_parquet_statistics all = zd_parquet_statistics_for(&writer->fields.items[field]);
    zd_parquet_statistics_merge(&all, &writer->statistics[field]);
    zd_parquet_statistics_merge(&all, &writer->chunks.items[field].statistics);
    zd_slice last_cell = zd_parquet_runs_last_cell(&writer->runs, field);
    char scratch[ZD_PARQUET_WIDTH_MAX];
    if (zd_cell_has_value(last_cell))
        zd_parquet_statistics_add(&all, zd_parquet_value_of(&all.type, last_cell, scratch), 1);

    ZD_SCOPED(zd_buf_free) zd_buf lower_value = {0};
    ZD_SCOPED(zd_buf_free) zd_buf upper_value = {0};
    lower->len = upper->len = 0;
    if (!zd_parquet_statistics_bounds(&all, &lower_value, &upper_value))
        return false;
    zd_parquet_put_cell(lower, &all.type, zd_buf_slice(&lower_value));
    zd_parquet_put_cell(upper, &all.type, zd_buf_slice(&upper_value));
    return true;
}

static void put_footer(const zd_parquet_writer *writer, zd_buf *out)
{
    size_t start = out->len;
    zd_compact_writer footer = {.out = out};
    zd_compact_put_i32(&footer, 1 /* version */, 1);
    zd_compact_put_list(&footer, 2 /* schema */, ZD_COMPACT_STRUCT, 1 + writer->fields.count);
    zd_parquet_put_schema(out, writer->fields);
    zd_compact_put_i64(&footer, 3 /* num_rows */, writer->rows);
    zd_compact_put_list(&footer, 4 /* row_groups */, ZD_COMPACT_STRUCT, writer->group_count);
    zd_put(out, zd_buf_slice(&writer->groups));
    /* Java's readers ignore the statistics of strings unless they can parse this. */
    zd_compact_put_binary(&footer, 6 /* created_by */,
                          zd_slice_of("zipperd version " ZIPPERD_VERSION));
    zd_compact_put_list(&footer, 7 /* column_orders */, ZD_COMPACT_STRUCT, writer->fields.count);
    for (size_t i = 0; i < writer->fields.count; i++) {
        zd_compact_writer order = {.out = out};
        zd_compact_put_empty_struct(&order, 1 /* TYPE_ORDER */);
        zd_compact_end(&order);
    }
    zd_compact_end(&footer);

    char length[sizeof(uint32_t)];
    zd_parquet_write_length(length, out->len - start);
    zd_put(out, (zd_slice){length, sizeof length});
    zd_put(out, zd_slice_of(ZD_PARQUET_MAGIC));
}

bool zd_parquet_finish(zd_parquet_writer *writer, zd_data_file *file, zd_error *err)
{
    zd_parquet_runs_end(&writer->runs);
    bool ok = end_row_group(writer, err);
    if (ok) {
        put_footer(writer, &writer->output.unwritten);
        ok = zd_data_output_finish(&writer->output, file, err);
    }
    file->rows = writer->rows;
    zd_parquet_abandon(writer);
    return ok;
}

void zd_parquet_abandon(zd_parquet_writer *writer)
{
    if (writer == NULL)
        return;
    zd_data_output_close(&writer->output);
    for (size_t i = 0; i < writer->fields.count; i++) {
        zd_parquet_chunk_free(&writer->chunks.items[i]);
        zd_parquet_statistics_free(&writer->statistics[i]);
    }
    free(writer->chunks.items);
    free(writer->runs.runs);
    zd_buf_free(&writer->runs.last_row);
    free(writer->statistics);
    zd_buf_free(&writer->packer.body);
    zd_buf_free(&writer->packer.packed);
    zd_buf_free(&writer->groups);
    free(writer->path);
    free(writer);
}
