/* Keeps tables in Hive Metastore. No call deletes a file, and the tables are external, so neither
 * does anyone else's DROP TABLE.
 *
 * A commit may take several calls. Each leaves a table that zipperd knows for its own, and the
 * follower's properties go with the last one. So after a crash, the next commit does the rest. */
#include "clients.h"
#include "hive_lock.h"
#include "hive_partitions.h"
#include "hive_table.h"

#include <stdlib.h>

/* What ZD_HIVE_DEFINITION says while a plain table's partitions are being added or altered. */
static const char being_created[] = "creating", being_redefined[] = "redefining";

/* From the enum PrincipalType. */
enum { principal_user = 1 };

typedef struct {
    zd_metastore metastore;
    const zd_config *config;
    zd_hive_client client;
    json_t *unlocked; /* its keys are the tables on which zipperd is known to have left no lock */
} hive_metastore;

static bool has_definition(const json_t *table, const char *definition)
{
    return strcmp(zd_hive_parameter(table, ZD_HIVE_DEFINITION), definition) == 0;
}

/* Sets *table to NULL if there is none. It frees the value that *table had. */
static bool get_table(zd_hive_client *client, const char *name, json_t **table, zd_error *err)
{
    ZD_SCOPED(zd_document_free) json_t *result = NULL;
    bool ok = zd_hive_call(
        client, ZD_HIVE_GET_TABLE,
        json_pack("{s{ss ss}}", "req", "dbName", client->database, "tblName", name), &result, err);
    json_decref(*table);
    *table = json_incref(json_object_get(result, "table"));
    return ok || err->kind == ZD_ERROR_NOT_FOUND;
}

static bool check_unchanged(zd_hive_client *client, const char *name, const json_t *found,
                            zd_error *err)
{
    ZD_SCOPED(zd_document_free) json_t *present = NULL;
    return get_table(client, name, &present, err) &&
           (json_equal(present, found) ||
            zd_fail_as(err, ZD_ERROR_CONFLICT, "the table changed while zipperd was updating it"));
}

static bool get_database(zd_hive_client *client, zd_error *err)
{
    return zd_hive_call(client, ZD_HIVE_GET_DATABASE, json_pack("{ss}", "name", client->database),
                        NULL, err);
}

/* It asks first, because a user may be allowed to create tables but no databases. */
static bool ensure_database(zd_hive_client *client, zd_error *err)
{
    if (get_database(client, err))
        return true;
    return err->kind == ZD_ERROR_NOT_FOUND &&
           (zd_hive_call(client, ZD_HIVE_CREATE_DATABASE,
                         json_pack("{s{ss s{} so si}}", "database", "name", client->database,
                                   "parameters", "ownerName", zd_document_text(client->user),
                                   "ownerType", principal_user),
                         NULL, err) ||
            err->kind == ZD_ERROR_CONFLICT);
}

static bool create_table(zd_hive_client *client, const char *name, const json_t *wanted,
                         zd_error *err)
{
    if (!ensure_database(client, err))
        return false;
    json_t *table = json_deep_copy(wanted);
    json_object_update_new(
        table, json_pack("{ss ss so si}", "tableName", name, "dbName", client->database, "owner",
                         zd_document_text(client->user), "ownerType", principal_user));
    zd_hive_set_parameter(table, "DO_NOT_UPDATE_STATS", "true");
    zd_hive_table_set_checksum(table);
    return zd_hive_call(client, ZD_HIVE_CREATE_TABLE, json_pack("{so}", "tbl", table), NULL, err);
}

static bool drop_table(zd_hive_client *client, const char *name, const json_t *found, zd_error *err)
{
    return check_unchanged(client, name, found, err) &&
           zd_hive_call(client, ZD_HIVE_DROP_TABLE,
                        json_pack("{ss ss sb}", "dbname", client->database, "name", name,
                                  "deleteData", false),
                        NULL, err);
}

/* Hive 2.3.10 and 4 refuse the call unless an Iceberg table still has the metadata that it had in
 * `found`. That stops a delayed call from undoing a later one. Other versions ignore the request.
 */
