/* Brings one table of the catalog in step with an offer. */
#pragma once

#include "catalog_pins.h"

typedef struct {
    const zd_config *config;
    zd_metastore *catalog;
    zd_storage *storage; /* of the output */
    zd_pins *pins;
} zd_delivery_context;

typedef enum {
    ZD_DELIVERED,
    ZD_LEFT_ALONE,  /* the table is not zipperd's, or another writer has changed it */
    ZD_UNDELIVERED, /* the catalog failed, or refused the commit */
} zd_delivery_result;

/* Tries again for a short while if that may help. Fills err unless the table is delivered. */
zd_delivery_result zd_deliver_table(const zd_delivery_context *context,
                                    const zd_offered_table *table, zd_error *err);
