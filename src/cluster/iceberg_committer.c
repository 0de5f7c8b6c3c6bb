#include "iceberg_committer.h"

#include "merged_manifest.h"

#include "zipperd/base/clock.h"
#include "zipperd/base/thread.h"

#include <poll.h>
#include <stdlib.h>

enum { attempts_max = 6, backoff_ms = 10, checks_max = 30, check_interval_ms = 100 };
static const int64_t purge_patience = 30 * ZD_SECOND;

struct zd_iceberg_committer {
    /* It has its own storage, since that has the queue of removals. */
    zd_storage *storage;
    zd_documents *problems;
    zd_catalog_follower *catalog; /* or NULL; it has a lock of its own */

    pthread_mutex_t showing; /* guards the next three */
    zd_merged_manifest merged_manifest;
    zd_table_faults mixed;
    zd_iceberg *iceberg;

    pthread_mutex_t lock; /* guards the rest */
    json_t *released;
};

zd_iceberg_committer *zd_iceberg_committer_new(const zd_config *config,
                                               const zd_cluster_metadata *metadata, zd_error *err)
{
    zd_storage *storage = zd_storage_open(config, config->output_dir, err);
    if (storage == NULL)
        return NULL;
    ZD_SCOPED(zd_text_free) char *folder = zd_cluster_metadata_path(metadata, "");
    zd_iceberg_committer *committer = zd_alloc(1, sizeof *committer);
    *committer = (zd_iceberg_committer){storage,
                                        zd_documents_in_folder(storage, folder),
                                        .showing = PTHREAD_MUTEX_INITIALIZER,
                                        .merged_manifest.metadata = metadata,
                                        .mixed.lock = PTHREAD_MUTEX_INITIALIZER,
                                        .iceberg = zd_iceberg_new(config, storage, true),
                                        .lock = PTHREAD_MUTEX_INITIALIZER};
    zd_iceberg_isolate_faults(committer->iceberg, &committer->mixed);
    committer->catalog = zd_catalog_follower_start(config, committer->iceberg, committer->problems);
    return committer;
}

void zd_iceberg_committer_free(zd_iceberg_committer *committer)
{
    if (committer == NULL)
        return;
    zd_catalog_follower_stop(committer->catalog);
    zd_merged_manifest_free(&committer->merged_manifest);
    zd_table_faults_reset(&committer->mixed, 0);
    zd_iceberg_free(committer->iceberg);
    zd_documents_free(committer->problems);
    zd_storage_free(committer->storage);
    json_decref(committer->released);
    free(committer);
}

json_t *zd_show_options_to_json(zd_show_options options)
{
    return json_pack("{sb sb sb}", "repairs", options.repairs, "purges", options.purges,
                     "awaits_catalog", options.awaits_catalog);
}

zd_show_options zd_show_options_from_json(const json_t *json)
{
    return (zd_show_options){false, zd_member_is_true(json, "repairs"),
                             zd_member_is_true(json, "purges"),
                             zd_member_is_true(json, "awaits_catalog")};
}

/* A shard's manifest may be linked but not yet durable. Its folder must be synced too, so that
 * after a crash no Iceberg version lists files of a commit that was lost. */
static void list_manifest_folders(const zd_merged_manifest *merged_manifest, zd_names *out)
{
    for (int shard = 0; shard < merged_manifest->metadata->shards; shard++)
        if (merged_manifest->parts[shard].number != 0)
            ZD_PUSH(*out, zd_cluster_metadata_shard_folder(merged_manifest->metadata, shard));
}

static bool read_commits(zd_iceberg_committer *committer, zd_error *err)
{
    if (!zd_merged_manifest_refresh(&committer->merged_manifest, err))
        return false;
    zd_table_faults_reset(&committer->mixed, 0);
    ZD_EACH (table, committer->merged_manifest.mixed)
        zd_table_faults_skip(&committer->mixed, *table);
    return true;
}

static bool attempt_commit(zd_iceberg_committer *committer, zd_error *err)
{
    const zd_manifest *whole = &committer->merged_manifest.whole;
    ZD_SCOPED(zd_names_free) zd_names unsynced = {0};
    bool has_read;
    if (!zd_iceberg_start_commit_attempt(committer->iceberg, whole, &has_read, err) ||
        (has_read && !read_commits(committer, err)) ||
        !zd_iceberg_prepare(committer->iceberg, whole, 0, &unsynced, err))
        return false;
    if (unsynced.count > 0)
        list_manifest_folders(&committer->merged_manifest, &unsynced);
    return zd_storage_sync(committer->storage, &unsynced, err) &&
           zd_iceberg_publish(committer->iceberg, err) &&
           zd_storage_finish_removals(committer->storage, err);
}

static json_t *commits_to_json(zd_shard_commits commits)
{
    json_t *list = json_array();
    ZD_EACH (commit, commits)
        json_array_append_new(list, json_integer((json_int_t)*commit));
    return list;
}

/* Lowers the commits to those that the table has let go of. */
static void limit_to_table(const zd_iceberg_committer *committer, size_t index,
                           zd_shard_commits commits)
{
    const zd_manifest *whole = &committer->merged_manifest.whole;
    const zd_table_listing *table = &whole->tables.items[index];
    bool is_mixed = zd_iceberg_has_fault(committer->iceberg, table->name);
    for (int output = 0; output < ZD_OUTPUTS; output++) {
        if (table->outputs[output].since == 0)
            continue;
        zd_shard_commits oldest =
            zd_iceberg_oldest_commits(committer->iceberg, whole, index, output);
        for (size_t shard = 0; shard < commits.count; shard++) {
            uint64_t limit = shard < oldest.count && !is_mixed ? oldest.items[shard] : 0;
            commits.items[shard] = ZD_MIN(commits.items[shard], limit);
        }
        free(oldest.items);
        if (committer->catalog != NULL)
            zd_catalog_follower_limit(committer->catalog, table->name, output, commits);
    }
}