static bool send_alter(zd_hive_client *client, const json_t *found, json_t *table, zd_error *err)
{
    const char *expected = zd_hive_parameter(found, ZD_HIVE_METADATA_LOCATION);
    json_t *context = json_pack("{ss}", "DO_NOT_UPDATE_STATS", "true");
    if (*expected != '\0')
        json_object_update_new(context, json_pack("{ss ss}", "expected_parameter_key",
                                                  ZD_HIVE_METADATA_LOCATION,
                                                  "expected_parameter_value", expected));
    zd_hive_table_set_checksum(table);
    return zd_hive_call(client, ZD_HIVE_ALTER_TABLE,
                        json_pack("{ss ss sO s{so}}", "dbname", client->database, "tbl_name",
                                  zd_member_text(found, "tableName"), "new_tbl", table,
                                  "environment_context", "properties", context),
                        NULL, err);
}

/* The index of the first column whose type differs, or SIZE_MAX if no position has two types. */
static size_t first_retyped(const json_t *old, const json_t *new)
{
    for (size_t i = 0; i < ZD_MIN(json_array_size(old), json_array_size(new)); i++)
        if (strcmp(zd_member_text(json_array_get(old, i), "type"),
                   zd_member_text(json_array_get(new, i), "type")) != 0)
            return i;
    return SIZE_MAX;
}

/* The metastore compares columns by position, and by default refuses most changes of type. A column
 * that is added or removed in the middle looks like one. So the columns from there on go first. */
static bool remove_retyped_columns(zd_hive_client *client, const json_t *found,
                                   const json_t *wanted, zd_error *err)
{
    size_t kept = first_retyped(zd_hive_columns(found), zd_hive_columns(wanted));
    if (kept == SIZE_MAX)
        return true;
    ZD_SCOPED(zd_document_free) json_t *shortened = json_deep_copy(found);
    for (size_t i = json_array_size(zd_hive_columns(found)); i-- > kept;)
        json_array_remove(zd_hive_columns(shortened), i);
    if (!has_definition(found, being_created))
        zd_hive_set_parameter(shortened, ZD_HIVE_DEFINITION, being_redefined);
    return send_alter(client, found, shortened, err);
}

static bool alter_table(zd_hive_client *client, const char *name, const json_t *found,
                        const json_t *wanted, zd_error *err)
{
    ZD_SCOPED(zd_document_free) json_t *table = zd_hive_table_updated(found, wanted);
    return check_unchanged(client, name, found, err) &&
           remove_retyped_columns(client, found, wanted, err) &&
           send_alter(client, found, table, err);
}

static bool commit_iceberg(hive_metastore *hive, const char *name, const json_t *found,
                           const json_t *wanted, zd_error *err)
{
    zd_hive_client *client = &hive->client;
    if (found == NULL)
        return create_table(client, name, wanted, err);
    bool is_current = zd_hive_table_matches(found, wanted);
    /* Taking the lock releases a stale one, so it is worth it even with nothing to write. */
    if (is_current && json_object_get(hive->unlocked, name) != NULL)
        return true;
    json_object_del(hive->unlocked, name);
    int64_t lock;
    if (!zd_hive_lock(client, name, &lock, err))
        return false;
    zd_error later_failure;
    bool ok = is_current || alter_table(client, name, found, wanted, err);
    if (!zd_hive_unlock(client, lock, ok ? err : &later_failure)) {
        /* The table shows the commit, so this is no refusal. The next try releases the lock. */
        if (ok)
            err->kind = ZD_ERROR_UNKNOWN_OUTCOME;
        return false;
    }
    if (lock != 0)
        json_object_set_new(hive->unlocked, name, json_null());
    return ok;
}

