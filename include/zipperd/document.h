/* Conveniences over jansson, for the JSON that zipperd writes and reads back. */
#pragma once

#include "zipperd/bytes.h"

#include <jansson.h>

void zd_document_free(json_t **document);
/* NULL on failure. `what` names it in the message. */
json_t *zd_document_parse(zd_slice text, const char *what, zd_error *err);
json_t *zd_document_read(const char *path, zd_error *err);
/* It appears whole, by way of the draft. It is not synced. */
bool zd_document_publish(const json_t *document, const char *draft, const char *path,
                         zd_error *err);
void zd_document_print(zd_buf *out, const json_t *document, size_t flags);

/* Text from outside, such as a file's name. If it is not UTF-8,
 * each byte past ASCII becomes '?'. */
json_t *zd_document_text(const char *text);
/* Digests and ids go as hex text, since JSON readers lose digits past 2^53. */
json_t *zd_document_hex(uint64_t number);
uint64_t zd_document_unhex(const json_t *text);

/* A member, or "" or 0 where there is none. */
const char *zd_member_text(const json_t *object, const char *name);
int64_t zd_member_long(const json_t *object, const char *name);
