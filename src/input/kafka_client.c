/* The librdkafka handle: its settings, its log and its errors. */
#include "kafka_client.h"

#include "zipperd/base/thread.h"

#include <stdlib.h>
#include <sys/prctl.h>
#include <syslog.h>

static const size_t peek_bytes = 16 * ZD_KIB;
static const int close_timeout_s = 3;

static void on_log_line(const rd_kafka_t *client, int level, const char *facility, const char *text)
{
    zd_kafka *kafka = rd_kafka_opaque(client);
    /* librdkafka logs a connection failure for each broker and each retry. Only the request that
     * was waiting reports the failure, once. */
    bool failure = strcmp(facility, "FAIL") == 0;
    if (failure && level != LOG_DEBUG)
        zd_kafka_note_failure(kafka, text);
    /* Every client in a cluster gets all of the user's properties, so warnings about producer-only
     * or consumer-only properties are expected. */
    bool expected = failure || (kafka->user != NULL && strcmp(facility, "CONFWARN") == 0);
    bool warns = !expected && level <= LOG_WARNING && zd_throttle_allows(&kafka->throttle, 10);
    zd_log(warns ? ZD_WARNING : ZD_DEBUG, "librdkafka: %s", text);
}

/* These errors repeat the failures in the log, but arrive during a poll, in order with the
 * messages. */
static void on_error(rd_kafka_t *client, int code, const char *text, void *context)
{
    (void)client;
    zd_kafka *kafka = context;
    if (code == RD_KAFKA_RESP_ERR__BAD_MSG && strstr(text, "receive.message.max.bytes") != NULL)
        kafka->refused_response = true;
}

/* librdkafka rounds the wait for its next timer down to milliseconds, and spins for the rest. That
 * costs each client up to a millisecond of CPU a second, and a node has many clients. With this
 * much timer slack, the kernel usually ends the wait after the timer is due. The broker threads
 * that the main thread starts inherit the slack, which delays only their timeouts. */
static rd_kafka_resp_err_t on_thread_start(rd_kafka_t *client, rd_kafka_thread_type_t type,
                                           const char *name, void *context)
{
    (void)client, (void)name, (void)context;
    const unsigned long slack_ns = 1000000;
    if (type == RD_KAFKA_THREAD_MAIN)
        prctl(PR_SET_TIMERSLACK, slack_ns);
    return RD_KAFKA_RESP_ERR_NO_ERROR;
}

static rd_kafka_resp_err_t on_new(rd_kafka_t *client, const rd_kafka_conf_t *conf, void *context,
                                  char *fault, size_t fault_size)
{
    (void)conf, (void)fault, (void)fault_size;
    return rd_kafka_interceptor_add_on_thread_start(client, "zipperd", on_thread_start, context);
}

static void set(rd_kafka_conf_t *conf, const char *name, const char *value)
{
    rd_kafka_conf_set(conf, name, value, NULL, 0);
}

static void set_number(rd_kafka_conf_t *conf, const char *name, size_t value)
{
    ZD_SCOPED(zd_text_free) char *text = zd_format("%zu", value);
    set(conf, name, text);
}

static void set_all(rd_kafka_conf_t *conf, const char *const *pairs)
{
    for (; pairs != NULL && *pairs != NULL; pairs += 2)
        set(conf, pairs[0], pairs[1]);
}

static size_t get_number(const rd_kafka_conf_t *conf, const char *name)
{
    char value[32] = "";
    rd_kafka_conf_get(conf, name, value, &(size_t){sizeof value});
    return strtoull(value, NULL, 10);
}

/* A fetch is decompressed all at once, to twenty times its size, or a hundred if its messages are
 * tiny. A batch larger than this limit is still fetched, by itself. The program needs a fixed
 * amount of memory, which leaves little for a fetch when memory_mb is low. */
