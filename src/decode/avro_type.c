#include "avro_type.h"

#include "zipperd/json/json.h"

#include <stdlib.h>

typedef struct {
    avro_schema_t schema;
    const zd_avro_type *type;
} named_type;

typedef struct {
    zd_arena *arena;
    ZD_LIST(named_type) named; /* a record may contain itself */
} converter;

static size_t count_of(avro_schema_t schema)
{
    switch (avro_typeof(schema)) {
    case AVRO_RECORD:
        return avro_schema_record_size(schema);
    case AVRO_UNION:
        return avro_schema_union_size(schema);
    case AVRO_ENUM:
        return (size_t)avro_schema_enum_number_of_symbols(schema);
    case AVRO_FIXED:
        return (size_t)avro_schema_fixed_size(schema);
    default:
        return is_avro_array(schema) || is_avro_map(schema);
    }
}

static avro_schema_t part_of(avro_schema_t schema, int index)
{
    if (is_avro_record(schema))
        return avro_schema_record_field_get_by_index(schema, index);
    if (is_avro_union(schema))
        return avro_schema_union_branch(schema, index);
    return is_avro_map(schema) ? avro_schema_map_values(schema) : avro_schema_array_items(schema);
}

static void take_names(zd_avro_type *type, avro_schema_t schema, zd_arena *arena)
{
    type->names = zd_arena_alloc(arena, type->count, sizeof(zd_slice));
    for (size_t i = 0; i < type->count; i++) {
        type->names[i] =
            zd_slice_of(is_avro_record(schema) ? avro_schema_record_field_name(schema, (int)i)
                                               : avro_schema_enum_get(schema, (int)i));
        type->names_digest = zd_json_add_name(type->names_digest, type->names[i]);
    }
}

static const zd_avro_type *convert(converter *work, avro_schema_t schema)
{
    if (is_avro_link(schema)) {
        schema = avro_schema_link_target(schema);
        ZD_EACH (known, work->named)
            if (known->schema == schema)
                return known->type;
    }
    zd_avro_type *type = zd_arena_alloc(work->arena, 1, sizeof *type);
    *type = (zd_avro_type){avro_typeof(schema), .count = count_of(schema)};
    if (is_avro_named_type(schema))
        ZD_PUSH(work->named, (named_type){schema, type});
    if (is_avro_record(schema) || is_avro_enum(schema))
        take_names(type, schema, work->arena);
    if (is_avro_enum(schema) || is_avro_fixed(schema))
        return type;
    type->parts = zd_arena_alloc(work->arena, type->count, sizeof(zd_avro_type *));
    for (size_t i = 0; i < type->count; i++)
        type->parts[i] = convert(work, part_of(schema, (int)i));
    return type;
}

const zd_avro_type *zd_avro_type_of(avro_schema_t schema, zd_arena *arena)
{
    converter work = {.arena = arena};
    const zd_avro_type *type = convert(&work, schema);
    free(work.named.items);
    return type;
}
