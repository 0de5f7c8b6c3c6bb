/* The dead letters that are waiting: counting them, listing them and discarding them. */
#pragma once

#include "zipperd/decode.h"
#include "zipperd/service.h"

/* "unknown" for ZD_CAUSE_UNKNOWN. */
const char *zd_dead_letter_cause_name(int cause);
/* False if there is no such cause. */
bool zd_dead_letter_cause_named(const char *name, int *cause);

typedef struct {
    const zd_config *config;
    const char *table, *cause; /* each is NULL for any */
} zd_dead_letter_filter;

/* The table that a letter counts under: the one that it names, or else the only one that could
 * have read it. NULL if there is none. */
const char *zd_dead_letter_table(const zd_config *config, zd_dead_letter_group group);
bool zd_dead_letter_matches(const zd_dead_letter_filter *filter, const zd_dead_letter *letter);

/* Is given each letter as its file has it, with its "cause" and the "table" that it counts under.
 */
typedef struct {
    void *context;
    bool (*take)(void *context, json_t *letter, zd_error *err);
} zd_dead_letter_sink;

/* Lists about a megabyte of the letters from number *next on, and sets *next to where the following
 * page starts, or to ZD_NO_MORE_LETTERS. The store may be NULL. */
#define ZD_NO_MORE_LETTERS (-1)
bool zd_list_letters_page(zd_store *store, const zd_dead_letter_filter *filter, int64_t *next,
                          const zd_dead_letter_sink *sink, zd_error *err);
/* Removes the store's letters by way of the service, as a retry does. Does not flush. */
bool zd_discard_letters(zd_service *service, zd_store *store, const zd_dead_letter_filter *filter,
                        zd_console *console, uint64_t *discarded, zd_error *err);
