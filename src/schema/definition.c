/* Columns keep the order that they had, and new ones follow. A listed column takes the place of
 * the fields that it reads, and each other field has a column of its own. */
#include "definition.h"

#include "zipperd/config/masks.h"
#include "zipperd/schema/source_type.h"

#include <assert.h>
#include <stdlib.h>
#include <strings.h>

/* This is PostgreSQL's limit. A source with more fields probably uses data as their names. */
enum { discovered_columns_max = 1600 };

typedef struct {
    zd_arena *arena;
    const zd_table *settings;
    ZD_LIST(zd_column) columns;
    size_t discovered;
} definition;

static int index_of(const definition *work, const char *name)
{
    ZD_EACH (column, work->columns)
        if (strcasecmp(column->name, name) == 0)
            return (int)(column - work->columns.items);
    return ZD_NO_COLUMN;
}

static const zd_column *listed_as(const definition *work, const char *name)
{
    ZD_EACH (listed, work->settings->columns)
        if (strcasecmp(listed->name, name) == 0)
            return listed;
    return NULL;
}

static zd_column *place(definition *work, const zd_column *listed)
{
    int index = index_of(work, listed->name);
    return index != ZD_NO_COLUMN ? &work->columns.items[index] : ZD_PUSH(work->columns, *listed);
}

static void learn_type(zd_column *column, zd_source_type type)
{
    if (!column->learns_type)
        return;
    column->source_type = zd_source_type_join(column->source_type, type);
    column->type = zd_column_type_for(column->source_type);
}

static void add_column(definition *work, zd_source_column field)
{
    zd_column column = zd_column_for(work->arena, work->settings, field.name);
    const zd_column *listed = listed_as(work, column.name);
    /* The config may know a field only by its adapted name. */
    if (listed != NULL && listed->from.count == 1 && zd_column_keeps_field(listed, listed->name)) {
        zd_column *placed = place(work, listed);
        placed->from = column.from;
        learn_type(placed, field.type);
        return;
    }
    while (listed_as(work, column.name) != NULL || index_of(work, column.name) != ZD_NO_COLUMN) {
        ZD_SCOPED(zd_text_free) char *longer = zd_format("%s_", column.name);
        column.name = zd_arena_text(work->arena, longer);
    }
    column.is_discovered = true;
    work->discovered++;
    learn_type(ZD_PUSH(work->columns, column), field.type);
}

static void add_field(definition *work, zd_source_column field)
{
    ZD_EACH (listed, work->settings->columns)
        if (zd_column_keeps_field(listed, field.name))
            place(work, listed);
    bool is_kept = false;
    ZD_EACH (column, work->columns) {
        if (zd_column_keeps_field(column, field.name)) {
            learn_type(column, field.type);
            is_kept = true;
        }
    }
    if (!is_kept && !zd_table_masks_part_of(work->settings, field.name))
        add_column(work, field);
}

static int column_of_field(const definition *work, const char *field)
{
    ZD_EACH (column, work->columns)
        if (zd_column_keeps_field(column, field))
            return (int)(column - work->columns.items);
    return ZD_NO_COLUMN;
}

static void add_stored(definition *work, const zd_stored_layout *layout,
                       const zd_stored_column *stored, bool was_published)
{
    const zd_column *listed = listed_as(work, stored->name);
    if (listed != NULL && was_published) {
        zd_column *placed = place(work, listed);
        /* Until a table evolves, a column's name is all that identifies it. */
        if (!layout->is_extensible || stored->fields.count == 0) {
            learn_type(placed, stored->values);
            return;
        }
    }
    /* A name that only the config has used, perhaps by mistake, says nothing about the source. */
    if (!stored->is_unseen)
        ZD_EACH (field, stored->fields)
            add_field(work, (zd_source_column){*field, stored->values});
}

/* An older layout has the columns that were discovered before 'evolve' was off for a while. */
static void add_stored_layouts(definition *work, const zd_catalog_entry *entry)
{
    for (size_t i = entry->layouts.count; i-- > 0;) {
        const zd_stored_layout *layout = &entry->layouts.items[i];
        ZD_EACH (stored, *layout) {
            bool is_lost = layout->is_extensible && stored->fields.count > 0 &&
                           column_of_field(work, stored->fields.items[0]) == ZD_NO_COLUMN;
            if (i + 1 == entry->layouts.count || is_lost)
                add_stored(work, layout, stored, entry->key.count > 0);
        }
    }
}

