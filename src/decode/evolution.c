/* Has a table that evolves follow its source: its key, its fields and their types. */
#include "changer.h"

#include "zipperd/base/text.h"

#include <stdlib.h>

static const char *copy_name(zd_arena *arena, zd_slice name)
{
    return zd_arena_copy(arena, name.data, name.len);
}

static bool is_in_key(const zd_source_row *row, zd_slice field)
{
    ZD_EACH (name, row->key)
        if (zd_is_word(field, *name))
            return true;
    return false;
}

/* A field of the key needs a column even while it is null, or the key would stay too short. Any
 * other field of a Kafka key is the producer's own. */
static bool describe_row(const zd_changer *changer, const zd_image *image, zd_arena *arena,
                         zd_source_row *out, zd_fault *fault)
{
    const zd_member *known = image->members;
    ZD_JSON_EACH (member, image->converter.row) {
        if (memchr(member->key.data, '\0', member->key.len) != NULL)
            return ZD_REFUSE(fault, ZD_CAUSE_SHAPE, "the name of a field has a NUL character");
        zd_source_type type;
        bool needs_column = zd_image_needs_column(image, changer->envelope, member, known++, &type);
        if ((needs_column && image != &changer->kafka_key) || is_in_key(out, member->key))
            ZD_PUSH(out->fields, (zd_source_column){copy_name(arena, member->key), type});
    }
    return true;
}

/* Adds the fields of the image's row to the table, with the declared key, which may be empty. */
static bool evolve_for(zd_changer *changer, const zd_image *image, zd_key_fields key,
                       zd_fault *fault)
{
    ZD_SCOPED(zd_arena_free) zd_arena arena = {0};
    zd_source_row row = {.key.items = zd_arena_alloc(&arena, key.count, sizeof(char *))};
    ZD_EACH (name, key)
        row.key.items[row.key.count++] = copy_name(&arena, *name);
    const zd_mapping *mapping = NULL;
    if (describe_row(changer, image, &arena, &row, fault)) {
        fault->cause = ZD_CAUSE_VALUE;
        mapping = zd_mapping_evolve(image->mapping, &row, &fault->error);
    }
    free(row.fields.items);
    if (mapping != NULL)
        zd_changer_use(changer, mapping);
    return mapping != NULL;
}

static bool refuse_no_key(const zd_table *table, zd_fault *fault)
{
    if (table->key.count > 0)
        return ZD_REFUSE(fault, ZD_CAUSE_KEY,
                         "no row has had a value for each column of the key; check 'key'");
    return ZD_REFUSE(fault, ZD_CAUSE_KEY,
                     "the message names no primary key, and a key is never guessed; set 'key' for "
                     "\"%s\" in 'tables', and then run `zipperd load --rejected`",
                     table->name);
}

static bool refuse_other_key(const zd_table *table, const zd_key_fields *declared, zd_fault *fault)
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

/* A delete with no row has only its Kafka key to learn from. That would have given the key's types
 * had the delete come first, so it widens them later too. If they can't widen, its values may still
 * convert, as a date that lacks its schema does. */
static bool learn_key(zd_changer *changer, const zd_json *row, zd_key_fields declared,
                      zd_fault *fault)
{
    bool had_key = zd_table_has_key(changer->table);
    if (row == NULL)
        zd_changer_bind_kafka_key(changer);
    const zd_image *image = row ? &changer->row : &changer->kafka_key;
    if (image->converter.row == NULL || (had_key && !image->is_outgrown))
        return true;
    if (!evolve_for(changer, image, declared, fault))
        return had_key;
    zd_changer_bind(changer, &changer->row, row);
    return true;
}

static bool follow_key(zd_changer *changer, const zd_json *row, zd_fault *fault)
{
    bool has_key = zd_table_has_key(changer->table), learns_key = changer->table->learns_key;
    if (has_key && !learns_key)
        return true;
    if (!changer->has_read_key)
        zd_read_declared_key(changer->parsed, &changer->declared_key);
    changer->has_read_key = true;
    zd_key_fields declared = changer->declared_key;
    if (has_key && zd_is_key_of(changer->mapping, &declared))
        return row != NULL || learn_key(changer, NULL, declared, fault);

    if (row != NULL && !zd_row_has_fields(row, &declared))
        declared.count = 0;
    if (!has_key && !learn_key(changer, row, declared, fault))
        return false;
    if (!zd_table_has_key(changer->table))
        return refuse_no_key(changer->table, fault);
    return !learns_key || declared.count == 0 || zd_is_key_of(changer->mapping, &declared) ||
           refuse_other_key(changer->table, &declared, fault);
}

static zd_row_extent extent_of(const zd_envelope *envelope, const zd_json *old)
{
    if (envelope->change.op == ZD_DELETE)
        return ZD_LACKS_NOTHING;
    bool is_partial = envelope->notation != NULL ||
                      zd_row_kind_of(envelope, old, &envelope->change) == ZD_PARTIAL_ROW;
    return is_partial ? ZD_LACKS_UNCHANGED : ZD_LACKS_DROPPED;
}

bool zd_follow_source(zd_changer *changer, const zd_json *row, const zd_json *old, zd_fault *fault)
{
    changer->row.extent = extent_of(changer->envelope, old);
    changer->former.extent = changer->kafka_key.extent = ZD_LACKS_NOTHING;
    zd_changer_bind(changer, &changer->row, row);
    if (!follow_key(changer, row, fault))
        return false;
    const zd_mapping *bound = changer->mapping;
    bool uses_old = zd_changer_uses_former(changer, old);
    if (changer->row.is_outgrown && !evolve_for(changer, &changer->row, (zd_key_fields){0}, fault))
        return false;
    if (uses_old)
        zd_changer_bind(changer, &changer->former, old);
    if (uses_old && changer->former.is_outgrown &&
        !evolve_for(changer, &changer->former, (zd_key_fields){0}, fault))
        return false;
    if (changer->mapping != bound)
        zd_changer_bind(changer, &changer->row, row);
    return changer->row.ignored == NULL ||
           ZD_REFUSE(fault, ZD_CAUSE_SHAPE,
                     "its field \"%.*s\" differs from another only in letter case; list a column "
                     "for each of the two, with 'from'",
                     ZD_SHOW(changer->row.ignored->key));
}
