/* The Iceberg tables, which list the files of all shards. Any thread may call these. */
#pragma once

#include "charter.h"

#include "zipperd/publish.h"

typedef struct zd_commons zd_commons;

/* It borrows both. */
zd_commons *zd_commons_new(const zd_config *config, const zd_charter *charter);
/* Accepts NULL. */
void zd_commons_free(zd_commons *commons);

/* Brings them in line with every shard's newest commit. */
bool zd_commons_update(zd_commons *commons, zd_error *err);
/* The same, but it trusts nothing that it has read or written before. */
bool zd_commons_repair(zd_commons *commons, zd_error *err);
bool zd_commons_verify(zd_commons *commons, zd_findings *out, zd_error *err);
