/* The cluster metadata marks an output directory as a cluster's. It is stored as the newest
 * manifest in the folder that a single machine would use, and lists no files. Its token is in the
 * path of everything that the cluster keeps:
 *
 *   output_dir/_cluster/TOKEN/log/        what has changed since; see metadata_log.h
 *                             shards/N/   manifests and journals
 *                             problems/   the saved problems; source_fields/ has the known fields
 *   backup.dir/TOKEN/spare-REVISION       a copy of this metadata, in case the output is lost
 *   backup.dir/TOKEN/N/db/                the shard's backups
 *   state_dir/TOKEN/N/                    a copy of its state
 *
 * A reshard creates all of these under a new token, and then commits new cluster metadata. */
#pragma once

#include "zipperd/commit_log/commit_log.h"
#include "zipperd/schema/catalog.h"

typedef struct {
    zd_storage *storage; /* of output_dir */
    const char *output_dir;
    uint64_t token; /* 0 where there is no cluster */
    uint64_t pair, base;
    int shards;
    /* {"shards", "topic", "outline": {SETTING: value}, "catalog", "sources"}, as they were when the
     * cluster was made */
    json_t *initial;
    const char *topic; /* the internal topic; also the name of the shards' consumer group */
    char name[17];     /* the token as text */
} zd_cluster_metadata;

/* The token is 0 if the manifest has no cluster metadata. The result borrows the storage and
 * output_dir. */
zd_cluster_metadata zd_cluster_metadata_of(zd_storage *storage, const char *output_dir,
                                           const zd_manifest *manifest);
void zd_cluster_metadata_free(zd_cluster_metadata *metadata);

/* Builds the manifest that would follow `last` and create the config's cluster. `sources` may be
 * NULL. */
zd_manifest zd_cluster_metadata_draft(const zd_config *config, const zd_manifest *last,
                                      json_t *catalog, json_t *sources);
/* Reads the newest manifest of the root folder. The caller frees *out even after a failure. */
bool zd_root_read(zd_storage *output, const zd_config *config, zd_manifest *out, zd_error *err);
/* Makes a manifest the newest of the root folder, durably. */
bool zd_root_commit(zd_storage *output, const zd_config *config, zd_manifest *manifest,
                    zd_error *err);
/* Fails with ZD_ERROR_FENCED if a reshard has replaced this metadata. */
bool zd_cluster_metadata_check_current(const zd_cluster_metadata *metadata, zd_error *err);

/* The caller frees these. `below` may be empty. */
char *zd_cluster_metadata_path(const zd_cluster_metadata *metadata, const char *below);
char *zd_cluster_metadata_shard_folder(const zd_cluster_metadata *metadata, int shard);
char *zd_cluster_metadata_state_dir(const zd_cluster_metadata *metadata, const zd_config *config,
                                    int shard);
bool zd_is_cluster_token(const char *name);
/* Whether state_dir has a copy of the shard's state, however old. */
bool zd_has_local_copy(const zd_cluster_metadata *metadata, const zd_config *config, int shard);

static inline zd_shard zd_cluster_shard(const zd_cluster_metadata *metadata, int index)
{
    return (zd_shard){index, metadata->shards, metadata->base};
}
