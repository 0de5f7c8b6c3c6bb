/* A shard with its pipeline. `run`, `backfill`, `load` and `demo` are this, with different inputs.
 * Any thread may call it. */
#pragma once

#include "zipperd/notation.h"
#include "zipperd/problem.h"
#include "zipperd/shard.h"

typedef struct zd_service zd_service;

/* A writer flushes every interval_s until it is closed. It borrows the config. */
zd_service *zd_service_open(const zd_config *config, zd_shard_mode mode, zd_error *err);
/* Does not flush. Accepts NULL. */
void zd_service_close(zd_service *service);
zd_shard *zd_service_shard(const zd_service *service);

/* The console, for warnings and progress, may be NULL. */
bool zd_service_flush(zd_service *service, zd_console *console, zd_error *err);
/* Ends a run of intake: flushes, unless a restored state is still catching up, and makes a backup
 * if the config has a place for one. */
bool zd_service_finalize(zd_service *service, zd_console *console, zd_error *err);
/* Brings the next regular flush forward to now, and does not wait for it. */
void zd_service_flush_soon(zd_service *service);

/* Follows the tables' topics from where the state left off. What it can't go on from, it keeps for
 * zd_service_stop_live, and asks the process to stop. */
bool zd_service_start_live(zd_service *service, zd_error *err);
/* Returns once all that was read is applied. */
bool zd_service_stop_live(zd_service *service, zd_error *err);

/* Lag and counts, as `status --json` prints them. Without live intake, it asks the broker. */
json_t *zd_service_report(zd_service *service);
/* Ends the problems with this code, of one table or, if `only` is NULL, of all. The manifest is the
 * newest, of all shards. */
bool zd_service_acknowledge(zd_service *service, const zd_manifest *manifest, zd_problem_code code,
                            const zd_table *only, uint64_t *ended, zd_error *err);

typedef struct {
    const zd_table *table; /* NULL for all */
    zd_texts files;
    enum { ZD_BY_EXTENSION, ZD_EVENTS, ZD_CSV } format;
    zd_texts columns;     /* of CSV with no header */
    const char *encoding; /* or NULL */
    zd_notation notation; /* of CSV, as far as the user has said */
} zd_load_options;

typedef struct {
    zd_load_options load;          /* the table, and the files of a rebuild */
    const char *from, *to, *topic; /* each may be NULL */
    bool rebuild, force;
} zd_backfill_options;

/* Each flushes, and tells the console what it did. If all went well but some input was rejected,
 * it fails with ZD_EXIT_REJECTED. */
bool zd_load(zd_service *service, const zd_load_options *options, zd_console *console,
             zd_error *err);
bool zd_load_rejected(zd_service *service, const zd_load_options *options, zd_console *console,
                      zd_error *err);
bool zd_backfill(zd_service *service, const zd_backfill_options *options, zd_console *console,
                 zd_error *err);

/* /metrics, /healthz, /readyz and the status page. */
typedef struct zd_http zd_http;

/* In a cluster, the page shows the whole. Metrics and readiness are of this node alone. */
typedef struct {
    void *context;
    json_t *(*report)(void *context, bool whole);
} zd_reporter;

zd_reporter zd_service_reporter(zd_service *service);
zd_http *zd_http_start(const zd_config *config, zd_reporter reporter, zd_error *err);
/* HOST:PORT, with the port that was picked. */
const char *zd_http_address(const zd_http *http);
/* Accepts NULL. */
void zd_http_stop(zd_http *http);
