/* A field that has a column's name is given to the image as a final value. The other fields make up
 * a source row, which is bound and evolves the table as any other row does. */
#include "import_plan.h"

#include <stdlib.h>

/* The type of a decimal takes five nodes. */
enum { description_nodes_max = 8 * 4 * ZD_COLUMNS_MAX };

void zd_import_plan_free(zd_import_plan *plan)
{
    zd_buf_free(&plan->description);
    zd_json_parser_free(plan->parser);
    free(plan->roles.items);
    free(plan->types.items);
    free(plan->source_row.items);
    zd_arena_free(&plan->arena);
}

static bool is_planned(const zd_import_plan *plan, const zd_schema *schema, zd_slice description,
                       const zd_json *row)
{
    if (plan->schema != schema || !zd_slice_equal(zd_buf_slice(&plan->description), description))
        return false;
    size_t index = 0;
    ZD_JSON_EACH (field, row)
        if (index == plan->roles.count ||
            !zd_slice_equal(field->key, plan->roles.items[index++].name))
            return false;
    return index == plan->roles.count;
}

static const char *copy_text(zd_import_plan *plan, zd_slice text)
{
    return zd_arena_copy(&plan->arena, text.data, text.len);
}

/* Returns the description, or NULL. */
static const zd_json *read_description(zd_import_plan *plan, zd_slice text, zd_fault *fault)
{
    if (plan->parser == NULL)
        plan->parser = zd_json_parser_new(description_nodes_max);
    zd_buf_set(&plan->description, text);
    memset(zd_buf_reserve(&plan->description, ZD_JSON_PADDING), 0, ZD_JSON_PADDING);
    fault->cause = ZD_CAUSE_SHAPE;
    const zd_json *json =
        zd_json_parse(plan->parser, zd_buf_slice(&plan->description), &fault->error);
    if (json == NULL)
        zd_fail_within(&fault->error, "in the names and types of its file's fields");
    plan->bounds =
        (zd_import_bounds){copy_text(plan, zd_json_text(zd_json_get(json, "start"))),
                           copy_text(plan, zd_json_text(zd_json_get(json, "end"))),
                           zd_slice_is(zd_json_text(zd_json_get(json, "end_inclusive")), "true")};
    return json;
}

static bool is_number(zd_source_type type)
{
    zd_kind kind = type.type.kind;
    return type.is_known &&
           (kind == ZD_INT || kind == ZD_LONG || kind == ZD_DOUBLE || kind == ZD_DECIMAL);
}

/* A warehouse's types differ from the source's, as a string does from a datetime. So they widen a
 * type that is already known only from one number to another. */
static bool learns_from(const zd_column *column, const zd_json *field, const zd_json *declared)
{
    zd_encoding encoding = zd_connect_encoding(declared, ZD_BY_ANYONE);
    return column->learns_type && (!column->source_type.is_known ||
                                   (is_number(column->source_type) &&
                                    is_number(zd_declared_type(declared, field, &encoding))));
}

/* A column that learns its type has no source settings, so its `from` is as good as its name. */
static int column_for(const zd_table *table, const zd_json *row, const zd_json *field)
{
    int named = zd_column_named(table, field->key);
    if (named != ZD_NO_COLUMN) {
        const zd_json *exact = zd_json_get(row, table->columns.items[named].name);
        return exact == NULL || exact == field ? named : ZD_NO_COLUMN;
    }
    ZD_EACH (column, table->columns)
        if (column->learns_type && zd_column_reads(column, field->key) &&
            zd_json_get(row, column->name) == NULL)
            return (int)(column - table->columns.items);
    return ZD_NO_COLUMN;
}

static bool fills_other_column(const zd_table *table, zd_slice field, int own)
{
    ZD_EACH (column, table->columns)
        if (column - table->columns.items != own && zd_import_fills(table, field, column))
            return true;
    return false;
}

static unsigned version_parts_of(zd_import_bounds bounds, zd_slice field)
{
    const char *const names[] = {bounds.start, bounds.end, "zipper_deleted", "zipper_version"};
    unsigned parts = 0;
    for (int part = 0; part < ZD_VERSION_FIELDS; part++)
        parts |= (unsigned)zd_is_word(field, names[part]) << part;
    return parts;
}

