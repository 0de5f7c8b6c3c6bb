/* Lag and counts as one JSON document. `status`, the metrics and the page are all made from it, so
 * it holds no row data. */
#include "input_problems.h"

#include "zipperd/clock.h"
#include "zipperd/complete.h"

#include <stdlib.h>

static json_t *seconds(int64_t duration)
{
    return json_real((double)duration / ZD_SECOND);
}

static json_t *utc_text(int64_t instant)
{
    return json_sprintf("%.19sZ", zd_wall_text(instant).text);
}

json_t *zd_partition_report(const char *topic, int32_t partition, int64_t offset, int64_t end,
                            double lag_seconds)
{
    if (end == ZD_UNKNOWN_OFFSET)
        return json_pack("{ss si sI sn sn sn}", "topic", topic, "partition", partition, "offset",
                         (json_int_t)offset, "end", "lag", "lag_seconds");
    json_int_t lag = ZD_MAX(end - offset, 0);
    return json_pack("{ss si sI sI sI so?}", "topic", topic, "partition", partition, "offset",
                     (json_int_t)offset, "end", (json_int_t)ZD_MAX(end, offset), "lag", lag,
                     "lag_seconds",
                     lag == 0          ? json_real(0)
                     : lag_seconds < 0 ? NULL
                                       : json_real(lag_seconds));
}

static json_t *outputs_report(const zd_table_listing *listing)
{
    json_t *outputs = json_object();
    for (int output = 0; output < ZD_OUTPUTS; output++) {
        const zd_output_listing *listed = &listing->outputs[output];
        json_int_t rows = 0, bytes = 0;
        ZD_EACH (file, listed->files) {
            rows += (json_int_t)file->rows;
            bytes += (json_int_t)file->bytes;
        }
        if (listed->layout != 0)
            json_object_set_new(outputs, zd_output_names[output],
                                json_pack("{sI sI sI}", "files", (json_int_t)listed->files.count,
                                          "rows", rows, "bytes", bytes));
    }
    return outputs;
}

static json_t *watermark_report(const zd_table *table, int64_t watermark)
{
    if (watermark == ZD_NO_WATERMARK)
        return json_null();
    return json_pack("{so sI so ss}", "time", utc_text(watermark), "unix_time",
                     (json_int_t)(watermark / ZD_SECOND), "age_seconds",
                     seconds(ZD_MAX(zd_now() - watermark, 0)), "complete_through",
                     zd_day_text(zd_last_complete_day(table, watermark)).text);
}

void zd_report_manifest(json_t *report, const zd_config *config, const zd_manifest *manifest)
{
    static const zd_table_listing unpublished = {.watermark = ZD_NO_WATERMARK};
    for (size_t i = 0; i < config->tables.count; i++) {
        const zd_table *table = &config->tables.items[i];
        const zd_table_listing *listing = zd_manifest_table(manifest, table->name);
        if (listing == NULL)
            listing = &unpublished;
        json_object_update_new(json_array_get(json_object_get(report, "tables"), i),
                               json_pack("{s{sI sI} so so}", "chains", "active",
                                         (json_int_t)listing->active_chains, "history",
                                         (json_int_t)listing->history_chains, "watermark",
                                         watermark_report(table, listing->watermark), "outputs",
                                         outputs_report(listing)));
    }
    json_object_set_new(report, "commit",
                        manifest->number == 0
                            ? json_null()
                            : json_pack("{sI so so}", "number", (json_int_t)manifest->number,
                                        "time", utc_text(manifest->time), "age_seconds",
                                        seconds(ZD_MAX(zd_now() - manifest->time, 0))));
}

typedef struct {
    json_t *report;
    const zd_config *config;
} reporting;

static void report_manifest(void *context, const zd_manifest *manifest)
{
    const reporting *work = context;
    zd_report_manifest(work->report, work->config, manifest);
}

/* `tallies` is NULL for a reader. */
static json_t *tables_report(const zd_config *config, const zd_table_tally *tallies)
{
    json_t *tables = json_array();
    for (size_t i = 0; i < config->tables.count; i++) {
        zd_table_tally tally = tallies ? tallies[i] : (zd_table_tally){0};
        json_array_append_new(
            tables, json_pack("{ss sI sI sI}", "name", config->tables.items[i].name, "changes",
                              (json_int_t)tally.changes, "late_changes", (json_int_t)tally.late,
                              "invalid_values", (json_int_t)tally.invalid_values));
    }
    return tables;
}

static json_t *counts_report(const uint64_t *counts, const char *const *names, size_t count)
{
    json_t *report = json_object();
    for (size_t i = 0; i < count; i++)
        json_object_set_new(report, names[i], json_integer((json_int_t)counts[i]));
    return report;
}