static void note_released(zd_iceberg_committer *committer)
{
    const zd_manifest *whole = &committer->merged_manifest.whole;
    zd_shard_commits shown = whole->shard_commits, commits = {0};
    json_t *tables = json_object();
    for (size_t index = 0; index < whole->tables.count; index++) {
        commits.count = 0;
        ZD_EACH (commit, shown)
            ZD_PUSH(commits, *commit);
        limit_to_table(committer, index, commits);
        if (commits.count > 0 &&
            memcmp(commits.items, shown.items, commits.count * sizeof *commits.items) != 0)
            json_object_set_new(tables, whole->tables.items[index].name, commits_to_json(commits));
    }
    free(commits.items);
    ZD_LOCK(&committer->lock);
    json_decref(committer->released);
    committer->released = json_pack("{so so}", "shown", commits_to_json(shown), "tables", tables);
}

static bool commit(zd_iceberg_committer *committer, zd_show_options options, zd_error *err)
{
    ZD_LOCK(&committer->showing);
    const zd_merged_manifest *merged_manifest = &committer->merged_manifest;
    if (!(options.only_expires && merged_manifest->parts != NULL) && !read_commits(committer, err))
        return false;
    if (options.purges)
        zd_iceberg_start_purge(committer->iceberg);
    else if (options.repairs)
        zd_iceberg_forget(committer->iceberg);
    for (uint64_t attempt = 1; !attempt_commit(committer, err); attempt++) {
        if (attempt == attempts_max || err->kind == ZD_ERROR_FENCED ||
            (err->kind == ZD_ERROR_IO && zd_storage_is_remote(committer->storage)))
            return false;
        poll(NULL, 0, (int)(zd_random() % (attempt * attempt * backoff_ms)));
    }
    if (committer->catalog != NULL)
        zd_catalog_follower_offer(committer->catalog, &merged_manifest->whole, committer->iceberg);
    note_released(committer);
    return !options.purges || merged_manifest->mixed.count == 0 ||
           zd_fail_as(
               err, ZD_ERROR_RETRY,
               "some shards have yet to publish the new columns of \"%s\"; if that table has left the config, put it back until `zipperd flush` succeeds",
               merged_manifest->mixed.items[0]);
}

bool zd_iceberg_committer_show(zd_iceberg_committer *committer, zd_show_options options,
                               zd_error *err)
{
    /* After a rebuild, each shard asks for its purge as soon as it has published. */
    for (int64_t since = zd_uptime(); !commit(committer, options, err);
         poll(NULL, 0, check_interval_ms))
        if (!options.purges || err->kind != ZD_ERROR_RETRY || zd_uptime() - since > purge_patience)
            return false;
    /* The second commit deletes the metadata that the catalog pinned during the first. */
    return (!options.awaits_catalog || committer->catalog == NULL ||
            (zd_catalog_follower_await(committer->catalog, err) &&
             commit(committer, (zd_show_options){.only_expires = true}, err)));
}

json_t *zd_iceberg_committer_released(zd_iceberg_committer *committer)
{
    ZD_LOCK(&committer->lock);
    return json_deep_copy(committer->released);
}

static uint64_t commit_at(const json_t *commits, int shard)
{
    return (uint64_t)json_integer_value(json_array_get(commits, (size_t)shard));
}

uint64_t zd_shown_commit(const json_t *released, int shard)
{
    return commit_at(json_object_get(released, "shown"), shard);
}

uint64_t zd_released_commit(const json_t *released, const char *table, int shard)
{
    const json_t *own = json_object_get(json_object_get(released, "tables"), table);
    return own != NULL ? commit_at(own, shard) : zd_shown_commit(released, shard);
}

static bool verify_once(const zd_iceberg *iceberg, zd_merged_manifest *merged_manifest,
                        zd_findings *out, zd_error *err)
{
    return zd_merged_manifest_refresh(merged_manifest, err) &&
           zd_verify_iceberg_tables(iceberg, &merged_manifest->whole, out, err);
}

bool zd_verify_cluster_tables(const zd_config *config, const zd_cluster_metadata *metadata,
                              zd_findings *out, zd_error *err)
{
    ZD_SCOPED(zd_merged_manifest_free) zd_merged_manifest merged_manifest = {.metadata = metadata};
    zd_iceberg *iceberg = zd_iceberg_new(config, metadata->storage, true);
    /* The Iceberg tables lag briefly after each commit, so only a lasting finding is a fault. */
    bool is_intact = false;
    for (int checks = 1; !is_intact && checks < checks_max; checks++) {
        ZD_SCOPED(zd_findings_free) zd_findings found = {0};
        is_intact = verify_once(iceberg, &merged_manifest, &found, err) && found.count == 0;
        poll(NULL, 0, is_intact ? 0 : check_interval_ms);
    }
    bool ok = is_intact || verify_once(iceberg, &merged_manifest, out, err);
    zd_iceberg_free(iceberg);
    return ok;
}
