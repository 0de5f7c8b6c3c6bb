/* Replaces the service of a standalone engine with one that has another config. Ingestion pauses
 * only while the state is closed and opened again, so all else that takes time comes before or
 * after that:
 *
 *   before   connecting to Kafka, a backup under way, a flush, and the catalog's last delivery
 *   after    closing the old Kafka clients, and checking the views
 *
 * The flush also gets the other tables' changes into the files before the first flush of the new
 * service, which may fold the whole history of an edited table. */
#include "internal.h"

#include "zipperd/base/clock.h"
#include "zipperd/base/log.h"

#include <stdlib.h>

static const int64_t connect_timeout = 5 * ZD_SECOND;

typedef struct {
    zd_kafka *kafka;
    zd_committer *committer;
} clients;

struct zd_handover {
    zd_machine *old;
    const zd_config *old_config, *config;
    clients old_clients, new_clients; /* NULL for a config with no topics */
    bool is_connected;                /* the broker has answered the new client */

    /* These are as of the moment when the old service stopped reading. */
    zd_report counts;
    zd_engine_progress progress;
    int64_t started;
};

static bool open_clients(const zd_config *config, clients *out, zd_error *err)
{
    return !zd_config_has_topics(config) ||
           ((out->kafka = zd_kafka_open_live(config, err)) != NULL &&
            (out->committer = zd_committer_open(config, err)) != NULL);
}

static void close_clients(clients *open)
{
    zd_committer_close(open->committer);
    zd_kafka_close(open->kafka);
    *open = (clients){0};
}

static void handover_free(zd_handover *handover)
{
    close_clients(&handover->old_clients);
    close_clients(&handover->new_clients);
    zd_report_free(&handover->counts);
    free(handover);
}

static zd_report report_of(zd_machine *machine)
{
    zd_report report;
    machine->service.ops->report(&machine->service, ZD_REPORT_ALL, &report);
    zd_report_detach(&report);
    return report;
}

/* A config that can't reach Kafka is refused, unless the old one can't either. */
static bool connect_to_kafka(zd_handover *handover, zd_error *err)
{
    if (!open_clients(handover->config, &handover->new_clients, err))
        return false;
    if (handover->new_clients.kafka == NULL)
        return true;
    ZD_SCOPED(zd_partition_offsets_free) zd_partition_offsets partitions = {0};
    handover->is_connected =
        zd_kafka_partitions(handover->new_clients.kafka, zd_config_reads_topic, handover->config,
                            connect_timeout, &partitions, err);
    if (handover->is_connected)
        return true;
    ZD_SCOPED(zd_report_free) zd_report old = report_of(handover->old);
    return !old.kafka.up;
}

zd_handover *zd_handover_prepare(zd_service *old, const zd_config *config, zd_error *err)
{
    zd_handover *handover = zd_alloc(1, sizeof *handover);
    *handover =
        (zd_handover){(zd_machine *)old, old->state.config, config, .started = old->started};
    if (!connect_to_kafka(handover, err)) {
        handover_free(handover);
        return NULL;
    }
    zd_engine_await_backup(old->engine);
    zd_engine_stop(old->engine);
    /* A failure is on the list of problems, and may be what the new config fixes. */
    (void)zd_engine_flush(old->engine, NULL, &(zd_error){0});
    return handover;
}

void zd_handover_cancel(zd_handover *handover)
{
    zd_machine_start_engine(handover->old);
    handover_free(handover);
}

void zd_current_service_set(zd_current_service *current, zd_service *service,
                            zd_report *last_report)
{
    pthread_rwlock_wrlock(&current->lock);
    current->service = service;
    current->last_report = last_report;
    pthread_rwlock_unlock(&current->lock);
}

static clients take_clients(zd_machine *machine)
{
    clients taken = {machine->kafka, machine->committer};
    machine->kafka = NULL;
    machine->committer = NULL;
    return taken;
}

static bool stop_reading(zd_machine *machine, zd_error *err)
{
    machine->is_handed_over = true;
    bool ok = zd_ingest_stop_live(machine->service.ingest, &(bool){false}, err);
    zd_watermarks_stop_live(zd_engine_watermarks(machine->service.engine), false);
    return ok;
}

