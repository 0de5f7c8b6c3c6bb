/* What one or two changes say about their order: positions, origins and before-images. */
#pragma once

#include "zipperd/base/clock.h"
#include "zipperd/chain/change.h"

/* Tells whether two places in the log are the same, and leaves `row` out. A resend after a restart
 * may have another `overtaken_by`, so that is left out too. */
static inline int zd_compare_places_in_log(const zd_position *a, const zd_position *b)
{
    if (a->file != b->file)
        return ZD_COMPARE(a->file, b->file);
    return a->offset != b->offset ? ZD_COMPARE(a->offset, b->offset) : ZD_COMPARE(a->step, b->step);
}

/* In the order of the commits. Leaves `row` out. A change with no position is the lower. */
static inline int zd_compare_offsets(const zd_position *a, const zd_position *b)
{
    int order = a->file == b->file
                    ? ZD_COMPARE(a->offset + a->overtaken_by, b->offset + b->overtaken_by)
                    : 0;
    return order ? order : zd_compare_places_in_log(a, b);
}

static inline int zd_compare_positions(const zd_position *a, const zd_position *b)
{
    int order = zd_compare_offsets(a, b);
    return order ? order : ZD_COMPARE(a->row, b->row);
}

/* Whether they come from one event of the log, or from one compressed transaction. */
static inline bool zd_share_offset(const zd_change *a, const zd_change *b)
{
    return a->has_position && b->has_position &&
           zd_compare_places_in_log(&a->position, &b->position) == 0;
}

/* MariaDB 11.4 gives the events inside a transaction the offset 0. */
static inline bool zd_lacks_offset(const zd_change *change)
{
    return change->has_position && change->position.offset == 0;
}

static inline bool zd_is_snapshot_row(const zd_change *change)
{
    return change->op == ZD_SNAPSHOT_ROW;
}

/* Whether the change may have been made after an instant. A log may have only whole seconds, while
 * a snapshot row and a correction say what the key held at their time. */
static inline bool zd_may_be_after(const zd_change *change, int64_t time)
{
    if (zd_is_snapshot_row(change) || change->is_correction)
        return change->log_time > time;
    return change->log_time + (change->log_time % ZD_SECOND == 0 ? ZD_SECOND : 1) > time;
}

/* A row of a dump or of a topic of plain rows, which no connector read. */
static inline bool zd_is_plain_row(const zd_change *change)
{
    return zd_is_snapshot_row(change) && change->family == ZD_PLAIN && !change->has_capture &&
           !change->full_snapshot;
}

/* The delete of an old key lies in the new key's partition, apart from the key's other changes. */
static inline bool zd_deletes_old_key(const zd_change *change)
{
    return change->op == ZD_DELETE && change->rekeyed;
}

/* An image is the digest of a source row, or one of these. */
#define ZD_NO_ROW ((uint64_t)0)
#define ZD_SOME_ROW ((uint64_t)ZD_EMPTY_ROW) /* there is a row, but its values are not told */

/* What the change found under its key. A snapshot row does not tell. */
static inline uint64_t zd_image_before(const zd_change *change)
{
    if (change->op == ZD_INSERT)
        return ZD_NO_ROW;
    /* A flattened delete may have no values but the key, and nothing says whether it has. */
    if (change->op == ZD_DELETE && change->family != ZD_PLAIN)
        return change->row;
    return change->before == 0 || change->before == change->row ? ZD_SOME_ROW : change->before;
}

static inline uint64_t zd_image_after(const zd_change *change)
{
    return change->op == ZD_DELETE || change->op == ZD_TRUNCATE ? ZD_NO_ROW : change->row;
}

/* Whether the change can have happened to a key that held `image`. */
static inline bool zd_fits(uint64_t image, const zd_change *change)
{
    uint64_t before = zd_image_before(change);
    return before == ZD_SOME_ROW ? image != ZD_NO_ROW : before == image;
}

/* Whether the before-image of `next` has the very values that `previous` left. */
static inline bool zd_confirms(const zd_change *previous, const zd_change *next)
{
    return zd_image_before(next) > ZD_SOME_ROW && zd_fits(zd_image_after(previous), next);
}

/* A snapshot may be ahead of the stream, and show the result of a change before that is sent. */
static inline bool zd_shows_already(const zd_change *previous, const zd_change *next)
{
    return zd_is_snapshot_row(previous) && previous->row == zd_image_after(next);
}

/* Whether something must be missing or misplaced if `next` comes straight after `previous`. */
static inline bool zd_contradicts(const zd_change *previous, const zd_change *next)
{
    if (previous->source_table != next->source_table || next->op == ZD_TRUNCATE ||
        zd_shows_already(previous, next))
        return false;
    uint64_t image = zd_image_after(previous);
    return zd_is_snapshot_row(next) ? !zd_is_plain_row(next) && next->row != image
                                    : !zd_fits(image, next);
}
