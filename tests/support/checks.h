/* cmocka, with the headers that it needs ahead of it, and checks on zipperd's own types. */
#pragma once

#include <setjmp.h>
#include <stdarg.h>
#include <stddef.h>
#include <stdint.h>

#include <cmocka.h>

#include "zipperd/base/bytes.h"

/* Defines a test that takes no fixture. */
#define TEST(name) static void name(void **state __attribute__((unused)))

#define assert_slice_is(slice, text)                      \
    do {                                                  \
        zd_slice shown_ = (slice);                        \
        char *copy_ = zd_format("%.*s", ZD_SHOW(shown_)); \
        assert_string_equal(copy_, text);                 \
        assert_int_equal(shown_.len, strlen(copy_));      \
        zd_text_free(&copy_);                             \
    } while (0)

/* The bytes of a string literal, with any NULs inside it. */
#define BYTES(literal) ((zd_slice){literal, sizeof(literal) - 1})
