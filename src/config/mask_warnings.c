/* Finds the tables that may store in clear what another table masks. Globs and patterns do not say
 * which source tables exist, so these are warnings and not faults. */
#include "settings.h"

#include "zipperd/config/masks.h"

#include <fnmatch.h>
#include <strings.h>

/* Reads a `source` as if it were a name, so that it can be matched against another. */
static zd_source_name as_name(const char *source)
{
    const char *dot = strrchr(source, '.');
    return (zd_source_name){{source, dot ? (size_t)(dot - source) : 0},
                            zd_slice_of(""),
                            zd_slice_of(dot ? dot + 1 : source)};
}

/* Whether a database may give this name to a source table that the glob matches. */
static bool may_be_named(const char *source, const char *name)
{
    ZD_SCOPED(zd_text_free) char *glob = zd_format("*%s", as_name(source).table.data);
    return fnmatch(glob, name, FNM_CASEFOLD) == 0;
}

static bool has_wildcard(const char *glob)
{
    return strpbrk(glob, "*?[") != NULL;
}

static bool may_take_same_rows(const zd_table *masked, const zd_table *other)
{
    bool are_both_loaded = masked->topics.count == 0 && other->topics.count == 0;
    if (other == masked->reader || !(are_both_loaded || zd_tables_share_topic(masked, other)))
        return false;
    if (masked->reader->is_database)
        return other->is_database
                   ? strcmp(other->name_pattern, masked->name_pattern) != 0
                   : other->source == NULL || may_be_named(other->source, masked->name);
    if (masked->source == NULL)
        return true;
    zd_source_name source = as_name(masked->source);
    if (has_wildcard(masked->source))
        return other->source == NULL || zd_table_takes_source(other, source) ||
               zd_table_takes_source(masked, as_name(other->source));
    if (!zd_table_takes_source(other, source))
        return false;
    /* A database leaves a source table to the listed table of the same name. */
    ZD_SCOPED(zd_text_free)
    char *name = other->is_database ? zd_table_name_for(other, source) : NULL;
    return name == NULL || strcasecmp(name, masked->name) != 0;
}

static void add_exposures(const zd_table *masked, const zd_table *other, zd_names *out)
{
    ZD_EACH (column, masked->columns)
        ZD_EACH (field, column->from)
            if (column->mask != ZD_UNMASKED && zd_table_exposes(other, zd_slice_of(*field), column))
                ZD_PUSH(*out, zd_format("table \"%s\" masks the field \"%s\", but \"%s\" may read "
                                        "the same rows and store it in clear; mask it there too, "
                                        "or keep the two apart with 'source' or 'exclude'",
                                        masked->name, *field, other->name));
}

void zd_config_mask_warnings(const zd_config *config, zd_names *out)
{
    ZD_EACH (masked, config->masked_tables)
        ZD_EACH (other, config->tables)
            if (may_take_same_rows(*masked, other))
                add_exposures(*masked, other, out);
    if (config->masked_tables.count > 0 && config->mask_key == NULL)
        ZD_PUSH(*out, zd_format("without 'mask_key', a reader of the state or a backup can test "
                                "guesses of a masked value against the stored row digests; set it "
                                "for \"null\" and \"last4\" too"));
}
