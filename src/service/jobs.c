/* Runs a load, an import, a retry or a backfill to its end: the job itself, a flush, and a summary.
 */
#include "internal.h"
#include "overlaps.h"

#include "zipperd/base/clock.h"

static void print_summary(const zd_job_result *result, int64_t duration, zd_console *console)
{
    double seconds = (double)ZD_MAX(duration, 1) / ZD_SECOND;
    zd_console_log(console, ZD_INFO, "%s in %.1f s (%s/s): %s, %s skipped, %s rejected",
                   zd_count_of(result->messages, "message").text, seconds,
                   zd_count((uint64_t)((double)result->messages / seconds)).text,
                   zd_count_of(result->changes, "change").text, zd_count(result->skipped).text,
                   zd_count(result->rejected).text);
    if (result->replaced_values > 0)
        zd_console_log(console, ZD_WARNING,
                       "%s became null or the nearest value, as 'invalid' allows",
                       zd_count_of(result->replaced_values, "value").text);
    if (result->changes == 0 && result->rows_of_other_tables > 0)
        zd_console_log(console, ZD_WARNING,
                       "all rows were of other tables; check the `source` setting");
}

/* `ok` says whether the job succeeded. */
static bool finish(zd_service *service, bool ok, const zd_job_result *result, int64_t started,
                   zd_console *console, zd_error *err)
{
    if (!ok && result->messages == 0)
        return false;
    zd_error later_failure;
    if (!service->ops->finalize(service, console, &later_failure)) {
        if (!ok)
            zd_console_log(console, ZD_ERROR, "%s", err->text);
        *err = later_failure;
        return false;
    }
    print_summary(result, zd_uptime() - started, console);
    return ok &&
           (result->rejected == 0 ||
            zd_fail_as(
                err, ZD_ERROR_REJECTED,
                "%s rejected, and kept in %s/_rejected for `zipperd load --rejected`. The first was %s",
                zd_count(result->rejected).text, service->state.config->output_dir,
                result->first_rejection.text));
}

bool zd_service_load(zd_service *service, const zd_load_options *options, zd_console *console,
                     zd_error *err)
{
    int64_t started = zd_uptime();
    zd_job_result result = {0};
    bool ok = zd_load(service->ingest, options, console, &result, err);
    return finish(service, ok, &result, started, console, err);
}

/* The fold leaves out versions that overlap, so a job that failed must report those too. */
static bool check_imported(zd_service *service, bool ok, const zd_table *table, uint64_t source,
                           zd_console *console, zd_job_result *result, zd_error *err)
{
    zd_error later_failure;
    if (result->imported == 0 || zd_service_withdraw_overlaps(service, table, source, console,
                                                              result, ok ? err : &later_failure))
        return ok;
    if (!ok)
        zd_console_log(console, ZD_ERROR, "%s", later_failure.text);
    return false;
}

bool zd_service_import(zd_service *service, const zd_import_options *options, zd_console *console,
                       zd_error *err)
{
    int64_t started = zd_uptime();
    zd_job_result result = {0};
    uint64_t source = 0;
    bool ok = zd_import(service->ingest, options, console, &source, &result, err);
    if (ok && result.messages == 0)
        zd_console_log(console, ZD_WARNING, "the files have no rows; check the export");
    ok = check_imported(service, ok, options->load.table,
                        options->bounds.end_inclusive ? 0 : source, console, &result, err);
    return finish(service, ok, &result, started, console, err);
}

bool zd_service_retry(zd_service *service, const zd_load_options *options, zd_console *console,
                      zd_error *err)
{
    int64_t started = zd_uptime();
    zd_job_result result = {0};
    bool ok = service->ops->retry_dead_letters(service, options, console, &result, err);
    ok = check_imported(service, ok, options->table, 0, console, &result, err);
    if (ok || result.letters > 0)
        zd_console_log(console, ZD_INFO, "%s of %s dead letters went through",
                       zd_count(result.resolved).text, zd_count(result.letters).text);
    if (result.left_alone > 0)
        zd_console_log(console, ZD_INFO, "%s were not tried, being of other tables",
                       zd_count(result.left_alone).text);
    result.rows_of_other_tables =
        0; /* that a dead letter ends up skipped is no cause for a warning */
    return finish(service, ok, &result, started, console, err);
}

bool zd_service_backfill(zd_service *service, const zd_backfill_options *options,
                         zd_console *console, zd_error *err)
{
    int64_t started = zd_uptime();
    zd_job_result result = {0};
    bool ok = zd_backfill(service->ingest, &service->rebuilder, options, console, &result, err);
    return finish(service, ok, &result, started, console, err);
}

void zd_service_close(zd_service *service)
{
    if (service != NULL)
        service->ops->close(service);
}
