/* Opens and closes a cluster's service, and makes this process join or leave as a node. */
#include "internal.h"
#include "outline.h"

#include "zipperd/base/clock.h"

#include <stdlib.h>

static bool start(zd_service *service, zd_error *err)
{
    zd_cluster *cluster = zd_cluster_of(service);
    return zd_cluster_start_node(cluster, false, err) &&
           (!zd_config_has_topics(cluster->config) || zd_cluster_start_reading(cluster, err));
}

static bool shut_down(zd_service *service, zd_console *console, zd_error *err)
{
    (void)console;
    return zd_cluster_stop_node(zd_cluster_of(service), err);
}

static bool stand_in(zd_cluster *cluster, zd_error *err)
{
    if (cluster->service.rebuilder.context == NULL)
        return zd_cluster_start_node(cluster, true, err);
    if (cluster->node_service == NULL)
        cluster->node_service = zd_cluster_open(cluster->config, (zd_open_mode){0}, NULL, err);
    if (cluster->node_service == NULL)
        return zd_fail_within(err, "no node is running, and this process can't stand in for one");
    return zd_cluster_start_node(zd_cluster_of(cluster->node_service), true, err);
}

static void close_cluster(zd_service *service)
{
    zd_cluster *cluster = zd_cluster_of(service);
    zd_error err;
    if (!zd_cluster_stop_node(cluster, &err))
        zd_log(ZD_WARNING, "%s", err.text);
    zd_service_close(cluster->node_service);
    zd_ingest_close(service->ingest);
    zd_input_log_close(service->state.input_log);
    zd_documents_free(service->state.problems);
    zd_documents_free(service->state.fingerprints);
    zd_control_topic_free(cluster->requests.topic);
    zd_requests_free(&cluster->requests);
    zd_node_registry_free(&cluster->registry);
    zd_definitions_close(&cluster->definitions);
    zd_shuffle_writer_free(cluster);
    zd_source_offsets_free(&cluster->ingestion);
    zd_merged_manifest_free(&cluster->merged_manifest);
    zd_internal_topic_close(&cluster->topic);
    zd_partition_offsets_free(&cluster->ends.partitions);
    zd_metadata_log_free(&cluster->log);
    zd_cluster_metadata_free(&cluster->metadata);
    zd_storage_free(cluster->output);
    free(cluster);
}

/* A rebuild that has begun meanwhile may have checked for lost changes before these arrived. */
static bool finalize(zd_service *service, zd_console *console, zd_error *err)
{
    if (!zd_cluster_flush(service, console, err))
        return zd_fail_within(err,
                              "the shards have not confirmed what was sent, so run this again");
    return zd_definitions_check_undisturbed(&zd_cluster_of(service)->definitions, err) ||
           zd_fail_within(err, "what was sent may not last");
}

static const zd_service_ops ops = {
    .start = start,
    .stop_reading = zd_cluster_stop_reading,
    .shut_down = shut_down,
    .close = close_cluster,
    .report = zd_cluster_report,
    .flush = zd_cluster_flush,
    .finalize = finalize,
    .history = zd_cluster_history,
    .snapshot = zd_cluster_snapshot,
    .verify = zd_cluster_verify,
    .repair = zd_cluster_repair,
    .list_dead_letters = zd_cluster_list_dead_letters,
    .discard_dead_letters = zd_cluster_discard_dead_letters,
    .retry_dead_letters = zd_cluster_retry_dead_letters,
    .on_shards = zd_cluster_on_shards,
};

/* If a running reshard explains a difference, this reports the reshard instead. */
static bool check_outline(zd_cluster *cluster, bool may_differ, zd_error *err)
{
    ZD_SCOPED(zd_document_release) json_t *document = zd_metadata_log_read(&cluster->log);
    const json_t *outline = json_object_get(document, "outline");
    if (cluster->metadata.token == 0 ||
        (may_differ ? zd_outline_check_fixed : zd_outline_check)(outline, cluster->config, err))
        return !may_differ || zd_check_no_new_masks(document, cluster->config, err);
    if (!may_differ && json_object_get(document, "rebuild") != NULL)
        zd_fail_within(err,
                       "a rebuild is under way, so try again after it, or with the former config");
    zd_error reshard;
    if (!zd_check_no_new_masks(document, cluster->config, &reshard))
        *err = reshard;
    if (!zd_metadata_log_check_reshard(&cluster->log, 0, &reshard) &&
        (reshard.kind == ZD_ERROR_LOCKED || reshard.kind == ZD_ERROR_FENCED))
        *err = reshard;
    return false;
}

