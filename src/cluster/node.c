/* A member of the second group: it starts and ends tenures as the group says. A second thread
 * measures their lag, and posts the node's report. */
#include "tally.h"
#include "tenure.h"

#include "zipperd/clock.h"

#include <limits.h>
#include <stdlib.h>
#include <unistd.h>

static const int64_t round_interval = ZD_SECOND, sessions_of_neglect = 4;
/* A shard that comes back sooner, as in a rolling restart, may find its state still here. */
static const int64_t sweep_interval = 600 * ZD_SECOND;

struct zd_node {
    zd_landlord landlord;
    int shards, lock_fd;
    char *name;
    zd_membership *membership;
    pthread_t keeper;
    atomic_bool admitted, finishing; /* the group has spoken; it takes no more shards */

    pthread_mutex_t moving; /* held while tenures start or end; guards the next three */
    bool *recently_held;    /* for each shard: since the last sweep */
    bool failed;
    zd_error failure;

    /* The landlord's lock guards the rest. */
    pthread_cond_t wakes_keeper;
    bool stopping;
    zd_tenure **tenures; /* for each shard; NULL unless it is this node's */
    bool up;
    zd_error trouble; /* with Kafka, unless it is up */
    zd_error neglect; /* of a source partition; its text is empty if there is none */
};

static void set_tenure(zd_node *node, int shard, zd_tenure *tenure)
{
    ZD_LOCK(&node->landlord.lock);
    if (node->tenures[shard] != NULL)
        zd_tenure_free(node->tenures[shard]);
    node->tenures[shard] = tenure;
    node->recently_held[shard] = true;
}

static void gain(void *context, const zd_places *places)
{
    zd_node *node = context;
    ZD_LOCK(&node->moving);
    node->admitted = true;
    ZD_EACH (place, *places)
        if (!node->finishing && place->partition < node->shards &&
            node->tenures[place->partition] == NULL)
            set_tenure(node, place->partition, zd_tenure_start(&node->landlord, place->partition));
}

/* Of those shards or, if `places` is NULL, of all. */
static void end_tenures(zd_node *node, const zd_places *places, zd_notice notice)
{
    const char *topic = node->landlord.cluster->charter.topic;
    ZD_LOCK(&node->moving);
    ZD_LIST(int) leaving = {0};
    for (int shard = 0; shard < node->shards; shard++)
        if (node->tenures[shard] != NULL &&
            (places == NULL || zd_places_find(places, topic, shard)))
            zd_tenure_give_notice(node->tenures[*ZD_PUSH(leaving, shard)], notice);
    ZD_EACH (shard, leaving) {
        zd_error err;
        if (!zd_tenure_wait(node->tenures[*shard], &err) && notice == ZD_FINISH && !node->failed) {
            node->failed = true;
            node->failure = err;
        }
        set_tenure(node, *shard, NULL);
        zd_log(node->landlord.stands_in ? ZD_DEBUG : ZD_INFO, "%s shard %d",
               notice == ZD_ABANDON ? "lost" : "gave up", *shard);
    }
    free(leaving.items);
}

static void lose(void *context, const zd_places *places, bool orderly)
{
    end_tenures(context, places, orderly ? ZD_HAND_OVER : ZD_ABANDON);
}

static bool measure_lag(zd_node *node, zd_places *ends)
{
    zd_error trouble;
    int64_t asked_at = zd_now();
    bool up = zd_topic_offsets(&node->landlord.cluster->topic, ZD_LATEST, ends, &trouble);
    ZD_LOCK(&node->landlord.lock);
    static zd_throttle throttle;
    if (!up && zd_throttle_allows(&throttle, 1))
        zd_log(ZD_WARNING, "%s. Still trying", trouble.text);
    node->up = up;
    node->trouble = up ? (zd_error){0} : trouble;
    ZD_EACH (end, *ends)
        if (up && node->tenures[end->partition] != NULL)
            zd_tenure_note_end(node->tenures[end->partition], end->offset, asked_at);
    return up;
}

/* A rebalance leaves partitions unread for a while too, so only several sessions of that count. */
static void check_coverage(zd_node *node, bool up, int64_t *covered_at)
{
    zd_error neglect = {0};
    int64_t age = zd_uptime() - *covered_at;
    if (age < node->landlord.session)
        return;
    if (!up || node->finishing || node->landlord.stands_in ||
        zd_intake_check_covered(node->landlord.cluster, &neglect))
        *covered_at = zd_uptime();
    else if (age < sessions_of_neglect * node->landlord.session)
        return;
    ZD_LOCK(&node->landlord.lock);
    if (*neglect.text != '\0' && *node->neglect.text == '\0')
        zd_log(ZD_WARNING, "%s", neglect.text);
    node->neglect = neglect;
}

static void sweep(zd_node *node)
{
    const zd_cluster *cluster = node->landlord.cluster;
    zd_sweep_posts(&cluster->charter);
    ZD_LOCK(&node->moving);
    for (int shard = 0; shard < node->shards; shard++) {
        if (node->tenures[shard] == NULL && !node->recently_held[shard])
            zd_sweep_local_state(cluster, shard);
        node->recently_held[shard] = false;
    }
}

static void give_up(zd_node *node, const zd_error *why)
{
    ZD_LOCK(&node->moving);
    node->failed = true;
    node->failure = *why;
    zd_request_stop();
}

