/* Compares where a chain's rows are with where they belong. A placement is the rows of one key in
 * one partition. If its digest is unchanged, nothing is written.
 *
 * A key's stored record is its summary, then the partition, commit and digest of each placement. */
#include "fold_task.h"

#include "zipperd/base/clock.h"

#include <assert.h>

enum { no_chain, active_chain, history_chain };
/* With this bit in the stored status, the number of key conflicts follows it. */
enum { has_key_conflicts = 0x80 };

/* What a chain adds to its table's counts. */
typedef struct {
    int status;
    int64_t key_conflicts;
} chain_summary;

static void put_summary(zd_buf *placed, chain_summary summary)
{
    zd_put_byte(placed, summary.status | (summary.key_conflicts > 0 ? has_key_conflicts : 0));
    if (summary.key_conflicts > 0)
        zd_put_long(placed, summary.key_conflicts);
}

static chain_summary take_summary(zd_scan *scan)
{
    int status = zd_take_byte(scan);
    return (chain_summary){status & ~has_key_conflicts,
                           status & has_key_conflicts ? zd_take_long(scan) : 0};
}

/* The partitions of these two placements are known only when the fold ends. The placements of the
 * `changes` output come after them. */
enum { zipper_placement, latest_placement, fixed_placements };

static zd_buf *start_row(zd_fold_task *task, uint32_t placement)
{
    task->record.len = 0;
    zd_put_u32(&task->record, placement);
    return &task->record;
}

static bool finish_row(zd_fold_task *task, uint32_t placement, zd_error *err)
{
    zd_slice record = zd_buf_slice(&task->record);
    uint64_t *digest = &task->wanted.items[placement].digest;
    *digest = zd_hash(zd_slice_from(record, sizeof placement), *digest) | 1;
    return zd_stream_append(&task->waiting, &task->waiting_spool, record, err);
}

static bool take_version(void *context, const zd_version *version, zd_error *err)
{
    zd_fold_task *task = context;
    zd_output_put_version(start_row(task, zipper_placement), task->table_update->schema->table,
                          version);
    return finish_row(task, zipper_placement, err);
}

static bool take_event(void *context, const zd_event *event, zd_error *err)
{
    zd_fold_task *task = context;
    const zd_table *table = task->table_update->schema->table;
    zd_partition partition = zd_partition_of(
        table, ZD_CHANGES, zd_day_of(zd_zone_wall(table->zone, event->log_time)), false);
    uint32_t placement = (uint32_t)task->wanted.count - 1;
    while (placement >= fixed_placements && task->wanted.items[placement].partition != partition)
        placement--;
    if (placement < fixed_placements) {
        placement = (uint32_t)task->wanted.count;
        ZD_PUSH(task->wanted, (zd_placement){.partition = partition});
    }
    zd_output_put_event(start_row(task, placement), event);
    return finish_row(task, placement, err);
}

/* Fills task->wanted. A placement with no rows keeps a digest of 0. */
static bool fold_rows(zd_fold_task *task, zd_fold *fold, const zd_history *history, zd_chain *chain,
                      zd_error *err)
{
    const zd_table *table = task->table_update->schema->table;
    task->waiting.parts.count = task->waiting.tail.len = 0;
    zd_spool_free(&task->waiting_spool);
    for (task->wanted.count = 0; task->wanted.count < fixed_placements;)
        ZD_PUSH(task->wanted, (zd_placement){0});

    zd_fold_sink sink = {task, table->outputs[ZD_ZIPPER] ? take_version : NULL,
                         table->outputs[ZD_CHANGES] ? take_event : NULL};
    if (!zd_fold_key(fold, history, &sink, chain, err))
        return false;
    task->wanted.items[zipper_placement].partition =
        zd_partition_of(table, ZD_ZIPPER, chain->day, chain->closed);
    task->wanted.items[latest_placement].partition =
        zd_partition_of(table, ZD_LATEST, chain->day, false);
    if (!table->outputs[ZD_LATEST] || !chain->live)
        return true;
    zd_put(start_row(task, latest_placement), chain->latest);
    return finish_row(task, latest_placement, err);
}

/* Fills task->placed, without the placements that belong to an output's earlier layout. */
static chain_summary read_placed(zd_fold_task *task, zd_slice placed)
{
    const zd_output_listing *outputs = zd_table_update_listing(task->table_update)->outputs;
    zd_scan scan = zd_scan_of(placed);
    chain_summary summary = take_summary(&scan);
    for (task->placed.count = 0; !zd_scan_done(&scan);) {
        zd_placement placement = {.partition = (zd_partition)zd_take_long(&scan)};
        placement.commit = (uint64_t)zd_take_long(&scan);
        placement.digest = zd_take_u64(&scan);
        zd_output output = zd_partition_output(placement.partition);
        if (output < ZD_SNAPSHOT && placement.commit >= outputs[output].since &&
            outputs[output].since != task->table_update->commit->next.number)
            ZD_PUSH(task->placed, placement);
    }
    return summary;
}

static void put_placement(zd_buf *placed, const zd_placement *placement)
{
    zd_put_long(placed, (int64_t)placement->partition);
    zd_put_long(placed, (int64_t)placement->commit);
    zd_put_u64(placed, placement->digest);
}

