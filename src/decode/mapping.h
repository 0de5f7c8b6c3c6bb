/* Which source fields a table takes. */
#pragma once

#include "drift.h"

#include "zipperd/decode/decode.h"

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
    int rank; /* the index in `from`; of the names that a row has, the lowest wins */
} zd_field_name;

struct zd_mapping {
    const zd_schema *schema;
    ZD_LIST(zd_source_field) fields;
    /* the field index of each column, then that of deleted_when or ZD_NO_FIELD */
    int *field_of;
    bool reads_source_names; /* some `from` has "$database" or "$table" */
    zd_column soft_delete;   /* reads the field of deleted_when */

    /* The names by digest: open addressing, never full. */
    zd_field_name *buckets;
    size_t bucket_mask;

    zd_drift *drift;
};
