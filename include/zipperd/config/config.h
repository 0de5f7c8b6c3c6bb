/* The config file as checked settings, which never change afterwards. */
#pragma once

#include "zipperd/base/bytes.h"
#include "zipperd/base/zone.h"

#include <regex.h>

enum { ZD_COLUMNS_MAX = 4096, ZD_KEY_BYTES_MAX = 4096, ZD_NO_COLUMN = -1 };

/* Each enum has a NULL-terminated list of its names in the config, in the same order. */

typedef enum {
    ZD_STRING,
    ZD_INT,
    ZD_LONG,
    ZD_DOUBLE,
    ZD_BOOLEAN,
    ZD_BYTES,
    ZD_DECIMAL,
    ZD_DATE,
    ZD_TIMESTAMP,
    ZD_DATETIME,
} zd_kind;
extern const char *const zd_kind_names[];

typedef enum { ZD_MERGE_LAST, ZD_MERGE_FIRST, ZD_MERGE_COALESCE, ZD_MERGE_MAX } zd_merge;

/* What becomes of a value that its column can't hold. */
typedef enum { ZD_INVALID_REJECT, ZD_INVALID_NULL, ZD_INVALID_NEAREST } zd_invalid;

typedef enum { ZD_SECONDS, ZD_MILLIS, ZD_MICROS, ZD_NANOS, ZD_NO_UNIT } zd_unit;

typedef enum {
    ZD_AUTO,
    ZD_DEBEZIUM,
    ZD_CANAL,
    ZD_MAXWELL,
    ZD_OGG,
    ZD_DMS,
    ZD_ROWS
} zd_message_format;
extern const char *const zd_format_names[];

typedef enum { ZD_DELETES_CLOSE, ZD_DELETES_IGNORE, ZD_DELETES_MARK } zd_deletes;

typedef enum { ZD_BY_DAY, ZD_BY_MONTH, ZD_BY_YMD, ZD_UNPARTITIONED } zd_partitioning;
extern const char *const zd_partitioning_names[];

typedef enum { ZD_DECIMALS_AUTO, ZD_DECIMALS_BASE64, ZD_DECIMALS_TEXT } zd_decimals;

typedef enum { ZD_ZIPPER, ZD_LATEST, ZD_CHANGES, ZD_SNAPSHOT, ZD_OUTPUTS } zd_output;
extern const char *const zd_output_names[];

typedef enum { ZD_CODEC_NULL, ZD_CODEC_DEFLATE, ZD_CODEC_SNAPPY, ZD_CODEC_ZSTD } zd_codec;
extern const char *const zd_codec_names[];

/* The name of a file format is also the extension of its files. */
typedef enum { ZD_FORMAT_AVRO, ZD_FORMAT_PARQUET } zd_file_format;
extern const char *const zd_file_format_names[];

/* Where a location, such as output_dir, is. A path has no scheme, so ZD_LOCAL has no name. */
typedef enum { ZD_S3, ZD_HDFS, ZD_LOCAL } zd_scheme;
extern const char *const zd_scheme_names[];

zd_scheme zd_scheme_of(const char *location);

typedef struct {
    zd_slice authority; /* a bucket, a name service or HOST:PORT */
    const char *path;   /* empty, or it starts with a slash; it is not percent-encoded */
} zd_location;

/* Splits a location that is not local. The result points into it. */
zd_location zd_location_split(const char *url);

/* The index of `name` in such a list, or -1. */
int zd_name_index(const char *const *names, const char *name);

typedef struct {
    zd_kind kind;
    int precision, scale; /* of a decimal */
} zd_type;

/* Reads "long" or "decimal(10,2)". */
bool zd_type_parse(const char *text, zd_type *out, zd_error *err);

typedef struct {
    char text[32];
} zd_type_text;

zd_type_text zd_type_name(zd_type type);

typedef struct {
    const char **items;
    size_t count;
} zd_texts;

bool zd_texts_equal(zd_texts a, zd_texts b);
/* Whether a name in `from` is "$database" or "$table", and so not a field of the row. */
bool zd_is_source_name(const char *name);

/* One step of a JSON path: a member name, or an array index if member.data is NULL. */
typedef struct {
    zd_slice member;
    size_t index;
} zd_step;

typedef struct {
    const char *name, *doc; /* doc may be NULL */
    zd_type type;
    zd_merge merge;
    bool track, in_key;
    bool json; /* it holds JSON, so texts that differ only in spacing are one value */

    /* The settings below say how the column is read from the source. */
    zd_texts from;    /* at least one field; the first that a row has is used */
    const char *path; /* or NULL */
    struct {
        zd_step *items;
        size_t count;
    } steps;
    zd_unit epoch, unit;
    int source_scale;
    const zd_zone *zone;
    bool set;
    int length;         /* the length to which bytes are padded, or 0 */
    zd_invalid invalid; /* always ZD_INVALID_REJECT in the key */
} zd_column;

typedef struct {
    const char *name;
    regex_t *pattern; /* NULL for a plain name */
} zd_topic;

/* How a table is written. */
typedef struct {
    zd_file_format format;
    zd_codec codec;
    bool merge_on_read;
    bool folders; /* it has the Hive-style folders, which a merge-on-read table never has */
} zd_table_flush;

