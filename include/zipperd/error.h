/* Functions that can fail return false and fill a zd_error. Callers add context on the way up,
 * and the top level reports it once. */
#pragma once

#include <stdbool.h>

#define ZD_PRINTF(text, first) __attribute__((format(printf, text, first)))

typedef enum { ZD_EXIT_DONE, ZD_EXIT_FAILED, ZD_EXIT_USAGE, ZD_EXIT_REJECTED } zd_exit;

typedef struct {
    zd_exit code;
    bool busy;    /* another process holds a lock, so a later try may succeed */
    bool damaged; /* stored data is corrupt or missing, so a later try will fail too */
    char text[1024];
} zd_error;

/* Each of these returns false, so that failing takes one line. */
bool zd_fail(zd_error *err, const char *format, ...) ZD_PRINTF(2, 3);
/* Reports an error in the command line or the config. */
bool zd_fail_usage(zd_error *err, const char *format, ...) ZD_PRINTF(2, 3);
/* Sets err->damaged. */
bool zd_fail_damaged(zd_error *err, const char *format, ...) ZD_PRINTF(2, 3);
/* Ends the text with what errno means, and leaves errno as it was. */
bool zd_fail_errno(zd_error *err, const char *format, ...) ZD_PRINTF(2, 3);
/* Puts "context: " ahead of the text that err already has. */
bool zd_fail_within(zd_error *err, const char *format, ...) ZD_PRINTF(2, 3);

/* The analyzer reads one file at a time, so without these macros it would follow paths on which a
 * zd_fail function returns true. */
#ifdef __clang_analyzer__
static inline bool zd_always_false(bool failed)
{
    (void)failed;
    return false;
}

#define zd_fail(...) zd_always_false(zd_fail(__VA_ARGS__))
#define zd_fail_usage(...) zd_always_false(zd_fail_usage(__VA_ARGS__))
#define zd_fail_damaged(...) zd_always_false(zd_fail_damaged(__VA_ARGS__))
#define zd_fail_errno(...) zd_always_false(zd_fail_errno(__VA_ARGS__))
#define zd_fail_within(...) zd_always_false(zd_fail_within(__VA_ARGS__))
#endif
