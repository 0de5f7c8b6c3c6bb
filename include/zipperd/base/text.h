/* Small operations on text. */
#pragma once

#include "zipperd/base/bytes.h"

static inline bool zd_is_digit(char c)
{
    return c >= '0' && c <= '9';
}

static inline bool zd_is_blank(char c)
{
    return c <= ' ' && (c == ' ' || c == '\t' || c == '\r' || c == '\n');
}

static inline zd_slice zd_trim(zd_slice text)
{
    while (text.len > 0 && zd_is_blank(text.data[0]))
        text = zd_slice_from(text, 1);
    while (text.len > 0 && zd_is_blank(text.data[text.len - 1]))
        text.len--;
    return text;
}

bool zd_equal_ignoring_case(zd_slice a, zd_slice b);

static inline bool zd_is_word(zd_slice text, const char *word)
{
    return zd_equal_ignoring_case(text, zd_slice_of(word));
}

/* Steps over the text, if it comes next. */
static inline bool zd_take_text(zd_scan *scan, const char *text)
{
    bool found = zd_slice_starts(zd_scan_rest(scan), zd_slice_of(text));
    if (found)
        scan->at += strlen(text);
    return found;
}

/* Returns at most len_max bytes of the text, cut between UTF-8 characters. */
zd_slice zd_clip(zd_slice text, size_t len_max);

/* Finds the candidate that a mistyped name is closest to. Start with {.wanted = name}. */
typedef struct {
    const char *wanted, *name;
    size_t distance;
} zd_nearest;

/* Keeps a pointer to the candidate, if it is the nearest so far. */
void zd_nearest_offer(zd_nearest *nearest, const char *candidate);
/* Whether the candidate is close enough to suggest: one name begins the other, or at most a third
 * of the letters differ. False if no candidate was offered. */
bool zd_nearest_is_close(const zd_nearest *nearest);
/* Returns NULL if no name is close enough to suggest. `names` ends with NULL. */
const char *zd_close_name(const char *wanted, const char *const *names);

typedef struct {
    char text[1024];
} zd_hint;

/* The end of a message about an unknown name. It suggests a close name, or else lists them all. */
zd_hint zd_name_hint(const char *wanted, const char *const *names);

void zd_put_base64(zd_buf *out, zd_slice bytes);
/* Takes the standard and the URL-safe alphabet, padded. If false, out is as it was. */
bool zd_put_from_base64(zd_buf *out, zd_slice text);
void zd_put_hex(zd_buf *out, zd_slice bytes);
bool zd_put_from_hex(zd_buf *out, zd_slice text);
