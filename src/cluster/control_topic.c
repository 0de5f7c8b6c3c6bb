/* A record is a checksum of the rest, a format number, and the members of zd_control_record. */
#include "control_topic.h"

#include "zipperd/base/log.h"
#include "zipperd/base/thread.h"

#include <inttypes.h>
#include <poll.h>
#include <stdlib.h>

/* The heartbeats have a partition of their own, so that trimming the other one leaves them. */
enum { heartbeat_partition, command_partition, partition_count };
enum { record_format = 1, retry_delay_ms = 50 };

static const int64_t request_timeout = 3 * ZD_SECOND, ping_timeout = 10 * ZD_SECOND;
static const int64_t poll_timeout = 100 * ZD_MILLISECOND, silence_max = 3 * ZD_SECOND;

struct zd_control_topic {
    zd_internal_topic *internal;
    zd_control_listener *listener;
    void *context;
    char *name;
    _Atomic int64_t heard_at; /* the uptime of the last record, or 0 until a ping has come back */

    pthread_mutex_t connecting; /* guards the next four, but the reader uses its own once started */
    _Atomic(zd_sender *) sender;
    zd_kafka *consumer;
    zd_partition_offsets positions;
    pthread_t reader;
    atomic_bool stopping;

    _Atomic uint64_t ping; /* the id of the one that is awaited */
    zd_wakeup has_ping;
};

void zd_control_record_put(zd_buf *out, const zd_control_record *record)
{
    zd_put_u64(out, 0);
    zd_put_byte(out, record_format);
    zd_put_byte(out, record->kind);
    zd_put_u64(out, record->id);
    zd_put_long(out, record->shard);
    zd_put_u64(out, record->epoch);
    zd_put_u64(out, record->revision);
    zd_put(out, record->body);
    uint64_t checksum = htobe64(zd_hash(zd_slice_from(zd_buf_slice(out), sizeof checksum), 0));
    memcpy(out->data, &checksum, sizeof checksum);
}

bool zd_control_record_read(zd_slice message, zd_control_record *out)
{
    zd_scan scan = zd_scan_of(message);
    uint64_t checksum = zd_take_u64(&scan);
    if (checksum != zd_hash(zd_scan_rest(&scan), 0) || zd_take_byte(&scan) != record_format)
        return false;
    *out = (zd_control_record){.kind = zd_take_byte(&scan)};
    out->id = zd_take_u64(&scan);
    out->shard = (int32_t)zd_take_long(&scan);
    out->epoch = zd_take_u64(&scan);
    out->revision = zd_take_u64(&scan);
    out->body = zd_scan_rest(&scan);
    return !scan.broken;
}

char *zd_control_topic_name(const char *internal_topic)
{
    return zd_format("%s-control", internal_topic);
}

zd_control_topic *zd_control_topic_new(zd_internal_topic *internal, zd_control_listener *listener,
                                       void *context)
{
    zd_control_topic *topic = zd_alloc(1, sizeof *topic);
    *topic = (zd_control_topic){internal,
                                listener,
                                context,
                                zd_control_topic_name(internal->metadata->topic),
                                .connecting = PTHREAD_MUTEX_INITIALIZER,
                                .has_ping = ZD_WAKEUP_INITIALIZER};
    return topic;
}

void zd_control_topic_free(zd_control_topic *topic)
{
    if (topic == NULL)
        return;
    topic->stopping = true;
    zd_sender_close(topic->sender);
    if (topic->consumer != NULL)
        pthread_join(topic->reader, NULL);
    zd_kafka_close(topic->consumer);
    zd_partition_offsets_free(&topic->positions);
    free(topic->name);
    free(topic);
}

static void take_message(zd_control_topic *topic, const zd_delivery *delivery)
{
    static zd_throttle throttle;
    zd_control_record record;
    if (!zd_control_record_read(delivery->value, &record)) {
        if (zd_throttle_allows(&throttle, 2))
            zd_log(ZD_WARNING,
                   "skipped %s[%d]@%" PRId64 ", which is damaged or not from this release",
                   topic->name, delivery->partition, delivery->offset);
        return;
    }
    record.time = delivery->time;
    topic->listener(topic->context, &record);
    bool is_awaited = record.kind == ZD_PING && record.id == topic->ping;
    if (is_awaited || topic->heard_at != 0)
        topic->heard_at = zd_uptime();
    if (is_awaited)
        zd_wakeup_raise(&topic->has_ping);
}

static bool read_next(zd_control_topic *topic, zd_error *err)
{
    zd_delivery delivery;
    if (!zd_kafka_poll(topic->consumer, poll_timeout, &delivery, err))
        return false;
    if (delivery.kind == ZD_NOTHING || (size_t)delivery.partition >= topic->positions.count)
        return true;
    int64_t *position = &topic->positions.items[delivery.partition].offset;
    if (delivery.kind == ZD_OUT_OF_RANGE) {
        *position = ZD_OLDEST_OFFSET;
        return zd_kafka_assign(topic->consumer, &topic->positions, err);
    }
    if (delivery.kind == ZD_MESSAGE) {
        *position = delivery.offset + 1;
        take_message(topic, &delivery);
    }
    return true;
}

