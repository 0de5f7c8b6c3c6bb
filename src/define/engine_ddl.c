/* Prints the DDL that declares an output as a table in Hive, Spark or Trino. */
#include "zipperd/define/define.h"

#include "zipperd/commit_log/layout.h"
#include "zipperd/format/hive_schema.h"

#include <ctype.h>
#include <stdlib.h>

const char *const zd_dialect_names[] = {"hive", "spark", "trino", "avro", NULL};

/* By zd_dialect. Hive would take the microseconds of a TIMESTAMP column for milliseconds. */
static const char *const type_names[][ZD_AVRO] = {
    [ZD_STRING] = {"STRING", "STRING", "VARCHAR"},
    [ZD_INT] = {"INT", "INT", "INTEGER"},
    [ZD_LONG] = {"BIGINT", "BIGINT", "BIGINT"},
    [ZD_DOUBLE] = {"DOUBLE", "DOUBLE", "DOUBLE"},
    [ZD_BOOLEAN] = {"BOOLEAN", "BOOLEAN", "BOOLEAN"},
    [ZD_BYTES] = {"BINARY", "BINARY", "VARBINARY"},
    [ZD_DECIMAL] = {"DECIMAL", "DECIMAL", "DECIMAL"},
    [ZD_DATE] = {"DATE", "DATE", "DATE"},
    [ZD_TIMESTAMP] = {"BIGINT", "TIMESTAMP", "TIMESTAMP(6)"},
    [ZD_DATETIME] = {"STRING", "STRING", "VARCHAR"},
};

typedef struct {
    zd_buf *out;
    zd_dialect dialect;
    const zd_schema *schema;
    zd_output output;
    zd_fields fields;
    bool is_avro;
    char *name, *location;
} definition;

static void definition_free(definition *table)
{
    free(table->fields.items);
    free(table->name);
    free(table->location);
}

static bool is_timestamp(const zd_field *field)
{
    return field->type.kind == ZD_TIMESTAMP;
}

static bool is_partition(const zd_field *field)
{
    return field->partition;
}

static bool any(const definition *table, bool (*test)(const zd_field *))
{
    ZD_EACH (field, table->fields)
        if (test(field))
            return true;
    return false;
}

/* The shells of Hive and Spark split at ; and fill in ${...} even within quotes, so those go in
 * octal. Trino has no escapes. */
static void put_string(const definition *table, zd_slice text)
{
    zd_put_byte(table->out, '\'');
    for (size_t i = 0; i < text.len; i++) {
        unsigned char c = (unsigned char)text.data[i];
        bool opens_variable = zd_slice_starts(zd_slice_from(text, i), zd_slice_of("${"));
        if (table->dialect == ZD_TRINO)
            zd_buf_printf(table->out, "%s%c", c == '\'' ? "'" : "", c);
        else if (c < ' ' || c == ';' || opens_variable)
            zd_buf_printf(table->out, "\\%03o", c);
        else
            zd_buf_printf(table->out, "%s%c", c == '\'' || c == '\\' ? "\\" : "", c);
    }
    zd_put_byte(table->out, '\'');
}

static void put_column(const definition *table, const zd_field *field)
{
    char quote = table->dialect == ZD_TRINO ? '"' : '`';
    zd_buf_printf(table->out, "  %c%s%c %s", quote, field->name, quote,
                  type_names[field->type.kind][table->dialect]);
    if (field->type.kind == ZD_DECIMAL)
        zd_buf_printf(table->out, "(%d,%d)", field->type.precision, field->type.scale);
    if (field->doc == NULL)
        return;
    zd_buf_printf(table->out, " COMMENT ");
    put_string(table,
               table->dialect == ZD_HIVE ? zd_hive_comment(field->doc) : zd_slice_of(field->doc));
}

static void put_columns(const definition *table, bool (*wanted)(const zd_field *))
{
    const char *separator = "(\n";
    ZD_EACH (field, table->fields)
        if (wanted(field)) {
            zd_buf_printf(table->out, "%s", separator);
            put_column(table, field);
            separator = ",\n";
        }
    zd_buf_printf(table->out, "\n)\n");
}

static void put_partition_names(const definition *table, char quote)
{
    const char *separator = "";
    ZD_EACH (field, table->fields)
        if (field->partition) {
            zd_buf_printf(table->out, "%s%c%s%c", separator, quote, field->name, quote);
            separator = ", ";
        }
}

