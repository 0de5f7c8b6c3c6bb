/* An idempotent producer that leaves no gaps. Callers bound its memory by calling
 * zd_producer_wait_for_room. */
#include "kafka_client.h"

#include "zipperd/base/clock.h"
#include "zipperd/base/thread.h"
#include "zipperd/input/kafka_cluster.h"

#include <stdlib.h>

static const int poll_timeout_ms = 100;

struct zd_producer {
    zd_kafka *kafka;
    char *topic;
    int partitions;
    size_t held_bytes_max;
    pthread_t listener;
    atomic_bool closing;

    pthread_mutex_t lock; /* guards the rest */
    pthread_cond_t answered;
    uint64_t *sent, *acknowledged; /* counts, for each partition */
    size_t held_bytes;
    rd_kafka_resp_err_t failure; /* the first error; nothing is sent after it */
};

static void on_delivery_report(rd_kafka_t *client, const rd_kafka_message_t *message, void *context)
{
    (void)client;
    zd_producer *producer = ((zd_kafka *)context)->user;
    ZD_LOCK(&producer->lock);
    producer->held_bytes -= message->len + ZD_KAFKA_MESSAGE_OVERHEAD;
    if (producer->failure == RD_KAFKA_RESP_ERR_NO_ERROR)
        producer->failure = message->err;
    if (producer->failure == RD_KAFKA_RESP_ERR_NO_ERROR)
        producer->acknowledged[message->partition]++;
    pthread_cond_broadcast(&producer->answered);
}

static void set_callbacks(rd_kafka_conf_t *conf)
{
    rd_kafka_conf_set_dr_msg_cb(conf, on_delivery_report);
}

static void *poll_delivery_reports(void *argument)
{
    zd_producer *producer = argument;
    while (!producer->closing)
        rd_kafka_poll(producer->kafka->client, poll_timeout_ms);
    return NULL;
}

zd_producer *zd_producer_open(const zd_config *config, const char *topic, int partitions,
                              size_t message_bytes_max, zd_error *err)
{
    ZD_SCOPED(zd_text_free) char *largest = zd_format("%zu", message_bytes_max);
    const char *const defaults[] = {"compression.type", "lz4", NULL};
    /* clang-format off */
    const char *const fixed[] = {
        "enable.idempotence", "true",
        "enable.gapless.guarantee", "true",
        "message.timeout.ms", "0",
        "allow.auto.create.topics", "false",
        "message.max.bytes", largest,
        "queue.buffering.max.messages", "10000000",
        "queue.buffering.max.kbytes", "2147483647",
        NULL,
    };
    /* clang-format on */
    zd_producer *producer = zd_alloc(1, sizeof *producer);
    *producer = (zd_producer){.partitions = partitions,
                              .held_bytes_max = ZD_MIN(config->memory_bytes / 32, 64 * ZD_MIB),
                              .lock = PTHREAD_MUTEX_INITIALIZER,
                              .answered = PTHREAD_COND_INITIALIZER};
    producer->kafka = zd_kafka_open_as(
        config,
        (zd_kafka_role){RD_KAFKA_PRODUCER, ZD_KIB, defaults, fixed, set_callbacks, producer}, err);
    if (producer->kafka == NULL) {
        free(producer);
        return NULL;
    }
    producer->topic = zd_format("%s", topic);
    producer->sent = zd_alloc((size_t)partitions, sizeof(uint64_t));
    producer->acknowledged = zd_alloc((size_t)partitions, sizeof(uint64_t));
    producer->listener = zd_thread_start("kafka-write", poll_delivery_reports, producer);
    return producer;
}

void zd_producer_close(zd_producer *producer)
{
    if (producer == NULL)
        return;
    producer->closing = true;
    rd_kafka_purge(producer->kafka->client, RD_KAFKA_PURGE_F_QUEUE | RD_KAFKA_PURGE_F_INFLIGHT);
    pthread_join(producer->listener, NULL);
    rd_kafka_poll(producer->kafka->client, 0);
    zd_kafka_close(producer->kafka);
    free(producer->topic);
    free(producer->sent);
    free(producer->acknowledged);
    free(producer);
}

/* The caller of this function and of wait_for_delivery_report must hold the lock. */
static bool check_valid(const zd_producer *producer, zd_error *err)
{
    char cause[512];
    if (producer->failure == RD_KAFKA_RESP_ERR_NO_ERROR)
        return true;
    bool fatal = rd_kafka_fatal_error(producer->kafka->client, cause, sizeof cause) !=
                 RD_KAFKA_RESP_ERR_NO_ERROR;
    return zd_fail(
        err,
        "cannot write to the topic %s of Kafka at %s: %s. Start this again; if that fails too, check "
        "that the topic exists, and that this client may write to it",
        producer->topic, producer->kafka->config->kafka.brokers,
        fatal ? cause : rd_kafka_err2str(producer->failure));
}

static bool wait_for_delivery_report(zd_producer *producer, int64_t deadline, zd_error *err)
{
    int64_t left = deadline - zd_uptime();
    if (left > 0) {
        zd_wait_for(&producer->answered, &producer->lock, left);
        return true;
    }
    zd_fail(err, "Kafka at %s does not acknowledge the writes to %s",
            producer->kafka->config->kafka.brokers, producer->topic);
    err->kind = ZD_ERROR_RETRY;
    return false;
}

bool zd_producer_send(zd_producer *producer, int partition, zd_slice value, zd_error *err)
{
    ZD_LOCK(&producer->lock);
    if (producer->failure == RD_KAFKA_RESP_ERR_NO_ERROR)
        producer->failure = rd_kafka_producev(
            producer->kafka->client, RD_KAFKA_V_TOPIC(producer->topic),
            RD_KAFKA_V_PARTITION(partition), RD_KAFKA_V_VALUE((void *)value.data, value.len),
            RD_KAFKA_V_MSGFLAGS(RD_KAFKA_MSG_F_COPY), RD_KAFKA_V_END);
    producer->sent[partition]++;
    producer->held_bytes += value.len + ZD_KAFKA_MESSAGE_OVERHEAD;
    return check_valid(producer, err);
}

bool zd_producer_wait_for_room(zd_producer *producer, int64_t timeout, zd_error *err)
{
    ZD_LOCK(&producer->lock);
    for (int64_t deadline = zd_uptime() + timeout; check_valid(producer, err);) {
        if (producer->held_bytes < producer->held_bytes_max)
            return true;
        if (!wait_for_delivery_report(producer, deadline, err))
            break;
    }
    return false;
}

bool zd_producer_flush(zd_producer *producer, int64_t timeout, zd_error *err)
{
    ZD_LOCK(&producer->lock);
    size_t count = (size_t)producer->partitions;
    uint64_t *sent = memcpy(zd_alloc(count, sizeof *sent), producer->sent, count * sizeof *sent);
    int64_t deadline = zd_uptime() + timeout;
    bool ok = true;
    for (size_t i = 0; i < count; i++)
        while (ok && producer->acknowledged[i] < sent[i])
            ok = check_valid(producer, err) && wait_for_delivery_report(producer, deadline, err);
    free(sent);
    return ok;
}
