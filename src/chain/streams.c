/* Puts a key's changes in the order sent, and says how far back each one reaches.
 *
 *                            mark                      reach
 *   has a position           its position              the same
 *   any other log event      its log time              60 s later, or the mark that it confirms
 *   flattened, no ts_ms      its log time              the same
 *   snapshot row             none, or binlog position  all, if it has a capture time
 *
 * A snapshot row shows the key at the moment that it is sent, so what is sent later follows it.
 * Only a binlog is written in commit order, so only there does a lower position prove otherwise. */
#include "streams.h"

/* Positions are numbered from here, above all times. A producer that starts to send positions has
 * then moved on from all that it sent without. */
static const int64_t lowest_position_mark = INT64_MAX / 2;
static const int64_t no_mark = INT64_MIN + 1, no_reach = INT64_MIN, full_reach = INT64_MAX - 1;

static bool has_own_position(const zd_change *change)
{
    return change->has_position && (!zd_is_snapshot_row(change) || change->position.file != 0);
}

static int compare_origins(const void *left, const void *right)
{
    return zd_compare_origins(zd_change_of(left), zd_change_of(right));
}

/* At one position, a snapshot row comes first, and a delete ahead of the insert that goes with it
 * when a primary key changes. */
static uint32_t place_at_position(const zd_change *change)
{
    uint32_t row = ZD_MIN(change->position.row, UINT32_MAX / 2 - 1);
    return zd_is_snapshot_row(change) ? 0 : 2 * row + (change->op == ZD_INSERT ? 2 : 1);
}

/* Lets the entries of one source sort by position without losing the order that they were sent in.
 * The entries are by origin. */
static void align_positions(zd_entries entries)
{
    ZD_EACH (entry, entries) {
        const zd_change *change = zd_change_of(entry);
        const zd_change *previous = entry > entries.items ? zd_change_of(entry - 1) : NULL;
        bool continues = previous != NULL && previous->origin.source == change->origin.source;
        bool sent_together =
            continues && change->has_capture && previous->captured == change->captured;
        if (sent_together && (!has_own_position(change) || zd_lacks_offset(change))) {
            entry->position = entry[-1].position;
        } else if (has_own_position(change)) {
            entry->position = change->position;
            entry->position.row = place_at_position(change);
            if (continues && !zd_is_snapshot_row(change) && zd_share_offset(previous, change))
                entry->position.row = ZD_MAX(entry->position.row, entry[-1].position.row);
        }
    }
}

/* A flattened snapshot row with no capture time was sent just ahead of what comes next in its
 * source. The entries are by origin. */
static void date_snapshot_rows(zd_entries entries)
{
    for (zd_stream_entry *next = entries.items + entries.count - 1; next > entries.items; next--) {
        zd_stream_entry *row = next - 1;
        if (zd_is_snapshot_row(zd_change_of(row)) && !row->by_capture && next->by_capture &&
            zd_change_of(row)->origin.source == zd_change_of(next)->origin.source) {
            row->by_capture = true;
            row->sent = next->sent;
        }
    }
}

static int compare_tables_as_sent(const void *left, const void *right)
{
    const zd_stream_entry *a = left, *b = right;
    if (zd_change_of(a)->source_table != zd_change_of(b)->source_table)
        return ZD_COMPARE(zd_change_of(a)->source_table, zd_change_of(b)->source_table);
    return a->sent != b->sent ? ZD_COMPARE(a->sent, b->sent) : compare_origins(a, b);
}

static void adopt_server(zd_stream_entry *entry, const zd_stream_entry *neighbour)
{
    if (entry->server == 0 &&
        zd_change_of(entry)->source_table == zd_change_of(neighbour)->source_table)
        entry->server = neighbour->server;
}

/* A change that names no server is of the one that next sent its source table, or last did. */
static void name_streams(zd_entries entries)
{
    ZD_SORT(entries, compare_tables_as_sent);
    for (size_t i = entries.count - 1; i > 0; i--)
        adopt_server(&entries.items[i - 1], &entries.items[i]);
    for (size_t i = 1; i < entries.count; i++)
        adopt_server(&entries.items[i], &entries.items[i - 1]);
    ZD_EACH (entry, entries) {
        const zd_change *change = zd_change_of(entry);
        entry->stream = !entry->by_capture ? change->origin.source
                        : entry->server    ? entry->server
                                           : change->source_table;
    }
}

