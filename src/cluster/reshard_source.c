#include "reshard_source.h"

#include "internal.h"
#include "shuffle_batch.h"

#include "zipperd/base/clock.h"
#include "zipperd/engine/recover.h"

#include <poll.h>
#include <stdlib.h>

/* A node that was killed stays in the node registry for ten more seconds. */
static const int64_t node_stop_timeout = 12 * ZD_SECOND;
static const int node_registry_check_ms = 200;

static bool open_machine(zd_reshard_source *source, const zd_config *config, zd_error *err)
{
    source->machine =
        zd_standalone_open(config, source->metadata.storage, (zd_open_mode){.writer = true}, err);
    if (source->machine == NULL || !zd_engine_check_caught_up(source->machine->engine, err))
        return false;
    const zd_engine_setup *setup = &source->machine->setup;
    source->catalog = zd_engine_catalog(source->machine->engine);
    /* Commit at least once, so that the output records the state's pair whatever happens next. */
    return zd_store_export_sources(setup->store, &source->sources, err) &&
           (zd_commit_log_newest(setup->publisher.log)->number > 0 ||
            zd_engine_flush(source->machine->engine, NULL, err));
}

static bool check_stopped(const zd_config *config, const zd_cluster_metadata *metadata,
                          zd_error *err)
{
    for (int64_t since = zd_uptime();; poll(NULL, 0, node_registry_check_ms)) {
        ZD_SCOPED(zd_node_registry_free)
        zd_node_registry registry = zd_node_registry_read(config, metadata);
        if (registry.count == 0)
            return true;
        if (zd_uptime() - since > node_stop_timeout)
            return zd_fail(err, "the node %s is running; stop all nodes first",
                           registry.items[0].placement.node);
    }
}

static bool open_cluster(zd_reshard_source *source, const zd_config *config, zd_error *err)
{
    const zd_cluster_metadata *metadata = &source->metadata;
    if (config->backup.dir == NULL)
        return zd_fail_usage(
            err, "%s has no backup.dir, where the cluster's shards are; put it back", config->path);
    return (source->catalog = zd_cluster_metadata_catalog(metadata, config, err)) != NULL &&
           check_stopped(config, metadata, err) &&
           zd_internal_topic_open(&source->topic, config, metadata, err) &&
           zd_shard_claims_acquire(config, metadata, &source->claims, err) &&
           zd_source_numbers_refresh(metadata, &source->sources, err);
}

static bool open_files(zd_reshard_source *source, const zd_config *config, zd_error *err)
{
    const zd_cluster_metadata *metadata = &source->metadata;
    bool force = source->origin == ZD_FROM_FILES_BY_FORCE;
    ZD_SCOPED(zd_manifest_free) zd_manifest published = {0};
    return check_stopped(config, metadata, err) &&
           zd_shard_claims_acquire(config, metadata, &source->claims, err) &&
           zd_source_numbers_refresh(metadata, &source->sources, err) &&
           zd_read_published(config, &published, err) &&
           (source->catalog = zd_recover_catalog(config, &published, force, err)) != NULL;
}

bool zd_reshard_source_open(zd_reshard_source *out, const zd_config *config,
                            const zd_manifest *root, zd_reshard_origin origin, zd_error *err)
{
    *out =
        (zd_reshard_source){origin, .metadata = zd_cluster_metadata_of(config->output_dir, root)};
    if (!(origin >= ZD_FROM_FILES ? open_files
          : root->metadata        ? open_cluster
                                  : open_machine)(out, config, err) ||
        !zd_read_published(config, &out->published, err))
        return false;
    out->published.number = ZD_MAX(out->published.number, root->number);
    return true;
}

void zd_reshard_source_close(zd_reshard_source *source)
{
    zd_manifest_free(&source->published);
    if (source->machine == NULL)
        zd_catalog_free(source->catalog);
    zd_source_numbers_free(&source->sources);
    zd_standalone_close(source->machine);
    zd_partition_offsets_free(&source->ends);
    zd_internal_topic_close(&source->topic);
    zd_shard_claims_free(&source->claims);
    zd_cluster_metadata_free(&source->metadata);
    *source = (zd_reshard_source){0};
}

