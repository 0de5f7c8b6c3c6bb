/* Reads and validates the settings of one column. */
#include "settings.h"

#include "zipperd/base/decimal.h"
#include "zipperd/base/text.h"

#include <stdlib.h>
#include <strings.h>

/* This is the largest length of MySQL's BINARY. */
enum { binary_length_max = 255 };

/* Reads .name, ."name", ['name'] or [3]. Returns what follows it, or NULL. */
static const char *parse_step(zd_arena *arena, const char *at, zd_step *step)
{
    char opener = *at++;
    if (opener != '.' && opener != '[')
        return NULL;

    if (*at == '"' || *at == '\'') {
        const char *quote = strchr(at + 1, *at);
        if (quote == NULL)
            return NULL;
        step->member = zd_slice_of(zd_arena_copy(arena, at + 1, (size_t)(quote - at - 1)));
        at = quote + 1;
    } else if (opener == '.') {
        size_t len = strcspn(at, ".[]*");
        if (len == 0)
            return NULL;
        step->member = zd_slice_of(zd_arena_copy(arena, at, len));
        at += len;
    } else {
        if (!zd_is_digit(*at))
            return NULL;
        char *end;
        step->index = strtoul(at, &end, 10);
        at = end;
    }
    return opener == '.' ? at : *at == ']' ? at + 1 : NULL;
}

static bool parse_path(zd_arena *arena, zd_column *column)
{
    const char *at = column->path;
    if (*at++ != '$')
        return false;
    column->steps.items = zd_arena_alloc(arena, strlen(at), sizeof(zd_step));
    while (at != NULL && *at != '\0')
        at = parse_step(arena, at, &column->steps.items[column->steps.count++]);
    return at != NULL;
}

static void only_for(zd_group group, const char *setting, bool applies, const char *types)
{
    if (zd_group_has(group, setting) && !applies)
        zd_settings_fault(group.file, zd_group_location(group, setting),
                          "'%s' applies only to %s columns", setting, types);
}

static void read_name(zd_group group, const zd_table *table, zd_column *column)
{
    zd_group_require(group, "name");
    column->name = zd_group_text(group, "name", "");
    const char *fault = NULL;
    if (!zd_name_is_valid(column->name))
        fault = "Avro allows only A-Z, a-z, 0-9 and _, and no digit first";
    else if (zd_name_is_reserved(column->name, table->partitioning))
        fault = "zipperd adds a column of that name";
    if (fault != NULL)
        zd_settings_fault(
            group.file, zd_group_location(group, "name"),
            "a column can't be named \"%s\": %s; choose another name, and add from = \"%s\"",
            column->name, fault, column->name);
}

zd_invalid zd_read_invalid(zd_group group, zd_invalid otherwise)
{
    return zd_group_choice(group, "invalid", ZD_NAMES("reject", "null", "nearest"), otherwise);
}

static void read_source(zd_group group, const zd_table *table, zd_column *column)
{
    const char *const *units = ZD_NAMES("s", "ms", "us", "ns");
    column->path = zd_group_text(group, "path", NULL);
    column->epoch = zd_group_choice(group, "epoch", units, ZD_NO_UNIT);
    column->unit = zd_group_choice(group, "unit", units, ZD_NO_UNIT);
    column->source_scale =
        zd_group_int(group, "scale", 0, ZD_DECIMAL_DIGITS_MAX, column->type.scale);
    column->zone = zd_group_zone(group, "timezone", table->zone);
    column->set = zd_group_bool(group, "set", false);
    column->length = zd_group_int(group, "length", 1, binary_length_max, 0);
    column->invalid = zd_read_invalid(group, table->invalid);

    if (column->path && !parse_path(group.file->arena, column))
        zd_settings_fault(group.file, zd_group_location(group, "path"),
                          "the path \"%s\" is not of the form \"$.a.b[0]\"", column->path);
    if (column->epoch != ZD_NO_UNIT && column->unit != ZD_NO_UNIT)
        zd_settings_fault(group.file, zd_group_location(group, "unit"),
                          "keep either 'epoch', for instants, or 'unit', for wall-clock numbers");

    zd_kind kind = column->type.kind;
    bool holds_time = zd_kind_is_time(kind);
    only_for(group, "epoch", holds_time, "date, timestamp and datetime");
    only_for(group, "unit", holds_time, "date, timestamp and datetime");
    only_for(group, "timezone", holds_time, "date, timestamp and datetime");
    only_for(group, "scale", kind == ZD_DECIMAL, "decimal");
    only_for(group, "set", kind == ZD_STRING, "string");
    only_for(group, "length", kind == ZD_BYTES, "bytes");
}

