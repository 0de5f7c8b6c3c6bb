#include "node_registry.h"

#include "zipperd/base/clock.h"

#include <stdlib.h>

/* Clocks may differ by a few seconds. */
static const int64_t fresh_for = 10 * ZD_SECOND;
static const char extension[] = ".json";

static char *heartbeat_path(const zd_cluster_metadata *metadata, const char *node,
                            const char *ending)
{
    ZD_SCOPED(zd_text_free) char *below = zd_format("nodes/%s%s", node, ending);
    return zd_cluster_metadata_path(metadata, below);
}

bool zd_node_registry_send_heartbeat(const zd_cluster_metadata *metadata, const zd_report *report,
                                     const uint64_t *purged, zd_error *err)
{
    ZD_SCOPED(zd_text_free)
    char *path = heartbeat_path(metadata, report->placement.node, extension);
    ZD_SCOPED(zd_document_free) json_t *heartbeat = zd_report_to_json(report);
    json_object_set_new(heartbeat, "posted", json_integer(zd_now()));
    json_t *commits = json_array();
    for (int shard = 0; shard < metadata->shards; shard++)
        json_array_append_new(commits, json_integer((json_int_t)purged[shard]));
    json_object_set_new(heartbeat, "purged", commits);
    return zd_storage_put_json(metadata->storage, path, heartbeat, ZD_PUT_REPLACE, err);
}

uint64_t zd_node_registry_purged(const zd_cluster_metadata *metadata, const char *node, int shard)
{
    ZD_SCOPED(zd_text_free) char *path = heartbeat_path(metadata, node, extension);
    ZD_SCOPED(zd_document_free)
    json_t *heartbeat = zd_storage_get_json(metadata->storage, path, &(zd_error){0});
    return (uint64_t)json_integer_value(
        json_array_get(json_object_get(heartbeat, "purged"), (size_t)shard));
}

void zd_node_registry_withdraw(const zd_cluster_metadata *metadata, const char *node)
{
    ZD_SCOPED(zd_text_free) char *path = heartbeat_path(metadata, node, extension);
    zd_storage_remove(metadata->storage, path, &(zd_error){0});
}

zd_node_registry zd_node_registry_read(const zd_config *config, const zd_cluster_metadata *metadata)
{
    ZD_SCOPED(zd_text_free) char *folder = zd_cluster_metadata_path(metadata, "nodes");
    ZD_SCOPED(zd_names_free) zd_names names = {0};
    zd_error missing; /* a heartbeat that can't be read counts as absent */
    zd_storage_entries(metadata->storage, folder, &names, &missing);
    zd_node_registry registry = {0};
    ZD_EACH (name, names) {
        const char *ending = strrchr(*name, '.');
        if (ending == NULL || strcmp(ending, extension) != 0)
            continue;
        ZD_SCOPED(zd_text_free) char *path = heartbeat_path(metadata, *name, "");
        ZD_SCOPED(zd_document_free)
        json_t *heartbeat = zd_storage_get_json(metadata->storage, path, &missing);
        if (zd_now() - zd_member_long(heartbeat, "posted") < fresh_for &&
            json_is_string(json_object_get(json_object_get(heartbeat, "cluster"), "node")))
            ZD_PUSH(registry, zd_report_from_json(config, heartbeat));
    }
    return registry;
}

void zd_node_registry_free(zd_node_registry *registry)
{
    ZD_EACH (report, *registry)
        zd_report_free(report);
    free(registry->items);
}

const zd_shard_report *zd_node_registry_shard(const zd_cluster_metadata *metadata,
                                              const zd_node_registry *registry, int shard)
{
    ZD_SCOPED(zd_text_free) char *folder = zd_cluster_metadata_shard_folder(metadata, shard);
    const zd_shard_report *unclaimed = NULL;
    ZD_EACH (report, *registry) {
        ZD_EACH (entry, report->placement.shards) {
            if (entry->shard != shard)
                continue;
            ZD_SCOPED(zd_text_free)
            char *fencing_dir = entry->owner ? zd_format("%s/%s", folder, entry->owner) : NULL;
            if (fencing_dir == NULL)
                unclaimed = entry;
            else if (zd_storage_exists(metadata->storage, fencing_dir))
                return entry;
        }
    }
    return unclaimed;
}

bool zd_node_registry_has_open(const zd_cluster_metadata *metadata,
                               const zd_node_registry *registry, int shard)
{
    const zd_shard_report *entry = zd_node_registry_shard(metadata, registry, shard);
    return entry != NULL && entry->open;
}

const zd_lag *zd_node_registry_lag(const zd_node_registry *registry, const char *topic,
                                   int32_t partition)
{
    const zd_lag *best = NULL;
    ZD_EACH (report, *registry)
        ZD_EACH (lag, report->kafka.partitions)
            if (lag->partition == partition && strcmp(lag->topic, topic) == 0 &&
                (best == NULL || lag->offset > best->offset))
                best = lag;
    return best;
}

void zd_report_stall(zd_report *report, const char *cause)
{
    if (*cause != '\0')
        zd_add_intake_stalled(&report->problems, cause);
    zd_report_note(&report->other_problem, cause);
}

void zd_report_kafka_down(zd_report *report, const char *cause)
{
    if (*cause == '\0')
        return;
    /* If Kafka was down already, the list of problems has a cause. */
    if (report->kafka.up)
        zd_add_kafka_down(&report->problems, cause);
    report->kafka.up = false;
    zd_report_note(&report->kafka.problem, cause);
}
