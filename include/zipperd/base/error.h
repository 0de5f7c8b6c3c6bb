/* Functions that can fail return false and fill a zd_error. Callers add context on the way up,
 * and the top level reports it once. */
#pragma once

#include <stdbool.h>

#define ZD_PRINTF(text, first) __attribute__((format(printf, text, first)))

/* What a caller can do about a failure. */
typedef enum {
    ZD_ERROR_OTHER,
    ZD_ERROR_INVALID,         /* the command line or the config is wrong */
    ZD_ERROR_REJECTED,        /* the work is done, but some input became dead letters */
    ZD_ERROR_IO,              /* a disk or a file system failed */
    ZD_ERROR_NOT_FOUND,       /* a file does not exist */
    ZD_ERROR_CORRUPT,         /* stored data is damaged or lost, so a later try will fail too */
    ZD_ERROR_RETRY,           /* something is not ready yet, so a later try may succeed */
    ZD_ERROR_LOCKED,          /* another process holds a lock */
    ZD_ERROR_CONFLICT,        /* another writer has taken the name */
    ZD_ERROR_UNKNOWN_OUTCOME, /* a write may or may not have taken effect */
    ZD_ERROR_FENCED,          /* another writer has replaced this one for good */
} zd_error_kind;

typedef struct {
    zd_error_kind kind;
    char text[1024];
} zd_error;

typedef enum { ZD_EXIT_DONE, ZD_EXIT_FAILED, ZD_EXIT_USAGE, ZD_EXIT_REJECTED } zd_exit;

zd_exit zd_exit_code(const zd_error *err);

/* Each of these returns false, so that failing takes one line. */
bool zd_fail_as(zd_error *err, zd_error_kind kind, const char *format, ...) ZD_PRINTF(3, 4);
/* Ends the text with what errno means, and leaves errno as it was. The kind is ZD_ERROR_NOT_FOUND
 * for ENOENT, and otherwise ZD_ERROR_IO. */
bool zd_fail_errno(zd_error *err, const char *format, ...) ZD_PRINTF(2, 3);
/* Puts "context: " ahead of the text that err already has, and keeps its kind. */
bool zd_fail_within(zd_error *err, const char *format, ...) ZD_PRINTF(2, 3);

#define zd_fail(err, ...) zd_fail_as(err, ZD_ERROR_OTHER, __VA_ARGS__)
#define zd_fail_usage(err, ...) zd_fail_as(err, ZD_ERROR_INVALID, __VA_ARGS__)

/* The analyzer reads one file at a time, so without these macros it would follow paths on which a
 * zd_fail function returns true. */
#ifdef __clang_analyzer__
static inline bool zd_always_false(bool failed)
{
    (void)failed;
    return false;
}

#define zd_fail_as(...) zd_always_false(zd_fail_as(__VA_ARGS__))
#define zd_fail_errno(...) zd_always_false(zd_fail_errno(__VA_ARGS__))
#define zd_fail_within(...) zd_always_false(zd_fail_within(__VA_ARGS__))
#endif
