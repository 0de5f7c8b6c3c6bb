/* How far ingestion is behind Kafka, and what keeps it from reading. */
#pragma once

#include "zipperd/ingest/sink.h"

typedef struct {
    const char *topic;
    int32_t partition;
    int64_t offset, end; /* `end` may be ZD_UNKNOWN_OFFSET */
    double seconds;      /* the age of the oldest unread message, or below 0 if it is not known */
} zd_lag;

/* Zero is an empty status. */
typedef struct {
    bool up;
    zd_error problem; /* its text is empty if nothing keeps messages from being read */
    uint64_t missed_messages;
    ZD_LIST(zd_lag) partitions;
    zd_arena arena;
} zd_kafka_status;

/* Copies the topic. */
void zd_kafka_status_add(zd_kafka_status *status, zd_lag lag);
void zd_kafka_status_free(zd_kafka_status *status);
/* The number of unread messages in a partition, or in all. Each is -1 if it is not known. */
int64_t zd_lag_messages(const zd_lag *lag);
int64_t zd_kafka_status_lag(const zd_kafka_status *status);

/* Compares the saved offsets with the broker's, and adds the problems that this shows. It changes
 * nothing, and needs no running ingestion. */
void zd_measure_saved_lag(const zd_ingest_state *state, zd_kafka_status *out,
                          zd_problems *problems);

/* These three are problems of all tables. */
void zd_add_kafka_down(zd_problems *problems, const char *cause);
void zd_add_intake_stalled(zd_problems *problems, const char *cause);
void zd_add_registry_pause(zd_problems *problems);
extern const char zd_registry_pause[]; /* the message of the last one */
