/* Applies new masks to what a reshard copies, so that no new state ever holds the clear values. It
 * must come before an item's shard is chosen, since a mask may change a key or a dead letter. */
#pragma once

#include "zipperd/chain/conversion.h"
#include "zipperd/commit_log/manifest.h"
#include "zipperd/engine/masks.h"

typedef struct {
    const zd_config *config;
    bool needs_purge;              /* the old files may have values that a mask now hides */
    ZD_LIST(zd_conversion) tables; /* that have a new mask */
    zd_decoder *decoder;           /* NULL if the config has no mask */
    zd_writes *masked;
} zd_reshard_masks;

/* From then on, the catalog describes the copy. */
zd_reshard_masks zd_reshard_masks_start(const zd_config *config, zd_catalog *catalog,
                                        const zd_manifest *published);
void zd_reshard_masks_free(zd_reshard_masks *masks);
/* Gives the sink the item, or what takes its place. */
bool zd_reshard_mask_item(zd_reshard_masks *masks, const zd_item *item, const zd_item_sink *sink,
                          zd_error *err);
