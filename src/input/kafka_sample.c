/* Reads both ends of each topic. It commits no offset, so the consumer group never knows. */
#include "kafka_client.h"

#include "zipperd/base/clock.h"

#include <stdlib.h>

static const int64_t silence_max = 15 * ZD_SECOND;

typedef struct {
    int64_t share; /* of its topic's count */
    int64_t stop;
    bool unfinished;
} range;

typedef struct {
    zd_kafka *kafka;
    const zd_partition_offsets *starts, *ends;
    range *ranges; /* one for each partition */
    zd_sample_taker *take;
    void *context;
} sampling;

static void share_out(sampling *work, int64_t count)
{
    const zd_partition_offset *partitions = work->starts->items;
    for (size_t first = 0, next = 0; first < work->starts->count; first = next) {
        while (next < work->starts->count &&
               strcmp(partitions[next].topic, partitions[first].topic) == 0)
            next++;
        for (size_t i = first; i < next; i++)
            work->ranges[i].share = ZD_MAX(count / (int64_t)(next - first), 1);
    }
}

/* Lists where to start in each partition that has something to read. The range of the newest
 * messages never overlaps that of the oldest. */
static zd_partition_offsets plan(sampling *work, bool newest)
{
    zd_partition_offsets planned = {0};
    for (size_t i = 0; i < work->starts->count; i++) {
        const zd_partition_offset *partition = &work->starts->items[i];
        range *each = &work->ranges[i];
        int64_t end = work->ends->items[i].offset;
        if (partition->offset == ZD_UNKNOWN_OFFSET || end == ZD_UNKNOWN_OFFSET)
            continue;
        int64_t start = newest ? ZD_MAX(each->stop, end - each->share) : partition->offset;
        each->stop = ZD_MIN(start + each->share, end);
        each->unfinished = start < each->stop;
        if (each->unfinished)
            zd_partition_offsets_add(&planned, partition->topic, partition->partition, start);
    }
    return planned;
}

static bool fail_for_silence(const sampling *work, zd_error *err)
{
    size_t i = 0;
    while (!work->ranges[i].unfinished)
        i++;
    return zd_fail(err, "Kafka at %s lists the topic %s, but does not send its messages",
                   work->kafka->config->kafka.brokers, work->starts->items[i].topic);
}

static bool read_end(sampling *work, bool newest, zd_error *err)
{
    ZD_SCOPED(zd_partition_offsets_free) zd_partition_offsets planned = plan(work, newest);
    if (!zd_kafka_assign(work->kafka, &planned, err))
        return false;
    int64_t heard = zd_uptime();
    for (size_t unfinished = planned.count; unfinished > 0;) {
        if (zd_uptime() - heard > silence_max)
            return fail_for_silence(work, err);
        zd_delivery delivery;
        if (!zd_kafka_poll(work->kafka, ZD_SECOND, &delivery, err))
            return false;
        if (delivery.kind == ZD_NOTHING)
            continue;
        const zd_partition_offset *partition =
            zd_partition_offsets_find(work->starts, delivery.topic, delivery.partition);
        range *each = partition ? &work->ranges[partition - work->starts->items] : NULL;
        if (each == NULL || !each->unfinished)
            continue;

        bool is_message = delivery.kind == ZD_MESSAGE;
        if (is_message && delivery.offset < each->stop &&
            !work->take(work->context, &delivery, err))
            return false;
        heard = zd_uptime();
        if (!is_message || delivery.offset + 1 >= each->stop) {
            /* Otherwise a long partition would go on filling the queue that the others need. */
            zd_kafka_pause(work->kafka, partition->topic, partition->partition);
            each->unfinished = false;
            unfinished--;
        }
    }
    return zd_kafka_assign(work->kafka, &(zd_partition_offsets){0}, err);
}

bool zd_kafka_sample(zd_kafka *kafka, const zd_partition_offsets *starts,
                     const zd_partition_offsets *ends, int64_t count, zd_sample_taker *take,
                     void *context, zd_error *err)
{
    sampling work = {kafka, starts, ends, zd_alloc(starts->count, sizeof(range)), take, context};
    share_out(&work, count);
    bool ok = read_end(&work, false, err) && read_end(&work, true, err);
    free(work.ranges);
    return ok;
}
