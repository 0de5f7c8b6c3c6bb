/* Deletes what crashes, reshards and moved shards leave behind. */
#include "internal.h"

#include "zipperd/base/clock.h"

static const int64_t forgotten_after = ZD_DAY;

static void warn(bool ok, const zd_error *err)
{
    static zd_throttle throttle;
    if (!ok && zd_throttle_allows(&throttle, 1))
        zd_log(ZD_WARNING, "%s", err->text);
}

static bool sweep_old_files(const zd_cluster_metadata *metadata, const char *below, zd_error *err)
{
    ZD_SCOPED(zd_text_free) char *folder = zd_cluster_metadata_path(metadata, below);
    ZD_SCOPED(zd_names_free) zd_names names = {0};
    bool ok = zd_storage_entries(metadata->storage, folder, &names, err);
    ZD_EACH (name, names) {
        ZD_SCOPED(zd_text_free) char *path = zd_format("%s/%s", folder, *name);
        zd_file_info info;
        if (ok && zd_storage_stat(metadata->storage, path, &info, err) &&
            zd_now() - info.changed > forgotten_after)
            ok = zd_storage_remove(metadata->storage, path, err);
    }
    return ok;
}

void zd_sweep_heartbeats(const zd_cluster_metadata *metadata)
{
    zd_error err;
    warn(sweep_old_files(metadata, "nodes", &err) && sweep_old_files(metadata, "requests", &err),
         &err);
}

typedef bool cluster_remover(const zd_config *config, const char *name, zd_error *err);

/* Calls `remove` for each subfolder that is named after another cluster's token. */
static bool remove_others(const zd_config *config, const zd_cluster_metadata *metadata,
                          const char *folder, cluster_remover *remove, zd_error *err)
{
    ZD_SCOPED(zd_names_free) zd_names names = {0};
    bool ok = zd_storage_entries(zd_local_storage(), folder, &names, err);
    ZD_EACH (name, names)
        if (ok && zd_is_cluster_token(*name) && strcmp(*name, metadata->name) != 0)
            ok = remove(config, *name, err);
    return ok;
}

static bool drop_states(const zd_config *config, const char *name, zd_error *err)
{
    ZD_SCOPED(zd_text_free) char *path = zd_format("%s/%s", config->state_dir, name);
    return zd_folder_remove(path, err);
}

void zd_sweep_other_states(const zd_config *config, const zd_cluster_metadata *metadata)
{
    zd_error err;
    warn(remove_others(config, metadata, config->state_dir, drop_states, &err), &err);
}

void zd_sweep_local_state(const zd_cluster *cluster, int shard)
{
    ZD_SCOPED(zd_text_free)
    char *path = zd_cluster_metadata_state_dir(&cluster->metadata, cluster->config, shard);
    if (!zd_file_exists(path))
        return;
    ZD_SCOPED(zd_node_registry_free)
    zd_node_registry registry = zd_node_registry_read(cluster->config, &cluster->metadata);
    zd_error err;
    if (zd_node_registry_has_open(&cluster->metadata, &registry, shard))
        warn(zd_store_remove(path, &err) && zd_folder_remove(path, &err), &err);
}

/* Deletes a cluster's backups and topic. Its folder goes last, because a retry finds them by it. */
static bool drop_cluster(const zd_config *config, const char *name, zd_error *err)
{
    ZD_SCOPED(zd_text_free)
    char *folder = zd_format("%s/_cluster/%s", config->output_dir, name),
         *marker = zd_format("%s/topic", folder),
         *backups = config->backup.dir ? zd_format("%s/%s", config->backup.dir, name) : NULL;
    zd_storage *output = zd_local_storage();
    if (backups != NULL && !zd_storage_remove_all(zd_local_storage(), backups, err))
        return false;
    ZD_SCOPED(zd_buf_free) zd_buf topic = {0};
    zd_kafka *kafka = NULL;
    bool ok = !zd_storage_exists(output, marker) ||
              (zd_storage_get(output, marker, &topic, err) &&
               (kafka = zd_kafka_open(config, err)) != NULL &&
               (!zd_slice_starts(zd_buf_slice(&topic), zd_slice_of(ZD_INTERNAL_TOPIC_PREFIX)) ||
                zd_kafka_delete_topic(kafka, zd_buf_text(&topic), err)));
    zd_kafka_close(kafka);
    return ok && zd_storage_remove_all(output, folder, err);
}

bool zd_drop_other_clusters(const zd_config *config, const zd_cluster_metadata *metadata,
                            zd_error *err)
{
    ZD_SCOPED(zd_text_free) char *folder = zd_format("%s/_cluster", config->output_dir);
    zd_sweep_other_states(config, metadata);
    bool ok = remove_others(config, metadata, folder, drop_cluster, err);
    if (metadata->token == 0)
        zd_storage_remove_if_empty(metadata->storage, folder);
    return ok;
}
