/* A long history is folded from one base to the next, so that only a portion is in memory. Under
 * merge-on-read the last base is saved, and the next flush starts there. Whenever the fold refuses
 * a base, it starts again with more of the history.
 *
 * A saved base is a digest of the settings, the digest of the versions before it, and its record.
 */
#include "long_chains.h"

#include "zipperd/chain/base.h"

/* Increase this when a base's record changes. */
enum { base_format = 1 };

/* A day of the `changes` output is written whole, which takes the changes from before a base. */
static bool saves_bases(const zd_table *table)
{
    return table->flush.merge_on_read && !table->outputs[ZD_CHANGES];
}

zd_history_extent zd_table_update_extent(const zd_table_update *table_update)
{
    return saves_bases(table_update->schema->table) && !table_update->folds_all_keys
               ? ZD_READ_FROM_BASE
               : ZD_READ_IN_PORTIONS;
}

static uint64_t digest_settings(const zd_fold_task *task)
{
    const zd_table_listing *listing = zd_table_update_listing(task->table_update);
    const zd_output_listing *zipper = &listing->outputs[ZD_ZIPPER];
    uint64_t parts[] = {base_format, listing->rules, zipper->layout, zipper->appended_columns};
    return zd_hash(zd_slice_of(listing->definition),
                   zd_hash((zd_slice){(const char *)parts, sizeof parts}, 0));
}

typedef struct {
    zd_fold_task *task;
    zd_fold *fold;
    const zd_stored_key *stored;

    zd_base base;
    uint64_t earlier_digest;
    zd_base_outcome outcome;
    bool has_moved; /* so the history no longer has the changes before the base */
} attempt;

static bool save_base(const attempt *work, zd_error *err)
{
    ZD_SCOPED(zd_buf_free) zd_buf saved = {0};
    zd_put_u64(&saved, digest_settings(work->task));
    zd_put_u64(&saved, work->earlier_digest);
    zd_put(&saved, zd_buf_slice(&work->base.record));
    return zd_history_save_base(work->stored->reader, work->base.time, zd_buf_slice(&saved), err);
}

/* Returns false if the history starts from a base that was saved under other settings. */
static bool take_saved_base(attempt *work)
{
    zd_scan saved = zd_scan_of(zd_history_saved_base(work->stored->reader));
    bool fits = zd_scan_done(&saved) || (zd_take_u64(&saved) == digest_settings(work->task) &&
                                         zd_scan_rest(&saved).len > sizeof work->earlier_digest);
    work->earlier_digest = zd_take_u64(&saved);
    zd_buf_set(&work->base.record, zd_scan_rest(&saved));
    return fits;
}

static bool wants_next_base(const attempt *work)
{
    const zd_history *history = work->stored->history;
    return history->is_partial ||
           (history->changes.count >= ZD_BASE_CHANGES_MIN && saves_bases(work->task->rows.table));
}

static bool fold_by_bases(attempt *work, zd_chain *chain, zd_error *err)
{
    zd_chain_rows *rows = &work->task->rows;
    const zd_history *history = work->stored->history;
    zd_fold_sink sink = zd_chain_rows_start(rows, work->earlier_digest);
    while (wants_next_base(work)) {
        if (!zd_fold_to_base(work->fold, history, &sink, &work->base, &work->outcome, err))
            return false;
        if (work->outcome == ZD_BASE_KEPT && !history->is_partial)
            break;
        if (work->outcome != ZD_BASE_MOVED) {
            work->outcome = ZD_BASE_REFUSED;
            return true;
        }
        work->has_moved = true;
        work->earlier_digest = zd_chain_rows_zipper(rows)->digest;
        if (!zd_history_read_after(work->stored->reader, work->base.time, err))
            return false;
    }
    if (!zd_fold_from_base(work->fold, history, &sink, &work->base, chain, &work->outcome, err))
        return false;
    return work->outcome == ZD_BASE_REFUSED ||
           (zd_chain_rows_finish(rows, chain, err) &&
            (!work->has_moved || !saves_bases(rows->table) || save_base(work, err)));
}

static bool try_bases(attempt *work, zd_chain *chain, bool *lacks_versions, zd_error *err)
{
    work->outcome = ZD_BASE_REFUSED;
    work->has_moved = false;
    bool fits = take_saved_base(work);
    *lacks_versions = work->earlier_digest != 0;
    return !fits || fold_by_bases(work, chain, err);
}

static bool try_with_more(attempt *work, zd_history_extent extent, zd_chain *chain,
                          bool *lacks_versions, zd_error *err)
{
    return work->outcome != ZD_BASE_REFUSED ||
           (zd_history_read_again(work->stored->reader, extent, err) &&
            try_bases(work, chain, lacks_versions, err));
}

bool zd_fold_stored_key(zd_fold_task *task, zd_fold *fold, const zd_stored_key *stored,
                        zd_chain *chain, bool *lacks_versions, zd_error *err)
{
    attempt work = {task, fold, .stored = stored};
    bool has_base = stored->reader != NULL && zd_history_saved_base(stored->reader).len > 0;
    *lacks_versions = false;
    if (has_base || wants_next_base(&work)) {
        bool ok =
            try_bases(&work, chain, lacks_versions, err) &&
            (!has_base || try_with_more(&work, ZD_READ_IN_PORTIONS, chain, lacks_versions, err)) &&
            try_with_more(&work, ZD_READ_WHOLE, chain, lacks_versions, err);
        zd_buf_free(&work.base.record);
        if (!ok || work.outcome != ZD_BASE_REFUSED)
            return ok;
        if (work.has_moved && !zd_history_read_again(stored->reader, ZD_READ_WHOLE, err))
            return false;
    }
    return zd_chain_rows_fold(&task->rows, fold, stored->history, chain, err);
}
