/* Sorts a key's stored versions by their kind, and finds the imported ones that overlap. */
#pragma once

#include "unpack.h"

typedef struct {
    const zd_distinct *version, *other;
} zd_overlapping_pair;

typedef struct {
    zd_changes logged;
    zd_sequence imported; /* in order, without repeats and overlaps */
    zd_sequence numbered; /* the recovered and the retained, in order */
    zd_sequence events;   /* the recovered rows of the `changes` output, in order */
    /* The record of that kind, or else the first imported one that has a number, or NULL. */
    const zd_change *expired;
    struct {
        zd_overlapping_pair *items;
        size_t count;
    } overlaps;
} zd_history_parts;

/* The result is in `scratch`, or borrows from the history. It uses `row` to compare values. */
bool zd_split_history(const zd_history *history, zd_unpacker *row, zd_arena *scratch,
                      zd_history_parts *out, zd_error *err);

static inline const zd_change *zd_record_of(const zd_distinct *version)
{
    return version->copies->change;
}

static inline int64_t zd_end_of(const zd_change *stored)
{
    return stored->version.open ? INT64_MAX : stored->version.end;
}
