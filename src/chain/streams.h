/* A stream is the changes of one key as one producer sent them. A change follows what was sent
 * ahead of it, unless that is further on in the log, as after a rewind or a failover. */
#pragma once

#include "order.h"

#include "zipperd/base/clock.h"

/* InnoDB's default is to wait 50 s for a lock. */
#define ZD_LOCK_WAIT_MAX (60 * ZD_SECOND)

/* A change, with all that the steps of ordering work out about it. */
typedef struct {
    zd_distinct distinct;

    /* The stream is a server's where changes have a capture time, and otherwise a source's. */
    uint64_t stream;
    int64_t sent;         /* a capture time */
    zd_position position; /* the change's own, except that `row` never falls within a source */
    uint32_t server;      /* the change's own, or else that of its neighbours */
    bool by_capture;

    /* `mark` is its place in the log, as one number. It follows each change ahead of it in its
     * stream whose mark is at most its `reach`. */
    int64_t mark, reach;
    int64_t own_reach;     /* before its neighbours raised it */
    uint32_t stream_start; /* the index of its stream's first entry */

    int64_t time; /* by which it ranks */
} zd_stream_entry;

/* Stream by stream, each in the order sent. */
typedef struct {
    zd_stream_entry *items;
    size_t count;
} zd_entries;

/* The same entries in another order. */
typedef struct {
    zd_stream_entry **items;
    size_t count;
    const zd_change *previous; /* the last change of the segment before, or NULL */
} zd_ordering;

static inline const zd_change *zd_change_of(const zd_stream_entry *entry)
{
    return entry->distinct.copies->change;
}

zd_entries zd_find_streams(const zd_sequence *sequence, zd_arena *scratch);
/* Makes each change follow the one sent ahead of it if its before-image fits, however far back its
 * position or time is. False if that changes nothing. */
bool zd_trust_order_sent(zd_entries entries);
/* The opposite: treats each step back as a late delivery. False if that changes nothing. */
bool zd_distrust_order_sent(zd_entries entries);
/* Whether the marks hold `later` back behind `earlier`. Both are in one zd_entries. */
bool zd_entry_follows(const zd_stream_entry *later, const zd_stream_entry *earlier);
/* By capture time or, without that, by place in one source. */
bool zd_was_sent_after(const zd_change *later, const zd_change *earlier);
/* As zd_entry_follows, for two changes taken alone. */
bool zd_change_follows(const zd_change *later, const zd_change *earlier);

/* ranks.c: by log time, and ties by source table, position and origin. */
zd_ordering zd_rank_entries(zd_entries entries, zd_arena *scratch);

/* schedule.c: each next entry is the first in `ranked` that follows none still left. */
zd_ordering zd_schedule(zd_entries entries, zd_ordering ranked, zd_arena *scratch);

/* images.c */
size_t zd_count_contradictions(zd_ordering ordering);
/* A copy in which changes have moved to where their before-images fit, as far as their streams
 * allow. With `guesses`, it assumes that the key's history is known from its start, with no gap. */
zd_ordering zd_follow_before_images(zd_ordering ordering, bool guesses, zd_arena *scratch);
