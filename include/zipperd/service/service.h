/* A service is ingestion together with the engines that it writes to. Every command that needs the
 * state goes through one, whether it runs alone or in `zipperd run`. Any thread may use it. */
#pragma once

#include "zipperd/base/thread.h"
#include "zipperd/engine/standalone.h"
#include "zipperd/ingest/dead_letters.h"
#include "zipperd/ingest/import.h"
#include "zipperd/service/command_queue.h"
#include "zipperd/service/report.h"

typedef struct zd_service zd_service;

typedef enum {
    ZD_REPORT_PROCESS, /* this process only, for metrics and readiness */
    ZD_REPORT_COUNTS,  /* all processes that share the output, but only their counts and lag */
    ZD_REPORT_ALL,     /* also what they have published, which may take requests to the storage */
    ZD_REPORT_STATUS,  /* that too, and it may ask the broker for the lag */
} zd_report_scope;

/* What one shard is given to do its part of a command. */
typedef struct {
    zd_service *service;
    zd_engine *engine;
    const zd_table *table; /* or NULL */
    const json_t *arguments;
    zd_console *console;
} zd_shard_call;

/* Its arguments and its answer may pass between machines. It may be run twice. If the arguments
 * have an array "by_shard", each shard may get only the element at its own index. */
typedef struct {
    const char *name;
    /* Returns the answer, which is an object, or NULL. */
    json_t *(*run)(const zd_shard_call *call, zd_error *err);
    zd_memory_need memory; /* as a share of the shard's memory, in a cluster */
} zd_shard_command;

extern const zd_shard_command zd_expire_history;
extern const zd_shard_command zd_compare_ranges;
/* NULL if there is none. */
const zd_shard_command *zd_find_shard_command(const char *name);

/* What depends on where the engines run. Where a function has a namesake in engine.h, ingest.h or
 * dead_letters.h, it does the same for all shards. */
typedef struct {
    /* `run` calls these three in order. The first starts to read the topics, the second returns
     * once all that was read is written, and the third publishes that. */
    bool (*start)(zd_service *service, zd_error *err);
    bool (*stop_reading)(zd_service *service, zd_error *err);
    bool (*shut_down)(zd_service *service, zd_console *console, zd_error *err);
    /* Does not flush. */
    void (*close)(zd_service *service);
    void (*report)(zd_service *service, zd_report_scope scope, zd_report *out);

    bool (*flush)(zd_service *service, zd_console *console, zd_error *err);
    bool (*finalize)(zd_service *service, zd_console *console, zd_error *err);
    bool (*history)(zd_service *service, const zd_table *table, zd_slice key, zd_console *console,
                    zd_chain *chain, const zd_fold_sink *sink, zd_error *err);
    bool (*snapshot)(zd_service *service, const zd_table *table, int32_t day, zd_console *console,
                     uint64_t *rows, zd_error *err);
    bool (*verify)(zd_service *service, zd_console *console, zd_findings *out, zd_error *err);
    bool (*repair)(zd_service *service, const zd_findings *findings, zd_console *console,
                   zd_error *err);
    bool (*list_dead_letters)(zd_service *service, const zd_dead_letter_filter *filter,
                              zd_console *console, const zd_dead_letter_sink *sink, zd_error *err);
    bool (*discard_dead_letters)(zd_service *service, const zd_dead_letter_filter *filter,
                                 zd_console *console, uint64_t *discarded, zd_error *err);
    bool (*retry_dead_letters)(zd_service *service, const zd_load_options *options,
                               zd_console *console, zd_job_result *out, zd_error *err);
    /* Runs the command on each shard, once that has all that was written to the sink. Returns the
     * answers as an array, or NULL. It borrows the arguments, which may be NULL. */
    json_t *(*on_shards)(zd_service *service, const zd_shard_command *command,
                         const zd_table *table, json_t *arguments, zd_console *console,
                         zd_error *err);
} zd_service_ops;

struct zd_service {
    const zd_service_ops *ops;
    zd_ingest_state state;
    zd_ingest *ingest; /* NULL if the service only reads */
    zd_engine *engine; /* NULL unless one engine has all the keys */
    int64_t started;   /* uptime */
    zd_rebuilder rebuilder;
};

/* Opens the service of a standalone engine. As a writer, it flushes every interval_s until it is
 * closed. It borrows the config. */
zd_service *zd_standalone_service_open(const zd_config *config, zd_open_mode mode, zd_error *err);
/* Accepts NULL. */
void zd_service_close(zd_service *service);

/* Starts a report with what ingestion has counted, and the lag of live ingestion. */
void zd_service_start_report(zd_service *service, zd_report *out);

/* Each of these four flushes, and prints a summary to the console. If the work succeeded but some
 * input was rejected, it fails with ZD_ERROR_REJECTED. */
bool zd_service_load(zd_service *service, const zd_load_options *options, zd_console *console,
                     zd_error *err);
bool zd_service_import(zd_service *service, const zd_import_options *options, zd_console *console,
                       zd_error *err);
bool zd_service_retry(zd_service *service, const zd_load_options *options, zd_console *console,
                      zd_error *err);
bool zd_service_backfill(zd_service *service, const zd_backfill_options *options,
                         zd_console *console, zd_error *err);

/* Acknowledges the problems with this code, for one table or, if `only` is NULL, for all. Pass the
 * newest manifest, merged over all shards. */
bool zd_service_acknowledge(zd_service *service, const zd_manifest *manifest, zd_problem_code code,
                            const zd_table *only, uint64_t *ended, zd_error *err);

/* The service of a running process, which a reload replaces. The HTTP server holds the lock for
 * reading while it uses either member. */
typedef struct {
    pthread_rwlock_t lock;
    zd_service *service; /* NULL after a reload has failed, while the process stops */
    /* During a reload, the last report of the old service stands in for the service. */
    zd_report *last_report;
} zd_current_service;

/* Sets both members. Either may be NULL. */
void zd_current_service_set(zd_current_service *current, zd_service *service,
                            zd_report *last_report);

/* Replacing the service of a standalone engine. These are the steps of a reload, in order. */

/* What passes from one service to the next. */
typedef struct zd_handover zd_handover;

/* Connects to Kafka with the new config, and flushes with the old one. The old service goes on
 * reading, but makes no more regular flushes or backups. Returns NULL if the config is refused. */
zd_handover *zd_handover_prepare(zd_service *old, const zd_config *config, zd_error *err);
/* Has the old service go on as before, and frees the handover. */
void zd_handover_cancel(zd_handover *handover);
/* Closes the old service and starts the new one, which goes on with its counts. No command may be
 * using the old one. If the new one fails to start, this fails, and starts one with the old config
 * if it can. It frees the handover in any case. */
bool zd_handover_complete(zd_handover *handover, zd_current_service *current, zd_error *err);

/* The HTTP server for /metrics, /healthz, /readyz and the status page. */
typedef struct zd_http_server zd_http_server;

zd_http_server *zd_http_server_start(zd_current_service *current, zd_error *err);
/* HOST:PORT, with the port that was picked. */
const char *zd_http_server_address(const zd_http_server *http);
/* Accepts NULL. */
void zd_http_server_stop(zd_http_server *http);

/* Runs a command that has no arguments and no answer. `table` may be NULL. */
static inline bool zd_service_tell_shards(zd_service *service, const zd_shard_command *command,
                                          const zd_table *table, zd_console *console, zd_error *err)
{
    ZD_SCOPED(zd_document_free)
    json_t *answers = service->ops->on_shards(service, command, table, NULL, console, err);
    return answers != NULL;
}
