/* A service is a shard with its pipeline. `run`, `backfill`, `load` and `demo` each use one, with
 * different inputs. Any thread may call these functions. */
#pragma once

#include "zipperd/notation.h"
#include "zipperd/problem.h"
#include "zipperd/shard.h"

typedef struct zd_service zd_service;

/* A service that is opened as a writer flushes every interval_s until it is closed. The service
 * borrows the config. */
zd_service *zd_service_open(const zd_config *config, zd_shard_mode mode, zd_error *err);
/* Does not flush. Accepts NULL. */
void zd_service_close(zd_service *service);
zd_shard *zd_service_shard(const zd_service *service);

/* The console, for warnings and progress, may be NULL. */
bool zd_service_flush(zd_service *service, zd_console *console, zd_error *err);
/* Finishes a run of ingestion. It flushes, unless a restored state is still catching up, and makes
 * a backup if backup.dir is set. */
bool zd_service_finalize(zd_service *service, zd_console *console, zd_error *err);
/* Brings the next regular flush forward to now, and does not wait for it. */
void zd_service_flush_soon(zd_service *service);

/* Starts to consume the tables' topics from the saved offsets. After a fatal error, ingestion asks
 * the process to stop, and zd_service_stop_live returns that error. */
bool zd_service_start_live(zd_service *service, zd_error *err);
/* Returns once all that was read is applied. */
bool zd_service_stop_live(zd_service *service, zd_error *err);

/* Lag and counts, as `status --json` prints them. Without live ingestion, it asks the broker. */
json_t *zd_service_report(zd_service *service);
/* Acknowledges the problems with this code, for one table or, if `only` is NULL, for all. Pass the
 * newest manifest, merged over all shards. */
bool zd_service_acknowledge(zd_service *service, const zd_manifest *manifest, zd_problem_code code,
                            const zd_table *only, uint64_t *ended, zd_error *err);

typedef struct {
    const zd_table *table; /* NULL for all */
    zd_texts files;
    enum { ZD_BY_EXTENSION, ZD_EVENTS, ZD_CSV } format;
    zd_texts columns;     /* for CSV with no header */
    const char *encoding; /* or NULL */
    zd_notation notation; /* for CSV, from the user's options */
} zd_load_options;

typedef struct {
    zd_load_options load;          /* the table, and the files of a rebuild */
    const char *from, *to, *topic; /* each may be NULL */
    bool rebuild, force;
} zd_backfill_options;

/* Each of these functions flushes, and prints a summary to the console. If the work succeeded but
 * some input was rejected, the function fails with ZD_EXIT_REJECTED. */
bool zd_load(zd_service *service, const zd_load_options *options, zd_console *console,
             zd_error *err);
bool zd_load_rejected(zd_service *service, const zd_load_options *options, zd_console *console,
                      zd_error *err);
bool zd_backfill(zd_service *service, const zd_backfill_options *options, zd_console *console,
                 zd_error *err);

/* The HTTP server for /metrics, /healthz, /readyz and the status page. */
typedef struct zd_http zd_http;

/* Supplies reports to the HTTP server. In a cluster, the status page asks for the `whole` cluster,
 * but metrics and readiness cover only this node. */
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
