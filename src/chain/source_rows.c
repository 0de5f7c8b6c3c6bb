#include "source_rows.h"

#include "zipperd/base/clock.h"

/* A row that moves is deleted from its old table about when it is inserted in the new. */
static const int64_t move_duration_max = 3600 * ZD_SECOND;

static bool names_no_table(const zd_change *change)
{
    zd_slice none = zd_slice_of("");
    return change->source_table == zd_digest_source(none, none, none);
}

static bool same_table(const zd_change *a, const zd_change *b)
{
    return a->source_table == b->source_table;
}

static bool same_table_and_server(const zd_change *a, const zd_change *b)
{
    return same_table(a, b) && (a->server == b->server || a->server == 0 || b->server == 0);
}

static bool same_snapshot(const zd_change *a, const zd_change *b)
{
    return a->full_snapshot && b->full_snapshot &&
           (a->log_time == b->log_time || (zd_share_offset(a, b) && !zd_lacks_offset(a)));
}

static const zd_change *last_of(const zd_source_row *row)
{
    return row->last->copies->change;
}

static zd_source_row *newest(zd_source_rows *rows)
{
    return &rows->items[rows->count - 1];
}

static zd_source_row take_out(zd_source_rows *rows, zd_source_row *row)
{
    zd_source_row taken = *row;
    memmove(row, row + 1, (size_t)(newest(rows) - row) * sizeof *row);
    rows->count--;
    return taken;
}

static void add(zd_source_rows *rows, zd_source_row row)
{
    if (rows->count == ZD_SOURCE_ROWS_MAX)
        take_out(rows, rows->items);
    rows->items[rows->count++] = row;
}

static bool is_before_image(const zd_source_row *row, const zd_change *change)
{
    return change->op == ZD_DELETE ? change->row == last_of(row)->row
                                   : zd_confirms(last_of(row), change);
}

/* Whether one statement can have moved another row to the key, and then the key's own row away. */
static bool may_be_shift(const zd_change *insert, const zd_change *delete)
{
    if (insert->op != ZD_INSERT || delete->op != ZD_DELETE || insert->log_time != delete->log_time)
        return false;
    if (!insert->has_position)
        return insert->rekeyed && delete->rekeyed;
    if (zd_share_offset(insert, delete))
        return !zd_lacks_offset(insert);
    /* PostgreSQL and Oracle, whose positions have no file, give each row a position of its own. */
    return insert->position.file == 0 &&
           (insert->position.step == 0 || insert->position.offset == delete->position.offset);
}

/* The row that an update or a delete is of: by its before-image, or else by where it is. NULL if
 * it is of a table or a server that has not sent the key. */
static zd_source_row *find(zd_source_rows *rows, const zd_change *change)
{
    zd_source_row *by_image = NULL, *in_place = NULL, *of_dump = NULL;
    for (size_t i = rows->count; i-- > 0;) {
        zd_source_row *row = &rows->items[i];
        if (!same_table_and_server(last_of(row), change))
            of_dump = of_dump == NULL && names_no_table(last_of(row)) ? row : of_dump;
        else if (is_before_image(row, change) &&
                 (by_image == NULL || may_be_shift(last_of(by_image), change)))
            by_image = row;
        else if (in_place == NULL)
            in_place = row;
    }
    if (by_image != NULL || in_place != NULL)
        return by_image != NULL ? by_image : in_place;
    /* A failover changes the server, but not the table. */
    return of_dump != NULL && !same_table(last_of(newest(rows)), change) ? of_dump : NULL;
}

/* Whether the change is of a row from before the key's known history, which `row` has replaced. */
static bool is_of_unseen_row(const zd_source_row *row, const zd_change *change)
{
    const zd_change *last = last_of(row);
    if (row->insert == NULL || (same_table(last, change) && is_before_image(row, change)))
        return false;
    /* Debezium's deletes may have only the key, so that they match no row. TiCDC's have all of it.
     */
    bool is_from_tidb =
        change->family == ZD_IN_ORDER && change->has_position && change->position.file == 0;
    if (same_table(last, change))
        return (change->rekeyed || is_from_tidb) && may_be_shift(last, change);
    return !names_no_table(last) && !names_no_table(change) &&
           change->log_time - row->insert->log_time <= move_duration_max;
}

/* The row that replaces the deleted one: where it moved to, or what a shift put in its place. An
 * older row of another table is no such place: its table may have been dropped, which sends no
 * deletes. */
