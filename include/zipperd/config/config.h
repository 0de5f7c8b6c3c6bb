/* The config file as checked settings, which never change afterwards. */
#pragma once

#include "zipperd/base/text.h"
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

static inline bool zd_kind_is_time(zd_kind kind)
{
    return kind == ZD_DATE || kind == ZD_TIMESTAMP || kind == ZD_DATETIME;
}

typedef enum { ZD_MERGE_LAST, ZD_MERGE_FIRST, ZD_MERGE_COALESCE, ZD_MERGE_MAX } zd_merge;

/* What becomes of a value that its column can't hold. */
typedef enum { ZD_INVALID_REJECT, ZD_INVALID_NULL, ZD_INVALID_NEAREST } zd_invalid;

/* What is stored in place of a column's values. See masks.h. */
typedef enum { ZD_UNMASKED, ZD_MASK_HASH, ZD_MASK_NULL, ZD_MASK_LAST4 } zd_mask;
extern const char *const zd_mask_names[];
typedef struct zd_mask_key zd_mask_key;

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

/* What is known of the values that the source has sent for a field. See source_type.h. */
typedef struct {
    zd_type type;     /* the narrowest that holds them all */
    bool is_known;    /* false while there have been only nulls with no declared type */
    bool is_unsized;  /* a decimal whose precision the source does not declare */
    bool fits_double; /* a double holds each of them exactly */
} zd_source_type;

typedef struct {
    const char **items;
    size_t count;
} zd_texts;

bool zd_texts_equal(zd_texts a, zd_texts b);

/* The names in `from` that stand for the message's metadata, and not for a field of the row. */
typedef enum {
    ZD_FROM_DATABASE,
    ZD_FROM_TABLE,
    ZD_FROM_LOG_TIME,
    ZD_FROM_POSITION,
    ZD_FROM_TRANSACTION,
    ZD_METADATA_FIELDS,
} zd_metadata_field;
extern const char *const zd_metadata_names[];

bool zd_is_metadata_name(const char *name);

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

    /* These three matter only in a table that evolves. */
    bool is_discovered;         /* the config does not name it */
    bool learns_type;           /* the config gives it no type */
    zd_source_type source_type; /* what `type` then follows from */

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

    /* A masked value is read as `clear_type`, or else as it was sent. `type` is that of the result.
     */
    zd_mask mask;
    bool has_clear_type;
    zd_type clear_type;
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

/* Names a table of the source. A part is empty if the messages omit it. */
typedef struct {
    zd_slice database, schema, table;
} zd_source_name;

/* A table's settings, or those of an entry of `databases`. Such an entry reads topics as a table
 * does, but has no columns, and passes each row on to the table that it discovers for the row.
 *
 * If a table evolves, the config has only the columns that it names. The catalog then holds the
 * complete definition, which is another zd_table each time that it changes. */
typedef struct zd_table {
    const char *name;
    int line;
    size_t index; /* its place in the config; discovered tables follow those of the config */
    /* The config's entry whose offsets and watermark it has: its database, or else its own. */
    const struct zd_table *reader;
    bool evolve;

    bool is_database;
    /* These are a database's, and its tables have them too. */
    const char *name_pattern;
    zd_texts exclude;
    int tables_max;
    struct {
        struct zd_table *items;
        size_t count;
    } additions;           /* the settings of tables that `tables` adds to */
    zd_source_name origin; /* the source table whose row created a discovered table */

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
    } key; /* empty until it is known, in a table that evolves */
    bool learns_key;
    int time, created, closed_column;
    zd_texts closed_values;

    const char *deleted_field; /* or NULL */
    zd_texts deleted_values;
    zd_deletes deletes;
    bool truncates_close, snapshots_replace, backdate_first, daily_grain;
    bool sets_bounds;
    zd_kind bounds;
    bool open_end_null;
    int64_t open_end; /* an instant */
    zd_partitioning partitioning;
    bool outputs[ZD_OUTPUTS];
    zd_table_flush flush;
    int complete_after_s;
    int shards;     /* how many of a cluster's shards have its keys, or 0 for all */
    int keep_days;  /* 0 to keep all history */
    uint64_t masks; /* a digest of its masks and their key, or 0 if no column has one */
    const zd_mask_key *mask_key; /* the config's */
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
    zd_slice text;                      /* that it was parsed from */
    uint64_t digest;                    /* of the text */
    const char *state_dir, *output_dir; /* absolute; output_dir may be a URL */
    const zd_zone *zone;
    size_t memory_bytes, message_bytes_max;
    bool stop_on_error;
    const zd_mask_key *mask_key;             /* or NULL */
    ZD_LIST(const zd_table *) masked_tables; /* the listed tables and additions that have masks */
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
    /* The listed tables, and then the entries of `databases`. */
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
/* Fails if a process that runs with the old config needs a restart to take the new one. */
bool zd_config_check_reloadable(const zd_config *old, const zd_config *now, zd_error *err);

/* Fills *out with the settings that a table of this name has, or would have once it is discovered.
 * It borrows the name. Use it where there is no catalog to ask. */
bool zd_config_settings(const zd_config *config, const char *name, zd_table *out, zd_error *err);
/* Fails, and suggests the nearest name if that is close. */
bool zd_fail_no_table(const zd_config *config, const zd_nearest *nearest, zd_error *err);
bool zd_config_has_databases(const zd_config *config);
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

/* Discovery */

enum { ZD_TABLE_NAME_MAX = 128 };

static inline bool zd_table_is_discovered(const zd_table *table)
{
    return table->reader->is_database && !table->is_database;
}

/* Whether the table's key, and the types of its key columns, are known. */
bool zd_table_has_key(const zd_table *table);
/* Whether the column's `from` has the field. */
bool zd_column_reads(const zd_column *column, zd_slice field);
/* Fails if `closed_when` lists a value that its column's type can't hold. */
bool zd_check_closed_values(const zd_table *table, zd_error *err);
/* Whether a glob of `source` or `exclude` matches. */
bool zd_glob_matches_source(const char *glob, zd_source_name source);
/* Whether `source` matches, and nothing in `exclude` does. */
bool zd_table_takes_source(const zd_table *table, zd_source_name source);
/* Whether the two differ only in parts that the table's name pattern leaves out. */
bool zd_same_origin(const zd_table *table, zd_source_name a, zd_source_name b);
/* The settings for a database's table of this name: an addition, or the database's own. */
const zd_table *zd_database_settings(const zd_table *database, const char *name);
/* Whether the column has the field's values as they are, and not just a part of them. */
bool zd_column_keeps_field(const zd_column *column, const char *field);
/* The column that a table which evolves has for a field, if `columns` lists none. */
zd_column zd_column_for(zd_arena *arena, const zd_table *table, const char *field);
/* The caller frees each of these three texts. The last is such as "shop.orders". */
char *zd_table_name_for(const zd_table *database, zd_source_name source);
char *zd_column_name_for(const char *field, zd_partitioning partitioning);
char *zd_source_name_text(zd_source_name source);
