/* Describes an output to Hive Metastore, and compares such descriptions. */
#include "hive_table.h"

#include "hive_client.h"

#include "zipperd/format/hive_schema.h"

#include <inttypes.h>

static const char checksum_parameter[] = "zipperd.hive.checksum";

/* The Java classes that Hive reads a table with. Other engines know a format by these names. */
typedef struct {
    const char *serde, *input, *output;
} format_classes;

static const format_classes file_classes[] = {
    [ZD_FORMAT_AVRO] = {"org.apache.hadoop.hive.serde2.avro.AvroSerDe",
                        "org.apache.hadoop.hive.ql.io.avro.AvroContainerInputFormat",
                        "org.apache.hadoop.hive.ql.io.avro.AvroContainerOutputFormat"},
    [ZD_FORMAT_PARQUET] = {"org.apache.hadoop.hive.ql.io.parquet.serde.ParquetHiveSerDe",
                           "org.apache.hadoop.hive.ql.io.parquet.MapredParquetInputFormat",
                           "org.apache.hadoop.hive.ql.io.parquet.MapredParquetOutputFormat"},
};

static const format_classes iceberg_classes = {
    "org.apache.iceberg.mr.hive.HiveIcebergSerDe",
    "org.apache.iceberg.mr.hive.HiveIcebergInputFormat",
    "org.apache.iceberg.mr.hive.HiveIcebergOutputFormat"};

/* Parameters that start with one of these describe the table's files or its schema. They would be
 * wrong after a commit, so they are kept only if that commit sets them again. */
static const char *const outdated_parameters[] = {
    "avro.schema.", "spark.sql.", "current-snapshot-",     "numFiles",
    "numRows",      "totalSize",  "COLUMN_STATS_ACCURATE", "transient_lastDdlTime"};

static json_t *parameters_of(const json_t *table)
{
    return json_object_get(table, "parameters");
}

const char *zd_hive_parameter(const json_t *table, const char *name)
{
    return zd_member_text(parameters_of(table), name);
}

void zd_hive_set_parameter(json_t *table, const char *name, const char *value)
{
    json_object_set_new(parameters_of(table), name, json_string(value));
}

json_t *zd_hive_columns(const json_t *table)
{
    return json_object_get(json_object_get(table, "sd"), "cols");
}

const char *zd_hive_location(const json_t *table_or_partition)
{
    return zd_member_text(json_object_get(table_or_partition, "sd"), "location");
}

static void put_path_segment(zd_buf *path, zd_slice name)
{
    if (zd_slice_is(name, "..")) {
        const char *slash = path->len > 0 ? memrchr(path->data, '/', path->len) : NULL;
        path->len = slash ? (size_t)(slash - path->data) : 0;
    } else if (name.len > 0 && !zd_slice_is(name, ".")) {
        zd_buf_printf(path, "/%.*s", ZD_SHOW(name));
    }
}

uint64_t zd_hive_location_digest(const char *location)
{
    const char *at = location + strcspn(location, "/");
    bool has_host = zd_slice_starts(zd_slice_of(at), zd_slice_of("//"));
    at += has_host ? strlen("//") : 0;
    ZD_SCOPED(zd_text_free)
    char *spelled = zd_format("%.*s", (int)strcspn(at, ":/"), at), *host = zd_hive_name(spelled);
    ZD_SCOPED(zd_buf_free) zd_buf path = {0};
    for (; (at = strchr(at, '/')) != NULL; at++)
        put_path_segment(&path, (zd_slice){at + 1, strcspn(at + 1, "/")});
    return zd_hash(zd_buf_slice(&path), zd_hash(zd_slice_of(host), 0));
}

static uint64_t digest_of(const json_t *value)
{
    ZD_SCOPED(zd_buf_free) zd_buf text = {0};
    zd_document_print(&text, value, JSON_COMPACT | JSON_SORT_KEYS);
    return zd_hash(zd_buf_slice(&text), 0);
}

/* The metastore opens a location with Hadoop, which knows S3 only as s3a. */
static json_t *hadoop_location(const char *uri)
{
    bool is_s3 = zd_slice_starts(zd_slice_of(uri), zd_slice_of("s3://"));
    ZD_SCOPED(zd_text_free)
    char *location = zd_format("%s%s", is_s3 ? "s3a" : "", is_s3 ? uri + strlen("s3") : uri);
    return zd_document_text(location);
}

static json_t *column_of(const zd_field *field, bool over_avro)
{
    ZD_SCOPED(zd_text_free)
    char *name = zd_hive_name(field->name), *type = zd_hive_type(field->type, over_avro);
    json_t *column = json_pack("{ss ss}", "name", name, "type", type);
    if (field->doc != NULL)
        json_object_set_new(column, "comment",
                            json_stringn(field->doc, zd_hive_comment(field->doc).len));
    return column;
}

