/* An output as a Table of hive_metastore.thrift: either an Iceberg table, or a plain external
 * table over the Hive-style folders. */
#pragma once

#include "zipperd/metastore/metastore.h"

/* The parameter with a digest of the columns, the format and the location. In a plain table, it is
 * set only once every partition has them too. */
#define ZD_HIVE_DEFINITION "zipperd.hive.definition"
#define ZD_HIVE_METADATA_LOCATION "metadata_location"

/* Returns the storage descriptor, the partition keys and the parameters that the table should
 * have. Its name and owner are not set. The caller frees it. */
json_t *zd_hive_table_of(const zd_metastore_table *table, zd_file_format format);

/* Returns "" if the table lacks the parameter. */
const char *zd_hive_parameter(const json_t *table, const char *name);
void zd_hive_set_parameter(json_t *table, const char *name, const char *value);
json_t *zd_hive_columns(const json_t *table);
const char *zd_hive_location(const json_t *table_or_partition);

/* Whether `found` has all the parameters of `wanted`, and so its definition too. */
bool zd_hive_table_matches(const json_t *found, const json_t *wanted);
/* Whether the metastore can turn one table into the other, rather than replace it. */
bool zd_hive_table_can_become(const json_t *found, const json_t *wanted);
/* Returns `wanted`, with the owner and the parameters that others have given to `found`. The caller
 * frees it. */
json_t *zd_hive_table_updated(const json_t *found, const json_t *wanted);

/* A table holds a checksum of what zipperd last wrote. Other writers keep the parameters that they
 * don't know, so after their change the checksum is wrong. */
void zd_hive_table_set_checksum(json_t *table);
bool zd_hive_table_has_right_checksum(const json_t *table);

/* A digest of a location's host and path. The metastore rewrites a location, so this leaves out the
 * scheme, the port, the case of the host, and redundant parts of the path. */
uint64_t zd_hive_location_digest(const char *location);
