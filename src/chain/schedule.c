/* Takes entries by rank, and holds each back until all that it follows have gone. A tree of minimum
 * marks finds one that it follows in O(log n), since a key may have a million changes. */
#include "streams.h"

static const uint32_t none = UINT32_MAX;

/* Node 1 is the root, node n has children 2n and 2n+1, and the leaves are the entries. */
typedef struct {
    int64_t *minimum;
    uint32_t leaves;
} mark_tree;

static mark_tree tree_new(uint32_t count, zd_arena *scratch)
{
    mark_tree tree = {.leaves = 1};
    while (tree.leaves < count)
        tree.leaves *= 2;
    tree.minimum = zd_arena_alloc(scratch, 2 * (size_t)tree.leaves, sizeof(int64_t));
    for (size_t node = 0; node < 2 * (size_t)tree.leaves; node++)
        tree.minimum[node] = INT64_MAX;
    return tree;
}

static void tree_set(mark_tree *tree, uint32_t leaf, int64_t mark)
{
    size_t node = (size_t)tree->leaves + leaf;
    tree->minimum[node] = mark;
    while ((node /= 2) > 0)
        tree->minimum[node] = ZD_MIN(tree->minimum[2 * node], tree->minimum[2 * node + 1]);
}

/* The last leaf in [start, end) whose mark is at most `reach`, or none. */
static uint32_t tree_find(const mark_tree *tree, uint32_t start, uint32_t end, int64_t reach)
{
    while (end > start) {
        /* Skip the largest subtree that ends here and holds nothing within reach. */
        size_t node = (size_t)tree->leaves + end - 1;
        if (tree->minimum[node] <= reach)
            return end - 1;
        uint32_t width = 1;
        for (; node % 2 == 1 && node > 1 && tree->minimum[node / 2] > reach; node /= 2)
            width *= 2;
        end -= width;
    }
    return none;
}

typedef struct {
    uint32_t *ranks;
    uint32_t count;
} rank_heap;

static void heap_push(rank_heap *heap, uint32_t rank)
{
    uint32_t at = heap->count++;
    for (; at > 0 && heap->ranks[(at - 1) / 2] > rank; at = (at - 1) / 2)
        heap->ranks[at] = heap->ranks[(at - 1) / 2];
    heap->ranks[at] = rank;
}

static uint32_t heap_pop(rank_heap *heap)
{
    uint32_t lowest = heap->ranks[0], moved = heap->ranks[--heap->count], at = 0;
    for (uint32_t child; (child = 2 * at + 1) < heap->count; at = child) {
        child += child + 1 < heap->count && heap->ranks[child + 1] < heap->ranks[child];
        if (heap->ranks[child] > moved)
            break;
        heap->ranks[at] = heap->ranks[child];
    }
    heap->ranks[at] = moved;
    return lowest;
}

typedef struct {
    zd_entries entries;
    zd_ordering ranked;
    mark_tree left; /* the marks of the entries that have not gone */
    /* The ranks that wait for one entry are a linked list. */
    uint32_t *first_waiter; /* by index */
    uint32_t *next_waiter;  /* by rank */
    rank_heap candidates;
} scheduler;

static uint32_t index_of(const scheduler *plan, uint32_t rank)
{
    return (uint32_t)(plan->ranked.items[rank] - plan->entries.items);
}

/* Makes the entry wait for one that it follows, if any is left. The nearest is mostly the last to
 * go. */
static bool hold_back(scheduler *plan, uint32_t rank)
{
    const zd_stream_entry *entry = plan->ranked.items[rank];
    uint32_t nearest =
        tree_find(&plan->left, entry->stream_start, index_of(plan, rank), entry->reach);
    if (nearest == none)
        return false;
    plan->next_waiter[rank] = plan->first_waiter[nearest];
    plan->first_waiter[nearest] = rank;
    return true;
}

static void release(scheduler *plan, uint32_t index)
{
    tree_set(&plan->left, index, INT64_MAX);
    for (uint32_t waiter = plan->first_waiter[index]; waiter != none;
         waiter = plan->next_waiter[waiter])
        heap_push(&plan->candidates, waiter);
}

zd_ordering zd_schedule(zd_entries entries, zd_ordering ranked, zd_arena *scratch)
{
    uint32_t count = (uint32_t)entries.count;
    scheduler plan = {
        .entries = entries,
        .ranked = ranked,
        .left = tree_new(count, scratch),
        .first_waiter = zd_arena_alloc(scratch, count, sizeof(uint32_t)),
        .next_waiter = zd_arena_alloc(scratch, count, sizeof(uint32_t)),
        .candidates.ranks = zd_arena_alloc(scratch, count, sizeof(uint32_t)),
    };
    for (uint32_t index = 0; index < count; index++) {
        plan.first_waiter[index] = none;
        tree_set(&plan.left, index, entries.items[index].mark);
    }

    zd_ordering ordered = {zd_arena_alloc(scratch, count, sizeof(zd_stream_entry *)), 0,
                           ranked.previous};
    for (uint32_t next = 0; next < count; next++) {
        heap_push(&plan.candidates, next);
        while (plan.candidates.count > 0) {
            uint32_t rank = heap_pop(&plan.candidates);
            if (hold_back(&plan, rank))
                continue;
            ordered.items[ordered.count++] = ranked.items[rank];
            release(&plan, index_of(&plan, rank));
        }
    }
    return ordered;
}
