/* Formats error messages. */
#include "zipperd/base/error.h"

#include "zipperd/base/text.h"

#include <errno.h>
#include <stdarg.h>
#include <stdio.h>

#undef zd_fail_as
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

zd_exit zd_exit_code(const zd_error *err)
{
    return err->kind == ZD_ERROR_INVALID    ? ZD_EXIT_USAGE
           : err->kind == ZD_ERROR_REJECTED ? ZD_EXIT_REJECTED
                                            : ZD_EXIT_FAILED;
}

bool zd_fail_as(zd_error *err, zd_error_kind kind, const char *format, ...)
{
    va_list args;
    va_start(args, format);
    describe(err, "", format, args);
    va_end(args);
    err->kind = kind;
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
    err->kind = cause == ENOENT ? ZD_ERROR_NOT_FOUND : ZD_ERROR_IO;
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