static int compare_offsets(const void *left, const void *right)
{
    return zd_compare_offsets(&zd_change_of(left)->position, &zd_change_of(right)->position);
}

static int64_t mark_of(const zd_change *change, int64_t position_mark)
{
    if (has_own_position(change))
        return position_mark;
    return zd_is_snapshot_row(change) ? no_mark : change->log_time;
}

static int64_t reach_of(const zd_change *change, int64_t position_mark)
{
    if (zd_is_snapshot_row(change) && change->has_capture)
        return full_reach;
    if (change->has_position)
        return position_mark;
    if (change->family == ZD_IN_ORDER || change->has_capture)
        return change->log_time + ZD_LOCK_WAIT_MAX;
    /* Plain rows count as snapshot rows, and have only their times. */
    return zd_is_snapshot_row(change) ? no_reach : change->log_time;
}

static void set_marks(zd_entries entries)
{
    ZD_SORT(entries, compare_offsets);
    int64_t position_mark = lowest_position_mark;
    ZD_EACH (entry, entries) {
        position_mark += entry > entries.items && compare_offsets(entry - 1, entry) != 0;
        entry->mark = mark_of(zd_change_of(entry), position_mark);
        entry->own_reach = entry->reach = reach_of(zd_change_of(entry), position_mark);
    }
}

/* Merged tables in one file or partition may be of several servers, each with its own lag. */
static int compare_streams(const zd_stream_entry *a, const zd_stream_entry *b)
{
    if (a->by_capture != b->by_capture)
        return a->by_capture - b->by_capture;
    if (a->stream != b->stream || a->by_capture)
        return ZD_COMPARE(a->stream, b->stream);
    return ZD_COMPARE(zd_change_of(a)->source_table, zd_change_of(b)->source_table);
}

static int compare_as_sent(const void *left, const void *right)
{
    const zd_stream_entry *a = left, *b = right;
    int order = compare_streams(a, b);
    if (order == 0 && a->by_capture)
        order = a->sent != b->sent ? ZD_COMPARE(a->sent, b->sent)
                                   : zd_compare_positions(&a->position, &b->position);
    return order ? order : compare_origins(a, b);
}

/* Whether a change that steps back from the one sent ahead of it is new all the same: a statement
 * that ran for long has the time at which it began, and a failover starts another binlog. */
static bool continues_from(const zd_change *ahead, const zd_change *change)
{
    /* A row of Maxwell's bootstrap has no position, so only its time can be compared. */
    if (!change->has_position && ahead->has_position && change->family == ZD_IN_ORDER)
        return ahead->log_time <= change->log_time + ZD_LOCK_WAIT_MAX;
    if (!change->has_position)
        return zd_confirms(ahead, change);
    if (change->position.file == ahead->position.file || change->position.step != 0)
        return false;
    return zd_confirms(ahead, change) ||
           (change->has_capture && change->log_time >= ahead->log_time);
}

/* Whether a new server sent `ahead` again after a failover, and then went on to `change`. The two
 * can then be compared in that server's log. */
static bool follows_resend_of(const zd_distinct *ahead, const zd_change *change)
{
    const zd_change *first = ahead->copies->change;
    if (!change->has_position || change->log_time < first->log_time)
        return false;
    for (uint32_t i = 1; i < ahead->copy_count; i++) {
        const zd_change *copy = ahead->copies[i].change;
        if (copy->has_position && !zd_share_offset(first, copy) &&
            zd_was_sent_after(change, copy) &&
            zd_compare_offsets(&copy->position, &change->position) <= 0)
            return true;
    }
    return false;
}

/* Adjusts an entry by what was sent ahead of it. `logged` is the last of that which is no snapshot
 * row, or else the first of the stream. */
