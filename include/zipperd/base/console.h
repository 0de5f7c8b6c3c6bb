/* Input and output for the user who gave a command, either at this process's terminal or through
 * the control socket. */
#pragma once

#include "zipperd/base/bytes.h"
#include "zipperd/base/log.h"

typedef struct zd_console zd_console;

struct zd_console {
    /* Writes results to the user's stdout. */
    bool (*write)(zd_console *console, zd_slice text, zd_error *err);
    void (*log)(zd_console *console, zd_level level, const char *text);
    void (*progress)(zd_console *console, const char *text);
    /* Opens a file for reading, with the user's working directory and permissions. "-" is the
     * user's stdin. */
    int (*open)(zd_console *console, const char *path, zd_error *err);
    /* Whether the user has disconnected, or a signal has asked the process to stop. */
    bool (*interrupted)(zd_console *console);
};

zd_console *zd_terminal(void);

bool zd_print(zd_console *console, zd_error *err, const char *format, ...) ZD_PRINTF(3, 4);
void zd_console_log(zd_console *console, zd_level level, const char *format, ...) ZD_PRINTF(3, 4);

/* From now on, SIGINT and SIGTERM ask the process to stop. A second one ends it at once. */
void zd_catch_stop_signals(void);
void zd_request_stop(void);
bool zd_stop_requested(void);

/* A count with thousands separators. */
typedef struct {
    char text[64];
} zd_count_text;

zd_count_text zd_count(uint64_t count);
/* Formats a count with its noun: "1 file", "2 files". */
zd_count_text zd_count_of(uint64_t count, const char *thing);

/* Reports the rate, fraction done and remaining time of a long operation. */
typedef struct {
    zd_console *console; /* NULL keeps it quiet */
    const char *doing, *things;
    int64_t started, shown;
} zd_progress;

zd_progress zd_progress_start(zd_console *console, const char *doing, const char *things);
/* May be called often, since it shows progress at most twice a second. `share` is the fraction
 * done, or negative if that is unknown. */
void zd_progress_show(zd_progress *progress, uint64_t count, double share);
