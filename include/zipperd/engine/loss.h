/* What a rebuild would lose. A change may lie in one shard of the old table and in another of the
 * new one, so the shards first summarize the new table, and then each gets all the summaries. */
#pragma once

#include "zipperd/engine/engine.h"

typedef struct {
    uint64_t changes;
    bool has_imported;        /* some of them are imported versions, which no rebuild reads */
    int64_t earliest, latest; /* their log times */
    uint64_t emptied_changes; /* that are still there, but lack a value that they had */
    int emptied_column;       /* one of the columns that lost a value */
} zd_loss;

typedef struct {
    uint32_t id;
    bool has_masks; /* and so encrypted digests */
    zd_layouts layouts;
} zd_compared_table;

/* It has all that a shard needs, since the shard's config may not be that of the new table. */
typedef struct {
    const char *name;
    zd_compared_table old, rebuilt;
    size_t columns; /* of the new table, to which the slots of both refer */
    /* The rebuild has not read the old table's changes from these offsets on. */
    zd_cursors unread;
    unsigned precisions;   /* as in zd_loss_survey */
    uint64_t pass, passes; /* each pass takes a share of the summaries, to fit in memory */
} zd_loss_query;

typedef struct {
    unsigned precisions; /* a bit for each way in which some old change is identified */
    uint64_t changes;    /* of the new table */
} zd_loss_survey;

/* Each step adds to *out what all the shards have. */
typedef struct {
    void *context;
    size_t summary_bytes_max; /* of one pass */
    zd_cursors unread;        /* as in zd_loss_query */
    bool (*survey)(void *context, const zd_loss_query *query, zd_loss_survey *out, zd_error *err);
    bool (*summarize)(void *context, const zd_loss_query *query, zd_buf *out, zd_error *err);
    /* It may reorder the summaries. */
    bool (*compare)(void *context, const zd_loss_query *query, zd_buf *summaries, zd_loss *out,
                    zd_error *err);
} zd_loss_steps;

/* The steps for one engine's shard. */
zd_loss_steps zd_engine_loss_steps(zd_engine *engine);
/* What the old table has and the new one lacks. */
bool zd_measure_loss(zd_loss_steps steps, const zd_config *config, const zd_schema *rebuilt,
                     zd_loss *out, zd_error *err);

#define ZD_NO_LOSS ((zd_loss){.earliest = INT64_MAX, .latest = INT64_MIN})
