/* librdkafka's mock cluster, with a producer. It speaks the real protocol on a loopback port, but
 * keeps only about 5 MB of each partition. */
#include "kafka_client.h"

#include <librdkafka/rdkafka_mock.h>
#include <stdlib.h>
#include <syslog.h>

struct zd_embedded_broker {
    rd_kafka_t *producer;
    char *topic;
    rd_kafka_resp_err_t failure;
};

static void on_delivery_report(rd_kafka_t *producer, const rd_kafka_message_t *message,
                               void *context)
{
    (void)producer;
    if (message->err != RD_KAFKA_RESP_ERR_NO_ERROR)
        ((zd_embedded_broker *)context)->failure = message->err;
}

static void on_log_line(const rd_kafka_t *producer, int level, const char *facility,
                        const char *text)
{
    (void)producer, (void)facility;
    zd_log(level <= LOG_ERR ? ZD_WARNING : ZD_DEBUG, "librdkafka: %s", text);
}

static bool check(rd_kafka_resp_err_t code, zd_error *err)
{
    return code == RD_KAFKA_RESP_ERR_NO_ERROR ||
           zd_fail(err, "the embedded broker failed: %s", rd_kafka_err2str(code));
}

zd_embedded_broker *zd_embedded_broker_start(const char *topic, int partitions, zd_error *err)
{
    zd_embedded_broker *broker = zd_alloc(1, sizeof *broker);
    broker->topic = zd_format("%s", topic);
    rd_kafka_conf_t *conf = rd_kafka_conf_new();
    rd_kafka_conf_set(conf, "test.mock.num.brokers", "1", NULL, 0);
    rd_kafka_conf_set(conf, "compression.type", "lz4", NULL, 0);
    rd_kafka_conf_set(conf, "queue.buffering.max.messages", "1000000", NULL, 0);
    rd_kafka_conf_set_log_cb(conf, on_log_line);
    rd_kafka_conf_set_opaque(conf, broker);
    rd_kafka_conf_set_dr_msg_cb(conf, on_delivery_report);

    char fault[512];
    broker->producer = rd_kafka_new(RD_KAFKA_PRODUCER, conf, fault, sizeof fault);
    if (broker->producer == NULL) {
        rd_kafka_conf_destroy(conf);
        zd_fail(err, "cannot start the embedded broker: %s", fault);
    } else if (check(rd_kafka_mock_topic_create(rd_kafka_handle_mock_cluster(broker->producer),
                                                topic, partitions, 1),
                     err)) {
        return broker;
    }
    zd_embedded_broker_stop(broker);
    return NULL;
}

const char *zd_embedded_broker_address(const zd_embedded_broker *broker)
{
    return rd_kafka_mock_cluster_bootstraps(rd_kafka_handle_mock_cluster(broker->producer));
}

bool zd_embedded_broker_send(zd_embedded_broker *broker, int32_t partition, zd_slice value,
                             zd_error *err)
{
    rd_kafka_poll(broker->producer, 0);
    return check(rd_kafka_producev(broker->producer, RD_KAFKA_V_TOPIC(broker->topic),
                                   RD_KAFKA_V_PARTITION(partition),
                                   RD_KAFKA_V_VALUE((void *)value.data, value.len),
                                   RD_KAFKA_V_MSGFLAGS(RD_KAFKA_MSG_F_COPY), RD_KAFKA_V_END),
                 err);
}

bool zd_embedded_broker_drain(zd_embedded_broker *broker, zd_error *err)
{
    return check(rd_kafka_flush(broker->producer, 30000), err) && check(broker->failure, err);
}

void zd_embedded_broker_stop(zd_embedded_broker *broker)
{
    if (broker == NULL)
        return;
    if (broker->producer != NULL)
        rd_kafka_destroy(broker->producer);
    free(broker->topic);
    free(broker);
}
