/* The Iceberg tables, which list the files of all shards. Any thread may call these. */
#pragma once

#include "cluster_metadata.h"

#include "zipperd/publish.h"

typedef struct zd_iceberg_committer zd_iceberg_committer;

/* It borrows both. */
zd_iceberg_committer *zd_iceberg_committer_new(const zd_config *config,
                                               const zd_cluster_metadata *metadata);
/* Accepts NULL. */
void zd_iceberg_committer_free(zd_iceberg_committer *iceberg_committer);

/* Brings them in line with every shard's newest commit. */
bool zd_iceberg_committer_update(zd_iceberg_committer *iceberg_committer, zd_error *err);
/* The same, but it trusts nothing that it has read or written before. */
bool zd_iceberg_committer_repair(zd_iceberg_committer *iceberg_committer, zd_error *err);
bool zd_iceberg_committer_verify(zd_iceberg_committer *iceberg_committer, zd_findings *out,
                                 zd_error *err);
