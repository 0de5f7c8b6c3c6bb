/* The partitions of a plain table in Hive Metastore. */
#pragma once

#include "hive_client.h"

#include "zipperd/format/data_file.h"

/* Gives the table one partition for each folder of the files, and no others. With `redefine`, the
 * partitions that it already has get its present columns, format and location. */
bool zd_hive_align_partitions(zd_hive_client *client, const json_t *table, zd_data_files files,
                              bool redefine, zd_error *err);
