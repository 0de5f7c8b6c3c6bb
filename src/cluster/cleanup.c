/* Deletes what reshards leave behind. */
#include "internal.h"

/* Lists the subfolders that are named after another cluster's token. */
static bool list_others(zd_storage *storage, const zd_cluster_metadata *metadata,
                        const char *folder, zd_names *out, zd_error *err)
{
    ZD_SCOPED(zd_names_free) zd_names names = {0};
    bool ok = zd_storage_entries(storage, folder, &names, err);
    ZD_EACH (name, names)
        if (zd_is_cluster_token(*name) && strcmp(*name, metadata->name) != 0)
            ZD_PUSH(*out, zd_format("%s", *name));
    return ok;
}

void zd_sweep_other_states(const zd_config *config, const zd_cluster_metadata *metadata)
{
    zd_error err;
    ZD_SCOPED(zd_names_free) zd_names names = {0};
    bool ok = list_others(zd_local_storage(), metadata, config->state_dir, &names, &err);
    ZD_EACH (name, names) {
        ZD_SCOPED(zd_text_free) char *path = zd_format("%s/%s", config->state_dir, *name);
        ok = ok && zd_folder_remove(path, &err);
    }
    if (!ok)
        zd_log(ZD_WARNING, "%s", err.text);
}

static bool drop_backups(const zd_config *config, const char *name, zd_error *err)
{
    if (config->backup.dir == NULL)
        return true;
    ZD_SCOPED(zd_text_free) char *folder = zd_format("%s/%s", config->backup.dir, name);
    ZD_SCOPED(zd_storage_close)
    zd_storage *storage = zd_storage_open(config, config->backup.dir, err);
    return storage != NULL && zd_storage_remove_all(storage, folder, err);
}

/* The file "topic" has the name of the internal topic, once either topic may exist. */
static bool drop_topics(zd_storage *output, const zd_config *config, const char *folder,
                        zd_error *err)
{
    ZD_SCOPED(zd_text_free) char *marker = zd_format("%s/topic", folder);
    ZD_SCOPED(zd_buf_free) zd_buf topic = {0};
    if (!zd_storage_get(output, marker, &topic, err))
        return err->kind == ZD_ERROR_NOT_FOUND;
    if (!zd_slice_starts(zd_buf_slice(&topic), zd_slice_of(ZD_INTERNAL_TOPIC_PREFIX)))
        return true;
    ZD_SCOPED(zd_text_free) char *control = zd_control_topic_name(zd_buf_text(&topic));
    zd_kafka *kafka = zd_kafka_open(config, err);
    bool ok = kafka != NULL && zd_kafka_delete_topic(kafka, zd_buf_text(&topic), err) &&
              zd_kafka_delete_topic(kafka, control, err);
    zd_kafka_close(kafka);
    return ok;
}

bool zd_drop_other_clusters(const zd_config *config, zd_metadata_log *log, uint64_t reshard,
                            zd_error *err)
{
    const zd_cluster_metadata *metadata = log->metadata;
    zd_storage *output = metadata->storage;
    ZD_SCOPED(zd_text_free) char *clusters = zd_format("%s/_cluster", config->output_dir);
    ZD_SCOPED(zd_names_free) zd_names names = {0};
    zd_sweep_other_states(config, metadata);
    /* The check comes second, so that the list has nothing that a later reshard is building. */
    bool ok = list_others(output, metadata, clusters, &names, err) &&
              (metadata->token == 0 || zd_metadata_log_check_reshard(log, reshard, err));
    ZD_EACH (name, names) {
        /* Its folder goes last, because a retry finds the rest by it. */
        ZD_SCOPED(zd_text_free) char *folder = zd_format("%s/%s", clusters, *name);
        ok = ok && drop_backups(config, *name, err) && drop_topics(output, config, folder, err) &&
             zd_storage_remove_all(output, folder, err);
    }
    if (metadata->token == 0)
        zd_storage_remove_if_empty(output, clusters);
    return ok;
}
