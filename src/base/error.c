/* Formats error messages and sets their exit codes. */
#include "zipperd/error.h"

#include "zipperd/text.h"

#include <errno.h>
#include <stdarg.h>
#include <stdio.h>

#undef zd_fail
#undef zd_fail_usage
#undef zd_fail_damaged
#undef zd_fail_errno
#undef zd_fail_within

static void describe(zd_error *err, const char *cause, const char *format, va_list args)
{
    char text[2 * sizeof err->text];
    (void)vsnprintf(text, sizeof text, format, args);
    size_t len = strlen(text);
    if (cause[0] != '\0')
        (void)snprintf(text + len, sizeof text - len, ": %s", cause);

    zd_slice kept = zd_clip(zd_slice_of(text), sizeof err->text - 1);
    memcpy(err->text, kept.data, kept.len);
    err->text[kept.len] = '\0';
}

static void classify(zd_error *err, zd_exit code)
{
    err->code = code;
    err->busy = err->damaged = false;
}

bool zd_fail(zd_error *err, const char *format, ...)
{
    va_list args;
    va_start(args, format);
    describe(err, "", format, args);
    va_end(args);
    classify(err, ZD_EXIT_FAILED);
    return false;
}

bool zd_fail_usage(zd_error *err, const char *format, ...)
{
    va_list args;
    va_start(args, format);
    describe(err, "", format, args);
    va_end(args);
    classify(err, ZD_EXIT_USAGE);
    return false;
}

bool zd_fail_damaged(zd_error *err, const char *format, ...)
{
    va_list args;
    va_start(args, format);
    describe(err, "", format, args);
    va_end(args);
    classify(err, ZD_EXIT_FAILED);
    err->damaged = true;
    return false;
}

bool zd_fail_errno(zd_error *err, const char *format, ...)
{
    int cause = errno;
    char meaning[128];
    va_list args;
    va_start(args, format);
    describe(err, strerror_r(cause, meaning, sizeof meaning), format, args);
    va_end(args);
    classify(err, ZD_EXIT_FAILED);
    errno = cause;
    return false;
}

bool zd_fail_within(zd_error *err, const char *format, ...)
{
    va_list args;
    va_start(args, format);
    describe(err, err->text, format, args);
    va_end(args);
    return false;
}