static void link_neighbours(const zd_stream_entry *logged, zd_stream_entry *entry)
{
    zd_stream_entry *previous = entry - 1;
    const zd_change *ahead = zd_change_of(previous), *change = zd_change_of(entry);
    if (zd_is_snapshot_row(ahead) && zd_lacks_offset(change))
        previous->mark = no_mark;
    if (ahead->source_table != change->source_table)
        return;
    if (entry->reach < previous->mark && continues_from(ahead, change))
        entry->reach = ahead->has_position ? full_reach : previous->mark;
    else if (change->has_position && entry->reach < ZD_MAX(logged->mark, previous->mark) &&
             (continues_from(zd_change_of(logged), change) ||
              follows_resend_of(&logged->distinct, change)))
        entry->reach = full_reach;
    /* An insert can't have waited for an update's lock, so it was delivered late. */
    if (change->op == ZD_INSERT && ahead->op == ZD_UPDATE && !change->has_position &&
        !change->rekeyed)
        entry->reach = change->log_time;
}

zd_entries zd_find_streams(const zd_sequence *sequence, zd_arena *scratch)
{
    zd_entries entries = {zd_arena_alloc(scratch, sequence->count, sizeof(zd_stream_entry)), 0};
    ZD_EACH (distinct, *sequence) {
        const zd_change *change = distinct->copies->change;
        entries.items[entries.count++] = (zd_stream_entry){.distinct = *distinct,
                                                           .sent = change->captured,
                                                           .server = change->server,
                                                           .by_capture = change->has_capture,
                                                           .time = change->log_time};
    }
    ZD_SORT(entries, compare_origins);
    align_positions(entries);
    date_snapshot_rows(entries);
    name_streams(entries);
    set_marks(entries);

    ZD_SORT(entries, compare_as_sent);
    const zd_stream_entry *logged = NULL;
    for (uint32_t i = 0; i < entries.count; i++) {
        zd_stream_entry *entry = &entries.items[i];
        bool continues = i > 0 && compare_streams(entry - 1, entry) == 0;
        entry->stream_start = continues ? entry[-1].stream_start : i;
        if (continues)
            link_neighbours(logged, entry);
        if (!continues || !zd_is_snapshot_row(zd_change_of(entry)))
            logged = entry;
    }
    return entries;
}

bool zd_trust_order_sent(zd_entries entries)
{
    bool changed = false;
    for (uint32_t i = 1; i < entries.count; i++) {
        zd_stream_entry *entry = &entries.items[i], *previous = entry - 1;
        const zd_change *ahead = zd_change_of(previous), *change = zd_change_of(entry);
        bool fits =
            zd_confirms(ahead, change) || (change->op == ZD_INSERT && ahead->op == ZD_DELETE);
        if (entry->stream_start != i && fits && entry->reach < previous->mark) {
            entry->reach = previous->mark;
            changed = true;
        }
    }
    return changed;
}

bool zd_distrust_order_sent(zd_entries entries)
{
    bool changed = false;
    ZD_EACH (entry, entries) {
        changed |= entry->own_reach < entry->reach;
        entry->reach = ZD_MIN(entry->reach, entry->own_reach);
    }
    return changed;
}

bool zd_entry_follows(const zd_stream_entry *later, const zd_stream_entry *earlier)
{
    return earlier < later && earlier->stream_start == later->stream_start &&
           earlier->mark <= later->reach;
}

bool zd_was_sent_after(const zd_change *later, const zd_change *earlier)
{
    if (!later->has_capture || !earlier->has_capture)
        return later->origin.source == earlier->origin.source &&
               zd_compare_origins(earlier, later) < 0;
    if (later->captured != earlier->captured)
        return later->captured > earlier->captured;
    int order = zd_compare_offsets(&earlier->position, &later->position);
    return order ? order < 0 : zd_compare_origins(earlier, later) < 0;
}

bool zd_change_follows(const zd_change *later, const zd_change *earlier)
{
    int64_t position_mark =
        lowest_position_mark + zd_compare_offsets(&earlier->position, &later->position);
    return zd_was_sent_after(later, earlier) &&
           mark_of(earlier, position_mark) <= reach_of(later, lowest_position_mark);
}
