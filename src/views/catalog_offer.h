/* An offer is a copy of one commit, with all that the catalog's tables need to show it. */
#pragma once

#include "zipperd/views/catalog_follower.h"

typedef struct {
    const char *table;
    zd_output output;
    char *name;  /* in the catalog */
    char *owner; /* tells this output of this state from any other */
    /* The output has no columns if it was removed, and then the catalog should have no table. */
    const zd_output_listing *listing;
    uint64_t commit;
    uint64_t contents;          /* a digest of the columns and the files */
    zd_iceberg_version version; /* zero for a plain table */
    char *folder_uri;           /* of a plain table */
} zd_offered_table;

/* One output in an offer. Later offers share it for as long as the output does not change. */
typedef struct {
    size_t references;        /* guarded by the follower's lock */
    zd_table_listing listing; /* which the table borrows from */
    zd_offered_table table;
    bool is_moved;  /* it is delivered only once the next flush has written it again */
    bool is_pinned; /* an earlier offer has set its pin */
} zd_offer_part;

typedef struct {
    uint64_t commit; /* a part has that of the first offer that it was in */
    /* By table, then output. A part is NULL if the output was never in use, or if its table has a
     * fault, so that the catalog keeps what it has. */
    ZD_LIST(zd_offer_part *) parts;
} zd_offer;

/* Equal for two offers that would be the same. It is much cheaper than making one. */
uint64_t zd_offer_digest(const zd_manifest *manifest, const zd_iceberg *iceberg);
/* `previous` may be NULL. */
zd_offer *zd_offer_new(const zd_config *config, const zd_manifest *manifest,
                       const zd_iceberg *iceberg, const zd_offer *previous);
/* Accepts NULL. */
void zd_offer_free(zd_offer *offer);

/* Fills all but the version and the folder. It borrows from the listing. */
zd_offered_table zd_offered_table_of(const zd_manifest *manifest, const zd_table_listing *table,
                                     zd_output output);
void zd_offered_table_free(zd_offered_table *table);

static inline bool zd_is_removed(const zd_offered_table *table)
{
    return table->listing->columns.count == 0;
}
