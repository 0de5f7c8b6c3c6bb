/* From all the stored copies of a key's changes to the sequence that is folded. */
#pragma once

#include "evidence.h"

#include "zipperd/chain/fold.h"

typedef struct {
    const zd_change *change;
    uint32_t content;    /* equal for equal messages */
    uint32_t occurrence; /* tells the turns of a value that flips back and forth */
} zd_copy;

/* One change. Its first copy is the one that counts. */
typedef struct {
    const zd_copy *copies;
    uint32_t copy_count;
} zd_distinct;

typedef struct {
    zd_distinct *items;
    size_t count;
} zd_sequence;

enum { ZD_SEGMENT_MIN = 256 };

/* A place that all the evidence agrees on: the changes from there on were logged, and sent, after
 * those before. Zero is the start of a history. */
typedef struct {
    const zd_change *previous, *last_sent; /* the last logged and the last sent of those before */
    size_t place;
} zd_segment_start;

typedef struct {
    zd_segment_start *items;
    size_t count;
} zd_segment_starts;

/* Whether zd_merge_repeats would have anything to decide. */
bool zd_has_equal_effects(const zd_changes *changes);

/* These allocate in `scratch`. The first gives its result in no particular order. */
zd_sequence zd_merge_repeats(const zd_changes *changes, zd_arena *scratch);
/* The sequence is the part of a history from `first` on. */
void zd_put_in_order(zd_sequence *sequence, zd_segment_start first, zd_arena *scratch);
/* corrections.c: the same, for a sequence that may have corrections. */
void zd_put_in_order_with_corrections(zd_sequence *sequence, zd_segment_start first,
                                      zd_arena *scratch);
/* Sorts the sequence by time, and finds the segments that zd_put_in_order would order apart. */
zd_segment_starts zd_find_segments(zd_sequence *sequence, zd_segment_start first,
                                   zd_arena *scratch);
void zd_sort_by_time(zd_sequence *sequence);
bool zd_may_start_segment(const zd_segment_start *start, const zd_change *first);

/* The order of one pair taken alone, where one of them has no before-image, as a truncate. */
bool zd_precedes(const zd_change *a, const zd_change *b);
