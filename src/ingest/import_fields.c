#include "import_fields.h"

#include "internal.h"

#include "zipperd/json/json.h"
#include "zipperd/schema/source_type.h"

#include <stdlib.h>

static bool has_name(zd_texts names, const char *wanted)
{
    ZD_EACH (name, names)
        if (zd_is_word(zd_slice_of(*name), wanted))
            return true;
    return false;
}

static bool fills_column(const zd_table *table, zd_texts fields, const zd_column *column)
{
    ZD_EACH (field, fields)
        if (zd_import_fills(table, zd_slice_of(*field), column))
            return true;
    return false;
}

static zd_texts new_texts(zd_arena *arena, size_t room)
{
    return (zd_texts){zd_arena_alloc(arena, room + 1, sizeof(char *)), 0};
}

static zd_texts partition_names(const zd_table_file *file, zd_arena *arena)
{
    zd_texts names = new_texts(arena, file->partition.count);
    ZD_EACH (value, file->partition)
        names.items[names.count++] = value->name;
    return names;
}

static zd_texts names_for(const zd_column *column, zd_arena *arena)
{
    zd_texts names = new_texts(arena, 1 + column->from.count);
    names.items[names.count++] = column->name;
    ZD_EACH (name, column->from)
        if (!has_name(names, *name))
            names.items[names.count++] = *name;
    return names;
}

/* Hive keeps a partition column out of its files. */
static zd_texts hive_columns(const zd_import_file *import, zd_texts partition, zd_arena *arena)
{
    const zd_table *table = import->table;
    const char *bounds[] = {import->options->bounds.start, import->options->bounds.end};
    zd_texts names = new_texts(arena, table->columns.count + ZD_COUNT(bounds));
    ZD_EACH (column, table->columns)
        if (!fills_column(table, partition, column))
            names.items[names.count++] = column->name;
    for (size_t i = 0; i < ZD_COUNT(bounds); i++)
        if (!has_name(partition, bounds[i]) && !has_name(names, bounds[i]))
            names.items[names.count++] = bounds[i];
    return names;
}

zd_csv_options zd_import_csv_options(const zd_import_file *import, zd_arena *arena)
{
    const zd_table *table = import->table;
    zd_texts partition = partition_names(import->file, arena),
             columns = import->options->load.columns;
    const char *bounds[] = {import->options->bounds.start, import->options->bounds.end};
    zd_texts *wanted =
        zd_arena_alloc(arena, table->columns.count + ZD_COUNT(bounds), sizeof *wanted);
    zd_csv_options csv = {columns.items, columns.count, wanted,
                          .hive_columns = hive_columns(import, partition, arena)};
    for (size_t i = 0; i < ZD_COUNT(bounds); i++) {
        if (has_name(partition, bounds[i]))
            continue;
        zd_texts *names = &wanted[csv.wanted_count++];
        *names = new_texts(arena, 1);
        names->items[names->count++] = bounds[i];
    }
    ZD_EACH (column, table->columns)
        if (column->in_key && !fills_column(table, partition, column))
            wanted[csv.wanted_count++] = names_for(column, arena);
    csv.required_count = csv.wanted_count;

    size_t name_count = 0;
    ZD_EACH (column, table->columns) {
        name_count += 1 + column->from.count;
        if (!column->in_key || fills_column(table, partition, column))
            wanted[csv.wanted_count++] = names_for(column, arena);
    }
    csv.numbers = new_texts(arena, name_count);
    ZD_EACH (column, table->columns) {
        zd_texts names = zd_reads_csv_number(column) ? names_for(column, arena) : (zd_texts){0};
        ZD_EACH (name, names)
            csv.numbers.items[csv.numbers.count++] = *name;
    }
    return csv;
}

static void log_once(const zd_import_file *import, zd_level level, const char *what, zd_buf *names)
{
    if (names->len == 0)
        return;
    ZD_SCOPED(zd_text_free) char *text = zd_format("%s: %s", what, zd_buf_text(names));
    ZD_EACH (earlier, *import->warned)
        if (strcmp(*earlier, text) == 0)
            return;
    ZD_PUSH(*import->warned, zd_format("%s", text));
    zd_console_log(import->console, level, "%s: %s", import->file->path, text);
}

static void list_name(zd_buf *list, const char *name)
{
    zd_buf_printf(list, "%s\"%s\"", list->len > 0 ? ", " : "", name);
}

/* Impala and old writers do not mark their strings as text. */
static bool is_needed_as_text(const zd_import_file *import, zd_slice field)
{
    ZD_EACH (column, import->table->columns)
        if (column->type.kind == ZD_BYTES && zd_import_fills(import->table, field, column))
            return false;
    int named = zd_column_named(import->table, field);
    const zd_column *column = named == ZD_NO_COLUMN ? NULL : &import->table->columns.items[named];
    return zd_import_takes(import->table, import->options->bounds, field) &&
           !(column != NULL && column->learns_type && !column->source_type.is_known);
}

