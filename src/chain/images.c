/* Before-images settle what streams leave open: changes of one key in several partitions or files,
 * and changes at one position.
 *
 * A change waits if it does not fit the row, and a change still to come leaves the row that it
 * needs. The first change behind it that does fit then goes ahead. */
#include "streams.h"

#include <stdlib.h>

/* How many changes one may go ahead of. It keeps the work linear. */
enum { overtaken_max = 32 };

typedef struct {
    zd_ordering ordering;
    /* The images that changes leave, sorted, each with how many of those changes have yet to go. */
    struct supply {
        uint64_t image;
        size_t left;
    } * supplies;
    size_t supply_count;
    bool guesses;
} matcher;

static int compare_supplies(const void *left, const void *right)
{
    return ZD_COMPARE(((const struct supply *)left)->image, ((const struct supply *)right)->image);
}

/* NULL if no change leaves the image. */
static struct supply *supply_of(const matcher *work, uint64_t image)
{
    return bsearch(&(struct supply){.image = image}, work->supplies, work->supply_count,
                   sizeof(struct supply), compare_supplies);
}

static void count_supplies(matcher *work, zd_arena *scratch)
{
    size_t count = work->ordering.count;
    struct supply *supplies = zd_arena_alloc(scratch, count, sizeof *supplies);
    for (size_t i = 0; i < count; i++)
        supplies[i].image = zd_image_after(zd_change_of(work->ordering.items[i]));
    zd_sort(supplies, count, sizeof *supplies, compare_supplies);

    work->supplies = supplies;
    for (size_t i = 0; i < count; i++) {
        if (i == 0 || supplies[i].image != supplies[work->supply_count - 1].image)
            supplies[work->supply_count++].image = supplies[i].image;
        supplies[work->supply_count - 1].left++;
    }
}

static bool can_wait(const matcher *work, const zd_change *change)
{
    const struct supply *supply = supply_of(work, zd_image_before(change));
    return !zd_is_snapshot_row(change) && supply != NULL && supply->left > 0;
}

static bool may_overtake(const zd_stream_entry *entry, const zd_stream_entry *ahead)
{
    const zd_change *change = zd_change_of(entry), *other = zd_change_of(ahead);
    if (zd_share_offset(other, change) && other->log_time == change->log_time &&
        !zd_lacks_offset(other) && entry->server == ahead->server)
        return true;
    /* The place of an old key's delete says nothing within its second, since a file may hold one
     * partition after another. */
    if (zd_deletes_old_key(other) && !change->has_position && !zd_is_snapshot_row(change) &&
        other->log_time == change->log_time)
        return true;
    /* Nothing else says which of two sources sent first within a millisecond. */
    if (entry->by_capture && entry->sent == ahead->sent && !change->has_position &&
        change->origin.source != other->origin.source && !zd_is_snapshot_row(other))
        return true;
    bool in_one_log = change->has_position && other->has_position && entry->server == ahead->server;
    bool is_lower = in_one_log && zd_compare_offsets(&other->position, &change->position) < 0;
    /* Within one binlog file, positions count for more than the order sent. */
    bool was_sent_first = ahead->stream_start == entry->stream_start && ahead < entry &&
                          !(in_one_log && other->position.file == change->position.file);
    return !zd_entry_follows(entry, ahead) &&
           !((is_lower || was_sent_first) && other->log_time <= change->log_time);
}

static bool may_go_next(const matcher *work, size_t next, size_t candidate)
{
    for (size_t i = next; i < candidate; i++)
        if (!may_overtake(work->ordering.items[candidate], work->ordering.items[i]))
            return false;
    return true;
}

static size_t end_of_window(const matcher *work, size_t next)
{
    return ZD_MIN(work->ordering.count, next + 1 + overtaken_max);
}

/* Whether a change from `next` on writes the very row that the one at `place` found, and has a log
 * time at most `delay` later. */
