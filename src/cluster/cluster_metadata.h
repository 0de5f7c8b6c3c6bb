/* The cluster metadata marks an output directory as a cluster's. It is stored as the newest
 * manifest in the folder that a single machine would use, and lists no files. It holds the config
 * that all nodes must share, and its token is in the path of everything that the cluster keeps:
 *
 *   output_dir/_cluster/TOKEN/shards/N/   manifests, journals and the owner's fencing directory
 *                             sources/    the source numbers that were given out
 *                             requests/   commands for the owners, and their answers
 *                             nodes/      the last heartbeat of each node
 *   backup.dir/TOKEN/spare                a copy of this metadata, in case the output is lost
 *   backup.dir/TOKEN/N/OWNER/db/          the shard's backups
 *   state_dir/TOKEN/N/                    a copy of its state
 *
 * A reshard creates all of these under a new token, and then commits new cluster metadata. */
#pragma once

#include "zipperd/manifest.h"
#include "zipperd/shard_context.h"

typedef struct {
    const char *output_dir;
    uint64_t token; /* 0 where there is no cluster */
    uint64_t pair, base;
    int shards;
    /* {"shards", "topic", "outline": {SETTING: value}, "catalog", "sources"} */
    json_t *shared_config;
    const char *topic; /* the internal topic; also the name of the shards' consumer group */
    char name[17];     /* the token as text */
} zd_cluster_metadata;

/* The token is 0 if the manifest has no cluster metadata. The result borrows output_dir. */
zd_cluster_metadata zd_cluster_metadata_of(const char *output_dir, const zd_manifest *manifest);
void zd_cluster_metadata_free(zd_cluster_metadata *metadata);

/* Builds the manifest that would follow `last` and create the config's cluster. `sources` may be
 * NULL. */
zd_manifest zd_cluster_metadata_draft(const zd_config *config, const zd_manifest *last,
                                      json_t *catalog, json_t *sources);
/* Reads the current metadata. With `founding`, it creates the cluster if the output is new. */
bool zd_cluster_metadata_open(const zd_config *config, bool founding, zd_cluster_metadata *out,
                              zd_error *err);
/* Copies the metadata into backup.dir, unless a copy is there already. */
bool zd_cluster_metadata_back_up(const zd_cluster_metadata *metadata, const zd_config *config,
                                 zd_error *err);
/* Commits the newest copy from backup.dir, if there is one, to an output that has no manifest. */
bool zd_cluster_metadata_restore(const zd_config *config, zd_error *err);
/* Fails, naming the first difference, unless the config matches the shared config. */
bool zd_cluster_metadata_check_config(const zd_cluster_metadata *metadata, const zd_config *config,
                                      zd_error *err);
/* Fails with err->busy if a reshard has replaced this metadata. */
bool zd_cluster_metadata_check_current(const zd_cluster_metadata *metadata, zd_error *err);
/* Makes the same check, and locks out reshards until *fd is closed. It also fails with err->busy
 * while a reshard runs. */
bool zd_cluster_metadata_lock(const zd_cluster_metadata *metadata, int *fd, zd_error *err);

/* The caller frees these. `below` may be empty. */
char *zd_cluster_metadata_path(const zd_cluster_metadata *metadata, const char *below);
char *zd_cluster_metadata_shard_folder(const zd_cluster_metadata *metadata, int shard);
char *zd_cluster_metadata_state_dir(const zd_cluster_metadata *metadata, const zd_config *config,
                                    int shard);
bool zd_is_cluster_token(const char *name);

/* The result has no folders and no callbacks set. */
zd_shard_context zd_cluster_metadata_shard_context(const zd_cluster_metadata *metadata, int shard);

/* Returns the shard of a row key, or of a dead letter's identity. Stored states depend on this
 * function, so it must never change. */
static inline int zd_shard_of(zd_slice subject, int shards)
{
    return (int)(zd_hash(subject, 0) % (uint64_t)shards);
}
