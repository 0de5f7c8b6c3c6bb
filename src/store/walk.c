/* Reads keys in order, each with all its changes. */
#include "writes.h"

#include <stdlib.h>

/* A seek visits every level, so it costs about as much as this many steps. */
enum { steps_per_seek = 16 };

/* Reaches keys in ascending order, by steps where they are close together and by seeks where not.
 */
typedef struct {
    zd_range range;
    bool is_positioned;
    unsigned misses; /* how many keys in a row the steps have not reached */
} cursor;

typedef struct {
    const zd_walk *walk;
    zd_store *store;
    cursor changes, chains;

    zd_buf key; /* the table's id, then the row key */
    zd_history history;
    zd_arena bodies;
    rocksdb_pinnableslice_t *fetched;
} walker;

static void go_forward(cursor *at, zd_slice key)
{
    /* Steps that keep falling short are tried only now and then. */
    bool is_sparse = at->misses > 2 && at->misses % steps_per_seek != 0;
    for (int steps = is_sparse ? 1 : steps_per_seek; at->is_positioned; steps--) {
        if (!at->range.valid || zd_slice_compare(at->range.key, key) >= 0) {
            at->misses = 0;
            return;
        }
        if (steps == 0)
            break;
        zd_range_next(&at->range);
    }
    zd_range_seek(&at->range, key);
    at->is_positioned = true;
    at->misses++;
}

static bool fetch_body(void *context, const zd_change *change, zd_slice *body, zd_error *err)
{
    walker *at = context;
    ZD_SCOPED(zd_buf_free) zd_buf key = {0};
    zd_put(&key, zd_buf_slice(&at->key));
    zd_change_put_tag(&key, change);

    char *cause = NULL;
    rocksdb_pinnableslice_destroy(at->fetched);
    at->fetched =
        rocksdb_get_pinned_cf(at->store->db, at->changes.range.options,
                              at->store->families[ZD_CHANGES_FAMILY], key.data, key.len, &cause);
    if (!zd_rocks_check(at->store, "read", cause, err))
        return false;
    zd_slice record;
    record.data = rocksdb_pinnableslice_value(at->fetched, &record.len);
    zd_change stored;
    if (!zd_change_read(zd_slice_from(zd_buf_slice(&key), at->key.len), record, &stored))
        return zd_rocks_damaged(at->store, "change", err);
    *body = stored.body;
    return true;
}

static bool read_history(walker *at, zd_slice key, bool *intact, zd_error *err)
{
    size_t body_budget = at->store->config->memory_bytes / 64;
    at->history.changes.count = 0;
    zd_arena_reset(&at->bodies);
    zd_range *range = &at->changes.range;
    for (go_forward(&at->changes, key); range->valid && zd_slice_starts(range->key, key);
         zd_range_next(range)) {
        zd_change *change = ZD_PUSH(at->history.changes, (zd_change){0});
        if (!zd_change_read(zd_slice_from(range->key, key.len), range->value, change)) {
            *intact = false;
            continue;
        }
        bool fits = at->bodies.used + change->body.len <= body_budget;
        change->body.data =
            fits ? zd_arena_copy(&at->bodies, change->body.data, change->body.len) : NULL;
    }
    return range->valid || zd_range_check(range, err);
}

static bool visit(walker *at, zd_slice row_key, zd_error *err)
{
    at->key.len = sizeof(uint32_t);
    zd_put(&at->key, row_key);
    zd_stored_key stored = {.key = zd_slice_from(zd_buf_slice(&at->key), sizeof(uint32_t)),
                            .history = &at->history};
    bool intact = true;
    if (!read_history(at, stored.key, &intact, err))
        return false;

    const zd_range *chains = &at->chains.range;
    go_forward(&at->chains, stored.key);
    if (chains->valid && zd_slice_equal(chains->key, stored.key))
        stored.placed = chains->value;
    if (!chains->valid && !zd_range_check(chains, err))
        return false;
    if (intact)
        return at->walk->take(at->walk->context, &stored, err);
    stored.history = NULL;
    zd_rocks_damaged(at->store, "change", err);
    return at->walk->take_damaged != NULL &&
           at->walk->take_damaged(at->walk->context, &stored, err);
}

static bool is_within(const zd_walk *walk, zd_slice key)
{
    return walk->end.len == 0 || zd_slice_compare(key, walk->end) < 0;
}

static bool visit_all(walker *at, zd_error *err)
{
    zd_range *changes = &at->changes.range, *chains = &at->chains.range;
    go_forward(&at->changes, at->walk->key);
    go_forward(&at->chains, at->walk->key);
    while (changes->valid || chains->valid) {
        if (changes->valid && changes->key.len <= ZD_CHANGE_TAG_BYTES)
            return zd_rocks_damaged(at->store, "change", err);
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
    walker at = {
        .walk = walk, .store = view->store, .history = {.fetch = fetch_body, .context = &at}};
    zd_put_u32(&at.key, walk->table_id);
    at.changes.range =
        zd_range_open(view->store, view->snapshot, ZD_CHANGES_FAMILY, zd_buf_slice(&at.key));
    at.chains.range =
        zd_range_open(view->store, view->snapshot, ZD_CHAINS_FAMILY, zd_buf_slice(&at.key));

    bool ok = walk->which == ZD_ONE_KEY       ? visit(&at, walk->key, err)
              : walk->which == ZD_ALL_KEYS    ? visit_all(&at, err)
              : walk->which == ZD_CHOSEN_KEYS ? visit_chosen(&at, err)
                                              : visit_dirty(&at, view, err);

    rocksdb_pinnableslice_destroy(at.fetched);
    zd_range_close(&at.changes.range);
    zd_range_close(&at.chains.range);
    zd_buf_free(&at.key);
    free(at.history.changes.items);
    zd_arena_free(&at.bodies);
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
