/* Writes a report as JSON, and reads it back. */
#include "zipperd/service/report.h"

#include "zipperd/base/clock.h"
#include "zipperd/commit_log/complete.h"

#include <stdio.h>

zd_utc_text zd_report_time(int64_t instant)
{
    zd_utc_text time;
    (void)snprintf(time.text, sizeof time.text, "%.19sZ", zd_wall_text(instant).text);
    return time;
}

static json_t *seconds(int64_t duration)
{
    return json_real((double)duration / ZD_SECOND);
}

static json_t *age(int64_t instant)
{
    return seconds(ZD_MAX(zd_now() - instant, 0));
}

static json_t *count(uint64_t number)
{
    return json_integer((json_int_t)number);
}

static json_t *known_count(int64_t number)
{
    return number < 0 ? json_null() : json_integer(number);
}

static json_t *text_or_null(const char *text)
{
    return text != NULL && *text != '\0' ? zd_document_text(text) : json_null();
}

static json_t *counts_to_json(const uint64_t *counts, const char *const *names, size_t length)
{
    json_t *object = json_object();
    for (size_t i = 0; i < length; i++)
        json_object_set_new(object, names[i], count(counts[i]));
    return object;
}

static json_t *table_to_json(const zd_table_report *table)
{
    json_t *outputs = json_object();
    for (int output = 0; output < ZD_OUTPUTS; output++) {
        const zd_output_report *each = &table->outputs[output];
        if (each->in_use)
            json_object_set_new(outputs, zd_output_names[output],
                                json_pack("{so so so}", "files", count(each->files), "rows",
                                          count(each->rows), "bytes", count(each->bytes)));
    }
    int64_t time = table->watermark;
    json_t *watermark = time == ZD_NO_WATERMARK
                            ? json_null()
                            : json_pack("{ss sI so ss}", "time", zd_report_time(time).text,
                                        "unix_time", (json_int_t)(time / ZD_SECOND), "age_seconds",
                                        age(time), "complete_through",
                                        zd_day_text(zd_last_complete_day(table->table, time)).text);
    return json_pack("{ss so so so sI s{sI sI} so so}", "name", table->table->name, "changes",
                     count(table->counted.changes), "late_changes", count(table->counted.late),
                     "invalid_values", count(table->counted.invalid_values), "expired_changes",
                     (json_int_t)table->expired_changes, "chains", "active",
                     (json_int_t)table->active_chains, "history", (json_int_t)table->history_chains,
                     "watermark", watermark, "outputs", outputs);
}

static json_t *kafka_to_json(const zd_kafka_status *kafka)
{
    json_t *partitions = json_array();
    ZD_EACH (lag, kafka->partitions)
        json_array_append_new(partitions,
                              json_pack("{ss si sI so so so}", "topic", lag->topic, "partition",
                                        lag->partition, "offset", (json_int_t)lag->offset, "end",
                                        known_count(lag->end), "lag",
                                        known_count(zd_lag_messages(lag)), "lag_seconds",
                                        lag->seconds < 0 ? json_null() : json_real(lag->seconds)));
    return json_pack("{sb so so so}", "up", kafka->up, "problem", text_or_null(kafka->problem.text),
                     "missed_messages", count(kafka->missed_messages), "partitions", partitions);
}

static json_t *flushes_to_json(const zd_engine_stats *stats)
{
    json_t *buckets = json_array();
    for (size_t i = 0; i < ZD_COUNT(zd_flush_buckets); i++)
        json_array_append_new(buckets,
                              json_pack("[f o]", zd_flush_buckets[i], count(stats->in_bucket[i])));
    return json_pack("{so so so so so so so}", "count", count(stats->flushes), "failures",
                     count(stats->flush_failures), "last_seconds", seconds(stats->last_duration),
                     "total_seconds", seconds(stats->total_duration), "unflushed_seconds",
                     seconds(stats->unflushed_for), "problem",
                     text_or_null(stats->flush_failure.text), "buckets", buckets);
}

static json_t *placement_to_json(const zd_placement_report *placement)
{
    json_t *nodes = json_array(), *shards = json_array();
    ZD_EACH (node, placement->nodes)
        json_array_append_new(nodes, json_string(*node));
    ZD_EACH (shard, placement->shards)
        json_array_append_new(shards, json_pack("{si ss? sb so so}", "shard", shard->shard, "node",
                                                shard->node, "open", shard->open, "problem",
                                                text_or_null(shard->problem), "epoch",
                                                shard->epoch ? count(shard->epoch) : json_null()));
    return json_pack("{ss? si ss? so so}", "topic", placement->topic, "shard_count",
                     placement->shard_count, "node", placement->node, "nodes", nodes, "shards",
                     shards);
}

json_t *zd_report_to_json(const zd_report *report)
{
    json_t *tables = json_array(), *problems = json_array();
    ZD_EACH (table, report->tables)
        json_array_append_new(tables, table_to_json(table));
    ZD_EACH (problem, report->problems)
        json_array_append_new(problems, zd_problem_to_json(problem));
    json_t *commit = report->commit == 0
                         ? NULL
                         : json_pack("{so ss so}", "number", count(report->commit), "time",
                                     zd_report_time(report->commit_time).text, "age_seconds",
                                     age(report->commit_time));
    json_t *backup =
        report->config->backup.dir == NULL
            ? NULL
            : json_pack("{so sI}", "failures", count(report->engines.backup_failures),
                        "last_unix_time", (json_int_t)(report->engines.backed_up_at / ZD_SECOND));
    /* clang-format off */
    return json_pack("{ss sb so so so so so so? so? so so? so so so so*}",
        "version", ZIPPERD_VERSION,
        "running", report->running,
        "uptime_seconds", seconds(report->uptime),
        "messages", count(report->tally.messages),
        "skipped", counts_to_json(report->tally.skipped, zd_skip_names, ZD_SKIPS),
        "rejected", counts_to_json(report->tally.rejected, zd_cause_names, ZD_CAUSES),
        "tables", tables,
        "commit", commit,
        "kafka", report->has_kafka ? kafka_to_json(&report->kafka) : NULL,
        "flush", flushes_to_json(&report->engines),
        "backup", backup,
        "problems", problems,
        "lag", known_count(zd_kafka_status_lag(&report->kafka)),
        "problem", text_or_null(zd_report_obstacle(report)),
        "cluster", report->placement.shard_count ? placement_to_json(&report->placement) : NULL);
    /* clang-format on */
}

