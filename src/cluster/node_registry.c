#include "node_registry.h"

#include "zipperd/base/thread.h"

#include <poll.h>
#include <stdlib.h>

static const int check_interval_ms = 100;

zd_node_registry zd_node_registry_new(int shards)
{
    return (zd_node_registry){shards, .lock = PTHREAD_MUTEX_INITIALIZER};
}

void zd_nodes_free(zd_nodes *nodes)
{
    ZD_EACH (node, *nodes)
        zd_node_status_release(&node->status);
    free(nodes->items);
    *nodes = (zd_nodes){0};
}

void zd_node_registry_free(zd_node_registry *registry)
{
    zd_nodes_free(&registry->nodes);
}

/* The broker's time may go back when another becomes the leader. The caller holds the lock. */
static int64_t age_of(const zd_node_registry *registry, const zd_heartbeat *heartbeat)
{
    int64_t now = zd_uptime();
    return ZD_MAX(registry->time - heartbeat->time + now - registry->received_at,
                  now - heartbeat->received_at);
}

void zd_node_registry_note(zd_node_registry *registry, const zd_control_record *record)
{
    zd_node_status *status =
        record->kind == ZD_HEARTBEAT ? zd_node_status_read(record->body, registry->shards) : NULL;
    ZD_LOCK(&registry->lock);
    registry->time = record->time;
    registry->received_at = zd_uptime();
    size_t kept = 0;
    ZD_EACH (node, registry->nodes) {
        if (age_of(registry, node) >= ZD_HEARTBEAT_LIFETIME ||
            (status != NULL && node->status->id == status->id))
            zd_node_status_release(&node->status);
        else
            registry->nodes.items[kept++] = *node;
    }
    registry->nodes.count = kept;
    if (status != NULL && !status->has_stopped)
        ZD_PUSH(registry->nodes, (zd_heartbeat){status, record->time, registry->received_at, 0});
    else
        zd_node_status_release(&status);
}

static int compare_names(const void *a, const void *b)
{
    return strcmp(((const zd_heartbeat *)a)->status->name, ((const zd_heartbeat *)b)->status->name);
}

zd_nodes zd_node_registry_read(zd_node_registry *registry)
{
    ZD_LOCK(&registry->lock);
    zd_nodes nodes = {0};
    ZD_EACH (node, registry->nodes) {
        node->age = age_of(registry, node);
        if (node->age < ZD_HEARTBEAT_LIFETIME)
            ZD_PUSH(nodes, *node)->status->references++;
    }
    ZD_SORT(nodes, compare_names);
    return nodes;
}

const zd_node_status *zd_nodes_owner(const zd_nodes *nodes, int shard)
{
    const zd_node_status *owner = NULL;
    ZD_EACH (node, *nodes) {
        const zd_shard_status *held = &node->status->shards[shard];
        if (held->is_held && (owner == NULL || held->epoch > owner->shards[shard].epoch))
            owner = node->status;
    }
    return owner;
}

const zd_node_status *zd_nodes_committer(const zd_nodes *nodes)
{
    const zd_node_status *found = NULL;
    ZD_EACH (node, *nodes)
        if (node->status->committer > (found ? found->committer : 0))
            found = node->status;
    return found;
}

static void note_heartbeats(void *registry, const zd_control_record *record)
{
    if (record->kind < ZD_REQUEST)
        zd_node_registry_note(registry, record);
}

static char *any_node(zd_node_registry *registry)
{
    ZD_SCOPED(zd_nodes_free) zd_nodes nodes = zd_node_registry_read(registry);
    return nodes.count > 0 ? zd_format("%s", nodes.items[0].status->name) : NULL;
}

bool zd_find_running_node(zd_internal_topic *topic, int64_t patience, char **name, zd_error *err)
{
    ZD_SCOPED(zd_node_registry_free)
    zd_node_registry registry = zd_node_registry_new(topic->metadata->shards);
    zd_control_topic *control = zd_control_topic_new(topic, note_heartbeats, &registry);
    bool ok;
    *name = NULL;
    for (int64_t since = zd_uptime(); (ok = zd_control_topic_connect(control, err)) &&
                                      (*name = any_node(&registry)) != NULL &&
                                      zd_uptime() - since < patience;) {
        zd_text_free(name);
        *name = NULL;
        poll(NULL, 0, check_interval_ms);
    }
    zd_control_topic_free(control);
    return ok;
}
