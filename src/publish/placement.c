/* Compares where a chain's rows are with where they belong. A placement is the rows of one key in
 * one partition. If its digest is unchanged, nothing is written.
 *
 * A key's stored record is its summary, then the partition, commit and digest of each placement.
 * Under merge-on-read, the zipper's placement also has its last version and its earlier digest. */
#include "fold_task.h"
#include "long_chains.h"

#include "zipperd/base/clock.h"

#include <assert.h>

enum { no_chain, active_chain, history_chain };
/* With this bit in the stored status, the number of key conflicts follows it. */
enum { has_key_conflicts = 0x80 };
/* With this bit, the zipper's placement has the two members for merge-on-read. */
enum { has_versions = 0x40 };

/* What a chain adds to its table's counts. */
typedef struct {
    int status;
    int64_t key_conflicts;
    bool has_versions;
} chain_summary;

static void put_summary(zd_buf *placed, chain_summary summary)
{
    zd_put_byte(placed, summary.status | (summary.key_conflicts > 0 ? has_key_conflicts : 0) |
                            (summary.has_versions ? has_versions : 0));
    if (summary.key_conflicts > 0)
        zd_put_long(placed, summary.key_conflicts);
}

static chain_summary take_summary(zd_scan *scan)
{
    int status = zd_take_byte(scan);
    return (chain_summary){status & ~(has_key_conflicts | has_versions),
                           status & has_key_conflicts ? zd_take_long(scan) : 0,
                           status & has_versions};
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
        if (output == ZD_ZIPPER && summary.has_versions) {
            placement.last_version = (int32_t)zd_take_long(&scan);
            placement.earlier_digest = zd_take_u64(&scan);
        }
        if (output < ZD_SNAPSHOT && placement.commit >= outputs[output].since &&
            outputs[output].since != task->table_update->commit->next.number)
            ZD_PUSH(task->placed, placement);
    }
    return summary;
}

static void put_placement(zd_buf *placed, chain_summary summary, const zd_placement *placement)
{
    zd_put_long(placed, (int64_t)placement->partition);
    zd_put_long(placed, (int64_t)placement->commit);
    zd_put_u64(placed, placement->digest);
    if (zd_partition_output(placement->partition) == ZD_ZIPPER && summary.has_versions) {
        zd_put_long(placed, placement->last_version);
        zd_put_u64(placed, placement->earlier_digest);
    }
}

/* The file must belong to the placement's partition. Under merge-on-read, any later commit may have
 * added versions. */
