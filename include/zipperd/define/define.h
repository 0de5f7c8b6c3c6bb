/* Generates a config from a source's table definitions, and DDL from a config. Each function
 * appends to `out`. */
#pragma once

#include "zipperd/base/console.h"
#include "zipperd/chain/change.h"

/* Generates a config from the CREATE TABLE statements of MySQL or Hive. `file_name` is used in
 * messages, and warnings go to the console. If a table has no safe key, appends the config without
 * that key and returns false. */
bool zd_config_from_ddl(const char *file_name, zd_slice ddl, zd_console *console, zd_buf *out,
                        zd_error *err);
/* Like zd_config_from_ddl, but reads a sample of events or plain rows. */
bool zd_config_from_sample(const char *file_name, int fd, zd_console *console, zd_buf *out,
                           zd_error *err);

typedef struct {
    const char *brokers;
    const char *registry;   /* the schema registry's URL, or NULL */
    const char *topic;      /* a name or a pattern as in `topics`, or NULL for every topic */
    const char *properties; /* the path of a file of librdkafka's properties, or NULL */
} zd_topic_source;

/* Generates a config with `databases` entries, from a sample of each topic. */
bool zd_config_from_topics(const zd_topic_source *source, zd_buf *out, zd_error *err);

typedef enum { ZD_HIVE, ZD_SPARK, ZD_TRINO, ZD_AVRO } zd_dialect;
extern const char *const zd_dialect_names[];

/* Prints the statements that declare the chosen outputs to a query engine, or their Avro
 * schemas. */
bool zd_print_ddl(const zd_config *config, const zd_schema *schema, zd_dialect dialect,
                  const bool outputs[ZD_OUTPUTS], zd_buf *out, zd_error *err);