typedef struct {
    const char *name;
    int line;
    struct {
        zd_topic *items;
        size_t count;
    } topics;
    const char *source; /* a glob, or NULL for all */
    zd_message_format format;
    zd_decimals decimals;
    zd_invalid invalid; /* the default of its columns */
    const zd_zone *zone;
    const zd_zone *log_zone; /* of a log time that is written without a zone */

    struct {
        zd_column *items;
        size_t count;
    } columns;
    /* Indexes into columns. The last three may be ZD_NO_COLUMN. */
    struct {
        int *items;
        size_t count;
    } key;
    int time, created, closed_column;
    zd_texts closed_values;

    const char *deleted_field; /* or NULL */
    zd_texts deleted_values;
    zd_deletes deletes;
    bool truncates_close, backdate_first, daily_grain;
    bool open_end_null;
    int64_t open_end; /* an instant */
    zd_partitioning partitioning;
    bool outputs[ZD_OUTPUTS];
    zd_table_flush flush;
    int complete_after_s;
} zd_table;

typedef struct {
    const char *name, *value;
    int line;
} zd_property;

typedef ZD_LIST(zd_property) zd_outline;

/* Each is NULL unless it is set. */
typedef struct {
    const char *url, *password;
    const char *ca, *certificate, *key; /* absolute paths of PEM files */
    const char *key_password;
} zd_registry_settings;

typedef struct {
    const char *host, *port;
} zd_address;

typedef struct {
    zd_texts web;     /* the HTTP address of each name node or gateway; may be empty */
    const char *user; /* or NULL */
    const char *ca;   /* the path of a PEM file, or NULL */
    bool kerberos;
} zd_hdfs_settings;

/* The user to act as on HDFS and in Hive Metastore, or NULL if that is a user without a name. The
 * caller frees it. */
char *zd_hadoop_user(const zd_hdfs_settings *settings);

typedef enum { ZD_CATALOG_REST, ZD_CATALOG_HIVE, ZD_CATALOG_TYPES } zd_catalog_type;

typedef struct {
    const char *uri; /* NULL if the config has no catalog */
    zd_catalog_type type;
    const char *namespace_name; /* a REST catalog nests namespaces at its dots */

    /* These are for a REST catalog, and each is NULL unless it is set. */
    const char *warehouse, *token;
    const char *credential, *oauth2_uri, *scope;
    const char *signing_name; /* of the AWS service, for SigV4 */

    /* The servers of Hive Metastore that `uri` lists. */
    struct {
        zd_address *items;
        size_t count;
    } servers;
} zd_catalog_settings;

typedef struct {
    const char *endpoint, *region; /* each is NULL unless it is set */
    bool sets_path_style, path_style;
} zd_s3_settings;

/* Whether this is an http or https URL with no user, password or query. */
bool zd_is_endpoint(const char *url);

/* The names of clusters' internal topics start with this. */
#define ZD_INTERNAL_TOPIC_PREFIX "zipperd-shards-"

typedef struct {
    const char *path;                   /* as given, for messages */
    uint64_t digest;                    /* of the file's text */
    const char *state_dir, *output_dir; /* absolute; output_dir may be a URL */
    const zd_zone *zone;
    size_t memory_bytes, message_bytes_max;
    bool stop_on_error;
    struct {
        int interval_s, retain_s;
        size_t file_bytes;
        bool iceberg;
    } flush;
    struct {
        const char *dir; /* an absolute path or a URL, or NULL for no backups */
        int interval_s, keep;
    } backup;
    zd_s3_settings s3;
    zd_catalog_settings catalog;
    zd_hdfs_settings hdfs;
    struct {
        const char *host, *port;
    } http;
    struct {
        bool configured; /* the file has the section */
        bool continue_on_gap;
        const char *brokers, *group;
        zd_registry_settings registry;
        struct {
            zd_property *items;
            size_t count;
        } properties;
    } kafka;
    struct {
        zd_table *items;
        size_t count;
    } tables;
    struct {
        int shards;         /* 0 for one machine */
        int replicas;       /* 0 to derive it from the number of brokers */
        zd_outline outline; /* the settings on which all nodes must agree, as written */
    } cluster;
    zd_arena arena;
} zd_config;

/* NULL on failure, with the file and line in err. */
zd_config *zd_config_read(const char *path, zd_error *err);
/* Parses a config from text, as if it were the file at `path`. */
zd_config *zd_config_parse(const char *path, zd_slice text, zd_error *err);
/* Accepts NULL. */
void zd_config_free(zd_config *config);

/* Returns NULL if there is no such table. The error then suggests a close name, if there is one. */
const zd_table *zd_config_table(const zd_config *config, const char *name, zd_error *err);
bool zd_config_has_topics(const zd_config *config);
/* Whether any table reads the topic. `config` is a zd_config. It is a void pointer so that this
 * function can be the filter of zd_kafka_partitions. */
bool zd_config_reads_topic(const void *config, const char *topic);
bool zd_table_reads_topic(const zd_table *table, const char *topic);
/* The type of zipper_start_time and zipper_end_time. */
zd_kind zd_bound_kind(const zd_table *table);
/* Whether `value` is among the values of closed_when or deleted_when. 1, 1.0 and true count as
 * equal. */
bool zd_values_include(zd_texts values, zd_slice value);
/* Whether zipperd adds a column of this name to the table's files. */
bool zd_name_is_reserved(const char *name, zd_partitioning partitioning);
/* Whether Avro allows this as a field's name. */
bool zd_name_is_valid(const char *name);
