/* Reading messages, one poll at a time: librdkafka's batch call can lose them. */
#include "kafka_client.h"

#include "zipperd/base/clock.h"

#include <inttypes.h>

bool zd_kafka_assign(zd_kafka *kafka, const zd_partition_offsets *partitions, zd_error *err)
{
    zd_kafka_list_free(&kafka->reading);
    kafka->reading = zd_kafka_list(partitions);
    /* A partition stays paused across assignments. Resume it only after unassigning it, so that
     * nothing is fetched from the old offset. */
    rd_kafka_resp_err_t code = rd_kafka_assign(kafka->client, NULL);
    if (code == RD_KAFKA_RESP_ERR_NO_ERROR && partitions->count > 0) {
        rd_kafka_resume_partitions(kafka->client, kafka->reading);
        code = rd_kafka_assign(kafka->client, kafka->reading);
    }
    return code == RD_KAFKA_RESP_ERR_NO_ERROR || zd_kafka_fail(kafka, "read partitions", code, err);
}

void zd_kafka_pause(zd_kafka *kafka, const char *topic, int32_t partition)
{
    rd_kafka_topic_partition_list_t *list = rd_kafka_topic_partition_list_new(1);
    rd_kafka_topic_partition_list_add(list, topic, partition);
    rd_kafka_pause_partitions(kafka->client, list);
    rd_kafka_topic_partition_list_destroy(list);
    rd_kafka_topic_partition_list_del(kafka->reading, topic, partition);
}

static bool take_error(zd_kafka *kafka, const rd_kafka_message_t *message, zd_delivery *out,
                       zd_error *err)
{
    const char *text = rd_kafka_message_errstr(message);
    /* A connection failed. The next metadata or offset request reports that. */
    if (message->rkt == NULL && message->err < 0 && message->err != RD_KAFKA_RESP_ERR__FATAL)
        return true;
    switch (message->err) {
    case RD_KAFKA_RESP_ERR__PARTITION_EOF:
        out->kind = ZD_PARTITION_END;
        return true;
    case RD_KAFKA_RESP_ERR__AUTO_OFFSET_RESET:
        out->kind = ZD_OUT_OF_RANGE;
        return true;
    /* librdkafka would skip these messages or stall on them, and either would be a silent loss. */
    case RD_KAFKA_RESP_ERR__BAD_COMPRESSION:
    case RD_KAFKA_RESP_ERR__BAD_MSG:
        return zd_fail(err,
                       "the batch at %s[%d]@%" PRId64 " is corrupt: %s. Try again; if it stays so, "
                       "see \"Corrupt batches\" in docs/guides/kafka.md",
                       out->topic, out->partition, out->offset, text);
    case RD_KAFKA_RESP_ERR_MSG_SIZE_TOO_LARGE:
    case RD_KAFKA_RESP_ERR__NOT_IMPLEMENTED:
    case RD_KAFKA_RESP_ERR__FATAL:
        return zd_fail(err, "cannot read %s[%d]@%" PRId64 " from Kafka: %s", out->topic,
                       out->partition, out->offset, text);
    default:
        if (zd_throttle_allows(&kafka->throttle, 10))
            zd_log(ZD_WARNING, "Kafka: %s", text);
        return true;
    }
}

/* A fetcher thread that finds the queue full sleeps for up to a second, even if room appears
 * sooner, unless it has a request to send. So each time a quarter of the queue has been consumed,
 * send every leader a cheap request and ignore the reply. */
static void keep_fetchers_awake(zd_kafka *kafka, size_t taken)
{
    kafka->taken_bytes += ZD_MAX(taken, ZD_KAFKA_MESSAGE_OVERHEAD);
    if (kafka->taken_bytes < kafka->queue_bytes / 4)
        return;
    kafka->taken_bytes = 0;
    ZD_SCOPED(zd_kafka_list_free)
    rd_kafka_topic_partition_list_t *list = rd_kafka_topic_partition_list_copy(kafka->reading);
    for (int i = 0; i < list->cnt; i++)
        list->elems[i].offset = RD_KAFKA_OFFSET_END;
    rd_kafka_offsets_for_times(kafka->client, list, 0);
}

/* librdkafka parses the headers only on request, so messages of JSON do not pay for it. */
static zd_header_ids read_header_ids(const rd_kafka_message_t *message, zd_slice key,
                                     zd_slice value)
{
    zd_header_ids ids = {0};
    bool of_value = zd_may_have_header_id(value), of_key = zd_may_have_header_id(key);
    rd_kafka_headers_t *headers;
    if (!(of_value || of_key) ||
        rd_kafka_message_headers(message, &headers) != RD_KAFKA_RESP_ERR_NO_ERROR)
        return ids;

    const char *name;
    const void *contents;
    size_t len;
    for (size_t i = 0;
         rd_kafka_header_get_all(headers, i, &name, &contents, &len) == RD_KAFKA_RESP_ERR_NO_ERROR;
         i++)
        if (contents != NULL)
            zd_header_ids_take(&ids, name, (zd_slice){contents, len});
    return (zd_header_ids){of_value ? ids.value : (zd_schema_id){0},
                           of_key ? ids.key : (zd_schema_id){0}};
}

bool zd_kafka_next(zd_kafka *kafka, int64_t timeout, zd_delivery *out, zd_error *err)
{
    if (kafka->delivered != NULL)
        rd_kafka_message_destroy(kafka->delivered);
    /* A poll that may wait reads the clock several times, even if it need not wait. */
    kafka->delivered = rd_kafka_consumer_poll(kafka->client, 0);
    if (kafka->delivered == NULL && timeout > 0)
        kafka->delivered = rd_kafka_consumer_poll(kafka->client, (int)(timeout / ZD_MILLISECOND));
    const rd_kafka_message_t *message = kafka->delivered;
    *out = (zd_delivery){.kind = ZD_NOTHING};
    if (message == NULL)
        return true;

    out->topic = message->rkt ? rd_kafka_topic_name(message->rkt) : "";
    out->partition = message->partition;
    out->offset = message->offset;
    if (message->err != RD_KAFKA_RESP_ERR_NO_ERROR)
        return take_error(kafka, message, out, err);

    int64_t time_ms = rd_kafka_message_timestamp(message, NULL);
    out->kind = ZD_MESSAGE;
    out->time =
        time_ms > 0 && time_ms < ZD_TIME_MAX / ZD_MILLISECOND ? time_ms * ZD_MILLISECOND : 0;
    out->key = (zd_slice){message->key, message->key_len};
    out->value = (zd_slice){message->payload, message->len};
    out->header_ids = read_header_ids(message, out->key, out->value);
    keep_fetchers_awake(kafka, message->len);
    return true;
}

bool zd_kafka_poll(zd_kafka *kafka, int64_t timeout, zd_delivery *out, zd_error *err)
{
    if (!zd_kafka_next(kafka, timeout, out, err))
        return false;
    if (!kafka->refused_response)
        return true;
    /* librdkafka would retry the oversized fetch forever, and does not say which partition caused
     * it. */
    kafka->refused_response = false;
    return zd_kafka_check_sizes(kafka, err);
}
