/* Finds the complete snapshots among a table's marks, which are read for each source table in the
 * order sent:
 *
 *   START ROW END        complete, from START
 *   START ROW START END  complete, from the second START, since the first try was interrupted
 *   ROW LAST             complete, from ROW, unless this producer is known to mark its starts
 *   END                  complete, with one row, unless it is Maxwell's
 *   START ROW            complete only if another table has the LAST of the same snapshot */
#include "zipperd/chain/snapshot.h"

#include "evidence.h"

#include "zipperd/base/clock.h"

#include <stdlib.h>

/* Debezium waits this long before it starts again after a failure. */
static const int64_t restart_min = 10 * ZD_SECOND;
static const int64_t mark_period = 60 * ZD_SECOND;

typedef ZD_LIST(const zd_change *) mark_list;

typedef struct {
    const mark_list *lasts; /* of all source tables */
    zd_snapshots *out;

    /* The snapshot that has begun and not ended. `first` is NULL if there is none. */
    const zd_change *first, *newest;
    int64_t latest_log_time;

    const zd_change *last_row, *last_end, *last_request;
    bool marks_starts;
    size_t requests; /* that no bootstrap has answered yet */
    bool has_partial_request;
} reading;

int64_t zd_mark_period(const zd_change *row)
{
    return zd_sent_at(row) / mark_period;
}

bool zd_lacks_source_table(const zd_change *change)
{
    zd_slice none = zd_slice_of("");
    return change->source_table == 0 || change->source_table == zd_digest_source(none, none, none);
}

static int compare_sources(const zd_change *a, const zd_change *b)
{
    return a->source_table != b->source_table ? ZD_COMPARE(a->source_table, b->source_table)
                                              : ZD_COMPARE(a->server, b->server);
}

static int compare_marks(const void *left, const void *right)
{
    const zd_change *a = *(const zd_change *const *)left, *b = *(const zd_change *const *)right;
    if (compare_sources(a, b) != 0)
        return compare_sources(a, b);
    if (zd_sent_at(a) != zd_sent_at(b))
        return ZD_COMPARE(zd_sent_at(a), zd_sent_at(b));
    if (zd_mark_kind_of(a) != zd_mark_kind_of(b))
        return ZD_COMPARE(zd_mark_kind_of(a), zd_mark_kind_of(b));
    if (a->log_time != b->log_time)
        return ZD_COMPARE(a->log_time, b->log_time);
    return a->row != b->row ? ZD_COMPARE(a->row, b->row) : zd_compare_origins(a, b);
}

static bool positions_differ(const zd_change *a, const zd_change *b)
{
    return a->has_position && b->has_position && !zd_share_offset(a, b);
}

static bool is_soon_after(const zd_change *later, const zd_change *earlier)
{
    return zd_sent_at(later) - zd_sent_at(earlier) < restart_min;
}

static void extend(reading *work, const zd_change *mark)
{
    work->latest_log_time =
        work->first ? ZD_MAX(work->latest_log_time, mark->log_time) : mark->log_time;
    work->first = work->first ? work->first : mark;
    work->newest = mark;
}

static bool is_complete(const reading *work, const zd_change *end)
{
    if (work->has_partial_request)
        return false;
    if (work->first == end)
        return end->family != ZD_IN_ORDER;
    return zd_mark_kind_of(work->first) == ZD_MARK_START ||
           (!work->marks_starts && zd_mark_kind_of(end) == ZD_MARK_LAST);
}

static void take_end(reading *work, const zd_change *end)
{
    const zd_change *previous = work->last_end;
    bool is_repeat = work->first == NULL && previous != NULL &&
                     (zd_sent_at(previous) == zd_sent_at(end) || zd_share_offset(previous, end));
    if (is_repeat)
        return;
    extend(work, end);
    zd_snapshot snapshot = {*work->first,
                            work->latest_log_time,
                            zd_sent_at(work->first),
                            zd_sent_at(end),
                            zd_mark_kind_of(work->first) == ZD_MARK_START,
                            .ended_at = end->origin};
    /* Its first rows have no mark if they share a period with those of the snapshot before. */
    if (!snapshot.has_marked_start && previous != NULL && !positions_differ(previous, work->first))
        snapshot.sent_from = zd_sent_at(previous) + 1;
    if (is_complete(work, end))
        ZD_PUSH(*work->out, snapshot);

    /* Nothing says which request a bootstrap answers, so all that wait together share one fate. */
    work->requests -= work->requests > 0;
    work->has_partial_request &= work->requests > 0;
    work->marks_starts |= zd_mark_kind_of(end) == ZD_MARK_END;
    work->first = NULL;
    work->last_end = end;
}

