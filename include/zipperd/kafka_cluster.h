/* What only a cluster asks of Kafka: groups, a producer, and a topic of its own. */
#pragma once

#include "zipperd/file.h"
#include "zipperd/kafka.h"

/* A place in a consumer group. It says which partitions are this process's, and reads none. */
typedef struct zd_membership zd_membership;

typedef struct {
    const char *group;
    /* Only what moves is taken away. Such a member must commit nothing: a commit that meets a
     * rebalance would have librdkafka give up all of its partitions. */
    bool cooperative;

    /* Called on the membership's thread. The rebalance waits for them. Unless a loss is `orderly`,
     * the partitions may have their next owner already. */
    void *context;
    void (*gain)(void *context, const zd_partition_offsets *places);
    void (*lose)(void *context, const zd_partition_offsets *places, bool orderly);
} zd_membership_settings;

/* Does not wait for a broker. It joins once it has a subscription. */
zd_membership *zd_membership_start(const zd_config *config, zd_membership_settings settings,
                                   zd_error *err);
/* Leaves, with no call to `lose`. Accepts NULL. */
void zd_membership_stop(zd_membership *membership);
/* To the topics of these places, which are in order. One thread at a time. */
void zd_membership_subscribe(zd_membership *membership, const zd_partition_offsets *places);
/* Within this long, a member that the group has dropped is told so. */
int64_t zd_membership_session(const zd_membership *membership);
/* As zd_kafka_commit, with a note beside each offset. */
bool zd_membership_commit(zd_membership *membership, const zd_partition_offsets *places,
                          const zd_names *notes);

/* Moves each place to the offset that kafka.group has for it, or to -1, and lists their notes. */
bool zd_kafka_committed(zd_kafka *kafka, zd_partition_offsets *places, int64_t timeout,
                        zd_names *notes, zd_error *err);

/* Writes to one topic. A partition gets all of the messages in order, or else some of the first and
 * no others. It tries for as long as it lives. Any thread may use it. */
typedef struct zd_producer zd_producer;

zd_producer *zd_producer_open(const zd_config *config, const char *topic, int partitions,
                              size_t message_bytes_max, zd_error *err);
/* Drops what is not yet acknowledged. Accepts NULL. */
void zd_producer_close(zd_producer *producer);
/* Copies the value, and never waits. */
bool zd_producer_send(zd_producer *producer, int partition, zd_slice value, zd_error *err);
/* These two set err->busy if more time is all that they lack. */
bool zd_producer_wait_for_room(zd_producer *producer, int64_t timeout, zd_error *err);
/* Waits until all that was sent before the call is acknowledged. */
bool zd_producer_settle(zd_producer *producer, int64_t timeout, zd_error *err);

typedef struct {
    const char *name;
    int partitions;
    int replicas; /* 0 for three, or as many as there are brokers */
    size_t message_bytes_max;
} zd_topic_plan;

/* It keeps each message until it is trimmed. That it is there already is no failure. */
bool zd_kafka_create_topic(zd_kafka *kafka, const zd_topic_plan *plan, zd_error *err);
/* That it is gone already is no failure. */
bool zd_kafka_delete_topic(zd_kafka *kafka, const char *topic, zd_error *err);
/* Deletes the messages below the place's offset. */
bool zd_kafka_trim(zd_kafka *kafka, zd_partition_offset place, zd_error *err);
