/* The calls of Hive Metastore that zipperd makes. Each is in Hive 2.3, 3 and 4. */
#pragma once

#include "thrift.h"

typedef enum {
    ZD_HIVE_SET_UGI,
    ZD_HIVE_GET_DATABASE,
    ZD_HIVE_CREATE_DATABASE,
    ZD_HIVE_GET_TABLE,
    ZD_HIVE_CREATE_TABLE,
    ZD_HIVE_ALTER_TABLE,
    ZD_HIVE_DROP_TABLE,
    ZD_HIVE_GET_PARTITION_NAMES,
    ZD_HIVE_GET_PARTITIONS,
    ZD_HIVE_ADD_PARTITIONS,
    ZD_HIVE_ALTER_PARTITIONS,
    ZD_HIVE_DROP_PARTITIONS,
    ZD_HIVE_LOCK,
    ZD_HIVE_CHECK_LOCK,
    ZD_HIVE_SHOW_LOCKS,
    ZD_HIVE_UNLOCK,
    ZD_HIVE_METHODS
} zd_hive_method;

extern const zd_thrift_method *const zd_hive_methods[ZD_HIVE_METHODS];