/* zipperd's own files also have their partition columns. */
static bool is_of_zipper_table(const zd_table *table, const zd_json *row, const zd_field_role *role)
{
    zd_slice prefix = zd_clip(role->name, strlen("zipper_"));
    return role->version_parts != 0 || zd_is_word(prefix, "zipper_") ||
           (zd_is_own_row(row) && zd_name_is_reserved(role->name.data, table->partitioning));
}

static zd_field_role role_of(zd_import_plan *plan, const zd_table *table, const zd_json *row,
                             const zd_json *field, const zd_json *declared)
{
    zd_field_role role = {{copy_text(plan, field->key), field->key.len},
                          column_for(table, row, field),
                          .version_parts = version_parts_of(plan->bounds, field->key)};
    if (fills_other_column(table, role.name, role.column) ||
        (role.column == ZD_NO_COLUMN && !is_of_zipper_table(table, row, &role)))
        role.source_name = role.name;
    const char *deleted_field = table->deleted_field;
    role.is_deleted_when = deleted_field != NULL && zd_is_word(role.name, deleted_field);
    if (role.column == ZD_NO_COLUMN)
        return role;

    const zd_column *column = &table->columns.items[role.column];
    role.is_deleted_when |= deleted_field != NULL && column->path == NULL &&
                            zd_column_reads(column, zd_slice_of(deleted_field));
    if (learns_from(column, field, declared)) {
        role.source_name =
            zd_column_reads(column, role.name) ? role.name : zd_slice_of(column->from.items[0]);
        role.column = ZD_NO_COLUMN;
    }
    return role;
}

/* `object` is a list of nodes that starts with the object's own. */
#define ADD_MEMBER(object, name, value)                    \
    do {                                                   \
        for (uint32_t at = 0; at < (value)->span; at++)    \
            ZD_PUSH(object, (value)[at]);                  \
        (object).items[(object).items->span].key = (name); \
        (object).items->span += (value)->span;             \
    } while (0)

static const zd_json empty_object = {{"", 0}, {"", 0}, 1, .type = ZD_JSON_OBJECT};

static bool make_plan(zd_import_plan *plan, const zd_mapping *mapping, zd_slice text,
                      const zd_json *row, zd_fault *fault)
{
    const zd_table *table = mapping->schema->table;
    plan->schema = NULL;
    plan->roles.count = plan->types.count = 0;
    zd_arena_reset(&plan->arena);
    const zd_json *description = read_description(plan, text, fault);
    if (description == NULL)
        return false;

    ZD_PUSH(plan->types, empty_object);
    ZD_JSON_EACH (field, row) {
        const zd_json *declared = zd_json_member(zd_json_get(description, "types"), field->key);
        zd_field_role role = role_of(plan, table, row, field, declared);
        ZD_PUSH(plan->roles, role);
        if (declared != NULL && role.source_name.data != NULL)
            ADD_MEMBER(plan->types, role.source_name, declared);
    }

    plan->finals.columns = zd_final_columns(table, &plan->arena);
    plan->finals.values = zd_arena_alloc(&plan->arena, table->columns.count + 1, sizeof(zd_json *));
    plan->schema = mapping->schema;
    return true;
}

bool zd_import_plan_apply(zd_import_plan *plan, const zd_mapping *mapping, zd_slice description,
                          const zd_json *row, zd_fault *fault)
{
    if (!is_planned(plan, mapping->schema, description, row) &&
        !make_plan(plan, mapping, description, row, fault))
        return false;
    memset(plan->version_fields, 0, sizeof plan->version_fields);
    plan->finals.row = row;
    plan->source_row.count = 0;
    ZD_PUSH(plan->source_row, empty_object);
    const zd_field_role *role = plan->roles.items;
    ZD_JSON_EACH (field, row) {
        if (role->column != ZD_NO_COLUMN)
            plan->finals.values[role->column] = field;
        if (role->is_deleted_when)
            plan->finals.values[mapping->schema->table->columns.count] = field;
        if (role->source_name.data != NULL)
            ADD_MEMBER(plan->source_row, role->source_name, field);
        for (int part = 0; role->version_parts >> part != 0; part++)
            if (role->version_parts >> part & 1)
                plan->version_fields[part] = field;
        role++;
    }
    return true;
}
