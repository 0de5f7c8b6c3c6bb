/* Compares the fields that a config names with those that the source has had. */
#include "unseen_fields.h"

#include "zipperd/base/text.h"
#include "zipperd/decode/decode.h"

#include <strings.h>

/* The fields that Debezium adds to a flattened row are not among the known ones. */
static bool is_known(const zd_names *known, const char *name)
{
    ZD_EACH (field, *known)
        if (strcasecmp(*field, name) == 0)
            return true;
    return zd_is_metadata_name(name) || strncmp(name, "__", 2) == 0;
}

static bool is_listed(const zd_table *table, const char *field)
{
    ZD_EACH (column, table->columns)
        if (!column->is_discovered && zd_column_keeps_field(column, field))
            return true;
    return false;
}

static const char *find_nearest(const zd_table *table, const zd_names *known, const char *name)
{
    zd_nearest nearest = {.wanted = name};
    ZD_EACH (field, *known)
        if (!is_listed(table, *field))
            zd_nearest_offer(&nearest, *field);
    return zd_nearest_is_close(&nearest) ? nearest.name : NULL;
}

/* One unseen name among several is usual before a rename, so it takes a near miss to report it. */
static void add_if_unseen(const zd_table *table, const zd_names *known, zd_texts from,
                          zd_unseen_fields *out)
{
    zd_unseen_field unseen = {from, .name = from.items[0]};
    bool has_known = false;
    ZD_EACH (name, from) {
        if (is_known(known, *name))
            has_known = true;
        else if (unseen.nearest == NULL && (unseen.nearest = find_nearest(table, known, *name)))
            unseen.name = *name;
    }
    if (!has_known || unseen.nearest != NULL)
        ZD_PUSH(*out, unseen);
}

zd_unseen_fields zd_find_unseen_fields(const zd_table *table, const zd_names *known)
{
    zd_unseen_fields unseen = {0};
    ZD_EACH (column, table->columns)
        if (!column->is_discovered)
            add_if_unseen(table, known, column->from, &unseen);
    if (table->deleted_field != NULL)
        add_if_unseen(table, known, zd_deleted_field_names(table), &unseen);
    return unseen;
}
