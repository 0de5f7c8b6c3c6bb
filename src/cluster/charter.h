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
#include "zipperd/seat.h"

typedef struct {
    const char *output_dir;
    uint64_t token; /* 0 where there is no cluster */
    uint64_t pair, base;
    int shards;
    /* {"shards", "topic", "outline": {SETTING: value}, "catalog", "sources"} */
    json_t *terms;
    const char *topic; /* the internal one, which also names the second group */
    char name[17];     /* the token as text */
} zd_charter;

/* Of a manifest that may have none. It borrows output_dir. */
zd_charter zd_charter_of(const char *output_dir, const zd_manifest *manifest);
void zd_charter_free(zd_charter *charter);

/* The manifest that would follow `last`, and make the config's cluster. `sources` may be NULL. */
zd_manifest zd_charter_draft(const zd_config *config, const zd_manifest *last, json_t *catalog,
                             json_t *sources);
/* Reads the one in force. With `founding`, it makes one if the output is new. */
bool zd_charter_open(const zd_config *config, bool founding, zd_charter *out, zd_error *err);
/* Puts a copy beside the backups, unless there is one. */
bool zd_charter_keep_spare(const zd_charter *charter, const zd_config *config, zd_error *err);
/* Links the newest such copy, if there is any, into an output that has no manifest. */
bool zd_charter_use_spare(const zd_config *config, zd_error *err);
/* Fails, with the first difference, unless the config agrees with it. */
bool zd_charter_admits(const zd_charter *charter, const zd_config *config, zd_error *err);
/* Fails with err->busy if another has taken its place. */
bool zd_charter_check_in_force(const zd_charter *charter, zd_error *err);
/* The same, and keeps it so until *fd is closed. It also fails that way while a reshard runs. */
bool zd_charter_hold(const zd_charter *charter, int *fd, zd_error *err);

/* The caller frees these. `below` may be empty. */
char *zd_charter_path(const zd_charter *charter, const char *below);
char *zd_charter_shard_folder(const zd_charter *charter, int shard);
char *zd_charter_state_dir(const zd_charter *charter, const zd_config *config, int shard);
bool zd_is_charter_name(const char *name);

/* With no folders, and nothing to call. */
zd_seat zd_charter_seat(const zd_charter *charter, int shard);

/* The shard of a row key, or of a dead letter's identity. States depend on it: it never changes. */
static inline int zd_shard_of(zd_slice subject, int shards)
{
    return (int)(zd_hash(subject, 0) % (uint64_t)shards);
}
