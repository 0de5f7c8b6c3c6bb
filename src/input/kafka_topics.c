/* Questions for the broker: which partitions there are, and where they start and end. */
#include "kafka_client.h"

#include "zipperd/clock.h"

#include <stdlib.h>

void zd_places_add(zd_places *places, const char *topic, int32_t partition, int64_t offset)
{
    ZD_PUSH(*places, (zd_place){zd_format("%s", topic), partition, offset});
}

zd_places zd_places_copy(const zd_places *places)
{
    zd_places copy = {0};
    ZD_EACH (place, *places)
        zd_places_add(&copy, place->topic, place->partition, place->offset);
    return copy;
}

void zd_places_free(zd_places *places)
{
    ZD_EACH (place, *places)
        free(place->topic);
    free(places->items);
    *places = (zd_places){0};
}

rd_kafka_topic_partition_list_t *zd_kafka_list(const zd_places *places)
{
    rd_kafka_topic_partition_list_t *list = rd_kafka_topic_partition_list_new((int)places->count);
    ZD_EACH (place, *places)
        rd_kafka_topic_partition_list_add(list, place->topic, place->partition)->offset =
            place->offset;
    return list;
}

void zd_kafka_list_free(rd_kafka_topic_partition_list_t **list)
{
    rd_kafka_topic_partition_list_destroy(*list);
}

static int compare_places(const void *left, const void *right)
{
    const zd_place *a = left, *b = right;
    int order = strcmp(a->topic, b->topic);
    return order ? order : ZD_COMPARE(a->partition, b->partition);
}

void zd_places_sort(zd_places *places)
{
    ZD_SORT(*places, compare_places);
}

const zd_place *zd_places_find(const zd_places *places, const char *topic, int32_t partition)
{
    zd_place wanted = {(char *)topic, partition, 0};
    return places->count == 0
               ? NULL
               : bsearch(&wanted, places->items, places->count, sizeof wanted, compare_places);
}

bool zd_kafka_partitions(zd_kafka *kafka, bool (*wanted)(const void *context, const char *topic),
                         const void *context, int64_t timeout, zd_places *out, zd_error *err)
{
    const rd_kafka_metadata_t *metadata;
    rd_kafka_resp_err_t code =
        rd_kafka_metadata(kafka->client, true, NULL, &metadata, (int)(timeout / ZD_MILLISECOND));
    if (code != RD_KAFKA_RESP_ERR_NO_ERROR)
        return zd_kafka_fail(kafka, "get the topics", code, err);
    zd_kafka_note_failure(kafka, "");
    for (const rd_kafka_metadata_topic_t *topic = metadata->topics;
         topic < metadata->topics + metadata->topic_cnt; topic++)
        if (wanted(context, topic->topic))
            for (int i = 0; i < topic->partition_cnt; i++)
                zd_places_add(out, topic->topic, topic->partitions[i].id, 0);
    rd_kafka_metadata_destroy(metadata);
    zd_places_sort(out);
    return true;
}

/* Fills those of `out` that are below 0. Where no message is as late as `time_ms`, they stay so. */
static bool ask_offsets(zd_kafka *kafka, const zd_places *places, int64_t time_ms, int64_t timeout,
                        int64_t *out, zd_error *err)
{
    rd_kafka_topic_partition_list_t *list = zd_kafka_list(places);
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

bool zd_kafka_offsets(zd_kafka *kafka, const zd_places *places, int64_t when, int64_t timeout,
                      int64_t *out, zd_error *err)
{
    for (size_t i = 0; i < places->count; i++)
        out[i] = -1;
    if (places->count == 0)
        return true;
    if (when <= 0)
        return ask_offsets(kafka, places, RD_KAFKA_OFFSET_BEGINNING, timeout, out, err);
    return (when == ZD_LATEST ||
            ask_offsets(kafka, places, (when + ZD_MILLISECOND - 1) / ZD_MILLISECOND, timeout, out,
                        err)) &&
           ask_offsets(kafka, places, RD_KAFKA_OFFSET_END, timeout, out, err);
}
