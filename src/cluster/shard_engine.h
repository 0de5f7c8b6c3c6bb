/* The engine of a shard that passes from owner to owner. A state that is behind the files catches
 * up in two ways: the internal topic supplies the changes, and a journal beside each manifest
 * supplies that commit's updates of the chain index. So a new owner rewrites no file without need.
 */
#pragma once

#include "definitions.h"
#include "node_registry.h"
#include "shard_claim.h"
#include "shard_follower.h"

#include "zipperd/engine/engine.h"

typedef struct {
    /* The caller sets this group of members. */
    const zd_shard_claim *claim;
    zd_definitions *definitions;
    zd_shard_follower *follower; /* NULL hides the shard's commits from readers */
    /* These three are NULL unless the shard is a node's. */
    zd_kafka *trimmer; /* deletes the messages that a backup holds from the internal topic */
    zd_node_registry *registry;
    const atomic_bool *cancels_backup;
    const zd_manifest *resharded; /* as in zd_engine_setup */

    zd_engine_setup setup;
    zd_engine *engine;
    /* The newest commit and the offset in the internal topic that the last backup is sure to hold.
     */
    uint64_t backed_up_commit;
    int64_t backed_up_offset;
} zd_shard_engine;

/* The caller closes it even after a failure, and must not move it. */
bool zd_shard_engine_open(zd_shard_engine *shard, zd_error *err);
void zd_shard_engine_close(zd_shard_engine *shard);
