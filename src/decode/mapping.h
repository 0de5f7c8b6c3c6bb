/* Which source fields a table takes. */
#pragma once

#include "database.h"
#include "drift.h"

#include "zipperd/base/thread.h"

enum { ZD_NO_FIELD = -1 };

/* One distinct `from`. Several columns may share it. */
typedef struct {
    zd_texts names;
    bool in_key;
    bool is_kept;             /* a column has its values as they are, or masks a part of them */
    bool is_masked_as_sent;   /* a masked column that has no type reads it */
    const zd_column *learner; /* such a column whose type follows them, or NULL */
    bool gives_time;          /* that column is the table's `time` or `created` */
} zd_source_field;

/* One of a field's names. */
typedef struct {
    zd_slice text; /* data is NULL in an empty bucket */
    uint64_t digest;
    int field;
    int rank; /* the index in `from`; of the names that a row has, the lowest wins */
} zd_field_name;

struct zd_mapping {
    const zd_schema *schema;
    ZD_LIST(zd_source_field) fields;
    /* the field index of each column, then that of deleted_when or ZD_NO_FIELD */
    int *field_of;
    bool reads_metadata[ZD_METADATA_FIELDS], reads_any_metadata;
    zd_column soft_delete; /* reads the field of deleted_when */

    /* The names by digest: open addressing, never full. Their texts follow the buckets. */
    zd_field_name *buckets;
    size_t bucket_mask, bucket_bytes;

    zd_drift *drift;
    zd_database *database; /* NULL for a table */

    /* Each definition of a table has a mapping of its own. The first stands for them all, and only
     * it uses the last two members. */
    zd_mapping *first, *older;
    zd_mapping *_Atomic newest;
    pthread_mutex_t evolving;
};

/* Starts to load what decoding a row will read. The mappings of many tables do not fit in the
 * processor's cache, and a row would otherwise wait for each part in turn. */
void zd_mapping_prefetch(const zd_mapping *mapping);
/* Returns the mapping of a definition that has room for the row, or NULL if there is none. */
const zd_mapping *zd_mapping_evolve(const zd_mapping *mapping, const zd_source_row *row,
                                    zd_error *err);
