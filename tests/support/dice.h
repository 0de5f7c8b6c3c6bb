/* Random numbers that are the same on every run. Set ZIPPERD_SEED for others. */
#pragma once

#include "zipperd/base/bytes.h"

#include <stdlib.h>

typedef struct {
    uint64_t state;
} dice;

/* Each round has its own sequence, so that one which fails can be run alone. */
static inline dice dice_for(int round)
{
    const char *seed = getenv("ZIPPERD_SEED");
    return (dice){((seed ? strtoull(seed, NULL, 10) : 1) << 32) + (uint64_t)round};
}

static inline uint64_t roll_bits(dice *from)
{
    from->state = zd_hash(zd_slice_of("dice"), from->state);
    return from->state;
}

/* From 0 to sides - 1. */
static inline int roll(dice *from, size_t sides)
{
    return (int)(roll_bits(from) % sides);
}

static inline bool one_in(dice *from, size_t sides)
{
    return roll(from, sides) == 0;
}

#define PICK(from, array) ((array)[roll(from, ZD_COUNT(array))])

#define SHUFFLE(from, list)                                       \
    for (size_t left_ = (list).count; left_ > 1; left_--) {       \
        int chosen_ = roll(from, left_);                          \
        __typeof__(*(list).items) moved_ = (list).items[chosen_]; \
        (list).items[chosen_] = (list).items[left_ - 1];          \
        (list).items[left_ - 1] = moved_;                         \
    }
