/* A reshard, top to bottom:
 *
 *   1. Lock out the old writers.
 *   2. Copy their states into new ones.
 *   3. For a cluster, have each new shard write its files and a backup, unseen by readers.
 *   4. Commit the next manifest: new cluster metadata or, for one machine, a list of the old files.
 *   5. Show the new files.
 *   6. Delete what the old writers kept.
 *
 * Until step 4 the old layout stays complete. After step 4, a second run does steps 5 and 6. */
#include "internal.h"
#include "reshard_source.h"
#include "shard_engine.h"

#include "zipperd/base/clock.h"
#include "zipperd/engine/recover.h"

typedef struct {
    zd_storage *output;
    const zd_config *config;
    zd_console *console;
    int state_lock;
    zd_lock *output_lock;
    zd_reshard_source source;
    zd_reshard_masks masks;
    zd_reshard_copy transfer;

    /* If the target is a single machine, these only provide a folder in which to build its
     * state. */
    zd_manifest draft;
    zd_cluster_metadata metadata;
    zd_metadata_log log;
    zd_definitions definitions;
    zd_shard_claims claims;
    json_t *catalog;
} reshard;

static void reshard_free(reshard *work)
{
    zd_reshard_copy_free(&work->transfer);
    zd_reshard_masks_free(&work->masks);
    json_decref(work->catalog);
    zd_shard_claims_free(&work->claims);
    zd_definitions_close(&work->definitions);
    zd_metadata_log_free(&work->log);
    zd_cluster_metadata_free(&work->metadata);
    zd_manifest_free(&work->draft);
    zd_reshard_source_close(&work->source);
    zd_fd_close(&work->state_lock);
    zd_lock_release(&work->output_lock);
}

static bool take_locks(reshard *work, zd_error *err)
{
    const char *output_dir = work->config->output_dir;
    work->output_lock = zd_lock_output(work->output, output_dir, err);
    return work->output_lock != NULL && zd_lock_state(work->config, &work->state_lock, err);
}

static void set_metadata(reshard *work)
{
    work->metadata = zd_cluster_metadata_of(work->output, work->config->output_dir, &work->draft);
    work->log = zd_metadata_log_new(&work->metadata);
}

static void draft_cluster(reshard *work)
{
    const zd_config *config = work->config;
    const zd_reshard_source *source = &work->source;
    ZD_SCOPED(zd_document_free) json_t *sources = zd_source_numbers_to_json(&source->sources);
    work->masks = zd_reshard_masks_start(config, source->catalog, &source->published);
    work->catalog = zd_catalog_to_json(source->catalog);
    work->draft = zd_cluster_metadata_draft(config, &source->published, work->catalog, sources);
    set_metadata(work);
    work->metadata.shards = ZD_MAX(config->cluster.shards, 1);
    work->claims = zd_shard_claims_new(config, &work->metadata);
}

/* Returns the manifest that a new writer starts from. Its tables get an id that no schema has, so
 * the first flush replaces all files, except snapshots and those of tables that left the config. */