static bool is_written_within(const matcher *work, size_t next, size_t place, int64_t delay)
{
    const zd_change *waiter = zd_change_of(work->ordering.items[place]);
    for (size_t i = next; i < end_of_window(work, next); i++) {
        const zd_change *change = zd_change_of(work->ordering.items[i]);
        if (zd_confirms(change, waiter) && change->log_time - waiter->log_time <= delay)
            return true;
    }
    return false;
}

/* Whether the change at `next` can have waited for the lock of one that wrote its very row. */
static bool waited_for_lock(const matcher *work, size_t next)
{
    return is_written_within(work, next, next, ZD_LOCK_WAIT_MAX);
}

/* Whether the change can be the first: an insert, or one whose row no other change wrote. A row may
 * be older than its known changes, so the one at `next` needs a reason to give way. */
static bool may_start_chain(const matcher *work, size_t next, const zd_change *change)
{
    const zd_change *first = zd_change_of(work->ordering.items[next]);
    if (change->op != ZD_INSERT && (zd_image_before(change) == ZD_SOME_ROW ||
                                    can_wait(work, change) || zd_deletes_old_key(change)))
        return false;
    return work->guesses || change->log_time == first->log_time ||
           (zd_deletes_old_key(first) && !change->rekeyed && waited_for_lock(work, next));
}

static bool is_bootstrap_row(const zd_change *change)
{
    return zd_is_snapshot_row(change) && change->family == ZD_IN_ORDER;
}

/* Maxwell queues changes during a bootstrap, and sends them after a row that may show them already.
 */
static bool was_queued(const zd_change *row, const zd_change *change, const zd_change *delete)
{
    return change->origin.source == row->origin.source &&
           delete->origin.source != row->origin.source && change->log_time <= delete->log_time;
}

/* A row of Maxwell's bootstrap has its clock, which may be well after the log time of an old key's
 * delete. It was read first if it shows the deleted row, or if that row is written behind it. */
static bool bootstrap_was_read_first(const matcher *work, size_t next, bool fits,
                                     const zd_change *row)
{
    return row->row == zd_change_of(work->ordering.items[next])->row ||
           (!fits && waited_for_lock(work, next));
}

/* The place of the first change that may go ahead of the one at `next`, or else `next`. `last` is
 * the change that went last, or NULL. */
static size_t find_fitting(const matcher *work, const zd_change *last, size_t next)
{
    const zd_change *first = zd_change_of(work->ordering.items[next]);
    uint64_t image = last != NULL ? zd_image_after(last) : ZD_NO_ROW;
    bool fits = zd_fits(image, first);
    bool follows_bootstrap = last != NULL && is_bootstrap_row(last);
    /* A delete that fits has no reason to wait for a row that is written again only after it. */
    bool waits_for_queue = follows_bootstrap && zd_deletes_old_key(first) &&
                           (!fits || is_written_within(work, next, next, 0));
    size_t fallback = next;
    for (size_t i = next + 1; i < end_of_window(work, next); i++) {
        const zd_change *change = zd_change_of(work->ordering.items[i]);
        if (waits_for_queue && was_queued(last, change, first) && may_go_next(work, next, i))
            return i;
        if (change->source_table != first->source_table || (fits && change->op == ZD_INSERT) ||
            (zd_is_snapshot_row(change) && !is_bootstrap_row(change)))
            break;
        bool goes_ahead;
        if (is_bootstrap_row(change))
            goes_ahead =
                zd_deletes_old_key(first) && bootstrap_was_read_first(work, next, fits, change);
        else if (last == NULL)
            goes_ahead = may_start_chain(work, next, change);
        else
            goes_ahead = zd_fits(image, change) && !(fits && change->rekeyed);
        if (!goes_ahead || !may_go_next(work, next, i))
            continue;
        if (!zd_deletes_old_key(change) || !can_wait(work, change))
            return i;
        fallback = fallback == next ? i : fallback;
    }
    /* After a bootstrap row, the delete may be of the same row as a queued change writes again. */
    return follows_bootstrap && is_written_within(work, next, fallback, 0) ? next : fallback;
}

/* The place of a snapshot row that shows what the change at `next` found, and may have been sent
 * before it, or else `next`. Capture times mislead after a connector moves to another machine. */
