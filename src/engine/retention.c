/* Applies `keep_days`, in three steps. A crash after any of them leaves the next flush to go on.
 *
 *   1. Raise the table's horizon in the state. From then on, no earlier change is stored.
 *   2. Condense each key that has history before the horizon, which marks it as dirty.
 *   3. Flush. The commit records the horizon, which says that step 2 is complete. */
#include "internal.h"

#include "zipperd/base/clock.h"

enum { keys_per_report = 1024 };

static const zd_table_listing *listing_of(const zd_engine *engine, const zd_table *table)
{
    return zd_manifest_table(zd_commit_log_newest(engine->log), table->name);
}

bool zd_raise_due_horizons(zd_engine *engine, int64_t step, bool *raised, zd_error *err)
{
    /* A state that is behind the files must still take in the changes that it lacks. */
    const zd_recovery *recovery = &engine->setup.recovery;
    ZD_SCOPED(zd_tables_free) zd_tables tables = zd_catalog_tables(engine->catalog);
    ZD_EACH (each, tables) {
        const zd_table *table = *each;
        const zd_table_listing *listing = table->keep_days > 0 ? listing_of(engine, table) : NULL;
        const zd_schema *schema = listing ? zd_catalog_schema(engine->catalog, table) : NULL;
        if (schema == NULL || listing->id != schema->id || listing->watermark == ZD_NO_WATERMARK)
            continue;
        int64_t due = listing->watermark - table->keep_days * ZD_DAY;
        if (due <= ZD_TIME_MIN || due - step < zd_engine_horizon(engine, schema->id).time)
            continue;
        if (!recovery->check_caught_up(recovery->context, err))
            return err->kind == ZD_ERROR_RETRY;
        if (!zd_engine_raise_horizon(engine, schema->id, due, err))
            return false;
        *raised = true;
    }
    return true;
}

typedef struct {
    uint32_t table_id;
    zd_fold *fold;
    zd_condensed condensed;
    zd_edits edits;
    zd_progress progress;
    uint64_t keys, removed;
} condensing;

/* The flush reports a damaged key, once that is dirty. */
static bool mark_damaged_key(void *context, const zd_stored_key *stored, zd_error *err)
{
    condensing *work = context;
    zd_edits_mark_dirty(&work->edits, work->table_id, stored->key);
    return zd_edits_write_if_full(&work->edits, err);
}

static bool condense_key(void *context, const zd_stored_key *stored, zd_error *err)
{
    condensing *work = context;
    if (++work->keys % keys_per_report == 0)
        zd_progress_show(&work->progress, work->keys, -1);
    if (!zd_fold_condense(work->fold, stored->history, &work->condensed, err))
        return mark_damaged_key(work, stored, err);
    if (work->condensed.is_affected)
        zd_edits_mark_dirty(&work->edits, work->table_id, stored->key);
    work->removed += work->condensed.removed.count;
    return zd_edits_replace(&work->edits, stored, &work->condensed.removed, &work->condensed.added,
                            err) &&
           zd_edits_write_if_full(&work->edits, err);
}

static bool condense_table(zd_engine *engine, const zd_table *table, zd_console *console,
                           zd_error *err)
{
    const zd_schema *schema;
    zd_view *view = zd_engine_view_table(engine, table, &schema);
    condensing work = {schema->id, zd_view_new_fold(view, schema, err),
                       .edits.store = engine->store,
                       .progress = zd_progress_start(console, "expiring", "chains")};
    zd_walk walk = {schema->id, ZD_ALL_KEYS, .context = &work, .take = condense_key,
                    .take_damaged = mark_damaged_key};
    bool ok =
        work.fold != NULL && zd_view_walk(view, &walk, err) && zd_edits_write(&work.edits, err);
    zd_edits_free(&work.edits);
    zd_condensed_free(&work.condensed);
    zd_fold_free(work.fold);
    zd_view_free(view);
    return ok && (work.removed == 0 || zd_store_compact_table(engine->store, schema->id, err));
}

static bool catch_up(zd_engine *engine, const zd_schema *schema, zd_console *console, zd_error *err)
{
    const zd_table_listing *listing = listing_of(engine, schema->table);
    int64_t published = listing && listing->id == schema->id ? listing->horizon : ZD_NO_HORIZON;
    zd_horizon horizon = zd_engine_horizon(engine, schema->id);
    /* A state from a backup may have an earlier horizon than the files. */
    bool is_behind = horizon.time < published;
    if (is_behind && !zd_engine_raise_horizon(engine, schema->id, published, err))
        return false;
    horizon = zd_engine_horizon(engine, schema->id);
    if (horizon.time == horizon.condensed_until)
        return true;
    /* Such a state may also have the horizon, but not yet what was done for it. */
    bool is_done = horizon.time == published && !is_behind && !engine->pairing.restored &&
                   !engine->takes_over_output;
    if (!is_done && !condense_table(engine, schema->table, console, err))
        return zd_fail_within(err, "cannot remove the expired history of \"%s\"",
                              schema->table->name);
    horizon.condensed_until = horizon.time;
    zd_engine_update_horizon(engine, horizon);
    return true;
}

/* This spares each flush a look-up for every table. */
static bool has_any_horizon(zd_engine *engine)
{
    ZD_EACH (listing, zd_commit_log_newest(engine->log)->tables)
        if (listing->horizon != ZD_NO_HORIZON)
            return true;
    ZD_LOCK(&engine->admitting);
    return engine->horizons.count > 0;
}

bool zd_condense_expired(zd_engine *engine, zd_console *console, zd_error *err)
{
    if (!has_any_horizon(engine))
        return true;
    ZD_SCOPED(zd_tables_free) zd_tables tables = zd_catalog_tables(engine->catalog);
    ZD_EACH (table, tables) {
        const zd_schema *schema = zd_catalog_schema(engine->catalog, *table);
        if (schema == NULL || catch_up(engine, schema, console, err))
            continue;
        if (err->kind != ZD_ERROR_CORRUPT)
            return false;
        /* Damage in one table must not stop the flush of the others. */
        zd_log(ZD_ERROR, "%s", err->text);
    }
    return true;
}
