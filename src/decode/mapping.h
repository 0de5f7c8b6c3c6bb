/* Which source fields a table takes. */
#pragma once

#include "drift.h"

#include "zipperd/decode.h"

enum { ZD_NO_FIELD = -1 };

/* One distinct `from`. Several columns may share it. */
typedef struct {
    zd_texts names;
    bool in_key;
} zd_source_field;

/* One of a field's names. */
typedef struct {
    zd_slice text; /* data is NULL in an empty bucket */
    uint64_t digest;
    int field;
    int rank; /* its place in `from`; of the names that a row has, the lowest wins */
} zd_field_name;

struct zd_mapping {
    const zd_schema *schema;
    ZD_LIST(zd_source_field) fields;
    int *field_of;           /* each column's, and then deleted_when's or ZD_NO_FIELD */
    bool reads_source_names; /* some `from` has "$database" or "$table" */
    zd_column soft_delete;   /* reads the field of deleted_when */

    /* The names by digest: open addressing, never full. */
    zd_field_name *buckets;
    size_t bucket_mask;

    zd_drift *drift;
};
