/* The exclusive lock that every writer of an Iceberg table takes in Hive Metastore. */
#pragma once

#include "hive_client.h"

/* Sets *lock to the lock's id, or to 0 if the metastore can't keep locks. Waits only a few seconds
 * for other holders, and then fails with ZD_ERROR_LOCKED. */
bool zd_hive_lock(zd_hive_client *client, const char *table, int64_t *lock, zd_error *err);
/* Accepts 0. */
bool zd_hive_unlock(zd_hive_client *client, int64_t lock, zd_error *err);
