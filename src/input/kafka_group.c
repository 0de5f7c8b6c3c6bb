/* Membership of a consumer group. librdkafka tracks the group's assignment separately from the
 * partitions that it fetches. So a member that answers each rebalance with an empty list stays in
 * the group and fetches nothing. */
#include "kafka_client.h"

#include "zipperd/base/clock.h"
#include "zipperd/base/thread.h"
#include "zipperd/input/kafka_cluster.h"

#include <stdlib.h>

static const int poll_timeout_ms = 100, commit_timeout_ms = 1000, close_timeout_s = 5;

struct zd_membership {
    zd_kafka *kafka;
    zd_membership_settings settings;
    pthread_t thread;
    atomic_bool stopping;
    bool was_assigned, closing;
    uint64_t subscription; /* a digest of its topics */
};

static void on_rebalance(rd_kafka_t *client, rd_kafka_resp_err_t event,
                         rd_kafka_topic_partition_list_t *list, void *context)
{
    zd_membership *membership = ((zd_kafka *)context)->user;
    const zd_membership_settings *settings = &membership->settings;
    ZD_SCOPED(zd_partition_offsets_free) zd_partition_offsets partitions = {0};
    for (int i = 0; i < list->cnt; i++)
        zd_partition_offsets_add(&partitions, list->elems[i].topic, list->elems[i].partition, 0);
    zd_partition_offsets_sort(&partitions);

    bool gains = event == RD_KAFKA_RESP_ERR__ASSIGN_PARTITIONS;
    membership->was_assigned |= gains;
    if (gains && !membership->closing)
        settings->gain(settings->context, &partitions);
    else if (!membership->closing)
        settings->lose(settings->context, &partitions, !rd_kafka_assignment_lost(client));

    ZD_SCOPED(zd_kafka_list_free)
    rd_kafka_topic_partition_list_t *none = rd_kafka_topic_partition_list_new(0);
    /* These calls fail only if the client is closing or has failed, which the poll reports. */
    if (settings->cooperative)
        rd_kafka_error_destroy(
            (gains ? rd_kafka_incremental_assign : rd_kafka_incremental_unassign)(client, none));
    else
        rd_kafka_assign(client, gains ? none : NULL);
}

static void set_callbacks(rd_kafka_conf_t *conf)
{
    rd_kafka_conf_set_rebalance_cb(conf, on_rebalance);
}

static void *poll_group(void *argument)
{
    zd_membership *membership = argument;
    zd_kafka *kafka = membership->kafka;
    while (!membership->stopping) {
        rd_kafka_message_t *event = rd_kafka_consumer_poll(kafka->client, poll_timeout_ms);
        if (event == NULL)
            continue;
        /* Negative codes are connection errors, which the next metadata or offset request
         * reports. */
        if ((event->err > 0 || event->err == RD_KAFKA_RESP_ERR__FATAL) &&
            zd_throttle_allows(&kafka->throttle, 2))
            zd_log(ZD_WARNING, "Kafka's group %s: %s", membership->settings.group,
                   rd_kafka_message_errstr(event));
        rd_kafka_message_destroy(event);
    }
    return NULL;
}

static void *leave_group(void *argument)
{
    rd_kafka_consumer_close(((zd_membership *)argument)->kafka->client);
    return NULL;
}

zd_membership *zd_membership_start(const zd_config *config, zd_membership_settings settings,
                                   zd_error *err)
{
    zd_membership *membership = zd_alloc(1, sizeof *membership);
    membership->settings = settings;
    /* The group leader must see new partitions about as soon as zipperd's own metadata requests
     * do. */
    const char *const defaults[] = {"session.timeout.ms",
                                    "10000",
                                    "heartbeat.interval.ms",
                                    "500",
                                    "topic.metadata.refresh.interval.ms",
                                    "5000",
                                    NULL};
    const char *const fixed[] = {"group.id", settings.group, "partition.assignment.strategy",
                                 settings.cooperative ? "cooperative-sticky" : "roundrobin", NULL};
    membership->kafka = zd_kafka_open_as(
        config,
        (zd_kafka_role){RD_KAFKA_CONSUMER, ZD_KIB, defaults, fixed, set_callbacks, membership},
        err);
    if (membership->kafka == NULL) {
        free(membership);
        return NULL;
    }
    membership->thread = zd_thread_start("kafka-group", poll_group, membership);
    return membership;
}

