/* Problems that are found while messages are decoded: replaced values and ignored truncates. The
 * counters start again with each process, so the problems are saved. */
#include "internal.h"

#include "zipperd/base/clock.h"

#include <stdlib.h>

static bool save_invalid_values(zd_ingest *ingest, const zd_table *table, uint64_t count,
                                zd_error *err)
{
    int64_t now = zd_now(), started = now - (zd_uptime() - ingest->started);
    ZD_SCOPED(zd_text_free)
    char *message = zd_format("%s became null or the nearest value, as `invalid` allows, between "
                              "%.19s and %.19s UTC",
                              zd_count_of(count, "value").text, zd_wall_text(started).text,
                              zd_wall_text(now).text);
    ZD_SCOPED(zd_text_free)
    char *action =
        zd_format("To keep such values, give their column another type and rebuild. "
                  "If you expect them, run `zipperd acknowledge invalid_values --table %s`.",
                  table->name);
    return zd_problem_save(ingest->state->problems,
                           (zd_problem){ZD_PROBLEM_INVALID_VALUES, table->name, message, action},
                           "", err);
}

static bool save_ignored_truncate(zd_ingest *ingest, const zd_table *table, zd_error *err)
{
    const char *message = "the source table was truncated, but its rows are still open here";
    ZD_SCOPED(zd_text_free)
    char *action =
        zd_format("Set `truncates = \"close\"` to end them. If you want to keep them, run "
                  "`zipperd acknowledge truncate_ignored --table %s`.",
                  table->name);
    return zd_problem_save(ingest->state->problems,
                           (zd_problem){ZD_PROBLEM_TRUNCATE_IGNORED, table->name, message, action},
                           "", err);
}

bool zd_save_counted_problems(zd_ingest *ingest, zd_error *err)
{
    zd_ingest_stats stats = zd_pipeline_read_stats(ingest->pipeline);
    bool ok = true;
    ZD_SCOPED(zd_tables_free) zd_tables tables = zd_catalog_tables(ingest->state->catalog);
    for (size_t i = 0; ok && i < tables.count; i++) {
        const zd_table *table = tables.items[i];
        zd_table_tally counted = *zd_tally_at(&stats.tables, table->index),
                       *saved = zd_tally_at(&ingest->saved_counts, table->index);
        ok = (counted.invalid_values == saved->invalid_values ||
              save_invalid_values(ingest, table, counted.invalid_values, err)) &&
             (counted.ignored_truncates == saved->ignored_truncates ||
              save_ignored_truncate(ingest, table, err));
        if (ok)
            *saved = counted;
    }
    free(stats.tables.items);
    return ok;
}
