/* Metadata and offset requests: which partitions exist, and where they start and end. */
#include "kafka_client.h"

#include "zipperd/base/clock.h"

#include <stdlib.h>

void zd_partition_offsets_add(zd_partition_offsets *partitions, const char *topic,
                              int32_t partition, int64_t offset)
{
    ZD_PUSH(*partitions, (zd_partition_offset){zd_format("%s", topic), partition, offset});
}

zd_partition_offsets zd_partition_offsets_copy(const zd_partition_offsets *partitions)
{
    zd_partition_offsets copy = {0};
    ZD_EACH (entry, *partitions)
        zd_partition_offsets_add(&copy, entry->topic, entry->partition, entry->offset);
    return copy;
}

void zd_partition_offsets_free(zd_partition_offsets *partitions)
{
    ZD_EACH (entry, *partitions)
        free(entry->topic);
    free(partitions->items);
    *partitions = (zd_partition_offsets){0};
}

rd_kafka_topic_partition_list_t *zd_kafka_list(const zd_partition_offsets *partitions)
{
    rd_kafka_topic_partition_list_t *list =
        rd_kafka_topic_partition_list_new((int)partitions->count);
    ZD_EACH (entry, *partitions)
        rd_kafka_topic_partition_list_add(list, entry->topic, entry->partition)->offset =
            entry->offset;
    return list;
}

void zd_kafka_list_free(rd_kafka_topic_partition_list_t **list)
{
    rd_kafka_topic_partition_list_destroy(*list);
}

static int compare_partitions(const void *left, const void *right)
{
    const zd_partition_offset *a = left, *b = right;
    int order = strcmp(a->topic, b->topic);
    return order ? order : ZD_COMPARE(a->partition, b->partition);
}

void zd_partition_offsets_sort(zd_partition_offsets *partitions)
{
    ZD_SORT(*partitions, compare_partitions);
}

const zd_partition_offset *zd_partition_offsets_find(const zd_partition_offsets *partitions,
                                                     const char *topic, int32_t partition)
{
    zd_partition_offset wanted = {(char *)topic, partition, 0};
    return partitions->count == 0 ? NULL
                                  : bsearch(&wanted, partitions->items, partitions->count,
                                            sizeof wanted, compare_partitions);
}

bool zd_same_partitions(const zd_partition_offsets *a, const zd_partition_offsets *b)
{
    if (a->count != b->count)
        return false;
    for (size_t i = 0; i < a->count; i++)
        if (a->items[i].partition != b->items[i].partition ||
            strcmp(a->items[i].topic, b->items[i].topic) != 0)
            return false;
    return true;
}

static int compare_to_topic(const void *topic, const void *entry)
{
    return strcmp(topic, ((const zd_partition_offset *)entry)->topic);
}

bool zd_partition_offsets_have_topic(const zd_partition_offsets *partitions, const char *topic)
{
    return partitions->count > 0 && bsearch(topic, partitions->items, partitions->count,
                                            sizeof(zd_partition_offset), compare_to_topic) != NULL;
}

/* NULL on failure. */
static const rd_kafka_metadata_t *get_metadata(zd_kafka *kafka, int64_t timeout, zd_error *err)
{
    const rd_kafka_metadata_t *metadata;
    rd_kafka_resp_err_t code =
        rd_kafka_metadata(kafka->client, true, NULL, &metadata, (int)(timeout / ZD_MILLISECOND));
    if (code != RD_KAFKA_RESP_ERR_NO_ERROR) {
        zd_kafka_fail(kafka, "get the topics", code, err);
        return NULL;
    }
    zd_kafka_note_failure(kafka, "");
    return metadata;
}

bool zd_kafka_partitions(zd_kafka *kafka, bool (*wanted)(const void *context, const char *topic),
                         const void *context, int64_t timeout, zd_partition_offsets *out,
                         zd_error *err)
{
    const rd_kafka_metadata_t *metadata = get_metadata(kafka, timeout, err);
    if (metadata == NULL)
        return false;
    for (const rd_kafka_metadata_topic_t *topic = metadata->topics;
         topic < metadata->topics + metadata->topic_cnt; topic++)
        if (wanted(context, topic->topic))
            for (int i = 0; i < topic->partition_cnt; i++)
                zd_partition_offsets_add(out, topic->topic, topic->partitions[i].id,
                                         topic->partitions[i].leader < 0 ? ZD_UNKNOWN_OFFSET : 0);
    rd_kafka_metadata_destroy(metadata);
    zd_partition_offsets_sort(out);
    return true;
}

/* Fills the negative entries of `out`. An entry stays negative if its partition has no message at
 * or after `time_ms`. */
