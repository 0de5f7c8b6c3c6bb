/* zipperd stores these properties with each table, in the same commit as its contents:
 *
 *   zipperd.owner     The output that the table shows. No other table is ever written or dropped.
 *   zipperd.contents  A digest of its columns and files.
 *   zipperd.commit    The first commit that had those contents.
 *   zipperd.version   The number of its Iceberg version, or 0.
 *
 * Each try loads the table first, so a commit whose reply was lost is found there. */
#include "catalog_table.h"

#include "zipperd/base/clock.h"
#include "zipperd/commit_log/layout.h"
#include "zipperd/http/client.h"

#include <inttypes.h>
#include <stdlib.h>

static const int64_t retry_for = 2 * ZD_SECOND;

static uint64_t stored_number(const zd_metastore_entry *found, const char *property)
{
    return strtoull(zd_member_text(found->properties, property), NULL, 10);
}

static bool has_contents(const zd_metastore_entry *found, const zd_offered_table *table)
{
    return found->exists && zd_member_hex(found->properties, "zipperd.contents") == table->contents;
}

static bool is_foreign(const zd_metastore_entry *found, const zd_offered_table *table)
{
    return found->exists && !found->is_orphaned &&
           strcmp(zd_member_text(found->properties, "zipperd.owner"), table->owner) != 0;
}

static bool check_may_write(const zd_config *config, const zd_metastore_entry *found,
                            const zd_offered_table *table, zd_error *err)
{
    const char *if_foreign =
        found->is_unreadable
            ? "has lost its metadata file, and nothing shows that zipperd created it for this output"
            : "was not created by zipperd for this output";
    const char *reason = is_foreign(found, table) ? if_foreign
                         : found->is_changed      ? "was changed by another writer"
                                                  : NULL;
    return reason == NULL || zd_fail(err, "the table %s.%s in the catalog %s, so it is left alone",
                                     config->catalog.namespace_name, table->name, reason);
}

/* On a remote storage, a single writer runs on for a while after another has replaced it. A stored
 * commit that the output lacks is from before a reshard or a loss of the output, and is not later.
 */
static bool find_later_commit(const zd_delivery_context *context, const zd_metastore_entry *found,
                              const zd_offered_table *table, bool *is_found, zd_error *err)
{
    uint64_t stored = stored_number(found, "zipperd.commit"), oldest, newest;
    *is_found = false;
    if (context->config->cluster.shards > 0 || stored <= table->commit)
        return true;
    ZD_SCOPED(zd_text_free) char *folder = zd_manifest_folder(context->config->output_dir);
    if (!zd_manifest_range(context->storage, folder, &oldest, &newest, err))
        return false;
    *is_found = stored <= newest;
    return true;
}

/* An offer may be older than what another writer has delivered or expired. A stored version that
 * does not exist is from before the metadata was lost, and so is not later. */
static bool is_superseded(const zd_delivery_context *context, const zd_metastore_entry *found,
                          const zd_offered_table *table)
{
    bool is_cluster = context->config->cluster.shards > 0;
    if (table->version.number == 0)
        return is_cluster && stored_number(found, "zipperd.commit") > table->commit;
    uint64_t stored = stored_number(found, "zipperd.version");
    ZD_SCOPED(zd_text_free) char *path = zd_iceberg_sibling_path(&table->version, stored);
    return (stored > table->version.number && zd_storage_exists(context->storage, path)) ||
           (is_cluster && !zd_storage_exists(context->storage, table->version.path));
}

static json_t *properties_of(const zd_metastore_entry *found, const zd_offered_table *table)
{
    uint64_t commit =
        has_contents(found, table) ? stored_number(found, "zipperd.commit") : table->commit;
    return json_pack("{ss so so so}", "zipperd.owner", table->owner, "zipperd.contents",
                     zd_document_hex(table->contents), "zipperd.commit",
                     json_sprintf("%" PRIu64, commit), "zipperd.version",
                     json_sprintf("%" PRIu64, table->version.number));
}

/* A flush does not sync a version, since the next start can write it again. But if a power cut
 * took one that the catalog has, that start would delete the files that only this version names. */
static bool sync_version(zd_storage *storage, const zd_iceberg_version *version, zd_error *err)
{
    ZD_SCOPED(zd_names_free) zd_names paths = {0};
    const char *path = version->path;
    ZD_PUSH(paths, zd_format("%s", path));
    ZD_PUSH(paths, zd_folder_of(path));
    if (zd_storage_sync(storage, &paths, err))
        return true;
    if (err->kind == ZD_ERROR_NOT_FOUND) /* another node has just expired it */
        err->kind = ZD_ERROR_CONFLICT;
    return false;
}

