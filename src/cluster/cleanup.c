/* Deletes what crashes, reshards and moved shards leave behind. */
#include "parts.h"

#include "zipperd/clock.h"

#include <sys/stat.h>
#include <unistd.h>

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
    bool ok = zd_folder_entries(folder, &names, err);
    ZD_EACH (name, names) {
        ZD_SCOPED(zd_text_free) char *path = zd_format("%s/%s", folder, *name);
        struct stat facts;
        if (ok && stat(path, &facts) == 0 &&
            zd_now() - facts.st_mtime * ZD_SECOND > forgotten_after)
            ok = zd_file_remove(path, err);
    }
    return ok;
}

void zd_sweep_heartbeats(const zd_cluster_metadata *metadata)
{
    zd_error err;
    warn(sweep_old_files(metadata, "nodes", &err) && sweep_old_files(metadata, "requests", &err),
         &err);
}

void zd_sweep_other_clusters(const char *folder, const zd_cluster_metadata *metadata)
{
    ZD_SCOPED(zd_names_free) zd_names names = {0};
    zd_error err;
    bool ok = zd_folder_entries(folder, &names, &err);
    ZD_EACH (name, names) {
        ZD_SCOPED(zd_text_free) char *path = zd_format("%s/%s", folder, *name);
        if (ok && zd_is_cluster_token(*name) && strcmp(*name, metadata->name) != 0)
            ok = zd_folder_remove(path, &err);
    }
    warn(ok, &err);
}

void zd_sweep_local_state(const zd_cluster *cluster, int shard)
{
    ZD_SCOPED(zd_text_free)
    char *path = zd_cluster_metadata_state_dir(&cluster->metadata, cluster->config, shard);
    ZD_SCOPED(zd_document_free)
    json_t *registry = zd_file_exists(path) ? zd_node_registry_read(&cluster->metadata) : NULL;
    zd_error err;
    if (zd_node_registry_has_open(&cluster->metadata, registry, shard))
        warn(zd_store_remove(path, &err) && zd_folder_remove(path, &err), &err);
}

/* Deletes a cluster's backups and topic. Its folder goes last, because a retry finds them by it. */
static bool drop_cluster(const zd_config *config, const char *name, zd_error *err)
{
    ZD_SCOPED(zd_text_free)
    char *folder = zd_format("%s/_cluster/%s", config->output_dir, name),
         *marker = zd_format("%s/topic", folder),
         *backups = config->backup.dir ? zd_format("%s/%s", config->backup.dir, name) : NULL;
    if (backups != NULL && !zd_folder_remove(backups, err))
        return false;
    ZD_SCOPED(zd_buf_free) zd_buf topic = {0};
    zd_kafka *kafka = NULL;
    bool ok = !zd_file_exists(marker) ||
              (zd_file_read(marker, &topic, err) && (kafka = zd_kafka_open(config, err)) != NULL &&
               (!zd_slice_starts(zd_buf_slice(&topic), zd_slice_of(ZD_INTERNAL_TOPIC_PREFIX)) ||
                zd_kafka_delete_topic(kafka, zd_buf_text(&topic), err)));
    zd_kafka_close(kafka);
    return ok && zd_folder_remove(folder, err);
}

bool zd_drop_other_clusters(const zd_config *config, const zd_cluster_metadata *metadata,
                            zd_error *err)
{
    ZD_SCOPED(zd_text_free) char *folder = zd_format("%s/_cluster", config->output_dir);
    ZD_SCOPED(zd_names_free) zd_names names = {0};
    zd_sweep_other_clusters(config->state_dir, metadata);
    bool ok = zd_folder_entries(folder, &names, err);
    ZD_EACH (name, names)
        if (ok && zd_is_cluster_token(*name) && strcmp(*name, metadata->name) != 0)
            ok = drop_cluster(config, *name, err);
    if (metadata->token == 0)
        rmdir(folder); /* this fails, as it should, if the folder is not empty */
    return ok;
}
