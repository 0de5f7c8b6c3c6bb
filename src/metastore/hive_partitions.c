/* Adds, alters and drops a plain table's partitions. A partition's name is the path of its folder,
 * such as pt=2024-10-04/zipper_status=active, since no value needs escaping. */
#include "hive_partitions.h"

#include "hive_table.h"

/* The metastore visits the folder of each partition in a call, which must end within its time. */
enum { batch_max = 100 };

typedef struct {
    zd_hive_client *client;
    const json_t *table;
    const char *name;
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
        json_object_set_new(
            storage, "location",
            json_sprintf("%s/%s", zd_hive_location(in.table), json_string_value(name)));
        /* Each flush may change the files. Marking their size as unknown keeps the metastore from
         * measuring it once, and query planners from relying on that. */
        json_array_append_new(
            partitions, json_pack("{so ss ss so s{ss ss ss}}", "values",
                                  values_of(json_string_value(name)), "dbName", in.client->database,
                                  "tableName", in.name, "sd", storage, "parameters", "numFiles",
                                  "-1", "totalSize", "-1", "numFilesErasureCoded", "-1"));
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

/* Fails if someone has added a partition whose files are not in the output's folder. */
static bool check_batch_is_ours(partitioned_table in, json_t *names, zd_error *err)
{
    ZD_SCOPED(zd_document_free) json_t *partitions = NULL;
    if (!zd_hive_call(in.client, ZD_HIVE_GET_PARTITIONS,
                      json_pack("{ss ss sO}", "db_name", in.client->database, "tbl_name", in.name,
                                "names", names),
                      &partitions, err))
        return false;
    size_t levels = json_array_size(json_object_get(in.table, "partitionKeys")), index;
    ZD_SCOPED(zd_text_free)
    char *folder = zd_format("%s/", zd_hive_location_end(zd_hive_location(in.table), 2));
    const json_t *partition;
    json_array_foreach (partitions, index, partition) {
        const char *location = zd_hive_location(partition);
        if (!zd_slice_starts(zd_slice_of(zd_hive_location_end(location, 2 + levels)),
                             zd_slice_of(folder)))
            return zd_fail(err,
                           "another writer has added a partition at %s; "
                           "drop that partition to let zipperd update the table",
                           location);
    }
    return true;
}

static bool drop_batch(partitioned_table in, json_t *names, zd_error *err)
{
    return zd_hive_call(in.client, ZD_HIVE_DROP_PARTITIONS,
                        json_pack("{s{ss ss s{sO} sb sb sb}}", "req", "dbName", in.client->database,
                                  "tblName", in.name, "parts", "names", names, "deleteData", false,
                                  "ifExists", true, "needResult", false),
                        NULL, err);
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

bool zd_hive_align_partitions(zd_hive_client *client, const json_t *table, zd_data_files files,
                              bool redefine, zd_error *err)
{
    if (json_array_size(json_object_get(table, "partitionKeys")) == 0)
        return true;
    partitioned_table in = {client, table, zd_member_text(table, "tableName")};
    ZD_SCOPED(zd_document_free)
    json_t *present = NULL, *missing = folders_of(files), *kept = json_object(),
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
    return in_batches(in, unwanted, check_batch_is_ours, err) &&
           (!redefine || in_batches(in, kept, alter_batch, err)) &&
           in_batches(in, missing, add_batch, err) && in_batches(in, unwanted, drop_batch, err);
}
