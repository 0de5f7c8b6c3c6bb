/* A correction says what a key held at one instant. No producer sent it, so it has no part in the
 * order of the logged changes, and goes just before the first that may have come after it. */
#include "order.h"

static int compare_corrections(const void *left, const void *right)
{
    const zd_change *a = ((const zd_distinct *)left)->copies->change,
                    *b = ((const zd_distinct *)right)->copies->change;
    return a->log_time != b->log_time ? ZD_COMPARE(a->log_time, b->log_time)
                                      : zd_compare_origins(a, b);
}

static zd_sequence take_corrections_out(zd_sequence *sequence, size_t count, zd_arena *scratch)
{
    zd_sequence corrections = {zd_arena_alloc(scratch, count, sizeof(zd_distinct)), 0};
    size_t kept = 0;
    ZD_EACH (change, *sequence) {
        if (change->copies->change->is_correction)
            corrections.items[corrections.count++] = *change;
        else
            sequence->items[kept++] = *change;
    }
    sequence->count = kept;
    ZD_SORT(corrections, compare_corrections);
    return corrections;
}

void zd_put_in_order_with_corrections(zd_sequence *sequence, zd_segment_start first,
                                      zd_arena *scratch)
{
    size_t count = 0;
    ZD_EACH (change, *sequence)
        count += change->copies->change->is_correction;
    zd_sequence corrections =
        count > 0 ? take_corrections_out(sequence, count, scratch) : (zd_sequence){0};
    zd_put_in_order(sequence, first, scratch);

    size_t place = 0;
    ZD_EACH (correction, corrections) {
        int64_t time = correction->copies->change->log_time;
        while (place < sequence->count &&
               !zd_may_be_after(sequence->items[place].copies->change, time))
            place++;
        memmove(sequence->items + place + 1, sequence->items + place,
                (sequence->count++ - place) * sizeof *correction);
        sequence->items[place++] = *correction;
    }
}
