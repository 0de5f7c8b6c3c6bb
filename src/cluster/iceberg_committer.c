#include "iceberg_committer.h"

#include "merged_manifest.h"

#include "zipperd/iceberg.h"
#include "zipperd/thread.h"

#include <poll.h>
#include <stdlib.h>

enum { turns_max = 12, backoff_ms = 10, looks_max = 20, look_interval_ms = 100 };

struct zd_iceberg_committer {
    const zd_config *config;
    pthread_mutex_t lock; /* guards the rest */
    zd_merged_manifest merged_manifest;
    zd_iceberg *iceberg;
};

zd_iceberg_committer *zd_iceberg_committer_new(const zd_config *config,
                                               const zd_cluster_metadata *metadata)
{
    zd_iceberg_committer *iceberg_committer = zd_alloc(1, sizeof *iceberg_committer);
    *iceberg_committer = (zd_iceberg_committer){.config = config,
                                                .lock = PTHREAD_MUTEX_INITIALIZER,
                                                .merged_manifest.metadata = metadata,
                                                .iceberg = zd_iceberg_new(config)};
    return iceberg_committer;
}

void zd_iceberg_committer_free(zd_iceberg_committer *iceberg_committer)
{
    if (iceberg_committer == NULL)
        return;
    zd_merged_manifest_free(&iceberg_committer->merged_manifest);
    zd_iceberg_free(iceberg_committer->iceberg);
    free(iceberg_committer);
}

/* Another shard's manifest may be linked and not yet durable. No version may outlast it. */
static void list_manifest_folders(const zd_cluster_metadata *metadata, zd_names *out)
{
    for (int shard = 0; shard < metadata->shards; shard++) {
        char **folder = ZD_PUSH(*out, zd_cluster_metadata_shard_folder(metadata, shard));
        if (!zd_file_exists(*folder))
            free(out->items[--out->count]);
    }
}

static bool attempt_commit(zd_iceberg_committer *iceberg_committer, zd_error *err)
{
    zd_merged_manifest *merged_manifest = &iceberg_committer->merged_manifest;
    ZD_SCOPED(zd_names_free) zd_names unsynced = {0};
    if (!zd_merged_manifest_refresh(merged_manifest, err) ||
        !zd_iceberg_start_commit_attempt(iceberg_committer->iceberg, &merged_manifest->whole,
                                         err) ||
        !zd_merged_manifest_refresh(merged_manifest, err) ||
        !zd_iceberg_prepare(iceberg_committer->iceberg, &merged_manifest->whole, 0, &unsynced, err))
        return false;
    if (unsynced.count > 0)
        list_manifest_folders(merged_manifest->metadata, &unsynced);
    return zd_sync_all(&unsynced, err) && zd_iceberg_publish(iceberg_committer->iceberg, err);
}

bool zd_iceberg_committer_update(zd_iceberg_committer *iceberg_committer, zd_error *err)
{
    ZD_LOCK(&iceberg_committer->lock);
    for (uint64_t turn = 1; !attempt_commit(iceberg_committer, err); turn++) {
        if (turn == turns_max || err->busy)
            return false;
        poll(NULL, 0, (int)(zd_random() % (turn * turn * backoff_ms)));
    }
    return true;
}

static void forget(zd_iceberg_committer *iceberg_committer)
{
    ZD_LOCK(&iceberg_committer->lock);
    zd_iceberg_forget(iceberg_committer->iceberg);
}

bool zd_iceberg_committer_repair(zd_iceberg_committer *iceberg_committer, zd_error *err)
{
    forget(iceberg_committer);
    return zd_iceberg_committer_update(iceberg_committer, err);
}

static bool look(zd_iceberg_committer *iceberg_committer, zd_findings *out, zd_error *err)
{
    ZD_LOCK(&iceberg_committer->lock);
    return zd_merged_manifest_refresh(&iceberg_committer->merged_manifest, err) &&
           zd_verify_metadata(iceberg_committer->config, &iceberg_committer->merged_manifest.whole,
                              out, err);
}

bool zd_iceberg_committer_verify(zd_iceberg_committer *iceberg_committer, zd_findings *out,
                                 zd_error *err)
{
    /* They lag for a moment after each commit of any shard, so only what stays amiss is a fault. */
    for (int looks = 1; looks < looks_max; looks++) {
        ZD_SCOPED(zd_findings_free) zd_findings found = {0};
        if (look(iceberg_committer, &found, err) && found.count == 0)
            return true;
        poll(NULL, 0, look_interval_ms);
    }
    return look(iceberg_committer, out, err);
}
