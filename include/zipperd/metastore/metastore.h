/* A client of the catalog that the config names: an Iceberg REST catalog, or Hive Metastore. Each
 * output is one table there. A client only reads and writes such tables, and does not retry. The
 * catalog follower decides when, and which tables are zipperd's to change.
 *
 * One thread at a time may use a client. Every call ends within a time limit. The kind of a failure
 * tells the follower what to do:
 *
 *   ZD_ERROR_RETRY            The catalog can't be reached, so the other tables are not tried.
 *   ZD_ERROR_UNKNOWN_OUTCOME  A write may have taken effect, or still may. Load the table again.
 *   ZD_ERROR_CONFLICT         The table has changed since it was loaded. Load it again.
 *
 * Any other failure concerns only that table. */
#pragma once

#include "zipperd/commit_log/manifest.h"

#include <stdatomic.h>

/* What a table in the catalog should show. */
typedef struct {
    const char *name; /* within the namespace */
    /* The URI of the Iceberg table's root or, for a plain table, of the output's folder. */
    const char *location;
    /* The output's Hive-style folder, which may already show a later commit. */
    zd_storage *storage;
    const char *folder;
    /* The columns and the files. A file's path starts with the folders of its partition. */
    zd_output_listing listing;
    /* The URI and the contents of Iceberg's newest metadata file. NULL for a plain table. */
    const char *metadata_location;
    json_t *metadata;
    /* An object of strings, to be stored with the table. They say whose table it is, and which
     * commit it shows, so they must not become visible before the rest. */
    json_t *properties;
} zd_metastore_table;

/* What the catalog has under a name. */
typedef struct {
    bool exists;
    json_t *properties; /* an object of strings, or NULL */
    /* If zipperd created the table: whether another writer has changed it since the last commit. */
    bool is_changed;
    /* The catalog can't read the table, because its metadata file is gone. It has no properties. */
    bool is_unreadable;
    /* That file is known to have been this output's, so `commit` may replace the table. */
    bool is_orphaned;
    json_t *details; /* whatever else the client wants back in `commit` and `drop`, or NULL */
} zd_metastore_entry;

void zd_metastore_entry_free(zd_metastore_entry *entry);

typedef struct zd_metastore zd_metastore;

struct zd_metastore {
    /* Tests the address and the credentials, and writes nothing. A missing namespace is no error.
     */
    bool (*check)(zd_metastore *metastore, zd_error *err);
    /* *out starts as zeros, and the caller frees it also after a failure. A missing table or
     * namespace is no error. */
    bool (*load)(zd_metastore *metastore, const char *name, zd_metastore_entry *out, zd_error *err);
    /* Creates the table and its namespace, or updates the table, provided that it is still as
     * `found`. It writes nothing if nothing differs. After a success, the catalog names no snapshot
     * that `table` lacks. */
    bool (*commit)(zd_metastore *metastore, const zd_metastore_table *table,
                   const zd_metastore_entry *found, zd_error *err);
    /* Removes the table from the catalog, and deletes none of its files. */
    bool (*drop)(zd_metastore *metastore, const char *name, const zd_metastore_entry *found,
                 zd_error *err);
    void (*close)(zd_metastore *metastore);
};

/* Makes no request yet. Borrows both arguments. Once another thread sets *cancelled, a call that is
 * waiting for the catalog fails soon. `cancelled` may be NULL. */
zd_metastore *zd_metastore_open(const zd_config *config, const atomic_bool *cancelled);
/* Accepts a pointer to NULL. */
void zd_metastore_close(zd_metastore **metastore);
