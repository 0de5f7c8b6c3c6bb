/* Adds, alters and drops a plain table's partitions. A partition's name is the path of its folder,
 * such as pt=2024-10-04/zipper_status=active, since no value needs escaping.
 *
 * Several nodes may do this at once, each for another commit. A lock would not keep them apart,
 * since a metastore may have none, and it would make zipperd and Hive's queries wait for each
 * other. Instead, a partition stays while its folder has files, which are there before any node
 * adds it. */
#include "hive_partitions.h"

#include "hive_table.h"

/* The metastore visits the folder of each partition in a call, which must end within its time. */
enum { batch_max = 100 };

/* A digest of the location that zipperd gave a partition. It identifies zipperd's partitions after
 * output_dir has moved. */
static const char location_parameter[] = "zipperd.hive.location";

typedef struct {
    zd_hive_client *client;
    const json_t *table;
    const char *name;
    const zd_metastore_table *wanted;
} partitioned_table;

static json_t *values_of(const char *name)
{
    json_t *values = json_array();
    for (const char *at = name; (at = strchr(at, '=')) != NULL; at++)
        json_array_append_new(values, json_stringn(at + 1, strcspn(at + 1, "/")));
    return values;
}

static json_t *partitions_named(partitioned_table in, const json_t *names)
{
    json_t *partitions = json_array(), *name;
    size_t index;
    json_array_foreach (names, index, name) {
        json_t *storage = json_copy(json_object_get(in.table, "sd"));
        json_t *location =
            json_sprintf("%s/%s", zd_hive_location(in.table), json_string_value(name));
        json_object_set_new(storage, "location", location);
        uint64_t digest = zd_hive_location_digest(json_string_value(location));
        /* Each flush may change the files. Marking their size as unknown keeps the metastore from
         * measuring it once, and query planners from relying on that. */
        json_array_append_new(partitions, json_pack("{so ss ss so s{ss ss ss so}}", "values",
                                                    values_of(json_string_value(name)), "dbName",
                                                    in.client->database, "tableName", in.name, "sd",
                                                    storage, "parameters", "numFiles", "-1",
                                                    "totalSize", "-1", "numFilesErasureCoded", "-1",
                                                    location_parameter, zd_document_hex(digest)));
    }
    return partitions;
}

static bool add_batch(partitioned_table in, json_t *names, zd_error *err)
{
    return zd_hive_call(in.client, ZD_HIVE_ADD_PARTITIONS,
                        json_pack("{s{ss ss so sb sb}}", "request", "dbName", in.client->database,
                                  "tblName", in.name, "parts", partitions_named(in, names),
                                  "ifNotExists", true, "needResult", false),
                        NULL, err);
}

static bool alter_batch(partitioned_table in, json_t *names, zd_error *err)
{
    return zd_hive_call(in.client, ZD_HIVE_ALTER_PARTITIONS,
                        json_pack("{ss ss so s{s{ss}}}", "db_name", in.client->database, "tbl_name",
                                  in.name, "new_parts", partitions_named(in, names),
                                  "environment_context", "properties", "DO_NOT_UPDATE_STATS",
                                  "true"),
                        NULL, err);
}

static char *name_of(partitioned_table in, const json_t *partition)
{
    ZD_SCOPED(zd_buf_free) zd_buf name = {0};
    const json_t *values = json_object_get(partition, "values"), *key;
    size_t index;
    json_array_foreach (json_object_get(in.table, "partitionKeys"), index, key) {
        const char *value = json_string_value(json_array_get(values, index));
        zd_buf_printf(&name, "%s%s=%s", index > 0 ? "/" : "", zd_member_text(key, "name"),
                      value ? value : "");
    }
    return zd_format("%s", zd_buf_text(&name));
}

static bool check_is_ours(partitioned_table in, const json_t *partition, zd_error *err)
{
    ZD_SCOPED(zd_text_free)
    char *name = name_of(in, partition),
         *folder = zd_format("%s/%s", zd_hive_location(in.table), name);
    uint64_t digest = zd_hive_location_digest(zd_hive_location(partition));
    return digest == zd_hive_location_digest(folder) ||
           digest == zd_member_hex(json_object_get(partition, "parameters"), location_parameter) ||
           zd_fail(err,
                   "another writer has added a partition at %s, or moved it there; "
                   "drop the partition %s of %s.%s to let zipperd update the table",
                   zd_hive_location(partition), name, in.client->database, in.name);
}

