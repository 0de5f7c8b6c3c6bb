/* A producer for messages that are soon out of date, or that their sender repeats by itself. */
#include "kafka_client.h"

#include "zipperd/base/clock.h"
#include "zipperd/base/console.h"
#include "zipperd/input/kafka_cluster.h"

#include <stdatomic.h>
#include <stdlib.h>

static const int poll_timeout_ms = 10, close_timeout_ms = 1000;

struct zd_sender {
    zd_kafka *kafka;
    char *topic;
};

/* Any thread that polls the client may fill it in. */
typedef struct {
    rd_kafka_resp_err_t code;
    int64_t time;
    atomic_bool has_come;
} delivery_report;

/* A timeout only means that Kafka is down, which the requests for offsets report. */
static void log_failure(zd_sender *sender, rd_kafka_resp_err_t code)
{
    if (code != RD_KAFKA_RESP_ERR_NO_ERROR && code != RD_KAFKA_RESP_ERR__MSG_TIMED_OUT &&
        zd_throttle_allows(&sender->kafka->throttle, 1))
        zd_log(ZD_WARNING, "cannot write to the topic %s: %s", sender->topic,
               rd_kafka_err2str(code));
}

static void on_delivery_report(rd_kafka_t *client, const rd_kafka_message_t *message, void *context)
{
    (void)client;
    delivery_report *report = message->_private;
    if (report == NULL) {
        log_failure(((zd_kafka *)context)->user, message->err);
        return;
    }
    report->code = message->err;
    report->time = rd_kafka_message_timestamp(message, NULL) * ZD_MILLISECOND;
    report->has_come = true;
}

static void set_callbacks(rd_kafka_conf_t *conf)
{
    rd_kafka_conf_set_dr_msg_cb(conf, on_delivery_report);
}

zd_sender *zd_sender_open(const zd_config *config, const char *topic, size_t message_bytes_max,
                          zd_error *err)
{
    ZD_SCOPED(zd_text_free) char *largest = zd_format("%zu", message_bytes_max);
    /* clang-format off */
    const char *const fixed[] = {
        "acks", "all",
        "enable.idempotence", "false",
        "max.in.flight", "1",
        "linger.ms", "0",
        "message.timeout.ms", "10000",
        "allow.auto.create.topics", "false",
        "message.max.bytes", largest,
        NULL,
    };
    /* clang-format on */
    zd_sender *sender = zd_alloc(1, sizeof *sender);
    sender->topic = zd_format("%s", topic);
    sender->kafka = zd_kafka_open_as(
        config, (zd_kafka_role){RD_KAFKA_PRODUCER, ZD_KIB, NULL, fixed, set_callbacks, sender},
        err);
    if (sender->kafka != NULL)
        return sender;
    free(sender->topic);
    free(sender);
    return NULL;
}

void zd_sender_close(zd_sender *sender)
{
    if (sender == NULL)
        return;
    rd_kafka_flush(sender->kafka->client, close_timeout_ms);
    zd_kafka_close(sender->kafka);
    free(sender->topic);
    free(sender);
}

static rd_kafka_resp_err_t produce(zd_sender *sender, int partition, zd_slice value,
                                   delivery_report *report)
{
    return rd_kafka_producev(
        sender->kafka->client, RD_KAFKA_V_TOPIC(sender->topic), RD_KAFKA_V_PARTITION(partition),
        RD_KAFKA_V_VALUE((void *)value.data, value.len), RD_KAFKA_V_MSGFLAGS(RD_KAFKA_MSG_F_COPY),
        RD_KAFKA_V_OPAQUE(report), RD_KAFKA_V_END);
}

bool zd_sender_send(zd_sender *sender, int partition, zd_slice value, int64_t *time, zd_error *err)
{
    delivery_report report = {0};
    rd_kafka_resp_err_t code = produce(sender, partition, value, &report);
    if (code == RD_KAFKA_RESP_ERR_NO_ERROR) {
        while (!report.has_come)
            rd_kafka_poll(sender->kafka->client, poll_timeout_ms);
        code = report.code;
        *time = report.time;
    }
    bool is_final = code == RD_KAFKA_RESP_ERR_MSG_SIZE_TOO_LARGE ||
                    code == RD_KAFKA_RESP_ERR_TOPIC_AUTHORIZATION_FAILED;
    return code == RD_KAFKA_RESP_ERR_NO_ERROR ||
           zd_fail_as(err, is_final ? ZD_ERROR_OTHER : ZD_ERROR_RETRY,
                      "cannot write %s to the topic %s of Kafka at %s: %s",
                      zd_count_of(value.len, "byte").text, sender->topic,
                      sender->kafka->config->kafka.brokers, rd_kafka_err2str(code));
}

void zd_sender_post(zd_sender *sender, int partition, zd_slice value)
{
    log_failure(sender, produce(sender, partition, value, NULL));
    rd_kafka_poll(sender->kafka->client, 0);
}
