/* One Iceberg table. Within this module, a manifest is Iceberg's, and zipperd's is "the commit".
 *
 *   TABLE/_iceberg/OUTPUT/metadata/
 *     version-hint.text              the newest version's number
 *     v7.metadata.json               version 7: the schemas, the partition specs and the snapshots
 *     list-7-12-XXH3.avro            the manifests of commit 12's snapshot, added by version 7
 *     manifest-7-12-XXH3.avro        data files, or delete files
 *
 * Each file carries its own checksum. Only the Avro files are synced, since a reader would take one
 * that is cut short for one with fewer records. If any other file is lost, the reader fails or sees
 * an earlier snapshot. */
#pragma once

#include "zipperd/iceberg/iceberg.h"

typedef struct {
    enum { ZD_ICE_VERSION, ZD_ICE_LIST, ZD_ICE_MANIFEST } kind;
    uint64_t version, commit, checksum;
    uint64_t last_version; /* the last that uses a manifest, or 0 if that is not known */
} zd_ice_file;

typedef ZD_LIST(zd_ice_file) zd_ice_files;

typedef struct {
    zd_ice_file file;
    size_t live; /* entries that are not deleted */
    bool has_deleted_entries;
    bool replaced; /* by the snapshot that is being built */
    zd_buf record; /* in a manifest list */
} zd_ice_manifest;

/* The Iceberg specification fixes these values. */
typedef enum { ZD_ICE_EXISTING, ZD_ICE_ADDED, ZD_ICE_DELETED } zd_ice_status;
typedef enum { ZD_ICE_DATA, ZD_ICE_POSITION_DELETES } zd_ice_content;

/* A data file or a delete file. It is one allocation. */
typedef struct {
    zd_ice_status status;
    zd_ice_content content;
    zd_ice_manifest *manifest; /* NULL until the entry is written to a manifest */
    int64_t snapshot_id;       /* this and the sequence number are of the snapshot that added it */
    uint64_t sequence, rows, bytes;
    zd_slice data_file; /* encoded */
    char path[];        /* below the output's folder */
} zd_ice_entry;

typedef ZD_LIST(zd_ice_entry *) zd_ice_entries;
typedef ZD_LIST(zd_ice_manifest *) zd_ice_manifests;

typedef struct {
    int64_t id, time_ms, schema_id;
    uint64_t sequence; /* the number of the version that added the snapshot */
    uint64_t commit;
    zd_ice_file list;
    char *text, *log_text; /* its JSON in "snapshots" and "snapshot-log" */
} zd_ice_snapshot;

/* The contents of one metadata version. All zeros means that the table has no version yet. */
typedef struct {
    uint64_t version;
    json_t *schemas, *specs; /* the last of each is current */
    int64_t last_column_id;
    ZD_LIST(zd_ice_snapshot) snapshots; /* oldest first */
    zd_ice_manifests manifests;         /* of the newest snapshot */
    zd_ice_entries entries;             /* of the newest snapshot, by path */
} zd_ice_state;

typedef struct {
    zd_storage *storage;
    char *root, *folder;    /* of the table, and of its metadata */
    char *location, *store; /* URIs of the root, and of the data files' folder with its slash */
    char *uuid, *name;
    bool shared;            /* other processes write it too */
    bool is_unwanted;       /* its files are to be deleted; the rest is zero */
    bool is_removed;        /* and they have been */
    zd_ice_files files;     /* in the folder; the lists are in the order of their versions */
    bool has_other_files;   /* the folder also holds files with other names */
    uint64_t expired_below; /* the version at which the last expiry stopped */
    zd_ice_state state;
    zd_ice_files invalid; /* invalid versions, which the next version also replaces */
    bool is_ahead;        /* the state needs a new version */
    zd_names unsynced;    /* the files that the zd_iceberg_prepare under way has written */
    /* Why a read of a remote storage failed, if that says nothing about the file. Otherwise its
     * kind is not ZD_ERROR_IO. */
    zd_error unreachable;
} zd_ice_table;