static bool commit(const zd_delivery_context *context, const zd_metastore_entry *found,
                   const zd_offered_table *table, zd_error *err)
{
    const zd_iceberg_version *version = &table->version;
    ZD_SCOPED(zd_document_free) json_t *metadata = NULL;
    if (version->number != 0 &&
        (!sync_version(context->storage, version, err) ||
         (metadata = zd_document_parse(zd_buf_slice(&version->text), version->path, err)) == NULL))
        return false;
    ZD_SCOPED(zd_document_free) json_t *properties = properties_of(found, table);
    ZD_SCOPED(zd_text_free)
    char *folder = zd_format("%s/%s/%s", context->config->output_dir, table->table,
                             zd_output_names[table->output]);
    zd_metastore_table wanted = {.name = table->name,
                                 .location = metadata ? version->location : table->folder_uri,
                                 .storage = context->storage,
                                 .folder = folder,
                                 .listing = *table->listing,
                                 .metadata_location = version->uri,
                                 .metadata = metadata,
                                 .properties = properties};
    uint64_t pinned_before = zd_pins_extend(context->pins, table);
    if (context->catalog->commit(context->catalog, &wanted, found, err))
        return true;
    /* A conflict may be the reply to a request that a proxy repeated after it had succeeded. */
    if (err->kind != ZD_ERROR_UNKNOWN_OUTCOME && err->kind != ZD_ERROR_CONFLICT)
        zd_pins_end_at(context->pins, table,
                       pinned_before == ZD_ANY_COMMIT ? stored_number(found, "zipperd.commit")
                                                      : pinned_before);
    return false;
}

static bool update(const zd_delivery_context *context, const zd_metastore_entry *found,
                   const zd_offered_table *table, zd_error *err)
{
    bool is_replaced;
    if (!find_later_commit(context, found, table, &is_replaced, err))
        return false;
    if (is_replaced)
        return true;
    if (zd_is_removed(table))
        return !found->exists || context->catalog->drop(context->catalog, table->name, found, err);
    return is_superseded(context, found, table) || commit(context, found, table, err);
}

static zd_delivery_result try_once(const zd_delivery_context *context,
                                   const zd_offered_table *table, zd_error *err)
{
    ZD_SCOPED(zd_metastore_entry_free) zd_metastore_entry found = {0};
    if (!context->catalog->load(context->catalog, table->name, &found, err))
        return ZD_UNDELIVERED;
    if (is_foreign(&found, table)) {
        zd_pins_release(context->pins, table);
        if (zd_is_removed(table))
            return ZD_DELIVERED;
    } else if (found.is_changed) {
        zd_pins_end_at(context->pins, table, stored_number(&found, "zipperd.commit"));
    }
    if (!check_may_write(context->config, &found, table, err))
        return ZD_LEFT_ALONE;
    if (!update(context, &found, table, err))
        return ZD_UNDELIVERED;
    zd_pins_delivered(context->pins, table);
    return ZD_DELIVERED;
}

zd_delivery_result zd_deliver_table(const zd_delivery_context *context,
                                    const zd_offered_table *table, zd_error *err)
{
    zd_backoff backoff = zd_backoff_start(retry_for);
    for (bool first = true;; first = false) {
        zd_delivery_result result = try_once(context, table, err);
        if (result != ZD_UNDELIVERED)
            return result;
        /* A write that timed out has used up the time, but may well have succeeded. */
        bool must_reload = err->kind == ZD_ERROR_UNKNOWN_OUTCOME || err->kind == ZD_ERROR_CONFLICT,
             may_pass = must_reload || err->kind == ZD_ERROR_RETRY || err->kind == ZD_ERROR_IO;
        if (!(first && must_reload) && !(may_pass && zd_backoff_wait(&backoff)))
            return result;
    }
}

bool zd_check_catalog(const zd_config *config, uint64_t pair, zd_error *err)
{
    ZD_SCOPED(zd_metastore_close) zd_metastore *catalog = zd_metastore_open(config, NULL);
    if (!catalog->check(catalog, err))
        return false;
    ZD_EACH (configured, config->tables) {
        zd_table_listing listing = {.name = configured->name};
        for (int output = 0; !configured->is_database && output < ZD_OUTPUTS; output++) {
            ZD_SCOPED(zd_offered_table_free)
            zd_offered_table table =
                zd_offered_table_of(&(zd_manifest){.pair = pair}, &listing, output);
            ZD_SCOPED(zd_metastore_entry_free) zd_metastore_entry found = {0};
            if (configured->outputs[output] && (!catalog->load(catalog, table.name, &found, err) ||
                                                !check_may_write(config, &found, &table, err)))
                return false;
        }
    }
    return true;
}

bool zd_check_catalog_shows(const zd_config *config, zd_metastore *catalog,
                            const zd_manifest *manifest, const char *name, bool *shown,
                            zd_error *err)
{
    const zd_table_listing *listing = zd_manifest_table(manifest, name);
    *shown = true;
    for (int output = 0; *shown && listing != NULL && output < ZD_OUTPUTS; output++) {
        ZD_SCOPED(zd_offered_table_free)
        zd_offered_table table = zd_offered_table_of(manifest, listing, output);
        ZD_SCOPED(zd_metastore_entry_free) zd_metastore_entry found = {0};
        if (zd_is_removed(&table))
            continue;
        *shown = false;
        if (!catalog->load(catalog, table.name, &found, err))
            return err->kind == ZD_ERROR_RETRY || err->kind == ZD_ERROR_IO;
        if (!check_may_write(config, &found, &table, err))
            return false;
        *shown = has_contents(&found, &table) ||
                 stored_number(&found, "zipperd.commit") >= table.commit ||
                 zd_fail(err, "the table %s.%s in the catalog does not show commit %" PRIu64 " yet",
                         config->catalog.namespace_name, table.name, table.commit);
    }
    return true;
}