static zd_source_row *find_successor(zd_source_rows *rows, const zd_source_row *deleted,
                                     const zd_change *delete)
{
    int64_t since = ZD_MIN(deleted->since, delete->log_time);
    for (size_t i = rows->count; i-- > 0;) {
        const zd_change *insert = rows->items[i].insert;
        if (insert == NULL)
            continue;
        if (same_table_and_server(last_of(&rows->items[i]), delete)) {
            if (may_be_shift(insert, delete) && deleted->since < insert->log_time)
                return &rows->items[i];
            continue;
        }
        /* Log times may be whole seconds. */
        bool is_tied = insert->log_time > since - ZD_SECOND &&
                       delete->log_time - insert->log_time <= move_duration_max;
        /* A table that is written long after a copy was made has taken its place, by a rename. */
        bool is_abandoned =
            !zd_is_snapshot_row(last_of(deleted)) &&
            last_of(deleted)->log_time - last_of(&rows->items[i])->log_time > move_duration_max;
        if ((insert->log_time > since || is_tied) && !is_abandoned)
            return &rows->items[i];
    }
    return NULL;
}

static const zd_distinct *take_delete(zd_source_rows *rows, const zd_distinct *next)
{
    const zd_change *delete = next->copies->change;
    zd_source_row *row = find(rows, delete);
    if (row != NULL && row != newest(rows)) {
        rows->conflicts -= take_out(rows, row).conflicts;
        return NULL;
    }
    if (rows->count == 0)
        return next;
    if (is_of_unseen_row(newest(rows), delete))
        return NULL;

    zd_source_row deleted = take_out(rows, newest(rows));
    zd_source_row *successor = find_successor(rows, &deleted, delete);
    if (successor == NULL) {
        rows->count = 0;
        return next;
    }
    rows->conflicts -= deleted.conflicts + successor->conflicts;
    successor->conflicts = false;
    add(rows, take_out(rows, successor));
    return newest(rows)->last;
}

static void take_insert(zd_source_rows *rows, const zd_distinct *next)
{
    const zd_change *insert = next->copies->change;
    const zd_change *met = rows->count > 0 ? last_of(newest(rows)) : NULL;
    /* The log may tell of an insert that a snapshot or a resend has already brought. */
    bool is_known =
        met != NULL &&
        ((met->row == insert->row && same_table_and_server(met, insert)) ||
         (zd_is_snapshot_row(met) && (same_table(met, insert) || met->family == ZD_PLAIN)));
    if (met != NULL && !is_known) {
        newest(rows)->conflicts = true;
        rows->conflicts++;
    }
    /* Maxwell sends the changes that it queued during a bootstrap after the rows that show them. */
    if (is_known && zd_is_snapshot_row(met) && met->family == ZD_IN_ORDER)
        take_out(rows, newest(rows));
    add(rows, (zd_source_row){.insert = insert, .last = next, .since = insert->log_time});
}

static void take_update(zd_source_rows *rows, const zd_distinct *next)
{
    const zd_change *update = next->copies->change;
    zd_source_row *found = find(rows, update);
    if (found == NULL && rows->count > 0 && !is_of_unseen_row(newest(rows), update))
        found = newest(rows);
    zd_source_row row = found != NULL ? take_out(rows, found) : (zd_source_row){.since = INT64_MAX};
    row.since = ZD_MIN(row.since, update->log_time);
    row.last = next;
    add(rows, row);
}

/* It shows all that its table has under the key. */
static void take_snapshot_row(zd_source_rows *rows, const zd_distinct *next)
{
    const zd_change *row = next->copies->change, *earlier = rows->newest_by_connector;
    if (earlier != NULL && same_snapshot(earlier, row))
        rows->conflicts += earlier->row != row->row;
    else if (earlier != NULL && row->full_snapshot && same_table(earlier, row) &&
             (row->family != ZD_IN_ORDER || rows->had_bootstrap))
        rows->resnapshot_time = ZD_MAX(rows->resnapshot_time, row->log_time);
    rows->had_bootstrap |= row->family == ZD_IN_ORDER;

    zd_source_row shown = {.last = next, .since = row->log_time};
    for (size_t i = rows->count; i-- > 0;) {
        const zd_change *last = last_of(&rows->items[i]);
        if (same_table(last, row) || names_no_table(last) || names_no_table(row)) {
            zd_source_row known = take_out(rows, &rows->items[i]);
            shown.insert = shown.insert != NULL ? shown.insert : known.insert;
            shown.since = ZD_MIN(shown.since, known.since);
        }
    }
    add(rows, shown);
}

const zd_distinct *zd_source_rows_take(zd_source_rows *rows, const zd_distinct *next)
{
    const zd_change *change = next->copies->change;
    const zd_distinct *applied = next;
    if (change->op == ZD_INSERT)
        take_insert(rows, next);
    else if (change->op == ZD_UPDATE)
        take_update(rows, next);
    else if (change->op == ZD_SNAPSHOT_ROW)
        take_snapshot_row(rows, next);
    else
        applied = take_delete(rows, next);
    if (!zd_is_plain_row(change))
        rows->newest_by_connector = change;
    return applied;
}