static void *read_records(void *argument)
{
    zd_control_topic *topic = argument;
    zd_throttle throttle = {0};
    for (zd_error err; !topic->stopping;) {
        if (read_next(topic, &err))
            continue;
        if (zd_throttle_allows(&throttle, 1))
            zd_log(ZD_WARNING, "%s", err.text);
        poll(NULL, 0, retry_delay_ms);
    }
    return NULL;
}

/* A topic that was just made has no leaders for a moment. */
static bool find_offset(zd_control_topic *topic, int32_t partition, int64_t when, int64_t *out,
                        zd_error *err)
{
    zd_partition_offsets one = {&(zd_partition_offset){topic->name, partition, 0}, 1, 1};
    for (int64_t since = zd_uptime();
         !zd_kafka_offsets(topic->internal->kafka, &one, when, request_timeout, out, err);
         poll(NULL, 0, retry_delay_ms))
        if (zd_uptime() - since > request_timeout)
            return false;
    return true;
}

/* The caller of this function and of `ping` holds `connecting`. */
static bool start_reader(zd_control_topic *topic, int64_t now, zd_error *err)
{
    const zd_config *config = topic->internal->config;
    int64_t first_heartbeat, first_command;
    if (!find_offset(topic, heartbeat_partition, now - ZD_HEARTBEAT_LIFETIME, &first_heartbeat,
                     err) ||
        !find_offset(topic, command_partition, ZD_LATEST, &first_command, err))
        return false;
    zd_partition_offsets_free(&topic->positions);
    zd_partition_offsets_add(&topic->positions, topic->name, heartbeat_partition, first_heartbeat);
    zd_partition_offsets_add(&topic->positions, topic->name, command_partition, first_command);
    zd_kafka *consumer =
        zd_kafka_open_reader(config, zd_internal_topic_message_bytes_max(config), err);
    if (consumer == NULL || !zd_kafka_assign(consumer, &topic->positions, err)) {
        zd_kafka_close(consumer);
        return false;
    }
    topic->consumer = consumer;
    topic->reader = zd_thread_start("kafka-control", read_records, topic);
    return true;
}

static bool send_record(zd_control_topic *topic, const zd_control_record *record, int64_t *time,
                        zd_error *err)
{
    ZD_SCOPED(zd_buf_free) zd_buf message = {0};
    zd_control_record_put(&message, record);
    return zd_sender_send(topic->sender,
                          record->kind >= ZD_REQUEST ? command_partition : heartbeat_partition,
                          zd_buf_slice(&message), time, err);
}

static bool ping(zd_control_topic *topic, zd_error *err)
{
    const zd_config *config = topic->internal->config;
    zd_topic_plan plan = {topic->name, partition_count, .is_transient = true};
    if (!zd_internal_topic_ensure_other(topic->internal, plan, err))
        return false;
    if (topic->sender == NULL)
        topic->sender =
            zd_sender_open(config, topic->name, zd_internal_topic_message_bytes_max(config), err);
    topic->ping = zd_random();
    zd_wakeup_wait(&topic->has_ping, 0);
    int64_t now;
    if (topic->sender == NULL ||
        !send_record(topic, &(zd_control_record){ZD_PING, .id = topic->ping}, &now, err) ||
        (topic->consumer == NULL && !start_reader(topic, now, err)))
        return false;
    for (int64_t deadline = zd_uptime() + ping_timeout; zd_uptime() < deadline;)
        if (zd_wakeup_wait(&topic->has_ping, deadline - zd_uptime()))
            return true;
    return zd_fail_as(
        err, ZD_ERROR_RETRY,
        "Kafka at %s does not send back what was written to %s; check that this client may read it",
        config->kafka.brokers, topic->name);
}

bool zd_control_topic_sync(zd_control_topic *topic, zd_error *err)
{
    ZD_LOCK(&topic->connecting);
    return ping(topic, err);
}

static bool has_heard_lately(const zd_control_topic *topic)
{
    return topic->heard_at != 0 && zd_uptime() - topic->heard_at < silence_max;
}

bool zd_control_topic_connect(zd_control_topic *topic, zd_error *err)
{
    if (has_heard_lately(topic))
        return true;
    ZD_LOCK(&topic->connecting);
    return has_heard_lately(topic) || ping(topic, err);
}

bool zd_control_topic_send(zd_control_topic *topic, const zd_control_record *record, zd_error *err)
{
    return send_record(topic, record, &(int64_t){0}, err);
}

void zd_control_topic_post(zd_control_topic *topic, const zd_control_record *record)
{
    if (topic->heard_at == 0)
        return;
    ZD_SCOPED(zd_buf_free) zd_buf message = {0};
    zd_control_record_put(&message, record);
    zd_sender_post(topic->sender, heartbeat_partition, zd_buf_slice(&message));
}

bool zd_control_topic_trim(zd_control_topic *topic, zd_error *err)
{
    zd_partition_offset end = {topic->name, command_partition, 0};
    return find_offset(topic, command_partition, ZD_LATEST, &end.offset, err) &&
           zd_kafka_trim(topic->internal->kafka, end, err);
}