static size_t fetch_bytes(const zd_config *config)
{
    const size_t fixed_bytes = 64 * ZD_MIB;
    size_t spare_bytes = ZD_MAX(config->memory_bytes, 2 * fixed_bytes) - fixed_bytes;
    return ZD_MIN(spare_bytes / 224, 8 * ZD_MIB);
}

static void set_defaults(rd_kafka_conf_t *conf, const zd_config *config, size_t partition_bytes)
{
    set(conf, "bootstrap.servers", config->kafka.brokers);
    set(conf, "group.id", config->kafka.group);
    set(conf, "client.id", "zipperd");
    set(conf, "log.thread.name", "false");
    set(conf, "reconnect.backoff.max.ms", "2000");
    set(conf, "check.crcs", "true");
    /* Metadata and offset requests wait behind a fetch on the same connection, so keep the fetch's
     * wait short. */
    set(conf, "fetch.wait.max.ms", "100");
    size_t queue_bytes = ZD_MIN(config->memory_bytes / 16, 256 * ZD_MIB);
    set_number(conf, "queued.max.messages.kbytes", queue_bytes / ZD_KIB);
    set_number(conf, "queued.min.messages", queue_bytes / ZD_KAFKA_MESSAGE_OVERHEAD);
    set_number(conf, "fetch.max.bytes", fetch_bytes(config));
    set_number(conf, "max.partition.fetch.bytes", partition_bytes);
    set_number(conf, "receive.message.max.bytes",
               ZD_MAX(2 * config->message_bytes_max, 100 * ZD_MIB));
}

static bool set_properties(rd_kafka_conf_t *conf, const zd_config *config, zd_error *err)
{
    ZD_EACH (property, config->kafka.properties) {
        /* librdkafka's own message would quote the value, which may be a secret. */
        rd_kafka_conf_res_t result =
            rd_kafka_conf_set(conf, property->name, property->value, NULL, 0);
        if (result != RD_KAFKA_CONF_OK)
            return zd_fail_usage(err, "%s:%d: librdkafka %s \"%s\"; see its CONFIGURATION.md",
                                 config->path, property->line,
                                 result == RD_KAFKA_CONF_UNKNOWN ? "has no property"
                                                                 : "refuses the value of",
                                 property->name);
    }
    /* The stored state is the only authority on offsets, so the user cannot override these
     * settings. */
    set(conf, "enable.auto.commit", "false");
    set(conf, "enable.auto.offset.store", "false");
    set(conf, "auto.offset.reset", "error");
    set(conf, "enable.partition.eof", "true");
    /* message.max.bytes does not limit a consumer, but librdkafka rejects a value above
     * fetch.max.bytes. */
    set_number(conf, "message.max.bytes", ZD_MIN(get_number(conf, "fetch.max.bytes"), ZD_MIB));
    return true;
}

size_t zd_kafka_setting(const zd_kafka *kafka, const char *name)
{
    return get_number(rd_kafka_conf(kafka->client), name);
}

zd_kafka *zd_kafka_open_as(const zd_config *config, zd_kafka_role role, zd_error *err)
{
    zd_kafka *kafka = zd_alloc(1, sizeof *kafka);
    *kafka = (zd_kafka){.config = config,
                        .user = role.user,
                        .peeking = PTHREAD_MUTEX_INITIALIZER,
                        .lock = PTHREAD_MUTEX_INITIALIZER};
    rd_kafka_conf_t *conf = rd_kafka_conf_new();
    rd_kafka_conf_set_opaque(conf, kafka);
    rd_kafka_conf_set_log_cb(conf, on_log_line);
    rd_kafka_conf_set_error_cb(conf, on_error);
    rd_kafka_conf_interceptor_add_on_new(conf, "zipperd", on_new, NULL);
    if (role.set_callbacks != NULL)
        role.set_callbacks(conf);
    set_defaults(conf, config, role.partition_bytes);
    set_all(conf, role.defaults);

    char fault[512];
    if (set_properties(conf, config, err)) {
        set_all(conf, role.fixed);
        kafka->client = rd_kafka_new(role.type, conf, fault, sizeof fault);
        if (kafka->client != NULL) {
            rd_kafka_poll_set_consumer(kafka->client);
            kafka->reading = rd_kafka_topic_partition_list_new(0);
            kafka->queue_bytes =
                ZD_MIN(zd_kafka_setting(kafka, "queued.max.messages.kbytes") * ZD_KIB,
                       zd_kafka_setting(kafka, "queued.min.messages") * ZD_KAFKA_MESSAGE_OVERHEAD);
            return kafka;
        }
        zd_fail_usage(err, "%s: librdkafka refuses the kafka settings: %s", config->path, fault);
    }
    rd_kafka_conf_destroy(conf);
    free(kafka);
    return NULL;
}