/* False if the node is of no more use. */
static bool post_report(zd_node *node)
{
    static zd_throttle throttle;
    const zd_charter *charter = &node->landlord.cluster->charter;
    ZD_SCOPED(zd_document_free) json_t *report = zd_node_report(node);
    zd_error err;
    if (zd_charter_check_in_force(charter, &err) &&
        zd_roster_post(charter, node->name, report, &err))
        return true;
    if (err.busy)
        give_up(node, &err);
    else if (zd_throttle_allows(&throttle, 1))
        zd_log(ZD_WARNING, "%s", err.text);
    return !err.busy;
}

/* False once it is time to stop. */
static bool wait_for_round(zd_node *node)
{
    ZD_LOCK(&node->landlord.lock);
    if (!node->stopping)
        zd_wait_for(&node->wakes_keeper, &node->landlord.lock, round_interval);
    return !node->stopping;
}

static void *keep_house(void *argument)
{
    zd_node *node = argument;
    int64_t swept_at = zd_uptime(), covered_at = swept_at;
    do {
        ZD_SCOPED(zd_places_free) zd_places ends = {0};
        bool up = measure_lag(node, &ends);
        if (up)
            zd_membership_subscribe(node->membership, &ends);
        check_coverage(node, up, &covered_at);
        zd_topic_tidy(&node->landlord.cluster->topic);
        if (zd_uptime() - swept_at > sweep_interval) {
            sweep(node);
            swept_at = zd_uptime();
        }
    } while (post_report(node) && wait_for_round(node));
    return NULL;
}

static char *node_name(void)
{
    char host[HOST_NAME_MAX + 1] = "";
    (void)gethostname(host, sizeof host - 1);
    /* It goes into a metric's label and a file's name. */
    host[strspn(host, "abcdefghijklmnopqrstuvwxyzABCDEFGHIJKLMNOPQRSTUVWXYZ0123456789-_.")] = '\0';
    return zd_format("%s:%d", host, (int)getpid());
}

static void node_free(zd_node *node)
{
    zd_fd_close(&node->lock_fd);
    json_decref(node->landlord.past);
    free(node->landlord.late);
    free(node->name);
    free(node->recently_held);
    free(node->tenures);
    free(node);
}

zd_node *zd_node_start(zd_cluster *cluster, bool stands_in, zd_error *err)
{
    const zd_config *config = cluster->config;
    size_t shards = (size_t)cluster->charter.shards;
    zd_node *node = zd_alloc(1, sizeof *node);
    *node = (zd_node){
        .landlord = {cluster, stands_in, .late = zd_alloc(config->tables.count, sizeof(uint64_t)),
                     .lock = PTHREAD_MUTEX_INITIALIZER, .past = json_object()},
        .shards = (int)shards,
        .lock_fd = -1,
        .name = node_name(),
        .moving = PTHREAD_MUTEX_INITIALIZER,
        .recently_held = zd_alloc(shards, sizeof(bool)),
        .wakes_keeper = PTHREAD_COND_INITIALIZER,
        .tenures = zd_alloc(shards, sizeof(zd_tenure *)),
    };
    zd_fail(&node->trouble, "Kafka at %s has not answered yet", config->kafka.brokers);
    zd_membership_terms terms = {cluster->charter.topic, true, node, gain, lose};
    ZD_SCOPED(zd_fd_close) int hold = -1;
    if (!zd_charter_hold(&cluster->charter, &hold, err) ||
        !zd_lock_state(config, &node->lock_fd, err) ||
        (node->membership = zd_membership_start(config, terms, err)) == NULL) {
        node_free(node);
        return NULL;
    }
    zd_raise_file_limit(); /* each shard's store may keep 256 open */
    zd_sweep_other_charters(config->state_dir, &cluster->charter);
    node->landlord.session = zd_membership_session(node->membership);
    node->keeper = zd_thread_start("keeper", keep_house, node);
    return node;
}

static bool is_up(zd_node *node)
{
    ZD_LOCK(&node->landlord.lock);
    return node->up;
}

static void stop_keeper(zd_node *node)
{
    ZD_LOCK(&node->landlord.lock);
    node->stopping = true;
    pthread_cond_signal(&node->wakes_keeper);
}

bool zd_node_stop(zd_node *node, zd_error *err)
{
    if (node == NULL)
        return true;
    node->finishing = true;
    ZD_SCOPED(zd_places_free) zd_places ends = {0};
    if (is_up(node))
        measure_lag(node, &ends);
    /* While it is still a member, so that the next owners find the backups made. */
    end_tenures(node, NULL, ZD_FINISH);
    stop_keeper(node);
    pthread_join(node->keeper, NULL);
    zd_membership_stop(node->membership);
    zd_roster_withdraw(&node->landlord.cluster->charter, node->name);
    bool ok = !node->failed || zd_fail(err, "%s", node->failure.text);
    node_free(node);
    return ok;
}

json_t *zd_node_report(zd_node *node)
{
    zd_landlord *landlord = &node->landlord;
    const zd_cluster *cluster = landlord->cluster;
    json_t *report = zd_report_start(cluster, node->name, !landlord->stands_in);
    for (size_t i = 0; i < cluster->config->tables.count; i++)
        json_object_set_new(json_array_get(json_object_get(report, "tables"), i), "late_changes",
                            json_integer((json_int_t)landlord->late[i]));
    ZD_LOCK(&landlord->lock);
    if (!node->up)
        zd_report_kafka_down(report, node->trouble.text);
    zd_report_stall(report, node->neglect.text);
    if (!node->admitted)
        zd_report_stall(report, "the node has not joined its group yet");
    zd_report_add_counts(report, landlord->past);
    for (int shard = 0; shard < node->shards; shard++)
        if (node->tenures[shard] != NULL)
            zd_tenure_report(node->tenures[shard], report);
    zd_report_conclude(report);
    return report;
}
