/* A run: the changes of one write, to be sorted by their keys in the store. */
#pragma once

#include "sort.h"
#include "writes.h"

#include <stdlib.h>

typedef struct {
    zd_sortable *items; /* entries as in zd_writes */
    size_t count;

    /* zd_run_sort_without_repeats sets these. */
    zd_log_times times;
    zd_buf restored; /* the entries that it has added */
} zd_run;

static inline void zd_run_sort(zd_run *run)
{
    zd_sortable *scratch = zd_realloc(NULL, run->count + 1, sizeof *scratch);
    zd_sort_entries(run->items, scratch, run->count);
    free(scratch);
}

/* For reading the items in turn, whose entries are scattered once they are sorted. */
static inline zd_pair zd_run_read(const zd_run *run, size_t index)
{
    enum { usual_entry_bytes = 512 };
    zd_prefetch(run->items[ZD_MIN(index + ZD_LOOKAHEAD, run->count - 1)].entry, usual_entry_bytes);
    return zd_pair_at(run->items[index].entry);
}

static inline zd_change zd_tag_of_entry(const char *entry)
{
    zd_change change;
    zd_change_read_tag(zd_suffix_of(zd_pair_at(entry).key), &change);
    return change;
}

static inline void zd_run_widen_times(zd_run *run, int64_t log_time)
{
    run->times.first = ZD_MIN(run->times.first, log_time);
    run->times.last = ZD_MAX(run->times.last, log_time);
}

/* repeats.c: also removes the changes that the store has already. */
bool zd_run_sort_without_repeats(zd_store *store, zd_run *run, zd_error *err);
