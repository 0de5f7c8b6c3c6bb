/* The order of a key's changes, from the evidence that they carry:
 *
 *   1. A change follows what its producer sent before it, unless that is further on in the log.
 *   2. Where that leaves a choice, the earlier log time goes first.
 *   3. Where before-images contradict the result, changes move to where they fit.
 *
 * streams.c, ranks.c and images.c have a step each. docs/reference/chains.md gives the reasons. */
#include "streams.h"

/* A long history is ordered one segment at a time. That bounds the memory, which is about 250 bytes
 * a change, and lets a fold start again where a segment does. A segment ends early only after
 * changes that are plainly in order. */
enum { long_segment = 1 << 15, plain_changes_min = 32 };

static int compare_by_time(const zd_change *a, const zd_change *b)
{
    if (a->log_time != b->log_time)
        return ZD_COMPARE(a->log_time, b->log_time);
    int order = zd_compare_offsets(&a->position, &b->position);
    return order ? order : zd_compare_origins(a, b);
}

static int compare_distinct_by_time(const void *left, const void *right)
{
    return compare_by_time(((const zd_distinct *)left)->copies->change,
                           ((const zd_distinct *)right)->copies->change);
}

void zd_sort_by_time(zd_sequence *sequence)
{
    ZD_SORT(*sequence, compare_distinct_by_time);
}

bool zd_precedes(const zd_change *a, const zd_change *b)
{
    return zd_change_follows(b, a) || (!zd_change_follows(a, b) && compare_by_time(a, b) < 0);
}

/* Whether all the evidence agrees that `next` comes straight after `previous`. */
static bool plainly_follows(const zd_change *previous, const zd_change *next)
{
    return previous->origin.source == next->origin.source &&
           zd_compare_origins(previous, next) < 0 && previous->captured <= next->captured &&
           zd_compare_offsets(&previous->position, &next->position) <= 0 &&
           previous->source_table == next->source_table && previous->server == next->server &&
           !(zd_is_snapshot_row(next) && zd_share_offset(previous, next)) &&
           !zd_contradicts(previous, next);
}

static bool is_plainly_in_order(const zd_sequence *sequence)
{
    for (size_t i = 1; i < sequence->count; i++)
        if (!plainly_follows(sequence->items[i - 1].copies->change,
                             sequence->items[i].copies->change))
            return false;
    return sequence->count < 2 || !zd_deletes_old_key(sequence->items[0].copies->change);
}

/* The order with the fewest contradictions so far. */
typedef struct {
    zd_ordering ordering;
    size_t contradictions;
} best_order;

static void consider(best_order *best, zd_ordering ordering)
{
    size_t contradictions = zd_count_contradictions(ordering);
    if (contradictions < best->contradictions)
        *best = (best_order){ordering, contradictions};
}

/* Leaves snapshot rows out: one that is ahead of the stream contradicts even the right order. */
static bool contradicts_log(zd_ordering ordering)
{
    for (size_t i = 1; i < ordering.count; i++) {
        const zd_change *previous = zd_change_of(ordering.items[i - 1]);
        const zd_change *next = zd_change_of(ordering.items[i]);
        if (!zd_is_snapshot_row(previous) && !zd_is_snapshot_row(next) &&
            zd_contradicts(previous, next))
            return true;
    }
    return false;
}

/* Whether a change fits only because the snapshot row ahead of it may show it already. Such a row
 * hides the contradiction of a change that is out of place. */
static bool relies_on_snapshot_row(zd_ordering ordering)
{
    for (size_t i = 1; i < ordering.count; i++) {
        const zd_change *previous = zd_change_of(ordering.items[i - 1]);
        const zd_change *next = zd_change_of(ordering.items[i]);
        if (zd_shows_already(previous, next) && !zd_fits(zd_image_after(previous), next))
            return true;
    }
    return false;
}

