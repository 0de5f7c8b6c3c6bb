/* Brings the state in line with the records of erasures. It finds their keys by hashing every key
 * of the table, so it notes which records it has done that for. */
#include "erased_letters.h"
#include "erasure_files.h"
#include "internal.h"

#include <stdlib.h>

enum { keys_per_report = 1024 };

static const char applied_name[] = "applied_erasures";

typedef struct {
    zd_engine *engine;
    zd_suppression *suppression;
    const zd_schema *schema;
    zd_edits edits;
    zd_writes *writes;
    zd_progress progress;
    zd_changes covered;
    uint64_t keys, removed;
} sweeping;

static bool sweep_key(void *context, const zd_stored_key *stored, zd_error *err)
{
    sweeping *work = context;
    if (++work->keys % keys_per_report == 0)
        zd_progress_show(&work->progress, work->keys, -1);
    zd_key_verdict verdict = zd_suppression_judge_key(work->suppression, work->schema, stored->key);
    if (verdict == ZD_NOT_ERASED)
        return true;
    const zd_history *history = stored->history;
    work->covered.count = 0;
    ZD_EACH (each, history->changes) {
        zd_change change = *each;
        if (change.body.data == NULL && !history->fetch(history->context, each, &change.body, err))
            return false;
        if (zd_suppression_covers(work->suppression, work->schema, stored->key, &change))
            ZD_PUSH(work->covered, *each);
    }
    work->removed += work->covered.count;
    return zd_edits_replace(&work->edits, stored, &work->covered, &(zd_changes){0}, err) &&
           zd_edits_write_if_full(&work->edits, err);
}

static bool sweep_damaged_key(void *context, const zd_stored_key *stored, zd_error *err)
{
    sweeping *work = context;
    if (zd_suppression_judge_key(work->suppression, work->schema, stored->key) != ZD_ERASED)
        return true;
    work->removed++;
    return zd_store_drop_key(work->engine->store, work->schema->id, stored->key, err);
}

static bool sweep_table(sweeping *work, const zd_table *table, zd_error *err)
{
    zd_view *view = zd_engine_view_table(work->engine, table, &work->schema);
    zd_walk walk = {work->schema->id, ZD_ALL_KEYS, .context = work, .take = sweep_key,
                    .take_damaged = sweep_damaged_key};
    bool ok = zd_view_walk(view, &walk, err) && zd_edits_write(&work->edits, err);
    zd_view_free(view);
    return ok || zd_fail_within(err, "cannot remove the erased keys of \"%s\"", table->name);
}

static bool sweep_letter(void *context, const zd_dead_letter *stored, zd_error *err)
{
    sweeping *work = context;
    ZD_SCOPED(zd_buf_free) zd_buf message = {0};
    zd_dead_letter letter = *stored;
    zd_letter_verdict verdict;
    if (!zd_suppress_in_letter(work->suppression, work->engine->setup.publisher.shard, &letter,
                               &message, &verdict, err))
        return false;
    if (verdict == ZD_LETTER_KEPT)
        return true;
    work->removed++;
    zd_writes_dead_letter(work->writes, ZD_DEAD_LETTER_REMOVE, stored);
    if (verdict == ZD_LETTER_CHANGED)
        zd_writes_dead_letter(work->writes, ZD_DEAD_LETTER_ADD, &letter);
    return zd_store_write(work->engine->store, work->writes, false, err);
}

static bool sweep_letters(sweeping *work, zd_error *err)
{
    zd_view *view = zd_store_view(work->engine->store);
    bool ok = zd_view_dead_letters(view, ZD_ALL_BUNDLES, sweep_letter, work, err);
    zd_view_free(view);
    return ok;
}

/* Lists the tables that have a record which is not in `applied`, and adds those records to it,
 * each with its table's id, so that a rebuilt table is looked at again. A
 * table that has left the config, or must be rebuilt first, is left for a later start. */
