/* The kinds of catalog. Each function is as zd_metastore_open. */
#pragma once

#include "zipperd/metastore/metastore.h"

/* How long one request may take, from connecting to the end of the reply. */
enum { ZD_METASTORE_TIMEOUT_S = 15 };

zd_metastore *zd_rest_catalog_open(const zd_config *config, const atomic_bool *cancelled);
zd_metastore *zd_hive_metastore_open(const zd_config *config, const atomic_bool *cancelled);
