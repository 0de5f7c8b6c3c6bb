/* Opens and closes a service, and begins and ends its jobs. */
#include "parts.h"

#include "zipperd/clock.h"

#include <stdlib.h>

bool zd_service_review_sources(zd_service *service, zd_console *console, zd_error *err)
{
    return zd_service_review_fields(service, console, err) &&
           zd_service_save_counted_problems(service, err);
}

static bool start_writing(zd_service *service, zd_error *err)
{
    if (service->outlet.relay == NULL &&
        !zd_forget_future_times(service->config, service->shard, err))
        return false;
    ZD_EACH (table, service->config->tables) {
        const zd_schema *schema = zd_shard_schema(service->shard, table);
        zd_mapping *mapping = schema ? zd_service_new_mapping(service, schema, err) : NULL;
        if (schema != NULL && mapping == NULL)
            return false;
        ZD_PUSH(service->mappings, mapping);
    }
    service->saved_counts = zd_alloc(service->config->tables.count, sizeof(zd_table_tally));
    service->pipeline = zd_pipeline_new(service->config, &service->outlet);
    if (service->outlet.relay == NULL)
        service->watermarks = zd_watermarks_new(service->config, service->shard, service->pipeline);
    zd_maintenance_start(service);
    return true;
}

static zd_service *open_with(const zd_config *config, zd_shard *shard, zd_relay *relay,
                             const char *problems_folder, bool writer, zd_error *err)
{
    if (shard == NULL)
        return NULL;
    zd_service *service = zd_alloc(1, sizeof *service);
    *service = (zd_service){
        .config = config,
        .shard = shard,
        .outlet = {zd_shard_store(shard), relay, PTHREAD_MUTEX_INITIALIZER, json_object()},
        .saved_problems = {zd_shard_store(shard),
                           problems_folder ? zd_format("%s", problems_folder) : NULL,
                           PTHREAD_MUTEX_INITIALIZER},
        .live_control = PTHREAD_MUTEX_INITIALIZER,
        .started = zd_uptime(),
        .jobs = PTHREAD_RWLOCK_INITIALIZER,
        .flushing = PTHREAD_MUTEX_INITIALIZER,
        .lock = PTHREAD_MUTEX_INITIALIZER,
        .wakes_maintenance = PTHREAD_COND_INITIALIZER,
    };
    if (!writer || start_writing(service, err))
        return service;
    zd_service_close(service);
    return NULL;
}

zd_service *zd_service_open(const zd_config *config, zd_shard_mode mode, zd_error *err)
{
    return open_with(config, zd_shard_open(config, mode, err), NULL, NULL, mode.writer, err);
}

zd_service *zd_service_open_relay(const zd_config *config, zd_shard *shard, zd_relay *relay,
                                  const char *problems_folder, zd_error *err)
{
    return open_with(config, shard, relay, problems_folder, relay != NULL, err);
}

void zd_service_close(zd_service *service)
{
    if (service == NULL)
        return;
    if (service->pipeline != NULL)
        zd_maintenance_stop(service);
    zd_watermarks_free(service->watermarks);
    zd_pipeline_free(service->pipeline);
    ZD_EACH (mapping, service->mappings)
        zd_mapping_free(*mapping);
    free(service->mappings.items);
    free(service->saved_counts);
    json_decref(service->outlet.documents);
    free(service->saved_problems.folder);
    zd_shard_close(service->shard);
    free(service);
}

zd_shard *zd_service_shard(const zd_service *service)
{
    return service->shard;
}

bool zd_service_apply(zd_service *service, zd_writes *writes, bool more_follows, zd_error *err)
{
    bool ok = zd_writes_apply(writes, more_follows, err);
    zd_pipeline_note_write(service->pipeline, more_follows);
    return ok;
}

bool zd_service_note_load(zd_service *service, uint32_t table_id, int64_t logged, zd_error *err)
{
    zd_relay *relay = service->outlet.relay;
    return relay ? relay->note_load(relay, table_id, logged, err)
                 : zd_store_drain(service->outlet.store, err) &&
                       zd_watermarks_note_load(service->watermarks, table_id, logged, err);
}

void zd_service_note_ends(zd_service *service, const zd_table *only,
                          const zd_partition_offsets *ends)
{
    zd_relay *relay = service->outlet.relay;
    if (relay != NULL)
        relay->note_ends(relay, only, ends);
    else
        zd_watermarks_note_ends(service->watermarks, only, ends);
}

void zd_service_follow_ends(zd_service *service, zd_kafka *kafka)
{
    if (service->watermarks != NULL)
        zd_watermarks_start_live(service->watermarks, kafka);
}

int64_t zd_service_complete_until(zd_service *service, const zd_table *table)
{
    return zd_pipeline_complete_until(service->pipeline, table);
}

zd_mappings zd_service_mappings(zd_service *service, const zd_table *table)
{
    zd_mappings chosen = {0};
    for (size_t i = 0; i < service->mappings.count; i++)
        if (table == NULL || table == &service->config->tables.items[i])
            ZD_PUSH(chosen, service->mappings.items[i]);
    return chosen;
}

bool zd_service_begin_job(zd_service *service, bool alone, zd_error *err)
{
    return (alone ? pthread_rwlock_trywrlock : pthread_rwlock_tryrdlock)(&service->jobs) == 0 ||
           zd_fail(err, "the service is busy with %s; run this again when that is done",
                   alone ? "a load, a backfill or a rebuild" : "a rebuild");
}

static void print_summary(const zd_tally *tally, int64_t duration, zd_console *console)
{
    double seconds = (double)ZD_MAX(duration, 1) / ZD_SECOND;
    zd_console_log(console, ZD_INFO, "%s in %.1f s (%s/s): %s, %s skipped, %s rejected",
                   zd_count_of(tally->messages, "message").text, seconds,
                   zd_count((uint64_t)((double)tally->messages / seconds)).text,
                   zd_count_of(tally->changes, "change").text,
                   zd_count(zd_sum(tally->skipped, ZD_SKIPS)).text,
                   zd_count(zd_sum(tally->rejected, ZD_CAUSES)).text);
    if (tally->values.replaced > 0)
        zd_console_log(console, ZD_WARNING,
                       "%s became null or the nearest value, as 'invalid' allows",
                       zd_count_of(tally->values.replaced, "value").text);
    if (tally->changes == 0 && tally->skipped[ZD_SKIP_OTHER_TABLE] > 0)
        zd_console_log(console, ZD_WARNING,
                       "all rows were of other tables; check the `source` setting");
}

bool zd_service_end_job(zd_service *service, zd_job *job, bool ok, int64_t started,
                        zd_console *console, zd_error *err)
{
    pthread_rwlock_unlock(&service->jobs);
    if (!ok && job->tally.messages == 0)
        return false;
    zd_error later_failure;
    if (!zd_service_finalize(service, console, &later_failure)) {
        if (!ok)
            zd_console_log(console, ZD_ERROR, "%s", err->text);
        *err = later_failure;
        return false;
    }
    print_summary(&job->tally, zd_uptime() - started, console);

    uint64_t rejected = zd_sum(job->tally.rejected, ZD_CAUSES);
    if (!ok || rejected == 0)
        return ok;
    zd_fail(err,
            "%s rejected, and kept in %s/_rejected for `zipperd load --rejected`. The first was %s",
            zd_count(rejected).text, service->config->output_dir, job->first_rejection.text);
    err->code = ZD_EXIT_REJECTED;
    return false;
}
