/* Finds row keys in ascending order, in the changes family or in the chain index. */
#pragma once

#include "rocks.h"

typedef struct {
    zd_range scan;   /* for keys that lie close together */
    zd_range lookup; /* for the others; it is opened when it is first needed */
    const rocksdb_snapshot_t *snapshot;
    const zd_log_times *times;
    zd_column_family family;
    bool is_positioned;
    unsigned misses; /* how many keys in a row the scan has not reached in a few steps */
    zd_buf target;
} zd_seeker;

/* The arguments are those of zd_limited_range_open. */
zd_seeker zd_seeker_open(const zd_store *store, const rocksdb_snapshot_t *snapshot,
                         zd_column_family family, zd_slice prefix, const zd_log_times *times);
/* Returns a range that is at the key's first entry, if it has any. It may skip other keys. */
zd_range *zd_seeker_find(zd_seeker *seeker, zd_slice key);
void zd_seeker_close(zd_seeker *seeker);
