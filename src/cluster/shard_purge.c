#include "shard_purge.h"

#include "zipperd/engine/standalone.h"

#include <poll.h>

static const int check_interval_ms = 50;
static const int64_t node_timeout = 60 * ZD_SECOND;

typedef struct {
    int shard;
    uint64_t commit;
} purge;

uint64_t zd_purged_commit(const json_t *document, int shard)
{
    ZD_SCOPED(zd_text_free) char *name = zd_format("%d", shard);
    return zd_member_unsigned(json_object_get(document, "purges"), name);
}

static bool note_purge(void *context, json_t *next, zd_error *err)
{
    (void)err;
    const purge *done = context;
    ZD_SCOPED(zd_text_free) char *name = zd_format("%d", done->shard);
    if (done->commit > zd_purged_commit(next, done->shard))
        json_object_set_new(json_object_get(next, "purges"), name,
                            json_integer((json_int_t)done->commit));
    return true;
}

/* The caller frees the name. It is NULL if every running node is done. */
static char *find_node_with_old_copy(zd_node_registry *registry, int shard, uint64_t revision)
{
    ZD_SCOPED(zd_nodes_free) zd_nodes nodes = zd_node_registry_read(registry);
    const zd_node_status *owner = zd_nodes_owner(&nodes, shard);
    ZD_EACH (node, nodes)
        if (node->status != owner && node->status->shards[shard].has_copy &&
            node->status->purged_revision < revision)
            return zd_format("%s", node->status->name);
    return NULL;
}

bool zd_purge_shard_copies(zd_metadata_log *log, zd_node_registry *registry, int shard,
                           uint64_t commit, zd_console *console, zd_error *err)
{
    if (!zd_metadata_log_update(log, note_purge, &(purge){shard, commit}, err))
        return false;
    uint64_t revision = log->revision;
    for (int64_t since = zd_uptime(); registry != NULL; poll(NULL, 0, check_interval_ms)) {
        ZD_SCOPED(zd_text_free) char *node = find_node_with_old_copy(registry, shard, revision);
        if (node == NULL)
            break;
        if (console->interrupted(console) || zd_uptime() - since > node_timeout)
            return zd_fail(
                err, "the node %s has not deleted its old copy of this shard; see its log", node);
    }
    return true;
}

bool zd_drop_state_before(const zd_config *config, const zd_cluster_metadata *metadata, int shard,
                          uint64_t commit, zd_error *err)
{
    ZD_SCOPED(zd_text_free) char *path = zd_cluster_metadata_state_dir(metadata, config, shard);
    zd_config place = *config;
    place.state_dir = path;
    zd_pairing pairing;
    /* A copy that can't be read is of no use either. */
    bool is_new_enough = zd_store_exists(path) && zd_pairing_peek(&place, &pairing, err) &&
                         pairing.adopted_commit >= commit;
    return is_new_enough || (zd_store_remove(path, err) && zd_folder_remove(path, err));
}

bool zd_drop_purged_states(const zd_config *config, zd_metadata_log *log, zd_error *err)
{
    ZD_SCOPED(zd_fd_close) int lock = -1;
    if (log->metadata->token == 0 || !zd_file_exists(config->state_dir))
        return true;
    bool ok = zd_metadata_log_refresh(log, err);
    ZD_SCOPED(zd_document_release) json_t *document = zd_metadata_log_read(log);
    for (int shard = 0; ok && shard < log->metadata->shards; shard++) {
        uint64_t commit = zd_purged_commit(document, shard);
        if (commit == 0)
            continue;
        if (lock < 0 && !zd_lock_state(config, &lock, err))
            return err->kind == ZD_ERROR_LOCKED;
        ok = zd_drop_state_before(config, log->metadata, shard, commit, err);
    }
    return ok;
}