static void put_reader_schema(const definition *table)
{
    ZD_SCOPED(zd_text_free)
    char *record = zd_format("%s_%s", table->schema->table->name, zd_output_names[table->output]),
         *text = zd_avro_reader_schema(table->fields, record, table->dialect == ZD_HIVE);
    put_string(table, zd_slice_of(text));
}

static bool is_data(const zd_field *field)
{
    return !field->partition;
}

static bool is_field(const zd_field *field)
{
    (void)field;
    return true;
}

static void put_hive(const definition *table)
{
    zd_buf *out = table->out;
    if (any(table, is_timestamp))
        zd_buf_printf(
            out,
            "-- Timestamps are BIGINT microseconds since 1970 UTC. from_unixtime(x DIV 1000000) shows one.\n");
    zd_buf_printf(out, "CREATE EXTERNAL TABLE IF NOT EXISTS `%s` ", table->name);
    put_columns(table, is_data);
    if (any(table, is_partition)) {
        zd_buf_printf(out, "PARTITIONED BY ");
        put_columns(table, is_partition);
    }
    zd_buf_printf(out, "STORED AS %s\nLOCATION ", table->is_avro ? "AVRO" : "PARQUET");
    put_string(table, zd_slice_of(table->location));
    if (table->is_avro && zd_fields_have_capital(table->fields)) {
        zd_buf_printf(out, "\nTBLPROPERTIES ('avro.schema.literal' = ");
        put_reader_schema(table);
        zd_put_byte(out, ')');
    }
    zd_buf_printf(out, ";\n");
    if (any(table, is_partition))
        zd_buf_printf(out, "-- Run this again to see new partitions.\nMSCK REPAIR TABLE `%s`;\n",
                      table->name);
}

static void put_spark(const definition *table)
{
    zd_buf *out = table->out;
    zd_buf_printf(out, "CREATE TABLE IF NOT EXISTS `%s` ", table->name);
    put_columns(table, is_field);
    zd_buf_printf(out, "USING %s\n", table->is_avro ? "avro" : "parquet");
    if (any(table, is_partition)) {
        zd_buf_printf(out, "PARTITIONED BY (");
        put_partition_names(table, '`');
        zd_buf_printf(out, ")\n");
    }
    zd_buf_printf(out, "LOCATION ");
    put_string(table, zd_slice_of(table->location));
    zd_buf_printf(out, ";\n-- Run this again to see what has been flushed since.\n");
    if (any(table, is_partition))
        zd_buf_printf(out, "MSCK REPAIR TABLE `%s` SYNC PARTITIONS;\n", table->name);
    else
        zd_buf_printf(out, "REFRESH TABLE `%s`;\n", table->name);
}

static void put_trino(const definition *table)
{
    zd_buf *out = table->out;
    if (any(table, is_timestamp))
        zd_buf_printf(
            out,
            "-- Queries need this too, so set hive.timestamp-precision=MICROSECONDS in the catalog.\n"
            "SET SESSION hive.timestamp_precision = 'MICROSECONDS';\n");
    zd_buf_printf(out, "CREATE TABLE IF NOT EXISTS \"%s\" ", table->name);
    put_columns(table, is_field);
    zd_buf_printf(out, "WITH (\n  format = '%s',\n  external_location = ",
                  table->is_avro ? "AVRO" : "PARQUET");
    put_string(table, zd_slice_of(table->location));
    if (any(table, is_partition)) {
        zd_buf_printf(out, ",\n  partitioned_by = ARRAY[");
        put_partition_names(table, '\'');
        zd_put_byte(out, ']');
    }
    /* Without a reader schema, Trino reads Avro's microseconds as milliseconds, and reads a column
     * whose name has a capital letter as null. */
    if (table->is_avro && (any(table, is_timestamp) || zd_fields_have_capital(table->fields))) {
        zd_buf_printf(out, ",\n  avro_schema_literal = ");
        put_reader_schema(table);
    }
    zd_buf_printf(out, "\n);\n");
    if (any(table, is_partition))
        zd_buf_printf(out,
                      "-- Run this again to see new partitions.\n"
                      "CALL system.sync_partition_metadata(current_schema, '%s', 'FULL');\n",
                      table->name);
}

