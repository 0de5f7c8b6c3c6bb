/* Commits the files of all shards to the Iceberg tables and to any catalog. One node runs it, but a
 * second one that does not yet know it was replaced does no harm. Any thread may call these. */
#pragma once

#include "cluster_metadata.h"

#include "zipperd/views/views.h"

typedef struct zd_iceberg_committer zd_iceberg_committer;

/* The committer borrows the config and the metadata. Returns NULL on failure. */
zd_iceberg_committer *zd_iceberg_committer_new(const zd_config *config,
                                               const zd_cluster_metadata *metadata, zd_error *err);
/* Gives the catalog a few seconds to catch up. Accepts NULL. */
void zd_iceberg_committer_free(zd_iceberg_committer *committer);

typedef struct {
    bool only_expires; /* it does not look for new commits */
    bool repairs;      /* it checks the stored metadata again */
    bool purges;       /* see zd_iceberg_start_purge */
    bool awaits_catalog;
} zd_show_options;

json_t *zd_show_options_to_json(zd_show_options options);
zd_show_options zd_show_options_from_json(const json_t *json);

/* Updates the Iceberg tables to match the newest commit of every shard. A table that the shards
 * disagree about keeps its last snapshot. */
bool zd_iceberg_committer_show(zd_iceberg_committer *committer, zd_show_options options,
                               zd_error *err);

/* Says up to which commit of each shard no snapshot, and no catalog, names a file that was
 * replaced:
 *
 *   {"shown": [a commit for each shard], "tables": {NAME: [the same, where that is lower]}}
 *
 * It is NULL before the first success. The caller frees it. */
json_t *zd_iceberg_committer_released(zd_iceberg_committer *committer);
/* These two read that, which may be NULL. */
uint64_t zd_shown_commit(const json_t *released, int shard);
uint64_t zd_released_commit(const json_t *released, const char *table, int shard);

/* This only reads, and needs no committer. */
bool zd_verify_cluster_tables(const zd_config *config, const zd_cluster_metadata *metadata,
                              zd_findings *out, zd_error *err);