static json_t *external_table(const zd_metastore_table *table, format_classes classes,
                              bool over_avro)
{
    json_t *columns = json_array(), *keys = json_array();
    /* Iceberg keeps track of its own partitions. */
    ZD_EACH (field, table->listing.columns)
        json_array_append_new(field->partition && table->metadata == NULL ? keys : columns,
                              column_of(field, over_avro));
    json_t *storage =
        json_pack("{so so ss ss si s{ss s{}} s[] s{}}", "cols", columns, "location",
                  hadoop_location(table->location), "inputFormat", classes.input, "outputFormat",
                  classes.output, "numBuckets", -1, "serdeInfo", "serializationLib", classes.serde,
                  "parameters", "bucketCols", "parameters");
    /* With these, dropping the table deletes no files. */
    return json_pack("{so so ss s{ss ss}}", "sd", storage, "partitionKeys", keys, "tableType",
                     "EXTERNAL_TABLE", "parameters", "EXTERNAL", "TRUE", "external.table.purge",
                     "false");
}

static json_t *spark_field(const zd_field *field)
{
    ZD_SCOPED(zd_text_free) char *type = zd_hive_type(field->type, false);
    const char *spelled = field->type.kind == ZD_INT    ? "integer"
                          : field->type.kind == ZD_LONG ? "long"
                                                        : type;
    return json_pack("{ss ss sb s{ss*}}", "name", field->name, "type", spelled, "nullable", true,
                     "metadata", "comment", field->doc);
}

/* Makes Spark use its own Avro reader and schema, which show a timestamp as one. */
static void add_spark_schema(json_t *table, zd_fields fields)
{
    json_t *parameters = parameters_of(table), *list = json_array();
    size_t keys = 0;
    ZD_EACH (field, fields) {
        json_array_append_new(list, spark_field(field));
        if (!field->partition)
            continue;
        ZD_SCOPED(zd_text_free)
        char *name = zd_format("spark.sql.sources.schema.partCol.%zu", keys++);
        zd_hive_set_parameter(table, name, field->name);
    }
    if (keys > 0) {
        json_object_set_new(parameters, "spark.sql.sources.schema.numPartCols",
                            json_sprintf("%zu", keys));
        zd_hive_set_parameter(table, "spark.sql.partitionProvider", "catalog");
    }
    ZD_SCOPED(zd_document_free)
    json_t *schema = json_pack("{ss so}", "type", "struct", "fields", list);
    ZD_SCOPED(zd_text_free) char *text = json_dumps(schema, JSON_COMPACT | JSON_ENSURE_ASCII);
    zd_hive_set_parameter(table, "spark.sql.sources.schema", text);
    zd_hive_set_parameter(table, "spark.sql.sources.provider", "avro");
    json_t *serde = json_object_get(json_object_get(table, "sd"), "serdeInfo");
    zd_hive_set_parameter(serde, "path", zd_hive_location(table));
}

static bool has_timestamp(zd_fields fields)
{
    ZD_EACH (field, fields)
        if (field->type.kind == ZD_TIMESTAMP)
            return true;
    return false;
}

static json_t *plain_table(const zd_metastore_table *table, zd_file_format format)
{
    zd_fields fields = table->listing.columns;
    json_t *plain = external_table(table, file_classes[format], format == ZD_FORMAT_AVRO);
    if (format == ZD_FORMAT_AVRO && has_timestamp(fields))
        add_spark_schema(plain, fields);
    if (format == ZD_FORMAT_AVRO && zd_fields_have_capital(fields)) {
        ZD_SCOPED(zd_text_free) char *schema = zd_avro_reader_schema(fields, table->name, true);
        zd_hive_set_parameter(plain, "avro.schema.literal", schema);
    }
    return plain;
}

static void add_snapshot(json_t *parameters, const json_t *snapshot)
{
    static const struct {
        const char *hive, *iceberg;
    } statistics[] = {{"numFiles", "total-data-files"},
                      {"numRows", "total-records"},
                      {"totalSize", "total-files-size"}};
    for (size_t i = 0; i < ZD_COUNT(statistics); i++) {
        json_t *total =
            json_object_get(json_object_get(snapshot, "summary"), statistics[i].iceberg);
        if (json_is_string(total))
            json_object_set(parameters, statistics[i].hive, total);
    }
    json_object_set_new(parameters, "current-snapshot-id",
                        json_sprintf("%" PRId64, zd_member_long(snapshot, "snapshot-id")));
    json_object_set_new(parameters, "current-snapshot-timestamp-ms",
                        json_sprintf("%" PRId64, zd_member_long(snapshot, "timestamp-ms")));
}