static bool check_batch_is_ours(partitioned_table in, json_t *names, zd_error *err)
{
    ZD_SCOPED(zd_document_free) json_t *partitions = NULL;
    if (!zd_hive_call(in.client, ZD_HIVE_GET_PARTITIONS,
                      json_pack("{ss ss sO}", "db_name", in.client->database, "tbl_name", in.name,
                                "names", names),
                      &partitions, err))
        return false;
    const json_t *partition;
    size_t index;
    json_array_foreach (partitions, index, partition)
        if (!check_is_ours(in, partition, err))
            return false;
    return true;
}

/* Appends to `out` the partitions whose folders have files, or those whose folders have none. */
static bool select_by_files(partitioned_table in, const json_t *names, bool with_files, json_t *out,
                            zd_error *err)
{
    json_t *name;
    size_t index;
    json_array_foreach (names, index, name) {
        ZD_SCOPED(zd_text_free)
        char *folder = zd_format("%s/%s", in.wanted->folder, json_string_value(name));
        ZD_SCOPED(zd_names_free) zd_names entries = {0};
        if (!zd_storage_entries(in.wanted->storage, folder, &entries, err))
            return false;
        bool has_files = false;
        ZD_EACH (entry, entries)
            has_files |= **entry != '.' && **entry != '_'; /* engines skip such names */
        if (has_files == with_files)
            json_array_append(out, name);
    }
    return true;
}

static bool send_drop(partitioned_table in, json_t *names, zd_error *err)
{
    return zd_hive_call(in.client, ZD_HIVE_DROP_PARTITIONS,
                        json_pack("{s{ss ss s{sO} sb sb sb}}", "req", "dbName", in.client->database,
                                  "tblName", in.name, "parts", "names", names, "deleteData", false,
                                  "ifExists", true, "needResult", false),
                        NULL, err);
}

/* It looks at the folders again afterwards. Just before the drop, another node may have filled one
 * and found its partition still there. */
static bool drop_batch(partitioned_table in, json_t *names, zd_error *err)
{
    ZD_SCOPED(zd_document_free) json_t *empty = json_array(), *refilled = json_array();
    return select_by_files(in, names, false, empty, err) &&
           (json_array_size(empty) == 0 || send_drop(in, empty, err)) &&
           select_by_files(in, empty, true, refilled, err) &&
           (json_array_size(refilled) == 0 || add_batch(in, refilled, err));
}

/* The keys of `set` are the names of partitions. */
static bool in_batches(partitioned_table in, json_t *set,
                       bool (*call)(partitioned_table, json_t *names, zd_error *), zd_error *err)
{
    ZD_SCOPED(zd_document_free) json_t *batch = json_array();
    const char *name;
    const json_t *unused;
    json_object_foreach (set, name, unused) {
        json_array_append_new(batch, json_string(name));
        if (json_array_size(batch) < batch_max)
            continue;
        if (!call(in, batch, err))
            return false;
        json_array_clear(batch);
    }
    return json_array_size(batch) == 0 || call(in, batch, err);
}

static json_t *folders_of(zd_data_files files)
{
    json_t *set = json_object();
    ZD_EACH (file, files) {
        const char *slash = strrchr(file->path, '/');
        if (slash != NULL)
            json_object_setn_new(set, file->path, (size_t)(slash - file->path), json_null());
    }
    return set;
}

bool zd_hive_align_partitions(zd_hive_client *client, const json_t *table,
                              const zd_metastore_table *wanted, bool redefine, zd_error *err)
{
    if (json_array_size(json_object_get(table, "partitionKeys")) == 0)
        return true;
    partitioned_table in = {client, table, zd_member_text(table, "tableName"), wanted};
    ZD_SCOPED(zd_document_free)
    json_t *present = NULL, *missing = folders_of(wanted->listing.files), *kept = json_object(),
           *unwanted = json_object();
    if (!zd_hive_call(client, ZD_HIVE_GET_PARTITION_NAMES,
                      json_pack("{ss ss si}", "db_name", client->database, "tbl_name", in.name,
                                "max_parts", -1),
                      &present, err))
        return false;
    const json_t *name;
    size_t index;
    json_array_foreach (present, index, name) {
        bool is_wanted = json_object_del(missing, json_string_value(name)) == 0;
        json_object_set_new(is_wanted ? kept : unwanted, json_string_value(name), json_null());
    }
    /* Drops come last, so that a row that has moved is always in some partition. */
    return in_batches(in, kept, check_batch_is_ours, err) &&
           in_batches(in, unwanted, check_batch_is_ours, err) &&
           (!redefine || in_batches(in, kept, alter_batch, err)) &&
           in_batches(in, missing, add_batch, err) && in_batches(in, unwanted, drop_batch, err);
}
