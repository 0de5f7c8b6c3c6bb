/* Reads single messages through a second client, so that the main consumer keeps its position. */
#include "kafka_client.h"

#include "zipperd/base/clock.h"
#include "zipperd/base/console.h"
#include "zipperd/base/thread.h"

#include <inttypes.h>

static const int64_t poll_timeout = 100 * ZD_MILLISECOND, probe_timeout = 10 * ZD_SECOND;

/* Returns false if a partition delivered nothing within the timeout. */
static bool peek(zd_kafka *peeker, int64_t timeout, zd_peek_taker *take, void *context)
{
    for (int64_t last_delivery = zd_uptime(); peeker->reading->cnt > 0;) {
        zd_delivery delivery;
        zd_error reported_by_the_reader;
        bool readable = zd_kafka_next(peeker, poll_timeout, &delivery, &reported_by_the_reader);
        if ((!readable || delivery.kind != ZD_NOTHING) &&
            rd_kafka_topic_partition_list_find(peeker->reading, delivery.topic,
                                               delivery.partition)) {
            if (readable)
                take(context, &delivery);
            zd_kafka_pause(peeker, delivery.topic, delivery.partition);
            last_delivery = zd_uptime();
        } else if (zd_uptime() - last_delivery > timeout) {
            return false;
        }
    }
    return true;
}

bool zd_kafka_peek(zd_kafka *kafka, const zd_partition_offsets *partitions, int64_t timeout,
                   zd_peek_taker *take, void *context, zd_error *err)
{
    if (partitions->count == 0)
        return true;
    ZD_LOCK(&kafka->peeking);
    if (kafka->peeker == NULL && (kafka->peeker = zd_kafka_open_peeker(kafka->config, err)) == NULL)
        return false;
    bool ok = zd_kafka_assign(kafka->peeker, partitions, err);
    if (ok && peek(kafka->peeker, timeout, take, context))
        return true;
    /* The peeker's topic metadata may be out of date, so the next call starts with a new client. */
    zd_kafka_close(kafka->peeker);
    kafka->peeker = NULL;
    return ok;
}

/* Each attempt uses a new client, since a client reports the same failure only every 30 seconds. */
static bool is_too_large(const zd_config *config, zd_partition_offset *entry)
{
    zd_error ignored;
    zd_kafka *probe = zd_kafka_open_peeker(config, &ignored);
    bool ok =
        probe != NULL && zd_kafka_assign(probe, &(zd_partition_offsets){entry, 1, 1}, &ignored);
    zd_delivery delivery = {.kind = ZD_NOTHING};
    int64_t deadline = zd_uptime() + probe_timeout;
    while (ok && delivery.kind == ZD_NOTHING && !probe->refused_response && zd_uptime() < deadline)
        ok = zd_kafka_next(probe, poll_timeout, &delivery, &ignored);
    bool too_large = ok && delivery.kind == ZD_NOTHING && probe->refused_response;
    zd_kafka_close(probe);
    return too_large;
}

/* Lists the current offset of each partition that is being read. */
static void list_positions(zd_kafka *kafka, zd_partition_offsets *out)
{
    ZD_SCOPED(zd_kafka_list_free)
    rd_kafka_topic_partition_list_t *positions = rd_kafka_topic_partition_list_copy(kafka->reading);
    rd_kafka_position(kafka->client, positions);
    for (int i = 0; i < positions->cnt; i++) {
        const rd_kafka_topic_partition_t *start = &kafka->reading->elems[i];
        zd_partition_offsets_add(out, start->topic, start->partition,
                                 ZD_MAX(start->offset, positions->elems[i].offset));
    }
}

bool zd_kafka_check_sizes(zd_kafka *kafka, zd_error *err)
{
    ZD_SCOPED(zd_partition_offsets_free) zd_partition_offsets positions = {0};
    list_positions(kafka, &positions);
    ZD_EACH (entry, positions)
        if (is_too_large(kafka->config, entry))
            return zd_fail(err,
                           "the message at %s[%d]@%" PRId64
                           " is too large to fetch: its batch has over %s bytes. "
                           "Raise receive.message.max.bytes in kafka.properties of %s",
                           entry->topic, entry->partition, entry->offset,
                           zd_count(zd_kafka_setting(kafka, "receive.message.max.bytes")).text,
                           kafka->config->path);
    return true;
}