static bool may_hold(const zd_data_file *file, zd_slice key, const zd_placement *placed)
{
    return (file->oldest <= placed->commit || placed->last_version > 1) &&
           placed->commit <= file->newest && zd_slice_compare(file->first_key, key) <= 0 &&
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

static zd_placement *placed_with_versions(zd_fold_task *task)
{
    ZD_EACH (placed, task->placed)
        if (placed->last_version > 0)
            return placed;
    return NULL;
}

/* An ordinary update ends the last version and adds another. If the versions before those are
 * unchanged, merge-on-read leaves them in their files. */
static bool has_earlier_versions(zd_fold_task *task, zd_slice key, const zd_placement *wanted)
{
    const zd_placement *placed = placed_with_versions(task);
    return placed != NULL && placed->partition == wanted->partition &&
           placed->earlier_digest != 0 &&
           placed->earlier_digest == task->rows.digest_before_previous_last &&
           !may_be_lost(task->table_update, key, placed);
}

static void keep_earlier_versions(zd_fold_task *task, zd_slice key, zd_placement *wanted)
{
    if (!has_earlier_versions(task, key, wanted))
        return;
    zd_placement *placed = placed_with_versions(task);
    wanted->commit = placed->commit;
    wanted->first_changed = placed->first_changed = placed->last_version;
}

/* A fold from a saved base lacks the earlier versions, so it will do only if they can stay. */
static bool fold_rows(zd_fold_task *task, zd_fold *fold, const zd_stored_key *stored,
                      zd_chain *chain, zd_error *err)
{
    bool lacks_versions;
    if (!zd_fold_stored_key(task, fold, stored, chain, &lacks_versions, err))
        return false;
    return !lacks_versions ||
           has_earlier_versions(task, stored->key, zd_chain_rows_zipper(&task->rows)) ||
           (zd_history_read_again(stored->reader, ZD_READ_IN_PORTIONS, err) &&
            zd_fold_stored_key(task, fold, stored, chain, &lacks_versions, err));
}

static bool delete_placed_rows(zd_fold_task *task, zd_slice key, const zd_placement *placed,
                               zd_error *err)
{
    zd_partition_buffer *buffer = zd_fold_task_buffer(task, placed->partition);
    ZD_EACH (each, buffer->update->files)
        if (!each->may_have_deletes && may_hold(&each->file, key, placed))
            each->may_have_deletes = true;
    return zd_partition_buffer_add_delete(task, buffer, (zd_delete){key, placed->first_changed},
                                          err);
}

static bool insert_if_changed(void *context, const zd_placement *wanted, zd_keyed_row row,
                              zd_error *err)
{
    zd_fold_task *task = context;
    row.key = zd_buf_slice(&task->last_key);
    return wanted->buffer == NULL || row.version < wanted->first_changed ||
           zd_partition_buffer_add_row(task, wanted->buffer, row, err);
}

static void count_chain(zd_fold_task *task, chain_summary summary, int step)
{
    task->active_chains += summary.status == active_chain ? step : 0;
    task->history_chains += summary.status == history_chain ? step : 0;
    task->key_conflicts += summary.key_conflicts * step;
}

bool zd_fold_task_chain(zd_fold_task *task, zd_fold *fold, const zd_stored_key *stored,
                        zd_buf *now_placed, zd_error *err)
{
    zd_slice key = stored->key, placed = stored->placed;
    /* The files are merged by key, so a key out of order would lose or repeat rows. */
    assert(task->last_key.len == 0 || zd_slice_compare(zd_buf_slice(&task->last_key), key) < 0);
    zd_buf_set(&task->last_key, key);
    chain_summary old_summary = read_placed(task, placed);
    const zd_placement *versioned = placed_with_versions(task);
    task->rows.previous_last_version = versioned ? versioned->last_version : 0;
    zd_chain chain;
    if (!fold_rows(task, fold, stored, &chain, err))
        return false;
    int status = !chain.exists ? no_chain : chain.closed ? history_chain : active_chain;
    chain_summary summary = {status, chain.key_conflicts, task->rows.table->flush.merge_on_read};
    if (!task->table_update->folds_all_keys)
        count_chain(task, old_summary, -1);
    count_chain(task, summary, +1);
    /* A manifest keeps whole milliseconds, and the time must compare equal after a restart. */
    task->resnapshot_time =
        ZD_MAX(task->resnapshot_time, chain.resnapshot_time / ZD_MILLISECOND * ZD_MILLISECOND);
    task->newest_log_time = ZD_MAX(task->newest_log_time, chain.newest_log_time);

    bool moves = false;
    now_placed->len = 0;
    if (stored->history->changes.count > 0)
        put_summary(now_placed, summary);
    ZD_EACH (wanted, task->rows.placements) {
        if (wanted->digest == 0)
            continue;
        if (!is_in_place(task, key, wanted)) {
            moves = true;
            wanted->commit = task->table_update->commit->next.number;
            wanted->buffer = zd_fold_task_buffer(task, wanted->partition);
            keep_earlier_versions(task, key, wanted);
        }
        put_placement(now_placed, summary, wanted);
    }
    if (!moves && zd_slice_equal(placed, zd_buf_slice(now_placed)))
        return true;

    task->differs = true;
    ZD_EACH (old, task->placed)
        if (old->digest != 0 && !delete_placed_rows(task, key, old, err))
            return false;
    return zd_chain_rows_visit(&task->rows, insert_if_changed, task, err);
}

bool zd_fold_task_keep_chain(zd_fold_task *task, zd_slice key, zd_slice placed, zd_buf *now_placed)
{
    chain_summary summary = read_placed(task, placed);
    if (task->table_update->folds_all_keys)
        count_chain(task, summary, +1);
    now_placed->len = 0;
    put_summary(now_placed, summary);
    ZD_EACH (old, task->placed) {
        if (may_be_lost(task->table_update, key, old))
            return false;
        put_placement(now_placed, summary, old);
    }
    return !task->table_update->discards_rows;
}