static zd_manifest seed_manifest(const reshard *work, bool with_files)
{
    zd_manifest manifest = zd_manifest_copy(&work->source.published);
    manifest.number = work->draft.number;
    manifest.pair = work->draft.pair;
    manifest.token = zd_random();
    manifest.time = zd_now();
    ZD_EACH (table, manifest.tables) {
        zd_listing_edit(table);
        table->id = ZD_NO_TABLE_ID;
        if (work->source.incomplete)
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
    if (work->console->interrupted(work->console))
        return zd_fail(err, "interrupted");
    return zd_reshard_source_check_unchanged(&work->source, err) &&
           zd_root_commit(work->output, work->config, manifest, err);
}

static bool prune_root(const reshard *work, uint64_t newest, zd_error *err)
{
    ZD_SCOPED(zd_text_free) char *folder = zd_manifest_folder(work->config->output_dir);
    return zd_manifest_prune(work->output, folder, newest, err);
}

/* Writes a new shard's files and its first backup. A damaged key can't keep its old rows here,
 * since they are in files that hold the keys of other shards too. */
static bool write_shard(reshard *work, zd_shard_claim *claim, zd_error *err)
{
    ZD_SCOPED(zd_manifest_free) zd_manifest seed = seed_manifest(work, claim->shard.index == 0);
    ZD_SCOPED(zd_text_free) char *name = zd_node_name();
    ZD_SCOPED(zd_shard_engine_close)
    zd_shard_engine shard = {claim, &work->definitions, .resharded = &work->source.published};
    zd_error damage;
    return zd_manifest_put(work->output, claim->folder, &seed, ZD_PUT_DURABLE, err) &&
           zd_shard_claim_acquire(claim, name, err) && zd_shard_engine_open(&shard, err) &&
           zd_engine_finalize(shard.engine, work->console, &damage, err) &&
           (*damage.text == '\0' ||
            zd_fail(err,
                    "nothing was changed, because the state must be repaired before a reshard: %s",
                    damage.text));
}

static json_t *show_here(void *committer, zd_show_options options, zd_error *err)
{
    return zd_iceberg_committer_show(committer, options, err)
               ? zd_iceberg_committer_released(committer)
               : NULL;
}

/* This flush publishes the shard's dead letters. */
static bool show_shard(reshard *work, const zd_shard_claim *claim, zd_iceberg_committer *committer,
                       zd_error *err)
{
    ZD_SCOPED(zd_shard_follower_free)
    zd_shard_follower follower = {claim->shard.index, committer, show_here,
                                  .lock = PTHREAD_MUTEX_INITIALIZER,
                                  .released = zd_iceberg_committer_released(committer)};
    ZD_SCOPED(zd_shard_engine_close)
    zd_shard_engine shard = {claim, &work->definitions, .follower = &follower};
    return zd_shard_engine_open(&shard, err) && zd_engine_flush_undamaged(shard.engine, err);
}

static bool show_cluster(reshard *work, zd_error *err)
{
    const zd_config *config = work->config;
    ZD_SCOPED(zd_manifest_free) zd_manifest whole = {0};
    zd_iceberg_committer *committer = zd_iceberg_committer_new(config, &work->metadata, err);
    bool ok =
        committer != NULL && zd_metadata_log_back_up(&work->log, config, err) &&
        zd_iceberg_committer_show(committer, (zd_show_options){0}, err) &&
        zd_read_published(config, &whole, err) &&
        zd_folders_show(&(zd_publisher){config, work->output, ZD_ONLY_SHARD, NULL}, &whole, err);
    ZD_EACH (claim, work->claims)
        ok = ok && show_shard(work, claim, committer, err);
    ok = ok && zd_iceberg_committer_show(committer, (zd_show_options){0}, err);
    zd_iceberg_committer_free(committer);
    return ok;
}

static bool show_machine(const zd_config *config, zd_console *console, zd_error *err)
{
    zd_service *service = zd_standalone_service_open(
        config, (zd_open_mode){.writer = true, .takes_over_output = true}, err);
    bool ok = service != NULL && service->ops->finalize(service, console, err);
    zd_service_close(service);
    return ok;
}

static bool fail_unfinished(zd_error *err)
{
    return zd_fail_within(err, "the reshard is in force, but not finished, so run this again");
}

static bool become_cluster(reshard *work, zd_error *err)
{
    zd_reshard_copy_free(&work->transfer);
    if (!zd_metadata_log_refresh(&work->log, err) ||
        !zd_definitions_open(&work->definitions, &work->log, work->config, ZD_TO_TRY, NULL, err))
        return false;
    ZD_EACH (claim, work->claims)
        if (!write_shard(work, claim, err))
            return false;
    return commit_root(work, &work->draft, err) &&
           (show_cluster(work, err) || fail_unfinished(err));
}

static bool become_machine(reshard *work, zd_error *err)
{
    const zd_config *config = work->config;
    ZD_SCOPED(zd_manifest_free) zd_manifest manifest = seed_manifest(work, true);
    zd_store *store = work->transfer.destinations.items[0].store;
    zd_pairing pairing = {ZD_STATE_FORMAT, manifest.pair,   manifest.token,
                          manifest.token,  manifest.number, false};
    if (!zd_store_import_sources(store, &work->source.sources, err) ||
        !zd_store_put(store, "catalog", work->catalog, err) ||
        !zd_pairing_save(store, &pairing, err) || !zd_store_sync(store, err))
        return false;
    zd_reshard_copy_free(&work->transfer);
    return zd_standalone_drop_state(config, manifest.pair, err) &&
           zd_store_move(work->claims.items[0].config.state_dir, config->state_dir, err) &&
           commit_root(work, &manifest, err) &&
           (prune_root(work, manifest.number, err) || fail_unfinished(err));
}

static zd_documents *shared_documents(const zd_cluster_metadata *metadata)
{
    ZD_SCOPED(zd_text_free) char *folder = zd_cluster_metadata_path(metadata, "");
    return zd_documents_in_folder(metadata->storage, folder);
}

static bool copy_problems(const reshard *work, zd_error *err)
{
    const zd_reshard_source *old = &work->source;
    zd_documents *from = old->machine ? zd_store_documents(old->machine->setup.store)
                                      : shared_documents(&old->metadata),
                 *to = work->config->cluster.shards > 0
                           ? shared_documents(&work->metadata)
                           : zd_store_documents(work->transfer.destinations.items[0].store);
    bool ok = zd_saved_problems_copy(work->config, from, to, err);
    zd_documents_free(from);
    zd_documents_free(to);
    return ok;
}

static bool move_states(reshard *work, const zd_manifest *root, zd_reshard_origin origin,
                        zd_error *err)
{
    zd_reshard_source *source = &work->source;
    if ((root->metadata != NULL && !take_locks(work, err)) ||
        (work->config->cluster.shards > 0 &&
         !zd_cluster_probe_storages(work->output, work->config, err)) ||
        !zd_reshard_source_open(source, work->output, work->config, root, origin, err) ||
        /* An earlier try may have left a whole copy. */
        !zd_drop_other_clusters(work->config, &source->log, source->id, err) ||
        !zd_sweep_data_files(work->output, work->config, source->published.number, err))
        return false;
    draft_cluster(work);
    if (!zd_reshard_copy_start(&work->transfer, &work->claims, source->catalog, &work->masks,
                               work->console, err) ||
        !zd_reshard_source_copy(source, &work->transfer, work->config, err) ||
        !zd_reshard_copy_finish(&work->transfer, err) || !copy_problems(work, err))
        return false;
    zd_count_text changes = zd_count_of(work->transfer.changes, "change");
    int shards = work->config->cluster.shards;
    if (!(shards > 0 ? become_cluster : become_machine)(work, err))
        return false;
    if (origin >= ZD_FROM_FILES)
        return true;
    zd_console_log(work->console, ZD_INFO, "moved %s to %s", changes.text,
                   shards > 0 ? zd_count_of((uint64_t)shards, "shard").text : "one machine");
    if (source->incomplete)
        zd_console_log(
            work->console, ZD_WARNING,
            "whatever the internal topic had lost is read again from the tables' topics by `zipperd "
            "run`; repeat any load or backfill since the last backup");
    return true;
}

static bool find_if_running(const reshard *work, bool *out, zd_error *err)
{
    ZD_SCOPED(zd_internal_topic_close) zd_internal_topic topic;
    ZD_SCOPED(zd_text_free) char *node = NULL;
    bool ok = zd_internal_topic_open(&topic, work->config, &work->metadata, err);
    /* The nodes make the topics, so without those there has been none. */
    if (ok && zd_internal_topic_was_made(&topic))
        ok = zd_find_running_node(&topic, 0, &node, err);
    *out = node != NULL;
    return ok;
}

/* Does step 5, unless `is_shown` says that this run has done it, and step 6. */
static bool finish(zd_storage *output, const zd_config *config, bool is_shown, zd_console *console,
                   zd_error *err)
{
    ZD_SCOPED(reshard_free) reshard work = {output, config, console, .state_lock = -1};
    ZD_SCOPED(zd_text_free) char *clusters = zd_format("%s/_cluster", config->output_dir);
    if ((config->cluster.shards == 0 && zd_storage_exists(output, clusters) &&
         !show_machine(config, console, err)) ||
        !take_locks(&work, err) || !zd_root_read(output, config, &work.draft, err))
        return false;
    const zd_cluster_metadata *metadata = &work.metadata;
    set_metadata(&work);
    if (metadata->token == 0)
        return zd_drop_other_clusters(config, &work.log, 0, err);
    bool is_running = false;
    return (is_shown ||
            (zd_forget_reshard(&work.log, err) && find_if_running(&work, &is_running, err) &&
             (is_running || show_cluster(&work, err)))) &&
           prune_root(&work, metadata->base, err) &&
           zd_standalone_drop_state(config, metadata->pair, err) &&
           zd_standalone_drop_backups(config, metadata->pair, err) &&
           zd_drop_other_clusters(config, &work.log, 0, err);
}

static bool is_as_configured(zd_storage *output, const zd_config *config, const zd_manifest *root)
{
    ZD_SCOPED(zd_cluster_metadata_free)
    zd_cluster_metadata metadata = zd_cluster_metadata_of(output, config->output_dir, root);
    if (metadata.token == 0 || config->cluster.shards == 0)
        return metadata.shards == config->cluster.shards;
    /* Only the catalog tells one mask_key from another. */
    ZD_SCOPED(zd_metadata_log_free) zd_metadata_log log = zd_metadata_log_new(&metadata);
    zd_catalog *catalog = zd_reshard_catalog(&log, config, &(zd_error){0});
    bool follows = catalog != NULL;
    zd_catalog_free(catalog);
    return follows && zd_metadata_log_check_outline(&log, config, &(zd_error){0});
}

/* Only a storage that has locks can tell a running reshard from one that was interrupted. */
static bool check_no_other_reshard(zd_storage *output, const zd_config *config,
                                   const zd_manifest *root, zd_error *err)
{
    ZD_SCOPED(zd_lock_release)
    zd_lock *lock = root->metadata ? zd_lock_output(output, config->output_dir, err) : NULL;
    return root->metadata == NULL || lock != NULL ||
           (err->kind == ZD_ERROR_LOCKED &&
            zd_fail_as(err, ZD_ERROR_LOCKED, "`zipperd reshard` is at work in %s; wait for it",
                       config->output_dir));
}

static bool move_and_finish(zd_storage *output, const zd_config *config, const zd_manifest *root,
                            zd_reshard_origin origin, zd_console *console, zd_error *err)
{
    zd_raise_file_limit(); /* all the new stores are open at once */
    reshard work = {output, config, console, .state_lock = -1};
    bool moved = move_states(&work, root, origin, err);
    reshard_free(&work);
    return moved && (finish(output, config, config->cluster.shards > 0, console, err) ||
                     fail_unfinished(err));
}

bool zd_reshard(const zd_config *config, bool force, zd_console *console, zd_error *err)
{
    ZD_SCOPED(zd_storage_close)
    zd_storage *output = zd_storage_open(config, config->output_dir, err);
    ZD_SCOPED(zd_manifest_free) zd_manifest root = {0};
    if (output == NULL || !zd_root_read(output, config, &root, err))
        return false;
    bool has_state = zd_store_exists(config->state_dir);
    if (root.number == 0 && !has_state && force &&
        !(zd_cluster_metadata_restore(output, config, err) &&
          zd_root_read(output, config, &root, err)))
        return false;
    if (root.number == 0 && !has_state)
        return zd_fail(
            err,
            "%s holds no tables to reshard; a new cluster needs only `zipperd run`, and one whose output is lost `zipperd reshard --force`",
            config->output_dir);
    if (!check_no_other_reshard(output, config, &root, err))
        return false;
    if (is_as_configured(output, config, &root) && !(force && root.metadata != NULL)) {
        zd_console_log(console, ZD_INFO, "%s is already as %s has it", config->output_dir,
                       config->path);
        /* A process that holds a lock is a writer, and fixes the folders itself. */
        return finish(output, config, false, console, err) || err->kind == ZD_ERROR_LOCKED;
    }
    return move_and_finish(output, config, &root, force ? ZD_FROM_DAMAGED_STATES : ZD_FROM_STATES,
                           console, err);
}

static bool check_states_lost(const zd_config *config, const zd_manifest *root, zd_error *err)
{
    ZD_SCOPED(zd_cluster_metadata_free)
    zd_cluster_metadata metadata = zd_cluster_metadata_of(NULL, config->output_dir, root);
    ZD_SCOPED(zd_text_free)
    char *states = zd_format("%s/%s", config->state_dir, metadata.name),
         *backups = zd_format("%s/%s", config->backup.dir, metadata.name);
    ZD_SCOPED(zd_names_free) zd_names files = {0};
    ZD_SCOPED(zd_storage_close)
    zd_storage *storage = zd_storage_open(config, config->backup.dir, err);
    if (storage == NULL || !zd_folder_list(states, &files, err) ||
        (files.count == 0 && !zd_storage_list(storage, backups, &files, err)))
        return false;
    ZD_EACH (file, files)
        if (strcmp(basename(*file), "CURRENT") == 0)
            return zd_fail(
                err,
                "%s or %s still has states of the cluster, from which `zipperd run` goes "
                "on with more than the files hold. To replace them all, add --force",
                states, backups);
    return true;
}

bool zd_cluster_recover(const zd_config *config, bool force, zd_console *console, zd_error *err)
{
    ZD_SCOPED(zd_storage_close)
    zd_storage *output = zd_storage_open(config, config->output_dir, err);
    ZD_SCOPED(zd_manifest_free) zd_manifest root = {0};
    uint64_t started_from;
    if (output == NULL || !zd_root_read(output, config, &root, err) ||
        !zd_recovery_mark_read(config, &started_from, err))
        return false;
    if (root.metadata == NULL)
        return zd_fail(err,
                       "%s holds no cluster's tables; if they are one machine's, recover them "
                       "without the `cluster` section, and then run `zipperd reshard`",
                       config->output_dir);
    if (started_from != 0 && started_from != root.token)
        return finish(output, config, false, console, err) && zd_recovery_mark_remove(config, err);
    return check_no_other_reshard(output, config, &root, err) &&
           (force || check_states_lost(config, &root, err)) &&
           zd_recovery_mark_write(config, root.token, err) &&
           move_and_finish(output, config, &root, force ? ZD_FROM_FILES_BY_FORCE : ZD_FROM_FILES,
                           console, err) &&
           zd_recovery_mark_remove(config, err);
}
