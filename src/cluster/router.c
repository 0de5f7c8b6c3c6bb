#include "router.h"

#include <stdlib.h>

void zd_router_free(zd_router *router)
{
    free(router->tables.items);
    router->tables = (zd_stored_tables){0};
}

void zd_router_update(zd_router *router)
{
    uint64_t revision = zd_catalog_revision(router->catalog);
    if (revision != router->revision || router->tables.count == 0)
        zd_catalog_list_stored(router->catalog, &router->tables);
    router->revision = revision;
}

const zd_stored_table *zd_router_table(const zd_router *router, uint32_t id)
{
    return id > 0 && id < router->tables.count ? &router->tables.items[id] : NULL;
}

zd_shard_range zd_shards_of_item(const zd_router *router, const zd_item *item)
{
    zd_slice subject = zd_item_subject(item);
    if (item->kind == ZD_ITEM_DEAD_LETTER) {
        int shard = zd_shard_of(subject, router->shards);
        return (zd_shard_range){shard, shard + 1};
    }
    uint32_t id = zd_item_table(item);
    const zd_stored_table *table = zd_router_table(router, id);
    if (table == NULL || table->layouts == 0)
        return (zd_shard_range){0, 0};
    if (item->kind != ZD_ITEM_CHANGE)
        return (zd_shard_range){0, router->shards};
    int shard = zd_shard_of_key(subject, id, table->shards, router->shards);
    return (zd_shard_range){shard, shard + 1};
}
