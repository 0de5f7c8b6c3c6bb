/* Keeps the tables of a catalog in step with the commits. It works on a thread of its own, so a
 * catalog that is down or slow delays no flush. Each flush offers it the newest commit, and it
 * delivers the latest offer whenever it can.
 *
 * A catalog that lags names files that have expired. The follower pins them, so that they are not
 * deleted. It stores nothing for that: after a start it pins every file of an output, until it has
 * learnt from the catalog what that table names.
 *
 * Its commits are conditional, so a follower that another has replaced undoes nothing.
 * Any thread may call these functions. */
#pragma once

#include "zipperd/iceberg/iceberg.h"
#include "zipperd/metastore/metastore.h"
#include "zipperd/storage/documents.h"

typedef struct zd_catalog_follower zd_catalog_follower;

/* Returns NULL if the config has no catalog. Otherwise `iceberg` honours the follower's pins from
 * now on. The follower saves its problems in `problems`, and borrows all three arguments. */
zd_catalog_follower *zd_catalog_follower_start(const zd_config *config, zd_iceberg *iceberg,
                                               zd_documents *problems);
/* Gives the last offer a few seconds to be delivered, and delivers nothing after that. */
void zd_catalog_follower_drain(zd_catalog_follower *follower);
/* Does the same, and frees the follower. Accepts NULL. */
void zd_catalog_follower_stop(zd_catalog_follower *follower);

/* Copies what the catalog should show. The manifest must be the last that `iceberg` published. */
void zd_catalog_follower_offer(zd_catalog_follower *follower, const zd_manifest *manifest,
                               const zd_iceberg *iceberg);
/* Checks every table against the latest offer, and delivers what it lacks. Fails if any table
 * could not be brought up to date. */
bool zd_catalog_follower_await(zd_catalog_follower *follower, zd_error *err);
/* Whether the catalog may name a stored file that this commit replaced. */
bool zd_catalog_follower_pins(zd_catalog_follower *follower, const char *path,
                              uint64_t replaced_by);
/* Lowers each shard's commit until the catalog names no file of the output that it, or an earlier
 * one, replaced. */
void zd_catalog_follower_limit(zd_catalog_follower *follower, const char *table, zd_output output,
                               zd_shard_commits commits);

/* These two only read, and need no follower. */

/* Fails unless the catalog answers, and zipperd may write each table of the config. `pair` is that
 * of the output's manifests, or 0 if there are none. */
bool zd_check_catalog(const zd_config *config, uint64_t pair, zd_error *err);
/* Sets *shown if each output of the table shows this commit or a later one, and otherwise says why
 * in err. Returns false if a later try can't succeed unless a user steps in. */
bool zd_check_catalog_shows(const zd_config *config, zd_metastore *catalog,
                            const zd_manifest *manifest, const char *table, bool *shown,
                            zd_error *err);
