/* A charter makes an output directory a cluster's. It is the newest of the manifests that one
 * machine would use, and lists no files. It says what all nodes must agree on, and its token names
 * all that the cluster keeps:
 *
 *   output_dir/_cluster/TOKEN/shards/N/   the shard's manifests and journals, and its owner's desk
 *                             sources/    the source numbers that were given out
 *                             requests/   commands for the owners, and their answers
 *                             nodes/      what each node last said of itself
 *   backup.dir/TOKEN/spare                a copy of the charter, in case the output is lost
 *   backup.dir/TOKEN/N/OWNER/db/          the shard's backups
 *   state_dir/TOKEN/N/                    a copy of its state
 *
 * A reshard makes all of that anew, and then links another charter. */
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
    const char *topic; /* the internal one, which also names the second group */
    char name[17];     /* the token as text */
} zd_cluster_metadata;

/* Of a manifest that may have none. It borrows output_dir. */
zd_cluster_metadata zd_cluster_metadata_of(const char *output_dir, const zd_manifest *manifest);
void zd_cluster_metadata_free(zd_cluster_metadata *metadata);

/* The manifest that would follow `last`, and make the config's cluster. `sources` may be NULL. */
zd_manifest zd_cluster_metadata_draft(const zd_config *config, const zd_manifest *last,
                                      json_t *catalog, json_t *sources);
/* Reads the one in force. With `founding`, it makes one if the output is new. */
bool zd_cluster_metadata_open(const zd_config *config, bool founding, zd_cluster_metadata *out,
                              zd_error *err);
/* Puts a copy beside the backups, unless there is one. */
bool zd_cluster_metadata_back_up(const zd_cluster_metadata *metadata, const zd_config *config,
                                 zd_error *err);
/* Links the newest such copy, if there is any, into an output that has no manifest. */
bool zd_cluster_metadata_restore(const zd_config *config, zd_error *err);
/* Fails, with the first difference, unless the config agrees with it. */
bool zd_cluster_metadata_check_config(const zd_cluster_metadata *metadata, const zd_config *config,
                                      zd_error *err);
/* Fails with err->busy if another has taken its place. */
bool zd_cluster_metadata_check_current(const zd_cluster_metadata *metadata, zd_error *err);
/* The same, and keeps it so until *fd is closed. It also fails that way while a reshard runs. */
bool zd_cluster_metadata_lock(const zd_cluster_metadata *metadata, int *fd, zd_error *err);

/* The caller frees these. `below` may be empty. */
char *zd_cluster_metadata_path(const zd_cluster_metadata *metadata, const char *below);
char *zd_cluster_metadata_shard_folder(const zd_cluster_metadata *metadata, int shard);
char *zd_cluster_metadata_state_dir(const zd_cluster_metadata *metadata, const zd_config *config,
                                    int shard);
bool zd_is_cluster_token(const char *name);

/* With no folders, and nothing to call. */
zd_shard_context zd_cluster_metadata_shard_context(const zd_cluster_metadata *metadata, int shard);

/* The shard of a row key, or of a dead letter's identity. States depend on it: it never changes. */
static inline int zd_shard_of(zd_slice subject, int shards)
{
    return (int)(zd_hash(subject, 0) % (uint64_t)shards);
}
