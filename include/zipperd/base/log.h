/* Lines on stderr, for people or for a log collector. Any thread may log. */
#pragma once

#include "zipperd/base/error.h"

#include <stdatomic.h>
#include <stdint.h>

typedef enum { ZD_DEBUG, ZD_INFO, ZD_WARNING, ZD_ERROR } zd_level;
typedef enum { ZD_LOG_TEXT, ZD_LOG_JSON } zd_log_format;

/* Each list ends with NULL. */
extern const char *const zd_level_names[], *const zd_log_format_names[];

/* Call before any thread starts. Lines below the level are dropped. The default is text at
 * ZD_INFO. */
void zd_log_set(zd_log_format format, zd_level level);
/* Starts each line with the time, as suits a service. */
void zd_log_with_times(void);
/* Control characters are escaped, so that input can't forge a line. */
void zd_log(zd_level level, const char *format, ...) ZD_PRINTF(2, 3);
/* Logs a fatal error without allocating memory. The text is not escaped. */
void zd_log_fatal(const char *text);
/* Shows how work is going: in place on a terminal, and elsewhere as a line now and then. */
void zd_log_progress(const char *text);
/* Takes the progress line off the terminal, ahead of other output. */
void zd_log_clear_progress(void);

/* Keeps a recurring message from flooding the log. Initialize it to zero. */
typedef struct {
    _Atomic int64_t period;
    atomic_int lines;
} zd_throttle;

/* True for the first few calls of each minute. */
bool zd_throttle_allows(zd_throttle *throttle, int lines_a_minute);
