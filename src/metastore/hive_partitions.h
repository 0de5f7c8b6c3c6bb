/* The partitions of a plain table in Hive Metastore. */
#pragma once

#include "hive_client.h"

#include "zipperd/metastore/metastore.h"

/* Gives the table one partition for each folder of the wanted files, and drops the others whose
 * folders are empty. With `redefine`, the partitions that it already has get its present columns,
 * format and location. It changes nothing if another writer has set a partition's location. */
bool zd_hive_align_partitions(zd_hive_client *client, const json_t *table,
                              const zd_metastore_table *wanted, bool redefine, zd_error *err);
