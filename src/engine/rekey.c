/* A key column's type decides how the key is encoded and sorted. So most widenings of one need a
 * copy of the table's stored changes under new keys. A new mask needs such a copy too. */
#include "internal.h"

#include "zipperd/chain/conversion.h"

#include <stdlib.h>

static const size_t batch_bytes = ZD_MIB;

typedef struct {
    zd_store *store;
    const zd_schema *old, *copy;
    zd_writes *writes;
    zd_conversion conversion;
} copying;

static bool copy_changes(void *context, const zd_stored_key *stored, zd_error *err)
{
    copying *work = context;
    const zd_history *history = stored->history;
    ZD_EACH (each, history->changes) {
        zd_change change = *each;
        if (change.body.data == NULL && !history->fetch(history->context, each, &change.body, err))
            return false;
        zd_slice key = stored->key;
        if (!zd_convert_change(&work->conversion, &key, &change, err))
            return false;
        zd_writes_add_change(work->writes, work->copy->id, key, &change);
        if (zd_writes_size(work->writes) >= batch_bytes &&
            !zd_store_write(work->store, work->writes, true, err))
            return false;
    }
    return true;
}

static bool copy_the_rest(copying *work, zd_view *view, zd_error *err)
{
    uint32_t old_id = work->old->id, id = work->copy->id;
    ZD_SCOPED(zd_offset_map_free) zd_offset_map saved = {0};
    zd_changes events = {0};
    int64_t logged;
    bool ok = zd_view_table_events(view, old_id, &events, err) &&
              zd_view_cursors(view, &saved, err) && zd_view_load_time(view, old_id, &logged, err) &&
              zd_store_set_load_time(work->store, id, logged, err);
    ZD_EACH (event, events)
        zd_writes_add_table_event(work->writes, id, event, false);
    ZD_EACH (each, saved.cursors) {
        zd_cursor cursor = *each;
        cursor.table_id = id;
        if (each->table_id == old_id)
            zd_writes_set_cursor(work->writes, &cursor);
    }
    free(events.items);
    return ok && zd_store_write(work->store, work->writes, false, err);
}

bool zd_copy_converted(zd_store *store, const zd_schema *old, const zd_schema *copy, zd_error *err)
{
    const char *name = old->table->name;
    bool masks = zd_schema_lacks_masks(old);
    if (masks)
        zd_log(ZD_INFO, "masking the stored history of \"%s\"", name);
    else
        zd_log(ZD_INFO, "converting the stored keys of \"%s\" to their new type", name);
    copying work = {store, old, copy, zd_writes_new(), {.old = old}};
    zd_view *view = zd_store_view(store);
    zd_walk walk = {
        .table_id = old->id, .which = ZD_ALL_KEYS, .context = &work, .take = copy_changes};
    bool ok = zd_view_walk(view, &walk, err) && copy_the_rest(&work, view, err) &&
              zd_store_drain(store, err) && zd_store_sync(store, err);
    zd_view_free(view);
    zd_writes_free(work.writes);
    zd_conversion_free(&work.conversion);
    return ok || zd_fail_within(err, "cannot %s of \"%s\"",
                                masks ? "mask the history" : "convert the keys", name);
}
