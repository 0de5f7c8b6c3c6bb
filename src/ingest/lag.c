/* Lists the lag of partitions, and adds it up. */
#include "zipperd/ingest/lag.h"

#include <stdlib.h>

void zd_kafka_status_add(zd_kafka_status *status, zd_lag lag)
{
    lag.topic = zd_arena_text(&status->arena, lag.topic);
    if (lag.end == ZD_UNKNOWN_OFFSET) {
        lag.seconds = -1;
    } else if (lag.end <= lag.offset) {
        lag.end = lag.offset;
        lag.seconds = 0;
    }
    ZD_PUSH(status->partitions, lag);
}

void zd_kafka_status_free(zd_kafka_status *status)
{
    free(status->partitions.items);
    zd_arena_free(&status->arena);
    *status = (zd_kafka_status){0};
}

int64_t zd_lag_messages(const zd_lag *lag)
{
    return lag->end == ZD_UNKNOWN_OFFSET ? -1 : lag->end - lag->offset;
}

int64_t zd_kafka_status_lag(const zd_kafka_status *status)
{
    int64_t total = 0;
    ZD_EACH (lag, status->partitions) {
        if (lag->end == ZD_UNKNOWN_OFFSET)
            return -1;
        total += zd_lag_messages(lag);
    }
    return status->partitions.count > 0 ? total : -1;
}
