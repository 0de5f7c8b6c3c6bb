/* A seek of a scan reads a block of every file that may have later keys. A lookup reads only those
 * whose Bloom filter has the key, but can't step on to the next one. */
#include "seeker.h"

enum { misses_before_lookups = 3, keys_between_scans = 256 };

zd_seeker zd_seeker_open(const zd_store *store, const rocksdb_snapshot_t *snapshot,
                         zd_column_family family, zd_slice prefix, const zd_log_times *times)
{
    return (zd_seeker){
        zd_limited_range_open(store, snapshot, family, prefix, (zd_range_limits){.times = times}),
        .times = times, .snapshot = snapshot, .family = family};
}

static zd_range *look_up(zd_seeker *seeker, zd_slice key)
{
    static const char zeros[ZD_CHANGE_TAG_BYTES];
    const zd_range *scan = &seeker->scan;
    if (seeker->lookup.iterator == NULL)
        seeker->lookup = zd_limited_range_open(scan->store, seeker->snapshot, seeker->family,
                                               (zd_slice){scan->target.data, scan->prefix_len},
                                               (zd_range_limits){true, seeker->times});
    zd_buf_set(&seeker->target, key);
    zd_put(&seeker->target, (zd_slice){zeros, zd_suffix_bytes(seeker->family)});
    zd_range_seek(&seeker->lookup, zd_buf_slice(&seeker->target));
    return &seeker->lookup;
}

zd_range *zd_seeker_find(zd_seeker *seeker, zd_slice key)
{
    if (seeker->misses++ % keys_between_scans >= misses_before_lookups)
        return look_up(seeker, key);
    if (seeker->is_positioned && zd_range_step_to(&seeker->scan, key))
        seeker->misses = 0;
    else
        zd_range_seek(&seeker->scan, key);
    seeker->is_positioned = true;
    return &seeker->scan;
}

void zd_seeker_close(zd_seeker *seeker)
{
    zd_range_close(&seeker->scan);
    if (seeker->lookup.iterator != NULL)
        zd_range_close(&seeker->lookup);
    zd_buf_free(&seeker->target);
}
