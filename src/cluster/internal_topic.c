#include "internal_topic.h"

#include "zipperd/base/clock.h"

#include <poll.h>
#include <stdlib.h>

static const int64_t request_timeout = 3 * ZD_SECOND;
static const int retry_delay_ms = 100;

bool zd_internal_topic_open(zd_internal_topic *topic, const zd_config *config,
                            const zd_cluster_metadata *metadata, zd_error *err)
{
    *topic = (zd_internal_topic){config, metadata, .kafka = zd_kafka_open(config, err)};
    return topic->kafka != NULL;
}

void zd_internal_topic_close(zd_internal_topic *topic)
{
    zd_kafka_close(topic->kafka);
    topic->kafka = NULL;
}

void zd_internal_topic_discard_events(zd_internal_topic *topic)
{
    zd_kafka_poll(topic->kafka, 0, &(zd_delivery){0}, &(zd_error){0});
}

size_t zd_internal_topic_message_bytes_max(const zd_config *config)
{
    ZD_EACH (property, config->kafka.properties)
        if (strcmp(property->name, "message.max.bytes") == 0)
            return strtoull(property->value, NULL, 10);
    return 96 * ZD_MIB; /* a broker takes requests of up to 100 MiB */
}

static bool is_named(const void *name, const char *topic)
{
    return strcmp(name, topic) == 0;
}

static bool find_if_exists(zd_internal_topic *topic, const char *name, bool *out, zd_error *err)
{
    ZD_SCOPED(zd_partition_offsets_free) zd_partition_offsets partitions = {0};
    bool ok = zd_kafka_partitions(topic->kafka, is_named, name, request_timeout, &partitions, err);
    *out = partitions.count > 0;
    return ok;
}

static bool create(zd_internal_topic *topic, zd_topic_plan plan, zd_error *err)
{
    plan.replicas = topic->config->cluster.replicas;
    plan.message_bytes_max = zd_internal_topic_message_bytes_max(topic->config);
    if (!zd_cluster_metadata_check_current(topic->metadata, err))
        return false;
    if (!zd_kafka_create_topic(topic->kafka, &plan, err))
        return zd_fail(err, "%s (see cluster.replicas, and what Kafka allows this client)",
                       err->text);
    /* A client that asks for the topic too soon keeps believing that it does not exist. */
    bool exists = false;
    for (int64_t since = zd_uptime(); !exists && zd_uptime() - since < request_timeout;) {
        if (!find_if_exists(topic, plan.name, &exists, err))
            return false;
        poll(NULL, 0, exists ? 0 : retry_delay_ms);
    }
    return true;
}

bool zd_internal_topic_ensure_other(zd_internal_topic *topic, zd_topic_plan plan, zd_error *err)
{
    bool exists;
    return find_if_exists(topic, plan.name, &exists, err) && (exists || create(topic, plan, err));
}

bool zd_internal_topic_was_made(const zd_internal_topic *topic)
{
    ZD_SCOPED(zd_text_free) char *marker = zd_cluster_metadata_path(topic->metadata, "topic");
    return zd_storage_exists(topic->metadata->storage, marker);
}

static bool ensure(zd_internal_topic *topic, zd_error *err)
{
    const zd_cluster_metadata *metadata = topic->metadata;
    /* A recreated topic would reuse its offsets, and the shards would skip those messages. */
    ZD_SCOPED(zd_text_free) char *marker = zd_cluster_metadata_path(metadata, "topic");
    if (!topic->was_made && zd_storage_stat(metadata->storage, marker, &(zd_file_info){0}, err))
        topic->was_made = true;
    bool made_before = topic->was_made, exists;
    if ((!made_before && err->kind != ZD_ERROR_NOT_FOUND) ||
        !find_if_exists(topic, metadata->topic, &exists, err))
        return false;
    topic->gone = made_before && !exists;
    if (made_before)
        return exists ||
               zd_fail(err,
                       "Kafka at %s no longer has the cluster's topic %s. If it is gone for good, "
                       "stop the nodes and run `zipperd reshard --force`",
                       topic->config->kafka.brokers, metadata->topic);
    return (exists ||
            create(topic, (zd_topic_plan){metadata->topic, .partitions = metadata->shards}, err)) &&
           zd_storage_put(metadata->storage, marker, zd_slice_of(metadata->topic),
                          ZD_PUT_REPLACE | ZD_PUT_DURABLE, err);
}

bool zd_internal_topic_ensure(zd_internal_topic *topic, zd_error *err)
{
    bool ok = topic->seen || ensure(topic, err);
    topic->seen = ok;
    if (!ok)
        err->kind = ZD_ERROR_RETRY;
    return ok;
}

bool zd_internal_topic_offsets(zd_internal_topic *topic, int64_t when, zd_partition_offsets *out,
                               zd_error *err)
{
    const zd_cluster_metadata *metadata = topic->metadata;
    for (int shard = 0; shard < metadata->shards; shard++)
        zd_partition_offsets_add(out, metadata->topic, shard, 0);
    int64_t *offsets = zd_alloc(out->count, sizeof *offsets);
    /* A topic that was just made has no leaders for a moment. */
    bool ok = false;
    for (int64_t since = zd_uptime(); !ok && zd_uptime() - since < request_timeout;) {
        ok = zd_internal_topic_ensure(topic, err) &&
             zd_kafka_offsets(topic->kafka, out, when, request_timeout, offsets, err);
        poll(NULL, 0, ok ? 0 : retry_delay_ms);
    }
    for (size_t i = 0; i < out->count; i++)
        out->items[i].offset = offsets[i];
    free(offsets);
    topic->seen = ok; /* after a failure, the next call checks whether the topic is gone */
    return ok;
}