/* If the topic is gone, `end` is -1. */
static bool transfer_shard(zd_reshard_source *source, zd_shard_claim *claim, int64_t earliest,
                           int64_t end, zd_reshard_copy *transfer, bool force, zd_error *err)
{
    if (!(force ? zd_shard_claim_salvage_state(claim, err)
                : zd_shard_claim_fetch_state(claim, earliest, end, err)))
        return false;
    zd_cursor applied = {0};
    if (zd_store_exists(claim->config.state_dir)) {
        zd_store *store = zd_store_open(&claim->config, ZD_TO_READ, err);
        bool ok = store != NULL && zd_read_applied_offset(store, &applied, err) &&
                  zd_reshard_copy_store(transfer, store, err);
        zd_store_close(store);
        if (!ok)
            return false;
    }
    zd_partition_offset from = {(char *)source->metadata.topic, claim->shard.index, applied.next};
    return from.offset < earliest ||
           zd_reshard_copy_unapplied(transfer, source->topic.kafka, from, end, err);
}

static bool check_whole(const zd_reshard_source *source, const zd_reshard_copy *transfer,
                        zd_error *err)
{
    ZD_SCOPED(zd_merged_manifest_free)
    zd_merged_manifest merged_manifest = {.metadata = &source->metadata};
    if (!zd_merged_manifest_refresh(&merged_manifest, err))
        return false;
    ZD_EACH (end, source->ends)
        if (merged_manifest.parts[end->partition].ingested.log_offset > end->offset)
            return zd_fail_topic_lost(err);
    return !transfer->has_gap || zd_fail_topic_lost(err);
}

/* Each shard has published up to offsets of its own, so reading goes on from the lowest. */
static bool transfer_files(const zd_reshard_source *source, zd_reshard_copy *transfer,
                           const zd_config *config, zd_error *err)
{
    ZD_SCOPED(zd_merged_manifest_free) zd_merged_manifest merged = {.metadata = &source->metadata};
    zd_recovery_source files = {config, source->metadata.storage, &source->published,
                                source->catalog, transfer->console};
    if (!zd_merged_manifest_refresh(&merged, err) ||
        !zd_recover_history(&files, zd_reshard_copy_writes, transfer, err))
        return false;
    for (int shard = 0; shard < source->metadata.shards; shard++) {
        zd_recover_offsets(&files, &merged.parts[shard], &transfer->current);
        zd_reshard_copy_end_state(transfer);
    }
    return true;
}

bool zd_reshard_source_copy(zd_reshard_source *source, zd_reshard_copy *transfer,
                            const zd_config *config, zd_error *err)
{
    if (source->origin >= ZD_FROM_FILES)
        return transfer_files(source, transfer, config, err);
    bool force = source->origin == ZD_FROM_DAMAGED_STATES;
    if (source->machine != NULL) {
        bool ok = zd_reshard_copy_store(transfer, source->machine->setup.store, err);
        zd_reshard_copy_end_state(transfer);
        return ok;
    }
    ZD_SCOPED(zd_partition_offsets_free) zd_partition_offsets starts = {0};
    bool is_there = zd_internal_topic_offsets(&source->topic, ZD_EARLIEST, &starts, err) &&
                    zd_internal_topic_offsets(&source->topic, ZD_LATEST, &source->ends, err);
    if (!is_there && !(force && source->topic.gone))
        return false;
    ZD_EACH (claim, source->claims) {
        int shard = claim->shard.index;
        if (!transfer_shard(source, claim, is_there ? starts.items[shard].offset : 0,
                            is_there ? source->ends.items[shard].offset : -1, transfer, force, err))
            return zd_fail_within(err, "shard %d", shard);
        zd_reshard_copy_end_state(transfer);
    }
    source->incomplete = force;
    return force || check_whole(source, transfer, err);
}

bool zd_reshard_source_check_unchanged(zd_reshard_source *source, zd_error *err)
{
    ZD_SCOPED(zd_partition_offsets_free) zd_partition_offsets ends = {0};
    if (source->machine != NULL || source->origin >= ZD_FROM_FILES || source->topic.gone)
        return true;
    if (!zd_internal_topic_offsets(&source->topic, ZD_LATEST, &ends, err))
        return false;
    ZD_EACH (end, source->ends)
        if (ends.items[end->partition].offset != end->offset)
            return zd_fail(
                err, "a load, a backfill or a node is still sending to the cluster; let it end, "
                     "and run this again");
    return true;
}
