/* The internal topic, apart from its messages. Any thread may call these. */
#pragma once

#include "cluster_metadata.h"

#include "zipperd/kafka_cluster.h"

#include <stdatomic.h>

typedef struct {
    const zd_config *config;
    const zd_cluster_metadata *metadata;
    zd_kafka *kafka; /* for questions */
    atomic_bool seen, gone;
} zd_internal_topic;

bool zd_topic_open(zd_internal_topic *topic, const zd_config *config,
                   const zd_cluster_metadata *metadata, zd_error *err);
void zd_topic_close(zd_internal_topic *topic);

/* Makes it, unless it was ever made before. Any failure may pass, and has err->busy. */
bool zd_topic_ensure(zd_internal_topic *topic, zd_error *err);
size_t zd_topic_message_bytes_max(const zd_config *config);
/* Lets go of the client's news of connections, which would pile up. One thread only. */
void zd_topic_tidy(zd_internal_topic *topic);
/* Each shard's partition at ZD_EARLIEST or ZD_LATEST. */
bool zd_topic_offsets(zd_internal_topic *topic, int64_t when, zd_partition_offsets *out,
                      zd_error *err);
