/* Declarations shared by the files that wrap librdkafka. */
#pragma once

#include "zipperd/base/log.h"
#include "zipperd/input/kafka.h"

#include <librdkafka/rdkafka.h>
#include <pthread.h>

/* About what librdkafka spends on a message besides its bytes, rounded up generously. */
enum { ZD_KAFKA_MESSAGE_OVERHEAD = 512 };

struct zd_kafka {
    const zd_config *config;
    rd_kafka_t *client;
    zd_throttle throttle;
    void *user; /* the membership or producer that is built on it, for their callbacks */

    /* Only the polling thread uses this group of members. */
    rd_kafka_topic_partition_list_t *reading; /* assigned and not paused, with where each started */
    rd_kafka_message_t *delivered;
    /* the fetch queue's limit, and the bytes consumed since the fetchers were last woken */
    size_t queue_bytes, taken_bytes;
    bool refused_response; /* librdkafka rejected a response as too large */

    pthread_mutex_t peeking; /* guards the peeker */
    zd_kafka *peeker;        /* NULL until it is needed */

    pthread_mutex_t lock;
    char last_failure[512]; /* the last connection failure, which explains a timeout */
};

/* kafka_client.c */

/* The settings that differ between kinds of client. */
typedef struct {
    rd_kafka_type_t type;
    size_t partition_bytes; /* the bytes that a consumer fetches per partition at a time */
    /* Each list alternates names and values, and ends with NULL. The user's properties override
     * `defaults`, and `fixed` overrides the user's properties. */
    const char *const *defaults, *const *fixed;
    void (*set_callbacks)(rd_kafka_conf_t *conf);
    void *user;
} zd_kafka_role;

zd_kafka *zd_kafka_open_as(const zd_config *config, zd_kafka_role role, zd_error *err);
/* A client that fetches little at a time. */
zd_kafka *zd_kafka_open_peeker(const zd_config *config, zd_error *err);
/* Returns the effective value of a numeric librdkafka property. */
size_t zd_kafka_setting(const zd_kafka *kafka, const char *name);

/* kafka_failure.c */

/* Records librdkafka's message about a failed connection. Empty text clears it. */
void zd_kafka_note_failure(zd_kafka *kafka, const char *text);
/* Says plainly why a request got no answer. */
bool zd_kafka_fail(zd_kafka *kafka, const char *doing, rd_kafka_resp_err_t code, zd_error *err);

/* kafka_topics.c */
rd_kafka_topic_partition_list_t *zd_kafka_list(const zd_partition_offsets *partitions);
void zd_kafka_list_free(rd_kafka_topic_partition_list_t **list);

/* kafka_consumer.c */

/* Like zd_kafka_poll, but the caller must handle `refused_response`. */
bool zd_kafka_next(zd_kafka *kafka, int64_t timeout, zd_delivery *out, zd_error *err);

/* kafka_peek.c */

/* Fails if a partition that is being read has come to a message that is too large to fetch. */
bool zd_kafka_check_sizes(zd_kafka *kafka, zd_error *err);
