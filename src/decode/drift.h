/* Detects schema drift between a source and its table's config. It works from samples, so most rows
 * cost only two reads of shared memory. It is thread-safe. */
#pragma once

#include "zipperd/decode/decode.h"
#include "zipperd/json/json.h"

typedef struct zd_drift zd_drift;

typedef enum {
    ZD_COMPLETE_ROW, /* it has every field of the source's table */
    /* Debezium sends every field of an update, but others that use its format may not. */
    ZD_LIKELY_COMPLETE_ROW,
    ZD_PARTIAL_ROW,  /* an update that may have only the fields that changed */
    ZD_DOCUMENT_ROW, /* each may have fields of its own */
} zd_row_kind;

/* One upsert. */
typedef struct {
    const zd_json *row, *old; /* `old` may be NULL */
    zd_row_kind kind;
    uint64_t names; /* a digest of its set of names */
    int64_t log_time;
    bool flattened;
    bool timed;   /* it came from the log, and has a `time` */
    int64_t skew; /* the `time` column minus the log time */
} zd_row_sample;

/* Borrows the table, and copies the names, which may be NULL. */
zd_drift *zd_drift_new(const zd_table *table, const zd_names *known_fields);
void zd_drift_free(zd_drift *drift);
/* `digest` is of the whole change. The sample need not have its skew yet. */
bool zd_drift_wants(zd_drift *drift, const zd_row_sample *sample, uint64_t digest);
void zd_drift_note(zd_drift *drift, const zd_row_sample *sample);
zd_review zd_drift_review(zd_drift *drift);

/* Whether Debezium added this field to a flattened row. */
static inline bool zd_is_added_field(zd_slice name)
{
    return zd_slice_starts(name, zd_slice_of("__"));
}
