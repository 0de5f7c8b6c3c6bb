/* What is known of each source in a run, for finding its repeats. */
#pragma once

#include "run.h"

/* An earlier load, and the lines in which a file has repeated it. */
typedef struct {
    uint64_t source, first_place, last_place;
} zd_original;

/* The last place and the latest log time of some changes. */
typedef struct {
    uint64_t place;
    int64_t time;
} zd_source_end;

typedef struct {
    uint64_t number;
    size_t changes; /* these three are of this run */
    uint64_t first_place;
    zd_source_end end;

    bool may_repeat;        /* for a file: all of it so far has repeated its originals */
    uint64_t repeats_until; /* a place */
    bool has_repeat;

    /* These are for a file. `dropped` is of its earlier runs, and its place is 0 if none was. */
    zd_source_end dropped;
    ZD_LIST(zd_original) originals;
    bool is_settled; /* what is stored of it can't change any more */

    /* These are for the key in hand. */
    bool is_listed, needs_dropped;
    int64_t first_time_of_key;
} zd_run_source;

/* Sorted by number. */
typedef ZD_LIST(zd_run_source) zd_run_sources;

/* Also sets the run's log times. Call it before the run is sorted, while its entries are still in
 * the order of their addresses. */
bool zd_run_sources_read(zd_store *store, zd_run *run, zd_run_sources *out, zd_error *err);
bool zd_run_sources_save(zd_store *store, const zd_run_sources *sources, zd_error *err);
void zd_run_sources_free(zd_run_sources *sources);

zd_run_source *zd_run_source_of(zd_run_sources *sources, uint64_t number);
void zd_note_original(zd_run_source *file, zd_origin original);
/* Whether the file's copy of that change was dropped. */
bool zd_was_dropped(const zd_run_source *file, zd_origin original);