static size_t find_snapshot_row(const matcher *work, size_t next)
{
    const zd_change *first = zd_change_of(work->ordering.items[next]);
    for (size_t i = next + 1; i < end_of_window(work, next); i++) {
        const zd_change *row = zd_change_of(work->ordering.items[i]);
        if (!zd_is_snapshot_row(row) || zd_is_plain_row(row) || !zd_confirms(row, first))
            continue;
        if (row->origin.source == first->origin.source
                ? zd_compare_origins(row, first) < 0
                : is_bootstrap_row(row) && may_go_next(work, next, i))
            return i;
    }
    return next;
}

/* The place of an old key's delete of the row that `last` left, or else `next`. The bootstrap row
 * at `next` shows another row, so it was read after that delete. */
static size_t find_old_key_delete(const matcher *work, const zd_change *last, size_t next)
{
    for (size_t i = next + 1; i < end_of_window(work, next); i++) {
        const zd_change *change = zd_change_of(work->ordering.items[i]);
        if (zd_deletes_old_key(change) && zd_confirms(last, change) && !can_wait(work, change) &&
            may_go_next(work, next, i))
            return i;
    }
    return next;
}

/* Whether Debezium sent them for one change of a primary key that is not the table's key. */
static bool are_halves(const zd_change *delete, const zd_change *insert)
{
    return delete->op == ZD_DELETE && insert->op == ZD_INSERT && delete->row != insert->row &&
           delete->has_capture && zd_share_offset(delete, insert) && !zd_lacks_offset(insert) &&
           delete->position.row == insert->position.row && delete->log_time == insert->log_time;
}

/* The place of the change that goes next. An old key's delete goes last of those that fit, since
 * the key's own partition may go on from the row and come back to it. */
static size_t choose(const matcher *work, const zd_change *last, size_t next)
{
    const zd_change *first = zd_change_of(work->ordering.items[next]);
    size_t snapshot_row = work->guesses ? find_snapshot_row(work, next) : next;
    if (snapshot_row != next)
        return snapshot_row;
    if (last != NULL && is_bootstrap_row(first) && zd_contradicts(last, first))
        return find_old_key_delete(work, last, next);
    bool fits = zd_fits(last != NULL ? zd_image_after(last) : ZD_NO_ROW, first);
    if ((fits && !zd_deletes_old_key(first)) || !can_wait(work, first) ||
        (last != NULL && (last->source_table != first->source_table ||
                          (is_bootstrap_row(last) && zd_shows_already(last, first)))))
        return next;
    bool is_second_half = last != NULL && next + 1 < work->ordering.count &&
                          are_halves(zd_change_of(work->ordering.items[next + 1]), first);
    return is_second_half ? next + 1 : find_fitting(work, last, next);
}

zd_ordering zd_follow_before_images(zd_ordering ordering, bool guesses, zd_arena *scratch)
{
    zd_stream_entry **items = zd_arena_alloc(scratch, ordering.count, sizeof(zd_stream_entry *));
    memcpy(items, ordering.items, ordering.count * sizeof(zd_stream_entry *));
    matcher work = {.ordering = {items, ordering.count, ordering.previous}, .guesses = guesses};
    count_supplies(&work, scratch);
    const zd_change *last = ordering.previous;
    for (size_t next = 0; next < ordering.count; next++) {
        size_t place = choose(&work, last, next);
        zd_stream_entry *chosen = items[place];
        memmove(&items[next + 1], &items[next], (place - next) * sizeof(zd_stream_entry *));
        items[next] = chosen;
        last = zd_change_of(chosen);
        supply_of(&work, zd_image_after(last))->left--;
    }
    return work.ordering;
}

size_t zd_count_contradictions(zd_ordering ordering)
{
    size_t count = ordering.previous != NULL &&
                   zd_contradicts(ordering.previous, zd_change_of(ordering.items[0]));
    for (size_t i = 1; i < ordering.count; i++)
        count +=
            zd_contradicts(zd_change_of(ordering.items[i - 1]), zd_change_of(ordering.items[i]));
    return count;
}
