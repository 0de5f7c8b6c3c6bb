/* Defines each output's fields, Avro schema, rows and partition folders. */
#include "zipperd/format/output.h"

#include "zipperd/base/clock.h"
#include "zipperd/base/text.h"
#include "zipperd/schema/cell.h"

#include <stdlib.h>

/* Iceberg identifies a field by its id, and files never change, so these ids must never change.
 * They are above any id that a table's own columns will reach. */
enum {
    id_version = 1000001,
    id_deleted,
    id_op,
    id_time,
    id_position,
    id_pt,
    id_year,
    id_month,
    id_day,
    id_status,
    /* The kind is added to these two, because a field of another type needs another id. */
    id_start = 1000100,
    id_end = 1000200,
};

static zd_partitioning partitioning_of(const zd_table *table, zd_output output)
{
    return output == ZD_SNAPSHOT ? ZD_BY_DAY : table->partitioning;
}

static zd_field *add(zd_fields *fields, int id, const char *name, zd_kind kind, const char *doc)
{
    return ZD_PUSH(*fields, (zd_field){.name = name, .doc = doc, .type.kind = kind, .id = id});
}

static void add_partition_fields(zd_fields *fields, zd_partitioning partitioning, zd_output output)
{
    size_t first = fields->count;
    if (partitioning == ZD_BY_YMD) {
        add(fields, id_year, "year", ZD_INT, NULL);
        add(fields, id_month, "month", ZD_INT, NULL);
        add(fields, id_day, "day", ZD_INT, NULL);
    } else if (partitioning != ZD_UNPARTITIONED) {
        add(fields, id_pt, "pt", ZD_STRING,
            output == ZD_CHANGES    ? "When the change was logged"
            : output == ZD_SNAPSHOT ? "The day at whose end the row was live"
                                    : "When the row was created");
    }
    if (output == ZD_ZIPPER)
        add(fields, id_status, "zipper_status", ZD_STRING,
            "active for an open chain, history for a closed one");
    for (size_t i = first; i < fields->count; i++)
        fields->items[i].partition = true;
}

zd_fields zd_output_fields(const zd_schema *schema, zd_output output)
{
    const zd_table *table = schema->table;
    zd_fields fields = {0};
    for (size_t i = 0; i < table->columns.count; i++) {
        const zd_column *column = &table->columns.items[i];
        ZD_PUSH(fields, (zd_field){.name = column->name,
                                   .doc = column->doc,
                                   .type = column->type,
                                   .id = schema->column_ids[i]});
    }
    if (output == ZD_ZIPPER) {
        zd_kind kind = zd_bound_kind(table);
        add(&fields, id_start + (int)kind, "zipper_start_time", kind,
            "When this version began, inclusive");
        add(&fields, id_end + (int)kind, "zipper_end_time", kind,
            "When this version ended, exclusive");
        add(&fields, id_version, "zipper_version", ZD_INT, "Its place in the chain, from 1");
        if (table->deletes == ZD_DELETES_MARK)
            add(&fields, id_deleted, "zipper_deleted", ZD_BOOLEAN,
                "The key was deleted during this version");
    } else if (output == ZD_CHANGES) {
        add(&fields, id_op, "zipper_op", ZD_STRING, "insert, update, delete or snapshot");
        add(&fields, id_time, "zipper_time", ZD_TIMESTAMP, "When the source logged the change");
        add(&fields, id_position, "zipper_position", ZD_STRING, "Its place in the source log");
    }
    add_partition_fields(&fields, partitioning_of(table, output), output);
    return fields;
}

size_t zd_count_table_columns(zd_fields fields)
{
    size_t count = 0;
    while (count < fields.count && fields.items[count].id < id_version)
        count++;
    return count;
}

zd_fields zd_fields_copy(zd_arena *arena, zd_fields fields)
{
    zd_fields copy = {.items = zd_arena_alloc(arena, fields.count, sizeof(zd_field))};
    ZD_EACH (field, fields) {
        zd_field *copied = &copy.items[copy.count++];
        *copied = *field;
        copied->name = zd_arena_text(arena, field->name);
        copied->doc = field->doc ? zd_arena_text(arena, field->doc) : NULL;
    }
    return copy;
}

bool zd_fields_equal(zd_fields a, zd_fields b)
{
    bool equal = a.count == b.count;
    for (size_t i = 0; equal && i < a.count; i++) {
        const zd_field *one = &a.items[i], *other = &b.items[i];
        equal = one->id == other->id && one->partition == other->partition &&
                one->required == other->required &&
                memcmp(&one->type, &other->type, sizeof one->type) == 0 &&
                strcmp(one->name, other->name) == 0 &&
                strcmp(one->doc ? one->doc : "", other->doc ? other->doc : "") == 0;
    }
    return equal;
}

static json_t *avro_type(zd_type type)
{
    switch (type.kind) {
    case ZD_DECIMAL: /* bytes, not fixed: Hive needs that, and Iceberg's readers accept it */
        return json_pack("{ss ss si si}", "type", "bytes", "logicalType", "decimal", "precision",
                         type.precision, "scale", type.scale);
    case ZD_DATE:
        return json_pack("{ss ss}", "type", "int", "logicalType", "date");
    case ZD_TIMESTAMP:
        return json_pack("{ss ss sb}", "type", "long", "logicalType", "timestamp-micros",
                         "adjust-to-utc", true);
    case ZD_DATETIME:
        return json_string("string");
    default:
        return json_string(zd_kind_names[type.kind]);
    }
}

