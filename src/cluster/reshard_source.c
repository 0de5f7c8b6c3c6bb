#include "reshard_source.h"

#include "parts.h"
#include "shuffle_batch.h"

#include "zipperd/clock.h"

#include <poll.h>
#include <stdlib.h>

/* A node that was killed stays in the node registry for ten more seconds. */
static const int64_t node_stop_timeout = 12 * ZD_SECOND;
static const int node_registry_check_ms = 200;

static bool open_machine(zd_reshard_source *reshard_source, const zd_config *config, zd_error *err)
{
    reshard_source->own_config = *config;
    reshard_source->own_config.cluster.shards = 0;
    reshard_source->shard =
        zd_shard_open(&reshard_source->own_config, (zd_shard_mode){.writer = true}, err);
    if (reshard_source->shard == NULL || zd_shard_is_catching_up(reshard_source->shard, err))
        return false;
    reshard_source->catalog = zd_shard_catalog(reshard_source->shard);
    reshard_source->sources = zd_store_export_sources(zd_shard_store(reshard_source->shard), err);
    /* Commit at least once, so that the output records the state's pair whatever happens next. */
    return reshard_source->sources != NULL &&
           (zd_publisher_manifest(zd_shard_publisher(reshard_source->shard))->number > 0 ||
            zd_shard_flush(reshard_source->shard, NULL, &(bool){false}, err));
}

static bool check_stopped(const zd_cluster_metadata *metadata, zd_error *err)
{
    for (int64_t since = zd_uptime();; poll(NULL, 0, node_registry_check_ms)) {
        ZD_SCOPED(zd_document_free) json_t *registry = zd_node_registry_read(metadata);
        if (json_array_size(registry) == 0)
            return true;
        if (zd_uptime() - since > node_stop_timeout)
            return zd_fail(
                err, "the node %s is running; stop all nodes first",
                zd_member_text(json_object_get(json_array_get(registry, 0), "cluster"), "node"));
    }
}

static bool follow_catalog(zd_reshard_source *reshard_source, const zd_config *config,
                           zd_error *err)
{
    zd_shard *schemas = zd_shard_open_catalog(
        config, json_object_get(reshard_source->metadata.shared_config, "catalog"), err);
    reshard_source->catalog = schemas ? zd_shard_catalog(schemas) : NULL;
    zd_shard_close(schemas);
    return reshard_source->catalog != NULL;
}

static bool open_cluster(zd_reshard_source *reshard_source, const zd_config *config, zd_error *err)
{
    const zd_cluster_metadata *metadata = &reshard_source->metadata;
    if (config->backup.dir == NULL)
        return zd_fail_usage(
            err, "%s has no backup.dir, where the cluster's shards are; put it back", config->path);
    if (!follow_catalog(reshard_source, config, err) || !check_stopped(metadata, err) ||
        !zd_topic_open(&reshard_source->topic, config, metadata, err))
        return false;
    reshard_source->shard_claims.items = zd_alloc((size_t)metadata->shards, sizeof(zd_shard_claim));
    for (int shard = 0; shard < metadata->shards; shard++) {
        zd_shard_claim *shard_claim =
            &reshard_source->shard_claims.items[reshard_source->shard_claims.count++];
        zd_shard_claim_init(shard_claim, config, metadata, shard);
        if (!zd_shard_claim_acquire(shard_claim, err))
            return false;
    }
    zd_sources sources = {.metadata = metadata};
    bool ok = zd_sources_refresh(&sources, err);
    reshard_source->sources = sources.known;
    return ok;
}

bool zd_reshard_source_open(zd_reshard_source *out, const zd_config *config,
                            const zd_manifest *root, zd_error *err)
{
    *out = (zd_reshard_source){.metadata = zd_cluster_metadata_of(config->output_dir, root)};
    if (!(root->metadata ? open_cluster : open_machine)(out, config, err) ||
        !zd_read_published(config->output_dir, &out->published, err))
        return false;
    out->published.number = ZD_MAX(out->published.number, root->number);
    return true;
}

