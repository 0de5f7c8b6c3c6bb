/* The command table, and what a command is given. */
#pragma once

#include "zipperd/cluster/cluster.h"

typedef enum {
    ZD_OPTION_CONFIG,
    ZD_OPTION_TABLE,
    ZD_OPTION_TOPIC,
    ZD_OPTION_FROM,
    ZD_OPTION_TO,
    ZD_OPTION_REBUILD,
    ZD_OPTION_FORCE,
    ZD_OPTION_FORMAT,
    ZD_OPTION_COLUMNS,
    ZD_OPTION_ENCODING,
    ZD_OPTION_DATE_ORDER,
    ZD_OPTION_DECIMAL_COMMA,
    ZD_OPTION_DECIMAL_POINT,
    ZD_OPTION_REJECTED,
    ZD_OPTION_CAUSE,
    ZD_OPTION_AT,
    ZD_OPTION_JSON,
    ZD_OPTION_REPAIR,
    ZD_OPTION_LIST,
    ZD_OPTION_BACKUP,
    ZD_OPTION_DDL,
    ZD_OPTION_SAMPLE,
    ZD_OPTION_BROKERS,
    ZD_OPTION_SCHEMA_REGISTRY,
    ZD_OPTION_PROPERTIES,
    ZD_OPTION_DIALECT,
    ZD_OPTION_OUTPUT,
    ZD_OPTION_DIR,
    ZD_OPTION_TIMEOUT,
    ZD_OPTION_START,
    ZD_OPTION_END,
    ZD_OPTION_END_INCLUSIVE,
    ZD_OPTION_FIX,
    ZD_OPTION_WHERE,
    ZD_OPTION_KEYS,
    ZD_OPTION_DRY_RUN,
    ZD_OPTION_LOG_FORMAT,
    ZD_OPTION_LOG_LEVEL,
    ZD_OPTION_HELP,
    ZD_OPTIONS,
} zd_option;

typedef struct zd_command zd_command;
typedef struct zd_daemon zd_daemon;

typedef struct {
    const zd_command *command;
    const char *options[ZD_OPTIONS]; /* NULL if not given; empty for a flag */
    zd_texts operands;
    zd_console *console;
    const zd_config *config; /* unless the command needs nothing */
    zd_service *service;     /* if it needs the state */
    /* These two are set only where `run` carries the call out. */
    zd_daemon *daemon;
    uint64_t callers_digest; /* of the config, as the caller has read it */
} zd_call;

typedef enum {
    ZD_NEEDS_NOTHING,
    ZD_NEEDS_CONFIG,
    /* A running service executes commands of these two kinds. With no service, the process opens
     * the state itself. */
    ZD_NEEDS_TO_READ,
    ZD_NEEDS_TO_WRITE,
    /* A running service executes it, and gives it no config or service. Without one, it runs only
     * in a cluster, and has only the config. */
    ZD_NEEDS_DAEMON,
} zd_needs;

struct zd_command {
    const char *name, *synopsis, *summary;
    const char *help; /* its options, and examples */
    uint64_t options; /* a bit for each option, besides the common ones */
    size_t operands_min, operands_max;
    zd_needs needs;
    zd_memory_need memory; /* which it waits for in a running service */
    /* Whether this call writes, although the command needs only to read. May be NULL. */
    bool (*writes)(const zd_call *call);
    /* Detects bad usage before the state is opened. May be NULL. */
    bool (*check)(const zd_call *call, zd_error *err);
    bool (*run)(const zd_call *call, zd_error *err);
};

#define ZD_TAKES(option) ((uint64_t)1 << ZD_OPTION_##option)

extern const zd_command zd_run_command, zd_backfill_command, zd_load_command, zd_history_command,
    zd_snapshot_command, zd_wait_command, zd_flush_command, zd_status_command, zd_files_command,
    zd_check_command, zd_verify_command, zd_restore_command, zd_reshard_command, zd_init_command,
    zd_ddl_command, zd_demo_command, zd_rejected_command, zd_acknowledge_command, zd_tables_command,
    zd_reload_command;
extern const zd_command zd_recover_command;
extern const zd_command zd_import_command;
extern const zd_command zd_erase_command;
extern const zd_command zd_compare_command;

