#include "member.h"

#include "shard_claim.h"

#include "zipperd/engine/standalone.h"

#include <stdlib.h>

static void set_partitions(zd_member *member, const zd_partition_offsets *partitions,
                           bool is_assigned)
{
    ZD_LOCK(&member->lock);
    ZD_EACH (each, *partitions)
        if (each->partition < member->shards)
            member->partitions[each->partition] = is_assigned;
}

static void on_assign(void *context, const zd_partition_offsets *partitions)
{
    zd_member *member = context;
    set_partitions(member, partitions, true);
    member->is_admitted = true;
    zd_wakeup_raise(&member->changed);
}

static void on_revoke(void *context, const zd_partition_offsets *partitions, bool orderly)
{
    zd_member *member = context;
    member->losses += !orderly;
    set_partitions(member, partitions, false);
    zd_wakeup_raise(&member->changed);
}

zd_member *zd_member_start(const zd_config *config, const zd_cluster_metadata *metadata,
                           zd_error *err)
{
    zd_member *member = zd_alloc(1, sizeof *member);
    *member = (zd_member){zd_node_name(),
                          zd_random(),
                          -1,
                          .changed = ZD_WAKEUP_INITIALIZER,
                          .shards = metadata->shards,
                          .lost_epochs = zd_alloc((size_t)metadata->shards, sizeof(uint64_t)),
                          .lock = PTHREAD_MUTEX_INITIALIZER,
                          .partitions = zd_alloc((size_t)metadata->shards, sizeof(bool))};
    /* The membership borrows the group's name for longer than the metadata may last. */
    member->group = zd_format("%s", metadata->topic);
    zd_membership_settings settings = {member->group, true, member, on_assign, on_revoke};
    if (!zd_lock_state(config, &member->state_lock, err) ||
        (member->membership = zd_membership_start(config, settings, err)) == NULL) {
        zd_member_stop(member);
        return NULL;
    }
    member->session = zd_membership_session(member->membership);
    return member;
}

void zd_member_stop(zd_member *member)
{
    zd_membership_stop(member->membership);
    zd_fd_close(&member->state_lock);
    free(member->name);
    free(member->group);
    free(member->partitions);
    free((void *)member->lost_epochs);
    free(member);
}

static int shard_at(const json_t *document, int partition)
{
    const json_t *shard = json_array_get(json_object_get(document, "placement"), (size_t)partition);
    return shard != NULL ? (int)json_integer_value(shard) : partition;
}

static bool has_shard(zd_member *member, const json_t *document, int shard)
{
    ZD_LOCK(&member->lock);
    for (int partition = 0; partition < member->shards; partition++)
        if (member->partitions[partition] && shard_at(document, partition) == shard)
            return true;
    return false;
}

bool zd_member_has_shard(zd_member *member, zd_metadata_log *log, int shard)
{
    ZD_SCOPED(zd_document_release) json_t *document = zd_metadata_log_read(log);
    return has_shard(member, document, shard);
}

typedef struct {
    zd_member *member;
    const zd_cluster_metadata *metadata;
    const zd_config *config;
    const zd_nodes *nodes;
    int shard;
} swapping;

/* Each swap leaves more shards with a node that has their copy, so the swapping ends. */
static bool is_worth_swapping(const swapping *work, const json_t *document, int other)
{
    const zd_node_status *owner = zd_nodes_owner(work->nodes, other);
    return !has_shard(work->member, document, other) &&
           zd_has_local_copy(work->metadata, work->config, other) &&
           (owner == NULL || !owner->shards[other].has_copy || owner->shards[work->shard].has_copy);
}

static void swap_shards(json_t *next, int shards, int a, int b)
{
    json_t *placement = json_array();
    for (int partition = 0; partition < shards; partition++) {
        int shard = shard_at(next, partition);
        json_array_append_new(placement, json_integer(shard == a ? b : shard == b ? a : shard));
    }
    json_object_set_new(next, "placement", placement);
}

static bool swap_if_worth_it(void *context, json_t *next, zd_error *err)
{
    (void)err;
    const swapping *work = context;
    int shards = work->member->shards;
    int other = 0;
    while (other < shards && !is_worth_swapping(work, next, other))
        other++;
    if (other < shards && has_shard(work->member, next, work->shard))
        swap_shards(next, shards, work->shard, other);
    return true;
}

bool zd_member_prefer_copy(zd_member *member, zd_metadata_log *log, const zd_config *config,
                           const zd_nodes *nodes, int shard, zd_error *err)
{
    return zd_has_local_copy(log->metadata, config, shard) ||
           zd_metadata_log_update(log, swap_if_worth_it,
                                  &(swapping){member, log->metadata, config, nodes, shard}, err);
}
