/* Typed access to libconfig's tree. Only the first error is kept, and a failed read returns a
 * default. So a section can be read from top to bottom and checked once. */
#pragma once

#include "zipperd/config/config.h"

#include <libconfig.h>

typedef struct {
    const char *path;
    zd_arena *arena;
    zd_error *err;
    bool failed;
} zd_settings;

/* A group that may be absent, which reads as an empty one. */
typedef struct {
    zd_settings *file;
    const config_setting_t *setting;
    const config_setting_t *inherited; /* a group that supplies the members it lacks, or NULL */
} zd_group;

/* Parses the text into `tree`, which the caller has initialised. */
bool zd_syntax_parse(const char *path, zd_slice text, config_t *tree, zd_error *err);

void zd_settings_fault(zd_settings *file, const config_setting_t *at, const char *format, ...)
    ZD_PRINTF(3, 4);
/* Returns the setting whose line an error should cite: the named member, or the group if that
 * member is absent. */
const config_setting_t *zd_group_location(zd_group group, const char *name);
bool zd_group_has(zd_group group, const char *name);
void zd_group_require(zd_group group, const char *name);

/* `members`, like each list of names here, ends with NULL. Any other member is a fault. */
zd_group zd_group_open(zd_settings *file, const config_setting_t *setting,
                       const char *const *members);
zd_group zd_group_child(zd_group parent, const char *name, const char *const *members);

const char *zd_group_text(zd_group group, const char *name, const char *otherwise);
int zd_group_int(zd_group group, const char *name, int min, int max, int otherwise);
bool zd_group_bool(zd_group group, const char *name, bool otherwise);
int zd_group_choice(zd_group group, const char *name, const char *const *choices, int otherwise);
const zd_zone *zd_group_zone(zd_group group, const char *name, const zd_zone *otherwise);
/* A list of strings. */
zd_texts zd_group_texts(zd_group group, const char *name);
/* One string, or a list of at least one. */
zd_texts zd_group_text_or_texts(zd_group group, const char *name, const char *otherwise);
/* A list of strings, numbers or booleans, as text. */
zd_texts zd_group_literals(zd_group group, const char *name);
/* Returns one string, number or boolean as text. */
const char *zd_literal_text(zd_settings *file, const config_setting_t *setting);
/* The length of a list. */
size_t zd_group_length(zd_group group, const char *name);
const config_setting_t *zd_group_element(zd_group group, const char *name, size_t index);

/* Returns the setting as an absolute path. `kind` is "file" or "folder", for the error message. */
const char *zd_group_path(zd_group group, const char *name, const char *kind,
                          const char *otherwise);
/* Returns an absolute path or, if it may be remote, a URL. Neither ends with a slash. */
const char *zd_group_folder(zd_group group, const char *name, bool may_be_remote,
                            const char *otherwise);

/* The sections. */
void zd_read_tables(zd_group top, zd_group flush, zd_config *config);
/* Reads all but the name. `flush` is the global section. */
void zd_read_table(zd_group group, zd_group flush, const zd_config *config, zd_table *out);
void zd_read_column(zd_settings *file, const config_setting_t *setting, const zd_table *table,
                    zd_column *out);
/* NULL if the config has none. */
const zd_mask_key *zd_read_mask_key(zd_group top);
/* Call these three after the rest of the column, of the table and of all tables has been read. */
void zd_read_mask(zd_group group, const zd_table *table, zd_column *column);
void zd_check_masks(zd_group group, zd_table *table);
void zd_list_masked_tables(zd_config *config);
void zd_read_s3(zd_group top, zd_config *config);
/* The setting `invalid`, of a table or a column. */
zd_invalid zd_read_invalid(zd_group group, zd_invalid otherwise);
/* Returns the section, which the tables are read with. */
zd_group zd_read_flush(zd_group top, zd_config *config);
zd_table_flush zd_read_table_flush(zd_group table, zd_group global, bool has_iceberg);
/* Call after the tables have been read. */
void zd_read_catalog(zd_group top, zd_config *config);
/* Call after output_dir and the backup section have been read. */
void zd_read_hdfs(zd_group top, zd_config *config);

enum { ZD_SHARDS_MAX = 1024 };

/* Call after all other sections have been read. */
void zd_read_cluster(zd_group top, zd_config *config);
/* Call it after all else is read. */
void zd_outline_cluster(zd_group top, zd_config *config);

/* source_names.c */
#define ZD_DEFAULT_NAME_PATTERN "{schema}_{table}"
bool zd_is_name_pattern(const char *text);
/* A glob of the names that the database is likely to give its tables. The caller frees it. */
char *zd_table_name_glob(const zd_table *database);

#define ZD_NAMES(...) ((const char *const[]){__VA_ARGS__, NULL})
