/* The report in Prometheus's text format. Label values need no escaping: the config allows only
 * plain table names, Kafka only plain topic names, and a node's name is made plain. */
#include "parts.h"

static void describe(zd_buf *out, const char *name, const char *type, const char *help)
{
    zd_buf_printf(out, "# HELP zipperd_%s %s\n# TYPE zipperd_%s %s\n", name, help, name, type);
}

static double number(const json_t *object, const char *name)
{
    return json_number_value(json_object_get(object, name));
}

static void print_single(zd_buf *out, const char *name, const char *type, double value,
                         const char *help)
{
    describe(out, name, type, help);
    zd_buf_printf(out, "zipperd_%s %.15g\n", name, value);
}

static void print_by_partition(zd_buf *out, const char *name, const json_t *kafka,
                               const char *member, const char *help)
{
    describe(out, name, "gauge", help);
    size_t index;
    const json_t *partition;
    json_array_foreach (json_object_get(kafka, "partitions"), index, partition)
        if (json_is_number(json_object_get(partition, member)))
            zd_buf_printf(out, "zipperd_%s{topic=\"%s\",partition=\"%.0f\"} %.15g\n", name,
                          zd_member_text(partition, "topic"), number(partition, "partition"),
                          number(partition, member));
}

static void print_counts(zd_buf *out, const char *name, const char *label, json_t *counts,
                         const char *help)
{
    describe(out, name, "counter", help);
    const char *key;
    const json_t *count;
    json_object_foreach (counts, key, count)
        zd_buf_printf(out, "zipperd_%s{%s=\"%s\"} %.15g\n", name, label, key,
                      json_number_value(count));
}

/* The value is the table's `member` or, if `part` is given, `part` inside that member. */
static void print_by_table(zd_buf *out, const char *name, const char *type, const json_t *tables,
                           const char *member, const char *part, const char *help)
{
    describe(out, name, type, help);
    size_t index;
    const json_t *table;
    json_array_foreach (tables, index, table)
        zd_buf_printf(out, "zipperd_%s{table=\"%s\"} %.15g\n", name, zd_member_text(table, "name"),
                      part ? number(json_object_get(table, member), part) : number(table, member));
}

static void print_tables(zd_buf *out, const json_t *tables)
{
    print_by_table(out, "changes_total", "counter", tables, "changes", NULL,
                   "Changes applied, repeats included.");
    print_by_table(out, "late_changes_total", "counter", tables, "late_changes", NULL,
                   "Changes that came after their day was complete.");
    print_by_table(out, "invalid_values_total", "counter", tables, "invalid_values", NULL,
                   "Values that the invalid setting turned into null or the nearest value.");
    print_by_table(out, "watermark_timestamp_seconds", "gauge", tables, "watermark", "unix_time",
                   "The log time up to which the files hold every change; 0 if there is none yet.");

    size_t index;
    const json_t *table, *count;
    describe(out, "chains", "gauge", "Chains in the files: active is open, history is closed.");
    const char *status;
    json_array_foreach (tables, index, table)
        json_object_foreach (json_object_get(table, "chains"), status, count)
            zd_buf_printf(out, "zipperd_chains{table=\"%s\",status=\"%s\"} %.15g\n",
                          zd_member_text(table, "name"), status, json_number_value(count));
}

static void print_flushes(zd_buf *out, const json_t *flush)
{
    print_single(out, "unflushed_seconds", "gauge", number(flush, "unflushed_seconds"),
                 "How long the oldest applied change has waited to be in a file.");
    print_single(out, "flush_failures_total", "counter", number(flush, "failures"),
                 "Flushes that failed.");
    describe(out, "flush_duration_seconds", "histogram",
             "How long the flushes that succeeded took.");
    size_t index;
    const json_t *bucket;
    json_array_foreach (json_object_get(flush, "buckets"), index, bucket)
        zd_buf_printf(out, "zipperd_flush_duration_seconds_bucket{le=\"%g\"} %.15g\n",
                      json_number_value(json_array_get(bucket, 0)),
                      json_number_value(json_array_get(bucket, 1)));
    zd_buf_printf(
        out,
        "zipperd_flush_duration_seconds_bucket{le=\"+Inf\"} %.15g\n"
        "zipperd_flush_duration_seconds_sum %.15g\nzipperd_flush_duration_seconds_count %.15g\n",
        number(flush, "count"), number(flush, "total_seconds"), number(flush, "count"));
}