/* One output's place among the tables. It is small, because each commit looks at all of them. */
typedef struct {
    zd_ice_table *table; /* NULL while it is not open */
    uint64_t revision;   /* of the listing that the table shows, or 0 if that is not known */
    /* Until this is the oldest retained commit, the table has nothing to expire. */
    uint64_t next_expiry;
    bool is_unfinished;
} zd_ice_slot;

struct zd_iceberg {
    const zd_config *config;
    zd_storage *storage;
    bool shared;
    bool checks_older_versions;
    zd_pinned_version *pinned; /* or NULL */
    void *pin_context;
    zd_table_faults *faults;       /* or NULL */
    atomic_bool has_lagging_table; /* a fault has kept a table from showing the last commit */
    ZD_LIST(zd_ice_slot) slots;    /* by table, then output */
    ZD_LIST(size_t) unfinished;    /* the slots that have a version to write or files to delete */
    uint64_t token, oldest_commit; /* of the last zd_iceberg_prepare */
    bool is_purging;
    bool is_prepared; /* if set, the tables in memory may be ahead of the disk */
};

/* The commit and output that an Iceberg table must show. */
typedef struct {
    const zd_manifest *commit;
    const zd_table_listing *table;
    zd_output output;
} zd_ice_source;

static inline const zd_output_listing *zd_ice_listing(zd_ice_source source)
{
    return &source.table->outputs[source.output];
}

/* NULL if there is none. */
static inline const zd_ice_snapshot *zd_ice_newest(const zd_ice_state *state)
{
    return state->snapshots.count ? &state->snapshots.items[state->snapshots.count - 1] : NULL;
}

/* folder.c */

/* The caller frees each text. */
char *zd_ice_path(const zd_ice_table *table, zd_ice_file file);
char *zd_ice_uri(const zd_ice_table *table, zd_ice_file file);
char *zd_ice_hint_path(const zd_ice_table *table);

/* Returns false if the file name is not one that zipperd writes. */
bool zd_ice_file_named(const char *path, zd_ice_file *out);
bool zd_ice_list_folder(zd_ice_table *table, zd_error *err);
/* The newest version that the last zd_ice_list_folder found, or 0. */
uint64_t zd_ice_last_listed_version(const zd_ice_table *table);

/* cleanup.c */

/* Deletes the invalid versions, and what crashes left. Unless the table is shared, that includes
 * the files that are newer than the state's version. */
bool zd_ice_sweep(zd_ice_table *table, zd_error *err);
/* Notes that the state's version uses the state's manifests, which spares an expiry some reading.
 */
void zd_ice_note_manifests_used(zd_ice_table *table);
/* Deletes the files that are needed only by snapshots replaced by `oldest_commit` or earlier, and
 * only by versions before `pinned_version`. */
bool zd_ice_expire(zd_ice_table *table, uint64_t oldest_commit, uint64_t pinned_version,
                   zd_error *err);
/* The lowest `oldest_commit` with which zd_ice_expire may delete more, or UINT64_MAX. It does not
 * hold for a shared table. */
uint64_t zd_ice_next_expiry(const zd_ice_table *table);
bool zd_ice_remove(zd_ice_table *table, const char *output_dir, zd_error *err);

/* schema.c */

/* These functions add a schema or a partition spec if the columns need a new one, and then return
 * true. */
bool zd_ice_evolve_schema(zd_ice_state *state, zd_fields columns);
bool zd_ice_evolve_spec(zd_ice_state *state, zd_fields columns);
json_t *zd_ice_current(const json_t *schemas_or_specs);
int zd_ice_last_partition_id(void);
/* The fields of the partition tuple, for an Avro schema. */
json_t *zd_ice_partition_fields(const zd_ice_state *state);

/* values.c */

/* Whether the partition column is an int. The others are strings. */
bool zd_ice_level_is_int(zd_slice name);
/* These functions append Avro encodings. In order: a path's partition tuple, the summaries of the
 * entries' partitions, and a file's optional maps of lower and of upper bounds. */
