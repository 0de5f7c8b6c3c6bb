/* Which expired files the catalog's tables may still name. Any thread may use the pins. */
#pragma once

#include "catalog_offer.h"

typedef struct zd_pins zd_pins;

/* The newest commit that is pinned until the catalog has said what it names. */
#define ZD_ANY_COMMIT UINT64_MAX

zd_pins *zd_pins_new(void);
void zd_pins_free(zd_pins *pins);

/* An offer pins its own files, from when it is made until the next one is taken. */
void zd_pins_offered(zd_pins *pins, const zd_offer *offer);
/* The follower's thread has taken the latest offer. */
void zd_pins_taken(zd_pins *pins);

/* A commit is about to be sent. Returns the last commit that was pinned before, which
 * zd_pins_end_at can restore if the catalog refuses this one. */
uint64_t zd_pins_extend(zd_pins *pins, const zd_offered_table *table);
/* The catalog's table names no file that a later commit wrote. */
void zd_pins_end_at(zd_pins *pins, const zd_offered_table *table, uint64_t commit);
/* The catalog's table shows this offer. */
void zd_pins_delivered(zd_pins *pins, const zd_offered_table *table);
/* The catalog has no table of ours under that name. */
void zd_pins_release(zd_pins *pins, const zd_offered_table *table);

/* Whether a stored file is pinned, given the commits that wrote and replaced it. */
bool zd_pins_hold_file(zd_pins *pins, const char *path, uint64_t written_by, uint64_t replaced_by);
/* As zd_catalog_follower_limit. */
void zd_pins_limit(zd_pins *pins, const char *table, zd_output output, zd_shard_commits commits);
/* A zd_pinned_version, whose context is the pins. */
uint64_t zd_pins_oldest_version(void *context, const char *table, zd_output output);
