/* Resolves the named types of Avro schemas, including those from referenced schemas. */
#include "avro_names.h"

#include "zipperd/base/document.h"

/* The members that hold other types. A record's "fields" is a list of objects with a "type". */
static const char *const type_members[] = {"type", "items", "values"};

static bool is_among(const char *word, const char *const *words, size_t count)
{
    for (size_t i = 0; i < count; i++)
        if (strcmp(word, words[i]) == 0)
            return true;
    return false;
}

static bool is_built_in(const char *name)
{
    static const char *const types[] = {"null",   "boolean", "int",    "long",  "float",
                                        "double", "bytes",   "string", "array", "map",
                                        "record", "enum",    "fixed"};
    return is_among(name, types, ZD_COUNT(types));
}

static bool is_definition(const json_t *type)
{
    static const char *const kinds[] = {"record", "enum", "fixed"};
    return json_is_string(json_object_get(type, "name")) &&
           is_among(zd_member_text(type, "type"), kinds, ZD_COUNT(kinds));
}

static void qualify(json_t *name, zd_slice space)
{
    if (space.len == 0 || strchr(json_string_value(name), '.') != NULL)
        return;
    ZD_SCOPED(zd_text_free)
    char *full = zd_format("%.*s.%s", ZD_SHOW(space), json_string_value(name));
    json_string_set(name, full);
}

/* Returns the namespace of the types within it. */
static zd_slice define(json_t *type, zd_slice enclosing, json_t *named)
{
    const char *own = json_string_value(json_object_get(type, "namespace"));
    qualify(json_object_get(type, "name"), own != NULL ? zd_slice_of(own) : enclosing);
    /* This keeps a name with no dot out of the namespace of a schema that refers to it. */
    json_object_set_new(type, "namespace", json_string(""));

    const char *name = zd_member_text(type, "name"), *dot = strrchr(name, '.');
    if (json_object_get(named, name) == NULL)
        json_object_set(named, name, type);
    return (zd_slice){name, dot != NULL ? (size_t)(dot - name) : 0};
}

static void collect(json_t *type, zd_slice space, json_t *named)
{
    if (type == NULL)
        return;
    if (json_is_string(type) && !is_built_in(json_string_value(type)))
        qualify(type, space);
    if (is_definition(type))
        space = define(type, space, named);

    size_t index;
    json_t *child;
    json_array_foreach (type, index, child)
        collect(child, space, named);
    json_array_foreach (json_object_get(type, "fields"), index, child)
        collect(json_object_get(child, "type"), space, named);
    for (size_t i = 0; i < ZD_COUNT(type_members); i++)
        collect(json_object_get(type, type_members[i]), space, named);
}

void zd_avro_collect_names(json_t *schema, json_t *named)
{
    collect(schema, zd_slice_of(""), named);
}

json_t *zd_avro_definition(json_t *type, const json_t *named)
{
    const char *name =
        json_string_value(json_is_object(type) ? json_object_get(type, "type") : type);
    json_t *definition = name != NULL && !is_built_in(name) ? json_object_get(named, name) : NULL;
    return definition != NULL ? definition : type;
}

typedef struct {
    const json_t *named;
    json_t *defined; /* the names whose definitions the copy has so far */
    bool too_deep;
} expansion;

static json_t *expand(expansion *work, json_t *type, int depth);

static void expand_member(expansion *work, json_t *object, const char *name, int depth)
{
    json_t *type = json_object_get(object, name);
    if (type != NULL)
        json_object_set_new(object, name, expand(work, type, depth + 1));
}

static json_t *expand_fields(expansion *work, const json_t *fields, int depth)
{
    size_t index;
    json_t *field, *copies = json_array();
    json_array_foreach (fields, index, field) {
        json_t *copy = json_copy(field);
        expand_member(work, copy, "type", depth);
        json_array_append_new(copies, copy);
    }
    return copies;
}

static json_t *expand(expansion *work, json_t *type, int depth)
{
    work->too_deep |= depth > ZD_AVRO_SCHEMA_DEPTH_MAX;
    if (work->too_deep)
        return json_null();
    type = zd_avro_definition(type, work->named);
    if (is_definition(type)) {
        const char *name = zd_member_text(type, "name");
        if (json_object_get(work->defined, name) == type)
            return json_string(name);
        json_object_set(work->defined, name, type);
    }

    size_t index;
    json_t *branch, *copy = json_copy(type), *fields = json_object_get(type, "fields");
    json_array_foreach (type, index, branch)
        json_array_set_new(copy, index, expand(work, branch, depth + 1));
    if (json_is_array(fields))
        json_object_set_new(copy, "fields", expand_fields(work, fields, depth));
    for (size_t i = 0; i < ZD_COUNT(type_members); i++)
        expand_member(work, copy, type_members[i], depth);
    return copy;
}

json_t *zd_avro_self_contained(json_t *schema, const json_t *named)
{
    json_auto_t *defined = json_object();
    expansion work = {named, defined, false};
    json_auto_t *copy = expand(&work, schema, 0);
    return work.too_deep ? NULL : json_incref(copy);
}
