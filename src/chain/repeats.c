/* Producers resend, and users replay. Equal messages are one change, unless their source shows
 * that the value went away and came back between them. */
#include "copies.h"

#include "zipperd/base/clock.h"

/* A connector sends a transaction faster than this, and takes longer to restart. */
static const int64_t restart_min = ZD_SECOND;

static int compare_contents(const void *left, const void *right)
{
    const zd_change *a = ((const zd_copy *)left)->change, *b = ((const zd_copy *)right)->change;
    int order = zd_compare_effects(a, b);
    if (order != 0 || a->has_position != b->has_position)
        return order ? order : a->has_position - b->has_position;
    if (!a->has_position)
        return ZD_COMPARE(a->before, b->before);
    /* The before-image is left out here, since format 1 kept none beside a position. */
    order = zd_compare_places_in_log(&a->position, &b->position);
    order = order ? order : ZD_COMPARE(a->position.row, b->position.row);
    return order || !zd_lacks_offset(a) ? order : ZD_COMPARE(a->transaction, b->transaction);
}

static int compare_places(const void *left, const void *right)
{
    const zd_change *a = ((const zd_copy *)left)->change, *b = ((const zd_copy *)right)->change;
    int order = zd_compare_origins(a, b);
    return order ? order : ZD_COMPARE(a->layout, b->layout);
}

/* Brings the copies of a change together. The one that counts is the first sent, among those that
 * tell the most. */
static int compare_claims(const void *left, const void *right)
{
    const zd_copy *a = left, *b = right;
    if (a->content != b->content)
        return ZD_COMPARE(a->content, b->content);
    if (a->occurrence != b->occurrence)
        return ZD_COMPARE(a->occurrence, b->occurrence);
    if (a->change->has_position != b->change->has_position)
        return b->change->has_position - a->change->has_position;
    if (a->change->has_capture != b->change->has_capture)
        return b->change->has_capture - a->change->has_capture;
    if (a->change->captured != b->change->captured)
        return ZD_COMPARE(a->change->captured, b->change->captured);
    if (a->change->format_1 != b->change->format_1)
        return a->change->format_1 - b->change->format_1;
    return compare_places(a, b);
}

/* Reads each source in order, to number the turns of equal messages. They are numbered within the
 * source, so that a file loaded twice lines up with itself. */
typedef struct {
    struct sightings {
        uint64_t source;      /* that the rest is of */
        uint32_t occurrences; /* so far */
        bool as_sent, as_rekeyed;
        const zd_change *first;
        zd_copy *last_in_run; /* its last copy in the newest run of messages seen before */
    } * by_content;
    const zd_copy *newest; /* the last change that was no repeat */
    int64_t latest_time; /* of those changes, which is later than its own after a long statement */
    bool is_resending;   /* a resend has begun, and has not come back to the newest change yet */
} reader;

static struct sightings *sightings_of(const reader *work, const zd_copy *copy)
{
    struct sightings *seen = &work->by_content[copy->content];
    if (seen->source != copy->change->origin.source)
        *seen = (struct sightings){.source = copy->change->origin.source};
    return seen;
}

/* An insert is not the update that brings the same row back from another key. */
static bool was_seen(const reader *work, const zd_copy *copy)
{
    const struct sightings *seen = &work->by_content[copy->content];
    if (work->newest == NULL || seen->source != copy->change->origin.source ||
        seen->occurrences == 0)
        return false;
    return seen->first->format_1 || copy->change->format_1 ||
           (copy->change->rekeyed ? seen->as_rekeyed : seen->as_sent);
}

static void count_as_change(reader *work, zd_copy *copy)
{
    const zd_change *change = copy->change;
    struct sightings *seen = sightings_of(work, copy);
    if (seen->occurrences++ == 0)
        seen->first = change;
    *(change->rekeyed ? &seen->as_rekeyed : &seen->as_sent) = true;
    copy->occurrence = seen->occurrences;
    work->latest_time =
        work->newest ? ZD_MAX(work->latest_time, change->log_time) : change->log_time;
    work->newest = copy;
    work->is_resending = false;
}

static void count_as_repeat(const reader *work, zd_copy *copy)
{
    copy->occurrence = sightings_of(work, copy)->occurrences;
}

/* TiCDC sends only what a transaction left of a row, and Maxwell numbers a transaction's rows.
 * Without an offset, only a GTID says which transaction that is. */
