/* Reads and validates the masks of columns, and says which fields they cover. */
#include "zipperd/config/masks.h"

#include "settings.h"

const char *const zd_mask_names[] = {"", "hash", "null", "last4", NULL};

void zd_read_mask(zd_group group, const zd_table *table, zd_column *column)
{
    if (!zd_group_has(group, "mask"))
        return;
    column->mask = 1 + zd_group_choice(group, "mask", zd_mask_names + 1, 0);
    column->clear_type = column->type;
    column->has_clear_type = !column->learns_type;
    column->learns_type = false;
    if (zd_mask_gives_text(column->mask))
        column->type = (zd_type){.kind = ZD_STRING};

    const config_setting_t *at = zd_group_location(group, "mask");
    if (column->mask == ZD_MASK_HASH && table->mask_key == NULL)
        zd_settings_fault(group.file, at,
                          "mask = \"hash\" needs the top-level setting 'mask_key', such as "
                          "mask_key = \"${MASK_KEY}\"; if hashes are stored already, it must be "
                          "the key that made them");
    if (column->merge == ZD_MERGE_MAX)
        zd_settings_fault(group.file, at,
                          "\"%s\" can't have both a mask and merge = \"max\", since masked values "
                          "do not sort as the clear ones do; remove one of the two",
                          column->name);
    ZD_EACH (field, column->from)
        if (zd_is_metadata_name(*field))
            zd_settings_fault(group.file, at,
                              "\"%s\" can't have a mask, since zipperd needs \"%s\" in clear; "
                              "remove the mask or the column",
                              column->name, *field);
}

bool zd_column_reads_field(const zd_table *table, const zd_column *column, zd_slice field)
{
    if (zd_column_reads(column, field))
        return true;
    if (!table->evolve || column->path != NULL)
        return false;
    /* The config of a table that evolves may know a field only by its adapted name. */
    ZD_SCOPED(zd_text_free) char *name = zd_format("%.*s", ZD_SHOW(field));
    ZD_SCOPED(zd_text_free) char *adapted = zd_column_name_for(name, table->partitioning);
    return column->from.count == 1 && zd_is_word(zd_slice_of(adapted), column->name) &&
           zd_column_keeps_field(column, column->name);
}

bool zd_table_masks_field(const zd_table *table, const char *field)
{
    ZD_EACH (column, table->columns)
        if (column->mask != ZD_UNMASKED && zd_column_reads_field(table, column, zd_slice_of(field)))
            return true;
    return false;
}

bool zd_table_masks_part_of(const zd_table *table, const char *field)
{
    ZD_EACH (column, table->columns)
        if (column->mask != ZD_UNMASKED && column->path != NULL &&
            zd_column_reads_field(table, column, zd_slice_of(field)))
            return true;
    return false;
}

/* Whether what `inner` takes of a field lies within what `outer` takes of it. */
static bool path_includes(const zd_column *outer, const zd_column *inner)
{
    bool includes = outer->steps.count <= inner->steps.count;
    for (size_t i = 0; includes && i < outer->steps.count; i++) {
        const zd_step *a = &outer->steps.items[i], *b = &inner->steps.items[i];
        includes = a->member.data != NULL && b->member.data != NULL
                       ? zd_slice_equal(a->member, b->member)
                       : a->member.data == b->member.data && a->index == b->index;
    }
    return includes;
}

bool zd_table_exposes(const zd_table *table, zd_slice field, const zd_column *masked)
{
    bool has_mask = false;
    ZD_EACH (column, table->columns) {
        if (!zd_column_reads_field(table, column, field))
            continue;
        if (column->mask == ZD_UNMASKED && path_includes(column, masked))
            return true;
        has_mask |= column->mask != ZD_UNMASKED;
    }
    return table->evolve && !has_mask;
}

