/* The cluster's tables, as this process has them. Discovery and evolution add to its catalog while
 * it runs. A reload or a rebuild starts a new generation instead, for which each node opens another
 * catalog from its config. Until it has, the node is outdated, and reads and applies nothing. */
#pragma once

#include "metadata_log.h"

typedef struct {
    zd_metadata_log *log;
    const zd_config *config;
    zd_catalog *catalog;
    _Atomic uint64_t generation; /* that the catalog belongs to */
    _Atomic uint64_t revision;   /* of the log, which the catalog has taken in */
    bool is_shared;              /* the catalog follows the log */
    uint64_t rebuild;            /* the id of the one that this process makes, or 0 */
    json_t *first;               /* the document that the catalog was opened from */

    pthread_mutex_t lock; /* guards the next member */
    zd_error failure;     /* of the last commit of a definition; empty after a success */
} zd_definitions;

typedef enum {
    ZD_TO_USE,
    ZD_TO_TRY,     /* the config may differ from the cluster's, so nothing is committed */
    ZD_TO_REBUILD, /* it may differ too, and only the new tables are committed */
} zd_definitions_purpose;

/* The log must have been refreshed. `rebuilding` is as in zd_catalog_options. The caller closes
 * *out even after a failure, and must not move it. */
bool zd_definitions_open(zd_definitions *out, zd_metadata_log *log, const zd_config *config,
                         zd_definitions_purpose purpose, const char *rebuilding, zd_error *err);
void zd_definitions_close(zd_definitions *definitions);

/* These three fail with ZD_ERROR_RETRY if the process is outdated. The first reads nothing, the
 * second reads the log, and the third does so if it lacks the revision. */
bool zd_definitions_check_current(const zd_definitions *definitions, zd_error *err);
bool zd_definitions_refresh(zd_definitions *definitions, zd_error *err);
bool zd_definitions_reach(zd_definitions *definitions, uint64_t revision, zd_error *err);
/* Reads the log, and fails if another process has begun a rebuild or a new generation. */
bool zd_definitions_check_undisturbed(const zd_definitions *definitions, zd_error *err);
zd_error zd_definitions_failure(zd_definitions *definitions);

/* The next three work on a document of the log. */

/* Fails if the config gives a stored table a new mask, which only a reshard can apply. */
bool zd_check_no_new_masks(const json_t *document, const zd_config *config, zd_error *err);
/* Gives the cluster this config, and ends any rebuild. Refuses one that the stored changes can't
 * follow. It starts a new generation if anything has changed. */
bool zd_configure_cluster(json_t *next, const zd_config *config, zd_error *err);
/* Forgets the unused tables of a rebuild, and starts a new generation, in which the shards delete
 * them. */
void zd_start_generation(json_t *next);
