/* Splits the keys of a walk into parts of about equal size, for threads to share. */
#include "rocks.h"

#include <stdlib.h>

/* A part with fewer keys is not worth a thread and its seeks, each of which visits many files. */
enum { part_keys_min = 1024, samples_max = 1024 };

/* Evenly spaced keys, from the first on. */
typedef ZD_LIST(zd_slice) sample;

/* Closes the range. */
static bool take_sample(zd_view *view, zd_range opened, uint64_t stride, sample *out, zd_error *err)
{
    ZD_SCOPED(zd_range_close) zd_range range = opened;
    uint64_t seen = 0;
    out->count = 0;
    ZD_RANGE_EACH (&range) {
        if (seen++ % stride != 0)
            continue;
        if (out->count == samples_max) {
            out->count /= 2;
            for (size_t i = 0; i < out->count; i++)
                out->items[i] = out->items[2 * i];
            stride *= 2;
        }
        ZD_PUSH(*out, (zd_slice){zd_arena_copy(&view->arena, range.key.data, range.key.len),
                                 range.key.len});
    }
    return zd_range_check(&range, err);
}

/* Samples keys from the cheapest source that has enough of them. Runs write landmarks so that a
 * long scan of the dirty keys can be avoided. */
static bool find_cuts(zd_view *view, const zd_walk *whole, size_t wanted, sample *out,
                      zd_error *err)
{
    ZD_SCOPED(zd_buf_free) zd_buf table = {0};
    zd_put_u32(&table, whole->table_id);
    if (whole->which == ZD_ALL_KEYS &&
        !take_sample(
            view,
            zd_range_open(view->store, view->snapshot, ZD_CHAINS_FAMILY, zd_buf_slice(&table)),
            part_keys_min, out, err))
        return false;
    if (out->count < wanted &&
        !take_sample(view, zd_dirty_open(view, whole->table_id | ZD_LANDMARKS), 1, out, err))
        return false;
    return out->count >= wanted ||
           take_sample(view, zd_dirty_open(view, whole->table_id), part_keys_min, out, err);
}

bool zd_view_split(zd_view *view, const zd_walk *whole, size_t parts_max, zd_walks *out,
                   zd_error *err)
{
    sample cuts = {0};
    bool ok = find_cuts(view, whole, parts_max, &cuts, err);
    size_t parts = ZD_MIN(parts_max, cuts.count);
    ZD_PUSH(*out, *whole);
    for (size_t i = 1; i < parts; i++) {
        zd_slice cut = cuts.items[i * cuts.count / parts];
        out->items[out->count - 1].end = cut;
        ZD_PUSH(*out, *whole)->key = cut;
    }
    free(cuts.items);
    return ok;
}
