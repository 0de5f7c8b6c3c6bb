/* One change can be stored under two identities. A failover resends a transaction under the
 * positions of another server's binlog, and a replay of what format 1 stored tells more of it. */
#include "copies.h"

/* How many copies of one instant are searched, on either side of one. It keeps the work linear. */
static const size_t neighbours_max = 64;

/* The copies of one change. */
typedef struct {
    zd_copy *start, *end;
    uint32_t turn; /* how often it had happened before, in its transaction and binlog file */
} alias;

/* Changes with equal effects, in the order of their identities. */
typedef struct {
    alias *items;
    size_t count;
} aliases;

static const zd_change *change_of(const alias *name)
{
    return name->start->change;
}

static void identify(const alias *name, const alias *target)
{
    for (zd_copy *copy = name->start; copy < name->end; copy++)
        *copy = (zd_copy){copy->change, target->start->content, target->start->occurrence};
}

/* Format 1 kept no position for some producers, no GTID, and not the other row of a change of key.
 */
static bool tells_less(const zd_change *change, const zd_change *other)
{
    if (zd_lacks_offset(other) && other->transaction != 0 && zd_share_offset(change, other))
        return change->format_1;
    if (other->has_position)
        return !change->has_position;
    return change->format_1 && change->before == 0 && other->rekeyed && other->before != 0;
}

/* Those that tell less sort first. They take the identities of the others, in turn. */
static bool merge_replays(aliases group)
{
    const zd_change *last = change_of(&group.items[group.count - 1]);
    size_t vague = 0;
    while (vague + 1 < group.count && tells_less(change_of(&group.items[vague]), last))
        vague++;
    for (size_t i = 0; i < vague && vague + i < group.count; i++)
        identify(&group.items[i], &group.items[vague + i]);
    return vague > 0;
}

/* Whether a change can happen twice in its transaction, which takes another change of the same
 * instant in between. */
static bool can_recur(zd_copies copies, const zd_copy *copy)
{
    const zd_change *change = copy->change;
    size_t place = (size_t)(copy - copies.items);
    size_t start = place - ZD_MIN(place, neighbours_max);
    size_t end = ZD_MIN(copies.count, place + neighbours_max);
    for (size_t i = start; i < end; i++) {
        const zd_change *other = copies.items[i].change;
        bool may_be_more = (i == start && start > 0) || (i + 1 == end && end < copies.count);
        bool is_another =
            other->transaction == change->transaction && zd_compare_effects(other, change) != 0;
        if (other->log_time == change->log_time && (is_another || may_be_more))
            return true;
    }
    return false;
}

static int compare_turns(const void *left, const void *right)
{
    const alias *a = left, *b = right;
    if (change_of(a)->transaction != change_of(b)->transaction)
        return ZD_COMPARE(change_of(a)->transaction, change_of(b)->transaction);
    return a->turn != b->turn ? ZD_COMPARE(a->turn, b->turn) : ZD_COMPARE(a->start, b->start);
}

static bool share_transaction(const alias *a, const alias *b)
{
    return change_of(a)->transaction != 0 && change_of(a)->transaction == change_of(b)->transaction;
}

/* The same turn of one GTID is one change, whatever its position. Two servers' files may have one
 * number, so turns are counted only where there can be several. */
static bool merge_failovers(zd_copies copies, aliases group)
{
    ZD_SORT(group, compare_turns);
    for (alias *name = group.items + 1; name < group.items + group.count; name++)
        if (share_transaction(name - 1, name) &&
            change_of(name - 1)->position.file == change_of(name)->position.file &&
            can_recur(copies, name->start))
            name->turn = name[-1].turn + 1;

    ZD_SORT(group, compare_turns);
    bool merged = false;
    for (alias *name = group.items + 1; name < group.items + group.count; name++) {
        if (share_transaction(name - 1, name) && name[-1].turn == name->turn) {
            identify(name, name - 1);
            merged = true;
        }
    }
    return merged;
}

bool zd_merge_aliases(zd_copies copies, zd_arena *scratch)
{
    aliases group = {zd_arena_alloc(scratch, copies.count, sizeof(alias)), 0};
    bool merged = false;
    for (zd_copy *copy = copies.items, *end = copy + copies.count; copy < end;) {
        const zd_change *first = copy->change;
        for (group.count = 0; copy < end && zd_compare_effects(first, copy->change) == 0; copy++) {
            if (group.count == 0 || !zd_same_change(copy - 1, copy))
                group.items[group.count++] = (alias){.start = copy};
            group.items[group.count - 1].end = copy + 1;
        }
        if (group.count > 1) {
            merged |= merge_replays(group);
            merged |= merge_failovers(copies, group);
        }
    }
    return merged;
}
