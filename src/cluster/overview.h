/* The newest commits of all shards, each by itself and as one. */
#pragma once

#include "charter.h"

/* Start with {charter}, and use from one thread at a time. */
typedef struct {
    const zd_charter *charter;
    zd_manifest *parts; /* one for each shard; empty until it commits */
    /* Its number counts the commits of all. Its watermarks are the lowest. It has no intake. */
    zd_manifest whole;
} zd_overview;

/* Reads only what has changed. Fails with err->busy if the charter is no longer in force. */
bool zd_overview_refresh(zd_overview *overview, zd_error *err);
void zd_overview_free(zd_overview *overview);
