/* The report in Prometheus's text format. Label values need no escaping: the config allows only
 * plain table names, Kafka only plain topic names, and a node's name is made plain. */
#include "internal.h"

#include "zipperd/base/clock.h"

#include <inttypes.h>

static void describe(zd_buf *out, const char *name, const char *type, const char *help)
{
    zd_buf_printf(out, "# HELP zipperd_%s %s\n# TYPE zipperd_%s %s\n", name, help, name, type);
}

static void print_single(zd_buf *out, const char *name, const char *type, double value,
                         const char *help)
{
    describe(out, name, type, help);
    zd_buf_printf(out, "zipperd_%s %.15g\n", name, value);
}

static void print_labelled(zd_buf *out, const char *name, const char *label, const char *text,
                           int64_t value)
{
    zd_buf_printf(out, "zipperd_%s{%s=\"%s\"} %" PRId64 "\n", name, label, text, value);
}

/* Prints nothing for a value that is not known. */
static void print_lag(zd_buf *out, const char *name, const zd_lag *lag, double value)
{
    if (value >= 0)
        zd_buf_printf(out, "zipperd_%s{topic=\"%s\",partition=\"%d\"} %.15g\n", name, lag->topic,
                      lag->partition, value);
}

static void print_kafka(zd_buf *out, const zd_kafka_status *kafka)
{
    describe(out, "consumer_lag", "gauge", "Messages not yet applied.");
    ZD_EACH (lag, kafka->partitions)
        print_lag(out, "consumer_lag", lag, (double)zd_lag_messages(lag));
    describe(out, "consumer_lag_seconds", "gauge",
             "How old the oldest message not yet applied is; 0 when caught up.");
    ZD_EACH (lag, kafka->partitions)
        print_lag(out, "consumer_lag_seconds", lag, lag->seconds);
    print_single(out, "kafka_up", "gauge", kafka->up, "0 when the end offsets can't be refreshed.");
    print_single(out, "missed_messages_total", "counter", (double)kafka->missed_messages,
                 "Offsets that retention deleted before they were read.");
}

static void print_tables(zd_buf *out, const zd_report *report)
{
    describe(out, "changes_total", "counter", "Changes applied, repeats included.");
    ZD_EACH (each, report->tables)
        print_labelled(out, "changes_total", "table", each->table->name, each->counted.changes);
    describe(out, "late_changes_total", "counter",
             "Changes that came after their day was complete.");
    ZD_EACH (each, report->tables)
        print_labelled(out, "late_changes_total", "table", each->table->name, each->counted.late);
    describe(out, "expired_changes_total", "counter",
             "Changes from before the horizon of keep_days, which altered nothing.");
    ZD_EACH (each, report->tables)
        print_labelled(out, "expired_changes_total", "table", each->table->name,
                       each->expired_changes);
    describe(out, "invalid_values_total", "counter",
             "Values that the invalid setting turned into null or the nearest value.");
    ZD_EACH (each, report->tables)
        print_labelled(out, "invalid_values_total", "table", each->table->name,
                       each->counted.invalid_values);
    describe(out, "watermark_timestamp_seconds", "gauge",
             "The log time up to which the files hold every change; 0 if there is none yet.");
    ZD_EACH (each, report->tables)
        print_labelled(out, "watermark_timestamp_seconds", "table", each->table->name,
                       each->watermark == ZD_NO_WATERMARK ? 0 : each->watermark / ZD_SECOND);
    describe(out, "chains", "gauge", "Chains in the files: active is open, history is closed.");
    ZD_EACH (each, report->tables)
        zd_buf_printf(out,
                      "zipperd_chains{table=\"%s\",status=\"active\"} %" PRId64 "\n"
                      "zipperd_chains{table=\"%s\",status=\"history\"} %" PRId64 "\n",
                      each->table->name, each->active_chains, each->table->name,
                      each->history_chains);
}

