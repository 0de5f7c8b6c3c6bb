#include "reshard_source.h"

#include "internal.h"
#include "shuffle_batch.h"

#include "zipperd/base/clock.h"
#include "zipperd/engine/recover.h"

#include <stdlib.h>

/* A node that was killed stays in the node registry for ten more seconds. */
static const int64_t node_stop_timeout = 12 * ZD_SECOND;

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

static bool check_stopped(zd_reshard_source *source, zd_error *err)
{
    /* The topics are found by the internal one's name, when they are deleted. */
    zd_internal_topic_ensure(&source->topic, err);
    ZD_SCOPED(zd_text_free) char *node = NULL;
    return zd_find_running_node(&source->topic, node_stop_timeout, &node, err) &&
           (node == NULL || zd_fail(err, "the node %s is running; stop all nodes first", node));
}

typedef struct {
    uint64_t from, to; /* 0 stands for any in the first, and for none in the second */
} id_change;

static bool change_id(void *context, json_t *next, zd_error *err)
{
    (void)err;
    const id_change *change = context;
    if (change->to != 0)
        json_object_set_new(next, "reshard", zd_document_hex(change->to));
    else if (change->from == 0 || zd_member_hex(next, "reshard") == change->from)
        json_object_del(next, "reshard");
    return true;
}

bool zd_forget_reshard(zd_metadata_log *log, zd_error *err)
{
    return zd_metadata_log_update(log, change_id, &(id_change){0}, err);
}

zd_catalog *zd_reshard_catalog(zd_metadata_log *log, const zd_config *config, zd_error *err)
{
    if (!zd_metadata_log_refresh(log, err))
        return NULL;
    ZD_SCOPED(zd_document_release) json_t *document = zd_metadata_log_read(log);
    return zd_catalog_open(config, document, (zd_catalog_options){.may_add_masks = true}, err);
}

static bool lock_out_nodes(zd_reshard_source *source, const zd_config *config, zd_error *err)
{
    if (config->backup.dir == NULL)
        return zd_fail_usage(
            err, "%s has no backup.dir, where the cluster's shards are; put it back", config->path);
    if (!zd_internal_topic_open(&source->topic, config, &source->metadata, err) ||
        !check_stopped(source, err))
        return false;
    source->id = zd_random();
    if (!zd_metadata_log_update(&source->log, change_id, &(id_change){0, source->id}, err))
        return false;
    zd_source_numbers_read(&source->log, &source->sources);
    ZD_SCOPED(zd_text_free) char *name = zd_node_name();
    source->claims = zd_shard_claims_new(config, &source->metadata);
    ZD_EACH (claim, source->claims)
        if (!zd_shard_claim_acquire(claim, name, err))
            return false;
    return true;
}

/* A config that the catalog refuses is told before anything is done. */
static bool open_cluster(zd_reshard_source *source, const zd_config *config, zd_error *err)
{
    zd_catalog *trial = zd_reshard_catalog(&source->log, config, err);
    bool follows = trial != NULL;
    zd_catalog_free(trial);
    return follows && lock_out_nodes(source, config, err) &&
           (source->catalog = zd_reshard_catalog(&source->log, config, err)) != NULL;
}

static bool open_files(zd_reshard_source *source, const zd_config *config, zd_error *err)
{
    bool force = source->origin == ZD_FROM_FILES_BY_FORCE;
    ZD_SCOPED(zd_manifest_free) zd_manifest published = {0};
    return lock_out_nodes(source, config, err) && zd_read_published(config, &published, err) &&
           (source->catalog = zd_recover_catalog(config, &published, force, err)) != NULL;
}

bool zd_reshard_source_open(zd_reshard_source *out, zd_storage *output, const zd_config *config,
                            const zd_manifest *root, zd_reshard_origin origin, zd_error *err)
{
    *out = (zd_reshard_source){origin,
                               .metadata = zd_cluster_metadata_of(output, config->output_dir, root),
                               .log = zd_metadata_log_new(&out->metadata)};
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
    zd_error err;
    if (source->id != 0 && zd_cluster_metadata_check_current(&source->metadata, &err) &&
        !zd_metadata_log_update(&source->log, change_id, &(id_change){source->id, 0}, &err))
        zd_log(ZD_WARNING, "%s; no node can start until `zipperd reshard` has been run again",
               err.text);
    zd_metadata_log_free(&source->log);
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
                : zd_shard_claim_fetch_state(claim, earliest, end, NULL, err)))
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
           zd_reshard_copy_unapplied(transfer, source->topic.kafka, from, end, force, err);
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
    ZD_EACH (claim, source->claims)
        if (!zd_commit_log_check_current(claim->log, err))
            return zd_fail_within(
                err,
                "stop all nodes and run this again, since shard %d is no longer this reshard's",
                claim->shard.index);
    if (source->machine != NULL)
        return true;
    if (!zd_metadata_log_check_reshard(&source->log, source->id, err))
        return false;
    if (source->origin >= ZD_FROM_FILES || source->topic.gone)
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
