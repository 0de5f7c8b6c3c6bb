/* Keeps out of the state what an erasure covers, and the changes from before their table's horizon.
 * The changes that came in time have been condensed by then, and the fold could not tell a repeat
 * of one from a new one. */
#include "erased_letters.h"
#include "internal.h"

#include <stdlib.h>

static int compare_horizons(const void *a, const void *b)
{
    return ZD_COMPARE(((const zd_horizon *)a)->table_id, ((const zd_horizon *)b)->table_id);
}

/* The caller holds `admitting`. */
static zd_horizon *find(const zd_engine *engine, uint32_t table_id)
{
    if (engine->horizons.count == 0)
        return NULL;
    return bsearch(&(zd_horizon){.table_id = table_id}, engine->horizons.items,
                   engine->horizons.count, sizeof(zd_horizon), compare_horizons);
}

static zd_horizon no_horizon(uint32_t table_id)
{
    return (zd_horizon){table_id, ZD_NO_HORIZON, ZD_NO_HORIZON, .published_time = ZD_NO_HORIZON};
}

static void set_time(zd_engine *engine, uint32_t table_id, int64_t time)
{
    if (find(engine, table_id) == NULL) {
        ZD_PUSH(engine->horizons, no_horizon(table_id));
        ZD_SORT(engine->horizons, compare_horizons);
    }
    find(engine, table_id)->time = time;
}

bool zd_engine_read_horizons(zd_engine *engine, zd_error *err)
{
    ZD_LOCK(&engine->admitting);
    ZD_SCOPED(zd_tables_free) zd_tables tables = zd_catalog_tables(engine->catalog);
    zd_view *view = zd_store_view(engine->store);
    zd_changes events = {0};
    bool ok = true;
    ZD_EACH (table, tables) {
        const zd_schema *schema = zd_catalog_schema(engine->catalog, *table);
        events.count = 0;
        /* Damage holds back only that table, and its flush reports it. */
        ok = ok && (schema == NULL || zd_view_table_events(view, schema->id, &events, err) ||
                    err->kind == ZD_ERROR_CORRUPT);
        if (schema != NULL && zd_horizon_of(&events) != ZD_NO_HORIZON)
            set_time(engine, schema->id, zd_horizon_of(&events));
    }
    free(events.items);
    zd_view_free(view);
    return ok;
}

static bool is_admitted(void *context, uint32_t table_id, zd_slice key, const zd_change *change)
{
    (void)key;
    zd_horizon *horizon = find(context, table_id);
    if (horizon == NULL)
        return true;
    const zd_stored_version *version = &change->version;
    bool has_expired =
        change->op != ZD_STORED_VERSION
            ? change->log_time < horizon->time
            : version->kind == ZD_IMPORTED && !version->open && version->end < horizon->time;
    horizon->refused += has_expired;
    return !has_expired;
}

typedef struct {
    zd_engine *engine;
    uint32_t table_id;       /* of the last change */
    const zd_schema *schema; /* of that table, or NULL */
    zd_buf message;
    uint64_t changes, letters; /* that were kept out */
} suppressing;

static bool is_not_erased(void *context, uint32_t table_id, zd_slice key, const zd_change *change)
{
    suppressing *work = context;
    zd_suppression *suppression = &work->engine->suppression;
    if (change->log_time > suppression->latest)
        return true;
    if (table_id != work->table_id)
        work->schema = zd_catalog_schema_with_id(work->engine->catalog, table_id);
    work->table_id = table_id;
    bool is_erased = work->schema && zd_suppression_covers(suppression, work->schema, key, change);
    work->changes += is_erased;
    return !is_erased;
}

static zd_letter_verdict filter_letter(void *context, zd_dead_letter *letter)
{
    static zd_throttle throttle;
    suppressing *work = context;
    zd_letter_verdict verdict;
    zd_error err;
    if (zd_suppress_in_letter(&work->engine->suppression, work->engine->setup.publisher.shard,
                              letter, &work->message, &verdict, &err)) {
        work->letters += verdict != ZD_LETTER_KEPT;
        return verdict;
    }
    if (zd_throttle_allows(&throttle, 2))
        zd_log(ZD_ERROR,
               "%s is not kept as a dead letter, since it may have an erased key; replay it with "
               "`zipperd backfill`: %s",
               letter->where, err.text);
    return ZD_LETTER_DROPPED;
}

static void suppress_erased(zd_engine *engine, zd_writes *writes)
{
    static zd_throttle throttle;
    suppressing work = {.engine = engine};
    zd_writes_filter(writes, is_not_erased, &work);
    zd_writes_filter_letters(writes, filter_letter, &work);
    zd_buf_free(&work.message);
    if (work.changes + work.letters > 0 && zd_throttle_allows(&throttle, 1))
        zd_log(ZD_INFO, "kept out %s and %s of erased keys",
               zd_count_of(work.changes, "change").text,
               zd_count_of(work.letters, "dead letter").text);
}

void zd_engine_suppress(zd_engine *engine, const zd_erasures *erasures)
{
    zd_suppression replacement =
        zd_suppression_new(engine->config, engine->catalog, erasures->items, erasures->count);
    /* This warns now of each erasure that the config has made ineffective. */
    ZD_EACH (set, replacement.sets) {
        const zd_table *table = zd_catalog_table(engine->catalog, set->table, &(zd_error){0});
        const zd_schema *schema = table ? zd_catalog_schema(engine->catalog, table) : NULL;
        if (schema != NULL)
            zd_erased_set_bind(&replacement, set, schema);
    }
    ZD_LOCK(&engine->admitting);
    zd_suppression_free(&engine->suppression);
    engine->suppression = replacement;
}

bool zd_engine_admit(zd_engine *engine, zd_writes *writes, bool more_follows, zd_error *err)
{
    ZD_LOCK(&engine->admitting);
    if (engine->suppression.sets.count > 0)
        suppress_erased(engine, writes);
    if (engine->horizons.count > 0)
        zd_writes_filter(writes, is_admitted, engine);
    return zd_store_write(engine->store, writes, more_follows, err);
}

zd_horizon zd_engine_horizon(zd_engine *engine, uint32_t table_id)
{
    ZD_LOCK(&engine->admitting);
    const zd_horizon *horizon = find(engine, table_id);
    return horizon ? *horizon : no_horizon(table_id);
}

bool zd_engine_raise_horizon(zd_engine *engine, uint32_t table_id, int64_t time, zd_error *err)
{
    ZD_LOCK(&engine->admitting);
    ZD_SCOPED(zd_edits_free) zd_edits edits = {.store = engine->store};
    const zd_horizon *old = find(engine, table_id);
    assert(old == NULL || old->time < time);
    if (old != NULL)
        zd_edits_remove_event(&edits, table_id, &(zd_change){.log_time = old->time});
    zd_edits_add_event(&edits, table_id, &(zd_change){.op = ZD_HORIZON, .log_time = time});
    if (!zd_store_drain(engine->store, err) || !zd_edits_write(&edits, err))
        return false;
    set_time(engine, table_id, time);
    return true;
}

void zd_engine_update_horizon(zd_engine *engine, zd_horizon horizon)
{
    ZD_LOCK(&engine->admitting);
    zd_horizon *kept = find(engine, horizon.table_id);
    horizon.refused = kept->refused;
    *kept = horizon;
}
