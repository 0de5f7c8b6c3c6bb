/* The running nodes, as their heartbeats show them. `status` reads them, and commands use them to
 * learn which node will answer. No data's safety depends on them. Any thread may use a registry. */
#pragma once

#include "control_topic.h"
#include "node_status.h"

typedef struct {
    zd_node_status *status;
    int64_t time, received_at; /* on the broker's clock, and as an uptime */
    int64_t age;               /* set only in a list that was read */
} zd_heartbeat;

/* The last heartbeat of each running node. */
typedef ZD_LIST(zd_heartbeat) zd_nodes;

typedef struct {
    int shards;
    pthread_mutex_t lock; /* guards the rest */
    zd_nodes nodes;
    int64_t time, received_at; /* of the last record of any kind */
} zd_node_registry;

zd_node_registry zd_node_registry_new(int shards);
void zd_node_registry_free(zd_node_registry *registry);
/* Takes a ping or a heartbeat. */
void zd_node_registry_note(zd_node_registry *registry, const zd_control_record *record);
zd_nodes zd_node_registry_read(zd_node_registry *registry);
void zd_nodes_free(zd_nodes *nodes);

/* These two return NULL if there is none. Of several, they take the one with the highest epoch. */
const zd_node_status *zd_nodes_owner(const zd_nodes *nodes, int shard);
const zd_node_status *zd_nodes_committer(const zd_nodes *nodes);

/* Waits up to `patience` for all nodes to be gone. Sets *name to one that is not, which the caller
 * frees, or to NULL. */
bool zd_find_running_node(zd_internal_topic *topic, int64_t patience, char **name, zd_error *err);
