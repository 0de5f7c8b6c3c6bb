/* Making, trimming and deleting a topic. */
#include "kafka_client.h"

#include "zipperd/input/kafka_cluster.h"

enum { timeout_ms = 5000, replicas_wanted = 3 };

typedef struct {
    zd_kafka *kafka;
    const char *doing, *topic;
    rd_kafka_AdminOptions_t *options;
    rd_kafka_queue_t *replies;
    rd_kafka_event_t *reply;
} request;

static request request_new(zd_kafka *kafka, const char *doing, const char *topic)
{
    rd_kafka_AdminOptions_t *options =
        rd_kafka_AdminOptions_new(kafka->client, RD_KAFKA_ADMIN_OP_ANY);
    char unused_error[256];
    rd_kafka_AdminOptions_set_request_timeout(options, timeout_ms, unused_error,
                                              sizeof unused_error);
    return (request){kafka, doing, topic, options, rd_kafka_queue_new(kafka->client), NULL};
}

static void request_free(request *req)
{
    rd_kafka_event_destroy(req->reply);
    rd_kafka_queue_destroy(req->replies);
    rd_kafka_AdminOptions_destroy(req->options);
}

static bool await_reply(request *req, zd_error *err)
{
    req->reply = rd_kafka_queue_poll(req->replies, 2 * timeout_ms);
    rd_kafka_resp_err_t code =
        req->reply ? rd_kafka_event_error(req->reply) : RD_KAFKA_RESP_ERR__TIMED_OUT;
    return code == RD_KAFKA_RESP_ERR_NO_ERROR ||
           (zd_kafka_fail(req->kafka, "get an answer", code, err),
            zd_fail_within(err, "cannot %s the topic %s", req->doing, req->topic));
}

static bool refused(const request *req, const char *cause, zd_error *err)
{
    return zd_fail(err, "Kafka at %s refuses to %s the topic %s: %s",
                   req->kafka->config->kafka.brokers, req->doing, req->topic, cause);
}

static bool check_result(const request *req, const rd_kafka_topic_result_t *result,
                         rd_kafka_resp_err_t harmless, zd_error *err)
{
    rd_kafka_resp_err_t code = rd_kafka_topic_result_error(result);
    return code == RD_KAFKA_RESP_ERR_NO_ERROR || code == harmless ||
           refused(req, rd_kafka_topic_result_error_string(result), err);
}

static bool count_replicas(zd_kafka *kafka, int *replicas, zd_error *err)
{
    const rd_kafka_metadata_t *metadata;
    rd_kafka_resp_err_t code = rd_kafka_metadata(kafka->client, false, NULL, &metadata, timeout_ms);
    if (code != RD_KAFKA_RESP_ERR_NO_ERROR)
        return zd_kafka_fail(kafka, "get the brokers", code, err);
    *replicas = ZD_MAX(ZD_MIN(metadata->broker_cnt, replicas_wanted), 1);
    rd_kafka_metadata_destroy(metadata);
    return true;
}

bool zd_kafka_create_topic(zd_kafka *kafka, const zd_topic_plan *plan, zd_error *err)
{
    int replicas = plan->replicas;
    if (replicas == 0 && !count_replicas(kafka, &replicas, err))
        return false;
    ZD_SCOPED(request_free) request req = request_new(kafka, "create", plan->name);
    char fault[256];
    rd_kafka_NewTopic_t *topic =
        rd_kafka_NewTopic_new(plan->name, plan->partitions, replicas, fault, sizeof fault);
    if (topic == NULL)
        return refused(&req, fault, err);
    ZD_SCOPED(zd_text_free) char *largest = zd_format("%zu", plan->message_bytes_max);
    rd_kafka_NewTopic_set_config(topic, "max.message.bytes", largest);
    rd_kafka_NewTopic_set_config(topic, "cleanup.policy", "delete");
    rd_kafka_NewTopic_set_config(topic, "retention.ms", plan->is_transient ? "600000" : "-1");
    if (plan->is_transient) {
        rd_kafka_NewTopic_set_config(topic, "segment.ms", "600000");
        rd_kafka_NewTopic_set_config(topic, "message.timestamp.type", "LogAppendTime");
    }
    rd_kafka_NewTopic_set_config(topic, "retention.bytes", "-1");
    /* Trimming frees the disk only by whole segments. */
    rd_kafka_NewTopic_set_config(topic, "segment.bytes", "134217728");
    rd_kafka_NewTopic_set_config(topic, "min.insync.replicas", replicas > 2 ? "2" : "1");
    rd_kafka_NewTopic_set_config(topic, "unclean.leader.election.enable", "false");
    rd_kafka_CreateTopics(kafka->client, &topic, 1, req.options, req.replies);
    rd_kafka_NewTopic_destroy(topic);
    size_t count;
    return await_reply(&req, err) &&
           check_result(&req, *rd_kafka_CreateTopics_result_topics(req.reply, &count),
                        RD_KAFKA_RESP_ERR_TOPIC_ALREADY_EXISTS, err);
}

bool zd_kafka_delete_topic(zd_kafka *kafka, const char *topic, zd_error *err)
{
    ZD_SCOPED(request_free) request req = request_new(kafka, "delete", topic);
    rd_kafka_DeleteTopic_t *deletion = rd_kafka_DeleteTopic_new(topic);
    rd_kafka_DeleteTopics(kafka->client, &deletion, 1, req.options, req.replies);
    rd_kafka_DeleteTopic_destroy(deletion);
    size_t count;
    return await_reply(&req, err) &&
           check_result(&req, *rd_kafka_DeleteTopics_result_topics(req.reply, &count),
                        RD_KAFKA_RESP_ERR_UNKNOWN_TOPIC_OR_PART, err);
}

bool zd_kafka_trim(zd_kafka *kafka, zd_partition_offset entry, zd_error *err)
{
    ZD_SCOPED(request_free) request req = request_new(kafka, "trim", entry.topic);
    ZD_SCOPED(zd_kafka_list_free)
    rd_kafka_topic_partition_list_t *list = zd_kafka_list(&(zd_partition_offsets){&entry, 1, 1});
    rd_kafka_DeleteRecords_t *deletion = rd_kafka_DeleteRecords_new(list);
    rd_kafka_DeleteRecords(kafka->client, &deletion, 1, req.options, req.replies);
    rd_kafka_DeleteRecords_destroy(deletion);
    if (!await_reply(&req, err))
        return false;
    rd_kafka_resp_err_t code = rd_kafka_DeleteRecords_result_offsets(req.reply)->elems[0].err;
    return code == RD_KAFKA_RESP_ERR_NO_ERROR ||
           zd_fail(err, "cannot trim the topic %s: %s", entry.topic, rd_kafka_err2str(code));
}
