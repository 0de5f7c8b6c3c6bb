/* A reshard, top to bottom:
 *
 *   1. Lock out the old writers.
 *   2. Copy their states into new ones.
 *   3. For a cluster, have each new shard write its files and a backup, unseen by readers.
 *   4. Link the next manifest: new cluster metadata or, for one machine, a list of the old files.
 *   5. Show the new files.
 *   6. Delete what the old writers kept.
 *
 * Until step 4 the old layout stays complete. After step 4, a second run does steps 5 and 6. */
#include "parts.h"
#include "reshard_source.h"

#include "zipperd/clock.h"

#include <stdlib.h>

typedef struct {
    const zd_config *config;
    zd_console *console;
    int output_lock, state_lock;
    zd_reshard_source reshard_source;
    zd_transfer transfer;

    /* If the target is a single machine, these only provide a folder in which to build its
     * state. */
    zd_manifest draft;
    zd_cluster_metadata metadata;
    ZD_LIST(zd_shard_claim) shard_claims;
    zd_iceberg_committer *iceberg_committer;
} reshard;

static void reshard_free(reshard *work)
{
    zd_transfer_free(&work->transfer);
    zd_iceberg_committer_free(work->iceberg_committer);
    ZD_EACH (shard_claim, work->shard_claims)
        zd_shard_claim_free(shard_claim);
    free(work->shard_claims.items);
    zd_cluster_metadata_free(&work->metadata);
    zd_manifest_free(&work->draft);
    zd_reshard_source_close(&work->reshard_source);
    zd_fd_close(&work->state_lock);
    zd_fd_close(&work->output_lock);
}

static bool take_locks(reshard *work, zd_error *err)
{
    return zd_lock_output(work->config->output_dir, &work->output_lock, err) &&
           zd_lock_state(work->config, &work->state_lock, err);
}

static bool make_shard_claims(reshard *work, zd_error *err)
{
    const zd_config *config = work->config;
    const zd_reshard_source *reshard_source = &work->reshard_source;
    work->draft = zd_cluster_metadata_draft(config, &reshard_source->published,
                                            reshard_source->catalog, reshard_source->sources);
    work->metadata = zd_cluster_metadata_of(config->output_dir, &work->draft);
    work->metadata.shards = ZD_MAX(config->cluster.shards, 1);
    work->shard_claims.items = zd_alloc((size_t)work->metadata.shards, sizeof(zd_shard_claim));
    for (int shard = 0; shard < work->metadata.shards; shard++) {
        zd_shard_claim *shard_claim = &work->shard_claims.items[work->shard_claims.count++];
        zd_shard_claim_init(shard_claim, config, &work->metadata, shard);
        shard_claim->shard_context.hidden_from_readers = true;
        if (!zd_shard_claim_acquire(shard_claim, err))
            return false;
    }
    return true;
}

/* Returns the manifest that a new writer starts from. Its tables get an id that no schema has, so
 * the first flush replaces all files, except snapshots and those of tables that left the config. */
static zd_manifest seed_manifest(const reshard *work, bool with_files)
{
    zd_manifest manifest = zd_manifest_copy(&work->reshard_source.published);
    manifest.number = work->draft.number;
    manifest.pair = work->draft.pair;
    manifest.token = zd_random();
    manifest.time = zd_now();
    ZD_EACH (table, manifest.tables) {
        table->id = UINT32_MAX;
        if (work->reshard_source.incomplete)
            table->watermark = ZD_NO_WATERMARK;
        for (int output = 0; !with_files && output < ZD_OUTPUTS; output++)
            table->outputs[output].files.count = 0;
        if (!with_files)
            zd_listing_reset_counts(table);
    }
    return manifest;
}

static bool commit_root(reshard *work, zd_manifest *manifest, zd_error *err)
{
    ZD_SCOPED(zd_text_free) char *folder = zd_manifest_folder(work->config->output_dir);
    if (work->console->interrupted(work->console))
        return zd_fail(err, "interrupted");
    return zd_reshard_source_check_unchanged(&work->reshard_source, err) &&
           zd_manifest_link(folder, folder, manifest, err) && zd_folder_sync(folder, err);
}

static bool flush_with(const zd_config *config, bool takes_over_output, zd_console *console,
                       zd_error *err)
{
    zd_service *service = zd_service_open(
        config, (zd_shard_mode){.writer = true, .takes_over_output = takes_over_output}, err);
    bool ok = service != NULL && zd_service_finalize(service, console, err);
    zd_service_close(service);
    return ok;
}