/* An output without folders is read as the Iceberg table that it already is. */
static void put_iceberg(const definition *table)
{
    static const struct {
        const char *before_name, *before_location, *end;
    } statements[] = {
        [ZD_HIVE] =
            {"-- This needs Hive 4, or Iceberg's runtime for Hive.\n"
             "CREATE EXTERNAL TABLE IF NOT EXISTS `",
             "`\nSTORED BY 'org.apache.iceberg.mr.hive.HiveIcebergStorageHandler'\nLOCATION ",
             "\nTBLPROPERTIES ('iceberg.catalog' = 'location_based_table');\n"},
        [ZD_SPARK] =
            {"-- This needs Iceberg's runtime. Run it again to see what has been flushed since.\n"
             "CREATE OR REPLACE TEMPORARY VIEW `",
             "` USING iceberg\nOPTIONS (path ", ");\n"},
        [ZD_TRINO] =
            {"-- This shows one snapshot, until it expires. Set `catalog` in the config to follow every flush.\n"
             "CALL iceberg.system.register_table(current_schema, '",
             "', ", ");\n"},
    };
    zd_buf_printf(table->out, "%s%s%s", statements[table->dialect].before_name, table->name,
                  statements[table->dialect].before_location);
    put_string(table, zd_slice_of(table->location));
    zd_buf_printf(table->out, "%s", statements[table->dialect].end);
}

static void put_definition(const zd_config *config, const zd_schema *schema, zd_dialect dialect,
                           zd_output output, zd_buf *out)
{
    static void (*const put[])(const definition *) = {put_hive, put_spark, put_trino};
    const char *name = schema->table->name, *output_name = zd_output_names[output];
    zd_table_flush flush = schema->table->flush;
    ZD_SCOPED(zd_text_free)
    char *folder = zd_format("%s/%s%s", name, flush.folders ? "" : "_iceberg/", output_name);
    ZD_SCOPED(definition_free)
    definition table = {
        .out = out,
        .dialect = dialect,
        .schema = schema,
        .output = output,
        .fields = zd_output_fields(schema, output),
        .is_avro = flush.format == ZD_FORMAT_AVRO,
        .name = zd_format("%s_%s", name, output_name),
        .location = zd_output_uri(config->output_dir, folder),
    };
    /* Every engine lowercases a table name, but Trino does not lowercase a procedure's argument. */
    for (char *c = table.name; *c; c++)
        *c = (char)tolower((unsigned char)*c);
    if (!flush.folders && config->catalog.uri != NULL) {
        zd_buf_printf(out, "-- zipperd itself creates the Iceberg table %s in the catalog.\n",
                      table.name);
        return;
    }
    if (dialect != ZD_TRINO && zd_scheme_of(config->output_dir) == ZD_S3)
        zd_buf_printf(
            out,
            "-- If Hadoop does not know s3://, set fs.s3.impl=org.apache.hadoop.fs.s3a.S3AFileSystem.\n");
    (flush.folders ? put[dialect] : put_iceberg)(&table);
}

bool zd_print_ddl(const zd_config *config, const zd_schema *schema, zd_dialect dialect,
                  const bool outputs[ZD_OUTPUTS], zd_buf *out, zd_error *err)
{
    if (dialect != ZD_AVRO && !schema->table->flush.folders && !config->flush.iceberg)
        return zd_fail(
            err,
            "%s has neither folders nor an Iceberg table for an engine to read; turn on flush.folders or flush.iceberg",
            schema->table->name);
    size_t count = 0, start = out->len;
    for (zd_output output = 0; output < ZD_OUTPUTS; output++)
        count += outputs[output];

    for (zd_output output = 0; output < ZD_OUTPUTS; output++) {
        if (outputs[output] && dialect == ZD_AVRO) {
            ZD_SCOPED(zd_text_free) char *text = zd_output_avro_schema(schema, output, count == 1);
            zd_buf_printf(out, "%s\n", text);
        } else if (outputs[output]) {
            zd_buf_printf(out, "%s", out->len > start ? "\n" : "");
            put_definition(config, schema, dialect, output, out);
        }
    }
    return count > 0 || zd_fail_usage(err, "no output of %s was chosen", schema->table->name);
}
