/* Explains why a request got no answer. librdkafka reports only a timeout, and logs the cause
 * separately. */
#include "kafka_client.h"

#include "zipperd/base/thread.h"

#include <stdio.h>

/* Older librdkafka versions repeat the SCRAM nonce, which Kafka 4 treats as a wrong password. */
static const int first_version_with_valid_scram = 0x020601ff;

static const struct {
    const char *sign; /* a substring of librdkafka's message */
    const char *action, *advice;
} causes[] = {
    {"SASL authentication error", "log in to", "sasl.username, sasl.password and sasl.mechanism"},
    {"certificate verify failed", "set up TLS with", "ssl.ca.location and the broker's name"},
    {"SSL alert", "set up TLS with", "ssl.certificate.location and ssl.key.location"},
    {"SSL handshake failed", "set up TLS with", "security.protocol and the broker's port"},
    {"", "reach", "that a broker is up, and the kafka settings"},
};

void zd_kafka_note_failure(zd_kafka *kafka, const char *text)
{
    /* The timings at the end of the message differ between retries, and explain nothing. */
    const char *timings = strstr(text, " (after ");
    int len = (int)(timings ? (size_t)(timings - text) : strlen(text));
    ZD_LOCK(&kafka->lock);
    (void)snprintf(kafka->last_failure, sizeof kafka->last_failure, "%.*s", len, text);
}

static bool is_unreachable(rd_kafka_resp_err_t code)
{
    return code == RD_KAFKA_RESP_ERR__TRANSPORT || code == RD_KAFKA_RESP_ERR__TIMED_OUT ||
           code == RD_KAFKA_RESP_ERR__TIMED_OUT_QUEUE ||
           code == RD_KAFKA_RESP_ERR__ALL_BROKERS_DOWN;
}

bool zd_kafka_fail(zd_kafka *kafka, const char *doing, rd_kafka_resp_err_t code, zd_error *err)
{
    const zd_config *config = kafka->config;
    if (!is_unreachable(code))
        return zd_fail(err, "cannot %s from Kafka at %s: %s", doing, config->kafka.brokers,
                       rd_kafka_err2str(code));

    ZD_LOCK(&kafka->lock);
    const char *failure = *kafka->last_failure ? kafka->last_failure : "no answer";
    size_t i = 0;
    while (strstr(failure, causes[i].sign) == NULL)
        i++;
    zd_fail(err, "cannot %s Kafka at %s (%s); check %s in %s", causes[i].action,
            config->kafka.brokers, failure, causes[i].advice, config->path);
    if (strstr(failure, "SCRAM") != NULL && rd_kafka_version() < first_version_with_valid_scram)
        zd_fail(err, "%s. With Kafka 4, SCRAM needs librdkafka 2.6.1 or later, and this is %s",
                err->text, rd_kafka_version_str());
    return false;
}
