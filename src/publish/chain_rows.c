/* Encodes the rows of a fold, and computes the digest of each placement. */
#include "chain_rows.h"

#include "zipperd/base/clock.h"
#include "zipperd/schema/cell.h"

#include <stdlib.h>

/* The partitions of these two placements are known only when the fold ends. The placements of the
 * `changes` output come after them. */
enum { zipper_placement, latest_placement, fixed_placements };

/* A record starts with the index of its placement and the number of its version. */
enum { header_bytes = 2 * sizeof(uint32_t) };

zd_chain_rows zd_chain_rows_new(const zd_config *config, const zd_table *table)
{
    return (zd_chain_rows){table,
                           .spool = zd_spool_new(config->state_dir, config->memory_bytes / 256)};
}

void zd_chain_rows_free(zd_chain_rows *rows)
{
    free(rows->placements.items);
    rows->placements = (zd_placements){0};
    zd_spool_free(&rows->spool);
    zd_stream_free(&rows->stream);
    zd_buf_free(&rows->record);
    zd_buf_free(&rows->original_row);
}

static zd_buf *start_row(zd_chain_rows *rows, uint32_t placement, int32_t version)
{
    rows->record.len = 0;
    zd_put_u32(&rows->record, placement);
    zd_put_u32(&rows->record, (uint32_t)version);
    return &rows->record;
}

/* Appending a column must not change the digest of a row that has null in it, or the row would be
 * written again. So the row is hashed as it would be without the appended columns. Their cells are
 * hashed after that, up to the last one that has a value. */
static uint64_t digest_with_appended(zd_chain_rows *rows, zd_slice row, size_t appended,
                                     uint64_t seed)
{
    const zd_column *column = rows->table->columns.items,
                    *end = column + rows->table->columns.count;
    zd_scan scan = zd_scan_of(row);
    for (; column < end - appended; column++)
        zd_cell_take(&scan, column->type.kind);
    zd_buf_set(&rows->original_row, (zd_slice){row.data, (size_t)(scan.at - row.data)});
    zd_slice values = {scan.at, 0};
    for (; column < end; column++)
        if (zd_cell_has_value(zd_cell_take(&scan, column->type.kind)))
            values.len = (size_t)(scan.at - values.data);
    zd_put(&rows->original_row, zd_scan_rest(&scan));
    uint64_t digest = zd_hash(zd_buf_slice(&rows->original_row), seed);
    /* A next row's seed is odd. This one is even, so that the cells can't pass for a row. */
    return values.len > 0 ? zd_hash(values, digest << 1) : digest;
}

static bool finish_row(zd_chain_rows *rows, zd_output output, uint32_t placement, zd_error *err)
{
    zd_slice record = zd_buf_slice(&rows->record);
    uint64_t *digest = &rows->placements.items[placement].digest;
    zd_slice row = zd_slice_from(record, header_bytes);
    size_t appended = rows->appended_columns[output];
    *digest = (appended > 0 ? digest_with_appended(rows, row, appended, *digest)
                            : zd_hash(row, *digest)) |
              1;
    return zd_stream_append(&rows->stream, &rows->spool, record, err);
}

static bool take_version(void *context, const zd_version *version, zd_error *err)
{
    zd_chain_rows *rows = context;
    zd_placement *placement = &rows->placements.items[zipper_placement];
    placement->last_version = version->number;
    placement->earlier_digest = placement->digest;
    if (version->number == rows->previous_last_version)
        rows->digest_before_previous_last = placement->digest;
    zd_output_put_version(start_row(rows, zipper_placement, version->number), rows->table, version);
    return finish_row(rows, ZD_ZIPPER, zipper_placement, err);
}

static bool take_event(void *context, const zd_event *event, zd_error *err)
{
    zd_chain_rows *rows = context;
    const zd_table *table = rows->table;
    zd_partition partition = zd_partition_of(
        table, ZD_CHANGES, zd_day_of(zd_zone_wall(table->zone, event->log_time)), false);
    uint32_t placement = (uint32_t)rows->placements.count - 1;
    while (placement >= fixed_placements &&
           rows->placements.items[placement].partition != partition)
        placement--;
    if (placement < fixed_placements) {
        placement = (uint32_t)rows->placements.count;
        ZD_PUSH(rows->placements, (zd_placement){.partition = partition});
    }
    zd_output_put_event(start_row(rows, placement, 0), event);
    return finish_row(rows, ZD_CHANGES, placement, err);
}

zd_fold_sink zd_chain_rows_start(zd_chain_rows *rows, uint64_t earlier_digest)
{
    const zd_table *table = rows->table;
    rows->stream.parts.count = rows->stream.tail.len = 0;
    zd_spool_free(&rows->spool);
    rows->digest_before_previous_last = 0;
    for (rows->placements.count = 0; rows->placements.count < fixed_placements;)
        ZD_PUSH(rows->placements, (zd_placement){0});
    rows->placements.items[zipper_placement].digest = earlier_digest;
    return (zd_fold_sink){rows, table->outputs[ZD_ZIPPER] ? take_version : NULL,
                          table->outputs[ZD_CHANGES] ? take_event : NULL};
}

const zd_placement *zd_chain_rows_zipper(const zd_chain_rows *rows)
{
    return &rows->placements.items[zipper_placement];
}

bool zd_chain_rows_finish(zd_chain_rows *rows, const zd_chain *chain, zd_error *err)
{
    const zd_table *table = rows->table;
    rows->placements.items[zipper_placement].partition =
        zd_partition_of(table, ZD_ZIPPER, chain->day, chain->closed);
    rows->placements.items[latest_placement].partition =
        zd_partition_of(table, ZD_LATEST, chain->day, false);
    if (!table->outputs[ZD_LATEST] || !chain->live)
        return true;
    zd_put(start_row(rows, latest_placement, 0), chain->latest);
    return finish_row(rows, ZD_LATEST, latest_placement, err);
}

bool zd_chain_rows_fold(zd_chain_rows *rows, zd_fold *fold, const zd_history *history,
                        zd_chain *chain, zd_error *err)
{
    zd_fold_sink sink = zd_chain_rows_start(rows, 0);
    return zd_fold_key(fold, history, &sink, chain, err) && zd_chain_rows_finish(rows, chain, err);
}

bool zd_chain_rows_visit(const zd_chain_rows *rows, zd_take_chain_row *take, void *context,
                         zd_error *err)
{
    ZD_SCOPED(zd_stream_reader_free)
    zd_stream_reader reader = {.spool = &rows->spool, .stream = &rows->stream};
    for (zd_slice record; zd_stream_next(&reader, &record, err);) {
        if (record.data == NULL)
            return true;
        zd_scan scan = zd_scan_of(record);
        const zd_placement *placement = &rows->placements.items[zd_take_u32(&scan)];
        int32_t version = (int32_t)zd_take_u32(&scan);
        if (!take(context, placement, (zd_keyed_row){zd_scan_rest(&scan), .version = version}, err))
            return false;
    }
    return false;
}
