/* The service of one machine: ingestion writes straight into a standalone engine. */
#include "internal.h"

#include "zipperd/base/clock.h"
#include "zipperd/engine/erasure.h"

#include <stdlib.h>

static zd_store *store_of(const zd_service *service)
{
    return zd_engine_setup_of(service->engine)->store;
}

static bool commit_offsets(void *context, const zd_partition_offsets *written, bool is_last)
{
    const zd_machine *self = context;
    if (!is_last)
        zd_committer_send(self->committer, written);
    else if (!self->is_handed_over)
        zd_committer_finish(self->committer, written);
    return true;
}

zd_consumer_group zd_machine_group(zd_machine *machine)
{
    return (zd_consumer_group){machine, .commit = commit_offsets};
}

static void close_clients(zd_machine *self)
{
    zd_committer_close(self->committer);
    zd_kafka_close(self->kafka);
    self->committer = NULL;
    self->kafka = NULL;
}

static bool start(zd_service *service, zd_error *err)
{
    zd_machine *self = (zd_machine *)service;
    const zd_config *config = service->state.config;
    if (zd_config_has_topics(config)) {
        if ((self->kafka = zd_kafka_open_live(config, err)) == NULL ||
            (self->committer = zd_committer_open(config, err)) == NULL)
            return false;
        zd_watermarks_start_live(zd_engine_watermarks(service->engine),
                                 zd_committer_client(self->committer));
        zd_ingest_start_live(service->ingest, self->kafka, zd_machine_group(self));
    }
    /* Changed settings, and whatever a crash left unflushed, need not wait for the interval. */
    zd_engine_flush_soon(service->engine);
    return true;
}

static bool stop_reading(zd_service *service, zd_error *err)
{
    zd_machine *self = (zd_machine *)service;
    bool broker_is_up, ok = zd_ingest_stop_live(service->ingest, &broker_is_up, err);
    if (self->committer != NULL)
        zd_watermarks_stop_live(zd_engine_watermarks(service->engine), broker_is_up);
    close_clients(self);
    return ok;
}

static void close_service(zd_service *service)
{
    zd_machine *self = (zd_machine *)service;
    zd_engine_stop(service->engine);
    zd_ingest_close(service->ingest);
    close_clients(self);
    zd_standalone_close(self->standalone);
    free(self->earlier_tables.items);
    free(self);
}

typedef struct {
    zd_report *report;
    zd_documents *saved_problems;
    zd_dead_letter_counts letters;
} reporting;

static void add_published(void *context, const zd_manifest *manifest)
{
    reporting *work = context;
    zd_report_add_published(work->report, work->saved_problems, manifest, &work->letters);
}

static void add_earlier_counts(const zd_machine *self, zd_report *report)
{
    zd_tally_add(&report->tally, &self->earlier_tally);
    report->kafka.missed_messages += self->earlier_missed_messages;
    ZD_EACH (each, report->tables)
        if (each->table->index < self->earlier_tables.count)
            zd_table_tally_add(&each->counted, &self->earlier_tables.items[each->table->index]);
}

static void report(zd_service *service, zd_report_scope scope, zd_report *out)
{
    const zd_config *config = service->state.config;
    zd_service_start_report(service, out);
    add_earlier_counts((zd_machine *)service, out);
    zd_report_add_engine(out, service->engine);
    if (scope == ZD_REPORT_STATUS && !out->running && config->kafka.configured &&
        zd_config_has_topics(config)) {
        out->has_kafka = true;
        zd_measure_saved_lag(&service->state, &out->kafka, &out->problems);
    }

    reporting work = {out, service->state.problems, {0}};
    zd_view *view = store_of(service) ? zd_store_view(store_of(service)) : NULL;
    zd_error err;
    if (view != NULL && !zd_view_count_dead_letters(view, &work.letters, &err))
        zd_report_add_read_failure(out, &err);
    zd_view_free(view);
    if (!zd_engine_add_erasure_problems(service->engine, &out->problems, &err))
        zd_report_note(&out->other_problem, err.text);
    zd_commit_log_view(zd_engine_setup_of(service->engine)->publisher.log, add_published, &work);
    zd_dead_letter_counts_free(&work.letters);
}

static bool flush(zd_service *service, zd_console *console, zd_error *err)
{
    return zd_engine_flush(service->engine, console, err) &&
           zd_engine_await_catalog(service->engine, err);
}

