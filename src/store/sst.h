/* The form of RocksDB's table files, and writing one. A `cause` is set on failure, as in RocksDB's
 * C API. */
#pragma once

#include <rocksdb/c.h>
#include <stdint.h>

typedef struct zd_sst zd_sst;

/* Makes each key's prefix all of it but that many last bytes. Bloom filters then hold prefixes. */
void zd_rocks_set_suffix(rocksdb_options_t *options, size_t suffix_bytes);

/* Both ends are part of it. */
typedef struct {
    int64_t first, last;
} zd_log_times;

/* Makes iterators skip each file that was created for other log times than these. */
void zd_rocks_skip_other_times(rocksdb_readoptions_t *options, zd_log_times times);

/* The file gets the form that the options ask for. `times` are those of its changes, and may be
 * NULL. Free the result even on failure. */
zd_sst *zd_sst_create(const char *path, const rocksdb_options_t *options, const zd_log_times *times,
                      char **cause);
/* Each key must be greater than the last. */
void zd_sst_put(zd_sst *sst, const char *key, size_t key_len, const char *value, size_t value_len,
                char **cause);
/* Syncs the file. */
void zd_sst_finish(zd_sst *sst, char **cause);
void zd_sst_free(zd_sst *sst);
