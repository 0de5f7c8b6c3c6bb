/* The views are what readers see of a shard's commits: the Hive-style folders, the Iceberg tables
 * and the files of dead letters. They follow the commit log, hold nothing that zipperd needs, and
 * can be made again after any crash. One thread at a time may use them. */
#pragma once

#include "zipperd/iceberg/iceberg.h"
#include "zipperd/publish/publish.h"
#include "zipperd/views/catalog_follower.h"

/* Keeps the tables of a table format in step with a commit log. */
typedef struct {
    void *context;
    /* Syncs the log, and then shows its newest commit, unless `offer` is enough for that. */
    bool (*follow)(void *context, zd_commit_log *log, zd_error *err);
    /* Drops what it has cached, so that it next looks at the stored tables again. */
    void (*forget)(void *context);
    /* Makes the next `follow` keep only the newest snapshots. See zd_iceberg_start_purge. */
    void (*start_purge)(void *context);
    /* NULL if one shard's manifest does not say what the tables should hold. */
    bool (*verify)(void *context, const zd_manifest *manifest, zd_findings *out, zd_error *err);

    /* The other three are NULL unless something follows the commits at its own pace, as a catalog
     * does. The first tells it of the newest commit, and the second waits until it shows that. */
    bool (*offer)(void *context, zd_commit_log *log, zd_error *err);
    bool (*await)(void *context, zd_error *err);
    zd_pin_test *pins;
} zd_follower;

/* Iceberg tables that show just one commit log. */
typedef struct {
    zd_iceberg *iceberg;
    zd_catalog_follower *catalog; /* or NULL */
} zd_iceberg_tables;

zd_follower zd_iceberg_follower(zd_iceberg_tables *tables);
/* Adds the faulty files of the tables' metadata. */
bool zd_verify_iceberg_tables(const zd_iceberg *iceberg, const zd_manifest *manifest,
                              zd_findings *out, zd_error *err);

typedef struct zd_views zd_views;

/* Borrows the publisher. The first update checks all that is stored. */
zd_views *zd_views_new(const zd_publisher *publisher, zd_follower tables);
void zd_views_free(zd_views *views);

/* Makes the newest commit durable and shows it. If that commit is new, or with `expire`, it also
 * deletes the files that were replaced more than retain_s ago. It is safe to call again after any
 * failure. A table that is among the log's faults, or that it adds to them, keeps its old views and
 * the files that those name. */
bool zd_views_update(zd_views *views, bool expire, zd_error *err);
/* Updates the views, and expires all commits before the newest, however young they are. It waits
 * until the catalog has let go of them. The newest commit must have replaced no file. */
bool zd_views_purge(zd_views *views, zd_error *err);
/* These two make the next update check every folder for stray and missing links. The second does
 * not if such checks have taken too much of the time lately, or if each listing has a price. */
void zd_views_check_all(zd_views *views);
void zd_views_schedule_check(zd_views *views);

/* Reads every current file. The console, for progress, may be NULL. */
bool zd_views_verify(zd_views *views, zd_console *console, zd_findings *out, zd_error *err);
/* Removes the links that were found damaged. The next update creates them again, and repairs the
 * tables' metadata. */
bool zd_views_repair(zd_views *views, const zd_findings *findings, zd_error *err);

/* Links all files of the manifest into the folders. If all files of an output are new, its folder
 * is swapped as a whole. */
bool zd_folders_show(const zd_publisher *publisher, const zd_manifest *manifest, zd_error *err);
/* Fails unless the shard's files in the table's folders are exactly those of the listing. */
bool zd_folders_check_shown(const zd_publisher *publisher, const zd_table_listing *table,
                            zd_error *err);
/* Fails if the tables' folders hold any file. */
bool zd_folders_check_empty(zd_storage *storage, const zd_config *config, zd_error *err);

/* Writes the files of the dead letters that changed or, with `all`, of every dead letter. */
bool zd_publish_dead_letters(const zd_publisher *publisher, zd_view *view, bool all, zd_error *err);
/* Appends a dead letter as the JSON object that those files have on each line. */
void zd_dead_letter_print(zd_buf *out, const zd_dead_letter *letter);
/* The same object. The caller frees the result. */
json_t *zd_dead_letter_to_json(const zd_dead_letter *letter);
/* Reads all that were published. What `take` is given holds until it returns. */
bool zd_read_dead_letter_files(zd_storage *storage, const zd_config *config,
                               bool (*take)(void *context, const zd_dead_letter *letter,
                                            zd_error *err),
                               void *context, zd_error *err);