/* commands.c */
const zd_command *zd_find_command(const char *name, zd_error *err);
/* Prints the help of the command or, if `command` is NULL, of the program. */
bool zd_print_help(const zd_command *command, zd_console *console, zd_error *err);

/* arguments.c */
/* argv[0] is the command's name. */
bool zd_parse_arguments(int argc, char **argv, zd_call *call, zd_error *err);
/* These two functions encode and decode a call for the control socket. */
void zd_call_encode(const zd_call *call, zd_buf *out);
bool zd_call_decode(zd_slice request, zd_arena *arena, zd_call *call, zd_error *err);
/* These find a table by its name. Before the state is open, a table that may yet be discovered
 * passes too, and *table is then NULL. The second also refuses a table that has no key yet, and the
 * third takes the name from --table, and sets *table to NULL if that was not given. */
bool zd_call_find_table(const zd_call *call, const char *name, const zd_table **table,
                        zd_error *err);
bool zd_call_find_keyed_table(const zd_call *call, const char *name, const zd_table **table,
                              zd_error *err);
bool zd_call_table(const zd_call *call, const zd_table **table, zd_error *err);
bool zd_parse_day(const char *text, int32_t *day, zd_error *err);
/* Sets the log up as --log-format and --log-level say. */
bool zd_call_set_log(const zd_call *call, zd_error *err);
bool zd_parse_output(const char *name, zd_output *out, zd_error *err);

/* dispatch.c */
/* Executes a call, in this process or in the running service. The call's config is already read. */
zd_exit zd_dispatch(zd_call *call);
/* Executes a call that came over the control socket. `context` is the zd_daemon. */
zd_exit zd_serve_request(void *context, zd_slice request, zd_console *console);
/* Opens the service of one machine or of a cluster, as the config says. */
zd_service *zd_open_service(const zd_config *config, zd_open_mode mode, zd_error *err);
/* Opens it for reading, whether or not a service runs. `difference` is as in zd_cluster_open. */
zd_service *zd_open_beside_service(const zd_config *config, zd_error *difference, zd_error *err);
/* Refuses the settings that the discovered types make useless. A start does not, since the types
 * may have been discovered after the config was accepted. */
bool zd_check_settings_fit(const zd_service *service, zd_error *err);
/* Call it after a failure to open or start a service. If another process has a lock, such as a
 * command that is just ending, this sleeps briefly and returns true. Returns false for any other
 * error, or once the wait has timed out. */
bool zd_worth_retrying(const zd_error *err, int64_t since);
zd_exit zd_report_failure(zd_console *console, const zd_error *err);

/* daemon.c: the service of `run`, and the config that it has now */
struct zd_daemon {
    zd_current_service current;
    pthread_rwlock_t commands; /* each holds it for reading, and a reload to replace the service */
    zd_command_queue queue;
    pthread_mutex_t reloading; /* guards the rest */
    zd_config *reloaded;       /* NULL while it has the config that it started with */
    int64_t next_try; /* the uptime before which an outdated node does not read its config */
    zd_error failure; /* why it has no service */
};

bool zd_daemon_start(zd_daemon *daemon, const zd_config *config, zd_error *err);
/* Reads the config again, and replaces the service with one that has it. `digest` is the one that
 * the file must have, or 0. If a command is under way, it fails with ZD_ERROR_RETRY. */
bool zd_daemon_reload(zd_daemon *daemon, uint64_t digest, zd_error *err);
/* Does that for a node whose cluster has new tables, once its config file has them too. */
void zd_daemon_follow_cluster(zd_daemon *daemon);
/* Publishes all that was read, and closes the service. */
bool zd_daemon_stop(zd_daemon *daemon, zd_console *console, zd_error *err);

/* load.c */
/* The options that say how files are written. */
#define ZD_FILE_OPTIONS                                                                 \
    (ZD_TAKES(FORMAT) | ZD_TAKES(COLUMNS) | ZD_TAKES(ENCODING) | ZD_TAKES(DATE_ORDER) | \
     ZD_TAKES(DECIMAL_COMMA) | ZD_TAKES(DECIMAL_POINT))
/* The options that `load` and `backfill --rebuild` share. They borrow from the arena. */
bool zd_read_load_options(const zd_call *call, zd_arena *arena, zd_load_options *out,
                          zd_error *err);
