#include "iceberg_committer.h"

#include "merged_manifest.h"

#include "zipperd/base/thread.h"
#include "zipperd/iceberg/iceberg.h"

#include <poll.h>
#include <stdlib.h>

enum { attempts_max = 12, backoff_ms = 10, checks_max = 20, check_interval_ms = 100 };

struct zd_iceberg_committer {
    pthread_mutex_t lock; /* guards the rest */
    zd_merged_manifest merged_manifest;
    zd_iceberg *iceberg;
    zd_catalog_follower *catalog; /* or NULL; it has a lock of its own */
};

zd_iceberg_committer *zd_iceberg_committer_new(const zd_config *config,
                                               const zd_cluster_metadata *metadata,
                                               zd_documents *problems)
{
    zd_iceberg_committer *committer = zd_alloc(1, sizeof *committer);
    *committer =
        (zd_iceberg_committer){.lock = PTHREAD_MUTEX_INITIALIZER,
                               .merged_manifest.metadata = metadata,
                               .iceberg = zd_iceberg_new(config, zd_local_storage(), true)};
    committer->catalog = zd_catalog_follower_start(config, committer->iceberg, problems);
    return committer;
}

void zd_iceberg_committer_free(zd_iceberg_committer *committer)
{
    if (committer == NULL)
        return;
    zd_catalog_follower_stop(committer->catalog);
    zd_merged_manifest_free(&committer->merged_manifest);
    zd_iceberg_free(committer->iceberg);
    free(committer);
}

/* Another shard's manifest may be linked but not yet durable. Its folder must be synced too, so
 * that after a crash no Iceberg version lists files of a commit that was lost. */
static void list_manifest_folders(const zd_cluster_metadata *metadata, zd_names *out)
{
    for (int shard = 0; shard < metadata->shards; shard++) {
        char **folder = ZD_PUSH(*out, zd_cluster_metadata_shard_folder(metadata, shard));
        if (!zd_storage_exists(metadata->storage, *folder))
            free(out->items[--out->count]);
    }
}

static bool attempt_commit(zd_iceberg_committer *committer, zd_error *err)
{
    zd_merged_manifest *merged_manifest = &committer->merged_manifest;
    ZD_SCOPED(zd_names_free) zd_names unsynced = {0};
    if (!zd_merged_manifest_refresh(merged_manifest, err) ||
        !zd_iceberg_start_commit_attempt(committer->iceberg, &merged_manifest->whole, err) ||
        !zd_merged_manifest_refresh(merged_manifest, err) ||
        !zd_iceberg_prepare(committer->iceberg, &merged_manifest->whole, 0, &unsynced, err))
        return false;
    if (unsynced.count > 0)
        list_manifest_folders(merged_manifest->metadata, &unsynced);
    return zd_storage_sync(merged_manifest->metadata->storage, &unsynced, err) &&
           zd_iceberg_publish(committer->iceberg, err);
}

/* The caller holds the lock. */
static bool commit(zd_iceberg_committer *committer, zd_error *err)
{
    for (uint64_t attempt = 1; !attempt_commit(committer, err); attempt++) {
        if (attempt == attempts_max || err->kind == ZD_ERROR_FENCED)
            return false;
        poll(NULL, 0, (int)(zd_random() % (attempt * attempt * backoff_ms)));
    }
    return true;
}

bool zd_iceberg_committer_update(zd_iceberg_committer *committer, zd_error *err)
{
    ZD_LOCK(&committer->lock);
    return commit(committer, err);
}

static bool follow(void *committer, zd_commit_log *log, zd_error *err)
{
    ZD_SCOPED(zd_names_free) zd_names unsynced = {0};
    return zd_commit_log_sync(log, &unsynced, err) && zd_iceberg_committer_update(committer, err);
}

static void forget(void *context)
{
    zd_iceberg_committer *committer = context;
    ZD_LOCK(&committer->lock);
    zd_iceberg_forget(committer->iceberg);
}

static void start_purge(void *context)
{
    zd_iceberg_committer *committer = context;
    ZD_LOCK(&committer->lock);
    zd_iceberg_start_purge(committer->iceberg);
}

static bool offer(void *context, zd_commit_log *log, zd_catalog_follower *catalog, zd_error *err)
{
    (void)log;
    zd_iceberg_committer *committer = context;
    ZD_LOCK(&committer->lock);
    /* Another shard of this node may have used the committer since this one's commit. */
    const zd_manifest *whole = &committer->merged_manifest.whole;
    if (!zd_iceberg_shows(committer->iceberg, whole) && !commit(committer, err))
        return false;
    zd_catalog_follower_offer(catalog, whole, committer->iceberg);
    return true;
}

zd_follower zd_iceberg_committer_follower(zd_iceberg_committer *committer)
{
    return (zd_follower){
        committer, follow, forget, start_purge, NULL, offer, committer ? committer->catalog : NULL};
}

static bool verify_once(zd_iceberg_committer *committer, zd_findings *out, zd_error *err)
{
    ZD_LOCK(&committer->lock);
    return zd_merged_manifest_refresh(&committer->merged_manifest, err) &&
           zd_iceberg_follower(committer->iceberg, NULL)
               .verify(committer->iceberg, &committer->merged_manifest.whole, out, err);
}

bool zd_iceberg_committer_verify(zd_iceberg_committer *committer, zd_findings *out, zd_error *err)
{
    /* The Iceberg tables lag briefly after each commit, so only a lasting finding is a fault. */
    for (int checks = 1; checks < checks_max; checks++) {
        ZD_SCOPED(zd_findings_free) zd_findings found = {0};
        if (verify_once(committer, &found, err) && found.count == 0)
            return true;
        poll(NULL, 0, check_interval_ms);
    }
    return verify_once(committer, out, err);
}