void zd_reshard_source_close(zd_reshard_source *reshard_source)
{
    zd_manifest_free(&reshard_source->published);
    json_decref(reshard_source->catalog);
    json_decref(reshard_source->sources);
    zd_shard_close(reshard_source->shard);
    zd_partition_offsets_free(&reshard_source->ends);
    zd_topic_close(&reshard_source->topic);
    ZD_EACH (shard_claim, reshard_source->shard_claims)
        zd_shard_claim_free(shard_claim);
    free(reshard_source->shard_claims.items);
    zd_cluster_metadata_free(&reshard_source->metadata);
    *reshard_source = (zd_reshard_source){0};
}

/* `earliest` is greater than `end` if the topic is gone. */
static bool transfer_shard(zd_reshard_source *reshard_source, zd_shard_claim *shard_claim,
                           int64_t earliest, int64_t end, zd_transfer *transfer, bool force,
                           zd_error *err)
{
    if (!(force ? zd_shard_claim_salvage_state(shard_claim, err)
                : zd_shard_claim_fetch_state(shard_claim, earliest, end, err)))
        return false;
    zd_partition_offset applied_offset = {(char *)reshard_source->metadata.topic,
                                          shard_claim->shard_context.shard, 0};
    if (zd_store_exists(shard_claim->config.state_dir)) {
        zd_store *store = zd_store_open(&shard_claim->config, ZD_TO_READ, err);
        bool ok = store != NULL && zd_store_applied_offset(store, &applied_offset.offset, err) &&
                  zd_transfer_store(transfer, store, err);
        zd_store_close(store);
        if (!ok)
            return false;
    }
    return applied_offset.offset < earliest ||
           zd_transfer_unapplied(transfer, reshard_source->topic.kafka, applied_offset, end, err);
}

static bool check_whole(const zd_reshard_source *reshard_source, const zd_transfer *transfer,
                        zd_error *err)
{
    ZD_SCOPED(zd_merged_manifest_free)
    zd_merged_manifest merged_manifest = {.metadata = &reshard_source->metadata};
    if (!zd_merged_manifest_refresh(&merged_manifest, err))
        return false;
    ZD_EACH (end, reshard_source->ends)
        if (zd_member_long(merged_manifest.parts[end->partition].ingestion, "tail") > end->offset)
            return zd_fail_topic_lost(err);
    return !transfer->has_gap || zd_fail_topic_lost(err);
}

bool zd_reshard_source_transfer(zd_reshard_source *reshard_source, zd_transfer *transfer,
                                bool force, zd_error *err)
{
    if (reshard_source->shard != NULL) {
        bool ok = zd_transfer_store(transfer, zd_shard_store(reshard_source->shard), err);
        zd_transfer_end_state(transfer);
        return ok;
    }
    ZD_SCOPED(zd_partition_offsets_free) zd_partition_offsets starts = {0};
    bool is_there = zd_topic_offsets(&reshard_source->topic, ZD_EARLIEST, &starts, err) &&
                    zd_topic_offsets(&reshard_source->topic, ZD_LATEST, &reshard_source->ends, err);
    if (!is_there && !(force && reshard_source->topic.gone))
        return false;
    ZD_EACH (shard_claim, reshard_source->shard_claims) {
        int shard = shard_claim->shard_context.shard;
        if (!transfer_shard(reshard_source, shard_claim, is_there ? starts.items[shard].offset : 0,
                            is_there ? reshard_source->ends.items[shard].offset : -1, transfer,
                            force, err))
            return zd_fail_within(err, "shard %d", shard);
        zd_transfer_end_state(transfer);
    }
    reshard_source->incomplete = force;
    return force || check_whole(reshard_source, transfer, err);
}

bool zd_reshard_source_check_unchanged(zd_reshard_source *reshard_source, zd_error *err)
{
    ZD_SCOPED(zd_partition_offsets_free) zd_partition_offsets ends = {0};
    if (reshard_source->shard != NULL || reshard_source->topic.gone)
        return true;
    if (!zd_topic_offsets(&reshard_source->topic, ZD_LATEST, &ends, err))
        return false;
    ZD_EACH (end, reshard_source->ends)
        if (ends.items[end->partition].offset != end->offset)
            return zd_fail(
                err, "a load, a backfill or a node is still sending to the cluster; let it end, "
                     "and run this again");
    return true;
}
