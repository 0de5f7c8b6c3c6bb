/* An output's columns as an Iceberg schema and partition spec. */
#include "internal.h"

/* A partition field's id is 1000 plus its index here. The ids are stored, so add names only at the
 * end. */
static const char *const levels[] = {"pt", "year", "month", "day", "zipper_status", NULL};
enum { first_partition_id = 1000 };

int zd_ice_last_partition_id(void)
{
    return first_partition_id + (int)ZD_COUNT(levels) - 2;
}

json_t *zd_ice_current(const json_t *schemas_or_specs)
{
    return json_array_get(schemas_or_specs, json_array_size(schemas_or_specs) - 1);
}

static zd_type_text type_of(zd_type type)
{
    switch (type.kind) {
    case ZD_BYTES:
        return (zd_type_text){"binary"};
    case ZD_TIMESTAMP:
        return (zd_type_text){"timestamptz"};
    case ZD_DATETIME:
        return (zd_type_text){"string"};
    default:
        return zd_type_name(type);
    }
}

/* Appends to the schemas or the specs, unless the current one has these fields. Takes `fields`. */
static bool evolve(json_t **list, const char *type, const char *id_name, json_t *fields)
{
    const json_t *current = zd_ice_current(*list);
    if (json_equal(json_object_get(current, "fields"), fields)) {
        json_decref(fields);
        return false;
    }
    json_int_t id = current ? zd_member_long(current, id_name) + 1 : 0;
    if (*list == NULL)
        *list = json_array();
    json_array_append_new(*list,
                          json_pack("{ss* sI so}", "type", type, id_name, id, "fields", fields));
    return true;
}

bool zd_ice_evolve_schema(zd_ice_state *state, zd_fields columns)
{
    json_t *fields = json_array();
    ZD_EACH (column, columns) {
        state->last_column_id = ZD_MAX(state->last_column_id, column->id);
        json_array_append_new(fields, json_pack("{si ss sb ss ss*}", "id", column->id, "name",
                                                column->name, "required", false, "type",
                                                type_of(column->type).text, "doc", column->doc));
    }
    return evolve(&state->schemas, "struct", "schema-id", fields);
}

static bool has_all(const json_t *fields, const json_t *wanted)
{
    size_t i, j, found = 0;
    const json_t *field, *other;
    json_array_foreach (wanted, i, field)
        json_array_foreach (fields, j, other)
            found += json_equal(field, other);
    return found == json_array_size(wanted);
}

bool zd_ice_evolve_spec(zd_ice_state *state, zd_fields columns)
{
    json_t *fields = json_array();
    ZD_EACH (column, columns)
        if (column->partition)
            json_array_append_new(
                fields, json_pack("{ss ss si si}", "name", column->name, "transform", "identity",
                                  "source-id", column->id, "field-id",
                                  first_partition_id + zd_name_index(levels, column->name)));
    bool loses_a_column = !has_all(fields, json_object_get(zd_ice_current(state->specs), "fields"));
    if (!evolve(&state->specs, NULL, "spec-id", fields))
        return false;
    /* Readers bind every spec to the current schema, and fail on one whose column has gone. The
     * earlier snapshots can still be read through the earlier versions. */
    if (loses_a_column) {
        while (json_array_size(state->specs) > 1)
            json_array_remove(state->specs, 0);
        zd_ice_drop_snapshots(state, state->snapshots.count);
    }
    return true;
}

json_t *zd_ice_partition_fields(const zd_ice_state *state)
{
    json_t *fields = json_array();
    size_t index;
    const json_t *field;
    json_array_foreach (json_object_get(zd_ice_current(state->specs), "fields"), index, field) {
        const char *name = zd_member_text(field, "name");
        json_array_append_new(
            fields, json_pack("{ss s[ss] sn sI}", "name", name, "type", "null",
                              zd_ice_level_is_int(zd_slice_of(name)) ? "int" : "string", "default",
                              "field-id", (json_int_t)zd_member_long(field, "field-id")));
    }
    return fields;
}