/* The file must belong to the placement's partition. */
static bool may_hold(const zd_data_file *file, zd_slice key, const zd_placement *placed)
{
    return file->oldest <= placed->commit && placed->commit <= file->newest &&
           zd_slice_compare(file->first_key, key) <= 0 &&
           zd_slice_compare(key, file->last_key) <= 0;
}

static bool may_be_lost(const zd_table_update *table_update, zd_slice key,
                        const zd_placement *placed)
{
    ZD_EACH (file, table_update->lost[zd_partition_output(placed->partition)]) {
        ZD_SCOPED(zd_buf_free) zd_buf folder = {0}, cells = {0};
        zd_partition_describe(table_update->schema->table, placed->partition, &folder, &cells);
        if (zd_slice_starts(zd_slice_of(file->path), zd_buf_slice(&folder)) &&
            may_hold(file, key, placed))
            return true;
    }
    return false;
}

/* If an equal old placement exists, copies its commit to `wanted` and zeroes its digest, so that
 * its rows are not deleted. */
static bool is_in_place(zd_fold_task *task, zd_slice key, zd_placement *wanted)
{
    ZD_EACH (placed, task->placed) {
        if (placed->partition == wanted->partition && placed->digest == wanted->digest &&
            !may_be_lost(task->table_update, key, placed)) {
            wanted->commit = placed->commit;
            placed->digest = 0;
            return true;
        }
    }
    return false;
}

static bool delete_placed_rows(zd_fold_task *task, zd_slice key, const zd_placement *placed,
                               zd_error *err)
{
    zd_partition_buffer *buffer = zd_fold_task_buffer(task, placed->partition);
    ZD_EACH (each, buffer->update->files)
        if (!each->has_deletes && may_hold(&each->file, key, placed))
            each->has_deletes = true;
    return zd_partition_buffer_add_delete(task, buffer, key, err);
}

static bool send_waiting_rows(zd_fold_task *task, zd_slice key, zd_error *err)
{
    ZD_SCOPED(zd_stream_reader_free)
    zd_stream_reader reader = {.spool = &task->waiting_spool, .stream = &task->waiting};
    for (zd_slice record; zd_stream_next(&reader, &record, err);) {
        if (record.data == NULL)
            return true;
        zd_scan scan = zd_scan_of(record);
        zd_partition_buffer *buffer = task->wanted.items[zd_take_u32(&scan)].buffer;
        if (buffer != NULL &&
            !zd_partition_buffer_add_row(task, buffer, key, zd_scan_rest(&scan), err))
            return false;
    }
    return false;
}

static void count_chain(zd_fold_task *task, chain_summary summary, int step)
{
    task->active_chains += summary.status == active_chain ? step : 0;
    task->history_chains += summary.status == history_chain ? step : 0;
    task->key_conflicts += summary.key_conflicts * step;
}

bool zd_fold_task_chain(zd_fold_task *task, zd_fold *fold, zd_slice key, const zd_history *history,
                        zd_slice placed, zd_buf *now_placed, zd_error *err)
{
    /* The files are merged by key, so a key out of order would lose or repeat rows. */
    assert(task->last_key.len == 0 || zd_slice_compare(zd_buf_slice(&task->last_key), key) < 0);
    zd_buf_set(&task->last_key, key);
    zd_chain chain;
    if (!fold_rows(task, fold, history, &chain, err))
        return false;
    chain_summary old_summary = read_placed(task, placed);
    int status = !chain.exists ? no_chain : chain.closed ? history_chain : active_chain;
    chain_summary summary = {status, chain.key_conflicts};
    if (!task->table_update->takes_all)
        count_chain(task, old_summary, -1);
    count_chain(task, summary, +1);
    /* A manifest keeps whole milliseconds, and the time must compare equal after a restart. */
    task->resnapshot_time =
        ZD_MAX(task->resnapshot_time, chain.resnapshot_time / ZD_MILLISECOND * ZD_MILLISECOND);

    bool moves = false;
    now_placed->len = 0;
    put_summary(now_placed, summary);
    ZD_EACH (wanted, task->wanted) {
        if (wanted->digest == 0)
            continue;
        if (!is_in_place(task, key, wanted)) {
            moves = true;
            wanted->commit = task->table_update->commit->next.number;
            wanted->buffer = zd_fold_task_buffer(task, wanted->partition);
        }
        put_placement(now_placed, wanted);
    }
    if (!moves && zd_slice_equal(placed, zd_buf_slice(now_placed)))
        return true;

    task->differs = true;
    ZD_EACH (old, task->placed)
        if (old->digest != 0 && !delete_placed_rows(task, key, old, err))
            return false;
    return send_waiting_rows(task, key, err);
}

bool zd_fold_task_keep_chain(zd_fold_task *task, zd_slice key, zd_slice placed, zd_buf *now_placed)
{
    chain_summary summary = read_placed(task, placed);
    if (task->table_update->takes_all)
        count_chain(task, summary, +1);
    now_placed->len = 0;
    put_summary(now_placed, summary);
    ZD_EACH (old, task->placed) {
        if (may_be_lost(task->table_update, key, old))
            return false;
        put_placement(now_placed, old);
    }
    return !task->table_update->discards_rows;
}