static bool open_definitions(zd_cluster *cluster, zd_open_mode mode, zd_error *difference,
                             zd_error *err)
{
    const zd_config *config = cluster->config;
    if (!zd_metadata_log_refresh(&cluster->log, err))
        return false;
    bool is_same = check_outline(cluster, mode.rebuilding != NULL, err);
    if (difference != NULL)
        *difference = is_same ? (zd_error){0} : *err;
    zd_definitions_purpose purpose = difference != NULL || cluster->metadata.token == 0 ? ZD_TO_TRY
                                     : mode.rebuilding != NULL ? ZD_TO_REBUILD
                                                               : ZD_TO_USE;
    return (is_same || difference != NULL) &&
           zd_definitions_open(&cluster->definitions, &cluster->log, config, purpose,
                               mode.rebuilding, err) &&
           (!mode.writer || zd_metadata_log_back_up(&cluster->log, config, err));
}

static void take_control_record(void *context, const zd_control_record *record)
{
    zd_cluster *cluster = context;
    if (record->kind >= ZD_REQUEST) {
        zd_requests_take(&cluster->requests, record);
        return;
    }
    zd_node_registry_note(&cluster->registry, record);
    zd_wakeup_raise(&cluster->has_heartbeat);
    if (record->revision > cluster->announced_revision)
        cluster->announced_revision = record->revision;
    if (record->revision > cluster->log.revision)
        zd_wakeup_raise(&cluster->has_new_revision);
}

/* Every input passes through the internal topic, and the shards' commits have the fingerprints. So
 * a node keeps only the problems, which it shares with the others. */
static bool open_ingestion(zd_cluster *cluster, zd_error *err)
{
    const zd_cluster_metadata *metadata = &cluster->metadata;
    zd_ingest_state *state = &cluster->service.state;
    ZD_SCOPED(zd_text_free) char *folder = zd_cluster_metadata_path(metadata, "");
    *state = (zd_ingest_state){
        .config = cluster->config,
        .catalog = cluster->definitions.catalog,
        .sources = zd_source_offsets_init(cluster),
        .fingerprints = zd_documents_in_memory(),
        .problems = metadata->token ? zd_documents_in_folder(metadata->storage, folder)
                                    : zd_documents_in_memory(),
    };
    zd_shuffle_writer_init(cluster);
    return (state->input_log = zd_input_log_open(state->fingerprints, NULL, false, err)) != NULL &&
           (cluster->service.ingest = zd_ingest_open(state, cluster->sink, err)) != NULL;
}

zd_service *zd_cluster_open(const zd_config *config, zd_open_mode mode, zd_error *difference,
                            zd_error *err)
{
    zd_cluster *cluster = zd_alloc(1, sizeof *cluster);
    *cluster = (zd_cluster){.service = {.ops = &ops, .started = zd_uptime()},
                            .config = config,
                            .stand_in = stand_in,
                            .output = zd_storage_open(config, config->output_dir, err),
                            .log = zd_metadata_log_new(&cluster->metadata),
                            .requests.lock = PTHREAD_MUTEX_INITIALIZER,
                            .registry = zd_node_registry_new(0),
                            .has_new_revision = ZD_WAKEUP_INITIALIZER,
                            .has_heartbeat = ZD_WAKEUP_INITIALIZER,
                            .merged_manifest_lock = PTHREAD_MUTEX_INITIALIZER,
                            .merged_manifest.metadata = &cluster->metadata,
                            .ends.lock = PTHREAD_MUTEX_INITIALIZER,
                            .lock = PTHREAD_MUTEX_INITIALIZER};
    if (cluster->output == NULL ||
        !zd_internal_topic_open(&cluster->topic, config, &cluster->metadata, err) ||
        !zd_cluster_find(cluster->output, config, mode.writer, &cluster->metadata, err) ||
        !open_definitions(cluster, mode, difference, err) || !open_ingestion(cluster, err)) {
        close_cluster(&cluster->service);
        return NULL;
    }
    cluster->registry.shards = cluster->metadata.shards;
    if (cluster->metadata.token != 0)
        cluster->requests.topic =
            zd_control_topic_new(&cluster->topic, take_control_record, cluster);
    if (mode.rebuilding != NULL)
        cluster->service.rebuilder = zd_cluster_rebuilder(cluster);
    return &cluster->service;
}
