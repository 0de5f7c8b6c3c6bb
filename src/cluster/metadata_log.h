/* The part of a cluster's metadata that changes while it runs. It is one JSON document, and each
 * change of it is a numbered record, which a node commits with a put-if-absent. Its members are:
 *
 *   revision                  the number of the last record
 *   outline, generation       the shared settings, and the revision that last made all nodes reload
 *   tables, spare, last_id    the catalog; catalog_revision is the revision that last changed it
 *   first_offsets             by a reader's id: where it starts, after a rebuild
 *   sources, last_source      the source numbers that were given out
 *   placement                 the shard that each partition of the shards' group stands for
 *   purges                    by shard: the commit of its latest purge
 *   rebuild, reshard          the id of the one that is under way
 *
 * Any thread may call these functions. */
#pragma once

#include "cluster_metadata.h"

#include <pthread.h>
#include <stdatomic.h>

typedef struct {
    const zd_cluster_metadata *metadata;
    _Atomic uint64_t revision, generation; /* of the document */
    _Atomic uint64_t backed_up;            /* the catalog_revision of the last copy, plus 1 */
    pthread_mutex_t io;                    /* held to read or write records */
    pthread_mutex_t lock;                  /* guards the document */
    json_t *document;
    /* Earlier documents that are still held. They share parts, so only the holder of `io` frees
     * them. */
    ZD_LIST(json_t *) replaced;
} zd_metadata_log;

zd_metadata_log zd_metadata_log_new(const zd_cluster_metadata *metadata);
void zd_metadata_log_free(zd_metadata_log *log);

/* Reads the records that are new. Where there is no cluster, the document is empty. */
bool zd_metadata_log_refresh(zd_metadata_log *log, zd_error *err);
/* The document as of the last refresh or update. It never changes. The caller ends with
 * zd_document_release. */
json_t *zd_metadata_log_read(zd_metadata_log *log);

/* Edits a copy of the newest document, whose revision is already the next. It may replace the
 * members, and the members of those, but must not change anything deeper. It may be run again. */
typedef bool zd_metadata_edit(void *context, json_t *next, zd_error *err);
/* Commits the edit, unless it changes nothing. */
bool zd_metadata_log_update(zd_metadata_log *log, zd_metadata_edit *edit, void *context,
                            zd_error *err);

/* Fails with ZD_ERROR_LOCKED unless the reshard under way has this id, where 0 stands for none. It
 * fails with ZD_ERROR_FENCED after a reshard. */
bool zd_metadata_log_check_reshard(zd_metadata_log *log, uint64_t id, zd_error *err);
/* zd_outline_check, with the outline that the log had at its last refresh. */
bool zd_metadata_log_check_outline(zd_metadata_log *log, const zd_config *config, zd_error *err);
/* Fails if the document has a rebuild under way, unless that has this id. */
bool zd_check_no_other_rebuild(const json_t *document, uint64_t id, zd_error *err);

/* metadata_backup.c */
/* Copies the metadata into backup.dir, unless that has a copy with this catalog. */
bool zd_metadata_log_back_up(zd_metadata_log *log, const zd_config *config, zd_error *err);
/* Commits the newest copy from backup.dir, if there is one, to an output that has no manifest. */
bool zd_cluster_metadata_restore(zd_storage *output, const zd_config *config, zd_error *err);
