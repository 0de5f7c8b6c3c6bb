/* Kafka features that only a cluster needs: consumer groups, a producer and topic
 * administration. */
#pragma once

#include "zipperd/base/file.h"
#include "zipperd/input/kafka.h"

/* Membership of a consumer group. It reports which partitions are assigned to this process, but
 * does not fetch from them. */
typedef struct zd_membership zd_membership;

typedef struct {
    const char *group;
    /* With cooperative rebalancing, only the partitions that move are revoked. A cooperative member
     * must not commit offsets: a commit during a rebalance makes librdkafka give up all of its
     * partitions. */
    bool cooperative;

    /* The callbacks run on the membership's thread, and the rebalance waits for them. Unless a loss
     * is `orderly`, the partitions may already have their next owner. */
    void *context;
    void (*gain)(void *context, const zd_partition_offsets *partitions);
    void (*lose)(void *context, const zd_partition_offsets *partitions, bool orderly);
} zd_membership_settings;

/* Does not wait for a broker. The member joins the group once it has a subscription. */
zd_membership *zd_membership_start(const zd_config *config, zd_membership_settings settings,
                                   zd_error *err);
/* Leaves the group without calling `lose`. Accepts NULL. */
void zd_membership_stop(zd_membership *membership);
/* Subscribes to the topics of these partitions, which must be sorted. Call from one thread at a
 * time. */
void zd_membership_subscribe(zd_membership *membership, const zd_partition_offsets *partitions);
/* The session timeout. A member that the group has dropped finds out within this time. */
int64_t zd_membership_session(const zd_membership *membership);
/* Commits the offsets, each with its note as commit metadata. Returns false unless the broker
 * confirms the commit within a second. */
bool zd_membership_commit(zd_membership *membership, const zd_partition_offsets *partitions,
                          const zd_names *notes);

/* Sets each offset to the one committed for kafka.group, or to -1, and appends each commit's
 * metadata to `notes`. */
bool zd_kafka_committed(zd_kafka *kafka, zd_partition_offsets *partitions, int64_t timeout,
                        zd_names *notes, zd_error *err);

/* Writes to one topic. Each partition receives its messages in order and without gaps, though a
 * failure may lose the last ones. The producer retries until it is closed. Any thread may use
 * it. */
typedef struct zd_producer zd_producer;

zd_producer *zd_producer_open(const zd_config *config, const char *topic, int partitions,
                              size_t message_bytes_max, zd_error *err);
/* Discards the messages that are not yet acknowledged. Accepts NULL. */
void zd_producer_close(zd_producer *producer);
/* Copies the value, and never waits. */
bool zd_producer_send(zd_producer *producer, int partition, zd_slice value, zd_error *err);
/* This function and the next fail with ZD_ERROR_RETRY on a timeout, so that the caller can try
 * again. */
bool zd_producer_wait_for_room(zd_producer *producer, int64_t timeout, zd_error *err);
/* Waits until every message sent before the call is acknowledged. */
bool zd_producer_flush(zd_producer *producer, int64_t timeout, zd_error *err);

/* Writes to one topic, and gives a message up after some seconds. Any thread may use it. */
typedef struct zd_sender zd_sender;

zd_sender *zd_sender_open(const zd_config *config, const char *topic, size_t message_bytes_max,
                          zd_error *err);
/* Gives the messages that are on their way a moment to arrive. Accepts NULL. */
void zd_sender_close(zd_sender *sender);
/* Waits until the broker has the message, and sets *time to its timestamp. A failure that may pass
 * has the kind ZD_ERROR_RETRY. */
bool zd_sender_send(zd_sender *sender, int partition, zd_slice value, int64_t *time, zd_error *err);
/* Does not wait, and only logs a failure. */
void zd_sender_post(zd_sender *sender, int partition, zd_slice value);

typedef struct {
    const char *name;
    int partitions;
    int replicas; /* 0 for three, or as many as there are brokers */
    size_t message_bytes_max;
    /* Its messages get the broker's time, and expire after some minutes. Otherwise each is kept
     * until it is trimmed. */
    bool is_transient;
} zd_topic_plan;

/* Succeeds if the topic exists. */
bool zd_kafka_create_topic(zd_kafka *kafka, const zd_topic_plan *plan, zd_error *err);
/* Succeeds if the topic does not exist. */
bool zd_kafka_delete_topic(zd_kafka *kafka, const char *topic, zd_error *err);
/* Deletes the partition's messages below the given offset. */
bool zd_kafka_trim(zd_kafka *kafka, zd_partition_offset entry, zd_error *err);