void zd_membership_stop(zd_membership *membership)
{
    if (membership == NULL)
        return;
    membership->stopping = true;
    pthread_join(membership->thread, NULL);
    membership->closing = true;
    /* Before 2.4, librdkafka may hang here if partitions are assigned during the close. Before 2.3,
     * it aborts when destroying a cooperative member that never had an assignment. In both cases
     * the client is left until the process exits, and the group removes the member after the
     * session timeout. */
    if (zd_thread_run_with_timeout("kafka-close", leave_group, membership, close_timeout_s) &&
        (membership->was_assigned || !membership->settings.cooperative)) {
        zd_kafka_close(membership->kafka);
        free(membership);
    }
}

void zd_membership_subscribe(zd_membership *membership, const zd_partition_offsets *partitions)
{
    ZD_SCOPED(zd_kafka_list_free)
    rd_kafka_topic_partition_list_t *topics = rd_kafka_topic_partition_list_new(1);
    uint64_t digest = 0;
    ZD_EACH (entry, *partitions) {
        if (entry > partitions->items && strcmp(entry[-1].topic, entry->topic) == 0)
            continue;
        rd_kafka_topic_partition_list_add(topics, entry->topic, RD_KAFKA_PARTITION_UA);
        digest = zd_hash(zd_slice_of(entry->topic), digest);
    }
    if (topics->cnt > 0 && digest != membership->subscription &&
        rd_kafka_subscribe(membership->kafka->client, topics) == RD_KAFKA_RESP_ERR_NO_ERROR)
        membership->subscription = digest;
}

int64_t zd_membership_session(const zd_membership *membership)
{
    return (int64_t)zd_kafka_setting(membership->kafka, "session.timeout.ms") * ZD_MILLISECOND;
}

bool zd_membership_commit(zd_membership *membership, const zd_partition_offsets *partitions,
                          const zd_names *notes)
{
    ZD_SCOPED(zd_kafka_list_free) rd_kafka_topic_partition_list_t *list = zd_kafka_list(partitions);
    for (int i = 0; i < list->cnt; i++) {
        list->elems[i].metadata = zd_format("%s", notes->items[i]); /* the list frees it */
        list->elems[i].metadata_size = strlen(notes->items[i]);
    }
    rd_kafka_t *client = membership->kafka->client;
    rd_kafka_queue_t *replies = rd_kafka_queue_new(client);
    rd_kafka_commit_queue(client, list, replies, NULL, NULL);
    rd_kafka_event_t *reply = rd_kafka_queue_poll(replies, commit_timeout_ms);
    bool done = reply != NULL && rd_kafka_event_error(reply) == RD_KAFKA_RESP_ERR_NO_ERROR;
    rd_kafka_event_destroy(reply);
    rd_kafka_queue_destroy(replies);
    return done;
}

bool zd_kafka_committed(zd_kafka *kafka, zd_partition_offsets *partitions, int64_t timeout,
                        zd_names *notes, zd_error *err)
{
    ZD_SCOPED(zd_kafka_list_free) rd_kafka_topic_partition_list_t *list = zd_kafka_list(partitions);
    rd_kafka_resp_err_t code =
        list->cnt == 0 ? RD_KAFKA_RESP_ERR_NO_ERROR
                       : rd_kafka_committed(kafka->client, list, (int)(timeout / ZD_MILLISECOND));
    if (code != RD_KAFKA_RESP_ERR_NO_ERROR)
        return zd_kafka_fail(kafka, "get the group's offsets", code, err);
    ZD_EACH (entry, *partitions) {
        const rd_kafka_topic_partition_t *found =
            rd_kafka_topic_partition_list_find(list, entry->topic, entry->partition);
        entry->offset = found->err == RD_KAFKA_RESP_ERR_NO_ERROR ? ZD_MAX(found->offset, -1) : -1;
        ZD_PUSH(*notes, zd_format("%.*s", (int)found->metadata_size,
                                  found->metadata ? (const char *)found->metadata : ""));
    }
    return true;
}