json_t *zd_fields_avro_schema(zd_fields fields, const char *name)
{
    json_t *list = json_array();
    ZD_EACH (field, fields)
        json_array_append_new(list, json_pack("{ss s[so] sn ss* si}", "name", field->name, "type",
                                              "null", avro_type(field->type), "default", "doc",
                                              field->doc, "field-id", field->id));
    return json_pack("{ss ss ss so}", "type", "record", "name", name, "namespace", "zipperd",
                     "fields", list);
}

char *zd_fields_avro_text(zd_fields fields, const char *table, zd_output output, bool indented)
{
    ZD_SCOPED(zd_text_free) char *name = zd_format("%s_%s", table, zd_output_names[output]);
    json_t *record = zd_fields_avro_schema(fields, name);
    char *text = json_dumps(record, indented ? JSON_INDENT(2) : JSON_COMPACT);
    json_decref(record);
    return text;
}

char *zd_output_avro_schema(const zd_schema *schema, zd_output output, bool indented)
{
    zd_fields fields = zd_output_fields(schema, output);
    char *text = zd_fields_avro_text(fields, schema->table->name, output, indented);
    free(fields.items);
    return text;
}

void zd_output_put_version(zd_buf *out, const zd_table *table, const zd_version *version)
{
    zd_put(out, version->row);
    zd_cell_put_time(out, zd_bound_kind(table), table->zone, version->start);
    if (version->open && table->open_end_null)
        zd_put_byte(out, ZD_CELL_NULL);
    else
        zd_cell_put_time(out, zd_bound_kind(table), table->zone,
                         version->open ? table->open_end : version->end);
    zd_cell_put_long(out, version->number);
    if (table->deletes == ZD_DELETES_MARK)
        zd_cell_put_boolean(out, version->deleted);
}

void zd_output_put_event(zd_buf *out, const zd_event *event)
{
    zd_put(out, event->row);
    zd_cell_put_bytes(out, zd_slice_of(zd_op_names[event->op]));
    zd_cell_put_long(out, event->log_time);
    if (event->position.len > 0)
        zd_cell_put_bytes(out, event->position);
    else
        zd_put_byte(out, ZD_CELL_NULL);
}

/* The bits of a zd_partition, from high to low: the first day that the folder covers, whether it
 * holds closed chains, and the output. */
enum { output_mask = 7, closed_bit = 8, day_shift = 4 };

zd_partition zd_partition_of(const zd_table *table, zd_output output, int32_t day, bool closed)
{
    zd_partitioning partitioning = partitioning_of(table, output);
    if (partitioning == ZD_BY_MONTH)
        day -= zd_date_of(day).day - 1;
    else if (partitioning == ZD_UNPARTITIONED)
        day = 0;
    return (uint64_t)(uint32_t)day << day_shift | (closed && output == ZD_ZIPPER ? closed_bit : 0) |
           output;
}

zd_output zd_partition_output(zd_partition partition)
{
    return partition & output_mask;
}

static void add_text_level(zd_buf *folder, zd_buf *cells, const char *name, zd_slice value)
{
    zd_buf_printf(folder, "%s=%.*s/", name, ZD_SHOW(value));
    zd_cell_put_bytes(cells, value);
}

static void add_number_level(zd_buf *folder, zd_buf *cells, const char *name, int value)
{
    zd_buf_printf(folder, "%s=%d/", name, value);
    zd_cell_put_long(cells, value);
}

void zd_partition_describe(const zd_table *table, zd_partition partition, zd_buf *folder,
                           zd_buf *cells)
{
    zd_output output = zd_partition_output(partition);
    zd_partitioning partitioning = partitioning_of(table, output);
    int32_t day = (int32_t)(uint32_t)(partition >> day_shift);
    if (partitioning == ZD_BY_YMD) {
        zd_date date = zd_date_of(day);
        add_number_level(folder, cells, "year", date.year);
        add_number_level(folder, cells, "month", date.month);
        add_number_level(folder, cells, "day", date.day);
    } else if (partitioning != ZD_UNPARTITIONED) {
        zd_time_text date = zd_day_text(day);
        size_t len = strlen(partitioning == ZD_BY_MONTH ? "2024-10" : "2024-10-04");
        add_text_level(folder, cells, "pt", (zd_slice){date.text, len});
    }
    if (output == ZD_ZIPPER)
        add_text_level(folder, cells, "zipper_status",
                       zd_slice_of(partition & closed_bit ? "history" : "active"));
}

/* Returns 0 unless the path goes on with `before`. */
static int take_number(zd_scan *path, const char *before)
{
    int number = 0;
    if (zd_take_text(path, before))
        for (; !zd_scan_done(path) && zd_is_digit(*path->at) && number < 10000; path->at++)
            number = 10 * number + *path->at - '0';
    return number;
}

zd_days zd_days_of_path(const char *path)
{
    zd_scan scan = zd_scan_of(zd_slice_of(path));
    bool is_ymd = zd_slice_starts(zd_slice_of(path), zd_slice_of("year="));
    int year = take_number(&scan, is_ymd ? "year=" : "pt=");
    int month = take_number(&scan, is_ymd ? "/month=" : "-");
    int day = take_number(&scan, is_ymd ? "/day=" : "-");
    ZD_SCOPED(zd_text_free) char *text = zd_format("%04d-%02d-%02d", year, month, ZD_MAX(day, 1));
    zd_written_time first;
    if (!zd_time_parse(zd_slice_of(text), &first, &(zd_error){0}))
        return (zd_days){0};
    zd_days days = {zd_day_of(first.wall), 1};
    while (day == 0 && zd_date_of(days.first + days.count).month == month)
        days.count++;
    return days;
}

zd_partition zd_partition_of_path(const zd_table *table, zd_output output, const char *path)
{
    return zd_partition_of(table, output, zd_days_of_path(path).first,
                           strstr(path, "zipper_status=history/") != NULL);
}