static bool has_unique_position(const zd_change *change)
{
    return change->family == ZD_IN_ORDER && change->has_position &&
           (!zd_lacks_offset(change) || change->transaction != 0) &&
           (change->position.file == 0 || change->position.row != 0);
}

/* Whether a message that was seen before can have happened again, straight after `ahead`.
 * `may_be_later` says that the connector has not just restarted, so a later log time is no sign of
 * a resend. */
static bool can_happen_again(const zd_change *ahead, const zd_change *change, bool may_be_later)
{
    if (change->has_position ? !zd_share_offset(ahead, change) : change->log_time < ahead->log_time)
        return false;
    if (change->op == ZD_TRUNCATE || change->transaction != ahead->transaction ||
        has_unique_position(change))
        return false;
    if (zd_image_before(change) != ZD_SOME_ROW)
        return zd_fits(zd_image_after(ahead), change);
    /* With no old values, it must at least make a difference. */
    return (may_be_later || change->log_time == ahead->log_time) && change->before != change->row &&
           zd_image_after(change) != zd_image_after(ahead);
}

/* The end of the messages from `first` to `last` that can all have happened again in the instant of
 * `ahead`. */
static zd_copy *end_of_flips(const zd_change *ahead, zd_copy *first, const zd_copy *last)
{
    zd_copy *copy = first;
    while (copy <= last && can_happen_again(ahead, copy->change, false) &&
           copy->change->log_time == ahead->log_time &&
           copy->change->captured - ahead->captured < restart_min)
        ahead = copy++->change;
    return copy;
}

/* A run of messages that ends with the newest change again leaves the row as it is. It is a resend
 * unless all of it can have happened in one instant. */
static bool is_resend(const reader *work, zd_copy *first, const zd_copy *last)
{
    const zd_change *ahead = work->newest->change;
    /* After a failover, the newest change may itself be an old transaction at a new position. */
    if (ahead->transaction != 0 && ahead->log_time < work->latest_time)
        return true;
    return end_of_flips(ahead, first, last) <= last;
}

/* Such a run may also be flips with a resend in their middle, and a snapshot row may show the key
 * as it was there. Returns the last flip ahead of that resend, or else `last`. */
static zd_copy *cut_at_resend(const reader *work, zd_copy *first, zd_copy *last)
{
    zd_copy *resend = end_of_flips(work->newest->change, first, last);
    if (work->is_resending || resend == first || resend > last)
        return last;
    zd_copy *resent = sightings_of(work, resend - 1)->last_in_run;
    bool flips_go_on =
        resent >= resend && resent < last && end_of_flips(resent->change, resent + 1, last) > last;
    return flips_go_on ? resend - 1 : last;
}

/* The copy is not the first of its source. */
static bool follows_restart(const zd_copy *copy)
{
    return copy->change->captured - copy[-1].change->captured >= restart_min;
}

/* Whether a message that was seen before is a new change after the newest. */
static bool happened_again(const reader *work, const zd_copy *copy)
{
    const zd_change *ahead = work->newest->change, *change = copy->change;
    if (!change->has_position && change->log_time != ahead->log_time &&
        (change->log_time < work->latest_time || follows_restart(copy)))
        return false;
    return can_happen_again(ahead, change, change->has_capture && !follows_restart(copy));
}

/* Takes messages in [copy, end) that were all seen before. */
static void read_run(reader *work, zd_copy *copy, zd_copy *end)
{
    for (zd_copy *each = copy; each < end; each++)
        sightings_of(work, each)->last_in_run = each;
    while (copy < end) {
        zd_copy *last = sightings_of(work, work->newest)->last_in_run;
        bool returns = last != NULL && last >= copy;
        if (returns)
            last = cut_at_resend(work, copy, last);
        bool happened = !work->is_resending &&
                        (returns ? !is_resend(work, copy, last) : happened_again(work, copy));
        work->is_resending = !returns && !happened;
        for (zd_copy *next = returns ? last + 1 : copy + 1; copy < next; copy++) {
            if (happened)
                count_as_change(work, copy);
            else
                count_as_repeat(work, copy);
        }
    }
}

/* The end of the messages from `start` on that were all seen before. A restart ends a run that may
 * be real flips, but not one that itself began with a restart. */
static zd_copy *end_of_run(const reader *work, zd_copy *start, const zd_copy *end)
{
    zd_copy *copy = start;
    while (copy < end && copy->change->origin.source == start->change->origin.source &&
           was_seen(work, copy) && (!follows_restart(copy) || follows_restart(start)))
        copy++;
    return copy;
}

