/* `init` prints a config that is drafted from Kafka's topics, from a CREATE TABLE or from sample
 * events. */
#include "command.h"

#include "zipperd/base/file.h"
#include "zipperd/define/define.h"

static bool draft(const zd_call *call, zd_buf *config, zd_error *err)
{
    const char *ddl = call->options[ZD_OPTION_DDL], *sample = call->options[ZD_OPTION_SAMPLE];
    zd_topic_source topics = {.brokers = call->options[ZD_OPTION_BROKERS],
                              .registry = call->options[ZD_OPTION_SCHEMA_REGISTRY],
                              .topic = call->options[ZD_OPTION_TOPIC],
                              .properties = call->options[ZD_OPTION_PROPERTIES]};
    if ((topics.brokers != NULL) + (ddl != NULL) + (sample != NULL) != 1)
        return zd_fail_usage(err,
                             "init takes one of --brokers HOST:PORT, --ddl FILE and --sample FILE");
    if (topics.brokers != NULL)
        return zd_config_from_topics(&topics, config, err);
    if (topics.registry != NULL || topics.topic != NULL || topics.properties != NULL)
        return zd_fail_usage(err, "--properties, --topic and --schema-registry need --brokers");

    if (ddl != NULL) {
        ZD_SCOPED(zd_buf_free) zd_buf text = {0};
        return zd_file_read(strcmp(ddl, "-") == 0 ? "/dev/stdin" : ddl, &text, err) &&
               zd_config_from_ddl(ddl, zd_buf_slice(&text), call->console, config, err);
    }
    ZD_SCOPED(zd_fd_close) int fd = call->console->open(call->console, sample, err);
    return fd >= 0 && zd_config_from_sample(sample, fd, call->console, config, err);
}

static bool run(const zd_call *call, zd_error *err)
{
    ZD_SCOPED(zd_buf_free) zd_buf config = {0};
    bool ok = draft(call, &config, err);
    /* A draft that lacks a key is printed too, for the user to complete. */
    return call->console->write(call->console, zd_buf_slice(&config), err) && ok;
}

const zd_command zd_init_command = {
    .name = "init",
    .synopsis = "--brokers HOST:PORT | --ddl FILE | --sample FILE",
    .summary = "Print a config for whole databases, or for a table",
    .help =
        "Each guess is marked in a comment.\n\n"
        "  --brokers HOST:PORT    For every database in Kafka, from a sample of each topic\n"
        "  --topic NAME           Look only at this topic, or at those that a ^pattern matches\n"
        "  --schema-registry URL  Where the schemas of Avro messages are\n"
        "  --properties FILE      Settings for librdkafka, such as TLS and SASL: name=value lines\n"
        "  --ddl FILE             For a table, from a CREATE TABLE of MySQL or Hive\n"
        "  --sample FILE          For a table, from events, one a line\n\n"
        "A FILE of - is stdin. If a table in a FILE has no safe key, the config is printed\n"
        "without it, and the exit code is 1.\n\n"
        "Examples:\n"
        "  zipperd init --brokers localhost:9092 > zipperd.conf\n"
        "  zipperd init --ddl orders.sql > orders.conf\n",
    .options = ZD_TAKES(BROKERS) | ZD_TAKES(TOPIC) | ZD_TAKES(SCHEMA_REGISTRY) |
               ZD_TAKES(PROPERTIES) | ZD_TAKES(DDL) | ZD_TAKES(SAMPLE),
    .needs = ZD_NEEDS_NOTHING,
    .run = run,
};
