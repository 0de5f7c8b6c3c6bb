/* The registry of running nodes. Each node writes its report every second as a heartbeat. `status`
 * reads the heartbeats, and commands use them to learn whether a node will answer. Shard ownership
 * does not depend on them. */
#include "report_totals.h"

#include "zipperd/clock.h"

/* Clocks may differ by a few seconds. */
static const int64_t fresh_for = 10 * ZD_SECOND;

static char *heartbeat_path(const zd_cluster_metadata *metadata, const char *node,
                            const char *ending)
{
    ZD_SCOPED(zd_text_free) char *below = zd_format("nodes/%s%s", node, ending);
    return zd_cluster_metadata_path(metadata, below);
}

bool zd_node_registry_send_heartbeat(const zd_cluster_metadata *metadata, const char *node,
                                     json_t *report, zd_error *err)
{
    ZD_SCOPED(zd_text_free)
    char *folder = zd_cluster_metadata_path(metadata, "nodes"),
         *draft = heartbeat_path(metadata, node, ".tmp"),
         *path = heartbeat_path(metadata, node, ".json");
    json_object_set_new(report, "posted", json_integer(zd_now()));
    return zd_folder_make(folder, err) && zd_document_publish(report, draft, path, err);
}

void zd_node_registry_withdraw(const zd_cluster_metadata *metadata, const char *node)
{
    ZD_SCOPED(zd_text_free) char *path = heartbeat_path(metadata, node, ".json");
    zd_file_remove(path, &(zd_error){0});
}

json_t *zd_node_registry_read(const zd_cluster_metadata *metadata)
{
    ZD_SCOPED(zd_text_free) char *folder = zd_cluster_metadata_path(metadata, "nodes");
    ZD_SCOPED(zd_names_free) zd_names names = {0};
    zd_error missing; /* a heartbeat that can't be read counts as absent */
    zd_folder_entries(folder, &names, &missing);
    json_t *registry = json_array();
    ZD_EACH (name, names) {
        ZD_SCOPED(zd_text_free) char *path = heartbeat_path(metadata, *name, "");
        ZD_SCOPED(zd_document_free)
        json_t *report = strstr(*name, ".json") ? zd_document_read(path, &missing) : NULL;
        if (zd_now() - zd_member_long(report, "posted") < fresh_for)
            json_array_append(registry, report);
    }
    return registry;
}

json_t *zd_node_registry_shard(const zd_cluster_metadata *metadata, const json_t *registry,
                               int shard)
{
    ZD_SCOPED(zd_text_free) char *folder = zd_cluster_metadata_shard_folder(metadata, shard);
    size_t node, index;
    const json_t *report;
    json_t *entry, *unclaimed = NULL;
    json_array_foreach (registry, node, report) {
        json_array_foreach (zd_report_part(report, "cluster", "shards"), index, entry) {
            if (zd_member_long(entry, "shard") != shard)
                continue;
            const char *owner = zd_member_text(entry, "desk");
            ZD_SCOPED(zd_text_free) char *fencing_dir = zd_format("%s/%s", folder, owner);
            if (*owner == '\0')
                unclaimed = entry;
            else if (zd_file_exists(fencing_dir))
                return entry;
        }
    }
    return unclaimed;
}

bool zd_node_registry_has_open(const zd_cluster_metadata *metadata, const json_t *registry,
                               int shard)
{
    return json_is_true(json_object_get(zd_node_registry_shard(metadata, registry, shard), "open"));
}

json_t *zd_node_registry_lag(const json_t *registry, const char *topic, int64_t partition)
{
    size_t node, index;
    json_t *report, *lag, *best = NULL;
    json_array_foreach (registry, node, report)
        json_array_foreach (zd_report_part(report, "kafka", "partitions"), index, lag)
            if (zd_member_long(lag, "partition") == partition &&
                strcmp(zd_member_text(lag, "topic"), topic) == 0 &&
                (best == NULL || zd_member_long(lag, "offset") > zd_member_long(best, "offset")))
                best = lag;
    return best;
}