static zd_ordering order_entries(zd_entries entries, const zd_change *previous, zd_arena *scratch)
{
    zd_ordering ranked = zd_rank_entries(entries, scratch);
    ranked.previous = previous;
    zd_ordering scheduled = zd_schedule(entries, ranked, scratch);
    size_t contradictions = zd_count_contradictions(scheduled);
    bool is_in_doubt = contradictions > 0 || relies_on_snapshot_row(scheduled);
    if (!is_in_doubt && previous == NULL && zd_change_of(scheduled.items[0])->op == ZD_INSERT)
        return scheduled;
    best_order best = {.contradictions = SIZE_MAX};
    consider(&best, zd_follow_before_images(scheduled, false, scratch));
    consider(&best, scheduled);

    /* A stream that steps back is an old change delivered late, or a new one whose clock or log
     * started again. The other readings are tried in turn. */
    if (is_in_doubt && zd_trust_order_sent(entries)) {
        scheduled = zd_schedule(entries, ranked, scratch);
        contradictions = zd_count_contradictions(scheduled);
        if (contradictions <= best.contradictions)
            best = (best_order){scheduled, contradictions};
        consider(&best, zd_follow_before_images(scheduled, false, scratch));
    }
    if (best.contradictions > 0)
        consider(&best, zd_follow_before_images(scheduled, true, scratch));
    if (contradicts_log(best.ordering) && zd_distrust_order_sent(entries)) {
        scheduled = zd_schedule(entries, ranked, scratch);
        if (zd_count_contradictions(scheduled) == 0)
            return scheduled;
    }
    return best.ordering;
}

static void order_segment(zd_sequence segment, const zd_change *previous, zd_arena *scratch)
{
    if (is_plainly_in_order(&segment))
        return;
    zd_ordering ordering = order_entries(zd_find_streams(&segment, scratch), previous, scratch);
    for (size_t i = 0; i < ordering.count; i++)
        segment.items[i] = ordering.items[i]->distinct;
}

bool zd_may_start_segment(const zd_segment_start *start, const zd_change *first)
{
    return start->previous->log_time != first->log_time &&
           plainly_follows(start->previous, first) && !zd_was_sent_after(start->last_sent, first);
}

/* A segment's start is given up when a later change turns out to have been sent before it. */
zd_segment_starts zd_find_segments(zd_sequence *sequence, zd_segment_start first, zd_arena *scratch)
{
    zd_sort_by_time(sequence);
    zd_segment_starts starts = {
        zd_arena_alloc(scratch, sequence->count / ZD_SEGMENT_MIN + 1, sizeof first), 1};
    zd_segment_start here = starts.items[0] = first;
    size_t plain = 0;
    for (here.place = 0; sequence->count > ZD_SEGMENT_MIN && here.place < sequence->count;
         here.place++) {
        const zd_change *next = sequence->items[here.place].copies->change;
        size_t length = here.place - starts.items[starts.count - 1].place;
        if (length >= (plain >= plain_changes_min ? ZD_SEGMENT_MIN : long_segment) &&
            zd_may_start_segment(&here, next))
            starts.items[starts.count++] = here;
        while (starts.count > 1 &&
               zd_was_sent_after(starts.items[starts.count - 1].last_sent, next))
            starts.count--;
        plain = here.place > 0 && plainly_follows(here.previous, next) ? plain + 1 : 0;
        here.previous = next;
        if (here.last_sent == NULL || !zd_was_sent_after(here.last_sent, next))
            here.last_sent = next;
    }
    return starts;
}

void zd_put_in_order(zd_sequence *sequence, zd_segment_start first, zd_arena *scratch)
{
    zd_segment_starts starts = zd_find_segments(sequence, first, scratch);
    ZD_EACH (start, starts) {
        bool is_last = start + 1 == starts.items + starts.count;
        size_t end = is_last ? sequence->count : start[1].place;
        ZD_SCOPED(zd_arena_free) zd_arena segment_scratch = {0};
        order_segment((zd_sequence){sequence->items + start->place, end - start->place},
                      start->previous, is_last ? scratch : &segment_scratch);
    }
}
