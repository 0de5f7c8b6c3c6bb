/* `status` prints the report, as text or as JSON. */
#include "command.h"

#include <inttypes.h>

static const char *count_of(const json_t *object, const char *name, zd_count_text *text)
{
    *text = zd_count((uint64_t)zd_member_long(object, name));
    return text->text;
}

#define COUNT(object, name) count_of(object, name, &(zd_count_text){0})
#define COUNT_OF(object, name, thing) \
    zd_count_of((uint64_t)zd_member_long(object, name), thing).text

static double number(const json_t *object, const char *name)
{
    return json_number_value(json_object_get(object, name));
}

static void print_lag(zd_buf *out, const json_t *kafka)
{
    const json_t *partitions = json_object_get(kafka, "partitions"), *partition;
    size_t index;
    int width = (int)strlen("TOPIC");
    json_array_foreach (partitions, index, partition)
        width = ZD_MAX(width, (int)strlen(zd_member_text(partition, "topic")));
    if (json_array_size(partitions) > 0)
        zd_buf_printf(out, "\n%-*s %9s %15s %13s %10s\n", width, "TOPIC", "PARTITION", "OFFSET",
                      "LAG", "BEHIND");
    json_array_foreach (partitions, index, partition) {
        zd_buf_printf(
            out, "%-*s %9" PRId64 " %15" PRId64 " %13s", width, zd_member_text(partition, "topic"),
            zd_member_long(partition, "partition"), zd_member_long(partition, "offset"),
            json_is_null(json_object_get(partition, "lag")) ? "unknown" : COUNT(partition, "lag"));
        if (json_is_number(json_object_get(partition, "lag_seconds")))
            zd_buf_printf(out, " %8.0f s", number(partition, "lag_seconds"));
        zd_put_byte(out, '\n');
    }
}

static void print_shards(zd_buf *out, const json_t *cluster)
{
    const json_t *shard;
    size_t index;
    zd_buf_printf(out, "\n%s on %s\n", COUNT_OF(cluster, "shard_count", "shard"),
                  zd_count_of(json_array_size(json_object_get(cluster, "nodes")), "node").text);
    json_array_foreach (json_object_get(cluster, "shards"), index, shard) {
        const char *node = zd_member_text(shard, "node");
        zd_buf_printf(out, "  %4" PRId64 "  %s%s\n", zd_member_long(shard, "shard"),
                      *node ? node : "no owner",
                      *node && !json_is_true(json_object_get(shard, "open")) ? ", not open yet"
                                                                             : "");
    }
}

static void print_watermark(zd_buf *out, const json_t *table)
{
    const json_t *watermark = json_object_get(table, "watermark");
    if (json_is_object(watermark))
        zd_buf_printf(out, "  watermark %s; complete through %s", zd_member_text(watermark, "time"),
                      zd_member_text(watermark, "complete_through"));
    else
        zd_buf_printf(out, "  watermark none yet, so no day is complete");
    if (zd_member_long(table, "late_changes") > 0)
        zd_buf_printf(out, "; %s came late", COUNT_OF(table, "late_changes", "change"));
    zd_put_byte(out, '\n');
}

static void print_table(zd_buf *out, const json_t *table, bool running)
{
    const json_t *chains = json_object_get(table, "chains"), *output;
    zd_buf_printf(out, "\n%s: %s, %s in history", zd_member_text(table, "name"),
                  COUNT_OF(chains, "active", "active chain"), COUNT(chains, "history"));
    if (running)
        zd_buf_printf(out, "; %s since the start", COUNT_OF(table, "changes", "change"));
    if (zd_member_long(table, "invalid_values") > 0)
        zd_buf_printf(out, ", with %s replaced",
                      COUNT_OF(table, "invalid_values", "invalid value"));
    zd_put_byte(out, '\n');
    print_watermark(out, table);
    const char *name;
    json_object_foreach (json_object_get(table, "outputs"), name, output)
        zd_buf_printf(out, "  %-9s %s in %s, %.1f MB\n", name, COUNT_OF(output, "rows", "row"),
                      COUNT_OF(output, "files", "file"), number(output, "bytes") / 1e6);
}

static void print_counts(zd_buf *out, const char *title, json_t *counts)
{
    const char *name, *separator = title;
    const json_t *count;
    json_object_foreach (counts, name, count) {
        if (json_integer_value(count) > 0) {
            zd_buf_printf(out, "%s%s %s", separator, COUNT(counts, name), name);
            separator = ", ";
        }
    }
    if (separator != title)
        zd_put_byte(out, '\n');
}

static void print_problems(zd_buf *out, const json_t *problems)
{
    size_t index;
    const json_t *problem;
    json_array_foreach (problems, index, problem) {
        const char *table = zd_member_text(problem, "table");
        zd_buf_printf(out, "%s: %s%s%s: %s\n  %s\n\n", zd_member_text(problem, "severity"),
                      zd_member_text(problem, "code"), *table ? " in table " : "", table,
                      zd_member_text(problem, "message"), zd_member_text(problem, "action"));
    }
}

static void print_report(zd_buf *out, const json_t *report)
{
    print_problems(out, json_object_get(report, "problems"));
    const json_t *commit = json_object_get(report, "commit"), *table;
    bool running = json_is_true(json_object_get(report, "running"));
    if (running)
        zd_buf_printf(out, "The service has been running for %.0f s.\n",
                      number(report, "uptime_seconds"));
    else
        zd_buf_printf(out, "The service is not running.\n");
    if (*zd_member_text(report, "problem") != '\0')
        zd_buf_printf(out, "Problem: %s\n", zd_member_text(report, "problem"));
    if (json_is_object(commit))
        zd_buf_printf(out, "Commit %s was made %.0f s ago, at %s.\n", COUNT(commit, "number"),
                      number(commit, "age_seconds"), zd_member_text(commit, "time"));
    else
        zd_buf_printf(out, "Nothing has been published yet.\n");
    double unflushed = number(json_object_get(report, "flush"), "unflushed_seconds");
    if (unflushed > 0)
        zd_buf_printf(out, "Changes have waited %.0f s for the next flush.\n", unflushed);
    print_counts(out, "Skipped: ", json_object_get(report, "skipped"));
    print_counts(out, "Rejected: ", json_object_get(report, "rejected"));

    if (json_object_get(report, "cluster") != NULL)
        print_shards(out, json_object_get(report, "cluster"));
    print_lag(out, json_object_get(report, "kafka"));
    size_t index;
    json_array_foreach (json_object_get(report, "tables"), index, table)
        print_table(out, table, running);
}

static bool run(const zd_call *call, zd_error *err)
{
    ZD_SCOPED(zd_document_free)
    json_t *report =
        call->cluster ? zd_cluster_status(call->cluster) : zd_service_report(call->service);
    ZD_SCOPED(zd_buf_free) zd_buf out = {0};
    if (call->options[ZD_OPTION_JSON] != NULL) {
        zd_document_print(&out, report, JSON_INDENT(2) | JSON_REAL_PRECISION(12));
        zd_put_byte(&out, '\n');
    } else {
        print_report(&out, report);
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