static int64_t read_duration(const json_t *object, const char *name)
{
    return (int64_t)(json_number_value(json_object_get(object, name)) * ZD_SECOND);
}

static void read_kafka(const json_t *json, zd_kafka_status *out)
{
    out->up = zd_member_is_true(json, "up");
    out->missed_messages = zd_member_unsigned(json, "missed_messages");
    zd_report_note(&out->problem, zd_member_text(json, "problem"));
    size_t index;
    const json_t *lag;
    json_array_foreach (json_object_get(json, "partitions"), index, lag) {
        const json_t *end = json_object_get(lag, "end"),
                     *behind = json_object_get(lag, "lag_seconds");
        zd_kafka_status_add(
            out, (zd_lag){zd_member_text(lag, "topic"), (int32_t)zd_member_long(lag, "partition"),
                          zd_member_long(lag, "offset"),
                          json_is_integer(end) ? json_integer_value(end) : ZD_UNKNOWN_OFFSET,
                          json_is_number(behind) ? json_number_value(behind) : -1});
    }
}

static zd_engine_stats read_engines(const json_t *flush, const json_t *backup)
{
    zd_engine_stats stats = {.flushes = zd_member_unsigned(flush, "count"),
                             .flush_failures = zd_member_unsigned(flush, "failures"),
                             .backup_failures = zd_member_unsigned(backup, "failures"),
                             .total_duration = read_duration(flush, "total_seconds"),
                             .last_duration = read_duration(flush, "last_seconds"),
                             .unflushed_for = read_duration(flush, "unflushed_seconds"),
                             .backed_up_at = read_duration(backup, "last_unix_time")};
    for (size_t i = 0; i < ZD_COUNT(stats.in_bucket); i++)
        stats.in_bucket[i] = (uint64_t)json_integer_value(
            json_array_get(json_array_get(json_object_get(flush, "buckets"), i), 1));
    zd_report_note(&stats.flush_failure, zd_member_text(flush, "problem"));
    return stats;
}

static void read_placement(const json_t *json, zd_arena *arena, zd_placement_report *out)
{
    *out = (zd_placement_report){(int)zd_member_long(json, "shard_count"),
                                 zd_member_copy(arena, json, "topic"),
                                 .node = zd_member_copy(arena, json, "node")};
    size_t index;
    const json_t *item;
    json_array_foreach (json_object_get(json, "nodes"), index, item)
        if (json_is_string(item))
            ZD_PUSH(out->nodes, zd_arena_text(arena, json_string_value(item)));
    json_array_foreach (json_object_get(json, "shards"), index, item)
        ZD_PUSH(out->shards, (zd_shard_report){(int)zd_member_long(item, "shard"),
                                               zd_member_is_true(item, "open"),
                                               zd_member_copy(arena, item, "node"),
                                               zd_member_copy(arena, item, "problem"),
                                               zd_member_unsigned(item, "epoch")});
}

static void read_tables(const json_t *list, const zd_report *model, zd_report *out)
{
    ZD_SCOPED(zd_document_free) json_t *by_name = json_object();
    size_t index;
    json_t *counts;
    json_array_foreach (list, index, counts)
        json_object_set(by_name, zd_member_text(counts, "name"), counts);
    ZD_EACH (each, model->tables) {
        counts = json_object_get(by_name, each->table->name);
        zd_report_add_table(
            out, each->table,
            (zd_table_tally){zd_member_unsigned(counts, "changes"),
                             zd_member_unsigned(counts, "late_changes"),
                             .invalid_values = zd_member_unsigned(counts, "invalid_values")});
    }
}

zd_report zd_report_from_json(const zd_report *model, const json_t *json)
{
    zd_report report = {.config = model->config};
    report.running = zd_member_is_true(json, "running");
    report.uptime = read_duration(json, "uptime_seconds");
    report.tally.messages = zd_member_unsigned(json, "messages");
    for (int kind = 0; kind < ZD_SKIPS; kind++)
        report.tally.skipped[kind] =
            zd_member_unsigned(json_object_get(json, "skipped"), zd_skip_names[kind]);
    for (int cause = 0; cause < ZD_CAUSES; cause++)
        report.tally.rejected[cause] =
            zd_member_unsigned(json_object_get(json, "rejected"), zd_cause_names[cause]);
    read_tables(json_object_get(json, "tables"), model, &report);
    report.has_kafka = json_is_object(json_object_get(json, "kafka"));
    read_kafka(json_object_get(json, "kafka"), &report.kafka);
    report.engines = read_engines(json_object_get(json, "flush"), json_object_get(json, "backup"));
    read_placement(json_object_get(json, "cluster"), &report.arena, &report.placement);
    zd_report_note(&report.other_problem, zd_member_text(json, "problem"));
    size_t index;
    const json_t *listed;
    zd_problem problem;
    json_array_foreach (json_object_get(json, "problems"), index, listed)
        if (zd_problem_from_json(listed, &problem))
            zd_problems_add(&report.problems, problem);
    return report;
}
