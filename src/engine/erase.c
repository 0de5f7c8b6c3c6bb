/* One shard's part of an erasure, up to the purge. */
#include "internal.h"
#include "suppression.h"

bool zd_engine_open_erasures(zd_engine *engine, zd_error *err)
{
    ZD_SCOPED(zd_erasures_free) zd_erasures erasures = {0};
    bool needs_purge;
    if (!zd_read_purge_due(engine, err) ||
        !zd_apply_erasures(engine, NULL, &erasures, &needs_purge, err))
        return false;
    /* A rebuild may have read erased keys again, while only another process had its config. */
    if (engine->has_dropped_table && erasures.count > 0 && !zd_set_purge_due(engine, true, err))
        return false;
    if (!needs_purge || zd_has_unfinished_erasure(engine))
        return true;
    /* The rest of the purge needs a flush, which a restored state can't make yet. */
    zd_log(ZD_INFO, "the state is older than an erasure, which is now applied to it");
    return zd_store_purge(engine->store, zd_terminal(), err);
}

bool zd_engine_follow_erasures(zd_engine *engine, zd_console *console, zd_error *err)
{
    ZD_LOCK(&engine->publishing);
    ZD_SCOPED(zd_erasures_free) zd_erasures erasures = {0};
    return zd_apply_erasures(engine, console, &erasures, &(bool){false}, err);
}

typedef struct {
    zd_suppression suppression;
    const zd_schema *schema;
} erased_keys;

static bool is_erased(void *context, const zd_type *types, const zd_slice *cells)
{
    erased_keys *keys = context;
    return zd_suppression_is_erasing(&keys->suppression, keys->schema, types, cells);
}

/* A flush leaves the rows in the snapshots, and in the files that merge-on-read deletes from. */
static bool rewrite_files(zd_engine *engine, const zd_table *table, const zd_erasures *erasures,
                          zd_console *console, zd_error *err)
{
    erased_keys keys = {
        zd_suppression_new(engine->config, engine->catalog, erasures->items, erasures->count),
        zd_catalog_schema(engine->catalog, table)};
    zd_commit *commit = zd_commit_begin(&engine->setup.publisher, engine->pairing.pair, NULL);
    zd_table_update *table_update = zd_commit_update_table(commit, keys.schema);
    ZD_SCOPED(zd_ingested_free)
    zd_ingested ingested = zd_ingested_copy(&zd_commit_log_newest(engine->log)->ingested);
    bool ok =
        (!zd_table_update_needs_full_fold(table_update) || zd_fail_evolved(table, err)) &&
        zd_table_update_erase(table_update, (zd_erased_keys){&keys, is_erased}, console, err) &&
        (zd_commit_is_empty(commit) || zd_engine_commit(engine, commit, &ingested, console, err));
    zd_commit_free(commit);
    zd_suppression_free(&keys.suppression);
    return ok && zd_check_published(engine, table, err);
}

bool zd_engine_erase(zd_engine *engine, const zd_table *table, zd_console *console, zd_error *err)
{
    ZD_LOCK(&engine->publishing);
    ZD_SCOPED(zd_erasures_free) zd_erasures erasures = {0};
    /* A rebuild that starts after the first step is kept from taking the keys in. */
    return zd_apply_erasures(engine, console, &erasures, &(bool){false}, err) &&
           zd_check_no_rebuild(engine, err) && zd_engine_publish(engine, NULL, console, err) &&
           zd_check_published(engine, table, err) &&
           rewrite_files(engine, table, &erasures, console, err);
}