/* Engines read all that matters from the metadata file. The rest is there for people and tools
 * that look only at the metastore, as Iceberg's own Hive catalog puts it there. */
static void add_iceberg_metadata(json_t *table, const zd_metastore_table *source)
{
    zd_hive_set_parameter(table, "table_type", "ICEBERG");
    zd_hive_set_parameter(table, "storage_handler",
                          "org.apache.iceberg.mr.hive.HiveIcebergStorageHandler");
    zd_hive_set_parameter(table, ZD_HIVE_METADATA_LOCATION, source->metadata_location);
    zd_hive_set_parameter(table, "uuid", zd_member_text(source->metadata, "table-uuid"));
    const json_t *snapshots = json_object_get(source->metadata, "snapshots"), *snapshot;
    size_t index;
    json_array_foreach (snapshots, index, snapshot)
        if (zd_member_long(snapshot, "snapshot-id") ==
            zd_member_long(source->metadata, "current-snapshot-id"))
            add_snapshot(parameters_of(table), snapshot);
}

json_t *zd_hive_table_of(const zd_metastore_table *table, zd_file_format format)
{
    json_t *described = table->metadata ? external_table(table, iceberg_classes, false)
                                        : plain_table(table, format),
           *parameters = parameters_of(described);
    json_object_set_new(parameters, ZD_HIVE_DEFINITION, zd_document_hex(digest_of(described)));
    if (table->metadata != NULL)
        add_iceberg_metadata(described, table);
    json_object_update(parameters, table->properties);
    return described;
}

bool zd_hive_table_matches(const json_t *found, const json_t *wanted)
{
    const char *name;
    const json_t *value;
    json_object_foreach (parameters_of(wanted), name, value)
        if (!json_equal(value, json_object_get(parameters_of(found), name)))
            return false;
    return true;
}

/* Comments are left out, since a metastore's database may not keep every character. */
static uint64_t digest_of_columns(const json_t *columns)
{
    uint64_t digest = 0;
    const json_t *column;
    size_t index;
    json_array_foreach (columns, index, column)
        digest = zd_hash(zd_slice_of(zd_member_text(column, "type")),
                         zd_hash(zd_slice_of(zd_member_text(column, "name")), digest));
    return digest;
}

static uint64_t digest_of_keys(const json_t *table)
{
    return digest_of_columns(json_object_get(table, "partitionKeys"));
}

bool zd_hive_table_can_become(const json_t *found, const json_t *wanted)
{
    return digest_of_keys(found) == digest_of_keys(wanted) &&
           strcmp(zd_hive_parameter(found, "table_type"),
                  zd_hive_parameter(wanted, "table_type")) == 0;
}

static bool is_outdated(const char *parameter)
{
    for (size_t i = 0; i < ZD_COUNT(outdated_parameters); i++)
        if (zd_slice_starts(zd_slice_of(parameter), zd_slice_of(outdated_parameters[i])))
            return true;
    return false;
}

json_t *zd_hive_table_updated(const json_t *found, const json_t *wanted)
{
    json_t *table = json_deep_copy(wanted), *parameters = parameters_of(table), *value;
    json_object_update_missing(table, (json_t *)found);
    const char *name;
    json_object_foreach (parameters_of(found), name, value)
        if (!is_outdated(name) && json_object_get(parameters, name) == NULL)
            json_object_set(parameters, name, value);
    const char *previous = zd_hive_parameter(found, ZD_HIVE_METADATA_LOCATION);
    if (strcmp(previous, zd_hive_parameter(wanted, ZD_HIVE_METADATA_LOCATION)) != 0)
        zd_hive_set_parameter(table, "previous_metadata_location", previous);
    return table;
}

static uint64_t checksum_of(const json_t *table)
{
    const json_t *serde = json_object_get(json_object_get(table, "sd"), "serdeInfo");
    ZD_SCOPED(zd_document_free)
    json_t *covered =
        json_pack("[oossos]", zd_document_hex(digest_of_columns(zd_hive_columns(table))),
                  zd_document_hex(digest_of_keys(table)), zd_member_text(serde, "serializationLib"),
                  zd_member_text(table, "tableType"),
                  zd_document_hex(zd_hive_location_digest(zd_hive_location(table))),
                  zd_hive_parameter(table, ZD_HIVE_METADATA_LOCATION));
    return digest_of(covered);
}

void zd_hive_table_set_checksum(json_t *table)
{
    json_object_set_new(parameters_of(table), checksum_parameter,
                        zd_document_hex(checksum_of(table)));
}

bool zd_hive_table_has_right_checksum(const json_t *table)
{
    return zd_member_hex(parameters_of(table), checksum_parameter) == checksum_of(table);
}
