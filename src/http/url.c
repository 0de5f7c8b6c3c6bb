/* Percent-encoding, as RFC 3986 defines it. */
#include "zipperd/http/url.h"

#include "zipperd/base/text.h"

static bool is_letter(char c)
{
    return (c >= 'a' && c <= 'z') || (c >= 'A' && c <= 'Z');
}

static void put_encoded(zd_buf *out, const char *text, const char *kept)
{
    for (; *text != '\0'; text++)
        if (is_letter(*text) || zd_is_digit(*text) || strchr(kept, *text) != NULL)
            zd_put_byte(out, *text);
        else
            zd_buf_printf(out, "%%%02X", (unsigned char)*text);
}

void zd_put_url_part(zd_buf *out, const char *text)
{
    put_encoded(out, text, "-._~");
}

void zd_put_url_path(zd_buf *out, const char *path)
{
    put_encoded(out, path, "-._~/");
}

void zd_put_url_decoded(zd_buf *out, zd_slice text)
{
    for (size_t i = 0; i < text.len; i++)
        if (text.data[i] == '%' && i + 2 < text.len &&
            zd_put_from_hex(out, (zd_slice){text.data + i + 1, 2}))
            i += 2;
        else
            zd_put_byte(out, text.data[i]);
}

zd_slice zd_url_host(const char *url)
{
    const char *scheme_end = strstr(url, "://"), *host = scheme_end ? scheme_end + 3 : url;
    /* A password may hold an unencoded slash, so everything up to the last @ is left out. */
    const char *at = strrchr(host, '@');
    if (at != NULL)
        host = at + 1;
    return (zd_slice){host, strcspn(host, "/?#")};
}
