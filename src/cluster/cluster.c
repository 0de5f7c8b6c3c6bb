/* Opens and closes a cluster's service, and makes this process join or leave as a node. */
#include "internal.h"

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

static void close_cluster(zd_service *service)
{
    zd_cluster *cluster = zd_cluster_of(service);
    zd_error err;
    if (!zd_cluster_stop_node(cluster, &err))
        zd_log(ZD_WARNING, "%s", err.text);
    zd_iceberg_committer_free(cluster->iceberg_committer);
    zd_ingest_close(service->ingest);
    zd_input_log_close(service->state.input_log);
    zd_documents_free(service->state.problems);
    zd_documents_free(service->state.fingerprints);
    zd_catalog_free(service->state.catalog);
    zd_shuffle_writer_free(cluster);
    zd_source_offsets_free(&cluster->ingestion);
    zd_merged_manifest_free(&cluster->merged_manifest);
    zd_internal_topic_close(&cluster->topic);
    zd_partition_offsets_free(&cluster->ends.partitions);
    zd_cluster_metadata_free(&cluster->metadata);
    free(cluster);
}

static bool finalize(zd_service *service, zd_console *console, zd_error *err)
{
    return zd_cluster_flush(service, console, err) ||
           zd_fail_within(err, "the shards have not confirmed what was sent, so run this again");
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

static bool find(zd_cluster *cluster, bool may_create, zd_error *difference, zd_error *err)
{
    bool found = zd_cluster_find(cluster->config, may_create, &cluster->metadata, err);
    if (difference == NULL)
        return found;
    *difference = found ? (zd_error){0} : *err;
    return found || cluster->metadata.token != 0;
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
        .catalog = zd_cluster_metadata_catalog(metadata, cluster->config, err),
        .sources = zd_source_offsets_init(cluster),
        .fingerprints = zd_documents_in_memory(),
        .problems = metadata->token ? zd_documents_in_folder(metadata->storage, folder)
                                    : zd_documents_in_memory(),
    };
    zd_shuffle_writer_init(cluster);
    return state->catalog != NULL &&
           (state->input_log = zd_input_log_open(state->fingerprints, NULL, false, err)) != NULL &&
           (cluster->service.ingest = zd_ingest_open(state, cluster->sink, err)) != NULL;
}

zd_service *zd_cluster_open(const zd_config *config, bool may_create, zd_error *difference,
                            zd_error *err)
{
    zd_cluster *cluster = zd_alloc(1, sizeof *cluster);
    *cluster = (zd_cluster){.service = {.ops = &ops, .started = zd_uptime()},
                            .config = config,
                            .merged_manifest_lock = PTHREAD_MUTEX_INITIALIZER,
                            .merged_manifest.metadata = &cluster->metadata,
                            .ends.lock = PTHREAD_MUTEX_INITIALIZER,
                            .lock = PTHREAD_MUTEX_INITIALIZER};
    if (zd_internal_topic_open(&cluster->topic, config, &cluster->metadata, err) &&
        find(cluster, may_create, difference, err) && open_ingestion(cluster, err)) {
        cluster->iceberg_committer =
            zd_iceberg_committer_new(config, &cluster->metadata, cluster->service.state.problems);
        return &cluster->service;
    }
    close_cluster(&cluster->service);
    return NULL;
}
