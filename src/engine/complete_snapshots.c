/* Before a flush, stores the complete snapshots that each table's marks show, for the fold to use.
 * A snapshot waits until its rows have been read from all the table's partitions. It is removed
 * again if a mark that arrives later contradicts it, so the result depends only on the marks. */
#include "internal.h"

#include "zipperd/chain/snapshot.h"

#include <stdlib.h>

typedef struct {
    zd_engine *engine;
    zd_view *view;
    zd_offset_map cursors;
    uint32_t shared_id; /* of the database whose events are in `shared`, or 0 */
    zd_changes events, shared;
    zd_snapshots found;
    zd_buf body;
    zd_edits edits;
    bool has_fetched_ends, is_waiting;
} confirming;

static bool read_events(confirming *work, const zd_schema *schema, zd_error *err)
{
    const zd_table *table = schema->table;
    const zd_schema *database = zd_table_is_discovered(table)
                                    ? zd_catalog_schema(work->engine->catalog, table->reader)
                                    : NULL;
    if (database == NULL || database->id != work->shared_id) {
        work->shared.count = work->shared_id = 0;
        if (database != NULL && !zd_view_table_events(work->view, database->id, &work->shared, err))
            return false;
        work->shared_id = database ? database->id : 0;
    }
    work->events.count = 0;
    return zd_view_table_events(work->view, schema->id, &work->events, err);
}

static bool is_same_event(const zd_change *a, const zd_change *b)
{
    return zd_mark_kind_of(a) == zd_mark_kind_of(b) && a->log_time == b->log_time &&
           a->origin.source == b->origin.source && a->origin.place == b->origin.place;
}

static bool is_stored(const confirming *work, const zd_change *event)
{
    ZD_EACH (stored, work->events)
        if (is_same_event(stored, event))
            return true;
    return false;
}

static bool is_found(confirming *work, const zd_change *stored)
{
    ZD_EACH (snapshot, work->found) {
        zd_change event = zd_snapshot_to_event(snapshot, &work->body);
        if (is_same_event(stored, &event))
            return true;
    }
    return false;
}

/* A load stores the end of a snapshot only after all its files. */
static bool is_read(confirming *work, const zd_table *table, const zd_snapshot *snapshot)
{
    if (!zd_is_partition(snapshot->ended_at.source))
        return true;
    zd_snapshot stored;
    ZD_EACH (event, work->events)
        if (zd_snapshot_from_event(event, &stored) && stored.sent_until == snapshot->sent_until &&
            stored.start.source_table == snapshot->start.source_table)
            return true;
    if (!work->has_fetched_ends)
        zd_watermarks_fetch_ends(work->engine->watermarks);
    work->has_fetched_ends = true;
    return zd_watermarks_have_passed(work->engine->watermarks, table, &work->cursors,
                                     snapshot->ended_at, snapshot->end);
}

/* The rows from before the horizon were not stored, so a snapshot from then is left as it is. */
static bool confirm_table(confirming *work, const zd_schema *schema, zd_error *err)
{
    if (!read_events(work, schema, err))
        return false;
    work->found.count = 0;
    zd_find_snapshots(schema->table, &work->events, &work->shared, &work->found);
    int64_t horizon = zd_horizon_of(&work->events);
    ZD_EACH (stored, work->events)
        if (zd_mark_kind_of(stored) == ZD_MARK_COMPLETE && stored->log_time >= horizon &&
            !is_found(work, stored))
            zd_edits_remove_event(&work->edits, schema->id, stored);
    ZD_EACH (snapshot, work->found) {
        zd_change event = zd_snapshot_to_event(snapshot, &work->body);
        if (event.log_time < horizon || is_stored(work, &event))
            continue;
        if (is_read(work, schema->table, snapshot))
            zd_edits_add_event(&work->edits, schema->id, &event);
        else
            work->is_waiting = true;
    }
    if (work->edits.pending.len > 0 && schema->table->snapshots_replace)
        zd_edits_mark_dirty(&work->edits, schema->id, zd_slice_of(""));
    return zd_edits_write(&work->edits, err);
}

static bool confirm_tables(confirming *work, zd_error *err)
{
    ZD_SCOPED(zd_tables_free) zd_tables tables = zd_catalog_tables(work->engine->catalog);
    if (!zd_view_cursors(work->view, &work->cursors, err))
        return false;
    ZD_EACH (table, tables) {
        const zd_schema *schema = zd_catalog_schema(work->engine->catalog, *table);
        /* Damage holds back only that table, and its fold reports it. */
        if (schema != NULL && !confirm_table(work, schema, err) && err->kind != ZD_ERROR_CORRUPT)
            return false;
    }
    return true;
}

bool zd_confirm_snapshots(zd_engine *engine, zd_error *err)
{
    if (!atomic_exchange(&engine->has_new_marks, false))
        return true;
    confirming work = {engine, .edits.store = engine->store};
    work.view = zd_store_drain(engine->store, err) ? zd_store_view(engine->store) : NULL;
    bool ok = work.view != NULL && confirm_tables(&work, err);
    if (!ok || work.is_waiting)
        engine->has_new_marks = true;

    zd_edits_free(&work.edits);
    zd_buf_free(&work.body);
    free(work.found.items);
    free(work.shared.items);
    free(work.events.items);
    zd_offset_map_free(&work.cursors);
    zd_view_free(work.view);
    return ok;
}