/* A catalog that is down does not fail this, since the next start brings it up to date. */
static bool shut_down(zd_service *service, zd_console *console, zd_error *err)
{
    zd_error damage;
    return zd_engine_finalize(service->engine, console, &damage, err) &&
           (*damage.text == '\0' || zd_fail(err, "the changes are stored, but %s", damage.text));
}

static bool finalize(zd_service *service, zd_console *console, zd_error *err)
{
    return shut_down(service, console, err) && zd_engine_await_catalog(service->engine, err);
}

static bool history(zd_service *service, const zd_table *table, zd_slice key, zd_console *console,
                    zd_chain *chain, const zd_fold_sink *sink, zd_error *err)
{
    (void)console;
    return zd_engine_history(service->engine, table, key, chain, sink, err);
}

static bool snapshot(zd_service *service, const zd_table *table, int32_t day, zd_console *console,
                     uint64_t *rows, zd_error *err)
{
    return zd_engine_snapshot(service->engine, table, day, console, rows, err) &&
           zd_engine_await_catalog(service->engine, err);
}

static bool verify(zd_service *service, zd_console *console, zd_findings *out, zd_error *err)
{
    return zd_engine_verify(service->engine, console, out, err);
}

static bool repair(zd_service *service, const zd_findings *findings, zd_console *console,
                   zd_error *err)
{
    return zd_engine_repair(service->engine, findings, console, err) &&
           zd_engine_await_catalog(service->engine, err);
}

static bool list_dead_letters(zd_service *service, const zd_dead_letter_filter *filter,
                              zd_console *console, const zd_dead_letter_sink *sink, zd_error *err)
{
    (void)console;
    for (int64_t next = 0; next != ZD_NO_MORE_DEAD_LETTERS;)
        if (!zd_list_dead_letters_page(store_of(service), filter, &next, sink, err))
            return false;
    return true;
}

static bool discard_dead_letters(zd_service *service, const zd_dead_letter_filter *filter,
                                 zd_console *console, uint64_t *discarded, zd_error *err)
{
    return zd_discard_dead_letters(service->ingest, store_of(service), filter, console, discarded,
                                   err);
}

static bool retry_dead_letters(zd_service *service, const zd_load_options *options,
                               zd_console *console, zd_job_result *out, zd_error *err)
{
    return zd_retry_dead_letters(service->ingest, store_of(service), options, console, out, err);
}

static json_t *on_shards(zd_service *service, const zd_shard_command *command,
                         const zd_table *table, json_t *arguments, zd_console *console,
                         zd_error *err)
{
    if (store_of(service) != NULL && !zd_store_drain(store_of(service), err))
        return NULL;
    json_t *answer =
        command->run(&(zd_shard_call){service, service->engine, table, arguments, console}, err);
    return answer ? json_pack("[o]", answer) : NULL;
}

static const zd_service_ops ops = {
    .start = start,
    .stop_reading = stop_reading,
    .shut_down = shut_down,
    .close = close_service,
    .report = report,
    .flush = flush,
    .finalize = finalize,
    .history = history,
    .snapshot = snapshot,
    .verify = verify,
    .repair = repair,
    .list_dead_letters = list_dead_letters,
    .discard_dead_letters = discard_dead_letters,
    .retry_dead_letters = retry_dead_letters,
    .on_shards = on_shards,
};

static bool review(void *ingest, zd_console *console, zd_error *err)
{
    return zd_ingest_review(ingest, console, err);
}

zd_machine *zd_machine_open(const zd_config *config, zd_open_mode mode, zd_error *err)
{
    zd_standalone *standalone = zd_standalone_open(config, NULL, mode, err);
    if (standalone == NULL)
        return NULL;
    zd_engine *engine = standalone->engine;
    zd_machine *self = zd_alloc(1, sizeof *self);
    *self = (zd_machine){{&ops, zd_engine_ingest_state(engine, standalone->input_log), NULL, engine,
                          zd_uptime(), zd_engine_rebuilder(engine)},
                         .standalone = standalone};
    zd_service *service = &self->service;
    if (mode.writer &&
        (service->ingest = zd_ingest_open(&service->state, zd_engine_sink(engine), err)) == NULL) {
        close_service(service);
        return NULL;
    }
    return self;
}

void zd_machine_start_engine(zd_machine *machine)
{
    zd_engine_start(machine->service.engine, (zd_flush_hook){machine->service.ingest, review});
}

zd_service *zd_standalone_service_open(const zd_config *config, zd_open_mode mode, zd_error *err)
{
    zd_machine *self = zd_machine_open(config, mode, err);
    if (self != NULL && mode.writer)
        zd_machine_start_engine(self);
    return self ? &self->service : NULL;
}