static bool ask_offsets(zd_kafka *kafka, const zd_partition_offsets *partitions, int64_t time_ms,
                        int64_t timeout, int64_t *out, zd_error *err)
{
    rd_kafka_topic_partition_list_t *list = zd_kafka_list(partitions);
    for (int i = 0; i < list->cnt; i++)
        list->elems[i].offset = time_ms;
    rd_kafka_resp_err_t code =
        rd_kafka_offsets_for_times(kafka->client, list, (int)(timeout / ZD_MILLISECOND));
    for (int i = 0; i < list->cnt && code == RD_KAFKA_RESP_ERR_NO_ERROR; i++) {
        code = list->elems[i].err;
        if (out[i] < 0)
            out[i] = list->elems[i].offset;
        if (code == RD_KAFKA_RESP_ERR_NO_ERROR && out[i] < 0 && time_ms < 0)
            code = RD_KAFKA_RESP_ERR_LEADER_NOT_AVAILABLE;
    }
    rd_kafka_topic_partition_list_destroy(list);
    return code == RD_KAFKA_RESP_ERR_NO_ERROR || zd_kafka_fail(kafka, "get offsets", code, err);
}

bool zd_kafka_offsets(zd_kafka *kafka, const zd_partition_offsets *partitions, int64_t when,
                      int64_t timeout, int64_t *out, zd_error *err)
{
    for (size_t i = 0; i < partitions->count; i++)
        out[i] = -1;
    if (partitions->count == 0)
        return true;
    if (when <= 0)
        return ask_offsets(kafka, partitions, RD_KAFKA_OFFSET_BEGINNING, timeout, out, err);
    return (when == ZD_LATEST ||
            ask_offsets(kafka, partitions, (when + ZD_MILLISECOND - 1) / ZD_MILLISECOND, timeout,
                        out, err)) &&
           ask_offsets(kafka, partitions, RD_KAFKA_OFFSET_END, timeout, out, err);
}

/* Requests the offsets of the partitions in `some`, and copies them into `all`. */
static bool update_offsets(zd_kafka *kafka, const zd_partition_offsets *some, int64_t when,
                           int64_t timeout, zd_partition_offsets *all, zd_error *err)
{
    int64_t *offsets = zd_alloc(some->count, sizeof *offsets);
    bool ok = zd_kafka_offsets(kafka, some, when, timeout, offsets, err);
    for (size_t i = 0; ok && i < some->count; i++) {
        const zd_partition_offset *entry =
            zd_partition_offsets_find(all, some->items[i].topic, some->items[i].partition);
        all->items[entry - all->items].offset = offsets[i];
    }
    free(offsets);
    return ok;
}

static zd_partition_offsets led_by(const rd_kafka_metadata_t *metadata, int32_t broker,
                                   const zd_partition_offsets *partitions)
{
    zd_partition_offsets led = {0};
    for (const rd_kafka_metadata_topic_t *topic = metadata->topics;
         topic < metadata->topics + metadata->topic_cnt; topic++)
        for (int i = 0; i < topic->partition_cnt; i++)
            if (topic->partitions[i].leader == broker &&
                zd_partition_offsets_find(partitions, topic->topic, topic->partitions[i].id) !=
                    NULL)
                zd_partition_offsets_add(&led, topic->topic, topic->partitions[i].id, 0);
    return led;
}

static bool ask_each_leader(zd_kafka *kafka, const zd_partition_offsets *asked, int64_t when,
                            int64_t timeout, zd_partition_offsets *all, zd_error *err)
{
    const rd_kafka_metadata_t *metadata = get_metadata(kafka, timeout, err);
    if (metadata == NULL)
        return false;
    int leaders = 0, answers = 0;
    for (int i = 0; i < metadata->broker_cnt; i++) {
        ZD_SCOPED(zd_partition_offsets_free)
        zd_partition_offsets led = led_by(metadata, metadata->brokers[i].id, asked);
        if (led.count == 0)
            continue;
        leaders++;
        answers += update_offsets(kafka, &led, when, timeout, all, err);
    }
    rd_kafka_metadata_destroy(metadata);
    return answers > 0 || leaders == 0;
}

bool zd_kafka_available_offsets(zd_kafka *kafka, zd_partition_offsets *partitions, int64_t when,
                                int64_t timeout, zd_error *err)
{
    ZD_SCOPED(zd_partition_offsets_free) zd_partition_offsets asked = {0};
    ZD_EACH (entry, *partitions) {
        if (entry->offset != ZD_UNKNOWN_OFFSET)
            zd_partition_offsets_add(&asked, entry->topic, entry->partition, 0);
        entry->offset = ZD_UNKNOWN_OFFSET;
    }
    /* librdkafka asks all leaders at once, but returns nothing unless all of them answer. */
    return update_offsets(kafka, &asked, when, timeout, partitions, err) ||
           ask_each_leader(kafka, &asked, when, timeout, partitions, err);
}
