/* Creates the internal topic, and queries its offsets. Any thread may call these. */
#pragma once

#include "cluster_metadata.h"

#include "zipperd/input/kafka_cluster.h"

#include <stdatomic.h>

typedef struct {
    const zd_config *config;
    const zd_cluster_metadata *metadata;
    zd_kafka *kafka; /* for metadata and admin requests */
    atomic_bool was_made, seen, gone;
} zd_internal_topic;

bool zd_internal_topic_open(zd_internal_topic *topic, const zd_config *config,
                            const zd_cluster_metadata *metadata, zd_error *err);
void zd_internal_topic_close(zd_internal_topic *topic);

/* Creates the topic, unless it was created before. Any failure may be temporary, and has the kind
 * ZD_ERROR_RETRY. */
bool zd_internal_topic_ensure(zd_internal_topic *topic, zd_error *err);
/* If the storage fails to tell, the answer is yes. */
bool zd_internal_topic_was_made(const zd_internal_topic *topic);
/* Creates another topic of the cluster's, unless that exists. The plan gets the config's limits. */
bool zd_internal_topic_ensure_other(zd_internal_topic *topic, zd_topic_plan plan, zd_error *err);
size_t zd_internal_topic_message_bytes_max(const zd_config *config);
/* Discards the Kafka client's connection events, which would pile up. Only one thread may call
 * it. */
void zd_internal_topic_discard_events(zd_internal_topic *topic);
/* Lists the ZD_EARLIEST or ZD_LATEST offset of each shard's partition. */
bool zd_internal_topic_offsets(zd_internal_topic *topic, int64_t when, zd_partition_offsets *out,
                               zd_error *err);
