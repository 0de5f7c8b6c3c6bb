/* What a table's events say about its source's snapshots. Ingestion stores a mark for each message
 * that starts or ends one, and the engine stores each complete snapshot that it finds among the
 * marks. Both are table events, so they reach every shard. */
#pragma once

#include "zipperd/chain/fold.h"

/* Stored: append only. Marks that were sent at one instant are taken in this order. */
typedef enum {
    ZD_NO_MARK,
    ZD_MARK_REQUEST,         /* Maxwell was asked for a bootstrap */
    ZD_MARK_PARTIAL_REQUEST, /* the same, with a WHERE clause */
    ZD_MARK_START,
    ZD_MARK_ROW,       /* a row from a producer that may mark no start */
    ZD_MARK_LATER_ROW, /* a row from one that does */
    ZD_MARK_END,
    ZD_MARK_LAST,     /* the end of the connector's snapshot of all its tables */
    ZD_MARK_SOURCE,   /* the table has changes from this source table */
    ZD_MARK_COMPLETE, /* see zd_snapshot */
} zd_mark_kind;

/* A mark is a snapshot row with no key and no column list. Its origin's index is its kind. */
static inline zd_change zd_mark_of(zd_change change, zd_mark_kind kind)
{
    change.op = ZD_SNAPSHOT_ROW;
    change.layout = UINT32_MAX;
    change.origin.index = kind;
    change.body = zd_slice_of("");
    return change;
}

static inline zd_mark_kind zd_mark_kind_of(const zd_change *event)
{
    return event->op == ZD_SNAPSHOT_ROW && event->layout == UINT32_MAX ? event->origin.index
                                                                       : ZD_NO_MARK;
}

/* The producer's clock. The rows of a snapshot have it even where they share one log time. */
static inline int64_t zd_sent_at(const zd_change *change)
{
    return change->has_capture ? change->captured : change->log_time;
}

/* Of the rows with one position and one result of this function, only the earliest needs a mark. */
int64_t zd_mark_period(const zd_change *row);
/* Whether the message had no name of a source table, as a row of CSV or an imported version. */
bool zd_lacks_source_table(const zd_change *change);

/* A complete snapshot of one source table. */
typedef struct {
    zd_change start;               /* its first mark */
    int64_t end;                   /* its latest log time */
    int64_t sent_from, sent_until; /* its rows were sent in this range */
    bool has_marked_start;
    bool is_only_table, is_only_server; /* the table has no rows from any other */
    zd_origin ended_at;                 /* of its last mark; this is not stored */
} zd_snapshot;

typedef ZD_LIST(zd_snapshot) zd_snapshots;

/* Adds the complete snapshots that the marks show. `shared` has the events of the table's database,
 * if it has one. */
void zd_find_snapshots(const zd_table *table, const zd_changes *events, const zd_changes *shared,
                       zd_snapshots *out);
/* The event's body is in `body`. Two events have the same origin only if they are equal. */
zd_change zd_snapshot_to_event(const zd_snapshot *snapshot, zd_buf *body);
/* Returns false if the event is not a complete snapshot. */
bool zd_snapshot_from_event(const zd_change *event, zd_snapshot *out);
