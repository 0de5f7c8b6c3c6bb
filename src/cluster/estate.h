/* What a reshard inherits: one machine's state, or the shards of a cluster that has stopped. While
 * it is open, their former writers are locked out. */
#pragma once

#include "topic.h"
#include "transfer.h"

#include "zipperd/shard.h"

typedef struct {
    zd_manifest published; /* every current file */
    json_t *catalog;       /* as it goes on under the new config */
    json_t *sources;
    bool incomplete; /* it may lack changes that the files have */

    /* One machine's. */
    zd_config own_config;
    zd_shard *shard;

    /* A cluster's. */
    zd_charter charter;
    zd_internal_topic topic;
    zd_places ends; /* of the topic, as it was copied */
    ZD_LIST(zd_berth) berths;
} zd_estate;

/* `root` is the output's newest manifest. For a cluster, the caller holds the locks of the output
 * and the state. On failure too, the caller closes *out, which must not move. */
bool zd_estate_open(zd_estate *out, const zd_config *config, const zd_manifest *root,
                    zd_error *err);
/* It may be repeated. */
void zd_estate_close(zd_estate *estate);
/* With `force`, it goes on without what the internal topic has lost. */
bool zd_estate_transfer(zd_estate *estate, zd_transfer *transfer, bool force, zd_error *err);
/* Fails if more has come into the internal topic since the transfer. */
bool zd_estate_check_unchanged(zd_estate *estate, zd_error *err);
