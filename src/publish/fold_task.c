/* Buffers the inserts and deletes of a fold task by partition, within a memory budget. */
#include "fold_task.h"

#include "zipperd/base/thread.h"

#include <stdlib.h>

size_t zd_flush_threads(const zd_config *config)
{
    /* One more thread than there are cores, because each thread also waits for the disk. */
    return ZD_MIN(ZD_MIN(zd_core_count() + 1, 16), ZD_MAX(config->memory_bytes / (64 * ZD_MIB), 1));
}

zd_fold_task *zd_table_update_new_task(zd_table_update *table_update)
{
    const zd_config *config = table_update->commit->publisher->config;
    zd_fold_task *task = zd_alloc(1, sizeof *task);
    *task = (zd_fold_task){
        .table_update = table_update,
        .held_max = config->memory_bytes / 8 / zd_flush_threads(config),
        .packer = zd_avro_packer_new(table_update->schema->table->flush.codec),
        .waiting_spool = zd_spool_new(config->state_dir, config->memory_bytes / 256),
    };
    return *ZD_PUSH(table_update->tasks, task);
}

zd_partition_buffer *zd_fold_task_buffer(zd_fold_task *task, zd_partition partition)
{
    size_t at = 0;
    for (size_t above = task->buffers.count; at < above;) {
        size_t middle = (at + above) / 2;
        if (task->buffers.items[middle]->update->partition == partition)
            return task->buffers.items[middle];
        if (task->buffers.items[middle]->update->partition < partition)
            at = middle + 1;
        else
            above = middle;
    }
    zd_partition_buffer *buffer = zd_alloc(1, sizeof *buffer);
    buffer->update = zd_table_update_partition(task->table_update, partition);
    return *ZD_PUSH_AT(task->buffers, at, buffer);
}

zd_insert_block zd_insert_block_read(zd_slice record)
{
    zd_scan scan = zd_scan_of(record);
    zd_insert_block insert_block = {.first_key = zd_take_sized(&scan)};
    insert_block.last_key = zd_take_sized(&scan);
    insert_block.block.row_count = (uint64_t)zd_take_long(&scan);
    zd_slice *contents =
        zd_take_byte(&scan) ? &insert_block.block.stored : &insert_block.block.rows;
    *contents = zd_scan_rest(&scan);
    return insert_block;
}

static bool send_insert_block(zd_fold_task *task, zd_partition_buffer *buffer, zd_error *err)
{
    zd_avro_block block = {.row_count = buffer->row_count, .rows = zd_buf_slice(&buffer->rows)};
    bool packs = !zd_avro_is_small_block(block.rows.len);
    if (block.row_count == 0)
        return true;
    if (packs && !zd_avro_pack(task->packer, &block, err))
        return false;
    buffer->rows.len = buffer->row_count = 0;

    zd_buf *record = &task->record;
    record->len = 0;
    zd_put_sized(record, zd_buf_slice(&buffer->first_key));
    zd_put_sized(record, zd_buf_slice(&buffer->last_key));
    zd_put_long(record, (int64_t)block.row_count);
    zd_put_byte(record, packs);
    zd_put(record, packs ? block.stored : block.rows);
    return zd_stream_append(&buffer->inserts, &task->table_update->commit->spool,
                            zd_buf_slice(record), err);
}

static void free_insert_block(zd_partition_buffer *buffer)
{
    zd_buf_free(&buffer->rows);
    zd_buf_free(&buffer->first_key);
    zd_buf_free(&buffer->last_key);
}

static bool empty_partition_buffers(zd_fold_task *task, zd_error *err)
{
    zd_spool *spool = &task->table_update->commit->spool;
    ZD_EACH (each, task->buffers) {
        zd_partition_buffer *buffer = *each;
        if (!send_insert_block(task, buffer, err) ||
            !zd_stream_freeze(&buffer->inserts, spool, err) ||
            !zd_stream_freeze(&buffer->deletes, spool, err))
            return false;
        free_insert_block(buffer);
    }
    task->held = 0;
    return true;
}

static size_t held_by(const zd_partition_buffer *buffer)
{
    return buffer->rows.capacity + buffer->inserts.tail.capacity + buffer->deletes.tail.capacity;
}

static bool stay_in_budget(zd_fold_task *task, size_t growth, zd_error *err)
{
    task->held += growth;
    return task->held <= task->held_max || empty_partition_buffers(task, err);
}

bool zd_partition_buffer_add_row(zd_fold_task *task, zd_partition_buffer *buffer, zd_slice key,
                                 zd_slice row, zd_error *err)
{
    size_t held = held_by(buffer);
    zd_slice partition_cells = zd_buf_slice(&buffer->update->partition_cells);
    if (buffer->row_count++ == 0)
        zd_buf_set(&buffer->first_key, key);
    zd_buf_set(&buffer->last_key, key);
    zd_put(&buffer->rows, row);
    zd_put(&buffer->rows, partition_cells);
    buffer->insert_bytes += row.len + partition_cells.len;
    buffer->widest_insert = ZD_MAX(buffer->widest_insert, row.len + partition_cells.len);
    return (buffer->rows.len < ZD_BLOCK_BYTES || send_insert_block(task, buffer, err)) &&
           stay_in_budget(task, held_by(buffer) - held, err);
}

bool zd_partition_buffer_add_delete(zd_fold_task *task, zd_partition_buffer *buffer, zd_slice key,
                                    zd_error *err)
{
    size_t held = held_by(buffer);
    return zd_stream_append(&buffer->deletes, &task->table_update->commit->spool, key, err) &&
           stay_in_budget(task, held_by(buffer) - held, err);
}

bool zd_fold_task_snapshot_row(zd_fold_task *task, zd_slice key, zd_slice row, zd_error *err)
{
    return zd_partition_buffer_add_row(
        task, zd_fold_task_buffer(task, task->table_update->snapshot), key, row, err);
}

static void free_working_memory(zd_fold_task *task)
{
    zd_avro_packer_free(task->packer);
    task->packer = NULL;
    zd_buf_free(&task->record);
    zd_buf_free(&task->last_key);
    zd_stream_free(&task->waiting);
    zd_spool_free(&task->waiting_spool);
}

static void add_to_partition_update(const zd_partition_buffer *buffer)
{
    zd_partition_update *update = buffer->update;
    zd_stream_join(&update->deletes, &buffer->deletes);
    zd_stream_join(&update->inserts, &buffer->inserts);
    update->insert_bytes += buffer->insert_bytes;
    update->widest_insert = ZD_MAX(update->widest_insert, buffer->widest_insert);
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
        zd_stream_free(&(*buffer)->inserts);
        free_insert_block(*buffer);
        free(*buffer);
    }
    free(task->buffers.items);
    free_working_memory(task);
    free(task->placed.items);
    free(task->wanted.items);
    free(task);
}
