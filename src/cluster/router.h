/* Says which shard an item belongs to. Use a router from one thread at a time. */
#pragma once

#include "zipperd/commit_log/layout.h"
#include "zipperd/schema/catalog.h"
#include "zipperd/store/store.h"

/* Start with {catalog, shards}. */
typedef struct {
    zd_catalog *catalog;
    int shards;
    uint64_t revision; /* of the catalog, when the tables were listed */
    zd_stored_tables tables;
} zd_router;

void zd_router_free(zd_router *router);
/* Takes in the catalog's new tables. Call it after the items were made, and before routing them. */
void zd_router_update(zd_router *router);
/* Returns NULL for an id that was never given out. A table that was forgotten has no layouts. */
const zd_stored_table *zd_router_table(const zd_router *router, uint32_t id);

typedef struct {
    int first, end;
} zd_shard_range;

/* An item that concerns all keys goes to every shard, and one of a forgotten table to none. */
zd_shard_range zd_shards_of_item(const zd_router *router, const zd_item *item);
