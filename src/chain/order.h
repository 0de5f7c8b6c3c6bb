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

/* Both allocate in `scratch`. The first gives its result in no particular order. */
zd_sequence zd_merge_repeats(const zd_changes *changes, zd_arena *scratch);
void zd_put_in_order(zd_sequence *sequence, zd_arena *scratch);
/* corrections.c: the same, for a sequence that may have corrections. */
void zd_put_in_order_with_corrections(zd_sequence *sequence, zd_arena *scratch);

/* The order of one pair taken alone, where one of them has no before-image, as a truncate. */
bool zd_precedes(const zd_change *a, const zd_change *b);
