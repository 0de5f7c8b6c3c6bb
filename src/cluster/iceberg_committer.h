/* Commits the files of all shards to the shared Iceberg tables. Any thread may call these. */
#pragma once

#include "cluster_metadata.h"

#include "zipperd/views/views.h"

typedef struct zd_iceberg_committer zd_iceberg_committer;

/* The committer borrows the config and the metadata. */
zd_iceberg_committer *zd_iceberg_committer_new(const zd_config *config,
                                               const zd_cluster_metadata *metadata,
                                               zd_documents *problems);
/* Accepts NULL. */
void zd_iceberg_committer_free(zd_iceberg_committer *committer);

/* Updates the Iceberg tables to match the newest commit of every shard. */
bool zd_iceberg_committer_update(zd_iceberg_committer *committer, zd_error *err);
/* The follower for the commit log of any one shard. */
zd_follower zd_iceberg_committer_follower(zd_iceberg_committer *committer);
bool zd_iceberg_committer_verify(zd_iceberg_committer *committer, zd_findings *out, zd_error *err);
