/* A flush, top to bottom:
 *
 *   1. Settle the last commit, if a failure left that undone.
 *   2. Seal a view of the store. Intake goes on.
 *   3. Fold the touched keys, plan the edits, and stage the updates of the chain index.
 *   4. Write and sync the new files. Sync the store, which must not lose what they show.
 *   5. Commit: link the next manifest.
 *   6. Settle: bring the folders in line, and adopt the staged updates.
 *   7. Forget what was touched.
 *
 * After a crash before 5, the next start deletes the new files. After one past 5, it does 6. Either
 * way the keys are still touched, and folding them again finds what is left to do. */
#include "parts.h"

#include <stdlib.h>

typedef struct {
    zd_shard *shard;
    zd_view *view;
    zd_commit *commit;
    zd_touches touches;
    zd_console *console;
} flush;

/* Takes the table off the list of those touched. Its id is 0 if it was not there. */
static zd_touch take_touch(zd_touches *touches, uint32_t table_id)
{
    ZD_EACH (touch, *touches) {
        if (touch->table_id == table_id) {
            zd_touch taken = *touch;
            *touch = touches->items[--touches->count];
            return taken;
        }
    }
    return (zd_touch){0};
}

static bool revise_table(flush *work, const zd_schema *schema, const zd_findings *findings,
                         zd_error *err)
{
    zd_touch touch = take_touch(&work->touches, schema->id);
    zd_revision *revision = zd_commit_revise(work->commit, schema);
    if (findings != NULL)
        zd_revision_drop_lost(revision, findings);
    bool all = touch.all || zd_revision_wants_all(revision);
    if (all)
        zd_revision_expect_all(revision);
    return (!all && touch.table_id == 0) ||
           zd_shard_refold(work->shard, work->view, schema, all, revision, work->console, err);
}

static bool revise_tables(flush *work, const zd_findings *findings, zd_error *err)
{
    if (!zd_view_touched_tables(work->view, &work->touches, err))
        return false;
    ZD_EACH (table, work->shard->config->tables) {
        const zd_schema *schema = zd_shard_schema(work->shard, table);
        if (schema != NULL && !revise_table(work, schema, findings, err))
            return false;
    }
    /* These are of tables that have left the config, or are being rebuilt. */
    ZD_EACH (touch, work->touches)
        zd_commit_pass_over(work->commit, touch->table_id);
    return true;
}

bool zd_shard_commit(zd_shard *shard, zd_commit *commit, json_t *intake, zd_console *console,
                     zd_error *err)
{
    shard->staged_token = zd_commit_token(commit);
    return zd_commit_write(commit, console, err) &&
           (shard->config->seat == NULL || zd_seat_write_journal(shard, err)) &&
           zd_pairing_save(shard, err) && zd_store_sync(shard->store, err) &&
           zd_commit_make(commit, intake, err) && zd_pairing_settle(shard, err);
}

static bool publish(flush *work, const zd_findings *findings, zd_error *err)
{
    zd_shard *shard = work->shard;
    bool all_letters = findings != NULL || shard->restored || shard->succeeding;
    if ((shard->succeeding && !zd_commit_retire_unlisted(work->commit, err)) ||
        (shard->config->seat && !zd_seat_note_progress(shard, work->view, work->commit, err)) ||
        !revise_tables(work, findings, err) ||
        (shard->hook.run && !shard->hook.run(shard->hook.context, work->view, work->commit, err)) ||
        !zd_store_sync(shard->store, err) ||
        !zd_publish_letters(shard->config, work->view, all_letters, err))
        return false;
    if (zd_commit_is_empty(work->commit))
        return true;
    ZD_SCOPED(zd_document_free) json_t *intake = zd_ledger_intake(shard, work->view, err);
    return intake != NULL && zd_shard_commit(shard, work->commit, intake, work->console, err);
}

bool zd_shard_flush_locked(zd_shard *shard, const zd_findings *findings, zd_console *console,
                           zd_error *err)
{
    bool owes;
    zd_view *view = zd_pairing_settle(shard, err) && zd_ledger_check(shard, &owes, err)
                        ? zd_store_seal(shard->store, err)
                        : NULL;
    if (view == NULL)
        return false;
    flush work = {
        .shard = shard,
        .view = view,
        .commit = zd_commit_begin(shard->publisher, shard->pair),
        .console = console,
    };
    if (shard->restored)
        zd_commit_start_over(work.commit);
    bool ok = publish(&work, findings, err) && zd_view_retire(view, err);
    shard->succeeding &= !ok;

    zd_commit_free(work.commit);
    free(work.touches.items);

    zd_view_free(view);
    return ok;
}

void zd_shard_on_flush(zd_shard *shard, zd_flush_hook hook)
{
    shard->hook = hook;
}

bool zd_shard_flush(zd_shard *shard, zd_console *console, zd_error *err)
{
    ZD_LOCK(&shard->publishing);
    bool ok = zd_shard_flush_locked(shard, NULL, console, err);
    zd_error later_failure;
    return zd_publisher_expire(shard->publisher, ok ? err : &later_failure) && ok;
}

bool zd_shard_repair(zd_shard *shard, const zd_findings *findings, zd_console *console,
                     zd_error *err)
{
    ZD_LOCK(&shard->publishing);
    return zd_publisher_relink(shard->publisher, findings, err) &&
           zd_shard_flush_locked(shard, findings, console, err);
}
