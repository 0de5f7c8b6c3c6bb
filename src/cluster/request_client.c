/* Sends requests to the shards' owners and waits for their answers. See requests.h. */
#include "config_confirmation.h"
#include "internal.h"

#include <stdlib.h>

static const int64_t check_interval = 20 * ZD_MILLISECOND, progress_interval = ZD_SECOND;
static const int64_t owner_timeout = 60 * ZD_SECOND, first_repeat = 5 * ZD_SECOND,
                     recovery_min = 10 * ZD_SECOND;

typedef struct {
    int shard;
    int64_t after; /* the offset that the shard must have applied */
    zd_awaited_reply reply;
    uint64_t epoch; /* that it was last sent to, or 0 */
    int64_t repeat_at, repeat_delay;
    int64_t owner_seen_at; /* when its shard was last seen with a working owner */
    int64_t failed_at;     /* when it was last seen with a problem */
    zd_error obstacle;     /* why it has had none since; may be empty */
} pending_request;

typedef struct {
    zd_cluster *cluster;
    zd_owner_request request;
    ZD_LIST(pending_request) pending;
    zd_wakeup answered;
    int64_t next_stand_in; /* the uptime before which no temporary node is tried */
} asking;

static void asking_free(asking *work)
{
    ZD_EACH (each, work->pending)
        zd_requests_forget(&work->cluster->requests, &each->reply);
    free(work->pending.items);
    json_decref(work->request.request);
}

/* Leaves out the arguments that are for other shards. The caller frees the result. */
static json_t *request_of_shard(json_t *whole, int shard)
{
    json_t *all = json_object_get(json_object_get(whole, "arguments"), "by_shard");
    if (all == NULL)
        return json_incref(whole);
    json_t *request = json_copy(whole), *arguments = json_copy(json_object_get(whole, "arguments")),
           *own = json_array();
    for (size_t i = 0; i < json_array_size(all); i++)
        json_array_append(own, i == (size_t)shard ? json_array_get(all, i) : json_null());
    json_object_set_new(arguments, "by_shard", own);
    json_object_set_new(request, "arguments", arguments);
    return request;
}

/* All shards get the newest definitions, so that their files agree afterwards. */
static bool list_requests(asking *work, zd_error *err)
{
    zd_cluster *cluster = work->cluster;
    int shard = work->request.shard;
    ZD_SCOPED(zd_partition_offsets_free) zd_partition_offsets ends = {0};
    if (shard == ZD_THE_COMMITTER)
        ZD_PUSH(work->pending, (pending_request){.shard = shard});
    else if (!zd_internal_topic_offsets(&cluster->topic, ZD_LATEST, &ends, err) ||
             !zd_metadata_log_refresh(&cluster->log, err) ||
             !zd_cluster_metadata_check_current(&cluster->metadata, err))
        return false;
    json_object_set_new(work->request.request, "revision",
                        json_integer((json_int_t)cluster->log.revision));
    ZD_EACH (end, ends)
        if (shard == ZD_ALL_SHARDS || shard == end->partition)
            ZD_PUSH(work->pending, (pending_request){end->partition, .after = end->offset});
    ZD_EACH (each, work->pending) {
        each->reply.id = zd_random();
        each->reply.wakeup = &work->answered;
        each->owner_seen_at = zd_uptime();
        zd_requests_await(&cluster->requests, &each->reply);
    }
    return true;
}

static bool send_if_due(asking *work, pending_request *pending, uint64_t epoch, zd_error *err)
{
    if (epoch == pending->epoch && zd_uptime() < pending->repeat_at)
        return true;
    ZD_SCOPED(zd_document_free)
    json_t *request = request_of_shard(work->request.request, pending->shard);
    json_object_set_new(request, "after", json_integer(pending->after));
    ZD_SCOPED(zd_buf_free) zd_buf text = {0};
    zd_document_print(&text, request, JSON_COMPACT);
    zd_control_record record = {ZD_REQUEST, pending->reply.id, pending->shard, epoch,
                                .body = zd_buf_slice(&text)};
    if (!zd_control_topic_send(work->cluster->requests.topic, &record, err))
        return err->kind == ZD_ERROR_RETRY;
    pending->repeat_delay =
        epoch == pending->epoch ? ZD_MIN(2 * pending->repeat_delay, owner_timeout) : first_repeat;
    pending->repeat_at = zd_uptime() + pending->repeat_delay;
    pending->epoch = epoch;
    return true;
}

static bool pursue_committer(asking *work, pending_request *pending, const zd_nodes *nodes,
                             zd_error *err)
{
    const zd_node_status *node = zd_nodes_committer(nodes);
    if (node != NULL)
        pending->owner_seen_at = zd_uptime();
    else if (work->request.is_impatient || zd_uptime() - pending->owner_seen_at > owner_timeout)
        return zd_fail(
            err, "no node commits the Iceberg tables; see `zipperd status` and the nodes' logs");
    return node == NULL || send_if_due(work, pending, node->committer, err);
}

