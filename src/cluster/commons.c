#include "commons.h"

#include "overview.h"

#include "zipperd/iceberg.h"
#include "zipperd/thread.h"

#include <poll.h>
#include <stdlib.h>

enum { turns_max = 12, backoff_ms = 10, looks_max = 20, look_interval_ms = 100 };

struct zd_commons {
    const zd_config *config;
    pthread_mutex_t lock; /* guards the rest */
    zd_overview overview;
    zd_iceberg *iceberg;
};

zd_commons *zd_commons_new(const zd_config *config, const zd_charter *charter)
{
    zd_commons *commons = zd_alloc(1, sizeof *commons);
    *commons = (zd_commons){.config = config,
                            .lock = PTHREAD_MUTEX_INITIALIZER,
                            .overview.charter = charter,
                            .iceberg = zd_iceberg_new(config)};
    return commons;
}

void zd_commons_free(zd_commons *commons)
{
    if (commons == NULL)
        return;
    zd_overview_free(&commons->overview);
    zd_iceberg_free(commons->iceberg);
    free(commons);
}

/* Another shard's manifest may be linked and not yet durable. No version may outlast it. */
static void list_manifest_folders(const zd_charter *charter, zd_names *out)
{
    for (int shard = 0; shard < charter->shards; shard++) {
        char **folder = ZD_PUSH(*out, zd_charter_shard_folder(charter, shard));
        if (!zd_file_exists(*folder))
            free(out->items[--out->count]);
    }
}

static bool take_turn(zd_commons *commons, zd_error *err)
{
    zd_overview *overview = &commons->overview;
    ZD_SCOPED(zd_names_free) zd_names unsynced = {0};
    if (!zd_overview_refresh(overview, err) ||
        !zd_iceberg_start_turn(commons->iceberg, &overview->whole, err) ||
        !zd_overview_refresh(overview, err) ||
        !zd_iceberg_prepare(commons->iceberg, &overview->whole, 0, &unsynced, err))
        return false;
    if (unsynced.count > 0)
        list_manifest_folders(overview->charter, &unsynced);
    return zd_sync_all(&unsynced, err) && zd_iceberg_publish(commons->iceberg, err);
}

bool zd_commons_update(zd_commons *commons, zd_error *err)
{
    ZD_LOCK(&commons->lock);
    for (uint64_t turn = 1; !take_turn(commons, err); turn++) {
        if (turn == turns_max || err->busy)
            return false;
        poll(NULL, 0, (int)(zd_random() % (turn * turn * backoff_ms)));
    }
    return true;
}

static void forget(zd_commons *commons)
{
    ZD_LOCK(&commons->lock);
    zd_iceberg_forget(commons->iceberg);
}

bool zd_commons_repair(zd_commons *commons, zd_error *err)
{
    forget(commons);
    return zd_commons_update(commons, err);
}

static bool look(zd_commons *commons, zd_findings *out, zd_error *err)
{
    ZD_LOCK(&commons->lock);
    return zd_overview_refresh(&commons->overview, err) &&
           zd_verify_metadata(commons->config, &commons->overview.whole, out, err);
}

bool zd_commons_verify(zd_commons *commons, zd_findings *out, zd_error *err)
{
    /* They lag for a moment after each commit of any shard, so only what stays amiss is a fault. */
    for (int looks = 1; looks < looks_max; looks++) {
        ZD_SCOPED(zd_findings_free) zd_findings found = {0};
        if (look(commons, &found, err) && found.count == 0)
            return true;
        poll(NULL, 0, look_interval_ms);
    }
    return look(commons, out, err);
}
