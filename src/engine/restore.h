/* What standalone.c needs of restore.c. */
#pragma once

#include "zipperd/engine/standalone.h"

/* Marks backup.dir as this pair's, or fails if it is another's. */
bool zd_pair_file_claim(const zd_engine_setup *setup, zd_error *err);
bool zd_pair_file_verify(const zd_engine_setup *setup, zd_names *faulty, zd_error *err);
/* Refuses a root manifest that holds a cluster's metadata. */
bool zd_check_not_a_cluster(const zd_config *config, const zd_manifest *manifest, zd_error *err);