static int column_of_stored(const definition *work, const zd_catalog_entry *entry, const char *name)
{
    const zd_stored_column *stored = zd_catalog_entry_column(entry, name);
    int index = stored != NULL && stored->fields.count > 0
                    ? column_of_field(work, stored->fields.items[0])
                    : ZD_NO_COLUMN;
    return index != ZD_NO_COLUMN ? index : index_of(work, name);
}

static int moved(const definition *work, int listed)
{
    return listed == ZD_NO_COLUMN ? listed
                                  : index_of(work, work->settings->columns.items[listed].name);
}

static void add_to_key(definition *work, int index, zd_table *table)
{
    if (index == ZD_NO_COLUMN)
        return;
    assert(work->columns.items != NULL);
    zd_column *column = &work->columns.items[index];
    if (table->learns_key && column->in_key)
        return;
    column->in_key = true;
    column->invalid = ZD_INVALID_REJECT;
    table->key.items[table->key.count++] = index;
}

/* The key is the config's, or else the one that the table had, or else the row's. */
static void set_key(definition *work, const zd_catalog_entry *entry, zd_texts declared,
                    zd_table *table)
{
    const zd_table *settings = work->settings;
    size_t most = settings->key.count + entry->key.count + declared.count;
    table->key.items = zd_arena_alloc(work->arena, most, sizeof(int));
    table->key.count = 0;
    if (!settings->learns_key)
        ZD_EACH (listed, settings->key)
            add_to_key(work, moved(work, *listed), table);
    else if (entry->key.count > 0)
        ZD_EACH (name, entry->key)
            add_to_key(work, column_of_stored(work, entry, *name), table);
    else
        ZD_EACH (field, declared)
            add_to_key(work, column_of_field(work, *field), table);
}

static bool check_time(const definition *work, const char *setting, int index, zd_error *err)
{
    const zd_column *column = index == ZD_NO_COLUMN ? NULL : &work->columns.items[index];
    if (column == NULL || zd_kind_is_time(column->type.kind) || !column->source_type.is_known)
        return true;
    return zd_fail_usage(
        err,
        "'%s' names \"%s\", whose values are of type %s; list that column with the "
        "type timestamp, datetime or date, and rebuild the table if it has rows",
        setting, column->name, zd_type_name(column->type).text);
}

static bool check(const definition *work, const zd_table *table, zd_error *err)
{
    if (work->discovered > discovered_columns_max || work->columns.count > ZD_COLUMNS_MAX)
        return zd_fail(err,
                       "the source has more than the %d fields that a table may discover; list the "
                       "table's columns, without 'evolve'",
                       discovered_columns_max);
    ZD_EACH (column, table->columns)
        if (column->in_key && column->mask != ZD_UNMASKED && column->mask != ZD_MASK_HASH)
            return zd_fail_usage(err,
                                 "\"%s\" is in the source's key, where mask = \"%s\" would merge "
                                 "different rows; use mask = \"hash\"",
                                 column->name, zd_mask_names[column->mask]);
    return check_time(work, "time", table->time, err) &&
           check_time(work, "created", table->created, err);
}

const zd_table *zd_define_table(zd_arena *arena, const zd_table *settings,
                                const zd_catalog_entry *entry, const zd_source_row *row,
                                zd_error *err)
{
    definition work = {.arena = arena, .settings = settings};
    add_stored_layouts(&work, entry);
    if (row != NULL)
        ZD_EACH (field, row->fields)
            add_field(&work, *field);
    ZD_EACH (listed, settings->columns)
        place(&work, listed);

    zd_table *table = zd_arena_alloc(arena, 1, sizeof *table);
    *table = *settings;
    set_key(&work, entry, row ? row->key : (zd_texts){0}, table);
    table->time = moved(&work, settings->time);
    table->created = moved(&work, settings->created);
    table->closed_column = moved(&work, settings->closed_column);
    table->columns.items = zd_arena_alloc(arena, work.columns.count, sizeof(zd_column));
    table->columns.count = 0;
    ZD_EACH (column, work.columns)
        table->columns.items[table->columns.count++] = *column;
    bool ok = check(&work, table, err);
    free(work.columns.items);
    return ok ? table : NULL;
}