/* A replay under another column list stores a message again, under the same origin. The copies are
 * by origin. This moves those to the end, and returns how many others there are. */
static size_t set_replays_aside(zd_copies copies, zd_arena *scratch)
{
    zd_copy *replays = zd_arena_alloc(scratch, copies.count, sizeof *replays);
    size_t kept = 0, count = 0;
    ZD_EACH (copy, copies) {
        const zd_copy *previous = kept > 0 ? &copies.items[kept - 1] : NULL;
        if (previous && previous->content == copy->content &&
            zd_compare_origins(previous->change, copy->change) == 0)
            replays[count++] = (zd_copy){copy->change, copy->content, (uint32_t)kept - 1};
        else
            copies.items[kept++] = *copy;
    }
    memcpy(copies.items + kept, replays, count * sizeof *replays);
    return kept;
}

/* A snapshot row is no change in the source, so it can't flip, and a resend goes on behind it. This
 * moves such rows to the end, and returns the other copies. */
static zd_copies set_snapshot_rows_aside(zd_copies copies)
{
    for (size_t i = copies.count; i-- > 0;) {
        zd_copy copy = copies.items[i];
        if (!zd_is_snapshot_row(copy.change) || zd_is_plain_row(copy.change))
            continue;
        copy.occurrence = 1;
        copies.items[i] = copies.items[--copies.count];
        copies.items[copies.count] = copy;
    }
    return copies;
}

static void count_occurrences(zd_copies copies, size_t contents, zd_arena *scratch)
{
    reader work = {.by_content = zd_arena_alloc(scratch, contents, sizeof(struct sightings))};
    ZD_SORT(copies, compare_places);
    zd_copy *end = copies.items + set_replays_aside(copies, scratch);
    for (zd_copy *copy = copies.items, *next; copy < end; copy = next) {
        if (copy > copies.items && copy[-1].change->origin.source != copy->change->origin.source)
            work.newest = NULL;
        next = end_of_run(&work, copy, end);
        if (next > copy)
            read_run(&work, copy, next);
        else
            count_as_change(&work, next++);
    }
    /* Until here, a replay's occurrence is the index of the copy that it replays. */
    for (zd_copy *replay = end; replay < copies.items + copies.count; replay++)
        replay->occurrence = copies.items[replay->occurrence].occurrence;
}

/* Numbers the contents, and returns how many there are. */
static size_t number_contents(zd_copies copies, bool *has_equal_effects)
{
    size_t contents = 0;
    ZD_SORT(copies, compare_contents);
    ZD_EACH (copy, copies) {
        bool equal = copy > copies.items && zd_compare_effects(copy[-1].change, copy->change) == 0;
        *has_equal_effects |= equal;
        contents += !equal || compare_contents(copy - 1, copy) != 0;
        copy->content = (uint32_t)contents - 1;
    }
    return contents;
}

static void identify_changes(zd_copies copies, size_t contents, zd_arena *scratch)
{
    count_occurrences(set_snapshot_rows_aside(copies), contents, scratch);
    ZD_SORT(copies, compare_claims);
    if (zd_merge_aliases(copies, scratch))
        ZD_SORT(copies, compare_claims);
}

static zd_copies copies_of(const zd_changes *changes, zd_arena *scratch)
{
    zd_copies copies = {zd_arena_alloc(scratch, changes->count, sizeof(zd_copy)), 0};
    ZD_EACH (change, *changes)
        copies.items[copies.count++].change = change;
    return copies;
}

bool zd_has_equal_effects(const zd_changes *changes)
{
    ZD_SCOPED(zd_arena_free) zd_arena scratch = {0};
    bool found = false;
    number_contents(copies_of(changes, &scratch), &found);
    return found;
}

zd_sequence zd_merge_repeats(const zd_changes *changes, zd_arena *scratch)
{
    zd_copies copies = copies_of(changes, scratch);
    bool has_equal_effects = false;
    size_t contents = number_contents(copies, &has_equal_effects);
    if (has_equal_effects)
        identify_changes(copies, contents, scratch);

    zd_sequence sequence = {zd_arena_alloc(scratch, copies.count, sizeof(zd_distinct)), 0};
    ZD_EACH (copy, copies) {
        if (copy == copies.items || !zd_same_change(copy - 1, copy))
            sequence.items[sequence.count++].copies = copy;
        sequence.items[sequence.count - 1].copy_count++;
    }
    return sequence;
}