/* Leaves a snapshot that has no end of its own, and takes another table's if that fits. */
static void leave_unfinished(reading *work, int64_t before)
{
    const zd_change *newest = work->newest, *end = NULL;
    if (work->first == NULL)
        return;
    ZD_EACH (each, *work->lasts) {
        const zd_change *last = *each;
        bool is_same_snapshot = last->has_position || newest->has_position
                                    ? zd_share_offset(last, newest)
                                    : is_soon_after(last, newest);
        if (is_same_snapshot && last->server == newest->server && newest->family != ZD_IN_ORDER &&
            zd_sent_at(last) >= zd_sent_at(newest) && zd_sent_at(last) < before &&
            (end == NULL || compare_marks(&last, &end) < 0))
            end = last;
    }
    if (end != NULL)
        take_end(work, end);
    work->first = NULL;
}

static void take_row(reading *work, const zd_change *row)
{
    /* Which further rows have a mark depends on the threads that decoded them. */
    if (work->last_row != NULL && zd_mark_period(work->last_row) == zd_mark_period(row) &&
        !positions_differ(work->last_row, row))
        return;
    work->last_row = row;
    if (work->first != NULL && positions_differ(work->newest, row) &&
        !is_soon_after(row, work->newest))
        leave_unfinished(work, zd_sent_at(row));
    work->marks_starts |= zd_mark_kind_of(row) == ZD_MARK_LATER_ROW;
    extend(work, row);
}

static bool may_precede(const zd_change *end, const zd_change *start)
{
    return end->origin.source == start->origin.source ? end->origin.place < start->origin.place
                                                      : zd_is_partition(end->origin.source);
}

/* Maxwell's clock has whole seconds, so one bootstrap may end at the instant that the next starts.
 * That is so if the next has a later end of its own, or if the end may have been sent first. */
static const zd_change *find_earlier_end(const zd_change *start, mark_list rest)
{
    const zd_change *end = NULL;
    for (size_t i = 0; start->family == ZD_IN_ORDER && i < rest.count; i++) {
        const zd_change *mark = rest.items[i];
        zd_mark_kind kind = zd_mark_kind_of(mark);
        if (zd_sent_at(mark) > zd_sent_at(start) && kind >= ZD_MARK_START)
            return kind == ZD_MARK_END ? end : NULL;
        if (kind == ZD_MARK_END && may_precede(end = mark, start))
            return end;
    }
    return NULL;
}

/* Returns the end of an earlier snapshot that it has taken from `rest`, or NULL. */
static const zd_change *take_start(reading *work, const zd_change *start, mark_list rest)
{
    const zd_change *end = work->first ? find_earlier_end(start, rest) : NULL;
    if (end != NULL)
        take_end(work, end);
    leave_unfinished(work, zd_sent_at(start));
    work->marks_starts = true;
    extend(work, start);
    return end;
}

static void take_request(reading *work, const zd_change *request)
{
    work->requests += work->last_request == NULL || work->last_request->row != request->row;
    work->has_partial_request |= zd_mark_kind_of(request) == ZD_MARK_PARTIAL_REQUEST;
    work->last_request = request;
}

static bool is_same_instant(const zd_change *earlier, const zd_change *mark)
{
    return earlier != NULL && zd_sent_at(earlier) == zd_sent_at(mark);
}

/* The marks are of one source table, and in order. */
static void read_marks(reading work, mark_list marks)
{
    const zd_change *last_start = NULL, *early_end = NULL;
    for (size_t i = 0; i < marks.count; i++) {
        const zd_change *mark = marks.items[i];
        zd_mark_kind kind = zd_mark_kind_of(mark);
        if (kind < ZD_MARK_START) {
            take_request(&work, mark);
        } else if (kind == ZD_MARK_START) {
            mark_list rest = {.items = marks.items + i, .count = marks.count - i};
            if (!is_same_instant(last_start, mark))
                early_end = take_start(&work, mark, rest);
            last_start = mark;
        } else if (kind < ZD_MARK_END) {
            take_row(&work, mark);
        } else if (!is_same_instant(early_end, mark)) {
            take_end(&work, mark);
        }
    }
    leave_unfinished(&work, INT64_MAX);
}

static bool has_source(const mark_list *sources, const zd_change *mark)
{
    ZD_EACH (source, *sources)
        if ((*source)->source_table == mark->source_table)
            return true;
    return false;
}

