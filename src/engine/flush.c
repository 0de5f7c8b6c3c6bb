/* A flush, top to bottom:
 *
 *   1. Finalize the last commit, if a failure left that undone.
 *   2. Freeze a view of the store. Ingestion continues.
 *   3. Fold the dirty keys, plan the partition updates, and stage the updates of the chain index.
 *   4. Write and sync the new files. Sync the store, which must not lose what they show.
 *   5. Commit: append the next manifest to the commit log.
 *   6. Finalize: update the views to match the manifest, and adopt the staged updates.
 *   7. Clear the dirty keys.
 *
 * After a crash before 5, the next start deletes the new files. After one past 5, it does 6. Either
 * way the keys are still dirty, and folding them again finds what is left to do.
 *
 * Damage must not stop what it does not concern:
 *
 *   A key's changes        The key keeps its old rows, and stays dirty.
 *   More of the state      3 and 4 are done again without that table, whose keys stay dirty.
 *   An old file, in 4      3 and 4 are done again, and write the file's rows from the state.
 *
 * Nor must a table whose files can't be written. If that shows in 4, then 3 and 4 are done again
 * without it. If it shows in 6, the table's views stay behind, and later commits leave it out. Each
 * flush tries such a table again. */
#include "internal.h"

#include "zipperd/base/clock.h"

#include <stdlib.h>

typedef struct {
    zd_engine *engine;
    zd_view *view;
    zd_tables tables;
    zd_console *console;
    const zd_findings *findings; /* what `verify` found, or NULL */
    zd_table_faults *faults;
    zd_findings lost; /* the files that this flush has found missing or damaged */

    /* The remaining members belong to one attempt. */
    zd_commit *commit;
    zd_dirty_tables dirty_tables;
    ZD_LIST(zd_horizon) horizons; /* that the commit records */
    bool try_again;               /* it has found damage that another attempt can get around */
} flush;

/* Removes the table from the list of dirty tables. The result's id is 0 if it was not listed. */
static zd_dirty_table take_dirty_table(zd_dirty_tables *dirty_tables, uint32_t table_id)
{
    ZD_EACH (dirty, *dirty_tables) {
        if (dirty->table_id == table_id) {
            zd_dirty_table taken = *dirty;
            *dirty = dirty_tables->items[--dirty_tables->count];
            return taken;
        }
    }
    return (zd_dirty_table){0};
}

/* A snapshot is otherwise never written again, but its files would keep what a new mask hides. */
static bool mask_snapshots(flush *work, const zd_schema *schema, int64_t horizon,
                           zd_table_update *table_update, zd_error *err)
{
    const zd_engine *engine = work->engine;
    const zd_table *table = schema->table;
    const zd_manifest *published = engine->setup.resharded != NULL
                                       ? engine->setup.resharded
                                       : zd_commit_log_newest(engine->log);
    const zd_table_listing *listing =
        table->masks ? zd_manifest_table(published, table->name) : NULL;
    return listing == NULL || zd_masks_of_definition(listing->definition) == table->masks ||
           zd_refold_snapshots(work->view, schema, listing, horizon, table_update, work->console,
                               err);
}

static bool update_table(flush *work, const zd_schema *schema, zd_damage *damage, zd_error *err)
{
    zd_dirty_table dirty = take_dirty_table(&work->dirty_tables, schema->id);
    if (damage->whole || zd_table_faults_have(work->faults, schema->table->name))
        return zd_view_defer_table(work->view, schema->id, err);
    damage->keys = 0;
    zd_horizon horizon = zd_engine_horizon(work->engine, schema->id);
    bool has_news =
        horizon.condensed_until != horizon.published_time || horizon.refused > horizon.published;
    if (dirty.table_id == 0 && work->findings == NULL && work->lost.count == 0 && !has_news &&
        zd_commit_matches(work->commit, schema))
        return true;
    zd_table_update *table_update = zd_commit_update_table(work->commit, schema);
    if (work->findings != NULL)
        zd_table_update_drop_lost(table_update, work->findings);
    zd_table_update_drop_lost(table_update, &work->lost);
    if (horizon.condensed_until != ZD_NO_HORIZON) {
        zd_table_update_set_horizon(table_update, horizon.condensed_until,
                                    horizon.refused - horizon.published);
        ZD_PUSH(work->horizons, horizon);
    }
    bool all = dirty.all || zd_table_update_needs_full_fold(table_update);
    if (all)
        zd_table_update_expect_all(table_update);
    if (((!all && dirty.table_id == 0) ||
         zd_engine_refold(work->engine, work->view, schema, all, table_update, damage,
                          work->console, err)) &&
        mask_snapshots(work, schema, horizon.condensed_until, table_update, err))
        return true;
    if (err->kind != ZD_ERROR_CORRUPT)
        return false;
    /* This attempt has failed. It goes on through the other tables only to find all the damage. */
    damage->cause = *err;
    damage->whole = work->try_again = true;
    return true;
}

