#include "shard_purge.h"

#include "node_registry.h"

#include "zipperd/base/clock.h"
#include "zipperd/engine/standalone.h"

#include <fnmatch.h>
#include <inttypes.h>
#include <poll.h>
#include <stdlib.h>

static const int check_interval_ms = 50;
/* A command that is still running reads its answer well within this time. */
static const int64_t abandoned_after = 2 * ZD_SECOND;
static const int64_t node_timeout = 60 * ZD_SECOND;

/* An answer may have a chain or dead letters, and a request may have a key. The owner deletes each
 * request once it has answered it. */
static bool remove_abandoned_answers(const zd_shard_claim *claim, zd_error *err)
{
    zd_storage *storage = claim->metadata->storage;
    ZD_SCOPED(zd_text_free)
    char *folder = zd_cluster_metadata_path(claim->metadata, "requests"),
         *pattern = zd_format("%d-*.answer", claim->shard.index);
    ZD_SCOPED(zd_names_free) zd_names names = {0};
    /* A crash leaves the temporary file of a request, which a running command soon renames. */
    bool ok = zd_storage_sweep(storage, folder, zd_now() - node_timeout, err) &&
              zd_storage_entries(storage, folder, &names, err);
    int64_t deadline = zd_uptime() + abandoned_after;
    ZD_EACH (name, names) {
        if (!ok || fnmatch(pattern, *name, 0) != 0)
            continue;
        ZD_SCOPED(zd_text_free) char *path = zd_format("%s/%s", folder, *name);
        while (zd_storage_exists(storage, path) && zd_uptime() < deadline)
            poll(NULL, 0, check_interval_ms);
        ok = zd_storage_remove(storage, path, err);
    }
    return ok;
}

static bool parse_mark(const zd_cluster_metadata *metadata, const char *name, int *shard,
                       uint64_t *commit)
{
    char *end;
    long index = strtol(name, &end, 10);
    if (end == name || *end != '-' || index < 0 || index >= metadata->shards)
        return false;
    *shard = (int)index;
    *commit = strtoull(end + 1, &end, 10);
    return *end == '\0';
}

static bool replace_mark(const zd_shard_claim *claim, uint64_t commit, zd_error *err)
{
    ZD_SCOPED(zd_text_free)
    char *folder = zd_cluster_metadata_path(claim->metadata, "purges"),
         *path = zd_format("%s/%d-%" PRIu64, folder, claim->shard.index, commit);
    ZD_SCOPED(zd_names_free) zd_names names = {0};
    bool ok = zd_storage_put(claim->output, path, zd_slice_of(""), ZD_PUT_REPLACE | ZD_PUT_DURABLE,
                             err) &&
              zd_storage_entries(claim->output, folder, &names, err);
    ZD_EACH (name, names) {
        int shard;
        uint64_t marked;
        ZD_SCOPED(zd_text_free) char *older = zd_format("%s/%s", folder, *name);
        if (parse_mark(claim->metadata, *name, &shard, &marked) && shard == claim->shard.index &&
            marked < commit)
            ok = ok && zd_storage_remove(claim->output, older, err);
    }
    return ok;
}

static bool is_owner(const zd_shard_claim *claim, const zd_report *node)
{
    ZD_EACH (entry, node->placement.shards)
        if (entry->owner != NULL && strcmp(entry->owner, claim->owner) == 0)
            return true;
    return false;
}

/* The caller frees the name. It is NULL if every running node is done. */
static char *find_node_with_old_copy(const zd_shard_claim *claim, uint64_t commit)
{
    ZD_SCOPED(zd_node_registry_free)
    zd_node_registry registry = zd_node_registry_read(&claim->config, claim->metadata);
    ZD_EACH (node, registry)
        if (!is_owner(claim, node) && zd_node_registry_purged(claim->metadata, node->placement.node,
                                                              claim->shard.index) < commit)
            return zd_format("%s", node->placement.node);
    return NULL;
}

static bool await_nodes(const zd_shard_claim *claim, uint64_t commit, zd_console *console,
                        zd_error *err)
{
    for (int64_t since = zd_uptime();; poll(NULL, 0, check_interval_ms)) {
        ZD_SCOPED(zd_text_free) char *node = find_node_with_old_copy(claim, commit);
        if (node == NULL)
            return true;
        if (console->interrupted(console) || zd_uptime() - since > node_timeout)
            return zd_fail(
                err, "the node %s has not deleted its old copy of this shard; see its log", node);
    }
}

bool zd_purge_shard_copies(const zd_shard_claim *claim, uint64_t commit, zd_console *console,
                           zd_error *err)
{
    return replace_mark(claim, commit, err) && remove_abandoned_answers(claim, err) &&
           await_nodes(claim, commit, console, err);
}

bool zd_read_purge_marks(const zd_cluster_metadata *metadata, uint64_t *commits, zd_error *err)
{
    ZD_SCOPED(zd_text_free) char *folder = zd_cluster_metadata_path(metadata, "purges");
    ZD_SCOPED(zd_names_free) zd_names names = {0};
    bool ok = zd_storage_entries(metadata->storage, folder, &names, err);
    ZD_EACH (name, names) {
        int shard;
        uint64_t commit;
        if (parse_mark(metadata, *name, &shard, &commit))
            commits[shard] = ZD_MAX(commits[shard], commit);
    }
    return ok;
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

bool zd_drop_purged_states(const zd_config *config, const zd_cluster_metadata *metadata,
                           zd_error *err)
{
    ZD_SCOPED(zd_fd_close) int lock = -1;
    if (metadata->token == 0 || !zd_file_exists(config->state_dir))
        return true;
    ZD_SCOPED(zd_arena_free) zd_arena arena = {0};
    uint64_t *commits = zd_arena_alloc(&arena, (size_t)metadata->shards, sizeof *commits);
    bool ok = zd_read_purge_marks(metadata, commits, err);
    for (int shard = 0; ok && shard < metadata->shards; shard++) {
        if (commits[shard] == 0)
            continue;
        if (lock < 0 && !zd_lock_state(config, &lock, err))
            return err->kind == ZD_ERROR_LOCKED;
        ok = zd_drop_state_before(config, metadata, shard, commits[shard], err);
    }
    return ok;
}