static void gather(const zd_changes *events, const mark_list *sources, mark_list *marks,
                   mark_list *lasts)
{
    ZD_EACH (event, *events) {
        zd_mark_kind kind = zd_mark_kind_of(event);
        if (kind == ZD_MARK_LAST)
            ZD_PUSH(*lasts, event);
        if (kind != ZD_NO_MARK && kind < ZD_MARK_SOURCE && has_source(sources, event))
            ZD_PUSH(*marks, event);
    }
}

/* After `recover`, the marks lack the source tables that have sent nothing since. */
static bool is_meant_to_merge(const zd_table *table)
{
    ZD_EACH (column, table->columns)
        ZD_EACH (name, column->from)
            if (strcmp(*name, zd_metadata_names[ZD_FROM_DATABASE]) == 0 ||
                strcmp(*name, zd_metadata_names[ZD_FROM_TABLE]) == 0)
                return true;
    return !zd_table_is_discovered(table) && table->source != NULL &&
           strpbrk(table->source, "*?[") != NULL;
}

static bool may_read_several_topics(const zd_table *table)
{
    return table->topics.count > 1 || (table->topics.count == 1 && table->topics.items->pattern);
}

static void describe_sources(const zd_table *table, const mark_list *sources, zd_snapshot *snapshot)
{
    const zd_change *start = &snapshot->start;
    snapshot->is_only_table = !is_meant_to_merge(table);
    snapshot->is_only_server = true;
    ZD_EACH (each, *sources) {
        const zd_change *source = *each;
        if (source->source_table != start->source_table)
            snapshot->is_only_table &= zd_lacks_source_table(source);
        else if (source->server != 0 && start->server != 0)
            snapshot->is_only_server &= source->server == start->server;
    }
}

void zd_find_snapshots(const zd_table *table, const zd_changes *events, const zd_changes *shared,
                       zd_snapshots *out)
{
    mark_list sources = {0}, marks = {0}, lasts = {0};
    ZD_EACH (event, *events)
        if (zd_mark_kind_of(event) == ZD_MARK_SOURCE)
            ZD_PUSH(sources, event);
    gather(events, &sources, &marks, &lasts);
    gather(shared, &sources, &marks, &lasts);
    ZD_SORT(marks, compare_marks);

    size_t known = out->count;
    for (size_t first = 0, end = 0; first < marks.count; first = end) {
        while (end < marks.count && compare_sources(marks.items[first], marks.items[end]) == 0)
            end++;
        /* Flattened rows that name no table may be of another one in each topic. */
        if (!zd_lacks_source_table(marks.items[first]) || !may_read_several_topics(table))
            read_marks((reading){.lasts = &lasts, .out = out},
                       (mark_list){.items = marks.items + first, .count = end - first});
    }
    for (; known < out->count; known++)
        describe_sources(table, &sources, &out->items[known]);
    free(sources.items);
    free(marks.items);
    free(lasts.items);
}

zd_change zd_snapshot_to_event(const zd_snapshot *snapshot, zd_buf *body)
{
    body->len = 0;
    zd_put_long(body, snapshot->end);
    zd_put_long(body, snapshot->sent_from);
    zd_put_long(body, snapshot->sent_until);
    zd_put_byte(body, snapshot->has_marked_start);
    zd_put_byte(body, snapshot->is_only_table);
    zd_put_byte(body, snapshot->is_only_server);
    zd_put_u64(body, snapshot->start.origin.source);
    zd_put_u64(body, snapshot->start.origin.place);
    zd_change event = zd_mark_of(snapshot->start, ZD_MARK_COMPLETE);
    event.body = zd_buf_slice(body);
    event.origin.source = event.source_table;
    event.origin.place = zd_hash(event.body, event.server);
    return event;
}

bool zd_snapshot_from_event(const zd_change *event, zd_snapshot *out)
{
    if (zd_mark_kind_of(event) != ZD_MARK_COMPLETE)
        return false;
    zd_scan body = zd_scan_of(event->body);
    *out = (zd_snapshot){.start = zd_mark_of(*event, ZD_MARK_START)};
    out->end = zd_take_long(&body);
    out->sent_from = zd_take_long(&body);
    out->sent_until = zd_take_long(&body);
    out->has_marked_start = zd_take_byte(&body);
    out->is_only_table = zd_take_byte(&body);
    out->is_only_server = zd_take_byte(&body);
    out->start.origin.source = zd_take_u64(&body);
    out->start.origin.place = zd_take_u64(&body);
    return !body.broken;
}
