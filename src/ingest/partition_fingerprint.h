/* Finds partitions whose topic was deleted and made again since they were read. */
#pragma once

#include "zipperd/ingest/sink.h"

/* The round number that checks every partition. */
enum { ZD_THOROUGH = 0 };

/* Sets one element of `recreated` for each partition, and skips the partitions whose offset is
 * ZD_UNKNOWN_OFFSET. A caller that checks regularly numbers its rounds from 1, so that each round
 * checks different idle partitions. */
bool zd_find_recreated(const zd_ingest_state *state, zd_kafka *kafka,
                       const zd_partition_offsets *offsets, unsigned round, int64_t timeout,
                       bool *recreated, zd_error *err);
/* The same as a thorough round, but it stores nothing. */
bool zd_check_recreated(const zd_ingest_state *state, zd_kafka *kafka,
                        const zd_partition_offsets *offsets, int64_t timeout, bool *recreated,
                        zd_error *err);

typedef struct {
    uint64_t source;
    int64_t offset;
    uint64_t digest;
} zd_first_message;

typedef ZD_LIST(zd_first_message) zd_first_messages;

/* Stores each of these messages as the trusted fingerprint of its partition, and empties the
 * list. */
bool zd_trust_first_messages(const zd_ingest_state *state, zd_first_messages *first_messages,
                             zd_error *err);
