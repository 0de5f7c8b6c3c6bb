/* Percent-encoding, and URLs in messages. */
#pragma once

#include "zipperd/base/bytes.h"

/* Encodes every byte but letters, digits and "-._~", as a path segment or a query value needs. */
void zd_put_url_part(zd_buf *out, const char *text);
/* Does the same, but keeps slashes. */
void zd_put_url_path(zd_buf *out, const char *path);
/* Decodes each %XX. Any other % stays as it is. */
void zd_put_url_decoded(zd_buf *out, zd_slice text);

/* The host and port of a URL, without any user or password. It is safe to show. */
zd_slice zd_url_host(const char *url);
