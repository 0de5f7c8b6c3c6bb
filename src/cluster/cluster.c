#include "parts.h"

#include <stdlib.h>

static void note_ends(zd_relay *relay, const zd_table *only, const zd_places *ends)
{
    zd_cluster *cluster = zd_cluster_of(relay);
    zd_intake_subscribe(&cluster->intake, ends);
    ZD_LOCK(&cluster->ends.lock);
    zd_places_free(&cluster->ends.places);
    cluster->ends.places = zd_places_copy(ends);
    cluster->ends.only = only;
    cluster->ends.edition++;
}

static zd_service *open_service(const zd_config *config, const zd_charter *charter, zd_relay *relay,
                                zd_error *err)
{
    ZD_SCOPED(zd_text_free)
    char *problems_folder = charter->token != 0 ? zd_charter_path(charter, "problems") : NULL;
    zd_shard *shard =
        zd_shard_open_catalog(config, json_object_get(charter->terms, "catalog"), err);
    return zd_service_open_relay(config, shard, relay, problems_folder, err);
}

zd_cluster *zd_cluster_open(const zd_config *config, bool founding, zd_error *err)
{
    zd_cluster *cluster = zd_alloc(1, sizeof *cluster);
    *cluster = (zd_cluster){.relay.note_ends = note_ends,
                            .config = config,
                            .commons = zd_commons_new(config, &cluster->charter),
                            .overseeing = PTHREAD_MUTEX_INITIALIZER,
                            .overview.charter = &cluster->charter,
                            .ends.lock = PTHREAD_MUTEX_INITIALIZER,
                            .lock = PTHREAD_MUTEX_INITIALIZER};
    bool ok = zd_topic_open(&cluster->topic, config, &cluster->charter, err) &&
              zd_charter_open(config, founding, &cluster->charter, err);
    zd_router_init(cluster);
    zd_intake_init(cluster);
    zd_commands_init(cluster);
    if (ok)
        cluster->service = open_service(config, &cluster->charter, &cluster->relay, err);
    if (cluster->service != NULL)
        return cluster;
    zd_cluster_close(cluster);
    return NULL;
}

zd_service *zd_cluster_preview(const zd_config *config, zd_error *difference, zd_error *err)
{
    ZD_SCOPED(zd_charter_free) zd_charter charter = {0};
    *difference = (zd_error){0};
    if (!zd_charter_open(config, false, &charter, difference) && charter.token == 0) {
        *err = *difference;
        return NULL;
    }
    return open_service(config, &charter, NULL, err);
}

static zd_node *take_node(zd_cluster *cluster)
{
    ZD_LOCK(&cluster->lock);
    zd_node *node = cluster->node;
    cluster->node = NULL;
    return node;
}

void zd_cluster_close(zd_cluster *cluster)
{
    if (cluster == NULL)
        return;
    zd_error err;
    if (!zd_node_stop(take_node(cluster), &err))
        zd_log(ZD_WARNING, "%s", err.text);
    zd_service_close(cluster->service);
    zd_router_free(cluster);
    zd_intake_free(&cluster->intake);
    zd_overview_free(&cluster->overview);
    zd_commons_free(cluster->commons);
    zd_topic_close(&cluster->topic);
    zd_places_free(&cluster->ends.places);
    zd_charter_free(&cluster->charter);
    free(cluster);
}

zd_service *zd_cluster_service(const zd_cluster *cluster)
{
    return cluster->service;
}

static bool start_node(zd_cluster *cluster, bool stands_in, zd_error *err)
{
    ZD_LOCK(&cluster->lock);
    if (cluster->node == NULL)
        cluster->node = zd_node_start(cluster, stands_in, err);
    return cluster->node != NULL;
}

bool zd_cluster_stand_in(zd_cluster *cluster, zd_error *err)
{
    /* Whoever has the state_dir is about to be a node, or to stand in. */
    return start_node(cluster, true, err) || err->busy;
}

bool zd_cluster_join(zd_cluster *cluster, zd_error *err)
{
    return start_node(cluster, false, err) &&
           (!zd_config_has_topics(cluster->config) || zd_intake_start(cluster, err));
}

bool zd_cluster_leave(zd_cluster *cluster, zd_error *err)
{
    bool ok = zd_intake_stop(cluster, err);
    zd_error later_failure;
    return zd_node_stop(take_node(cluster), ok ? err : &later_failure) && ok;
}
