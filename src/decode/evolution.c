/* Describes a row to the catalog, and words the refusals that concern a table's key. */
#include "evolution.h"

#include <stdlib.h>

static const char *copy_name(zd_arena *arena, zd_slice name)
{
    return zd_arena_copy(arena, name.data, name.len);
}

static bool describe_row(const zd_image *image, const zd_envelope *envelope, zd_arena *arena,
                         zd_source_row *out, zd_fault *fault)
{
    zd_member_finder types = {.parent = image->types};
    ZD_JSON_EACH (member, image->converter.row) {
        if (memchr(member->key.data, '\0', member->key.len) != NULL)
            return ZD_REFUSE(fault, ZD_CAUSE_SHAPE, "the name of a field has a NUL character");
        zd_source_type type;
        if (zd_image_needs_column(image, envelope, member, &types, &type))
            ZD_PUSH(out->fields, (zd_source_column){copy_name(arena, member->key), type});
    }
    return true;
}

const zd_mapping *zd_evolve(const zd_image *image, const zd_envelope *envelope,
                            const zd_key_fields *key, zd_fault *fault)
{
    ZD_SCOPED(zd_arena_free) zd_arena arena = {0};
    zd_source_row row = {.key.items = zd_arena_alloc(&arena, key->count, sizeof(char *))};
    ZD_EACH (name, *key)
        row.key.items[row.key.count++] = copy_name(&arena, *name);
    const zd_mapping *mapping = NULL;
    if (describe_row(image, envelope, &arena, &row, fault)) {
        fault->cause = ZD_CAUSE_VALUE;
        mapping = zd_mapping_evolve(image->mapping, &row, &fault->error);
    }
    free(row.fields.items);
    return mapping;
}

bool zd_refuse_no_key(const zd_table *table, zd_fault *fault)
{
    if (!table->learns_key)
        return ZD_REFUSE(fault, ZD_CAUSE_KEY,
                         "no row has had a value for each column of the key; check 'key'");
    return ZD_REFUSE(fault, ZD_CAUSE_KEY,
                     "the message names no primary key, and a key is never guessed; set 'key' for "
                     "\"%s\" in 'tables', and then run `zipperd load --rejected`",
                     table->name);
}

bool zd_refuse_other_key(const zd_table *table, const zd_key_fields *declared, zd_fault *fault)
{
    ZD_SCOPED(zd_buf_free) zd_buf theirs = {0}, ours = {0};
    ZD_EACH (name, *declared)
        zd_buf_printf(&theirs, "%s%.*s", theirs.len > 0 ? ", " : "", ZD_SHOW(*name));
    ZD_EACH (index, table->key)
        zd_buf_printf(&ours, "%s%s", ours.len > 0 ? ", " : "", table->columns.items[*index].name);
    return ZD_REFUSE(fault, ZD_CAUSE_KEY,
                     "the source's primary key is (%s), and the table's is (%s); set 'key' for "
                     "\"%s\" in 'tables', and rebuild the table if that changes its key",
                     zd_buf_text(&theirs), zd_buf_text(&ours), table->name);
}
