/* The order that changes take where no stream holds them back. */
#include "streams.h"

static const zd_stream_entry *entry_at(const void *item)
{
    return *(zd_stream_entry *const *)item;
}

/* Positions compare only within one log. Where the server is unknown, each source table may have
 * its own. */
static uint64_t log_of(const zd_stream_entry *entry)
{
    return entry->server ? entry->server : zd_change_of(entry)->source_table;
}

static int compare_in_logs(const void *left, const void *right)
{
    const zd_stream_entry *a = entry_at(left), *b = entry_at(right);
    if (log_of(a) != log_of(b))
        return ZD_COMPARE(log_of(a), log_of(b));
    int order = zd_compare_positions(&a->position, &b->position);
    return order ? order : zd_compare_origins(zd_change_of(a), zd_change_of(b));
}

static bool ranks_behind(const zd_stream_entry *entry, const zd_stream_entry *below)
{
    bool one_file = log_of(below) == log_of(entry) && entry->position.file != 0 &&
                    below->position.file == entry->position.file;
    /* In one stream, a later message with a lower position is of another server's file. */
    bool sent_later = below->stream_start == entry->stream_start && below > entry;
    return one_file && !sent_later && !entry->by_capture && !below->by_capture &&
           !zd_is_snapshot_row(zd_change_of(below));
}

/* With no capture time, a stream ends with its source. Across sources, the positions of one binlog
 * file still count for more than times, so a change ranks no earlier than the one below it. */
static void raise_times_to_positions(zd_ordering ordering)
{
    ZD_SORT(ordering, compare_in_logs);
    const zd_stream_entry *below = NULL; /* the latest of those at the next lower offset */
    const zd_stream_entry *latest = ordering.items[0];
    for (size_t i = 1; i < ordering.count; i++) {
        zd_stream_entry *entry = ordering.items[i];
        bool is_higher = log_of(latest) != log_of(entry) ||
                         zd_compare_offsets(&latest->position, &entry->position) != 0;
        below = is_higher ? latest : below;
        if (below != NULL && ranks_behind(entry, below))
            entry->time = ZD_MAX(entry->time, below->time);
        latest = is_higher || entry->time >= latest->time ? entry : latest;
    }
}

/* A snapshot row has the connector's clock, which lag puts after the changes that follow it. */
static void lower_times_of_snapshot_rows(zd_entries entries)
{
    for (zd_stream_entry *next = entries.items + entries.count - 1; next > entries.items; next--)
        if (zd_is_snapshot_row(zd_change_of(next - 1)) && zd_entry_follows(next, next - 1))
            next[-1].time = ZD_MIN(next[-1].time, next->time);
}

static int compare_times_and_logs(const void *left, const void *right)
{
    const zd_stream_entry *a = entry_at(left), *b = entry_at(right);
    return a->time != b->time ? ZD_COMPARE(a->time, b->time) : compare_in_logs(left, right);
}

/* The changes of one log at one instant stay together, as a group. */
typedef struct {
    zd_stream_entry **entries;
    size_t count;
} group;

/* A row that moves leaves one table before it can stay in another, so a group that ends with a
 * delete goes ahead of one that does not. Rows of a dump go ahead of both. */
static int precedence_of(const group *changes)
{
    const zd_change *last = zd_change_of(changes->entries[changes->count - 1]);
    if (zd_is_plain_row(last))
        return 0;
    return last->op == ZD_DELETE ? 1 : 2;
}

static int compare_groups(const void *left, const void *right)
{
    const group *a = left, *b = right;
    const zd_stream_entry *first = a->entries[0], *second = b->entries[0];
    if (first->time != second->time)
        return ZD_COMPARE(first->time, second->time);
    if (precedence_of(a) != precedence_of(b))
        return precedence_of(a) - precedence_of(b);
    if (first->sent != second->sent)
        return ZD_COMPARE(first->sent, second->sent);
    return zd_compare_origins(zd_change_of(first), zd_change_of(second));
}

zd_ordering zd_rank_entries(zd_entries entries, zd_arena *scratch)
{
    zd_ordering by_log = {zd_arena_alloc(scratch, entries.count, sizeof(zd_stream_entry *)),
                          .count = 0};
    ZD_EACH (entry, entries)
        by_log.items[by_log.count++] = entry;
    raise_times_to_positions(by_log);
    lower_times_of_snapshot_rows(entries);
    ZD_SORT(by_log, compare_times_and_logs);

    group *groups = zd_arena_alloc(scratch, entries.count, sizeof *groups);
    size_t count = 0;
    ZD_EACH (entry, by_log) {
        if (count == 0 || entry[-1]->time != (*entry)->time || log_of(entry[-1]) != log_of(*entry))
            groups[count++].entries = entry;
        groups[count - 1].count++;
    }
    zd_sort(groups, count, sizeof *groups, compare_groups);

    zd_ordering ranked = {zd_arena_alloc(scratch, entries.count, sizeof(zd_stream_entry *)),
                          .count = 0};
    for (const group *next = groups; next < groups + count; next++)
        for (size_t i = 0; i < next->count; i++)
            ranked.items[ranked.count++] = next->entries[i];
    return ranked;
}