static void print_tally(zd_buf *out, const zd_tally *tally)
{
    describe(out, "skipped_total", "counter", "Messages that held no change for any table.");
    for (int kind = 0; kind < ZD_SKIPS; kind++)
        print_labelled(out, "skipped_total", "kind", zd_skip_names[kind], tally->skipped[kind]);
    describe(out, "rejected_total", "counter", "Messages and rows that could not be used.");
    for (int cause = 0; cause < ZD_CAUSES; cause++)
        print_labelled(out, "rejected_total", "cause", zd_cause_names[cause],
                       tally->rejected[cause]);
}

static void print_flushes(zd_buf *out, const zd_engine_stats *stats)
{
    print_single(out, "unflushed_seconds", "gauge", (double)stats->unflushed_for / ZD_SECOND,
                 "How long the oldest applied change has waited to be in a file.");
    print_single(out, "flush_failures_total", "counter", (double)stats->flush_failures,
                 "Flushes that failed.");
    describe(out, "flush_duration_seconds", "histogram",
             "How long the flushes that succeeded took.");
    for (size_t i = 0; i < ZD_COUNT(zd_flush_buckets); i++)
        zd_buf_printf(out, "zipperd_flush_duration_seconds_bucket{le=\"%g\"} %" PRIu64 "\n",
                      zd_flush_buckets[i], stats->in_bucket[i]);
    print_labelled(out, "flush_duration_seconds_bucket", "le", "+Inf", stats->flushes);
    zd_buf_printf(
        out,
        "zipperd_flush_duration_seconds_sum %.15g\nzipperd_flush_duration_seconds_count %" PRIu64
        "\n",
        (double)stats->total_duration / ZD_SECOND, stats->flushes);
}

static void print_backups(zd_buf *out, const zd_engine_stats *stats)
{
    int64_t unix_time = stats->backed_up_at / ZD_SECOND;
    print_single(out, "backup_timestamp_seconds", "gauge", (double)unix_time,
                 "When this process last made a backup; 0 before its first.");
    print_single(out, "backup_failures_total", "counter", (double)stats->backup_failures,
                 "Backups that failed.");
}

static void print_placement(zd_buf *out, const zd_placement_report *placement)
{
    print_single(out, "shards", "gauge", placement->shard_count, "Shards in the whole cluster.");
    describe(out, "shard_owner", "gauge",
             "For each shard of this node: 1 once it is open, and 0 until then.");
    ZD_EACH (shard, placement->shards)
        zd_buf_printf(out, "zipperd_shard_owner{shard=\"%d\",node=\"%s\"} %d\n", shard->shard,
                      shard->node, shard->open);
}

static const char *table_label(const zd_problem *problem)
{
    return problem->table ? problem->table : "";
}

/* The list is sorted, so the problems of one series are next to each other. */
static void print_problems(zd_buf *out, const zd_problems *problems)
{
    describe(out, "problems", "gauge",
             "Problems that need attention; `zipperd status` lists them.");
    for (size_t first = 0, end = 0; first < problems->count; first = end) {
        const zd_problem *problem = &problems->items[first];
        while (end < problems->count && problems->items[end].code == problem->code &&
               strcmp(table_label(&problems->items[end]), table_label(problem)) == 0)
            end++;
        zd_buf_printf(out, "zipperd_problems{code=\"%s\",table=\"%s\"} %zu\n",
                      zd_problem_names[problem->code], table_label(problem), end - first);
    }
}

void zd_print_metrics(zd_buf *out, const zd_report *report)
{
    print_problems(out, &report->problems);
    if (report->has_kafka) /* with no topics, Kafka is not down */
        print_kafka(out, &report->kafka);
    print_tables(out, report);
    print_tally(out, &report->tally);
    print_flushes(out, &report->engines);
    if (report->config->backup.dir != NULL)
        print_backups(out, &report->engines);
    if (report->placement.shard_count > 0)
        print_placement(out, &report->placement);
}