static bool update_iceberg(void *context, zd_error *err)
{
    return zd_iceberg_committer_update(((reshard *)context)->iceberg_committer, err);
}

static bool show_cluster(reshard *work, zd_error *err)
{
    ZD_SCOPED(zd_manifest_free) zd_manifest whole = {0};
    work->iceberg_committer = zd_iceberg_committer_new(work->config, &work->metadata);
    if (!zd_cluster_metadata_back_up(&work->metadata, work->config, err) ||
        !zd_iceberg_committer_update(work->iceberg_committer, err) ||
        !zd_read_published(work->config->output_dir, &whole, err) ||
        !zd_show_files(work->config, &whole, err))
        return false;
    ZD_EACH (shard_claim, work->shard_claims) {
        shard_claim->shard_context.hidden_from_readers = false;
        shard_claim->shard_context.context = work;
        shard_claim->shard_context.update_iceberg = update_iceberg;
        if (!flush_with(&shard_claim->config, true, work->console, err))
            return false;
    }
    return true;
}

static bool fail_unfinished(zd_error *err)
{
    return zd_fail_within(err, "the reshard is in force, but not finished, so run this again");
}

static bool become_cluster(reshard *work, zd_error *err)
{
    zd_transfer_free(&work->transfer);
    ZD_EACH (shard_claim, work->shard_claims) {
        ZD_SCOPED(zd_manifest_free)
        zd_manifest seed = seed_manifest(work, shard_claim->shard_context.shard == 0);
        if (!zd_manifest_link(shard_claim->shard_context.folder,
                              shard_claim->shard_context.fencing_dir, &seed, err) ||
            !flush_with(&shard_claim->config, false, work->console, err))
            return false;
    }
    return commit_root(work, &work->draft, err) &&
           (show_cluster(work, err) || fail_unfinished(err));
}

static bool become_machine(reshard *work, zd_error *err)
{
    const zd_config *config = work->config;
    ZD_SCOPED(zd_manifest_free) zd_manifest manifest = seed_manifest(work, true);
    zd_store *store = work->transfer.destinations.items[0].store;
    if (!zd_store_import_sources(store, work->reshard_source.sources, err) ||
        !zd_store_pair_with(store, &manifest, work->reshard_source.catalog, err))
        return false;
    zd_transfer_free(&work->transfer);
    ZD_SCOPED(zd_text_free) char *folder = zd_manifest_folder(config->output_dir);
    return zd_drop_state(config, manifest.pair, err) &&
           zd_store_move(work->shard_claims.items[0].config.state_dir, config->state_dir, err) &&
           commit_root(work, &manifest, err) &&
           (zd_manifest_prune(folder, manifest.number, err) || fail_unfinished(err));
}

static bool copy_problems(const reshard *work, zd_error *err)
{
    const zd_reshard_source *old = &work->reshard_source;
    ZD_SCOPED(zd_text_free)
    char *from = old->shard ? NULL : zd_cluster_metadata_path(&old->metadata, "problems"),
         *to = work->config->cluster.shards > 0
                   ? zd_cluster_metadata_path(&work->metadata, "problems")
                   : NULL;
    return zd_copy_saved_problems(
        work->config, (zd_problems_location){from ? NULL : zd_shard_store(old->shard), from},
        (zd_problems_location){to ? NULL : work->transfer.destinations.items[0].store, to}, err);
}

static bool move_states(reshard *work, const zd_manifest *root, bool force, zd_error *err)
{
    zd_reshard_source *reshard_source = &work->reshard_source;
    if ((root->metadata != NULL && !take_locks(work, err)) ||
        !zd_reshard_source_open(reshard_source, work->config, root, err) ||
        /* An earlier try may have left a whole copy. */
        !zd_drop_other_clusters(work->config, &reshard_source->metadata, err) ||
        !zd_sweep_data_files(work->config, reshard_source->published.number, err) ||
        !make_shard_claims(work, err) ||
        !zd_transfer_start(&work->transfer, work->shard_claims.items, work->shard_claims.count,
                           reshard_source->catalog, work->console, err) ||
        !zd_reshard_source_transfer(reshard_source, &work->transfer, force, err) ||
        !zd_transfer_finish(&work->transfer, err) || !copy_problems(work, err))
        return false;
    zd_count_text changes = zd_count_of(work->transfer.changes, "change");
    int shards = work->config->cluster.shards;
    if (!(shards > 0 ? become_cluster : become_machine)(work, err))
        return false;
    zd_console_log(work->console, ZD_INFO, "moved %s to %s", changes.text,
                   shards > 0 ? zd_count_of((uint64_t)shards, "shard").text : "one machine");
    if (reshard_source->incomplete)
        zd_console_log(
            work->console, ZD_WARNING,
            "whatever the internal topic had lost is read again from the tables' topics by `zipperd "
            "run`; repeat any load or backfill since the last backup");
    return true;
}

