#include "report_totals.h"

#include "zipperd/problem.h"

/* Adds numbers, and whatever has them, to those in the same place. Text is left as it is. */
static json_t *sum(const json_t *total, const json_t *more)
{
    if (total == NULL || more == NULL)
        return json_deep_copy(total ? total : more);
    if (json_is_integer(total))
        return json_integer(json_integer_value(total) + json_integer_value(more));
    if (json_is_real(total))
        return json_real(json_real_value(total) + json_number_value(more));
    json_t *result = json_copy((json_t *)total), *value;
    const char *name;
    json_object_foreach ((json_t *)more, name, value)
        json_object_set_new(result, name, sum(json_object_get(total, name), value));
    return result;
}

static void add(json_t *total, const json_t *more, const char *name)
{
    if (json_object_get(more, name) != NULL)
        json_object_set_new(total, name,
                            sum(json_object_get(total, name), json_object_get(more, name)));
}

static void add_buckets(json_t *flush, const json_t *more)
{
    size_t index;
    json_t *bucket;
    json_array_foreach (json_object_get(flush, "buckets"), index, bucket)
        json_array_set_new(
            bucket, 1,
            sum(json_array_get(bucket, 1),
                json_array_get(json_array_get(json_object_get(more, "buckets"), index), 1)));
}

void zd_report_add_counts(json_t *report, const json_t *more)
{
    json_t *flush = json_object_get(report, "flush");
    const json_t *more_flush = json_object_get(more, "flush");
    if (flush == NULL) {
        add(report, more, "flush");
        add(report, more, "backup");
        return;
    }
    add(flush, more_flush, "count");
    add(flush, more_flush, "failures");
    add(flush, more_flush, "total_seconds");
    add_buckets(flush, more_flush);
    add(json_object_get(report, "backup"), json_object_get(more, "backup"), "failures");
}

static void keep_greater(json_t *object, const json_t *other, const char *name)
{
    json_t *value = json_object_get(other, name);
    if (json_number_value(value) > json_number_value(json_object_get(object, name)))
        json_object_set(object, name, value);
}

void zd_report_problem(json_t *object, const char *problem)
{
    if (*zd_member_text(object, "problem") == '\0' && *problem != '\0')
        json_object_set_new(object, "problem", zd_document_text(problem));
}

void zd_report_stall(json_t *report, const char *cause)
{
    ZD_SCOPED(zd_problems_free) zd_problems problems = {0};
    if (*cause != '\0')
        zd_add_intake_stalled(&problems, cause);
    zd_report_add_problems(report, &problems);
    zd_report_problem(report, cause);
}

/* `more` is the report of a shard or of a node. */
static void add_maintenance(json_t *report, const json_t *more)
{
    json_t *flush = json_object_get(report, "flush"), *backup = json_object_get(report, "backup");
    const json_t *more_flush = json_object_get(more, "flush");
    keep_greater(flush, more_flush, "last_seconds");
    keep_greater(flush, more_flush, "unflushed_seconds");
    zd_report_problem(flush, zd_member_text(more_flush, "problem"));
    /* An alert needs the oldest backup time. A shard with no backup yet must not hide that time. */
    int64_t ours = zd_member_long(backup, "last_unix_time"),
            theirs = zd_member_long(json_object_get(more, "backup"), "last_unix_time");
    if (ours == 0 || (theirs != 0 && theirs < ours))
        json_object_set_new(backup, "last_unix_time", json_integer(theirs));
}

static void add_to_tables(json_t *report, const json_t *more, const char *name)
{
    size_t index;
    json_t *table;
    json_array_foreach (json_object_get(report, "tables"), index, table)
        add(table, json_array_get(json_object_get(more, "tables"), index), name);
}

static void add_problems(json_t *report, const json_t *more)
{
    ZD_SCOPED(zd_problems_free) zd_problems problems = {0};
    zd_problems_read(&problems, more);
    zd_report_add_problems(report, &problems);
}

void zd_report_add_shard(json_t *report, const json_t *shard)
{
    add_problems(report, shard);
    zd_report_add_counts(report, shard);
    add_maintenance(report, shard);
    add_to_tables(report, shard, "chains");
}

void zd_report_add_shard_task(json_t *report, json_t *lag, const char *fencing_dir, bool open,
                              const char *problem)
{
    json_t *cluster = json_object_get(report, "cluster");
    json_int_t shard = zd_member_long(lag, "partition");
    json_array_append_new(json_object_get(cluster, "shards"),
                          json_pack("{sI sO sb so? ss*}", "shard", shard, "node",
                                    json_object_get(cluster, "node"), "open", open, "problem",
                                    problem ? zd_document_text(problem) : NULL, "desk",
                                    fencing_dir));
    if (open)
        json_array_append(zd_report_part(report, "kafka", "partitions"), lag);
    json_decref(lag);
    ZD_SCOPED(zd_text_free)
    char *text = zd_format("shard %d: %s", (int)shard, problem ? problem : "it is not open yet");
    if (problem != NULL)
        zd_report_stall(report, text);
    else if (!open)
        zd_report_problem(report, text);
}

void zd_report_kafka_down(json_t *report, const char *problem)
{
    json_t *kafka = json_object_get(report, "kafka");
    bool was_up = json_is_true(json_object_get(kafka, "up"));
    json_object_set_new(kafka, "up", json_false());
    /* If Kafka was down already, the list of problems has the cause. */
    if (was_up) {
        ZD_SCOPED(zd_problems_free) zd_problems problems = {0};
        zd_add_kafka_down(&problems, problem);
        zd_report_add_problems(report, &problems);
    }
    zd_report_problem(kafka, problem);
}

json_t *zd_report_start(const zd_cluster *cluster, const char *node, bool running)
{
    json_t *report = zd_service_report(cluster->service), *table;
    json_object_set_new(report, "running", json_boolean(running));
    if (!json_is_object(json_object_get(report, "kafka")))
        json_object_set_new(
            report, "kafka",
            json_pack("{sb sn si s[]}", "up", true, "problem", "missed_messages", 0, "partitions"));
    size_t index;
    json_array_foreach (json_object_get(report, "tables"), index, table)
        json_object_set_new(table, "chains", json_pack("{si si}", "active", 0, "history", 0));
    json_object_set_new(report, "cluster",
                        json_pack("{ss? si ss? s[] s[]}", "topic", cluster->metadata.topic,
                                  "shard_count", cluster->config->cluster.shards, "node", node,
                                  "nodes", "shards"));
    if (running)
        json_array_append_new(zd_report_part(report, "cluster", "nodes"), json_string(node));
    return report;
}

void zd_report_add_node(json_t *report, const json_t *node)
{
    add_problems(report, node);
    add(report, node, "messages");
    add(report, node, "skipped");
    add(report, node, "rejected");
    add_to_tables(report, node, "changes");
    add_to_tables(report, node, "late_changes");
    add_to_tables(report, node, "invalid_values");
    add(json_object_get(report, "kafka"), json_object_get(node, "kafka"), "missed_messages");
    zd_report_add_counts(report, node);
    add_maintenance(report, node);
    json_array_extend(zd_report_part(report, "cluster", "nodes"),
                      zd_report_part(node, "cluster", "nodes"));
    if (!json_is_string(zd_report_part(report, "cluster", "node")))
        keep_greater(report, node, "uptime_seconds");

    const char *problem = zd_member_text(node, "problem");
    ZD_SCOPED(zd_text_free)
    char *text =
        zd_format("%s: %s", json_string_value(zd_report_part(node, "cluster", "node")), problem);
    if (*problem != '\0')
        zd_report_problem(report, text);
}
