/* Copies offsets to the consumer group. It has a client of its own, because librdkafka starts no
 * new assignment on a client until that client's commits are answered. */
#include "kafka_client.h"

#include "zipperd/base/clock.h"

#include <stdlib.h>

static const int64_t warn_after = 5 * ZD_SECOND, final_commit_timeout = ZD_SECOND;

struct zd_committer {
    zd_kafka *kafka;
    rd_kafka_queue_t *replies;
    bool in_flight;
    uint64_t sent, committed; /* digests of the offsets */
    rd_kafka_resp_err_t last_result;
    int64_t unconfirmed_since; /* uptime, or 0 if the last commit succeeded */
    zd_throttle throttle;
};

zd_committer *zd_committer_open(const zd_config *config, zd_error *err)
{
    zd_kafka *kafka = zd_kafka_open(config, err);
    if (kafka == NULL)
        return NULL;
    zd_committer *committer = zd_alloc(1, sizeof *committer);
    *committer = (zd_committer){.kafka = kafka, .replies = rd_kafka_queue_new(kafka->client)};
    return committer;
}

zd_kafka *zd_committer_client(const zd_committer *committer)
{
    return committer->kafka;
}

static void take_reply(zd_committer *committer, int64_t deadline)
{
    if (!committer->in_flight)
        return;
    rd_kafka_event_t *reply = rd_kafka_queue_poll(
        committer->replies, (int)(ZD_MAX(deadline - zd_uptime(), 0) / ZD_MILLISECOND));
    if (reply == NULL)
        return;
    committer->in_flight = false;
    committer->last_result = rd_kafka_event_error(reply);
    rd_kafka_event_destroy(reply);
    if (committer->last_result == RD_KAFKA_RESP_ERR_NO_ERROR) {
        committer->committed = committer->sent;
        committer->unconfirmed_since = 0;
    }
}

static void send_if_changed(zd_committer *committer, const zd_partition_offsets *offsets)
{
    uint64_t digest = 0;
    ZD_EACH (entry, *offsets)
        digest = zd_hash(zd_slice_of(entry->topic), digest + (uint64_t)entry->offset);
    if (committer->in_flight || offsets->count == 0 || digest == committer->committed)
        return;
    ZD_SCOPED(zd_kafka_list_free) rd_kafka_topic_partition_list_t *list = zd_kafka_list(offsets);
    committer->last_result =
        rd_kafka_commit_queue(committer->kafka->client, list, committer->replies, NULL, NULL);
    committer->in_flight = committer->last_result == RD_KAFKA_RESP_ERR_NO_ERROR;
    committer->sent = digest;
    if (committer->unconfirmed_since == 0)
        committer->unconfirmed_since = zd_uptime();
}

static bool is_failing(const zd_committer *committer)
{
    return committer->unconfirmed_since != 0 &&
           zd_uptime() - committer->unconfirmed_since > warn_after;
}

/* The client's errors would otherwise pile up in its queue. */
static void discard_errors(zd_committer *committer)
{
    for (rd_kafka_message_t *error; (error = rd_kafka_consumer_poll(committer->kafka->client, 0));)
        rd_kafka_message_destroy(error);
}

void zd_committer_send(zd_committer *committer, const zd_partition_offsets *offsets)
{
    const zd_config *config = committer->kafka->config;
    discard_errors(committer);
    take_reply(committer, 0);
    if (offsets->count > 0 && is_failing(committer) && zd_throttle_allows(&committer->throttle, 1))
        zd_log(
            ZD_WARNING,
            "cannot commit offsets to the group \"%s\" of Kafka at %s (%s). Ingestion goes on, but "
            "tools that read the group show a wrong lag. Check that its coordinator is up, and "
            "that this client may read the group",
            config->kafka.group, config->kafka.brokers,
            committer->in_flight ? "no answer" : rd_kafka_err2str(committer->last_result));
    send_if_changed(committer, offsets);
}

void zd_committer_finish(zd_committer *committer, const zd_partition_offsets *offsets)
{
    take_reply(committer, 0);
    if (is_failing(committer))
        return;
    int64_t deadline = zd_uptime() + final_commit_timeout;
    take_reply(committer, deadline);
    send_if_changed(committer, offsets);
    take_reply(committer, deadline);
}

void zd_committer_close(zd_committer *committer)
{
    if (committer == NULL)
        return;
    rd_kafka_queue_destroy(committer->replies);
    zd_kafka_close(committer->kafka);
    free(committer);
}