static json_t *flush_report(const zd_flush_stats *stats, int64_t unflushed_since)
{
    json_t *buckets = json_array();
    for (size_t i = 0; i < ZD_COUNT(zd_flush_buckets); i++)
        json_array_append_new(
            buckets, json_pack("[f I]", zd_flush_buckets[i], (json_int_t)stats->in_bucket[i]));
    return json_pack("{sI sI so so so so? so}", "count", (json_int_t)stats->count, "failures",
                     (json_int_t)stats->failures, "last_seconds", seconds(stats->last_duration),
                     "total_seconds", seconds(stats->total_duration), "unflushed_seconds",
                     seconds(unflushed_since ? zd_uptime() - unflushed_since : 0), "problem",
                     stats->failing ? zd_document_text(stats->failure.text) : NULL, "buckets",
                     buckets);
}

static json_t *find_problem(const json_t *report)
{
    json_t *flush = json_object_get(json_object_get(report, "flush"), "problem");
    json_t *kafka = json_object_get(json_object_get(report, "kafka"), "problem");
    if (json_is_string(flush) || json_is_string(kafka))
        return json_incref(json_is_string(flush) ? flush : kafka);
    json_t *other = json_object_get(report, "problem");
    return other ? json_incref(other) : json_null();
}

static json_t *total_lag(const json_t *kafka)
{
    const json_t *partitions = json_object_get(kafka, "partitions"), *partition;
    json_int_t lag = 0;
    size_t index;
    json_array_foreach (partitions, index, partition) {
        if (json_is_null(json_object_get(partition, "lag")))
            return json_null();
        lag += zd_member_long(partition, "lag");
    }
    return json_array_size(partitions) > 0 ? json_integer(lag) : json_null();
}

void zd_report_conclude(json_t *report)
{
    json_object_set_new(report, "lag", total_lag(json_object_get(report, "kafka")));
    json_object_set_new(report, "problem", find_problem(report));
}

static void report_threads(zd_service *service, const zd_pipeline_stats *stats, json_t *report,
                           zd_problems *problems)
{
    ZD_LOCK(&service->lock);
    json_object_set_new(report, "kafka",
                        service->live ? zd_live_report(service->live, problems) : json_null());
    json_object_set_new(report, "flush", flush_report(&service->flushes, stats->unflushed_since));
    json_object_set_new(report, "backup",
                        service->config->backup.dir == NULL
                            ? json_null()
                            : json_pack("{sI sI}", "failures", (json_int_t)service->backup_failures,
                                        "last_unix_time",
                                        (json_int_t)(service->backed_up_at / ZD_SECOND)));
}

json_t *zd_service_report(zd_service *service)
{
    const zd_config *config = service->config;
    bool running = service->pipeline != NULL;
    zd_pipeline_stats stats =
        running ? zd_pipeline_read_stats(service->pipeline) : (zd_pipeline_stats){0};
    json_t *report =
        json_pack("{ss sb so sI so so}", "version", ZIPPERD_VERSION, "running", running,
                  "uptime_seconds", seconds(running ? zd_uptime() - service->started : 0),
                  "messages", (json_int_t)stats.tally.messages, "skipped",
                  counts_report(stats.tally.skipped, zd_skip_names, ZD_SKIPS), "rejected",
                  counts_report(stats.tally.rejected, zd_cause_names, ZD_CAUSES));
    json_object_set_new(report, "tables", tables_report(config, stats.tables));
    if (service->outlet.relay == NULL)
        zd_publisher_view(zd_shard_publisher(service->shard), report_manifest,
                          &(reporting){report, config});
    if (!running)
        service->flushes.failing =
            zd_shard_is_catching_up(service->shard, &service->flushes.failure);
    ZD_SCOPED(zd_problems_free) zd_problems of_input = {0};
    report_threads(service, &stats, report, &of_input);
    if (!running && config->kafka.configured && zd_config_has_topics(config))
        json_object_set_new(report, "kafka", zd_service_ask_lag(service, &of_input));
    if (stats.paused) {
        zd_add_registry_pause(&of_input);
        json_object_set_new(report, "problem", json_string(zd_registry_pause));
    }
    zd_report_add_problems(report, &of_input);
    zd_report_conclude(report);
    zd_service_report_problems(service, report);
    free(stats.tables);
    return report;
}

static json_t *report_of_service(void *service, bool whole)
{
    (void)whole;
    return zd_service_report(service);
}

zd_reporter zd_service_reporter(zd_service *service)
{
    return (zd_reporter){service, report_of_service};
}