static zd_tables take_unapplied(zd_engine *engine, const zd_erasures *erasures, json_t *applied)
{
    zd_tables tables = {0};
    ZD_EACH (erasure, *erasures) {
        ZD_SCOPED(zd_text_free) char *name = zd_erasure_name(erasure);
        const zd_table *table = zd_catalog_table(engine->catalog, erasure->table, &(zd_error){0});
        const zd_schema *schema = table ? zd_catalog_schema(engine->catalog, table) : NULL;
        if (schema == NULL || zd_member_long(applied, name) == schema->id)
            continue;
        json_object_set_new(applied, name, json_integer(schema->id));
        bool is_listed = false;
        ZD_EACH (listed, tables)
            is_listed |= (*listed)->index == table->index;
        if (!is_listed)
            ZD_PUSH(tables, table);
    }
    return tables;
}

static bool sweep(zd_engine *engine, const zd_erasures *erasures, zd_tables tables,
                  zd_console *console, uint64_t *removed, zd_error *err)
{
    ZD_SCOPED(zd_suppression_free)
    zd_suppression suppression =
        zd_suppression_new(engine->config, engine->catalog, erasures->items, erasures->count);
    sweeping work = {engine, &suppression, .edits.store = engine->store, .writes = zd_writes_new(),
                     .progress = zd_progress_start(console, "erasing", "chains")};
    bool ok = zd_store_drain(engine->store, err);
    ZD_EACH (table, tables)
        ok = ok && sweep_table(&work, *table, err);
    ok = ok && sweep_letters(&work, err);
    zd_edits_free(&work.edits);
    free(work.covered.items);
    zd_writes_free(work.writes);
    *removed = work.removed;
    return ok;
}

static void replace_problems(zd_engine *engine, const zd_problems *problems)
{
    ZD_LOCK(&engine->lock);
    zd_problems_free(&engine->erasure_problems);
    zd_problems_add_all(&engine->erasure_problems, problems);
}

bool zd_apply_erasures(zd_engine *engine, zd_console *console, zd_erasures *erasures,
                       bool *needs_purge, zd_error *err)
{
    assert(zd_is_locked(&engine->publishing));
    *needs_purge = false;
    ZD_SCOPED(zd_problems_free) zd_problems problems = {0};
    if (!zd_erasures_exchange(engine->setup.publisher.storage, engine->config, engine->store,
                              erasures, &problems, err))
        return false;
    replace_problems(engine, &problems);
    if (erasures->count == 0)
        return true;
    zd_engine_suppress(engine, erasures);

    ZD_SCOPED(zd_document_free) json_t *applied = NULL;
    if (!zd_store_get(engine->store, applied_name, &applied, err))
        return false;
    if (applied == NULL)
        applied = json_object();
    ZD_SCOPED(zd_tables_free) zd_tables tables = take_unapplied(engine, erasures, applied);
    if (tables.count == 0)
        return true;
    /* The mark comes first, so that no crash leaves a removal without it. A state that was filled
     * from a reshard or from the files has no older entries, unless this removes some. */
    bool was_due = engine->is_purge_due;
    uint64_t removed;
    if (!zd_set_purge_due(engine, true, err) ||
        !sweep(engine, erasures, tables, console, &removed, err))
        return false;
    *needs_purge = was_due || removed > 0 || engine->pairing.restored;
    return zd_set_purge_due(engine, *needs_purge, err) &&
           zd_store_put(engine->store, applied_name, applied, err) &&
           zd_store_sync(engine->store, err);
}

bool zd_engine_add_erasure_problems(zd_engine *engine, zd_problems *problems, zd_error *err)
{
    if (!engine->setup.writer)
        return zd_add_erasure_problems(engine->setup.publisher.storage, engine->config, problems,
                                       err);
    ZD_LOCK(&engine->lock);
    zd_problems_add_all(problems, &engine->erasure_problems);
    return true;
}
