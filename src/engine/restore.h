/* What standalone.c needs of restore.c. */
#pragma once

#include "zipperd/engine/standalone.h"

/* Marks backup.dir as this pair's, or fails if it is another's. */
bool zd_pair_file_claim(const zd_engine_setup *setup, zd_error *err);
bool zd_pair_file_verify(const zd_engine_setup *setup, zd_names *faulty, zd_error *err);
/* Refuses a root manifest that lists no files because its shards have their own. */
bool zd_check_lists_files(const zd_config *config, const zd_manifest *manifest, zd_error *err);
