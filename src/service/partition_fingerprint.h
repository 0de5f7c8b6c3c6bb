/* Finds partitions whose topic was deleted and made again since they were read. */
#pragma once

#include "outlet.h"

/* The round in which every partition is looked at. */
enum { ZD_THOROUGH = 0 };

/* Sets one of `reborn` for each place, and skips those that are ZD_UNKNOWN_OFFSET. A caller that
 * looks regularly counts its rounds from 1, so that idle partitions can take turns. */
bool zd_find_recreated(zd_outlet *outlet, zd_kafka *kafka, const zd_partition_offsets *places,
                       unsigned round, int64_t timeout, bool *recreated, zd_error *err);
/* The same as a thorough round, but it stores nothing. */
bool zd_check_recreated(zd_outlet *outlet, zd_kafka *kafka, const zd_partition_offsets *places,
                        int64_t timeout, bool *recreated, zd_error *err);

typedef struct {
    uint64_t source;
    int64_t offset;
    uint64_t digest;
} zd_first_message;

typedef ZD_LIST(zd_first_message) zd_first_messages;

/* Stores the first message that was read of each of some partitions, and empties the list. */
bool zd_trust_first_messages(zd_outlet *outlet, zd_first_messages *firsts, zd_error *err);