/* Does step 5 for a single machine, and step 6. It also repeats step 5 for a cluster, in case that
 * step was interrupted. */
static bool finish(const zd_config *config, zd_console *console, zd_error *err)
{
    ZD_SCOPED(reshard_free) reshard work = {config, console, .output_lock = -1, .state_lock = -1};
    ZD_SCOPED(zd_text_free)
    char *manifests = zd_manifest_folder(config->output_dir),
         *clusters = zd_format("%s/_cluster", config->output_dir);
    if ((config->cluster.shards == 0 && zd_file_exists(clusters) &&
         !flush_with(config, true, console, err)) ||
        !take_locks(&work, err) || !zd_manifest_read_newest(manifests, &work.draft, err))
        return false;
    const zd_cluster_metadata *metadata = &work.metadata;
    work.metadata = zd_cluster_metadata_of(config->output_dir, &work.draft);
    if (metadata->token == 0)
        return zd_drop_other_clusters(config, metadata, err);
    ZD_SCOPED(zd_document_free) json_t *registry = zd_node_registry_read(metadata);
    return (json_array_size(registry) > 0 || show_cluster(&work, err)) &&
           zd_manifest_prune(manifests, metadata->base, err) &&
           zd_drop_state(config, metadata->pair, err) &&
           zd_drop_backups(config, metadata->pair, err) &&
           zd_drop_other_clusters(config, metadata, err);
}

static bool is_as_configured(const zd_config *config, const zd_manifest *root)
{
    ZD_SCOPED(zd_cluster_metadata_free)
    zd_cluster_metadata metadata = zd_cluster_metadata_of(config->output_dir, root);
    if (metadata.token == 0 || config->cluster.shards == 0)
        return metadata.shards == config->cluster.shards;
    return zd_cluster_metadata_check_config(&metadata, config, &(zd_error){0});
}

static bool check_no_other_reshard(const zd_config *config, const zd_manifest *root, zd_error *err)
{
    ZD_SCOPED(zd_cluster_metadata_free)
    zd_cluster_metadata metadata = zd_cluster_metadata_of(config->output_dir, root);
    ZD_SCOPED(zd_fd_close) int metadata_lock = -1;
    return metadata.token == 0 || zd_cluster_metadata_lock(&metadata, &metadata_lock, err);
}

bool zd_reshard(const zd_config *config, bool force, zd_console *console, zd_error *err)
{
    ZD_SCOPED(zd_text_free) char *folder = zd_manifest_folder(config->output_dir);
    ZD_SCOPED(zd_manifest_free) zd_manifest root;
    if (!zd_manifest_read_newest(folder, &root, err))
        return false;
    bool has_state = zd_store_exists(config->state_dir);
    if (root.number == 0 && !has_state && force &&
        !(zd_cluster_metadata_restore(config, err) && zd_manifest_read_newest(folder, &root, err)))
        return false;
    if (root.number == 0 && !has_state)
        return zd_fail(
            err,
            "%s holds no tables to reshard; a new cluster needs only `zipperd run`, and one whose output is lost `zipperd reshard --force`",
            config->output_dir);
    if (!check_no_other_reshard(config, &root, err))
        return false;
    zd_raise_file_limit(); /* all the new stores are open at once */
    if (is_as_configured(config, &root) && !(force && root.metadata != NULL)) {
        zd_console_log(console, ZD_INFO, "%s is already as %s has it", config->output_dir,
                       config->path);
        /* A process that holds a lock is a writer, and fixes the folders itself. */
        return finish(config, console, err) || err->busy;
    }
    reshard work = {config, console, .output_lock = -1, .state_lock = -1};
    bool moved = move_states(&work, &root, force, err);
    reshard_free(&work);
    return moved && (finish(config, console, err) || fail_unfinished(err));
}
