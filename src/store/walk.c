/* Reads keys in order, each with its changes and its placement record. */
#include "history.h"
#include "seeker.h"

#include <stdlib.h>

typedef struct {
    const zd_walk *walk;
    zd_seeker changes, chains;
    zd_history_reader reader;
    zd_buf row_key;
} walker;

static bool take(walker *at, zd_stored_key *stored, zd_error *err)
{
    if (!at->reader.is_damaged)
        return at->walk->take(at->walk->context, stored, err);
    stored->history = NULL;
    zd_rocks_damaged(at->reader.store, "change", err);
    return at->walk->take_damaged != NULL && at->walk->take_damaged(at->walk->context, stored, err);
}

static bool visit(walker *at, zd_slice row_key, zd_error *err)
{
    zd_history_reader *reader = &at->reader;
    /* The key may lie in an entry that the seek leaves. */
    zd_buf_set(&at->row_key, row_key);
    zd_stored_key stored = {zd_buf_slice(&at->row_key), &reader->history, .reader = reader};
    if (!zd_history_read(reader, stored.key, zd_seeker_find(&at->changes, stored.key),
                         at->walk->extent, err))
        return false;

    const zd_range *chains = zd_seeker_find(&at->chains, stored.key);
    if (chains->valid && zd_slice_equal(chains->key, stored.key))
        stored.placed = chains->value;
    if (!zd_range_check(chains, err) || !take(at, &stored, err))
        return false;
    if (reader->history.is_partial) {
        zd_tag last = zd_pack_suffix(UINT64_MAX);
        zd_history_seek(reader, &last);
    }
    return true;
}

static bool is_within(const zd_walk *walk, zd_slice key)
{
    return walk->end.len == 0 || zd_slice_compare(key, walk->end) < 0;
}

static bool visit_all(walker *at, zd_error *err)
{
    zd_range *changes = zd_seeker_find(&at->changes, at->walk->key),
             *chains = zd_seeker_find(&at->chains, at->walk->key);
    while (changes->valid || chains->valid) {
        if (changes->valid && changes->key.len <= ZD_CHANGE_TAG_BYTES)
            return zd_rocks_damaged(at->reader.store, "change", err);
        zd_slice key = changes->valid ? zd_chain_key(changes->key) : chains->key;
        int order = chains->valid ? zd_slice_compare(chains->key, key) : 1;
        if (order < 0)
            key = chains->key;
        if (!is_within(at->walk, key))
            break;
        if (!visit(at, key, err))
            return false;
        if (order <= 0)
            zd_range_next(chains);
    }
    return zd_range_check(changes, err) && zd_range_check(chains, err);
}

static bool visit_dirty(walker *at, const zd_view *view, zd_error *err)
{
    ZD_SCOPED(zd_range_close) zd_range dirty = zd_dirty_open(view, at->walk->table_id);
    for (zd_range_seek(&dirty, at->walk->key); dirty.valid && is_within(at->walk, dirty.key);
         zd_range_next(&dirty))
        if (!visit(at, dirty.key, err))
            return false;
    return zd_range_check(&dirty, err);
}

static bool visit_chosen(walker *at, zd_error *err)
{
    for (zd_slice key; at->walk->next_key(at->walk->context, &key);)
        if (!visit(at, key, err))
            return false;
    return true;
}

bool zd_view_walk(zd_view *view, const zd_walk *walk, zd_error *err)
{
    walker at = {.walk = walk};
    zd_history_reader_init(&at.reader, view->store, walk->table_id);
    zd_slice table = zd_buf_slice(&at.reader.key);
    at.changes = zd_seeker_open(view->store, view->snapshot, ZD_CHANGES_FAMILY, table, NULL);
    at.chains = zd_seeker_open(view->store, view->snapshot, ZD_CHAINS_FAMILY, table, NULL);

    bool ok = walk->which == ZD_ONE_KEY       ? visit(&at, walk->key, err)
              : walk->which == ZD_ALL_KEYS    ? visit_all(&at, err)
              : walk->which == ZD_CHOSEN_KEYS ? visit_chosen(&at, err)
                                              : visit_dirty(&at, view, err);

    zd_history_reader_free(&at.reader);
    zd_seeker_close(&at.changes);
    zd_seeker_close(&at.chains);
    zd_buf_free(&at.row_key);
    return ok;
}

zd_fold *zd_view_new_fold(zd_view *view, const zd_schema *schema, zd_error *err)
{
    zd_changes events = {0};
    zd_fold *fold =
        zd_view_table_events(view, schema->id, &events, err) ? zd_fold_new(schema, &events) : NULL;
    free(events.items);
    return fold;
}
