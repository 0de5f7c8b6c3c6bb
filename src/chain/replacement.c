#include "replacement.h"

#include "streams.h"

static int compare_starts(const void *left, const void *right)
{
    const zd_change *a = &((const zd_snapshot *)left)->start,
                    *b = &((const zd_snapshot *)right)->start;
    return a->log_time != b->log_time ? ZD_COMPARE(a->log_time, b->log_time)
                                      : ZD_COMPARE(a->source_table, b->source_table);
}

void zd_take_snapshots(zd_fold *fold, const zd_changes *table_events)
{
    zd_snapshot snapshot;
    ZD_EACH (event, *table_events)
        if (zd_snapshot_from_event(event, &snapshot))
            ZD_PUSH(fold->snapshots, snapshot)->start.op = ZD_TRUNCATE;
    ZD_SORT(fold->snapshots, compare_starts);
}

static bool may_share_server(const zd_change *a, const zd_change *b)
{
    return a->server == b->server || a->server == 0 || b->server == 0;
}

/* MySQL's snapshot has one binlog position, but each table has the later time of its own scan. What
 * was committed in between is sent after the snapshot, with an earlier log time. */
bool zd_follows_snapshot(const zd_change *change, const zd_snapshot *snapshot)
{
    const zd_change *start = &snapshot->start;
    if (change->is_correction)
        return change->log_time >= start->log_time;
    if (change->log_time > start->log_time)
        return true;
    if (change->source_table != start->source_table || !may_share_server(change, start))
        return zd_may_be_after(change, start->log_time);

    bool in_binlog = change->has_position && start->has_position && start->position.file != 0 &&
                     !zd_lacks_offset(change) && !zd_is_snapshot_row(change);
    int order = in_binlog ? zd_compare_offsets(&change->position, &start->position) : 0;
    if (change->has_capture && start->has_capture)
        return change->captured >= start->captured
                   ? order >= 0
                   : order > 0 && start->log_time - change->log_time <= ZD_LOCK_WAIT_MAX;
    /* The lines of a file may be in any order, so only a partition shows what was sent later. */
    return order > 0 || zd_may_be_after(change, start->log_time) ||
           (zd_is_partition(start->origin.source) && zd_was_sent_after(change, start));
}

static bool is_of_source(const zd_change *change, const zd_snapshot *snapshot)
{
    const zd_change *start = &snapshot->start;
    if (change->source_table != start->source_table)
        return zd_lacks_source_table(change) && snapshot->is_only_table && snapshot->is_only_server;
    return change->server == 0 ? snapshot->is_only_server : may_share_server(change, start);
}

static bool is_row_of(const zd_change *change, const zd_snapshot *snapshot)
{
    bool is_unread = change->op == ZD_STORED_VERSION && change->version.kind == ZD_UNREAD_ROW;
    if ((!is_unread && !zd_is_snapshot_row(change)) ||
        change->source_table != snapshot->start.source_table)
        return false;
    int64_t sent = is_unread ? change->version.end : zd_sent_at(change);
    return (sent >= snapshot->sent_from && sent <= snapshot->sent_until) ||
           (change->log_time >= snapshot->start.log_time && change->log_time <= snapshot->end);
}

/* Recovered and retained versions keep no trace of a snapshot row that changed nothing. Without a
 * mark of its start, a snapshot may also have begun just before the state was lost. */
static bool may_be_in_versions(const zd_fold *fold, const zd_snapshot *snapshot)
{
    int64_t start = snapshot->start.log_time - (snapshot->has_marked_start ? 0 : ZD_SECOND);
    return fold->parts.numbered.count > 0 && start <= fold->boundaries.covers_until;
}

bool zd_snapshot_closes_key(const zd_fold *fold, const zd_history *history,
                            const zd_snapshot *snapshot)
{
    const zd_change *last = fold->key.last;
    if (fold->key.open != ZD_LIVE || last->op == ZD_DELETE || last->op == ZD_TRUNCATE ||
        !is_of_source(last, snapshot) || may_be_in_versions(fold, snapshot))
        return false;
    ZD_EACH (change, history->changes)
        if (is_row_of(change, snapshot))
            return false;
    return true;
}

bool zd_has_replaced_rows(const zd_fold *fold)
{
    const zd_source_rows *rows = &fold->key.source_rows;
    ZD_EACH (snapshot, fold->snapshots)
        if (rows->newest_by_connector != NULL &&
            rows->newest_by_connector->source_table == snapshot->start.source_table &&
            rows->resnapshot_time <= ZD_MAX(snapshot->end, snapshot->sent_until))
            return true;
    return false;
}
