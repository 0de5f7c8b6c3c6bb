/* Builds the Content-Security-Policy of the status page. */
#include "page.h"

#include "zipperd/base/text.h"

#include <assert.h>
#include <nettle/sha2.h>

/* The policy names an inline element by the digest of its contents. */
static void allow_inline(zd_buf *policy, const char *element)
{
    ZD_SCOPED(zd_text_free)
    char *opening = zd_format("<%s>", element), *closing = zd_format("</%s>", element);
    const char *start = strstr(zd_page_html, opening), *end = strstr(zd_page_html, closing);
    assert(start != NULL && end != NULL);
    start += strlen(opening);

    struct sha256_ctx hash;
    uint8_t digest[SHA256_DIGEST_SIZE];
    sha256_init(&hash);
    sha256_update(&hash, (size_t)(end - start), (const uint8_t *)start);
    sha256_digest(&hash, sizeof digest, digest);
    zd_buf_printf(policy, "; %s-src 'sha256-", element);
    zd_put_base64(policy, (zd_slice){(const char *)digest, sizeof digest});
    zd_put_byte(policy, '\'');
}

char *zd_page_policy(void)
{
    ZD_SCOPED(zd_buf_free) zd_buf policy = {0};
    zd_buf_printf(&policy, "default-src 'none'; base-uri 'none'; form-action 'none'; "
                           "connect-src 'self'; img-src data:");
    allow_inline(&policy, "script");
    allow_inline(&policy, "style");
    return zd_format("%s", zd_buf_text(&policy));
}
