/* Shows one commit log as Iceberg tables. */
#include "zipperd/views/views.h"

static bool follow(void *context, zd_commit_log *log, zd_error *err)
{
    zd_iceberg *iceberg = ((zd_iceberg_tables *)context)->iceberg;
    ZD_SCOPED(zd_names_free) zd_names unsynced = {0};
    return zd_iceberg_prepare(iceberg, zd_commit_log_newest(log), zd_commit_log_oldest(log),
                              &unsynced, err) &&
           zd_commit_log_sync(log, &unsynced, err) && zd_iceberg_publish(iceberg, err);
}

static void forget(void *context)
{
    zd_iceberg_forget(((zd_iceberg_tables *)context)->iceberg);
}

static void start_purge(void *context)
{
    zd_iceberg_start_purge(((zd_iceberg_tables *)context)->iceberg);
}

bool zd_verify_iceberg_tables(const zd_iceberg *iceberg, const zd_manifest *manifest,
                              zd_findings *out, zd_error *err)
{
    ZD_SCOPED(zd_names_free) zd_names faulty = {0};
    ZD_EACH (table, manifest->tables)
        for (int output = 0; output < ZD_OUTPUTS; output++)
            if (!zd_iceberg_verify(iceberg, manifest, table, output, &faulty, err))
                return false;
    zd_findings_add_metadata(out, zd_iceberg_storage(iceberg), &faulty);
    return true;
}

static bool verify(void *context, const zd_manifest *manifest, zd_findings *out, zd_error *err)
{
    return zd_verify_iceberg_tables(((zd_iceberg_tables *)context)->iceberg, manifest, out, err);
}

static bool offer(void *context, zd_commit_log *log, zd_error *err)
{
    (void)err;
    const zd_iceberg_tables *tables = context;
    zd_catalog_follower_offer(tables->catalog, zd_commit_log_newest(log), tables->iceberg);
    return true;
}

static bool await(void *context, zd_error *err)
{
    return zd_catalog_follower_await(((zd_iceberg_tables *)context)->catalog, err);
}

static bool pins(void *context, const char *path, uint64_t replaced_by)
{
    return zd_catalog_follower_pins(((zd_iceberg_tables *)context)->catalog, path, replaced_by);
}

zd_follower zd_iceberg_follower(zd_iceberg_tables *tables)
{
    if (tables->catalog == NULL)
        return (zd_follower){tables, follow, forget, start_purge, .verify = verify};
    return (zd_follower){tables, follow, forget, start_purge, verify, offer, await, pins};
}
