/* What the cluster's files share. */
#pragma once

#include "book.h"
#include "commons.h"
#include "overview.h"
#include "sources.h"
#include "topic.h"

#include "zipperd/cluster.h"
#include "zipperd/relay.h"
#include "zipperd/thread.h"

typedef struct zd_node zd_node;

/* Sends each write to its shard. */
typedef struct {
    pthread_mutex_t lock;  /* guards all of it */
    zd_producer *producer; /* NULL until it is needed */
    zd_buf *parcels;       /* one for each shard */
    zd_book written;       /* how far its writes have gone */
    zd_book marked;        /* and how far the shards have been told so */
} zd_router;

/* How far the source partitions are safe in the internal topic, and which are this node's. */
typedef struct {
    pthread_mutex_t lock; /* guards the next three */
    zd_sources sources;
    zd_book safe;
    zd_places owned;

    pthread_mutex_t grouping;  /* guards the rest */
    zd_membership *membership; /* NULL unless this is a node that reads topics */
    uint64_t committed;        /* a digest of what the group was last told */
} zd_intake;

struct zd_cluster {
    zd_relay relay; /* first, so that each is the other */
    const zd_config *config;
    zd_charter charter;
    zd_internal_topic topic;
    zd_commons *commons;
    zd_service *service;
    zd_router router;
    zd_intake intake;

    pthread_mutex_t overseeing;
    zd_overview overview;

    /* Of the source partitions, as zd_service_note_ends was last given them. */
    struct {
        pthread_mutex_t lock;
        zd_places places;
        const zd_table *only;
        uint64_t edition;
    } ends;

    pthread_mutex_t lock; /* guards the rest */
    zd_node *node;        /* NULL unless this process is one, or stands in for one */
};

static inline zd_cluster *zd_cluster_of(zd_relay *relay)
{
    return (zd_cluster *)relay;
}

static inline const zd_schema *zd_cluster_schema(const zd_cluster *cluster, const zd_table *table)
{
    return zd_shard_schema(zd_service_shard(cluster->service), table);
}

/* cluster.c */

/* Makes this process the owner of the shards, unless it is a node or its state_dir is taken. */
bool zd_cluster_stand_in(zd_cluster *cluster, zd_error *err);

/* These three each fill in their part of the relay. */

/* router.c */
void zd_router_init(zd_cluster *cluster);
void zd_router_free(zd_cluster *cluster);

/* intake.c */
void zd_intake_init(zd_cluster *cluster);
void zd_intake_free(zd_intake *intake);
void zd_intake_note_safe(zd_intake *intake, const zd_cursors *cursors);
/* Joins the first group, and follows the partitions that it is given. */
bool zd_intake_start(zd_cluster *cluster, zd_error *err);
bool zd_intake_stop(zd_cluster *cluster, zd_error *err);
/* Fails if there is a source partition that no node of the cluster says it reads. */
bool zd_intake_check_covered(zd_cluster *cluster, zd_error *err);
void zd_intake_subscribe(zd_intake *intake, const zd_places *partitions);

/* commands.c */
void zd_commands_init(zd_cluster *cluster);
/* The owner's side. Returns the answer, or NULL. */
json_t *zd_carry_out(zd_cluster *cluster, zd_service *service, const json_t *request,
                     zd_console *console, zd_error *err);

/* requests.c */

typedef struct {
    json_t *request;  /* {"command", ...}, which this takes */
    int shard;        /* or -1 for all */
    bool needs_kafka; /* it must follow all that is in the internal topic, or fail */
} zd_question;

/* Returns the owners' answers as an array, which is empty if there is no cluster yet, or NULL. */
json_t *zd_ask_owners(zd_cluster *cluster, zd_question question, zd_console *console,
                      zd_error *err);

/* node.c */
zd_node *zd_node_start(zd_cluster *cluster, bool stands_in, zd_error *err);
/* Accepts NULL. */
bool zd_node_stop(zd_node *node, zd_error *err);
/* Of this process alone, and with nothing that the files say but its own shards' chains. */
json_t *zd_node_report(zd_node *node);

/* roster.c */

/* The reports that running nodes have posted, as an array. */
json_t *zd_roster_read(const zd_charter *charter);
/* The entry for the shard in the report of its owner, or NULL. */
json_t *zd_roster_shard(const zd_charter *charter, const json_t *roster, int shard);
bool zd_roster_has_open(const zd_charter *charter, const json_t *roster, int shard);
/* The furthest that any node says it has got with the partition, or NULL. */
json_t *zd_roster_lag(const json_t *roster, const char *topic, int64_t partition);
bool zd_roster_post(const zd_charter *charter, const char *node, json_t *report, zd_error *err);
/* A node that fails to do this is missed after a while. */
void zd_roster_withdraw(const zd_charter *charter, const char *node);

/* sweep.c */

/* All that they left, in Kafka too. The caller holds the locks of the output and the state. */
bool zd_drop_other_charters(const zd_config *config, const zd_charter *charter, zd_error *err);
/* These three only warn if they fail. */
void zd_sweep_posts(const zd_charter *charter);
/* Deletes the folders that are named for any other. */
void zd_sweep_other_charters(const char *folder, const zd_charter *charter);
/* Of a shard that this node does not own, if another has it open. */
void zd_sweep_local_state(const zd_cluster *cluster, int shard);
