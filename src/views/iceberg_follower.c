/* Shows one commit log as Iceberg tables. */
#include "zipperd/views/views.h"

static bool follow(void *iceberg, zd_commit_log *log, zd_error *err)
{
    ZD_SCOPED(zd_names_free) zd_names unsynced = {0};
    return zd_iceberg_prepare(iceberg, zd_commit_log_newest(log), zd_commit_log_oldest(log),
                              &unsynced, err) &&
           zd_commit_log_sync(log, &unsynced, err) && zd_iceberg_publish(iceberg, err);
}

static void forget(void *iceberg)
{
    zd_iceberg_forget(iceberg);
}

static void start_purge(void *iceberg)
{
    zd_iceberg_start_purge(iceberg);
}

static bool verify(void *iceberg, const zd_manifest *manifest, zd_findings *out, zd_error *err)
{
    ZD_SCOPED(zd_names_free) zd_names faulty = {0};
    ZD_EACH (table, manifest->tables)
        for (int output = 0; output < ZD_OUTPUTS; output++)
            if (!zd_iceberg_verify(iceberg, manifest, table, output, &faulty, err))
                return false;
    zd_findings_add_metadata(out, zd_iceberg_storage(iceberg), &faulty);
    return true;
}

static bool offer(void *iceberg, zd_commit_log *log, zd_catalog_follower *catalog, zd_error *err)
{
    (void)err;
    zd_catalog_follower_offer(catalog, zd_commit_log_newest(log), iceberg);
    return true;
}

zd_follower zd_iceberg_follower(zd_iceberg *iceberg, zd_catalog_follower *catalog)
{
    return (zd_follower){iceberg, follow, forget, start_purge, verify, offer, catalog};
}