zd_kafka *zd_kafka_open(const zd_config *config, zd_error *err)
{
    return zd_kafka_open_as(
        config, (zd_kafka_role){RD_KAFKA_CONSUMER, .partition_bytes = fetch_bytes(config)}, err);
}

/* librdkafka looks up each topic of a fetch response among all its topics, even if the response is
 * empty. With 1,000 topics, ten responses a second take 4% of a core. The wait must stay below the
 * timeouts of the requests that queue behind a fetch.
 *
 * In a cluster, every node would fetch its small part of each batch that the source sends. So there
 * a fetch waits for more. */
zd_kafka *zd_kafka_open_live(const zd_config *config, zd_error *err)
{
    static const char *const long_wait[] = {"fetch.wait.max.ms", "1200", NULL};
    static const char *const large_fetch[] = {"fetch.min.bytes", "262144", NULL};
    zd_kafka_role role = {RD_KAFKA_CONSUMER, .partition_bytes = fetch_bytes(config)};
    if (zd_config_has_databases(config) || config->tables.count > 100)
        role.defaults = long_wait;
    else if (config->cluster.shards > 0)
        role.defaults = large_fetch;
    return zd_kafka_open_as(config, role, err);
}

/* No other request queues behind its fetches, so they can wait long for a message. */
zd_kafka *zd_kafka_open_reader(const zd_config *config, size_t message_bytes_max, zd_error *err)
{
    ZD_SCOPED(zd_text_free)
    char *largest = zd_format("%zu", ZD_MAX(message_bytes_max + ZD_MIB, 100 * ZD_MIB));
    const char *const defaults[] = {"receive.message.max.bytes", largest, NULL};
    static const char *const fixed[] = {"fetch.wait.max.ms", "2000", "fetch.min.bytes", "1", NULL};
    return zd_kafka_open_as(
        config, (zd_kafka_role){RD_KAFKA_CONSUMER, fetch_bytes(config), defaults, .fixed = fixed},
        err);
}

zd_kafka *zd_kafka_open_peeker(const zd_config *config, zd_error *err)
{
    return zd_kafka_open_as(config,
                            (zd_kafka_role){RD_KAFKA_CONSUMER, .partition_bytes = peek_bytes}, err);
}

static void *destroy(void *argument)
{
    zd_kafka *kafka = argument;
    /* There is no group to leave, and an orderly close would wait for a broker that is down. */
    rd_kafka_destroy_flags(kafka->client, RD_KAFKA_DESTROY_F_NO_CONSUMER_CLOSE);
    free(kafka);
    return NULL;
}

void zd_kafka_close(zd_kafka *kafka)
{
    if (kafka == NULL)
        return;
    zd_kafka_close(kafka->peeker);
    zd_kafka_list_free(&kafka->reading);
    if (kafka->delivered != NULL)
        rd_kafka_message_destroy(kafka->delivered);
    /* librdkafka 2.0 may hang while destroying a client that read a topic which was then
     * deleted. */
    if (!zd_thread_run_with_timeout("kafka-close", destroy, kafka, close_timeout_s))
        zd_log(ZD_DEBUG, "librdkafka does not let go of a client; going on without it");
}
