/* Folds that answer a question: one key's chain, or the rows of one day. */
#include "internal.h"

#include "zipperd/base/clock.h"

typedef struct {
    zd_fold *fold;
    zd_chain *chain;
    const zd_fold_sink *sink;
} lookup;

static bool fold_twice(void *context, const zd_stored_key *stored, zd_error *err)
{
    const lookup *query = context;
    zd_chain again;
    return zd_fold_key(query->fold, stored->history, &(zd_fold_sink){0}, query->chain, err) &&
           zd_fold_key(query->fold, stored->history, query->sink, &again, err);
}

bool zd_check_converted(const zd_schema *schema, zd_error *err)
{
    const zd_table *table = schema->table;
    if (zd_schema_lacks_masks(schema))
        return zd_fail(err, "\"%s\" has a new mask; run `zipperd flush` to mask its stored history",
                       table->name);
    if (schema->stored_key_types != NULL)
        return zd_fail(
            err, "the key of \"%s\" has a new type; run `zipperd flush` to convert the stored keys",
            table->name);
    return true;
}

bool zd_engine_history(zd_engine *engine, const zd_table *table, zd_slice key, zd_chain *chain,
                       const zd_fold_sink *sink, zd_error *err)
{
    *chain = (zd_chain){0};
    if (engine->store == NULL)
        return true;
    zd_error told_by_ingestion; /* a store that can't be written can still be read */
    zd_store_drain(engine->store, &told_by_ingestion);
    const zd_schema *schema;
    zd_view *view = zd_engine_view_table(engine, table, &schema);
    lookup query = {zd_view_new_fold(view, schema, err), chain, sink};
    zd_walk walk = {.table_id = schema->id,
                    .which = ZD_ONE_KEY,
                    .key = key,
                    .context = &query,
                    .take = fold_twice};
    bool ok = query.fold != NULL && zd_check_converted(schema, err) &&
              (schema->table == table || zd_fail_evolved(table, err)) &&
              zd_view_walk(view, &walk, err);
    zd_fold_free(query.fold);
    zd_view_free(view);
    return ok;
}

static bool check_not_expired(zd_engine *engine, const zd_schema *schema, int64_t day_end,
                              zd_error *err)
{
    int64_t horizon = zd_engine_horizon(engine, schema->id).time;
    return day_end >= horizon ||
           zd_fail(err, "the history of \"%s\" before %.19s UTC has expired; choose a later day",
                   schema->table->name, zd_wall_text(horizon).text);
}

bool zd_engine_snapshot(zd_engine *engine, const zd_table *table, int32_t day, zd_console *console,
                        uint64_t *rows, zd_error *err)
{
    /* Flush first, so that the snapshot's commit has no other work, such as a changed config. */
    ZD_LOCK(&engine->publishing);
    if (!zd_engine_publish(engine, NULL, console, err) || !zd_check_published(engine, table, err))
        return false;

    const zd_schema *schema;
    zd_view *view = zd_engine_view_table(engine, table, &schema);
    zd_commit *commit = zd_commit_begin(&engine->setup.publisher, engine->pairing.pair, NULL);
    zd_table_update *table_update = zd_commit_update_table(commit, schema);
    int64_t day_end = zd_zone_instant(table->zone, (day + 1) * ZD_DAY);
    *rows = 0;

    ZD_SCOPED(zd_ingested_free)
    zd_ingested ingested = zd_ingested_copy(&zd_commit_log_newest(engine->log)->ingested);
    /* Only a flush writes the other outputs again, as a table that has evolved since then needs. */
    bool ok = check_not_expired(engine, schema, day_end, err) &&
              (!zd_table_update_needs_full_fold(table_update) || zd_fail_evolved(table, err)) &&
              zd_fold_snapshot(view, schema, day, table_update, console, rows, err) &&
              zd_engine_commit(engine, commit, &ingested, console, err) &&
              zd_check_published(engine, table, err);

    zd_commit_free(commit);
    zd_view_free(view);
    return ok;
}