void zd_ice_put_partition(zd_buf *out, const char *path);
void zd_ice_put_summaries(zd_buf *out, zd_ice_entries entries);
void zd_ice_put_bounds(zd_buf *out, const zd_ice_table *table, const zd_output_listing *listing,
                       const zd_data_file *file);

/* avro_files.c */

/* Writes the file, adds it to the unsynced paths, and sets its checksum and *bytes. Frees the
 * schema and the metadata. */
bool zd_ice_write_avro(zd_ice_table *table, zd_ice_file *file, json_t *schema, json_t *metadata,
                       zd_slice records, size_t count, uint64_t *bytes, zd_error *err);
/* Sets `records` to the file's records. Returns false if the file is missing or damaged. */
bool zd_ice_read_avro(zd_ice_table *table, zd_ice_file file, zd_buf *records);

/* manifests.c */

zd_ice_entry *zd_ice_entry_of(const zd_ice_table *table, const zd_output_listing *listing,
                              const zd_data_file *file);
/* Writes the entries, which all have one kind of content, as a manifest of the snapshot, and adds
 * that manifest to the state. */
bool zd_ice_write_manifest(zd_ice_table *table, const zd_ice_snapshot *snapshot,
                           zd_ice_entries entries, zd_error *err);
bool zd_ice_read_entries(zd_ice_table *table, zd_ice_manifest *manifest);
/* Writes the list of the state's manifests. `parent` may be NULL. */
bool zd_ice_write_list(zd_ice_table *table, const zd_ice_snapshot *snapshot,
                       const zd_ice_snapshot *parent, zd_ice_file *list, zd_error *err);
bool zd_ice_read_list(zd_ice_table *table, zd_ice_file list, zd_ice_manifests *out);

/* snapshot.c */

int64_t zd_ice_snapshot_id(const zd_manifest *commit);
/* Whether the newest snapshot has exactly these files. */
bool zd_ice_has_files(const zd_ice_state *state, const zd_output_listing *listing);
/* With `afresh`, it starts a new line of snapshots, as Iceberg's REPLACE TABLE does. */
bool zd_ice_add_snapshot(zd_ice_table *table, zd_ice_source source, bool afresh, zd_error *err);

/* state.c */

/* The number of the version that will be written next. */
uint64_t zd_ice_next_version(const zd_ice_table *table);
/* Call these after a read has failed, and before taking such failures for lost files. The first
 * returns false. */
bool zd_ice_note_read_failure(zd_ice_table *table, const zd_error *fault);
bool zd_ice_check_reachable(const zd_ice_table *table, zd_error *err);
void zd_ice_manifest_free(zd_ice_manifest *manifest);
void zd_ice_manifests_free(zd_ice_manifests *manifests);
/* Drops the manifests and the entries of the newest snapshot. */
void zd_ice_forget_files(zd_ice_state *state);
void zd_ice_list_snapshot(zd_ice_state *state, const json_t *described);
/* Drops the `count` oldest snapshots. */
void zd_ice_drop_snapshots(zd_ice_state *state, size_t count);
void zd_ice_state_free(zd_ice_state *state);

/* versions.c */

void zd_ice_print_version(zd_buf *out, const zd_ice_table *table);
/* Publishes the state as a new version. */
bool zd_ice_write_version(zd_ice_table *table, zd_error *err);
/* Loads the newest valid version as the state, and records the invalid versions. Adds the missing
 * or damaged files to `faulty`. Unless `checks_older` is set, it stops at that version. */
void zd_ice_recover(zd_ice_table *table, const zd_manifest *commit, bool checks_older,
                    zd_names *faulty);
bool zd_ice_hint_is_right(zd_ice_table *table);
/* The commit of the current snapshot of the version that the hint names, or 0. */
uint64_t zd_ice_hinted_commit(zd_ice_table *table);
bool zd_ice_write_hint(zd_ice_table *table, zd_error *err);