/* `metadata` is a zd_metadata_field, or -1 for a column that reads the row. */
static void read_type(zd_group group, const zd_table *table, int metadata, zd_column *column)
{
    bool needs_type = !table->evolve || zd_group_has(group, "path") || zd_group_has(group, "set") ||
                      zd_group_has(group, "json");
    if (needs_type && metadata < 0)
        zd_group_require(group, "type");
    column->learns_type = metadata < 0 && !zd_group_has(group, "type");

    zd_error fault;
    const char *usual = metadata == ZD_FROM_LOG_TIME ? "timestamp" : "string";
    if (!zd_type_parse(zd_group_text(group, "type", usual), &column->type, &fault))
        zd_settings_fault(group.file, zd_group_location(group, "type"), "%s", fault.text);
    zd_kind kind = column->type.kind;
    if (metadata == ZD_FROM_LOG_TIME && kind != ZD_TIMESTAMP && kind != ZD_DATETIME)
        zd_settings_fault(group.file, zd_group_location(group, "type"),
                          "a column from \"$log_time\" is a timestamp or a datetime");
}

zd_column zd_column_for(zd_arena *arena, const zd_table *table, const char *field)
{
    ZD_SCOPED(zd_text_free) char *name = zd_column_name_for(field, table->partitioning);
    const char **from = zd_arena_alloc(arena, 1, sizeof *from);
    *from = zd_arena_text(arena, field);
    return (zd_column){.name = zd_arena_text(arena, name),
                       .track = true,
                       .learns_type = true,
                       .from = {from, 1},
                       .epoch = ZD_NO_UNIT,
                       .unit = ZD_NO_UNIT,
                       .zone = table->zone,
                       .invalid = table->invalid};
}

void zd_read_column(zd_settings *file, const config_setting_t *setting, const zd_table *table,
                    zd_column *out)
{
    zd_group group = zd_group_open(file, setting,
                                   ZD_NAMES("name", "type", "from", "path", "merge", "track",
                                            "epoch", "unit", "scale", "timezone", "set", "json",
                                            "length", "invalid", "mask", "doc"));
    read_name(group, table, out);

    out->from = zd_group_text_or_texts(group, "from", out->name);
    int metadata = zd_name_index(zd_metadata_names, out->from.items[0]);
    read_type(group, table, metadata, out);
    out->doc = zd_group_text(group, "doc", NULL);
    /* These differ in every change, so tracking them would make a version of each. */
    out->track = zd_group_bool(group, "track", metadata < ZD_FROM_LOG_TIME);
    out->json = zd_group_bool(group, "json", false);
    only_for(group, "json", out->type.kind == ZD_STRING, "string");
    out->merge = zd_group_choice(group, "merge", ZD_NAMES("last", "first", "coalesce", "max"),
                                 ZD_MERGE_LAST);
    read_source(group, table, out);
    zd_read_mask(group, table, out);
}

bool zd_texts_equal(zd_texts a, zd_texts b)
{
    for (size_t i = 0; i < a.count && i < b.count; i++)
        if (strcmp(a.items[i], b.items[i]) != 0)
            return false;
    return a.count == b.count;
}

bool zd_column_keeps_field(const zd_column *column, const char *field)
{
    ZD_EACH (name, column->from)
        if (strcasecmp(*name, field) == 0)
            return column->path == NULL && !zd_is_metadata_name(*name);
    return false;
}

bool zd_is_metadata_name(const char *name)
{
    return zd_name_index(zd_metadata_names, name) >= 0;
}

bool zd_column_reads(const zd_column *column, zd_slice field)
{
    ZD_EACH (name, column->from)
        if (zd_is_word(field, *name))
            return true;
    return false;
}
