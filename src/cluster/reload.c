/* Gives a running cluster another config. One process commits it, and each node then replaces its
 * service with one from its own config file. */
#include "node.h"
#include "outline.h"

#include <poll.h>

static const int64_t reload_timeout = 20 * ZD_SECOND;
static const int check_interval_ms = 20;

static bool configure(void *config, json_t *next, zd_error *err)
{
    return zd_configure_cluster(next, config, err);
}

bool zd_cluster_commit_config(zd_service *service, const zd_config *config, bool ends_rebuild,
                              zd_error *err)
{
    zd_cluster *cluster = zd_cluster_of(service);
    if (cluster->metadata.token == 0)
        return zd_fail(err, "%s holds no cluster yet; start one with `zipperd run`",
                       config->output_dir);
    if (!zd_metadata_log_refresh(&cluster->log, err))
        return false;
    /* An outdated node whose file was not edited must not undo what another has committed. */
    ZD_SCOPED(zd_document_free) json_t *own = zd_outline_to_json(cluster->config);
    if (zd_cluster_is_outdated(service) && zd_outline_check(own, config, err))
        return zd_cluster_check_config(service, config, err);
    if (!ends_rebuild && zd_cluster_check_config(service, config, err))
        return true;
    bool is_own_file = cluster->node != NULL;
    return (is_own_file ||
            zd_confirm_config(cluster, config, ZD_THE_COMMITTER, &(bool){false}, err)) &&
           zd_metadata_log_update(&cluster->log, configure, (void *)config, err);
}

bool zd_cluster_is_outdated(zd_service *service)
{
    return !zd_definitions_check_current(&zd_cluster_of(service)->definitions, &(zd_error){0});
}

bool zd_cluster_check_config(zd_service *service, const zd_config *config, zd_error *err)
{
    return zd_metadata_log_check_outline(&zd_cluster_of(service)->log, config, err);
}

static void set_refusal(zd_node *node, const zd_error *why)
{
    ZD_LOCK(&node->manager.lock);
    if (strcmp(why->text, node->refusal.text) != 0)
        zd_log(ZD_ERROR,
               "the cluster has new tables, and this node waits until its config has them too: %s",
               why->text);
    node->refused_generation = node->cluster->log.generation;
    node->refusal = *why;
    zd_wakeup_raise(&node->manager.member->changed);
}

void zd_cluster_note_refusal(zd_service *service, const zd_error *why)
{
    zd_cluster *cluster = zd_cluster_of(service);
    ZD_LOCK(&cluster->lock);
    if (cluster->node != NULL)
        set_refusal(cluster->node, why);
}

/* Returns how many nodes have not yet tried to reload. With a console, it warns of all that have
 * not reloaded. */
static size_t count_undecided(zd_cluster *cluster, uint64_t generation, zd_console *console)
{
    ZD_SCOPED(zd_nodes_free) zd_nodes nodes = zd_node_registry_read(&cluster->registry);
    size_t count = 0;
    ZD_EACH (node, nodes) {
        const zd_node_status *status = node->status;
        count += ZD_MAX(status->generation, status->refused_generation) < generation;
        if (console != NULL && status->generation < generation)
            zd_console_log(
                console, ZD_WARNING,
                "the node %s does not have the new config yet, and its shards wait until it does; "
                "it reloads by itself once its config file allows, and `zipperd status` says what "
                "is in the way",
                status->name);
    }
    return count;
}

void zd_cluster_await_reload(zd_service *service, zd_console *console)
{
    zd_cluster *cluster = zd_cluster_of(service);
    zd_error err;
    if (!zd_control_topic_connect(cluster->requests.topic, &err)) {
        zd_console_log(console, ZD_WARNING, "cannot tell whether the nodes have reloaded: %s",
                       err.text);
        return;
    }
    zd_cluster_announce_revision(cluster);
    uint64_t generation = cluster->log.generation;
    for (int64_t since = zd_uptime(); count_undecided(cluster, generation, NULL) > 0 &&
                                      zd_uptime() - since < reload_timeout &&
                                      !console->interrupted(console);)
        poll(NULL, 0, check_interval_ms);
    count_undecided(cluster, generation, console);
}

bool zd_cluster_replace_service(zd_current_service *current, const zd_config *config, zd_error *err)
{
    zd_service *old = current->service,
               *service = zd_cluster_open(config, (zd_open_mode){.writer = true, .serving = true},
                                          NULL, err);
    if (service == NULL)
        return false;
    service->started = old->started;
    ZD_SCOPED(zd_report_free) zd_report last_report;
    old->ops->report(old, ZD_REPORT_ALL, &last_report);
    zd_report_detach(&last_report);
    /* The report borrows the topic's name. */
    last_report.placement.topic = zd_cluster_of(service)->metadata.topic;
    zd_current_service_set(current, NULL, &last_report);

    bool ok = zd_cluster_stop_reading(old, err);
    zd_cluster_move_node(zd_cluster_of(old), zd_cluster_of(service));
    zd_service_close(old);
    ok = ok && service->ops->start(service, err);
    zd_current_service_set(current, ok ? service : NULL, NULL);
    if (ok)
        zd_log(ZD_INFO, "reloaded %s", config->path);
    else
        zd_service_close(service);
    return ok;
}
