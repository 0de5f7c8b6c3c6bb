/* A Kafka consumer that keeps its own offsets. One thread polls for messages. Other threads may
 * request metadata and offsets. */
#pragma once

#include "zipperd/config/config.h"
#include "zipperd/decode/schema_id.h"

typedef struct zd_kafka zd_kafka;

/* Does not wait for a broker, so it fails only if the config is invalid. */
zd_kafka *zd_kafka_open(const zd_config *config, zd_error *err);
/* The same, for a client that stays open while its partitions are idle. */
zd_kafka *zd_kafka_open_live(const zd_config *config, zd_error *err);
/* The same, for a client that only reads, and takes messages of up to that size. */
zd_kafka *zd_kafka_open_reader(const zd_config *config, size_t message_bytes_max, zd_error *err);
/* Accepts NULL. */
void zd_kafka_close(zd_kafka *kafka);

typedef struct {
    char *topic;
    int32_t partition;
    int64_t offset;
} zd_partition_offset;

typedef ZD_LIST(zd_partition_offset) zd_partition_offsets;

/* Copies the topic. */
void zd_partition_offsets_add(zd_partition_offsets *partitions, const char *topic,
                              int32_t partition, int64_t offset);
/* The list must be sorted by topic and partition. Returns NULL if the partition is not in the
 * list. */
const zd_partition_offset *zd_partition_offsets_find(const zd_partition_offsets *partitions,
                                                     const char *topic, int32_t partition);
zd_partition_offsets zd_partition_offsets_copy(const zd_partition_offsets *partitions);
bool zd_partition_offsets_have_topic(const zd_partition_offsets *partitions, const char *topic);
/* Whether both list the same partitions in the same order, at any offsets. */
bool zd_same_partitions(const zd_partition_offsets *a, const zd_partition_offsets *b);
void zd_partition_offsets_sort(zd_partition_offsets *partitions);
void zd_partition_offsets_free(zd_partition_offsets *partitions);

/* The offset of a partition that has no leader, or whose leader does not answer. */
#define ZD_UNKNOWN_OFFSET ((int64_t)-1)

/* Lists every partition of the topics that `wanted` accepts, sorted by topic and partition. Each
 * offset is 0, or ZD_UNKNOWN_OFFSET if the partition has no leader. */
bool zd_kafka_partitions(zd_kafka *kafka, bool (*wanted)(const void *context, const char *topic),
                         const void *context, int64_t timeout, zd_partition_offsets *out,
                         zd_error *err);

#define ZD_EARLIEST INT64_MIN
#define ZD_LATEST INT64_MAX

/* Finds, for each partition, the offset of the first message at or after `when`, or else the
 * partition's end offset. `when` is an instant, ZD_EARLIEST or ZD_LATEST. */
bool zd_kafka_offsets(zd_kafka *kafka, const zd_partition_offsets *partitions, int64_t when,
                      int64_t timeout, int64_t *out, zd_error *err);
/* Sets each offset to the partition's start (ZD_EARLIEST) or end (ZD_LATEST), or to
 * ZD_UNKNOWN_OFFSET if its leader does not answer. Skips entries that are already
 * ZD_UNKNOWN_OFFSET. Fails only if no broker, or no leader, answers. */
bool zd_kafka_available_offsets(zd_kafka *kafka, zd_partition_offsets *partitions, int64_t when,
                                int64_t timeout, zd_error *err);

/* As the offset of an assignment, this is the oldest that the partition has. */
#define ZD_OLDEST_OFFSET ((int64_t)-2)

/* Starts reading these partitions from these offsets, replacing the previous assignment. */
bool zd_kafka_assign(zd_kafka *kafka, const zd_partition_offsets *partitions, zd_error *err);
/* Stops fetching a partition that is read far enough. */
void zd_kafka_pause(zd_kafka *kafka, const char *topic, int32_t partition);

typedef struct {
    enum {
        ZD_NOTHING,
        ZD_MESSAGE,
        ZD_PARTITION_END, /* the offset is that of the next message to come */
        ZD_OUT_OF_RANGE,  /* the partition no longer has the offset that was asked for */
    } kind;
    const char *topic;
    int32_t partition;
    int64_t offset, time; /* time is 0 if the message has none */
    zd_slice key, value;
    zd_header_ids header_ids;
} zd_delivery;

/* The delivery is valid until the next call. A transient error is logged and is not a failure. */
bool zd_kafka_poll(zd_kafka *kafka, int64_t timeout, zd_delivery *out, zd_error *err);

typedef bool zd_sample_taker(void *context, const zd_delivery *delivery, zd_error *err);

/* Passes `take` about `count` of each topic's oldest messages, and then as many of its newest. No
 * message is passed twice. The lists have the start and the end of the same partitions, sorted.
 * It skips a partition with an unknown offset, and leaves the consumer with no assignment. */
bool zd_kafka_sample(zd_kafka *kafka, const zd_partition_offsets *starts,
                     const zd_partition_offsets *ends, int64_t count, zd_sample_taker *take,
                     void *context, zd_error *err);

typedef void zd_peek_taker(void *context, const zd_delivery *delivery);

/* Passes `take` the first delivery at each partition offset, without moving the consumer. Skips a
 * partition that cannot be read within the timeout. */
bool zd_kafka_peek(zd_kafka *kafka, const zd_partition_offsets *partitions, int64_t timeout,
                   zd_peek_taker *take, void *context, zd_error *err);

/* Copies offsets to the consumer group, for the sake of lag tools. Nothing depends on the group, so
 * a failure is only logged. Use from one thread at a time. */
typedef struct zd_committer zd_committer;

zd_committer *zd_committer_open(const zd_config *config, zd_error *err);
/* Its client, which consumes nothing. Any thread may send other requests through it. */
zd_kafka *zd_committer_client(const zd_committer *committer);
/* Never waits. Sends nothing while an earlier commit is unanswered. */
void zd_committer_send(zd_committer *committer, const zd_partition_offsets *offsets);
/* Waits up to a second for the last commit, unless commits have been failing. */
void zd_committer_finish(zd_committer *committer, const zd_partition_offsets *offsets);
/* Accepts NULL. */
void zd_committer_close(zd_committer *committer);

/* A broker inside this process, for the demo. */
typedef struct zd_embedded_broker zd_embedded_broker;

zd_embedded_broker *zd_embedded_broker_start(const char *topic, int partitions, zd_error *err);
const char *zd_embedded_broker_address(const zd_embedded_broker *broker);
bool zd_embedded_broker_send(zd_embedded_broker *broker, int32_t partition, zd_slice value,
                             zd_error *err);
/* Returns once the broker has acknowledged every message that was sent. */
bool zd_embedded_broker_drain(zd_embedded_broker *broker, zd_error *err);
/* Accepts NULL. */
void zd_embedded_broker_stop(zd_embedded_broker *broker);