static void print_backups(zd_buf *out, const json_t *backup)
{
    if (!json_is_object(backup))
        return;
    print_single(out, "backup_timestamp_seconds", "gauge", number(backup, "last_unix_time"),
                 "When this process last made a backup; 0 before its first.");
    print_single(out, "backup_failures_total", "counter", number(backup, "failures"),
                 "Backups that failed.");
}

static void print_kafka(zd_buf *out, const json_t *kafka)
{
    /* With no topics, Kafka is not down. */
    if (!json_is_object(kafka))
        return;
    print_by_partition(out, "consumer_lag", kafka, "lag", "Messages not yet applied.");
    print_by_partition(out, "consumer_lag_seconds", kafka, "lag_seconds",
                       "How old the oldest message not yet applied is; 0 when caught up.");
    print_single(out, "kafka_up", "gauge", json_is_true(json_object_get(kafka, "up")),
                 "0 when the end offsets can't be refreshed.");
    print_single(out, "missed_messages_total", "counter", number(kafka, "missed_messages"),
                 "Offsets that retention deleted before they were read.");
}

static void print_shards(zd_buf *out, const json_t *cluster)
{
    if (cluster == NULL)
        return;
    print_single(out, "shards", "gauge", number(cluster, "shard_count"),
                 "Shards in the whole cluster.");
    describe(out, "shard_owner", "gauge",
             "For each shard of this node: 1 once it is open, and 0 until then.");
    size_t index;
    const json_t *shard;
    json_array_foreach (json_object_get(cluster, "shards"), index, shard)
        zd_buf_printf(out, "zipperd_shard_owner{shard=\"%.0f\",node=\"%s\"} %d\n",
                      number(shard, "shard"), zd_member_text(shard, "node"),
                      json_is_true(json_object_get(shard, "open")));
}

static bool share_labels(const json_t *problem, const json_t *other)
{
    return json_equal(json_object_get(problem, "code"), json_object_get(other, "code")) &&
           json_equal(json_object_get(problem, "table"), json_object_get(other, "table"));
}

/* The list is sorted, so the problems of one series are next to each other. */
static void print_problems(zd_buf *out, const json_t *problems)
{
    describe(out, "problems", "gauge",
             "Problems that need attention; `zipperd status` lists them.");
    size_t index, first = 0;
    const json_t *problem;
    json_array_foreach (problems, index, problem) {
        if (share_labels(problem, json_array_get(problems, index + 1)))
            continue;
        zd_buf_printf(out, "zipperd_problems{code=\"%s\",table=\"%s\"} %zu\n",
                      zd_member_text(problem, "code"), zd_member_text(problem, "table"),
                      index + 1 - first);
        first = index + 1;
    }
}

void zd_print_metrics(zd_buf *out, const json_t *report)
{
    print_problems(out, json_object_get(report, "problems"));
    print_kafka(out, json_object_get(report, "kafka"));
    print_tables(out, json_object_get(report, "tables"));
    print_counts(out, "skipped_total", "kind", json_object_get(report, "skipped"),
                 "Messages that held no change for any table.");
    print_counts(out, "rejected_total", "cause", json_object_get(report, "rejected"),
                 "Messages and rows that could not be used.");
    print_flushes(out, json_object_get(report, "flush"));
    print_backups(out, json_object_get(report, "backup"));
    print_shards(out, json_object_get(report, "cluster"));
}
