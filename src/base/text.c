/* Text comparison, suggestions for mistyped names, and base64 and hex encoding. */
#include "zipperd/base/text.h"

#include <ctype.h>
#include <nettle/base16.h>
#include <nettle/base64.h>
#include <stdio.h>
#include <stdlib.h>
#include <strings.h>

bool zd_equal_ignoring_case(zd_slice a, zd_slice b)
{
    if (a.len != b.len)
        return false;
    for (size_t i = 0; i < a.len; i++)
        if (tolower((unsigned char)a.data[i]) != tolower((unsigned char)b.data[i]))
            return false;
    return true;
}

zd_slice zd_clip(zd_slice text, size_t len_max)
{
    if (text.len <= len_max)
        return text;
    text.len = len_max;
    while (text.len > 0 && (text.data[text.len] & 0xc0) == 0x80)
        text.len--;
    return text;
}

static bool same_letter(char a, char b)
{
    return tolower((unsigned char)a) == tolower((unsigned char)b);
}

/* The Levenshtein distance, ignoring letter case. Swapping two adjacent letters is one edit. */
static size_t edit_distance(const char *a, const char *b)
{
    size_t a_len = strlen(a), width = strlen(b) + 1;
    size_t *rows = zd_alloc(3 * width, sizeof *rows);
    for (size_t j = 0; j < width; j++)
        rows[j] = j;
    for (size_t i = 1; i <= a_len; i++) {
        size_t *row = rows + i % 3 * width;
        const size_t *above = rows + (i + 2) % 3 * width, *two_above = rows + (i + 1) % 3 * width;
        row[0] = i;
        for (size_t j = 1; j < width; j++) {
            size_t replace = above[j - 1] + !same_letter(a[i - 1], b[j - 1]);
            size_t add_or_drop = ZD_MIN(above[j], row[j - 1]) + 1;
            row[j] = ZD_MIN(replace, add_or_drop);
            if (i > 1 && j > 1 && same_letter(a[i - 1], b[j - 2]) &&
                same_letter(a[i - 2], b[j - 1]))
                row[j] = ZD_MIN(row[j], two_above[j - 2] + 1);
        }
    }
    size_t distance = rows[a_len % 3 * width + width - 1];
    free(rows);
    return distance;
}

static bool one_begins_the_other(const char *a, const char *b)
{
    size_t shorter = ZD_MIN(strlen(a), strlen(b));
    return shorter >= 3 && strncasecmp(a, b, shorter) == 0;
}

void zd_nearest_offer(zd_nearest *nearest, const char *candidate)
{
    size_t distance = edit_distance(nearest->wanted, candidate);
    /* An abbreviation is nearer than its missing letters would make it. */
    distance *= one_begins_the_other(nearest->wanted, candidate) ? 1 : 3;
    if (nearest->name == NULL || distance < nearest->distance) {
        nearest->name = candidate;
        nearest->distance = distance;
    }
}

bool zd_nearest_is_close(const zd_nearest *nearest)
{
    if (nearest->name == NULL)
        return false;
    size_t longer = ZD_MAX(strlen(nearest->wanted), strlen(nearest->name));
    size_t edits_max = longer == 2 ? 1 : longer / 3;
    return one_begins_the_other(nearest->wanted, nearest->name) ||
           edit_distance(nearest->wanted, nearest->name) <= edits_max;
}

const char *zd_close_name(const char *wanted, const char *const *names)
{
    zd_nearest nearest = {.wanted = wanted};
    for (; *names; names++)
        zd_nearest_offer(&nearest, *names);
    return zd_nearest_is_close(&nearest) ? nearest.name : NULL;
}

zd_hint zd_name_hint(const char *wanted, const char *const *names)
{
    ZD_SCOPED(zd_buf_free) zd_buf text = {0};
    const char *close_name = zd_close_name(wanted, names);
    if (close_name != NULL)
        zd_buf_printf(&text, "did you mean \"%s\"?", close_name);
    else
        for (size_t i = 0; names[i]; i++)
            zd_buf_printf(&text, "%s%s",
                          i == 0         ? "choose from "
                          : names[i + 1] ? ", "
                                         : " and ",
                          names[i]);
    zd_hint hint;
    snprintf(hint.text, sizeof hint.text, "%s", zd_buf_text(&text));
    return hint;
}

void zd_put_base64(zd_buf *out, zd_slice bytes)
{
    size_t len = BASE64_ENCODE_RAW_LENGTH(bytes.len);
    base64_encode_raw(zd_buf_reserve(out, len), bytes.len, (const uint8_t *)bytes.data);
    out->len += len;
}

bool zd_put_from_base64(zd_buf *out, zd_slice text)
{
    struct base64_decode_ctx decoder;
    if (memchr(text.data, '-', text.len) || memchr(text.data, '_', text.len))
        base64url_decode_init(&decoder);
    else
        base64_decode_init(&decoder);

    size_t len = BASE64_DECODE_LENGTH(text.len);
    uint8_t *bytes = (uint8_t *)zd_buf_reserve(out, len);
    if (text.len % 4 != 0 || !base64_decode_update(&decoder, &len, bytes, text.len, text.data) ||
        !base64_decode_final(&decoder))
        return false;
    out->len += len;
    return true;
}

void zd_put_hex(zd_buf *out, zd_slice bytes)
{
    size_t len = BASE16_ENCODE_LENGTH(bytes.len);
    base16_encode_update(zd_buf_reserve(out, len), bytes.len, (const uint8_t *)bytes.data);
    out->len += len;
}

bool zd_put_from_hex(zd_buf *out, zd_slice text)
{
    struct base16_decode_ctx decoder;
    base16_decode_init(&decoder);
    size_t len = BASE16_DECODE_LENGTH(text.len);
    uint8_t *bytes = (uint8_t *)zd_buf_reserve(out, len);
    if (!base16_decode_update(&decoder, &len, bytes, text.len, text.data) ||
        !base16_decode_final(&decoder))
        return false;
    out->len += len;
    return true;
}