/* Hive calls the fields _col0, _col1 and so on if it writes the result of a query. */
static bool name_unnamed_fields(const zd_import_file *import, zd_foreign_fields *fields,
                                zd_error *err)
{
    zd_texts columns = import->options->load.columns;
    if (fields->count == 0 || strcmp(fields->items[0].name, "_col0") != 0)
        return true;
    if (columns.count != fields->count)
        return zd_fail(
            err, "%s: its fields have no names, only _col0 and so on; name all %zu with --columns",
            import->file->path, fields->count);
    for (size_t i = 0; i < columns.count; i++)
        fields->items[i].name = columns.items[i];
    return true;
}

bool zd_import_choose_fields(const zd_import_file *import, zd_foreign_fields *fields, zd_error *err)
{
    if (!name_unnamed_fields(import, fields, err))
        return false;
    ZD_SCOPED(zd_buf_free) zd_buf unreadable = {0};
    ZD_EACH (field, *fields) {
        zd_slice name = zd_slice_of(field->name);
        bool is_taken = zd_import_takes(import->table, import->options->bounds, name);
        if (is_taken && !field->is_readable)
            return zd_fail(err,
                           "%s: the field \"%s\" is nested, or has a type that zipperd can't read; "
                           "export it as a string, as to_json() or CAST does",
                           import->file->path, field->name);
        if (import->table->evolve && !field->is_readable)
            list_name(&unreadable, field->name);
        field->is_wanted = is_taken || (import->table->evolve && field->is_readable);
        field->holds_text = field->type.type.kind == ZD_BYTES && is_needed_as_text(import, name);
        if (field->holds_text)
            field->type = zd_source_type_of((zd_type){.kind = ZD_STRING});
    }
    log_once(import, ZD_WARNING,
             "these fields are nested or have an unknown type, so they get no column", &unreadable);
    return true;
}

static bool fail_missing(const zd_import_file *import, zd_texts fields, const char *name,
                         const char *role, zd_error *err)
{
    zd_nearest nearest = {.wanted = name};
    ZD_EACH (field, fields)
        zd_nearest_offer(&nearest, *field);
    return zd_fail(err, "%s has no field or partition \"%s\" for %s; the nearest is \"%s\"",
                   import->file->path, name, role, nearest.name ? nearest.name : "");
}

static bool check_fields(const zd_import_file *import, zd_texts fields, zd_error *err)
{
    const zd_table *table = import->table;
    zd_import_bounds bounds = import->options->bounds;
    if (!has_name(fields, bounds.start))
        return fail_missing(import, fields, bounds.start, "--start", err);
    if (!has_name(fields, bounds.end))
        return fail_missing(import, fields, bounds.end, "--end", err);
    ZD_SCOPED(zd_buf_free) zd_buf unfilled = {0}, untaken = {0};
    ZD_EACH (column, table->columns) {
        if (fills_column(table, fields, column))
            continue;
        if (column->in_key)
            return fail_missing(import, fields, column->name, "the key", err);
        list_name(&unfilled, column->name);
    }
    ZD_EACH (field, fields)
        if (!table->evolve && !zd_import_takes(table, bounds, zd_slice_of(*field)) &&
            !zd_name_is_reserved(*field, table->partitioning))
            list_name(&untaken, *field);
    log_once(import, ZD_WARNING,
             "it has no field for these columns, so they are null in its versions", &unfilled);
    log_once(import, ZD_INFO, "no column takes these fields, so they are left out", &untaken);
    return true;
}

/* A partition column belongs to the warehouse, so it adds no column to a table that evolves. */
bool zd_import_match_fields(const zd_import_file *import, zd_texts fields,
                            zd_buf *partition_members, zd_error *err)
{
    ZD_SCOPED(zd_arena_free) zd_arena arena = {0};
    zd_texts all = new_texts(&arena, fields.count + import->file->partition.count);
    ZD_EACH (field, fields)
        all.items[all.count++] = *field;
    ZD_EACH (partition, import->file->partition) {
        zd_slice name = zd_slice_of(partition->name);
        if (has_name(all, partition->name) ||
            !zd_import_takes(import->table, import->options->bounds, name))
            continue;
        all.items[all.count++] = partition->name;
        zd_put_byte(partition_members, ',');
        zd_json_print_string(partition_members, name);
        zd_put_byte(partition_members, ':');
        if (partition->value.data == NULL)
            zd_put(partition_members, zd_slice_of("null"));
        else
            zd_json_print_string(partition_members, partition->value);
    }
    return check_fields(import, all, err);
}
