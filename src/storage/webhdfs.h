/* The storage driver for HDFS. */
#pragma once

#include "driver.h"
#include "webhdfs_client.h"

/* Borrows the config. Returns NULL on failure. */
zd_storage *zd_webhdfs_open(const zd_config *config, const char *location, zd_error *err);

/* The state of the storage. */
typedef struct {
    zd_webhdfs *client;
    const char *spool_folder; /* a local one, where large uploads wait */
} zd_hdfs;

/* The driver's members for writing, which are in webhdfs_upload.c. */
bool zd_webhdfs_create(zd_upload *upload, zd_error *err);
bool zd_webhdfs_write(zd_upload *upload, zd_slice bytes, zd_error *err);
bool zd_webhdfs_end(zd_upload *upload, bool keep, zd_error *err);
