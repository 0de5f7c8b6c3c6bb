/* Matches a message's source table against a `source` glob, and caches the results. */
#include "source_filter.h"

#include <fnmatch.h>

static bool name_matches(const char *glob, zd_slice qualifier, zd_slice table)
{
    ZD_SCOPED(zd_buf_free) zd_buf name = {0};
    zd_put(&name, qualifier);
    if (qualifier.len > 0)
        zd_put_byte(&name, '.');
    zd_put(&name, table);
    return fnmatch(glob, zd_buf_text(&name), 0) == 0;
}

static bool matches(const char *glob, const zd_envelope *envelope)
{
    /* A flattened row may name only its table. Then match only the table part of the glob. */
    const char *dot = strrchr(glob, '.');
    if (dot != NULL && envelope->flattened && envelope->database.len + envelope->schema.len == 0)
        glob = dot + 1;
    return name_matches(glob, zd_slice_of(""), envelope->table) ||
           name_matches(glob, envelope->database, envelope->table) ||
           name_matches(glob, envelope->schema, envelope->table);
}

bool zd_source_matches(zd_source_filter *filter, const char *glob, const zd_envelope *envelope)
{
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
