/* The data that a reshard copies from: one machine's state, or the shards or the files of a stopped
 * cluster. While the source is open, its former writers are locked out. */
#pragma once

#include "internal_topic.h"
#include "metadata_log.h"
#include "reshard_copy.h"

#include "zipperd/engine/standalone.h"

typedef enum {
    ZD_FROM_STATES,
    ZD_FROM_DAMAGED_STATES, /* even if the internal topic has lost messages */
    ZD_FROM_FILES,
    ZD_FROM_FILES_BY_FORCE, /* even if the config differs from the one that wrote them */
} zd_reshard_origin;

typedef struct {
    zd_reshard_origin origin;
    zd_manifest published; /* every current file */
    zd_catalog *catalog;   /* updated for the new config */
    zd_source_numbers sources;
    bool incomplete; /* the state may lack changes that the files have */

    /* Set if the source is a single machine. */
    zd_standalone *machine;

    /* Set if the source is a cluster. */
    zd_cluster_metadata metadata;
    zd_metadata_log log;
    uint64_t id; /* which the log has for as long as this reshard keeps the nodes out */
    zd_internal_topic topic;
    zd_partition_offsets ends; /* the topic's end offsets at the time of the copy */
    zd_shard_claims claims;
} zd_reshard_source;

/* `root` is the output's newest manifest. For a cluster, the caller holds the locks of the output
 * and the state. On failure too, the caller closes *out, which must not move. */
bool zd_reshard_source_open(zd_reshard_source *out, zd_storage *output, const zd_config *config,
                            const zd_manifest *root, zd_reshard_origin origin, zd_error *err);
/* Lets the nodes start again, unless the reshard is in force. It is safe to call this twice. */
void zd_reshard_source_close(zd_reshard_source *source);
bool zd_reshard_source_copy(zd_reshard_source *source, zd_reshard_copy *transfer,
                            const zd_config *config, zd_error *err);
/* Fails if a node has claimed a shard, or more has come into the internal topic, since the
 * transfer. */
bool zd_reshard_source_check_unchanged(zd_reshard_source *source, zd_error *err);
/* Lets the nodes start after a reshard that was interrupted. */
bool zd_forget_reshard(zd_metadata_log *log, zd_error *err);
/* The catalog of the log's document, updated for the config, or NULL. */
zd_catalog *zd_reshard_catalog(zd_metadata_log *log, const zd_config *config, zd_error *err);
