/* `status` prints the report, as text or as JSON. */
#include "command.h"

#include "zipperd/base/clock.h"
#include "zipperd/commit_log/complete.h"

#include <inttypes.h>

static double seconds(int64_t duration)
{
    return (double)ZD_MAX(duration, 0) / ZD_SECOND;
}

static void print_lag(zd_buf *out, const zd_kafka_status *kafka)
{
    int width = (int)strlen("TOPIC");
    ZD_EACH (lag, kafka->partitions)
        width = ZD_MAX(width, (int)strlen(lag->topic));
    if (kafka->partitions.count > 0)
        zd_buf_printf(out, "\n%-*s %9s %15s %13s %10s\n", width, "TOPIC", "PARTITION", "OFFSET",
                      "LAG", "BEHIND");
    ZD_EACH (lag, kafka->partitions) {
        int64_t messages = zd_lag_messages(lag);
        zd_buf_printf(out, "%-*s %9d %15" PRId64 " %13s", width, lag->topic, lag->partition,
                      lag->offset, messages < 0 ? "unknown" : zd_count((uint64_t)messages).text);
        if (lag->seconds >= 0)
            zd_buf_printf(out, " %8.0f s", lag->seconds);
        zd_put_byte(out, '\n');
    }
}

static void print_shards(zd_buf *out, const zd_placement_report *placement)
{
    zd_buf_printf(out, "\n%s on %s\n", zd_count_of((uint64_t)placement->shard_count, "shard").text,
                  zd_count_of(placement->nodes.count, "node").text);
    ZD_EACH (shard, placement->shards)
        zd_buf_printf(out, "  %4d  %s%s\n", shard->shard, shard->node ? shard->node : "no owner",
                      shard->node && !shard->open ? ", not open yet" : "");
}

static void print_watermark(zd_buf *out, const zd_table_report *table)
{
    if (table->watermark != ZD_NO_WATERMARK)
        zd_buf_printf(out, "  watermark %s; complete through %s",
                      zd_report_time(table->watermark).text,
                      zd_day_text(zd_last_complete_day(table->table, table->watermark)).text);
    else
        zd_buf_printf(out, "  watermark none yet, so no day is complete");
    if (table->counted.late > 0)
        zd_buf_printf(out, "; %s came late", zd_count_of(table->counted.late, "change").text);
    zd_put_byte(out, '\n');
}

static void print_table(zd_buf *out, const zd_table_report *table, bool running)
{
    zd_buf_printf(out, "\n%s: %s, %s in history", table->table->name,
                  zd_count_of((uint64_t)table->active_chains, "active chain").text,
                  zd_count((uint64_t)table->history_chains).text);
    if (running)
        zd_buf_printf(out, "; %s since the start",
                      zd_count_of(table->counted.changes, "change").text);
    if (table->counted.invalid_values > 0)
        zd_buf_printf(out, ", with %s replaced",
                      zd_count_of(table->counted.invalid_values, "invalid value").text);
    zd_put_byte(out, '\n');
    print_watermark(out, table);
    for (int output = 0; output < ZD_OUTPUTS; output++) {
        const zd_output_report *each = &table->outputs[output];
        if (each->in_use)
            zd_buf_printf(out, "  %-9s %s in %s, %.1f MB\n", zd_output_names[output],
                          zd_count_of(each->rows, "row").text,
                          zd_count_of(each->files, "file").text, (double)each->bytes / 1e6);
    }
}

static void print_counts(zd_buf *out, const char *title, const uint64_t *counts,
                         const char *const *names, size_t length)
{
    const char *separator = title;
    for (size_t i = 0; i < length; i++) {
        if (counts[i] > 0) {
            zd_buf_printf(out, "%s%s %s", separator, zd_count(counts[i]).text, names[i]);
            separator = ", ";
        }
    }
    if (separator != title)
        zd_put_byte(out, '\n');
}

static void print_report(zd_buf *out, const zd_report *report)
{
    ZD_EACH (problem, report->problems)
        zd_buf_printf(out, "%s: %s%s%s: %s\n  %s\n\n", zd_problem_severity(problem->code),
                      zd_problem_names[problem->code], problem->table ? " in table " : "",
                      problem->table ? problem->table : "", problem->message, problem->action);
    if (report->running)
        zd_buf_printf(out, "The service has been running for %.0f s.\n", seconds(report->uptime));
    else
        zd_buf_printf(out, "The service is not running.\n");
    if (*zd_report_obstacle(report) != '\0')
        zd_buf_printf(out, "Problem: %s\n", zd_report_obstacle(report));
    if (report->commit > 0)
        zd_buf_printf(out, "Commit %s was made %.0f s ago, at %s.\n", zd_count(report->commit).text,
                      seconds(zd_now() - report->commit_time),
                      zd_report_time(report->commit_time).text);
    else
        zd_buf_printf(out, "Nothing has been published yet.\n");
    if (report->engines.unflushed_for > 0)
        zd_buf_printf(out, "Changes have waited %.0f s for the next flush.\n",
                      seconds(report->engines.unflushed_for));
    print_counts(out, "Skipped: ", report->tally.skipped, zd_skip_names, ZD_SKIPS);
    print_counts(out, "Rejected: ", report->tally.rejected, zd_cause_names, ZD_CAUSES);

    if (report->placement.shard_count > 0)
        print_shards(out, &report->placement);
    print_lag(out, &report->kafka);
    ZD_EACH (table, report->tables)
        print_table(out, table, report->running);
}

static bool run(const zd_call *call, zd_error *err)
{
    ZD_SCOPED(zd_report_free) zd_report report;
    call->service->ops->report(call->service, ZD_REPORT_STATUS, &report);
    ZD_SCOPED(zd_buf_free) zd_buf out = {0};
    if (call->options[ZD_OPTION_JSON] != NULL) {
        ZD_SCOPED(zd_document_free) json_t *json = zd_report_to_json(&report);
        zd_document_print(&out, json, JSON_INDENT(2) | JSON_REAL_PRECISION(12));
        zd_put_byte(&out, '\n');
    } else {
        print_report(&out, &report);
    }
    return call->console->write(call->console, zd_buf_slice(&out), err);
}

const zd_command zd_status_command = {
    .name = "status",
    .synopsis = "-c FILE [--json]",
    .summary = "Show problems, lag and counts",
    .help = "With no service running, it compares the saved offsets with the broker's.\n\n"
            "  --json  As one JSON object\n\n"
            "Example:\n"
            "  zipperd status -c orders.conf\n",
    .options = ZD_TAKES(JSON),
    .needs = ZD_NEEDS_TO_READ,
    .run = run,
};
