/* A flush, top to bottom:
 *
 *   1. Finalize the last commit, if a failure left that undone.
 *   2. Freeze a view of the store. Ingestion continues.
 *   3. Fold the dirty keys, plan the partition updates, and stage the updates of the chain index.
 *   4. Write and sync the new files. Sync the store, which must not lose what they show.
 *   5. Commit: link the next manifest.
 *   6. Finalize: update the folders to match the manifest, and adopt the staged updates.
 *   7. Clear the dirty keys.
 *
 * After a crash before 5, the next start deletes the new files. After one past 5, it does 6. Either
 * way the keys are still dirty, and folding them again finds what is left to do.
 *
 * Damage must not stop what it does not concern:
 *
 *   A key's changes        The key keeps its old rows, and stays dirty.
 *   More of the state      3 and 4 are done again without that table, whose keys stay dirty.
 *   An old file, in 4      3 and 4 are done again, and write the file's rows from the state. */
#include "parts.h"

#include <stdlib.h>

typedef struct {
    zd_shard *shard;
    zd_view *view;
    zd_console *console;
    const zd_findings *findings; /* what `verify` found, or NULL */
    zd_findings lost;            /* the files that this flush has found missing or damaged */

    /* The remaining members belong to one attempt. */
    zd_commit *commit;
    zd_dirty_tables dirty_tables;
    bool try_again; /* it has found damage that another attempt can get around */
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

static bool update_table(flush *work, const zd_schema *schema, zd_damage *damage, zd_error *err)
{
    zd_dirty_table dirty = take_dirty_table(&work->dirty_tables, schema->id);
    if (damage->whole)
        return zd_view_defer_table(work->view, schema->id, err);
    damage->keys = 0;
    zd_table_update *table_update = zd_commit_update_table(work->commit, schema);
    if (work->findings != NULL)
        zd_table_update_drop_lost(table_update, work->findings);
    zd_table_update_drop_lost(table_update, &work->lost);
    bool all = dirty.all || zd_table_update_wants_all(table_update);
    if (all)
        zd_table_update_expect_all(table_update);
    if ((!all && dirty.table_id == 0) || zd_shard_refold(work->shard, work->view, schema, all,
                                                         table_update, damage, work->console, err))
        return true;
    if (!err->damaged)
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
    for (size_t i = 0; i < work->shard->config->tables.count; i++) {
        zd_damage *damage = &work->shard->damage[i];
        const zd_schema *schema = zd_shard_schema(work->shard, damage->table);
        if (schema == NULL)
            continue;
        if (!update_table(work, schema, damage, err))
            return false;
        zd_commit_hold_back(work->commit, damage->table->name, zd_is_held_back(damage));
    }
    /* The remaining dirty tables have left the config, or are being rebuilt. */
    ZD_EACH (dirty, work->dirty_tables)
        zd_commit_skip_table(work->commit, dirty->table_id);
    return !work->try_again || zd_fail(err, "the state is damaged");
}

bool zd_shard_commit(zd_shard *shard, zd_commit *commit, json_t *ingestion, zd_console *console,
                     zd_error *err)
{
    shard->staged_token = zd_commit_token(commit);
    return zd_commit_write(commit, console, err) &&
           (shard->config->shard_context == NULL || zd_shard_context_write_journal(shard, err)) &&
           zd_pairing_save(shard, err) && zd_store_sync(shard->store, err) &&
           zd_commit_make(commit, ingestion, err) && zd_pairing_settle(shard, err);
}

static bool publish(flush *work, zd_error *err)
{
    zd_shard *shard = work->shard;
    bool all_letters = work->findings != NULL || shard->restored || shard->takes_over_output;
    if ((shard->takes_over_output && !zd_commit_retire_unlisted(work->commit, err)) ||
        (shard->config->shard_context &&
         !zd_shard_context_note_progress(shard, work->view, work->commit, err)) ||
        !update_tables(work, err) ||
        (shard->hook.run && !shard->hook.run(shard->hook.context, work->view, work->commit, err)) ||
        !zd_store_sync(shard->store, err) ||
        !zd_publish_dead_letters(shard->config, work->view, all_letters, err))
        return false;
    if (zd_commit_is_empty(work->commit))
        return true;
    ZD_SCOPED(zd_document_free) json_t *ingestion = zd_input_log_ingestion(shard, work->view, err);
    return ingestion != NULL && zd_shard_commit(shard, work->commit, ingestion, work->console, err);
}

static bool attempt(flush *work, zd_error *err)
{
    zd_shard *shard = work->shard;
    size_t lost = work->lost.count;
    work->try_again = false;
    work->dirty_tables.count = 0;
    work->commit = zd_commit_begin(shard->publisher, shard->pair);
    if (shard->restored)
        zd_commit_start_over(work->commit);
    bool ok = publish(work, err);
    if (!ok && err->damaged && zd_commit_find_lost(work->commit, &work->lost, err))
        work->try_again |= work->lost.count > lost;
    for (; lost < work->lost.count; lost++)
        zd_log(ZD_WARNING,
               "%s is %s, so its rows will be written again from the state; check that disk",
               work->lost.items[lost].path,
               work->lost.items[lost].kind == ZD_MISSING ? "missing" : "damaged");
    zd_commit_free(work->commit);
    return ok;
}

bool zd_shard_flush_locked(zd_shard *shard, const zd_findings *findings, zd_console *console,
                           zd_error *err)
{
    bool lacks_input;
    zd_view *view = zd_pairing_settle(shard, err) && zd_input_log_check(shard, &lacks_input, err)
                        ? zd_store_freeze(shard->store, err)
                        : NULL;
    if (view == NULL)
        return false;
    for (size_t i = 0; i < shard->config->tables.count; i++)
        shard->damage[i] = (zd_damage){.table = &shard->config->tables.items[i]};
    flush work = {.shard = shard, .view = view, .findings = findings, .console = console};
    bool ok = attempt(&work, err);
    /* zd_pairing_settle drops the index updates that the failed attempt staged. */
    while (!ok && work.try_again && zd_pairing_settle(shard, err))
        ok = attempt(&work, err);
    ok = ok && zd_view_clear_dirty(view, err);
    shard->takes_over_output &= !ok;

    free(work.dirty_tables.items);
    zd_findings_free(&work.lost);
    zd_view_free(view);
    return ok;
}

void zd_shard_on_flush(zd_shard *shard, zd_flush_hook hook)
{
    shard->hook = hook;
}

bool zd_shard_flush(zd_shard *shard, zd_console *console, bool *partial, zd_error *err)
{
    ZD_LOCK(&shard->publishing);
    bool ok = zd_shard_flush_locked(shard, NULL, console, err);
    zd_error later_failure;
    ok = zd_publisher_expire(shard->publisher, ok ? err : &later_failure) && ok;
    *partial = ok && !zd_check_undamaged(shard->damage, shard->config->tables.count, err);
    return ok && !*partial;
}

static bool repair_output(zd_shard *shard, const zd_findings *findings, zd_console *console,
                          zd_error *err)
{
    ZD_LOCK(&shard->publishing);
    return zd_publisher_relink(shard->publisher, findings, err) &&
           zd_shard_flush_locked(shard, findings, console, err) &&
           zd_check_undamaged(shard->damage, shard->config->tables.count, err);
}

bool zd_shard_repair(zd_shard *shard, const zd_findings *findings, zd_console *console,
                     zd_error *err)
{
    return repair_output(shard, findings, console, err) &&
           (shard->config->backup.dir == NULL || !zd_shard_backup_is_failing(shard) ||
            zd_shard_back_up(shard, err));
}