static bool update_tables(flush *work, zd_error *err)
{
    if (!zd_view_dirty_tables(work->view, &work->dirty_tables, err))
        return false;
    ZD_EACH (damage, work->engine->damage) {
        const zd_schema *schema = zd_catalog_schema(work->engine->catalog, damage->table);
        /* Asking the commit first saves reading the columns of a thousand unchanged tables. */
        if (schema == NULL ||
            !(zd_commit_matches(work->commit, schema) || zd_table_has_key(schema->table)))
            continue;
        if (!update_table(work, schema, damage, err))
            return false;
        const char *name = damage->table->name;
        zd_commit_hold_back(work->commit, name,
                            zd_is_held_back(damage) || zd_table_faults_have(work->faults, name));
    }
    /* The remaining dirty tables have left the config, are being rebuilt or have no key yet. */
    ZD_EACH (dirty, work->dirty_tables)
        zd_commit_skip_table(work->commit, dirty->table_id);
    return !work->try_again || zd_fail(err, "the state is damaged");
}

static bool update_views(zd_engine *engine, bool expire, zd_error *err)
{
    if (!engine->setup.is_hidden) {
        bool ok = zd_views_update(engine->views, expire, err);
        zd_save_unwritable(engine);
        return ok;
    }
    ZD_SCOPED(zd_names_free) zd_names unsynced = {0};
    return zd_commit_log_resolve(engine->log, err) &&
           zd_commit_log_sync(engine->log, &unsynced, err);
}

bool zd_engine_expire(zd_engine *engine, zd_error *err)
{
    assert(zd_is_locked(&engine->publishing));
    return update_views(engine, true, err);
}

bool zd_finalize_commit(zd_engine *engine, zd_error *err)
{
    assert(zd_is_locked(&engine->publishing));
    /* This comes first because it syncs the manifest, which the state must never be ahead of. */
    if (!update_views(engine, false, err))
        return false;
    const zd_manifest *newest = zd_commit_log_newest(engine->log);
    zd_pairing next = engine->pairing;
    if (next.restored && !zd_pairing_made_commit(&next, newest->token))
        return zd_store_resolve_staged(engine->store, false, err);

    bool is_new = newest->token != next.adopted_token;
    next.adopted_token = newest->token;
    next.adopted_commit = newest->number;
    next.restored = false;
    /* Nothing more may be staged until the token is saved, or a restart would adopt those updates
     * as this commit's. */
    if (!zd_store_resolve_staged(engine->store, is_new && newest->token == next.staged_token,
                                 err) ||
        (is_new && !zd_pairing_save(engine->store, &next, err)))
        return false;
    bool was_restored = engine->pairing.restored;
    engine->pairing = next;
    return !was_restored || zd_pairing_set_restored(engine->config, false, err);
}

bool zd_engine_commit(zd_engine *engine, zd_commit *commit, zd_ingested *ingested,
                      zd_console *console, zd_error *err)
{
    assert(zd_is_locked(&engine->publishing));
    const zd_recovery *recovery = &engine->setup.recovery;
    engine->pairing.staged_token = zd_commit_token(commit);
    return zd_engine_save_discoveries(engine, err) && zd_commit_write(commit, console, err) &&
           (recovery->prepare_commit == NULL ||
            recovery->prepare_commit(recovery->context, commit, err)) &&
           zd_pairing_save(engine->store, &engine->pairing, err) &&
           zd_store_sync(engine->store, err) && zd_commit_make(commit, ingested, err) &&
           zd_finalize_commit(engine, err);
}

zd_ingested zd_ingested_of(zd_catalog *catalog, const zd_offset_map *cursors)
{
    zd_ingested ingested = {0};
    ZD_EACH (cursor, cursors->cursors) {
        const char *table = zd_catalog_reader_name(catalog, cursor->table_id);
        if (table != NULL)
            zd_ingested_add(&ingested, table, cursor);
    }
    zd_ingested_sort(&ingested);
    return ingested;
}