static void check_not_read_in_clear(zd_settings *file, const config_setting_t *at,
                                    const zd_table *table, const zd_column *masked)
{
    ZD_EACH (field, masked->from) {
        zd_slice name = zd_slice_of(*field);
        if (table->deleted_field != NULL && zd_is_word(name, table->deleted_field))
            zd_settings_fault(file, at,
                              "\"%s\" can't have a mask, since 'deleted_when' stores its field "
                              "\"%s\" in clear; remove one of the two",
                              masked->name, *field);
        ZD_EACH (other, table->columns)
            if (other->mask == ZD_UNMASKED && zd_column_reads_field(table, other, name) &&
                (path_includes(other, masked) || path_includes(masked, other)))
                zd_settings_fault(file, at,
                                  "\"%s\" has a mask, but the column \"%s\" takes the same data of "
                                  "the field \"%s\" in clear; mask that column too, or remove it",
                                  masked->name, other->name, *field);
    }
}

static void check_role(zd_settings *file, const config_setting_t *at, const zd_table *table,
                       int index)
{
    const zd_column *column = &table->columns.items[index];
    const char *setting = index == table->time            ? "time"
                          : index == table->created       ? "created"
                          : index == table->closed_column ? "closed_when"
                                                          : NULL;
    if (setting != NULL)
        zd_settings_fault(file, at,
                          "\"%s\" can't have a mask, since '%s' needs its clear value; remove one "
                          "of the two",
                          column->name, setting);
    if (column->in_key && column->mask != ZD_MASK_HASH)
        zd_settings_fault(file, at,
                          "\"%s\" is in the key, where mask = \"%s\" would merge different rows; "
                          "use mask = \"hash\"",
                          column->name, zd_mask_names[column->mask]);
}

uint64_t zd_digest_of_mask(const zd_column *column, zd_mask mask)
{
    uint64_t digest = zd_hash(zd_slice_of(column->name), mask);
    ZD_EACH (field, column->from)
        digest = zd_hash(zd_slice_of(*field), digest);
    return zd_hash(zd_slice_of(column->path ? column->path : ""), digest);
}

uint64_t zd_digest_of_masks(uint64_t sum, uint64_t key_check)
{
    return sum != 0 ? (sum + key_check) | 1 : 0;
}

void zd_check_masks(zd_group group, zd_table *table)
{
    uint64_t sum = 0;
    for (size_t i = 0; i < table->columns.count && !group.file->failed; i++) {
        const zd_column *column = &table->columns.items[i];
        if (column->mask == ZD_UNMASKED)
            continue;
        const config_setting_t *at = zd_group_element(group, "columns", i);
        check_role(group.file, at, table, (int)i);
        check_not_read_in_clear(group.file, at, table, column);
        sum += zd_digest_of_mask(column, column->mask);
    }
    table->masks = zd_digest_of_masks(sum, zd_mask_key_check(table->mask_key));
}

void zd_list_masked_tables(zd_config *config)
{
    ZD_EACH (table, config->tables) {
        if (table->masks != 0)
            ZD_PUSH(config->masked_tables, table);
        ZD_EACH (addition, table->additions)
            if (addition->masks != 0)
                ZD_PUSH(config->masked_tables, addition);
    }
}

bool zd_config_masks_topic(const zd_config *config, const char *topic)
{
    ZD_EACH (table, config->masked_tables)
        if (zd_table_reads_topic(*table, topic))
            return true;
    /* `backfill --topic` reads a topic that no table lists. */
    return config->masked_tables.count > 0 && !zd_config_reads_topic(config, topic);
}

static bool lists_topic_of(const zd_table *table, const zd_table *other)
{
    ZD_EACH (topic, table->topics) {
        if (topic->pattern == NULL && zd_table_reads_topic(other, topic->name))
            return true;
        /* Two patterns may match the same topics, and only Kafka could tell. */
        ZD_EACH (others, other->topics)
            if (topic->pattern != NULL && others->pattern != NULL)
                return true;
    }
    return false;
}

bool zd_tables_share_topic(const zd_table *a, const zd_table *b)
{
    return lists_topic_of(a, b) || lists_topic_of(b, a);
}
