/* Matches a message's source table against a `source` glob, and caches the results. */
#include "source_filter.h"

static bool matches(const char *glob, const zd_envelope *envelope)
{
    /* A flattened row may name only its table. Then match only the table part of the glob. */
    const char *dot = strrchr(glob, '.');
    if (dot != NULL && envelope->flattened && envelope->database.len + envelope->schema.len == 0)
        glob = dot + 1;
    return zd_glob_matches_source(glob, zd_envelope_source(envelope));
}

bool zd_source_matches(zd_source_filter *filter, const zd_table *table, const zd_envelope *envelope)
{
    zd_source_name name = zd_envelope_source(envelope);
    if (zd_table_is_discovered(table) && name.table.len > 0)
        return zd_same_origin(table, table->origin, name) && zd_table_takes_source(table, name);
    const char *glob = table->source;
    if (glob == NULL || envelope->table.len == 0)
        return true;
    uint64_t source = envelope->change.source_table + envelope->flattened;
    size_t at = (source + (uintptr_t)glob / sizeof(max_align_t)) % ZD_COUNT(filter->answers);
    if (filter->answers[at].glob != glob || filter->answers[at].source_table != source) {
        filter->answers[at].glob = glob;
        filter->answers[at].source_table = source;
        filter->answers[at].matches = matches(glob, envelope);
    }
    return filter->answers[at].matches;
}