static bool close_old(zd_handover *handover, const zd_report *last_report, zd_error *err)
{
    zd_machine *old = handover->old;
    bool ok = stop_reading(old, err) && zd_ingest_review(old->service.ingest, NULL, err);
    handover->counts = report_of(old);
    handover->counts.kafka.missed_messages = last_report->kafka.missed_messages;
    handover->progress = zd_engine_read_progress(old->service.engine);
    handover->old_clients = take_clients(old);
    zd_service_close(&old->service);
    return ok;
}

static void inherit_counts(zd_machine *machine, const zd_handover *handover)
{
    zd_service *service = &machine->service;
    service->started = handover->started;
    zd_engine_set_progress(service->engine, &handover->progress);
    machine->earlier_tally = handover->counts.tally;
    machine->earlier_missed_messages = handover->counts.kafka.missed_messages;
    ZD_EACH (each, handover->counts.tables) {
        const zd_table *table =
            zd_catalog_table(service->state.catalog, each->table->name, &(zd_error){0});
        if (table != NULL)
            *zd_tally_at(&machine->earlier_tables, table->index) = each->counted;
    }
}

/* With no broker to answer, there is nothing to wait for. */
static bool start_reading(zd_machine *machine, bool is_connected, zd_error *err)
{
    zd_ingest *ingest = machine->service.ingest;
    zd_watermarks_start_live(zd_engine_watermarks(machine->service.engine),
                             zd_committer_client(machine->committer));
    if (is_connected)
        return zd_ingest_resume_live(ingest, machine->kafka, zd_machine_group(machine), err);
    zd_ingest_start_live(ingest, machine->kafka, zd_machine_group(machine));
    return true;
}

/* It takes the new clients. Returns NULL on failure. */
static zd_machine *start_new(zd_handover *handover, const zd_config *config, bool resumes,
                             zd_error *err)
{
    zd_machine *machine = zd_machine_open(
        config, (zd_open_mode){.writer = true, .serving = true, .resumes = resumes}, err);
    if (machine == NULL) {
        close_clients(&handover->new_clients);
        return NULL;
    }
    inherit_counts(machine, handover);
    machine->kafka = handover->new_clients.kafka;
    machine->committer = handover->new_clients.committer;
    handover->new_clients = (clients){0};
    if (machine->kafka != NULL && !start_reading(machine, handover->is_connected, err)) {
        stop_reading(machine, err);
        zd_service_close(&machine->service);
        return NULL;
    }
    zd_machine_start_engine(machine);
    zd_engine_flush_soon(machine->service.engine);
    return machine;
}

/* Opening the state with the new config may have changed it in a way that the old one can't
 * follow. */
static zd_machine *fall_back(zd_handover *handover)
{
    zd_error err;
    zd_machine *machine = open_clients(handover->old_config, &handover->new_clients, &err)
                              ? start_new(handover, handover->old_config, false, &err)
                              : NULL;
    if (machine == NULL)
        zd_log(ZD_ERROR, "cannot go back to the config that the service had: %s", err.text);
    return machine;
}

bool zd_handover_complete(zd_handover *handover, zd_current_service *current, zd_error *err)
{
    zd_catalog_follower *catalog = handover->old->standalone->tables.catalog;
    if (catalog != NULL)
        zd_catalog_follower_drain(catalog);
    ZD_SCOPED(zd_report_free) zd_report last_report = report_of(handover->old);
    zd_current_service_set(current, NULL, &last_report);

    int64_t paused_at = zd_uptime();
    bool has_flushed = *last_report.engines.flush_failure.text == '\0';
    bool is_closed = close_old(handover, &last_report, err);
    zd_machine *machine =
        is_closed ? start_new(handover, handover->config, has_flushed, err) : NULL;
    if (machine != NULL)
        zd_log(ZD_INFO, "reloaded %s; the switch took %.2f s", handover->config->path,
               (double)(zd_uptime() - paused_at) / ZD_SECOND);
    zd_machine *running = machine == NULL && is_closed ? fall_back(handover) : machine;
    zd_current_service_set(current, running ? &running->service : NULL, NULL);
    handover_free(handover);
    return machine != NULL;
}
