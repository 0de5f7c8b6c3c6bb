/* Conveniences over jansson, for the JSON that zipperd writes and reads back. */
#pragma once

#include "zipperd/bytes.h"

#include <jansson.h>

void zd_document_free(json_t **document);
/* Returns NULL on failure. `what` names the document in the error message. */
json_t *zd_document_parse(zd_slice text, const char *what, zd_error *err);
json_t *zd_document_read(const char *path, zd_error *err);
/* Writes the document to the temporary file `draft` and renames it to `path`, so that readers never
 * see part of it. The file is not synced. */
bool zd_document_publish(const json_t *document, const char *draft, const char *path,
                         zd_error *err);
void zd_document_print(zd_buf *out, const json_t *document, size_t flags);

/* Makes a JSON string from external text, such as a file name. If the text is not UTF-8, each
 * non-ASCII byte becomes '?'. */
json_t *zd_document_text(const char *text);
/* Digests and ids go as hex text, since JSON readers lose digits past 2^53. */
json_t *zd_document_hex(uint64_t number);
uint64_t zd_document_unhex(const json_t *text);

/* These return a member's value, or "" or 0 if the member is missing. */
const char *zd_member_text(const json_t *object, const char *name);
int64_t zd_member_long(const json_t *object, const char *name);
