/* Buffers the inserts and deletes of a fold task by partition, within a memory budget. */
#include "fold_task.h"

#include "zipperd/base/clock.h"
#include "zipperd/base/thread.h"

#include <stdlib.h>

zd_fold_task *zd_table_update_new_task(zd_table_update *table_update)
{
    const zd_config *config = table_update->commit->publisher->config;
    const zd_table *table = table_update->schema->table;
    zd_fold_task *task = zd_alloc(1, sizeof *task);
    *task = (zd_fold_task){
        .table_update = table_update,
        .held_max = zd_flush_thread_memory(config),
        .encoder = zd_block_encoder_new(table, &table_update->commit->spool),
        .rows = zd_chain_rows_new(config, table),
    };
    for (int output = 0; output < ZD_OUTPUTS; output++)
        task->rows.appended_columns[output] =
            zd_table_update_listing(table_update)->outputs[output].appended_columns;
    return *ZD_PUSH(table_update->tasks, task);
}

zd_partition_buffer *zd_fold_task_buffer(zd_fold_task *task, zd_partition partition)
{
    zd_partition_buffer **buffers = task->buffers.items;
    size_t at = ZD_LOWER_BOUND(i, task->buffers.count, buffers[i]->update->partition < partition);
    if (at < task->buffers.count && buffers[at]->update->partition == partition)
        return buffers[at];
    zd_partition_buffer *buffer = zd_alloc(1, sizeof *buffer);
    buffer->update = zd_table_update_partition(task->table_update, partition);
    return *ZD_PUSH_AT(task->buffers, at, buffer);
}

static bool empty_partition_buffers(zd_fold_task *task, zd_error *err)
{
    ZD_EACH (buffer, task->buffers)
        if (!zd_row_blocks_freeze(&(*buffer)->inserts, &task->encoder, err) ||
            !zd_stream_freeze(&(*buffer)->deletes, task->encoder.spool, err))
            return false;
    task->held = 0;
    return true;
}

static size_t held_by(const zd_partition_buffer *buffer)
{
    return zd_row_blocks_memory(&buffer->inserts) + buffer->deletes.tail.capacity;
}

static bool stay_in_budget(zd_fold_task *task, size_t growth, zd_error *err)
{
    task->held += growth;
    return task->held <= task->held_max || empty_partition_buffers(task, err);
}

bool zd_partition_buffer_add_row(zd_fold_task *task, zd_partition_buffer *buffer, zd_keyed_row row,
                                 zd_error *err)
{
    size_t held = held_by(buffer);
    const zd_partition_update *update = buffer->update;
    return zd_row_blocks_add(&buffer->inserts, &task->encoder, update->shape, row,
                             zd_buf_slice(&update->partition_cells), err) &&
           stay_in_budget(task, held_by(buffer) - held, err);
}

bool zd_partition_buffer_add_delete(zd_fold_task *task, zd_partition_buffer *buffer,
                                    zd_delete delete, zd_error *err)
{
    size_t held = held_by(buffer);
    zd_buf *record = &task->encoder.record;
    record->len = 0;
    zd_delete_put(record, delete);
    return zd_stream_append(&buffer->deletes, task->encoder.spool, zd_buf_slice(record), err) &&
           stay_in_budget(task, held_by(buffer) - held, err);
}

bool zd_fold_task_snapshot_row(zd_fold_task *task, int32_t day, zd_slice key, zd_slice row,
                               zd_error *err)
{
    zd_partition partition =
        zd_partition_of(task->table_update->schema->table, ZD_SNAPSHOT, day, false);
    return zd_partition_buffer_add_row(task, zd_fold_task_buffer(task, partition),
                                       (zd_keyed_row){row, key, 0}, err);
}

static void free_working_memory(zd_fold_task *task)
{
    zd_block_encoder_free(&task->encoder);
    zd_buf_free(&task->last_key);
    zd_chain_rows_free(&task->rows);
}

static void add_to_partition_update(const zd_partition_buffer *buffer)
{
    zd_partition_update *update = buffer->update;
    zd_stream_join(&update->deletes, &buffer->deletes);
    zd_row_blocks_join(&update->inserts, &buffer->inserts);
}

/* Collects the results of finished tasks. They must be collected in key order, so this stops at the
 * first unfinished task. */
static void gather(zd_table_update *table_update)
{
    zd_table_listing *listing = zd_table_update_listing(table_update);
    for (; table_update->gathered < table_update->tasks.count &&
           table_update->tasks.items[table_update->gathered]->finished;
         table_update->gathered++) {
        zd_fold_task *task = table_update->tasks.items[table_update->gathered];
        ZD_EACH (buffer, task->buffers)
            add_to_partition_update(*buffer);
        listing->active_chains += task->active_chains;
        listing->history_chains += task->history_chains;
        listing->key_conflicts += task->key_conflicts;
        /* A snapshot that finds every row as it was changes no file, but must still be recorded. */
        table_update->commit->differs |=
            task->differs || task->resnapshot_time > listing->resnapshot_time;
        listing->resnapshot_time = ZD_MAX(listing->resnapshot_time, task->resnapshot_time);
        int64_t newest = ZD_MIN(task->newest_log_time + ZD_MILLISECOND - 1, ZD_TIME_MAX);
        listing->newest_log_time =
            ZD_MAX(listing->newest_log_time, newest / ZD_MILLISECOND * ZD_MILLISECOND);
        zd_fold_task_free(task);
    }
}

bool zd_fold_task_finish(zd_fold_task *task, zd_error *err)
{
    if (!empty_partition_buffers(task, err))
        return false;
    free_working_memory(task);
    zd_table_update *table_update = task->table_update;
    ZD_LOCK(&table_update->lock);
    task->finished = true;
    gather(table_update);
    return true;
}

void zd_fold_task_free(zd_fold_task *task)
{
    ZD_EACH (buffer, task->buffers) {
        zd_stream_free(&(*buffer)->deletes);
        zd_row_blocks_free(&(*buffer)->inserts);
        free(*buffer);
    }
    free(task->buffers.items);
    free_working_memory(task);
    free(task->placed.items);

    free(task);
}