static bool publish(flush *work, zd_error *err)
{
    zd_engine *engine = work->engine;
    const zd_engine_setup *setup = &engine->setup;
    ZD_SCOPED(zd_offset_map_free) zd_offset_map cursors = {0};
    bool all_letters =
        work->findings != NULL || engine->pairing.restored || engine->takes_over_output;
    if ((engine->takes_over_output && !zd_commit_retire_unlisted(work->commit, err)) ||
        !update_tables(work, err) || !zd_view_cursors(work->view, &cursors, err) ||
        !zd_watermarks_raise(engine->watermarks, work->tables, work->view, &cursors, work->commit,
                             err) ||
        !zd_store_sync(engine->store, err) ||
        (!setup->is_hidden &&
         !zd_publish_dead_letters(&setup->publisher, work->view, all_letters, err)))
        return false;
    ZD_SCOPED(zd_ingested_free) zd_ingested ingested = zd_ingested_of(engine->catalog, &cursors);
    return setup->recovery.describe(setup->recovery.context, work->view, work->commit, &ingested,
                                    err) &&
           (zd_commit_is_empty(work->commit) ||
            zd_engine_commit(engine, work->commit, &ingested, work->console, err));
}

static bool attempt(flush *work, zd_error *err)
{
    zd_engine *engine = work->engine;
    size_t lost = work->lost.count, faults = work->faults->list.count;
    work->try_again = false;
    work->dirty_tables.count = work->horizons.count = 0;
    work->commit = zd_commit_begin(&engine->setup.publisher, engine->pairing.pair, work->view);
    if (engine->pairing.restored)
        zd_commit_start_over(work->commit);
    bool ok = publish(work, err);
    /* A later writer may have deleted the file. */
    zd_error replaced;
    if (!ok && err->kind == ZD_ERROR_CORRUPT &&
        !zd_commit_log_check_current(engine->log, &replaced))
        *err = replaced;
    if (!ok && err->kind == ZD_ERROR_CORRUPT && zd_commit_find_lost(work->commit, &work->lost, err))
        work->try_again |= work->lost.count > lost;
    work->try_again |= work->faults->list.count > faults && !work->faults->is_total;
    for (; lost < work->lost.count; lost++)
        zd_log(ZD_WARNING,
               "%s is %s, so its rows will be written again from the state; check that disk",
               work->lost.items[lost].path,
               work->lost.items[lost].kind == ZD_MISSING ? "missing" : "damaged");
    zd_commit_free(work->commit);
    return ok;
}

static void note_published_horizons(const flush *work)
{
    ZD_EACH (horizon, work->horizons) {
        const char *table = zd_catalog_table_name(work->engine->catalog, horizon->table_id);
        if (horizon->refused > horizon->published)
            zd_console_log(
                work->console ? work->console : zd_terminal(), ZD_WARNING,
                "%s of \"%s\" from before %.19s UTC altered nothing, as 'keep_days' says",
                zd_count_of(horizon->refused - horizon->published, "change").text, table,
                zd_wall_text(horizon->time).text);
        horizon->published = horizon->refused;
        horizon->published_time = horizon->condensed_until;
        zd_engine_update_horizon(work->engine, *horizon);
    }
}

bool zd_engine_publish(zd_engine *engine, const zd_findings *findings, zd_console *console,
                       zd_error *err)
{
    const zd_recovery *recovery = &engine->setup.recovery;
    zd_retry_unwritable(engine);
    if (atomic_exchange(&engine->has_met_former_writer, false)) {
        engine->takes_over_output = true;
        zd_views_check_all(engine->views);
    }
    zd_view *view =
        zd_finalize_commit(engine, err) && recovery->check_caught_up(recovery->context, err) &&
                zd_confirm_snapshots(engine, err) && zd_condense_expired(engine, console, err)
            ? zd_store_freeze(engine->store, err)
            : NULL;
    if (view == NULL)
        return false;
    /* The tables are listed after the view is frozen, so that none of its changes lacks its table.
     */
    flush work = {engine,  view,     zd_catalog_tables(engine->catalog),
                  console, findings, .faults = zd_commit_log_faults(engine->log)};
    engine->damage.count = 0;
    ZD_EACH (table, work.tables)
        ZD_PUSH(engine->damage, (zd_damage){.table = *table});
    bool ok = attempt(&work, err);
    /* zd_finalize_commit drops the index updates that the failed attempt staged. */
    while (!ok && work.try_again && zd_finalize_commit(engine, err))
        ok = attempt(&work, err);
    if (ok)
        note_published_horizons(&work);
    ok = ok && zd_view_clear_dirty(view, err);
    engine->takes_over_output &= !ok;
    if (ok)
        zd_clear_writable(engine);

    zd_tables_free(&work.tables);
    free(work.dirty_tables.items);
    free(work.horizons.items);
    zd_findings_free(&work.lost);
    zd_view_free(view);
    return ok;
}
