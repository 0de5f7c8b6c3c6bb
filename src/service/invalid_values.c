/* The problem that values were replaced. The counters start again with each process, and the state
 * holds only what the values became, so the problem is saved. */
#include "parts.h"

#include "zipperd/clock.h"

#include <stdlib.h>

static bool save(zd_service *service, const zd_table *table, uint64_t count, zd_error *err)
{
    int64_t now = zd_now(), started = now - (zd_uptime() - service->started);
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
    return zd_problem_save(&service->saved_problems,
                           (zd_problem){ZD_PROBLEM_INVALID_VALUES, table->name, message, action},
                           "", err);
}

bool zd_service_save_invalid_values(zd_service *service, zd_error *err)
{
    zd_pipeline_stats stats = zd_pipeline_read_stats(service->pipeline);
    bool ok = true;
    for (size_t i = 0; ok && i < service->config->tables.count; i++) {
        uint64_t count = stats.tables[i].invalid_values;
        ok = count == service->invalid_values_saved[i] ||
             save(service, &service->config->tables.items[i], count, err);
        if (ok)
            service->invalid_values_saved[i] = count;
    }
    free(stats.tables);
    return ok;
}