static bool pursue_owner(asking *work, pending_request *pending, const zd_nodes *nodes,
                         zd_error *err)
{
    const zd_node_status *node = zd_nodes_owner(nodes, pending->shard);
    const zd_shard_status *shard = node ? &node->shards[pending->shard] : NULL;
    uint64_t generation = work->cluster->definitions.generation;
    if (node != NULL && node->generation > generation)
        return zd_fail(err,
                       "a reload or a rebuild has changed the cluster's tables since this began");
    if (node != NULL && node->refused_generation >= generation && node->generation < generation)
        return zd_fail(err, "the node %s waits until its config file has the cluster's new tables",
                       node->name);
    bool is_working = shard != NULL && shard->problem == NULL;
    if (shard != NULL && !is_working) {
        zd_fail(&pending->obstacle, "%s: %s", node->name, shard->problem);
        pending->failed_at = zd_uptime();
    }
    /* A shard may fail again as soon as it has opened. */
    if (is_working && zd_uptime() - pending->failed_at > recovery_min)
        pending->owner_seen_at = zd_uptime();
    if (!is_working && zd_uptime() - pending->owner_seen_at > owner_timeout)
        return zd_fail(err, "shard %d has had no owner for %d s: %s", pending->shard,
                       (int)(owner_timeout / ZD_SECOND),
                       *pending->obstacle.text ? pending->obstacle.text
                                               : "see `zipperd status` and the nodes' logs");
    return shard == NULL || !shard->is_open || node->generation < generation ||
           send_if_due(work, pending, shard->epoch, err);
}

static size_t count_nodes(zd_cluster *cluster)
{
    ZD_SCOPED(zd_nodes_free) zd_nodes nodes = zd_node_registry_read(&cluster->registry);
    return nodes.count;
}

/* No heartbeat comes while Kafka is down either, which only a ping tells apart. */
static bool stand_in_if_alone(asking *work, zd_error *err)
{
    zd_cluster *cluster = work->cluster;
    if (work->request.shard == ZD_THE_COMMITTER || zd_uptime() < work->next_stand_in ||
        count_nodes(cluster) > 0)
        return true;
    /* A process that has locked state_dir is about to own the shards, so that is no failure. */
    bool ok = !zd_control_topic_sync(cluster->requests.topic, err) || count_nodes(cluster) > 0 ||
              cluster->stand_in(cluster, err) || err->kind == ZD_ERROR_LOCKED;
    work->next_stand_in = zd_uptime() + progress_interval;
    return ok;
}

/* Sets *missing to the number of answers that have not come. */
static bool pursue(asking *work, size_t *missing, zd_error *err)
{
    ZD_SCOPED(zd_nodes_free) zd_nodes nodes = zd_node_registry_read(&work->cluster->registry);
    *missing = 0;
    ZD_EACH (each, work->pending) {
        const json_t *answer = each->reply.answer;
        bool is_shard = each->shard != ZD_THE_COMMITTER;
        if (answer != NULL && !zd_check_answer(answer, err))
            return is_shard && zd_fail_within(err, "shard %d", each->shard);
        if (answer == NULL &&
            !(is_shard ? pursue_owner : pursue_committer)(work, each, &nodes, err))
            return false;
        *missing += answer == NULL;
    }
    return *missing == 0 || stand_in_if_alone(work, err);
}

static bool await_answers(asking *work, zd_console *console, zd_error *err)
{
    int64_t next_progress = zd_uptime() + progress_interval;
    for (size_t missing; pursue(work, &missing, err);
         zd_wakeup_wait(&work->answered, check_interval)) {
        if (missing == 0)
            return true;
        if (console->interrupted(console))
            return zd_fail(err, "interrupted while waiting for the shards");
        if (zd_uptime() < next_progress)
            continue;
        ZD_SCOPED(zd_text_free)
        char *text = zd_format("waiting for %s", zd_count_of(missing, "shard").text);
        console->progress(console, text);
        next_progress = zd_uptime() + progress_interval;
    }
    return false;
}

json_t *zd_ask_owners(zd_cluster *cluster, zd_owner_request request, zd_console *console,
                      zd_error *err)
{
    ZD_SCOPED(asking_free) asking work = {cluster, request, .answered = ZD_WAKEUP_INITIALIZER};
    if (cluster->metadata.token != 0 &&
        !(list_requests(&work, err) && zd_control_topic_connect(cluster->requests.topic, err) &&
          await_answers(&work, console ? console : zd_terminal(), err)))
        return NULL;
    json_t *answers = json_array();
    ZD_EACH (each, work.pending)
        json_array_append(answers, each->reply.answer);
    return answers;
}

json_t *zd_ask_committer(zd_cluster *cluster, zd_show_options options, bool is_impatient,
                         zd_console *console, zd_error *err)
{
    zd_owner_request request = {zd_show_options_to_json(options), ZD_THE_COMMITTER, is_impatient};
    ZD_SCOPED(zd_document_free) json_t *answers = zd_ask_owners(cluster, request, console, err);
    return json_incref(json_array_get(answers, 0));
}

bool zd_confirm_config(zd_cluster *cluster, const zd_config *config, int shard,
                       bool *is_unconfirmed, zd_error *err)
{
    *is_unconfirmed = false;
    if (!zd_config_needs_confirming(&cluster->log, config))
        return true;
    if (!zd_control_topic_connect(cluster->requests.topic, err))
        return false;
    *is_unconfirmed = count_nodes(cluster) == 0;
    if (*is_unconfirmed)
        return true;
    zd_owner_request request = {zd_confirmation_request(config), .shard = shard};
    ZD_SCOPED(zd_document_free) json_t *answers = zd_ask_owners(cluster, request, NULL, err);
    return answers != NULL;
}

void zd_cluster_announce_revision(zd_cluster *cluster)
{
    zd_control_topic_post(cluster->requests.topic,
                          &(zd_control_record){ZD_PING, .revision = cluster->log.revision});
}
