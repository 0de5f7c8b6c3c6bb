/* The dead letters that are waiting: counting them, listing them and discarding them. */
#pragma once

#include "zipperd/ingest/ingest.h"

/* "unknown" for ZD_CAUSE_UNKNOWN. */
const char *zd_dead_letter_cause_name(int cause);
/* False if there is no such cause. */
bool zd_dead_letter_cause_named(const char *name, int *cause);

typedef struct {
    const zd_config *config;
    const char *table, *cause; /* each is NULL for any */
} zd_dead_letter_filter;

/* Returns the table that a dead letter is counted under: the table that it names, or else the only
 * table that could have read it. Returns NULL if there is no such table. */
const char *zd_dead_letter_table(const zd_config *config, zd_dead_letter_group group);

/* Receives each dead letter as the JSON that its file holds, plus its "cause" and the "table" that
 * it is counted under. */
typedef struct {
    void *context;
    bool (*take)(void *context, json_t *letter, zd_error *err);
} zd_dead_letter_sink;

/* Lists about a megabyte of dead letters, starting at number *next. Sets *next to the start of the
 * following page, or to ZD_NO_MORE_DEAD_LETTERS. The store may be NULL. */
#define ZD_NO_MORE_DEAD_LETTERS (-1)
bool zd_list_dead_letters_page(zd_store *store, const zd_dead_letter_filter *filter, int64_t *next,
                               const zd_dead_letter_sink *sink, zd_error *err);
/* Removes the matching dead letters. The removals are written to the sink, as those of a
 * retry are. Does not flush. */
bool zd_discard_dead_letters(zd_ingest *ingest, zd_store *store,
                             const zd_dead_letter_filter *filter, zd_console *console,
                             uint64_t *discarded, zd_error *err);