/* Gives a plain table its definition, but not yet its properties, and reads it back. */
static bool start_defining(zd_hive_client *client, const char *name, const json_t *found,
                           zd_metastore_table table, zd_file_format format, json_t **started,
                           zd_error *err)
{
    table.properties = NULL;
    ZD_SCOPED(zd_document_free) json_t *wanted = zd_hive_table_of(&table, format);
    bool is_new = found == NULL || has_definition(found, being_created);
    zd_hive_set_parameter(wanted, ZD_HIVE_DEFINITION, is_new ? being_created : being_redefined);
    return (found ? alter_table(client, name, found, wanted, err)
                  : create_table(client, name, wanted, err)) &&
           get_table(client, name, started, err) &&
           (zd_hive_table_has_right_checksum(*started) ||
            zd_fail_as(err, ZD_ERROR_CONFLICT, "the table changed while zipperd was updating it"));
}

/* A table without files has the format that its first file will have. */
static zd_file_format format_of(const zd_config *config, const zd_metastore_table *table)
{
    if (table->listing.files.count > 0)
        return zd_data_file_format(&table->listing.files.items[0]);
    const char *folders = table->folder + strlen(config->output_dir) + 1;
    ZD_SCOPED(zd_text_free) char *name = zd_format("%.*s", (int)strcspn(folders, "/"), folders);
    zd_table settings;
    return zd_config_settings(config, name, &settings, &(zd_error){0}) ? settings.flush.format
                                                                       : ZD_FORMAT_AVRO;
}

static bool commit(zd_metastore *metastore, const zd_metastore_table *table,
                   const zd_metastore_entry *entry, zd_error *err)
{
    hive_metastore *hive = (hive_metastore *)metastore;
    zd_hive_client *client = &hive->client;
    zd_file_format format = format_of(hive->config, table);
    ZD_SCOPED(zd_text_free) char *name = zd_hive_name(table->name);
    ZD_SCOPED(zd_document_free) json_t *wanted = zd_hive_table_of(table, format), *started = NULL;
    const json_t *found = entry->details;
    if (found != NULL && !zd_hive_table_can_become(found, wanted)) {
        if (!drop_table(client, name, found, err))
            return false;
        found = NULL;
    }
    if (table->metadata != NULL)
        return commit_iceberg(hive, name, found, wanted, err);

    bool redefine = !has_definition(found, zd_hive_parameter(wanted, ZD_HIVE_DEFINITION));
    if (redefine && !start_defining(client, name, found, *table, format, &started, err))
        return false;
    found = redefine ? started : found;
    return zd_hive_align_partitions(client, found, table, redefine, err) &&
           (zd_hive_table_matches(found, wanted) || alter_table(client, name, found, wanted, err));
}

static bool load(zd_metastore *metastore, const char *name, zd_metastore_entry *out, zd_error *err)
{
    if (!get_table(&((hive_metastore *)metastore)->client, name, &out->details, err))
        return false;
    bool is_intact = zd_hive_table_has_right_checksum(out->details);
    /* A table whose creation was cut short has no properties to say whose it is. */
    if (out->details == NULL || (is_intact && has_definition(out->details, being_created)))
        return true;
    out->exists = true;
    out->properties = json_incref(json_object_get(out->details, "parameters"));
    out->is_changed = !is_intact;
    return true;
}

static bool drop(zd_metastore *metastore, const char *name, const zd_metastore_entry *found,
                 zd_error *err)
{
    return drop_table(&((hive_metastore *)metastore)->client, name, found->details, err);
}

static bool check(zd_metastore *metastore, zd_error *err)
{
    return get_database(&((hive_metastore *)metastore)->client, err) ||
           err->kind == ZD_ERROR_NOT_FOUND;
}

static void close_metastore(zd_metastore *metastore)
{
    hive_metastore *hive = (hive_metastore *)metastore;
    zd_hive_client_free(&hive->client);
    json_decref(hive->unlocked);
    free(hive);
}

zd_metastore *zd_hive_metastore_open(const zd_config *config, const atomic_bool *cancelled)
{
    hive_metastore *hive = zd_alloc(1, sizeof *hive);
    *hive = (hive_metastore){.metastore = {.check = check,
                                           .load = load,
                                           .commit = commit,
                                           .drop = drop,
                                           .close = close_metastore},
                             .config = config,
                             .client = zd_hive_client_of(config, cancelled),
                             .unlocked = json_object()};
    return &hive->metastore;
}
